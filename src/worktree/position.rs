//! How a worktree stands at the start of a turn, and the words in which the agent is told. Pure.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::ids::CommitId;
use crate::model::time::Time;

/// A longer list of files is cut short.
const FILES_NAMED: usize = 5;

/// Every way in which a worktree differs from a fresh clone, or from what the last turn left. The default is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Position {
    /// The local branch that Braid made.
    pub(super) branch: String,
    /// The ref that it follows, such as `origin/main`.
    pub(super) upstream: String,
    pub(super) moved: Option<Move>,
    pub(super) has_left_branch: bool,
    pub(super) divergence: Divergence,
    /// A git command, such as `rebase`.
    pub(super) unfinished_operation: Option<&'static str>,
    pub(super) uncommitted_files: usize,
    /// Uncommitted files that have changed since the last turn ended.
    pub(super) changed_by_hand: Vec<PathBuf>,
    pub(super) was_committed_by_hand: bool,
    /// Ignored or overlooked files that kept Braid from moving the worktree.
    pub(super) obstacles: Vec<PathBuf>,
    /// Files that git lists as changed, though they are as the checkout or the set-up hook left them.
    pub(super) incidental_files: usize,
    pub(super) has_stash: bool,
    pub(super) has_stale_submodule: bool,
}

/// Counts of commits, between `HEAD` and the upstream.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Divergence {
    pub ahead: u32,
    pub behind: u32,
    /// Those on `HEAD` or on Braid's branch that GitHub has never had.
    pub unpushed: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Move {
    pub from: CommitId,
    pub kind: MoveKind,
    pub at: Time,
}

/// From the least surprising to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum MoveKind {
    Forward,
    BackToBranch,
    Rewritten,
}

impl Position {
    pub(super) fn is_mid_operation(&self) -> bool {
        self.unfinished_operation.is_some()
    }

    /// The paragraph that ends a turn's request. It is empty if there is nothing to tell.
    pub fn describe(&self) -> String {
        let lines = [self.history_lines(), self.file_lines()].concat();
        if lines.is_empty() {
            return String::new();
        }
        format!("\nYour worktree:\n- {}\n", lines.join("\n- "))
    }

    fn history_lines(&self) -> Vec<String> {
        let (branch, upstream) = (&self.branch, &self.upstream);
        let Divergence {
            ahead,
            behind,
            unpushed,
        } = self.divergence;
        let mut lines = Vec::new();
        if let Some(moved) = &self.moved {
            let how = match moved.kind {
                MoveKind::Forward => "It was fast-forwarded",
                MoveKind::BackToBranch => {
                    "It held no unpushed work, so it was put back on its own branch and set"
                }
                MoveKind::Rewritten => "The branch was rewritten or replaced on GitHub, so it was reset",
            };
            let from = &moved.from.0;
            lines.push(format!(
                "{how} to `{upstream}`, from {from:.12}. Read files again before you rely on them."
            ));
        }
        if let Some(command) = self.unfinished_operation {
            lines.push(format!(
                "A `git {command}` has stopped halfway. Finish it or give it up."
            ));
        } else if self.has_left_branch {
            lines.push(format!("It is not on its own branch, `{branch}`."));
        }
        if ahead > 0 || behind > 0 {
            lines.push(format!(
                "It is {ahead} ahead of `{upstream}` and {behind} behind, in commits."
            ));
        }
        if unpushed > 0 {
            lines.push(format!("Unpushed commits: {unpushed}."));
        }
        let may_hold_dropped_commits = behind > 0 && ahead > unpushed && !self.has_left_branch;
        if may_hold_dropped_commits {
            lines.push(format!(
                "Some of the commits that it is ahead by came from GitHub. If a force-push dropped them from \
                 `{upstream}`, do not bring them back: `git pull --rebase` keeps only yours."
            ));
        }
        if self.was_committed_by_hand {
            lines.push("Someone else has committed or moved `HEAD` here since your last turn.".to_owned());
        }
        lines
    }

    fn file_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.uncommitted_files > 0 {
            lines.push(format!(
                "Files with uncommitted changes: {}. See `git status`.",
                self.uncommitted_files
            ));
        }
        if !self.changed_by_hand.is_empty() {
            lines.push(format!(
                "Changed since your last turn, by hand or by a process left running: {}. Do not discard that unasked.",
                list(&self.changed_by_hand)
            ));
        }
        if !self.obstacles.is_empty() {
            let files = list(&self.obstacles);
            lines.push(format!(
                "It was not updated, since that would overwrite what git ignores in: {files}."
            ));
        }
        if self.incidental_files > 0 {
            lines.push(format!(
                "Files that `git status` may list only because of the checkout or the set-up: {}. \
                 Keep them out of your commits.",
                self.incidental_files
            ));
        }
        if self.has_stash {
            lines.push("It holds a stash.".to_owned());
        }
        if self.has_stale_submodule {
            lines.push("Its submodules may not be at the commits that it names.".to_owned());
        }
        lines
    }
}

fn list(paths: &[PathBuf]) -> String {
    let mut names: Vec<_> = paths
        .iter()
        .take(FILES_NAMED)
        .map(|path| format!("{path:?}"))
        .collect();
    if paths.len() > FILES_NAMED {
        names.push(format!("and {} more", paths.len() - FILES_NAMED));
    }
    names.join(", ")
}
