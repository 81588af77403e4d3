//! The path of a request: faults, authentication, the rate limit, its handler, and the log.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use hyper::header::HeaderMap;
use jiff::fmt::rfc2822::DateTimePrinter;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::auth::{Caller, Credential, TokenKind};
use super::faults::Fault;
use super::repositories::FIRST_REPOSITORY;
use super::state::{Answer, Refusal, Request, State};
use super::{Shared, graphql, lfs, rest, web};
use crate::http;
use crate::model::ids::{Digest, ItemNumber};

const API_VERSIONS: [&str; 2] = ["2022-11-28", "2026-03-10"];

pub(super) struct Call {
    pub method: String,
    /// The path and query, as sent.
    pub target: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Null unless the body is JSON.
    pub json: Value,
    pub operation: Option<String>,
}

#[derive(Default)]
pub(super) struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    pub rest_units: u64,
    pub graphql_points: u64,
}

pub(super) async fn run(shared: Arc<Shared>, listener: TcpListener) {
    http::serve(&listener, move |request| {
        // GitHub finishes a request whose sender has gone, so each has a task that outlives its connection.
        let reply = shared.spawn(process(shared.clone(), request));
        async { into_response(reply.await.ok().flatten().flatten()) }
    })
    .await;
}

/// `None` closes the connection without a reply.
async fn process(shared: Arc<Shared>, request: hyper::Request<Incoming>) -> Option<Reply> {
    let call = Arc::new(Call::receive(request).await?);
    let (plan, repository) = shared.change(FIRST_REPOSITORY, |state| {
        (state.plan(&call), state.repository_of(&call))
    });
    if !plan.latency.is_zero() {
        tokio::time::sleep(plan.latency).await;
    }
    for hold in &plan.before {
        hold.pass().await;
    }
    let pushed_or_fetched = match plan.fault {
        Some(Fault::Status(_) | Fault::Hang | Fault::Disconnect) => None,
        _ => web::git(&shared, repository, &call).await,
    };
    let reply = shared.change(repository, |state| {
        conclude(state, &call, plan.fault.as_ref(), pushed_or_fetched)
    });
    for hold in &plan.after {
        hold.pass().await;
    }
    if matches!(plan.fault, Some(Fault::Hang)) {
        std::future::pending::<()>().await;
    }
    reply
}

/// Applies and logs a request in one step, so that whoever sees its effect also finds it in the log.
fn conclude(state: &mut State, call: &Call, fault: Option<&Fault>, from_git: Option<Reply>) -> Option<Reply> {
    let applied = match fault {
        Some(Fault::Status(_) | Fault::Hang | Fault::Disconnect) => Reply::default(),
        _ => from_git
            .map_or_else(|| dispatch(state, call, fault), Ok)
            .unwrap_or_else(Reply::from),
    };
    let (rest_units, graphql_points) = (applied.rest_units, applied.graphql_points);
    let reply = match fault {
        Some(Fault::Hang | Fault::Disconnect | Fault::ApplyThenDisconnect) => None,
        Some(Fault::Status(status) | Fault::ApplyThenStatus(status)) => {
            Some(Refusal::new(*status, "Server Error").into())
        }
        _ => Some(applied),
    };
    state.requests.push(Request {
        method: call.method.clone(),
        path: call.target.clone(),
        operation: call.operation.clone(),
        status: reply.as_ref().map(|reply| reply.status),
        has_credential: call.header("authorization").is_some(),
        rest_units,
        graphql_points,
        at: Instant::now(),
    });
    let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&state.now().into());
    reply.map(|reply| reply.with("date", date.expect("the clock is within the calendar")))
}

