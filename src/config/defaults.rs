//! The value of each key that the file leaves out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use url::Url;

use super::schema::*;
use super::{Network, Seconds, Storage};
use crate::model::snapshot::Role;

impl Config {
    /// The defaults, with one provider and one profile that serves everything. `folder` must be absolute.
    pub fn new(repository: &str, provider_name: &str, provider: Provider, folder: &Path) -> Self {
        let config = Self {
            schema_version: SCHEMA_VERSION,
            github: GitHub {
                repository: repository.to_owned(),
                ..GitHub::default()
            },
            server: Server::default(),
            runtime: Runtime::default(),
            trust: Trust::default(),
            scheduler: Scheduler::default(),
            limits: Limits::default(),
            review: Review::default(),
            hooks: Hooks::default(),
            tunnel: Tunnel::default(),
            telemetry: Telemetry::default(),
            providers: BTreeMap::from([(provider_name.to_owned(), provider)]),
            profiles: vec![Profile {
                provider: provider_name.to_owned(),
                ..Profile::default()
            }],
            runners: BTreeMap::new(),
            repositories: Vec::new(),
            storage: Storage::Top,
            folder: PathBuf::new(),
            file: None,
            named_file: None,
        };
        config.resolved(folder)
    }
}

impl Default for GitHub {
    fn default() -> Self {
        Self {
            repository: String::new(),
            api_url: Url::parse("https://api.github.com").expect("the literal is a URL"),
            handle: "braid".into(),
            label: "braid".into(),
            assignee: None,
            base: None,
            poll_seconds: seconds(5),
            reconcile_seconds: seconds(60),
            write_interval_seconds: seconds(1),
            writes_per_hour: 500,
            list_lag_seconds: seconds(20),
            progress_seconds: seconds(120),
            timeout_seconds: seconds(40),
            app: None,
        }
    }
}

impl Default for Server {
    fn default() -> Self {
        Self {
            ingress: ([127, 0, 0, 1], 8080).into(),
            health: ([127, 0, 0, 1], 8081).into(),
        }
    }
}

impl Default for Runtime {
    fn default() -> Self {
        Self {
            root: "state".into(),
            worktrees: None,
            lease_seconds: seconds(60),
            retry_seconds: seconds(2),
            retention_seconds: seconds(14 * 24 * 3600),
        }
    }
}

impl Default for Trust {
    fn default() -> Self {
        Self {
            mention: Role::Maintain,
            content: Role::Write,
            outsiders: Outsiders::AdmitOnMention,
            allow: Vec::new(),
            ignore: Vec::new(),
            start: Vec::new(),
        }
    }
}

impl Default for Scheduler {
    fn default() -> Self {
        Self {
            quiet_seconds: seconds(30),
            event_threshold: 8,
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            concurrent_turns: 4,
            turns_per_item_per_hour: 20,
            turns_per_day: 200,
            tokens_per_item: None,
            tokens_per_day: None,
            stall_seconds: seconds(900),
            turn_seconds: seconds(7200),
            automatic_wakes: 3,
            idle_session_seconds: seconds(900),
            idle_sessions: 4,
            interrupt_seconds: seconds(10),
            write_wait_seconds: seconds(30),
        }
    }
}

impl Default for Telemetry {
    fn default() -> Self {
        Self {
            endpoint: None,
            sample_ratio: 0.1,
            payloads: false,
        }
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            id: "default".into(),
            tags: vec![Tag::Issue, Tag::Pr],
            labels: Vec::new(),
            fallback: None,
            provider: String::new(),
            runner: None,
            display_name: None,
            model: None,
            reasoning: None,
            prices: None,
            instructions: None,
            actor: None,
            commit_email: None,
            signing_key: None,
            workspace: "source".into(),
            reach: Reach::Linked,
            wake: Wake::Comment,
            sandbox: Sandbox::Workspace,
            readable: Vec::new(),
            writable: Vec::new(),
            network: Network::Public,
            allow_hosts: Vec::new(),
            context_bytes: 512 << 10,
            context_soft_ratio: 0.8,
            quiet_seconds: None,
            event_threshold: None,
        }
    }
}

const fn seconds(whole: u64) -> Seconds {
    Seconds(Duration::from_secs(whole))
}
