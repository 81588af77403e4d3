//! Tells the operator of the strict sandbox, once for each instance.

use crate::config::{Config, ProviderKind, Sandbox};
use crate::sandbox::Bubblewrap;

/// In `runtime.root`, once the advice has been given.
const GIVEN_FILE: &str = "strict-sandbox-recommended";

/// `None` if it has been given, if every profile has made its choice, or on a system that has no such sandbox.
pub async fn once(config: &Config) -> Option<String> {
    let mut profiles = config.profiles.iter();
    let profile =
        profiles.find(|profile| profile.sandbox == Sandbox::Workspace && profile.runner.is_none())?;
    let given = config.runtime.root.join(GIVEN_FILE);
    if !cfg!(target_os = "linux") || given.exists() {
        return None;
    }
    if let Err(error) = std::fs::write(&given, "") {
        tracing::debug!(%error, "the strict sandbox will be recommended again");
    }

    let mut advice = format!(
        "The agent of profile `{}` can read your files, such as ~/.ssh, and is given a GitHub token. To confine it, set \
         `sandbox = \"strict\"` on the profile",
        profile.id
    );
    let provider = config.providers.get(&profile.provider);
    if provider.is_some_and(|provider| provider.kind == ProviderKind::Acp && !provider.is_claude_code()) {
        advice.push_str(", and name the program's own settings in `readable`");
    }
    Some(match Bubblewrap::find().await {
        Ok(_) => format!("{advice}."),
        Err(error) => format!("{advice}. For now {error}."),
    })
}
