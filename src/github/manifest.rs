//! The GitHub App that Braid needs, as `setup` registers it and `doctor` checks it.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use url::Url;

use super::client::is_enterprise_server;
use super::{Identity, web_url};
use crate::config;
use crate::ids::random_hex;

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
    Permission { name: "issues", write: true, essential: true, purpose: "read Issues and reply" },
    Permission {
        name: "pull_requests",
        write: true,
        essential: true,
        purpose: "open PRs and answer reviews",
    },
    Permission { name: "contents", write: true, essential: true, purpose: "fetch and push branches" },
    Permission { name: "metadata", write: false, essential: true, purpose: "learn who may be trusted" },
    Permission { name: "checks", write: false, essential: false, purpose: "notice failing checks" },
    Permission {
        name: "statuses",
        write: false,
        essential: false,
        purpose: "notice failing commit statuses",
    },
    Permission { name: "actions", write: false, essential: false, purpose: "read the logs of failing jobs" },
];

pub const EVENTS: [&str; 12] = [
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
];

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
        identity.permissions.get(self.name).is_some_and(|level| !self.write || level != "read")
    }
}

/// Enterprise Server refuses a manifest that names an event which it lacks.
pub fn events(config: &config::GitHub) -> Vec<&'static str> {
    let lacks =
        |event| is_enterprise_server(&config.api_url) && matches!(event, "sub_issues" | "issue_dependencies");
    EVENTS.into_iter().filter(|event| !lacks(*event)).collect()
}

pub fn manifest(config: &config::GitHub, owner: Owner, redirect_url: &Url) -> Value {
    let mut permissions: BTreeMap<_, _> =
        PERMISSIONS.iter().map(|needed| (needed.name, needed.level())).collect();
    if owner == Owner::Organization {
        permissions.insert("organization_projects", "read");
    }
    // Names are unique across GitHub. The form lets the operator choose a nicer one.
    let suffix = &random_hex()[..4];
    let stem: String = format!("braid-{}", owner_login(config)).chars().take(MAX_NAME_CHARS - 5).collect();
    json!({
        "name": format!("{stem}-{suffix}"),
        "url": page(config, &config.repository),
        "redirect_url": redirect_url,
        "hook_attributes": { "url": parked_hook_url(config), "active": true },
        "public": false,
        "default_permissions": permissions,
        "default_events": events(config),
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
    format!("{}/{path}", web_url(&config.api_url).as_str().trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn enterprise_server_is_asked_only_for_events_that_it_has() {
        let mut config = config::GitHub::default();
        assert_eq!(events(&config), EVENTS);
        config.api_url = "https://github.example/api/v3/".parse().unwrap();
        let asked = manifest(&config, Owner::User, &config.api_url)["default_events"].to_string();
        assert!(
            asked.contains("issue_comment")
                && !asked.contains("sub_issues")
                && !asked.contains("dependencies")
        );
    }
}
