//! Pi: one process in RPC mode for each session, with its history in a file that Braid names.

mod dialect;

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
pub use dialect::PiDialect;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::timeout;

use super::dialect::text;
use super::launcher::Launcher;
use super::program::{ANSWER_DEADLINE, Link};
use super::session::{Session, SoleTenant, Tenancy};
use crate::agent_session::{
    AgentSession, Capabilities, Provider, ProviderError, ProviderInfo, ProviderSessionId, SessionSpec,
};

/// The first version that ignores a repository's settings, says when a run is over, and can take a steer back.
const OLDEST: &str = "0.84.4";
/// A history that has not been written for this long is deleted. Its item then gets a new session.
const HISTORY_KEPT: Duration = Duration::from_secs(14 * 24 * 3600);

pub struct Pi {
    launcher: Launcher,
    info: ProviderInfo,
}

/// Pi reads this file again whenever it rebuilds its prompt, so it lasts as long as the session.
struct Instructions(NamedTempFile);

impl Pi {
    pub async fn connect(launcher: Launcher) -> Result<Self, ProviderError> {
        let version = timeout(ANSWER_DEADLINE, version(&launcher)).await.ok().flatten();
        if let Some(old) = version.as_deref().filter(|version| numbers(version) < numbers(OLDEST)) {
            return Err(ProviderError::Failed(format!(
                "provider `{}` is Pi {old}, and Braid needs {OLDEST} or later: run `npm install -g \
                 @earendil-works/pi-coding-agent`",
                launcher.name
            )));
        }
        let capabilities = Capabilities { inject: false, steer: true, resume: true, sandbox: false };
        let pi = Self { launcher, info: ProviderInfo { version, capabilities } };

        let mut command = pi.launcher.command();
        command.arg("--no-session");
        let mut link = pi.launch(command)?;
        let models = call(&mut link, "get_available_models").await;
        link.program.kill().await;
        if models?["models"].as_array().is_some_and(Vec::is_empty) {
            let name = &pi.launcher.name;
            return Err(ProviderError::LoggedOut(format!(
                "provider `{name}` has no model that it is logged in to: run `pi` and enter `/login`, or name \
                 the variable that holds its API key in `providers.{name}.pass_env`"
            )));
        }
        Ok(pi)
    }

    fn launch(&self, mut command: Command) -> Result<Link, ProviderError> {
        // This keeps Pi from running the repository's extensions and packages, and spares the user's own.
        command.args(["--mode", "rpc", "--no-approve"]);
        // The worktree's AGENTS.md may be an outsider's, and must not become instructions.
        command.arg("--no-context-files");
        self.launcher.launch::<PiDialect>(command)
    }

    fn sessions(&self) -> PathBuf {
        self.launcher.host.dir().join("sessions")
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
        if let Err(error) = remove_old_histories(&self.sessions()) {
            tracing::warn!(%error, "cannot remove Pi's old session files");
        }
        let id = resume.map_or_else(crate::ids::random_hex, |id| id.0.clone());
        let history = self.sessions().join(format!("{id}.jsonl"));
        let instructions = NamedTempFile::new_in(self.sessions())
            .and_then(|file| std::fs::write(&file, &spec.instructions).map(|()| Instructions(file)))
            .map_err(|error| {
                ProviderError::Failed(format!("cannot write in {}: {error}", self.sessions().display()))
            })?;

        let mut command = self.launcher.session_command(spec)?;
        command.current_dir(&spec.worktree).arg("--session").arg(&history);
        command.arg("--append-system-prompt").arg(instructions.0.path());
        command.args(spec.model.iter().flat_map(|model| ["--model", model]));
        command.args(spec.reasoning.iter().flat_map(|level| ["--thinking", level]));
        let mut link = self.launch(command)?;
        let state = call(&mut link, "get_state").await?;
        // Given a missing or damaged file, Pi starts afresh without a word.
        if resume.is_some() && (!history.is_file() || state["messageCount"] == 0) {
            link.program.kill().await;
            return Err(ProviderError::Failed(format!("Pi's history of session {id} is gone")));
        }
        Ok(Session::spawn(id, link, PiDialect::default(), instructions))
    }

    async fn closed(&self) {
        self.launcher.closed().await;
    }

    async fn shutdown(&self) {
        self.launcher.shutdown().await;
    }
}

impl Tenancy for Instructions {
    async fn release(&self, link: &mut Link) {
        SoleTenant.release(link).await;
    }
}

async fn call(link: &mut Link, command: &str) -> Result<Value, ProviderError> {
    let is_answer = |message: &Value| message["type"] == "response" && message["command"] == command;
    let mut response = link.ask(json!({"id": command, "type": command}), is_answer).await?;
    if response["success"] != true {
        return Err(link.program.error(format_args!("refused `{command}`: {}", text(&response["error"]))));
    }
    Ok(response["data"].take())
}

fn remove_old_histories(folder: &Path) -> io::Result<()> {
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        // A closing session may take its instructions away at any moment.
        let age = entry.metadata().ok().and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
        if age.is_some_and(|age| age > HISTORY_KEPT) {
            std::fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// A program that cannot say is taken to be current. If it is broken, the next step tells how.
async fn version(launcher: &Launcher) -> Option<String> {
    let mut command = launcher.command();
    command.arg("--version").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = launcher.host.spawn(command).ok()?;
    child.wait().await.ok()?;
    // Older versions print it on the second stream.
    let mut output = String::new();
    child.stdout.take()?.chain(child.stderr.take()?).read_to_string(&mut output).await.ok()?;
    output.split_whitespace().find(|word| numbers(word).is_some()).map(str::to_owned)
}

fn numbers(version: &str) -> Option<[u64; 3]> {
    let mut parts = version.split(['.', '-']).map(|part| part.parse().ok());
    Some([parts.next()??, parts.next()??, parts.next()??])
}
