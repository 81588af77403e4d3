//! `braid gh`: an agent's, or the operator's, writes to GitHub. It talks only to the socket.

mod args;

use std::io::Read;

use anyhow::Result;

pub use self::args::Args;
use self::args::{Body, Command, Comment, Edit, Issue, NewComment, Pr, Review, Target};
use super::client::Client;
use super::output::{self, Format, STRONG, printable};
use super::{Failure, Locator};
use crate::model::ids::ItemKind;
use crate::model::write::Receipt;
use crate::reference::ItemReference;
use crate::socket::{ChecksReport, Fault, MAX_REQUEST_BYTES, Operation, WriteRequest};
use crate::writer::request::Action;

pub fn run(
    locator: &Locator,
    Args {
        command,
        request_id,
        format,
    }: Args,
) -> Result<()> {
    let (issue, pull) = (Some(ItemKind::Issue), Some(ItemKind::Pr));
    let (item, kind, action) = match command {
        Command::Pr(Pr::Checks { target, log_failed }) => return checks(locator, target, log_failed, format),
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
        Command::Issue(Issue::Edit(edit)) => edit.request(issue)?,
        Command::Issue(Issue::Close { target, reason }) => (target.item, issue, Action::Close { reason }),
        Command::Issue(Issue::Reopen(target)) => (target.item, issue, Action::Reopen),
        Command::Pr(Pr::Ensure {
            target,
            comment,
            head,
            title,
        }) => (target.item, None, Action::EnsurePull { comment, head, title }),
        Command::Pr(Pr::Create { .. }) => {
            let instead =
                "run `braid gh pr ensure`, which opens the Issue's pull request and starts its agent";
            return Err(Failure::usage("there is no `pr create`").next(instead).into());
        }
        Command::Pr(Pr::Merge { .. }) => {
            let instead = "run `braid gh pr ready`, and leave the merge to a reviewer on GitHub";
            return Err(Failure::usage("there is no `pr merge`, because people merge")
                .next(instead)
                .into());
        }
        Command::Pr(Pr::Edit(edit)) => edit.request(pull)?,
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
    let receipt: Receipt = Client::connect(locator)?.ask(Operation::Write(WriteRequest {
        item,
        kind,
        action,
        request_id,
    }))?;
    format.print(&receipt, |receipt| receipt.url.clone())
}

fn checks(locator: &Locator, target: Target, logs: bool, format: Format) -> Result<()> {
    let report: ChecksReport = Client::connect(locator)?.ask(Operation::Checks {
        item: target.item,
        logs,
    })?;
    if let Some(note) = &report.note {
        output::note(format_args!("{note}"));
    }
    format.print(&report, |report| {
        if report.checks.is_empty() {
            return format!("No checks have been reported on {}.", report.head.0);
        }
        let rows = report.checks.iter().map(|c| {
            [
                c.state.to_string(),
                c.name.clone(),
                c.url.clone().unwrap_or_default(),
            ]
        });
        let logs = report.checks.iter().filter_map(|check| {
            Some(format!(
                "\n\n{STRONG}The end of the log of {}:{STRONG:#}\n{}",
                printable(&check.name),
                check.log.as_ref()?
            ))
        });
        output::table(["STATE", "CHECK", "URL"], rows) + &logs.collect::<String>()
    })
}

impl Edit {
    fn request(self, kind: Option<ItemKind>) -> Result<(Option<ItemReference>, Option<ItemKind>, Action)> {
        let (title, body, add_labels, remove_labels) =
            (self.title, self.body.read()?, self.add_label, self.remove_label);
        if title.is_none() && body.is_none() && add_labels.is_empty() && remove_labels.is_empty() {
            let flags = "give --title, --body, --body-file, --add-label or --remove-label";
            return Err(Failure::usage("there is nothing to change").next(flags).into());
        }
        Ok((
            self.target.item,
            kind,
            Action::Edit {
                title,
                body,
                add_labels,
                remove_labels,
            },
        ))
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
        let clean = |text: String| text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let Some(path) = self.body_file else {
            return Ok(self.body.map(clean));
        };
        let unreadable = |error| Failure::usage(format!("cannot read {}: {error}", path.display()));
        let source: Box<dyn Read> = match path.to_str() {
            Some("-") => Box::new(std::io::stdin().lock()),
            _ => Box::new(std::fs::File::open(&path).map_err(unreadable)?),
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
        let text = clean(String::from_utf8(bytes).map_err(not_text)?);
        // An empty pipe is far more often a mistake than a wish to erase a description.
        if text.trim().is_empty() {
            return Err(Failure::usage("the text is empty")
                .next("give some, or use --body '' to clear a description")
                .into());
        }
        Ok(Some(text))
    }
}
