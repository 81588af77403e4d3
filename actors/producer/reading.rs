//! One read of one item: fetch it, look up who is who, judge it, and commit what changed.

use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

use crate::actors::address::Unreachable;
use crate::actors::links::Links;
use crate::context::snapshot::{Account, Roles, Snapshot};
use crate::context::trust::Policy;
use crate::context::visible;
use crate::events::{self, Evidence, Observation};
use crate::github::{self, Client, ErrorKind};
use crate::ids::ItemNumber;
use crate::store::{self, Observed, Recollection};
use crate::telemetry::{METRIC, TraceParent};
use crate::time::Time;

/// How long a role is believed, for text. A mention's role is always asked afresh.
const ROLE_LIFE: Duration = Duration::from_secs(300);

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
    pub recollection: Recollection,
    pub roles: Roles,
    pub made_head: bool,
}

pub(super) async fn read(links: &Links, item: ItemNumber, urgent: bool) -> Result<Observed, ReadError> {
    let (arrivals, sender, trace) = links.store.read(move |tx| tx.hinted(item)).await?;
    let span = tracing::info_span!(parent: None, "read", %item);
    trace.inspect(|trace| trace.adopt(&span));
    let client = if urgent { links.github.client() } else { links.github.client().background() };
    // A routine look at an idle item must cost the same however many people have written on it.
    let role_life = if urgent || arrivals > 0 { ROLE_LIFE } else { Duration::MAX };

    let read = observe(links, &client, item, arrivals, sender, role_life).instrument(span).await;
    tracing::event!(target: METRIC, tracing::Level::INFO,  monotonic_counter.braid.reads = 1_u64, ok = read.is_ok());
    match &read {
        Err(ReadError::GitHub(error)) if error.kind() == ErrorKind::Gone => {
            tracing::info!(%item, "the item is gone: {error}");
            links.store.write(move |tx| tx.item_gone(item)).await?;
        }
        Err(error @ (ReadError::GitHub(_) | ReadError::Panicked)) => {
            tracing::warn!(%item, "cannot read the item, and will try again: {error}");
            let why = error.public();
            links.store.write(move |tx| tx.read_failed(item, &why)).await?;
        }
        _ => {}
    }
    read
}

async fn observe(
    links: &Links,
    client: &Client,
    item: ItemNumber,
    arrivals: u32,
    sender: Option<Account>,
    role_life: Duration,
) -> Result<Observed, ReadError> {
    loop {
        let began_at = Time::now();
        // The sender's role will be needed, so it is asked for alongside. If that fails, it is asked for again below.
        let (snapshot, _) = tokio::join!(client.read(item), client.roles(sender.clone(), began_at));
        let snapshot = Arc::new(snapshot?);
        let recalled = snapshot.clone();
        let recollection = links.store.read(move |tx| tx.recall(&recalled, began_at)).await?;

        let me = client.viewer().unwrap_or_else(|| links.identity.me.clone());
        let policy = Policy::new(&links.config, &me, &recollection.accounts, snapshot.item.kind());
        let fresh = client.roles(events::summoners(&policy, &snapshot, &recollection.ledger), began_at);
        let (fresh, mut roles) =
            tokio::try_join!(fresh, client.roles(events::accounts(&snapshot), began_at - role_life))?;
        roles.extend(fresh);
        let (revision, made_head) = (recollection.revision, made_head(links, &snapshot, &recollection).await);
        let (case, shared) =
            (Case { policy, snapshot: snapshot.clone(), recollection, roles, made_head }, links.clone());
        let judged = tokio::task::spawn_blocking(move || case.judge(&shared.visible)).await;
        let observation = Arc::new(judged.map_err(|_| ReadError::Panicked)?);

        let observed = Observed { snapshot, observation, revision, began_at, ended_at: Time::now() };
        let (committed, trace) = (observed.clone(), TraceParent::current());
        if let Some(revision) =
            links.store.write(move |tx| tx.observe(&committed, arrivals, trace.as_ref())).await?
        {
            // A steer may tell the running turn of anything in this read. It fails if no turn runs, as it should.
            links.snapshots.replace(item, observed.snapshot.clone(), false).ok();
            return Ok(Observed { revision, ..observed });
        }
    }
}

/// Whether a new head is the group's own push. If git cannot say, it is taken for someone else's, which wakes the agent.
async fn made_head(links: &Links, snapshot: &Snapshot, recollection: &Recollection) -> bool {
    let (Some(pull), Some((source, worktree))) = (&snapshot.item.pull, &recollection.worktree) else {
        return false;
    };
    if recollection.ledger.head.as_ref() == Some(&pull.head.commit) {
        return false;
    }
    let made = links.source(source).made(worktree, &pull.head.commit).await;
    made.inspect_err(|error| tracing::warn!("cannot tell who made a commit: {error}")).unwrap_or(false)
}

impl Case {
    /// Parsing can take seconds, so this belongs on a blocking thread.
    pub fn judge(&self, cache: &visible::Cache) -> Observation {
        let Self {
            policy,
            snapshot,
            recollection: Recollection { ledger, traces, inherited, .. },
            roles,
            made_head,
        } = self;
        events::observe(&Evidence {
            policy,
            snapshot,
            roles,
            ledger,
            traces,
            inherited,
            made_head: *made_head,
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
