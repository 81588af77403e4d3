//! The operator's set-up hook, which runs once in a new worktree.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::Stdio;

use tokio::process::Command;

use super::prepare::Setback;
use crate::actors::links::Links;
use crate::group::Cause;
use crate::provider::scrubbed_env;

/// How much of a failed hook's output the operator is shown.
const TAIL_BYTES: u64 = 2000;

pub async fn run(links: &Links, command: &[String], worktree: &Path) -> Result<(), Setback> {
    let (why, detail) = match attempt(links, command, worktree).await {
        Ok(None) => return Ok(()),
        Ok(Some(failure)) => failure,
        Err(error) => ("could not be started".to_owned(), error.to_string()),
    };
    let detail = format!("the set-up hook `{}` {why}: {}", command.join(" "), detail.trim());
    Err(Setback::Failed(Cause::SetupHook(why), detail))
}

/// Returns how it failed and the end of its output, if it did.
async fn attempt(links: &Links, command: &[String], worktree: &Path) -> io::Result<Option<(String, String)>> {
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut output = tempfile::tempfile()?;
    let mut hook = Command::new(program);
    hook.args(arguments)
        .current_dir(worktree)
        .env_clear()
        .envs(scrubbed_env());
    hook.stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?);
    let mut child = links.host.spawn(hook)?;
    let why = match tokio::time::timeout(links.config.limits.turn_seconds.0, child.wait()).await {
        Ok(status) => match status? {
            status if status.success() => return Ok(None),
            status => format!("failed ({status})"),
        },
        Err(_) => "ran for `limits.turn_seconds`, and was ended".to_owned(),
    };
    output.seek(SeekFrom::Start(
        output.metadata()?.len().saturating_sub(TAIL_BYTES),
    ))?;
    let mut tail = Vec::new();
    output.take(TAIL_BYTES).read_to_end(&mut tail)?;
    Ok(Some((why, String::from_utf8_lossy(&tail).into_owned())))
}
