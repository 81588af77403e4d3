//! Finding out who is trusted: the list of collaborators, and look-ups of the strangers who send hints.

use std::time::Duration;

use crate::actors::links::Links;
use crate::github::ErrorKind;
use crate::github::budget::Priority;
use crate::model::snapshot::Role;
use crate::model::time::Time;
use crate::store::{self, SenderCheck};

/// The collaborators are listed again after this long for each page that they fill, so the hourly cost is fixed.
const LISTING_LASTS: Duration = Duration::from_secs(300);
const PAGE: usize = 100;

/// Lets collaborators' hints pass the strangers' ones, however many of those wait.
pub async fn list_collaborators(links: &Links) -> anyhow::Result<()> {
    let trust = &links.config.trust;
    let collaborators = links
        .github
        .client()
        .collaborators(trust.content.min(trust.mention))
        .await?;
    let pages = collaborators.as_ref().map_or(0, Vec::len) / PAGE + 1;
    let lasts = LISTING_LASTS * pages as u32;
    Ok(links
        .store
        .write(move |tx| tx.note_collaborators(collaborators.as_deref(), lasts))
        .await?)
}

/// Looks up one stranger, when the spare share of the budget allows.
pub async fn check_sender(links: &Links, check: SenderCheck) -> store::Result<()> {
    let client = links.github.client().with_priority(Priority::Spare);
    let role = match client.role(&check.sender, Time::now()).await {
        Ok(role) => role,
        // Asking again would get the same answer, and hold up every other stranger.
        Err(error) if error.kind() == ErrorKind::Refused => {
            tracing::warn!(
                login = check.sender.login,
                "GitHub will not tell a role, so none counts: {error}"
            );
            Role::None
        }
        Err(error) => {
            tracing::warn!(
                login = check.sender.login,
                "cannot look up a role, and will try again: {error}"
            );
            tokio::time::sleep(links.config.runtime.retry_seconds.0 * 5).await;
            return Ok(());
        }
    };
    links
        .store
        .write(move |tx| tx.finish_sender_check(&check, role))
        .await
}
