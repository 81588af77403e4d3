//! An Agent Group as data: one state machine for Issues and pull requests. Pure.
//!
//! The Store applies these transitions inside its transactions. The Group actor only carries out what they decide.

pub mod attachments;
mod machine;
pub mod notice;
pub mod progress;
pub mod prompts;
pub mod step;
#[cfg(test)]
mod tests;
mod turn_end;

use serde::{Deserialize, Serialize};

pub use self::machine::{Decision, EventOutcome, Moment, Reset};
pub use self::turn_end::{Answer, Ending};
use crate::config::{Config, Profile, Tag};
use crate::context::blocks::Size;
pub use crate::model::fence::Fence;
use crate::model::ids::{Generation, GroupId, ItemKind, ItemNumber};
use crate::model::snapshot::State;
use crate::model::time::Time;
use crate::queue::Brake;

/// Anyone may read its fields. Only the transitions in this module set them.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub id: GroupId,
    /// The profile that was chosen for it. `None` leaves the choice to the configuration's tags.
    pub profile: Option<String>,
    /// The profile that serves in that one's place, because of a usage limit.
    pub fallback: Option<String>,
    pub kind: ItemKind,
    pub item_state: State,
    /// Counts activations. Resets, restarts and reopening keep it.
    pub generation: Generation,
    pub phase: Phase,
    /// It holds one of the turn slots.
    pub granted: bool,
    /// By `@braid stop`, until the next mention.
    pub stopped: bool,
    /// By the operator, until `braid resume`.
    pub paused: bool,
    pub block: Option<Blocker>,
    pub brake: Option<Brake>,
    /// Attempts in a row that came to nothing.
    pub failures: u32,
    /// Turns in a row that no person asked for.
    pub automatic_turns: u32,
    /// The start of the quiet window.
    pub quiet_from: Time,
    pub unassign_at: Option<Time>,
    /// When a debounced invalidation fences the running turn.
    pub reset_at: Option<Time>,
    pub note: Option<Note>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    Dormant,
    Active,
    /// Closed, and woken by reopening.
    Sleeping,
    Unassigned,
    /// Merged, deleted or transferred. A mention on a merged pull request makes it active for a turn.
    Retired,
}

/// The state that operators see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum GroupState {
    Running,
    ResetPending,
    Materializing,
    Blocked,
    Paused,
    Debouncing,
    Idle,
    Sleeping,
    Retired,
    Dormant,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blocker {
    pub cause: Cause,
    /// For the operator only, since it may hold local paths or a program's output.
    pub detail: Option<String>,
    /// `None` waits for a mention or `braid resume`.
    pub retry_at: Option<Time>,
}

/// Why a group cannot run. Any text in it is fit to publish.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Unreadable(String),
    TooLarge(Size),
    Worktree(String),
    SetupHook(String),
    /// The other machine cannot be used.
    Runner(String),
    /// The agent's pod went over its memory limit.
    OutOfMemory,
    NoProfile,
    AgentMissing,
    NoSandbox,
    AgentLoggedOut,
    AgentFailing,
    ModelWindow,
    /// The model does not exist, or its provider will not serve the request.
    Refused,
    AgentVanishing,
    Stalled,
    Overran,
    Crashing,
    /// Something stored about the item could not be read, and was reset.
    Damaged,
    /// The conversation is locked, so an App could not answer in it.
    Locked,
}

/// Something that happened once and needs explaining. The next turn to end well clears it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    TurnLost,
    NothingPublished,
    WriteFailed(String),
    MayNotMention,
    MentionWhileClosed,
    MentionInResolvedThread,
    /// Another Braid has commented on the item.
    OtherInstance,
    /// `@braid start` found no open sub-issue.
    NothingToStart,
    /// The worktree had gone from its runner, and was made anew.
    WorktreeLost,
}

/// Something that is true of the item, and does not stop turns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Warning {
    NearLimit {
        limit: usize,
    },
    DescriptionWithheld,
    /// The sandbox kept the latest turn from this host. The agent chose the name, so only the operator is shown it.
    HostRefused(String),
}

/// How a turn ended. None of these says that its task was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TurnState {
    Running,
    Completed,
    Interrupted,
    Failed,
    Unknown,
}

/// Where one of a group's events stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventState {
    /// No turn has been given it, or the turn that was has been cut short.
    Pending,
    /// It was sent into a running turn, whose model may not have read it yet.
    Steered,
    /// The running turn has read it.
    #[serde(rename = "claimed")]
    InTurn,
    /// The turn that read it has completed.
    Served,
    /// It needed no turn, or needs one no longer.
    Done,
}

impl GroupState {
    /// For people who have not read the manual.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Running => "working",
            Self::ResetPending => "being interrupted",
            Self::Materializing => "getting ready",
            Self::Blocked => "blocked",
            Self::Paused => "paused",
            Self::Debouncing => "waiting",
            Self::Idle => "idle",
            Self::Sleeping => "asleep",
            Self::Retired => "finished",
            Self::Dormant => "not started",
        }
    }
}

impl Group {
    pub fn item(&self) -> ItemNumber {
        self.id.item
    }

    pub fn refused_hosts(&self) -> Vec<String> {
        let host = |warning: &Warning| match warning {
            Warning::HostRefused(host) => Some(host.clone()),
            _ => None,
        };
        self.warnings.iter().filter_map(host).collect()
    }

    pub fn work(&self) -> Tag {
        Tag::of(self.id.role, self.kind)
    }

    /// The chosen profile while the configuration still has it, and otherwise the one that its tags name.
    pub fn own_profile<'a>(&self, config: &'a Config) -> Option<&'a Profile> {
        let chosen = self.profile.as_deref().and_then(|id| config.profile_named(id));
        chosen.or_else(|| config.profile_for(self.work()))
    }

    /// The profile that serves it now.
    pub fn profile_in<'a>(&self, config: &'a Config) -> Option<&'a Profile> {
        let fallback = self.fallback.as_deref().and_then(|id| config.profile_named(id));
        fallback.or_else(|| self.own_profile(config))
    }
}
