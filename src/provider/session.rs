//! The session that every adapter hands out. Its task feeds a [`Dialect`], and gives each turn exactly one
//! `Started` and one `Ended` whatever the program does.

use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::dialect::{Dialect, Effect, failed};
use super::program::{Link, Program, post};
use crate::agent_session::{AgentSession, FailureKind, ProviderSessionId, TurnEnd, TurnEvent, TurnInput};

/// How long a closing session's turn has to obey its first interrupt.
const INTERRUPT_DEADLINE: Duration = Duration::from_secs(5);

/// How a session gives its process back.
pub trait Tenancy: Send + Sync + 'static {
    /// Ends the session's commands, while no turn runs.
    fn release(&self, link: &mut Link) -> impl Future<Output = ()> + Send;
}

/// The session has the process to itself.
pub struct SoleTenant;

impl Tenancy for SoleTenant {
    async fn release(&self, link: &mut Link) {
        link.program.stop().await;
    }
}

pub struct Session {
    id: ProviderSessionId,
    program: Program,
    orders: mpsc::UnboundedSender<Order>,
    gone: CancellationToken,
}

enum Order {
    Start(TurnInput, Turn),
    Steer(u64, TurnInput),
    Interrupt,
    Close,
}

/// A turn's event stream. However it is dropped, even unread in a dead task's mailbox, the turn ends.
struct Turn {
    events: mpsc::UnboundedSender<TurnEvent>,
    program: Program,
    end: Option<TurnEnd>,
    interrupted: bool,
}

struct Driver<D> {
    link: Link,
    dialect: D,
    turn: Option<Turn>,
}

impl Session {
    pub fn spawn(
        id: String,
        link: Link,
        dialect: impl Dialect,
        tenancy: impl Tenancy,
    ) -> Box<dyn AgentSession> {
        let (orders, inbox) = mpsc::unbounded_channel();
        let gone = CancellationToken::new();
        let program = link.program.clone();
        let guard = gone.clone().drop_guard();
        tokio::spawn(async move {
            let _gone = guard;
            Driver { link, dialect, turn: None }.run(inbox, tenancy).await;
        });
        Box::new(Self { id: ProviderSessionId(id), program, orders, gone })
    }
}

#[async_trait]
impl AgentSession for Session {
    fn id(&self) -> &ProviderSessionId {
        &self.id
    }

    fn start_turn(&self, input: TurnInput) -> mpsc::UnboundedReceiver<TurnEvent> {
        let (events, stream) = mpsc::unbounded_channel();
        post(&events, TurnEvent::Started);
        let turn = Turn { events, program: self.program.clone(), end: None, interrupted: false };
        post(&self.orders, Order::Start(input, turn));
        stream
    }

    fn steer(&self, receipt: u64, input: TurnInput) {
        post(&self.orders, Order::Steer(receipt, input));
    }

    fn interrupt(&self) {
        post(&self.orders, Order::Interrupt);
    }

    async fn lost(&self) {
        self.gone.cancelled().await;
    }

    async fn close(&self) {
        post(&self.orders, Order::Close);
        self.gone.cancelled().await;
    }
}

impl Turn {
    fn end(mut self, end: TurnEnd) {
        self.end = Some(end);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let unknown = TurnEnd::Unknown { collateral: self.program.was_put_down() };
        post(&self.events, TurnEvent::Ended(self.end.take().unwrap_or(unknown)));
    }
}

impl<D: Dialect> Driver<D> {
    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Order>, tenancy: impl Tenancy) {
        loop {
            let effects = tokio::select! {
                order = inbox.recv() => match order {
                    Some(Order::Start(input, turn)) => self.start(input, turn),
                    Some(Order::Steer(receipt, input)) => self.dialect.steer(receipt, input),
                    Some(Order::Interrupt) => self.interrupt(),
                    Some(Order::Close) | None => return self.close(tenancy).await,
                },
                message = self.link.incoming.recv() => match message {
                    Some(message) => self.dialect.receive(&message),
                    None => return self.log_loss().await,
                },
            };
            self.apply(effects);
        }
    }

    fn start(&mut self, input: TurnInput, turn: Turn) -> Vec<Effect> {
        if self.turn.is_some() {
            turn.end(failed(FailureKind::Other, "the session already has a running turn"));
            return Vec::new();
        }
        self.turn = Some(turn);
        self.dialect.start(input)
    }

    fn interrupt(&mut self) -> Vec<Effect> {
        self.turn.iter_mut().for_each(|turn| turn.interrupted = true);
        self.dialect.interrupt()
    }

    async fn close(mut self, tenancy: impl Tenancy) {
        let has_had_its_time = self.turn.as_ref().is_some_and(|turn| turn.interrupted);
        let deadline = if has_had_its_time { Duration::ZERO } else { INTERRUPT_DEADLINE };
        let effects = self.interrupt();
        self.apply(effects);
        if timeout(deadline, self.follow_turn()).await.is_err() {
            tracing::warn!("an agent program ignored an interrupt; killing it");
            self.link.program.put_down().await;
            self.follow_turn().await;
            if let Some(turn) = self.turn.take() {
                turn.end(TurnEnd::Unknown { collateral: false });
            }
        } else {
            tenancy.release(&mut self.link).await;
        }
    }

    /// Returns when the turn has ended or the program is gone.
    async fn follow_turn(&mut self) {
        while self.turn.is_some()
            && let Some(message) = self.link.incoming.recv().await
        {
            let effects = self.dialect.receive(&message);
            self.apply(effects);
        }
    }

    async fn log_loss(&mut self) {
        if self.turn.is_some() {
            let fate = self.link.program.ended().await;
            tracing::warn!(fate, "an agent program vanished during a turn");
        }
    }

    fn apply(&mut self, effects: Vec<Effect>) {
        for effect in effects {
            match effect {
                Effect::Send(message) => self.link.send(message),
                Effect::Emit(TurnEvent::Ended(end)) => {
                    if let Some(turn) = self.turn.take() {
                        turn.end(end);
                    }
                }
                Effect::Emit(event) => {
                    if let Some(turn) = &self.turn {
                        post(&turn.events, event);
                    }
                }
            }
        }
    }
}
