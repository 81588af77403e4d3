//! What Braid and a worker say to each other. Both must be of one version.
//!
//! The worker first prints its [`greeting`], and all that follows is multiplexed. Each stream that Braid opens carries
//! one [`Call`] and its answer. Each that the worker opens begins with the byte of a [`Channel`].

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CleaningRequest, ClosedSession, WorktreeRequest};
use crate::agent_session::{Capabilities, ProviderSessionId, TurnInput};
use crate::config::{Hooks, Limits, Provider, RepositoryEntry};
use crate::model::ids::{CommitId, Digest, SessionId};
use crate::model::place::Place;

pub const GREETING: &str = "braid worker ";

#[derive(Serialize, Deserialize)]
pub enum Call {
    /// The first call. Answers with `Result<(), Error>`, once no other worker has the worktree.
    Begin(Assignment),
    /// Answers with `Result<Prepared, Error>`.
    Prepare(Settings, Box<WorktreeRequest>),
    /// Answers with `Result<Opened, ProviderError>`. The stream then carries [`Order`]s and turn events until the
    /// session's processes are gone.
    Open(Box<Opening>),
    Made(CommitId),
    Clean(CleaningRequest),
    Remove,
    /// The file follows, as a message of its own.
    SaveAttachment(SessionId, PathBuf),
    DeleteHistory(Settings, ClosedSession),
    HoldsLoginSecret(String),
    /// Starts the profile's program, for `braid doctor`. Answers with `Result<ProviderInfo, ProviderError>`.
    Try(Settings, Box<crate::config::Profile>),
    /// The last call. Answers once all of the worker's processes are gone.
    End,
}

/// A worker serves one worktree, and at most one session.
#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub place: Place,
    pub clone_url: String,
    /// With it, the worker's own git can fetch through Braid.
    pub fetch_token: String,
    pub heartbeat: Duration,
    pub is_in_pod: bool,
}

/// The part of the configuration that a call needs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub repository: RepositoryEntry,
    pub provider_name: String,
    /// The values of its `pass_env` are in its `env`.
    pub provider: Provider,
    pub hooks: Hooks,
    pub limits: Limits,
}

#[derive(Serialize, Deserialize)]
pub struct Prepared {
    pub guides: String,
    pub report: String,
    pub revision: Digest,
    pub is_new: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Opening {
    pub id: SessionId,
    pub instructions: String,
    pub default_email: String,
    pub token: String,
    pub resume: Option<ProviderSessionId>,
}

#[derive(Serialize, Deserialize)]
pub struct Opened {
    pub id: ProviderSessionId,
    pub capabilities: Capabilities,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    Start(TurnInput),
    Steer(u64, TurnInput),
    Interrupt,
    Close,
}

#[derive(Clone, Copy, strum::FromRepr)]
#[repr(u8)]
pub enum Channel {
    /// The worker sends a byte, and Braid sends it back.
    Heartbeat,
    /// A connection from `braid gh`.
    Socket,
    Git,
}

pub fn greeting() -> String {
    format!("{GREETING}{}\n", env!("CARGO_PKG_VERSION"))
}
