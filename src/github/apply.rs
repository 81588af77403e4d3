//! Turns a recorded write into requests, and GitHub's answers into what came of it.

use super::{Client, Error, ErrorKind, Posted, PullRequestPlan, Result};
use crate::model::ids::{CommentId, ItemNumber};
use crate::model::write::{NewReview, Receipt, Verdict, Write};
use crate::writer::lifecycle::Sent;

/// Where a write goes.
pub struct Destination<'a> {
    pub item: ItemNumber,
    /// The address of the item or comment that it acts on.
    pub url: &'a str,
    /// The item's status comment, if it has one.
    pub status_comment: Option<CommentId>,
}

/// The requests of one write that GitHub has applied so far, each as a clause such as `the title was changed`.
type Applied = Vec<String>;

impl Client {
    /// Makes one attempt.
    pub async fn apply(&self, write: &Write, to: &Destination<'_>) -> Sent {
        let mut applied = Applied::new();
        match self.request(write, to, &mut applied).await {
            Ok(receipt) => Sent::Applied(receipt),
            Err(error) => outcome_of(&error, write, to, &applied),
        }
    }

    async fn request(
        &self,
        write: &Write,
        to: &Destination<'_>,
        applied: &mut Applied,
    ) -> Result<Option<Receipt>> {
        let item = to.item;
        let posted = |Posted { id, url }| {
            Some(Receipt {
                url,
                comment: Some(id),
                number: None,
            })
        };
        match write {
            Write::Comment { body } => return self.create_comment(item, body).await.map(posted),
            Write::Reply { thread, body } => return self.reply(item, *thread, body).await.map(posted),
            Write::Review(review) => return self.create_review(item, review).await.map(posted),
            Write::CreateIssue(issue) => return self.create_issue(issue).await.map(Some),
            Write::Block { issue } => self.add_blocker(*issue, item).await?,
            Write::Status { body, needed } => match (to.status_comment, needed) {
                (Some(id), true) => self.edit_comment(id, body).await?,
                (Some(id), false) => self.delete_comment(id).await?,
                (None, true) => return self.create_comment(item, body).await.map(posted),
                (None, false) => {}
            },
            Write::EnsurePull {
                issue,
                base,
                head,
                head_use,
                title,
                body,
            } => {
                let plan = PullRequestPlan {
                    issue: item,
                    issue_node: issue.clone(),
                    base: base.clone(),
                    head: head.clone(),
                    head_use: *head_use,
                    title: title.clone(),
                    body: body.clone(),
                };
                let pull = self.ensure_pull(&plan).await?;
                return Ok(Some(Receipt {
                    url: pull.url,
                    comment: None,
                    number: Some(pull.number),
                }));
            }
            Write::EditComment { id, body } => self.edit_comment(*id, body).await?,
            Write::DeleteComment { id } => self.delete_comment(*id).await?,
            Write::Hide {
                node,
                reason: Some(reason),
                ..
            } => self.minimize(node, *reason).await?,
            Write::Hide {
                node, reason: None, ..
            } => self.unminimize(node).await?,
            Write::Edit {
                title,
                body,
                add_labels,
                remove_labels,
                base,
                add_reviewers,
            } => {
                if let Some(base) = base {
                    self.set_base(item, base).await?;
                    applied.push("the base was changed".into());
                }
                if title.is_some() || body.is_some() {
                    self.edit_item(item, title.as_deref(), body.as_deref()).await?;
                    applied.extend(title.iter().map(|_| "the title was changed".to_owned()));
                    applied.extend(body.iter().map(|_| "the description was changed".to_owned()));
                }
                self.change_labels(item, add_labels, remove_labels, applied)
                    .await?;
                if !add_reviewers.is_empty() {
                    let requested = self.request_reviews(item, add_reviewers).await;
                    requested.map_err(|error| explained("no review was requested".into(), error))?;
                }
            }
            Write::Close { kind, reason } => self.close(item, *kind, *reason).await?,
            Write::Reopen { kind } => self.reopen(item, *kind).await?,
            Write::Draft { node, draft } => self.set_draft(node, *draft).await?,
            Write::Resolve { node, resolved } => self.set_resolved(node, *resolved).await?,
            Write::React {
                node,
                reaction,
                present: true,
            } => self.react(node, *reaction).await?,
            Write::React {
                node,
                reaction,
                present: false,
            } => self.unreact(node, *reaction).await?,
        }
        Ok(None)
    }

    async fn change_labels(
        &self,
        item: ItemNumber,
        add: &[String],
        remove: &[String],
        applied: &mut Applied,
    ) -> Result<()> {
        if !add.is_empty() {
            let added = self.add_labels(item, add).await;
            let later = if remove.is_empty() { "" } else { " or removed" };
            added.map_err(|error| explained(format!("no label was added{later}"), error))?;
            applied.push("the labels were added".into());
        }
        for (done, label) in remove.iter().enumerate() {
            let removed = self.remove_label(item, label).await;
            let left = || {
                format!(
                    "{} of {} labels were not removed",
                    remove.len() - done,
                    remove.len()
                )
            };
            removed.map_err(|error| explained(left(), error))?;
            if done == 0 {
                applied.push("the first label was removed".into());
            }
        }
        Ok(())
    }
}

fn explained(what: String, error: Error) -> Error {
    Error::new(error.kind(), format!("{what} ({error})"))
}

fn outcome_of(error: &Error, write: &Write, to: &Destination, applied: &[String]) -> Sent {
    let why = match applied {
        [] => error.to_string(),
        _ => format!("{}, but {error}", applied.join(" and ")),
    };
    match (error.kind(), write) {
        (ErrorKind::Gone, Write::Status { .. }) if to.status_comment.is_some() => Sent::StatusDeleted,
        (ErrorKind::Gone, Write::DeleteComment { .. }) => Sent::Applied(None),
        // In token mode Braid's account is a person's. While they have a review in draft, which may be for days, GitHub
        // takes no reply from that account in any thread of the pull request.
        (ErrorKind::Refused, Write::Reply { body, .. }) if error.says("pending review") => {
            Sent::Replaced(Write::Comment {
                body: below_attribution(body, &format!("In reply to {}:", to.url)),
            })
        }
        (ErrorKind::Refused, Write::Review(review))
            if review.verdict == Verdict::RequestChanges && error.says("your own pull request") =>
        {
            Sent::Replaced(Write::Review(NewReview {
                verdict: Verdict::RequestChangesInWords,
                body: below_attribution(&review.body, "**Changes requested.**"),
                ..review.clone()
            }))
        }
        (ErrorKind::Gone | ErrorKind::Refused, _) if applied.is_empty() => Sent::Refused(why),
        (ErrorKind::Gone | ErrorKind::Refused, _) => Sent::PartlyRefused(why),
        (ErrorKind::Transient | ErrorKind::Unauthorized, _) => Sent::Failed(why),
        (ErrorKind::Uncertain, _) => Sent::Unanswered(why),
    }
}

/// Adds a line where an unclosed code fence in the body cannot swallow it.
fn below_attribution(body: &str, line: &str) -> String {
    body.replacen("\n\n", &format!("\n\n{line}\n\n"), 1)
}
