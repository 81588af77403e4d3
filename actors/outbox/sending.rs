//! Moves one write a step towards its end: reread, check, send, record.

use std::time::Duration;

use tracing::Instrument;

use crate::actors::links::Links;
use crate::actors::producer::{Freshness, ReadError};
use crate::events::{Hint, Target};
use crate::github::{self, Client, ErrorKind, Posted, PullRequestPlan};
use crate::store::{Intent, Result, Sent, Tx};
use crate::telemetry::METRIC;
use crate::time::Time;
use crate::writer::{Class, Receipt, Write, WriteState};

/// A write that has waited longer than this since its item was read has it read again.
const JUST_READ: Duration = Duration::from_millis(250);

pub async fn attend(links: &Links, intent: Intent) -> Result<()> {
    let span =
        tracing::info_span!(parent: None, "write", item = %intent.item, verb = <&str>::from(&intent.write));
    intent.trace.iter().for_each(|trace| trace.adopt(&span));
    if let Some(until) = links.github.health().await.paused_until {
        // By then another write may be the one to go first.
        tokio::time::sleep(until.since(Time::now())).await;
        return Ok(());
    }
    match intent.state {
        WriteState::Uncertain => look_for(links, &intent).instrument(span).await,
        _ => send(links, &intent).instrument(span).await,
    }
}

/// A read settles every write whose marker it finds. Any other kind of write is safe to send again, but waits for a
/// read too, so that an outage does not use up its tries.
async fn look_for(links: &Links, intent: &Intent) -> Result<()> {
    let (id, looked_at) = (intent.id, Time::now());
    if let Err(error) = links.to.producer.read(intent.item, Freshness::New).await {
        return unverified(links, intent, &error).await;
    }
    links.store.write(move |tx| tx.resolve_uncertain(id, looked_at)).await
}

async fn send(links: &Links, intent: &Intent) -> Result<()> {
    let id = intent.id;
    if intent.write.class() == Class::Agent
        && intent.verified_at.is_none_or(|at| at + JUST_READ < Time::now())
        && let Err(error) = super::submission::reread(links, intent.author, intent.item).await
    {
        return unverified(links, intent, &error).await;
    }
    let (begun, leased_until) =
        links.store.write(move |tx| Ok((tx.begin_sending(id)?, tx.renew_lease()?))).await?;
    let Some(intent) = begun else { return Ok(()) };
    // If this process is suspended past its lease, another may own the instance and have sent the write itself.
    let sent = match request(&links.github.client().at_once(leased_until), &intent).await {
        Ok(receipt) => Sent::Applied(receipt),
        Err(error) => {
            let why = error.to_string();
            match (error.kind(), &intent.write) {
                (ErrorKind::Gone, Write::Status { .. }) if intent.status_comment.is_some() => {
                    Sent::StatusDeleted
                }
                (ErrorKind::Gone, Write::DeleteComment { .. }) => Sent::Applied(None),
                (ErrorKind::Gone | ErrorKind::Refused, _) => Sent::Refused(why),
                (ErrorKind::Transient | ErrorKind::Unauthorized, _) => Sent::Failed(why),
                (ErrorKind::Uncertain, _) => Sent::Unanswered(why),
            }
        }
    };
    let verb = <&str>::from(&intent.write);
    tracing::event!(target: METRIC, tracing::Level::INFO,  monotonic_counter.braid.writes = 1_u64, verb, ok = matches!(sent, Sent::Applied(_)));
    match &sent {
        Sent::Applied(_) if intent.write.class() == Class::Agent => {
            tracing::info!(item = %intent.item, verb, "published")
        }
        Sent::Failed(why) | Sent::Unanswered(why) => {
            tracing::warn!(item = %intent.item, verb, "a write is held up: {why}")
        }
        _ => {}
    }
    // A refusal may be the only sign that the item was deleted.
    let news = matches!(sent, Sent::Refused(_)).then(|| Hint::about(Target::Item(intent.item)));
    let record = move |tx: &Tx| {
        news.iter().try_for_each(|hint| tx.hint(hint, None))?;
        tx.finish_sending(id, sent)
    };
    links.store.write(record).await
}

async fn unverified(links: &Links, intent: &Intent, error: &ReadError) -> Result<()> {
    let (id, why, gone) = (intent.id, error.public(), error.is_gone());
    links.store.write(move |tx| tx.write_unverified(id, &why, gone)).await
}

async fn request(client: &Client, intent: &Intent) -> github::Result<Option<Receipt>> {
    let item = intent.item;
    let posted = |Posted { id, url }| Some(Receipt { url, comment: Some(id), number: None });
    match (&intent.write, intent.status_comment) {
        (Write::Comment { body }, _) | (Write::Status { body, .. }, None) => {
            return client.create_comment(item, body).await.map(posted);
        }
        (Write::Reply { thread, body }, _) => return client.reply(item, *thread, body).await.map(posted),
        (Write::EnsurePull { issue, base, head, title, body }, _) => {
            let [base, head, title, body] = [base, head, title, body].map(String::clone);
            let pull = client
                .ensure_pull(&PullRequestPlan {
                    issue: item,
                    issue_node: issue.clone(),
                    base,
                    head,
                    title,
                    body,
                })
                .await?;
            return Ok(Some(Receipt { url: pull.url, comment: None, number: Some(pull.number) }));
        }
        (Write::Status { body, .. }, Some(id)) => client.edit_comment(id, body).await?,
        (Write::EditComment { id, body }, _) => client.edit_comment(*id, body).await?,
        (Write::DeleteComment { id }, _) => client.delete_comment(*id).await?,
        (Write::Hide { node, reason: Some(reason), .. }, _) => client.minimize(node, *reason).await?,
        (Write::Hide { node, reason: None, .. }, _) => client.unminimize(node).await?,
        (Write::Edit { title, body, add_labels, remove_labels }, _) => {
            if title.is_some() || body.is_some() {
                client.edit_item(item, title.as_deref(), body.as_deref()).await?;
            }
            if !add_labels.is_empty() {
                client.add_labels(item, add_labels).await?;
            }
            for label in remove_labels {
                client.remove_label(item, label).await?;
            }
        }
        (Write::Close { kind, reason }, _) => client.close(item, *kind, *reason).await?,
        (Write::Reopen { kind }, _) => client.reopen(item, *kind).await?,
        (Write::Draft { node, draft }, _) => client.set_draft(node, *draft).await?,
        (Write::Resolve { node, resolved }, _) => client.set_resolved(node, *resolved).await?,
        (Write::React { node, reaction, present: true }, _) => client.react(node, *reaction).await?,
        (Write::React { node, reaction, present: false }, _) => client.unreact(node, *reaction).await?,
    }
    Ok(None)
}
