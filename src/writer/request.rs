//! Turns what `braid gh` asks for into a write, given a fresh read of its target.

use serde::{Deserialize, Serialize};

use super::choices::{CloseReason, HideReason};
use super::marker::{MAX_BODY_CHARS, Marker, unsigned};
use super::{Receipt, Write, link};
use crate::context::snapshot::{Account, Comment, Item, Snapshot, State, Thread};
use crate::ids::{CommentId, ItemKind};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    Comment { body: String },
    Reply { id: CommentId, body: String },
    EditComment { id: CommentId, body: String },
    DeleteComment { id: CommentId },
    Hide { id: CommentId, reason: Option<HideReason> },
    Resolve { id: CommentId, resolved: bool },
    Edit { title: Option<String>, body: Option<String>, add_labels: Vec<String>, remove_labels: Vec<String> },
    Close { reason: Option<CloseReason> },
    Reopen,
    Draft { draft: bool },
    EnsurePull { comment: Option<CommentId>, head: Option<String>, title: Option<String> },
}

/// Who a comment says it is from.
pub struct Byline<'a> {
    pub me: &'a Account,
    pub name: &'a str,
    pub role: &'a str,
}

/// What is known of an Issue's pull requests and title when `pr ensure` chooses its names.
pub struct PullDefaults<'a> {
    pub earlier_pulls: usize,
    /// The Issue's title, unless it is withheld.
    pub title: Option<&'a str>,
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

    /// The write, and the receipt to give unless GitHub's answer has a better one.
    pub fn resolve(
        &self,
        snapshot: &Snapshot,
        byline: &Byline,
        marker: &Marker,
        defaults: &PullDefaults,
    ) -> Result<(Write, Receipt), BadRequest> {
        let item = &snapshot.item;
        let sign = |body: &str| match unsigned(body, byline.role) {
            body if body.trim().is_empty() => {
                Err(BadRequest("the body is empty: give --body or --body-file".into()))
            }
            body => within_limit(marker.sign(byline.name, byline.role, body)),
        };
        let write = match self.clone() {
            Self::Comment { body } => Write::Comment { body: sign(&body)? },
            Self::Reply { id, body } => {
                let first = thread(item, id)?.comments.first().map_or(id, |first| first.id);
                Write::Reply { thread: first, body: sign(&body)? }
            }
            Self::EditComment { id, body } => {
                Write::EditComment { id: own(item, id, byline)?, body: sign(&body)? }
            }
            Self::DeleteComment { id } => Write::DeleteComment { id: own(item, id, byline)? },
            Self::Hide { id, reason } => Write::Hide { id, node: comment(item, id)?.node.clone(), reason },
            Self::Resolve { id, resolved } => {
                Write::Resolve { node: thread(item, id)?.node.clone(), resolved }
            }
            Self::Edit { title, body, add_labels, remove_labels } => {
                let body = body.map(|body| link::keep(&item.description.body, body));
                Write::Edit { title, body: body.map(within_limit).transpose()?, add_labels, remove_labels }
            }
            Self::Close { .. } | Self::Reopen if item.state == State::Merged => {
                return Err(BadRequest(format!(
                    "#{} is merged, so it cannot be closed or reopened",
                    item.number
                )));
            }
            Self::Close { reason } => Write::Close { kind: item.kind(), reason },
            Self::Reopen => Write::Reopen { kind: item.kind() },
            Self::Draft { draft } => Write::Draft { node: item.node.clone(), draft },
            Self::EnsurePull { comment: request, head, title } => {
                let request = request.map(|id| comment(item, id)).transpose()?;
                pull(snapshot, byline, defaults, request, head, title)?
            }
        };
        let url = self.comment().and_then(|id| item.comment(id)).map_or(&item.url, |comment| &comment.url);
        Ok((write, Receipt { url: url.clone(), comment: self.comment(), number: None }))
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

fn pull(
    snapshot: &Snapshot,
    byline: &Byline,
    defaults: &PullDefaults,
    request: Option<&Comment>,
    head: Option<String>,
    title: Option<String>,
) -> Result<Write, BadRequest> {
    let (issue, number) = (&snapshot.item, snapshot.item.number);
    let Some(base) = &snapshot.repository.default_branch else {
        return Err(BadRequest("the repository has no commits: push a first one, then ask again".into()));
    };
    if issue.state != State::Open {
        return Err(BadRequest(format!("#{number} is closed: reopen it first")));
    }
    let head = head.unwrap_or_else(|| match (issue.branches.as_slice(), defaults.earlier_pulls) {
        ([sole], _) if sole.name != base.name => sole.name.clone(),
        (_, 0) => format!("braid/issue-{number}"),
        (_, earlier) => format!("braid/issue-{number}-{}", earlier + 1),
    });
    if head == base.name {
        return Err(BadRequest(format!("`{head}` is the base branch: give another --head, or none")));
    }
    let title = title.or(defaults.title.map(str::to_owned)).unwrap_or_else(|| format!("Implement #{number}"));
    let asked = request.map(|comment| format!(", as requested in {}", comment.url)).unwrap_or_default();
    let body = format!("Implements #{number}{asked}. Opened by Braid's {}.", byline.role);
    Ok(Write::EnsurePull { issue: issue.node.clone(), base: base.name.clone(), head, title, body })
}

fn comment(item: &Item, id: CommentId) -> Result<&Comment, BadRequest> {
    let missing = || BadRequest(format!("#{} has no {id}: use an id that Context shows", item.number));
    item.comment(id).ok_or_else(missing)
}

fn thread(item: &Item, id: CommentId) -> Result<&Thread, BadRequest> {
    let mut threads = item.pull.iter().flat_map(|pull| &pull.threads);
    threads.find(|thread| thread.comments.iter().any(|comment| comment.id == id)).ok_or_else(|| {
        BadRequest(format!(
            "{id} is in no review thread of #{}: answer it with `braid gh comment create`",
            item.number
        ))
    })
}

fn own(item: &Item, id: CommentId, byline: &Byline) -> Result<CommentId, BadRequest> {
    let text = &comment(item, id)?.text;
    let under_my_name = text.author.as_ref().is_some_and(|author| author.is(&byline.me.login));
    if under_my_name && (byline.me.is_bot() || Marker::find(&text.body).is_some()) {
        Ok(id)
    } else {
        Err(BadRequest(format!("{id} is not Braid's own comment: answer it with a new one instead")))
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
