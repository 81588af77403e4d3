//! Everything the stand-in knows, and the ways to look into it.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use jiff::SignedDuration;
use serde_json::Value;

use super::auth::{App, Budget, Token, TokenKind};
use super::faults::Rule;
use super::git::Git;
use super::graphql::Documents;
use super::model::{Check, Comment, GHOST, Item, Outcome, Pull, Thread, raw};
use super::repositories::{FIRST_REPOSITORY, Repository};
use super::rulesets::Ruleset;
use super::webhooks::{Delivery, Outlet};
use crate::model::ids::{CommentId, Digest, ItemNumber};
use crate::model::snapshot::Role;
use crate::model::time::Time;

pub const REPOSITORY: &str = "acme/widgets";
pub const DEFAULT_BRANCH: &str = "main";

/// It stands for one repository at a time, whose fields it shows as its own. [`State::enter`] chooses which.
pub struct State {
    pub app: App,
    /// Every request, in the order of being processed.
    pub requests: Vec<Request>,
    pub deliveries: Vec<Delivery>,
    /// What Git LFS has stored, by its SHA-256.
    pub large_files: BTreeMap<String, bytes::Bytes>,
    pub(super) current: Repository,
    pub(super) others: BTreeMap<u64, Repository>,
    pub(super) origin: String,
    pub(super) enterprise: bool,
    pub(super) tokens: HashMap<String, Token>,
    pub(super) tokens_revoked: bool,
    pub(super) budgets: HashMap<(String, &'static str), Budget>,
    pub(super) rules: Vec<Rule>,
    pub(super) outlet: Outlet,
    pub(super) documents: Documents,
    pub(super) advanced: Duration,
    /// These two hold for the length of one verb.
    pub(super) backdated: Duration,
    pub(super) silent: bool,
    last_id: u64,
}

/// How the host behaves. Change it with [`super::StandIn::configure`].
#[derive(Clone, Debug)]
pub struct Settings {
    /// How long a new item or comment is missing from lists.
    pub list_lag: Duration,
    /// How long a new item cannot be found by its number, in GraphQL or REST.
    pub item_lag: Duration,
    /// Logins that the list of collaborators leaves out. GitHub may do so where it hides a private membership.
    pub unlisted_collaborators: Vec<String>,
    /// Whether forks are private, and outside the App's installation.
    pub forks_private: bool,
    /// Of installation tokens made from now on.
    pub token_lifetime: Duration,
    /// How far GitHub's clock is ahead of this machine's.
    pub clock_skew: SignedDuration,
    /// REST requests, and separately GraphQL points, for each identity in each window.
    pub rate_limit: u64,
    pub rate_window: Duration,
    pub projects_readable: bool,
    pub drafts_supported: bool,
    pub archived: bool,
    /// Whether the repository is private, which decides who can fetch its attachments.
    pub private: bool,
    pub protected_branches: Vec<String>,
    /// The repository's labels. Putting an unknown one on an item adds it here, as on GitHub.
    pub labels: Vec<String>,
    pub pulls_enabled: bool,
    /// If not, the repository is a person's own.
    pub owned_by_organization: bool,
    pub personal_token: TokenKind,
    pub rulesets: Vec<Ruleset>,
    /// Events for which a manifest is refused. Whether github.com has any is not known.
    pub unknown_events: Vec<&'static str>,
    /// Whether a change to the App's webhook clears what it leaves out. GitHub does not say.
    pub hook_changes_replace: bool,
    /// Where a browser is sent to see an item, since the stand-in has no pages for them.
    pub item_pages: Option<std::net::SocketAddr>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With its query string.
    pub path: String,
    /// The GraphQL operation's name.
    pub operation: Option<String>,
    /// `None` if the reply was never sent.
    pub status: Option<u16>,
    /// It carried an `Authorization` header.
    pub has_credential: bool,
    pub rest_units: u64,
    pub graphql_points: u64,
    pub at: Instant,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub by: String,
    /// `POST issues/1/comments`, a mutation's name, or `push`.
    pub call: String,
    pub input: Value,
    pub at: Instant,
}

/// Why GitHub would not do something.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub status: u16,
    pub message: String,
}

