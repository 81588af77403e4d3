//! Finds a provider's program, and starts it.

use std::path::PathBuf;
use std::process::Stdio;

use secrecy::ExposeSecret;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::dialect::Dialect;
use super::environment::{Environment, Secrets, without_start_up_files};
use super::host::Host;
use super::program::{self, LinkFor};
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
        let mut environment = Environment::of_provider(config);
        let Some(executable) = find_executable(program, &environment) else {
            let install = match config.kind {
                config::ProviderKind::Codex => "install it with `npm install -g @openai/codex`",
                config::ProviderKind::Pi => {
                    "install it with `npm install -g @earendil-works/pi-coding-agent`"
                }
                config::ProviderKind::Acp => "install it",
            };
            return Err(ProviderError::NotInstalled(format!(
                "cannot find the program `{program}` of provider `{name}`: {install}, or put its full path in \
                 `providers.{name}.command`"
            )));
        };
        environment.add_node_beside(&executable);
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
        command.args(&self.arguments).current_dir(self.host.dir());
        command.env_clear().envs(self.environment.variables());
        command
    }

    /// The configured command, for a program that serves one session and hands its environment to commands.
    pub fn session_command(&self, spec: &SessionSpec) -> Result<Command, ProviderError> {
        check_worktree(spec)?;
        let mut command = self.command();
        command.envs(without_start_up_files(&spec.bin));
        for (name, value) in &spec.env {
            command.env(name, value.expose_secret());
        }
        command.env("PATH", self.environment.path_with(&spec.bin));
        Ok(command)
    }

    pub fn launch<D: Dialect>(&self, mut command: Command) -> Result<LinkFor<D>, ProviderError> {
        let name = &self.name;
        if self.stop.is_cancelled() {
            return Err(ProviderError::Failed(format!(
                "provider `{name}` has been shut down"
            )));
        }
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let secrets = self.secrets(&command);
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
        Ok(program::connect::<D>(
            child,
            name,
            secrets,
            self.stop.child_token(),
            &self.running,
        ))
    }

    /// The provider's variables count even if `command` lacks them, since a key can be sent in a message.
    fn secrets(&self, command: &Command) -> Secrets {
        let of_provider = self
            .environment
            .variables()
            .iter()
            .map(|(name, value)| (&**name, &**value));
        let of_command = command
            .as_std()
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)));
        Secrets::new(of_command.chain(of_provider))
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

fn find_executable(program: &str, environment: &Environment) -> Option<PathBuf> {
    let found = which::which_in(program, environment.get("PATH"), ".").ok()?;
    std::path::absolute(found).ok()
}

/// Programs accept a missing folder and then fail at every command, or blame their own executable.
pub fn check_worktree(spec: &SessionSpec) -> Result<(), ProviderError> {
    if spec.worktree.is_dir() {
        return Ok(());
    }
    Err(ProviderError::Failed(format!(
        "the worktree {} is missing",
        spec.worktree.display()
    )))
}
