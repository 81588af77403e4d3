//! A write as it is recorded before it leaves the process.

use serde::{Deserialize, Serialize};

use super::choices::{CloseReason, HideReason, Reaction};
use super::ids::{CommentId, CommitId, Digest, ItemKind, ItemNumber, NodeId};
use super::part::{Part, draft_digest, source_digest};
use super::snapshot::{Fact, Field, Side, State};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "write", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Write {
    Comment {
        body: String,
    },
    /// `thread` is the thread's first comment.
    Reply {
        thread: CommentId,
        body: String,
    },
    EditComment {
        id: CommentId,
        body: String,
    },
    DeleteComment {
        id: CommentId,
    },
    /// Without a reason, it unhides.
    Hide {
        id: CommentId,
        node: NodeId,
        reason: Option<HideReason>,
    },
    Edit {
        title: Option<String>,
        body: Option<String>,
        add_labels: Vec<String>,
        remove_labels: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        base: Option<String>,
        /// Logins, and teams as `organisation/slug`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        add_reviewers: Vec<String>,
    },
    Close {
        kind: ItemKind,
        reason: Option<CloseReason>,
    },
    Reopen {
        kind: ItemKind,
    },
    Draft {
        node: NodeId,
        draft: bool,
    },
    Resolve {
        node: NodeId,
        resolved: bool,
    },
    EnsurePull {
        /// For a backport, the merged pull request.
        issue: NodeId,
        base: String,
        head: String,
        #[serde(default, skip_serializing_if = "HeadUse::is_default")]
        head_use: HeadUse,
        title: String,
        body: String,
    },
    Review(NewReview),
    /// Its item is the parent, or else its author's own. Its labels and blockers follow as writes of their own.
    CreateIssue(NewIssue),
    /// Makes its item a blocker of this Issue.
    Block {
        issue: ItemNumber,
    },
    /// With `needed` false there is nothing to say, and the comment is deleted.
    Status {
        body: String,
        needed: bool,
    },
    React {
        node: NodeId,
        reaction: Reaction,
        present: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewReview {
    pub commit: CommitId,
    pub verdict: Verdict,
    pub body: String,
    pub comments: Vec<LineComment>,
}

/// What a review says of the whole. Agents never approve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Comment,
    RequestChanges,
    /// It asks for changes, and goes as a comment because the pull request is the account's own.
    RequestChangesInWords,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LineComment {
    pub path: String,
    /// The last line.
    pub line: u32,
    pub start_line: Option<u32>,
    #[serde(default)]
    pub side: Side,
    /// GitHub's own lists have it, so it is taken if it is the same as `side`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_side: Option<Side>,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewIssue {
    pub title: String,
    pub body: String,
    pub parent: Option<ItemNumber>,
    pub blocked_by: Vec<ItemNumber>,
    pub labels: Vec<String>,
}

impl NewReview {
    pub fn has_findings(&self) -> bool {
        self.verdict != Verdict::Comment || !self.comments.is_empty()
    }
}

/// The order in which writes are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Agent,
    Status,
    Reaction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum WriteState {
    Pending,
    Sending,
    /// It was sent and no answer came.
    Uncertain,
    Applied,
    /// GitHub refused it for good.
    Rejected,
    /// It took several requests. GitHub applied the first ones, and refused the rest for good.
    Partial,
    /// A person changed the text first.
    Conflict,
    /// It may or may not be on GitHub, and Braid has stopped trying.
    Ambiguous,
    /// It was never sent, because its turn was fenced or a newer write replaced it.
    Superseded,
}

/// What an applied write made or changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub url: String,
    pub comment: Option<CommentId>,
    /// The item that `pr ensure` or `issue create` gave.
    pub number: Option<ItemNumber>,
}

/// What a write changes, as a later read will see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// A new comment with this source, which its marker makes unique.
    Created(Digest),
    Wrote(Part, Digest),
    Removed(Part),
    Hid(CommentId, bool),
    /// The thread, by the digest of its id.
    Resolved(Digest, bool),
    Became(State),
    /// A pull request was linked, which also takes its Development branch off the Issue.
    Linked,
    /// The item got a sub-issue, or came to block an Issue.
    Related,
}

