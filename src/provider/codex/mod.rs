//! Codex: one `app-server` process, kept warm and shared, with a thread for each session.

mod dialect;
mod router;
mod settings;
mod trial;

use std::time::Duration;

use async_trait::async_trait;
pub use dialect::CodexDialect;
use router::Router;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::timeout;
pub use trial::run_in_sandbox;

use super::dialect::{error_of, text};
use super::host::{Host, Tree};
use super::launcher::{Launcher, check_worktree};
use super::program::Link;
use super::session::{Session, Tenancy};
use crate::agent_session::{
    AgentSession, Capabilities, Provider, ProviderError, ProviderInfo, ProviderSessionId, SessionSpec,
};

/// How long Codex gets to tidy up after a session, before Braid ends the session's commands itself.
const RELEASE_DEADLINE: Duration = Duration::from_secs(5);

pub struct Codex {
    launcher: Launcher,
    router: Router,
    info: ProviderInfo,
}

struct Thread {
    id: String,
    commands: Tree,
    _temporary: TempDir,
}

impl Codex {
    pub async fn connect(launcher: Launcher) -> Result<Self, ProviderError> {
        let name = &launcher.name;
        let mut command = launcher.command();
        command.arg("app-server");
        let mut link = launcher.launch::<CodexDialect>(command)?;

        let server = greet(&mut link).await?;

        let account = call(&mut link, "account/read", json!({})).await?;
        if account["account"].is_null() && account["requiresOpenaiAuth"] == true {
            return Err(ProviderError::LoggedOut(format!(
                "provider `{name}` is not logged in: run `codex login` as the user that runs Braid"
            )));
        }
        let info = ProviderInfo {
            version: version(text(&server["userAgent"])),
            capabilities: Capabilities { inject: true, steer: true, resume: true, sandbox: true },
        };
        Ok(Self { launcher, router: Router::spawn(link), info })
    }
}

#[async_trait]
impl Provider for Codex {
    fn info(&self) -> &ProviderInfo {
        &self.info
    }

    async fn open(
        &self,
        spec: &SessionSpec,
        resume: Option<&ProviderSessionId>,
    ) -> Result<Box<dyn AgentSession>, ProviderError> {
        check_worktree(spec)?;
        let temporary = prepare(&self.launcher.host, spec)?;
        let commands = self.router.program.tree.branch();
        let mut settings = settings::thread(&self.launcher, spec, commands.mark(), temporary.path());
        let mut link = self.router.link();
        let opened = match resume {
            None => call(&mut link, "thread/start", settings).await?,
            Some(ProviderSessionId(id)) => {
                self.router.wait_until_free(id).await?;
                // This is refused if the thread was never closed, which leaves it just as ready to resume.
                link.call(json!({"method": "thread/unarchive", "params": {"threadId": id}}), |_| ()).await?;
                settings["threadId"] = id.as_str().into();
                settings["excludeTurns"] = true.into();
                call(&mut link, "thread/resume", settings).await?
            }
        };
        let Some(id) = opened["thread"]["id"].as_str() else {
            return Err(link.program.error("opened a thread without an id"));
        };
        let thread = Thread { id: id.to_owned(), commands, _temporary: temporary };
        Ok(Session::spawn(id.to_owned(), link, CodexDialect::new(id), thread))
    }

    async fn closed(&self) {
        self.router.program.ended().await;
    }

    async fn shutdown(&self) {
        self.launcher.shutdown().await;
    }
}

impl Tenancy for Thread {
    async fn release(&self, link: &mut Link) {
        let tidy = async {
            // Archiving unloads a thread at once. One that has no history refuses, and unsubscribing unloads it.
            for method in ["thread/backgroundTerminals/clean", "thread/archive", "thread/unsubscribe"] {
                if let Err(error) = call(link, method, json!({"threadId": self.id})).await {
                    tracing::debug!(%error, "a step of closing a thread failed");
                }
            }
        };
        if timeout(RELEASE_DEADLINE, tidy).await.is_err() {
            tracing::warn!("Codex was too slow to close a thread");
        }
        self.commands.end().await;
    }
}

/// Writes the shell's start-up file, and makes the session's folder for temporary files.
fn prepare(host: &Host, spec: &SessionSpec) -> Result<TempDir, ProviderError> {
    settings::write_shell_start_up(&spec.bin)
        .map_err(|error| ProviderError::Failed(format!("cannot write in {}: {error}", spec.bin.display())))?;
    host.temporary_folder()
        .map_err(|error| ProviderError::Failed(format!("cannot make a temporary folder: {error}")))
}

async fn greet(link: &mut Link) -> Result<Value, ProviderError> {
    let client = json!({"name": "braid", "version": env!("CARGO_PKG_VERSION")});
    // Cleaning background terminals is an experimental method.
    let hello = json!({"clientInfo": client, "capabilities": {"experimentalApi": true}});
    let server = call(link, "initialize", hello).await?;
    link.send(json!({"method": "initialized"}));
    Ok(server)
}

async fn call(link: &mut Link, method: &str, params: Value) -> Result<Value, ProviderError> {
    let mut response = link.call(json!({"method": method, "params": params}), |_| ()).await?;
    match error_of(&response) {
        Some(error) => {
            Err(link.program.error(format_args!("refused `{method}`: {}", text(&error["message"]))))
        }
        None => Ok(response["result"].take()),
    }
}

/// The user agent reads `CLIENT/VERSION (SYSTEM) …`, with Codex's own version.
fn version(user_agent: &str) -> Option<String> {
    Some(user_agent.split_once('/')?.1.split_whitespace().next()?.to_owned())
}
