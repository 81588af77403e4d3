//! The Producer turns hints into reads. It runs at most one read of an item at a time, so ledgers commit in order.
//!
//! It calls the Store, where hints wait until a read has answered them, so a successor simply reads what is left.
//! Hints come from Ingress and the Poller. A stranger's hint first waits for a look-up of
//! its sender, and the Producer runs one of those at a time.

pub mod reading;
mod screening;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use ractor::{Actor, ActorProcessingErr, ActorRef};

pub use self::reading::{ROLE_LIFE, ReadError};
use super::snapshots::TurnSnapshots;
use super::store::StoreHandle;
use super::titles::Titles;
use crate::actors::kit::address::{Address, Reply, answer, tell};
use crate::actors::kit::tasks::Task;
use crate::config::LiveConfig;
use crate::context::visible;
use crate::events::EventKind;
use crate::events::schedule::{self, Activity, ReadPriority};
use crate::forgetting::Fingerprinter;
use crate::github::{Client, Identity};
use crate::model::ids::{GroupId, ItemNumber};
use crate::model::time::Time;
use crate::runner::Runner;
use crate::store::{self, Observed};

/// How long a read that found a request may serve the turn that it starts.
const RECENT: Duration = Duration::from_secs(2);

type Read = Result<Observed, ReadError>;

pub enum Message {
    Nudge,
    Read(ItemNumber, Freshness, Reply<Read>),
    /// Tagged with the epoch of the read.
    Done(ItemNumber, u64, Read),
    SenderChecked(store::Result<()>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// A read that is under way, or has just found the request, will do.
    Recent,
    /// Only one that begins from now on.
    New,
}

#[derive(Clone, Default)]
pub struct ProducerHandle(Address<Message>);

#[derive(Clone)]
pub struct Producer {
    pub handle: ProducerHandle,
    pub config: LiveConfig,
    pub identity: Arc<Identity>,
    pub store: StoreHandle,
    pub github: Client,
    /// Asked who made a pull request's head.
    pub runner: Arc<dyn Runner>,
    pub fingerprinter: Fingerprinter,
    pub parsed: Arc<visible::Cache>,
    pub snapshots: TurnSnapshots,
    pub titles: Titles,
}

#[derive(Default)]
pub struct State {
    running: HashMap<ItemNumber, RunningRead>,
    /// Items read a moment ago.
    finished: HashMap<ItemNumber, FinishedRead>,
    epoch: u64,
    sender_check: Option<Task>,
    alarm: Option<Task>,
}

struct RunningRead {
    epoch: u64,
    priority: ReadPriority,
    callers: Vec<Reply<Read>>,
    /// They need the read after this one.
    next_callers: Vec<Reply<Read>>,
    _task: Task,
}

struct FinishedRead {
    at: Instant,
    /// The read itself, if it found a request. The turn that serves the request may take it.
    for_turn: Option<Observed>,
}

impl ProducerHandle {
    /// Reads the group's item, and then every other whose text its session holds. What is taken back anywhere among
    /// them has fenced the group's turn when this returns.
    pub async fn read_all_held(&self, store: &StoreHandle, group: GroupId, freshness: Freshness) -> Read {
        let (observed, held) = tokio::join!(
            self.read(group.item, freshness),
            store.read(move |tx| tx.bodies_held(group))
        );
        let observed = observed?;
        let unread = held?.into_iter().filter(|key| !observed.snapshot.covers(*key));
        let others: BTreeSet<_> = unread.map(|key| key.0).collect();
        for read in join_all(others.into_iter().map(|item| self.read(item, Freshness::New))).await {
            match read {
                Err(error) if !error.is_gone() => return Err(error),
                _ => {}
            }
        }
        Ok(observed)
    }

    pub fn nudge(&self) {
        self.0.cast(Message::Nudge);
    }

    /// Reads the item and commits what changed, any fence included.
    pub async fn read(&self, item: ItemNumber, freshness: Freshness) -> Read {
        self.0.call(|reply| Message::Read(item, freshness, reply)).await?
    }
}

impl Actor for Producer {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.handle.0.bind(myself.clone());
        tell(&myself, Message::Nudge);
        Ok(State::default())
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        state.finished.retain(|_, read| read.at.elapsed() < RECENT);
        match message {
            Message::Nudge => {}
            Message::Read(item, freshness, reply) => {
                self.serve_caller(&myself, state, item, freshness, reply);
                return Ok(());
            }
            Message::Done(item, epoch, read) => {
                if state
                    .running
                    .get(&item)
                    .is_none_or(|running| running.epoch != epoch)
                {
                    return Ok(());
                }
                self.finish(&myself, state, item, read)?;
            }
            Message::SenderChecked(result) => {
                state.sender_check = None;
                result?;
            }
        }
        self.start_due(&myself, state).await
    }
}

