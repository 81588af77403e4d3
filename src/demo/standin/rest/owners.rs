//! The endpoints that are about many repositories at once.

use serde_json::{Value, json};

use super::reads;
use crate::demo::standin::auth::{APP_ID, Caller};
use crate::demo::standin::server::{Call, Reply};
use crate::demo::standin::state::{Answer, Refusal, State};

/// Without `filter=all`, GitHub lists only what is assigned to the caller.
pub(super) fn issues(state: &mut State, caller: &Caller, call: &Call) -> Answer<Reply> {
    // Its parameters are checked once, here.
    reads::items(state, call)?;
    let wants_all = call.parameter("filter") == Some("all");
    let mut all = state.in_each(|state| {
        let mut items = reads::items(state, call).unwrap_or_default();
        items.retain(|item| {
            state.is_visible_to(caller) && (wants_all || item.assignees.contains(&caller.login))
        });
        items
            .iter()
            .map(|item| (item.updated_at, state.id, item.number))
            .collect()
    });
    all.sort_by_key(|(updated_at, ..)| std::cmp::Reverse(*updated_at));
    let (entries, links) = reads::one_page(state, call, &all);
    let mut page = Vec::new();
    for (_, repository, number) in entries {
        state.enter(*repository);
        let mut issue = state.issue_json(state.found(*number)?);
        issue["repository"] = state.repository_json();
        page.push(issue);
    }
    Ok(reads::linked(page.into(), links))
}

pub(super) fn persons_repositories(state: &mut State, caller: &Caller, call: &Call) -> Answer<Reply> {
    let all = visible_repositories(state, caller);
    reads::page(state, call, all, Value::clone)
}

pub(super) fn installed_repositories(state: &mut State, caller: &Caller, call: &Call) -> Answer<Reply> {
    let all = visible_repositories(state, caller);
    let (entries, links) = reads::one_page(state, call, &all);
    Ok(reads::linked(
        json!({ "total_count": all.len(), "repositories": entries }),
        links,
    ))
}

pub(super) fn installations(state: &mut State, call: &Call) -> Answer<Reply> {
    let mut all = state.in_each(|state| Vec::from_iter(state.has_app(state).then(|| installation(state))));
    all.sort_by_key(|installation| installation["id"].as_u64());
    all.dedup();
    reads::page(state, call, all, Value::clone)
}

pub(super) fn mint_token(state: &mut State, call: &Call, installation: u64) -> Answer<Reply> {
    let is_in_it = |state: &State| state.has_app(state) && state.installation_id() == installation;
    let selected = state.in_each(|state| Vec::from_iter(is_in_it(state).then_some(state.id)));
    let asked = call.json["repository_ids"][0]
        .as_u64()
        .filter(|id| selected.contains(id));
    state.enter(
        asked
            .or(selected.first().copied())
            .ok_or_else(Refusal::not_found)?,
    );
    Ok(Reply::json(201, &state.mint_token(&call.json)?))
}

pub(super) fn installation(state: &State) -> Value {
    json!({
        "id": state.installation_id(),
        "app_id": APP_ID,
        "app_slug": state.app.slug,
        "account": state.user_json(state.owner()),
        "permissions": state.app.permissions,
        "events": state.app.events,
        "suspended_at": null,
    })
}

fn visible_repositories(state: &mut State, caller: &Caller) -> Vec<Value> {
    state.in_each(|state| {
        let mut repository = state.repository_json();
        repository["permissions"] = reads::rights(state.role(&caller.login));
        Vec::from_iter(state.is_visible_to(caller).then_some(repository))
    })
}