pub type Answer<T = ()> = Result<T, Refusal>;

impl Default for Settings {
    fn default() -> Self {
        Self {
            list_lag: Duration::ZERO,
            item_lag: Duration::ZERO,
            unlisted_collaborators: Vec::new(),
            forks_private: false,
            token_lifetime: Duration::from_secs(3600),
            clock_skew: SignedDuration::ZERO,
            rate_limit: 5000,
            rate_window: Duration::from_secs(3600),
            projects_readable: true,
            drafts_supported: true,
            archived: false,
            private: true,
            protected_branches: Vec::new(),
            item_pages: None,
            labels: ["bug", "documentation", "duplicate", "enhancement", "help wanted"]
                .map(String::from)
                .into(),
            pulls_enabled: true,
            owned_by_organization: true,
            personal_token: TokenKind::Classic {
                scopes: "gist, read:org, repo",
            },
            rulesets: Vec::new(),
            unknown_events: Vec::new(),
            hook_changes_replace: false,
        }
    }
}

impl Refusal {
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
        }
    }

    pub fn not_found() -> Self {
        Self::new(404, "Not Found")
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(422, message)
    }
}

impl State {
    pub(super) fn new(origin: String, enterprise: bool, git: Git, outlet: Outlet) -> Self {
        Self {
            app: App::default(),
            requests: Vec::new(),
            deliveries: Vec::new(),
            large_files: BTreeMap::new(),
            current: Repository::new(FIRST_REPOSITORY, REPOSITORY, Settings::default(), git),
            others: BTreeMap::new(),
            origin,
            enterprise,
            tokens: HashMap::new(),
            tokens_revoked: false,
            budgets: HashMap::new(),
            rules: Vec::new(),
            outlet,
            documents: Documents::new(256),
            advanced: Duration::ZERO,
            backdated: Duration::ZERO,
            silent: false,
            last_id: 6_000_000_000,
        }
    }

    pub fn pull(&self, number: ItemNumber) -> Option<&Pull> {
        self.item(number)?.pull.as_ref()
    }

    pub fn comment(&self, id: CommentId) -> Option<&Comment> {
        let item = self.home(id)?;
        match id {
            CommentId::Conversation(_) => item.comments.get(
                item.comments
                    .binary_search_by_key(&id, |comment| comment.id)
                    .ok()?,
            ),
            CommentId::Review(_) => item
                .pull
                .as_ref()?
                .reviews
                .iter()
                .map(|review| &review.comment)
                .find(|it| it.id == id),
            CommentId::Inline(_) => self.thread_of(id)?.comments.iter().find(|it| it.id == id),
        }
    }

    /// The item that a comment is on.
    pub fn home(&self, id: CommentId) -> Option<&Item> {
        self.item(*self.homes.get(&raw(id))?)
    }

    pub fn thread_of(&self, id: CommentId) -> Option<&Thread> {
        self.home(id)?.pull.as_ref()?.thread_of(id)
    }

    /// The latest attempt of each check run and commit status on a commit.
    pub fn checks(&self, sha: &str) -> Vec<&Check> {
        let attempts = self.checks.get(sha).into_iter().flatten();
        let latest: BTreeMap<_, _> = attempts
            .map(|it| ((&it.name, it.job.as_ref().map(|job| job.run)), it))
            .collect();
        latest.into_values().collect()
    }

    /// The time on GitHub's clock, by which it dates things.
    pub fn now(&self) -> Time {
        (self.skewed_now() + self.advanced - self.backdated).whole_seconds()
    }

    /// The lines that a pull request changes, as a unified diff.
    pub fn diff(&self, pull: &Pull) -> Answer<String> {
        self.git
            .run(&["diff", &format!("{}...{}", pull.base_sha, pull.head_sha)], "")
    }

