//! Takes out of an agent's notes what it must forget. Links are never followed, and none of its processes runs.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use super::error::{At, Result};
use super::files;
use super::layout::{Layout, NOTES};
use crate::forgetting::{CleaningScope, Lost, WITHHELD};

/// Replaces each line that repeats something lost. What has it in its name, or is not text, is removed.
pub async fn clean(worktree: &Path, scope: CleaningScope, lost: Arc<Lost>) -> Result<()> {
    let notes = Layout::of(worktree)?.tree.join(NOTES);
    let cleaning = tokio::task::spawn_blocking(move || match scope {
        CleaningScope::SearchOnly => Ok(()),
        CleaningScope::Repetitions => walk(&notes, &|name| lost.is_in(name), &|file| clean_file(file, &lost)),
        CleaningScope::Everything => walk(&notes, &|_| true, &files::remove_file),
    });
    cleaning.await.map_err(io::Error::other).at(worktree)?
}

/// Removes the entries of `folder` whose names `must_go`, and visits the other files, at any depth.
fn walk(folder: &Path, must_go: &dyn Fn(&str) -> bool, visit: &dyn Fn(&Path) -> Result<()>) -> Result<()> {
    let Some(about) = files::metadata(folder)?.filter(fs::Metadata::is_dir) else {
        return Ok(());
    };
    open_to_owner(folder, &about, 0o700)?;
    for entry in files::entries(folder)? {
        let path = entry.path();
        let about = entry.metadata().at(&path)?;
        let is_going = must_go(&entry.file_name().to_string_lossy());
        if about.is_dir() && is_going {
            walk(&path, &|_| true, visit)?;
            fs::remove_dir(&path).at(&path)?;
        } else if about.is_dir() {
            walk(&path, must_go, visit)?;
        } else if is_going {
            files::remove_file(&path)?;
        } else if about.is_file() {
            open_to_owner(&path, &about, 0o400)?;
            visit(&path)?;
        }
    }
    Ok(())
}

fn open_to_owner(path: &Path, about: &fs::Metadata, needed: u32) -> Result<()> {
    let mode = about.permissions().mode();
    if mode & needed == needed {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(mode | needed)).at(path)
}

fn clean_file(file: &Path, lost: &Lost) -> Result<()> {
    let content = fs::read(file).at(file)?;
    // Without its zero bytes, UTF-16 reads as ASCII.
    let repeats = |line: &[u8]| lost.is_in(&String::from_utf8_lossy(line).replace('\0', ""));
    let mut cleaned = Vec::with_capacity(content.len());
    for line in content.split_inclusive(|byte| *byte == b'\n') {
        if repeats(line) {
            let line_end = line
                .iter()
                .rev()
                .take_while(|byte| b"\r\n".contains(byte))
                .count();
            cleaned.extend(WITHHELD.as_bytes());
            cleaned.extend(&line[line.len() - line_end..]);
        } else {
            cleaned.extend(line);
        }
    }
    if cleaned == content {
        return Ok(());
    }
    if content.contains(&0) {
        return files::remove_file(file);
    }
    let permissions = fs::metadata(file).at(file)?.permissions();
    files::replace(file, cleaned)?;
    fs::set_permissions(file, permissions).at(file)
}
