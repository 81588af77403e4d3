//! The part of the Agent Client Protocol that Braid uses, with the extensions of Claude Code and Cursor.
//!
//! The protocol's own schema crate is not used, because much of this is outside its stable part: steering, the
//! login's status, token counts and the older choice of a model.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agent_session::Image;
use crate::provider::rpc::Method;

pub const AUTH_REQUIRED: i64 = -32000;
pub const REQUEST_PERMISSION: &str = "session/request_permission";

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Request<'a> {
    Initialize {
        protocol_version: u64,
        client_capabilities: Value,
        client_info: ClientInfo,
    },
    NewSession(SessionParams<'a>),
    ResumeSession(SessionParams<'a>),
    /// Like resuming, but the agent first replays the whole history.
    LoadSession(SessionParams<'a>),
    DeleteSession {
        session_id: &'a str,
    },
    SetMode {
        session_id: &'a str,
        mode_id: &'a str,
    },
    SetOption {
        session_id: &'a str,
        config_id: &'a str,
        value: &'a str,
    },
    SetModel {
        session_id: &'a str,
        model_id: &'a str,
    },
    Prompt {
        session_id: &'a str,
        prompt: Vec<Block>,
    },
    Steer {
        session_id: &'a str,
        prompt: Vec<Block>,
        #[serde(rename = "_meta")]
        meta: Value,
    },
    /// A notification.
    Cancel {
        session_id: &'a str,
    },
}

impl Method for Request<'_> {
    fn name(&self) -> &'static str {
        match self {
            Self::Initialize { .. } => "initialize",
            Self::NewSession(_) => "session/new",
            Self::ResumeSession(_) => "session/resume",
            Self::LoadSession(_) => "session/load",
            Self::DeleteSession { .. } => "session/delete",
            Self::SetMode { .. } => "session/set_mode",
            Self::SetOption { .. } => "session/set_config_option",
            Self::SetModel { .. } => "session/set_model",
            Self::Prompt { .. } => "session/prompt",
            Self::Steer { .. } => "_session/steering",
            Self::Cancel { .. } => "session/cancel",
        }
    }
}

#[derive(Serialize)]
pub struct ClientInfo {
    pub name: &'static str,
    pub version: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionParams<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<&'a str>,
    pub cwd: String,
    pub mcp_servers: [(); 0],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_prompt: Option<SystemPrompt>,
    #[serde(rename = "_meta")]
    pub meta: Value,
}

#[derive(Serialize)]
#[serde(tag = "mode", rename_all = "snake_case")]
pub enum SystemPrompt {
    Append { content: Vec<Block> },
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
    },
    #[serde(skip_deserializing)]
    Image(Image),
    #[serde(other)]
    Other,
}

/// The result of [`Request::Initialize`].
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Initialized {
    pub protocol_version: Option<u64>,
    pub agent_info: Option<AgentInfo>,
    pub agent_capabilities: AgentCapabilities,
    #[serde(rename = "_meta")]
    pub extensions: Option<Extensions>,
}

