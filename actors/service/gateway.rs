//! The GitGateway actor serves the git of strict sessions, on a socket of its own, and that of workers.
//!
//! Each connection is a task that asks the repository, and then GitHub. Nothing is kept between requests, so a crash
//! fails only the transfers that were under way.

use std::sync::Arc;

use async_trait::async_trait;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::net::UnixStream;

use super::directory::Directory;
use super::socket_file::Socket;
use crate::actors::kit::Handled;
use crate::actors::kit::address::{Address, tell};
use crate::actors::kit::tasks::{Task, Tasks};
use crate::config::Config;
use crate::gateway::{Gateway, Refusal, Sessions, Turn};
use crate::http;
use crate::keys::{Caller, Keys};
use crate::runner::{GitConnection, GitConnections};
use crate::socket::Fault;

pub enum Message {
    FromSandbox(UnixStream),
    FromWorker(GitConnection),
}

#[derive(Clone, Default)]
pub struct GatewayHandle(Address<Message>);

#[derive(Clone)]
pub struct GitGateway {
    pub handle: GatewayHandle,
    pub config: Arc<Config>,
    pub keys: Arc<Keys>,
    pub directory: Directory,
    pub socket: Arc<Socket>,
}

pub struct State {
    /// Its clients load the system's certificates, so it is made at the first connection.
    gateway: Option<Arc<Gateway>>,
    tasks: Tasks,
}

impl GitConnections for GatewayHandle {
    fn serve(&self, connection: GitConnection) {
        self.0.cast(Message::FromWorker(connection));
    }
}

impl Actor for GitGateway {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.handle.0.bind(myself.clone());
        let (socket, actor) = (self.socket.clone(), myself.clone());
        let mut tasks = Tasks::default();
        tasks.keep(Task::spawn(&myself, async move {
            let pass_on = |stream| {
                tell(&actor, Message::FromSandbox(stream));
                std::future::ready(())
            };
            match http::each_connection(|| socket.accept(), pass_on).await {}
        }));
        Ok(State { gateway: None, tasks })
    }

    async fn handle(&self, myself: ActorRef<Message>, message: Message, state: &mut State) -> Handled {
        if state.tasks.running() > http::MAX_CONNECTIONS {
            tracing::warn!("too many git connections are open, so one is closed");
            return Ok(());
        }
        let Some(gateway) = state.gateway.clone().or_else(|| self.make_gateway()) else {
            return Ok(());
        };
        state.gateway = Some(gateway.clone());
        state.tasks.keep(match message {
            Message::FromSandbox(stream) => Task::spawn(&myself, gateway.converse(stream, |_| true)),
            Message::FromWorker(GitConnection { stream, tokens }) => Task::spawn(
                &myself,
                gateway.converse(stream, move |token| tokens.admits(token)),
            ),
        });
        Ok(())
    }
}

impl GitGateway {
    fn make_gateway(&self) -> Option<Arc<Gateway>> {
        let config = &self.config;
        match Gateway::new(self.clone(), &config.github.api_url, config.databases_dir()) {
            Ok(gateway) => Some(Arc::new(gateway)),
            Err(error) => {
                tracing::error!("confined sessions cannot use git: {error:#}");
                None
            }
        }
    }
}

#[async_trait]
impl Sessions for GitGateway {
    async fn turn(&self, token: &str, other: Option<&str>) -> Result<Box<dyn Turn>, Refusal> {
        let refused = |fault: Fault| Refusal::Forbidden(fault.to_string());
        match self.keys.identify(token) {
            Some(Caller::Session { repository, session }) => {
                let own = self.directory.with_id(repository).await.map_err(refused)?;
                let other = other.map(|name| self.directory.readable_from(&own, name));
                Ok(Box::new(
                    own.git_turn(session, other.transpose().map_err(refused)?).await?,
                ))
            }
            Some(Caller::Worker { repository }) if other.is_none() => {
                let own = self.directory.with_id(repository).await.map_err(refused)?;
                Ok(Box::new(own.workers_fetch()))
            }
            _ => Err(Refusal::Forbidden("the request has no session's token".into())),
        }
    }
}
