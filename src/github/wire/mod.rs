//! An item as GraphQL gives it, and its translation into the snapshot's terms. Pure.

mod found;
mod metadata;
mod thread;

use serde::Deserialize;
use serde::de::Error as _;
use serde_json::Value;

pub(super) use self::found::findings;
use self::thread::Thread;
use super::document::OPTIONALS;
use crate::model::ids::{CommentId, CommitId, ItemNumber, NodeId};
use crate::model::snapshot as model;
use crate::model::snapshot::{Account, Edit, Field, HeadRepository, State, Text};
use crate::model::time::Time;

/// Translates an Issue or pull request whose connections are all complete.
pub(super) fn item(value: Value, repository_id: u64) -> serde_json::Result<model::Item> {
    let is_pull = value.get("pullState").is_some();
    let unavailable = unavailable(&value, is_pull);
    let pull = is_pull
        .then(|| Pull::deserialize(&value)?.translate(repository_id))
        .transpose()?;
    let metadata = metadata::Metadata::deserialize(&value)?;
    let description = Prose::deserialize(&value)?.text(None);
    let parent = parent(&value["parent"], repository_id)?;
    let item: Item = serde_json::from_value(value)?;
    let rename = item.renames.visible().last().map(Edit::from);
    let comments = item
        .comments
        .nodes
        .into_iter()
        .map(|comment| comment.translate(CommentId::Conversation, None));
    Ok(model::Item {
        number: item.number,
        node: item.id,
        url: item.url,
        title: Text {
            body: item.title,
            author: description.author.clone(),
            created_at: description.created_at,
            edit: rename,
        },
        description,
        state: state(&item.issue_state),
        state_reason: item.state_reason.as_deref().map(words),
        locked: item.locked,
        facts: metadata.facts(repository_id),
        references: metadata.references(repository_id),
        unavailable,
        branches: metadata.branches(repository_id),
        timeline: metadata.timeline(),
        comments: comments.collect::<Result<_, _>>()?,
        pull,
        parent,
    })
}

