//! A push, from the agent's request to GitHub's answer.
//!
//! The whole of it is received before it is judged. Otherwise an agent could begin a push while its turn is current,
//! and finish it at any time afterwards.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, StreamExt, TryStreamExt};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::CONTENT_ENCODING;
use hyper::{Request, StatusCode};
use tokio::io::AsyncWriteExt;

use super::commands::Commands;
use super::rule::{self, Update};
use super::{Gateway, Refusal, Turn, upstream};
use crate::http::{self, StreamedResponse};

pub(super) const ENDPOINT: &str = "/git-receive-pack";
const RESULT: &str = "application/x-git-receive-pack-result";
const MAX_COMMAND_BYTES: usize = 1 << 20;
/// GitHub takes no larger push.
const MAX_PUSH_BYTES: u64 = 2 << 30;
const CHUNK_BYTES: u64 = 256 << 10;

/// A push as it was received.
struct Spool {
    /// Its first bytes, which hold the commands.
    start: Vec<u8>,
    /// All that follows them, unless the push is refused whatever it holds.
    rest: Option<Arc<File>>,
    rest_length: u64,
}

impl Gateway {
    /// A session with no turn is heard out too, because git prints a reason only if it comes in a report.
    pub(super) async fn push(
        &self,
        turn: Result<Box<dyn Turn>, Refusal>,
        request: Request<Incoming>,
    ) -> Result<StreamedResponse, Refusal> {
        let (head, body) = request.into_parts();
        if head.headers.contains_key(CONTENT_ENCODING) {
            return Err(Refusal::BadRequest("a push cannot be compressed".into()));
        }
        let file = match turn {
            Ok(_) => Some(tempfile::tempfile_in(&self.spool_folder).map_err(cannot_spool)?),
            Err(_) => None,
        };
        let spool = Spool::receive(body, file).await?;
        let (commands, pack_start) =
            Commands::parse(&spool.start).map_err(|malformed| Refusal::BadRequest(malformed.to_string()))?;
        let updates = commands.updates();
        if updates.is_empty() {
            // Git sends an empty list before a large push, to learn whether it will be let in.
            return Ok(http::streamed(http::respond(StatusCode::OK, RESULT, "")));
        }
        let turn = match turn {
            Ok(turn) => turn,
            Err(refusal) => return report(&commands, refusal),
        };

        let start = Bytes::from([&commands.to_bytes(), &spool.start[pack_start..]].concat());
        let judged_body = || async {
            judge(&turn.branch_to_push().await?, &updates)?;
            Ok(spool.body(start.clone()))
        };
        match self.upstream.ask(&*turn, &head, ENDPOINT, judged_body).await {
            Ok(answer) => Ok(upstream::relay(answer)),
            Err(refusal) => report(&commands, refusal),
        }
    }
}

/// A push is passed on whole or not at all.
fn judge(own_branch: &str, updates: &[Update]) -> Result<(), Refusal> {
    for update in updates {
        match rule::permits(own_branch, update) {
            Ok(()) => {}
            Err(refusal) if updates.len() == 1 => return Err(refusal.into()),
            Err(refusal) => {
                let name = &update.name;
                return Err(Refusal::Forbidden(format!(
                    "nothing was pushed, because of {name:.200}: {refusal}"
                )));
            }
        }
    }
    Ok(())
}

fn report(commands: &Commands, refusal: Refusal) -> Result<StreamedResponse, Refusal> {
    tracing::info!(%refusal, "an agent's push did not go through");
    let report = commands.refusal(&format!("Braid: {refusal}")).ok_or(refusal)?;
    Ok(http::streamed(http::respond(StatusCode::OK, RESULT, report)))
}

impl Spool {
    async fn receive(body: Incoming, file: Option<File>) -> Result<Self, Refusal> {
        let unfinished = || Refusal::BadRequest("the push was not finished".into());
        let mut file = file.map(tokio::fs::File::from_std);
        let (mut start, mut rest_length) = (Vec::new(), 0);
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = tokio::time::timeout(upstream::STALL, chunks.next())
            .await
            .map_err(|_| unfinished())?
        {
            let chunk = chunk.map_err(|_| unfinished())?;
            if start.len() < MAX_COMMAND_BYTES {
                start.extend(chunk);
                continue;
            }
            rest_length += chunk.len() as u64;
            if rest_length > MAX_PUSH_BYTES {
                return Err(Refusal::BadRequest(
                    "the push is over GitHub's 2 GiB; push fewer commits at once".into(),
                ));
            }
            if let Some(file) = &mut file {
                file.write_all(&chunk).await.map_err(cannot_spool)?;
            }
        }
        let mut rest = None;
        if let Some(mut file) = file {
            file.flush().await.map_err(cannot_spool)?;
            rest = Some(Arc::new(file.into_std().await));
        }
        Ok(Self {
            start,
            rest,
            rest_length,
        })
    }

    /// `start`, and then the file. Each body reads by position, so that an abandoned one cannot disturb the next.
    fn body(&self, start: Bytes) -> reqwest::Body {
        let length = self.rest_length;
        let Some(file) = self.rest.clone().filter(|_| length > 0) else {
            return start.into();
        };
        let offsets = stream::iter((0..length).step_by(CHUNK_BYTES as usize));
        let rest =
            offsets.then(move |offset| read_at(file.clone(), offset, CHUNK_BYTES.min(length - offset)));
        let chunks = stream::iter([Ok(start)]).chain(rest);
        reqwest::Body::wrap(StreamBody::new(chunks.map_ok(Frame::data)))
    }
}

async fn read_at(file: Arc<File>, offset: u64, length: u64) -> io::Result<Bytes> {
    let read = move || {
        let mut chunk = vec![0; length as usize];
        file.read_exact_at(&mut chunk, offset)?;
        Ok(chunk.into())
    };
    tokio::task::spawn_blocking(read).await?
}

fn cannot_spool(error: io::Error) -> Refusal {
    Refusal::Failed(format!(
        "the push cannot be kept on Braid's disk while it is checked: {error}"
    ))
}
