//! JSON-RPC, which Codex and ACP agents both speak.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::program;
use crate::agent_session::ProviderError;

const METHOD_NOT_FOUND: i64 = -32601;

pub type Link = program::Link<Message, Message>;

/// The protocol that owns `method` gives `params` and a response's result their types.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Envelope", into = "Envelope")]
pub enum Message {
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    Response {
        id: Value,
        outcome: Outcome,
    },
}

pub type Outcome = Result<Value, Error>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Error {
    pub code: i64,
    pub message: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

/// Something that Braid can send. It serializes to the method's parameters.
pub trait Method: Serialize {
    fn name(&self) -> &'static str;
}

/// A message as it is written. Its kind shows only in which fields it has.
#[derive(Default, Serialize, Deserialize)]
struct Envelope {
    /// Codex leaves this out, so it is never checked.
    #[serde(skip_deserializing)]
    jsonrpc: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<String>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    params: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
}

impl Message {
    pub fn request(id: u64, method: &impl Method) -> Self {
        Self::Request {
            id: id.into(),
            method: method.name().to_owned(),
            params: json!(method),
        }
    }

    pub fn notification(method: &impl Method) -> Self {
        Self::Notification {
            method: method.name().to_owned(),
            params: json!(method),
        }
    }

    pub fn result(id: &Value, result: impl Serialize) -> Self {
        Self::Response {
            id: id.clone(),
            outcome: Ok(json!(result)),
        }
    }

    pub fn method_not_found(id: &Value) -> Self {
        let error = Error {
            code: METHOD_NOT_FOUND,
            message: "Braid runs unattended and does not offer this method".to_owned(),
            data: Value::Null,
        };
        Self::Response {
            id: id.clone(),
            outcome: Err(error),
        }
    }
}

impl Error {
    /// Agents often put the cause in `data`, under a message that says only "Internal error".
    pub fn detail(&self) -> String {
        match &self.data {
            Value::Null => self.message.clone(),
            data => format!("{} {data}", self.message),
        }
    }
}

impl Link {
    /// Sends a request while no turn runs, and returns its result. A refusal is an error.
    pub async fn call<T: DeserializeOwned>(&mut self, method: &impl Method) -> Result<T, ProviderError> {
        let outcome = self.try_call(method, |_| ()).await?;
        self.read_result(method, outcome)
    }

    /// Like [`Self::call`], but a refusal is left to the caller, and `on_other` gets every message that comes
    /// before the response.
    pub async fn try_call(
        &mut self,
        method: &impl Method,
        mut on_other: impl FnMut(Message),
    ) -> Result<Outcome, ProviderError> {
        // Dialects count up from 1. A late response to one of their requests must not be taken for this one's.
        let request_id = fastrand::u64(1 << 30..1 << 31);
        let pick_response = |message| match message {
            Message::Response { id, outcome } if id == request_id => Some(outcome),
            other => {
                on_other(other);
                None
            }
        };
        self.ask(Message::request(request_id, method), pick_response)
            .await
    }

    pub fn read_result<T: DeserializeOwned>(
        &self,
        method: &impl Method,
        outcome: Outcome,
    ) -> Result<T, ProviderError> {
        let name = method.name();
        let problem = match outcome.map(serde_json::from_value) {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(error)) => format!("answered `{name}` in a form that Braid cannot read ({error})"),
            Err(refusal) => format!("refused `{name}`: {}", refusal.detail()),
        };
        Err(self.program.error(problem))
    }
}

/// Gives the parameters or the result of `method` their type. A mismatch is logged, because it means that the
/// program's protocol has changed.
pub fn parse<T: DeserializeOwned>(method: &str, value: &Value) -> Option<T> {
    match serde_path_to_error::deserialize(value) {
        Ok(parsed) => Some(parsed),
        Err(error) => {
            // The error's own text may quote the message, and so somebody's words.
            let field = error.path();
            tracing::warn!(method, %field, "cannot read a message from an agent program");
            None
        }
    }
}

impl TryFrom<Envelope> for Message {
    type Error = &'static str;

    fn try_from(envelope: Envelope) -> Result<Self, Self::Error> {
        let Envelope {
            id,
            method,
            params,
            result,
            error,
            ..
        } = envelope;
        match (id, method) {
            (Some(id), Some(method)) => Ok(Self::Request { id, method, params }),
            (None, Some(method)) => Ok(Self::Notification { method, params }),
            (Some(id), None) => {
                let outcome = match error {
                    Some(error) => Err(error),
                    None => Ok(result.unwrap_or_default()),
                };
                Ok(Self::Response { id, outcome })
            }
            (None, None) => Err("a JSON-RPC message has an id or a method"),
        }
    }
}

impl From<Message> for Envelope {
    fn from(message: Message) -> Self {
        let blank = Self {
            jsonrpc: "2.0".to_owned(),
            ..Self::default()
        };
        match message {
            Message::Request { id, method, params } => Self {
                id: Some(id),
                method: Some(method),
                params,
                ..blank
            },
            Message::Notification { method, params } => Self {
                method: Some(method),
                params,
                ..blank
            },
            Message::Response {
                id,
                outcome: Ok(result),
            } => Self {
                id: Some(id),
                result: Some(result),
                ..blank
            },
            Message::Response {
                id,
                outcome: Err(error),
            } => Self {
                id: Some(id),
                error: Some(error),
                ..blank
            },
        }
    }
}
