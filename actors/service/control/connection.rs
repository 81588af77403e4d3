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

use super::{Control, Message};
use crate::actors::kit::tasks::{Task, Tasks};
use crate::http::STALL;
use crate::model::ids::ItemNumber;
use crate::reference::ItemReference;
use crate::socket::{self, Caller, Fault, Operation, Request};
use crate::store::Author;

/// Connections that have yet to show a key. Each may hold 1 MiB, so more wait in the listener's backlog.
const MAX_STRANGERS: usize = 32;

pub async fn serve(control: &Control, owner: &ActorRef<Message>) {
    let (mut connections, strangers) = (Tasks::default(), Arc::new(Semaphore::new(MAX_STRANGERS)));
    while let Ok(place) = strangers.clone().acquire_owned().await {
        match control.socket.accept().await {
            Ok(stream) => {
                let control = control.clone();
                connections.keep(Task::spawn(owner, async move {
                    if let Err(error) = converse(&control, stream, place).await {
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

async fn converse(control: &Control, mut stream: UnixStream, place: OwnedSemaphorePermit) -> io::Result<()> {
    let request = tokio::time::timeout(STALL, socket::receive(&mut stream)).await;
    let request = request.unwrap_or_else(|_| Err(Fault::Usage("no request came within 10 seconds".into())));
    drop(place);
    let answer = match perform(control, request).await {
        Ok(Answer::Logs { item, follow }) => return logs(control, &mut stream, item, follow).await,
        Ok(Answer::Value(value)) => Ok(value),
        Err(fault) => Err(fault),
    };
    send(&mut stream, answer).await
}

enum Answer {
    Value(Value),
    /// Many lines, which may go on until the client leaves.
    Logs {
        item: Option<ItemNumber>,
        follow: bool,
    },
}

async fn perform(control: &Control, request: Result<Request, Fault>) -> Result<Answer, Fault> {
    let Request { key, operation } = request?;
    let repository = &control.repository;
    let author = match control.keys.identify(&key) {
        Some(Caller::Operator) => Author::Operator,
        Some(Caller::Session(session)) => repository.agent_of(session).await?,
        None => {
            let why = "refused: the request has neither a session's token nor the operator's key";
            return Err(Fault::Failed(why.into()));
        }
    };
    let own = author.claim().map(|claim| claim.item());
    let named =
        |item: Option<ItemReference>| item.map(|item| repository.resolve(Some(&item), None)).transpose();
    let value = match operation {
        Operation::Write(request) => json!(repository.write(author, request).await?),
        Operation::Read(read) => repository.read(&author, read).await?,
        Operation::GitToken => json!(repository.git_token(&author).await?.expose_secret()),

        // The rest are the operator's.
        _ if own.is_some() => {
            return Err(Fault::Failed(
                "refused: only the operator may use this command".into(),
            ));
        }
        Operation::Settings => {
            let fingerprint = control.config.fingerprint();
            json!(fingerprint.map_err(|error| Fault::Failed(error.to_string()))?)
        }
        Operation::Status { item } => match named(item)? {
            Some(item) => json!(repository.item_report(item).await?),
            None => json!(control.report().await?),
        },
        Operation::Pause { item, paused: true } => json!(repository.pause(named(item)?).await?),
        Operation::Pause { item, paused: false } => json!(repository.resume(named(item)?).await?),
        Operation::Stop { item } => json!(repository.stop(repository.resolve(Some(&item), None)?).await?),
        Operation::Forget { item } => json!(repository.forget(repository.resolve(Some(&item), None)?).await?),
        Operation::Logs { item, follow } => {
            return Ok(Answer::Logs {
                item: named(item)?,
                follow,
            });
        }
        #[cfg(feature = "crash-requests")]
        Operation::Crash { actor } => json!(control.service.crash(actor).await?),
    };
    Ok(Answer::Value(value))
}

async fn logs(
    control: &Control,
    stream: &mut UnixStream,
    item: Option<ItemNumber>,
    follow: bool,
) -> io::Result<()> {
    let (recent, mut live) = control.activity.follow().await.map_err(io::Error::other)?;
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
