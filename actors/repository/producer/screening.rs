//! Looks up the strangers who send hints, to find out whether they are trusted after all.

use super::Producer;
use crate::github::ErrorKind;
use crate::github::budget::Priority;
use crate::model::snapshot::Role;
use crate::model::time::Time;
use crate::store::{self, SenderCheck};

/// Looks up one stranger, when the spare share of the budget allows.
pub async fn check_sender(producer: &Producer, check: SenderCheck) -> store::Result<()> {
    let client = producer.github.with_priority(Priority::Spare);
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
            tokio::time::sleep(producer.config.get().runtime.retry_seconds.0 * 5).await;
            return Ok(());
        }
    };
    producer
        .store
        .write(move |tx| tx.finish_sender_check(&check, role))
        .await
}
