//! Hints that something changed, and how a webhook's payload yields them. Pure.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::config;
use crate::context::snapshot::Account;
pub use crate::events::{Hint, Target};
use crate::ids::{CommentId, CommitId, ItemNumber, NodeId};

/// Turns payloads into hints for one repository.
#[derive(Clone, Debug)]
pub struct Interpreter {
    summons: Summons,
    repository_id: u64,
}

/// What a payload says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meaning {
    pub action: Option<String>,
    pub hints: Vec<Hint>,
}

/// The signs that someone may be calling for Braid. It errs towards yes, since a read decides.
#[derive(Clone, Debug)]
pub(super) struct Summons {
    handle: String,
    label: String,
    assignee: Option<String>,
}

/// An item, a comment or a review, as REST and webhooks give them.
#[derive(Default, Deserialize)]
pub(super) struct Entry {
    id: Option<u64>,
    pub number: Option<ItemNumber>,
    pub user: Option<Account>,
    pub pull_request: Option<IgnoredAny>,
    title: Option<String>,
    body: Option<String>,
    labels: Option<Vec<Option<Label>>>,
    assignees: Option<Vec<Option<Account>>>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
struct Id {
    id: u64,
}

/// The little that is relied on when a payload has an unexpected shape.
#[derive(Deserialize)]
struct Envelope {
    repository: Option<Id>,
    issue: Option<Numbered>,
    pull_request: Option<Numbered>,
}

#[derive(Deserialize)]
struct Numbered {
    number: Option<ItemNumber>,
    base: Option<Base>,
}

#[derive(Deserialize)]
struct Base {
    repo: Option<Id>,
}

#[derive(Default, Deserialize)]
struct Payload {
    action: Option<String>,
    repository: Option<Id>,
    sender: Option<Account>,
    issue: Option<Entry>,
    pull_request: Option<Entry>,
    comment: Option<Entry>,
    review: Option<Entry>,
    parent_issue: Option<Numbered>,
    parent_issue_repo: Option<Id>,
    sub_issue: Option<Numbered>,
    sub_issue_repo: Option<Id>,
    blocked_issue: Option<Numbered>,
    blocked_issue_repo: Option<Id>,
    blocking_issue: Option<Numbered>,
    blocking_issue_repo: Option<Id>,
    check_run: Option<Run>,
    check_suite: Option<Run>,
    sha: Option<CommitId>,
    projects_v2_item: Option<ProjectItem>,
}

#[derive(Deserialize)]
struct Run {
    head_sha: CommitId,
    pull_requests: Option<Vec<Option<Numbered>>>,
}

#[derive(Deserialize)]
struct ProjectItem {
    content_node_id: NodeId,
}

impl Interpreter {
    pub fn new(config: &config::GitHub, repository_id: u64) -> Self {
        Self { summons: Summons::new(config), repository_id }
    }

    /// Fails only if `json` is nothing like a webhook's payload.
    pub fn interpret(&self, event: &str, json: &[u8]) -> serde_json::Result<Meaning> {
        let payload = serde_json::from_slice(json)
            .or_else(|_| serde_json::from_slice::<Envelope>(json).map(Payload::from))?;
        let mut hints =
            if self.is_ours(&payload.repository) { self.hints(event, &payload) } else { Vec::new() };
        hints.iter_mut().for_each(|hint| hint.sender.clone_from(&payload.sender));
        Ok(Meaning { action: payload.action, hints })
    }

    fn hints(&self, event: &str, payload: &Payload) -> Vec<Hint> {
        let action = payload.action.as_deref().unwrap_or_default();
        if let Some(item) = payload.issue.as_ref().or(payload.pull_request.as_ref())
            && let Some(number) = item.number
        {
            let remark = payload.comment.as_ref().or(payload.review.as_ref());
            let comment_id: Option<fn(u64) -> CommentId> = match (event, action) {
                ("issue_comment", "created") => Some(CommentId::Conversation),
                ("pull_request_review", "submitted") => Some(CommentId::Review),
                ("pull_request_review_comment", "created") => Some(CommentId::Inline),
                _ => None,
            };
            return vec![Hint {
                summons: !is_known(event, action) || self.summons.is_in(remark.unwrap_or(item)),
                expect: comment_id.and_then(|comment_id| remark?.id.map(comment_id)),
                ..Hint::about(Target::Item(number))
            }];
        }
        let mut targets = self.other_targets(payload);
        match (event, action) {
            ("ping", _) => targets.clear(),
            // A check that has only begun changes nothing that Braid acts on.
            ("check_run" | "check_suite", "created" | "requested" | "in_progress") => targets.clear(),
            _ if targets.is_empty() => targets.push(Target::Repository),
            _ => {}
        }
        targets.into_iter().map(Hint::about).collect()
    }

