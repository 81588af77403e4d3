//! What `braid status`, `braid logs` and the dashboard show. These shapes are the commands' JSON: add, never rename.

mod log;
mod merge;
pub mod usage;
pub mod wording;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::log::{LogKind, LogLine, holds_token};
use crate::agent_session::Usage;
use crate::group::{GroupState, TurnState};
use crate::model::health::{Health, TunnelStatus};
use crate::model::ids::{Generation, GroupRole, ItemKind, ItemNumber, SessionId, TurnId};
use crate::model::time::Time;
use crate::model::write::WriteState;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Instance {
    /// The first of `repositories`.
    pub repository: String,
    pub repositories: Vec<RepositoryLine>,
    /// `None` while Braid is not serving.
    pub service: Option<Service>,
    pub paused: bool,
    pub turns_today: u32,
    pub tokens_today: Usage,
    /// Of the turns that have a price.
    #[serde(default)]
    pub dollars_today: Option<f64>,
    /// Items that wait to be read from GitHub.
    pub unread: u32,
    /// Set while writes wait because `github.writes_per_hour` is spent.
    pub writes_stalled_until: Option<Time>,
    /// Writes that have not settled, oldest first.
    pub outbox: Vec<WriteLine>,
    /// Every group that is not dormant, busiest first, unless a [`Listing`] leaves some out.
    pub groups: Vec<GroupLine>,
    /// How many groups are in each state, listed or not.
    pub counts: BTreeMap<GroupState, usize>,
}

/// Which groups a report lists.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Listing {
    pub state: Option<GroupState>,
    /// The most that it lists of the groups that are merely idle, sleeping or retired.
    pub quiet: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RepositoryLine {
    pub name: String,
    pub state: RepositoryState,
    /// Why it is not served, or why GitHub cannot be read there.
    pub problem: Option<String>,
    pub groups: usize,
    pub turns_today: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RepositoryState {
    Starting,
    Serving,
    /// It has left the configuration, and its last turns are ending.
    Leaving,
    Unavailable,
    /// Braid is not running.
    Stopped,
}

/// What only a running Braid knows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Service {
    pub version: String,
    pub pid: u32,
    pub started_at: Time,
    pub mode: Mode,
    /// The account that Braid writes as.
    pub login: String,
    pub ingress: Option<String>,
    pub health: String,
    /// The link holds the dashboard's key.
    pub dashboard: String,
    pub github: Health,
    pub tunnel: TunnelStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    Token,
    App,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupLine {
    pub repository: String,
    pub item: ItemNumber,
    pub kind: Option<ItemKind>,
    #[serde(default)]
    pub role: GroupRole,
    pub url: Option<String>,
    pub state: GroupState,
    /// What it is doing or waiting for, in a sentence.
    pub waiting_for: String,
    pub until: Option<Time>,
    pub generation: Generation,
    pub pending_events: u32,
    /// Counted over the turns that retention has kept.
    pub turns: u32,
    pub tokens: Usage,
    #[serde(default)]
    pub dollars: Option<f64>,
    /// The hosts that the sandbox refused its latest turn.
    #[serde(default)]
    pub refused_hosts: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    #[serde(flatten)]
    pub group: GroupLine,
    /// A pull request's second group, once it has been asked for a review.
    pub reviewer: Option<GroupLine>,
    /// What its status comment says.
    pub notices: Vec<String>,
    /// The cause of a block or a failed read, in full.
    pub detail: Option<String>,
    pub worktrees: Vec<WorktreeLine>,
    /// The most recent of each, oldest first.
    pub events: Vec<EventLine>,
    pub recent_turns: Vec<TurnLine>,
    pub writes: Vec<WriteLine>,
    #[serde(default)]
    pub totals: Totals,
    #[serde(default)]
    pub related: Vec<Related>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventLine {
    pub at: Time,
    pub kind: String,
    pub reference: String,
    /// What became of it, and why.
    pub outcome: String,
    /// Of the comment that it is about.
    #[serde(default)]
    pub url: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TurnLine {
    pub id: TurnId,
    pub session: SessionId,
    pub profile: String,
    pub state: TurnState,
    /// Why it was cut short.
    pub fence: Option<String>,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub tokens: Usage,
    #[serde(default)]
    pub model: Option<String>,
    #[serde(default)]
    pub dollars: Option<f64>,
    #[serde(default)]
    pub commands: u32,
    /// Its log went with text that was taken back.
    #[serde(default)]
    pub log_dropped: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteLine {
    pub repository: String,
    pub item: ItemNumber,
    pub verb: String,
    /// The verb in people's words.
    #[serde(default)]
    pub action: String,
    pub state: WriteState,
    pub attempts: u32,
    pub error: Option<String>,
    pub at: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorktreeLine {
    /// Set if it is on another machine.
    pub runner: Option<String>,
    pub path: PathBuf,
    /// Why clean-up left it.
    pub kept: Option<String>,
}

/// Which page of each of an item's lists a report has. The first, 0, has the newest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pages {
    pub events: u32,
    pub turns: u32,
    pub writes: u32,
}

/// How long an item's lists are.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub events: u32,
    pub turns: u32,
    pub writes: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Related {
    pub item: ItemNumber,
    pub relation: Relation,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    Issue,
    PullRequest,
    Parent,
    SubIssue,
}

/// A mention that started nothing.
#[derive(Clone, Debug)]
pub struct IdleMention {
    pub repository: String,
    pub item: ItemNumber,
    pub event: EventLine,
}

impl Pages {
    pub const LENGTH: u32 = 20;
}

impl Listing {
    pub const ALL: Self = Self {
        state: None,
        quiet: u32::MAX,
    };

    /// Leaves out the groups that are merely idle, sleeping or retired.
    pub const BUSY: Self = Self {
        state: None,
        quiet: 0,
    };

    pub fn admits(self, state: GroupState) -> bool {
        self.state.is_none_or(|wanted| wanted == state)
    }
}
