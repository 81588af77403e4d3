//! Slots is the only granter of turns, across all repositories. It calls their Stores, where slots and brakes are
//! kept, and remembers only what each last said. A successor asks them all again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::directory::{Directory, MemberId, Phase, Roster};
use crate::actors::kit::Handled;
use crate::actors::kit::address::{Address, Reply, answer, tell};
use crate::actors::kit::tasks::Task;
use crate::actors::repository::RepositoryHandle;
use crate::config::LiveConfig;
use crate::model::time::Time;
use crate::queue::Load;
use crate::status::RepositoryState;
use crate::store::{self, Standing};

/// How long the other repositories wait for one whose Store does not answer.
const STORE_WAIT: Duration = Duration::from_secs(2);
/// How long after Braid's start the turns wait for repositories whose part of the limits is not yet known.
const START_WAIT: Duration = Duration::from_secs(20);

pub enum Message {
    Nudge(MemberId),
    Plan,
    /// Answered once every earlier grant has been committed.
    Flush(Reply<()>),
}

#[derive(Clone, Default)]
pub struct SlotsHandle(Address<Message>);

/// One repository's way to Slots.
#[derive(Clone)]
pub struct SlotsNudge(SlotsHandle, MemberId);

#[derive(Clone)]
pub struct Slots {
    pub handle: SlotsHandle,
    pub config: LiveConfig,
    pub directory: Directory,
    pub started_at: Time,
}

pub struct State {
    standings: BTreeMap<MemberId, Standing>,
    /// Those that have nudged since the last plan.
    changed: BTreeSet<MemberId>,
    alarm: Option<Task>,
    _watch: Task,
}

struct Running {
    member: MemberId,
    handle: RepositoryHandle,
    may_start_turns: bool,
}

impl SlotsHandle {
    pub fn for_member(&self, member: MemberId) -> SlotsNudge {
        SlotsNudge(self.clone(), member)
    }

    /// Returns once no turn is running in these repositories. The Directory must say that they get no more.
    pub async fn until_idle(&self, repositories: &[RepositoryHandle]) {
        // A successor grants nothing either.
        self.0.call(Message::Flush).await.ok();
        for repository in repositories {
            if let Err(error) = repository.until_idle().await {
                tracing::warn!("cannot wait for the turns of {}: {error}", repository.name());
            }
        }
    }
}

impl SlotsNudge {
    /// A slot may have come free, or a group may have come to want one.
    pub fn nudge(&self) {
        self.0.0.cast(Message::Nudge(self.1));
    }
}

impl Actor for Slots {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.handle.0.bind(myself.clone());
        let (mut changes, actor) = (self.directory.changes(), myself.clone());
        changes.mark_changed();
        let _watch = Task::spawn(&myself, async move {
            while changes.changed().await.is_ok() {
                tell(&actor, Message::Plan);
            }
        });
        Ok(State {
            standings: BTreeMap::new(),
            changed: BTreeSet::new(),
            alarm: None,
            _watch,
        })
    }

    async fn handle(&self, myself: ActorRef<Message>, message: Message, state: &mut State) -> Handled {
        match message {
            // The nudges that are in the mailbox by now share one plan.
            Message::Nudge(member) => {
                if state.changed.is_empty() {
                    tell(&myself, Message::Plan);
                }
                state.changed.insert(member);
            }
            Message::Plan => {
                let deadline = self.plan(state).await;
                state.alarm = deadline.map(|deadline| Task::alarm(&myself, deadline, Message::Plan));
            }
            Message::Flush(reply) => answer(reply, ()),
        }
        Ok(())
    }
}

