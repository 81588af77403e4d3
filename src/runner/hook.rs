//! The operator's set-up hook, which runs once in a new worktree.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use tokio::process::Command;

use super::Error;
use crate::agent_session::Confinement;
use crate::config::{Network, how_to_allow};
use crate::provider::{Host, scrubbed_env};
use crate::sandbox::{Enclosed, Enclosure, Rules, cache_variables};

/// How much of a failed hook's output the operator is shown.
const TAIL_BYTES: u64 = 2000;

/// The strict sandbox, as the hook has it.
pub struct HookSandbox {
    pub rules: Rules,
    pub paths: Confinement,
    pub network: Network,
    pub cache: PathBuf,
}

enum Outcome {
    Succeeded,
    Failed { how: String, output: String },
}

pub async fn run(
    host: &Host,
    command: &[String],
    worktree: &Path,
    sandbox: Option<HookSandbox>,
    limit: Duration,
) -> Result<(), Error> {
    let (how, output) = match attempt(host, command, worktree, sandbox, limit).await {
        Ok(Outcome::Succeeded) => return Ok(()),
        Ok(Outcome::Failed { how, output }) => (how, output),
        Err(error) => ("could not be started".to_owned(), format!("{error:#}")),
    };
    Err(Error::Hook {
        command: command.join(" "),
        how,
        output,
    })
}

async fn attempt(
    host: &Host,
    command: &[String],
    worktree: &Path,
    sandbox: Option<HookSandbox>,
    limit: Duration,
) -> anyhow::Result<Outcome> {
    let (program, arguments) = command.split_first().context("it names no program")?;
    let output = tempfile::tempfile()?;
    let mut hook = Command::new(program);
    hook.args(arguments)
        .current_dir(worktree)
        .env_clear()
        .envs(scrubbed_env());
    let mut enclosed = None;
    if let Some(sandbox) = sandbox {
        hook.envs(cache_variables(&sandbox.cache));
        let enclosure = Enclosure {
            rules: &sandbox.rules,
            paths: &sandbox.paths,
            network: sandbox.network,
            exe: host.exe(),
            folder: host.temporary_folder()?,
        };
        let (confined, running) = enclosure.wrap(&hook).await?;
        hook = confined;
        enclosed = Some(running);
    }
    hook.stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?);
    let mut child = host.spawn(hook)?;
    let how = match tokio::time::timeout(limit, child.wait()).await {
        Ok(status) => match status? {
            status if status.success() => return Ok(Outcome::Succeeded),
            status => format!("failed ({status})"),
        },
        Err(_) => "ran for `limits.turn_seconds`, and was ended".to_owned(),
    };
    let mut output = tail(output)?;
    let refused = Vec::from_iter(enclosed.into_iter().flat_map(Enclosed::refused_hosts));
    if !refused.is_empty() {
        output += &format!("\nThe sandbox refused hosts. {}", how_to_allow(&refused));
    }
    Ok(Outcome::Failed { how, output })
}

fn tail(mut file: File) -> io::Result<String> {
    let start = file.metadata()?.len().saturating_sub(TAIL_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut tail = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).trim().to_owned())
}
