//! The gateway's own requests to GitHub.

use std::time::Duration;

use hyper::StatusCode;
use hyper::header::{HeaderMap, HeaderName};
use hyper::http::request::Parts;
use reqwest::redirect::Policy;
use reqwest::{Body, Client, RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{Refusal, Turn};
use crate::http::{self, StreamedResponse};

/// A request that sends nothing for this long is dropped.
pub(super) const STALL: Duration = Duration::from_secs(120);
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// No other header crosses the gateway, so neither side sees the other's credential.
const REQUEST_HEADERS: [&str; 6] = [
    "accept",
    "content-encoding",
    "content-type",
    "git-protocol",
    "range",
    "user-agent",
];
const RESPONSE_HEADERS: [&str; 5] = [
    "content-encoding",
    "content-length",
    "content-range",
    "content-type",
    "retry-after",
];

pub(super) struct Upstream {
    /// It follows no redirect, which could lead to another repository.
    git: Client,
    /// For the store of large files, whose downloads may redirect.
    pub storage: Client,
}

impl Upstream {
    pub fn new(site: &Url) -> reqwest::Result<Self> {
        let client = || http::client(site).connect_timeout(CONNECT_DEADLINE);
        Ok(Self {
            git: client().redirect(Policy::none()).build()?,
            storage: client().build()?,
        })
    }

    /// Makes the agent's request of the turn's repository, with the credential. `body` is called just before each
    /// attempt, and there is a second one if the credential turns out to have been revoked.
    pub async fn ask<F: Future<Output = Result<Body, Refusal>>>(
        &self,
        turn: &dyn Turn,
        asked: &Parts,
        endpoint: &str,
        body: impl Fn() -> F,
    ) -> Result<Response, Refusal> {
        let url = format!("{}{endpoint}", turn.clone_url());
        let mut rejected = None;
        for _ in 0..2 {
            let credential = turn.credential(rejected).await?;
            let request = self
                .git
                .request(asked.method.clone(), &url)
                .headers(request_headers(asked));
            let answer = send(with_credential(request, &credential).body(body().await?)).await?;
            if answer.status().is_redirection() {
                return Err(Refusal::Failed(
                    "the repository has moved; the operator must restart Braid".into(),
                ));
            }
            if answer.status() != StatusCode::UNAUTHORIZED {
                return Ok(answer);
            }
            rejected = Some(credential);
        }
        Err(Refusal::Failed(
            "GitHub does not accept Braid's credential; the operator can run `braid doctor`".into(),
        ))
    }
}

pub(super) fn with_credential(request: RequestBuilder, credential: &SecretString) -> RequestBuilder {
    request.basic_auth("x-access-token", Some(credential.expose_secret()))
}

pub(super) fn request_headers(asked: &Parts) -> HeaderMap {
    only(&REQUEST_HEADERS, &asked.headers)
}

pub(super) async fn send(request: RequestBuilder) -> Result<Response, Refusal> {
    request.send().await.map_err(unreachable)
}

/// The address is left out, since that of a large file is signed.
pub(super) fn unreachable(error: reqwest::Error) -> Refusal {
    let cause = anyhow::Error::from(error.without_url());
    Refusal::Failed(format!(
        "GitHub did not answer ({}); try again",
        cause.root_cause()
    ))
}

/// GitHub's answer, to be streamed to the agent.
pub(super) fn relay(answer: Response) -> StreamedResponse {
    let mut response = hyper::Response::<Body>::from(answer);
    *response.headers_mut() = only(&RESPONSE_HEADERS, response.headers());
    http::streamed(response)
}

fn only(names: &[&'static str], headers: &HeaderMap) -> HeaderMap {
    let kept = names
        .iter()
        .filter_map(|name| Some((HeaderName::from_static(name), headers.get(*name)?.clone())));
    kept.collect()
}
