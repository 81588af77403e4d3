//! A stateful stand-in for GitHub, which the unmodified client reaches over HTTP.
//!
//! It is meant to be as awkward as GitHub is. When Braid fails against it, Braid is what changes.
//!
//! | Part | Job |
//! |---|---|
//! | `model`, `state`, `repositories` | What is stored |
//! | `issues`, `pulls`, `git` | Every change, with its timestamps and webhooks |
//! | `diffs`, `attachments` | What is worked out from commits, and uploaded files |
//! | `person` | Those changes as the verbs of a story |
//! | `server`, `auth`, `faults` | The path of a request |
//! | `rest`, `graphql`, `web`, `lfs` | The things that a request can be for |
//! | `wire`, `webhooks` | JSON shapes, and their delivery |

#![expect(
    clippy::disallowed_types,
    reason = "one lock lets a test's verbs be plain synchronous calls"
)]

mod attachments;
mod auth;
mod diffs;
mod faults;
mod git;
mod graphql;
mod issues;
mod lfs;
mod model;
mod person;
mod pulls;
mod repositories;
mod rest;
mod rulesets;
mod server;
mod state;
mod web;
mod webhooks;
mod wire;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Context;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

pub use self::auth::{APP_BOT, APP_ID, APP_KEY, App, OPERATOR, TOKEN, TokenKind, WEBHOOK_SECRET};
pub use self::faults::{Fault, FaultId, Gate, On};
pub use self::graphql::SCHEMA;
pub use self::model::*;
pub use self::person::{Person, Reviewed};
use self::repositories::FIRST_REPOSITORY;
pub use self::rulesets::Ruleset;
pub use self::state::{Answer, DEFAULT_BRANCH, REPOSITORY, Refusal, Request, Settings, State, Write};
pub use self::webhooks::{Delivery, DeliveryStatus, Webhooks};
use crate::model::ids::{CommentId, ItemNumber};
use crate::model::snapshot::Role;

/// One repository of a running stand-in. That stops, and its files are removed, when the last clone is dropped.
#[derive(Clone)]
pub struct StandIn {
    shared: Arc<Shared>,
    repository: u64,
    alive: Arc<(DropGuard, TempDir)>,
}

/// What the handle and the server's tasks have in common.
struct Shared {
    state: Mutex<State>,
    changed: watch::Sender<()>,
    stopped: CancellationToken,
}

impl StandIn {
    /// # Panics
    /// If git or a loopback port is not to be had. [`Self::try_start`] returns that as an error.
    pub async fn start() -> Self {
        Self::launch(false).await.expect("the stand-in starts")
    }

    /// An Enterprise Server: the API is under `/api`, and the schema lacks the newer fields.
    pub async fn start_enterprise() -> Self {
        Self::launch(true).await.expect("the stand-in starts")
    }

    pub async fn try_start() -> anyhow::Result<Self> {
        Self::launch(false).await
    }

