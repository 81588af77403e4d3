//! Every other method under the repository.

use serde_json::Value;

use super::{comment_id, number, ok};
use crate::demo::standin::issues::Subject;
use crate::demo::standin::model::{Pull, Verdict};
use crate::demo::standin::server::{Call, Reply};
use crate::demo::standin::state::{Answer, Refusal, State};
use crate::model::ids::{CommentId, ItemNumber};
use crate::model::snapshot::Side;

pub(super) fn apply(state: &mut State, by: &str, call: &Call, path: &[&str]) -> Answer<Reply> {
    let body = call.json["body"].as_str().unwrap_or("");
    match (call.method.as_str(), path) {
        ("POST", ["issues"]) => {
            let parent = call
                .json
                .get("parent_issue_id")
                .map(|id| state.issue_with_id(id))
                .transpose()?;
            let number = state.open_issue(by, call.text("title")?, body)?;
            if let Some(parent) = parent {
                state.set_sub_issue(by, parent, number, true)?;
            }
            Ok(Reply::json(201, &state.issue_json(state.found(number)?)))
        }
        ("POST", ["issues", n, "dependencies", "blocked_by"]) => {
            let blocker = state.issue_with_id(&call.json["issue_id"])?;
            if state.found(number(n)?)?.blocked_by.contains(&blocker) {
                return Err(Refusal::invalid("Target issue has already been taken"));
            }
            state.set_blocker(by, number(n)?, blocker, true)?;
            Ok(Reply::json(201, &state.issue_json(state.found(number(n)?)?)))
        }
        ("POST", ["pulls", n, "reviews"]) => {
            let id = review(state, by, call, number(n)?)?;
            state.comment_reply(200, id)
        }
        ("POST", ["issues", n, "comments"]) => {
            let id = state.add_comment(by, number(n)?, call.text("body")?)?;
            state.comment_reply(201, id)
        }
        ("PATCH", [area @ ("issues" | "pulls"), "comments", id]) => {
            state.edit_comment(by, comment_id(area, id)?, call.text("body")?)?;
            state.comment_reply(200, comment_id(area, id)?)
        }
        ("DELETE", [area @ ("issues" | "pulls"), "comments", id]) => state
            .delete_comment(by, comment_id(area, id)?)
            .map(|()| Reply::empty(204)),
        ("POST", [area @ ("issues" | "pulls"), "comments", id, "reactions"]) => {
            react(state, by, call, Subject::Comment(comment_id(area, id)?))
        }
        ("POST", ["issues", n, "reactions"]) => react(state, by, call, Subject::Item(number(n)?)),
        ("DELETE", [area @ ("issues" | "pulls"), "comments", id, "reactions", reaction]) => {
            unreact(state, by, Subject::Comment(comment_id(area, id)?), reaction)
        }
        ("DELETE", ["issues", n, "reactions", reaction]) => {
            unreact(state, by, Subject::Item(number(n)?), reaction)
        }
        ("POST", ["issues", n, "labels"]) => {
            for name in strings(call.json.get("labels").unwrap_or(&call.json)) {
                state.set_label(by, number(n)?, name, true)?;
            }
            state.labels_reply(number(n)?)
        }
        ("DELETE", ["issues", n, "labels", name]) => {
            if !state
                .found(number(n)?)?
                .labels
                .iter()
                .any(|known| known.eq_ignore_ascii_case(name))
            {
                return Err(Refusal::new(404, "Label does not exist"));
            }
            state.set_label(by, number(n)?, name, false)?;
            state.labels_reply(number(n)?)
        }
        (method @ ("POST" | "DELETE"), ["issues", n, "assignees"]) => {
            for login in strings(&call.json["assignees"]) {
                if login.ends_with("[bot]") {
                    return Err(Refusal::new(403, "Forbidden"));
                }
                state.set_assignee(by, number(n)?, login, method == "POST")?;
            }
            Ok(Reply::json(
                if method == "POST" { 201 } else { 200 },
                &state.issue_json(state.found(number(n)?)?),
            ))
        }
        ("PATCH", ["issues", n]) => {
            update(state, by, call, number(n)?)?;
            ok(state.issue_json(state.found(number(n)?)?))
        }
        ("PATCH", ["pulls", n]) => {
            state.pull_mut(number(n)?)?;
            if let Some(base) = call.json["base"].as_str() {
                state.set_base(by, number(n)?, base)?;
            }
            update(state, by, call, number(n)?)?;
            state.pull_reply(200, number(n)?)
        }
        ("POST", ["pulls", n, "requested_reviewers"]) => {
            let pull = number(n)?;
            strings(&call.json["reviewers"]).try_for_each(|login| state.check_reviewer(pull, login))?;
            let mut names: Vec<_> = strings(&call.json["reviewers"]).map(str::to_owned).collect();
            names.extend(
                strings(&call.json["team_reviewers"]).map(|slug| format!("{}/{slug}", state.owner())),
            );
            for name in names {
                state.request_review(by, pull, &name)?;
            }
            state.pull_reply(201, pull)
        }
        ("POST", ["pulls"]) => {
            let head = call.text("head")?;
            let pull = Pull {
                draft: call.json["draft"] == true,
                base: call.text("base")?.into(),
                head: head.split_once(':').map_or(head, |(_, branch)| branch).into(),
                ..Pull::default()
            };
            let number = state.open_pull(by, call.text("title")?, body, pull)?;
            state.pull_reply(201, number)
        }
        ("POST", ["pulls", n, "comments", id, "replies"]) => {
            let to = comment_id("pulls", id)?;
            let thread = state
                .pull_mut(number(n)?)?
                .thread_of(to)
                .ok_or_else(Refusal::not_found)?;
            if thread.comments[0].id != to {
                return Err(Refusal::invalid("Replies to replies are not supported"));
            }
            let id = state.reply(by, to, call.text("body")?)?;
            state.comment_reply(201, id)
        }
        ("POST", ["git", "commits"]) => {
            let parents: Vec<_> = strings(&call.json["parents"]).collect();
            let sha = state
                .git
                .commit_tree(call.text("tree")?, &parents, call.text("message")?)?;
            state.commit_reply(201, &sha)
        }
        ("POST", ["git", "refs"]) => {
            let branch = call.text("ref")?.strip_prefix("refs/heads/");
            let branch =
                branch.ok_or_else(|| Refusal::invalid("Reference name must start with refs/heads/"))?;
            state.create_branch(branch, call.text("sha")?)?;
            state.ref_reply(201, branch)
        }
        ("DELETE", ["git", "refs", "heads", branch @ ..]) => {
            let branch = branch.join("/");
            state
                .branch(&branch)
                .map_err(|_| Refusal::invalid("Reference does not exist"))?;
            state.delete_branch(by, &branch)?;
            Ok(Reply::empty(204))
        }
        ("PUT", ["pulls", n, "merge"]) => {
            let sha = state.merge(by, number(n)?)?;
            Ok(Reply::json(
                200,
                &serde_json::json!({ "sha": sha, "merged": true }),
            ))
        }
        ("PATCH", ["git", "refs", "heads", branch @ ..]) => {
            let (branch, sha) = (branch.join("/"), call.text("sha")?);
            if !state.git.between(sha, &state.branch(&branch)?)?.is_empty() && call.json["force"] != true {
                return Err(Refusal::invalid("Update is not a fast forward"));
            }
            state.git.set(&format!("refs/heads/{branch}"), sha)?;
            state.sync_branches(by)?;
            state.ref_reply(200, &branch)
        }
        _ => Err(Refusal::not_found()),
    }
}

