//! Pi's folder, `~/.pi/agent`.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::Value;

use super::{Conventions, Layout, Renewal, Settings, UserFolder, minutes_before, text_fields};
use crate::provider::launcher::Launcher;

/// Pi's name for a vendor, the variable that holds its key, and its model's host.
const VENDORS: [(&str, &str, &str); 16] = [
    ("anthropic", "ANTHROPIC_API_KEY", "api.anthropic.com"),
    ("cerebras", "CEREBRAS_API_KEY", "api.cerebras.ai"),
    ("deepseek", "DEEPSEEK_API_KEY", "api.deepseek.com"),
    ("fireworks", "FIREWORKS_API_KEY", "api.fireworks.ai"),
    (
        "github-copilot",
        "COPILOT_GITHUB_TOKEN",
        "api.individual.githubcopilot.com",
    ),
    ("google", "GEMINI_API_KEY", "generativelanguage.googleapis.com"),
    ("groq", "GROQ_API_KEY", "api.groq.com"),
    ("kimi-coding", "KIMI_API_KEY", "api.kimi.com"),
    ("mistral", "MISTRAL_API_KEY", "api.mistral.ai"),
    ("openai", "OPENAI_API_KEY", "api.openai.com"),
    ("openai-codex", "", "chatgpt.com"),
    ("opencode", "OPENCODE_API_KEY", "opencode.ai"),
    ("openrouter", "OPENROUTER_API_KEY", "openrouter.ai"),
    ("together", "TOGETHER_API_KEY", "api.together.ai"),
    ("xai", "XAI_API_KEY", "api.x.ai"),
    ("zai", "ZAI_API_KEY", "api.z.ai"),
];

pub struct Pi;

#[async_trait]
impl Conventions for Pi {
    fn layout(&self) -> Layout {
        Layout {
            variable: "PI_CODING_AGENT_DIR",
            default_folder: ".pi/agent",
            login_file: "auth.json",
            plain_files: &["settings.json", "models.json", "SYSTEM.md", "APPEND_SYSTEM.md"],
            // An extension may be what provides the model. `bin` has the search tools that Pi downloaded.
            folders: &["extensions", "npm", "git", "bin"],
        }
    }

    fn read_settings(&self, user: &UserFolder, settings: &mut Settings) -> Result<()> {
        let models = settings.files.get("models.json").cloned().unwrap_or_default();
        let own = text_fields(&models)
            .into_iter()
            .filter(|(name, _)| *name == "baseUrl");
        settings.add_endpoints(own.map(|(_, address)| address));
        settings.add_endpoints(user.variable("AZURE_OPENAI_BASE_URL"));

        let logins = user.read_json(self.layout().login_file)?.unwrap_or_default();
        for (vendor, key_variable, host) in VENDORS {
            let has_key = user.variable(key_variable).is_some() || models.contains(&format!("\"{vendor}\""));
            if has_key || logins.get(vendor).is_some() {
                settings.add_endpoints([format!("https://{host}").as_str()]);
            }
        }
        Ok(())
    }

    fn redact_login(&self, login: &mut Value) -> Vec<Renewal> {
        let mut renewals = Vec::new();
        for (vendor, credential) in login.as_object_mut().into_iter().flatten() {
            // For Copilot, this is a GitHub token.
            let Some(refresh_token) = credential.get_mut("refresh") else {
                continue;
            };
            *refresh_token = "".into();
            // Pi itself would try five minutes before, and fail the turn.
            renewals.extend(credential["expires"].as_i64().map(|expiry| Renewal {
                account: vendor.clone(),
                due: minutes_before(expiry, 10),
            }));
        }
        renewals
    }

    async fn renew_login(&self, launcher: &Launcher, vendor: &str) -> Result<()> {
        // No token lasts this long, so Pi renews it whatever its age, saves the new one, and prints neither.
        let arguments = [
            "auth",
            "print-bearer-token",
            "--min-expiry",
            "99999h",
            "--provider",
            vendor,
        ];
        launcher.run(&arguments).await?;
        Ok(())
    }
}
