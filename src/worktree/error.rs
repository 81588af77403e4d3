//! Failures, worded once for the operator and once for GitHub.

use std::io;
use std::path::{Path, PathBuf};

use crate::model::ids::CommitId;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run git: {0}; install git 2.31 or later and put it on the PATH")]
    NoGit(io::Error),
    #[error("`git {command}` failed in {}: {message}", folder.display())]
    Git {
        command: String,
        folder: PathBuf,
        message: String,
    },
    #[error(
        "cannot fetch {url}: {message}; check the network, and that the token may read the repository's contents"
    )]
    Fetch { url: String, message: String },
    #[error("cannot get a token for git: {0}")]
    Token(Box<dyn std::error::Error + Send + Sync>),
    #[error("the repository has no commit {}; its branch may just have been rewritten or deleted", .0.0)]
    MissingCommit(CommitId),
    #[error("{0:?} is not a commit id or a branch name that git accepts")]
    BadName(String),
    #[error("{} cannot serve as the source: {reason}; move it away, or give `workspace` another folder", path.display())]
    UnfitSource { path: PathBuf, reason: String },
    #[error("{} holds files, but is not a worktree that Braid made; move it away", .0.display())]
    Occupied(PathBuf),
    #[error("{} is not the ordinary file or folder that git keeps there; remove it", .0.display())]
    Tampered(PathBuf),
    #[error("{path} has {bytes} bytes, and the limit is {limit}; shorten it on the default branch")]
    GuideTooLarge { path: String, bytes: u64, limit: u64 },
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
}

impl Error {
    /// The cause and the remedy, with no local path, secret or output of git.
    pub fn public(&self) -> String {
        let cause = match self {
            Self::MissingCommit(_) | Self::GuideTooLarge { .. } => return self.to_string(),
            Self::NoGit(_) => "git could not be started",
            Self::Git { .. } => "a git command failed",
            Self::Fetch { .. } => "the repository could not be fetched",
            Self::Token(_) => "GitHub gave no token for git",
            Self::BadName(_) => "git does not accept the branch's name",
            Self::UnfitSource { .. } => "the source folder is not a full clone of this repository",
            Self::Occupied(_) => "the worktree's folder holds other files",
            Self::Tampered(_) => "the worktree's git folder is damaged",
            Self::Io { .. } => "the worktree's files could not be read or written",
        };
        format!("{cause}; the operator will find the details in Braid's log")
    }
}

/// Names the file that an I/O error is about.
pub(super) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io {
            path: path.to_owned(),
            cause,
        })
    }
}
