//! One request to GitHub: its place in the budget, its token, and the repeats that cannot double a write.

use std::time::Duration;

use backon::Retryable;
use bytes::Bytes;
use reqwest::header::{ACCEPT, HeaderMap, IF_NONE_MATCH};
use reqwest::{Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::{Position, Url};

use super::budget::{Demand, Outcome, Resource, Usage};
use super::coordinator::{Report, Scope, Update};
use super::error::excerpt;
use super::{Client, Error, ErrorKind, Result};
use crate::model::health::Quota;
use crate::model::time::Time;

/// The waits between a read's attempts.
pub(super) const RETRY_WAITS: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];
const SECOND: Duration = Duration::from_secs(1);
/// GitHub may reject a new installation token for five seconds.
const WARM_UP_SECONDS: u32 = 6;

#[derive(Clone)]
pub(super) struct Call {
    pub method: Method,
    pub resource: Resource,
    /// Whether sending it twice could do harm.
    pub write: bool,
    pub query: Vec<(String, String)>,
    pub body: Option<Value>,
    pub etag: Option<String>,
    /// The media type that it asks for.
    pub accept: &'static str,
}

pub(super) struct Answer {
    pub status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
    write: bool,
}

/// The body of a refusal, in REST or GraphQL. Entries of `errors` are objects or strings.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Complaint {
    message: String,
    errors: Vec<Value>,
}

impl Call {
    pub fn get() -> Self {
        let (method, resource) = (Method::GET, Resource::Rest);
        Self {
            method,
            resource,
            write: false,
            query: Vec::new(),
            body: None,
            etag: None,
            accept: "application/vnd.github+json",
        }
    }

    pub fn post(body: Value) -> Self {
        Self {
            method: Method::POST,
            write: true,
            body: Some(body),
            ..Self::get()
        }
    }

    pub fn patch(body: Value) -> Self {
        Self {
            method: Method::PATCH,
            ..Self::post(body)
        }
    }

    pub fn delete() -> Self {
        Self {
            method: Method::DELETE,
            write: true,
            ..Self::get()
        }
    }

    pub fn by_app(self) -> Self {
        Self {
            resource: Resource::App,
            ..self
        }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.query.push((name.to_owned(), value.to_string()));
        self
    }

    /// Sends it once.
    pub async fn send(
        &self,
        http: &reqwest::Client,
        url: &Url,
        token: Option<&SecretString>,
    ) -> Result<Answer> {
        let mut request = http
            .request(self.method.clone(), url.clone())
            .query(&self.query)
            .header(ACCEPT, self.accept)
            .header("x-github-api-version", "2022-11-28");
        if let Some(token) = token {
            request = request.bearer_auth(token.expose_secret());
        }
        if let Some(etag) = &self.etag {
            request = request.header(IF_NONE_MATCH, etag);
        }
        if let Some(body) = &self.body {
            request = request.json(body);
        }
        let failed = |error| network_error(url, error, self.write);
        let mut response = request.send().await.map_err(failed)?;
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        Ok(Answer {
            status,
            headers,
            body: response.bytes().await.map_err(failed)?,
            write: self.write,
        })
    }
}

impl Client {
    /// Like [`Self::attempt`], but a read that fails on the way or on the server is tried again.
    pub(super) async fn exchange(&self, call: &Call, url: &Url) -> Result<Answer> {
        if call.write || !self.is_patient() {
            return self.attempt(call, url).await;
        }
        // The error of one try is the whole outcome, so that the last one reaches the caller as it is.
        let try_once = || async {
            match self.attempt(call, url).await {
                Ok(answer) if answer.status.is_server_error() => Err(Ok(answer)),
                Err(error) if error.kind() == ErrorKind::Transient => Err(Err(error)),
                settled => Ok(settled),
            }
        };
        try_once
            .retry(RETRY_WAITS.into_iter())
            .await
            .unwrap_or_else(|last| last)
    }

