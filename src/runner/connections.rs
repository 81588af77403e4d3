//! Which profiles share a connection to an agent program, and how one is made.

use std::sync::Arc;

use async_trait::async_trait;

use crate::agent_session::{Provider, ProviderError};
use crate::config::{LiveConfig, Profile, Sandbox};
use crate::provider::{self, Host};
use crate::sandbox::Rules;

/// Gives the connection to a provider's program, and starts one if there is none.
#[async_trait]
pub trait Connections: Send + Sync {
    async fn connection(&self, key: &ConnectionKey) -> Result<Arc<dyn Provider>, ProviderError>;
}

/// Profiles share their provider's connection, except that a strict one has its own, with its sandbox's rules.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConnectionKey {
    pub provider: String,
    strict_profile: Option<String>,
}

impl ConnectionKey {
    pub fn of(profile: &Profile) -> Self {
        Self {
            provider: profile.provider.clone(),
            strict_profile: (profile.sandbox == Sandbox::Strict).then(|| profile.id.clone()),
        }
    }

    /// The connection that serves all of the provider's profiles but the strict ones.
    pub fn shared(provider: &str) -> Self {
        Self {
            provider: provider.to_owned(),
            strict_profile: None,
        }
    }

    /// Starts the program, and checks it.
    pub async fn connect(&self, live: &LiveConfig, host: &Host) -> Result<Arc<dyn Provider>, ProviderError> {
        let config = live.get();
        let name = &self.provider;
        let unknown = || ProviderError::Failed(format!("provider `{name}` or its profile is not configured"));
        let settings = config.providers.get(name).ok_or_else(unknown)?;
        let Some(id) = &self.strict_profile else {
            return provider::connect(name, settings, host).await;
        };
        let first = config.profile_named(id).ok_or_else(unknown)?.clone();
        let live = live.clone();
        // A reload may change the profile, or remove it while a session is opening.
        let rules = move || {
            let config = live.get();
            Rules::for_sessions(&config, config.profile_named(&first.id).unwrap_or(&first))
        };
        provider::connect_strict(name, settings, host, Box::new(rules)).await
    }
}
