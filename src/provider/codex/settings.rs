//! What Codex is told about a thread. It remembers none of it, so resuming sends it all again.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use secrecy::ExposeSecret;
use serde::Serialize;

use super::messages::{EnvironmentPolicy, Filter};
use super::server;
use crate::agent_session::{Confinement, SessionSpec};
use crate::provider::environment::without_start_up_files;
use crate::provider::host::MARK_VARIABLE;
use crate::provider::launcher::Launcher;

/// A command may start a login shell, and some systems' profiles replace `PATH`. Bash reads this file after them.
const SHELL_START_UP: &str = r#"case ":$PATH:" in *":$BRAID_BIN:"*) ;; *) export PATH="$BRAID_BIN:$PATH" ;; esac
"#;
/// It sits beside `braid`, in the one folder of Braid's that a sandbox has to leave readable.
const SHELL_START_UP_FILE: &str = ".bash_env";

const PERMISSION_PROFILE: &str = "braid";

/// No setting takes the first of these tools away from the models that have it.
const TOOL_INSTRUCTIONS: &str = "What you send with `send_message_to_user_async` or `request_user_input_async` \
                                 reaches nobody. Publish it in a comment instead.";

/// The settings that are set to `false`.
const TURNED_OFF: &[&str] = &[
    // Each of these lets work go on with no turn to account for it.
    "features.unbounded_connection_retries",
    "features.goals",
    "features.multi_agent",
    "agents.enabled",
    // These wait for a person, and nobody is there.
    "features.sleep_tool",
    "tools.experimental_request_user_input.enabled",
    // These act outside the sandbox, and can write to GitHub past the fence.
    "features.apps",
    "features.plugins",
    "features.remote_plugin",
    "features.browser_use",
    "features.computer_use",
    // It would carry deleted text into later sessions.
    "features.memories",
    // The list would name the worktree's skills, even in a repository that is not trusted.
    "skills.include_instructions",
    // These run the user's start-up files, which would put their tokens back into the commands' environment.
    "allow_login_shell",
    "features.shell_snapshot",
];

/// What holds a login or earlier conversations, in Codex's home. The rest stays readable, since Codex keeps its own
/// helper programs there.
const PRIVATE_FILES: &[&str] = &[
    "auth.json",
    ".credentials.json",
    "sessions",
    "archived_sessions",
    "history.jsonl",
    "memories",
    "shell_snapshots",
    "log",
    "*.sqlite*",
];

/// The parameters of `thread/start`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ThreadSettings {
    pub cwd: String,
    developer_instructions: String,
    approval_policy: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sandbox: Option<&'static str>,
    pub config: Overrides,
}

/// Keys of Codex's `config.toml`, which override the user's for this thread.
#[derive(Serialize)]
pub struct Overrides {
    #[serde(flatten)]
    pub access: Access,
    #[serde(flatten)]
    switches: BTreeMap<&'static str, bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model_reasoning_effort: Option<String>,
    #[serde(rename = "shell_environment_policy.set")]
    pub environment: BTreeMap<String, String>,
    #[serde(
        rename = "shell_environment_policy.include_only",
        skip_serializing_if = "Option::is_none"
    )]
    include_only: Option<Vec<String>>,
    #[serde(
        rename = "shell_environment_policy.filters",
        skip_serializing_if = "Option::is_none"
    )]
    filters: Option<BTreeMap<String, Filter>>,
}

/// The keys that say what Codex trusts, and what its commands may reach.
#[derive(Serialize)]
pub struct Access {
    projects: BTreeMap<String, Project>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_permissions: Option<&'static str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    permissions: BTreeMap<&'static str, Permissions>,
}

#[derive(Serialize)]
struct Project {
    trust_level: &'static str,
}

#[derive(Serialize)]
struct Permissions {
    network: Network,
    filesystem: BTreeMap<String, FileAccess>,
}

#[derive(Serialize)]
struct Network {
    enabled: bool,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum FileAccess {
    Read,
    Write,
    Deny,
}

impl ThreadSettings {
    /// `temporary` is the commands' own folder for temporary files.
    pub fn new(launcher: &Launcher, spec: &SessionSpec, temporary: &Path) -> Self {
        let config = Overrides {
            access: access(spec, temporary),
            switches: TURNED_OFF.iter().map(|key| (*key, false)).collect(),
            model_reasoning_effort: spec.reasoning.clone(),
            environment: environment(launcher, spec, temporary),
            include_only: None,
            filters: None,
        };
        let sandbox = match spec.confinement {
            // The permission profile takes its place.
            Some(_) => None,
            None => Some("danger-full-access"),
        };
        Self {
            cwd: text(&spec.worktree),
            developer_instructions: format!("{}\n\n{TOOL_INSTRUCTIONS}", spec.instructions),
            approval_policy: "never",
            model: spec.model.clone(),
            sandbox,
            config,
        }
    }

