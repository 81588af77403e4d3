//! `braid gh`: an agent's, or the operator's, way to GitHub. It talks only to the socket.

mod args;
mod reads;
mod unknown;

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use anyhow::Result;

pub use self::args::Args;
use self::args::{Body, Command, Comment, Edit, Ensure, Issue, NewComment, NewIssue, NewReview, Pr, Review};
use self::reads::Reader;
use super::client::Client;
use super::{Failure, Locator};
use crate::model::ids::ItemKind;
use crate::model::write::{Receipt, Verdict};
use crate::reference::ItemReference;
use crate::socket::{Fault, MAX_REQUEST_BYTES, Operation, WriteRequest};
use crate::writer::link::Relation;
use crate::writer::request::{self, Action};

pub fn run(
    locator: &Locator,
    Args {
        command,
        request_id,
        repo,
        format,
    }: Args,
) -> Result<()> {
    let (issue, pull) = (Some(ItemKind::Issue), Some(ItemKind::Pr));
    let reader = Reader {
        locator,
        format,
        repository: repo.clone(),
    };
    let mut other_items = Vec::new();
    let (item, kind, action) = match command {
        Command::Issue(Issue::View(view)) | Command::Pr(Pr::View(view)) => return reader.view(view.target),
        Command::Issue(Issue::List(list)) => return reader.list(ItemKind::Issue, list),
        Command::Pr(Pr::List(list)) => return reader.list(ItemKind::Pr, list),
        Command::Pr(Pr::Diff { target, name_only }) => return reader.diff(target, name_only),
        Command::Pr(Pr::Checks(checks)) => return reader.checks(checks),
        Command::Unknown(words) => return Err(unknown::refuse("", &words).into()),
        Command::Comment(Comment::Unknown(words)) => return Err(unknown::refuse("comment", &words).into()),
        Command::Issue(Issue::Unknown(words)) => return Err(unknown::refuse("issue", &words).into()),
        Command::Pr(Pr::Unknown(words)) => return Err(unknown::refuse("pr", &words).into()),
        Command::Review(Review::Unknown(words)) => return Err(unknown::refuse("review", &words).into()),
        Command::Comment(Comment::Create(new))
        | Command::Issue(Issue::Comment(new))
        | Command::Pr(Pr::Comment(new)) => {
            let NewComment { target, body } = new;
            (
                target.item,
                None,
                Action::Comment {
                    body: body.required()?,
                },
            )
        }
        Command::Comment(Comment::Edit { comment, body }) => (
            None,
            None,
            Action::EditComment {
                id: comment.id,
                body: body.required()?,
            },
        ),
        Command::Comment(Comment::Delete { comment, .. }) => {
            (None, None, Action::DeleteComment { id: comment.id })
        }
        Command::Comment(Comment::Minimize { comment, reason }) => (
            None,
            None,
            Action::Hide {
                id: comment.id,
                reason: Some(reason),
            },
        ),
        Command::Comment(Comment::Unminimize(comment)) => (
            None,
            None,
            Action::Hide {
                id: comment.id,
                reason: None,
            },
        ),
        Command::Issue(Issue::Edit(edit)) => (
            edit.target.item.clone(),
            issue,
            edit.action(request::Edit::default())?,
        ),
        Command::Issue(Issue::Create(new)) => {
            other_items.clone_from(&new.blocked_by);
            let kind = new.parent.as_ref().and(issue);
            (new.parent.clone(), kind, new.action()?)
        }
        Command::Pr(Pr::Review(review)) => (review.target.item.clone(), pull, review.action()?),
        Command::Issue(Issue::Close { target, reason }) => (target.item, issue, Action::Close { reason }),
        Command::Issue(Issue::Reopen(target)) => (target.item, issue, Action::Reopen),
        Command::Pr(Pr::Ensure(ensure)) => (ensure.target.item.clone(), None, ensure.action()?),
        Command::Pr(Pr::Edit {
            edit,
            base,
            add_reviewer,
        }) => {
            let of_a_pull = request::Edit {
                base,
                add_reviewers: add_reviewer,
                ..request::Edit::default()
            };
            (edit.target.item.clone(), pull, edit.action(of_a_pull)?)
        }
        Command::Pr(Pr::Ready { target, undo }) => (target.item, pull, Action::Draft { draft: undo }),
        Command::Pr(Pr::Close(target)) => (target.item, pull, Action::Close { reason: None }),
        Command::Pr(Pr::Reopen(target)) => (target.item, pull, Action::Reopen),
        Command::Review(Review::Reply { thread, body }) => (
            None,
            None,
            Action::Reply {
                id: thread.id,
                body: body.required()?,
            },
        ),
        Command::Review(Review::Resolve(thread)) => (
            None,
            None,
            Action::Resolve {
                id: thread.id,
                resolved: true,
            },
        ),
        Command::Review(Review::Unresolve(thread)) => (
            None,
            None,
            Action::Resolve {
                id: thread.id,
                resolved: false,
            },
        ),
    };
    let receipt: Receipt = Client::connect(locator)?
        .about(repo)
        .ask(Operation::Write(WriteRequest {
            item,
            kind,
            action,
            other_items,
            request_id,
        }))?;
    format.print(&receipt, |receipt| receipt.url.clone())
}

