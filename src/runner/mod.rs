//! Where an agent runs. A [`Runner`] is the only way to a worktree or an agent program.
//!
//! Its calls take and give plain descriptions, so nothing else in Braid needs the agent's files to be on this machine.

mod attachments;
mod connections;
mod hook;
mod local;
mod protocol;
mod remote;
mod runners;
mod streams;
pub mod worker;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

pub use self::connections::{ConnectionKey, Connections};
pub use self::local::LocalRunner;
pub use self::remote::{GitConnection, GitConnections, RemoteRunner, WorkerContext};
pub use self::runners::Runners;
use crate::agent_session::{AgentSession, Capabilities, ProviderError, ProviderSessionId};
use crate::config::Profile;
use crate::forgetting::{CleaningScope, Lost, WorkRemnant};
use crate::model::ids::{CommitId, Digest, SessionId};
use crate::model::place::Place;
use crate::model::time::Time;
use crate::worktree::{self};
pub use crate::worktree::{Binding, Removal, Target, path as worktree_path};

/// Calls for one worktree must not overlap, except for [`Runner::made`]. The Workspace actor sees to that.
#[async_trait]
pub trait Runner: Send + Sync {
    /// Where a new worktree of the profile goes. `name` is its path among the worktrees.
    fn place(&self, profile: &Profile, name: &Path) -> Place;

    /// Makes the worktree or brings it up to date, and runs the set-up hook in a new one.
    async fn prepare(&self, request: &WorktreeRequest) -> Result<ReadyWorktree, Error>;

    /// Opens a new session in a prepared worktree, or resumes an idle one.
    async fn open(&self, request: &SessionRequest) -> Result<OpenedSession, ProviderError>;

    /// Whether the worktree created the commit, as opposed to fetching it.
    async fn made(&self, place: &Place, commit: &CommitId) -> Result<bool, Error>;

    /// Takes what is lost out of the worktree's notes, or empties them. Returns where its work still has any of it.
    async fn clean(&self, place: &Place, request: &CleaningRequest) -> Result<BTreeSet<WorkRemnant>, Error>;

    /// Removes the worktree, unless it holds work that GitHub lacks.
    async fn remove(&self, place: &Place) -> Result<Removal, Error>;

    /// Puts a file in the session's folder of attachments, and returns the path at which its agent finds it.
    async fn save_attachment(&self, session: SessionId, relative: &Path, bytes: &[u8])
    -> io::Result<PathBuf>;

    /// Deletes these closed sessions' attachments, and what the provider's program has kept of them.
    async fn delete_histories(&self, provider: &str, sessions: &[ClosedSession])
    -> Result<(), ProviderError>;

    /// Whether `text` holds a key or token with which the session's program, or another, reaches its model.
    async fn holds_login_secret(&self, session: SessionId, text: &str) -> bool;

    /// Returns once every worker has ended, and its pod has been deleted.
    async fn end_workers(&self);

    /// Ends what an earlier Braid left on the named runner, and lists the worktrees that have volumes there.
    async fn sweep(&self, runner: &str) -> Result<Vec<Place>, Error>;
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ClosedSession {
    pub id: SessionId,
    pub provider_id: ProviderSessionId,
    /// Set if it ran on another machine.
    pub remote: Option<Place>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WorktreeRequest {
    pub place: Place,
    pub target: Target,
    pub profile: Profile,
    /// Whatever has changed in the worktree since then was changed by hand.
    pub previous_turn_end: Option<Time>,
    /// No trusted person wrote the code, so the set-up hook must not run it, and it gets only listed hosts.
    pub is_strangers_code: bool,
}

#[derive(Serialize, Deserialize)]
pub struct CleaningRequest {
    pub scope: CleaningScope,
    pub lost: Arc<Lost>,
}

/// A worktree that is ready for a turn.
#[derive(Clone)]
pub struct ReadyWorktree {
    pub place: Place,
    /// `AGENTS.md` and its kin, from the default branch.
    pub guides: Arc<str>,
    /// What the turn is told of how its worktree stands.
    pub report: String,
    /// Of the sandbox's rules for it. Those last as long as a session, so a change calls for a new one.
    pub revision: Digest,
    /// It did not exist until now.
    pub is_new: bool,
    site: Site,
}

/// What the runner that prepared a worktree needs in order to open a session there.
#[derive(Clone)]
enum Site {
    Local(Box<local::LocalSite>),
    Remote(Box<remote::RemoteSite>),
}

pub struct SessionRequest {
    pub id: SessionId,
    pub worktree: ReadyWorktree,
    pub profile: Profile,
    /// The system prompt.
    pub instructions: String,
    /// For commits, unless the profile has its own.
    pub default_email: String,
    /// What the agent's commands show to Braid's socket.
    pub token: SecretString,
    pub resume: Option<ProviderSessionId>,
}

#[derive(Clone)]
pub struct OpenedSession {
    pub session: Arc<dyn AgentSession>,
    pub capabilities: Capabilities,
}

/// `public` and `how` are fit to publish. The rest is for the operator.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    #[error("{detail}")]
    Worktree { public: String, detail: String },
    #[error("the set-up hook `{command}` {how}: {output}")]
    Hook {
        command: String,
        how: String,
        output: String,
    },
    /// The other machine cannot be used.
    #[error("{public}: {detail}")]
    Runner { public: String, detail: String },
}

impl Error {
    fn runner(public: &str, detail: impl std::fmt::Display) -> Self {
        Self::Runner {
            public: public.to_owned(),
            detail: format!("{detail:#}"),
        }
    }
}

impl From<worktree::Error> for Error {
    fn from(error: worktree::Error) -> Self {
        Self::Worktree {
            public: error.public(),
            detail: error.to_string(),
        }
    }
}

impl From<Error> for ProviderError {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}