#[derive(Deserialize)]
pub struct AgentInfo {
    pub version: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentCapabilities {
    pub load_session: Capability,
    pub prompt_capabilities: PromptCapabilities,
    pub session_capabilities: SessionCapabilities,
    #[serde(rename = "_meta")]
    pub extensions: Option<Extensions>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SessionCapabilities {
    pub resume: Capability,
    pub delete: Capability,
    pub system_prompt: Capability,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Extensions {
    pub steering: Steering,
    pub auth_status: Capability,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Steering {
    pub supported: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PromptCapabilities {
    pub image: Capability,
}

/// An agent offers a capability with `true` or with an object of details.
#[derive(Default, Deserialize)]
pub struct Capability(Value);

impl Capability {
    pub fn is_offered(&self) -> bool {
        !matches!(self.0, Value::Null | Value::Bool(false))
    }
}

/// The result of opening a session, and of changing one of its options.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionState {
    pub session_id: Option<String>,
    pub modes: Option<Modes>,
    pub config_options: Option<Vec<ConfigOption>>,
    /// An agent that lists these takes [`Request::SetModel`].
    pub models: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Modes {
    pub available_modes: Vec<Mode>,
}

#[derive(Deserialize)]
pub struct Mode {
    pub id: String,
}

#[derive(Deserialize)]
pub struct ConfigOption {
    pub id: String,
    pub category: Option<String>,
}

/// The parameters of Claude Code's `_auth/status_update`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuthUpdate {
    pub auth_status: AuthStatus,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum AuthStatus {
    None,
    #[serde(other)]
    LoggedIn,
}

/// The result of [`Request::Prompt`], which ends the turn.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PromptResult {
    pub stop_reason: StopReason,
    pub usage: Option<Usage>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    EndTurn,
    Cancelled,
    MaxTokens,
    Refusal,
    #[serde(untagged)]
    Other(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input_tokens: Option<u64>,
    pub cached_read_tokens: Option<u64>,
    pub cached_write_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

/// The `data` of an error from Claude Code.
#[derive(Deserialize)]
#[serde(tag = "errorKind", rename_all = "snake_case")]
pub enum ClaudeError {
    /// Either the plan's limit or a busy server.
    RateLimit,
    BillingError,
    AuthenticationFailed,
    OauthOrgNotAllowed,
    CloudCredentialError,
    ModelNotFound,
}

/// The result of [`Request::Steer`].
#[derive(Deserialize)]
#[serde(tag = "outcome", rename_all = "camelCase")]
pub enum SteerResult {
    Injected,
    #[serde(other)]
    Missed,
}

/// The parameters of `session/update`.
#[derive(Deserialize)]
pub struct SessionUpdate {
    pub update: Update,
}

#[derive(Deserialize)]
#[serde(tag = "sessionUpdate", rename_all = "snake_case")]
pub enum Update {
    AgentMessageChunk {
        content: Block,
    },
    ToolCall(ToolCall),
    #[serde(rename = "tool_call_update")]
    ToolCallChanged(ToolCall),
    #[serde(rename = "compaction_update")]
    Compaction {
        status: Status,
    },
    #[serde(rename = "usage_update")]
    Usage {
        #[serde(rename = "_meta")]
        extensions: Option<UsageExtensions>,
        cost: Option<SessionCost>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    pub tool_call_id: String,
    pub title: Option<String>,
    pub status: Option<Status>,
    pub raw_input: Option<ToolInput>,
    /// Each agent has a shape of its own.
    #[serde(default)]
    pub raw_output: Value,
    #[serde(default)]
    pub content: Value,
}

#[derive(Deserialize)]
pub struct SessionCost {
    pub amount: f64,
    pub currency: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum ToolInput {
    Shell { command: String },
    Other(IgnoredAny),
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pending,
    InProgress,
    Completed,
    Failed,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct UsageExtensions {
    #[serde(rename = "_claude/rateLimit")]
    pub plan_limit: Option<PlanLimit>,
    #[serde(rename = "_claude/model")]
    pub model: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanLimit {
    pub status: PlanStatus,
    /// In seconds since 1970.
    pub resets_at: Option<i64>,
    /// The plan's limit is spent, and requests go on as paid extra usage.
    #[serde(default)]
    pub is_using_overage: bool,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanStatus {
    Rejected,
    #[serde(other)]
    Allowed,
}

/// The parameters of [`REQUEST_PERMISSION`].
#[derive(Deserialize)]
pub struct PermissionRequest {
    pub options: Vec<PermissionOption>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionOption {
    pub option_id: String,
    pub kind: PermissionKind,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PermissionKind {
    AllowOnce,
    RejectOnce,
    #[serde(other)]
    Other,
}

/// The result of a request in which an agent asks its user something.
#[derive(Serialize)]
pub struct Answer {
    pub outcome: Choice,
}

#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Choice {
    Selected {
        option_id: String,
    },
    Cancelled,
    /// For Cursor's questions.
    Skipped {
        reason: &'static str,
    },
    /// For Cursor's plans.
    Accepted,
}