/// What Braid may do to a pull request's head branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HeadUse {
    /// Make it. It is Braid's own from then on.
    Create,
    /// Add an empty commit if it has no commits of its own, since GitHub opens no pull request without one.
    #[default]
    Commit,
    /// Leave it as it is.
    AsItIs,
}

impl HeadUse {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl Write {
    /// Its name in the database, in logs and in `braid status`.
    pub fn verb(&self) -> &'static str {
        self.into()
    }

    pub fn class(&self) -> Class {
        match self {
            Self::Status { .. } => Class::Status,
            Self::React { .. } => Class::Reaction,
            _ => Class::Agent,
        }
    }

    /// Whether sending it twice could leave two of something. Such a write has a marker.
    pub fn creates(&self) -> bool {
        matches!(
            self,
            Self::Comment { .. }
                | Self::Reply { .. }
                | Self::Status { needed: true, .. }
                | Self::Review(_)
                | Self::CreateIssue(_)
        )
    }

    /// How a later read will recognise it.
    pub fn effects(&self) -> Vec<Effect> {
        let wrote = |part, text: &String| Effect::Wrote(part, source_digest(text));
        let label = |name: &String| {
            Part::of(&Fact {
                field: Field::Label,
                value: name.clone(),
            })
        };
        match self {
            Self::Comment { body } | Self::Reply { body, .. } => vec![Effect::Created(source_digest(body))],
            Self::EditComment { id, body } => vec![wrote(Part::Comment(*id), body)],
            Self::DeleteComment { id } => vec![Effect::Removed(Part::Comment(*id))],
            Self::Hide { id, reason, .. } => vec![Effect::Hid(*id, reason.is_some())],
            Self::Edit {
                title,
                body,
                add_labels,
                remove_labels,
                base,
                ..
            } => {
                let mut effects = Vec::new();
                effects.extend(base.iter().map(|base| wrote(Part::Base, base)));
                effects.extend(title.iter().map(|title| wrote(Part::Title, title)));
                effects.extend(body.iter().map(|body| wrote(Part::Description, body)));
                effects.extend(
                    add_labels
                        .iter()
                        .map(|name| Effect::Wrote(label(name), Digest::default())),
                );
                effects.extend(remove_labels.iter().map(|name| Effect::Removed(label(name))));
                effects
            }
            Self::Close { .. } => vec![Effect::Became(State::Closed)],
            Self::Reopen { .. } => vec![Effect::Became(State::Open)],
            Self::Draft { draft, .. } => vec![Effect::Wrote(Part::Draft, draft_digest(*draft))],
            Self::Resolve { node, resolved } => vec![Effect::Resolved(Digest::of(&node.0), *resolved)],
            Self::Review(review) => {
                let comments = review.comments.iter().map(|comment| &comment.body);
                let texts = [&review.body].into_iter().chain(comments);
                texts.map(|text| Effect::Created(source_digest(text))).collect()
            }
            Self::CreateIssue(issue) => {
                let texts = [&issue.title, &issue.body].map(|text| Effect::Created(source_digest(text)));
                texts
                    .into_iter()
                    .chain(issue.parent.map(|_| Effect::Related))
                    .collect()
            }
            Self::Block { .. } => vec![Effect::Related],
            Self::EnsurePull { .. } => vec![Effect::Linked],
            Self::Status { .. } | Self::React { .. } => Vec::new(),
        }
    }

    /// The texts that it replaces or removes.
    pub fn overwrites(&self) -> Vec<Part> {
        match self {
            Self::EditComment { id, .. } | Self::DeleteComment { id } => vec![Part::Comment(*id)],
            Self::Edit { title, body, .. } => {
                let mut parts = Vec::new();
                if title.is_some() {
                    parts.push(Part::Title);
                }
                if body.is_some() {
                    parts.push(Part::Description);
                }
                parts
            }
            _ => Vec::new(),
        }
    }
}

impl WriteState {
    pub fn is_settled(self) -> bool {
        !matches!(self, Self::Pending | Self::Sending | Self::Uncertain)
    }

    /// Whether the write has happened, or still may.
    pub fn is_live(self) -> bool {
        !matches!(
            self,
            Self::Rejected | Self::Partial | Self::Conflict | Self::Superseded
        )
    }

    /// Whether it ended in a way that people should hear of.
    pub fn is_failure(self) -> bool {
        matches!(
            self,
            Self::Rejected | Self::Partial | Self::Conflict | Self::Ambiguous
        )
    }
}
