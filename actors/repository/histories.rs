//! Deletes the histories of sessions that will not be used again. Such a history holds Context as it was, and a
//! person may since have retracted some of it.

use std::collections::HashSet;

use super::workspaces::Workspaces;
use crate::model::ids::SessionId;

/// The time between looks for discarded sessions, in multiples of `runtime.retry_seconds`.
const SWEEP_INTERVAL: u32 = 15;

pub async fn sweep(workspaces: Workspaces) {
    let mut seen_before = HashSet::new();
    loop {
        tokio::time::sleep(workspaces.config.runtime.retry_seconds.0 * SWEEP_INTERVAL).await;
        for name in workspaces.config.providers.keys() {
            if let Err(error) = delete_histories(&workspaces, name, &mut seen_before).await {
                tracing::warn!(
                    provider = name,
                    "cannot delete old sessions' histories yet: {error}"
                );
            }
        }
    }
}

/// A session that was discarded a moment ago may still be closing, and writing its history. So it is only noted in
/// `seen_before`, and deleted by the next call.
async fn delete_histories(
    workspaces: &Workspaces,
    name: &str,
    seen_before: &mut HashSet<SessionId>,
) -> anyhow::Result<()> {
    let mut sessions = Vec::new();
    let mut provider_ids = Vec::new();
    for history in workspaces.store.read(|tx| tx.discarded_histories()).await? {
        let profile = workspaces.config.profile_named(&history.profile);
        if profile.is_none_or(|profile| profile.provider != name) {
            continue;
        }
        let is_new = seen_before.insert(history.session);
        if !is_new {
            sessions.push(history.session);
            provider_ids.push(history.provider_id);
        }
    }
    if sessions.is_empty() {
        return Ok(());
    }
    workspaces.runner.delete_histories(name, &provider_ids).await?;
    for session in sessions {
        workspaces
            .store
            .write(move |tx| tx.history_deleted(session))
            .await?;
        seen_before.remove(&session);
    }
    Ok(())
}
