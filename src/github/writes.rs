//! Single writes. Each is one attempt: after an [`ErrorKind::Uncertain`](super::ErrorKind) the caller finds
//! out what happened.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::read::comment_path;
use super::transport::Call;
use super::{Client, ErrorKind, Result};
use crate::model::choices::{CloseReason, HideReason, Reaction};
use crate::model::ids::{CommentId, ItemKind, ItemNumber, NodeId};
use crate::model::write::{NewReview, Verdict};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Posted {
    pub id: CommentId,
    pub url: String,
}

#[derive(Deserialize)]
struct Created {
    id: u64,
    html_url: String,
}

impl Client {
    pub async fn create_comment(&self, item: ItemNumber, body: &str) -> Result<Posted> {
        self.post_comment(
            &["issues", &item.to_string(), "comments"],
            body,
            CommentId::Conversation,
        )
        .await
    }

    /// Replies in the review thread that starts with `first`.
    pub async fn reply(&self, item: ItemNumber, first: CommentId, body: &str) -> Result<Posted> {
        let CommentId::Inline(first) = first else {
            let message = format!("{first} is not in a review thread: give an id such as discussion_r1");
            return Err(super::Error::new(ErrorKind::Refused, message));
        };
        let path = [
            "pulls",
            &item.to_string(),
            "comments",
            &first.to_string(),
            "replies",
        ];
        self.post_comment(&path, body, CommentId::Inline).await
    }

    pub async fn create_review(&self, pull: ItemNumber, review: &NewReview) -> Result<Posted> {
        let event = match review.verdict {
            Verdict::RequestChanges => "REQUEST_CHANGES",
            Verdict::Comment | Verdict::RequestChangesInWords => "COMMENT",
        };
        let mut comments = Vec::new();
        for it in &review.comments {
            let mut comment = json!({ "path": it.path, "line": it.line, "side": it.side, "body": it.body });
            if let Some(start) = it.start_line {
                comment["start_line"] = start.into();
                comment["start_side"] = json!(it.side);
            }
            comments.push(comment);
        }
        let request =
            json!({ "commit_id": review.commit, "event": event, "body": review.body, "comments": comments });
        let answer = self
            .rest(Call::post(request), &["pulls", &pull.to_string(), "reviews"])
            .await?;
        let created: Created = answer.json()?;
        Ok(Posted {
            id: CommentId::Review(created.id),
            url: created.html_url,
        })
    }

    pub async fn edit_comment(&self, comment: CommentId, body: &str) -> Result<()> {
        let (family, id) = comment_path(comment)?;
        self.rest(Call::patch(json!({ "body": body })), &[family, "comments", &id])
            .await
            .map(drop)
    }

    pub async fn delete_comment(&self, comment: CommentId) -> Result<()> {
        let (family, id) = comment_path(comment)?;
        self.rest(Call::delete(), &[family, "comments", &id])
            .await
            .map(drop)
    }

    pub async fn minimize(&self, comment: &NodeId, reason: HideReason) -> Result<()> {
        self.mutate("Minimize", json!({ "id": comment, "reason": constant(reason) }))
            .await
    }

    pub async fn unminimize(&self, comment: &NodeId) -> Result<()> {
        self.mutate("Unminimize", json!({ "id": comment })).await
    }

    pub async fn edit_item(&self, item: ItemNumber, title: Option<&str>, body: Option<&str>) -> Result<()> {
        let given = [("title", title), ("body", body)]
            .into_iter()
            .filter_map(|(key, text)| Some((key, text?)));
        self.patch_item(item, ItemKind::Issue, given.collect()).await
    }

    pub async fn set_base(&self, pull: ItemNumber, base: &str) -> Result<()> {
        self.patch_item(pull, ItemKind::Pr, json!({ "base": base })).await
    }

    /// A team is written `organisation/slug`.
    pub async fn request_reviews(&self, pull: ItemNumber, names: &[String]) -> Result<()> {
        let people: Vec<_> = names.iter().filter(|name| !name.contains('/')).collect();
        let teams: Vec<_> = names
            .iter()
            .filter_map(|name| Some(name.split_once('/')?.1))
            .collect();
        let call = Call::post(json!({ "reviewers": people, "team_reviewers": teams }));
        self.rest(call, &["pulls", &pull.to_string(), "requested_reviewers"])
            .await
            .map(drop)
    }

    pub async fn add_labels(&self, item: ItemNumber, labels: &[String]) -> Result<()> {
        if labels.is_empty() {
            return Ok(());
        }
        self.rest(
            Call::post(json!({ "labels": labels })),
            &["issues", &item.to_string(), "labels"],
        )
        .await
        .map(drop)
    }

    /// A label that is not there counts as removed.
    pub async fn remove_label(&self, item: ItemNumber, label: &str) -> Result<()> {
        let removal = self
            .rest(Call::delete(), &["issues", &item.to_string(), "labels", label])
            .await;
        super::error::unless_gone(removal).map(drop)
    }

    /// Only an Issue takes a reason.
    pub async fn close(&self, item: ItemNumber, kind: ItemKind, reason: Option<CloseReason>) -> Result<()> {
        let mut change = json!({ "state": "closed" });
        if let (ItemKind::Issue, Some(reason)) = (kind, reason) {
            change["state_reason"] = json!(reason);
        }
        self.patch_item(item, kind, change).await
    }

    pub async fn reopen(&self, item: ItemNumber, kind: ItemKind) -> Result<()> {
        self.patch_item(item, kind, json!({ "state": "open" })).await
    }

    pub async fn set_draft(&self, pull: &NodeId, draft: bool) -> Result<()> {
        self.mutate(
            if draft { "ConvertToDraft" } else { "MarkReady" },
            json!({ "id": pull }),
        )
        .await
    }

    pub async fn set_resolved(&self, thread: &NodeId, resolved: bool) -> Result<()> {
        self.mutate(
            if resolved { "Resolve" } else { "Unresolve" },
            json!({ "id": thread }),
        )
        .await
    }

    pub async fn react(&self, subject: &NodeId, reaction: Reaction) -> Result<()> {
        self.mutate("React", json!({ "id": subject, "content": constant(reaction) }))
            .await
    }

    pub async fn unreact(&self, subject: &NodeId, reaction: Reaction) -> Result<()> {
        self.mutate("Unreact", json!({ "id": subject, "content": constant(reaction) }))
            .await
    }

    pub(super) async fn patch_item(&self, item: ItemNumber, kind: ItemKind, change: Value) -> Result<()> {
        let family = if kind == ItemKind::Pr { "pulls" } else { "issues" };
        self.rest(Call::patch(change), &[family, &item.to_string()])
            .await
            .map(drop)
    }

    async fn post_comment(&self, path: &[&str], body: &str, id: fn(u64) -> CommentId) -> Result<Posted> {
        let created: Created = self
            .rest(Call::post(json!({ "body": body })), path)
            .await?
            .json()?;
        Ok(Posted {
            id: id(created.id),
            url: created.html_url,
        })
    }
}

/// GraphQL's name for a choice is Braid's in capitals.
fn constant(choice: impl Serialize) -> Option<String> {
    json!(choice).as_str().map(str::to_uppercase)
}
