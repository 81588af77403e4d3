//! The streams that a worker opens. An agent may control its worker, so each takes only that worker's own tokens.

use std::io;
use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::WorkerContext;
use crate::http::STALL;
use crate::keys::is_same_secret;
use crate::model::ids::SessionId;
use crate::runner::protocol::Channel;
use crate::runner::streams::Stream;
use crate::socket::{self, Fault, Operation, Request};

/// The git gateway, as a runner sees it.
pub trait GitConnections: Send + Sync {
    fn serve(&self, connection: GitConnection);
}

pub struct GitConnection {
    pub stream: Stream,
    pub tokens: Arc<Tokens>,
}

/// The tokens that Braid has given one worker.
#[derive(Default)]
pub struct Tokens {
    fetch: SecretString,
    session: arc_swap::ArcSwapOption<(SessionId, SecretString)>,
}

impl Tokens {
    pub(super) fn new(fetch: SecretString) -> Self {
        Self {
            fetch,
            ..Self::default()
        }
    }

    pub(super) fn admit(&self, session: SessionId, token: SecretString) {
        self.session.store(Some(Arc::new((session, token))));
    }

    pub(super) fn session(&self) -> Option<SessionId> {
        self.session.load().as_deref().map(|(session, _)| *session)
    }

    pub fn admits(&self, token: &str) -> bool {
        is_same_secret(token, self.fetch.expose_secret()) || self.is_sessions(token)
    }

    fn is_sessions(&self, token: &str) -> bool {
        let session = self.session.load();
        session
            .as_deref()
            .is_some_and(|(_, own)| is_same_secret(token, own.expose_secret()))
    }

    fn check(&self, request: Request) -> Result<Request, Fault> {
        if !self.is_sessions(&request.key) {
            return Err(Fault::Failed(
                "refused: the request lacks the token of this worker's session".into(),
            ));
        }
        if matches!(request.operation, Operation::GitToken) {
            return Err(Fault::Failed(
                "refused: on a runner git goes through Braid, and needs no credential".into(),
            ));
        }
        Ok(request)
    }
}

/// Returns when the connection ends.
pub async fn serve(
    incoming: &mut mpsc::UnboundedReceiver<Stream>,
    context: &Arc<WorkerContext>,
    tokens: &Arc<Tokens>,
    heard_at: &watch::Sender<Instant>,
) {
    let mut streams = JoinSet::new();
    loop {
        tokio::select! {
            stream = incoming.recv() => {
                let Some(stream) = stream else { return };
                streams.spawn(serve_one(stream, context.clone(), tokens.clone(), heard_at.clone()));
            }
            Some(Ok(Err(error))) = streams.join_next() => tracing::debug!(%error, "a worker's stream ended early"),
        }
    }
}

async fn serve_one(
    mut stream: Stream,
    context: Arc<WorkerContext>,
    tokens: Arc<Tokens>,
    heard_at: watch::Sender<Instant>,
) -> io::Result<()> {
    match Channel::from_repr(timeout(STALL, stream.read_u8()).await??) {
        Some(Channel::Heartbeat) => loop {
            let beat = stream.read_u8().await?;
            heard_at.send_replace(Instant::now());
            stream.write_u8(beat).await?;
        },
        Some(Channel::Socket) => pass_on_request(stream, &context, &tokens).await,
        Some(Channel::Git) => {
            if let Some(git) = &context.git {
                git.serve(GitConnection { stream, tokens });
            }
            Ok(())
        }
        None => Err(io::Error::other("it is for no known channel")),
    }
}

async fn pass_on_request(mut stream: Stream, context: &WorkerContext, tokens: &Tokens) -> io::Result<()> {
    let request = timeout(STALL, socket::receive(&mut stream)).await?;
    match request.and_then(|request| tokens.check(request)) {
        Ok(request) => {
            let mut braid = UnixStream::connect(&context.socket).await?;
            socket::send(&mut braid, &request).await?;
            tokio::io::copy(&mut braid, &mut stream).await?;
        }
        Err(fault) => socket::send(&mut stream, &Err::<(), _>(fault)).await?,
    }
    stream.shutdown().await
}
