//! Removes what an agent's commands may have written to.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Removes whatever is at `path`, following no link. No agent's process may still be at work there.
pub fn remove_all(path: &Path) -> io::Result<()> {
    let remove_once = || match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    };
    match remove_once() {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            unlock(path)?;
            remove_once()
        }
        outcome => outcome,
    }
}

/// A command may have taken its owner's rights from a folder.
fn unlock(path: &Path) -> io::Result<()> {
    let mut pending = vec![path.to_owned()];
    while let Some(path) = pending.pop() {
        if fs::symlink_metadata(&path)?.is_dir() {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o700))?;
            for entry in fs::read_dir(&path)? {
                pending.push(entry?.path());
            }
        }
    }
    Ok(())
}
