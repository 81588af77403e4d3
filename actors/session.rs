//! A Session owns one conversation with a provider, and the processes that go with it.
//!
//! It asks Providers for a connection and reports to its Group. It is never restarted: when it ends, however it
//! ends, its Group decides what follows. A clean stop means that its processes are gone.

use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::address::tell;
use super::group;
use super::links::Links;
use super::seat::Seated;
use super::tasks::Task;
use crate::agent_session::{
    Capabilities, ProviderError, ProviderSessionId, SessionSpec, TurnEvent, TurnInput,
};
use crate::model::ids::{ItemNumber, SessionId};

const LAST_WORDS: Duration = Duration::from_secs(1);

pub enum Message {
    Opened(Result<(Seated, Capabilities), ProviderError>),
    Run(TurnInput),
    Steer(u64, TurnInput),
    Interrupt,
    Close,
}

/// What a Group hears from its Session.
pub enum Report {
    Opened(Result<(ProviderSessionId, Capabilities), ProviderError>),
    Turn(TurnEvent),
    Closed,
}

pub struct Session {
    pub links: Links,
    pub item: ItemNumber,
    pub id: SessionId,
    pub group: ActorRef<group::Message>,
}

pub struct Opening {
    pub provider: String,
    pub spec: SessionSpec,
    pub resume: Option<ProviderSessionId>,
}

#[derive(Default)]
pub struct State {
    seated: Option<Seated>,
    /// Opens the session, and then watches for its loss.
    watch: Option<Task>,
    /// Passes on the current turn's events.
    relay: Option<Task>,
}

impl Actor for Session {
    type Msg = Message;
    type State = State;
    type Arguments = Opening;

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        opening: Opening,
    ) -> Result<State, ActorProcessingErr> {
        let (links, item) = (self.links.clone(), self.item);
        let open = async move {
            let seat = links.seats.take(item).await;
            let provider = links.to.providers.connection(&opening.provider).await?;
            let session = provider.open(&opening.spec, opening.resume.as_ref()).await?;
            Ok((seat.give(session), provider.info().capabilities))
        };
        Ok(State {
            watch: Some(Task::report(&myself, async { Message::Opened(open.await) })),
            ..State::default()
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let (group, id) = (self.group.clone(), self.id);
        let report = move |report| tell(&group, group::Message::Session(id, report));
        match (
            message,
            state.seated.as_ref().map(|seated| seated.session.clone()),
        ) {
            (Message::Opened(Ok((seated, capabilities))), _) => {
                let session = seated.session.clone();
                report(Report::Opened(Ok((session.id().clone(), capabilities))));
                state.seated = Some(seated);
                state.watch = Some(Task::report(&myself, async move {
                    session.lost().await;
                    Message::Close
                }));
            }
            (Message::Opened(Err(error)), _) => {
                report(Report::Opened(Err(error)));
                myself.stop(None);
            }
            (Message::Run(input), Some(session)) => {
                let mut events = session.start_turn(input);
                state.relay = Some(Task::spawn(&myself, async move {
                    while let Some(event) = events.recv().await {
                        report(Report::Turn(event));
                    }
                }));
            }
            (Message::Steer(receipt, input), Some(session)) => session.steer(receipt, input),
            (Message::Interrupt, Some(session)) => session.interrupt(),
            (Message::Close, _) | (_, None) => myself.stop(None),
        }
        Ok(())
    }

    async fn post_stop(&self, _: ActorRef<Message>, state: &mut State) -> Result<(), ActorProcessingErr> {
        if let Some(seated) = state.seated.take() {
            seated.session.close().await;
        }
        // The turn's last event says how it ended, and must reach the Group before this actor's death does.
        if let Some(relay) = state.relay.take() {
            tokio::time::timeout(LAST_WORDS, relay.finished()).await?;
        }
        Ok(())
    }
}
