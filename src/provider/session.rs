//! A Session is the actor that owns one conversation with an agent program, and the commands that it started.
//!
//! It feeds a [`Dialect`], and gives each turn exactly one `Started` and one `Ended` whatever the program does. It
//! calls nobody, and is never restarted. If it crashes, nobody knows what its program is doing, so that is killed.

use std::marker::PhantomData;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::actor::{self, mailbox_waker};
use super::dialect::{Dialect, Output, failed};
use super::program::{LinkFor, Program, send_if_open};
use crate::agent_session::{
    Activity, AgentSession, FailureKind, ProviderSessionId, TurnEnd, TurnEvent, TurnFailure, TurnInput,
};

/// How long a closing session's turn has to obey its first interrupt.
const INTERRUPT_DEADLINE: Duration = Duration::from_secs(5);

/// The handle to the actor.
pub struct Session {
    id: ProviderSessionId,
    program: Program,
    actor: ActorRef<Message>,
    /// Set by the actor once the session's processes are gone.
    is_closed: CancellationToken,
}

/// What a session's history holds.
#[derive(Clone, Copy, PartialEq)]
pub enum History {
    /// At most the first turn's input.
    New,
    /// Work of the agent's too.
    InUse,
}

enum Message {
    Start(TurnInput, Turn),
    Steer(u64, TurnInput),
    Interrupt,
    /// The program has said something, or is gone.
    Read,
    Close,
}

/// A turn's event stream. Dropping it sends `Ended`, so the turn ends even if it lies unread in the mailbox of an
/// actor that has died.
struct Turn {
    events: mpsc::UnboundedSender<TurnEvent>,
    program: Program,
    /// The first end to be decided stands.
    end: Option<TurnEnd>,
    is_interrupted: bool,
}

struct SessionActor<D>(PhantomData<fn() -> D>);

struct State<D: Dialect> {
    /// `None` once the session has closed.
    driver: Option<Driver<D>>,
    is_closed: CancellationToken,
    program: Program,
}

type CleanUp<D> = Box<dyn FnOnce(LinkFor<D>) -> BoxFuture<'static, ()> + Send>;

struct Driver<D: Dialect> {
    link: LinkFor<D>,
    clean_up: CleanUp<D>,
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
    pub fn spawn<D: Dialect, F: Future<Output = ()> + Send + 'static>(
        id: String,
        history: History,
        link: LinkFor<D>,
        dialect: D,
        clean_up: impl FnOnce(LinkFor<D>) -> F + Send + 'static,
    ) -> Box<dyn AgentSession> {
        let program = link.program.clone();
        let is_closed = CancellationToken::new();
        let clean_up = Box::new(|link| clean_up(link).boxed());
        let driver = Driver {
            link,
            clean_up,
            dialect,
            history,
            turn: None,
        };
        let state = State {
            driver: Some(driver),
            is_closed: is_closed.clone(),
            program: program.clone(),
        };
        let actor = actor::start(SessionActor(PhantomData), state);
        Box::new(Self {
            id: ProviderSessionId(id),
            program,
            actor,
            is_closed,
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        actor::send(&self.actor, Message::Close);
    }
}

#[async_trait]
impl AgentSession for Session {
    fn id(&self) -> &ProviderSessionId {
        &self.id
    }

    fn actor(&self) -> ActorCell {
        self.actor.get_cell()
    }

    fn start_turn(&self, input: TurnInput) -> mpsc::UnboundedReceiver<TurnEvent> {
        let (events, stream) = mpsc::unbounded_channel();
        send_if_open(&events, TurnEvent::Started);
        let turn = Turn {
            events,
            program: self.program.clone(),
            end: None,
            is_interrupted: false,
        };
        actor::send(&self.actor, Message::Start(input, turn));
        stream
    }

    fn steer(&self, receipt: u64, input: TurnInput) {
        actor::send(&self.actor, Message::Steer(receipt, input));
    }

    fn interrupt(&self) {
        actor::send(&self.actor, Message::Interrupt);
    }

    async fn lost(&self) {
        // Waiting fails only if it has a time limit.
        self.actor.wait(None).await.ok();
        let has_crashed = !self.is_closed.is_cancelled();
        if has_crashed {
            self.program.force_kill().await;
        }
    }

    async fn close(&self) {
        actor::send(&self.actor, Message::Close);
        self.lost().await;
    }
}

impl Turn {
    fn end(mut self, end: TurnEnd) {
        self.end.get_or_insert(end);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let unknown = TurnEnd::Unknown {
            collateral: self.program.was_force_killed(),
        };
        let end = self.end.take().unwrap_or(unknown);
        send_if_open(&self.events, TurnEvent::Ended(end));
    }
}

impl<D: Dialect> Actor for SessionActor<D> {
    type Msg = Message;
    type State = State<D>;
    type Arguments = State<D>;

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        state: State<D>,
    ) -> Result<State<D>, ActorProcessingErr> {
        actor::send(&myself, Message::Read);
        Ok(state)
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State<D>,
    ) -> Result<(), ActorProcessingErr> {
        let Some(driver) = &mut state.driver else {
            return Ok(());
        };
        let outputs = match message {
            Message::Start(input, turn) => driver.start(input, turn),
            Message::Steer(receipt, input) => driver.dialect.steer(receipt, input),
            Message::Interrupt => driver.interrupt(),
            Message::Read => match driver.read(mailbox_waker(myself.clone(), || Message::Read)) {
                Some(outputs) => outputs,
                None => {
                    driver.wait_for_exit().await;
                    state.finish(&myself);
                    return Ok(());
                }
            },
            Message::Close => {
                if let Some(driver) = state.driver.take() {
                    driver.close().await;
                }
                state.finish(&myself);
                return Ok(());
            }
        };
        driver.apply(outputs).await;
        Ok(())
    }
}