    async fn launch(enterprise: bool) -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")
            .await
            .context("cannot listen on loopback")?;
        let origin = format!("http://{}", listener.local_addr()?);
        let dir = TempDir::with_prefix("braid-standin-").context("cannot make a temporary folder")?;
        let (outlet, queue) = webhooks::Outlet::new();
        let mut state = State::new(
            origin,
            enterprise,
            git::Git::create(dir.path().join("first"))?,
            outlet,
        );
        state.sync_branches("admin")?;
        let stopped = CancellationToken::new();
        let alive = Arc::new((stopped.clone().drop_guard(), dir));
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            changed: watch::Sender::new(()),
            stopped,
        });
        shared.spawn(server::run(shared.clone(), listener));
        shared.spawn(webhooks::deliver(shared.clone(), queue));
        Ok(Self {
            shared,
            repository: FIRST_REPOSITORY,
            alive,
        })
    }

    /// The value for `github.api_url`.
    pub fn api_url(&self) -> Url {
        self.read(State::api_url)
            .parse()
            .expect("a loopback address makes a URL")
    }

    /// Where the pages for registering and installing an App are, with no trailing slash.
    pub fn web_url(&self) -> String {
        self.read(|state| state.origin.clone())
    }

    pub fn clone_url(&self) -> String {
        format!("{}.git", self.read(State::html_url))
    }

    pub fn repository(&self) -> String {
        self.read(|state| state.repository.clone())
    }

    /// The personal token of [`OPERATOR`].
    pub fn token(&self) -> &'static str {
        TOKEN
    }

    pub fn app_id(&self) -> u64 {
        APP_ID
    }

    /// In PKCS#1 PEM.
    pub fn app_key(&self) -> &'static str {
        &APP_KEY[APP_KEY.find("-----").unwrap_or(0)..]
    }

    pub fn webhook_secret(&self) -> String {
        self.read(|state| state.app.webhook_secret.clone())
    }

    /// Any login will do. A bot's is `slug[bot]`, and a deleted account's is [`GHOST`].
    pub fn by(&self, login: &str) -> Person {
        Person::new(self.clone(), login)
    }

    pub fn set_role(&self, login: &str, role: Role) {
        self.change(|state| state.roles.insert(login.to_lowercase(), role));
    }

    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        self.change(|state| change(&mut state.settings));
    }

    /// Dates everything from now on that much later. Tokens, JWTs and rate limits keep to real time.
    pub fn advance_clock(&self, by: Duration) {
        self.change(|state| state.advanced += by);
    }

    /// `look` runs under the stand-in's lock, so it must not use this handle.
    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        self.shared.read(self.repository, look)
    }

    /// Waits until `look` finds something. It looks again after every change, request and delivery.
    /// There is no deadline, and as with [`Self::read`] it must not use this handle.
    pub async fn until<T>(&self, mut look: impl FnMut(&State) -> Option<T>) -> T {
        let mut changes = self.shared.changed.subscribe();
        loop {
            if let Some(found) = self.read(&mut look) {
                return found;
            }
            changes
                .changed()
                .await
                .expect("this handle keeps the sender alive");
        }
    }

    /// # Panics
    /// If there is no such item.
    pub fn item(&self, number: ItemNumber) -> Item {
        self.read(|state| state.item(number).cloned())
            .unwrap_or_else(|| panic!("there is no #{number}"))
    }

    /// # Panics
    /// If there is no such pull request.
    pub fn pull(&self, number: ItemNumber) -> Pull {
        self.read(|state| state.pull(number).cloned())
            .unwrap_or_else(|| panic!("there is no PR #{number}"))
    }

    pub fn pulls(&self) -> Vec<Item> {
        self.read(|state| {
            state
                .items()
                .filter(|item| item.pull.is_some())
                .cloned()
                .collect()
        })
    }

    pub fn comments(&self, item: ItemNumber) -> Vec<Comment> {
        self.item(item).comments
    }

    pub fn comment(&self, id: CommentId) -> Option<Comment> {
        self.read(|state| state.comment(id).cloned())
    }

    /// The commit that a branch is at.
    pub fn branch(&self, name: &str) -> Option<String> {
        self.read(|state| state.branches.get(name).cloned())
    }

    /// A file's text at a branch, a ref or a commit.
    pub fn file(&self, at: &str, path: &str) -> Option<String> {
        self.read(|state| state.git.clone())
            .run(&["cat-file", "blob", &format!("{at}:{path}")], "")
            .ok()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.read(|state| state.requests.clone())
    }

    pub fn writes(&self) -> Vec<Write> {
        self.read(|state| state.writes.clone())
    }

    pub(super) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        self.shared.change(self.repository, change)
    }

    fn folder(&self) -> &std::path::Path {
        self.alive.1.path()
    }
}

impl Shared {
    /// A test that panics while it looks must not take the server down with it, so poison is ignored.
    fn lock(&self, repository: u64) -> std::sync::MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.enter(repository);
        state
    }

    fn read<T>(&self, repository: u64, look: impl FnOnce(&State) -> T) -> T {
        look(&self.lock(repository))
    }

    fn change<T>(&self, repository: u64, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.lock(repository));
        self.changed.send_replace(());
        result
    }

    /// Runs a task that ends with the stand-in.
    fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<Option<T>> {
        tokio::spawn(self.stopped.clone().run_until_cancelled_owned(task))
    }
}
