//! Providers supervises one Connection for each agent program in use. A Connection owns the program's shared process,
//! if it has one, supervises the actor that routes its messages, and stops when that process does.
//!
//! Neither keeps anything: the next session that needs a connection starts a new one.

use std::collections::HashMap;
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};

use crate::actors::kit::address::{Address, Reply, answer, tell};
use crate::actors::kit::child;
use crate::actors::kit::tasks::Task;
use crate::agent_session::{Provider, ProviderError};
use crate::config::LiveConfig;
use crate::provider::Host;
use crate::runner::{ConnectionKey, Connections};

type Connected = Result<Arc<dyn Provider>, ProviderError>;

pub struct Message(ConnectionKey, Reply<Connected>);

#[derive(Clone, Default)]
pub struct ProvidersHandle(Address<Message>);

#[derive(Clone)]
pub struct Providers {
    pub handle: ProvidersHandle,
    pub config: LiveConfig,
    pub host: Host,
}

enum ConnectionMessage {
    Get(Reply<Connected>),
    Connected(Connected),
}

struct Connection {
    key: ConnectionKey,
    config: LiveConfig,
    host: Host,
}

struct ConnectionState {
    provider: Option<Arc<dyn Provider>>,
    waiting: Vec<Reply<Connected>>,
    task: Task,
}

pub struct State {
    connections: HashMap<ConnectionKey, ActorRef<ConnectionMessage>>,
}

#[async_trait::async_trait]
impl Connections for ProvidersHandle {
    async fn connection(&self, key: &ConnectionKey) -> Connected {
        let ask = || self.0.call(|reply| Message(key.clone(), reply));
        // A connection that stopped with the question in its mailbox has a successor for the asking.
        match ask().await {
            Ok(connected) => connected,
            Err(_) => ask()
                .await
                .map_err(|error| ProviderError::Failed(error.to_string()))?,
        }
    }
}

impl Actor for Providers {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.handle.0.bind(myself);
        Ok(State {
            connections: HashMap::new(),
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let Message(key, reply) = message;
        let known = state.connections.get(&key);
        if known.is_none_or(|actor| actor.get_status() > ractor::ActorStatus::Running) {
            let connection = Connection {
                key: key.clone(),
                config: self.config.clone(),
                host: self.host.clone(),
            };
            let actor = child::spawn(connection, (), myself.get_cell()).await?;
            state.connections.insert(key.clone(), actor);
        }
        tell(&state.connections[&key], ConnectionMessage::Get(reply));
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Message>,
        _: SupervisionEvent,
        _: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn post_stop(&self, myself: ActorRef<Message>, _: &mut State) -> Result<(), ActorProcessingErr> {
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
        let (key, config, host) = (self.key.clone(), self.config.clone(), self.host.clone());
        let connect = async move { ConnectionMessage::Connected(key.connect(&config, &host).await) };
        Ok(ConnectionState {
            provider: None,
            waiting: Vec::new(),
            task: Task::report(&myself, connect),
        })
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
                state
                    .waiting
                    .drain(..)
                    .for_each(|reply| answer(reply, connected.clone()));
                let Ok(provider) = connected else {
                    myself.stop(None);
                    return Ok(());
                };
                let version = provider.info().version.as_deref();
                tracing::info!(
                    provider = self.key.provider,
                    version,
                    "the agent program is ready"
                );
                if let Some(router) = provider.actor() {
                    router.link(myself.get_cell());
                }
                state.provider = Some(provider.clone());
                let (actor, name) = (myself.clone(), self.key.provider.clone());
                state.task = Task::spawn(&myself, async move {
                    provider.closed().await;
                    tracing::warn!(provider = name, "the agent program has exited");
                    actor.stop(None);
                });
            }
        }
        Ok(())
    }

    /// However the router ends, the program ends with it, and [`Provider::closed`] then stops this actor.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<ConnectionMessage>,
        event: SupervisionEvent,
        _: &mut ConnectionState,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(_, error) = event {
            tracing::error!(
                provider = self.key.provider,
                "the router of an agent program failed: {error}"
            );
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
