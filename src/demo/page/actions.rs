//! What the page's forms do, and who may do it.

use std::collections::HashMap;

use crate::demo::standin::{Answer, Refusal, State, Verdict};
use crate::model::ids::{CommentId, ItemNumber};
use crate::model::snapshot::Role;

pub(super) const PEOPLE: [&str; 2] = ["maintainer", "outsider"];

/// Returns the item to go to, if the action made one.
pub(super) fn perform(
    state: &mut State,
    number: ItemNumber,
    form: &HashMap<String, String>,
) -> Answer<Option<ItemNumber>> {
    let field = |name: &str| form.get(name).map_or("", String::as_str);
    let (by, action, body) = (field("as"), field("action"), field("body"));
    if !PEOPLE.contains(&by) {
        return Err(Refusal::invalid("Act as maintainer or outsider."));
    }
    if action == "open" {
        return state.open_issue(by, field("title"), body).map(Some);
    }
    let comment = field("comment")
        .parse::<CommentId>()
        .ok()
        .and_then(|id| state.comment(id));
    let id = comment
        .map(|comment| comment.id)
        .ok_or_else(|| Refusal::new(404, "That comment is gone."));
    let allowed = state.role(by) >= Role::Write
        || match action {
            "comment" | "reply" | "review" => true,
            "edit" | "delete" => comment.is_none_or(|comment| comment.author == by),
            "describe" | "close" | "reopen" => state.item(number).is_some_and(|item| item.author == by),
            _ => false,
        };
    if !allowed {
        return Err(Refusal::new(
            403,
            format!("{by} may not do that. Switch to maintainer at the top."),
        ));
    }
    match action {
        "comment" => drop(state.add_comment(by, number, body)?),
        "edit" => state.edit_comment(by, id?, body)?,
        "delete" => state.delete_comment(by, id?)?,
        "hide" => state.set_hidden(id?, Some("outdated"))?,
        "unhide" => state.set_hidden(id?, None)?,
        "describe" => state.edit_description(by, number, body)?,
        "close" => state.close(by, number, "completed")?,
        "reopen" => state.reopen(by, number)?,
        "review" => review(state, by, number, &field)?,
        "reply" => drop(state.reply(by, id?, body)?),
        "resolve" | "unresolve" => state.set_resolved(by, id?, action == "resolve")?,
        "ready" => state.set_draft(by, number, false)?,
        "merge" => drop(state.merge(by, number)?),
        _ => return Err(Refusal::invalid("The form names no known action.")),
    }
    Ok(None)
}

/// With a file, the text starts a thread on it. Without, it is the review's summary.
fn review<'a>(state: &mut State, by: &str, number: ItemNumber, field: &impl Fn(&str) -> &'a str) -> Answer {
    let verdict = match field("verdict").parse() {
        Ok(verdict @ (Verdict::Commented | Verdict::Approved | Verdict::ChangesRequested)) => verdict,
        _ => return Err(Refusal::invalid("Choose to comment, approve or request changes.")),
    };
    let body = field("body");
    match (field("path").trim(), field("line").parse()) {
        ("", _) if body.trim().is_empty() && verdict != Verdict::Approved => {
            Err(Refusal::invalid("Write something first."))
        }
        ("", _) => state.review(by, number, verdict, body, &[]).map(drop),
        (path, Ok(line @ 1..=1_000_000)) => state
            .review(by, number, verdict, "", &[(path, line, body)])
            .map(drop),
        _ => Err(Refusal::invalid("Give a line number from 1 to 1000000.")),
    }
}
