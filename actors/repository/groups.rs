//! Groups supervises one Group actor for each group that has something to do, and clears away what is finished.
//!
//! It calls the Store. At its start, and whenever a Group ends, it asks the Store which groups are busy, so a wake
//! that arrives just as a Group retires is not lost. A Group that keeps crashing is blocked, and the rest go on.
//! It also keeps the number of idle sessions within `limits.idle_sessions`.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};

use super::group::{self, Group, Needs};
use crate::actors::kit::address::{Address, Reply, Unreachable, answer, tell};
use crate::actors::kit::exit::Exit;
use crate::actors::kit::tasks::Task;
use crate::actors::kit::{Handled, child};
use crate::group::Cause;
use crate::model::ids::GroupId;
use crate::model::time::Time;
use crate::runner::Removal;
use crate::store::StaleWorktree;

const HOUSEKEEPING: Duration = Duration::from_secs(3600);

pub enum Message {
    Nudge(GroupId),
    Wake(GroupId),
    /// The group's actor, back-off or clean-up has ended.
    Free(GroupId),
    SessionIdle(GroupId),
    SessionNotIdle(GroupId),
    Housekeep,
    Settle(Reply<()>),
}

#[derive(Clone, Default)]
pub struct GroupsHandle(Address<Message>);

#[derive(Clone)]
pub struct Groups(pub Needs);

#[derive(Default)]
pub struct State {
    children: HashMap<GroupId, Child>,
    /// The groups with an idle session, longest idle first.
    idle: VecDeque<GroupId>,
    housekeeping: Option<Task>,
    is_settling: bool,
    /// Who waits for the last Group to end.
    settled: Option<Reply<()>>,
}

enum Child {
    Actor(ActorRef<group::Message>),
    /// No actor may start for the group until this task ends.
    Waiting {
        _task: Task,
    },
}

impl GroupsHandle {
    /// Has the group's actor, if it has one, look at its record again.
    pub fn nudge(&self, group: GroupId) {
        self.0.cast(Message::Nudge(group));
    }

    /// The same, and starts an actor if there is none.
    pub fn wake(&self, group: GroupId) {
        self.0.cast(Message::Wake(group));
    }

    /// The group has an open session and nothing for it to do.
    pub fn session_is_idle(&self, group: GroupId) {
        self.0.cast(Message::SessionIdle(group));
    }

    pub fn session_is_not_idle(&self, group: GroupId) {
        self.0.cast(Message::SessionNotIdle(group));
    }

    /// Ends every turn and session, and returns when they are gone.
    pub async fn settle(&self) -> Result<(), Unreachable> {
        self.0.call(Message::Settle).await
    }
}

