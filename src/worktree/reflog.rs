//! Tells an agent's own push from a person's, by how the commit came to be in the worktree.

use std::path::Path;

use tokio::fs::{self, OpenOptions};
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use super::Source;
use super::binding::hex;
use super::error::{At, Error, Result};
use super::files::unless_missing;
use super::layout::Layout;
use crate::model::ids::CommitId;

/// Only this much of the log's end is read: tens of thousands of entries.
const MAX_BYTES: u64 = 8 << 20;

impl Source {
    /// Whether that worktree created the commit, as opposed to fetching it or moving to it.
    pub async fn made(&self, worktree: &Path, commit: &CommitId) -> Result<bool> {
        let id = hex(commit)?;
        let path = Layout::of(worktree)?.git_dir.join("logs/HEAD");
        let Some(about) = unless_missing(fs::symlink_metadata(&path).await).at(&path)? else {
            return Ok(false);
        };
        if !about.is_file() {
            return Err(Error::Tampered(path));
        }
        let log = read_from(&path, about.len().saturating_sub(MAX_BYTES))
            .await
            .at(&path)?;
        let log = String::from_utf8_lossy(&log);
        let mut entries = log.lines().filter_map(|line| line.split_once('\t'));
        Ok(entries.any(|(ids, message)| ids.split(' ').nth(1) == Some(id) && creates(message)))
    }
}

async fn read_from(path: &Path, offset: u64) -> std::io::Result<Vec<u8>> {
    // The agent may be running, and could have put a pipe there since the check.
    let mut file = OpenOptions::new()
        .read(true)
        .custom_flags(nix::libc::O_NONBLOCK)
        .open(path)
        .await?;
    file.seek(std::io::SeekFrom::Start(offset)).await?;
    let mut log = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut log).await?;
    Ok(log)
}

/// A message reads `command arguments (step): detail`.
fn creates(message: &str) -> bool {
    const STEPS: [&str; 7] = [
        "(pick)",
        "(reword)",
        "(edit)",
        "(squash)",
        "(fixup)",
        "(merge)",
        "(continue)",
    ];
    let (action, detail) = message
        .split_once(": ")
        .unwrap_or((message.trim_end_matches(':'), ""));
    match action.split(' ').next() {
        Some("commit" | "revert" | "am") => action != "am --abort",
        Some("cherry-pick") => detail != "fast-forward",
        Some("merge" | "pull" | "rebase") => {
            detail.starts_with("Merge made by") || STEPS.iter().any(|step| action.ends_with(step))
        }
        _ => false,
    }
}
