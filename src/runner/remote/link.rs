//! One worker's life, as Braid sees it: start it, serve it, and know for certain when it is gone.
//!
//! A worker is gone when it says so, or when its lease has run out. Braid cannot tell a dead worker from one that is
//! cut off, so how the transport exits decides nothing.

use std::sync::Arc;
use std::time::Duration;

use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::channels::{self, Tokens};
use super::kubernetes::Cluster;
use super::transport::Transport;
use super::{WorkerContext, lost};
use crate::config::Runner;
use crate::model::place::Place;
use crate::runner::Error;
use crate::runner::protocol::{Assignment, Call};
use crate::runner::streams::{self, Connection, Messages, Opener};
use crate::telemetry::LogLabel;

/// How long a worker has to take its worktree over, or to end its processes when asked.
const ANSWER_WAIT: Duration = Duration::from_secs(45);

/// Dropping it ends the worker.
pub struct Link {
    shared: Arc<Shared>,
    _ending: DropGuard,
}

/// What remains to be known of a worker when nobody uses it any longer.
#[derive(Clone)]
pub struct WorkerExit(Arc<Shared>);

#[derive(Default)]
struct Shared {
    started: watch::Sender<Option<Result<Opener, Error>>>,
    tokens: Arc<Tokens>,
    /// The worker is to end, or has been lost.
    ending: CancellationToken,
    /// No more will be heard of it.
    broken: CancellationToken,
    /// Its session vanished, so its pod is to be asked why.
    lost_its_session: CancellationToken,
    was_out_of_memory: CancellationToken,
    gone: CancellationToken,
}

struct Life {
    shared: Arc<Shared>,
    context: Arc<WorkerContext>,
    runner: Runner,
    place: Place,
}

impl Link {
    pub fn start(
        context: Arc<WorkerContext>,
        runner: Runner,
        place: Place,
        earlier: Option<WorkerExit>,
    ) -> Arc<Self> {
        let tokens = Arc::new(Tokens::new(context.fetch_token.clone()));
        let shared = Arc::new(Shared {
            tokens,
            ..Shared::default()
        });
        let life = Life {
            shared: shared.clone(),
            context,
            runner,
            place,
        };
        tokio::spawn(LogLabel::current().scope(life.run(earlier)));
        Arc::new(Self {
            _ending: shared.ending.clone().drop_guard(),
            shared,
        })
    }

    pub fn is_usable(&self) -> bool {
        !self.shared.ending.is_cancelled()
    }

    pub fn tokens(&self) -> &Tokens {
        &self.shared.tokens
    }

    pub fn exit(&self) -> WorkerExit {
        WorkerExit(self.shared.clone())
    }

    pub fn end_on_drop(&self) -> DropGuard {
        self.shared.ending.clone().drop_guard()
    }

    pub async fn broken(&self) {
        self.shared.broken.cancelled().await;
    }

    pub async fn call<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Error> {
        self.receive(&mut self.send(call).await?).await
    }

    /// Waits for the worker to start.
    pub async fn send(&self, call: &Call) -> Result<Messages, Error> {
        let mut started = self.shared.started.subscribe();
        let opener = started
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|started| started.clone());
        let opener = opener.unwrap_or_else(|| Err(lost(streams::broken())))?;
        self.unless_broken(send(&opener, call)).await
    }

    pub async fn receive<T: DeserializeOwned>(&self, stream: &mut Messages) -> Result<T, Error> {
        self.unless_broken(streams::receive(stream)).await
    }

    async fn unless_broken<T>(&self, work: impl Future<Output = std::io::Result<T>>) -> Result<T, Error> {
        let outcome = self.shared.broken.run_until_cancelled(work).await;
        outcome.unwrap_or_else(|| Err(streams::broken())).map_err(lost)
    }
}

impl WorkerExit {
    pub fn is_gone(&self) -> bool {
        self.0.gone.is_cancelled()
    }

    /// Returns once none of the worker's processes can be running.
    pub async fn end(&self) {
        self.0.ending.cancel();
        self.0.gone.cancelled().await;
    }

    /// The same after its session has vanished. Returns whether that was for lack of memory.
    pub async fn end_after_loss(&self) -> bool {
        self.0.lost_its_session.cancel();
        self.end().await;
        self.0.was_out_of_memory.is_cancelled()
    }
}