impl Producer {
    fn serve_caller(
        &self,
        myself: &ActorRef<Message>,
        state: &mut State,
        item: ItemNumber,
        freshness: Freshness,
        reply: Reply<Read>,
    ) {
        let recent = state
            .finished
            .get_mut(&item)
            .and_then(|read| read.for_turn.take());
        match (state.running.get_mut(&item), recent) {
            (None, Some(observed)) if freshness == Freshness::Recent => answer(reply, Ok(observed)),
            (Some(running), _) if running.priority == ReadPriority::Urgent => match freshness {
                Freshness::Recent => running.callers.push(reply),
                Freshness::New => running.next_callers.push(reply),
            },
            // A read of lower priority may be waiting for budget, so it is replaced.
            _ => self.start(myself, state, item, ReadPriority::Urgent, vec![reply]),
        }
    }

    fn finish(
        &self,
        myself: &ActorRef<Message>,
        state: &mut State,
        item: ItemNumber,
        read: Read,
    ) -> Result<(), ActorProcessingErr> {
        let Some(running) = state.running.remove(&item) else {
            return Ok(());
        };
        let for_turn = match &read {
            Err(ReadError::Store(error)) => return Err(error.clone().into()),
            // A spare read can wait minutes between its pages, so it may be old when it ends.
            Ok(observed) if running.priority != ReadPriority::Spare && starts_a_turn(observed) => {
                Some(observed.clone())
            }
            _ => None,
        };
        state.finished.insert(
            item,
            FinishedRead {
                at: Instant::now(),
                for_turn,
            },
        );
        for reply in running.callers {
            answer(reply, read.clone());
        }
        if !running.next_callers.is_empty() {
            self.start(myself, state, item, ReadPriority::Urgent, running.next_callers);
        }
        Ok(())
    }

    async fn start_due(
        &self,
        myself: &ActorRef<Message>,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let slots = ReadPriority::Urgent.slots() + ReadPriority::Background.slots();
        let most = (state.running.len() + state.finished.len() + slots) as u32;
        let (due, check) = self
            .store
            .read(move |tx| Ok((tx.due_reads(most)?, tx.next_sender_check()?)))
            .await?;

        if let (Some(check), None) = (check, &state.sender_check) {
            let producer = self.clone();
            let checked =
                async move { Message::SenderChecked(screening::check_sender(&producer, check).await) };
            state.sender_check = Some(Task::report(myself, checked));
        }

        let now = Time::now();
        let rest = (self.config.get().runtime.retry_seconds.0 / 2).min(RECENT);
        let after = |read: &FinishedRead, wait: Duration| now + wait.saturating_sub(read.at.elapsed());
        let activity = Activity {
            running: state
                .running
                .iter()
                .map(|(item, read)| (*item, read.priority))
                .collect(),
            resting_until: state
                .finished
                .iter()
                .map(|(item, read)| (*item, after(read, rest)))
                .collect(),
        };
        let plan = schedule::plan(&due, activity, now);
        for (item, priority) in plan.start {
            self.start(myself, state, item, priority, Vec::new());
        }
        // A finished read holds a whole snapshot, so it is dropped on time even if nothing else happens.
        let expiries = state.finished.values().map(|read| after(read, RECENT));
        let wake_at = expiries.chain(plan.wake_at).min();
        state.alarm = wake_at.map(|deadline| Task::alarm(myself, deadline, Message::Nudge));
        Ok(())
    }

    fn start(
        &self,
        myself: &ActorRef<Message>,
        state: &mut State,
        item: ItemNumber,
        priority: ReadPriority,
        callers: Vec<Reply<Read>>,
    ) {
        state.epoch += 1;
        let (producer, epoch) = (self.clone(), state.epoch);
        let task = Task::report(myself, async move {
            Message::Done(item, epoch, reading::read(&producer, item, priority).await)
        });
        state.running.insert(
            item,
            RunningRead {
                epoch,
                priority,
                callers,
                next_callers: Vec::new(),
                _task: task,
            },
        );
    }
}

fn starts_a_turn(observed: &Observed) -> bool {
    let mut kinds = observed.observation.changes.iter().map(|change| change.kind);
    kinds.any(|kind| {
        matches!(
            kind,
            EventKind::Mention { .. } | EventKind::Review | EventKind::Assign | EventKind::Lifecycle { .. }
        )
    })
}