impl<D: Dialect> State<D> {
    fn finish(&mut self, myself: &ActorRef<Message>) {
        self.driver = None;
        self.is_closed.cancel();
        myself.stop(None);
    }
}

impl<D: Dialect> Drop for State<D> {
    fn drop(&mut self) {
        if self.is_closed.is_cancelled() {
            return;
        }
        if let Some(turn) = self.driver.as_mut().and_then(|driver| driver.turn.take()) {
            turn.end(TurnEnd::Unknown { collateral: false });
        }
        self.program.begin_force_kill();
    }
}

impl<D: Dialect> Driver<D> {
    /// Takes the program's next message, if there is one, and has `read_again` woken for the one after.
    /// Returns `None` if there will be no more.
    fn read(&mut self, read_again: Waker) -> Option<Vec<Output<D::Outgoing>>> {
        let Poll::Ready(message) = self
            .link
            .incoming
            .poll_recv(&mut Context::from_waker(&read_again))
        else {
            return Some(Vec::new());
        };
        let outputs = self.dialect.receive(message?);
        read_again.wake();
        Some(outputs)
    }

    async fn wait_for_exit(&mut self) {
        let report = self.link.program.ended().await;
        if self.turn.is_some() {
            tracing::warn!(report, "an agent program vanished during a turn");
        }
    }

    fn start(&mut self, input: TurnInput, turn: Turn) -> Vec<Output<D::Outgoing>> {
        if self.turn.is_some() {
            turn.end(failed(
                FailureKind::Other,
                "the session already has a running turn",
            ));
            return Vec::new();
        }
        self.turn = Some(turn);
        self.dialect.start(input)
    }

    fn interrupt(&mut self) -> Vec<Output<D::Outgoing>> {
        if let Some(turn) = &mut self.turn {
            turn.is_interrupted = true;
        }
        self.dialect.interrupt()
    }

    /// Returns once the session's processes are gone.
    async fn close(mut self) {
        // A turn that was interrupted earlier has already had its time to obey.
        let was_interrupted = self.turn.as_ref().is_some_and(|turn| turn.is_interrupted);
        let deadline = if was_interrupted {
            Duration::ZERO
        } else {
            INTERRUPT_DEADLINE
        };
        let outputs = self.interrupt();
        self.apply(outputs).await;
        if timeout(deadline, self.wait_for_end_of_turn()).await.is_ok() {
            return (self.clean_up)(self.link).await;
        }

        tracing::warn!("an agent program ignored an interrupt; killing it");
        self.link.program.force_kill().await;
        self.wait_for_end_of_turn().await;
        if let Some(turn) = self.turn.take() {
            turn.end(TurnEnd::Unknown { collateral: false });
        }
    }

    /// Also returns when the program is gone.
    async fn wait_for_end_of_turn(&mut self) {
        while self.turn.is_some() {
            let Some(message) = self.link.incoming.recv().await else {
                return;
            };
            let outputs = self.dialect.receive(message);
            self.apply(outputs).await;
        }
    }

    async fn apply(&mut self, outputs: Vec<Output<D::Outgoing>>) {
        for output in outputs {
            match output {
                Output::Send(message) => self.link.send(message),
                Output::Emit(TurnEvent::Ended(end)) => self.end_turn(end).await,
                Output::Emit(event) => self.emit(event),
                Output::CompactionStarted => self.refuse_to_compact_context(),
            }
        }
    }

    fn emit(&mut self, event: TurnEvent) {
        let Some(turn) = &self.turn else { return };
        if turn.end.is_some() && event == TurnEvent::Compacted {
            // The turn is already failing because of this compaction. Giving Context again would not help.
            return;
        }
        if matches!(
            event,
            TurnEvent::Activity(Activity::Message(_) | Activity::Command(_))
        ) {
            self.history = History::InUse;
        }
        send_if_open(&turn.events, event);
    }

    async fn end_turn(&mut self, end: TurnEnd) {
        let Some(mut turn) = self.turn.take() else { return };
        self.history = History::InUse;
        let is_logged_out = matches!(
            end,
            TurnEnd::Failed(TurnFailure {
                kind: FailureKind::LoggedOut,
                ..
            })
        );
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
        for output in self.dialect.interrupt() {
            if let Output::Send(message) = output {
                self.link.send(message);
            }
        }
    }
}
