//! What the stand-in stores. Tests and the demo page read these same plain values.
//!
//! People are named by login. A bot's is `slug[bot]`, and a deleted account's is [`GHOST`].

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use crate::model::ids::{CommentId, ItemNumber};
use crate::model::snapshot::{Side, State as ItemState};
use crate::model::time::Time;

/// The login of every deleted account. GraphQL serves it as a null author.
pub const GHOST: &str = "ghost";

/// An Issue or pull request.
#[derive(Clone, Debug, Default)]
pub struct Item {
    pub number: ItemNumber,
    pub title: String,
    pub body: String,
    pub author: String,
    pub created_at: Time,
    pub updated_at: Time,
    /// The description's edits, oldest first.
    pub edits: Vec<Edit>,
    pub state: ItemState,
    /// As REST spells it: `completed`, `not_planned`, `duplicate` or `reopened`.
    pub state_reason: Option<String>,
    pub closed_at: Option<Time>,
    pub locked: bool,
    pub labels: Vec<String>,
    pub assignees: Vec<String>,
    pub milestone: Option<String>,
    pub issue_type: Option<String>,
    /// Values by Project title, then by field name.
    pub projects: BTreeMap<String, BTreeMap<String, String>>,
    pub parent: Option<ItemNumber>,
    pub sub_issues: BTreeSet<ItemNumber>,
    pub blocked_by: BTreeSet<ItemNumber>,
    pub blocking: BTreeSet<ItemNumber>,
    pub duplicate_of: Option<ItemNumber>,
    /// Development branches.
    pub branches: Vec<String>,
    pub linked_prs: BTreeSet<ItemNumber>,
    pub events: Vec<Event>,
    pub reactions: Vec<Reaction>,
    /// The conversation, oldest first.
    pub comments: Vec<Comment>,
    pub pull: Option<Pull>,
    pub gone: Option<Gone>,
    pub(super) database_id: u64,
    pub(super) listed_from: Option<Instant>,
    pub(super) found_from: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gone {
    Deleted,
    Transferred,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub by: String,
    pub at: Time,
}

/// A conversation comment, a review's summary or an inline comment.
#[derive(Clone, Debug, PartialEq)]
pub struct Comment {
    pub id: CommentId,
    pub author: String,
    pub body: String,
    pub created_at: Time,
    pub updated_at: Time,
    pub edits: Vec<Edit>,
    /// Why it is minimised, such as `off-topic`.
    pub hidden: Option<String>,
    pub via_email: bool,
    pub reactions: Vec<Reaction>,
    /// The review that an inline comment belongs to.
    pub review: Option<CommentId>,
    /// When others could first see it. `None` in a pending review.
    pub published_at: Option<Time>,
    pub(super) listed_from: Instant,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reaction {
    pub id: u64,
    pub by: String,
    /// As REST spells it, such as `+1` or `eyes`.
    pub content: String,
}

/// Each reaction's REST name, GraphQL name and picture.
pub const REACTIONS: [(&str, &str, &str); 8] = [
    ("+1", "THUMBS_UP", "👍"),
    ("-1", "THUMBS_DOWN", "👎"),
    ("laugh", "LAUGH", "😄"),
    ("hooray", "HOORAY", "🎉"),
    ("confused", "CONFUSED", "😕"),
    ("heart", "HEART", "❤️"),
    ("rocket", "ROCKET", "🚀"),
    ("eyes", "EYES", "👀"),
];

#[derive(Clone, Debug, Default)]
pub struct Pull {
    pub draft: bool,
    pub base: String,
    pub base_sha: String,
    pub head: String,
    pub head_sha: String,
    pub fork: Option<Fork>,
    /// The commits that the base lacked at the last push, oldest first.
    pub commits: Vec<Commit>,
    /// Issues linked by hand or through the API.
    pub manual_links: BTreeSet<ItemNumber>,
    /// Issues linked by `Closes #N`.
    pub keyword_links: BTreeSet<ItemNumber>,
    /// Logins, and teams as `organisation/slug`.
    pub reviewers: Vec<String>,
    pub reviews: Vec<Review>,
    pub threads: Vec<Thread>,
    pub merged_by: Option<String>,
    pub merge_sha: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fork {
    pub owner: String,
    pub deleted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Commit {
    pub sha: String,
    pub tree: String,
    pub parents: Vec<String>,
    pub author: String,
    pub committer: String,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Review {
    pub comment: Comment,
    pub verdict: Verdict,
    pub sha: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Verdict {
    Pending,
    Commented,
    Approved,
    ChangesRequested,
    Dismissed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Thread {
    pub id: u64,
    pub path: String,
    /// The last line that it was written on.
    pub line: u32,
    pub anchor: Anchor,
    pub resolved_by: Option<String>,
    /// Oldest first, and never empty.
    pub comments: Vec<Comment>,
}

/// The code that a thread was written on.
#[derive(Clone, Debug, PartialEq)]
pub struct Anchor {
    /// Set if the thread is on several lines.
    pub start_line: Option<u32>,
    pub side: Side,
    pub commit: String,
    pub hunk: String,
    /// How far later pushes have moved its lines. `None` once it is outdated.
    pub moved_by: Option<i32>,
}

/// An entry of an item's timeline.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub id: u64,
    pub by: String,
    pub at: Time,
    pub action: TimelineAction,
}

/// The variants are named for GraphQL's event types, less `Event`.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
pub enum TimelineAction {
    Labeled(String),
    Unlabeled(String),
    Assigned(String),
    Unassigned(String),
    Milestoned(String),
    Demilestoned(String),
    RenamedTitle { from: String, to: String },
    IssueTypeAdded(String),
    IssueTypeChanged(String),
    IssueTypeRemoved(String),
    SubIssueAdded(ItemNumber),
    SubIssueRemoved(ItemNumber),
    ParentIssueAdded(ItemNumber),
    ParentIssueRemoved(ItemNumber),
    BlockedByAdded(ItemNumber),
    BlockedByRemoved(ItemNumber),
    BlockingAdded(ItemNumber),
    BlockingRemoved(ItemNumber),
    Connected(ItemNumber),
    Disconnected(ItemNumber),
    ReviewRequested(String),
    Closed,
    Reopened,
    Merged,
    Locked,
    Unlocked,
    ReadyForReview,
    ConvertToDraft,
}

/// A check run or a commit status. Every attempt is kept, and the latest of each name in each run counts.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub id: u64,
    pub name: String,
    pub outcome: Outcome,
    /// A commit status has none.
    pub job: Option<Job>,
    pub at: Time,
}

/// What a check run has of GitHub Actions.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub run: Run,
    pub log: String,
}

/// One run of an Actions workflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    pub workflow: u64,
    pub number: u64,
}

impl Run {
    pub const FIRST: Self = Self {
        workflow: 1,
        number: 1,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Pending,
    Success,
    Failure,
    /// Only a check run can end so.
    Cancelled,
}

impl Item {
    pub(super) fn id(&self) -> u64 {
        self.database_id
    }

