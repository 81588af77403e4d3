//! One `braid gh` write, from the request to its outcome. The reread comes first, so that a stale agent is fenced
//! even if no webhook ever came.

use std::sync::Arc;

use tokio::time::{Instant, timeout, timeout_at};
use tracing::Instrument;

use super::ensure::{self, Ensured};
use super::{Outbox, checks};
use crate::actors::repository::producer::{Freshness, ReadError};
use crate::actors::repository::requests;
use crate::config::Config;
use crate::context::marker::{Marker, OPERATOR, Purpose};
use crate::github::ErrorKind;
use crate::group::prompts;
use crate::model::ids::{CommentId, Digest, GroupId, ItemNumber};
use crate::model::snapshot::{Account, Snapshot};
use crate::model::write::{Receipt, WriteState};
use crate::socket::{Fault, WriteRequest};
use crate::store::{Author, Observed, Outcome, Proposal, Recorded};
use crate::telemetry::TraceParent;
use crate::writer::authority::Authority;
use crate::writer::request::{Action, Byline, Target, expect_kind};

/// A write's item, as freshly as it could be had.
pub struct Fresh {
    pub snapshot: Arc<Snapshot>,
    /// `None` if GitHub could not be read, so that the snapshot is the one that the turn was given.
    pub observed: Option<Observed>,
}

pub async fn submit(outbox: &Outbox, author: Author, request: WriteRequest) -> Result<Receipt, Fault> {
    let deadline = Instant::now() + outbox.config.get().limits.write_wait_seconds.0;
    let span = tracing::info_span!(parent: None, "braid gh");
    if let Some(trace) = author.claim().and_then(|claim| claim.trace.as_ref()) {
        trace.adopt(&span);
    }
    let request = WriteRequest {
        action: request.action.without_invisible(),
        ..request
    };
    let text = serde_json::json!(request.action).to_string();
    if let Some(claim) = author.claim()
        && outbox.runner.holds_login_secret(claim.session(), &text).await
    {
        return Err(Fault::Failed(
            "refused: the text holds the secret of an agent program's login. Leave it out, in any form"
                .into(),
        ));
    }
    let id = match record(outbox, author, request).instrument(span).await? {
        Recorded::Intent(id) => id,
        Recorded::Exists(receipt) => return Ok(receipt),
        Recorded::Stale(stale) => return Err(stale.into()),
        Recorded::ShareSpent(share) => {
            return Err(Fault::Failed(format!(
                "refused: this turn has made {share} writes in an hour, which is its share of `github.writes_per_hour`. \
                 Write nothing more, and end the turn"
            )));
        }
    };
    let settled = outbox.store.until(move |tx| tx.outcome(id));
    let settled = timeout_at(deadline, settled).await.ok().and_then(|outcome| {
        outcome
            .inspect_err(|error| tracing::warn!("cannot follow a recorded write: {error}"))
            .ok()
    });
    let Some(Outcome {
        state,
        receipt,
        error,
    }) = settled
    else {
        return Err(Fault::Unconfirmed(
            "the write is recorded, and GitHub has not confirmed it yet".into(),
        ));
    };
    let why = error.unwrap_or_default();
    match state {
        WriteState::Applied => Ok(receipt),
        WriteState::Superseded => Err(Fault::Fenced(format!("the write was not sent, because {why}"))),
        WriteState::Ambiguous => Err(Fault::Unconfirmed(format!(
            "the write may or may not have been applied: {why}"
        ))),
        WriteState::Partial => Err(Fault::Failed(format!(
            "only part of the write was applied: {why}"
        ))),
        _ => Err(Fault::Failed(format!("the write was not applied: {why}"))),
    }
}

/// Reads the write's target, and all that its author holds.
pub async fn reread(
    outbox: &Outbox,
    author: Option<GroupId>,
    target: ItemNumber,
) -> Result<Observed, ReadError> {
    let read_target = outbox.producer.read(target, Freshness::New);
    let Some(author) = author else {
        return read_target.await;
    };
    let read_held = outbox
        .producer
        .read_all_held(&outbox.store, author, Freshness::New);
    if author.item == target {
        return read_held.await;
    }
    Ok(tokio::try_join!(read_held, read_target)?.1)
}

async fn record(outbox: &Outbox, author: Author, request: WriteRequest) -> Result<Recorded, Fault> {
    let fingerprint = Digest::of(serde_json::json!(request.action).to_string());
    // A repeated deletion can no longer find its comment.
    if let Action::DeleteComment { .. } = request.action
        && let Some(earlier) = outbox.store.read(move |tx| tx.deletion(fingerprint)).await?
    {
        return Ok(Recorded::Intent(earlier));
    }
    let item = target(outbox, &author, &request).await?;
    for other in &request.other_items {
        requests::resolve(&outbox.config.get(), &outbox.github, Some(other), None)
            .map_err(|_| Fault::Usage(format!("{other} is not in this repository")))?;
    }
    // A link can only widen the reach of a trusted turn, so a stranger's code and a reviewer are refused without the cost of a read.
    if author
        .claim()
        .is_some_and(|claim| claim.authority.is_on_strangers_code() || claim.authority == Authority::Reviewer)
    {
        check_authority(outbox, &author, &request.action, item).await?;
    }
    let fresh = read_until_listed(outbox, &author, item, request.action.comment()).await?;
    let verified_at = fresh.observed.as_ref().map(|observed| observed.ended_at);
    check_authority(outbox, &author, &request.action, item).await?;
    expect_kind(&fresh.snapshot.item, request.kind)?;

    let mut new_pull = None;
    let mut named_head = None;
    match &request.action {
        Action::EnsurePull(wanted) => {
            named_head.clone_from(&wanted.head);
            match ensure::plan(outbox, &author, &fresh, wanted).await? {
                Ensured::Already(recorded) => return Ok(recorded),
                Ensured::New(pull) => new_pull = Some(pull),
            }
        }
        action => checks::check(outbox, &author, action, &fresh.snapshot).await?,
    }
    let marker = Marker::new(Purpose::Write);
    let target = Target {
        snapshot: &fresh.snapshot,
        context: fresh.observed.as_ref().map(|read| &read.observation.context),
    };
    let (write, receipt) = request.action.resolve(
        &target,
        &byline(&outbox.identity.me, &outbox.config.get(), &author),
        &marker,
        new_pull,
    )?;
    let proposal = Proposal {
        item,
        operation: write.creates().then_some(marker.operation),
        write,
        receipt,
        request_id: request.request_id,
        fingerprint,
        verified_at,
        trace: TraceParent::current(),
    };
    Ok(outbox
        .store
        .write(move |tx| tx.record_write(&author, &proposal, named_head.as_deref()))
        .await?)
}

