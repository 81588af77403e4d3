//! A session on a worker. It passes orders and events on, and ends its turn itself if the stream breaks.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::link::Link;
use crate::agent_session::{
    AgentSession, FailureKind, ProviderSessionId, TurnEnd, TurnEvent, TurnFailure, TurnInput,
};
use crate::provider::{send_if_open, start_actor};
use crate::runner::protocol::Order;
use crate::runner::streams::{self, Messages};

/// A worker that has not closed its session by now is ended.
const CLOSE_WAIT: Duration = Duration::from_secs(20);

pub struct RemoteSession {
    id: ProviderSessionId,
    orders: mpsc::UnboundedSender<Order>,
    turns: mpsc::UnboundedSender<Turn>,
    actor: ActorRef<()>,
    gone: CancellationToken,
}

/// Dropping it sends `Ended`.
struct Turn {
    events: mpsc::UnboundedSender<TurnEvent>,
    end: TurnEnd,
}

/// It stands for the session in the tree of actors. However it ends, the worker ends too.
struct RemoteSessionActor;

impl RemoteSession {
    pub fn start(id: ProviderSessionId, link: Arc<Link>, stream: Messages, ending: DropGuard) -> Self {
        let (orders, ordered) = mpsc::unbounded_channel();
        let (turns, started) = mpsc::unbounded_channel();
        let (actor, gone) = (start_actor(RemoteSessionActor, ending), CancellationToken::new());
        let (session_actor, on_return) = (actor.clone(), gone.clone().drop_guard());
        tokio::spawn(async move {
            follow(&link, stream, ordered, started).await;
            session_actor.stop(None);
            drop(on_return);
        });
        Self {
            id,
            orders,
            turns,
            actor,
            gone,
        }
    }
}

/// Returns once the worker is gone.
async fn follow(
    link: &Link,
    stream: Messages,
    mut orders: mpsc::UnboundedReceiver<Order>,
    mut turns: mpsc::UnboundedReceiver<Turn>,
) {
    let (mut to_worker, mut from_worker) = stream.split();
    let mut running: Option<Turn> = None;
    let send_orders = async {
        loop {
            let order = orders.recv().await.unwrap_or(Order::Close);
            if streams::send(&mut to_worker, &order).await.is_err() || matches!(order, Order::Close) {
                return tokio::time::sleep(CLOSE_WAIT).await;
            }
        }
    };
    let pass_on_events = async {
        while let Ok(event) = streams::receive(&mut from_worker).await {
            match (event, &mut running) {
                (TurnEvent::Started, None) => running = turns.try_recv().ok(),
                (TurnEvent::Ended(TurnEnd::Unknown { .. }), _) => return,
                (TurnEvent::Ended(end), Some(turn)) => {
                    turn.end = end;
                    running = None;
                }
                (TurnEvent::Started, _) | (_, None) => {}
                (event, Some(turn)) => send_if_open(&turn.events, event),
            }
        }
    };
    tokio::select! {
        biased;
        () = pass_on_events => {}
        () = send_orders => {}
        () = link.broken() => {}
    }
    // The turn keeps its slot until its processes must be gone.
    match running.or_else(|| turns.try_recv().ok()) {
        Some(mut turn) => {
            if link.exit().end_after_loss().await {
                let detail = "the pod went over its memory limit".to_owned();
                turn.end = TurnEnd::Failed(TurnFailure {
                    kind: FailureKind::OutOfMemory,
                    detail,
                });
            }
        }
        None => link.exit().end().await,
    }
}

#[async_trait]
impl AgentSession for RemoteSession {
    fn id(&self) -> &ProviderSessionId {
        &self.id
    }

    fn actor(&self) -> ActorCell {
        self.actor.get_cell()
    }

    fn start_turn(&self, input: TurnInput) -> mpsc::UnboundedReceiver<TurnEvent> {
        let (events, stream) = mpsc::unbounded_channel();
        send_if_open(&events, TurnEvent::Started);
        send_if_open(
            &self.turns,
            Turn {
                events,
                end: TurnEnd::Unknown { collateral: false },
            },
        );
        send_if_open(&self.orders, Order::Start(input));
        stream
    }

    fn steer(&self, receipt: u64, input: TurnInput) {
        send_if_open(&self.orders, Order::Steer(receipt, input));
    }

    fn interrupt(&self) {
        send_if_open(&self.orders, Order::Interrupt);
    }

    async fn lost(&self) {
        self.gone.cancelled().await;
    }

    async fn close(&self) {
        send_if_open(&self.orders, Order::Close);
        self.lost().await;
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        send_if_open(&self.events, TurnEvent::Ended(self.end.clone()));
    }
}

impl Actor for RemoteSessionActor {
    type Msg = ();
    type State = DropGuard;
    type Arguments = DropGuard;

    async fn pre_start(&self, _: ActorRef<()>, ending: DropGuard) -> Result<DropGuard, ActorProcessingErr> {
        Ok(ending)
    }
}
