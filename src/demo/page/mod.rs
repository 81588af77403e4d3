//! The demo's web page: the stand-in's Issues and pull requests, for a person to read and act on.

mod actions;
mod agent;
mod prose;
mod view;

use std::convert::Infallible;
use std::sync::Arc;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, StatusCode};
use tokio::net::TcpListener;
use url::Url;

use self::agent::Agents;
use self::prose::Prose;
use self::view::Scene;
use super::standin::{Answer, Refusal, StandIn};
use crate::config::Config;
use crate::http::{self, Response};
use crate::model::ids::ItemNumber;

/// The longest comment that GitHub takes fits, even when every byte of it is escaped.
const MAX_FORM_BYTES: usize = 1 << 20;
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; \
    img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// One line of plain text above everything, such as "The agent is scripted."
    pub banner: String,
    /// Things to try, in Markdown.
    pub tips: String,
    /// The URL of Braid's dashboard.
    pub dashboard: Option<String>,
    /// The Braid that serves the stand-in, which is asked what its agents are doing.
    pub braid: Option<Config>,
}

struct Site {
    github: StandIn,
    options: Options,
    prose: Prose,
}

/// Serves until the future is dropped. `/` shows the first item, and `/12` item 12.
pub async fn serve(listener: TcpListener, github: StandIn, options: Options) -> Infallible {
    github.configure(|settings| settings.item_pages = listener.local_addr().ok());
    let site = Arc::new(Site {
        prose: Prose::new(github.web_url()),
        github,
        options,
    });
    http::serve(&listener, move |request| {
        let site = site.clone();
        async move {
            let mut response = answer(site, request)
                .await
                .unwrap_or_else(|Refusal { status, message }| {
                    http::text(
                        StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST),
                        message,
                    )
                });
            for (name, value) in [
                (header::CONTENT_SECURITY_POLICY, POLICY),
                (header::CACHE_CONTROL, "no-store"),
                (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
                (header::REFERRER_POLICY, "same-origin"),
            ] {
                response
                    .headers_mut()
                    .insert(name, HeaderValue::from_static(value));
            }
            response
        }
    })
    .await
}

async fn answer(site: Arc<Site>, request: Request<Incoming>) -> Answer<Response> {
    check_sender(&request)?;
    let asset = |kind, text: &'static str| Ok(http::respond(StatusCode::OK, kind, text));
    let path = request.uri().path().to_owned();
    let number = match (request.method(), path.as_str()) {
        (&Method::GET, "/page.css") => return asset("text/css", include_str!("page.css")),
        (&Method::GET, "/page.js") => return asset("text/javascript", include_str!("page.js")),
        (&Method::GET, "/") => None,
        (&Method::GET | &Method::POST, _) => path
            .strip_prefix('/')
            .and_then(|it| it.parse().ok())
            .map(ItemNumber)
            .map(Some)
            .ok_or_else(Refusal::not_found)?,
        _ => return Err(Refusal::not_found()),
    };
    match (request.method(), number) {
        (&Method::POST, Some(number)) => act(site, number, receive(request.into_body()).await?).await,
        _ => show(site, number).await,
    }
}

async fn act(site: Arc<Site>, number: ItemNumber, form: bytes::Bytes) -> Answer<Response> {
    let form = url::form_urlencoded::parse(&form).into_owned().collect();
    let made = blocking(move || site.github.change(|state| actions::perform(state, number, &form))).await?;
    let address = made.map(|number| format!("/{number}"));
    Ok(http::text(StatusCode::OK, address.unwrap_or_default()))
}

async fn show(site: Arc<Site>, number: Option<ItemNumber>) -> Answer<Response> {
    let github = site.github.clone();
    let scene = blocking(move || github.read(|state| Scene::capture(state, number))).await?;
    let agents = Agents::ask(site.options.braid.as_ref(), scene.numbers()).await;
    blocking(move || Ok(http::html(StatusCode::OK, view::page(&site, &scene, &agents)))).await
}

/// Both parsing Markdown and running git can take a while.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Answer<T> + Send + 'static) -> Answer<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Refusal::new(500, error.to_string()))?
}

async fn receive(body: Incoming) -> Answer<bytes::Bytes> {
    match tokio::time::timeout(http::STALL, Limited::new(body, MAX_FORM_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(_)) => Err(Refusal::new(
            413,
            "That is too long: the limit is 65,536 characters.",
        )),
        Err(_) => Err(Refusal::new(408, "The request stalled. Try again.")),
    }
}

/// A comment here can start a real agent, so no other site may read this page or post to it.
fn check_sender(request: &Request<Incoming>) -> Answer {
    let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
    let own = format!("http://{}", header(header::HOST).unwrap_or(""));
    if !Url::parse(&own).is_ok_and(|url| http::is_loopback(&url)) {
        return Err(Refusal::new(403, "Open this page at 127.0.0.1 or localhost."));
    }
    if request.method() != Method::GET && header(header::ORIGIN) != Some(&own) {
        return Err(Refusal::new(403, "Only this page may send its forms."));
    }
    Ok(())
}
