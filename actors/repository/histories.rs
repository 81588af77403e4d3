//! Deletes the histories of sessions that will not be used again. Such a history holds Context as it was, and a
//! person may since have retracted some of it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::store::StoreHandle;
use crate::config::LiveConfig;
use crate::model::ids::GroupId;
use crate::runner::{ClosedSession, Runner};
use crate::store::{self, DiscardedHistory};

/// The time between looks for discarded sessions, in multiples of `runtime.retry_seconds`.
const SWEEP_INTERVAL: u32 = 15;

#[derive(Clone)]
pub struct Histories {
    pub config: LiveConfig,
    pub store: StoreHandle,
    pub runner: Arc<dyn Runner>,
}

impl Histories {
    pub async fn sweep(self) {
        let mut seen_before = HashSet::new();
        loop {
            tokio::time::sleep(self.config.get().runtime.retry_seconds.0 * SWEEP_INTERVAL).await;
            match self.store.read(|tx| tx.discarded_histories()).await {
                Ok(mut discarded) => {
                    // A session that was discarded a moment ago may still be closing, and writing its history.
                    let seen_now = discarded.iter().map(|history| history.session).collect();
                    discarded.retain(|history| seen_before.contains(&history.session));
                    seen_before = seen_now;
                    self.delete(&discarded).await;
                }
                Err(error) => tracing::warn!("cannot look for old sessions' histories yet: {error}"),
            }
        }
    }

    /// The group's sessions must have closed. A history that cannot be deleted now is left to the sweep.
    pub async fn delete_now(&self, group: GroupId) -> store::Result<()> {
        let mut discarded = self.store.read(|tx| tx.discarded_histories()).await?;
        discarded.retain(|history| history.group == group);
        self.delete(&discarded).await;
        Ok(())
    }

    async fn delete(&self, histories: &[DiscardedHistory]) {
        for name in self.config.get().providers.keys() {
            if let Err(error) = self.delete_with(name, histories).await {
                tracing::warn!(
                    provider = name,
                    "cannot delete old sessions' histories yet: {error}"
                );
            }
        }
    }

    async fn delete_with(&self, provider: &str, histories: &[DiscardedHistory]) -> anyhow::Result<()> {
        let is_providers = |history: &&DiscardedHistory| {
            self.config
                .get()
                .profile_named(&history.profile)
                .is_some_and(|profile| profile.provider == provider)
        };
        let mut by_machine: HashMap<_, Vec<_>> = HashMap::new();
        for history in histories.iter().filter(is_providers) {
            let closed = ClosedSession {
                id: history.session,
                provider_id: history.provider_id.clone(),
                remote: history.remote.clone(),
            };
            by_machine.entry(&history.remote).or_default().push(closed);
        }
        // A worker that is out of reach must not keep the other histories on disk.
        let delete = async |sessions: Vec<ClosedSession>| {
            self.runner.delete_histories(provider, &sessions).await?;
            for ClosedSession { id, .. } in sessions {
                self.store.write(move |tx| tx.history_deleted(id)).await?;
            }
            anyhow::Ok(())
        };
        let mut outcome = Ok(());
        for sessions in by_machine.into_values() {
            outcome = outcome.and(delete(sessions).await);
        }
        outcome
    }
}
