//! The REST API: which handler a path leads to, and the endpoints outside the repository.

mod actions;
mod owners;
mod reads;
mod writes;

use serde_json::{Value, json};

use super::auth::{Caller, Credential};
use super::model::Gone;
use super::server::{Call, Reply};
use super::state::{Answer, Refusal, State};
use super::webhooks::DeliveryStatus;
use crate::model::ids::{CommentId, ItemNumber};

/// Delivery ids are too large for a JavaScript number.
const DELIVERY_IDS: usize = 1 << 60;

pub(super) fn route(state: &mut State, caller: &Caller, call: &Call, path: &[&str]) -> Answer<Reply> {
    let as_app = matches!(
        path,
        ["app", ..] | ["repos", _, _, "installation"] | ["repositories", _, "installation"]
    );
    match (as_app, caller.credential == Credential::Jwt) {
        (true, false) => return Err(Refusal::new(401, "A JSON web token could not be decoded")),
        (false, true) => return Err(Refusal::new(401, "Bad credentials")),
        _ => {}
    }
    match (call.method.as_str(), path) {
        (_, ["app", rest @ ..]) => app(state, call, rest),
        (_, ["repos", owner, name, rest @ ..]) => match format!("{owner}/{name}") {
            name if name.eq_ignore_ascii_case(&state.repository) => repository(state, caller, call, rest),
            name if state.is_or_was_called(&name) => {
                let tail = call
                    .target
                    .split_once("/repos/")
                    .and_then(|(_, tail)| tail.get(name.len()..));
                Ok(moved(
                    call,
                    format!(
                        "{}/repositories/{}{}",
                        state.api_url(),
                        state.id,
                        tail.unwrap_or("")
                    ),
                ))
            }
            _ => Err(Refusal::not_found()),
        },
        (_, ["repositories", id, rest @ ..]) if id.parse() == Ok(state.id) => {
            repository(state, caller, call, rest)
        }
        ("GET", ["issues"]) if caller.is_personal() => owners::issues(state, caller, call),
        ("GET", ["user", "repos"]) if caller.is_personal() => {
            owners::persons_repositories(state, caller, call)
        }
        ("GET", ["installation", "repositories"]) if !caller.is_personal() => {
            owners::installed_repositories(state, caller, call)
        }
        ("GET", ["user"]) if caller.is_personal() => ok(state.user_json(&caller.login)),
        ("GET", ["user"]) => Err(Refusal::new(403, "Resource not accessible by integration")),
        ("GET", ["users", login]) if *login == state.owner() || *login == state.app.bot() => {
            ok(state.user_json(login))
        }
        ("GET", ["users", login]) if state.roles.contains_key(&login.to_lowercase()) => {
            ok(state.user_json(login))
        }
        ("GET", ["rate_limit"]) => {
            let [core, graphql] = ["core", "graphql"].map(|resource| {
                let budget = *state.budget(caller, resource);
                let reset = state.reset_time(&budget).0 / 1000;
                json!({ "limit": budget.limit, "used": budget.used, "remaining": budget.remaining(), "reset": reset })
            });
            ok(json!({ "resources": { "core": core, "graphql": graphql }, "rate": core }))
        }
        ("DELETE", ["installation", "token"]) => state
            .tokens
            .remove(&caller.token)
            .map(|_| Reply::empty(204))
            .ok_or_else(Refusal::not_found),
        _ => Err(Refusal::not_found()),
    }
}

fn app(state: &mut State, call: &Call, path: &[&str]) -> Answer<Reply> {
    match (call.method.as_str(), path) {
        ("GET", []) => ok(state.app_json()),
        ("GET", ["installations"]) => owners::installations(state, call),
        ("POST", ["installations", id, "access_tokens"]) => owners::mint_token(state, call, parse(id)?),
        ("GET" | "PATCH", ["hook", "config"]) => {
            if call.method == "PATCH" && state.settings.hook_changes_replace {
                state.app.webhook_url = None;
                state.app.webhook_secret.clear();
            }
            let (app, given) = (&mut state.app, |key: &str| {
                call.json[key].as_str().map(str::to_owned)
            });
            app.webhook_url = given("url").or(app.webhook_url.take());
            app.webhook_secret = given("secret").unwrap_or(app.webhook_secret.clone());
            app.webhook_content_type = given("content_type").unwrap_or(app.webhook_content_type.clone());
            ok(json!({
                "url": app.webhook_url.as_deref().unwrap_or(""),
                "content_type": app.webhook_content_type,
                "secret": "********",
                "insecure_ssl": "0",
            }))
        }
        ("GET", ["hook", "deliveries"]) => {
            let attempts = state
                .deliveries
                .iter()
                .enumerate()
                .rev()
                .filter_map(|(index, it)| {
                    let status = match it.status {
                        DeliveryStatus::Answered(status) => status,
                        DeliveryStatus::Failed(_) => 502,
                        _ => return None,
                    };
                    let id = DELIVERY_IDS + index;
                    Some(json!({ "id": id, "guid": it.guid, "event": it.event, "action": it.action, "status_code": status }))
                });
            reads::page(state, call, attempts.collect(), Value::clone)
        }
        ("POST", ["hook", "deliveries", id, "attempts"]) => {
            let known = state
                .deliveries
                .get(parse::<usize>(id)?.wrapping_sub(DELIVERY_IDS));
            state.enqueue(
                known.cloned().ok_or_else(Refusal::not_found)?,
                std::time::Duration::ZERO,
            );
            Ok(Reply::json(202, &json!({})))
        }
        _ => Err(Refusal::not_found()),
    }
}

