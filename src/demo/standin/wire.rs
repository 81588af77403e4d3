//! The JSON shapes that REST and webhooks share.

use serde_json::{Map, Value, json};

use super::auth::APP_ID;
use super::model::{Check, Comment, Item, Outcome, Pull, REACTIONS, Reaction, node_id, raw};
use super::state::{DEFAULT_BRANCH, State, id_of};
use crate::model::ids::CommentId;
use crate::model::time::Time;

impl State {
    pub(super) fn repository_api_url(&self) -> String {
        format!("{}/repos/{}", self.api_url(), self.repository)
    }

    pub(super) fn user_json(&self, login: &str) -> Value {
        let (prefix, kind) = match login {
            _ if login.ends_with("[bot]") => ("BOT", "Bot"),
            _ if login == self.owner() && self.settings.owned_by_organization => ("O", "Organization"),
            _ => ("U", "User"),
        };
        json!({ "login": login, "id": id_of(login), "node_id": node_id(prefix, id_of(login)), "type": kind })
    }

    pub(super) fn label_json(&self, name: &str) -> Value {
        json!({ "id": id_of(name), "node_id": node_id("LA", id_of(name)), "name": name, "color": "ededed" })
    }

    pub(super) fn app_json(&self) -> Value {
        let pages = if self.enterprise { "github-apps" } else { "apps" };
        json!({
            "id": APP_ID,
            "client_id": "Iv23standin",
            "slug": self.app.slug,
            "name": self.app.slug,
            "owner": self.user_json(self.owner()),
            "html_url": format!("{}/{pages}/{}", self.origin, self.app.slug),
            "permissions": self.app.permissions,
            "events": self.app.events,
        })
    }

    pub(super) fn repository_json(&self) -> Value {
        json!({
            "id": self.id,
            "node_id": node_id("R", self.id),
            "name": self.name(),
            "full_name": self.repository,
            "owner": self.user_json(self.owner()),
            "private": self.settings.private,
            "archived": self.settings.archived,
            "has_issues": true,
            "has_pull_requests": self.settings.pulls_enabled,
            "default_branch": DEFAULT_BRANCH,
            "url": self.repository_api_url(),
            "html_url": self.html_url(),
            "clone_url": format!("{}.git", self.html_url()),
        })
    }

    /// A pull request seen as an Issue has a `pull_request` key.
    pub(super) fn issue_json(&self, item: &Item) -> Value {
        let mut issue = json!({
            "id": item.id(),
            "node_id": item.node_id(),
            "number": item.number,
            "url": format!("{}/issues/{}", self.repository_api_url(), item.number),
            "repository_url": self.repository_api_url(),
            "html_url": self.item_url(item),
            "title": item.title,
            "body": or_null(&item.body),
            "user": self.user_json(&item.author),
            "author_association": self.association(&item.author),
            "state": if item.is_open() { "open" } else { "closed" },
            "state_reason": item.state_reason,
            "locked": item.locked,
            "labels": item.labels.iter().map(|name| self.label_json(name)).collect::<Value>(),
            "assignees": item.assignees.iter().map(|login| self.user_json(login)).collect::<Value>(),
            "milestone": item.milestone.as_ref().map(|title| json!({ "title": title })),
            "comments": item.comments.len(),
            "reactions": tally(&item.reactions),
            "created_at": item.created_at,
            "updated_at": item.updated_at,
            "closed_at": item.closed_at,
        });
        if let Some(pull) = &item.pull {
            issue["draft"] = pull.draft.into();
            issue["pull_request"] = json!({
                "url": self.pull_api_url(item),
                "html_url": self.item_url(item),
                "merged_at": merged_at(item, pull),
            });
        }
        issue
    }

    pub(super) fn pull_json(&self, item: &Item, pull: &Pull) -> Value {
        let owner = pull.fork.as_ref().map_or(self.owner(), |fork| &fork.owner);
        let head_repository = match &pull.fork {
            None => self.repository_json(),
            Some(fork) if fork.deleted => Value::Null,
            Some(_) => {
                json!({ "id": id_of(owner), "full_name": format!("{owner}/{}", self.name()), "fork": true })
            }
        };
        let mut json = self.issue_json(item);
        if let Some(fields) = json.as_object_mut() {
            fields.retain(|key, _| {
                !["pull_request", "state_reason", "reactions", "comments"].contains(&key.as_str())
            });
        }
        json["url"] = self.pull_api_url(item).into();
        json["merged"] = pull.merged_by.is_some().into();
        json["merged_at"] = json!(merged_at(item, pull));
        json["merge_commit_sha"] = json!(pull.merge_sha);
        json["base"] = json!({ "ref": pull.base, "sha": pull.base_sha, "repo": self.repository_json() });
        json["head"] = json!({
            "label": format!("{owner}:{}", pull.head),
            "ref": pull.head,
            "sha": pull.head_sha,
            "repo": head_repository,
        });
        json
    }

