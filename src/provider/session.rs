//! The session that every adapter hands out. Its task feeds a [`Dialect`], and gives each turn exactly one
//! `Started` and one `Ended` whatever the program does.

use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::dialect::{Dialect, Effect, failed};
use super::program::{LinkFor, Program, send_if_open};
use crate::agent_session::{
    Activity, AgentSession, FailureKind, ProviderSessionId, TurnEnd, TurnEvent, TurnFailure, TurnInput,
};

/// How long a closing session's turn has to obey its first interrupt.
const INTERRUPT_DEADLINE: Duration = Duration::from_secs(5);

pub struct Session {
    id: ProviderSessionId,
    program: Program,
    commands: mpsc::UnboundedSender<Command>,
    ended: CancellationToken,
}

/// What a session's history holds.
#[derive(Clone, Copy, PartialEq)]
pub enum History {
    /// At most the first turn's input.
    New,
    /// Work of the agent's too.
    InUse,
}

enum Command {
    Start(TurnInput, Turn),
    Steer(u64, TurnInput),
    Interrupt,
    Close,
}

/// A turn's event stream. Dropping it sends `Ended`, so the turn ends even if it lies unread in the mailbox of a
/// task that has died.
struct Turn {
    events: mpsc::UnboundedSender<TurnEvent>,
    program: Program,
    /// The first end to be decided stands.
    end: Option<TurnEnd>,
    is_interrupted: bool,
}

struct Driver<D: Dialect> {
    link: LinkFor<D>,
    dialect: D,
    history: History,
    turn: Option<Turn>,
}

impl History {
    pub fn of(resumed: Option<&ProviderSessionId>) -> Self {
        match resumed {
            Some(_) => Self::InUse,
            None => Self::New,
        }
    }
}

impl Session {
    /// `clean_up` ends the session's commands. It runs when the session closes, once no turn is running.
    pub fn spawn<D: Dialect, F: Future<Output = ()> + Send>(
        id: String,
        history: History,
        link: LinkFor<D>,
        dialect: D,
        clean_up: impl FnOnce(LinkFor<D>) -> F + Send + 'static,
    ) -> Box<dyn AgentSession> {
        let (commands, inbox) = mpsc::unbounded_channel();
        let ended = CancellationToken::new();
        let program = link.program.clone();
        let end_on_drop = ended.clone().drop_guard();
        let driver = Driver { link, dialect, history, turn: None };
        tokio::spawn(async move {
            if let Some(link) = driver.run(inbox).await {
                clean_up(link).await;
            } else {
                drop(clean_up);
            }
            drop(end_on_drop);
        });
        Box::new(Self { id: ProviderSessionId(id), program, commands, ended })
    }
}

#[async_trait]
impl AgentSession for Session {
    fn id(&self) -> &ProviderSessionId {
        &self.id
    }

    fn start_turn(&self, input: TurnInput) -> mpsc::UnboundedReceiver<TurnEvent> {
        let (events, stream) = mpsc::unbounded_channel();
        send_if_open(&events, TurnEvent::Started);
        let turn = Turn { events, program: self.program.clone(), end: None, is_interrupted: false };
        send_if_open(&self.commands, Command::Start(input, turn));
        stream
    }

    fn steer(&self, receipt: u64, input: TurnInput) {
        send_if_open(&self.commands, Command::Steer(receipt, input));
    }

    fn interrupt(&self) {
        send_if_open(&self.commands, Command::Interrupt);
    }

    async fn lost(&self) {
        self.ended.cancelled().await;
    }

    async fn close(&self) {
        send_if_open(&self.commands, Command::Close);
        self.ended.cancelled().await;
    }
}

impl Turn {
    fn end(mut self, end: TurnEnd) {
        self.end.get_or_insert(end);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let unknown = TurnEnd::Unknown { collateral: self.program.was_force_killed() };
        let end = self.end.take().unwrap_or(unknown);
        send_if_open(&self.events, TurnEvent::Ended(end));
    }
}

