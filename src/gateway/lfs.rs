//! Git LFS through the gateway.
//!
//! Git LFS asks for a batch of objects, and is told of an *action* for each: an address, and headers that authorise
//! a transfer there. Those are credentials too, and the store's host need not be one that the session may reach. So
//! the agent gets each action sealed in a ticket, and the gateway makes the transfer.

use std::collections::BTreeMap;

use anyhow::anyhow;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_LENGTH, HOST, HeaderMap};
use hyper::{Method, Request, StatusCode};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::{Gateway, REPOSITORY, Refusal, Turn, read_whole, upstream};
use crate::http::{self, StreamedResponse};

pub(super) const BATCH: &str = "/info/lfs/objects/batch";
pub(super) const TRANSFER: &str = "/info/lfs/transfer";
const JSON: &str = "application/vnd.git-lfs+json";
const TICKET_HEADER: &str = "braid-ticket";

/// It has no `transfers`, which leaves GitHub only the basic kind to choose.
#[derive(Serialize, Deserialize)]
struct BatchRequest {
    operation: Operation,
    objects: Vec<Pointer>,
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    reference: Option<Value>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Download,
    Upload,
}

#[derive(Serialize, Deserialize)]
struct Pointer {
    oid: String,
    size: u64,
}

#[derive(Serialize, Deserialize)]
struct BatchResponse {
    objects: Vec<Object>,
}

#[derive(Serialize, Deserialize)]
struct Object {
    #[serde(flatten)]
    pointer: Pointer,
    /// Whether the actions need nothing more than their own headers.
    authenticated: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    actions: Option<BTreeMap<Step, Action>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Step {
    Download,
    Upload,
    Verify,
}

#[derive(Serialize, Deserialize)]
struct Action {
    href: Url,
    header: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_in: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<String>,
}

/// What the gateway must know to carry an action out.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Ticket {
    step: Step,
    href: Url,
    headers: BTreeMap<String, String>,
    is_authenticated: bool,
}

/// Seals tickets, so that the gateway need remember none. One opens only for the session that was given it.
pub(super) struct Tickets(LessSafeKey);

pub(super) fn error(status: StatusCode, message: &str) -> http::Response {
    http::respond(status, JSON, json!({ "message": message }).to_string())
}

impl Gateway {
    pub(super) async fn lfs_batch(
        &self,
        turn: &dyn Turn,
        session_token: &str,
        request: Request<Incoming>,
    ) -> Result<StreamedResponse, Refusal> {
        let (head, body) = request.into_parts();
        let batch: BatchRequest = serde_json::from_slice(&read_whole(body).await?)
            .map_err(|error| Refusal::BadRequest(format!("the request is not a Git LFS batch: {error}")))?;
        let transfer_url = transfer_url(&head.headers)
            .ok_or_else(|| Refusal::BadRequest("the request has no Host header".into()))?;
        let judged_body = || async {
            if batch.operation == Operation::Upload {
                turn.branch_to_push().await?;
            }
            Ok(json!(batch).to_string().into())
        };
        let answer = self.upstream.ask(turn, &head, BATCH, judged_body).await?;
        if !answer.status().is_success() {
            return Ok(upstream::relay(answer));
        }
        let mut granted: BatchResponse = answer.json().await.map_err(upstream::unreachable)?;
        for object in &mut granted.objects {
            let is_authenticated = object.authenticated.replace(true).unwrap_or(false);
            for (step, action) in object.actions.iter_mut().flatten() {
                let ticket = Ticket {
                    step: *step,
                    href: std::mem::replace(&mut action.href, transfer_url.clone()),
                    headers: action.header.take().unwrap_or_default(),
                    is_authenticated,
                };
                let sealed = self.tickets.seal(&ticket, session_token)?;
                action.header = Some([(TICKET_HEADER.to_owned(), sealed)].into());
            }
        }
        Ok(http::streamed(http::respond(
            StatusCode::OK,
            JSON,
            json!(granted).to_string(),
        )))
    }

    pub(super) async fn lfs_transfer(
        &self,
        turn: &dyn Turn,
        session_token: &str,
        request: Request<Incoming>,
    ) -> Result<StreamedResponse, Refusal> {
        let (head, body) = request.into_parts();
        let sealed = head.headers.get(TICKET_HEADER).map(|value| value.as_bytes());
        let ticket = sealed
            .and_then(|sealed| self.tickets.open(sealed, session_token))
            .ok_or_else(|| Refusal::Forbidden("the transfer's ticket is not valid; try again".into()))?;

        let mut headers = upstream::request_headers(&head);
        // Stores refuse an upload of unknown length.
        headers.extend(
            head.headers
                .get(CONTENT_LENGTH)
                .map(|length| (CONTENT_LENGTH, length.clone())),
        );
        headers.extend(ticket.header_map()?);
        let needs_credential = ticket.needs_credential(&headers, turn.clone_url());
        let mut transfer = self
            .upstream
            .storage
            .request(ticket.step.method(), ticket.href)
            .headers(headers);
        if needs_credential {
            transfer = upstream::with_credential(transfer, &turn.credential(None).await?);
        }
        if ticket.step != Step::Download {
            transfer = transfer.body(reqwest::Body::wrap(body));
        }
        Ok(upstream::relay(upstream::send(transfer).await?))
    }
}

