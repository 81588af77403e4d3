//! The files through which agents reach Braid: its sockets, and the link that puts `braid` on their PATH.
//!
//! Each can be deleted while Braid serves, by an operator who tidies up or by a cleaner of /tmp. Turns would
//! then run and be unable to publish anything, so they are made again.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use arc_swap::ArcSwap;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Notify;

use crate::config::Config;
use crate::home;

const CHECK_EVERY: Duration = Duration::from_secs(1);

/// It outlives its actor's restarts, so a client that connects during one waits in the backlog.
pub struct Socket {
    config: Arc<Config>,
    path: PathBuf,
    listener: ArcSwap<UnixListener>,
    replaced: Notify,
}

impl Socket {
    pub fn bind(config: Arc<Config>, path: PathBuf) -> Result<Self> {
        let listener = ArcSwap::from_pointee(listen(&config, &path)?);
        Ok(Self {
            config,
            path,
            listener,
            replaced: Notify::new(),
        })
    }

    pub async fn accept(&self) -> io::Result<UnixStream> {
        loop {
            let listener = self.listener.load_full();
            tokio::select! {
                accepted = listener.accept() => return accepted.map(|(stream, _)| stream),
                () = self.replaced.notified() => {}
            }
        }
    }

    /// A file that is there is left alone, since it may belong to a Braid that has taken over.
    pub fn restore(&self) -> Result<()> {
        if is_missing(&self.path) {
            self.listener.store(Arc::new(listen(&self.config, &self.path)?));
            self.replaced.notify_one();
            tracing::warn!(path = %self.path.display(), "the socket had been deleted, and is bound again");
        }
        Ok(())
    }
}

/// Calls `restore` every second, and never returns.
pub async fn keep_in_place(restore: impl Fn() -> Result<()>) {
    let mut last_problem = None;
    loop {
        tokio::time::sleep(CHECK_EVERY).await;
        let problem = restore().err().map(|error| format!("{error:#}"));
        if let Some(problem) = &problem
            && last_problem.as_ref() != Some(problem)
        {
            tracing::error!("agents cannot reach Braid: {problem}");
        }
        last_problem = problem;
    }
}

pub fn restore_link(config: &Config, exe: &Path) -> Result<()> {
    if is_missing(&config.braid_link()) {
        link_binary(config, exe)?;
        tracing::warn!("the agents' link to `braid` had been deleted, and is made again");
    }
    Ok(())
}

/// Makes the link through which agents run `exe`.
pub fn link_binary(config: &Config, exe: &Path) -> Result<()> {
    home::create_folder(&config.bin_dir())?;
    replace(&config.braid_link(), |path| std::os::unix::fs::symlink(exe, path))
}

fn listen(config: &Config, path: &Path) -> Result<UnixListener> {
    home::prepare_socket_dir(config)?;
    replace(path, |path| UnixListener::bind(path))
}

fn is_missing(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// Creates `path` in place of whatever an earlier Braid left there.
fn replace<T>(path: &Path, create: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
    let cleared = std::fs::remove_file(path).or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => Ok(()),
        _ => Err(error),
    });
    cleared
        .and_then(|()| create(path))
        .with_context(|| format!("cannot create {}", path.display()))
}
