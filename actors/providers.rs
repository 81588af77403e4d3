//! Providers supervises one Connection for each agent program in use. A Connection owns the program's shared process,
//! if it has one, and stops when that process does.
//!
//! Neither calls another actor or keeps anything: the next session that needs a connection starts a new one.

use std::collections::HashMap;
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};

use super::address::{Address, Reply, answer, tell};
use super::links::Links;
use super::tasks::Task;
use crate::agent_session::{Provider, ProviderError};
use crate::provider;

type Connected = Result<Arc<dyn Provider>, ProviderError>;

pub struct Message(String, Reply<Connected>);

pub struct Providers(pub Links);

enum ConnectionMessage {
    Get(Reply<Connected>),
    Connected(Connected),
}

struct Connection(Links, String);

struct ConnectionState {
    provider: Option<Arc<dyn Provider>>,
    waiting: Vec<Reply<Connected>>,
    task: Task,
}

pub struct Connections(HashMap<String, ActorRef<ConnectionMessage>>);

impl Address<Message> {
    pub async fn connection(&self, name: &str) -> Connected {
        let ask = || self.call(|reply| Message(name.to_owned(), reply));
        // A connection that stopped with the question in its mailbox has a successor for the asking.
        match ask().await {
            Ok(connected) => connected,
            Err(_) => ask().await.map_err(|error| ProviderError::Failed(error.to_string()))?,
        }
    }
}

impl Actor for Providers {
    type Msg = Message;
    type State = Connections;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<Connections, ActorProcessingErr> {
        self.0.to.providers.bind(myself);
        Ok(Connections(HashMap::new()))
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        all: &mut Connections,
    ) -> Result<(), ActorProcessingErr> {
        let Message(name, reply) = message;
        if all.0.get(&name).is_none_or(|actor| actor.get_status() > ractor::ActorStatus::Running) {
            let connection = Connection(self.0.clone(), name.clone());
            all.0.insert(name.clone(), super::child::spawn(connection, (), myself.get_cell()).await?);
        }
        tell(&all.0[&name], ConnectionMessage::Get(reply));
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Message>,
        _: SupervisionEvent,
        _: &mut Connections,
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn post_stop(
        &self,
        myself: ActorRef<Message>,
        _: &mut Connections,
    ) -> Result<(), ActorProcessingErr> {
        myself.stop_children_and_wait(None, None).await;
        Ok(())
    }
}

impl Actor for Connection {
    type Msg = ConnectionMessage;
    type State = ConnectionState;
    type Arguments = ();

    async fn pre_start(
        &self,
        myself: ActorRef<ConnectionMessage>,
        (): (),
    ) -> Result<ConnectionState, ActorProcessingErr> {
        let (links, name) = (self.0.clone(), self.1.clone());
        let config = links.config.providers.get(&name).cloned().ok_or("no such provider is configured")?;
        let connect =
            async move { ConnectionMessage::Connected(provider::connect(&name, &config, &links.host).await) };
        Ok(ConnectionState { provider: None, waiting: Vec::new(), task: Task::report(&myself, connect) })
    }

    async fn handle(
        &self,
        myself: ActorRef<ConnectionMessage>,
        message: ConnectionMessage,
        state: &mut ConnectionState,
    ) -> Result<(), ActorProcessingErr> {
        match (message, &state.provider) {
            (ConnectionMessage::Get(reply), Some(provider)) => answer(reply, Ok(provider.clone())),
            (ConnectionMessage::Get(reply), None) => state.waiting.push(reply),
            (ConnectionMessage::Connected(connected), _) => {
                state.waiting.drain(..).for_each(|reply| answer(reply, connected.clone()));
                let Ok(provider) = connected else {
                    myself.stop(None);
                    return Ok(());
                };
                let version = provider.info().version.as_deref();
                tracing::info!(provider = self.1, version, "the agent program is ready");
                state.provider = Some(provider.clone());
                let (actor, name) = (myself.clone(), self.1.clone());
                state.task = Task::spawn(&myself, async move {
                    provider.closed().await;
                    tracing::warn!(provider = name, "the agent program has exited");
                    actor.stop(None);
                });
            }
        }
        Ok(())
    }

    async fn post_stop(
        &self,
        myself: ActorRef<ConnectionMessage>,
        state: &mut ConnectionState,
    ) -> Result<(), ActorProcessingErr> {
        if let Some(provider) = state.provider.take() {
            state.task = Task::spawn(&myself, async {});
            provider.shutdown().await;
        }
        Ok(())
    }
}
