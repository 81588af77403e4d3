//! Finds a provider's program, and starts it.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use secrecy::ExposeSecret;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::dialect::Dialect;
use super::environment::{Environment, Secrets, without_start_up_files};
use super::host::{Host, Supervised};
use super::program::{self, ANSWER_DEADLINE, LinkFor};
use crate::agent_session::{ProviderError, SessionSpec};
use crate::config;
use crate::sandbox::Sandbox;

/// Starts one provider's program, as often as needed. Dropping it ends them all.
pub struct Launcher {
    pub name: String,
    pub host: Host,
    pub environment: Environment,
    /// Where the program runs when it has no worktree. It holds no agent configuration.
    pub folder: PathBuf,
    /// For a program that is told where to keep its histories.
    pub histories: PathBuf,
    sandbox: Option<Arc<Sandbox>>,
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
            folder: host.dir().to_owned(),
            histories: host.dir().join("sessions"),
            sandbox: None,
            executable,
            arguments: arguments.to_vec(),
            stop: CancellationToken::new(),
            running: TaskTracker::new(),
        })
    }

    /// A launcher of the same program in `sandbox`, which has `folder`. Its programs also end when this one's do.
    pub fn inside(&self, sandbox: Arc<Sandbox>, folder: PathBuf) -> Self {
        Self {
            name: self.name.clone(),
            host: self.host.clone(),
            environment: self.environment.clone(),
            histories: folder.clone(),
            folder,
            sandbox: Some(sandbox),
            executable: self.executable.clone(),
            arguments: self.arguments.clone(),
            stop: self.stop.child_token(),
            running: self.running.clone(),
        }
    }

    pub fn is_in_sandbox(&self) -> bool {
        self.sandbox.is_some()
    }

    /// The program and its arguments.
    pub fn words(&self) -> Vec<PathBuf> {
        let arguments = self.arguments.iter().map(PathBuf::from);
        [self.executable.clone()].into_iter().chain(arguments).collect()
    }

    /// The configured command, outside any repository.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.executable);
        command.args(&self.arguments).current_dir(&self.folder);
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

    pub fn launch<D: Dialect>(&self, command: Command) -> Result<LinkFor<D>, ProviderError> {
        let secrets = self.secrets(&command);
        let child = self.spawn(command)?;
        Ok(program::connect::<D>(
            child,
            &self.name,
            secrets,
            self.stop.child_token(),
            &self.running,
        ))
    }

    /// Runs the program with these arguments too, and returns the little that it prints, however it exits.
    pub async fn run(&self, arguments: &[&str]) -> Result<String, ProviderError> {
        let mut command = self.command();
        command.args(arguments);
        let mut child = self.spawn(command)?;
        child.stdin = None;
        let finish = async {
            child.wait().await?;
            let mut output = String::new();
            if let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) {
                stdout.chain(stderr).read_to_string(&mut output).await?;
            }
            std::io::Result::Ok(output)
        };
        let finished = timeout(ANSWER_DEADLINE, finish)
            .await
            .unwrap_or_else(|late| Err(late.into()));
        finished.map_err(|error| {
            ProviderError::Failed(format!(
                "the program of provider `{}` did not finish: {error}",
                self.name
            ))
        })
    }

    fn spawn(&self, mut command: Command) -> Result<Supervised, ProviderError> {
        let name = &self.name;
        if self.stop.is_cancelled() {
            return Err(ProviderError::Failed(format!(
                "provider `{name}` has been shut down"
            )));
        }
        if let Some(sandbox) = &self.sandbox {
            command = sandbox.wrap(&command);
        }
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        self.host.spawn(command).map_err(|error| {
            let program = self.executable.display();
            let why = format!(
                "cannot start {program} for provider `{name}`: {error}; check that it runs from a shell"
            );
            if self.executable.exists() {
                ProviderError::Failed(why)
            } else {
                ProviderError::NotInstalled(why)
            }
        })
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
