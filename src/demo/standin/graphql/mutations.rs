//! GraphQL's writes.

use std::cell::RefCell;
use std::collections::HashMap;

use apollo_compiler::resolvers::{FieldError, ObjectValue, ResolveInfo, ResolvedValue};
use serde_json::{Value, json};

use super::objects::{Node, find_node};
use super::values::Field;
use crate::demo::standin::auth::Caller;
use crate::demo::standin::issues::Subject;
use crate::demo::standin::model::REACTIONS;
use crate::demo::standin::state::{Answer, Refusal, State};
use crate::model::ids::{CommentId, ItemNumber};

/// By response key: the global id of the object that the mutation's payload shows.
pub(super) type Outcomes = HashMap<String, Answer<String>>;

pub(super) struct Mutator<'a> {
    state: RefCell<&'a mut State>,
    caller: &'a Caller,
    outcomes: RefCell<Outcomes>,
}

enum Target {
    Issue(ItemNumber),
    Pull(ItemNumber),
    Comment(CommentId),
    /// By its first comment.
    Thread(CommentId),
}

impl<'a> Mutator<'a> {
    pub fn new(state: &'a mut State, caller: &'a Caller) -> Self {
        Self {
            state: RefCell::new(state),
            caller,
            outcomes: RefCell::default(),
        }
    }

    pub fn into_outcomes(self) -> Outcomes {
        self.outcomes.into_inner()
    }
}

impl ObjectValue for Mutator<'_> {
    fn type_name(&self) -> &str {
        "Mutation"
    }

    fn resolve_field<'a>(&'a self, info: &'a ResolveInfo<'a>) -> Result<ResolvedValue<'a>, FieldError> {
        let (field, mut state) = (Field(info), self.state.borrow_mut());
        let input = json!(field.argument("input"));
        let outcome = apply(&mut state, self.caller, field.name(), &input);
        if outcome.is_ok() {
            state.record_write(&self.caller.login, field.name(), input);
        }
        self.outcomes
            .borrow_mut()
            .insert(field.response_key().into(), outcome);
        Ok(ResolvedValue::SkipForPartialExecution)
    }
}

fn apply(state: &mut State, caller: &Caller, name: &str, input: &Value) -> Answer<String> {
    let text = |key: &str| input[key].as_str().unwrap_or("");
    let keys = [
        "subjectId",
        "threadId",
        "pullRequestReviewThreadId",
        "pullRequestId",
        "issueId",
    ];
    let id = keys.into_iter().find_map(|key| input[key].as_str()).unwrap_or("");
    let (target, by) = (target(state, id)?, &caller.login);
    if state.settings.archived {
        return Err(Refusal::new(403, "Repository was archived so is read-only."));
    }
    let on_issues = matches!(
        target,
        Target::Issue(_) | Target::Comment(CommentId::Conversation(_))
    );
    caller.needs(if on_issues { "issues" } else { "pull_requests" }, true)?;
    match (name, target) {
        ("minimizeComment", Target::Comment(comment)) => {
            state.set_hidden(comment, Some(text("classifier")))?
        }
        ("unminimizeComment", Target::Comment(comment)) => state.set_hidden(comment, None)?,
        ("addReaction" | "removeReaction", target) => {
            let subject = match target {
                Target::Issue(number) | Target::Pull(number) => Subject::Item(number),
                Target::Comment(comment) => Subject::Comment(comment),
                Target::Thread(_) => return Err(unresolvable(id)),
            };
            let content = REACTIONS
                .iter()
                .find(|(_, name, _)| *name == text("content"))
                .map_or("", |it| it.0);
            match name {
                "addReaction" => drop(state.react(by, subject, content)?),
                _ => state
                    .reactions_mut(subject)?
                    .retain(|it| it.by != *by || it.content != content),
            }
        }
        ("resolveReviewThread" | "unresolveReviewThread", Target::Thread(first)) => {
            caller.needs("contents", true)?;
            state.set_resolved(by, first, name == "resolveReviewThread")?;
        }
        ("addPullRequestReviewThreadReply", Target::Thread(first)) => {
            let reply = state.reply(by, first, text("body"))?;
            return Ok(state.locate(reply)?.1.node_id());
        }
        ("convertPullRequestToDraft", Target::Pull(number)) => state.set_draft(by, number, true)?,
        ("markPullRequestReadyForReview", Target::Pull(number)) => {
            caller.needs("contents", true)?;
            state.set_draft(by, number, false)?;
        }
        ("addCloseIssueReferences" | "removeCloseIssueReferences", Target::Issue(issue)) => {
            for pull in pulls(state, &input["pullRequestIds"])? {
                state.set_link(by, pull, issue, name == "addCloseIssueReferences")?;
            }
        }
        _ => return Err(unresolvable(id)),
    }
    Ok(id.into())
}

fn pulls(state: &State, ids: &Value) -> Answer<Vec<ItemNumber>> {
    let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
    if ids.len() > 10 {
        return Err(Refusal::invalid("At most 10 pull requests can be linked at once"));
    }
    let pulls = ids
        .iter()
        .filter_map(Value::as_str)
        .map(|id| match target(state, id)? {
            Target::Pull(number) => Ok(number),
            _ => Err(unresolvable(id)),
        });
    pulls.collect()
}

fn target(state: &State, id: &str) -> Answer<Target> {
    match find_node(state, id) {
        Some(Node::Issue(item)) => Ok(Target::Issue(item.number)),
        Some(Node::Pull(item, _)) => Ok(Target::Pull(item.number)),
        Some(Node::Comment(_, comment)) => Ok(Target::Comment(comment.id)),
        Some(Node::Thread(_, thread)) => Ok(Target::Thread(thread.comments[0].id)),
        _ => Err(unresolvable(id)),
    }
}

pub(super) fn unresolvable(id: &str) -> Refusal {
    Refusal::new(
        404,
        format!("Could not resolve to a node with the global id of '{id}'"),
    )
}
