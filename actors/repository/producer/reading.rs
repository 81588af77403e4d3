//! One read of one item: fetch it, look up who is who, judge it, and commit what changed.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use tracing::Instrument;

use super::Producer;
use crate::actors::kit::address::Unreachable;
use crate::context::trust::Policy;
use crate::context::visible;
use crate::events::schedule::ReadPriority;
use crate::events::{self, Evidence, Observation};
use crate::forgetting::Fingerprinter;
use crate::github::budget::Priority;
use crate::github::{self, Client, ErrorKind, Presence};
use crate::model::ids::{GroupId, ItemNumber};
use crate::model::snapshot::{Roles, Snapshot};
use crate::model::time::Time;
use crate::store::{self, Hinted, Observed, PriorState};
use crate::telemetry::{METRIC, TraceParent};

/// How long a role is believed, for text. A mention's role is always asked afresh.
pub const ROLE_LIFE: Duration = Duration::from_secs(300);
/// An item that GitHub does not find, and does not call deleted, is gone after this many times `list_lag_seconds`.
const LAGS_UNTIL_GONE: u32 = 3;
const FIRST_WAIT_FOR_MISSING: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    GitHub(#[from] github::Error),
    #[error(transparent)]
    Store(Arc<store::Error>),
    #[error(transparent)]
    Unreachable(#[from] Unreachable),
    #[error("Braid could not make sense of the item; its log has the error")]
    Panicked,
}

/// A snapshot with all that is needed to judge it.
pub struct Case {
    pub policy: Policy,
    pub snapshot: Arc<Snapshot>,
    pub prior: PriorState,
    pub roles: Roles,
    pub head_maker: Option<GroupId>,
    pub fingerprinter: Fingerprinter,
}

pub(super) async fn read(
    producer: &Producer,
    item: ItemNumber,
    priority: ReadPriority,
) -> Result<Observed, ReadError> {
    let hinted = producer.store.read(move |tx| tx.hinted(item)).await?;
    let span = tracing::info_span!(parent: None, "read", %item);
    if let Some(trace) = &hinted.trace {
        trace.adopt(&span);
    }
    let read = catch_panic(observe(producer, item, priority, &hinted))
        .instrument(span)
        .await;
    tracing::event!(target: METRIC, tracing::Level::INFO,  monotonic_counter.braid.reads = 1_u64, ok = read.is_ok());
    match &read {
        Err(error) if error.is_gone() => {
            tracing::info!(%item, "the item is gone: {error}");
            if hinted.should_exist {
                producer.store.write(move |tx| tx.item_gone(item)).await?;
            }
        }
        Err(error @ (ReadError::GitHub(_) | ReadError::Panicked)) => {
            tracing::warn!(%item, "cannot read the item, and will try again: {error}");
            let why = error.public();
            producer.store.write(move |tx| tx.read_failed(item, &why)).await?;
        }
        _ => {}
    }
    read
}

/// A panic counts as a failed read of this one item. Left to kill the Producer, it would meet the successor too,
/// which finds the same hint, until the instance stopped.
async fn catch_panic<T>(read: impl Future<Output = Result<T, ReadError>>) -> Result<T, ReadError> {
    AssertUnwindSafe(read)
        .catch_unwind()
        .await
        .unwrap_or(Err(ReadError::Panicked))
}

async fn observe(
    producer: &Producer,
    item: ItemNumber,
    priority: ReadPriority,
    hinted: &Hinted,
) -> Result<Observed, ReadError> {
    let is_routine = priority == ReadPriority::Background && hinted.arrivals == 0;
    let (item_priority, role_priority) = match priority {
        ReadPriority::Urgent => (Priority::Urgent, Priority::Urgent),
        ReadPriority::Background if is_routine => (Priority::Background, Priority::Background),
        // It may find a retraction, which must not wait because a flood's polls have spent half of REST's budget.
        ReadPriority::Background => (Priority::Background, Priority::Urgent),
        ReadPriority::Spare => (Priority::Spare, Priority::Spare),
    };
    let client = producer.github.with_priority(item_priority);
    let role_client = client.with_priority(role_priority);
    // A routine look at an idle item must cost the same however many people have written on it.
    let role_life = if is_routine { Duration::MAX } else { ROLE_LIFE };
    let pulls = producer.store.read(move |tx| tx.pulls_near(item)).await?;
    loop {
        // The sender's role will be needed, so it is asked for alongside. If that fails, it is asked for again below.
        let asked_at = Time::now();
        let (fetched, _) = tokio::join!(
            fetch(producer, &client, item, &pulls, hinted),
            role_client.roles(hinted.sender.clone(), asked_at)
        );
        let (snapshot, began_at) = fetched?;
        let recalled = snapshot.clone();
        let prior = producer
            .store
            .read(move |tx| tx.prior_state(&recalled, began_at))
            .await?;

        let me = client.viewer().unwrap_or_else(|| producer.identity.me.clone());
        let policy = prior.policy(&producer.config.get(), &me, &snapshot.item);
        let accounts = events::accounts(&snapshot, &prior.insiders);
        let mut requesters = events::requesters(&policy, &snapshot, &prior.ledger);
        requesters.retain(|requester| accounts.contains(requester));
        let others: Vec<_> = accounts
            .into_iter()
            .filter(|account| !requesters.contains(account))
            .collect();
        let others = role_client.roles(others, asked_at - role_life);
        let (mut roles, fresh) = tokio::try_join!(others, role_client.roles(requesters, asked_at))?;
        roles.extend(fresh);

        let revision = prior.revision;
        let head_maker = head_maker(producer, &snapshot, &prior).await;
        let case = Case {
            policy,
            snapshot: snapshot.clone(),
            prior,
            roles: roles.clone(),
            head_maker,
            fingerprinter: producer.fingerprinter,
        };
        let parsed = producer.parsed.clone();
        let judged = tokio::task::spawn_blocking(move || case.judge(&parsed)).await;
        let observation = Arc::new(judged.map_err(|_| ReadError::Panicked)?);

        let observed = Observed {
            snapshot,
            observation,
            revision,
            began_at,
            ended_at: Time::now(),
        };
        let (committed, hinted, trace) = (observed.clone(), hinted.clone(), TraceParent::current());
        let commit = producer.store.write(move |tx| {
            for (account, role) in &roles {
                tx.note_role(account, *role)?;
            }
            tx.observe(&committed, &hinted, trace.as_ref())
        });
        if let Some(revision) = commit.await? {
            producer.snapshots.item_read(item, &observed.snapshot);
            producer.titles.item_read(&observed.snapshot.item);
            return Ok(Observed { revision, ..observed });
        }
    }
}

/// The item, and when its read began. GitHub can fail to find an item that exists, a new one above all. So one that
/// Braid has heard of is gone only if GitHub says that it was removed, or keeps failing to find it.
async fn fetch(
    producer: &Producer,
    client: &Client,
    item: ItemNumber,
    pulls: &[ItemNumber],
    hinted: &Hinted,
) -> github::Result<(Arc<Snapshot>, Time)> {
    let patience = producer.config.get().github.list_lag_seconds.0 * LAGS_UNTIL_GONE;
    let mut first_missed_at = None;
    loop {
        let began_at = Time::now();
        let missing = match client.read_with_pulls(item, pulls).await {
            Err(error) if error.kind() == ErrorKind::Gone && hinted.should_exist => error,
            read => return read.map(|snapshot| (Arc::new(snapshot), began_at)),
        };
        let missing_for = first_missed_at.get_or_insert_with(Instant::now).elapsed();
        match client.presence(item).await? {
            Presence::Removed => return Err(missing),
            _ if missing_for < patience => {}
            Presence::NotFound => return Err(missing),
            Presence::Present => {
                let message = format!("GitHub has #{item}, but its GraphQL API does not find it");
                return Err(github::Error::new(ErrorKind::Transient, message));
            }
        }
        let wait = missing_for
            .max(FIRST_WAIT_FOR_MISSING)
            .min(patience - missing_for);
        tokio::time::sleep(wait).await;
    }
}

/// The group that made a new head. If git cannot say, the head is taken for someone else's, which wakes the agent.
async fn head_maker(producer: &Producer, snapshot: &Snapshot, prior: &PriorState) -> Option<GroupId> {
    let head = &snapshot.item.pull.as_ref()?.head.commit;
    if prior.ledger.head.as_ref() == Some(head) {
        return None;
    }
    match producer.runner.made(prior.worktree.as_ref()?, head).await {
        Ok(true) => Some(GroupId::main(snapshot.item.number)),
        Ok(false) => None,
        Err(error) => {
            tracing::warn!("cannot tell who made a commit: {error}");
            None
        }
    }
}

impl Case {
    /// Parsing can take seconds, so this belongs on a blocking thread.
    pub fn judge(&self, cache: &visible::Cache) -> Observation {
        events::observe(&Evidence {
            policy: &self.policy,
            snapshot: &self.snapshot,
            roles: &self.roles,
            ledger: &self.prior.ledger,
            past_writes: &self.prior.past_writes,
            inherited: &self.prior.inherited,
            dismissed: &self.prior.dismissed,
            head_maker: self.head_maker,
            memory: &self.prior.memory,
            fingerprinter: &self.fingerprinter,
            cache,
        })
    }
}

impl ReadError {
    /// Fit for a status comment.
    pub fn public(&self) -> String {
        match self {
            Self::Store(_) => "Braid's database failed".into(),
            other => other.to_string(),
        }
    }

    pub fn is_gone(&self) -> bool {
        matches!(self, Self::GitHub(error) if error.kind() == ErrorKind::Gone)
    }
}

impl From<store::Error> for ReadError {
    fn from(error: store::Error) -> Self {
        Self::Store(Arc::new(error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_anywhere_in_a_read_is_a_failure_of_that_read() {
        let read = catch_panic::<()>(async {
            tokio::task::yield_now().await;
            panic!("a fault in Braid");
        });
        assert!(matches!(read.await, Err(ReadError::Panicked)));
    }
}
