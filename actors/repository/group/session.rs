//! The Group's side of its session: opening it, passing on what it says, and waiting until its processes are gone.

use std::time::Duration;

use ractor::{ActorId, ActorRef};

use super::log::Censor;
use super::prepare::Prepared;
use super::{Message, State};
use crate::actors::kit::Handled;
use crate::actors::kit::address::tell;
use crate::actors::kit::tasks::Task;
use crate::actors::repository::workspace::SessionGuard;
use crate::agent_session::{AgentSession, ProviderError, TurnEnd, TurnEvent, TurnInput};
use crate::group::step::OpenSession;
use crate::group::{Cause, Reset};
use crate::runner::SessionRequest;
use crate::store::NextSession;

/// How long a session that is gone has to say how its turn ended.
const LAST_EVENT_WAIT: Duration = Duration::from_secs(1);

/// What a Group hears of its session.
pub enum Report {
    Opened(Result<SessionGuard, ProviderError>),
    Turn(TurnEvent),
    /// Its processes are gone. Its turn's last events may still be on their way.
    Lost,
    /// Nothing more will be heard of it.
    Closed,
}

pub struct Session {
    pub open: OpenSession,
    pub reporter: Reporter,
    is_resumed: bool,
    /// `None` until it has opened.
    guard: Option<SessionGuard>,
    /// Waits for it to open, and then for its end.
    watch: Task,
    /// Passes on the current turn's events.
    relay: Option<Task>,
    censor: Censor,
}

/// Sends reports to the Group. One stored session can be opened many times, so each opening has its own number.
#[derive(Clone)]
pub struct Reporter {
    group: ActorRef<Message>,
    pub opening: u64,
}

impl Reporter {
    fn send(&self, report: Report) {
        tell(&self.group, Message::Session(self.opening, report));
    }

    fn when(&self, report: impl Future<Output = Report> + Send + 'static) -> Task {
        let reporter = self.clone();
        Task::spawn(&self.group, async move { reporter.send(report.await) })
    }
}

impl Session {
    /// `None` until it has opened.
    pub fn agent(&self) -> Option<&dyn AgentSession> {
        Some(&*self.guard.as_ref()?.opened.session)
    }

    pub fn actor_id(&self) -> Option<ActorId> {
        self.guard.as_ref().map(SessionGuard::id)
    }

    pub fn can_steer(&self) -> bool {
        self.guard
            .as_ref()
            .is_some_and(|guard| guard.opened.capabilities.steer)
    }

    pub fn start_turn(&mut self, input: TurnInput) {
        let Some(agent) = self.agent() else { return };
        let mut events = agent.start_turn(input);
        let (reporter, censor) = (self.reporter.clone(), self.censor.clone());
        self.relay = Some(Task::spawn(&self.reporter.group, async move {
            while let Some(event) = events.recv().await {
                reporter.send(Report::Turn(censor.pass(event).await));
            }
        }));
    }

    /// [`Report::Closed`] follows.
    pub fn close(&mut self) {
        self.open.closing = true;
        match &self.guard {
            Some(guard) => guard.close(),
            // The Workspace sees that nobody waits any longer, and gives up opening it.
            None => self.watch = self.reporter.when(async { Report::Closed }),
        }
    }

    /// The turn's last event says how it ended, and must reach the Group before the session's end does.
    pub fn await_last_event(&mut self) {
        let relay = self.relay.take();
        self.watch = self.reporter.when(async {
            if let Some(relay) = relay
                && tokio::time::timeout(LAST_EVENT_WAIT, relay.finished())
                    .await
                    .is_err()
            {
                tracing::warn!("a session ended without ending its turn");
            }
            Report::Closed
        });
    }
}

impl State {
    pub(super) fn open_session(&mut self, next: NextSession, prepared: &Prepared) {
        let is_resumed = next.provider_id.is_some();
        let request = SessionRequest {
            id: next.id,
            worktree: prepared.worktree.clone(),
            profile: prepared.profile.clone(),
            instructions: prepared.instructions.clone(),
            default_email: self.needs.identity.commit_email.clone(),
            token: self
                .needs
                .keys
                .session_token(self.needs.identity.repository_id, next.id)
                .into(),
            resume: next.provider_id,
        };
        let censor = Censor {
            runner: self.needs.runner.clone(),
            session: request.id,
            token: request.token.clone(),
        };
        self.openings += 1;
        let reporter = Reporter {
            group: self.myself.clone(),
            opening: self.openings,
        };
        let workspaces = self.needs.workspaces.clone();
        let watch = reporter.when(async move {
            match workspaces.open(request).await {
                Ok(opened) => Report::Opened(opened),
                Err(_) => Report::Closed,
            }
        });
        let open = OpenSession {
            id: next.id,
            idle_since: self.stopwatch.read(),
            surplus: false,
            closing: false,
        };
        self.session = Some(Session {
            open,
            reporter,
            is_resumed,
            guard: None,
            watch,
            relay: None,
            censor,
        });
    }

    pub(super) async fn session_opened(&mut self, guard: SessionGuard) -> Handled {
        let Some(session) = self.session.as_mut().filter(|session| !session.open.closing) else {
            return Ok(());
        };
        let agent = guard.opened.session.clone();
        let place = guard.place.clone();
        let (id, provider_id) = (session.open.id, agent.id().clone());
        session.guard = Some(guard);
        session.watch = session.reporter.when(async move {
            agent.lost().await;
            Report::Lost
        });
        Ok(self
            .needs
            .store
            .write(move |tx| tx.session_opened(id, &provider_id, &place))
            .await?)
    }

    pub(super) async fn session_did_not_open(&mut self, error: ProviderError) -> Handled {
        let was_resumed = self.session.take().is_some_and(|session| session.is_resumed);
        let cause = match error {
            // A missing program or login would fail a new session too, and leaves the history as it was.
            ProviderError::NotInstalled(_) => Cause::AgentMissing,
            ProviderError::NoSandbox(_) => Cause::NoSandbox,
            ProviderError::LoggedOut(_) => Cause::AgentLoggedOut,
            ProviderError::Failed(_) if was_resumed => {
                let id = self.id;
                tracing::info!(item = %id.item, "cannot resume the session, so a new one serves: {error}");
                return Ok(self
                    .needs
                    .store
                    .write(move |tx| tx.reset(id, Reset::NextSession))
                    .await?);
            }
            ProviderError::Failed(_) => Cause::AgentFailing,
        };
        self.fail(cause, error.to_string()).await
    }

    pub(super) async fn session_closed(&mut self) -> Handled {
        let was_unasked = self.session.take().is_some_and(|session| !session.open.closing);
        if self.turn.is_some() {
            self.end_turn(TurnEnd::Unknown { collateral: false }).await
        } else if was_unasked && self.prepared.is_some() {
            let detail = "the agent program exited before the turn began";
            self.fail(Cause::AgentFailing, detail.into()).await
        } else {
            Ok(())
        }
    }
}
