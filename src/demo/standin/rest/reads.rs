//! `GET` under the repository.

use serde_json::{Value, json};

use super::{actions, comment_id, number, ok, parse};
use crate::demo::standin::auth::{Caller, Credential};
use crate::demo::standin::model::{Check, Comment, GHOST, Item};
use crate::demo::standin::server::{Call, Reply};
use crate::demo::standin::state::{Answer, Refusal, State};
use crate::model::ids::CommentId;
use crate::model::snapshot::Role;
use crate::model::time::Time;

pub(super) fn get(state: &State, caller: &Caller, call: &Call, path: &[&str]) -> Answer<Reply> {
    match path {
        [] => {
            let mut repository = state.repository_json();
            // An installation has no role, so every flag is false whatever it may do.
            let role = if let Credential::Personal(role) = caller.credential {
                role
            } else {
                Role::None
            };
            repository["permissions"] = rights(role);
            ok(repository)
        }
        ["collaborators"] => collaborators(state, call),
        ["collaborators", login, "permission"] => permission(state, login),
        ["assignees", login] if state.role(login) >= Role::Triage => Ok(Reply::empty(204)),
        ["rules", "branches", branch @ ..] => {
            page(state, call, state.rules_json(&branch.join("/")), Value::clone)
        }
        ["rulesets", id] => ok(state.ruleset_json(parse(id)?, &caller.login)?),
        ["actions", "runs"] => actions::runs(state, call),
        ["actions", "runs", id, "jobs"] => actions::jobs(state, call, parse(id)?),
        ["issues"] => page(state, call, items(state, call)?, |item| state.issue_json(item)),
        ["pulls"] => {
            let pulls = items(state, call)?
                .into_iter()
                .filter_map(|item| Some((item, item.pull.as_ref()?)));
            let pulls = pulls.filter(|(_, pull)| {
                let owner = pull.fork.as_ref().map_or(state.owner(), |fork| &fork.owner);
                // GitHub ignores a head that names no owner.
                let head = call.parameter("head").and_then(|head| head.split_once(':'));
                head.is_none_or(|(who, head)| who.eq_ignore_ascii_case(owner) && head == pull.head)
                    && call.parameter("base").is_none_or(|base| base == pull.base)
            });
            page(state, call, pulls.collect(), |(item, pull)| {
                state.pull_json(item, pull)
            })
        }
        [area @ ("issues" | "pulls"), "comments"] => comments(state, caller, call, area, state.items()),
        [area @ ("issues" | "pulls"), "comments", id] => state.comment_reply(200, comment_id(area, id)?),
        [area @ ("issues" | "pulls"), "comments", id, "reactions"] => {
            let reactions = state.locate(comment_id(area, id)?)?.1.reactions.iter();
            let wanted =
                reactions.filter(|it| call.parameter("content").is_none_or(|name| name == it.content));
            page(state, call, wanted.collect(), |reaction| {
                state.reaction_json(reaction)
            })
        }
        ["issues", n] => match state.found(number(n)?)? {
            item if item.can_be_found() => ok(state.issue_json(item)),
            _ => Err(Refusal::not_found()),
        },
        ["pulls", n] => state.pull_reply(200, number(n)?),
        ["pulls", n, "files"] => {
            let pull = state.pull(number(n)?).ok_or_else(Refusal::not_found)?;
            page(state, call, state.files_json(pull)?, Value::clone)
        }
        ["issues", n, "dependencies", "blocked_by"] => {
            let blockers = state
                .found(number(n)?)?
                .blocked_by
                .iter()
                .filter_map(|it| state.item(*it));
            page(state, call, blockers.collect(), |item| state.issue_json(item))
        }
        ["issues", n, "labels"] => state.labels_reply(number(n)?),
        [area @ ("issues" | "pulls"), n, "comments"] => {
            comments(state, caller, call, area, [state.found(number(n)?)?])
        }
        ["pulls", n, "reviews"] => {
            let item = state.found(number(n)?)?;
            let reviews = item
                .pull
                .iter()
                .flat_map(|pull| &pull.reviews)
                .map(|review| &review.comment);
            let reviews = reviews.filter(|review| review.is_listed_for(&caller.login));
            page(state, call, reviews.collect(), |review| {
                state.comment_json(item, review)
            })
        }
        ["pulls", _, "reviews", id] => state.comment_reply(200, CommentId::Review(parse(id)?)),
        ["git", "ref" | "refs", "heads", branch @ ..] => state.ref_reply(200, &branch.join("/")),
        ["git", "matching-refs", "heads", prefix @ ..] => {
            let prefix = prefix.join("/");
            let matching = state
                .branches
                .iter()
                .filter(|(name, _)| name.starts_with(&prefix));
            ok(matching
                .map(|(name, sha)| json!({ "ref": format!("refs/heads/{name}"), "object": { "sha": sha } }))
                .collect())
        }
        ["branches", name @ ..] => {
            let name = name.join("/");
            let sha = state
                .branches
                .get(&name)
                .ok_or_else(|| Refusal::new(404, "Branch not found"))?;
            // Any ruleset makes a branch `protected`, and only the older kind of protection makes it `enabled`.
            let enabled = state.settings.protected_branches.contains(&name);
            let protected = enabled || !state.rules_json(&name).is_empty();
            let protection = json!({ "enabled": enabled });
            ok(
                json!({ "name": name, "commit": { "sha": sha }, "protected": protected, "protection": protection }),
            )
        }
        ["labels"] => page(state, call, state.settings.labels.clone(), |name| {
            state.label_json(name)
        }),
        ["git", "commits", sha] => state.commit_reply(200, sha),
        ["compare", range @ ..] => compare(state, &range.join("/")),
        ["commits", at, kind @ ("check-runs" | "status")] => {
            let sha = state.branches.get(*at).map_or(*at, String::as_str);
            let mut checks = state.checks(sha);
            checks.retain(|check| check.job.is_some() == (*kind == "check-runs"));
            let list = checks.iter().map(|check| state.check_json(sha, check)).collect();
            if *kind == "status" {
                return actions::counted_page(call, "statuses", list);
            }
            state.may_read_check_runs(caller)?;
            actions::counted_page(call, "check_runs", list)
        }
        ["actions", "jobs", id, "logs"] => {
            let is_job = |check: &&Check| check.job.is_some() && id.parse() == Ok(check.id);
            state
                .checks
                .values()
                .flatten()
                .find(is_job)
                .ok_or_else(Refusal::not_found)?;
            Ok(Reply::empty(302).with("location", format!("{}/job-logs/{id}", state.origin)))
        }
        _ => Err(Refusal::not_found()),
    }
}

