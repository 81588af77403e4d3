//! Keeps one Codex started in its sandbox, since starting takes longer than all else between a mention and the model.
//!
//! A spare has no worktree, no text, no session token and no network. It serves one new session, and another starts.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::{Given, Site, Starter};
use crate::agent_session::ProviderError;
use crate::provider::codex::Codex;

/// The next spare waits this long, so as not to slow the session that has just opened.
const PAUSE: Duration = Duration::from_millis(500);

pub struct Spare {
    pub codex: Codex,
    pub site: Site,
    given: Given,
}

pub struct Spares {
    ready: watch::Sender<Option<Spare>>,
    wanted: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

impl Spares {
    pub fn keep(starter: Arc<Starter>) -> Self {
        let (ready, wanted) = (watch::Sender::new(None), Arc::new(Notify::new()));
        let task = tokio::spawn(replenish(starter, ready.clone(), wanted.clone()));
        Self {
            ready,
            wanted,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// Never waits. A spare that started with other settings, or another login, is ended instead.
    pub fn take(&self, given: &Given) -> Option<Spare> {
        let spare = self.ready.send_replace(None);
        self.wanted.notify_one();
        spare.filter(|spare| spare.given == *given)
    }
}

async fn replenish(starter: Arc<Starter>, ready: watch::Sender<Option<Spare>>, wanted: Arc<Notify>) {
    let mut has_failed = false;
    loop {
        if ready.borrow().is_none() {
            match start(&starter).await {
                Ok(spare) => {
                    ready.send_replace(Some(spare));
                    tracing::debug!("a spare agent program is ready");
                }
                Err(error) if has_failed => tracing::debug!("there is still no spare agent program: {error}"),
                Err(error) => {
                    has_failed = true;
                    tracing::info!("there is no spare agent program, so sessions open more slowly: {error}");
                }
            }
        }
        wanted.notified().await;
        tokio::time::sleep(PAUSE).await;
    }
}

async fn start(starter: &Starter) -> Result<Spare, ProviderError> {
    let given = starter.given().await?;
    let (launcher, site) = starter.build_spare(&given)?;
    let codex = Codex::connect(launcher).await?;
    Ok(Spare { codex, site, given })
}