    pub(super) fn node_id(&self) -> String {
        node_id(if self.pull.is_some() { "PR" } else { "I" }, self.id())
    }

    pub fn is_open(&self) -> bool {
        self.state == ItemState::Open
    }

    /// Whether a read by its number finds it yet.
    pub(super) fn can_be_found(&self) -> bool {
        self.found_from.is_none_or(|from| from <= Instant::now())
    }

    pub(super) fn is_listed(&self) -> bool {
        self.gone.is_none() && self.listed_from.is_none_or(|from| from <= Instant::now())
    }
}

impl Comment {
    /// The contents of its reactions, oldest first.
    pub fn reaction_names(&self) -> Vec<&str> {
        self.reactions
            .iter()
            .map(|reaction| reaction.content.as_str())
            .collect()
    }

    pub(super) fn number(&self) -> u64 {
        raw(self.id)
    }

    pub(super) fn node_id(&self) -> String {
        match self.id {
            CommentId::Conversation(id) => node_id("IC", id),
            CommentId::Review(id) => node_id("PRR", id),
            CommentId::Inline(id) => node_id("PRRC", id),
        }
    }

    pub(super) fn is_listed_for(&self, viewer: &str) -> bool {
        (self.published_at.is_some() || self.author == viewer) && self.listed_from <= Instant::now()
    }
}

impl Pull {
    pub fn links(&self) -> BTreeSet<ItemNumber> {
        &self.manual_links | &self.keyword_links
    }

    pub fn thread_of(&self, id: CommentId) -> Option<&Thread> {
        self.threads
            .iter()
            .find(|thread| thread.comments.iter().any(|comment| comment.id == id))
    }
}

pub(super) fn raw(id: CommentId) -> u64 {
    let (CommentId::Conversation(id) | CommentId::Review(id) | CommentId::Inline(id)) = id;
    id
}

pub(super) fn node_id(prefix: &str, id: u64) -> String {
    format!("{prefix}_kwDO{id:x}")
}

pub(super) fn parse_node_id(text: &str) -> Option<(&str, u64)> {
    let (prefix, id) = text.split_once("_kwDO")?;
    Some((prefix, u64::from_str_radix(id, 16).ok()?))
}
