//! One connection to the socket: a request line in, and answer lines out.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ractor::ActorRef;
use secrecy::ExposeSecret;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Message, Socket, queries};
use crate::actors::links::Links;
use crate::actors::tasks::{Task, Tasks};
use crate::http::STALL;
use crate::model::ids::ItemNumber;
use crate::socket::{self, Caller, Fault, Operation, Request};
use crate::store::Author;

/// Connections that have yet to show a key. Each may hold 1 MiB, so more wait in the listener's backlog.
const MAX_STRANGERS: usize = 32;

pub async fn serve(links: &Links, listener: &Socket, owner: &ActorRef<Message>) {
    let (mut connections, strangers) = (Tasks::default(), Arc::new(Semaphore::new(MAX_STRANGERS)));
    while let Ok(place) = strangers.clone().acquire_owned().await {
        match listener.accept().await {
            Ok(stream) => {
                let links = links.clone();
                connections.keep(Task::spawn(owner, async move {
                    if let Err(error) = converse(&links, stream, place).await {
                        tracing::debug!(%error, "a socket client left early");
                    }
                }));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept on the socket");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(links: &Links, mut stream: UnixStream, place: OwnedSemaphorePermit) -> io::Result<()> {
    let request = tokio::time::timeout(STALL, socket::receive(&mut stream)).await;
    let request = request.unwrap_or_else(|_| Err(Fault::Usage("no request came within 10 seconds".into())));
    drop(place);
    let answer = match authorise(links, request).await {
        Ok((Author::Operator, Operation::Logs { item, follow })) => {
            match item.map(|item| links.resolve(Some(&item), None)).transpose() {
                Ok(item) => return logs(links, &mut stream, item, follow).await,
                Err(fault) => Err(fault),
            }
        }
        Ok((author, operation)) => perform(links, author, operation).await,
        Err(fault) => Err(fault),
    };
    send(&mut stream, answer).await
}

/// An agent needs a live turn for everything, so a fenced session gets nothing.
async fn authorise(links: &Links, request: Result<Request, Fault>) -> Result<(Author, Operation), Fault> {
    let Request { key, operation } = request?;
    let author = match links.keys.identify(&key) {
        Some(Caller::Operator) => Author::Operator,
        Some(Caller::Session(session)) => {
            let claim = links.store.read(move |tx| tx.turn_claim(session)).await?;
            Author::Agent(claim.map_err(|stale| Fault::stale(stale.fence))?)
        }
        None => {
            return Err(Fault::Failed(
                "refused: the request has neither a session's token nor the operator's key".into(),
            ));
        }
    };
    Ok((author, operation))
}

async fn perform(links: &Links, author: Author, operation: Operation) -> Result<Value, Fault> {
    let own = author.claim().map(|claim| claim.item);
    Ok(match (operation, own) {
        (Operation::Write(request), _) => json!(links.to.outbox.submit(author, request).await?),
        (Operation::Checks { item, logs }, _) => {
            json!(queries::checks(links, links.resolve(item.as_ref(), own)?, logs).await?)
        }
        (Operation::GitToken, _) => json!(queries::git_token(links, &author).await?.expose_secret()),
        (_, Some(_)) => {
            return Err(Fault::Failed(
                "refused: only the operator may use this command".into(),
            ));
        }
        (Operation::Settings, _) => {
            json!(
                links
                    .config
                    .fingerprint()
                    .map_err(|error| Fault::Failed(error.to_string()))?
            )
        }
        (Operation::Status { item: None }, _) => json!(queries::instance(links).await?),
        (Operation::Status { item }, _) => {
            let item = links.resolve(item.as_ref(), None)?;
            json!(links.store.read(move |tx| tx.item_report(item)).await?)
        }
        (Operation::Pause { item: None, paused }, _) => {
            json!(links.store.write(move |tx| tx.pause_all(paused)).await?)
        }
        (Operation::Pause { item, paused }, _) => {
            let item = links.resolve(item.as_ref(), None)?;
            if !links.store.write(move |tx| tx.pause(item, paused)).await? {
                return Err(Fault::Failed(format!(
                    "no agent has been given #{item}; `braid status` lists those that have"
                )));
            }
            Value::Null
        }
        (Operation::Logs { .. }, _) => Value::Null,
        #[cfg(feature = "crash-requests")]
        (Operation::Crash { actor }, _) => json!(links.to.runtime.crash(actor).await?),
    })
}

async fn logs(
    links: &Links,
    stream: &mut UnixStream,
    item: Option<ItemNumber>,
    follow: bool,
) -> io::Result<()> {
    let (recent, mut live) = links.to.control.follow().await.map_err(io::Error::other)?;
    let wanted = |of: ItemNumber| item.is_none_or(|item| item == of);
    for line in recent.iter().filter(|line| wanted(line.item)) {
        send(stream, Ok(line)).await?;
    }
    if !follow {
        return Ok(());
    }
    loop {
        let line = tokio::select! {
            line = live.recv() => line,
            // The client says nothing more, so this returns when it has gone.
            _ = stream.read_u8() => break,
        };
        match line {
            Ok(line) if wanted(line.item) => send(stream, Ok(line)).await?,
            Ok(_) => {}
            Err(RecvError::Lagged(lines)) => {
                tracing::warn!(lines, "`braid logs -f` was read too slowly, and skipped some")
            }
            Err(RecvError::Closed) => break,
        }
    }
    Ok(())
}

async fn send(stream: &mut UnixStream, answer: Result<impl Serialize, Fault>) -> io::Result<()> {
    stream
        .write_all((serde_json::to_string(&answer)? + "\n").as_bytes())
        .await
}