impl Edit {
    /// `rest` has what only a pull request takes.
    fn action(self, rest: request::Edit) -> Result<Action> {
        let edit = request::Edit {
            title: self.title,
            body: self.body.read()?,
            section: self.section,
            add_labels: self.add_label,
            remove_labels: self.remove_label,
            ..rest
        };
        if edit == request::Edit::default() {
            let flags = "give --title, --body, --body-file, --add-label or --remove-label";
            return Err(Failure::usage("there is nothing to change").next(flags).into());
        }
        Ok(Action::Edit(edit))
    }
}

impl Ensure {
    fn action(self) -> Result<Action> {
        Ok(Action::EnsurePull(request::EnsurePull {
            comment: self.comment,
            head: self.head,
            title: self.title,
            base: self.base,
            body: self.body.read()?,
            relation: if self.part_of {
                Relation::PartOf
            } else {
                Relation::Closes
            },
        }))
    }
}

impl NewIssue {
    fn action(self) -> Result<Action> {
        let blockers: BTreeSet<_> = self.blocked_by.iter().map(ItemReference::number).collect();
        Ok(Action::CreateIssue(request::CreateIssue {
            title: self.title,
            body: self.body.required()?,
            is_sub_issue: self.parent.is_some(),
            blocked_by: blockers.into_iter().collect(),
            labels: self.label,
        }))
    }
}

impl NewReview {
    fn action(self) -> Result<Action> {
        if self.approve {
            return Err(Failure::usage("only people approve")
                .next("use --comment, and say what you found")
                .into());
        }
        let stdin = Some(Path::new("-"));
        if self.comments.as_deref() == stdin && self.body.body_file.as_deref() == stdin {
            return Err(Failure::usage("only one text can come from standard input")
                .next("give the summary with --body")
                .into());
        }
        let mut comments = Vec::new();
        if let Some(file) = &self.comments {
            comments = serde_json::from_str(&read_file(file)?).map_err(|error| {
                Failure::usage(format!("cannot read the comments: {error}"))
                    .next(r#"give a JSON list such as [{"path": "a.rs", "line": 3, "body": "Why?"}]"#)
            })?;
        }
        Ok(Action::Review(request::Review {
            verdict: if self.request_changes {
                Verdict::RequestChanges
            } else {
                Verdict::Comment
            },
            body: self.body.required()?,
            comments,
        }))
    }
}

impl Body {
    fn required(self) -> Result<String> {
        let missing = || {
            Failure::usage("there is no text")
                .next("give --body TEXT, or --body-file FILE (- for standard input)")
        };
        Ok(self.read()?.ok_or_else(missing)?)
    }

    fn read(self) -> Result<Option<String>> {
        let Some(path) = self.body_file else {
            return Ok(self.body.as_deref().map(clean));
        };
        let text = read_file(&path)?;
        // An empty pipe is far more often a mistake than a wish to erase a description.
        if text.trim().is_empty() {
            return Err(Failure::usage("the text is empty")
                .next("give some, or use --body '' to clear a description")
                .into());
        }
        Ok(Some(text))
    }
}

/// `-` is standard input.
fn read_file(path: &Path) -> Result<String> {
    let unreadable = |error| Failure::usage(format!("cannot read {}: {error}", path.display()));
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin().lock()),
        _ => Box::new(std::fs::File::open(path).map_err(unreadable)?),
    };
    let mut bytes = Vec::new();
    if source
        .take(MAX_REQUEST_BYTES as u64)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?
        == MAX_REQUEST_BYTES
    {
        return Err(Failure::from(Fault::too_large()).into());
    }
    let not_text =
        |_| Failure::usage(format!("{} is not UTF-8 text", path.display())).next("save it as UTF-8");
    Ok(clean(&String::from_utf8(bytes).map_err(not_text)?))
}

fn clean(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}
