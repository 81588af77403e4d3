//! What Braid takes for granted of GitHub, each tried by itself. One that does not hold lets the journey go on.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::REPORT_IT;
use super::scratch::Scratch;
use crate::cli::doctor::Finding;
use crate::context::marker::Marker;
use crate::model::ids::{CommentId, ItemNumber};
use crate::model::snapshot::{Comment, Field, Item, Role};
use crate::model::time::Time;

/// GitHub dates to the second.
const PAST_A_SECOND: Duration = Duration::from_millis(1100);

pub async fn role(scratch: &Scratch) -> Result<Finding> {
    let person = &scratch.persons_identity.me;
    let roles = scratch.braid.roles([person.clone()], Time::now()).await?;
    let role = roles.get(person).copied().unwrap_or(Role::None);
    let (detail, needed) = (
        format!("GitHub gives {} the {role} role", person.login),
        scratch.configured.trust.mention,
    );
    Ok(if role < Role::Write {
        Finding::failed(format!("{detail}, though they can push"), REPORT_IT)
    } else if role < needed {
        Finding::warning(
            format!("{detail}, and `trust.mention` takes {needed}"),
            "lower it, if they are to start agents",
        )
    } else {
        Finding::ok(detail)
    })
}

pub async fn conditional_polling(scratch: &Scratch) -> Result<Finding> {
    let poll = scratch.braid.repeat_a_poll().await?;
    Ok(match poll.cost {
        _ if !poll.was_not_modified => Finding::failed(
            "a repeated poll was answered in full, so each poll spends the rate budget",
            "try again while nobody comments there; if it stays, raise `github.poll_seconds`",
        ),
        Some(cost @ 1..) => Finding::warning(
            format!("a repeated poll got 304, but the rate budget fell by {cost}"),
            "try again while nothing else uses this credential",
        ),
        _ => Finding::ok("a repeated poll got 304, and cost nothing"),
    })
}

/// `posted_at` is when GitHub answered the comment's creation.
pub async fn list_lag(
    scratch: &Scratch,
    issue: ItemNumber,
    comment: CommentId,
    posted_at: Instant,
) -> Result<Finding> {
    scratch
        .until(issue, "a new comment", |item| find(item, comment))
        .await?;
    let (lag, allowed) = (posted_at.elapsed(), scratch.configured.github.list_lag_seconds.0);
    let detail = format!("a new comment was listed within {lag:.1?}, and Braid allows {allowed:.0?}");
    Ok(if lag <= allowed {
        Finding::ok(detail)
    } else {
        Finding::failed(
            detail,
            "raise `github.list_lag_seconds`, or a lost reply may be posted twice",
        )
    })
}

/// Trust follows a text's last editor, and a mention admits only what is older than itself.
pub async fn edits(
    scratch: &Scratch,
    issue: ItemNumber,
    comment: CommentId,
    new_text: &str,
) -> Result<Finding> {
    tokio::time::sleep(PAST_A_SECOND).await;
    scratch.person.edit_comment(comment, new_text).await?;
    let is_edited = |item: &Item| find(item, comment).filter(|it| it.text.body == new_text);
    let text = scratch.until(issue, "an edit", is_edited).await?.text;
    Ok(match text.edit {
        None => Finding::failed("an edited comment has no date of its edit", REPORT_IT),
        Some(edit) if edit.at <= text.created_at => {
            Finding::failed("an edit is dated no later than its comment", REPORT_IT)
        }
        Some(edit)
            if !edit
                .by
                .as_ref()
                .is_some_and(|by| by.is(&scratch.persons_identity.me.login)) =>
        {
            Finding::failed("an edit does not name its editor", REPORT_IT)
        }
        Some(_) => Finding::ok("an edit has its own date, and names its editor"),
    })
}

pub fn marker(scratch: &Scratch, reply: &Comment) -> Finding {
    let is_braids = reply
        .text
        .author
        .as_ref()
        .is_some_and(|author| author.is(&scratch.braids_identity.me.login));
    match Marker::find(&reply.text.body) {
        Some(_) if is_braids => Finding::ok("the reply came back with its marker, under Braid's account"),
        Some(_) => Finding::failed(
            "the reply came back under another account than Braid's",
            REPORT_IT,
        ),
        None => Finding::failed(
            "GitHub dropped the reply's marker, so a lost reply would be posted twice",
            REPORT_IT,
        ),
    }
}

/// Whether the Issue shows that it has the other item in this field.
pub async fn relation(
    scratch: &Scratch,
    issue: ItemNumber,
    field: Field,
    other: ItemNumber,
) -> Result<Finding> {
    let suffix = format!("#{other}");
    let look = |item: &Item| {
        let is_shown = item
            .facts
            .iter()
            .any(|fact| fact.field == field && fact.value.ends_with(&suffix));
        (is_shown || item.unavailable.contains(&field)).then_some(is_shown)
    };
    let began = Instant::now();
    let allowed = scratch.configured.github.list_lag_seconds.0;
    let found = scratch
        .within(allowed, issue, look)
        .await
        .context("cannot read the Issue")?;
    Ok(match found {
        Some(true) => Finding::ok(format!(
            "#{other} showed on #{issue} within {:.1?}",
            began.elapsed()
        )),
        Some(false) => Finding::skipped("this host, or this credential, does not serve it"),
        None if field == Field::LinkedPr => Finding::warning(
            format!("#{other} did not show on #{issue} within {allowed:.0?}"),
            "Braid goes by its own line in the description; on github.com, report this",
        ),
        None => Finding::failed(
            format!("#{other} did not show on #{issue} within {allowed:.0?}"),
            REPORT_IT,
        ),
    })
}

fn find(item: &Item, comment: CommentId) -> Option<Comment> {
    item.comments.iter().find(|it| it.id == comment).cloned()
}
