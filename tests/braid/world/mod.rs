//! The harness: the real `braid serve`, between the GitHub stand-in and an agent whose model is the test itself.

mod comments;
mod steps;
mod turn;
mod waiting;

use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use braid::config::{self, Config, Seconds};
use braid::demo::agents::Agent;
use braid::demo::model::ScriptedModel;
use braid::demo::standin::{Person, StandIn};
use braid::model::ids::ItemNumber;
use braid::socket::{self, Fault, Operation, Request};
use braid::status;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::Child;
use tokio::sync::OnceCell;

pub use self::turn::Turn;
use self::waiting::ask_with_pauses;
pub use self::waiting::{eventually, patiently};
use crate::operator::{BRAID, Operator};

const SUMMARY: Operation = Operation::Summary(status::Listing::BUSY);

tokio::task_local! {
    /// `SANDBOX.scope(sandbox, story)` gives every world of that story this sandbox.
    pub static SANDBOX: config::Sandbox;
    /// `ON_A_WORKER.scope((), story)` has every agent of that story run through a worker, in a child process.
    pub static ON_A_WORKER: ();
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Webhooks, and no polling.
    App,
    /// Polling.
    Token,
}

pub struct World {
    pub github: StandIn,
    pub model: ScriptedModel,
    /// Runs `braid` commands against this instance.
    pub operator: Operator,
    /// Written at each start.
    pub config: Config,
    pub mode: Mode,
    pub maintainer: Person,
    serve: Option<Child>,
}

pub fn seconds(seconds: f64) -> Seconds {
    seconds.try_into().unwrap()
}

impl World {
    pub async fn start(mode: Mode) -> Self {
        Self::start_with(mode, |_| {}).await
    }

    pub async fn start_with(mode: Mode, configure: impl FnOnce(&mut Config)) -> Self {
        let mut world = Self::new(mode, Agent::Scripted, StandIn::start().await).await;
        configure(&mut world.config);
        world.add_empty_databases().await;
        world.serve().await;
        world
    }

    /// Everything but Braid itself, with every wait made short.
    pub async fn new(mode: Mode, agent: Agent, github: StandIn) -> Self {
        let (model, mut operator) = (ScriptedModel::start().await.unwrap(), Operator::new());
        github.configure(|settings| settings.rate_limit = 1_000_000);
        let provider = agent
            .scripted_provider(BRAID.as_ref(), model.url(), &operator.folder.join("agent"))
            .unwrap();
        let mut config = Config::new(
            &github.repository(),
            "agent",
            provider,
            &operator.folder.join("instance"),
        );
        config.github.api_url = github.api_url();
        if let Ok(sandbox) = SANDBOX.try_get() {
            config.profiles[0].sandbox = sandbox;
        }
        config.github.write_interval_seconds = seconds(0.0);
        config.github.list_lag_seconds = seconds(1.0);
        config.github.reconcile_seconds = seconds(3600.0);
        config.scheduler.quiet_seconds = seconds(0.1);
        config.runtime.retry_seconds = seconds(0.05);
        config.server.health.set_port(0);
        config.server.ingress.set_port(0);
        operator.env.push(("PATH", std::env::var("PATH").unwrap()));
        operator.env.push((
            "BRAID_CONFIG",
            config.folder.join("braid.toml").display().to_string(),
        ));
        let mut world = Self {
            maintainer: github.by("maintainer"),
            github,
            model,
            operator,
            config,
            mode,
            serve: None,
        };
        world.switch_to(mode);
        if ON_A_WORKER.try_get().is_ok() {
            world.use_command_runner(&[BRAID]);
        }
        world
    }

    /// Migrating them would take an eighth of a short story's time, so that is done once. A story that starts
    /// with [`World::new`] leaves it to Braid.
    async fn add_empty_databases(&self) {
        static EMPTY: OnceCell<Vec<u8>> = OnceCell::const_new();
        let migrate = async || {
            let operator = Operator::new();
            let provider = self.config.providers["agent"].clone();
            let config = Config::new("acme/widgets", "agent", provider, &operator.folder);
            operator.write("braid.toml", config.to_toml().unwrap());
            operator
                .run("migrate apply --config braid.toml")
                .await
                .succeeded();
            std::fs::read(config.database_file()).unwrap()
        };
        let empty = EMPTY.get_or_init(migrate).await;
        for config in [&self.config, &self.config.for_instance_database()] {
            self.operator.write(config.database_file(), empty);
        }
    }

    /// Takes effect at the next start.
    pub fn switch_to(&mut self, mode: Mode) {
        self.mode = mode;
        let Self {
            github,
            operator,
            config,
            ..
        } = self;
        match mode {
            Mode::Token => {
                operator.env.push(("GH_TOKEN", github.token().into()));
                (config.github.poll_seconds, config.github.app) = (seconds(0.05), None);
            }
            Mode::App => {
                // Polling would cover for a webhook that Braid mishandled.
                config.github.poll_seconds = seconds(3600.0);
                config.github.app = Some(config::App {
                    id: github.app_id(),
                    private_key_file: operator.write("instance/secrets/app.pem", github.app_key()),
                    webhook_secret_file: operator.write("instance/secrets/webhook", github.webhook_secret()),
                });
            }
        }
    }