impl Actor for Groups {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.0.groups.0.bind(myself.clone());
        for id in self.0.store.read(|tx| tx.busy_groups()).await? {
            tell(&myself, Message::Wake(id));
        }
        tell(&myself, Message::Housekeep);
        Ok(State::default())
    }

    async fn handle(&self, myself: ActorRef<Message>, message: Message, state: &mut State) -> Handled {
        let (config, store) = (self.0.config.get(), &self.0.store);
        match message {
            Message::Nudge(id) | Message::Wake(id) if state.children.contains_key(&id) => {
                state.tell(id, group::Message::Nudge)
            }
            Message::Nudge(id) => {
                let stale = store.read(move |tx| tx.newly_stale_worktrees(id)).await?;
                self.clean(&myself, state, stale);
            }
            Message::Wake(_) if state.is_settling => {}
            Message::Wake(id) => {
                let group = Group {
                    id,
                    needs: self.0.clone(),
                };
                let actor = child::spawn(group, (), myself.get_cell()).await?;
                state.children.insert(id, Child::Actor(actor));
            }
            Message::Free(id) => {
                state.children.remove(&id);
                state.idle.retain(|idle| *idle != id);
                if store.read(move |tx| tx.is_busy(id)).await? {
                    tell(&myself, Message::Wake(id));
                } else {
                    tell(&myself, Message::Nudge(id));
                }
            }
            Message::SessionIdle(id) => {
                state.idle.push_back(id);
                state.release_surplus(config.limits.idle_sessions);
            }
            Message::SessionNotIdle(id) => state.idle.retain(|idle| *idle != id),
            Message::Housekeep => {
                store.write(|tx| tx.prune()).await?;
                self.clean(&myself, state, store.read(|tx| tx.stale_worktrees()).await?);
                let interval = HOUSEKEEPING.min(config.runtime.retention_seconds.0);
                state.housekeeping = Some(Task::alarm(&myself, Time::now() + interval, Message::Housekeep));
            }
            Message::Settle(reply) => {
                state.is_settling = true;
                state.settled = Some(reply);
                for (_, actor) in state.actors() {
                    tell(actor, group::Message::Stop);
                }
            }
        }
        if state.actors().next().is_none()
            && let Some(reply) = state.settled.take()
        {
            answer(reply, ());
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Message>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Handled {
        let found = state
            .actors()
            .find(|(_, actor)| Some(actor.get_id()) == event.actor_id());
        let Some((id, _)) = found else { return Ok(()) };
        match Exit::of(event) {
            None => {}
            Some(Exit::Finished) => tell(&myself, Message::Free(id)),
            Some(failure) => {
                self.count_failure(id, failure.to_string()).await;
                let restart_at = Time::now() + self.0.config.get().runtime.retry_seconds.0;
                let _task = Task::alarm(&myself, restart_at, Message::Free(id));
                state.children.insert(id, Child::Waiting { _task });
            }
        }
        Ok(())
    }
}

impl Groups {
    async fn count_failure(&self, id: GroupId, why: String) {
        tracing::error!(item = %id.item, "a group failed, and will restart: {why}");
        let count = self.0.store.write(move |tx| match tx.record(id)? {
            // A live turn will end as unknown, which counts against the group by itself.
            Some(record) if record.group.granted && record.turn.is_none() => {
                tx.fail(id, Cause::Crashing, Some(why))
            }
            _ => Ok(()),
        });
        // What made the Group fail may make this fail too, and must not end the other Groups.
        if let Err(error) = count.await {
            tracing::error!(item = %id.item, "cannot record a group's failure: {error}");
        }
    }

    /// Starts removing the worktrees whose groups have no actor.
    fn clean(&self, myself: &ActorRef<Message>, state: &mut State, worktrees: Vec<StaleWorktree>) {
        let mut by_group: BTreeMap<GroupId, Vec<StaleWorktree>> = BTreeMap::new();
        for worktree in worktrees {
            by_group.entry(worktree.group).or_default().push(worktree);
        }
        for (id, worktrees) in by_group {
            if state.is_settling || state.children.contains_key(&id) {
                continue;
            }
            let needs = self.0.clone();
            let _task = Task::report(myself, async move {
                for worktree in worktrees {
                    remove(&needs, worktree).await;
                }
                Message::Free(id)
            });
            state.children.insert(id, Child::Waiting { _task });
        }
    }
}

impl State {
    fn tell(&self, id: GroupId, message: group::Message) {
        if let Some(Child::Actor(actor)) = self.children.get(&id) {
            tell(actor, message);
        }
    }

    fn release_surplus(&mut self, limit: u32) {
        while self.idle.len() > limit as usize
            && let Some(id) = self.idle.pop_front()
        {
            self.tell(id, group::Message::ReleaseSession);
        }
    }

    fn actors(&self) -> impl Iterator<Item = (GroupId, &ActorRef<group::Message>)> {
        self.children.iter().filter_map(|(id, child)| match child {
            Child::Actor(actor) => Some((*id, actor)),
            Child::Waiting { .. } => None,
        })
    }
}

async fn remove(needs: &Needs, worktree: StaleWorktree) {
    let kept = match needs.workspaces.remove(worktree.place.clone()).await {
        Ok(Ok(Removal::Removed)) => None,
        Ok(Ok(Removal::Kept(unsaved))) => Some(format!("it holds {unsaved}")),
        Ok(Err(error)) => Some(error.to_string()),
        // Nothing is recorded, so the removal is tried again.
        Err(Unreachable) => return,
    };
    let item = worktree.group.item;
    let path = worktree.place.path.display().to_string();
    match &kept {
        Some(why) => tracing::info!(%item, path, "kept a worktree: {why}"),
        None => tracing::info!(%item, path, "removed a worktree"),
    }
    let record = needs
        .store
        .write(move |tx| tx.worktree_cleaned(&worktree, kept.as_deref()));
    if let Err(error) = record.await {
        tracing::warn!(%item, "cannot record a worktree's clean-up: {error}");
    }
}
