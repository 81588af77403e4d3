//! Shares the one connection to Codex, so that each session has what looks like a link of its own.

use std::collections::HashMap;

use futures::StreamExt;
use futures::stream::{self, BoxStream, SelectAll};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::agent_session::ProviderError;
use crate::provider::dialect::response_id;
use crate::provider::program::{ANSWER_DEADLINE, Link, Program, post};

type Inbox = mpsc::UnboundedSender<Value>;

pub struct Router {
    pub program: Program,
    orders: mpsc::UnboundedSender<Order>,
}

enum Order {
    Attach { requests: mpsc::UnboundedReceiver<Value>, inbox: Inbox },
    FindHolder { thread: String, reply: oneshot::Sender<Option<Inbox>> },
}

#[derive(Default)]
struct Routes {
    last_id: u64,
    /// By the id that Codex was given.
    requests: HashMap<u64, Request>,
    threads: HashMap<String, Inbox>,
}

struct Request {
    /// The id that the session gave it.
    id: Value,
    opens_thread: bool,
    inbox: Inbox,
}

impl Router {
    pub fn spawn(server: Link) -> Self {
        let (orders, inbox) = mpsc::unbounded_channel();
        let program = server.program.clone();
        tokio::spawn(run(server, inbox));
        Self { program, orders }
    }

    /// A link that gets the answers to its own requests, and the notifications of the thread that it opens.
    pub fn link(&self) -> Link {
        let (outgoing, requests) = mpsc::unbounded_channel();
        let (inbox, incoming) = mpsc::unbounded_channel();
        post(&self.orders, Order::Attach { requests, inbox });
        Link { program: self.program.clone(), outgoing, incoming }
    }

    /// Waits for a dropped session of `thread` to finish closing. Resuming sooner would have its settings
    /// ignored, and would then be undone.
    pub async fn wait_until_free(&self, thread: &str) -> Result<(), ProviderError> {
        let (reply, holder) = oneshot::channel();
        post(&self.orders, Order::FindHolder { thread: thread.to_owned(), reply });
        let Ok(Some(holder)) = holder.await else { return Ok(()) };
        let freed = timeout(ANSWER_DEADLINE, holder.closed()).await;
        freed.map_err(|_| ProviderError::Failed("the session to resume is still open".to_owned()))
    }
}

async fn run(mut server: Link, mut orders: mpsc::UnboundedReceiver<Order>) {
    let mut routes = Routes::default();
    let mut sessions: SelectAll<BoxStream<'static, (Value, Inbox)>> = SelectAll::new();
    loop {
        tokio::select! {
            Some(order) = orders.recv() => match order {
                Order::Attach { mut requests, inbox } => {
                    routes.forget_closed_sessions();
                    let requests = stream::poll_fn(move |context| requests.poll_recv(context));
                    sessions.push(requests.map(move |request| (request, inbox.clone())).boxed());
                }
                Order::FindHolder { thread, reply } => drop(reply.send(routes.threads.get(&thread).cloned())),
            },
            Some((request, inbox)) = sessions.next() => server.send(routes.renumber(request, inbox)),
            message = server.incoming.recv() => match message {
                Some(message) => routes.deliver(message),
                None => return,
            },
        }
    }
}

impl Routes {
    fn renumber(&mut self, mut request: Value, inbox: Inbox) -> Value {
        self.last_id += 1;
        let id = std::mem::replace(&mut request["id"], self.last_id.into());
        let opens_thread = matches!(request["method"].as_str(), Some("thread/start" | "thread/resume"));
        self.requests.insert(self.last_id, Request { id, opens_thread, inbox });
        request
    }

    fn deliver(&mut self, mut message: Value) {
        if let Some(id) = response_id(&message) {
            let Some(request) = self.requests.remove(&id) else { return };
            if let Some(thread) = message["result"]["thread"]["id"].as_str().filter(|_| request.opens_thread)
            {
                self.threads.insert(thread.to_owned(), request.inbox.clone());
            }
            message["id"] = request.id;
            post(&request.inbox, message);
        } else if message["method"] == "account/rateLimits/updated" {
            self.threads.values().for_each(|inbox| post(inbox, message.clone()));
        } else if let Some(inbox) = message["params"]["threadId"].as_str().and_then(|id| self.threads.get(id))
        {
            post(inbox, message);
        }
    }

    fn forget_closed_sessions(&mut self) {
        self.requests.retain(|_, request| !request.inbox.is_closed());
        self.threads.retain(|_, inbox| !inbox.is_closed());
    }
}
