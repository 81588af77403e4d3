//! Tells the agent's work from whatever else git reports as changed or unpushed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::{At, Result};
use super::files;
use super::layout::{Layout, Record};
use super::status::{Change, ChangeKind, Status};

/// What git keeps in its folder during each operation that can stop halfway.
const OPERATIONS: [(&str, &str); 7] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply/applying", "am"),
    ("rebase-apply", "rebase"),
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_START", "bisect"),
];

/// The changes that git reports, sorted by who is behind them.
#[derive(Default)]
pub(super) struct Changes {
    /// The agent's, or a person's.
    pub work: Vec<Change>,
    /// Files that are still exactly as the checkout or the set-up hook left them.
    pub incidental: Vec<PathBuf>,
    /// Whether a filled submodule is at another commit than the worktree names.
    pub has_stale_submodule: bool,
}

/// Enough about a file to notice that it has been written again.
#[derive(PartialEq, Serialize, Deserialize)]
enum Stamp {
    Missing,
    File {
        bytes: u64,
        mode: u32,
        modified: (i64, i64),
    },
}

/// The files that the set-up hook has changed, by path.
type SetUpFiles = BTreeMap<String, Stamp>;

impl Changes {
    pub async fn sort(layout: &Layout, status: &Status) -> Result<Self> {
        let mut changes = Self::default();
        let set_up_files: SetUpFiles = files::read_json(&layout.set_up_files())?.unwrap_or_default();
        for change in &status.changes {
            if change.kind == ChangeKind::Submodule {
                changes.has_stale_submodule = true;
            } else if is_as_set_up_left_it(layout, &set_up_files, change)? {
                changes.incidental.push(change.path.clone());
            } else {
                changes.work.push(change.clone());
            }
        }
        let untouched = still_as_checked_out(layout, &changes.work).await?;
        changes
            .work
            .retain(|change| untouched.binary_search(&change.path).is_err());
        changes.incidental.extend(untouched);
        Ok(changes)
    }
}

/// Notes that these files, as they are now, are the set-up hook's doing.
pub(super) fn record_set_up_files<'a>(layout: &Layout, paths: impl Iterator<Item = &'a Path>) -> Result<()> {
    let mut set_up_files: SetUpFiles = files::read_json(&layout.set_up_files())?.unwrap_or_default();
    for path in paths {
        // A folder is listed only if it is a repository, and its stamp would not show a change inside it.
        if !layout.tree.join(path).is_dir() {
            set_up_files.insert(
                path.to_string_lossy().into_owned(),
                stamp(&layout.tree.join(path))?,
            );
        }
    }
    files::replace_json(&layout.set_up_files(), &set_up_files)
}

fn is_as_set_up_left_it(layout: &Layout, set_up_files: &SetUpFiles, change: &Change) -> Result<bool> {
    if change.kind == ChangeKind::Staged {
        return Ok(false);
    }
    match set_up_files.get(change.path.to_string_lossy().as_ref()) {
        Some(recorded) => Ok(*recorded == stamp(&layout.tree.join(&change.path))?),
        None => Ok(false),
    }
}

fn stamp(path: &Path) -> Result<Stamp> {
    let Some(about) = files::metadata(path)? else {
        return Ok(Stamp::Missing);
    };
    let modified = (about.mtime(), about.mtime_nsec());
    Ok(Stamp::File {
        bytes: about.len(),
        mode: about.mode(),
        modified,
    })
}

/// Those of the changed files that a new checkout would write in just the same way, in order.
///
/// A file that was committed against its own attributes is "modified" in every clone: `gradlew.bat` stored with
/// CRLF under `text eol=crlf`, for example, or a large file that was committed without Git LFS.
async fn still_as_checked_out(layout: &Layout, changes: &[Change]) -> Result<Vec<PathBuf>> {
    let edited = changes.iter().filter(|change| change.kind == ChangeKind::Content);
    let paths: Vec<_> = edited.map(|change| &change.path).collect();
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let copies = layout.new_scratch_folder().await;
    let prefix = format!("--prefix={}/", copies.display());
    let names: Vec<_> = paths.iter().map(|path| path.as_os_str().as_bytes()).collect();
    layout
        .git()
        .input(names.join(&0))
        .run(&["checkout-index", &prefix, "-z", "--stdin"])
        .await?;

    let mut untouched = Vec::new();
    for path in paths {
        if have_same_content(&layout.tree.join(path), &copies.join(path))? {
            untouched.push(path.clone());
        }
    }
    files::sweep(&copies).await;
    untouched.sort();
    Ok(untouched)
}

fn have_same_content(one: &Path, other: &Path) -> Result<bool> {
    let size = |path: &Path| fs::metadata(path).map(|about| about.len()).at(path);
    if size(one)? != size(other)? {
        return Ok(false);
    }
    Ok(fs::read(one).at(one)? == fs::read(other).at(other)?)
}

/// The git command that has stopped halfway, if one has.
pub(super) fn unfinished_operation(layout: &Layout) -> Option<&'static str> {
    let found = OPERATIONS
        .iter()
        .find(|(file, _)| layout.git_dir.join(file).exists());
    found.map(|(_, command)| *command)
}

/// Counts the commits that `revisions` reach and that GitHub has never had.
///
/// A commit that was once on the followed branch counts as pushed, even if a force-push has dropped it or the branch
/// is gone. The tracking ref's log knows those that the agent pushed, and the record those that Braid brought.
pub(super) async fn unpushed_commits(layout: &Layout, record: &Record, revisions: &[&str]) -> Result<u32> {
    let log = [
        "rev-list",
        "--ignore-missing",
        "--walk-reflogs",
        &record.tracking_ref,
        "--",
    ];
    let once_tracked = layout.git().run(&log).await?;
    let pushed = once_tracked
        .lines()
        .chain(record.bound.iter().map(|commit| commit.0.as_str()));
    let exclusions: String = pushed.map(|commit| format!("^{commit}\n")).collect();

    let count = ["rev-list", "--count", "--ignore-missing", "--stdin"];
    let on_github = ["--not", "--remotes", "--alternate-refs", "--"];
    layout
        .git()
        .input(exclusions)
        .count(&[&count, revisions, &on_github].concat())
        .await
}

/// What `git status` does not look into.
#[derive(Default)]
pub(super) struct Unwatched {
    /// Files whose changes git has been told to overlook, as by `update-index --assume-unchanged`.
    pub overlooked_files: Vec<PathBuf>,
    pub has_filled_submodule: bool,
}

pub(super) async fn unwatched(layout: &Layout) -> Result<Unwatched> {
    let index = layout
        .git()
        .run_for_bytes(&["ls-files", "--stage", "-v", "-z"])
        .await?;
    let mut unwatched = Unwatched::default();
    // An entry reads `TAG MODE ID STAGE<tab>NAME`, and the tag of an ordinary one is `H`.
    for entry in index.split(|byte| *byte == 0) {
        let Some(tab) = entry.iter().position(|byte| *byte == b'\t') else {
            continue;
        };
        let name = Path::new(OsStr::from_bytes(&entry[tab + 1..]));
        let path = layout.tree.join(name);
        if !entry.starts_with(b"H ") && path.exists() {
            unwatched.overlooked_files.push(name.to_owned());
        }
        if entry.starts_with(b"H 160000 ") && !files::is_vacant(&path)? {
            unwatched.has_filled_submodule = true;
        }
    }
    Ok(unwatched)
}
