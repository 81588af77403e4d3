//! What a worktree follows, and where a bare `git push` in it goes. Pure.

use serde::{Deserialize, Serialize};

use super::error::{Error, Result};
use super::git::quote;
use super::refs::{self, Refs};
use crate::model::ids::{CommitId, ItemNumber};
use crate::model::snapshot::Branch;

/// The branches that a turn depends on, as GitHub has them now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub binding: Binding,
    pub default_branch: Branch,
    /// The branch that a pull request would be merged into.
    pub base: Option<Branch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Binding {
    /// The Issue's sole Development branch, or else the default branch. A bare push is refused.
    Issue { branch: Branch },
    /// A pull request from this repository. A bare push goes to its head.
    Pull { number: ItemNumber, head: Branch },
    /// A pull request that cannot be pushed to: a fork's, or one under review. The head's name may be a stranger's
    /// text, and is never used.
    ReadOnlyPull { number: ItemNumber, head: Branch },
}

impl Target {
    pub(super) fn check(&self) -> Result<()> {
        self.binding.check()?;
        self.bases().try_for_each(|branch| {
            Binding::Issue {
                branch: branch.clone(),
            }
            .check()
        })
    }

    pub(super) fn bases(&self) -> impl Iterator<Item = &Branch> {
        self.base.iter().chain([&self.default_branch])
    }

    /// The remote-tracking refs that must be current at the start of a turn.
    pub(super) fn refs(&self) -> Refs {
        let mut wanted = Refs::new();
        for branch in self.bases() {
            wanted.insert(refs::remote_branch(&branch.name), branch.commit.clone());
        }
        wanted.insert(self.binding.tracking_ref(), self.binding.commit().clone());
        wanted
    }
}

impl Binding {
    pub fn commit(&self) -> &CommitId {
        match self {
            Self::Issue { branch: head } | Self::Pull { head, .. } | Self::ReadOnlyPull { head, .. } => {
                &head.commit
            }
        }
    }

    pub fn is_read_only_pull(&self) -> bool {
        matches!(self, Self::ReadOnlyPull { .. })
    }

    /// Refuses what could be read as more than a name. Git judges the rest.
    pub(super) fn check(&self) -> Result<()> {
        hex(self.commit())?;
        let name = self.upstream();
        if name.contains("..") || name.contains(|c: char| c.is_ascii_control() || c == ' ') {
            return Err(Error::BadName(name));
        }
        Ok(())
    }

    /// Only a worktree that may push to its branch shares that branch's name, so that not even
    /// `git push origin HEAD` reaches the default branch from another. `item` is such as `issue-12`.
    pub(super) fn local_branch(&self, item: &str) -> String {
        match self {
            Self::Pull { head, .. } => head.name.clone(),
            _ => format!(
                "braid-{}",
                item.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
            ),
        }
    }

    pub(super) fn tracking_ref(&self) -> String {
        match self {
            Self::Issue { branch: head } | Self::Pull { head, .. } => refs::remote_branch(&head.name),
            Self::ReadOnlyPull { number, .. } => format!("refs/remotes/pull/{number}/head"),
        }
    }

    /// Fetches GitHub's ref for the pull request, which outlives its branch. A pattern may match nothing, where
    /// a plain name would fail the whole fetch.
    pub(super) fn pull_refspec(&self, under: &str) -> Option<String> {
        match self {
            Self::Issue { .. } => None,
            Self::Pull { number, .. } | Self::ReadOnlyPull { number, .. } => {
                Some(format!("+refs/pull/{number}/head*:{under}/pull/{number}/head*"))
            }
        }
    }

    /// The part of the worktree's git configuration that Braid keeps current.
    pub(super) fn config(&self, clone_url: &str, local_branch: &str) -> String {
        let push = match self {
            Self::Pull { head, .. } if head.name == local_branch => "simple",
            Self::Pull { .. } => "upstream",
            Self::Issue { .. } | Self::ReadOnlyPull { .. } => "nothing",
        };
        let pull_ref = self
            .pull_refspec("refs/remotes")
            .map(|refspec| format!("fetch = {refspec}\n"));
        let pull_ref = pull_ref.unwrap_or_default();
        let (url, branch, upstream) = (quote(clone_url), quote(local_branch), quote(&self.upstream()));
        format!(
            "[remote \"origin\"]\nurl = {url}\nfetch = +refs/heads/*:refs/remotes/origin/*\n{pull_ref}\
             [branch {branch}]\nremote = origin\npushRemote = origin\nmerge = {upstream}\n\
             [push]\ndefault = {push}\nfollowTags = false\n\
             [pull]\nrebase = false\n\
             [gc]\nauto = 0\n\
             [maintenance]\nauto = false\n"
        )
    }

    /// The followed ref's name on GitHub.
    pub(super) fn upstream(&self) -> String {
        match self {
            Self::Issue { branch: head } | Self::Pull { head, .. } => format!("refs/heads/{}", head.name),
            Self::ReadOnlyPull { number, .. } => format!("refs/pull/{number}/head"),
        }
    }
}

/// The id, once it is certain that git cannot take it for an option or a revision expression.
pub(super) fn hex(commit: &CommitId) -> Result<&str> {
    let id = commit.0.as_str();
    if id.len() == 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        Ok(id)
    } else {
        Err(Error::BadName(id.into()))
    }
}
