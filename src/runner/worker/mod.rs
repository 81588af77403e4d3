//! `braid worker`: the local runner, for one worktree, behind standard input and output.
//!
//! It holds a lease. Each heartbeat that Braid answers extends the lease, counted from when that heartbeat was *sent*,
//! so a slow network can only shorten it. When the lease ends, so does every process that the worker started.

mod calls;
mod folder;
mod pod;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, UnixListener};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use self::calls::Worker;
pub use self::pod::hold_pod;
use super::Error;
use super::protocol::{self, Assignment, Call, Channel};
use super::streams::{self, Connection, Messages, Opener};
use crate::http;

const BEATS_PER_LEASE: u32 = 5;
const FIRST_CALL_WAIT: Duration = Duration::from_secs(30);
/// The time for a last answer to reach Braid, which then closes the stream.
const LAST_ANSWER_WAIT: Duration = Duration::from_secs(5);

/// Where the agent's commands connect.
struct Listeners {
    socket: UnixListener,
    /// For the strict sandbox, which has a network of its own.
    git_socket: UnixListener,
    git_port: TcpListener,
}

pub async fn run() -> Result<()> {
    let mut stdout = tokio::io::stdout();
    stdout.write_all(protocol::greeting().as_bytes()).await?;
    stdout.flush().await?;
    let mut connection = Connection::new(tokio::io::join(tokio::io::stdin(), stdout), yamux::Mode::Server);
    let first = timeout(FIRST_CALL_WAIT, next_call(&mut connection)).await;
    let Ok(Some((Call::Begin(assignment), mut stream))) = first else {
        bail!("Braid did not call: this command is for a runner, which starts it by itself");
    };
    let opener = connection.opener.clone();
    let mut lease = std::pin::pin!(keep_lease(&opener, &assignment));
    let begun = tokio::select! {
        begun = Worker::begin(assignment.clone()) => begun,
        Err(error) = &mut lease => return Err(error),
    };
    let outcome = begun
        .as_ref()
        .map(drop)
        .map_err(|error| Error::runner("its folder cannot be used", error));
    streams::send(&mut stream, &outcome).await?;
    let mut last_call = None;
    if let Ok((worker, listeners)) = begun {
        let worker = Arc::new(worker);
        let ending = tokio::select! {
            last = serve_calls(&worker, &mut connection) => last,
            Err(error) = &mut lease => Err(error),
            never = listeners.forward(&opener) => match never {},
        };
        if ending.is_ok() {
            worker.let_program_save().await;
        }
        worker.end().await;
        last_call = Some(ending?);
    }
    if let Some(stream) = &mut last_call {
        streams::send(stream, &()).await?;
    }
    timeout(LAST_ANSWER_WAIT, connection.incoming.recv()).await.ok();
    Ok(())
}

/// Returns the stream of [`Call::End`].
async fn serve_calls(worker: &Arc<Worker>, connection: &mut Connection) -> Result<Messages> {
    let mut calls = JoinSet::new();
    loop {
        let stream = tokio::select! {
            stream = connection.incoming.recv() => stream.context("Braid has gone")?,
            Some(done) = calls.join_next() => match done? {
                Ok(Some(last)) => return Ok(last),
                // Braid hears of a broken stream by itself.
                Ok(None) | Err(_) => continue,
            },
        };
        let (worker, mut stream) = (worker.clone(), streams::messages(stream));
        calls.spawn(async move {
            match streams::receive(&mut stream).await? {
                Call::End => io::Result::Ok(Some(stream)),
                call => worker.answer(call, stream).await.map(|()| None),
            }
        });
    }
}

async fn next_call(connection: &mut Connection) -> Option<(Call, Messages)> {
    let mut stream = streams::messages(connection.incoming.recv().await?);
    Some((streams::receive(&mut stream).await.ok()?, stream))
}

async fn keep_lease(opener: &Opener, assignment: &Assignment) -> Result<Infallible> {
    let mut holder = if assignment.is_in_pod {
        Some(pod::Holder::connect().await?)
    } else {
        None
    };
    let mut ends_at = Instant::now() + assignment.heartbeat;
    let mut stream = opener.open().await?;
    stream.write_u8(Channel::Heartbeat as u8).await?;
    loop {
        let sent_at = Instant::now();
        let beat = async {
            stream.write_u8(0).await?;
            stream.read_u8().await
        };
        timeout_at(ends_at, beat)
            .await
            .context("Braid's heartbeat has stopped")?
            .context("Braid has gone")?;
        ends_at = sent_at + assignment.heartbeat;
        if let Some(holder) = &mut holder {
            holder.extend(ends_at).await?;
        }
        sleep(assignment.heartbeat / BEATS_PER_LEASE).await;
    }
}

impl Listeners {
    async fn forward(&self, opener: &Opener) -> Infallible {
        let forwarding = (
            http::each_connection(
                || self.socket.accept(),
                |(client, _)| forward(opener.clone(), Channel::Socket, client),
            ),
            http::each_connection(
                || self.git_socket.accept(),
                |(client, _)| forward(opener.clone(), Channel::Git, client),
            ),
            http::each_connection(
                || self.git_port.accept(),
                |(client, _)| forward(opener.clone(), Channel::Git, client),
            ),
        );
        tokio::join!(forwarding.0, forwarding.1, forwarding.2).0
    }
}

async fn forward(opener: Opener, channel: Channel, mut client: impl AsyncRead + AsyncWrite + Unpin) {
    let forwarded = async {
        let mut stream = opener.open().await?;
        stream.write_u8(channel as u8).await?;
        tokio::io::copy_bidirectional(&mut client, &mut stream).await
    };
    if let Err(error) = forwarded.await {
        tracing::debug!(%error, "a connection to Braid ended early");
    }
}
