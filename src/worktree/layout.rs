//! Where a worktree's files are, and how Braid runs git there without trusting them.
//!
//! ```text
//! pr-13/default-g1/          the agent's files; `.git` points to the folder `git` below
//! pr-13/.default-g1.braid/   Braid's: the record, and the configuration that Braid's git reads
//!     git/                   the agent's index, refs and objects
//! ```

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::{At, Error, Result};
use super::files;
use super::git::{Git, quote};
use crate::ids::CommitId;

/// The folder in which an agent keeps notes from one session to the next.
pub(super) const NOTES: &str = ".braid";

/// What Braid's git shares with the agent's. All of it is data, and none of it names a program.
const SHARED: [&str; 5] = ["objects", "refs", "logs", "packed-refs", "info/exclude"];

#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub tree: PathBuf,
    pub control: PathBuf,
    pub git_dir: PathBuf,
}

/// It exists from the moment that the repository is whole until its removal is decided.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub branch: String,
    pub tracking_ref: String,
    /// Every commit that the worktree was bound to, the latest last. GitHub has had them all.
    pub bound: Vec<CommitId>,
    /// Whether the local branch is known to contain the latest of them.
    pub caught_up: bool,
    /// A fast-forward that has begun: from where, and to where.
    pub advancing: Option<(CommitId, CommitId)>,
}

impl Layout {
    pub fn of(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).at(path)?;
        let folder = files::unless_missing(files::parent(&path).canonicalize()).at(&path)?;
        let tree = folder.zip(path.file_name()).map_or(path.clone(), |(folder, name)| folder.join(name));
        let control = files::beside(&tree, "braid");
        Ok(Self { git_dir: control.join("git"), control, tree })
    }

    pub fn set_up(&self) -> PathBuf {
        self.control.join("set-up")
    }

    /// Git LFS would otherwise write and delete with Braid's rights in a folder that is the agent's.
    pub fn lfs_storage(&self) -> PathBuf {
        self.control.join("lfs")
    }

    pub fn binding_config(&self) -> PathBuf {
        self.control.join("binding.config")
    }

    pub fn record_file(&self) -> PathBuf {
        self.control.join("record.json")
    }

    pub fn record(&self) -> Result<Option<Record>> {
        let path = self.record_file();
        files::read(&path)?.map(|json| serde_json::from_str(&json).map_err(Into::into).at(&path)).transpose()
    }

    pub fn save(&self, record: &Record) -> Result<()> {
        let path = self.record_file();
        files::replace(&path, serde_json::to_vec(record).map_err(Into::into).at(&path)?)
    }

    /// Makes an empty repository that borrows `objects`.
    pub async fn init(&self, objects: &Path) -> Result<()> {
        fs::create_dir_all(&self.git_dir).at(&self.git_dir)?;
        Git::at(&self.git_dir).run(&["init", "--quiet", "--bare", "--template="]).await?;

        // Git has noted there what the file system can do.
        let path = self.git_dir.join("config");
        let probed = fs::read_to_string(&path).at(&path)?.replace("bare = true", "bare = false");
        let binding = quote(&self.binding_config().to_string_lossy());
        let config = format!("{probed}\tlogAllRefUpdates = true\n[include]\n\tpath = {binding}\n");
        files::create(&path, &config)?;
        files::create(&self.control.join("config"), &config)?;

        files::create(&self.git_dir.join("objects/info/alternates"), format!("{}\n", objects.display()))?;
        files::create(&self.git_dir.join("info/exclude"), format!("{NOTES}/\n"))?;
        // These change nothing. They exist because a sandbox can protect only what exists.
        files::create(&self.git_dir.join("commondir"), ".\n")?;
        files::create(&self.git_dir.join("config.worktree"), "")?;
        for folder in [self.git_dir.join("hooks"), self.git_dir.join("logs"), self.control.join("info")] {
            fs::create_dir_all(&folder).at(&folder)?;
        }
        SHARED
            .iter()
            .try_for_each(|name| symlink(self.git_dir.join(name), self.control.join(name)).at(&self.control))
    }

    /// Git with the agent's `HEAD`, index, refs and objects, but with Braid's configuration: no hook, filter or
    /// other program that the agent has named can run. The worktree's `.git` file is not consulted.
    pub fn git(&self) -> Git {
        self.git_in(if self.tree.is_dir() { &self.tree } else { &self.control })
    }

    pub fn git_in(&self, tree: &Path) -> Git {
        Git::at(tree)
            .env("GIT_DIR", &self.git_dir)
            .env("GIT_COMMON_DIR", &self.control)
            .env("GIT_WORK_TREE", tree)
            .setting("lfs.storage", &self.lfs_storage().to_string_lossy())
    }

    /// Removes the locks of killed git processes. Refuses links and pipes, through which git would write
    /// elsewhere with Braid's rights, or wait for ever.
    pub fn tidy(&self) -> Result<()> {
        let tidy = |entries: Vec<fs::DirEntry>| {
            entries.into_iter().try_for_each(|entry| {
                let path = entry.path();
                match entry.file_type().at(&path)? {
                    kind if kind.is_dir() => Ok(()),
                    _ if files::is_lock(&path) => files::remove_file(&path),
                    kind if kind.is_file() => Ok(()),
                    // Git's own file watcher listens on a socket there, and hook managers link their folder in.
                    _ if path.ends_with("git/fsmonitor--daemon.ipc")
                        || path == self.git_dir.join("hooks") =>
                    {
                        Ok(())
                    }
                    _ => Err(Error::Tampered(path)),
                }
            })
        };
        tidy(files::entries(&self.git_dir)?)?;
        tidy(files::descendants(&self.git_dir.join("refs"))?)?;
        tidy(files::descendants(&self.git_dir.join("logs"))?)
    }

    pub async fn status(&self) -> Result<Status> {
        // Looking inside a submodule would run git under that submodule's configuration.
        let arguments =
            ["status", "--porcelain=v2", "--branch", "--untracked-files=normal", "--ignore-submodules=dirty"];
        let report = self.git().run(&arguments).await?;
        let header = |name: &str| report.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
        let (ahead, behind) = header("# branch.ab ").split_once(' ').unwrap_or_default();
        Ok(Status {
            head: CommitId(header("# branch.oid ").to_owned()),
            branch: header("# branch.head ").to_owned(),
            ahead: ahead != "+0",
            behind: behind != "-0",
            changed: report.lines().any(|line| !line.starts_with(['#', '?'])),
            untracked: report.lines().any(|line| line.starts_with('?')),
        })
    }
}

pub(super) struct Status {
    pub head: CommitId,
    pub branch: String,
    /// This and `behind` both hold for a branch with no upstream.
    pub ahead: bool,
    pub behind: bool,
    pub changed: bool,
    pub untracked: bool,
}
