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
mod git;
mod layout;
mod provision;
mod reflog;
mod removal;
mod source;

use std::path::{Path, PathBuf};

pub use binding::Binding;
pub use error::{Error, Result};
pub use removal::{Removal, Unsaved};
pub use source::Source;

use crate::ids::{Generation, ItemKind, ItemNumber};
use layout::Layout;

#[derive(Clone, Debug)]
pub struct Worktree {
    layout: Layout,
    clone_url: String,
    branch: String,
    gets_credential: bool,
}

impl Worktree {
    /// Absolute, with no symbolic link in it.
    pub fn path(&self) -> &Path {
        &self.layout.tree
    }

    /// The local branch that Braid made. The agent may have left it.
    pub fn branch(&self) -> &str {
        &self.branch
    }

    /// Whether set-up has succeeded since the files were checked out.
    pub fn is_set_up(&self) -> bool {
        self.layout.set_up().exists()
    }

    pub fn mark_set_up(&self) -> Result<()> {
        files::replace(&self.layout.set_up(), "")
    }
}

pub fn path(
    worktrees: &Path,
    kind: ItemKind,
    number: ItemNumber,
    profile: &str,
    generation: Generation,
) -> PathBuf {
    worktrees.join(format!("{kind}-{number}")).join(format!("{profile}-g{generation}"))
}