    pub(super) fn skewed_now(&self) -> Time {
        Time(Time::now().0 + self.settings.clock_skew.as_secs() * 1000)
    }

    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 7;
        self.last_id
    }

    pub(super) fn listed_from(&self) -> Instant {
        Instant::now()
            + if self.backdated.is_zero() {
                self.settings.list_lag
            } else {
                Duration::ZERO
            }
    }

    pub(super) fn api_url(&self) -> String {
        format!("{}{}", self.origin, if self.enterprise { "/api/v3" } else { "" })
    }

    pub(super) fn html_url(&self) -> String {
        format!("{}/{}", self.origin, self.repository)
    }

    pub(super) fn item_url(&self, item: &Item) -> String {
        let kind = if item.pull.is_some() { "pull" } else { "issues" };
        format!("{}/{kind}/{}", self.html_url(), item.number)
    }

    pub(super) fn comment_url(&self, item: &Item, comment: &Comment) -> String {
        format!("{}#{}", self.item_url(item), comment.id)
    }

    pub(super) fn job_url(&self, check: &Check) -> String {
        format!(
            "{}/actions/runs/{}/job/{}",
            self.html_url(),
            check.id - 1,
            check.id
        )
    }

    pub(super) fn overall(checks: &[&Check]) -> Outcome {
        let any = |outcome| checks.iter().any(|check| check.outcome == outcome);
        if any(Outcome::Cancelled) {
            return Outcome::Failure;
        }
        [Outcome::Failure, Outcome::Pending]
            .into_iter()
            .find(|it| any(*it))
            .unwrap_or(Outcome::Success)
    }

    /// It says little about rights: an admin whose membership is private shows as a contributor.
    pub(super) fn association(&self, login: &str) -> &'static str {
        match self.role(login) {
            Role::Admin => "CONTRIBUTOR",
            Role::Maintain | Role::Write => "COLLABORATOR",
            Role::Triage | Role::Read => "MEMBER",
            Role::None => "NONE",
        }
    }

    pub(super) fn found(&self, number: ItemNumber) -> Answer<&Item> {
        self.item(number).ok_or_else(Refusal::not_found)
    }

    pub(super) fn item_mut(&mut self, number: ItemNumber) -> Answer<&mut Item> {
        self.items
            .get_mut(&number)
            .filter(|item| item.gone.is_none())
            .ok_or_else(Refusal::not_found)
    }

    pub(super) fn pull_mut(&mut self, number: ItemNumber) -> Answer<&mut Pull> {
        self.item_mut(number)?
            .pull
            .as_mut()
            .ok_or_else(Refusal::not_found)
    }

    pub(super) fn locate(&self, id: CommentId) -> Answer<(&Item, &Comment)> {
        self.home(id).zip(self.comment(id)).ok_or_else(Refusal::not_found)
    }

    pub(super) fn comment_mut(&mut self, id: CommentId) -> Answer<&mut Comment> {
        let item = self.item_mut(self.locate(id)?.0.number)?;
        let found = match (id, &mut item.pull) {
            (CommentId::Review(_), Some(pull)) => pull
                .reviews
                .iter_mut()
                .map(|review| &mut review.comment)
                .find(|it| it.id == id),
            (CommentId::Inline(_), Some(pull)) => pull
                .threads
                .iter_mut()
                .flat_map(|thread| &mut thread.comments)
                .find(|it| it.id == id),
            _ => item.comments.iter_mut().find(|it| it.id == id),
        };
        found.ok_or_else(Refusal::not_found)
    }

    pub(super) fn record_write(&mut self, by: &str, call: impl Into<String>, input: Value) {
        self.writes.push(Write {
            by: by.into(),
            call: call.into(),
            input,
            at: Instant::now(),
        });
    }
}

/// A stable numeric id for an account, a label or anything else known by its name.
pub(super) fn id_of(name: &str) -> u64 {
    if name == GHOST {
        return 10137;
    }
    u64::from_str_radix(&Digest::of(name).to_string()[..7], 16).expect("a digest is hexadecimal")
}
