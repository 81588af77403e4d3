//! The part of Pi's RPC mode that Braid uses.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agent_session::Image;

#[derive(Debug, Serialize, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Command {
    GetAvailableModels,
    GetState,
    Prompt {
        id: String,
        message: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        images: Vec<ImageContent>,
    },
    Steer {
        message: String,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        images: Vec<ImageContent>,
    },
    ClearQueue,
    Abort,
    ExtensionUiResponse {
        id: Value,
        cancelled: bool,
    },
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ImageContent {
    Image(Image),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event {
    Response(Response),
    AgentStart,
    /// The run is over, with its retries and any compaction.
    AgentSettled {
        #[serde(default)]
        aborted: bool,
    },
    MessageEnd {
        message: Message,
    },
    ToolExecutionStart {
        #[serde(default)]
        tool_call_id: String,
        tool_name: String,
        args: Arguments,
    },
    ToolExecutionEnd {
        #[serde(default)]
        tool_call_id: String,
        #[serde(default)]
        result: ToolResult,
    },
    CompactionStart,
    CompactionEnd {
        /// Absent if it failed.
        result: Option<IgnoredAny>,
    },
    ExtensionUiRequest {
        id: Value,
    },
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Response {
    pub id: Option<String>,
    pub command: Option<String>,
    pub success: bool,
    pub error: Option<String>,
    /// Its type depends on the command.
    pub data: Value,
}

/// The data of [`Command::GetAvailableModels`].
#[derive(Deserialize)]
pub struct Models {
    pub models: Vec<IgnoredAny>,
}

/// The data of [`Command::GetState`].
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub message_count: u64,
}

/// The data of [`Command::Prompt`].
#[derive(Deserialize)]
#[serde(tag = "disposition", rename_all = "snake_case")]
pub enum Disposition {
    /// An extension took the prompt, and no run follows.
    Handled,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "role", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Message {
    User {
        content: Content,
    },
    Assistant {
        content: Option<Content>,
        stop_reason: Option<StopReason>,
        error_message: Option<String>,
        usage: Option<Usage>,
        model: Option<String>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize)]
pub struct Part {
    text: Option<String>,
}

impl Content {
    pub fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Parts(parts) => parts.into_iter().filter_map(|part| part.text).collect(),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StopReason {
    Error,
    Aborted,
    #[serde(other)]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Usage {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    pub cost: Cost,
}

/// In US dollars. It is zero for a model whose prices Pi does not know.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Cost {
    pub total: f64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolResult {
    pub content: Option<Content>,
    /// Each tool has a shape of its own. The shell's has `exit_code`.
    pub structured_content: Value,
}

/// A tool's arguments. The model writes them, so they can be anything.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Arguments {
    Shell { command: String },
    File { path: String },
    Other(IgnoredAny),
}
