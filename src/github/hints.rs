//! Hints that something changed, and how a webhook's payload yields them. Pure.

use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::config;
use crate::context::visible;
use crate::model::hint::{Expected, Hint, Sign, Target};
use crate::model::ids::{CommentId, CommitId, ItemNumber, NodeId};
use crate::model::part::{Key, Part, source_digest};
use crate::model::snapshot::Account;
use crate::model::time::Time;

/// How much earlier than an item's `updated_at` the timeline may date the event that moved it.
const DATING_SLACK: Duration = Duration::from_secs(5);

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
    updated_at: Option<Time>,
    state: Option<String>,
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

/// A webhook's payload, as far as Braid looks into it.
#[derive(Default, Deserialize)]
pub struct Payload {
    action: Option<String>,
    repository: Option<Id>,
    sender: Option<Account>,
    issue: Option<Entry>,
    pull_request: Option<Entry>,
    comment: Option<Entry>,
    review: Option<Entry>,
    label: Option<Label>,
    assignee: Option<Account>,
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
        Self {
            summons: Summons::new(config),
            repository_id,
        }
    }

    pub fn interpret(&self, event: &str, payload: &Payload) -> Meaning {
        let hints = if self.is_ours(&payload.repository) {
            self.hints(event, payload)
        } else {
            Vec::new()
        };
        Meaning {
            action: payload.action.clone(),
            hints,
        }
    }

    fn hints(&self, event: &str, payload: &Payload) -> Vec<Hint> {
        let action = payload.action.as_deref().unwrap_or_default();
        if let Some(item) = payload.issue.as_ref().or(payload.pull_request.as_ref())
            && let Some(number) = item.number
        {
            return vec![self.item_hint(event, payload, item, number)];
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

    fn item_hint(&self, event: &str, payload: &Payload, item: &Entry, number: ItemNumber) -> Hint {
        let action = payload.action.as_deref().unwrap_or_default();
        let text = payload
            .comment
            .as_ref()
            .or(payload.review.as_ref())
            .unwrap_or(item);
        let mut hint = Hint {
            summons: !is_known(event, action) || self.summons.is_in(text),
            sender: payload.sender.clone(),
            ..Hint::about(Target::Item(number))
        };
        let part = match event {
            "issues" | "pull_request" => Some(Part::Description),
            "issue_comment" => text.id.map(CommentId::Conversation).map(Part::Comment),
            "pull_request_review" => text.id.map(CommentId::Review).map(Part::Comment),
            "pull_request_review_comment" => text.id.map(CommentId::Inline).map(Part::Comment),
            _ => None,
        };
        let is_handover = payload
            .label
            .as_ref()
            .is_some_and(|label| self.summons.is_label(label))
            || payload
                .assignee
                .as_ref()
                .is_some_and(|account| self.summons.is_assignee(account));
        match (action, part) {
            ("created" | "submitted", Some(part @ Part::Comment(id))) => {
                hint.sign = self.summons.sign_of_text(text, part);
                hint.expect = Some(Expected::Comment(id));
            }
            ("opened" | "edited", Some(part)) => {
                hint.sign = self.summons.sign_of_text(text, part);
                hint.expect = Some(text.expected_text(Key(number, part)));
            }
            ("deleted", Some(Part::Comment(id))) => hint.deleted = Some(id),
            ("labeled" | "assigned", _) if is_handover => {
                let since = item.updated_at.map_or(Time::default(), |at| at - DATING_SLACK);
                hint.expect = Some(Expected::Handover(number, since));
            }
            _ => {}
        }
        hint
    }

    fn other_targets(&self, payload: &Payload) -> Vec<Target> {
        let related = [
            (&payload.parent_issue, &payload.parent_issue_repo),
            (&payload.sub_issue, &payload.sub_issue_repo),
            (&payload.blocked_issue, &payload.blocked_issue_repo),
            (&payload.blocking_issue, &payload.blocking_issue_repo),
        ];
        let ours = related
            .into_iter()
            .filter(|(_, repository)| self.is_ours(repository));
        let mut targets: Vec<_> = ours
            .filter_map(|(issue, _)| issue.as_ref()?.number.map(Target::Item))
            .collect();
        if let Some(run) = [&payload.check_run, &payload.check_suite]
            .into_iter()
            .flatten()
            .next()
        {
            let pulls = run.pull_requests.iter().flatten().flatten();
            let ours = pulls.filter(|pull| pull.base.as_ref().is_none_or(|base| self.is_ours(&base.repo)));
            targets.extend(ours.filter_map(|pull| pull.number.map(Target::Item)));
            // Runs for a fork's pull request name only the commit.
            if targets.is_empty() {
                targets.push(Target::Commit(run.head_sha.clone()));
            }
        }
        targets.extend(payload.sha.clone().map(Target::Commit));
        targets.extend(
            payload
                .projects_v2_item
                .iter()
                .map(|item| Target::Node(item.content_node_id.clone())),
        );
        targets
    }

    fn is_ours(&self, repository: &Option<Id>) -> bool {
        repository
            .as_ref()
            .is_none_or(|repository| repository.id == self.repository_id)
    }
}

impl Payload {
    /// Fails only if `json` is nothing like a webhook's payload.
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(json).or_else(|_| serde_json::from_slice::<Envelope>(json).map(Self::from))
    }

    /// `None` for what concerns an installation or a Project.
    pub fn repository_id(&self) -> Option<u64> {
        self.repository.as_ref().map(|repository| repository.id)
    }
}

impl From<Envelope> for Payload {
    fn from(envelope: Envelope) -> Self {
        let number = envelope
            .issue
            .or(envelope.pull_request)
            .and_then(|item| item.number);
        Self {
            repository: envelope.repository,
            issue: Some(Entry {
                number,
                ..Entry::default()
            }),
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

    fn is_in(&self, entry: &Entry) -> bool {
        self.has_handle(entry) || self.has_label_or_assignee(entry)
    }

    /// A mention in a title starts nothing, but it is read so that `braid status` can say so.
    pub fn has_handle(&self, entry: &Entry) -> bool {
        entry
            .title
            .iter()
            .chain(&entry.body)
            .any(|text| visible::names(text, &self.handle))
    }

    pub fn has_label_or_assignee(&self, entry: &Entry) -> bool {
        entry
            .labels
            .iter()
            .flatten()
            .flatten()
            .any(|label| self.is_label(label))
            || entry
                .assignees
                .iter()
                .flatten()
                .flatten()
                .any(|account| self.is_assignee(account))
    }

    /// `entry` is the text `part`, as its sender has just written it.
    pub fn sign_of_text(&self, entry: &Entry, part: Part) -> Sign {
        let names_braid = entry
            .body
            .as_ref()
            .is_some_and(|body| visible::names(body, &self.handle));
        if names_braid {
            Sign::Mention(part)
        } else {
            Sign::Text
        }
    }

    fn is_label(&self, label: &Label) -> bool {
        label.name.to_lowercase() == self.label
    }

    fn is_assignee(&self, account: &Account) -> bool {
        self.assignee.as_ref().is_some_and(|login| account.is(login))
    }
}

impl Entry {
    pub fn is_open(&self) -> bool {
        self.state.as_deref() != Some("closed")
    }

    pub fn expected_text(&self, key: Key) -> Expected {
        Expected::Text(key, source_digest(self.body.as_deref().unwrap_or_default()))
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
