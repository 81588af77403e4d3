//! File operations that can be repeated.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{At, Result};
use crate::home;

/// Writes a file whole or not at all, and durably.
pub(super) fn replace(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(parent(path))?;
        file.write_all(content.as_ref())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        fs::File::open(parent(path))?.sync_all()
    };
    write().at(path)
}

pub(super) fn replace_if_changed(path: &Path, content: &str) -> Result<()> {
    if read(path)?.as_deref() == Some(content) {
        return Ok(());
    }
    fs::create_dir_all(parent(path)).at(path)?;
    replace(path, content)
}

pub(super) fn replace_json(path: &Path, value: &impl Serialize) -> Result<()> {
    replace(path, serde_json::to_vec(value).map_err(io::Error::from).at(path)?)
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(json) = read(path)? else { return Ok(None) };
    serde_json::from_str(&json).map_err(io::Error::from).at(path)
}

/// About the path itself, even if it is a link. `None` if nothing is there.
pub(super) fn metadata(path: &Path) -> Result<Option<fs::Metadata>> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotADirectory => Ok(None),
        other => unless_missing(other).at(path),
    }
}

/// Makes a folder unless something has its name, and says whether a real folder is there now.
pub(super) fn ensure_folder(path: &Path) -> Result<bool> {
    match metadata(path)? {
        Some(about) => Ok(about.is_dir()),
        None => fs::create_dir(path).map(|()| true).at(path),
    }
}

/// Writes a file, and the folders above it.
pub(super) fn create(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(parent(path))
        .and_then(|()| fs::write(path, content))
        .at(path)
}

pub(super) fn read(path: &Path) -> Result<Option<String>> {
    unless_missing(fs::read_to_string(path)).at(path)
}

pub(super) fn remove_file(path: &Path) -> Result<()> {
    unless_missing(fs::remove_file(path)).map(drop).at(path)
}

pub(super) async fn remove_folder(path: &Path) -> Result<()> {
    let folder = path.to_owned();
    let removal = tokio::task::spawn_blocking(move || home::remove_all(&folder));
    removal.await.map_err(io::Error::other).flatten().at(path)
}

/// Removes leftovers that are in nobody's way. The git of a killed Braid may still be writing there.
pub(super) async fn sweep(path: &Path) {
    if let Err(error) = remove_folder(path).await {
        tracing::warn!(%error, "temporary files were left behind");
    }
}

/// Whether the folder is missing or empty, so that another can be renamed to it.
pub(super) fn is_vacant(path: &Path) -> Result<bool> {
    Ok(unless_missing(fs::read_dir(path))
        .at(path)?
        .is_none_or(|mut entries| entries.next().is_none()))
}

pub(super) fn entries(folder: &Path) -> Result<Vec<fs::DirEntry>> {
    let entries = unless_missing(fs::read_dir(folder)).at(folder)?;
    entries
        .into_iter()
        .flatten()
        .collect::<io::Result<_>>()
        .at(folder)
}

/// Everything but folders, at any depth. Links are not followed.
pub(super) fn descendants(folder: &Path) -> Result<Vec<fs::DirEntry>> {
    let (mut found, mut pending) = (Vec::new(), entries(folder)?);
    while let Some(entry) = pending.pop() {
        if entry.file_type().at(folder)?.is_dir() {
            pending.extend(entries(&entry.path())?);
        } else {
            found.push(entry);
        }
    }
    Ok(found)
}

pub(super) fn is_lock(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "lock")
}

/// A hidden neighbour: `a/b` and `c` give `a/.b.c`.
pub(super) fn beside(path: &Path, suffix: &str) -> PathBuf {
    path.with_file_name(format!(
        ".{}.{suffix}",
        path.file_name().unwrap_or_default().display()
    ))
}

pub(super) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub(super) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
