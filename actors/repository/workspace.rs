//! A Workspace owns one worktree, and supervises the session in it. Its mailbox orders all that is done there.
//!
//! It calls the Runner, and unlike other actors it waits for each call in its handler: that is what keeps two of them
//! apart. It outlives its Group. If that panics while its agent is at work, the successor's first request finds the
//! old session here, and waits until the session's processes are gone.
//!
//! If the Workspace itself fails, its session is killed with it, and the Group waits for the processes in its place.

use std::collections::BTreeSet;
use std::sync::Arc;

use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, SupervisionEvent};

use crate::actors::kit::Handled;
use crate::actors::kit::address::{Reply, answer};
use crate::agent_session::{AgentSession, ProviderError};
use crate::forgetting::WorkRemnant;
use crate::model::place::Place;
use crate::runner::{
    self, CleaningRequest, OpenedSession, ReadyWorktree, Removal, Runner, SessionRequest, WorktreeRequest,
};

pub type Cleaned = Result<BTreeSet<WorkRemnant>, runner::Error>;

pub enum Request {
    Prepare {
        request: Box<WorktreeRequest>,
        /// The caller's own idle session, which may stay open.
        keep: Option<ActorId>,
        reply: Reply<Result<ReadyWorktree, runner::Error>>,
    },
    Open(Box<SessionRequest>, Reply<Result<SessionGuard, ProviderError>>),
    Clean {
        request: CleaningRequest,
        /// The caller's own idle session, which may stay open.
        keep: Option<ActorId>,
        reply: Reply<Cleaned>,
    },
    Close(ActorId),
    Remove(Reply<Result<Removal, runner::Error>>),
}

pub struct Workspace {
    pub place: Place,
    pub runner: Arc<dyn Runner>,
    pub workspaces: super::workspaces::WorkspacesHandle,
}

#[derive(Default)]
pub struct State {
    session: Option<Arc<dyn AgentSession>>,
    handled: u64,
}

/// An open session, as its Group holds it. However the Group ends, dropping this has the session closed.
pub struct SessionGuard {
    pub opened: OpenedSession,
    pub place: Place,
    workspaces: super::workspaces::WorkspacesHandle,
}

impl SessionGuard {
    pub fn id(&self) -> ActorId {
        self.opened.session.actor().get_id()
    }

    /// Begins to close it. [`AgentSession::lost`] says when its processes are gone.
    pub fn close(&self) {
        self.workspaces.close(self.place.clone(), self.id());
    }
}

impl Drop for SessionGuard {
    fn drop(&mut self) {
        self.close();
    }
}

impl Actor for Workspace {
    type Msg = Request;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Request>, (): ()) -> Result<State, ActorProcessingErr> {
        Ok(State::default())
    }

    async fn handle(&self, myself: ActorRef<Request>, request: Request, state: &mut State) -> Handled {
        match request {
            Request::Prepare { request, keep, reply } => {
                if state.session_id() != keep {
                    state.close_session().await;
                }
                answer_unless_abandoned(reply, self.runner.prepare(&request)).await;
            }
            Request::Open(request, reply) => {
                state.close_session().await;
                answer_unless_abandoned(reply, self.open(&myself, &request, state)).await;
            }
            Request::Clean { request, keep, reply } => {
                if state.session_id() != keep {
                    state.close_session().await;
                }
                answer(reply, self.runner.clean(&self.place, &request).await);
            }
            Request::Close(session) => {
                if state.session_id() == Some(session) {
                    state.close_session().await;
                }
            }
            Request::Remove(reply) => {
                state.close_session().await;
                answer(reply, self.runner.remove(&self.place).await);
            }
        }
        state.handled += 1;
        if state.session.is_none() {
            self.workspaces
                .report_idle(myself.get_id(), self.place.clone(), state.handled);
        }
        Ok(())
    }

    /// A session is never restarted. Its Group sees it end, and decides what follows.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Request>,
        event: SupervisionEvent,
        _: &mut State,
    ) -> Handled {
        if let SupervisionEvent::ActorFailed(_, error) = event {
            tracing::warn!(worktree = %self.place.path.display(), "a session failed: {error}");
        }
        Ok(())
    }

    async fn post_stop(&self, _: ActorRef<Request>, state: &mut State) -> Handled {
        state.close_session().await;
        Ok(())
    }
}

impl Workspace {
    async fn open(
        &self,
        myself: &ActorRef<Request>,
        request: &SessionRequest,
        state: &mut State,
    ) -> Result<SessionGuard, ProviderError> {
        let opened = self.runner.open(request).await?;
        opened.session.actor().link(myself.get_cell());
        state.session = Some(opened.session.clone());
        Ok(SessionGuard {
            opened,
            place: self.place.clone(),
            workspaces: self.workspaces.clone(),
        })
    }
}

impl State {
    fn session_id(&self) -> Option<ActorId> {
        Some(self.session.as_ref()?.actor().get_id())
    }

    async fn close_session(&mut self) {
        if let Some(session) = self.session.take() {
            session.close().await;
        }
    }
}

/// A caller that stops waiting, as after `@braid stop`, ends the work: a set-up hook could otherwise run for an hour.
async fn answer_unless_abandoned<T>(mut reply: Reply<T>, work: impl Future<Output = T>) {
    tokio::select! {
        biased;
        () = reply.closed() => {}
        outcome = work => answer(reply, outcome),
    }
}
