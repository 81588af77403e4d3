//! Turns what `braid gh` asks for into a write, given a fresh read of its target.

mod edit;
mod ensure;
mod issue;
mod review;

use serde::{Deserialize, Serialize};

pub use self::edit::Edit;
pub use self::ensure::{EnsurePull, NewPull};
pub use self::issue::CreateIssue;
pub use self::review::Review;
use crate::context::attachments::addresses;
use crate::context::blocks::Context;
use crate::context::marker::{MAX_BODY_CHARS, Marker, unsigned};
use crate::context::visible;
use crate::model::choices::{CloseReason, HideReason};
use crate::model::ids::{CommentId, ItemKind};
use crate::model::snapshot::{Account, Comment, Item, Snapshot, State, Thread};
use crate::model::write::{Receipt, Write};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    Comment {
        body: String,
    },
    Reply {
        id: CommentId,
        body: String,
    },
    EditComment {
        id: CommentId,
        body: String,
    },
    DeleteComment {
        id: CommentId,
    },
    Hide {
        id: CommentId,
        reason: Option<HideReason>,
    },
    Resolve {
        id: CommentId,
        resolved: bool,
    },
    Edit(Edit),
    Close {
        reason: Option<CloseReason>,
    },
    Reopen,
    Draft {
        draft: bool,
    },
    EnsurePull(EnsurePull),
    Review(Review),
    CreateIssue(CreateIssue),
}

/// Who a comment says it is from.
pub struct Byline<'a> {
    pub me: &'a Account,
    pub name: &'a str,
    pub role: &'a str,
    /// If not, it is the operator, who sees on GitHub what an edit replaces.
    pub is_agent: bool,
}

/// The item that a request is for.
pub struct Target<'a> {
    pub snapshot: &'a Snapshot,
    /// What is shown of it. `None` if GitHub could not be read just now.
    pub context: Option<&'a Context>,
}

/// The request cannot be carried out as given. Each message names the remedy.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct BadRequest(pub String);

impl Action {
    /// The comment that it acts on, which decides its item.
    pub fn comment(&self) -> Option<CommentId> {
        match self {
            Self::Reply { id, .. }
            | Self::EditComment { id, .. }
            | Self::DeleteComment { id }
            | Self::Hide { id, .. }
            | Self::Resolve { id, .. } => Some(*id),
            _ => None,
        }
    }

    /// The same, without the characters that a reader on GitHub would not see and another model would.
    pub fn without_invisible(mut self) -> Self {
        let texts: Vec<&mut String> = match &mut self {
            Self::Comment { body } | Self::Reply { body, .. } | Self::EditComment { body, .. } => vec![body],
            Self::Edit(Edit {
                title,
                body,
                section,
                add_labels,
                ..
            }) => title
                .iter_mut()
                .chain(body)
                .chain(section)
                .chain(add_labels)
                .collect(),
            Self::EnsurePull(EnsurePull {
                head, title, body, ..
            }) => head.iter_mut().chain(title).chain(body).collect(),
            Self::Review(Review { body, comments, .. }) => comments
                .iter_mut()
                .map(|comment| &mut comment.body)
                .chain([body])
                .collect(),
            Self::CreateIssue(CreateIssue {
                title, body, labels, ..
            }) => labels.iter_mut().chain([title, body]).collect(),
            Self::DeleteComment { .. }
            | Self::Hide { .. }
            | Self::Resolve { .. }
            | Self::Close { .. }
            | Self::Reopen
            | Self::Draft { .. } => Vec::new(),
        };
        for text in texts {
            *text = visible::strip(text).into_owned();
        }
        self
    }

    /// The write, and the receipt to give unless GitHub's answer has a better one. `new_pull` is for `pr ensure`.
    pub fn resolve(
        &self,
        target: &Target,
        byline: &Byline,
        marker: &Marker,
        new_pull: Option<NewPull>,
    ) -> Result<(Write, Receipt), BadRequest> {
        let item = &target.snapshot.item;
        let sign = |body: &str| byline.sign(marker, body);
        let write = match self.clone() {
            Self::Comment { body } => Write::Comment { body: sign(&body)? },
            Self::Reply { id, body } => {
                let first = thread(item, id)?.comments.first().map_or(id, |first| first.id);
                Write::Reply {
                    thread: first,
                    body: sign(&body)?,
                }
            }
            Self::EditComment { id, body } => Write::EditComment {
                id: own(item, id, byline)?,
                body: sign(&body)?,
            },
            Self::DeleteComment { id } => Write::DeleteComment {
                id: own(item, id, byline)?,
            },
            Self::Hide { id, reason } => Write::Hide {
                id,
                node: comment(item, id)?.node.clone(),
                reason,
            },
            Self::Resolve { id, resolved } => Write::Resolve {
                node: thread(item, id)?.node.clone(),
                resolved,
            },
            Self::Edit(edit) => edit.resolve(target, byline)?,
            Self::Close { .. } | Self::Reopen if item.state == State::Merged => {
                return Err(BadRequest(format!(
                    "#{} is merged, so it cannot be closed or reopened",
                    item.number
                )));
            }
            Self::Close { reason } => Write::Close {
                kind: item.kind(),
                reason,
            },
            Self::Reopen => Write::Reopen { kind: item.kind() },
            Self::Draft { draft } => Write::Draft {
                node: item.node.clone(),
                draft,
            },
            Self::Review(review) => review.resolve(item, byline, marker)?,
            Self::CreateIssue(issue) => issue.resolve(target, byline, marker)?,
            Self::EnsurePull(ensure) => {
                let new_pull = new_pull.ok_or_else(|| BadRequest("no branch has been chosen".into()))?;
                ensure.resolve(target, byline, new_pull)?
            }
        };
        let url = self
            .comment()
            .and_then(|id| item.comment(id))
            .map_or(&item.url, |comment| &comment.url);
        Ok((
            write,
            Receipt {
                url: url.clone(),
                comment: self.comment(),
                number: None,
            },
        ))
    }
}

