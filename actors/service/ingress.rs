//! Ingress answers webhooks: verify, commit, and only then 202. Its tasks call the repositories' Stores. It keeps
//! nothing, because a delivery that it has not committed has not been acknowledged.
//!
//! A repository's deliveries that arrive during one commit share the next, so a slow disk costs latency and not
//! throughput.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::join_all;
use hyper::body::Incoming;
use hyper::{Request, StatusCode};
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use super::directory::Directory;
use super::repositories::RepositoriesHandle;
use super::scout::ScoutHandle;
use crate::actors::kit::Handled;
use crate::actors::kit::address::{Reply, answer, tell};
use crate::actors::kit::tasks::Task;
use crate::actors::repository::RepositoryHandle;
use crate::github::webhook::{Delivery, Gate, Interpreter, Verified};
use crate::http;
use crate::socket::Fault;
use crate::telemetry::{METRIC, TraceParent};

pub enum Message {
    Delivery(RepositoryHandle, Box<Waiting>),
    /// With the repository's id.
    Committed(u64),
}

pub struct Waiting {
    delivery: Delivery,
    trace: Option<TraceParent>,
    /// The answer is whether it was stored.
    reply: Reply<bool>,
}

#[derive(Clone)]
pub struct Ingress {
    pub directory: Directory,
    pub repositories: RepositoriesHandle,
    pub scout: ScoutHandle,
    pub listener: Arc<TcpListener>,
    pub gate: Arc<Gate>,
}

pub struct State {
    /// By the repository's id.
    commits: HashMap<u64, Commit>,
    _server: Task,
}

/// A commit that is under way, and the deliveries for the next.
struct Commit {
    repository: RepositoryHandle,
    next: Vec<Waiting>,
    _task: Task,
}

impl Actor for Ingress {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        let (ingress, actor) = (Arc::new(self.clone()), myself.clone());
        let server = Task::spawn(&myself, async move {
            let listener = ingress.listener.clone();
            http::serve(&listener, move |request| {
                ingress.clone().receive(actor.clone(), request)
            })
            .await;
        });
        Ok(State {
            commits: HashMap::new(),
            _server: server,
        })
    }

    async fn handle(&self, myself: ActorRef<Message>, message: Message, state: &mut State) -> Handled {
        match message {
            Message::Delivery(repository, waiting) => {
                match state.commits.get_mut(&repository.identity().repository_id) {
                    Some(commit) => commit.next.push(*waiting),
                    None => state.start_commit(&myself, repository, vec![*waiting]),
                }
            }
            Message::Committed(id) => {
                if let Some(done) = state.commits.remove(&id).filter(|done| !done.next.is_empty()) {
                    state.start_commit(&myself, done.repository, done.next);
                }
            }
        }
        Ok(())
    }
}

impl State {
    fn start_commit(
        &mut self,
        myself: &ActorRef<Message>,
        repository: RepositoryHandle,
        batch: Vec<Waiting>,
    ) {
        let (id, handle) = (repository.identity().repository_id, repository.clone());
        let _task = Task::report(myself, async move {
            commit(&handle, batch).await;
            Message::Committed(id)
        });
        self.commits.insert(
            id,
            Commit {
                repository,
                next: Vec::new(),
                _task,
            },
        );
    }
}

async fn commit(repository: &RepositoryHandle, batch: Vec<Waiting>) {
    let (deliveries, callers): (Vec<_>, Vec<_>) = batch
        .into_iter()
        .map(|it| ((it.delivery, it.trace), it.reply))
        .unzip();
    let count = callers.len() as u64;
    let stored = repository.accept(deliveries).await;
    match &stored {
        Ok(()) => {
            tracing::event!(target: METRIC, tracing::Level::INFO, monotonic_counter.braid.webhooks = count)
        }
        Err(error) => tracing::error!("cannot store a webhook, so it is refused: {error}"),
    }
    callers
        .into_iter()
        .for_each(|reply| answer(reply, stored.is_ok()));
}

impl Ingress {
    async fn receive(
        self: Arc<Self>,
        actor: ActorRef<Message>,
        request: Request<Incoming>,
    ) -> http::Response {
        let verified = match self.gate.admit(request).await {
            Ok(verified) => verified,
            Err(refusal) => return refusal,
        };
        // The Tunnel pings itself, which does not show that GitHub's webhooks arrive.
        if verified.event != "ping" {
            self.scout.webhooks_arrive();
        }
        if matches!(
            &*verified.event,
            "installation" | "installation_repositories" | "repository"
        ) {
            self.repositories.installations_changed();
        }
        let is_stored = match self.recipients(&verified).await {
            Ok(recipients) => {
                let deliver = |repository| deliver(&actor, repository, &verified);
                join_all(recipients.into_iter().map(deliver))
                    .await
                    .into_iter()
                    .all(|is_stored| is_stored)
            }
            Err(error) => {
                tracing::warn!("a webhook is refused, and polling will find its news: {error}");
                false
            }
        };
        if is_stored {
            return http::text(StatusCode::ACCEPTED, "accepted\n");
        }
        http::text(
            StatusCode::SERVICE_UNAVAILABLE,
            "the delivery was not stored: see Braid's log, then redeliver it\n",
        )
    }

    async fn recipients(&self, verified: &Verified) -> Result<Vec<RepositoryHandle>, Fault> {
        Ok(match verified.payload.repository_id() {
            Some(id) if self.directory.has(id) => vec![self.directory.with_id(id).await?],
            Some(_) => Vec::new(),
            None if verified.event == "ping" => Vec::new(),
            None => self.directory.handles(),
        })
    }
}

async fn deliver(actor: &ActorRef<Message>, repository: RepositoryHandle, verified: &Verified) -> bool {
    let interpreter = Interpreter::new(&repository.config().github, repository.identity().repository_id);
    let delivery = verified.delivery(&interpreter);
    let span = tracing::info_span!(parent: None, "webhook", event = delivery.event, action = delivery.action);
    let (reply, stored) = oneshot::channel();
    let waiting = Waiting {
        delivery,
        trace: span.in_scope(TraceParent::current),
        reply,
    };
    tell(actor, Message::Delivery(repository, Box::new(waiting)));
    stored.await.unwrap_or(false)
}
