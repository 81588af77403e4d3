//! Where a worktree's files are, and how Braid runs git there without trusting them.
//!
//! ```text
//! pr-13/default-g1/          the agent's files; `.git` points to the folder `git` below
//! pr-13/.default-g1.braid/   Braid's: the record, and the configuration that Braid's git reads
//!     git/                   the agent's index, refs and objects
//!     cache/                 what its package managers download, in the strict sandbox
//! ```

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::binding::Binding;
use super::error::{At, Error, Result};
use super::files;
use super::git::{Git, quote};
use super::position::Move;
use super::status::{self, Status};
use crate::model::ids::{CommitId, random_hex};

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
    /// A move that has begun: from where, and to where.
    pub advancing: Option<(CommitId, CommitId)>,
    #[serde(default)]
    pub last_move: Option<Move>,
}

impl Record {
    pub fn new(branch: String, binding: &Binding) -> Self {
        let bound = vec![binding.commit().clone()];
        Self {
            branch,
            tracking_ref: binding.tracking_ref(),
            bound,
            advancing: None,
            last_move: None,
        }
    }

    /// Returns whether that changed the record.
    pub fn bind(&mut self, tracking_ref: String, commit: &CommitId) -> bool {
        if self.tracking_ref == tracking_ref && self.bound.last() == Some(commit) {
            return false;
        }
        self.tracking_ref = tracking_ref;
        self.bound.retain(|earlier| earlier != commit);
        self.bound.push(commit.clone());
        true
    }
}

impl Layout {
    pub fn of(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).at(path)?;
        let folder = files::unless_missing(files::parent(&path).canonicalize()).at(&path)?;
        let tree = folder
            .zip(path.file_name())
            .map_or(path.clone(), |(folder, name)| folder.join(name));
        let control = files::beside(&tree, "braid");
        Ok(Self {
            git_dir: control.join("git"),
            control,
            tree,
        })
    }

    pub fn set_up(&self) -> PathBuf {
        self.control.join("set-up")
    }

    pub fn set_up_files(&self) -> PathBuf {
        self.control.join("set-up-files.json")
    }

    /// A path with nothing at it. Its name is new because the git of a killed Braid may still write to the last one.
    pub async fn new_scratch_folder(&self) -> PathBuf {
        let scratch = self.control.join("scratch");
        files::sweep(&scratch).await;
        scratch.join(random_hex())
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
        files::read_json(&self.record_file())
    }

    pub fn save(&self, record: &Record) -> Result<()> {
        files::replace_json(&self.record_file(), record)
    }

    /// Makes an empty repository that borrows `objects`.
    pub async fn init(&self, objects: &Path) -> Result<()> {
        fs::create_dir_all(&self.git_dir).at(&self.git_dir)?;
        Git::at(&self.git_dir)
            .run(&["init", "--quiet", "--bare", "--template="])
            .await?;

        // Git has noted there what the file system can do.
        let path = self.git_dir.join("config");
        let probed = fs::read_to_string(&path)
            .at(&path)?
            .replace("bare = true", "bare = false");
        let binding = quote(&self.binding_config().to_string_lossy());
        let config = format!("{probed}\tlogAllRefUpdates = true\n[include]\n\tpath = {binding}\n");
        files::create(&path, &config)?;
        files::create(&self.control.join("config"), &config)?;

        files::create(
            &self.git_dir.join("objects/info/alternates"),
            format!("{}\n", objects.display()),
        )?;
        files::create(&self.git_dir.join("info/exclude"), format!("{NOTES}/\n"))?;
        // These change nothing. They exist because a sandbox can protect only what exists.
        files::create(&self.git_dir.join("commondir"), ".\n")?;
        files::create(&self.git_dir.join("config.worktree"), "")?;
        for folder in [
            self.git_dir.join("hooks"),
            self.git_dir.join("logs"),
            self.control.join("info"),
        ] {
            fs::create_dir_all(&folder).at(&folder)?;
        }
        SHARED
            .iter()
            .try_for_each(|name| symlink(self.git_dir.join(name), self.control.join(name)).at(&self.control))
    }

    /// Git with the agent's `HEAD`, index, refs and objects, but with Braid's configuration: no hook, filter or
    /// other program that the agent has named can run. The worktree's `.git` file is not consulted.
    pub fn git(&self) -> Git {
        self.git_in(if self.tree.is_dir() {
            &self.tree
        } else {
            &self.control
        })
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
        let mut entries = files::entries(&self.git_dir)?;
        entries.extend(files::descendants(&self.git_dir.join("refs"))?);
        entries.extend(files::descendants(&self.git_dir.join("logs"))?);
        // Git's own file watcher listens on a socket there, and hook managers link their folder in.
        let harmless = [
            self.git_dir.join("fsmonitor--daemon.ipc"),
            self.git_dir.join("hooks"),
        ];
        for entry in entries {
            let path = entry.path();
            let kind = entry.file_type().at(&path)?;
            if kind.is_dir() {
                continue;
            }
            if files::is_lock(&path) {
                files::remove_file(&path)?;
            } else if !kind.is_file() && !harmless.contains(&path) {
                return Err(Error::Tampered(path));
            }
        }
        Ok(())
    }

    pub async fn status(&self) -> Result<Status> {
        Ok(Status::parse(
            &self.git().run_for_bytes(&status::ARGUMENTS).await?,
        ))
    }
}
