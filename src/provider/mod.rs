//! The agent programs, behind the contract of [`crate::agent_session`].
//!
//! Each adapter has typed `messages`, a pure `dialect` that translates between them and turn events, and a thin
//! layer that opens sessions. The rest is shared: `host` owns process trees, `launcher` starts a program, `program`
//! owns its pipes, and `session` is the actor that gives every turn exactly one start and one end. `strict` runs any
//! adapter in a sandbox, with what `user_settings` takes from the user's own folder.

mod acp;
mod actor;
mod codex;
mod dialect;
mod environment;
mod failure;
mod framing;
mod host;
mod launcher;
mod pi;
mod program;
mod rpc;
mod session;
mod strict;
mod user_settings;

use std::sync::Arc;

pub use actor::start as start_actor;
pub use codex::run_in_sandbox;
pub use environment::scrubbed_env;
pub use framing::{Framing, FramingError};
pub use host::{Host, Supervised, watchdog};
use launcher::Launcher;
pub use program::{keep_tail, send_if_open};
pub use strict::{delete_kept_history, delete_private_history, has_private_history};
pub use user_settings::holds_login_secret;

use crate::agent_session::{Provider, ProviderError};
use crate::config::{self, ProviderKind};
use crate::sandbox::CurrentRules;

/// Checks that the program of `[providers.<name>]` is present, speaks its protocol and is logged in.
pub async fn connect(
    name: &str,
    config: &config::Provider,
    host: &Host,
) -> Result<Arc<dyn Provider>, ProviderError> {
    adapt(config.kind, Launcher::find(name, config, host)?).await
}

/// The same, for sessions that each run in a strict sandbox with the `rules` of that moment.
pub async fn connect_strict(
    name: &str,
    config: &config::Provider,
    host: &Host,
    rules: CurrentRules,
) -> Result<Arc<dyn Provider>, ProviderError> {
    let launcher = Launcher::find(name, config, host)?;
    Ok(Arc::new(strict::Strict::connect(launcher, config, rules).await?))
}

async fn adapt(kind: ProviderKind, launcher: Launcher) -> Result<Arc<dyn Provider>, ProviderError> {
    Ok(match kind {
        ProviderKind::Codex => Arc::new(codex::Codex::connect(launcher).await?),
        ProviderKind::Pi => Arc::new(pi::Pi::connect(launcher).await?),
        ProviderKind::Acp => Arc::new(acp::Acp::connect(launcher).await?),
    })
}
