//! The Unix socket's protocol: one JSON line in, and one or more out. It is private to one version of Braid.

pub mod reads;

use std::io;

use futures::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};

use self::reads::Read;
use crate::github;
use crate::group::Fence;
use crate::model::ids::ItemKind;
use crate::reference::ItemReference;
use crate::status::Listing;
use crate::writer::authority::Refusal;
use crate::writer::request::{Action, BadRequest};

pub const SOCKET_VARIABLE: &str = "BRAID_SOCKET";
pub const TOKEN_VARIABLE: &str = "BRAID_SESSION_TOKEN";
pub const MAX_REQUEST_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Request {
    /// A session's token or the operator's key.
    #[serde(default)]
    pub key: String,
    /// The repository that `--repo` names.
    #[serde(default)]
    pub repository: Option<String>,
    pub operation: Operation,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Write(WriteRequest),
    Read(Read),
    GitToken,
    /// Answers with the fingerprint of the configuration that is in effect.
    Settings,
    /// Answers with the dashboard's link that has its buttons.
    Dashboard,
    /// Answers with [`Reloaded`].
    Reload,
    /// Answers with Braid's process id, and then Braid stops. With `drain`, it first waits for the running turns.
    Shutdown {
        drain: bool,
    },
    /// The instance's status, with only some of its groups.
    Summary(Listing),
    Status {
        item: Option<ItemReference>,
    },
    Logs {
        item: Option<ItemReference>,
        follow: bool,
    },
    Pause {
        item: Option<ItemReference>,
        paused: bool,
    },
    Stop {
        item: ItemReference,
    },
    Forget {
        item: ItemReference,
    },
    /// Makes one actor panic, for the crash campaign. It answers whether there was such an actor.
    #[cfg(feature = "crash-requests")]
    Crash {
        actor: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteRequest {
    pub item: Option<ItemReference>,
    /// What the command says that the item is.
    pub kind: Option<ItemKind>,
    pub action: Action,
    /// The blockers, as the command named them. `action` has only their numbers, so these let Braid refuse one that
    /// is in another repository.
    pub other_items: Vec<ItemReference>,
    pub request_id: Option<String>,
}

/// The keys that differed between the file and the running Braid.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reloaded {
    pub applied: Vec<String>,
    /// These cannot change while Braid serves.
    pub needs_restart: Vec<String>,
}

/// One variant for each exit code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Fenced(String),
    #[error("{0}")]
    Unconfirmed(String),
}

/// Writes a request or an answer.
pub async fn send(stream: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let line = serde_json::to_string(message)? + "\n";
    stream.write_all(line.as_bytes()).await
}

pub async fn receive(stream: impl AsyncRead + Unpin) -> Result<Request, Fault> {
    match FramedRead::new(stream, LinesCodec::new_with_max_length(MAX_REQUEST_BYTES))
        .next()
        .await
    {
        Some(Ok(line)) => serde_json::from_str(&line).map_err(|error| {
            Fault::Usage(format!(
                "Braid cannot read the request ({:?} error); is `braid` the version that is serving?",
                error.classify()
            ))
        }),
        Some(Err(LinesCodecError::MaxLineLengthExceeded)) => Err(Fault::too_large()),
        Some(Err(LinesCodecError::Io(error))) => {
            Err(Fault::Usage(format!("Braid cannot read the request: {error}")))
        }
        None => Err(Fault::Usage("the request is empty".into())),
    }
}

impl Operation {
    /// The item that it names, if it does.
    pub fn item(&self) -> Option<&ItemReference> {
        match self {
            Self::Write(WriteRequest { item, .. })
            | Self::Read(Read::View(item) | Read::Diff(item) | Read::Checks { item, .. })
            | Self::Status { item }
            | Self::Logs { item, .. }
            | Self::Pause { item, .. } => item.as_ref(),
            Self::Stop { item } | Self::Forget { item } => Some(item),
            _ => None,
        }
    }
}

impl Fault {
    pub fn stale(fence: Option<Fence>) -> Self {
        Self::Fenced(Self::why_stale(fence))
    }

    pub fn why_stale(fence: Option<Fence>) -> String {
        match fence {
            Some(fence) => format!("this turn is over: {fence}"),
            None => "this session has no running turn".into(),
        }
    }

    pub fn only_for_the_operator() -> Self {
        Self::Failed("refused: only the operator may use this command".into())
    }

    pub fn too_large() -> Self {
        Self::Usage(
            "the request is over 1 MiB, and GitHub takes 65,536 characters: shorten or split the text".into(),
        )
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self::Failed(refusal.to_string())
    }
}

impl From<BadRequest> for Fault {
    fn from(BadRequest(why): BadRequest) -> Self {
        Self::Usage(why)
    }
}

impl From<github::Error> for Fault {
    fn from(error: github::Error) -> Self {
        Self::Failed(error.to_string())
    }
}