/// One line outside the diff fails the whole review, and the answer does not say which.
fn review(state: &mut State, by: &str, call: &Call, number: ItemNumber) -> Answer<CommentId> {
    let is_own = state.found(number)?.author.eq_ignore_ascii_case(by);
    let verdict = match call.json["event"].as_str() {
        Some("APPROVE") if is_own => return Err(Refusal::invalid("Can not approve your own pull request")),
        Some("REQUEST_CHANGES") if is_own => {
            return Err(Refusal::invalid(
                "Can not request changes on your own pull request",
            ));
        }
        Some("APPROVE") => Verdict::Approved,
        Some("REQUEST_CHANGES") => Verdict::ChangesRequested,
        Some("COMMENT") => Verdict::Commented,
        _ => Verdict::Pending,
    };
    let mut pull = state.pull_mut(number)?.clone();
    if let Some(commit) = call.json["commit_id"].as_str() {
        pull.head_sha = commit.into();
    }
    let mut inline = Vec::new();
    let mut anchors = Vec::new();
    for comment in call.json["comments"].as_array().into_iter().flatten() {
        let text = |key: &str| comment[key].as_str().unwrap_or_default();
        let line = |key: &str| comment[key].as_u64().and_then(|line| u32::try_from(line).ok());
        let last = line("line").unwrap_or_default();
        let first = line("start_line").unwrap_or(last);
        let side = if text("side") == "LEFT" {
            Side::Left
        } else {
            Side::Right
        };
        let anchor = state.anchor(&pull, text("path"), first..=last, side)?;
        let start = state.anchor(&pull, text("path"), first..=first, side)?;
        if start.hunk.is_empty() || !anchor.hunk.starts_with(&start.hunk) {
            return Err(Refusal::invalid("Line could not be resolved"));
        }
        inline.push((text("path"), last, text("body")));
        anchors.push(anchor);
    }
    let (review, firsts) = state.review(by, number, verdict, call.text("body")?, &inline)?;
    for (first, anchor) in firsts.into_iter().zip(anchors) {
        state.thread_mut(first)?.anchor = anchor;
    }
    Ok(review)
}

fn update(state: &mut State, by: &str, call: &Call, number: ItemNumber) -> Answer {
    if let Some(body) = call.json.get("body") {
        state.edit_description(by, number, body.as_str().unwrap_or(""))?;
    }
    if let Some(title) = call.json["title"].as_str() {
        state.rename(by, number, title)?;
    }
    match (
        call.json["state"].as_str(),
        call.json["state_reason"].as_str().unwrap_or("completed"),
    ) {
        (None, _) => Ok(()),
        (Some("open"), _) => state.reopen(by, number),
        (Some("closed"), reason @ ("completed" | "not_planned" | "duplicate")) => {
            state.close(by, number, reason)
        }
        _ => Err(Refusal::invalid(
            "state or state_reason is not included in the list",
        )),
    }
}

fn react(state: &mut State, by: &str, call: &Call, subject: Subject) -> Answer<Reply> {
    let (reaction, new) = state.react(by, subject, call.text("content")?)?;
    Ok(Reply::json(
        if new { 201 } else { 200 },
        &state.reaction_json(&reaction),
    ))
}

fn unreact(state: &mut State, by: &str, subject: Subject, id: &str) -> Answer<Reply> {
    let reactions = state.reactions_mut(subject)?;
    let index = reactions
        .iter()
        .position(|reaction| id.parse() == Ok(reaction.id) && reaction.by == by);
    reactions.remove(index.ok_or_else(Refusal::not_found)?);
    Ok(Reply::empty(204))
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