/// One page of `all`, with a `Link` header if there are others.
pub(super) fn page<T>(state: &State, call: &Call, all: Vec<T>, json: impl Fn(&T) -> Value) -> Answer<Reply> {
    let (entries, links) = one_page(state, call, &all);
    Ok(linked(entries.iter().map(json).collect(), links))
}

/// The entries that the request asks for, and the links to the other pages.
pub(super) fn one_page<'a, T>(state: &State, call: &Call, all: &'a [T]) -> (&'a [T], Vec<String>) {
    let count = |name, default: usize| {
        call.parameter(name)
            .and_then(|it| it.parse().ok())
            .unwrap_or(default)
            .max(1)
    };
    let (size, page) = (count("per_page", 30).min(100), count("page", 1));
    let last = all.len().div_ceil(size);
    let link = |(relation, page): (&str, usize)| {
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(call.query.iter().filter(|(name, _)| *name != "page"));
        let query = query.append_pair("page", &page.to_string()).finish();
        format!("<{}{}?{query}>; rel=\"{relation}\"", state.origin, call.path)
    };
    let earlier = (page > 1).then(|| [("prev", page - 1), ("first", 1)]);
    let later = (page < last).then(|| [("next", page + 1), ("last", last)]);
    let links: Vec<String> = earlier.into_iter().chain(later).flatten().map(link).collect();
    (all.chunks(size).nth(page - 1).unwrap_or_default(), links)
}

pub(super) fn linked(page: Value, links: Vec<String>) -> Reply {
    let reply = Reply::json(200, &page);
    if links.is_empty() {
        return reply;
    }
    reply.with("link", links.join(", "))
}

pub(super) fn items<'a>(state: &'a State, call: &Call) -> Answer<Vec<&'a Item>> {
    let (since, wanted) = (since(call)?, call.parameter("state").unwrap_or("open"));
    let has = |names: &[String], name: &str| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    let mut items: Vec<_> = state
        .items()
        .filter(|item| item.is_listed() && item.updated_at >= since)
        .collect();
    items.retain(|item| {
        (wanted == "all" || item.is_open() == (wanted == "open"))
            && call
                .parameter("labels")
                .is_none_or(|all| all.split(',').all(|label| has(&item.labels, label)))
            && call
                .parameter("assignee")
                .is_none_or(|login| has(&item.assignees, login))
    });
    let by_update = call.parameter("sort") == Some("updated");
    items.sort_by_key(|item| {
        if by_update {
            item.updated_at
        } else {
            item.created_at
        }
    });
    // The list of pull requests is oldest first when it is sorted by anything but creation.
    let default = if by_update && call.path.ends_with("/pulls") {
        "asc"
    } else {
        "desc"
    };
    if call.parameter("direction").unwrap_or(default) == "desc" {
        items.reverse();
    }
    Ok(items)
}

