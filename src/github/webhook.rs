//! Admits webhook deliveries. Until its signature is verified, a request is a stranger's and costs little.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use hyper::header::{ALLOW, HeaderValue};
use hyper::{HeaderMap, Method, Request, StatusCode};
use ring::hmac;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

pub use super::hints::{Interpreter, Meaning, Payload};
use crate::http::{Response, STALL, text};
use crate::model::hint::Hint;

pub const MAX_BODY_BYTES: usize = 25 << 20;
/// Nearly every real delivery is this small. The server's limit on connections bounds their total, so they
/// draw on no pool and nobody can starve them.
const SMALL_BYTES: usize = 128 << 10;
/// Deliveries with the longest texts that GitHub accepts. They have a pool apart from still larger ones.
const MEDIUM_BYTES: usize = 1 << 20;
const MEDIUM_POOL_BYTES: usize = 16 << 20;
const LARGE_POOL_BYTES: usize = 64 << 20;
/// No GitHub waits longer for an answer, so a sender that is still dripping bytes is not one.
const BODY_DEADLINE: Duration = Duration::from_secs(30);
const MAX_NAME_BYTES: usize = 128;

#[derive(Clone)]
pub struct Gate(Arc<Inner>);

struct Inner {
    key: hmac::Key,
    medium: Semaphore,
    large: Semaphore,
    /// Whether the log has told of a wrong signature. Anyone can send those, so it does so once.
    warned: AtomicBool,
}

/// A request that GitHub has signed.
pub struct Verified {
    id: String,
    pub event: String,
    pub payload: Payload,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// A redelivery has the same one.
    pub id: String,
    pub event: String,
    pub action: Option<String>,
    pub hints: Vec<Hint>,
}

#[derive(Clone, Copy)]
struct Refusal(StatusCode, &'static str);

const TOO_LARGE: Refusal = Refusal(
    StatusCode::PAYLOAD_TOO_LARGE,
    "the body is over 25 MiB, which GitHub never sends\n",
);
const UNSIGNED: Refusal = Refusal(
    StatusCode::UNAUTHORIZED,
    "X-Hub-Signature-256 is missing or malformed: set the webhook secret in the App's settings\n",
);
const MISSIGNED: Refusal = Refusal(
    StatusCode::UNAUTHORIZED,
    "the signature does not match: give the App and github.app.webhook_secret_file the same secret\n",
);
const STALLED: Refusal = Refusal(
    StatusCode::REQUEST_TIMEOUT,
    "the body stopped arriving: deliver it again\n",
);
const BROKEN: Refusal = Refusal(
    StatusCode::BAD_REQUEST,
    "the body was cut short: deliver it again\n",
);
const BUSY: Refusal = Refusal(
    StatusCode::SERVICE_UNAVAILABLE,
    "too many large bodies are arriving at once: deliver it again\n",
);
const UNNAMED: Refusal = Refusal(
    StatusCode::BAD_REQUEST,
    "X-GitHub-Event or X-GitHub-Delivery is missing or malformed: have any proxy pass them on\n",
);
const UNREADABLE: Refusal = Refusal(
    StatusCode::BAD_REQUEST,
    "the body is not a JSON object: set the webhook's content type to application/json\n",
);

/// The value of `X-Hub-Signature-256` for `body`.
pub fn sign(secret: &SecretString, body: &[u8]) -> String {
    format!("sha256={}", hex::encode(hmac::sign(&key(secret), body)))
}

impl Gate {
    pub fn new(secret: &SecretString) -> Self {
        Self(Arc::new(Inner {
            key: key(secret),

            medium: Semaphore::new(MEDIUM_POOL_BYTES),
            large: Semaphore::new(LARGE_POOL_BYTES),
            warned: AtomicBool::new(false),
        }))
    }

    /// The verified delivery, or the response that refuses it.
    pub async fn admit<B: Body<Data = Bytes> + Unpin>(
        &self,
        request: Request<B>,
    ) -> Result<Verified, Response> {
        if request.uri().path() != "/webhook" {
            return Err(text(
                StatusCode::NOT_FOUND,
                "nothing is here: webhooks go to POST /webhook\n",
            ));
        }
        if request.method() != Method::POST {
            let mut response = text(StatusCode::METHOD_NOT_ALLOWED, "webhooks go to POST /webhook\n");
            response
                .headers_mut()
                .insert(ALLOW, HeaderValue::from_static("POST"));
            return Err(response);
        }
        self.verify(request).await.map_err(|Refusal(status, reason)| {
            if status == StatusCode::UNAUTHORIZED && !self.0.warned.swap(true, Ordering::Relaxed) {
                tracing::warn!("refused a webhook, because {}", reason.trim_end());
            }
            text(status, reason)
        })
    }

    async fn verify<B: Body<Data = Bytes> + Unpin>(&self, request: Request<B>) -> Result<Verified, Refusal> {
        let (head, body) = request.into_parts();
        if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
            return Err(TOO_LARGE);
        }
        let mut signature = [0; 32];
        let digits =
            header(&head.headers, "x-hub-signature-256").and_then(|value| value.strip_prefix("sha256="));
        hex::decode_to_slice(digits.ok_or(UNSIGNED)?, &mut signature).map_err(|_| UNSIGNED)?;

        let (body, _room) = self.0.receive(body).await?;
        if body.len() <= MEDIUM_BYTES {
            return self.0.open(&head.headers, &signature, &body);
        }
        let gate = self.0.clone();
        let opened = tokio::task::spawn_blocking(move || gate.open(&head.headers, &signature, &body));
        opened.await.unwrap_or(Err(BUSY))
    }
}

