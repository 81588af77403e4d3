//! Claude Code's folder, `~/.claude`, and its file `~/.claude.json`.

use std::path::Path;

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Conventions, Layout, Renewal, Settings, UserFolder, keep_keys, minutes_before};
use crate::provider::launcher::Launcher;

const SETTINGS_FILE: &str = "settings.json";
const STATE_FILE: &str = ".claude.json";
const SUBSCRIPTION: &str = "claudeAiOauth";

/// These start programs, or a sandbox that cannot start inside Braid's.
const LEFT_OUT: [&str; 6] = [
    "hooks",
    "mcpServers",
    "enabledPlugins",
    "extraKnownMarketplaces",
    "statusLine",
    "sandbox",
];
/// How the variables that choose a model or its endpoint begin. The settings' others are for the user's commands.
const MODEL_VARIABLES: [&str; 8] = [
    "ANTHROPIC_",
    "CLAUDE_CODE_",
    "AWS_",
    "CLOUD_ML_",
    "VERTEX_",
    "API_TIMEOUT",
    "DISABLE_",
    "MAX_",
];
/// The rest of the state file tells of the user's projects and their servers.
const LOGIN_STATE: [&str; 3] = ["primaryApiKey", "oauthAccount", "customApiKeyResponses"];

pub struct Claude;

#[async_trait]
impl Conventions for Claude {
    fn layout(&self) -> Layout {
        Layout {
            variable: "CLAUDE_CONFIG_DIR",
            default_folder: ".claude",
            login_file: ".credentials.json",
            plain_files: &["CLAUDE.md"],
            folders: &[],
        }
    }

    fn read_settings(&self, user: &UserFolder, settings: &mut Settings) -> Result<()> {
        let mut own = user.read_json(SETTINGS_FILE)?.unwrap_or_else(|| json!({}));
        keep_keys(&mut own, |key| !LEFT_OUT.contains(&key));
        if let Some(variables) = own.get_mut("env") {
            keep_keys(variables, |name| {
                MODEL_VARIABLES.iter().any(|start| name.starts_with(start))
            });
        }
        let variable = |name: &str| own["env"][name].as_str().or(user.variable(name));
        match variable("ANTHROPIC_BASE_URL") {
            Some(address) => settings.add_endpoints([address]),
            None => settings.add_endpoints(["https://api.anthropic.com", "https://platform.claude.com"]),
        }
        let clouds = ["BEDROCK", "VERTEX", "FOUNDRY"].map(|cloud| format!("ANTHROPIC_{cloud}_BASE_URL"));
        settings.add_endpoints(clouds.iter().filter_map(|name| variable(name)));
        settings.files.insert(SETTINGS_FILE, own.to_string());

        let folder = match (user.variable(self.layout().variable), user.variable("HOME")) {
            (None, Some(home)) => Path::new(home),
            _ => &user.path,
        };
        if let Some(mut state) = user.read_json(folder.join(STATE_FILE))? {
            keep_keys(&mut state, |key| LOGIN_STATE.contains(&key));
            settings.state_files.insert(STATE_FILE, state.to_string());
        }
        Ok(())
    }

    fn redact_login(&self, login: &mut Value) -> Vec<Renewal> {
        // The others are logins to MCP servers.
        keep_keys(login, |key| key == SUBSCRIPTION);
        let Some(subscription) = login.get_mut(SUBSCRIPTION) else {
            return Vec::new();
        };
        keep_keys(subscription, |key| key != "refreshToken");
        // Claude Code renews a token only in its last five minutes.
        let renewal = subscription["expiresAt"].as_i64().map(|expiry| Renewal {
            account: "Claude".into(),
            due: minutes_before(expiry, 4),
        });
        renewal.into_iter().collect()
    }

    async fn renew_login(&self, launcher: &Launcher, _: &str) -> Result<()> {
        // A session with no prompt and none of the user's settings. On a busy machine, `auth status` exits unrenewed.
        let arguments = [
            "--cli",
            "--print",
            "--verbose",
            "--input-format=stream-json",
            "--output-format=stream-json",
            "--setting-sources=",
            "--strict-mcp-config",
            "--no-session-persistence",
        ];
        launcher.run(&arguments).await?;
        Ok(())
    }
}
