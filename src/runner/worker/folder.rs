//! A worker's own files, which only one worker has at a time.
//!
//! ```text
//! LABEL/source/             the clone, which all of the repository's workers on this machine share
//! LABEL/worktrees/
//! LABEL/workers/DIGEST/     for one worktree: the lock, the last session's number, and all that it left
//! ```

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::config::POD_ROOT;
use crate::home::remove_all;
use crate::model::ids::{Digest, SessionId};
use crate::model::place::Place;

const LOCK_RETRY: Duration = Duration::from_millis(20);

pub struct Folder {
    pub path: PathBuf,
    is_in_pod: bool,
    _lock: File,
}

impl Folder {
    /// Waits for the worker that has it to end.
    pub async fn take(place: &Place, is_in_pod: bool) -> Result<Self> {
        let name = Digest::of(place.path.as_os_str().as_encoded_bytes()).to_string();
        let path = place.source.with_file_name("workers").join(&name[..12]);
        let _lock = lock(&path.join("lock")).await?;
        if is_in_pod {
            fs::create_dir_all(pod_home())?;
        }
        Ok(Self {
            path,
            is_in_pod,
            _lock,
        })
    }

    /// A new session finds nothing of the one before, whether or not Braid has had the chance to delete it.
    pub fn begin_session(&self, session: SessionId) -> io::Result<()> {
        if self
            .last_session()?
            .is_some_and(|last| last != session.to_string())
        {
            self.empty()?;
        }
        fs::write(self.path.join("session"), session.to_string())
    }

    pub fn forget_session(&self, session: SessionId) -> io::Result<()> {
        if self.last_session()? == Some(session.to_string()) {
            self.empty()?;
            fs::remove_file(self.path.join("session"))?;
        }
        Ok(())
    }

    fn last_session(&self) -> io::Result<Option<String>> {
        match fs::read_to_string(self.path.join("session")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some),
        }
    }

    fn empty(&self) -> io::Result<()> {
        let kept_by_programs = [
            "state/providers/sessions",
            "state/providers/sandboxes",
            "state/attachments",
        ];
        let mut folders = kept_by_programs.map(|name| self.path.join(name)).to_vec();
        if self.is_in_pod {
            folders.push(pod_home());
        }
        for folder in folders {
            remove_all(&folder)?;
            fs::create_dir_all(folder)?;
        }
        Ok(())
    }
}

pub fn pod_home() -> PathBuf {
    Path::new(POD_ROOT).join("home")
}

/// It is released when the file is dropped, or its process dies.
pub async fn lock(path: &Path) -> Result<File> {
    loop {
        path.parent().map(crate::home::create_folder).transpose()?;
        let file = File::create(path).with_context(|| format!("cannot create {}", path.display()))?;
        match file.try_lock() {
            // Its last holder may have removed it since it was opened.
            Ok(())
                if fs::metadata(path)
                    .is_ok_and(|found| file.metadata().is_ok_and(|ours| ours.ino() == found.ino())) =>
            {
                return Ok(file);
            }
            Ok(()) | Err(fs::TryLockError::WouldBlock) => tokio::time::sleep(LOCK_RETRY).await,
            Err(fs::TryLockError::Error(error)) => {
                return Err(error).with_context(|| format!("cannot lock {}", path.display()));
            }
        }
    }
}