impl Inner {
    /// Room is taken as bytes arrive, so that merely announcing a large body holds none.
    async fn receive<B: Body<Data = Bytes> + Unpin>(
        &self,
        mut body: B,
    ) -> Result<(Vec<u8>, Option<SemaphorePermit<'_>>), Refusal> {
        let announced = body
            .size_hint()
            .upper()
            .and_then(|length| usize::try_from(length).ok());
        let deadline = Instant::now() + BODY_DEADLINE;
        let (mut bytes, mut room) = (Vec::new(), None);
        loop {
            let Some(frame) = timeout_at(deadline.min(Instant::now() + STALL), body.frame())
                .await
                .map_err(|_| STALLED)?
            else {
                return Ok((bytes, room));
            };
            let Ok(chunk) = frame.map_err(|_| BROKEN)?.into_data() else {
                continue;
            };
            let needed = bytes.len() + chunk.len();
            if needed > MAX_BODY_BYTES {
                return Err(TOO_LARGE);
            }
            if needed > bytes.capacity() {
                let capacity = needed
                    .next_power_of_two()
                    .min(announced.unwrap_or(MAX_BODY_BYTES))
                    .max(needed);
                if capacity > SMALL_BYTES {
                    let pool = if capacity > MEDIUM_BYTES {
                        &self.large
                    } else {
                        &self.medium
                    };
                    let permits = u32::try_from(capacity).map_err(|_| TOO_LARGE)?;
                    room = Some(pool.try_acquire_many(permits).map_err(|_| BUSY)?);
                }
                bytes.reserve_exact(capacity - bytes.len());
            }
            bytes.extend_from_slice(&chunk);
        }
    }

    fn open(&self, headers: &HeaderMap, signature: &[u8], body: &[u8]) -> Result<Verified, Refusal> {
        hmac::verify(&self.key, body, signature).map_err(|_| MISSIGNED)?;
        let name = |name| {
            header(headers, name)
                .filter(|value| (1..=MAX_NAME_BYTES).contains(&value.len()))
                .ok_or(UNNAMED)
        };
        let (id, event) = (name("x-github-delivery")?, name("x-github-event")?);
        let form = body
            .starts_with(b"payload=")
            .then(|| url::form_urlencoded::parse(body).next())
            .flatten();
        let json = form.map_or(Cow::Borrowed(body), |(_, payload)| {
            payload.into_owned().into_bytes().into()
        });
        Ok(Verified {
            id: id.to_owned(),
            event: event.to_owned(),
            payload: Payload::parse(&json).map_err(|_| UNREADABLE)?,
        })
    }
}

impl Verified {
    /// What it means to one repository.
    pub fn delivery(&self, interpreter: &Interpreter) -> Delivery {
        let Meaning { action, hints } = interpreter.interpret(&self.event, &self.payload);
        Delivery {
            id: self.id.clone(),
            event: self.event.clone(),
            action,
            hints,
        }
    }
}

fn key(secret: &SecretString) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, secret.expose_secret().as_bytes())
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
