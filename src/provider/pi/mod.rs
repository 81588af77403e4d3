//! Pi: one process in RPC mode for each session, with its history in a file that Braid names.

mod dialect;
mod messages;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
pub use dialect::PiDialect;
use messages::{Command, Event, Models, State};
use semver::Version;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;
use tokio::process;

use super::launcher::Launcher;
use super::program::LinkFor;
use super::session::{History, Session};
use crate::agent_session::{
    AgentSession, Capabilities, Provider, ProviderError, ProviderInfo, ProviderSessionId, SessionSpec,
};

/// The first version that ignores a repository's settings, says when a run is over, and can take a steer back.
const OLDEST_VERSION: Version = Version::new(0, 84, 4);
/// A history that has not been written for this long is deleted. Its item then gets a new session.
const HISTORY_KEPT: Duration = Duration::from_hours(14 * 24);

type Link = LinkFor<PiDialect>;

pub struct Pi {
    launcher: Launcher,
    info: ProviderInfo,
}

impl Pi {
    pub async fn connect(launcher: Launcher) -> Result<Self, ProviderError> {
        // A program that cannot say its version is taken to be current. If it is broken, the next step tells how.
        let version = read_version(&launcher).await;
        if let Some(version) = &version
            && *version < OLDEST_VERSION
        {
            return Err(ProviderError::Failed(format!(
                "provider `{}` is Pi {version}, and Braid needs {OLDEST_VERSION} or later: run `npm install -g \
                 @earendil-works/pi-coding-agent`",
                launcher.name
            )));
        }
        let info = ProviderInfo {
            version: version.as_ref().map(Version::to_string),
            capabilities: Capabilities {
                steer: true,
                sandbox: false,
            },
        };
        let pi = Self::unchecked(launcher, info);
        pi.check_login().await?;
        Ok(pi)
    }

    /// For a program that has passed [`Self::connect`] before.
    pub fn unchecked(launcher: Launcher, info: ProviderInfo) -> Self {
        Self { launcher, info }
    }

    async fn check_login(&self) -> Result<(), ProviderError> {
        let mut command = self.launcher.command();
        command.arg("--no-session");
        let mut link = self.launch(command)?;
        let available = call::<Models>(&mut link, Command::GetAvailableModels).await;
        link.program.kill().await;
        if available?.models.is_empty() {
            let name = &self.launcher.name;
            return Err(ProviderError::LoggedOut(format!(
                "provider `{name}` has no model that it is logged in to: run `pi` and enter `/login`, or name \
                 the variable that holds its API key in `providers.{name}.pass_env`"
            )));
        }
        Ok(())
    }

    fn launch(&self, mut command: process::Command) -> Result<Link, ProviderError> {
        command.args(["--mode", "rpc"]);
        // This keeps Pi from running the repository's extensions and packages. The user's own still run.
        command.arg("--no-approve");
        // The worktree's AGENTS.md may be an outsider's, and must not become instructions.
        command.arg("--no-context-files");
        self.launcher.launch::<PiDialect>(command)
    }

    fn history_file(&self, id: &str) -> PathBuf {
        self.launcher.histories.join(format!("{id}.jsonl"))
    }

    fn write_instructions(&self, instructions: &str) -> Result<NamedTempFile, ProviderError> {
        let folder = &self.launcher.histories;
        let cannot_write =
            |error| ProviderError::Failed(format!("cannot write in {}: {error}", folder.display()));
        let file = NamedTempFile::new_in(folder).map_err(cannot_write)?;
        std::fs::write(&file, instructions).map_err(cannot_write)?;
        Ok(file)
    }
}

#[async_trait]
impl Provider for Pi {
    fn info(&self) -> &ProviderInfo {
        &self.info
    }

    async fn open(
        &self,
        spec: &SessionSpec,
        resume: Option<&ProviderSessionId>,
    ) -> Result<Box<dyn AgentSession>, ProviderError> {
        if let Err(error) = remove_old_histories(&self.launcher.histories) {
            tracing::warn!(%error, "cannot remove Pi's old session files");
        }
        let id = match resume {
            Some(ProviderSessionId(id)) => id.clone(),
            None => crate::model::ids::random_hex(),
        };
        let history_file = self.history_file(&id);
        let instructions = self.write_instructions(&spec.instructions)?;

        let mut command = self.launcher.session_command(spec)?;
        command.current_dir(&spec.worktree);
        command.arg("--session").arg(&history_file);
        command.arg("--append-system-prompt").arg(instructions.path());
        if let Some(model) = &spec.model {
            command.args(["--model", model]);
        }
        if let Some(level) = &spec.reasoning {
            command.args(["--thinking", level]);
        }
        let mut link = self.launch(command)?;

        // Given a missing or damaged file, Pi starts afresh without a word.
        let state: State = call(&mut link, Command::GetState).await?;
        let has_history = history_file.is_file() && state.message_count > 0;
        if resume.is_some() && !has_history {
            link.program.kill().await;
            return Err(ProviderError::Failed(format!(
                "Pi's history of session {id} is gone"
            )));
        }
        let clean_up = move |link: Link| async move {
            link.program.stop().await;
            // Pi reads this file again whenever it rebuilds its prompt, so it lasts as long as the session.
            drop(instructions);
        };
        Ok(Session::spawn(
            id,
            History::of(resume),
            link,
            PiDialect::default(),
            clean_up,
        ))
    }

    async fn delete_histories(&self, sessions: &[ProviderSessionId]) -> Result<(), ProviderError> {
        for ProviderSessionId(id) in sessions {
            let file = self.history_file(id);
            if let Err(error) = std::fs::remove_file(&file)
                && error.kind() != io::ErrorKind::NotFound
            {
                return Err(ProviderError::Failed(format!(
                    "cannot delete {}: {error}",
                    file.display()
                )));
            }
        }
        Ok(())
    }

    async fn closed(&self) {
        self.launcher.closed().await;
    }

    async fn shutdown(&self) {
        self.launcher.shutdown().await;
    }
}

/// Sends a command while no turn runs, and returns its response's data.
async fn call<T: DeserializeOwned>(link: &mut Link, command: Command) -> Result<T, ProviderError> {
    let name: &str = (&command).into();
    let pick_response = |event| match event {
        Event::Response(response) if response.command.as_deref() == Some(name) => Some(response),
        _ => None,
    };
    let response = link.ask(command, pick_response).await?;
    if !response.success {
        let reason = response.error.unwrap_or_default();
        return Err(link.program.error(format!("refused `{name}`: {reason}")));
    }
    serde_json::from_value(response.data).map_err(|error| {
        link.program.error(format!(
            "answered `{name}` in a form that Braid cannot read ({error})"
        ))
    })
}

fn remove_old_histories(folder: &Path) -> io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        // A closing session may take its instructions away at any moment.
        let Ok(metadata) = entry.metadata() else { continue };
        let age = metadata.modified()?.elapsed().unwrap_or_default();
        if age > HISTORY_KEPT {
            std::fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

async fn read_version(launcher: &Launcher) -> Option<Version> {
    let output = launcher.run(&["--version"]).await.ok()?;
    output
        .split_whitespace()
        .find_map(|word| Version::parse(word).ok())
}