    /// Gets GitHub to consider the call once. A rate limit or a rejected token means that it did not, so
    /// those are mended here or, with patience, waited out.
    pub(super) async fn attempt(&self, call: &Call, url: &Url) -> Result<Answer> {
        let coordinator = &self.shared.coordinator;
        let patient = self.is_patient();
        let demand = Demand {
            priority: self.priority,
            resource: call.resource,
            write: call.write,
            patient,
        };
        let scope = if call.resource == Resource::App {
            Scope::App
        } else {
            Scope::Api
        };
        let (mut rejections, mut rejected) = (0, None);
        loop {
            // The wait for the budget comes first, because it can outlast a token.
            let mut permit = coordinator.admit(demand).await?;
            let token = coordinator.token(self, scope, rejected.take()).await?;
            if self.not_after.is_some_and(|deadline| Time::now() >= deadline) {
                return Err(Error::new(
                    ErrorKind::Transient,
                    "Braid was held up just before sending it",
                ));
            }
            let sent = call.send(&self.shared.http, url, Some(&token)).await;
            let answer = sent.map_err(|error| self.report_problem(error))?;
            let report = answer.report(call.resource, Time::now());
            permit.report = report;
            drop(permit);
            tracing::debug!(method = %call.method, path = url.path(), status = answer.status.as_u16(), "GitHub answered");

            if matches!(report.usage.outcome, Outcome::Limited { .. }) {
                continue;
            }
            let is_served = answer.status.is_success() || answer.status == StatusCode::NOT_MODIFIED;
            if is_served && scope == Scope::Api {
                coordinator.record(Update::Served);
            }
            if answer.status.is_server_error() {
                coordinator.record(Update::Problem(format!(
                    "GitHub is failing: it answered {}",
                    answer.status
                )));
            }
            if answer.status == StatusCode::NOT_FOUND && answer.complaint().contains("Integration not found")
            {
                return Err(self.report_problem(self.bad_credentials(&answer)));
            }
            if answer.status != StatusCode::UNAUTHORIZED {
                return Ok(answer);
            }
            rejections += 1;
            let installation = scope == Scope::Api && self.shared.credentials.is_app();
            match rejections {
                // The report has corrected the clock, which is what a new JWT needs.
                1 => rejected = Some(token),
                _ if installation && patient && rejections <= 1 + WARM_UP_SECONDS => {
                    tokio::time::sleep(SECOND).await
                }
                _ => return Err(self.report_problem(self.bad_credentials(&answer))),
            }
        }
    }

    fn bad_credentials(&self, answer: &Answer) -> Error {
        let [variable, _] = super::token_variables(&self.config().api_url);
        let renew = format!("run `gh auth login`, or start Braid with a valid {variable}");
        let (what, remedy) = if self.shared.credentials.is_app() {
            (
                "the App's credentials",
                "check that github.app.id and the private key belong to the same App",
            )
        } else {
            ("the token", renew.as_str())
        };
        Error::new(
            ErrorKind::Unauthorized,
            format!("GitHub rejected {what} ({}): {remedy}", answer.complaint()),
        )
    }
}

impl Answer {
    /// Itself, if it is a success or "not modified".
    pub fn accepted(self) -> Result<Self> {
        let kind = match self.status.as_u16() {
            200..=299 | 304 => return Ok(self),
            401 => ErrorKind::Unauthorized,
            404 | 410 => ErrorKind::Gone,
            408 | 429 => ErrorKind::Transient,
            422 if self.complaint().contains("too quickly") => ErrorKind::Transient,
            500.. => doubt(self.write),
            _ => ErrorKind::Refused,
        };
        let complaint = self.complaint();
        let remedy = if complaint.contains("not accessible by") {
            "; `braid doctor` names the missing permission"
        } else {
            ""
        };
        Err(Error::new(
            kind,
            format!("GitHub answered {}: {complaint}{remedy}", self.status.as_u16()),
        ))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| unreadable(&error, self.write))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// GitHub's clock, to the second.
    pub fn date(&self) -> Option<Time> {
        jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(self.header("date")?)
            .ok()
            .map(Time::from)
    }

    pub fn is_redirect(&self) -> bool {
        matches!(self.status.as_u16(), 301 | 302 | 307 | 308)
    }

    fn number(&self, header: &str) -> Option<u32> {
        self.header(header)?.parse().ok()
    }

