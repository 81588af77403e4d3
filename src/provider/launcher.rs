//! Finds a provider's program, and starts it.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Stdio;

use secrecy::ExposeSecret;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::dialect::Dialect;
use super::environment::{self, Environment, Secrets};
use super::host::Host;
use super::program::Link;
use crate::agent_session::{ProviderError, SessionSpec};
use crate::config;

/// Starts one provider's program, as often as needed. Dropping it ends them all.
pub struct Launcher {
    pub name: String,
    pub host: Host,
    pub environment: Environment,
    executable: PathBuf,
    arguments: Vec<String>,
    stop: CancellationToken,
    running: TaskTracker,
}

impl Launcher {
    pub fn find(name: &str, config: &config::Provider, host: &Host) -> Result<Self, ProviderError> {
        let Some((program, arguments)) = config.command.split_first() else {
            return Err(ProviderError::NotInstalled(format!(
                "provider `{name}` has no program: set `providers.{name}.command`"
            )));
        };
        let environment = environment::of_provider(config);
        let found = which::which_in(program, environment.get(OsStr::new("PATH")), ".");
        let executable = found.ok().and_then(|path| std::path::absolute(path).ok()).ok_or_else(|| {
            let install = match config.kind {
                config::ProviderKind::Codex => "install it with `npm install -g @openai/codex`",
                config::ProviderKind::Pi => "install it with `npm install -g @earendil-works/pi-coding-agent`",
                config::ProviderKind::Acp => "install it",
            };
            ProviderError::NotInstalled(format!(
                "cannot find the program `{program}` of provider `{name}`: {install}, or put its full path in \
                 `providers.{name}.command`"
            ))
        })?;
        Ok(Self {
            name: name.to_owned(),
            host: host.clone(),
            environment,
            executable,
            arguments: arguments.to_vec(),
            stop: CancellationToken::new(),
            running: TaskTracker::new(),
        })
    }

    /// The configured command, outside any repository.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.executable);
        command.args(&self.arguments).env_clear().envs(&self.environment).current_dir(self.host.dir());
        command
    }

    /// The configured command, for a program that serves one session and hands its environment to commands.
    pub fn session_command(&self, spec: &SessionSpec) -> Result<Command, ProviderError> {
        check_worktree(spec)?;
        let mut command = self.command();
        command.envs(spec.env.iter().map(|(name, value)| (name, value.expose_secret())));
        command.env("PATH", environment::path_with(&self.environment, &spec.bin));
        Ok(command)
    }

    pub fn launch<D: Dialect>(&self, mut command: Command) -> Result<Link, ProviderError> {
        let name = &self.name;
        if self.stop.is_cancelled() {
            return Err(ProviderError::Failed(format!("provider `{name}` has been shut down")));
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let secrets = Secrets::of(command.as_std());
        let child = self.host.spawn(command).map_err(|error| {
            let program = self.executable.display();
            let why = format!(
                "cannot start {program} for provider `{name}`: {error}; check that it runs from a shell"
            );
            if self.executable.exists() {
                ProviderError::Failed(why)
            } else {
                ProviderError::NotInstalled(why)
            }
        })?;
        Ok(Link::attend::<D>(child, name, secrets, self.stop.child_token(), &self.running))
    }

    /// Resolves once [`Self::shutdown`] has been called.
    pub async fn closed(&self) {
        self.stop.cancelled().await;
    }

    pub async fn shutdown(&self) {
        self.stop.cancel();
        self.running.close();
        self.running.wait().await;
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// Programs accept a missing folder and then fail at every command, or blame their own executable.
pub fn check_worktree(spec: &SessionSpec) -> Result<(), ProviderError> {
    if spec.worktree.is_dir() {
        return Ok(());
    }
    Err(ProviderError::Failed(format!("the worktree {} is missing", spec.worktree.display())))
}
