//! Control owns the Unix socket, the health port, and the agents' recent activity.
//!
//! Each connection is a task that asks the repository. A successor starts with no recent activity;
//! the lasting record is each turn's log, which its Store keeps.

mod about;
mod connection;
mod health;
mod operations;
mod pages;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::join_all;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::net::TcpListener;
use tokio::sync::broadcast;

pub use self::about::About;
use super::directory::{Directory, Phase};
use super::repositories::RepositoriesHandle;
use super::slots::SlotsHandle;
use super::socket_file::{self, Socket};
use crate::actors::kit::address::{Address, Reply, Unreachable, answer};
use crate::actors::kit::tasks::Task;
use crate::actors::repository::{RepositoryHandle, StoreHandle};
use crate::config::LiveConfig;
use crate::keys::Keys;
use crate::model::ids::ItemNumber;
use crate::socket::Fault;
use crate::status::{self, Listing, LogKind, LogLine};

/// The name under which the instance's Store keeps what `braid pause` or `braid resume` last said.
pub const PAUSE_SETTING: &str = "all paused";
const KEPT_LINES: usize = 1000;

pub enum Message {
    Log(LogLine),
    /// With the repository's name.
    Forget(String, ItemNumber),
    Follow(Reply<(Vec<LogLine>, broadcast::Receiver<LogLine>)>),
}

/// The way to the agents' recent activity, which Control keeps.
#[derive(Clone, Default)]
pub struct ActivityLog(Address<Message>);

#[derive(Clone)]
pub struct Control {
    pub activity: ActivityLog,
    pub config: LiveConfig,
    pub about: About,
    pub keys: Arc<Keys>,
    pub directory: Directory,
    pub repositories: RepositoriesHandle,
    pub slots: SlotsHandle,
    /// The instance's own.
    pub store: StoreHandle,
    pub service: super::ServiceHandle,
    pub socket: Arc<Socket>,
    /// The running binary, to which the agents' link leads.
    pub exe: PathBuf,
    /// The git gateway's socket, which is kept in place with Control's own.
    pub git_socket: Arc<Socket>,
    pub health: Arc<TcpListener>,
}

pub struct State {
    lines: VecDeque<LogLine>,
    live: broadcast::Sender<LogLine>,
    _servers: Task,
}

impl ActivityLog {
    pub fn log(&self, line: LogLine) {
        self.0.cast(Message::Log(line));
    }

    /// Drops what the item's agents have said and run.
    pub fn forget(&self, repository: String, item: ItemNumber) {
        self.0.cast(Message::Forget(repository, item));
    }

    /// The recent activity, and all that follows it.
    pub async fn follow(&self) -> Result<(Vec<LogLine>, broadcast::Receiver<LogLine>), Unreachable> {
        self.0.call(Message::Follow).await
    }
}

impl Control {
    fn restore_files(&self) -> anyhow::Result<()> {
        self.socket.restore()?;
        self.git_socket.restore()?;
        socket_file::restore_link(&self.config.get(), &self.exe)
    }
    async fn report(&self, listing: Listing) -> status::Instance {
        let (report, service) = tokio::join!(self.directory.report(listing), self.about.service());
        status::Instance {
            service: Some(service),
            ..report
        }
    }

    /// Holds or releases every repository, and those that are served later.
    async fn pause_all(&self, paused: bool) -> Result<(), Fault> {
        self.store
            .write(move |tx| tx.set(PAUSE_SETTING, Some(paused)))
            .await?;
        let repositories = self.directory.handles();
        let apply = async |repository: &RepositoryHandle| {
            if paused {
                repository.pause(None).await
            } else {
                repository.resume(None).await
            }
        };
        join_all(repositories.iter().map(apply))
            .await
            .into_iter()
            .collect()
    }

    /// It goes on even if whoever asked for it leaves.
    async fn shut_down(&self, drain: bool) {
        self.directory.change(|roster| roster.phase = Phase::Stopping);
        if drain {
            tracing::info!("stopping once the running turns have ended");
            self.slots.until_idle(&self.directory.handles()).await;
        }
    }
}

impl Actor for Control {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.activity.0.bind(myself.clone());
        let (control, actor) = (self.clone(), myself.clone());
        let servers = Task::spawn(&myself, async move {
            tokio::join!(
                connection::serve(&control, &actor),
                health::serve(&control),
                socket_file::keep_in_place(|| control.restore_files())
            );
        });
        Ok(State {
            lines: VecDeque::new(),
            live: broadcast::Sender::new(256),
            _servers: servers,
        })
    }

    async fn handle(
        &self,
        _: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Log(line) => {
                if state.lines.len() == KEPT_LINES {
                    state.lines.pop_front();
                }
                state.lines.push_back(line.clone());
                // Sending fails only when nobody is following.
                state.live.send(line).ok();
            }
            Message::Forget(repository, item) => state.lines.retain(|line| {
                line.kind == LogKind::Turn || line.item != item || line.repository != repository
            }),
            Message::Follow(reply) => answer(
                reply,
                (state.lines.iter().cloned().collect(), state.live.subscribe()),
            ),
        }
        Ok(())
    }
}