    /// Has the default profile run on the runner `far`.
    pub fn use_runner(&mut self, runner: config::Runner) -> &mut config::Runner {
        self.config.profiles[0].runner = Some("far".into());
        self.config
            .runners
            .entry("far".into())
            .insert_entry(runner)
            .into_mut()
    }

    pub fn use_command_runner(&mut self, command: &[&str]) -> &mut config::Runner {
        let words = command.iter().map(|word| word.to_string()).collect();
        let mut runner = config::Runner::new(config::RunnerKind::Command, words);
        runner.root = Some(self.operator.folder.join("far"));
        self.use_runner(runner)
    }

    /// Makes another repository on the same GitHub, and names it in the configuration.
    pub fn add_repository(&mut self, name: &str) -> StandIn {
        self.config
            .repositories
            .push(config::RepositoryEntry::named(name));
        self.github.add_repository(name)
    }

    /// Writes the configuration, and has the serving Braid take it on.
    pub async fn reload(&self) -> String {
        self.write_config();
        self.operator.run("reload").await.succeeded().stdout
    }

    /// The status without its quiet groups.
    pub async fn summary(&self) -> status::Instance {
        self.ask(SUMMARY).await.unwrap()
    }

    pub fn write_config(&self) {
        self.operator
            .write("instance/braid.toml", self.config.to_toml().unwrap());
    }

    /// Starts `braid serve` and waits until it is ready.
    pub async fn serve(&mut self) {
        if let Some(url) = self.launch("serve").await.ingress {
            self.github.set_webhook_url(url);
        }
    }

    /// The same with any flags, leaving the App's webhook where it points.
    pub async fn launch(&mut self, line: &str) -> status::Service {
        self.write_config();
        let log = std::fs::File::options()
            .create(true)
            .append(true)
            .open(self.log_file())
            .unwrap();
        let mut child = self.operator.command(line).stderr(log).spawn().unwrap();
        // The benchmark times this, and a start takes only a few of `eventually`'s pauses.
        let pause = Duration::from_millis(1);
        let ready = ask_with_pauses(pause..=pause, "Braid to be ready", async || {
            assert_eq!(child.try_wait().unwrap(), None, "`braid serve` exited");
            let report: status::Instance = self.try_ask(SUMMARY).await?.unwrap();
            report.service.filter(|service| Some(service.pid) == child.id())
        });
        let service = ready.await;
        self.serve = Some(child);
        service
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.serve.as_ref().unwrap().id().unwrap()
    }

    pub async fn exited(&mut self) -> ExitStatus {
        patiently("Braid to exit", self.serve.take().unwrap().wait())
            .await
            .unwrap()
    }

    pub async fn stop(&mut self) {
        self.signal(Signal::SIGTERM);
        assert!(self.exited().await.success());
    }

    pub async fn kill(&mut self) {
        self.signal(Signal::SIGKILL);
        self.exited().await;
    }

    pub async fn status(&self) -> status::Instance {
        self.ask(Operation::Status { item: None }).await.unwrap()
    }

    pub async fn item(&self, item: ItemNumber) -> status::Item {
        let repository = if self.config.sole_repository().is_some() {
            ""
        } else {
            &self.config.github.repository
        };
        self.ask(Operation::Status {
            item: Some(format!("{repository}#{item}").parse().unwrap()),
        })
        .await
        .unwrap()
    }

    pub async fn worktree(&self, item: ItemNumber) -> PathBuf {
        self.item(item).await.worktrees.pop().unwrap().path
    }

    pub async fn ask<T: DeserializeOwned>(&self, operation: Operation) -> Result<T, Fault> {
        self.try_ask(operation)
            .await
            .expect("Braid is not answering on its socket")
    }

    /// As the operator. `None` if Braid is down.
    pub async fn try_ask<T: DeserializeOwned>(&self, operation: Operation) -> Option<Result<T, Fault>> {
        let mut stream = UnixStream::connect(self.config.socket_path()).await.ok()?;
        let key = braid::home::operator_key(&self.config)
            .ok()?
            .expose_secret()
            .to_owned();
        let request = Request {
            key,
            repository: None,
            operation,
        };
        socket::send(&mut stream, &request).await.ok()?;
        let line = BufReader::new(stream).lines().next_line().await.ok()??;
        Some(serde_json::from_str(&line).unwrap())
    }

    /// All that `braid serve` has printed.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log_file()).unwrap_or_default()
    }

    fn log_file(&self) -> PathBuf {
        self.operator.folder.join("serve.log")
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- braid serve, in {:?} mode ---\n{}", self.mode, self.log());
        }
    }
}

/// Plays a story through webhooks and through polling.
pub async fn in_both_modes(story: impl AsyncFn(Mode)) {
    tokio::join!(story(Mode::App), story(Mode::Token));
}
