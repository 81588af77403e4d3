//! What GitHub serves outside its API: git, job logs, attachments, and the pages that register and install an App.

use std::collections::BTreeMap;
use std::sync::Arc;

use maud::html;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::Shared;
use super::auth::{APP_KEY, App, Caller, EVENTS};
use super::git::feed;
use super::server::{Call, Reply};
use super::state::{Answer, Refusal, State};
use crate::model::ids::random_hex;

#[derive(Deserialize)]
struct Manifest {
    name: String,
    #[serde(rename = "url")]
    _homepage: Url,
    redirect_url: Url,
    setup_url: Option<Url>,
    hook_attributes: Option<Hook>,
    #[serde(default)]
    default_permissions: BTreeMap<String, String>,
    #[serde(default)]
    default_events: Vec<String>,
}

#[derive(Deserialize)]
struct Hook {
    url: Url,
}

/// Answers git's smart HTTP protocol. `None` means that the request is for something else.
pub(super) async fn git(shared: &Arc<Shared>, repository: u64, call: &Arc<Call>) -> Option<Reply> {
    let endpoints = ["/info/refs", "/git-upload-pack", "/git-receive-pack"];
    let (name, endpoint) = endpoints
        .into_iter()
        .find_map(|end| Some((call.path.strip_suffix(end)?, end)))?;
    let name = name.trim_start_matches('/').trim_end_matches(".git").to_owned();
    let (shared, call) = (shared.clone(), call.clone());
    let answer =
        tokio::task::spawn_blocking(move || run_backend(&shared, repository, &call, &name, endpoint))
            .await
            .ok()?;
    Some(answer.unwrap_or_else(|Refusal { status, message }| {
        Reply::of(status, "text/plain", message).with("www-authenticate", "Basic realm=\"GitHub\"")
    }))
}

/// Who is asking, if they may fetch from, or push to, the repository of that name.
pub(super) fn git_caller(state: &State, call: &Call, name: &str, pushing: bool) -> Answer<Caller> {
    let caller = state.authenticate(call.header("authorization"))?;
    if !state.is_or_was_called(name) || !state.is_visible_to(&caller) {
        return Err(Refusal::new(404, "Repository not found."));
    }
    if !caller.may("contents", pushing) || pushing && state.settings.archived {
        return Err(Refusal::new(403, "Write access to repository not granted."));
    }
    Ok(caller)
}

fn run_backend(shared: &Shared, repository: u64, call: &Call, name: &str, endpoint: &str) -> Answer<Reply> {
    let pushing = call.target.ends_with("git-receive-pack");
    let (caller, git) = shared.read(repository, |state| {
        Ok((git_caller(state, call, name, pushing)?, state.git.clone()))
    })?;
    let mut backend = git.command();
    backend
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", &git.dir)
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("PATH_INFO", endpoint),
            ("REMOTE_USER", &caller.login),
            ("REQUEST_METHOD", &call.method),
            (
                "QUERY_STRING",
                call.target.split_once('?').map_or("", |(_, query)| query),
            ),
            ("CONTENT_LENGTH", &call.body.len().to_string()),
            ("CONTENT_TYPE", call.header("content-type").unwrap_or("")),
            (
                "HTTP_CONTENT_ENCODING",
                call.header("content-encoding").unwrap_or(""),
            ),
            ("GIT_PROTOCOL", call.header("git-protocol").unwrap_or("")),
        ]);
    let output = feed(&mut backend, &call.body).map_err(|error| Refusal::new(500, error.to_string()))?;
    if pushing && call.method == "POST" {
        shared.change(repository, |state| {
            for branch in state.sync_branches(&caller.login)? {
                let input = json!({ "branch": branch, "sha": state.branches.get(&branch) });
                state.record_write(&caller.login, "push", input);
            }
            Ok(())
        })?;
    }
    from_cgi(&output.stdout).ok_or_else(|| Refusal::new(500, String::from_utf8_lossy(&output.stderr)))
}

fn from_cgi(output: &[u8]) -> Option<Reply> {
    let end = output.windows(4).position(|window| window == b"\r\n\r\n")?;
    let mut reply = Reply {
        body: output[end + 4..].to_vec().into(),
        ..Reply::empty(200)
    };
    for line in str::from_utf8(&output[..end]).ok()?.lines() {
        match line.split_once(": ")? {
            ("Status", status) => reply.status = status.get(..3)?.parse().ok()?,
            (name, value) => reply = reply.with(name, value),
        }
    }
    Some(reply)
}