fn repository(state: &mut State, caller: &Caller, call: &Call, path: &[&str]) -> Answer<Reply> {
    if path == ["installation"] && state.has_app(state) {
        return ok(owners::installation(state));
    }
    if path == ["installation"] || !state.is_visible_to(caller) {
        return Err(Refusal::not_found());
    }
    let item = path
        .get(1)
        .and_then(|it| state.items.get(&ItemNumber(it.parse().ok()?)));
    match (item.and_then(|item| item.gone), path) {
        (Some(Gone::Deleted), ["issues", ..]) => return Err(Refusal::new(410, "This issue was deleted")),
        (Some(Gone::Transferred), ["issues", _]) => {
            return Ok(moved(
                call,
                format!("{}/repos/{}/elsewhere/issues/1", state.api_url(), state.owner()),
            ));
        }
        _ => {}
    }
    if path.first() == Some(&"pulls") && !state.settings.pulls_enabled {
        return Err(Refusal::not_found());
    }
    let permission = match path {
        ["issues", ..] if item.is_some_and(|item| item.pull.is_some()) => "pull_requests",
        ["issues" | "labels" | "assignees", ..] => "issues",
        ["pulls", ..] => "pull_requests",
        ["commits", _, "check-runs"] => "checks",
        ["commits", _, "status"] => "statuses",
        ["git" | "commits" | "compare" | "branches", ..] => "contents",
        ["actions", ..] => "actions",
        _ => "metadata",
    };
    caller.needs(permission, call.method != "GET")?;
    if call.method == "GET" {
        return reads::get(state, caller, call, path).map(|reply| with_html(state, call, reply));
    }
    if state.settings.archived {
        return Err(Refusal::new(403, "Repository was archived so is read-only."));
    }
    if path == ["git", "refs"] {
        state.check_creation(&caller.login, call.text("ref")?)?;
    }
    let reply = writes::apply(state, &caller.login, call, path)?;
    state.record_write(
        &caller.login,
        format!("{} {}", call.method, path.join("/")),
        call.json.clone(),
    );
    Ok(reply)
}

/// One text comes with its HTML only if the request's media type asks for it.
fn with_html(state: &State, call: &Call, reply: Reply) -> Reply {
    if call.header("accept") != Some("application/vnd.github.full+json") {
        return reply;
    }
    let mut text: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let Some(body) = text["body"].as_str() else {
        return reply;
    };
    text["body_html"] = state.body_html(body).into();
    Reply::json(reply.status, &text)
}

fn moved(call: &Call, url: String) -> Reply {
    let status = if call.method == "GET" { 301 } else { 307 };
    Reply::json(status, &json!({ "message": "Moved Permanently", "url": url })).with("location", url)
}

fn ok(value: Value) -> Answer<Reply> {
    Ok(Reply::json(200, &value))
}

fn parse<T: std::str::FromStr>(segment: &str) -> Answer<T> {
    segment.parse().map_err(|_| Refusal::not_found())
}

fn number(segment: &str) -> Answer<ItemNumber> {
    parse(segment).map(ItemNumber)
}

/// `area` is `issues` or `pulls`, which have separate comments.
fn comment_id(area: &str, id: &str) -> Answer<CommentId> {
    parse(id).map(if area == "pulls" {
        CommentId::Inline
    } else {
        CommentId::Conversation
    })
}

impl State {
    /// Relationships take an Issue's id, and not its number.
    fn issue_with_id(&self, id: &Value) -> Answer<ItemNumber> {
        let issue = self.items().find(|item| item.pull.is_none() && *id == item.id());
        issue.map(|issue| issue.number).ok_or_else(Refusal::not_found)
    }

    fn pull_reply(&self, status: u16, number: ItemNumber) -> Answer<Reply> {
        let item = self.found(number)?;
        Ok(Reply::json(
            status,
            &self.pull_json(item, item.pull.as_ref().ok_or_else(Refusal::not_found)?),
        ))
    }

    fn comment_reply(&self, status: u16, id: CommentId) -> Answer<Reply> {
        self.locate(id)
            .map(|(item, comment)| Reply::json(status, &self.comment_json(item, comment)))
    }

    fn ref_reply(&self, status: u16, branch: &str) -> Answer<Reply> {
        let sha = self.branches.get(branch).ok_or_else(Refusal::not_found)?;
        let json =
            json!({ "ref": format!("refs/heads/{branch}"), "object": { "type": "commit", "sha": sha } });
        Ok(Reply::json(status, &json))
    }

    fn commit_reply(&self, status: u16, sha: &str) -> Answer<Reply> {
        let commit = self.git.show(sha)?;
        let parents: Value = commit.parents.iter().map(|sha| json!({ "sha": sha })).collect();
        let json = json!({ "sha": sha, "message": commit.message, "tree": { "sha": commit.tree }, "parents": parents });
        Ok(Reply::json(status, &json))
    }

    fn labels_reply(&self, number: ItemNumber) -> Answer<Reply> {
        ok(self
            .found(number)?
            .labels
            .iter()
            .map(|name| self.label_json(name))
            .collect())
    }
}
