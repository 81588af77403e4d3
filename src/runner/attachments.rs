//! The folder in which a session finds what people have attached. Its agent can read it, and only Braid writes it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tokio::fs;

use crate::config::Config;
use crate::model::ids::SessionId;

pub struct Folder(PathBuf);

impl Folder {
    pub fn of(config: &Config, session: SessionId) -> Self {
        Self(config.attachments_dir().join(session.to_string()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// It must exist before the session opens, because a sandbox mounts it then.
    pub async fn create(&self) -> io::Result<()> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.0)
            .await
    }

    /// `relative` is a file in a folder of its own. Once the session's folder is deleted, this fails.
    pub async fn save(&self, relative: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
        let path = self.0.join(relative);
        let parent = path.parent().ok_or(ErrorKind::InvalidInput)?;
        ignoring(ErrorKind::AlreadyExists, fs::create_dir(parent).await)?;
        fs::write(&path, bytes).await?;
        Ok(path)
    }

    pub async fn delete(&self) -> io::Result<()> {
        ignoring(ErrorKind::NotFound, fs::remove_dir_all(&self.0).await)
    }
}

fn ignoring(harmless: ErrorKind, result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == harmless => Ok(()),
        result => result,
    }
}
