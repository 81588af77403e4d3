//! Takes what people have taken back off the group's disk: out of its notes, and with its sessions' histories.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use ractor::ActorId;

use super::session::Session;
use super::{Message, Needs, State};
use crate::actors::kit::tasks::Task;
use crate::actors::repository::producer::Freshness;
use crate::forgetting::{Cleaning, CleaningScope, Lost};
use crate::model::ids::GroupId;
use crate::runner::CleaningRequest;
use crate::store;

/// How long a cleaning waits for GitHub to say which text still stands.
const READ_WAIT: Duration = Duration::from_secs(10);

impl State {
    pub(super) fn start_cleaning(&mut self, cleaning: Cleaning) {
        // A turn that was being prepared has a Context from before.
        self.drop_task();
        self.prepared = None;
        self.rereads = 0;
        let (needs, id) = (self.needs.clone(), self.id);
        let session = self.session.as_ref().and_then(Session::actor_id);
        let cleaned = async move { Message::Cleaned(clean(&needs, id, cleaning, session).await) };
        self.cleaning = Some(Task::report(&self.myself, cleaned));
    }
}

/// Records how it went. `session` is the group's idle session, if it may keep one.
async fn clean(
    needs: &Needs,
    id: GroupId,
    cleaning: Cleaning,
    session: Option<ActorId>,
) -> store::Result<()> {
    let lost = lost(needs, id).await?;
    let mut remnants = BTreeSet::new();
    let mut failure = None;
    for place in needs.store.read(move |tx| tx.worktrees_of(id)).await? {
        let request = CleaningRequest {
            scope: cleaning.scope,
            lost: lost.clone(),
        };
        match needs.workspaces.clean(place, request, session).await {
            Ok(Ok(found)) => remnants.extend(found),
            Ok(Err(error)) => failure = Some(error.to_string()),
            Err(unreachable) => failure = Some(unreachable.to_string()),
        }
    }
    if cleaning.scope != CleaningScope::SearchOnly {
        needs.histories.delete_now(id).await?;
    }
    let Some(detail) = failure else {
        return needs
            .store
            .write(move |tx| tx.cleaning_done(id, cleaning, &remnants))
            .await;
    };
    tracing::warn!(item = %id.item, "cannot clean a worktree, and will try again: {detail}");
    needs.store.write(move |tx| tx.cleaning_failed(id, detail)).await
}

/// If the item cannot be read, nothing counts as standing: a line too many leaves the notes, and never one too few.
async fn lost(needs: &Needs, id: GroupId) -> store::Result<Arc<Lost>> {
    let read = needs.producer.read(id.item, Freshness::New);
    if let Ok(Ok(observed)) = tokio::time::timeout(READ_WAIT, read).await {
        return Ok(observed.observation.review.lost.clone());
    }
    let recorded = needs
        .store
        .read(move |tx| tx.retractions_reaching(&[id.item]))
        .await?;
    let retractions = recorded.iter().map(|recorded| &recorded.retraction);
    Ok(Arc::new(Lost::new(needs.fingerprinter, retractions)))
}
