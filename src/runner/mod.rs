//! Where an agent runs. A [`Runner`] is the only way to a worktree or an agent program.
//!
//! Its calls take and give plain descriptions, so nothing else in Braid needs the agent's files to be on this machine.

mod attachments;
mod hook;
mod local;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use secrecy::SecretString;

pub use self::local::{ConnectionKey, Connections, LocalRunner};
use crate::agent_session::{AgentSession, Capabilities, ProviderError, ProviderSessionId};
use crate::config::{Network, Profile};
use crate::forgetting::{CleaningScope, Lost, WorkRemnant};
use crate::model::ids::{CommitId, Digest, SessionId};
use crate::model::place::Place;
use crate::model::time::Time;
use crate::worktree::{self, Worktree};
pub use crate::worktree::{Binding, Removal, Target, path as worktree_path};

/// Calls for one worktree must not overlap, except for [`Runner::made`]. The Workspace actor sees to that.
#[async_trait]
pub trait Runner: Send + Sync {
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

    /// Deletes a closed session's folder of attachments.
    async fn delete_attachments(&self, session: SessionId) -> io::Result<()>;

    /// Deletes what the provider's program has kept of these closed sessions.
    async fn delete_histories(
        &self,
        provider: &str,
        sessions: &[ProviderSessionId],
    ) -> Result<(), ProviderError>;

    /// Whether `text` holds a key or token with which an agent program reaches its model.
    async fn holds_login_secret(&self, text: &str) -> bool;
}

pub struct WorktreeRequest {
    pub place: Place,
    pub target: Target,
    pub profile: Profile,
    /// Whatever has changed in the worktree since then was changed by hand.
    pub previous_turn_end: Option<Time>,
    /// No trusted person wrote the code, so the set-up hook must not run it, and it gets only listed hosts.
    pub is_strangers_code: bool,
}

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
    worktree: Worktree,
    /// Folders of the worktree that the sandbox must be told are writable.
    opened_folders: Vec<PathBuf>,
    /// What a strict sandbox with this code in it may reach.
    network: Network,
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

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Worktree(#[from] worktree::Error),
    /// `how` is fit to publish. The command and its output are for the operator.
    #[error("the set-up hook `{command}` {how}: {output}")]
    Hook {
        command: String,
        how: String,
        output: String,
    },
}
