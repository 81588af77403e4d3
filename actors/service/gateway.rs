//! The GitGateway actor serves strict sessions' git on a socket of its own.
//!
//! Each connection is a task that asks the repository, and then GitHub. Nothing is kept between requests, so a crash
//! fails only the transfers that were under way.

use super::directory::Directory;
use crate::socket::Fault;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::socket_file::Socket;
use crate::actors::kit::tasks::Task;
use crate::config::Config;
use crate::gateway::{Gateway, Refusal, Sessions, Turn};
use crate::http;
use crate::socket::{Caller, Keys};

#[derive(Clone)]
pub struct GitGateway {
    pub config: Arc<Config>,
    pub keys: Arc<Keys>,
    pub directory: Directory,
    pub socket: Arc<Socket>,
}

impl Actor for GitGateway {
    type Msg = ();
    type State = Task;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<()>, (): ()) -> Result<Task, ActorProcessingErr> {
        Ok(Task::spawn(&myself, self.clone().serve()))
    }
}

impl GitGateway {
    async fn serve(self) {
        // Its clients load the system's certificates, which an instance with no strict session need not pay for.
        let gateway = LazyLock::new(|| {
            let config = &self.config;
            let made = Gateway::new(self.clone(), &config.github.api_url, config.databases_dir());
            made.inspect_err(|error| tracing::error!("strict sessions cannot use git: {error:#}"))
                .ok()
                .map(Arc::new)
        });
        let converse = |stream| {
            let gateway = gateway.clone();
            async move {
                if let Some(gateway) = gateway {
                    gateway.converse(stream).await;
                }
            }
        };
        match http::each_connection(|| self.socket.accept(), converse).await {}
    }
}

#[async_trait]
impl Sessions for GitGateway {
    async fn turn(&self, token: &str, other: Option<&str>) -> Result<Box<dyn Turn>, Refusal> {
        let Some(Caller::Session { repository, session }) = self.keys.identify(token) else {
            return Err(Refusal::Forbidden("the request has no session's token".into()));
        };
        let refused = |fault: Fault| Refusal::Forbidden(fault.to_string());
        let own = self.directory.with_id(repository).await.map_err(refused)?;
        let other = other.map(|name| self.directory.readable_from(&own, name));
        let turn = own.git_turn(session, other.transpose().map_err(refused)?).await?;
        Ok(Box::new(turn))
    }
}
