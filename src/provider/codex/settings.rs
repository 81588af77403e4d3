//! What Codex is told about a thread. It remembers none of it, so resuming sends it all again.

use std::io;
use std::path::Path;

use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};

use crate::agent_session::{Confinement, SessionSpec};
use crate::provider::environment::path_with;
use crate::provider::host::MARK_VARIABLE;
use crate::provider::launcher::Launcher;

/// Commands run in login shells, and some systems' profiles replace `PATH`. Bash reads this file after them.
const SHELL_START_UP: &str = r#"case ":$PATH:" in *":$BRAID_BIN:"*) ;; *) export PATH="$BRAID_BIN:$PATH" ;; esac
"#;
/// It sits beside `braid`, in the one folder of Braid's that a sandbox has to leave readable.
const SHELL_START_UP_FILE: &str = ".bash_env";

pub fn write_shell_start_up(bin: &Path) -> io::Result<()> {
    let path = bin.join(SHELL_START_UP_FILE);
    if std::fs::read_to_string(&path).is_ok_and(|text| text == SHELL_START_UP) {
        return Ok(());
    }
    // Another session's commands may be reading it.
    let draft = tempfile::NamedTempFile::new_in(bin)?;
    std::fs::write(&draft, SHELL_START_UP)?;
    draft.persist(path)?;
    Ok(())
}

/// The parameters of `thread/start`. `mark` is what the thread's commands are later found by, and
/// `temporary` is their own folder for temporary files.
pub fn thread(launcher: &Launcher, spec: &SessionSpec, mark: &str, temporary: &Path) -> Value {
    let mut environment: Value =
        spec.env.iter().map(|(name, value)| (name.as_str(), value.expose_secret())).collect();
    environment["PATH"] = path_with(&launcher.environment, &spec.bin).to_string_lossy().into();
    environment["BRAID_BIN"] = spec.bin.to_string_lossy().into();
    environment["BASH_ENV"] = spec.bin.join(SHELL_START_UP_FILE).to_string_lossy().into();
    environment["TMPDIR"] = temporary.to_string_lossy().into();
    environment[MARK_VARIABLE] = mark.into();
    if spec.confinement.is_some() {
        // The user's own caches are read-only in the sandbox, and package managers fail without one.
        environment["XDG_CACHE_HOME"] = temporary.join("cache").to_string_lossy().into();
        environment["npm_config_cache"] = temporary.join("cache/npm").to_string_lossy().into();
    }

    // Otherwise Codex records the repository as trusted, and starts the commands in its `.codex/config.toml`.
    let untrusted =
        [&spec.source, &spec.worktree].map(|path| (real(path), json!({"trust_level": "untrusted"})));
    let mut settings = json!({
        "cwd": spec.worktree.to_string_lossy(),
        "developerInstructions": spec.instructions,
        "approvalPolicy": "never",
        "config": {
            "projects": Map::from_iter(untrusted),
            "shell_environment_policy.set": environment,
            // Each of these lets work go on with no turn to account for it.
            "features.unbounded_connection_retries": false,
            "features.goals": false,
            "features.multi_agent": false,
            // These act outside the sandbox, and can write to GitHub past the fence.
            "features.apps": false,
            "features.plugins": false,
            "features.remote_plugin": false,
            "features.browser_use": false,
            "features.computer_use": false,
            // It would carry deleted text into later sessions.
            "features.memories": false,
        },
    });
    if let Some(model) = &spec.model {
        settings["model"] = model.as_str().into();
    }
    if let Some(reasoning) = &spec.reasoning {
        settings["config"]["model_reasoning_effort"] = reasoning.as_str().into();
    }
    match &spec.confinement {
        None => settings["sandbox"] = "danger-full-access".into(),
        Some(confinement) => {
            let filesystem = filesystem(confinement, temporary);
            settings["config"]["default_permissions"] = "braid".into();
            // Without the network, the sandbox also refuses Braid's Unix socket.
            settings["config"]["permissions"] =
                json!({"braid": {"network": {"enabled": true}, "filesystem": filesystem}});
        }
    }
    settings
}

/// The system's temporary folder stays read-only, because other sessions' files, Braid's socket or a whole
/// instance may be in it. Of two rules for one path, the stricter holds.
fn filesystem(confinement: &Confinement, temporary: &Path) -> Value {
    let mut rules = json!({":root": "read"});
    rules[real(temporary)] = "write".into();
    let Confinement { writable, read_only, denied } = confinement;
    for (paths, access) in [(writable, "write"), (read_only, "read"), (denied, "deny")] {
        for path in paths {
            rules[real(path)] = access.into();
        }
    }
    rules
}

/// Codex compares paths with their links resolved. One that does not exist yet is taken as written.
fn real(path: &Path) -> String {
    path.canonicalize().as_deref().unwrap_or(path).to_string_lossy().into_owned()
}