/// The gateway's own address, as this client reaches it.
fn transfer_url(headers: &HeaderMap) -> Option<Url> {
    let host = headers.get(HOST)?.to_str().ok()?;
    format!("http://{host}{REPOSITORY}{TRANSFER}").parse().ok()
}

impl Step {
    fn method(self) -> Method {
        match self {
            Self::Download => Method::GET,
            Self::Upload => Method::PUT,
            Self::Verify => Method::POST,
        }
    }
}

impl Ticket {
    fn header_map(&self) -> Result<HeaderMap, Refusal> {
        let header = |(name, value): (&String, &String)| Some((name.parse().ok()?, value.parse().ok()?));
        let headers: Option<HeaderMap> = self.headers.iter().map(header).collect();
        headers.ok_or_else(|| Refusal::Failed("GitHub gave a large file a header that cannot be sent".into()))
    }

    /// An action with no authority of its own uses the repository's credential, but only on the repository's host.
    fn needs_credential(&self, headers: &HeaderMap, clone_url: &str) -> bool {
        let has_authority = self.is_authenticated || headers.contains_key(AUTHORIZATION);
        !has_authority && Url::parse(clone_url).is_ok_and(|url| url.origin() == self.href.origin())
    }
}

impl Tickets {
    pub fn new() -> anyhow::Result<Self> {
        let key = random::<32>().and_then(|bytes| UnboundKey::new(&CHACHA20_POLY1305, &bytes).ok());
        let key = key.ok_or_else(|| anyhow!("the system gives no random numbers"))?;
        Ok(Self(LessSafeKey::new(key)))
    }

    fn seal(&self, ticket: &Ticket, session_token: &str) -> Result<String, Refusal> {
        let failed = || Refusal::Failed("a transfer's ticket cannot be sealed".into());
        let nonce = random::<NONCE_LEN>().ok_or_else(failed)?;
        let mut bytes = json!(ticket).to_string().into_bytes();
        self.0
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(session_token),
                &mut bytes,
            )
            .map_err(|_| failed())?;
        Ok(BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &bytes].concat()))
    }

    fn open(&self, sealed: &[u8], session_token: &str) -> Option<Ticket> {
        let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(sealed).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let opened = self
            .0
            .open_in_place(nonce, Aad::from(session_token), sealed)
            .ok()?;
        serde_json::from_slice(opened).ok()
    }
}

fn random<const LENGTH: usize>() -> Option<[u8; LENGTH]> {
    let mut bytes = [0; LENGTH];
    SystemRandom::new().fill(&mut bytes).ok()?;
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticket(href: &str, headers: &[(&str, &str)], is_authenticated: bool) -> Ticket {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect();
        Ticket {
            step: Step::Download,
            href: href.parse().unwrap(),
            headers,
            is_authenticated,
        }
    }

    #[test]
    fn a_ticket_opens_only_for_its_session_at_its_gateway() {
        let (tickets, ticket) = (
            Tickets::new().unwrap(),
            ticket("https://store.example/1", &[], true),
        );
        let sealed = tickets.seal(&ticket, "seven").unwrap().into_bytes();
        assert_eq!(tickets.open(&sealed, "seven"), Some(ticket));
        assert_eq!(tickets.open(&sealed, "eight"), None);
        assert_eq!(tickets.open(&sealed[4..], "seven"), None);
        assert_eq!(Tickets::new().unwrap().open(&sealed, "seven"), None);
    }

    #[test]
    fn the_credential_goes_to_no_other_host() {
        for (href, headers, is_authenticated, expected) in [
            ("https://git.example/storage/1", &[][..], false, true),
            ("https://git.example/storage/1", &[], true, false),
            (
                "https://git.example/storage/1",
                &[("Authorization", "RemoteAuth x")],
                false,
                false,
            ),
            ("http://git.example/storage/1", &[], false, false),
            ("https://store.example/1", &[], false, false),
        ] {
            let ticket = ticket(href, headers, is_authenticated);
            let needs = ticket.needs_credential(&ticket.header_map().unwrap(), "https://git.example/a/b.git");
            assert_eq!(needs, expected, "{ticket:?}");
        }
    }
}