    /// Sets what the thread's commands are later found by.
    pub fn set_process_mark(&mut self, mark: &str) {
        self.config
            .environment
            .insert(MARK_VARIABLE.to_owned(), mark.to_owned());
    }

    /// Has the sandbox, if there is one, keep Codex's login and histories from commands.
    pub fn deny_private_files(&mut self, codex_home: &Path) {
        let Some(permissions) = self.config.access.permissions.get_mut(PERMISSION_PROFILE) else {
            return;
        };
        let codex_home = resolved(codex_home);
        for name in PRIVATE_FILES {
            let path = resolved(&Path::new(&codex_home).join(name));
            permissions.filesystem.insert(path, FileAccess::Deny);
        }
    }

    /// A user's list of the only variables that commands may have applies to those that Braid sets too, and without
    /// them `braid gh` and pushes fail. This adds them to the list, which still keeps out whatever else it did.
    pub fn allow_own_variables(&mut self, policy: EnvironmentPolicy) {
        let names = self.config.environment.keys().cloned();
        if let Some(mut filters) = policy.filters
            && filters.values().any(|filter| *filter == Filter::Include)
        {
            filters.extend(names.map(|name| (name, Filter::Include)));
            self.config.filters = Some(filters);
        } else if let Some(mut include_only) = policy.include_only
            && !include_only.is_empty()
        {
            include_only.extend(names);
            self.config.include_only = Some(include_only);
        }
    }
}

pub fn write_shell_start_up(bin: &Path) -> io::Result<()> {
    let path = bin.join(SHELL_START_UP_FILE);
    if std::fs::read_to_string(&path).is_ok_and(|text| text == SHELL_START_UP) {
        return Ok(());
    }
    // Another session's commands may be reading it, so it is replaced in one step.
    let draft = tempfile::NamedTempFile::new_in(bin)?;
    std::fs::write(&draft, SHELL_START_UP)?;
    draft.persist(path)?;
    Ok(())
}

/// The variables that commands get on top of the server's own.
fn environment(launcher: &Launcher, spec: &SessionSpec, temporary: &Path) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    let mut set = |name: &str, value: String| variables.insert(name.to_owned(), value);
    for name in server::own_variables(launcher) {
        set(name, String::new());
    }
    for (name, value) in without_start_up_files(&spec.bin) {
        set(name, value);
    }
    set("TMPDIR", text(temporary));
    for (name, value) in &spec.env {
        set(name, value.expose_secret().to_owned());
    }
    set(
        "PATH",
        launcher
            .environment
            .path_with(&spec.bin)
            .to_string_lossy()
            .into_owned(),
    );
    set("BRAID_BIN", text(&spec.bin));
    set("BASH_ENV", text(&spec.bin.join(SHELL_START_UP_FILE)));

    if spec.confinement.is_some() {
        // The user's own caches are read-only in the sandbox, and package managers fail without one.
        set("XDG_CACHE_HOME", text(&temporary.join("cache")));
        set("npm_config_cache", text(&temporary.join("cache/npm")));
    }
    variables
}

fn access(spec: &SessionSpec, temporary: &Path) -> Access {
    let mut access = Access {
        projects: BTreeMap::new(),
        default_permissions: None,
        permissions: BTreeMap::new(),
    };
    // Otherwise Codex records the repository as trusted, and starts the commands in its `.codex/config.toml`.
    for path in [&spec.source, &spec.worktree] {
        access.projects.insert(
            resolved(path),
            Project {
                trust_level: "untrusted",
            },
        );
    }
    if let Some(confinement) = &spec.confinement {
        let permissions = Permissions {
            // Without the network, the sandbox also refuses Braid's Unix socket.
            network: Network { enabled: true },
            filesystem: filesystem(confinement, temporary),
        };
        access.permissions.insert(PERMISSION_PROFILE, permissions);
        access.default_permissions = Some(PERMISSION_PROFILE);
    }
    access
}

/// The system's temporary folder stays read-only, because other sessions' files, Braid's socket or a whole
/// instance may be in it.
fn filesystem(confinement: &Confinement, temporary: &Path) -> BTreeMap<String, FileAccess> {
    let mut rules = BTreeMap::new();
    rules.insert(":root".to_owned(), FileAccess::Read);
    rules.insert(resolved(temporary), FileAccess::Write);
    // The stricter rules come later, so that they replace the others for the same path.
    for (paths, access) in [
        (&confinement.writable, FileAccess::Write),
        (&confinement.read_only, FileAccess::Read),
        (&confinement.denied, FileAccess::Deny),
    ] {
        for path in paths {
            rules.insert(resolved(path), access);
        }
    }
    rules
}

/// Codex compares paths with their links resolved. One that does not exist yet is taken as written.
fn resolved(path: &Path) -> String {
    match path.canonicalize() {
        Ok(real) => text(&real),
        Err(_) => text(path),
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
