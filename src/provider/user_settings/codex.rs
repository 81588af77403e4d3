//! Codex's folder, `~/.codex`.

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;
use toml::Table;

use super::{Conventions, Layout, Renewal, Settings, UserFolder, minutes_before};
use crate::provider::launcher::Launcher;

pub const CONFIG_FILE: &str = "config.toml";

/// These start programs, hold other services' tokens, or name places outside the session's folder.
const LEFT_OUT: [&str; 11] = [
    "mcp_servers",
    "plugins",
    "hooks",
    "notify",
    "otel",
    "projects",
    "shell_environment_policy",
    "sqlite_home",
    "log_dir",
    // The login is in a file, or it is not there at all.
    "cli_auth_credentials_store",
    "default_permissions",
];
/// These name a file, from Codex's folder.
const FILE_SETTINGS: [&str; 2] = ["model_catalog_json", "model_instructions_file"];
const OPENAI: [&str; 3] = [
    "https://api.openai.com",
    "https://chatgpt.com",
    "https://auth.openai.com",
];
/// Codex renews a token that does not say when it expires after this many days.
const DAYS_BETWEEN_RENEWALS: i64 = 8;

pub struct Codex;

#[async_trait]
impl Conventions for Codex {
    fn layout(&self) -> Layout {
        Layout {
            variable: "CODEX_HOME",
            default_folder: ".codex",
            login_file: "auth.json",
            plain_files: &["AGENTS.md", "AGENTS.override.md"],
            folders: &[],
        }
    }

    fn read_settings(&self, user: &UserFolder, settings: &mut Settings) -> Result<()> {
        let mut config = read_config(user)?;
        config.retain(|key, _| !LEFT_OUT.contains(&key));
        for key in FILE_SETTINGS {
            if let Some(toml::Value::String(name)) = config.get_mut(key) {
                let file = match (name.strip_prefix("~/"), user.variable("HOME")) {
                    (Some(rest), Some(home)) => user.path.join(home).join(rest),
                    _ => user.path.join(&name),
                };
                *name = file.to_string_lossy().into_owned();
                settings.readable.push(file);
            }
        }
        settings.add_endpoints(endpoints(user, &config));
        settings.files.insert(CONFIG_FILE, config.to_string());
        Ok(())
    }

    fn redact_login(&self, login: &mut Value) -> Vec<Renewal> {
        let Some(refresh_token) = login.pointer_mut("/tokens/refresh_token") else {
            return Vec::new();
        };
        *refresh_token = "".into();
        // Codex itself would try five minutes before.
        let renewal = expiry(login).map(|expiry| Renewal {
            account: "ChatGPT".into(),
            due: minutes_before(expiry, 10),
        });
        renewal.into_iter().collect()
    }

    async fn renew_login(&self, launcher: &Launcher, _: &str) -> Result<()> {
        Ok(crate::provider::codex::renew_login(launcher).await?)
    }
}

pub fn read_config(user: &UserFolder) -> Result<Table> {
    let text = user.read(CONFIG_FILE)?.unwrap_or_default();
    // The whole error would quote the line, which may hold a key.
    text.parse().map_err(|error: toml::de::Error| {
        let file = user.path.join(CONFIG_FILE);
        anyhow!("{} is not valid TOML: {}", file.display(), error.message())
    })
}

fn endpoints<'a>(user: &'a UserFolder, config: &'a Table) -> Vec<&'a str> {
    let value = |path: &[&str]| {
        let (first, rest) = path.split_first()?;
        rest.iter()
            .try_fold(config.get(*first)?, |value, key| value.get(key))
    };
    let text = |path: &[&str]| value(path)?.as_str();
    let of_profile = text(&["profile"]).and_then(|name| text(&["profiles", name, "model_provider"]));
    let provider = of_profile.or(text(&["model_provider"])).unwrap_or("openai");
    let local = |usual| vec![user.variable("CODEX_OSS_BASE_URL").unwrap_or(usual)];
    let others = [
        text(&["openai_base_url"]),
        text(&["chatgpt_base_url"]),
        user.variable("OPENAI_BASE_URL"),
    ];
    let openai = others.into_iter().flatten().chain(OPENAI);
    let uses_login = value(&["model_providers", provider, "requires_openai_auth"]) == Some(&true.into());
    match (text(&["model_providers", provider, "base_url"]), provider) {
        // With a ChatGPT login, Codex first asks ChatGPT where its account is served.
        (Some(address), _) if uses_login => openai.chain([address]).collect(),
        (Some(address), _) => vec![address],
        (None, "ollama") => local("http://localhost:11434"),
        (None, "lmstudio") => local("http://localhost:1234"),
        (None, _) => openai.collect(),
    }
}

/// In milliseconds since the epoch.
fn expiry(login: &Value) -> Option<i64> {
    let stated = || {
        let claims = login["tokens"]["access_token"].as_str()?.split('.').nth(1)?;
        let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
        claims["exp"].as_i64()
    };
    let by_age = || {
        let renewed: jiff::Timestamp = login["last_refresh"].as_str()?.parse().ok()?;
        Some(renewed.as_second() + DAYS_BETWEEN_RENEWALS * 24 * 3600)
    };
    Some(stated().or_else(by_age)?.saturating_mul(1000))
}