fn comments<'a>(
    state: &'a State,
    caller: &Caller,
    call: &Call,
    area: &str,
    items: impl IntoIterator<Item = &'a Item>,
) -> Answer<Reply> {
    let since = since(call)?;
    let mut found: Vec<(&Item, &Comment)> = Vec::new();
    for item in items {
        let inline = item
            .pull
            .iter()
            .flat_map(|pull| &pull.threads)
            .flat_map(|thread| &thread.comments);
        match area {
            "pulls" => found.extend(inline.map(|comment| (item, comment))),
            _ => found.extend(item.comments.iter().map(|comment| (item, comment))),
        }
    }
    found.retain(|(_, it)| it.updated_at >= since && it.is_listed_for(&caller.login));
    // One Issue's comments take no order, and the other lists heed `direction` only beside `sort`.
    let sortable = area == "pulls" || call.path.ends_with("/issues/comments");
    let sort = call.parameter("sort").filter(|_| sortable);
    found.sort_by_key(|(_, it)| {
        (
            sort.map(|by| {
                if by == "updated" {
                    it.updated_at
                } else {
                    it.created_at
                }
            }),
            it.id,
        )
    });
    if sort.is_some() && call.parameter("direction") == Some("desc") {
        found.reverse();
    }
    page(state, call, found, |(item, comment)| {
        state.comment_json(item, comment)
    })
}

fn since(call: &Call) -> Answer<Time> {
    let since = call
        .parameter("since")
        .map(str::parse::<jiff::Timestamp>)
        .transpose();
    let since = since.map_err(|_| Refusal::invalid("The since parameter needs to be in ISO 8601 format"))?;
    Ok(since.map(Time::from).unwrap_or_default())
}

fn collaborators(state: &State, call: &Call) -> Answer<Reply> {
    let least = match call.parameter("permission") {
        Some("admin") => Role::Admin,
        Some("maintain") => Role::Maintain,
        Some("push") => Role::Write,
        Some("triage") => Role::Triage,
        _ => Role::Read,
    };
    let unlisted = &state.settings.unlisted_collaborators;
    let listed = state
        .roles
        .iter()
        .filter(|(login, role)| **role >= least && !unlisted.contains(*login));
    page(state, call, listed.collect(), |(login, role)| {
        let mut user = state.user_json(login);
        user["permissions"] = rights(**role);
        user["role_name"] = role.to_string().into();
        user
    })
}

fn permission(state: &State, login: &str) -> Answer<Reply> {
    if login == GHOST || login.ends_with("[bot]") {
        return Err(Refusal::new(404, format!("{login} is not a user")));
    }
    let role = state.role(login);
    let coarse = match role {
        Role::Maintain => Role::Write,
        Role::Triage => Role::Read,
        other => other,
    };
    let mut user = state.user_json(login);
    user["permissions"] = rights(role);
    let name = if role == Role::None {
        String::new()
    } else {
        role.to_string()
    };
    ok(json!({ "permission": coarse, "role_name": name, "user": user }))
}

pub(super) fn rights(role: Role) -> Value {
    json!({
        "admin": role >= Role::Admin,
        "maintain": role >= Role::Maintain,
        "push": role >= Role::Write,
        "triage": role >= Role::Triage,
        "pull": role >= Role::Read,
    })
}

fn compare(state: &State, range: &str) -> Answer<Reply> {
    let (base, head) = range.split_once("...").ok_or_else(Refusal::not_found)?;
    let [base, head] = [base, head].map(|name| state.branches.get(name).map_or(name, String::as_str));
    let count = |from, to| {
        state
            .git
            .between(from, to)
            .map(|it| it.len())
            .map_err(|_| Refusal::not_found())
    };
    let (ahead, behind) = (count(base, head)?, count(head, base)?);
    let status = match (ahead, behind) {
        (0, 0) => "identical",
        (_, 0) => "ahead",
        (0, _) => "behind",
        _ => "diverged",
    };
    ok(json!({ "status": status, "ahead_by": ahead, "behind_by": behind, "total_commits": ahead }))
}
