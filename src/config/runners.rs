//! The other places where agents can run.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Seconds;

/// Where a pod has its volume.
pub const POD_ROOT: &str = "/work";

/// One `[runners.NAME]` table. Validation says which keys go with which kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Runner {
    pub kind: RunnerKind,
    /// Once loaded, it is `kubectl` for a Kubernetes runner that names none.
    #[serde(default)]
    pub command: Vec<String>,
    /// The variables that `command` needs from Braid's environment, besides the usual ones.
    #[serde(default)]
    pub pass_env: Vec<String>,
    pub concurrent_turns: Option<u32>,
    /// A worker that has not heard from Braid for this long ends its session.
    #[serde(default = "usual_heartbeat")]
    pub heartbeat_seconds: Seconds,
    pub root: Option<PathBuf>,
    pub namespace: Option<String>,
    pub image: Option<String>,
    pub pod_template: Option<PathBuf>,
    pub storage_class: Option<String>,
    pub volume_size: Option<String>,
    #[serde(default)]
    pub allow_strangers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunnerKind {
    Command,
    Kubernetes,
}

impl Runner {
    pub fn new(kind: RunnerKind, command: Vec<String>) -> Self {
        Self {
            kind,
            command,
            pass_env: Vec::new(),
            concurrent_turns: None,
            heartbeat_seconds: usual_heartbeat(),
            root: None,
            namespace: None,
            image: None,
            pod_template: None,
            storage_class: None,
            volume_size: None,
            allow_strangers: false,
        }
    }

    /// Braid's folder on the worker's machine.
    pub fn root(&self) -> &Path {
        self.root.as_deref().unwrap_or(Path::new(POD_ROOT))
    }
}

fn usual_heartbeat() -> Seconds {
    Seconds(Duration::from_secs(15))
}