impl Life {
    async fn run(self, earlier: Option<WorkerExit>) {
        let Shared {
            started,
            ending,
            broken,
            gone,
            ..
        } = &*self.shared;
        let _gone = gone.clone().drop_guard();
        if let Some(earlier) = earlier {
            earlier.end().await;
        }
        let cluster = Cluster::of(&self.runner, &self.context);
        let start = Transport::start(&self.context.host, &self.runner, cluster.as_ref(), &self.place);
        let outcome = match ending.run_until_cancelled(start).await {
            Some(Ok((transport, connection))) => self.serve(transport, connection).await,
            Some(Err(error)) => Err(error),
            None => Ok(()),
        };
        ending.cancel();
        broken.cancel();
        let may_still_start = outcome.as_ref().is_err_and(super::kubernetes::is_still_starting);
        started.send_replace(Some(Err(outcome
            .err()
            .unwrap_or_else(|| lost(streams::broken())))));
        if let Some(cluster) = cluster.filter(|_| !may_still_start) {
            self.delete_pod(&cluster).await;
        }
    }

    /// Returns once the worker is gone, and fails if it never began.
    async fn serve(&self, transport: Transport, mut connection: Connection) -> Result<(), Error> {
        let (shared, lease) = (&self.shared, self.runner.heartbeat_seconds.0);
        let heard_at = watch::Sender::new(Instant::now());
        let opener = connection.opener.clone();
        let was_orderly = tokio::select! {
            outcome = self.begin_and_end(&opener) => outcome?,
            () = channels::serve(&mut connection.incoming, &self.context, &shared.tokens, &heard_at) => false,
            () = silence(&heard_at, lease) => false,
        };
        shared.ending.cancel();
        shared.broken.cancel();
        drop(connection);
        if was_orderly {
            transport.finish().await;
            return Ok(());
        }
        let last_words = transport.kill().await;
        if shared.started.borrow().is_none() {
            return Err(Error::runner("its worker did not start", last_words));
        }
        let (runner, worktree) = (self.place.runner.as_deref(), self.place.path.display());
        tracing::warn!(runner, %worktree, "lost a worker, and waits for its lease to run out: {last_words}");
        let heard_at = *heard_at.borrow();
        sleep_until(heard_at + lease + lease / 2).await;
        Ok(())
    }

    /// Returns whether the worker said that its processes are gone.
    async fn begin_and_end(&self, opener: &Opener) -> Result<bool, Error> {
        let assignment = Assignment {
            place: self.place.clone(),
            clone_url: self.context.clone_url.clone(),
            fetch_token: self.context.fetch_token.expose_secret().to_owned(),
            heartbeat: self.runner.heartbeat_seconds.0,
            is_in_pod: self.runner.kind == crate::config::RunnerKind::Kubernetes,
        };
        let Some(begun) = ask::<Result<(), Error>>(opener, &Call::Begin(assignment)).await else {
            return Ok(false);
        };
        begun?;
        self.shared.started.send_replace(Some(Ok(opener.clone())));
        self.shared.ending.cancelled().await;
        Ok(ask::<()>(opener, &Call::End).await.is_some())
    }

    async fn delete_pod(&self, cluster: &Cluster) {
        if self.shared.lost_its_session.is_cancelled() && cluster.was_out_of_memory(&self.place).await {
            self.shared.was_out_of_memory.cancel();
        }
        if let Err(error) = cluster.delete_pod(&self.place).await {
            tracing::warn!("cannot delete a pod, which the next turn or start will: {error}");
        }
    }
}

async fn send(opener: &Opener, call: &Call) -> std::io::Result<Messages> {
    let mut stream = streams::messages(opener.open().await?);
    streams::send(&mut stream, call).await?;
    Ok(stream)
}

/// `None` if no answer comes. The transport's last words then say why.
async fn ask<T: DeserializeOwned>(opener: &Opener, call: &Call) -> Option<T> {
    let asking = async { streams::receive(&mut send(opener, call).await?).await };
    timeout(ANSWER_WAIT, asking).await.ok()?.ok()
}

async fn silence(heard_at: &watch::Sender<Instant>, lease: Duration) {
    let mut beats = heard_at.subscribe();
    while timeout(lease, beats.changed()).await.is_ok() {}
}
