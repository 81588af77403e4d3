//! The operator's set-up hook, which runs once in a new worktree.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use super::Error;
use crate::provider::{Host, scrubbed_env};

/// How much of a failed hook's output the operator is shown.
const TAIL_BYTES: u64 = 2000;

enum Outcome {
    Succeeded,
    Failed { how: String, output: String },
}

pub async fn run(host: &Host, command: &[String], worktree: &Path, limit: Duration) -> Result<(), Error> {
    let (how, output) = match attempt(host, command, worktree, limit).await {
        Ok(Outcome::Succeeded) => return Ok(()),
        Ok(Outcome::Failed { how, output }) => (how, output),
        Err(error) => ("could not be started".to_owned(), error.to_string()),
    };
    Err(Error::Hook {
        command: command.join(" "),
        how,
        output,
    })
}

async fn attempt(host: &Host, command: &[String], worktree: &Path, limit: Duration) -> io::Result<Outcome> {
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let output = tempfile::tempfile()?;
    let mut hook = Command::new(program);
    hook.args(arguments)
        .current_dir(worktree)
        .env_clear()
        .envs(scrubbed_env());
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
    Ok(Outcome::Failed {
        how,
        output: tail(output)?,
    })
}

fn tail(mut file: File) -> io::Result<String> {
    let start = file.metadata()?.len().saturating_sub(TAIL_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut tail = Vec::new();
    file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).trim().to_owned())
}
