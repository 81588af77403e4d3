//! The first process of a pod. When it exits, the kernel ends all the others, and none of them can stop it.
//!
//! So even an agent that suspends its worker cannot outlive the lease.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, timeout};

const SOCKET: &str = "/tmp/braid-pod.sock";
/// A pod in which no worker starts ends after this long.
const WORKER_WAIT: Duration = Duration::from_secs(120);
/// It covers the worker's own clean ending.
const GRACE: Duration = Duration::from_millis(300);

/// The worker's way to the first process.
pub struct Holder(UnixStream);

impl Holder {
    pub async fn connect() -> Result<Self> {
        use backon::Retryable;
        // The pod counts as running a moment before its first process listens.
        let waits = backon::ConstantBuilder::new()
            .with_delay(Duration::from_millis(20))
            .with_max_times(250);
        let connected = (|| UnixStream::connect(SOCKET)).retry(waits).await;
        Ok(Self(connected.context(
            "the pod's first process is not `braid worker --hold`, or it has had its worker",
        )?))
    }

    pub async fn extend(&mut self, until: Instant) -> io::Result<()> {
        let left = until.saturating_duration_since(Instant::now());
        self.0.write_u64(left.as_millis() as u64).await
    }
}

/// The body of `braid worker --hold`.
pub async fn hold_pod() -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut child_ended = signal(SignalKind::child())?;
    let reap_orphans = async {
        while child_ended.recv().await.is_some() {
            while waitpid(None, Some(WaitPidFlag::WNOHANG))
                .is_ok_and(|status| status != WaitStatus::StillAlive)
            {}
        }
    };
    tokio::select! {
        outcome = follow_lease() => outcome,
        _ = terminate.recv() => Ok(()),
        () = reap_orphans => Ok(()),
    }
}

async fn follow_lease() -> Result<()> {
    let listener = UnixListener::bind(SOCKET).context("cannot listen in /tmp")?;
    let (mut worker, _) = timeout(WORKER_WAIT, listener.accept())
        .await
        .context("no worker came")??;
    drop(listener);
    let mut left = WORKER_WAIT;
    while let Ok(Ok(milliseconds)) = timeout(left + GRACE, worker.read_u64()).await {
        left = Duration::from_millis(milliseconds);
    }
    Ok(())
}