    pub(super) fn comment_json(&self, item: &Item, comment: &Comment) -> Value {
        let mut json = json!({
            "id": comment.number(),
            "node_id": comment.node_id(),
            "html_url": self.comment_url(item, comment),
            "body": or_null(&comment.body),
            "user": self.user_json(&comment.author),
            "author_association": self.association(&comment.author),
        });
        let pull = item.pull.as_ref();
        if let Some(review) = pull.and_then(|pull| pull.reviews.iter().find(|it| it.comment.id == comment.id))
        {
            json["state"] = review.verdict.to_string().into();
            json["commit_id"] = json!(review.sha);
            json["submitted_at"] = json!(comment.published_at);
            json["pull_request_url"] = self.pull_api_url(item).into();
            return json;
        }
        json["created_at"] = json!(comment.created_at);
        json["updated_at"] = json!(comment.updated_at);
        json["reactions"] = tally(&comment.reactions);
        if let (CommentId::Inline(_), Some(thread)) =
            (comment.id, pull.and_then(|it| it.thread_of(comment.id)))
        {
            json["pull_request_url"] = self.pull_api_url(item).into();
            json["pull_request_review_id"] = json!(comment.review.map(raw));
            json["path"] = json!(thread.path);
            (json["line"], json["original_line"]) = (thread.line.into(), thread.line.into());
            if thread.comments[0].id != comment.id {
                json["in_reply_to_id"] = thread.comments[0].number().into();
            }
        } else {
            json["issue_url"] = format!("{}/issues/{}", self.repository_api_url(), item.number).into();
            json["minimized"] = json!(comment.hidden.as_ref().map(|reason| json!({ "reason": reason })));
        }
        json
    }

    pub(super) fn reaction_json(&self, reaction: &Reaction) -> Value {
        json!({ "id": reaction.id, "content": reaction.content, "user": self.user_json(&reaction.by) })
    }

    pub(super) fn check_json(&self, sha: &str, check: &Check) -> Value {
        let outcome = check.outcome.to_string();
        if check.job.is_none() {
            return json!({ "id": check.id, "sha": sha, "context": check.name, "state": outcome, "target_url": null });
        }
        let pulls = self.items().filter(|item| item.is_open()).filter_map(|item| {
            let pull = item
                .pull
                .as_ref()
                .filter(|pull| pull.fork.is_none() && pull.head_sha == sha)?;
            Some(json!({ "id": item.id(), "number": item.number, "head": { "ref": pull.head, "sha": sha } }))
        });
        let done = check.outcome != Outcome::Pending;
        json!({
            "id": check.id,
            "name": check.name,
            "head_sha": sha,
            "status": if done { "completed" } else { "in_progress" },
            "conclusion": done.then_some(outcome),
            "details_url": self.job_url(check),
            "pull_requests": pulls.collect::<Value>(),
        })
    }

    fn pull_api_url(&self, item: &Item) -> String {
        format!("{}/pulls/{}", self.repository_api_url(), item.number)
    }
}

fn merged_at(item: &Item, pull: &Pull) -> Option<Time> {
    item.closed_at.filter(|_| pull.merged_by.is_some())
}

fn or_null(body: &str) -> Option<&str> {
    Some(body).filter(|body| !body.is_empty())
}

fn tally(reactions: &[Reaction]) -> Value {
    let count = |name| {
        reactions
            .iter()
            .filter(|reaction| reaction.content == name)
            .count()
    };
    let counts = REACTIONS
        .iter()
        .map(|(name, ..)| (*name, count(*name)))
        .chain([("total_count", reactions.len())]);
    counts
        .map(|(name, count)| (name.to_owned(), count.into()))
        .collect::<Map<_, _>>()
        .into()
}