async fn check_authority(
    outbox: &Outbox,
    author: &Author,
    action: &Action,
    target: ItemNumber,
) -> Result<(), Fault> {
    let Some(claim) = author.claim().cloned() else {
        return Ok(());
    };
    let authority = claim.authority;
    let items = outbox.store.read(move |tx| tx.items_in_reach(&claim)).await?;
    Ok(authority.permits(&items, action, target)?)
}

fn byline<'a>(me: &'a Account, config: &'a Config, author: &Author) -> Byline<'a> {
    let Some(claim) = author.claim() else {
        return Byline {
            me,
            name: "Braid",
            role: OPERATOR,
            is_agent: false,
        };
    };
    let name = config
        .profile_named(&claim.profile)
        .map_or("Braid", |profile| profile.shown_name());
    Byline {
        me,
        name,
        role: prompts::role(claim.work()),
        is_agent: true,
    }
}

/// The item that the write is on.
async fn target(outbox: &Outbox, author: &Author, request: &WriteRequest) -> Result<ItemNumber, Fault> {
    let own = author.claim().map(|claim| claim.item());
    if matches!(
        (&request.action, &request.item, own),
        (Action::CreateIssue(_), None, None)
    ) {
        return Err(Fault::Usage(
            "outside a turn, `issue create` needs --parent. Open other Issues on GitHub".into(),
        ));
    }
    let comment = match (&request.action, &request.item, own) {
        (Action::EnsurePull(wanted), None, None) => wanted.comment,
        (action, ..) => action.comment(),
    };
    let Some(id) = comment else {
        return requests::resolve(&outbox.config.get(), &outbox.github, request.item.as_ref(), own);
    };
    if let Some(seen) = turns_snapshot(outbox, author)
        && seen.item.comment(id).is_some()
    {
        return Ok(seen.item.number);
    }
    outbox.github.locate(id).await.map_err(|error| {
        Fault::Failed(match error.kind() {
            ErrorKind::Gone => format!("this repository has no {id}: use an id that Context shows"),
            _ => format!("cannot find {id}: {error}"),
        })
    })
}

fn turns_snapshot(outbox: &Outbox, author: &Author) -> Option<Arc<Snapshot>> {
    outbox.snapshots.get(author.claim()?.group)
}

/// Reads the item until it has the comment, which GitHub may not list until some seconds after it was made.
async fn read_until_listed(
    outbox: &Outbox,
    author: &Author,
    item: ItemNumber,
    comment: Option<CommentId>,
) -> Result<Fresh, Fault> {
    let lag = outbox.config.get().github.list_lag_seconds.0;
    let listed_by = Instant::now() + lag;
    loop {
        let is_last = Instant::now() >= listed_by;
        let fresh = read(outbox, author, item).await?;
        if is_last || comment.is_none_or(|id| fresh.snapshot.item.comment(id).is_some()) {
            return Ok(fresh);
        }
        tokio::time::sleep(lag / 8).await;
    }
}

/// The item as it is now. If GitHub cannot be read just then, as the turn saw it; the reread then precedes the sending.
async fn read(outbox: &Outbox, author: &Author, item: ItemNumber) -> Result<Fresh, Fault> {
    let own = author.claim().map(|claim| claim.item());
    let patience = outbox.config.get().limits.reread_wait();
    let failure = match timeout(
        patience,
        reread(outbox, author.claim().map(|claim| claim.group), item),
    )
    .await
    {
        Ok(Ok(observed)) => {
            // A fence that this read committed outranks anything that is wrong with the request.
            if let Some(claim) = author.claim().cloned() {
                outbox.store.read(move |tx| tx.recheck(&claim)).await??;
            }
            return Ok(Fresh {
                snapshot: observed.snapshot.clone(),
                observed: Some(observed),
            });
        }
        Ok(Err(error)) if error.is_gone() => error.to_string(),
        Ok(Err(error)) => format!("#{item} cannot be read now ({error}); try again"),
        Err(_) => format!("#{item} cannot be read now (GitHub is slow or rate-limited); try again"),
    };
    match turns_snapshot(outbox, author) {
        Some(snapshot) if own == Some(item) => Ok(Fresh {
            snapshot,
            observed: None,
        }),
        _ => Err(Fault::Failed(format!("nothing was recorded, because {failure}"))),
    }
}
