//! Runs one command as an agent's would run, with no model.

use tokio::process::Command;

use super::messages::{CommandResult, Request};
use super::prepare_files;
use super::server::{self, Server};
use super::settings::ThreadSettings;
use crate::agent_session::{ProviderError, SessionSpec};
use crate::config;
use crate::provider::Host;
use crate::provider::launcher::Launcher;

const TIMEOUT_MS: u64 = 30_000;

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
    let temporary = prepare_files(host, spec)?;
    let settings = ThreadSettings::new(&launcher, spec, temporary.path());
    let result = run(&launcher, settings, script).await;
    launcher.shutdown().await;

    let result = result?;
    if result.exit_code != 0 {
        let stderr = result.stderr.trim();
        return Err(ProviderError::Failed(format!(
            "a command failed in the sandbox: {stderr}"
        )));
    }
    Ok(result.stdout)
}

async fn run(
    launcher: &Launcher,
    mut settings: ThreadSettings,
    script: &str,
) -> Result<CommandResult, ProviderError> {
    let mut server = Server::start(launcher, server_command(launcher, &settings)?).await?;
    // The command belongs to this server, where a session's would have a mark of its own.
    settings.set_process_mark(&server.link.program.tree.variable_value());
    let request = Request::RunCommand {
        command: ["sh", "-c", script],
        cwd: &settings.cwd,
        env: &settings.config.environment,
        permission_profile: settings.config.access.default_permissions,
        timeout_ms: TIMEOUT_MS,
    };
    server.link.call(&request).await
}

/// Outside a thread, a permission profile can only be defined on the command line.
fn server_command(launcher: &Launcher, settings: &ThreadSettings) -> Result<Command, ProviderError> {
    let overrides = toml::Table::try_from(&settings.config.access)
        .map_err(|error| ProviderError::Failed(format!("cannot describe the sandbox: {error}")))?;
    let mut command = server::command(launcher);
    for (key, value) in overrides {
        command.arg("-c").arg(format!("{key}={value}"));
    }
    Ok(command)
}