/// Another repository's Issue may be more private than this one, so its text is not taken.
fn parent(value: &Value, repository_id: u64) -> serde_json::Result<Option<Box<model::Item>>> {
    if value["repository"]["databaseId"] != repository_id {
        return Ok(None);
    }
    let mut value = value.clone();
    value["comments"] = serde_json::json!({ "nodes": [] });
    let mut parent = item(value, repository_id)?;
    parent.unavailable.clear();
    Ok(Some(Box::new(parent)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Repository {
    pub database_id: u64,
    pub name_with_owner: String,
    pub default_branch_ref: Option<Ref>,
    pub usual_base: Option<Ref>,
    #[serde(default)]
    pub is_private: bool,
}

#[derive(Deserialize)]
pub(super) struct Ref {
    name: String,
    target: Commit,
    repository: Option<Box<Repository>>,
}

#[derive(Deserialize)]
struct Commit {
    oid: CommitId,
}

/// A connection in which a null entry would be a gap, and so fails the read.
#[derive(Deserialize)]
struct All<T> {
    nodes: Vec<T>,
}

/// A connection whose entries may be out of the credential's sight.
type Sighted<T> = All<Option<T>>;

#[derive(Clone, Deserialize)]
pub(super) struct Actor {
    #[serde(rename = "__typename")]
    kind: String,
    #[serde(alias = "team")]
    login: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    id: NodeId,
    number: ItemNumber,
    url: String,
    title: String,
    locked: bool,
    #[serde(alias = "pullState")]
    issue_state: String,
    state_reason: Option<String>,
    #[serde(alias = "pullRenames")]
    renames: Sighted<Rename>,
    comments: All<Comment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rename {
    created_at: Time,
    actor: Option<Actor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Prose {
    body: String,
    created_at: Time,
    last_edited_at: Option<Time>,
    author: Option<Actor>,
    editor: Option<Actor>,
}

/// A conversation comment, a review or a review comment.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Comment {
    id: NodeId,
    full_database_id: String,
    url: String,
    is_minimized: bool,
    minimized_reason: Option<String>,
    created_via_email: bool,
    #[serde(default)]
    state: String,
    submitted_at: Option<Time>,
    pull_request_review: Option<Submission>,
    #[serde(default)]
    diff_hunk: String,
    original_commit: Option<Commit>,
    #[serde(flatten)]
    prose: Prose,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Submission {
    submitted_at: Option<Time>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pull {
    is_draft: bool,
    base_ref_name: String,
    base_ref: Option<Ref>,
    head_ref_name: String,
    head_ref_oid: CommitId,
    last_commit: Sighted<PullCommit>,
    is_cross_repository: bool,
    mergeable: model::Mergeable,
    merge_commit: Option<Commit>,
    head_repository: Option<Fork>,
    /// Braid's own note that GitHub would not show the fork.
    #[serde(default)]
    head_repository_denied: bool,
    #[serde(default)]
    rollup: Value,
    links: Sighted<Reference>,
    manual_links: Sighted<Reference>,
    reviews: All<Comment>,
    review_threads: All<Thread>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fork {
    name_with_owner: String,
}

/// Another Issue or pull request.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Reference {
    number: ItemNumber,
    title: String,
    state: String,
    state_reason: Option<String>,
    repository: Repository,
    created_at: Option<Time>,
    author: Option<Actor>,
}

#[derive(Deserialize)]
struct PullCommit {
    commit: Committed,
}

#[derive(Deserialize)]
struct Committed {
    oid: CommitId,
    committer: Option<Committer>,
}

#[derive(Deserialize)]
struct Committer {
    name: Option<String>,
}

impl<T> Sighted<T> {
    fn visible(self) -> impl Iterator<Item = T> {
        self.nodes.into_iter().flatten()
    }
}

impl From<Ref> for model::Branch {
    fn from(branch: Ref) -> Self {
        Self {
            name: branch.name,
            commit: branch.target.oid,
        }
    }
}

impl From<Rename> for Edit {
    fn from(rename: Rename) -> Self {
        Self {
            by: account(rename.actor),
            at: rename.created_at,
        }
    }
}

impl Reference {
    fn name(&self) -> String {
        format!("{}#{}", self.repository.name_with_owner, self.number)
    }

    fn translate(&self, repository_id: u64) -> model::Reference {
        let mut reference = model::Reference {
            name: self.name(),
            state: state(&self.state),
            is_abandoned: matches!(self.state_reason.as_deref(), Some("NOT_PLANNED" | "DUPLICATE")),
            number: None,
            title: None,
            author: None,
        };
        if self.repository.database_id == repository_id {
            reference.number = Some(self.number);
            reference.title = Some(self.title.clone());
            reference.author = account(self.author.clone());
        }
        reference
    }

    /// A link counts as added by the pull request's author, when it was opened.
    fn linking(&self) -> Option<model::TimelineEvent> {
        Some(model::TimelineEvent {
            action: model::TimelineAction::Added(self.as_linked_pull()),
            by: account(self.author.clone()),
            at: self.created_at?,
        })
    }

    fn as_linked_pull(&self) -> model::Fact {
        model::Fact {
            field: Field::LinkedPr,
            value: self.name(),
        }
    }

    /// Adds this pull request, which is in the same repository, to those that GitHub lists for the Issue.
    pub(super) fn link_to(&self, issue: &mut model::Item) {
        issue.facts.push(self.as_linked_pull());
        issue.references.push(self.translate(self.repository.database_id));
        issue.timeline.extend(self.linking());
        issue.timeline.sort_by_key(|event| event.at);
    }
}

impl Prose {
    fn text(self, submitted_at: Option<Time>) -> Text {
        let created_at = submitted_at.map_or(self.created_at, |at| at.max(self.created_at));
        // An edit made while the review was pending became visible only with the review.
        let edit = self.last_edited_at.map(|at| Edit {
            by: account(self.editor),
            at: at.max(created_at),
        });
        Text {
            body: self.body,
            author: account(self.author),
            created_at,
            edit,
        }
    }
}

impl Comment {
    fn is_submitted(&self) -> bool {
        self.state != "PENDING"
    }

    fn translate(
        self,
        id: fn(u64) -> CommentId,
        submitted_at: Option<Time>,
    ) -> serde_json::Result<model::Comment> {
        let reason = self
            .minimized_reason
            .unwrap_or_default()
            .to_lowercase()
            .replace('_', "-");
        Ok(model::Comment {
            id: id(self.full_database_id.parse().map_err(serde_json::Error::custom)?),
            node: self.id,
            url: self.url,
            text: self.prose.text(submitted_at),
            hidden: self.is_minimized.then_some(reason),
            via_email: self.created_via_email,
        })
    }
}

impl Pull {
    fn translate(self, repository_id: u64) -> serde_json::Result<model::Pull> {
        // Just after a push, the rollup may still be the old head's.
        let is_current = self.rollup["commit"]["oid"] == self.head_ref_oid.0;
        let checks_failing = is_current && super::checks::failures(&self.rollup) > 0;
        let last_commit = self.last_commit.visible().map(|entry| entry.commit).next();
        let head_commit = last_commit.filter(|commit| commit.oid == self.head_ref_oid);
        let head_committer = head_commit.and_then(|commit| commit.committer?.name);
        let manual: Vec<_> = self.manual_links.visible().map(|issue| issue.name()).collect();
        let links = self.links.visible().map(|issue| model::Link {
            reference: issue.name(),
            number: (issue.repository.database_id == repository_id).then_some(issue.number),
            state: state(&issue.state),
            manual: manual.contains(&issue.name()),
        });
        let reviews = self
            .reviews
            .nodes
            .into_iter()
            .filter(Comment::is_submitted)
            .map(|review| {
                let (verdict, submitted_at) = (words(&review.state), review.submitted_at);
                Ok(model::Review {
                    comment: review.translate(CommentId::Review, submitted_at)?,
                    verdict,
                })
            });
        let mut reviews = reviews.collect::<serde_json::Result<Vec<_>>>()?;
        reviews.sort_by_key(|review| review.comment.text.created_at);
        let mut threads = self
            .review_threads
            .nodes
            .into_iter()
            .map(Thread::translate)
            .collect::<Result<Vec<_>, _>>()?;
        threads.retain(|thread| !thread.comments.is_empty());
        Ok(model::Pull {
            draft: self.is_draft,
            base: self.base_ref_name,
            base_commit: self.base_ref.map(|base| base.target.oid),
            head: model::Branch {
                name: self.head_ref_name,
                commit: self.head_ref_oid,
            },
            head_in: match self.head_repository {
                None if self.head_repository_denied => HeadRepository::Fork(None),
                None => HeadRepository::DeletedFork,
                Some(fork) if self.is_cross_repository => HeadRepository::Fork(Some(fork.name_with_owner)),
                Some(_) => HeadRepository::Same,
            },
            head_committer,
            checks_failing,
            failed_checks: Vec::new(),
            mergeable: self.mergeable,
            merge_commit: self.merge_commit.map(|commit| commit.oid),
            links: links.collect(),
            reviews,
            threads,
        })
    }
}

/// The fields that the answer lacks, or of which it shows only entries that are out of sight.
fn unavailable(item: &Value, is_pull: bool) -> Vec<Field> {
    let all_hidden = |nodes: &Vec<Value>| !nodes.is_empty() && nodes.iter().all(Value::is_null);
    let keys = OPTIONALS
        .iter()
        .filter(|optional| optional.is_for_issues() != is_pull)
        .flat_map(|optional| optional.keys);
    keys.filter(|(key, _)| {
        item.get(key)
            .is_none_or(|value| value["nodes"].as_array().is_some_and(all_hidden))
    })
    .filter_map(|(_, field)| *field)
    .collect()
}

/// A bot or an import placeholder may have the same bare login as a person, so theirs are marked.
pub(super) fn account(actor: Option<Actor>) -> Option<Account> {
    let Actor { kind, login } = actor?;
    let login = login?;
    Some(Account::new(match kind.as_str() {
        "Bot" => format!("{}[bot]", login.trim_end_matches("[bot]")),
        "Mannequin" => format!("{login}[mannequin]"),
        _ => login,
    }))
}

fn state(name: &str) -> State {
    match name {
        "OPEN" => State::Open,
        "MERGED" => State::Merged,
        _ => State::Closed,
    }
}

/// `NOT_PLANNED` becomes `not planned`.
fn words(constant: &str) -> String {
    constant.to_lowercase().replace('_', " ")
}
