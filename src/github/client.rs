//! The handle through which Braid talks to GitHub, and the addresses that it talks to.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use quick_cache::sync::Cache;
use url::Url;

use super::budget::Priority;
use super::coordinator::{Coordinator, Update};
use super::repository::Location;
use super::{Credentials, Error, ErrorKind, Result};
use crate::config;
use crate::model::snapshot::Account;
use crate::model::time::Time;

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// How many long lists have the ends of their pages remembered.
const LONG_LISTS: usize = 64;

/// Cheap to clone. Its methods are spread over this module's files by topic.
#[derive(Clone)]
pub struct Client {
    pub(super) shared: Arc<Shared>,
    pub(super) priority: Priority,
    /// Set for a client that must not wait.
    pub(super) not_after: Option<Time>,
}

pub(super) struct Shared {
    pub config: ArcSwap<config::GitHub>,
    pub credentials: Credentials,
    pub http: reqwest::Client,
    pub coordinator: Box<dyn Coordinator>,
    /// It is not the coordinator's, because a restart must not forget which repository this is.
    pub location: ArcSwap<Location>,
    /// The account that GitHub last said the credential belongs to.
    pub viewer: ArcSwapOption<Account>,
    /// Where the pages of long lists of comments ended when they were last read, by the list's owner.
    pub page_ends: Cache<String, Vec<String>>,
}

impl Client {
    pub fn new(
        config: &config::GitHub,
        credentials: Credentials,
        coordinator: impl Coordinator + 'static,
    ) -> Result<Self> {
        let http = http_client(&config.api_url, config.timeout_seconds.0)?;
        Ok(Self::with_connections(config, credentials, coordinator, http))
    }

    /// A client of another repository, which shares this one's credentials and connections.
    pub fn sibling(&self, config: &config::GitHub, coordinator: impl Coordinator + 'static) -> Self {
        let Shared {
            credentials, http, ..
        } = &*self.shared;
        Self::with_connections(config, credentials.clone(), coordinator, http.clone())
    }

    fn with_connections(
        config: &config::GitHub,
        credentials: Credentials,
        coordinator: impl Coordinator + 'static,
        http: reqwest::Client,
    ) -> Self {
        let shared = Shared {
            config: ArcSwap::from_pointee(config.clone()),
            credentials,
            http,
            coordinator: Box::new(coordinator),
            location: ArcSwap::from_pointee(Location::named(&config.repository)),
            viewer: ArcSwapOption::empty(),
            page_ends: Cache::new(LONG_LISTS),
        };
        Self {
            shared: Arc::new(shared),
            priority: Priority::Urgent,
            not_after: None,
        }
    }

    /// It goes on serving the same repository.
    pub fn reconfigure(&self, config: &config::GitHub) {
        self.shared.config.store(Arc::new(config.clone()));
    }

    pub(super) fn config(&self) -> Arc<config::GitHub> {
        self.shared.config.load_full()
    }

    pub(crate) fn credentials(&self) -> &Credentials {
        &self.shared.credentials
    }

    /// A client whose requests spend that share of the budget. A new client's are urgent.
    pub fn with_priority(&self, priority: Priority) -> Self {
        Self {
            priority,
            ..self.clone()
        }
    }

    /// A client for a write that has passed its last check. Where another would wait, for a rate limit or to try
    /// again, it fails, so that the check is made again. It sends nothing from `not_after` on.
    pub fn at_once(&self, not_after: Time) -> Self {
        Self {
            not_after: Some(not_after),
            ..self.clone()
        }
    }

    pub(super) fn is_patient(&self) -> bool {
        self.not_after.is_none()
    }

    pub(super) fn api(&self, path: &[&str]) -> Result<Url> {
        join(&self.config().api_url, path)
    }

    /// Enterprise Server has `/api/graphql` beside `/api/v3`.
    pub(super) fn graphql_url(&self) -> Result<Url> {
        let mut base = self.config().api_url.clone();
        let path = base
            .path()
            .trim_end_matches('/')
            .trim_end_matches("/v3")
            .to_owned();
        base.set_path(&path);
        join(&base, &["graphql"])
    }

    /// Makes `error` the problem that health reports.
    pub(super) fn report_problem(&self, error: Error) -> Error {
        self.shared.coordinator.record(Update::Problem(error.to_string()));
        error
    }
}

/// An address on loopback is a stand-in's or a proxy's, whatever its path.
pub(super) fn is_enterprise_server(api_url: &Url) -> bool {
    api_url.path().trim_end_matches('/').ends_with("/api/v3") && !crate::http::is_loopback(api_url)
}

/// The website that belongs to an API.
pub fn web_url(api_url: &Url) -> Url {
    let mut url = api_url.clone();
    match api_url.path().trim_end_matches('/').strip_suffix("/api/v3") {
        Some(root) => url.set_path(root),
        None => {
            if let Some(site) = api_url.domain().and_then(|host| host.strip_prefix("api."))
                && url.set_host(Some(site)).is_err()
            {
                return api_url.clone();
            }
        }
    }
    url
}

/// It follows no redirect, which could turn a write into a read or lead to another repository.
pub(super) fn http_client(url: &Url, timeout: Duration) -> Result<reqwest::Client> {
    let builder = crate::http::client(url).redirect(reqwest::redirect::Policy::none());
    builder
        .connect_timeout(CONNECT_DEADLINE)
        .timeout(timeout)
        .build()
        .map_err(|error| {
            Error::new(
                ErrorKind::Refused,
                format!("cannot set up HTTPS ({error}): install the system's CA certificates"),
            )
        })
}

/// Each element of `path` stays one segment, whatever characters it holds.
pub(super) fn join(base: &Url, path: &[&str]) -> Result<Url> {
    // These would address the parent: for a label, all of the item's labels.
    if let Some(name) = path.iter().find(|name| matches!(**name, "" | "." | "..")) {
        return Err(Error::new(
            ErrorKind::Refused,
            format!("GitHub's API cannot address the name `{name}`"),
        ));
    }
    let mut url = base.clone();
    url.path_segments_mut()
        .map_err(|()| Error::new(ErrorKind::Refused, "github.api_url is not an HTTP address"))?
        .pop_if_empty()
        .extend(path);
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_host_has_its_website() {
        for (api, web) in [
            ("https://api.github.com", "https://github.com/"),
            ("https://api.acme.ghe.com/", "https://acme.ghe.com/"),
            ("https://api.acme.example/api/v3/", "https://api.acme.example/"),
            ("http://127.0.0.1:9000", "http://127.0.0.1:9000/"),
        ] {
            assert_eq!(web_url(&api.parse().unwrap()).as_str(), web);
        }
    }

    #[test]
    fn a_name_stays_one_segment() {
        let base = "https://host.example/api/v3/".parse().unwrap();
        assert_eq!(
            join(&base, &["labels", "a/b #?%"]).unwrap().path(),
            "/api/v3/labels/a%2Fb%20%23%3F%25"
        );
        assert!(join(&base, &["labels", ".."]).is_err());
    }
}
