//! The demo's own `braid serve`: a real child process, so that it can really be killed.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::{Stream, StreamExt};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;
use tokio::process::Command;
use tokio_util::codec::{FramedRead, LinesCodec};

use crate::config::Config;
use crate::github::token_variables;
use crate::model::ids::ItemNumber;
use crate::provider::{Host, Supervised};
use crate::socket::{self, Fault, Operation, Request};
use crate::{home, status};

pub const POLL: Duration = Duration::from_millis(25);
const STOP_DEADLINE: Duration = Duration::from_secs(10);

pub struct Daemon {
    config: Config,
    exe: PathBuf,
    /// Its watchdog ends the daemon if the demo is killed outright.
    host: Host,
    process: Option<Supervised>,
    /// For a Braid in token mode.
    pub token: Option<SecretString>,
}

impl Daemon {
    /// Writes the instance into `config.folder`.
    pub async fn prepare(config: Config, exe: &Path) -> Result<Self> {
        std::fs::create_dir_all(config.folder.join("tmp"))?;
        let host = Host::start(exe.to_owned(), config.folder.join("host")).await?;
        let daemon = Self {
            config,
            exe: exe.to_owned(),
            host,
            process: None,
            token: None,
        };
        home::write_private(&daemon.config_file(), &daemon.config.to_toml()?)?;
        Ok(daemon)
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.folder.join("braid.toml")
    }

    /// Returns once it is ready.
    pub async fn start(&mut self) -> Result<status::Service> {
        let process = self
            .host
            .spawn(self.command()?)
            .context("cannot start `braid serve`")?;
        let process = self.process.insert(process);
        let status = tokio::select! {
            service = readiness(&self.config, process.id()) => return Ok(service),
            status = process.wait() => status,
        };
        Err(self.last_words(status.map_err(Into::into)))
    }

    /// Waits for it to exit unasked, and gives its last words. Cancel-safe.
    pub async fn failure(&mut self) -> anyhow::Error {
        let status = self.exit().await;
        self.last_words(status)
    }

    fn last_words(&self, status: Result<ExitStatus>) -> anyhow::Error {
        let log = self.log();
        match (
            log.rsplit_once("\nerror: ")
                .map(|(_, it)| it)
                .or(log.strip_prefix("error: ")),
            status,
        ) {
            (Some(cause), _) => anyhow!("{}", cause.trim_end()),
            (None, Ok(status)) => anyhow!("`braid serve` ended ({status})"),
            (None, Err(error)) => error,
        }
    }

    /// Sends SIGKILL, and returns the process's id once it has died of it.
    pub async fn kill(&mut self) -> Result<u32> {
        let pid = self.signal(Signal::SIGKILL)?;
        let status = self.exit().await?;
        ensure!(
            status.signal() == Some(Signal::SIGKILL as i32),
            "`braid serve` ended by itself ({status})"
        );
        Ok(pid)
    }

    /// Returns once it and its agents are gone.
    pub async fn stop(&mut self) -> Result<()> {
        if self.signal(Signal::SIGTERM).is_ok()
            && tokio::time::timeout(STOP_DEADLINE, self.exit()).await.is_err()
            && let Some(process) = &mut self.process
        {
            process.kill().await.context("cannot end `braid serve`")?;
        }
        // Under a deep temporary folder the socket is kept elsewhere.
        let socket = self.config.socket_dir();
        if socket.exists() {
            std::fs::remove_dir_all(&socket)
                .with_context(|| format!("cannot remove {}", socket.display()))?;
        }
        Ok(())
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log_file()).unwrap_or_default()
    }

    pub async fn status(&self) -> Result<status::Instance> {
        ask(&self.config, Operation::Status { item: None }).await
    }

    pub async fn item(&self, item: ItemNumber) -> Result<status::Item> {
        item_report(&self.config, item).await
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// What the agents do from now on.
    pub async fn activity(&self) -> Result<impl Stream<Item = Result<status::LogLine>> + use<>> {
        answers(
            &self.config,
            Operation::Logs {
                item: None,
                follow: true,
            },
        )
        .await
    }

    /// Nothing that the user has set for a real instance applies, and nothing is written outside the folder.
    fn command(&self) -> Result<Command> {
        let mut command = Command::new(&self.exe);
        command
            .arg("--config")
            .arg(self.config_file())
            .arg("serve")
            .current_dir(&self.config.folder);
        command.env_clear().envs(crate::provider::scrubbed_env());
        let passed = self
            .config
            .providers
            .values()
            .flat_map(|provider| &provider.pass_env);
        let passed = passed.map(String::as_str).chain(["BRAID_LOG", "GIT_EXEC_PATH"]);
        command.envs(passed.filter_map(|name| Some((name, std::env::var_os(name)?))));
        command
            .env("BRAID_HOME", &self.config.folder)
            .env("TMPDIR", self.config.folder.join("tmp"));
        if let Some(token) = &self.token {
            let [variable, _] = token_variables(&self.config.github.api_url);
            command.env(variable, token.expose_secret());
        }
        let unproxied = std::env::var("no_proxy").or_else(|_| std::env::var("NO_PROXY"));
        let unproxied = unproxied.map_or("127.0.0.1".into(), |others| format!("127.0.0.1,{others}"));
        command.env("no_proxy", &unproxied).env("NO_PROXY", &unproxied);
        let log = File::options().create(true).append(true).open(self.log_file())?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        Ok(command)
    }

    fn signal(&self, signal: Signal) -> Result<u32> {
        let pid = self
            .process
            .as_ref()
            .and_then(Supervised::id)
            .context("Braid is not running")?;
        kill(Pid::from_raw(pid.cast_signed()), signal)?;
        Ok(pid)
    }

    async fn exit(&mut self) -> Result<ExitStatus> {
        Ok(self
            .process
            .as_mut()
            .context("Braid is not running")?
            .wait()
            .await?)
    }

    fn log_file(&self) -> PathBuf {
        self.config.folder.join("serve.log")
    }
}

/// What `braid status ITEM` says.
pub(super) async fn item_report(config: &Config, item: ItemNumber) -> Result<status::Item> {
    let item = item.to_string().parse().map_err(|why| anyhow!("{why}"))?;
    ask(config, Operation::Status { item: Some(item) }).await
}

async fn readiness(config: &Config, pid: Option<u32>) -> status::Service {
    loop {
        // Until it is ready there is no socket, or only the one that a killed Braid left.
        if let Ok(status::Instance {
            service: Some(service),
            ..
        }) = ask(config, Operation::Status { item: None }).await
            && Some(service.pid) == pid
        {
            return service;
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn ask<T: DeserializeOwned>(config: &Config, operation: Operation) -> Result<T> {
    answers(config, operation)
        .await?
        .next()
        .await
        .context("Braid stopped before it answered")?
}

async fn answers<T: DeserializeOwned>(
    config: &Config,
    operation: Operation,
) -> Result<impl Stream<Item = Result<T>> + Unpin + use<T>> {
    let mut stream = UnixStream::connect(config.socket_path())
        .await
        .context("Braid is not serving")?;
    let key = home::operator_key(config)?.expose_secret().to_owned();
    let request = Request {
        key,
        repository: None,
        operation,
    };
    socket::send(&mut stream, &request).await?;
    Ok(FramedRead::new(stream, LinesCodec::new()).map(|line| {
        serde_json::from_str::<Result<T, Fault>>(&line?)?.map_err(|fault| anyhow!("Braid said {fault:?}"))
    }))
}
