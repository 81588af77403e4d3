//! The git gateway: how a strict session fetches and pushes without ever holding GitHub's credential.
//!
//! The session's git speaks HTTP to the gateway as if it were the repository, and shows the session's token. The
//! gateway makes its own request to GitHub, at an address that it chooses, so the credential reaches nothing else.

mod commands;
mod lfs;
mod push;
pub mod rule;
mod upstream;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::AUTHORIZATION;
use hyper::{Request, StatusCode};
use secrecy::SecretString;
use tokio::io::{AsyncRead, AsyncWrite};
use url::Url;

use self::rule::PushRefusal;
use self::upstream::Upstream;
use crate::http::{self, StreamedResponse};

/// The port on a sandbox's own loopback that leads to the gateway.
pub const PORT: u16 = 9419;
/// The path at which the gateway serves each session its own repository.
const REPOSITORY: &str = "/repository.git";
/// Under this are the others that it may fetch, as `owner/name.git`.
const OTHERS: &str = "/repositories/";
/// The most that is read of any request but a push or an upload.
const MAX_REQUEST_BYTES: usize = 16 << 20;

/// Who the sessions are.
#[async_trait]
pub trait Sessions: Send + Sync {
    /// The running, unfenced turn of the session that has this token. With `other`, the name of another
    /// repository, its address and its credential are that one's.
    async fn turn(&self, token: &str, other: Option<&str>) -> Result<Box<dyn Turn>, Refusal>;
}

/// A turn that was current when its request began.
#[async_trait]
pub trait Turn: Send + Sync {
    fn clone_url(&self) -> &str;

    /// The password for the turn's repository. `rejected` is one that GitHub has just turned down.
    async fn credential(&self, rejected: Option<SecretString>) -> Result<SecretString, Refusal>;

    /// Rereads the item, and gives the branch that the turn may push to. It fails once the turn is over.
    async fn branch_to_push(&self) -> Result<String, Refusal>;
}

/// Why a request is not passed on, in words for the agent.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    BadRequest(String),
    /// Trying again may help.
    #[error("{0}")]
    Failed(String),
}

pub struct Gateway {
    sessions: Box<dyn Sessions>,
    upstream: Upstream,
    tickets: lfs::Tickets,
    /// Holds each push, in a file with no name, while it is judged.
    spool_folder: PathBuf,
}

/// The repository's address for a git that reaches the gateway at this loopback port.
pub fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}{REPOSITORY}")
}

/// The same for another repository.
pub fn url_of_other(port: u16, name: &str) -> String {
    format!("http://127.0.0.1:{port}{OTHERS}{name}.git")
}

impl Gateway {
    /// `site` is any address on the GitHub that it serves.
    pub fn new(sessions: impl Sessions + 'static, site: &Url, spool_folder: PathBuf) -> anyhow::Result<Self> {
        Ok(Self {
            sessions: Box::new(sessions),
            upstream: Upstream::new(site)?,
            tickets: lfs::Tickets::new()?,
            spool_folder,
        })
    }

    /// Serves one connection from a session's git. It takes only the tokens that `admits` passes.
    pub async fn converse(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        admits: impl Fn(&str) -> bool + Send + 'static,
    ) {
        let answer = move |mut request: Request<Incoming>| {
            if !admits(session_token(&request)) {
                request.headers_mut().remove(AUTHORIZATION);
            }
            self.clone().answer(request)
        };
        http::serve_connection(stream, answer).await;
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> StreamedResponse {
        let is_lfs = request.uri().path().contains("/info/lfs/");
        let refusal = match self.route(request).await {
            Ok(response) => return response,
            Err(refusal) => refusal,
        };
        tracing::debug!(%refusal, "the git gateway did not pass a request on");
        let message = format!("Braid: {refusal}");
        http::streamed(if is_lfs {
            lfs::error(refusal.status(), &message)
        } else {
            http::text(refusal.status(), message + "\n")
        })
    }

    async fn route(&self, request: Request<Incoming>) -> Result<StreamedResponse, Refusal> {
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let target = uri.path_and_query().map_or("", |target| target.as_str());
        let endpoint = target.strip_prefix(REPOSITORY).unwrap_or_default();
        let token = session_token(&request).to_owned();
        if let Some((other, endpoint)) = target
            .strip_prefix(OTHERS)
            .and_then(|rest| rest.rsplit_once(".git/"))
        {
            return self
                .fetch_other(&token, other, &format!("/{endpoint}"), request)
                .await;
        }
        let turn = self.sessions.turn(&token, None).await;
        if method == "POST" && endpoint == push::ENDPOINT {
            return self.push(turn, request).await;
        }
        let turn = &*turn?;
        match (method.as_str(), endpoint) {
            ("GET", "/info/refs?service=git-upload-pack" | "/info/refs?service=git-receive-pack")
            | ("POST", "/git-upload-pack" | "/info/lfs/locks/verify") => {
                self.pass_on(turn, endpoint, request).await
            }
            ("GET", _) if endpoint.split('?').next() == Some("/info/lfs/locks") => {
                self.pass_on(turn, endpoint, request).await
            }
            ("POST", lfs::BATCH) => self.lfs_batch(turn, &token, request).await,
            (_, lfs::TRANSFER) => self.lfs_transfer(turn, &token, request).await,
            _ => Err(Refusal::Forbidden(
                "an agent can fetch and push its own repository, and cannot lock or unlock files".into(),
            )),
        }
    }

    async fn fetch_other(
        &self,
        token: &str,
        other: &str,
        endpoint: &str,
        request: Request<Incoming>,
    ) -> Result<StreamedResponse, Refusal> {
        match (request.method().as_str(), endpoint) {
            ("GET", "/info/refs?service=git-upload-pack") | ("POST", "/git-upload-pack") => {
                let turn = self.sessions.turn(token, Some(other)).await?;
                self.pass_on(&*turn, endpoint, request).await
            }
            _ => Err(Refusal::Forbidden(
                "another repository can only be fetched, and without its large files".into(),
            )),
        }
    }

    /// For a request that changes nothing.
    async fn pass_on(
        &self,
        turn: &dyn Turn,
        endpoint: &str,
        request: Request<Incoming>,
    ) -> Result<StreamedResponse, Refusal> {
        let (head, body) = request.into_parts();
        let body = read_whole(body).await?;
        let answer = self
            .upstream
            .ask(turn, &head, endpoint, || async { Ok(body.clone().into()) })
            .await?;
        Ok(upstream::relay(answer))
    }
}

impl Refusal {
    /// Never 401, on which git would ask for a password and hide the reason.
    fn status(&self) -> StatusCode {
        match self {
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::BadRequest(_) => StatusCode::BAD_REQUEST,
            Self::Failed(_) => StatusCode::BAD_GATEWAY,
        }
    }
}

impl From<PushRefusal> for Refusal {
    fn from(refusal: PushRefusal) -> Self {
        Self::Forbidden(refusal.to_string())
    }
}

fn session_token(request: &Request<Incoming>) -> &str {
    let header = request
        .headers()
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok());
    header
        .and_then(|value| value.strip_prefix("Bearer "))
        .unwrap_or_default()
}

async fn read_whole(body: Incoming) -> Result<Bytes, Refusal> {
    let reading = Limited::new(body, MAX_REQUEST_BYTES).collect();
    match tokio::time::timeout(upstream::STALL, reading).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        _ => Err(Refusal::BadRequest(
            "the request is unfinished, or over 16 MiB".into(),
        )),
    }
}
