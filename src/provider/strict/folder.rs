//! A strict session's private folder. All that its program keeps is there, so removing it forgets the session.
//!
//! ```text
//! providers/sandboxes/NAME/
//!     program/    stands in for `~/.codex` and its like
//!     history/    for a program that is told where to keep its history
//!     opened      says that a session uses this folder
//! ```

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::failed;
use crate::agent_session::{ProviderError, ProviderSessionId};
use crate::home::remove_all;
use crate::model::ids::random_hex;
use crate::provider::Host;

const SANDBOXES: &str = "sandboxes";
const OPENED: &str = "opened";
const ID_PREFIX: &str = "strict:";

/// Dropping it removes the folder, unless a session has opened there.
pub struct PrivateFolder {
    name: String,
    path: PathBuf,
}

/// A strict session's id is stored as `strict:FOLDER:ID`.
pub struct StrictId<'a> {
    folder: &'a str,
    /// The program's own id for the session.
    pub of_program: &'a str,
}

impl<'a> StrictId<'a> {
    pub fn parse(id: &'a ProviderSessionId) -> Option<Self> {
        let (folder, of_program) = id.0.strip_prefix(ID_PREFIX)?.split_once(':')?;
        let is_a_name = !folder.is_empty() && folder.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_a_name.then_some(Self { folder, of_program })
    }
}

impl PrivateFolder {
    pub fn create(host: &Host) -> io::Result<Self> {
        let folder = Self::named(host, &random_hex());
        fs::create_dir_all(folder.program())?;
        fs::create_dir_all(folder.history())?;
        Ok(folder)
    }

    pub fn reopen(host: &Host, id: &StrictId) -> Result<Self, ProviderError> {
        let folder = Self::named(host, id.folder);
        if !folder.path.join(OPENED).exists() {
            return Err(ProviderError::Failed("the session's history is gone".to_owned()));
        }
        Ok(folder)
    }

    fn named(host: &Host, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            path: host.dir().join(SANDBOXES).join(name),
        }
    }

    pub fn program(&self) -> PathBuf {
        self.path.join("program")
    }

    pub fn history(&self) -> PathBuf {
        self.path.join("history")
    }

    /// Keeps the folder from now on, and returns the id by which it is found again.
    pub fn keep_for(&self, session: &ProviderSessionId) -> io::Result<ProviderSessionId> {
        fs::write(self.path.join(OPENED), "")?;
        Ok(ProviderSessionId(format!(
            "{ID_PREFIX}{}:{}",
            self.name, session.0
        )))
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        remove_if_unused(&self.path);
    }
}

/// Whether [`delete_private_history`] is the way to delete this session's history. It needs no program.
pub fn has_private_history(session: &ProviderSessionId) -> bool {
    StrictId::parse(session).is_some()
}

pub async fn delete_private_history(host: &Host, session: &ProviderSessionId) -> Result<(), ProviderError> {
    let Some(id) = StrictId::parse(session) else {
        return Ok(());
    };
    let path = host.dir().join(SANDBOXES).join(id.folder);
    let what = format!("cannot delete {}", path.display());
    let removed = tokio::task::spawn_blocking(move || remove_all(&path)).await;
    removed
        .unwrap_or_else(|panic| Err(io::Error::other(panic)))
        .map_err(|error| failed(&what, error))
}

/// Deletes a session's history if it is in `host_folder`, where no program may be running.
pub fn delete_kept_history(host_folder: &Path, session: &ProviderSessionId) -> io::Result<()> {
    remove_all(&match StrictId::parse(session) {
        Some(id) => host_folder.join(SANDBOXES).join(id.folder),
        None => host_folder.join("sessions").join(format!("{}.jsonl", session.0)),
    })
}

/// Removes what a killed Braid left of programs that never had a session. None of them may be running.
pub fn remove_unused_folders(host_folder: &Path) {
    // There is no such folder until the first strict session.
    let Ok(entries) = fs::read_dir(host_folder.join(SANDBOXES)) else {
        return;
    };
    for entry in entries.flatten() {
        remove_if_unused(&entry.path());
    }
}

fn remove_if_unused(path: &Path) {
    if !path.join(OPENED).exists()
        && let Err(error) = remove_all(path)
    {
        tracing::debug!(%error, "an unused sandbox's folder stays until the next start");
    }
}
