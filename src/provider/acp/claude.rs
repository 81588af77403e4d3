//! What Braid tells Claude Code beyond the protocol. Other agents ignore all of it.

use serde_json::{Value, json};

use crate::provider::environment::Environment;
use crate::provider::user_settings::{Claude, Conventions};

/// Claude Code works with a token in either of these, and yet reports that it has no login.
const TOKEN_VARIABLES: [&str; 2] = ["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"];

/// A background command or a schedule would wake the model after its turn has ended. It could then publish
/// nothing, and nobody would count its tokens.
pub const SWITCHES: [(&str, &str); 2] = [
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    ("CLAUDE_CODE_DISABLE_CRON", "1"),
];

/// These act after the turn, outside the worktree, or on the user's other sessions and devices.
const DISALLOWED_TOOLS: &[&str] = &[
    "CronCreate",
    "CronDelete",
    "CronList",
    "EnterWorktree",
    "ExitWorktree",
    "ListAgents",
    "Monitor",
    "PushNotification",
    "RemoteTrigger",
    "ScheduleWakeup",
    "SendMessage",
    "Workflow",
];

/// The `_meta` of a request that opens a session.
pub fn session_options() -> Value {
    let settings = json!({
        // Its own memory would keep deleted text.
        "autoMemoryEnabled": false,
        // Connectors could write to GitHub past the fence.
        "disableClaudeAiConnectors": true,
        // Its own instructions say to use `gh` and to commit only when asked, and Braid's say otherwise.
        "includeGitInstructions": false,
        // Braid signs what an agent publishes.
        "attribution": {"commit": "", "pr": ""},
    });
    let options = json!({
        // This leaves out the repository's settings, hooks and servers.
        "settingSources": ["user"],
        // Otherwise an `@` before a path in somebody's comment would read that file into the prompt.
        "verbatimPrompts": true,
        "promptSuggestions": false,
        "disallowedTools": DISALLOWED_TOOLS,
        "settings": settings,
    });
    json!({"claudeCode": {"options": options}})
}

/// Whether Claude Code has a token, in its environment or in its settings.
pub fn has_token(environment: &Environment) -> bool {
    // Settings that cannot be read give Claude Code no token either.
    let folder = Claude.layout().folder(environment);
    let settings = folder.and_then(|folder| std::fs::read_to_string(folder.join("settings.json")).ok());
    let settings = settings.unwrap_or_default();
    TOKEN_VARIABLES
        .iter()
        .any(|name| environment.get(name).is_some() || settings.contains(name))
}
