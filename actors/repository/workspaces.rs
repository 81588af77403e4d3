//! Workspaces supervises one Workspace for each worktree that is in use, and passes requests on to it.
//!
//! It keeps nothing that matters after a crash: the next request for a worktree starts a new Workspace. Tasks of
//! its own delete the histories of discarded sessions, and what an earlier Braid left on the runners.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, SupervisionEvent};

use super::histories::Histories;
use super::store::StoreHandle;
use super::workspace::{Cleaned, Request, SessionGuard, Workspace};
use crate::actors::kit::address::{Address, Unreachable, tell};
use crate::actors::kit::exit::{self, Exit};
use crate::actors::kit::tasks::Task;
use crate::actors::kit::{Handled, child};
use crate::agent_session::ProviderError;
use crate::model::place::Place;
use crate::model::time::back_off;
use crate::runner::{self, CleaningRequest, ReadyWorktree, Removal, Runner, SessionRequest, WorktreeRequest};

pub enum Message {
    Forward(Place, Request),
    /// A Workspace has no session, and has handled this many requests.
    Idle(ActorId, Place, u64),
}

#[derive(Clone, Default)]
pub struct WorkspacesHandle(Address<Message>);

#[derive(Clone)]
pub struct Workspaces {
    pub handle: WorkspacesHandle,
    pub histories: Histories,
    pub store: StoreHandle,
    pub runner: Arc<dyn Runner>,
}

pub struct State {
    children: HashMap<Place, Child>,
    _history_sweeper: Task,
    _runner_sweeper: Task,
}

struct Child {
    actor: ActorRef<Request>,
    forwarded: u64,
}

impl WorkspacesHandle {
    /// Any session in the worktree but `keep` is closed first.
    pub async fn prepare(
        &self,
        request: WorktreeRequest,
        keep: Option<ActorId>,
    ) -> Result<Result<ReadyWorktree, runner::Error>, Unreachable> {
        let place = request.place.clone();
        let request = Box::new(request);
        self.0
            .call(|reply| Message::Forward(place, Request::Prepare { request, keep, reply }))
            .await
    }

    pub async fn open(
        &self,
        request: SessionRequest,
    ) -> Result<Result<SessionGuard, ProviderError>, Unreachable> {
        let place = request.worktree.place.clone();
        self.0
            .call(|reply| Message::Forward(place, Request::Open(Box::new(request), reply)))
            .await
    }

    /// Any session in the worktree but `keep` is closed first.
    pub async fn clean(
        &self,
        place: Place,
        request: CleaningRequest,
        keep: Option<ActorId>,
    ) -> Result<Cleaned, Unreachable> {
        self.0
            .call(|reply| Message::Forward(place, Request::Clean { request, keep, reply }))
            .await
    }

    pub async fn remove(&self, place: Place) -> Result<Result<Removal, runner::Error>, Unreachable> {
        self.0
            .call(|reply| Message::Forward(place, Request::Remove(reply)))
            .await
    }

    pub(super) fn close(&self, place: Place, session: ActorId) {
        self.0.cast(Message::Forward(place, Request::Close(session)));
    }

    pub(super) fn report_idle(&self, workspace: ActorId, place: Place, handled: u64) {
        self.0.cast(Message::Idle(workspace, place, handled));
    }
}

impl Actor for Workspaces {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.handle.0.bind(myself.clone());
        Ok(State {
            children: HashMap::new(),
            _history_sweeper: Task::spawn(&myself, self.histories.clone().sweep()),
            _runner_sweeper: Task::spawn(&myself, self.clone().sweep_runners()),
        })
    }

    async fn handle(&self, myself: ActorRef<Message>, message: Message, state: &mut State) -> Handled {
        match message {
            Message::Forward(place, request) => {
                let mut child = match state.children.remove(&place) {
                    Some(child) => child,
                    None => self.start(&myself, place.clone()).await?,
                };
                child.forwarded += 1;
                tell(&child.actor, request);
                state.children.insert(place, child);
            }
            // If more requests were forwarded than it had handled, it has work in its mailbox, and stays.
            Message::Idle(workspace, place, handled) => {
                if let Some(child) = state.children.get(&place)
                    && child.actor.get_id() == workspace
                    && child.forwarded == handled
                {
                    exit::finish(&child.actor);
                    state.children.remove(&place);
                }
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Message>,
        event: SupervisionEvent,
        state: &mut State,
    ) -> Handled {
        let id = event.actor_id();
        let Some(exit) = Exit::of(event) else {
            return Ok(());
        };
        for (place, _) in state
            .children
            .extract_if(|_, child| Some(child.actor.get_id()) == id)
        {
            tracing::error!(worktree = %place.path.display(), "a workspace failed: {exit}");
        }
        Ok(())
    }

    async fn post_stop(&self, myself: ActorRef<Message>, _: &mut State) -> Handled {
        myself.stop_children_and_wait(None, None).await;
        Ok(())
    }
}

impl Workspaces {
    async fn sweep_runners(self) {
        let first_wait = self.histories.config.get().runtime.retry_seconds.0;
        for failures in 1.. {
            let Err(error) = self.try_sweeping_runners().await else {
                return;
            };
            tracing::warn!("cannot yet clear away what an earlier Braid left on a runner: {error:#}");
            tokio::time::sleep(back_off(first_wait, failures)).await;
        }
    }

    /// A volume that no group has goes like any worktree: only if it holds no unsaved work.
    async fn try_sweeping_runners(&self) -> anyhow::Result<()> {
        let in_use = self.store.read(|tx| tx.remote_worktrees()).await?;
        let runners: BTreeSet<_> = in_use.into_iter().filter_map(|place| place.runner).collect();
        for runner in runners {
            let found = self.runner.sweep(&runner).await?;
            // A worktree is on record before it has a volume, so this read knows of all that were just found.
            let known = self.store.read(|tx| tx.remote_worktrees()).await?;
            for place in found.into_iter().filter(|place| !known.contains(place)) {
                let path = place.path.display().to_string();
                if let Removal::Kept(unsaved) = self.handle.remove(place).await?? {
                    tracing::warn!(
                        runner,
                        path,
                        "kept a volume that no item uses, because it holds {unsaved}"
                    );
                }
            }
        }
        Ok(())
    }

    async fn start(&self, myself: &ActorRef<Message>, place: Place) -> Result<Child, ActorProcessingErr> {
        let workspace = Workspace {
            place,
            runner: self.runner.clone(),
            workspaces: self.handle.clone(),
        };
        let actor = child::spawn(workspace, (), myself.get_cell()).await?;
        Ok(Child { actor, forwarded: 0 })
    }
}
