//! The part of Codex's app-server protocol that Braid uses. `codex app-server generate-json-schema` has the rest.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::settings::ThreadSettings;
use crate::provider::rpc::{self, Method};

pub const START_THREAD: &str = "thread/start";
pub const RESUME_THREAD: &str = "thread/resume";
pub const RATE_LIMITS_UPDATED: &str = "account/rateLimits/updated";

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Request<'a> {
    Initialize {
        client_info: ClientInfo,
        capabilities: ClientCapabilities,
    },
    /// A notification.
    Initialized,
    ReadAccount {
        refresh_token: bool,
    },
    LogIn(Login<'a>),
    ReadConfig {},
    RunCommand {
        command: [&'a str; 3],
        cwd: &'a str,
        env: &'a BTreeMap<String, String>,
        permission_profile: Option<&'a str>,
        timeout_ms: u64,
    },
    StartThread(&'a ThreadSettings),
    ResumeThread {
        thread_id: &'a str,
        exclude_turns: bool,
        #[serde(flatten)]
        settings: &'a ThreadSettings,
    },
    EndBackgroundCommands {
        thread_id: &'a str,
    },
    Archive {
        thread_id: &'a str,
    },
    Unarchive {
        thread_id: &'a str,
    },
    Unsubscribe {
        thread_id: &'a str,
    },
    Delete {
        thread_id: &'a str,
    },
    /// Adds to the history, without starting a turn.
    Inject {
        thread_id: &'a str,
        items: [HistoryItem<'a>; 1],
    },
    StartTurn {
        thread_id: &'a str,
        input: Vec<Input<'a>>,
    },
    Steer {
        thread_id: &'a str,
        expected_turn_id: &'a str,
        /// It comes back as [`Item::UserMessage`]'s `client_id` when the model is given the steer.
        client_user_message_id: String,
        input: Vec<Input<'a>>,
    },
    Interrupt {
        thread_id: &'a str,
        turn_id: &'a str,
    },
}

impl Method for Request<'_> {
    fn name(&self) -> &'static str {
        match self {
            Self::Initialize { .. } => "initialize",
            Self::Initialized => "initialized",
            Self::ReadAccount { .. } => "account/read",
            Self::LogIn(_) => "account/login/start",
            Self::ReadConfig {} => "config/read",
            Self::RunCommand { .. } => "command/exec",
            Self::StartThread(_) => START_THREAD,
            Self::ResumeThread { .. } => RESUME_THREAD,
            Self::EndBackgroundCommands { .. } => "thread/backgroundTerminals/clean",
            Self::Archive { .. } => "thread/archive",
            Self::Unarchive { .. } => "thread/unarchive",
            Self::Unsubscribe { .. } => "thread/unsubscribe",
            Self::Delete { .. } => "thread/delete",
            Self::Inject { .. } => "thread/inject_items",
            Self::StartTurn { .. } => "turn/start",
            Self::Steer { .. } => "turn/steer",
            Self::Interrupt { .. } => "turn/interrupt",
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
pub struct ClientCapabilities {
    pub experimental_api: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Login<'a> {
    ApiKey { api_key: &'a str },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Input<'a> {
    Text {
        text: &'a str,
    },
    /// Only a `data:` URL will do.
    Image {
        url: String,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum HistoryItem<'a> {
    Message {
        role: &'static str,
        content: [Content<'a>; 1],
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Content<'a> {
    InputText { text: &'a str },
}

/// The answer to a request for approval.
#[derive(Serialize)]
#[serde(tag = "decision", rename_all = "camelCase")]
pub enum Approval {
    Decline,
}

/// The result of [`Request::Initialize`].
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerInfo {
    /// `CLIENT/VERSION (SYSTEM) …`, with Codex's own version.
    #[serde(default)]
    pub user_agent: String,
    pub codex_home: Option<PathBuf>,
}

/// The result of [`Request::ReadAccount`].
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccountStatus {
    pub account: Option<IgnoredAny>,
    #[serde(default)]
    pub requires_openai_auth: bool,
}

/// The result of [`Request::ReadConfig`].
#[derive(Deserialize)]
pub struct ConfigRead {
    pub config: UserConfig,
}

#[derive(Deserialize)]
pub struct UserConfig {
    pub shell_environment_policy: Option<EnvironmentPolicy>,
}

/// The two ways in which a user's settings can list the only variables that commands may have.
#[derive(Default, Deserialize)]
pub struct EnvironmentPolicy {
    pub include_only: Option<Vec<String>>,
    pub filters: Option<BTreeMap<String, Filter>>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Filter {
    Include,
    Exclude,
}

/// The result of [`Request::RunCommand`].
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandResult {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// The result of starting or resuming a thread.
#[derive(Deserialize)]
pub struct ThreadOpened {
    pub thread: Id,
    pub model: Option<String>,
}

/// The result of [`Request::StartTurn`].
#[derive(Deserialize)]
pub struct TurnStarted {
    pub turn: Id,
}

#[derive(Deserialize)]
pub struct Id {
    pub id: String,
}

/// The fields by which any notification says which thread and turn it is about.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    pub thread_id: Option<String>,
    turn_id: Option<String>,
    turn: Option<Id>,
}

impl Subject {
    /// A notification of a kind that Braid does not know may use these names for something else.
    pub fn of(params: &Value) -> Self {
        Self::deserialize(params).unwrap_or_default()
    }

    pub fn into_turn_id(self) -> Option<String> {
        self.turn_id.or(self.turn.map(|turn| turn.id))
    }
}

pub enum Notification {
    RateLimits(RateLimits),
    TokenUsage(TokenUsage),
    TurnStarted,
    TurnCompleted(CompletedTurn),
    ItemStarted(Item),
    ItemCompleted(Item),
    Other,
}

impl Notification {
    pub fn parse(method: &str, params: &Value) -> Self {
        let parsed = match method {
            RATE_LIMITS_UPDATED => rpc::parse(method, params)
                .map(|params: RateLimitsParams| Self::RateLimits(params.rate_limits)),
            "thread/tokenUsage/updated" => {
                rpc::parse(method, params).map(|params: UsageParams| Self::TokenUsage(params.token_usage))
            }
            "turn/started" => Some(Self::TurnStarted),
            "turn/completed" => {
                // The turn is over even if its outcome cannot be read.
                let turn = rpc::parse(method, params).map(|params: TurnParams| params.turn);
                Some(Self::TurnCompleted(turn.unwrap_or_default()))
            }
            "item/started" => {
                rpc::parse(method, params).map(|params: ItemParams| Self::ItemStarted(params.item))
            }
            "item/completed" => {
                rpc::parse(method, params).map(|params: ItemParams| Self::ItemCompleted(params.item))
            }
            _ => None,
        };
        parsed.unwrap_or(Self::Other)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RateLimitsParams {
    rate_limits: RateLimits,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct UsageParams {
    token_usage: TokenUsage,
}

#[derive(Deserialize)]
struct TurnParams {
    turn: CompletedTurn,
}

#[derive(Deserialize)]
struct ItemParams {
    item: Item,
}

/// News of one of the account's limits. A window that it leaves out is as it was.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RateLimits {
    pub limit_id: Option<String>,
    pub primary: Option<Window>,
    pub secondary: Option<Window>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    pub used_percent: f64,
    /// In seconds since 1970.
    pub resets_at: Option<i64>,
}

#[derive(Deserialize)]
pub struct TokenUsage {
    pub total: Tokens,
    pub last: Tokens,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tokens {
    pub total_tokens: u64,
    /// Cached input included.
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
}

#[derive(Default, Deserialize)]
pub struct CompletedTurn {
    pub status: TurnStatus,
    pub error: Option<TurnError>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TurnStatus {
    Completed,
    Interrupted,
    #[default]
    #[serde(other)]
    Failed,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TurnError {
    pub message: String,
    pub codex_error_info: Option<ErrorInfo>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum ErrorInfo {
    Kind(ErrorKind),
    /// Such as `{"httpConnectionFailed": {"httpStatusCode": 401}}`.
    Http(BTreeMap<String, HttpFailure>),
    Other(IgnoredAny),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ErrorKind {
    UsageLimitExceeded,
    ApiKeySpendLimitExceeded,
    ProjectSpendLimitExceeded,
    OrganizationSpendLimitExceeded,
    RateLimitExceeded,
    ContextWindowExceeded,
    Unauthorized,
    ModelNotFound,
    CyberPolicy,
    BioPolicy,
    MisalignmentPolicyViolation,
    InferenceHookDenied,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpFailure {
    pub http_status_code: Option<u16>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Item {
    UserMessage {
        client_id: Option<String>,
    },
    AgentMessage {
        text: String,
    },
    CommandExecution {
        command: String,
        exit_code: Option<i32>,
        aggregated_output: Option<String>,
    },
    ContextCompaction,
    #[serde(other)]
    Other,
}
