//! Ingress answers webhooks: verify, commit, and only then 202. It calls the Store and keeps nothing, because a
//! delivery that it has not committed has not been acknowledged.
//!
//! Deliveries that arrive during one commit share the next, so a slow disk costs latency and not throughput.

use std::sync::Arc;

use hyper::body::Incoming;
use hyper::{Request, StatusCode};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::actors::kit::address::{Reply, answer, tell};
use crate::actors::kit::tasks::Task;
use crate::actors::repository::RepositoryHandle;
use crate::github::webhook::{Delivery, Gate};
use crate::http;

use crate::telemetry::{METRIC, TraceParent};

pub enum Message {
    /// The answer is whether it was stored.
    Delivery(Delivery, Option<TraceParent>, Reply<bool>),
    Commit,
}

#[derive(Clone)]
pub struct Ingress {
    pub repository: RepositoryHandle,
    pub listener: Arc<TcpListener>,
    pub gate: Arc<Gate>,
}

pub struct State {
    batch: Vec<(Delivery, Option<TraceParent>)>,
    callers: Vec<Reply<bool>>,
    _server: Task,
}

impl Actor for Ingress {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        let (listener, gate, actor) = (self.listener.clone(), self.gate.clone(), myself.clone());
        let server = Task::spawn(&myself, async move {
            http::serve(&listener, move |request| {
                receive(gate.clone(), actor.clone(), request)
            })
            .await;
        });
        Ok(State {
            batch: Vec::new(),
            callers: Vec::new(),
            _server: server,
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::Delivery(delivery, trace, reply) => {
                if state.batch.is_empty() {
                    tell(&myself, Message::Commit);
                }
                state.batch.push((delivery, trace));
                state.callers.push(reply);
            }
            Message::Commit => {
                let stored = self.commit(std::mem::take(&mut state.batch)).await;
                state.callers.drain(..).for_each(|reply| answer(reply, stored));
            }
        }
        Ok(())
    }
}

impl Ingress {
    async fn commit(&self, batch: Vec<(Delivery, Option<TraceParent>)>) -> bool {
        let count = batch.len() as u64;
        if let Err(error) = self.repository.accept(batch).await {
            tracing::error!("cannot store a webhook, so it is refused: {error}");
            return false;
        }
        tracing::event!(target: METRIC, tracing::Level::INFO,  monotonic_counter.braid.webhooks = count);

        true
    }
}

async fn receive(gate: Arc<Gate>, ingress: ActorRef<Message>, request: Request<Incoming>) -> http::Response {
    let delivery = match gate.admit(request).await {
        Ok(delivery) => delivery,
        Err(refusal) => return refusal,
    };
    let span = tracing::info_span!(parent: None, "webhook", event = delivery.event, action = delivery.action);
    let (reply, stored) = oneshot::channel();
    tell(
        &ingress,
        Message::Delivery(delivery, span.in_scope(TraceParent::current), reply),
    );
    match stored.await {
        Ok(true) => http::text(StatusCode::ACCEPTED, "accepted\n"),
        _ => http::text(
            StatusCode::SERVICE_UNAVAILABLE,
            "the delivery was not stored: see Braid's log, then redeliver it\n",
        ),
    }
}
