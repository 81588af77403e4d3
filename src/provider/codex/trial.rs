//! Runs one command as an agent's would run, with no model.

use serde_json::json;

use super::{CodexDialect, call, greet, prepare, settings};
use crate::agent_session::{ProviderError, SessionSpec};
use crate::config;
use crate::provider::Host;
use crate::provider::dialect::text;
use crate::provider::host::MARK_VARIABLE;
use crate::provider::launcher::Launcher;

/// Runs a shell script under the permission profile that a session with `spec` gets, and returns its standard
/// output. It fails unless the script exits with 0.
pub async fn run_in_sandbox(
    name: &str,
    config: &config::Provider,
    host: &Host,
    spec: &SessionSpec,
    script: &str,
) -> Result<String, ProviderError> {
    let launcher = Launcher::find(name, config, host)?;
    let temporary = prepare(host, spec)?;
    let thread = settings::thread(&launcher, spec, "", temporary.path());
    let mut command = launcher.command();
    command.arg("app-server");
    // Outside a thread, a profile can only be defined on the command line.
    for key in ["default_permissions", "permissions", "projects"] {
        let value = toml::Value::try_from(&thread["config"][key])
            .map_err(|error| ProviderError::Failed(format!("cannot describe the sandbox: {error}")))?;
        command.arg("-c").arg(format!("{key}={value}"));
    }
    let mut link = launcher.launch::<CodexDialect>(command)?;
    let mut environment = thread["config"]["shell_environment_policy.set"].clone();
    // The command belongs to this server, where a session's would have a mark of its own.
    environment[MARK_VARIABLE] = link.program.tree.mark().into();
    let request = json!({
        "command": ["sh", "-c", script],
        "cwd": thread["cwd"],
        "env": environment,
        "permissionProfile": thread["config"]["default_permissions"],
        "timeoutMs": 30_000,
    });
    let ran = async {
        greet(&mut link).await?;
        call(&mut link, "command/exec", request).await
    };
    let ran = ran.await;
    launcher.shutdown().await;
    match ran? {
        ran if ran["exitCode"] == 0 => Ok(text(&ran["stdout"]).to_owned()),
        ran => Err(ProviderError::Failed(format!(
            "a command failed in the sandbox: {}",
            text(&ran["stderr"]).trim()
        ))),
    }
}
