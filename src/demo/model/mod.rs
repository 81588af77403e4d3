//! A model that does what its owner says, one step at a time.
//!
//! It serves OpenAI's Responses API and Anthropic's Messages API on loopback, and hides the differences between
//! agent programs, so that one script drives any of them.
#![expect(
    clippy::disallowed_types,
    reason = "a stand-in for an outside service has no actors"
)]

mod reply;
mod request;
mod turn;

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::{HeaderMap, StatusCode};
pub use reply::ModelFailure;
use reply::Reply;
use request::{Api, Request};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
pub use turn::{CommandOutput, ModelTurn};
use url::Url;

use crate::group::prompts::REMINDER;
use crate::http;

/// A client that sends this header keeps each response open while it acts on it. Hanging up then says that the
/// turn was abandoned, even in the middle of a command.
pub const HOLDS_RESPONSES: &str = "x-holds-responses";

/// Dropping it stops the server.
pub struct ScriptedModel {
    url: Url,
    turns: tokio::sync::Mutex<mpsc::UnboundedReceiver<ModelTurn>>,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<Infallible>,
}

struct Shared {
    turns: mpsc::UnboundedSender<ModelTurn>,
    state: Mutex<State>,
}

struct State {
    /// The turns that wait for a command's result, by the id of its call.
    calls: HashMap<String, oneshot::Sender<Option<Exchange>>>,
    /// `None` when recording is off.
    requests: Option<Vec<Recorded>>,
    /// Added to every response.
    headers: HeaderMap,
    /// Otherwise the model ends a turn again as soon as it is reminded to answer, as its script had it end.
    passes_on_reminders: bool,
}

struct Recorded {
    text: String,
    /// It offered no shell, as when a program asks for a session's title.
    is_side: bool,
}

/// A request and the means to answer it.
struct Exchange {
    request: Request,
    reply: Option<oneshot::Sender<Reply>>,
    /// Set when the client has stopped listening.
    hung_up: CancellationToken,
}

impl ScriptedModel {
    pub async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?)
            .parse()
            .map_err(io::Error::other)?;
        let (sender, turns) = mpsc::unbounded_channel();
        let state = Mutex::new(State {
            calls: HashMap::new(),
            requests: Some(Vec::new()),
            headers: HeaderMap::new(),
            passes_on_reminders: false,
        });
        let shared = Arc::new(Shared { turns: sender, state });
        let served = shared.clone();
        let server = tokio::spawn(async move {
            http::serve(&listener, move |request| serve(served.clone(), request)).await
        });
        Ok(Self {
            url,
            turns: turns.into(),
            shared,
            _server: AbortOnDropHandle::new(server),
        })
    }

    /// The server's root, without `/v1`.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The next request that is not a command's result, from any session. Cancel-safe.
    pub async fn next_turn(&self) -> ModelTurn {
        self.turns
            .lock()
            .await
            .recv()
            .await
            .expect("the model holds a sender")
    }

    /// A turn that has arrived and that nobody has taken.
    pub fn try_next_turn(&self) -> Option<ModelTurn> {
        self.turns.try_lock().ok()?.try_recv().ok()
    }

    /// All the text of every request so far, side requests included, oldest first.
    pub fn requests(&self) -> Vec<String> {
        self.shared
            .state()
            .requests
            .iter()
            .flatten()
            .map(|request| request.text.clone())
            .collect()
    }

    /// The same, from the first request of a turn that follows the `earlier` ones. Only side requests are passed
    /// over, which a program may send well after the turn that caused them.
    pub fn requests_from_next_turn(&self, earlier: usize) -> Vec<String> {
        let state = self.shared.state();
        let later = state
            .requests
            .iter()
            .flatten()
            .skip(earlier)
            .skip_while(|request| request.is_side);
        later.map(|request| request.text.clone()).collect()
    }

    /// Adds a header to every later response. That is how Anthropic's API reports on a plan's limits.
    pub fn add_header(&self, name: &'static str, value: &str) {
        let value = value.parse().expect("a script gives a valid header");
        self.shared.state().headers.insert(name, value);
    }

    /// Hands Braid's reminder to answer to the owner, as a turn of its own.
    pub fn pass_on_reminders(&self) {
        self.shared.state().passes_on_reminders = true;
    }

    /// Keeps no requests from now on, so that a long run's memory stays level.
    pub fn stop_recording(&self) {
        self.shared.state().requests = None;
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Hands the exchange to the turn whose command it reports on, or else begins a turn with it.
    fn route(self: &Arc<Self>, mut exchange: Exchange) {
        let is_reminder = exchange.request.input.contains(REMINDER.trim());
        if is_reminder && !self.state().passes_on_reminders {
            return exchange.answer(Reply::Text("Nothing.".to_owned()));
        }
        let is_side = exchange.request.shell.is_none();
        if let Some(requests) = &mut self.state().requests {
            requests.push(Recorded {
                text: exchange.request.transcript.clone(),
                is_side,
            });
        }
        if is_side {
            return exchange.answer(Reply::Text("Scripted".to_owned()));
        }
        let result = exchange.request.result.as_ref();
        let waiting = result.and_then(|result| self.state().calls.remove(&result.call));
        let unclaimed = match waiting {
            None => Some(exchange),
            Some(turn) if result.is_some_and(|result| result.aborted) => {
                turn.send(None).ok();
                Some(exchange)
            }
            Some(turn) => turn.send(Some(exchange)).err().flatten(),
        };
        if let Some(exchange) = unclaimed {
            // With the owner gone the turn is dropped, which answers with an error.
            self.turns
                .send(ModelTurn::new(exchange, Arc::downgrade(self)))
                .ok();
        }
    }
}

impl Exchange {
    fn answer(&mut self, reply: Reply) {
        if let Some(sender) = self.reply.take() {
            // A client that has gone shows in `hung_up`.
            sender.send(reply).ok();
        }
    }
}

async fn serve(
    shared: Arc<Shared>,
    request: hyper::Request<Incoming>,
) -> hyper::Response<UnsyncBoxBody<Bytes, Infallible>> {
    let refuse = |status, why: &'static str| http::text(status, why).map(BodyExt::boxed_unsync);
    let api = match request.uri().path() {
        "/v1/responses" => Api::Responses,
        "/v1/messages" => Api::Messages,
        _ => return refuse(StatusCode::NOT_FOUND, "the scripted model has no such route"),
    };
    let (head, body) = request.into_parts();
    let body = body.collect().await.ok();
    let Some(body) = body.and_then(|body| serde_json::from_slice(&body.to_bytes()).ok()) else {
        return refuse(StatusCode::BAD_REQUEST, "the body is not JSON");
    };
    let request = Request::parse(api, &head.headers, &body);
    let held = request.held;
    drop(body);

    let hung_up = CancellationToken::new();
    let listening = hung_up.clone().drop_guard();
    let (sender, reply) = oneshot::channel();
    shared.route(Exchange {
        request,
        reply: Some(sender),
        hung_up,
    });
    let reply = reply.await.unwrap_or(Reply::Failure(ModelFailure::Server));
    let mut response = reply.render(api);
    response.headers_mut().extend(shared.state().headers.clone());
    if !(held && matches!(reply, Reply::Call { .. })) {
        listening.disarm();
        return response.map(BodyExt::boxed_unsync);
    }
    response.map(|body| {
        let events = stream::iter(body.into_inner()).map(|bytes| Ok(Frame::data(bytes)));
        let silence = stream::once(async move {
            let _listening = listening;
            std::future::pending().await
        });
        StreamBody::new(events.chain(silence)).boxed_unsync()
    })
}