fn dispatch(state: &mut State, call: &Call, fault: Option<&Fault>) -> Answer<Reply> {
    if let Some(page) = web::page(state, call).or_else(|| lfs::answer(state, call)) {
        return page;
    }
    let (rest_root, graphql_path) = if state.enterprise {
        ("/api/v3", "/api/graphql")
    } else {
        ("", "/graphql")
    };
    let is_graphql = call.method == "POST" && call.path == graphql_path;
    let path = if is_graphql {
        ""
    } else {
        call.path.strip_prefix(rest_root).ok_or_else(Refusal::not_found)?
    };
    if call.header("user-agent").is_none() {
        return Err(Refusal::new(
            403,
            "Please make sure your request has a User-Agent header",
        ));
    }
    if let Some(version) = call
        .header("x-github-api-version")
        .filter(|it| !API_VERSIONS.contains(it))
    {
        return Err(Refusal::new(
            400,
            format!("API version {version} is not supported"),
        ));
    }
    if !call.body.is_empty() && call.json.is_null() {
        return Err(Refusal::new(400, "Problems parsing JSON"));
    }
    let segments: Vec<_> = path.split('/').skip(1).map(unescape).collect();
    let segments: Vec<_> = segments.iter().map(String::as_str).collect();
    if let ("POST", ["app-manifests", code, "conversions"]) = (call.method.as_str(), &segments[..]) {
        return web::convert_manifest(state, code);
    }
    let caller = state.authenticate(call.header("authorization"))?;
    let resource = if is_graphql { "graphql" } else { "core" };
    if let Some(Fault::PrimaryLimit(wait)) = fault {
        let budget = state.budget(&caller, resource);
        (budget.used, budget.resets) = (budget.limit, Instant::now() + *wait);
    }
    let free = caller.credential == Credential::Jwt || segments == ["rate_limit"];
    let spent = !free && state.budget(&caller, resource).remaining() == 0;
    let exceeded = format!("API rate limit exceeded for {}.", caller.login);
    let reply = match fault {
        Some(Fault::SecondaryLimit(wait)) => {
            Reply::from(Refusal::new(403, "You have exceeded a secondary rate limit."))
                .with("retry-after", wait.as_millis().div_ceil(1000))
        }
        _ if spent && is_graphql => {
            let error = json!({ "type": "RATE_LIMIT", "code": "graphql_rate_limit", "message": exceeded });
            Reply::json(200, &json!({ "errors": [error] }))
        }
        _ if spent => Refusal::new(403, exceeded).into(),
        Some(Fault::PartialData(field)) if is_graphql => graphql::execute(state, &caller, call, Some(field)),
        Some(Fault::NotFound) if is_graphql => {
            let items = std::mem::take(&mut state.items);
            let reply = graphql::execute(state, &caller, call, None);
            state.items = items;
            reply
        }
        _ if is_graphql => execute_with_lag(state, &caller, call),
        _ => {
            let reply = rest::route(state, &caller, call, &segments).unwrap_or_else(Reply::from);
            let reply = conditional(reply, &caller, call);
            Reply {
                rest_units: u64::from(!free && reply.status != 304),
                ..reply
            }
        }
    };
    Ok(charge(state, &caller, resource, reply))
}

/// Puts a stale item in the place of the current one, for the length of a query that asks for it by number.
fn execute_with_lag(state: &mut State, caller: &Caller, call: &Call) -> Reply {
    let query = call.json["query"].as_str().unwrap_or_default();
    let is_asked_for = |number: ItemNumber| {
        call.json["variables"]["number"] == number.0 || query.contains(&format!("(number: {number})"))
    };
    let Some((stale, queries)) = state
        .stale
        .take_if(|(item, queries)| *queries > 0 && is_asked_for(item.number))
    else {
        return graphql::execute(state, caller, call, None);
    };
    let current = state.items.insert(stale.number, stale.clone());
    let reply = graphql::execute(state, caller, call, None);
    state.items.extend(current.map(|item| (item.number, item)));
    state.stale = Some((stale, queries - 1));
    reply
}

