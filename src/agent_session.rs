//! The provider-neutral contract between groups and agent programs.
//!
//! Groups never ask which program they have. What differs is declared in [`Capabilities`].

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use ractor::ActorCell;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use crate::config::{AllowedHost, Network};
use crate::model::time::Time;

/// A connection to one agent program, which opens sessions. Dropping it ends its processes.
#[async_trait]
pub trait Provider: Send + Sync {
    fn info(&self) -> &ProviderInfo;

    /// The actor that shares one process among the sessions, if there is one, for the caller to supervise.
    fn actor(&self) -> Option<ActorCell> {
        None
    }

    /// Opens a new session, or resumes an idle one. A session that cannot be resumed with its history is an
    /// error, never silently a new one.
    async fn open(
        &self,
        spec: &SessionSpec,
        resume: Option<&ProviderSessionId>,
    ) -> Result<Box<dyn AgentSession>, ProviderError>;

    /// Deletes what the program has kept of these closed sessions, as far as it has a way to. A history that it
    /// does not have is no error.
    async fn delete_histories(&self, sessions: &[ProviderSessionId]) -> Result<(), ProviderError>;

    /// Resolves once the connection can open no more sessions, because its shared process is gone.
    async fn closed(&self);

    /// Ends every process of this connection, within a deadline.
    async fn shutdown(&self);
}

/// One conversation with a model. Only `close` waits for the program; the rest report through [`TurnEvent`]s.
/// Dropping it ends its processes too, without waiting.
#[async_trait]
pub trait AgentSession: Send + Sync {
    fn id(&self) -> &ProviderSessionId;

    /// The actor that this is a handle to, for the caller to supervise. If it crashes, its processes are killed.
    fn actor(&self) -> ActorCell;

    /// Starts a turn while none runs. The stream carries exactly one `Started`, first, and exactly one
    /// `Ended`, last, whatever the program does.
    fn start_turn(&self, input: TurnInput) -> mpsc::UnboundedReceiver<TurnEvent>;

    /// Adds input to the running turn, and never starts one. `SteerRead(receipt)` follows if, and only if,
    /// the model was given it.
    fn steer(&self, receipt: u64, input: TurnInput);

    /// Asks the running turn, if any, to end.
    fn interrupt(&self);

    /// Resolves once the session is unusable, because its processes are gone.
    async fn lost(&self);

    /// Returns once the session's turn and every command that it started are gone, by force if need be.
    /// An idle session can be resumed afterwards.
    async fn close(&self);
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProviderInfo {
    /// As the program reports it.
    pub version: Option<String>,
    pub capabilities: Capabilities,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capabilities {
    /// A running turn can take more input.
    pub steer: bool,
    /// It confines commands as [`SessionSpec::confinement`] says.
    pub sandbox: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProviderSessionId(pub String);

#[derive(Clone, Debug, Default)]
pub struct SessionSpec {
    pub worktree: PathBuf,
    /// The system prompt.
    pub instructions: String,
    pub model: Option<String>,
    pub reasoning: Option<String>,
    /// Set for the agent's commands. It reaches no argument list and no file.
    pub env: BTreeMap<String, SecretString>,
    /// Holds `braid`; it comes first on the commands' `PATH`.
    pub bin: PathBuf,
    /// The source clone, whose own agent configuration must start nothing.
    pub source: PathBuf,
    /// Outside the strict sandbox, a provider without [`Capabilities::sandbox`] ignores it.
    pub confinement: Option<Confinement>,
    /// It holds only in the strict sandbox.
    pub network: Network,
}

/// The paths that a sandbox is told of. The longest path wins.
///
/// The strict sandbox has nothing else of the user's. In a program's own sandbox everything else is readable, and
/// nothing inside a denied folder can be made read-only: it stays denied.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Confinement {
    pub writable: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    pub denied: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TurnInput {
    /// Context, or what is new in it. It is working data, and never goes in as instructions. May be empty.
    pub context: String,
    pub request: String,
    /// The images that `context` numbers, in that order.
    pub images: Vec<Image>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub mime_type: String,
    /// In Base64.
    pub data: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TurnEvent {
    Started,
    /// Any sign of life.
    Activity(Activity),
    SteerRead(u64),
    /// Tokens spent since the last `Usage`.
    Usage(Spending),
    /// The strict sandbox kept the session from this host.
    HostRefused(AllowedHost),
    /// The provider shortened the history, so the model no longer holds all of Context.
    Compacted,
    Ended(TurnEnd),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Activity {
    /// A whole message of the agent's.
    Message(String),
    Command(String),
    CommandEnded(CommandEnd),
    /// Streamed output, reasoning or a retry: nothing worth showing.
    Progress,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommandEnd {
    pub command: String,
    /// `None` for a tool that is no shell command, and where the program does not say.
    pub exit_code: Option<i32>,
    /// It may be only the end.
    pub output: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    pub tokens: Usage,
    pub model: Option<String>,
    pub cost: Option<Cost>,
}

/// A program's own estimate, in US dollars.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cost {
    OfTheseTokens(f64),
    OfTheSession(f64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Fresh and cached together.
    pub input_tokens: u64,
    #[serde(default)]
    pub cached_tokens: u64,
    pub output_tokens: u64,
}

impl Usage {
    /// Input that was not read from the provider's cache.
    pub fn fresh_tokens(self) -> u64 {
        self.input_tokens.saturating_sub(self.cached_tokens)
    }

    pub fn total(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

/// How a turn ended, which says nothing of whether its task was done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TurnEnd {
    Completed,
    Interrupted,
    Failed(TurnFailure),
    /// The program vanished. `collateral`: Braid killed a shared process on another session's account.
    Unknown {
        collateral: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnFailure {
    pub kind: FailureKind,
    /// The program's own words. They are for the operator, and never published.
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    UsageLimit {
        resets_at: Option<Time>,
    },
    /// A limit that is known by how long it lasts, and not by when it ends.
    LimitedFor(Duration),
    LoggedOut,
    ContextWindow,
    /// The model does not exist, or its provider will not serve this request. Trying again would end the same way.
    Refused,
    /// The session's pod went over its memory limit.
    OutOfMemory,
    Other,
}

/// Each message names the cause and the remedy.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
pub enum ProviderError {
    #[error("{0}")]
    NotInstalled(String),
    #[error("{0}")]
    LoggedOut(String),

    /// The strict sandbox cannot start on this machine.
    #[error("{0}")]
    NoSandbox(String),
    /// The program exited, fell silent, refused, or does not speak the protocol.
    #[error("{0}")]
    Failed(String),
}
