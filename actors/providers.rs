//! Providers supervises one Connection for each agent program in use. A Connection owns the program's shared process,
//! if it has one, supervises the actor that routes its messages, and stops when that process does.
//!
//! Neither keeps anything: the next session that needs a connection starts a new one. One task of Providers asks the
//! Store which sessions have been discarded, and has their programs delete their histories.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};

use super::address::{Address, Reply, answer, tell};
use super::links::Links;
use super::tasks::Task;
use crate::agent_session::{Provider, ProviderError};
use crate::model::ids::SessionId;
use crate::provider;

/// The time between looks for discarded sessions, in multiples of `runtime.retry_seconds`.
const SWEEP_INTERVAL: u32 = 15;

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

pub struct State {
    /// By the provider's name.
    connections: HashMap<String, ActorRef<ConnectionMessage>>,
    _sweeper: Task,
}

impl Address<Message> {
    pub async fn connection(&self, name: &str) -> Connected {
        let ask = || self.call(|reply| Message(name.to_owned(), reply));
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
        self.0.to.providers.bind(myself.clone());
        let sweeper = Task::spawn(&myself, sweep_histories(self.0.clone()));
        Ok(State {
            connections: HashMap::new(),
            _sweeper: sweeper,
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let Message(name, reply) = message;
        let known = state.connections.get(&name);
        if known.is_none_or(|actor| actor.get_status() > ractor::ActorStatus::Running) {
            let connection = Connection(self.0.clone(), name.clone());
            let actor = super::child::spawn(connection, (), myself.get_cell()).await?;
            state.connections.insert(name.clone(), actor);
        }
        tell(&state.connections[&name], ConnectionMessage::Get(reply));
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
        let (links, name) = (self.0.clone(), self.1.clone());
        let config = links
            .config
            .providers
            .get(&name)
            .cloned()
            .ok_or("no such provider is configured")?;
        let connect =
            async move { ConnectionMessage::Connected(provider::connect(&name, &config, &links.host).await) };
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
                tracing::info!(provider = self.1, version, "the agent program is ready");
                if let Some(router) = provider.actor() {
                    router.link(myself.get_cell());
                }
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

    /// However the router ends, the program ends with it, and [`Provider::closed`] then stops this actor.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<ConnectionMessage>,
        event: SupervisionEvent,
        _: &mut ConnectionState,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(_, error) = event {
            tracing::error!(
                provider = self.1,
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

/// Deletes the histories of sessions that will not be used again. Such a history holds Context as it was, and a
/// person may since have retracted some of it.
async fn sweep_histories(links: Links) {
    let mut seen_before = HashSet::new();
    loop {
        tokio::time::sleep(links.config.runtime.retry_seconds.0 * SWEEP_INTERVAL).await;
        for name in links.config.providers.keys() {
            if let Err(error) = delete_histories(&links, name, &mut seen_before).await {
                tracing::warn!(
                    provider = name,
                    "cannot delete old sessions' histories yet: {error}"
                );
            }
        }
    }
}

/// A session that was discarded a moment ago may still be closing, and writing its history. So it is only noted in
/// `seen_before`, and deleted by the next call.
async fn delete_histories(
    links: &Links,
    name: &str,
    seen_before: &mut HashSet<SessionId>,
) -> anyhow::Result<()> {
    let mut sessions = Vec::new();
    let mut provider_ids = Vec::new();
    for history in links.store.read(|tx| tx.discarded_histories()).await? {
        let profile = links
            .config
            .profiles
            .iter()
            .find(|profile| profile.id == history.profile);
        if profile.is_none_or(|profile| profile.provider != name) {
            continue;
        }
        let is_new = seen_before.insert(history.session);
        if !is_new {
            sessions.push(history.session);
            provider_ids.push(history.provider_id);
        }
    }
    if sessions.is_empty() {
        return Ok(());
    }
    let provider = links.to.providers.connection(name).await?;
    provider.delete_histories(&provider_ids).await?;
    for session in sessions {
        links.store.write(move |tx| tx.history_deleted(session)).await?;
        seen_before.remove(&session);
    }
    Ok(())
}
