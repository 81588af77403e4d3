//! Where a worktree is.

use std::path::PathBuf;

/// The paths are on the machine where the group's agent runs, and only its runner may open them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// The clone whose objects the worktree borrows.
    pub source: PathBuf,
    pub path: PathBuf,
}
