//! The Router is the actor that shares the one connection to Codex, so that each session has what looks like a link
//! of its own.
//!
//! It calls nobody, and stops when Codex is gone. If it crashes, Codex's input closes, and Codex exits.

use std::collections::HashMap;
use std::task::{Context, Poll};

use futures::StreamExt;
use futures::stream::{self, BoxStream, SelectAll};
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::messages::{RATE_LIMITS_UPDATED, RESUME_THREAD, START_THREAD, Subject, ThreadOpened};
use crate::agent_session::ProviderError;
use crate::provider::actor::{self, mailbox_waker};
use crate::provider::program::{ANSWER_DEADLINE, Program, send_if_open};
use crate::provider::rpc::{Link, Message, Outcome};

/// Where a session gets its messages. It closes when the session has ended.
type Inbox = mpsc::UnboundedSender<Message>;

/// The handle to the actor.
pub struct Router {
    pub program: Program,
    actor: ActorRef<Command>,
}

enum Command {
    AddSession {
        requests: mpsc::UnboundedReceiver<Message>,
        inbox: Inbox,
    },
    FindSession {
        thread_id: String,
        reply: oneshot::Sender<Option<Inbox>>,
    },
    /// Codex or a session has sent something.
    Read,
}

struct RouterActor;

struct State {
    server: Link,
    /// Every session's requests, each with the inbox for its answer.
    sessions: SelectAll<BoxStream<'static, (Message, Inbox)>>,
    routes: Routes,
}

#[derive(Default)]
struct Routes {
    last_id: u64,
    /// By the id that Codex was given.
    requests: HashMap<u64, PendingRequest>,
    threads: HashMap<String, Inbox>,
}

struct PendingRequest {
    /// The id that the session gave it.
    own_id: Value,
    opens_thread: bool,
    inbox: Inbox,
}

impl Router {
    pub fn spawn(server: Link) -> Self {
        let program = server.program.clone();
        let state = State {
            server,
            sessions: SelectAll::new(),
            routes: Routes::default(),
        };
        Self {
            program,
            actor: actor::start(RouterActor, state),
        }
    }

    pub fn actor(&self) -> ActorCell {
        self.actor.get_cell()
    }

    /// Waits until Codex is gone, and its last message has been passed on.
    pub async fn ended(&self) {
        // Waiting fails only if it has a time limit.
        self.actor.wait(None).await.ok();
        self.program.stop().await;
    }

    /// A link that gets the answers to its own requests, and the notifications of the thread that it opens.
    pub fn link(&self) -> Link {
        let (outgoing, requests) = mpsc::unbounded_channel();
        let (inbox, incoming) = mpsc::unbounded_channel();
        actor::send(&self.actor, Command::AddSession { requests, inbox });
        Link {
            program: self.program.clone(),
            outgoing,
            incoming,
        }
    }

    /// Waits for the thread's last session, if it is still closing. Codex would ignore the settings of a thread that
    /// is resumed sooner, and the old session would then close it.
    pub async fn wait_until_closed(&self, thread_id: &str) -> Result<(), ProviderError> {
        let (reply, found) = oneshot::channel();
        actor::send(
            &self.actor,
            Command::FindSession {
                thread_id: thread_id.to_owned(),
                reply,
            },
        );
        let Ok(Some(inbox)) = found.await else {
            return Ok(());
        };
        let closed = timeout(ANSWER_DEADLINE, inbox.closed()).await;
        closed.map_err(|_| ProviderError::Failed("the thread's last session is still open".to_owned()))
    }
}

impl Actor for RouterActor {
    type Msg = Command;
    type State = State;
    type Arguments = State;

    async fn pre_start(&self, myself: ActorRef<Command>, state: State) -> Result<State, ActorProcessingErr> {
        actor::send(&myself, Command::Read);
        Ok(state)
    }

    async fn handle(
        &self,
        myself: ActorRef<Command>,
        command: Command,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        match command {
            Command::AddSession { mut requests, inbox } => {
                state.routes.forget_closed_sessions();
                let requests = stream::poll_fn(move |context| requests.poll_recv(context));
                state
                    .sessions
                    .push(requests.map(move |request| (request, inbox.clone())).boxed());
                state.read(&myself);
            }
            Command::FindSession { thread_id, reply } => {
                // The caller may have stopped waiting.
                reply.send(state.routes.threads.get(&thread_id).cloned()).ok();
            }
            Command::Read => state.read(&myself),
        }
        Ok(())
    }

    /// The supervisor is handed the state, and may keep it a while. The sessions' inboxes must close now.
    async fn post_stop(&self, _: ActorRef<Command>, state: &mut State) -> Result<(), ActorProcessingErr> {
        state.sessions.clear();
        state.routes = Routes::default();
        Ok(())
    }
}

impl State {
    /// Passes on what is waiting in either direction. [`Command::Read`] follows when there is more.
    fn read(&mut self, myself: &ActorRef<Command>) {
        let waker = mailbox_waker(myself.clone(), || Command::Read);
        let mut context = Context::from_waker(&waker);
        while let Poll::Ready(Some((request, inbox))) = self.sessions.poll_next_unpin(&mut context) {
            self.server.send(self.routes.renumber(request, inbox));
        }
        while let Poll::Ready(message) = self.server.incoming.poll_recv(&mut context) {
            let Some(message) = message else {
                return myself.stop(None);
            };
            self.routes.deliver(message);
        }
    }
}

impl Routes {
    /// Each session numbers its requests from 1, so Codex is given other ids.
    fn renumber(&mut self, message: Message, inbox: Inbox) -> Message {
        let Message::Request { id, method, params } = message else {
            return message;
        };
        self.last_id += 1;
        let opens_thread = method == START_THREAD || method == RESUME_THREAD;
        self.requests.insert(
            self.last_id,
            PendingRequest {
                own_id: id,
                opens_thread,
                inbox,
            },
        );
        Message::Request {
            id: self.last_id.into(),
            method,
            params,
        }
    }

    fn deliver(&mut self, message: Message) {
        match message {
            Message::Response { id, outcome } => self.deliver_response(&id, outcome),
            Message::Notification { ref method, .. } if method == RATE_LIMITS_UPDATED => {
                for inbox in self.threads.values() {
                    send_if_open(inbox, message.clone());
                }
            }
            Message::Notification { ref params, .. } => {
                let Some(thread_id) = Subject::of(params).thread_id else {
                    return;
                };
                if let Some(inbox) = self.threads.get(&thread_id) {
                    send_if_open(inbox, message);
                }
            }
            // The dialect has a fixed answer to every request.
            Message::Request { .. } => {}
        }
    }

    fn deliver_response(&mut self, id: &Value, outcome: Outcome) {
        let Some(request) = id.as_u64().and_then(|id| self.requests.remove(&id)) else {
            return;
        };
        if request.opens_thread
            && let Ok(result) = &outcome
            && let Ok(opened) = ThreadOpened::deserialize(result)
        {
            self.threads.insert(opened.thread.id, request.inbox.clone());
        }
        send_if_open(
            &request.inbox,
            Message::Response {
                id: request.own_id,
                outcome,
            },
        );
    }

    fn forget_closed_sessions(&mut self) {
        self.requests.retain(|_, request| !request.inbox.is_closed());
        self.threads.retain(|_, inbox| !inbox.is_closed());
    }
}
