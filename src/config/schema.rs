//! The configuration's types. The starter `braid.toml` explains each key.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{AllowedHost, Network, Prices, RepositoryEntry, Runner, Seconds, SigningKey, Storage};
use crate::model::ids::{GroupRole, ItemKind};
use crate::model::snapshot::Role;

pub const SCHEMA_VERSION: u32 = 1;
/// The name under which an agent commits if its profile has no `display_name`.
pub const DEFAULT_COMMITTER: &str = "Braid";

/// Once loaded, every path in it is absolute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub schema_version: u32,
    #[serde(default)]
    pub github: GitHub,
    #[serde(default)]
    pub server: Server,
    #[serde(default)]
    pub runtime: Runtime,
    #[serde(default)]
    pub trust: Trust,
    #[serde(default)]
    pub scheduler: Scheduler,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub review: Review,
    #[serde(default)]
    pub hooks: Hooks,
    #[serde(default)]
    pub tunnel: Tunnel,
    #[serde(default)]
    pub telemetry: Telemetry,
    pub providers: BTreeMap<String, Provider>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub runners: BTreeMap<String, Runner>,
    pub profiles: Vec<Profile>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repositories: Vec<RepositoryEntry>,
    /// Where the state of `github.repository` is. [`Self::for_repository`] sets it.
    #[serde(skip)]
    pub storage: Storage,
    /// The folder of the file that this was loaded from.
    #[serde(skip)]
    pub folder: PathBuf,
    /// The file itself, if there is one.
    #[serde(skip)]
    pub file: Option<PathBuf>,
    /// The path by which the file was named, which may be a link.
    #[serde(skip)]
    pub named_file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GitHub {
    /// Empty if `[[repositories]]` names them all.
    pub repository: String,
    pub api_url: Url,
    pub handle: String,
    pub label: String,
    pub assignee: Option<String>,
    /// The base of new pull requests, where that is not the default branch.
    pub base: Option<String>,
    pub poll_seconds: Seconds,
    pub reconcile_seconds: Seconds,
    pub write_interval_seconds: Seconds,
    pub writes_per_hour: u32,
    pub list_lag_seconds: Seconds,
    /// How long a turn runs before its status comment says so.
    pub progress_seconds: Seconds,
    pub timeout_seconds: Seconds,
    pub app: Option<App>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct App {
    pub id: u64,
    pub private_key_file: PathBuf,
    pub webhook_secret_file: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub ingress: SocketAddr,
    pub health: SocketAddr,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Runtime {
    pub root: PathBuf,
    pub worktrees: Option<PathBuf>,
    pub lease_seconds: Seconds,
    /// The first wait after a failure. Later waits double.
    pub retry_seconds: Seconds,
    pub retention_seconds: Seconds,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Trust {
    pub mention: Role,
    pub content: Role,
    pub outsiders: Outsiders,
    pub allow: Vec<String>,
    pub ignore: Vec<String>,
    /// Bots that may hand over, by label, an item that they opened.
    pub start: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Review {
    /// How often Braid's own pull request is reviewed unasked, at most.
    pub rounds: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outsiders {
    AdmitOnMention,
    Withhold,
    Include,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scheduler {
    pub quiet_seconds: Seconds,
    pub event_threshold: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub concurrent_turns: u32,
    pub turns_per_item_per_hour: u32,
    pub turns_per_day: u32,
    pub tokens_per_item: Option<u64>,
    pub tokens_per_day: Option<u64>,
    pub stall_seconds: Seconds,
    pub turn_seconds: Seconds,
    pub automatic_wakes: u32,
    pub idle_session_seconds: Seconds,
    /// How many idle sessions stay open. Beyond that, the oldest is released.
    pub idle_sessions: u32,
    /// How long an interrupted turn has to end before it is killed.
    pub interrupt_seconds: Seconds,
    /// How long `braid gh` waits for GitHub before it exits with 4.
    pub write_wait_seconds: Seconds,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    pub setup: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tunnel {
    pub command: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Telemetry {
    pub endpoint: Option<Url>,
    pub sample_ratio: f64,
    pub payloads: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub kind: ProviderKind,
    /// Once loaded, never empty: Codex and Pi default to their own names.
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default, deserialize_with = "variables")]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub pass_env: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ProviderKind {
    Codex,
    Pi,
    Acp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub id: String,
    pub tags: Vec<Tag>,
    /// With any, it serves only the items that have one of them, and those that name it.
    pub labels: Vec<String>,
    /// The profile that serves in its place while its provider's usage limit lasts.
    pub fallback: Option<String>,
    pub provider: String,
    /// Where its agents run, if not on Braid's own machine.
    pub runner: Option<String>,
    pub display_name: Option<String>,
    pub model: Option<String>,
    pub reasoning: Option<String>,
    pub prices: Option<Prices>,
    pub instructions: Option<String>,
    pub actor: Option<String>,
    pub commit_email: Option<String>,
    pub signing_key: Option<SigningKey>,
    pub workspace: PathBuf,
    pub reach: Reach,
    pub wake: Wake,
    pub sandbox: Sandbox,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub network: Network,
    pub allow_hosts: Vec<AllowedHost>,
    pub context_bytes: usize,
    pub context_soft_ratio: f64,
    pub quiet_seconds: Option<Seconds>,
    pub event_threshold: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Sandbox {
    /// Braid confines the program, whichever it is.
    Strict,
    /// The program confines its commands, if it can.
    Workspace,
    None,
}

/// A kind of work that a profile is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Tag {
    Issue,
    Pr,
    Review,
}

impl Tag {
    pub const ALL: [Self; 3] = [Self::Issue, Self::Pr, Self::Review];

    pub fn of(role: GroupRole, kind: ItemKind) -> Self {
        match role {
            GroupRole::Main => kind.into(),
            GroupRole::Reviewer => Self::Review,
        }
    }
}

impl From<ItemKind> for Tag {
    fn from(kind: ItemKind) -> Self {
        match kind {
            ItemKind::Issue => Self::Issue,
            ItemKind::Pr => Self::Pr,
        }
    }
}

/// Which items the agent of a trusted person's item may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    /// Its own, those linked to it and those that it created.
    Linked,
    Repository,
}

/// Which trusted comments start a turn on an item that has an agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Wake {
    /// Any but a bare approval, or one that opens by addressing only other people.
    Comment,
    Mention,
}

/// Serde's own message would quote the value, which may be an API key.
fn variables<'de, D: serde::Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    BTreeMap::deserialize(input)
        .map_err(|_| serde::de::Error::custom("expected a table of strings, such as { NAME = \"value\" }"))
}

impl Config {
    /// A copy that is safe to show: the values of the providers' `env` are often API keys.
    pub fn redacted(&self) -> Self {
        let mut shown = self.clone();
        for value in shown
            .providers
            .values_mut()
            .flat_map(|provider| provider.env.values_mut())
        {
            *value = "<redacted>".into();
        }
        shown
    }

    /// The profile for this work where nobody has chosen one. Without a profile of their own, reviews go to the one
    /// for pull requests.
    pub fn profile_for(&self, work: impl Into<Tag>) -> Option<&Profile> {
        let tag = work.into();
        let is_default = |profile: &&Profile| profile.labels.is_empty() && profile.tags.contains(&tag);
        match self.profiles.iter().find(is_default) {
            None if tag == Tag::Review => self.profile_for(Tag::Pr),
            found => found,
        }
    }

    /// Those that run on this machine, and serve the items for which nobody has chosen a profile.
    pub fn local_default_profiles(&self) -> impl Iterator<Item = &Profile> {
        let defaults = Tag::ALL.into_iter().filter_map(|tag| self.profile_for(tag));
        defaults.filter(|profile| profile.runner.is_none())
    }

    /// The profile, then its fallback, then that one's, each once.
    pub fn with_fallbacks<'a>(&'a self, profile: &'a Profile) -> Vec<&'a Profile> {
        let mut chain: Vec<&Profile> = Vec::new();
        let mut next = Some(profile);
        while let Some(profile) = next.filter(|next| chain.iter().all(|seen| seen.id != next.id)) {
            chain.push(profile);
            next = profile.fallback.as_deref().and_then(|id| self.profile_named(id));
        }
        chain
    }

    pub fn profile_named(&self, id: &str) -> Option<&Profile> {
        self.profiles.iter().find(|profile| profile.id == id)
    }

    /// The batching of a group, with its profile's overrides.
    pub fn scheduler_for(&self, profile: Option<&Profile>) -> Scheduler {
        Scheduler {
            quiet_seconds: profile
                .and_then(|p| p.quiet_seconds)
                .unwrap_or(self.scheduler.quiet_seconds),
            event_threshold: profile
                .and_then(|p| p.event_threshold)
                .unwrap_or(self.scheduler.event_threshold),
        }
    }

    /// Whether every profile has the strict sandbox.
    pub fn is_all_strict(&self) -> bool {
        self.profiles
            .iter()
            .all(|profile| profile.sandbox == Sandbox::Strict)
    }

    /// Only Codex has a sandbox of its own, so `workspace` confines no other program.
    pub fn sandbox_in_effect(&self, profile: &Profile) -> Sandbox {
        let provider = self.providers.get(&profile.provider);
        let is_codex = provider.is_some_and(|provider| provider.kind == ProviderKind::Codex);
        match profile.sandbox {
            Sandbox::Workspace if !is_codex => Sandbox::None,
            sandbox => sandbox,
        }
    }
}

impl Provider {
    pub fn new(kind: ProviderKind, command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let command = command.into_iter().map(Into::into).collect();
        Self {
            kind,
            command,
            env: BTreeMap::new(),
            pass_env: Vec::new(),
        }
    }

    /// ACP has no way to turn off a repository's own agent configuration. Claude Code has one of its own.
    pub fn may_obey_branches(&self) -> bool {
        self.kind == ProviderKind::Acp && !self.is_claude_code()
    }

    pub fn is_claude_code(&self) -> bool {
        self.command.iter().any(|word| word.contains("claude-agent-acp"))
    }
}

impl Limits {
    /// How long a write waits for the reread that precedes it. That leaves half of its time for the sending.
    pub fn reread_wait(&self) -> Duration {
        self.write_wait_seconds.0 / 2
    }
}

impl Profile {
    /// The name at the top of its agents' comments.
    pub fn shown_name(&self) -> &str {
        self.display_name
            .as_deref()
            .unwrap_or(if self.id == "default" { "Braid" } else { &self.id })
    }
}
