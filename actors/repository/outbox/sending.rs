//! Moves one write a step towards its end: reread, check, send, record.

use std::time::Duration;

use tracing::Instrument;

use super::Outbox;
use super::submission::reread;
use crate::actors::repository::producer::{Freshness, ReadError};
use crate::context::marker::Marker;
use crate::github::Destination;
use crate::model::hint::{Hint, Target};
use crate::model::time::{CLOCK_SKEW, Time};
use crate::model::write::{Class, Receipt, Write, WriteState};
use crate::store::{Clearance, Intent, Result, Tx};
use crate::telemetry::METRIC;
use crate::writer::lifecycle::Sent;

/// A write that has waited longer than this since its item was read has it read again.
const JUST_READ: Duration = Duration::from_millis(250);
/// How long a write that is ready may wait for the spacing between writes. After that its read is too old.
const READY_FOR: Duration = Duration::from_secs(2);

pub async fn attend(outbox: &Outbox, intent: Intent) -> Result<()> {
    let verb = intent.progress.write.verb();
    let span = tracing::info_span!(parent: None, "write", item = %intent.item, verb);
    if let Some(trace) = &intent.trace {
        trace.adopt(&span);
    }
    if let Some(until) = outbox.credentials.health().await.paused_until {
        // By then another write may be the one to go first.
        tokio::time::sleep(until.since(Time::now())).await;
        return Ok(());
    }
    match intent.progress.state {
        WriteState::Uncertain => look_for(outbox, &intent).instrument(span).await,
        _ => check_and_send(outbox, &intent).instrument(span).await,
    }
}

/// A read settles every write whose marker it finds. Any other kind of write is safe to send again, but waits for a
/// read too, so that an outage does not use up its tries.
async fn look_for(outbox: &Outbox, intent: &Intent) -> Result<()> {
    let id = intent.id;
    let looked_at = Time::now();
    match find(outbox, intent).await {
        Ok(Some(receipt)) => outbox.store.write(move |tx| tx.write_found(id, receipt)).await,
        Ok(None) => {
            outbox
                .store
                .write(move |tx| tx.resolve_uncertain(id, looked_at))
                .await
        }
        Err(error) => read_failed(outbox, intent, &error).await,
    }
}

/// A new Issue is in no read of the write's item, so it is looked for in the repository's list.
async fn find(outbox: &Outbox, intent: &Intent) -> Result<Option<Receipt>, ReadError> {
    if let Write::CreateIssue(issue) = &intent.progress.write
        && let Some(marker) = Marker::find(&issue.body)
    {
        let since = intent.sent_at - CLOCK_SKEW;
        return Ok(outbox
            .github
            .find_issue(&marker, &outbox.identity.me, since)
            .await?);
    }
    outbox.producer.read(intent.item, Freshness::New).await?;
    Ok(None)
}

async fn check_and_send(outbox: &Outbox, intent: &Intent) -> Result<()> {
    let id = intent.id;
    let was_just_read = intent.verified_at.is_some_and(|at| at + JUST_READ >= Time::now());
    let needs_read = intent.progress.write.class() == Class::Agent && !was_just_read;
    if needs_read && let Err(error) = reread(outbox, intent.author, intent.item).await {
        return read_failed(outbox, intent, &error).await;
    }
    let ready_until = Time::now() + READY_FOR;
    loop {
        let begin = move |tx: &Tx| Ok((tx.begin_sending(id)?, tx.renew_lease()?));
        match outbox.store.write(begin).await? {
            (Clearance::Send(intent), leased_until) => return send(outbox, &intent, leased_until).await,
            (Clearance::TooSoon(at), _) if at <= ready_until => {
                tokio::time::sleep(at.since(Time::now())).await
            }
            (Clearance::TooSoon(_) | Clearance::Withdrawn, _) => return Ok(()),
        }
    }
}

async fn send(outbox: &Outbox, intent: &Intent, leased_until: Time) -> Result<()> {
    let Intent {
        id,
        item,
        status_comment,
        ..
    } = *intent;
    // If this process is suspended past its lease, another may own the instance and have sent the write itself.
    let client = outbox.github.at_once(leased_until);
    let destination = Destination {
        item,
        url: &intent.url,
        status_comment,
    };
    let sent = client.apply(&intent.progress.write, &destination).await;
    log(intent, &sent);
    let record = move |tx: &Tx| {
        // A refusal may be the only sign that the item was deleted.
        if matches!(sent, Sent::Refused(_) | Sent::PartlyRefused(_)) {
            tx.hint(&Hint::about(Target::Item(item)), None)?;
        }
        tx.finish_sending(id, sent)
    };
    outbox.store.write(record).await
}

fn log(intent: &Intent, sent: &Sent) {
    let write = &intent.progress.write;
    let verb = write.verb();
    let ok = matches!(sent, Sent::Applied(_));
    tracing::event!(target: METRIC, tracing::Level::INFO, monotonic_counter.braid.writes = 1_u64, verb, ok);
    match sent {
        Sent::Applied(_) if write.class() == Class::Agent => {
            tracing::info!(item = %intent.item, verb, "published")
        }
        Sent::Failed(why) | Sent::Unanswered(why) => {
            tracing::warn!(item = %intent.item, verb, "a write is held up: {why}")
        }
        _ => {}
    }
}

async fn read_failed(outbox: &Outbox, intent: &Intent, error: &ReadError) -> Result<()> {
    let id = intent.id;
    let why = error.public();
    if error.is_gone() {
        outbox.store.write(move |tx| tx.write_has_no_item(id, &why)).await
    } else {
        outbox.store.write(move |tx| tx.write_unverified(id, &why)).await
    }
}
