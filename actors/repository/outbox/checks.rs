//! What a request needs of GitHub beyond its own item: the labels, branches, lines and blockers that it names.

use super::{Outbox, ensure};
use crate::actors::repository::producer::Freshness;
use crate::model::snapshot::Snapshot;
use crate::socket::Fault;
use crate::store::Author;
use crate::writer::request::{Action, Review, expect_labels};

pub async fn check(
    outbox: &Outbox,
    author: &Author,
    action: &Action,
    snapshot: &Snapshot,
) -> Result<(), Fault> {
    match action {
        Action::Edit(edit) => {
            check_labels(outbox, author, &edit.add_labels).await?;
            if let Some(base) = &edit.base {
                ensure::expect_branch(outbox, &snapshot.repository, base).await?;
            }
        }
        Action::CreateIssue(issue) => {
            check_labels(outbox, author, &issue.labels).await?;
            for blocker in &issue.blocked_by {
                // A read waits for an Issue that was made a moment ago, and that GitHub does not find yet.
                let read = outbox.producer.read(*blocker, Freshness::Recent).await;
                let read = read
                    .map_err(|error| Fault::Failed(format!("cannot read the blocker #{blocker}: {error}")))?;
                if read.snapshot.item.pull.is_some() {
                    return Err(Fault::Usage(format!(
                        "#{blocker} is a pull request, and only an Issue can be a blocker"
                    )));
                }
            }
        }
        Action::Review(review) if !review.comments.is_empty() => {
            check_review(outbox, author, review, snapshot).await?
        }
        _ => {}
    }
    Ok(())
}

async fn check_labels(outbox: &Outbox, author: &Author, labels: &[String]) -> Result<(), Fault> {
    if author.claim().is_some() && !labels.is_empty() {
        expect_labels(labels, &outbox.github.labels().await?)?;
    }
    Ok(())
}

async fn check_review(
    outbox: &Outbox,
    author: &Author,
    review: &Review,
    snapshot: &Snapshot,
) -> Result<(), Fault> {
    let number = snapshot.item.number;
    review.check_lines(&outbox.github.changed_files(number).await?)?;
    if let (Some(_), Some(pull)) = (author.claim(), &snapshot.item.pull) {
        let resolved_by_agents = outbox.store.read(move |tx| tx.resolved_by_agents(number)).await?;
        review.check_not_dismissed(pull, &resolved_by_agents)?;
    }
    Ok(())
}
