//! The Unix socket's protocol: one JSON line in, and one or more out. It is private to one version of Braid.

pub mod reads;

use futures::StreamExt;
use ring::hmac;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::io::AsyncRead;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};

use self::reads::Read;
use crate::github;
use crate::group::Fence;
use crate::model::ids::{ItemKind, SessionId};
use crate::reference::ItemReference;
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
    pub operation: Operation,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Write(WriteRequest),
    Read(Read),
    GitToken,
    /// Answers with the fingerprint of the configuration that Braid started with.
    Settings,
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
    pub request_id: Option<String>,
}

/// One variant for each exit code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Failed(String),
    Usage(String),
    Fenced(String),
    Unconfirmed(String),
}

/// Every credential of an instance is derived from the operator's key, so none has to be stored.
pub struct Keys {
    operator: SecretString,
    signer: hmac::Key,
}

#[derive(Debug, PartialEq)]
pub enum Caller {
    Operator,
    Session(SessionId),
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

impl Keys {
    pub fn new(operator: SecretString) -> Self {
        Self {
            signer: hmac::Key::new(hmac::HMAC_SHA256, operator.expose_secret().as_bytes()),
            operator,
        }
    }

    pub fn session_token(&self, session: SessionId) -> String {
        format!("{session}.{}", self.derive(&format!("session {session}")))
    }

    pub fn dashboard_key(&self) -> String {
        self.derive("dashboard")
    }

    pub fn opens_dashboard(&self, key: &str) -> bool {
        is_same_secret(key, &self.dashboard_key())
    }

    pub fn identify(&self, key: &str) -> Option<Caller> {
        if is_same_secret(key, self.operator.expose_secret()) {
            return Some(Caller::Operator);
        }
        let session = SessionId(key.split_once('.')?.0.parse().ok()?);
        is_same_secret(key, &self.session_token(session)).then_some(Caller::Session(session))
    }

    fn derive(&self, purpose: &str) -> String {
        hex::encode(&hmac::sign(&self.signer, purpose.as_bytes()).as_ref()[..16])
    }
}

/// The time that it takes does not tell how much of a guess was right.
pub fn is_same_secret(given: &str, expected: &str) -> bool {
    given.as_bytes().ct_eq(expected.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_names_one_session_of_one_instance() {
        let keys = Keys::new("operator".into());
        let token = keys.session_token(SessionId(7));
        assert_eq!(keys.identify(&token), Some(Caller::Session(SessionId(7))));
        assert_eq!(keys.identify("operator"), Some(Caller::Operator));
        for forged in [
            "",
            &token.replacen('7', "8", 1),
            &keys.dashboard_key(),
            &Keys::new("other".into()).session_token(SessionId(7)),
        ] {
            assert_eq!(keys.identify(forged), None);
        }
    }
}