impl<D: Dialect> Driver<D> {
    /// Serves the session until it closes. Returns the link if the program is still there to clean up after.
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Command>) -> Option<LinkFor<D>> {
        loop {
            let effects = tokio::select! {
                command = inbox.recv() => match command {
                    Some(Command::Start(input, turn)) => self.start(input, turn),
                    Some(Command::Steer(receipt, input)) => self.dialect.steer(receipt, input),
                    Some(Command::Interrupt) => self.interrupt(),
                    Some(Command::Close) | None => return self.close().await,
                },
                message = self.link.incoming.recv() => match message {
                    Some(message) => self.dialect.receive(message),
                    None => break,
                },
            };
            self.apply(effects).await;
        }
        if self.turn.is_some() {
            let report = self.link.program.ended().await;
            tracing::warn!(report, "an agent program vanished during a turn");
        }
        None
    }

    fn start(&mut self, input: TurnInput, turn: Turn) -> Vec<Effect<D::Outgoing>> {
        if self.turn.is_some() {
            turn.end(failed(FailureKind::Other, "the session already has a running turn"));
            return Vec::new();
        }
        self.turn = Some(turn);
        self.dialect.start(input)
    }

    fn interrupt(&mut self) -> Vec<Effect<D::Outgoing>> {
        if let Some(turn) = &mut self.turn {
            turn.is_interrupted = true;
        }
        self.dialect.interrupt()
    }

    async fn close(mut self) -> Option<LinkFor<D>> {
        // A turn that was interrupted earlier has already had its time to obey.
        let was_interrupted = self.turn.as_ref().is_some_and(|turn| turn.is_interrupted);
        let deadline = if was_interrupted { Duration::ZERO } else { INTERRUPT_DEADLINE };
        let effects = self.interrupt();
        self.apply(effects).await;
        if timeout(deadline, self.wait_for_end_of_turn()).await.is_ok() {
            return Some(self.link);
        }

        tracing::warn!("an agent program ignored an interrupt; killing it");
        self.link.program.force_kill().await;
        self.wait_for_end_of_turn().await;
        if let Some(turn) = self.turn.take() {
            turn.end(TurnEnd::Unknown { collateral: false });
        }
        None
    }

    /// Also returns when the program is gone.
    async fn wait_for_end_of_turn(&mut self) {
        while self.turn.is_some() {
            let Some(message) = self.link.incoming.recv().await else { return };
            let effects = self.dialect.receive(message);
            self.apply(effects).await;
        }
    }

    async fn apply(&mut self, effects: Vec<Effect<D::Outgoing>>) {
        for effect in effects {
            match effect {
                Effect::Send(message) => self.link.send(message),
                Effect::Emit(TurnEvent::Ended(end)) => self.end_turn(end).await,
                Effect::Emit(event) => self.emit(event),
                Effect::CompactionStarted => self.refuse_to_compact_context(),
            }
        }
    }

    fn emit(&mut self, event: TurnEvent) {
        let Some(turn) = &self.turn else { return };
        if turn.end.is_some() && event == TurnEvent::Compacted {
            // The turn is already failing because of this compaction. Giving Context again would not help.
            return;
        }
        if matches!(event, TurnEvent::Activity(Activity::Message(_) | Activity::Command(_))) {
            self.history = History::InUse;
        }
        send_if_open(&turn.events, event);
    }

    async fn end_turn(&mut self, end: TurnEnd) {
        let Some(mut turn) = self.turn.take() else { return };
        self.history = History::InUse;
        let is_logged_out = matches!(end, TurnEnd::Failed(TurnFailure { kind: FailureKind::LoggedOut, .. }));
        turn.end.get_or_insert(end);
        if is_logged_out {
            // A program reads its login once, as it starts. Kept running, it would go on sending the bad one after
            // the operator has logged in again. It is gone before the turn ends, so no retry can reach it.
            self.link.program.force_kill().await;
        }
        drop(turn);
    }

    /// A new history holds nothing but Context, so a compaction now means that Context does not fit the model. The
    /// agent would answer from a fraction of it, and nobody would know. The turn fails instead.
    fn refuse_to_compact_context(&mut self) {
        let Some(turn) = &mut self.turn else { return };
        if self.history == History::InUse {
            return;
        }
        let detail = "the agent program had to shorten Context before the model's first step";
        turn.end = Some(failed(FailureKind::ContextWindow, detail));
        for effect in self.dialect.interrupt() {
            if let Effect::Send(message) = effect {
                self.link.send(message);
            }
        }
    }
}
