//! Where a worktree is.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The paths are on the machine where the group's agent runs, and only its runner may open them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    /// The name of a `[runners]` table, or `None` on Braid's own machine.
    pub runner: Option<String>,
    /// The clone whose objects the worktree borrows.
    pub source: PathBuf,
    pub path: PathBuf,
}
