//! One `braid gh` write, from the request to its outcome. The reread comes first, so that a stale agent is fenced
//! even if no webhook ever came.

use std::sync::Arc;

use tokio::time::{Instant, timeout, timeout_at};
use tracing::Instrument;

use crate::actors::links::Links;
use crate::actors::producer::{Freshness, ReadError};
use crate::context::ledger::{Key, Part, Standing};
use crate::context::snapshot::Snapshot;
use crate::context::visible;
use crate::github::ErrorKind;
use crate::group::prompts;
use crate::ids::{CommentId, Digest, ItemKind, ItemNumber};
use crate::socket::{Fault, WriteRequest};
use crate::store::{Author, Observed, Outcome, Proposal, Recorded};
use crate::telemetry::TraceParent;
use crate::time::Time;
use crate::writer::marker::{Marker, Purpose};
use crate::writer::request::{Action, Byline, PullDefaults, expect_kind};
use crate::writer::{Receipt, WriteState};

pub async fn submit(links: &Links, author: Author, request: WriteRequest) -> Result<Receipt, Fault> {
    let deadline = Instant::now() + links.config.limits.write_wait_seconds.0;
    let span = tracing::info_span!(parent: None, "braid gh");
    author.claim().and_then(|claim| claim.trace.as_ref()).inspect(|trace| trace.adopt(&span));
    let id = match record(links, author, request).instrument(span).await? {
        Recorded::Intent(id) => id,
        Recorded::Exists(receipt) => return Ok(receipt),
        Recorded::Stale(fence) => return Err(Fault::stale(fence)),
    };
    let settled =
        links.store.until(move |tx| Ok(tx.outcome(id)?.filter(|outcome| outcome.state.is_settled())));
    let settled = timeout_at(deadline, settled).await.ok().and_then(|outcome| {
        outcome.inspect_err(|error| tracing::warn!("cannot follow a recorded write: {error}")).ok()
    });
    let Some(Outcome { state, receipt, error }) = settled else {
        return Err(Fault::Unconfirmed("the write is recorded, and GitHub has not confirmed it yet".into()));
    };
    let why = error.unwrap_or_default();
    match state {
        WriteState::Applied => Ok(receipt),
        WriteState::Superseded => Err(Fault::Fenced(format!("the write was not sent, because {why}"))),
        WriteState::Ambiguous => {
            Err(Fault::Unconfirmed(format!("the write may or may not have been applied: {why}")))
        }
        _ => Err(Fault::Failed(format!("the write was not applied: {why}"))),
    }
}

/// Reads the write's target, and its author's own item if that is another.
pub async fn reread(
    links: &Links,
    author: Option<ItemNumber>,
    target: ItemNumber,
) -> Result<Observed, ReadError> {
    let read = |item| links.to.producer.read(item, Freshness::New);
    match author.filter(|own| *own != target) {
        Some(own) => Ok(tokio::try_join!(read(own), read(target))?.1),
        None => read(target).await,
    }
}

async fn record(links: &Links, author: Author, request: WriteRequest) -> Result<Recorded, Fault> {
    let own = author.claim().map(|claim| claim.item);
    let fingerprint = Digest::of(serde_json::json!(request.action).to_string());
    // A repeated deletion can no longer find its comment.
    if let Action::DeleteComment { .. } = request.action
        && let Some(earlier) = links.store.read(move |tx| tx.deletion(fingerprint)).await?
    {
        return Ok(Recorded::Intent(earlier));
    }
    let item = target(links, own, &request).await?;
    let (snapshot, observed) = snapshot_listing(links, &author, item, request.action.comment()).await?;
    let mut defaults = PullDefaults { earlier_pulls: 0, title: None };
    let title = visible::line(&snapshot.item.title.body);
    if let Action::EnsurePull { .. } = request.action {
        if snapshot.item.kind() == ItemKind::Pr {
            return Ok(Recorded::Exists(Receipt {
                url: snapshot.item.url.clone(),
                comment: None,
                number: Some(item),
            }));
        }
        defaults.earlier_pulls = refresh_pulls(links, item).await?;
        let entry =
            observed.as_ref().and_then(|read| read.observation.ledger.entries.get(&Key(item, Part::Title)));
        defaults.title = entry.filter(|entry| entry.standing == Standing::Shown).map(|_| title.as_str());
    }
    expect_kind(&snapshot.item, request.kind)?;

    let kind = author.claim().map(|claim| claim.kind);
    let profile = kind.and_then(|kind| links.config.profile_for(kind));
    let name = profile.map_or("Braid", |profile| profile.shown_name());
    let byline = Byline { me: &links.identity.me, name, role: kind.map_or("operator", prompts::role) };
    let marker = Marker::new(Purpose::Write);
    let (write, receipt) = request.action.resolve(&snapshot, &byline, &marker, &defaults)?;
    let proposal = Proposal {
        item,
        operation: write.creates_comment().then_some(marker.operation),
        write,
        receipt,
        request_id: request.request_id,
        fingerprint,
        verified_at: observed.map(|_| Time::now()),
        trace: TraceParent::current(),
    };
    let any_head = matches!(request.action, Action::EnsurePull { head: None, .. });
    Ok(links.store.write(move |tx| tx.record_write(&author, &proposal, any_head)).await?)
}