    fn other_targets(&self, payload: &Payload) -> Vec<Target> {
        let related = [
            (&payload.parent_issue, &payload.parent_issue_repo),
            (&payload.sub_issue, &payload.sub_issue_repo),
            (&payload.blocked_issue, &payload.blocked_issue_repo),
            (&payload.blocking_issue, &payload.blocking_issue_repo),
        ];
        let ours = related.into_iter().filter(|(_, repository)| self.is_ours(repository));
        let mut targets: Vec<_> =
            ours.filter_map(|(issue, _)| issue.as_ref()?.number.map(Target::Item)).collect();
        if let Some(run) = [&payload.check_run, &payload.check_suite].into_iter().flatten().next() {
            let pulls = run.pull_requests.iter().flatten().flatten();
            let ours = pulls.filter(|pull| pull.base.as_ref().is_none_or(|base| self.is_ours(&base.repo)));
            targets.extend(ours.filter_map(|pull| pull.number.map(Target::Item)));
            // Runs for a fork's pull request name only the commit.
            if targets.is_empty() {
                targets.push(Target::Commit(run.head_sha.clone()));
            }
        }
        targets.extend(payload.sha.clone().map(Target::Commit));
        targets
            .extend(payload.projects_v2_item.iter().map(|item| Target::Node(item.content_node_id.clone())));
        targets
    }

    fn is_ours(&self, repository: &Option<Id>) -> bool {
        repository.as_ref().is_none_or(|repository| repository.id == self.repository_id)
    }
}

impl From<Envelope> for Payload {
    fn from(envelope: Envelope) -> Self {
        let number = envelope.issue.or(envelope.pull_request).and_then(|item| item.number);
        Self {
            repository: envelope.repository,
            issue: Some(Entry { number, ..Entry::default() }),
            ..Self::default()
        }
    }
}

impl Summons {
    pub fn new(config: &config::GitHub) -> Self {
        Self {
            handle: config.handle.clone(),
            label: config.label.to_lowercase(),
            assignee: config.assignee.clone(),
        }
    }

    pub fn is_in(&self, entry: &Entry) -> bool {
        let is_handle = |text: &str| {
            text.get(..self.handle.len()).is_some_and(|name| name.eq_ignore_ascii_case(&self.handle))
        };
        let is_assignee = |account: &Account| self.assignee.as_ref().is_some_and(|login| account.is(login));
        // A mention in a title starts nothing, but it is read so that `braid status` can say so.
        entry.title.iter().chain(&entry.body).flat_map(|text| text.split('@').skip(1)).any(is_handle)
            || entry.labels.iter().flatten().flatten().any(|label| label.name.to_lowercase() == self.label)
            || entry.assignees.iter().flatten().flatten().any(is_assignee)
    }
}

fn is_known(event: &str, action: &str) -> bool {
    let actions = match event {
        "issues" => {
            "opened edited deleted transferred closed reopened assigned unassigned labeled unlabeled milestoned \
             demilestoned locked unlocked pinned unpinned typed untyped field_added field_removed"
        }
        "pull_request" => {
            "opened edited closed reopened synchronize converted_to_draft ready_for_review assigned unassigned \
             labeled unlabeled milestoned demilestoned locked unlocked review_requested review_request_removed \
             auto_merge_enabled auto_merge_disabled enqueued dequeued"
        }
        "issue_comment" => "created edited deleted pinned unpinned",
        "pull_request_review" => "submitted edited dismissed",
        "pull_request_review_comment" => "created edited deleted",
        "pull_request_review_thread" => "resolved unresolved",
        _ => "",
    };
    actions.split_whitespace().any(|known| known == action)
}
