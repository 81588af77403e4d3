//! The agent programs that the demo and the tests run: with the scripted model, or with the user's own login.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde_json::json;
use url::Url;

use super::agent::{HOME_VARIABLE, MODEL_VARIABLE};
use crate::config::{Provider, ProviderKind, logins};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Agent {
    #[default]
    Scripted,
    Codex,
    /// Codex with the name of a model from its own catalogue, to which it offers other tools.
    #[value(skip)]
    CodexCatalogue,
    Pi,
    Claude,
}

impl Agent {
    pub fn title(self) -> &'static str {
        match self {
            Self::Scripted => "Scripted agent",
            Self::Codex | Self::CodexCatalogue => "Codex",
            Self::Pi => "Pi",
            Self::Claude => "Claude Code",
        }
    }

    /// The program as the user has set it up.
    pub fn own_provider(self) -> io::Result<Provider> {
        let (kind, program, package, login) = match self {
            Self::Scripted => return Err(io::Error::other("the scripted agent needs the scripted model")),
            Self::Codex | Self::CodexCatalogue => {
                (ProviderKind::Codex, "codex", "@openai/codex", logins::OPENAI)
            }
            Self::Pi => (
                ProviderKind::Pi,
                "pi",
                "@earendil-works/pi-coding-agent",
                logins::ANY_VENDOR,
            ),
            Self::Claude => (
                ProviderKind::Acp,
                "claude-agent-acp",
                "@agentclientprotocol/claude-agent-acp",
                logins::ANTHROPIC,
            ),
        };
        let pass_env = login.iter().map(|name| (*name).to_owned()).collect();
        Ok(Provider {
            pass_env,
            ..Provider::new(kind, installed(program, package)?)
        })
    }

    /// Makes `home` the program's home, with its online features off. Calling it again keeps the sessions there.
    pub fn scripted_provider(self, braid: &Path, model: &Url, home: &Path) -> io::Result<Provider> {
        std::fs::create_dir_all(home)?;
        let root = model.origin().ascii_serialization();
        let folder = home.to_string_lossy();
        let mut env = vec![
            ("HOME", &*folder),
            ("NO_PROXY", "127.0.0.1"),
            ("no_proxy", "127.0.0.1"),
        ];
        let Provider { kind, command, .. } = match self {
            Self::Scripted => {
                env.extend([(HOME_VARIABLE, &*folder), (MODEL_VARIABLE, &root)]);
                Provider::new(ProviderKind::Codex, [&*braid.to_string_lossy(), "scripted-agent"])
            }
            Self::Codex | Self::CodexCatalogue => {
                let model = if self == Self::Codex {
                    "scripted-model"
                } else {
                    "gpt-6.2-sol"
                };
                std::fs::write(home.join("config.toml"), codex_config(model, &root))?;
                env.push(("CODEX_HOME", &folder));
                self.own_provider()?
            }
            Self::Pi => {
                write_pi_config(home, &root)?;
                env.extend([("PI_CODING_AGENT_DIR", &*folder), ("PI_OFFLINE", "1")]);
                self.own_provider()?
            }
            Self::Claude => {
                env.extend([
                    ("CLAUDE_CONFIG_DIR", &*folder),
                    ("ANTHROPIC_BASE_URL", &root),
                    ("ANTHROPIC_API_KEY", "scripted"),
                    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
                    ("CLAUDE_CODE_MAX_RETRIES", "0"),
                ]);
                self.own_provider()?
            }
        };
        let env: BTreeMap<_, _> = env
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        Ok(Provider {
            kind,
            command,
            env,
            pass_env: Vec::new(),
        })
    }
}

fn installed(program: &str, package: &str) -> io::Result<Vec<String>> {
    let path = which::which(program).map_err(|_| {
        let message = format!("`{program}` is not on PATH: install it with `npm install -g {package}`");
        io::Error::new(io::ErrorKind::NotFound, message)
    })?;
    Ok(vec![path.to_string_lossy().into_owned()])
}

fn codex_config(model: &str, root: &str) -> String {
    format!(
        r#"model = "{model}"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"

[analytics]
enabled = false

[feedback]
enabled = false

[features]
apps = false
plugins = false
remote_plugin = false

[model_providers.scripted]
name = "scripted"
base_url = "{root}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"#
    )
}

fn write_pi_config(home: &Path, root: &str) -> io::Result<()> {
    let provider = json!({
        "baseUrl": format!("{root}/v1"),
        "api": "openai-responses",
        "apiKey": "scripted",
        "models": [{"id": "scripted-model", "input": ["text", "image"]}, {"id": "scripted-other", "reasoning": true}],
    });
    std::fs::write(
        home.join("models.json"),
        json!({"providers": {"scripted": provider}}).to_string(),
    )?;
    let settings = json!({
        "defaultProvider": "scripted",
        "defaultModel": "scripted-model",
        "enableInstallTelemetry": false,
        "retry": {"enabled": false, "provider": {"maxRetries": 0}},
    });
    std::fs::write(home.join("settings.json"), settings.to_string())
}
