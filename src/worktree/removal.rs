//! Removes a worktree only if GitHub has all the work in it. Ignored files, `.braid/` among them, are not work.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::error::{At, Error, Result};
use super::layout::{Layout, Record};
use super::status::ChangeKind;
use super::work::{self, Changes};
use super::{Source, files};
use crate::model::ids::random_hex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Removal {
    /// It is gone, or was never there.
    Removed,
    Kept(Unsaved),
}

/// The first reason found for keeping a worktree. It reads well after "it holds".
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, Serialize, Deserialize)]
pub enum Unsaved {
    #[strum(to_string = "uncommitted changes")]
    Changes,
    #[strum(to_string = "untracked files")]
    Untracked,
    #[strum(to_string = "a stash")]
    Stash,
    #[strum(to_string = "unpushed commits")]
    Commits,
    /// Looking inside would run git under a configuration that the agent may have written.
    #[strum(to_string = "a submodule or a further worktree, which Braid does not inspect")]
    Nested,
}

impl Source {
    pub async fn remove(&self, worktree: &Path) -> Result<Removal> {
        let layout = Layout::of(worktree)?;
        let has_files = !files::is_vacant(&layout.tree)?;
        match layout.record()? {
            None if has_files => return Err(Error::Occupied(layout.tree)),
            None => {}
            Some(record) => {
                layout.tidy()?;
                if has_files && let Some(unsaved) = unsaved_files(&layout).await? {
                    return Ok(Removal::Kept(unsaved));
                }
                if let Some(unsaved) = unsaved_history(&layout, &record).await? {
                    return Ok(Removal::Kept(unsaved));
                }
                // Files that were half deleted where they stood would look like uncommitted changes.
                files::unless_missing(fs::rename(&layout.tree, layout.control.join(random_hex())))
                    .at(&layout.tree)?;
                files::remove_file(&layout.record_file())?;
            }
        }
        files::remove_folder(&layout.control).await?;
        let item = files::parent(&layout.tree);
        match files::unless_missing(fs::remove_dir(item)) {
            Err(error) if error.kind() != ErrorKind::DirectoryNotEmpty => Err(error).at(item),
            _ => Ok(Removal::Removed),
        }
    }
}

async fn unsaved_files(layout: &Layout) -> Result<Option<Unsaved>> {
    let changes = Changes::sort(layout, &layout.status().await?).await?;
    if changes
        .work
        .iter()
        .any(|change| change.kind != ChangeKind::Untracked)
    {
        return Ok(Some(Unsaved::Changes));
    }
    if !changes.work.is_empty() {
        return Ok(Some(Unsaved::Untracked));
    }
    let unwatched = work::unwatched(layout).await?;
    if !unwatched.overlooked_files.is_empty() {
        return Ok(Some(Unsaved::Changes));
    }
    // An agent that ran `git init` afresh has its history in a place that Braid does not read.
    if unwatched.has_filled_submodule || layout.tree.join(".git").is_dir() {
        return Ok(Some(Unsaved::Nested));
    }
    Ok(None)
}

async fn unsaved_history(layout: &Layout, record: &Record) -> Result<Option<Unsaved>> {
    if !layout
        .git()
        .run(&["for-each-ref", "refs/stash"])
        .await?
        .is_empty()
    {
        return Ok(Some(Unsaved::Stash));
    }
    // `--all` takes in a detached `HEAD`.
    if work::unpushed_commits(layout, record, &["--all"]).await? > 0 {
        return Ok(Some(Unsaved::Commits));
    }
    for nested in ["worktrees", "modules"] {
        if !files::is_vacant(&layout.git_dir.join(nested))? {
            return Ok(Some(Unsaved::Nested));
        }
    }
    Ok(None)
}