impl Byline<'_> {
    fn sign(&self, marker: &Marker, body: &str) -> Result<String, BadRequest> {
        let body = unsigned(body, self.role);
        if body.trim().is_empty() {
            return Err(BadRequest("the body is empty: give --body or --body-file".into()));
        }
        within_limit(marker.sign(self.name, self.role, body))
    }
}

impl Target<'_> {
    /// Braid's credential fetches what is attached to a trusted person's description, even after an agent has edited
    /// it. So an agent must not add an address there, which could be of another private repository's file.
    fn expect_no_new_attachment(&self, description: &str) -> Result<(), BadRequest> {
        if !self.snapshot.repository.is_private {
            return Ok(());
        }
        let item = &self.snapshot.item;
        let mut known = addresses(&visible::text(&item.description.body), item);
        let shown = self.context.iter().flat_map(|context| &context.attachments);
        known.extend(shown.filter(|it| it.is_trusted).map(|it| it.url.clone()));
        match addresses(description, item)
            .into_iter()
            .find(|url| !known.contains(url))
        {
            Some(url) => Err(BadRequest(format!(
                "no trusted person attached {url} to #{}: link to the comment that has it instead",
                item.number
            ))),
            None => Ok(()),
        }
    }
}

/// Refuses a command of `gh issue` aimed at a pull request, or the other way round.
pub fn expect_kind(item: &Item, expected: Option<ItemKind>) -> Result<(), BadRequest> {
    match (expected, item.kind()) {
        (Some(ItemKind::Issue), ItemKind::Pr) => Err(BadRequest(format!(
            "#{} is a pull request: use `braid gh pr`, or give an Issue's number",
            item.number
        ))),
        (Some(ItemKind::Pr), ItemKind::Issue) => Err(BadRequest(format!(
            "#{} is an Issue: use `braid gh issue`, or give a pull request's number",
            item.number
        ))),
        _ => Ok(()),
    }
}

/// Refuses labels that the repository does not have. GitHub would create them, typos and all.
pub fn expect_labels(wanted: &[String], known: &[String]) -> Result<(), BadRequest> {
    const NAMED: usize = 50;
    let is_known = |name: &String| {
        known
            .iter()
            .any(|label| label.to_lowercase() == name.to_lowercase())
    };
    let Some(unknown) = wanted.iter().find(|name| !is_known(name)) else {
        return Ok(());
    };
    let names: Vec<_> = known
        .iter()
        .take(NAMED)
        .map(|label| format!("`{}`", visible::line(label)))
        .collect();
    let choice = match known.len() {
        0 => "It has no labels".to_owned(),
        1..=NAMED => format!("It has {}", names.join(", ")),
        count => format!("Among its {count} are {}", names.join(", ")),
    };
    Err(BadRequest(format!(
        "the repository has no label `{unknown}`, and only people make new ones. {choice}"
    )))
}

fn comment(item: &Item, id: CommentId) -> Result<&Comment, BadRequest> {
    let missing = || {
        BadRequest(format!(
            "#{} has no {id}: use an id that Context shows",
            item.number
        ))
    };
    item.comment(id).ok_or_else(missing)
}

fn thread(item: &Item, id: CommentId) -> Result<&Thread, BadRequest> {
    let mut threads = item.pull.iter().flat_map(|pull| &pull.threads);
    threads
        .find(|thread| thread.comments.iter().any(|comment| comment.id == id))
        .ok_or_else(|| {
            BadRequest(format!(
                "{id} is in no review thread of #{}: answer it with `braid gh comment create`",
                item.number
            ))
        })
}

fn own(item: &Item, id: CommentId, byline: &Byline) -> Result<CommentId, BadRequest> {
    let text = &comment(item, id)?.text;
    let under_my_name = text
        .author
        .as_ref()
        .is_some_and(|author| author.is(&byline.me.login));
    if under_my_name && (byline.me.is_bot() || Marker::find(&text.body).is_some()) {
        Ok(id)
    } else {
        Err(BadRequest(format!(
            "{id} is not Braid's own comment: answer it with a new one instead"
        )))
    }
}

fn within_limit(body: String) -> Result<String, BadRequest> {
    match body.chars().count() {
        ..=MAX_BODY_CHARS => Ok(body),
        length => Err(BadRequest(format!(
            "the text is {length} characters with its attribution, and GitHub takes {MAX_BODY_CHARS}: shorten or split it"
        ))),
    }
}