async fn target(links: &Links, own: Option<ItemNumber>, request: &WriteRequest) -> Result<ItemNumber, Fault> {
    let comment = match (&request.action, &request.item, own) {
        (Action::EnsurePull { comment, .. }, None, None) => *comment,
        (action, ..) => action.comment(),
    };
    let Some(id) = comment else { return links.resolve(request.item.as_ref(), own) };
    match own.filter(|own| links.snapshots.get(own).is_some_and(|seen| seen.item.comment(id).is_some())) {
        Some(own) => Ok(own),
        None => links.github.client().locate(id).await.map_err(|error| {
            Fault::Failed(match error.kind() {
                ErrorKind::Gone => format!("this repository has no {id}: use an id that Context shows"),
                _ => format!("cannot find {id}: {error}"),
            })
        }),
    }
}

/// A [`snapshot`] that has the comment, which GitHub may not list until some seconds after it was made.
async fn snapshot_listing(
    links: &Links,
    author: &Author,
    item: ItemNumber,
    comment: Option<CommentId>,
) -> Result<(Arc<Snapshot>, Option<Observed>), Fault> {
    let lag = links.config.github.list_lag_seconds.0;
    let listed_by = Instant::now() + lag;
    loop {
        let is_last = Instant::now() >= listed_by;
        let (seen, observed) = snapshot(links, author, item).await?;
        if is_last || comment.is_none_or(|id| seen.item.comment(id).is_some()) {
            return Ok((seen, observed));
        }
        tokio::time::sleep(lag / 8).await;
    }
}

/// The item as it is now. If GitHub cannot be read just then, as the turn saw it; the reread then precedes the sending.
async fn snapshot(
    links: &Links,
    author: &Author,
    item: ItemNumber,
) -> Result<(Arc<Snapshot>, Option<Observed>), Fault> {
    let own = author.claim().map(|claim| claim.item);
    let (why, is_gone) =
        match timeout(links.config.limits.write_wait_seconds.0 / 2, reread(links, own, item)).await {
            Ok(Ok(observed)) => {
                // A fence that this read committed outranks anything that is wrong with the request.
                if let Some(claim) = author.claim().cloned() {
                    links.store.read(move |tx| tx.recheck(&claim)).await?.map_err(Fault::stale)?;
                }
                return Ok((observed.snapshot.clone(), Some(observed)));
            }
            Ok(Err(error)) => (error.to_string(), error.is_gone()),
            Err(_) => ("GitHub is slow or rate-limited".to_owned(), false),
        };
    match links.snapshots.get(&item) {
        Some(seen) if own == Some(item) => Ok((seen, None)),
        _ if is_gone => Err(Fault::Failed(format!("nothing was recorded, because {why}"))),
        _ => Err(Fault::Failed(format!(
            "nothing was recorded, because #{item} cannot be read now ({why}); try again"
        ))),
    }
}

/// Makes sure that the Issue's pull requests that seem open still are. Returns how many it has had.
async fn refresh_pulls(links: &Links, issue: ItemNumber) -> Result<usize, Fault> {
    let pulls = links.store.read(move |tx| tx.pulls_for(issue)).await?;
    for (pull, _) in pulls.iter().filter(|(_, is_open)| *is_open) {
        match links.to.producer.read(*pull, Freshness::New).await {
            Err(error) if !error.is_gone() => {
                return Err(Fault::Failed(format!("cannot read #{pull}: {error}; try again")));
            }
            _ => {}
        }
    }
    Ok(pulls.len())
}
