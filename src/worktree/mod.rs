//! The source clone, and the worktree that each group works in.
//!
//! A worktree is a small repository of its own that borrows the source's objects. Linked worktrees would share
//! branches, stashes and objects, so that one agent could change what another one, or Braid, reads. Here agents
//! never write to the source, and no two worktrees have a lock file in common.
//!
//! Every operation may be repeated after a crash. Calls for different worktrees may run at once; calls for one
//! worktree must not overlap, and only [`Source::made`] may run during its agent's turn.

mod access;
mod binding;
mod error;
mod files;
mod follow;
mod git;
mod guides;
mod layout;
mod lfs;
pub mod notes;
mod position;
mod provision;
mod reflog;
mod refs;
pub mod remnants;
mod removal;
mod source;
mod status;
mod work;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use access::{Committer, gateway_settings};
pub use binding::{Binding, Target};
pub use error::{Error, Result};
use layout::Layout;
pub use position::Position;
pub use provision::GitToken;
pub use removal::{Removal, Unsaved};
pub use source::Source;
use work::Changes;

use crate::model::ids::{Generation, GroupId, GroupRole, ItemKind};

#[derive(Clone, Debug)]
pub struct Worktree {
    layout: Layout,
    clone_url: String,
    /// The objects that it borrows.
    source_objects: PathBuf,
    /// Git sends its credential at once, and does not wait to be asked for it.
    authenticates_first: bool,
    position: Position,
}

impl Worktree {
    /// Absolute, with no symbolic link in it.
    pub fn path(&self) -> &Path {
        &self.layout.tree
    }

    /// How it stood when it was provisioned.
    pub fn position(&self) -> &Position {
        &self.position
    }

    /// Runs the operator's set-up. The files that it changes, such as a lock file, never count as the agent's work.
    pub async fn run_set_up<T>(&self, set_up: impl Future<Output = T>) -> Result<T> {
        let before = self.work_in_files().await?;
        let outcome = set_up.await;
        let after = self.work_in_files().await?;
        work::record_set_up_files(&self.layout, after.difference(&before).map(PathBuf::as_path))?;
        Ok(outcome)
    }

    async fn work_in_files(&self) -> Result<BTreeSet<PathBuf>> {
        let changes = Changes::sort(&self.layout, &self.layout.status().await?).await?;
        Ok(changes.work.into_iter().map(|change| change.path).collect())
    }

    /// Whether set-up has succeeded since the files were checked out.
    pub fn is_set_up(&self) -> bool {
        self.layout.set_up().exists()
    }

    pub fn mark_set_up(&self) -> Result<()> {
        files::replace(&self.layout.set_up(), "")
    }
}

/// A worktree's path among the worktrees.
pub fn path(kind: ItemKind, group: GroupId, profile: &str, generation: Generation) -> PathBuf {
    let name = match group.role {
        GroupRole::Main => format!("{profile}-g{generation}"),
        // No profile's id has a dot.
        GroupRole::Reviewer => format!("reviewer.g{generation}"),
    };
    PathBuf::from(format!("{kind}-{}", group.item)).join(name)
}