impl Slots {
    /// Returns when to plan again if nothing else happens.
    async fn plan(&self, state: &mut State) -> Option<Time> {
        let (now, start_ends_at) = (Time::now(), self.started_at + START_WAIT);
        if now < start_ends_at && self.directory.look(is_any_load_unknown) {
            state.changed.clear();
            state.standings.clear();
            return Some(start_ends_at);
        }
        let running = self.directory.look(running);
        state
            .standings
            .retain(|member, _| running.iter().any(|it| it.member == *member));
        let changed = std::mem::take(&mut state.changed);
        let has_changed = |it: &&Running| {
            let standing = state.standings.get(&it.member);
            changed.contains(&it.member)
                || standing.is_none_or(|standing| standing.deadline.is_some_and(|at| at <= now))
        };
        let mut due: Vec<_> = running.iter().filter(has_changed).collect();
        if running.len() > 1 {
            let loads = join_all(due.iter().map(|it| patiently(it.handle.load()))).await;
            for (it, load) in due.iter().zip(loads) {
                let standing = state.standings.entry(it.member).or_default();
                standing.load = load.unwrap_or_else(|_| standing.load.clone());
            }
            // A brake on one repository can come from another's turns.
            let is_waiting = |it: &&Running| {
                state
                    .standings
                    .get(&it.member)
                    .is_some_and(|standing| standing.is_waiting)
            };
            due.extend(running.iter().filter(is_waiting));
            due.sort_by_key(|it| it.member);
            due.dedup_by_key(|it| it.member);
        }
        self.schedule(state, &due, 0).await;
        while let Some(next) = self.next_to_grant(state, &running) {
            let slots_before = state
                .standings
                .get(&next.member)
                .map(|standing| standing.load.slots_taken);
            self.schedule(state, &[next], 1).await;
            if let Some(standing) = state.standings.get_mut(&next.member) {
                standing.wants_slot &= Some(standing.load.slots_taken) != slots_before;
            }
        }
        state
            .standings
            .values()
            .filter_map(|standing| standing.deadline)
            .min()
    }

    fn next_to_grant<'a>(&self, state: &State, running: &'a [Running]) -> Option<&'a Running> {
        let taken: u32 = state
            .standings
            .values()
            .map(|standing| standing.load.slots_taken)
            .sum();
        if taken >= self.config.get().limits.concurrent_turns {
            return None;
        }
        let rank = |it: &'a Running| {
            let standing = state.standings.get(&it.member)?;
            (it.may_start_turns && standing.wants_slot).then_some((standing.load.rank(), it))
        };
        running
            .iter()
            .filter_map(rank)
            .min_by_key(|(rank, _)| *rank)
            .map(|(_, it)| it)
    }

    async fn schedule(&self, state: &mut State, repositories: &[&Running], slots: u32) {
        let ask = |it: &&Running| {
            let others = state.standings.iter().filter(|(member, _)| **member != it.member);
            let (handle, others) = (
                it.handle.clone(),
                Load::sum(others.map(|(_, standing)| &standing.load)),
            );
            async move { patiently(handle.schedule(others, slots)).await }
        };
        let answers = join_all(repositories.iter().map(ask)).await;
        for (it, answer) in repositories.iter().zip(answers) {
            let standing = state.standings.entry(it.member).or_default();
            *standing = answer.unwrap_or_else(|error| {
                tracing::warn!("cannot start the turns of {} yet: {error}", it.handle.name());
                let retry_at = Time::now() + self.config.get().runtime.retry_seconds.0;
                Standing {
                    load: standing.load.clone(),
                    deadline: Some(retry_at),
                    ..Standing::default()
                }
            });
        }
    }
}

fn running(roster: &Roster) -> Vec<Running> {
    let mut running = Vec::new();
    for entry in roster
        .entries
        .iter()
        .filter(|entry| entry.state != RepositoryState::Starting)
    {
        running.extend(entry.handle().map(|handle| Running {
            member: entry.member,
            handle: handle.clone(),
            may_start_turns: roster.phase == Phase::Serving && entry.state == RepositoryState::Serving,
        }));
    }
    running
}

/// Whether a repository that has been served before is still being opened for the first time.
fn is_any_load_unknown(roster: &Roster) -> bool {
    let mut entries = roster.entries.iter();
    entries.any(|entry| {
        entry.state == RepositoryState::Starting && entry.id.is_some() && entry.problem.is_none()
    })
}

async fn patiently<T>(question: impl Future<Output = store::Result<T>>) -> store::Result<T> {
    tokio::time::timeout(STORE_WAIT, question)
        .await
        .unwrap_or(Err(store::Error::Restarting))
}