/// An ETag covers the token too, so it lapses when the token is renewed.
fn conditional(reply: Reply, caller: &Caller, call: &Call) -> Reply {
    if call.method != "GET" || reply.status != 200 {
        return reply;
    }
    let etag = format!("W/\"{}\"", Digest::of_all([caller.token.as_bytes(), &reply.body]));
    let unchanged = call.header("if-none-match") == Some(&etag);
    if unchanged { Reply::empty(304) } else { reply }.with("etag", etag)
}

fn charge(state: &mut State, caller: &Caller, resource: &'static str, reply: Reply) -> Reply {
    if caller.credential == Credential::Jwt {
        return reply;
    }
    let budget = state.budget(caller, resource);
    budget.used += reply.rest_units + reply.graphql_points;
    let budget = *budget;
    let reply = reply
        .with("x-ratelimit-limit", budget.limit)
        .with("x-ratelimit-remaining", budget.remaining())
        .with("x-ratelimit-used", budget.used)
        .with("x-ratelimit-reset", state.reset_time(&budget).0 / 1000)
        .with("x-ratelimit-resource", resource);
    match state.settings.personal_token {
        TokenKind::Classic { scopes } if caller.is_personal() => reply.with("x-oauth-scopes", scopes),
        _ => reply,
    }
}

impl Call {
    async fn receive(request: hyper::Request<Incoming>) -> Option<Self> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.ok()?.to_bytes();
        let json: Value = serde_json::from_slice(&body).unwrap_or_default();
        Some(Self {
            method: head.method.to_string(),
            target: head.uri.path_and_query()?.to_string(),
            path: head.uri.path().into(),
            query: url::form_urlencoded::parse(head.uri.query().unwrap_or("").as_bytes())
                .into_owned()
                .collect(),
            headers: head.headers,
            operation: graphql::operation_name(&json),
            body,
            json,
        })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    /// A string that the body must have.
    pub fn text(&self, key: &str) -> Answer<&str> {
        self.json[key]
            .as_str()
            .ok_or_else(|| Refusal::invalid(format!("\"{key}\" wasn't supplied.")))
    }
}

impl Reply {
    pub fn empty(status: u16) -> Self {
        Self {
            status,
            ..Self::default()
        }
    }

    pub fn of(status: u16, content_type: &str, body: impl Into<Bytes>) -> Self {
        Self {
            body: body.into(),
            ..Self::empty(status)
        }
        .with("content-type", content_type)
    }

    pub fn json(status: u16, value: &Value) -> Self {
        Self::of(status, "application/json; charset=utf-8", value.to_string())
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }
}

impl From<Refusal> for Reply {
    /// A failed validation keeps its cause in `errors`, except for the git endpoints' complaints about refs.
    fn from(Refusal { status, message }: Refusal) -> Self {
        let plain = ["Reference", "Update is", "The ", "There is"]
            .iter()
            .any(|start| message.starts_with(start));
        let mut body = json!({ "message": message, "status": status.to_string() });
        if status == 422 && !plain {
            body["errors"] = json!([{ "code": "custom", "message": message }]);
            body["message"] = "Validation Failed".into();
        }
        Self::json(status, &body)
    }
}

fn into_response(reply: Option<Reply>) -> hyper::Response<BoxBody<Bytes, io::Error>> {
    let response = reply.and_then(|reply| {
        let builder = hyper::Response::builder().status(reply.status);
        let builder = reply
            .headers
            .iter()
            .fold(builder, |builder, (name, value)| builder.header(name, value));
        builder
            .body(Full::new(reply.body).map_err(io::Error::other).boxed())
            .ok()
    });
    // A body that fails at once makes hyper close the connection before it has flushed the head.
    let broken = futures::stream::iter([Err(io::ErrorKind::ConnectionAborted.into())]);
    response.unwrap_or_else(|| hyper::Response::new(StreamBody::new(broken).boxed()))
}

fn unescape(segment: &str) -> String {
    percent_encoding::percent_decode_str(segment)
        .decode_utf8_lossy()
        .into_owned()
}
