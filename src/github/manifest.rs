//! The GitHub App that Braid needs, as `setup` registers it and `doctor` checks it.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use url::Url;

use super::client::is_enterprise_server;
use super::{Identity, web_url};
use crate::config;
use crate::model::ids::random_hex;

const MAX_NAME_CHARS: usize = 34;

pub struct Permission {
    pub name: &'static str,
    pub write: bool,
    /// Without the others, Braid works but misses something.
    pub essential: bool,
    pub purpose: &'static str,
}

/// `workflows` is left out on purpose: with it an agent could change what runs with the repository's secrets.
pub const PERMISSIONS: [Permission; 7] = [
    Permission {
        name: "issues",
        write: true,
        essential: true,
        purpose: "read Issues and reply",
    },
    Permission {
        name: "pull_requests",
        write: true,
        essential: true,
        purpose: "open PRs and answer reviews",
    },
    Permission {
        name: "contents",
        write: true,
        essential: true,
        purpose: "fetch and push branches",
    },
    Permission {
        name: "metadata",
        write: false,
        essential: true,
        purpose: "learn who may be trusted",
    },
    Permission {
        name: "checks",
        write: false,
        essential: false,
        purpose: "notice failing checks",
    },
    Permission {
        name: "statuses",
        write: false,
        essential: false,
        purpose: "notice failing commit statuses",
    },
    Permission {
        name: "actions",
        write: false,
        essential: false,
        purpose: "read the logs of failing jobs",
    },
];

pub const EVENTS: [&str; 13] = [
    "issues",
    "issue_comment",
    "sub_issues",
    "issue_dependencies",
    "pull_request",
    "pull_request_review",
    "pull_request_review_comment",
    "pull_request_review_thread",
    "check_suite",
    "check_run",
    "status",
    "repository",
    PROJECT_EVENT,
];
/// Only an organization's App can have it.
const PROJECT_EVENT: &str = "projects_v2_item";
const PROJECT_PERMISSION: &str = "organization_projects";
/// A host that does not know one of a manifest's events refuses all of it. Braid can do without these.
const NEWER_EVENTS: [&str; 3] = ["sub_issues", "issue_dependencies", PROJECT_EVENT];

/// How much a manifest asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Full,
    /// For a host that refuses the full one. It has no newer event, and its webhook is switched off.
    Basic,
}

/// Whose settings the App goes in. A private App can be installed only on its owner's repositories.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    User,
    Organization,
}

impl Permission {
    pub fn level(&self) -> &'static str {
        if self.write { "write" } else { "read" }
    }

    pub fn is_granted(&self, identity: &Identity) -> bool {
        identity
            .permissions
            .get(self.name)
            .is_some_and(|level| !self.write || level != "read")
    }
}

/// The events that an installed App should be sent, and is not.
pub fn missing_events(config: &config::GitHub, identity: &Identity) -> Vec<&'static str> {
    let reads_projects = identity.permissions.contains_key(PROJECT_PERMISSION);
    let owner = if reads_projects {
        Owner::Organization
    } else {
        Owner::User
    };
    let mut missing = events(config, owner, Form::Full);
    missing.retain(|event| !identity.events.iter().any(|sent| sent == event));
    missing
}

fn events(config: &config::GitHub, owner: Owner, form: Form) -> Vec<&'static str> {
    let mut events = EVENTS.to_vec();
    if form == Form::Basic || is_enterprise_server(&config.api_url) {
        events.retain(|event| !NEWER_EVENTS.contains(event));
    }
    if owner == Owner::User {
        events.retain(|event| *event != PROJECT_EVENT);
    }
    events
}

pub fn manifest(config: &config::GitHub, owner: Owner, form: Form, redirect_url: &Url) -> Value {
    let mut permissions: BTreeMap<_, _> = PERMISSIONS
        .iter()
        .map(|needed| (needed.name, needed.level()))
        .collect();
    if owner == Owner::Organization {
        permissions.insert(PROJECT_PERMISSION, "read");
    }
    // Names are unique across GitHub. The form lets the operator choose a nicer one.
    let suffix = &random_hex()[..4];
    let stem: String = format!("braid-{}", owner_login(config))
        .chars()
        .take(MAX_NAME_CHARS - 5)
        .collect();
    json!({
        "name": format!("{stem}-{suffix}"),
        "url": page(config, &config.repository),
        "redirect_url": redirect_url,
        "hook_attributes": { "url": parked_hook_url(config), "active": form == Form::Full },
        "public": false,
        "default_permissions": permissions,
        "default_events": events(config, owner, form),
    })
}

/// Where the browser posts a manifest.
pub fn registration_url(config: &config::GitHub, owner: Owner, state: &str) -> String {
    let path = format!("settings/apps/new?state={state}");
    match owner {
        Owner::User => page(config, &path),
        Owner::Organization => page(config, &format!("organizations/{}/{path}", owner_login(config))),
    }
}

/// Where webhooks go while Braid has no public address. No API can switch a hook on, so it must stay on, and
/// this address keeps its payloads from reaching anyone but GitHub.
pub fn parked_hook_url(config: &config::GitHub) -> String {
    if crate::http::is_loopback(&config.api_url) {
        // A hook may not point at loopback, and this name never resolves.
        return "https://braid.invalid/webhook".into();
    }
    page(config, &format!("{}/braid-is-polling", config.repository))
}

pub fn owner_login(config: &config::GitHub) -> &str {
    config.repository.split('/').next().unwrap_or_default()
}

fn page(config: &config::GitHub, path: &str) -> String {
    format!(
        "{}/{path}",
        web_url(&config.api_url).as_str().trim_end_matches('/')
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn enterprise_server_is_asked_only_for_events_that_it_has() {
        let mut config = config::GitHub::default();
        assert_eq!(events(&config, Owner::Organization, Form::Full), EVENTS);
        assert!(!events(&config, Owner::User, Form::Full).contains(&PROJECT_EVENT));
        config.api_url = "https://github.example/api/v3/".parse().unwrap();
        let asked = manifest(&config, Owner::User, Form::Full, &config.api_url)["default_events"].to_string();
        assert!(
            asked.contains("issue_comment")
                && !asked.contains("sub_issues")
                && !asked.contains("dependencies")
        );
    }
}