/// `None` means that the request is for the API.
pub(super) fn page(state: &mut State, call: &Call) -> Option<Answer<Reply>> {
    let segments: Vec<_> = call.path.split('/').skip(1).collect();
    Some(match (call.method.as_str(), &segments[..]) {
        ("POST", ["settings", "apps", "new"] | ["organizations", _, "settings", "apps", "new"]) => {
            register(state, call)
        }
        (method, ["apps" | "github-apps", slug, "installations", "new"]) if *slug == state.app.slug => {
            Ok(install(state, method == "POST"))
        }
        ("GET", ["user-attachments", ..]) => state.attachment(call),
        ("GET", ["storage", _]) => state.stored_attachment(call),
        ("GET", ["login"]) => Ok(Reply::of(200, "text/html", "<title>Sign in to GitHub</title>")),
        ("GET", [owner, name, "issues" | "pull", number])
            if state.is_or_was_called(&format!("{owner}/{name}")) =>
        {
            let page = format!("http://{}/{number}", state.settings.item_pages?);
            Ok(Reply::empty(302).with("location", page))
        }
        ("GET", ["job-logs", id]) => {
            let job = state
                .checks
                .values()
                .flatten()
                .find(|check| check.id.to_string() == *id);
            let log = job
                .and_then(|check| Some(check.job.as_ref()?.log.clone()))
                .ok_or_else(Refusal::not_found);
            log.map(|log| Reply::of(200, "text/plain", log))
        }
        _ => return None,
    })
}

fn register(state: &mut State, call: &Call) -> Answer<Reply> {
    let field = url::form_urlencoded::parse(&call.body).find(|(name, _)| name == "manifest");
    let manifest: Manifest = serde_json::from_str(&field.unwrap_or_default().1)
        .map_err(|error| Refusal::invalid(format!("Invalid GitHub App configuration: {error}")))?;
    let slug = manifest
        .name
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    if slug == state.app.slug {
        return Err(Refusal::invalid("Name is already taken"));
    }
    if manifest.name.chars().count() > 34 {
        return Err(Refusal::invalid("Name cannot be longer than 34 characters"));
    }
    let hook = manifest.hook_attributes.map(|hook| hook.url);
    if hook
        .as_ref()
        .map_or(!manifest.default_events.is_empty(), crate::http::is_loopback)
    {
        return Err(Refusal::invalid(
            "Hook url must be reachable over the public Internet",
        ));
    }
    let mut permissions = manifest.default_permissions;
    permissions.insert("metadata".into(), "read".into());
    for event in &manifest.default_events {
        if state.settings.unknown_events.contains(&event.as_str()) {
            return Err(Refusal::invalid(format!("Default events unsupported: {event}")));
        }
        if !EVENTS
            .iter()
            .any(|(name, needs)| name == event && permissions.contains_key(*needs))
        {
            return Err(Refusal::invalid(format!(
                "Default events are not supported by permissions: {event}"
            )));
        }
    }
    let (code, mut redirect) = (random_hex(), manifest.redirect_url);
    redirect
        .query_pairs_mut()
        .append_pair("code", &code)
        .extend_pairs(call.query.get_key_value("state"));
    state.tokens.clear();
    state.app = App {
        slug,
        permissions,
        events: manifest.default_events,
        installed: false,
        webhook_url: hook.map(Into::into),
        setup_url: manifest.setup_url.map(Into::into),
        manifest_code: Some(code),
        ..state.app.clone()
    };
    Ok(Reply::empty(302).with("location", redirect))
}

/// A code works once.
pub(super) fn convert_manifest(state: &mut State, code: &str) -> Answer<Reply> {
    state
        .app
        .manifest_code
        .take_if(|known| known == code)
        .ok_or_else(Refusal::not_found)?;
    let mut app = state.app_json();
    app["pem"] = APP_KEY[APP_KEY.find("-----").unwrap_or(0)..].into();
    app["webhook_secret"] = json!(state.app.webhook_url.as_ref().map(|_| &state.app.webhook_secret));
    app["client_secret"] = random_hex().into();
    Ok(Reply::json(201, &app))
}

fn install(state: &mut State, confirmed: bool) -> Reply {
    if confirmed {
        state.install();
        if let Some(url) = &state.app.setup_url {
            let id = state.app.installation_id;
            return Reply::empty(302).with(
                "location",
                format!("{url}?installation_id={id}&setup_action=install"),
            );
        }
    }
    let page = html! {
        (maud::DOCTYPE)
        title { "Install " (state.app.slug) }
        @if state.app.installed {
            p { (state.app.slug) " is installed on " (state.repository) "." }
        } @else {
            form method="post" { button { "Install " (state.app.slug) " on " (state.repository) } }
        }
    };
    Reply::of(200, "text/html; charset=utf-8", page.into_string())
}