    fn complaint(&self) -> String {
        let Complaint { message, errors } = serde_json::from_slice(&self.body).unwrap_or_default();
        let details = errors
            .iter()
            .filter_map(|entry| match entry.as_str().or(entry["message"].as_str()) {
                Some(text) => Some(text.to_owned()),
                None => Some(format!(
                    "{} is {}",
                    entry["field"].as_str()?,
                    entry["code"].as_str()?
                )),
            });
        let parts: Vec<_> = [message]
            .into_iter()
            .chain(details)
            .filter(|part| !part.is_empty())
            .collect();
        if parts.is_empty() {
            return self
                .status
                .canonical_reason()
                .unwrap_or("no reason given")
                .to_owned();
        }
        excerpt(&parts.join(": "))
    }

    fn report(&self, resource: Resource, now: Time) -> Report {
        let date = self.date();
        let outcome = if self.is_limit(resource) {
            let seconds = self.number("retry-after").map(|seconds| SECOND * seconds.max(1));
            Outcome::Limited { retry_after: seconds }
        } else if self.status == StatusCode::NOT_MODIFIED {
            Outcome::Unchanged
        } else {
            Outcome::Served
        };
        Report {
            usage: Usage {
                quota: self.quota(date.unwrap_or(now), now),
                outcome,
            },
            skew: date.map(|date| date.0 - now.0),
        }
    }

    fn quota(&self, date: Time, now: Time) -> Option<Quota> {
        let reset = Time(i64::from(self.number("x-ratelimit-reset")?) * 1000);
        Some(Quota {
            remaining: self.number("x-ratelimit-remaining")?,
            limit: self.number("x-ratelimit-limit")?,
            reset: now + reset.since(date).max(SECOND),
        })
    }

    fn is_limit(&self, resource: Resource) -> bool {
        let worded = |text: &str| {
            ["rate limit", "abuse detection"]
                .iter()
                .any(|words| text.to_lowercase().contains(words))
        };
        match self.status {
            StatusCode::TOO_MANY_REQUESTS => true,
            StatusCode::FORBIDDEN => {
                self.header("retry-after").is_some()
                    || self.number("x-ratelimit-remaining") == Some(0)
                    || worded(&self.complaint())
            }
            StatusCode::OK if resource == Resource::GraphQl => {
                let complaint: Complaint = serde_json::from_slice(&self.body).unwrap_or_default();
                complaint.errors.iter().any(|error| {
                    error["type"]
                        .as_str()
                        .is_some_and(|kind| kind.starts_with("RATE_LIMIT"))
                        || error["message"].as_str().is_some_and(worded)
                })
            }
            _ => false,
        }
    }
}

/// The kind of a failure that may have come after GitHub acted.
pub(super) fn doubt(write: bool) -> ErrorKind {
    if write {
        ErrorKind::Uncertain
    } else {
        ErrorKind::Transient
    }
}

/// The parser's own message is only logged, since it may quote the answer.
pub(super) fn unreadable(error: &serde_json::Error, write: bool) -> Error {
    tracing::debug!(%error, "cannot parse GitHub's answer");
    Error::new(
        doubt(write),
        "GitHub's answer is incomplete or in an unknown form; if this lasts, check github.api_url",
    )
}

/// For a download, whose deadline is its own and not `github.timeout_seconds`.
pub(super) fn download_error(url: &Url, error: reqwest::Error) -> Error {
    if error.is_timeout() {
        return Error::new(ErrorKind::Transient, "it took too long");
    }
    network_error(url, error, false)
}

/// It names only the host and port, because some URLs hold a secret.
pub(super) fn network_error(url: &Url, error: reqwest::Error, write: bool) -> Error {
    let (host, error) = (
        &url[Position::BeforeHost..Position::AfterPort],
        error.without_url(),
    );
    let mut cause: &dyn std::error::Error = &error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    if error.is_connect() || error.is_builder() {
        Error::new(
            ErrorKind::Transient,
            format!("cannot reach {host} ({cause}): check the network, and --api-url or github.api_url"),
        )
    } else if error.is_timeout() {
        Error::new(
            doubt(write),
            format!("{host} did not answer within github.timeout_seconds"),
        )
    } else {
        Error::new(doubt(write), format!("{host} did not answer ({cause})"))
    }
}
