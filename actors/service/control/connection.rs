//! One connection to the socket: a request line in, and answer lines out.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ractor::ActorRef;
use serde::Serialize;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::operations::{Answer, perform};
use super::{Control, Message};
use crate::actors::kit::tasks::{Task, Tasks};
use crate::http::STALL;
use crate::model::ids::ItemNumber;
use crate::socket::{self, Fault};
use crate::status::LogLine;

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
        Ok(Answer::Stopping) => {
            let sent = send(&mut stream, Ok(std::process::id())).await;
            control.service.stop();
            return sent;
        }
        Ok(Answer::Value(value)) => Ok(value),
        Err(fault) => Err(fault),
    };
    send(&mut stream, answer).await
}

async fn logs(
    control: &Control,
    stream: &mut UnixStream,
    item: Option<(String, ItemNumber)>,
    follow: bool,
) -> io::Result<()> {
    let (recent, mut live) = control.activity.follow().await.map_err(io::Error::other)?;
    let wanted = |line: &LogLine| {
        item.as_ref()
            .is_none_or(|(repository, item)| line.repository == *repository && line.item == *item)
    };
    for line in recent.iter().filter(|line| wanted(line)) {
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
            Ok(line) if wanted(&line) => send(stream, Ok(line)).await?,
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
    socket::send(stream, &answer).await
}
