//! Codex: one `app-server` process, kept warm and shared, with a thread for each session. In the strict
//! sandbox it serves one session, and ends with it.

mod dialect;
mod messages;
mod outcome;
mod router;
mod server;
mod settings;
mod trial;

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
pub use dialect::CodexDialect;
use messages::{ConfigRead, Request, ThreadOpened};
use ractor::ActorCell;
use router::Router;
use serde::de::IgnoredAny;
use server::Server;
pub use server::renew_login;
use settings::ThreadSettings;
use tempfile::TempDir;
use tokio::time::timeout;
pub use trial::run_in_sandbox;

use super::host::Host;
use super::launcher::{Launcher, check_worktree};
use super::rpc::Link;
use super::session::{History, Session};
use crate::agent_session::{
    AgentSession, Capabilities, Provider, ProviderError, ProviderInfo, ProviderSessionId, SessionSpec,
};

/// How long Codex gets to tidy up after a session, before Braid ends the session's commands itself.
const CLOSE_DEADLINE: Duration = Duration::from_secs(5);

pub struct Codex {
    launcher: Launcher,
    router: Router,
    info: ProviderInfo,
    /// Where Codex keeps its settings, login and histories.
    home: Option<PathBuf>,
}

impl Codex {
    pub async fn connect(launcher: Launcher) -> Result<Self, ProviderError> {
        let server = Server::start_logged_in(&launcher).await?;
        let capabilities = Capabilities {
            steer: true,
            sandbox: true,
        };
        let info = ProviderInfo {
            version: server.version(),
            capabilities,
        };
        Ok(Self {
            launcher,
            router: Router::spawn(server.link),
            info,
            home: server.info.codex_home,
        })
    }

    async fn resume_thread(
        &self,
        link: &mut Link,
        thread_id: &str,
        settings: &ThreadSettings,
    ) -> Result<ThreadOpened, ProviderError> {
        self.router.wait_until_closed(thread_id).await?;
        // Codex refuses this if the thread was never closed, which leaves it just as ready to resume.
        let _refusable = link.try_call(&Request::Unarchive { thread_id }, |_| ()).await?;
        link.call(&Request::ResumeThread {
            thread_id,
            exclude_turns: true,
            settings,
        })
        .await
    }
}

#[async_trait]
impl Provider for Codex {
    fn info(&self) -> &ProviderInfo {
        &self.info
    }

    fn actor(&self) -> Option<ActorCell> {
        Some(self.router.actor())
    }

    async fn open(
        &self,
        spec: &SessionSpec,
        resume: Option<&ProviderSessionId>,
    ) -> Result<Box<dyn AgentSession>, ProviderError> {
        check_worktree(spec)?;
        let temporary = prepare_files(&self.launcher.host, spec)?;
        let commands = self.router.program.tree.branch();
        let mut link = self.router.link();

        let mut settings = ThreadSettings::new(&self.launcher, spec, temporary.path());
        settings.set_process_mark(&commands.variable_value());
        if let Some(home) = &self.home {
            settings.deny_private_files(home);
        }
        // Codex reads the user's settings anew for each thread.
        let ConfigRead { config } = link.call(&Request::ReadConfig {}).await?;
        settings.allow_own_variables(config.shell_environment_policy.unwrap_or_default());

        let opened: ThreadOpened = match resume {
            None => link.call(&Request::StartThread(&settings)).await?,
            Some(ProviderSessionId(id)) => self.resume_thread(&mut link, id, &settings).await?,
        };
        let id = opened.thread.id;
        let dialect = CodexDialect::new(&id).with_model(opened.model);
        let thread_id = id.clone();
        let ends_with_session = self.launcher.is_in_sandbox();
        let clean_up = move |mut link: Link| async move {
            if timeout(CLOSE_DEADLINE, close_thread(&mut link, &thread_id))
                .await
                .is_err()
            {
                tracing::warn!("Codex was too slow to close a thread");
            }
            if ends_with_session {
                link.program.stop().await;
            } else {
                commands.end().await;
            }
            drop(temporary);
        };
        Ok(Session::spawn(id, History::of(resume), link, dialect, clean_up))
    }

    async fn delete_histories(&self, sessions: &[ProviderSessionId]) -> Result<(), ProviderError> {
        let mut link = self.router.link();
        for ProviderSessionId(thread_id) in sessions {
            self.router.wait_until_closed(thread_id).await?;
            if let Err(refusal) = link.try_call(&Request::Delete { thread_id }, |_| ()).await? {
                tracing::debug!(reason = refusal.message, "Codex had no thread to delete");
            }
        }
        Ok(())
    }

    async fn closed(&self) {
        self.router.ended().await;
    }

    async fn shutdown(&self) {
        self.launcher.shutdown().await;
        self.router.ended().await;
    }
}

async fn close_thread(link: &mut Link, thread_id: &str) {
    let steps = [
        Request::EndBackgroundCommands { thread_id },
        // Archiving unloads a thread at once. One that has no history refuses, and unsubscribing unloads it.
        Request::Archive { thread_id },
        Request::Unsubscribe { thread_id },
    ];
    for step in steps {
        if let Err(error) = link.call::<IgnoredAny>(&step).await {
            tracing::debug!(%error, "a step of closing a thread failed");
        }
    }
}

/// Writes the shell's start-up file, and makes the session's folder for temporary files.
fn prepare_files(host: &Host, spec: &SessionSpec) -> Result<TempDir, ProviderError> {
    settings::write_shell_start_up(&spec.bin)
        .map_err(|error| ProviderError::Failed(format!("cannot write in {}: {error}", spec.bin.display())))?;
    host.temporary_folder()
        .map_err(|error| ProviderError::Failed(format!("cannot make a temporary folder: {error}")))
}
