//! One complete read of an item, as GitHub has it: nothing is filtered or judged yet.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ids::{CommentId, CommitId, ItemKind, ItemNumber, NodeId};
use super::part::{Key, Part};
use super::time::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub repository: Repository,
    pub item: Item,
    /// A pull request's linked Issues in this repository, by number. Those of other repositories are in
    /// [`Pull::links`] only.
    pub linked: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Repository {
    /// `owner/name`, as it is called now.
    pub name: String,
    /// `None` in a repository with no commits.
    pub default_branch: Option<Branch>,
    /// The branch that `github.base` names, if it does and the branch exists.
    pub usual_base: Option<Branch>,
    pub is_private: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Branch {
    pub name: String,
    pub commit: CommitId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub number: ItemNumber,
    pub node: NodeId,
    pub url: String,
    /// Its `edit` is the latest rename.
    pub title: Text,
    pub description: Text,
    pub state: State,
    /// In lower case, such as `not planned`.
    pub state_reason: Option<String>,
    pub locked: bool,
    pub facts: Vec<Fact>,
    /// The items that those facts name.
    pub references: Vec<Reference>,
    /// Fields that this host or credential cannot serve.
    pub unavailable: Vec<Field>,
    /// An Issue's Development branches in this repository. They are among the `facts` too.
    pub branches: Vec<Branch>,
    /// Who did what, oldest first, as far as GitHub says. Only the recent past is here.
    pub timeline: Vec<TimelineEvent>,
    /// Oldest first.
    pub comments: Vec<Comment>,
    pub pull: Option<Pull>,
    /// An Issue's parent in this repository, with its title and description, and no comments or metadata.
    pub parent: Option<Box<Item>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    #[default]
    Open,
    Closed,
    Merged,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pull {
    pub draft: bool,
    pub base: String,
    /// Where the base branch is now. `None` if it has been deleted.
    pub base_commit: Option<CommitId>,
    pub head: Branch,
    pub head_in: HeadRepository,
    /// The name under which the head was committed. Anyone can choose any.
    pub head_committer: Option<String>,
    /// Whether the latest run of any check or commit status on `head` has failed.
    pub checks_failing: bool,
    /// Their names, as far as the credential may read them.
    pub failed_checks: Vec<String>,
    pub mergeable: Mergeable,
    /// The commit that merging it put on the base.
    pub merge_commit: Option<CommitId>,
    /// Every Issue that it is linked to.
    pub links: Vec<Link>,
    /// Submitted reviews, oldest first.
    pub reviews: Vec<Review>,
    /// Pending comments are left out, and so is a thread with no others.
    pub threads: Vec<Thread>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Mergeable {
    Mergeable,
    Conflicting,
    /// GitHub finds out only when asked, and again whenever the head or the base has moved.
    #[serde(other)]
    Unknown,
}

/// Another Issue or pull request.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    /// `owner/name#12`.
    pub name: String,
    pub state: State,
    /// It was closed as not planned or as a duplicate.
    pub is_abandoned: bool,
    /// Only an item of this repository has these, since another's may be more private.
    pub number: Option<ItemNumber>,
    pub title: Option<String>,
    pub author: Option<Account>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HeadRepository {
    Same,
    /// The fork's `owner/name`, unless it is private and out of the credential's sight.
    Fork(Option<String>),
    DeletedFork,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    /// `owner/name#12`.
    pub reference: String,
    /// Set if the Issue is in this repository.
    pub number: Option<ItemNumber>,
    pub state: State,
    /// Made by hand or through the API, which takes write access, rather than by `Closes #12`.
    pub manual: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Comment {
    pub id: CommentId,
    pub node: NodeId,
    pub url: String,
    pub text: Text,
    /// If it is minimised: why, in lower case.
    pub hidden: Option<String>,
    /// It was sent as a reply to one of GitHub's notifications.
    pub via_email: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Review {
    pub comment: Comment,
    /// In lower case, such as `changes requested`.
    pub verdict: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Thread {
    pub node: NodeId,
    pub path: String,
    /// `None` for a thread on a whole file.
    pub lines: Option<Lines>,
    pub resolved: bool,
    pub resolved_by: Option<Account>,
    /// Oldest first.
    pub comments: Vec<Comment>,
}

/// The lines that a thread was written on.
#[derive(Clone, Debug, PartialEq)]
pub struct Lines {
    /// As they were numbered then.
    pub first: u32,
    pub last: u32,
    pub side: Side,
    /// The pull request's head at the time.
    pub commit: Option<CommitId>,
    /// Their text. GitHub may give only the last of them, or none.
    pub code: Vec<String>,
    /// The number that the last has now. `None` if a later push has changed them.
    pub last_now: Option<u32>,
}

/// A side of a diff.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Side {
    /// The base's lines.
    #[serde(alias = "left")]
    Left,
    /// The head's lines.
    #[default]
    #[serde(alias = "right")]
    Right,
}

/// Something that a person wrote, byte for byte.
#[derive(Clone, Debug, PartialEq)]
pub struct Text {
    pub body: String,
    /// `None` is a deleted account.
    pub author: Option<Account>,
    /// When others could first see it: for a review and its comments, the submission.
    pub created_at: Time,
    pub edit: Option<Edit>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub by: Option<Account>,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Account {
    /// A bot's is always spelled `slug[bot]`, which no person can register.
    pub login: String,
}

/// One value of an item's metadata. A field with several values has one fact for each.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fact {
    pub field: Field,
    /// Items are written `owner/name#12`, and Project fields `Roadmap / Status: Todo`.
    pub value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Field {
    Type,
    Assignee,
    Label,
    Milestone,
    Project,
    Branch,
    Parent,
    SubIssue,
    BlockedBy,
    Blocking,
    DuplicateOf,
    LinkedPr,
    Reviewer,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TimelineEvent {
    pub action: TimelineAction,
    pub by: Option<Account>,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TimelineAction {
    /// A [`Field::LinkedPr`] counts as added by that pull request's author, at its creation.
    Added(Fact),
    Removed(Fact),
    /// Also a merge.
    Closed,
    Reopened,
}

/// What an account may do in the repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    None,
    Read,
    Triage,
    Write,
    Maintain,
    Admin,
}

pub type Roles = BTreeMap<Account, Role>;

impl Repository {
    /// The branch that work starts from, unless someone says otherwise.
    pub fn base(&self) -> Option<&Branch> {
        self.usual_base.as_ref().or(self.default_branch.as_ref())
    }
}

impl Account {
    pub fn new(login: impl Into<String>) -> Self {
        Self { login: login.into() }
    }

    pub fn is_bot(&self) -> bool {
        self.login.ends_with("[bot]")
    }

    /// Logins ignore letter case.
    pub fn is(&self, login: &str) -> bool {
        self.login.eq_ignore_ascii_case(login)
    }
}

impl Fact {
    /// Labels ignore letter case.
    pub fn is_label(&self, name: &str) -> bool {
        self.field == Field::Label && self.value.to_lowercase() == name.to_lowercase()
    }
}

impl Text {
    /// Who answers for this version: its last editor, else its author.
    pub fn writer(&self) -> Option<&Account> {
        self.edit
            .as_ref()
            .map_or(self.author.as_ref(), |edit| edit.by.as_ref())
    }

    pub fn written_at(&self) -> Time {
        self.edit.as_ref().map_or(self.created_at, |edit| edit.at)
    }
}

impl Pull {
    /// Also if that fork has been deleted.
    pub fn is_from_fork(&self) -> bool {
        self.head_in != HeadRepository::Same
    }

    /// Leaves out the wordless review that GitHub wraps around each lone thread comment.
    pub fn spoken_reviews(&self) -> impl Iterator<Item = &Review> {
        self.reviews
            .iter()
            .filter(|review| review.verdict != "commented" || !review.comment.text.body.trim().is_empty())
    }
}

impl Field {
    /// Whether its value names another item.
    pub fn is_relationship(self) -> bool {
        use Field::{BlockedBy, Blocking, DuplicateOf, LinkedPr, Parent, SubIssue};
        matches!(
            self,
            Parent | SubIssue | BlockedBy | Blocking | DuplicateOf | LinkedPr
        )
    }
}

impl Item {
    pub fn kind(&self) -> ItemKind {
        if self.pull.is_some() {
            ItemKind::Pr
        } else {
            ItemKind::Issue
        }
    }

    /// The conversation, then reviews, then review threads.
    pub fn all_comments(&self) -> impl Iterator<Item = &Comment> {
        let review = self.pull.iter().flat_map(|pull| {
            let summaries = pull.reviews.iter().map(|review| &review.comment);
            summaries.chain(pull.threads.iter().flat_map(|thread| &thread.comments))
        });
        self.comments.iter().chain(review)
    }

    /// The other item that one of its facts names.
    pub fn reference(&self, fact: &Fact) -> Option<&Reference> {
        self.references
            .iter()
            .find(|reference| fact.field.is_relationship() && reference.name == fact.value)
    }

    /// The other items that stand in this relationship to it.
    pub fn related(&self, field: Field) -> impl Iterator<Item = &Reference> {
        let facts = self.facts.iter().filter(move |fact| fact.field == field);
        facts.filter_map(|fact| self.reference(fact))
    }

    /// The latest act that added the fact.
    pub fn addition(&self, fact: &Fact) -> Option<&TimelineEvent> {
        let adds_it =
            |event: &&TimelineEvent| matches!(&event.action, TimelineAction::Added(added) if added == fact);
        self.timeline.iter().rfind(adds_it)
    }

    pub fn comment(&self, id: CommentId) -> Option<&Comment> {
        self.all_comments().find(|comment| comment.id == id)
    }
}

impl Snapshot {
    /// The parents, the linked Issues, and then the item itself.
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.parents().into_iter().chain(self.whole_items())
    }

    /// The linked Issues, then the item itself.
    pub fn whole_items(&self) -> impl Iterator<Item = &Item> {
        self.linked.iter().chain([&self.item])
    }

    /// The parents of the whole items, less any that is one itself.
    pub fn parents(&self) -> Vec<&Item> {
        let all = self.whole_items().filter_map(|item| item.parent.as_deref());
        let mut parents: Vec<_> = all.filter(|parent| !self.has_whole(parent.number)).collect();
        parents.sort_by_key(|parent| parent.number);
        parents.dedup_by_key(|parent| parent.number);
        parents
    }

    /// Whether the read would have found this part, were it there.
    pub fn covers(&self, Key(number, part): Key) -> bool {
        let is_parent = || self.parents().iter().any(|parent| parent.number == number);
        self.has_whole(number) || (matches!(part, Part::Title | Part::Description) && is_parent())
    }

    fn has_whole(&self, number: ItemNumber) -> bool {
        self.whole_items().any(|item| item.number == number)
    }
}
