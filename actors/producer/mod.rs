//! The Producer turns hints into reads. It runs at most one read of an item at a time, so ledgers commit in order.
//!
//! It calls the Store, where hints wait until a read has answered them, so a successor simply reads what is left.
//! Hints come from two actors beside it: [`ingress`] and [`poller`].

pub mod ingress;
pub mod poller;
pub mod reading;

use std::collections::HashMap;
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef};

pub use self::reading::ReadError;
use super::address::{Address, Reply, answer, tell};
use super::links::Links;
use super::tasks::Task;
use crate::events::EventKind;
use crate::ids::ItemNumber;
use crate::store::Observed;
use crate::time::Time;

const URGENT_READS: usize = 16;
const BACKGROUND_READS: usize = 4;
/// How long a read that found a request may serve the turn that it starts.
const RECENT: Duration = Duration::from_secs(2);

type Read = Result<Observed, ReadError>;

pub enum Message {
    Nudge,
    Read(ItemNumber, Freshness, Reply<Read>),
    /// Tagged with the epoch of the read.
    Done(ItemNumber, u64, Read),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// A read that is under way, or has just found the request, will do.
    Recent,
    /// Only one that begins from now on.
    New,
}

pub struct Producer(pub Links);

#[derive(Default)]
pub struct State {
    flights: HashMap<ItemNumber, Flight>,
    /// Items read a moment ago, with the read if it found a request.
    landed: HashMap<ItemNumber, (Time, Option<Observed>)>,
    epoch: u64,
    alarm: Option<Task>,
}

struct Flight {
    epoch: u64,
    urgent: bool,
    callers: Vec<Reply<Read>>,
    /// They need the read after this one.
    next_callers: Vec<Reply<Read>>,
    _task: Task,
}

impl Address<Message> {
    /// Reads the item and commits what changed, any fence included.
    pub async fn read(&self, item: ItemNumber, freshness: Freshness) -> Read {
        self.call(|reply| Message::Read(item, freshness, reply)).await?
    }
}

impl Actor for Producer {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.0.to.producer.bind(myself.clone());
        tell(&myself, Message::Nudge);
        Ok(State::default())
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        state.landed.retain(|_, (at, _)| *at + RECENT > Time::now());
        match message {
            Message::Nudge => {}
            Message::Read(item, freshness, reply) => {
                let recent = state.landed.get_mut(&item).and_then(|(_, observed)| observed.take());
                match (recent, state.flights.get_mut(&item), freshness) {
                    (Some(observed), None, Freshness::Recent) => answer(reply, Ok(observed)),
                    (_, Some(flight), Freshness::Recent) if flight.urgent => flight.callers.push(reply),
                    (_, Some(flight), Freshness::New) if flight.urgent => flight.next_callers.push(reply),
                    // A background read may be waiting for budget, so it is replaced.
                    _ => self.launch(&myself, state, item, true, vec![reply]),
                }
                return Ok(());
            }
            Message::Done(item, epoch, read) => {
                if state.flights.get(&item).is_none_or(|flight| flight.epoch != epoch) {
                    return Ok(());
                }
                self.land(&myself, state, item, read)?;
            }
        }
        self.launch_due(&myself, state).await
    }
}

impl Producer {
    fn land(
        &self,
        myself: &ActorRef<Message>,
        state: &mut State,
        item: ItemNumber,
        read: Read,
    ) -> Result<(), ActorProcessingErr> {
        let Some(flight) = state.flights.remove(&item) else { return Ok(()) };
        if let Err(ReadError::Store(error)) = read {
            return Err(error.into());
        }
        let starts_a_turn = |observed: &&Observed| {
            let mut kinds = observed.observation.changes.iter().map(|change| change.kind);
            kinds.any(|kind| {
                matches!(kind, EventKind::Mention { .. } | EventKind::Assign | EventKind::Lifecycle { .. })
            })
        };
        let kept = read.as_ref().ok().filter(starts_a_turn).cloned();
        state.landed.insert(item, (Time::now(), kept));
        flight.callers.into_iter().for_each(|reply| answer(reply, read.clone()));
        if !flight.next_callers.is_empty() {
            self.launch(myself, state, item, true, flight.next_callers);
        }
        Ok(())
    }

    async fn launch_due(
        &self,
        myself: &ActorRef<Message>,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let most = state.flights.len() + state.landed.len() + URGENT_READS + BACKGROUND_READS;
        let mut deadlines: Vec<_> = state.landed.values().map(|(at, _)| *at + RECENT).collect();
        // An item that changes all the time is read at a bounded rate.
        let breather = (self.0.config.runtime.retry_seconds.0 / 2).min(RECENT);
        for due in self.0.store.read(move |tx| tx.due_reads(most as u32)).await? {
            let rested = state.landed.get(&due.item).filter(|_| !due.summoned).map(|(at, _)| *at + breather);
            let due_at = due.due_at.max(rested.unwrap_or_default());
            let room = if due.urgent { URGENT_READS } else { BACKGROUND_READS };
            let has_room = state.flights.values().filter(|flight| flight.urgent == due.urgent).count() < room;
            if due_at > Time::now() {
                deadlines.push(due_at);
            } else if has_room
                && state.flights.get(&due.item).is_none_or(|flight| due.urgent && !flight.urgent)
            {
                self.launch(myself, state, due.item, due.urgent, Vec::new());
            }
        }
        state.alarm =
            deadlines.into_iter().min().map(|deadline| Task::alarm(myself, deadline, Message::Nudge));
        Ok(())
    }

    fn launch(
        &self,
        myself: &ActorRef<Message>,
        state: &mut State,
        item: ItemNumber,
        urgent: bool,
        callers: Vec<Reply<Read>>,
    ) {
        state.epoch += 1;
        let (links, epoch) = (self.0.clone(), state.epoch);
        let task = Task::report(myself, async move {
            Message::Done(item, epoch, reading::read(&links, item, urgent).await)
        });
        state.flights.insert(item, Flight { epoch, urgent, callers, next_callers: Vec::new(), _task: task });
    }
}
