//! Groups supervises one Group actor for each item that has something to do, and clears away what is finished.
//!
//! It calls the Store. At its start, and whenever a Group ends, it asks the Store which groups are busy, so a wake
//! that arrives just as a Group retires is not lost. A Group that keeps crashing is blocked, and the rest go on.
//! It also keeps the number of idle sessions within `limits.idle_sessions`.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};

use super::address::{Address, Reply, Unreachable, answer, tell};
use super::group::{self, Group};
use super::links::Links;
use super::tasks::Task;
use crate::group::Cause;
use crate::model::ids::ItemNumber;
use crate::model::time::Time;
use crate::store::StaleWorktree;
use crate::worktree::Removal;

const HOUSEKEEPING: Duration = Duration::from_secs(3600);

pub enum Message {
    Nudge {
        item: ItemNumber,
        busy: bool,
    },
    /// The item's back-off or clean-up is over.
    Free(ItemNumber),
    /// The group has an open session and nothing for it to do.
    SessionIdle(ItemNumber),
    SessionNotIdle(ItemNumber),
    Housekeep,
    /// Ends every turn and session, and answers when they are gone.
    Settle(Reply<()>),
}

pub struct Groups(pub Links);

#[derive(Default)]
pub struct State {
    children: HashMap<ItemNumber, Child>,
    /// The groups with an idle session, longest idle first.
    idle: VecDeque<ItemNumber>,
    housekeeping: Option<Task>,
    settling: Option<Reply<()>>,
}

enum Child {
    Actor(ActorRef<group::Message>),
    /// No actor may start for the item until this task ends.
    Held {
        _task: Task,
    },
}

impl Address<Message> {
    pub async fn settle(&self) -> Result<(), Unreachable> {
        self.call(Message::Settle).await
    }
}

impl Actor for Groups {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.0.to.groups.bind(myself.clone());
        for item in self.0.store.read(|tx| tx.busy_groups()).await? {
            tell(&myself, Message::Nudge { item, busy: true });
        }
        tell(&myself, Message::Housekeep);
        Ok(State::default())
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Nudge { item, busy } => match state.children.get(&item) {
                Some(Child::Actor(actor)) => tell(actor, group::Message::Nudge),
                None if busy && state.settling.is_none() => {
                    let group = Group {
                        links: self.0.clone(),
                        item,
                    };
                    let actor = super::child::spawn(group, (), myself.get_cell()).await?;
                    state.children.insert(item, Child::Actor(actor));
                }
                None if !busy => self.clean(&myself, state, Some(item)).await?,
                _ => {}
            },
            Message::Free(item) => {
                state.children.remove(&item);
                state.idle.retain(|idle| *idle != item);
                let busy = self.0.store.read(move |tx| tx.is_busy(item)).await?;
                tell(&myself, Message::Nudge { item, busy });
            }
            Message::SessionIdle(item) => {
                state.idle.push_back(item);
                state.release_surplus(self.0.config.limits.idle_sessions);
            }
            Message::SessionNotIdle(item) => state.idle.retain(|idle| *idle != item),
            Message::Housekeep => {
                self.0.store.write(|tx| tx.prune()).await?;
                self.clean(&myself, state, None).await?;
                let interval = HOUSEKEEPING.min(self.0.config.runtime.retention_seconds.0);
                state.housekeeping = Some(Task::alarm(&myself, Time::now() + interval, Message::Housekeep));
            }
            Message::Settle(reply) => {
                state.settling = Some(reply);
                state
                    .actors()
                    .for_each(|(_, actor)| tell(actor, group::Message::Stop));
            }
        }
        if state.actors().next().is_none()
            && let Some(reply) = state.settling.take()
        {
            answer(reply, ());
            myself.stop(None);
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Message>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let found = state
            .actors()
            .find(|(_, actor)| Some(actor.get_id()) == event.actor_id());
        let Some((item, _)) = found else { return Ok(()) };
        let why = match event {
            SupervisionEvent::ActorTerminated(_, _, Some(reason)) if reason == group::RETIRED => {
                tell(&myself, Message::Free(item));
                return Ok(());
            }
            SupervisionEvent::ActorTerminated(_, _, reason) => reason.unwrap_or_default(),
            SupervisionEvent::ActorFailed(_, error) => error.to_string(),
            _ => return Ok(()),
        };
        tracing::error!(%item, "a group failed, and will restart: {why}");
        let counted = self
            .0
            .store
            .write(move |tx| match tx.record(item)? {
                // A live turn will end as unknown, which counts against the group by itself.
                Some(record) if record.group.granted && record.turn.is_none() => {
                    tx.fail(item, Cause::Crashing, Some(why))
                }
                _ => Ok(()),
            })
            .await;
        // What made the Group fail may make this fail too, and must not end the other Groups.
        if let Err(error) = counted {
            tracing::error!(%item, "cannot record a group's failure: {error}");
        }
        let restart_at = Time::now() + self.0.config.runtime.retry_seconds.0;
        state.children.insert(
            item,
            Child::Held {
                _task: Task::alarm(&myself, restart_at, Message::Free(item)),
            },
        );
        Ok(())
    }
}

impl Groups {
    /// Starts removing the stale worktrees of one item, or of all, including those that were kept before.
    async fn clean(
        &self,
        myself: &ActorRef<Message>,
        state: &mut State,
        only: Option<ItemNumber>,
    ) -> Result<(), ActorProcessingErr> {
        for worktree in self.0.store.read(move |tx| tx.stale_worktrees(only)).await? {
            let links = self.0.clone();
            let item = worktree.item;
            let removal = async move {
                remove(&links, worktree).await;
                Message::Free(item)
            };
            state.children.entry(item).or_insert_with(|| Child::Held {
                _task: Task::report(myself, removal),
            });
        }
        Ok(())
    }
}

impl State {
    fn release_surplus(&mut self, limit: u32) {
        let surplus = self.idle.len().saturating_sub(limit as usize);
        for item in self.idle.drain(..surplus) {
            if let Some(Child::Actor(actor)) = self.children.get(&item) {
                tell(actor, group::Message::ReleaseSession);
            }
        }
    }

    fn actors(&self) -> impl Iterator<Item = (ItemNumber, &ActorRef<group::Message>)> {
        self.children.iter().filter_map(|(item, child)| match child {
            Child::Actor(actor) => Some((*item, actor)),
            Child::Held { .. } => None,
        })
    }
}

async fn remove(links: &Links, worktree: StaleWorktree) {
    let kept = match links.source(&worktree.source).remove(&worktree.path).await {
        Ok(Removal::Removed) => None,
        Ok(Removal::Kept(unsaved)) => Some(format!("it holds {unsaved}")),
        Err(error) => Some(error.to_string()),
    };
    let (item, path) = (worktree.item, worktree.path.display().to_string());
    match &kept {
        Some(why) => tracing::info!(%item, path, "kept a worktree: {why}"),
        None => tracing::info!(%item, path, "removed a worktree"),
    }
    if let Err(error) = links
        .store
        .write(move |tx| tx.worktree_cleaned(&worktree, kept.as_deref()))
        .await
    {
        tracing::warn!(%item, "cannot record a worktree's clean-up: {error}");
    }
}
