//! Moves a worktree to the commit that GitHub has, if that can lose nothing, and finds out how it stands.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::binding::hex;
use super::error::Result;
use super::files;
use super::layout::{Layout, Record};
use super::position::{Divergence, Move, MoveKind, Position};
use super::refs::{self, Refs};
use super::work::{self, Changes};
use crate::model::ids::CommitId;
use crate::model::time::Time;

/// `previous_turn_end` decides what is news to the agent. It is `None` before the first turn.
pub(super) async fn follow(
    layout: &Layout,
    record: &mut Record,
    commit: &CommitId,
    previous_turn_end: Option<Time>,
) -> Result<Position> {
    finish_interrupted_move(layout, record).await?;
    let status = layout.status().await?;
    let changes = Changes::sort(layout, &status).await?;
    let is_on_branch = status.branch.as_ref() == Some(&record.branch);
    let mut position = Position {
        branch: record.branch.clone(),
        upstream: record.tracking_ref.trim_start_matches("refs/remotes/").to_owned(),
        has_left_branch: !is_on_branch,
        unfinished_operation: work::unfinished_operation(layout),
        uncommitted_files: changes.work.len(),
        incidental_files: changes.incidental.len(),
        has_stale_submodule: changes.has_stale_submodule,
        has_stash: layout.git_dir.join("logs/refs/stash").exists(),
        ..Position::default()
    };
    for change in &changes.work {
        if has_changed_since(&layout.tree.join(&change.path), previous_turn_end)? {
            position.changed_by_hand.push(change.path.clone());
        }
    }

    let is_in_place = is_on_branch && status.head.as_ref() == Some(commit);
    if let Some(head) = &status.head
        && !is_in_place
    {
        let divergence = divergence(layout, record, head, commit).await?;
        let holds_work = divergence.unpushed > 0 || !changes.work.is_empty() || position.is_mid_operation();
        if !holds_work {
            position.obstacles = obstacles(layout, head, commit, &changes).await?;
        }
        if holds_work || !position.obstacles.is_empty() {
            let head_has_moved = has_changed_since(&layout.git_dir.join("logs/HEAD"), previous_turn_end)?;
            position.was_committed_by_hand = divergence.unpushed > 0 && head_has_moved;
            position.divergence = divergence;
        } else {
            let kind = match divergence.ahead {
                _ if !is_on_branch => MoveKind::BackToBranch,
                0 => MoveKind::Forward,
                _ => MoveKind::Rewritten,
            };
            note_move(
                record,
                Move {
                    from: head.clone(),
                    kind,
                    at: Time::now(),
                },
                previous_turn_end,
            );
            move_to(layout, record, head, commit).await?;
            position.has_left_branch = false;
            position.has_stale_submodule |= work::unwatched(layout).await?.has_filled_submodule;
        }
    }
    position.moved = untold_move(record, previous_turn_end).cloned();
    Ok(position)
}

async fn divergence(
    layout: &Layout,
    record: &Record,
    head: &CommitId,
    commit: &CommitId,
) -> Result<Divergence> {
    let (head, commit) = (hex(head)?, hex(commit)?);
    let count = async |range: String| layout.git().count(&["rev-list", "--count", &range, "--"]).await;
    // A move also resets Braid's branch, so its commits count even while the agent is on another.
    let branch = format!("refs/heads/{}", record.branch);
    let tips = [head, &branch];
    let (ahead, behind, unpushed) = tokio::try_join!(
        count(format!("{commit}..{head}")),
        count(format!("{head}..{commit}")),
        work::unpushed_commits(layout, record, &tips),
    )?;
    Ok(Divergence {
        ahead,
        behind,
        unpushed,
    })
}

/// For a file that has been deleted, the nearest folder above it shows when.
fn has_changed_since(path: &Path, time: Option<Time>) -> Result<bool> {
    let Some(time) = time else { return Ok(false) };
    for place in path.ancestors() {
        if let Some(about) = files::metadata(place)? {
            let changed_at = Time(about.ctime() * 1000 + about.ctime_nsec() / 1_000_000);
            return Ok(changed_at > time);
        }
    }
    Ok(false)
}

/// A worktree may be prepared several times before a turn starts, so a move is remembered until one has run.
fn untold_move(record: &Record, previous_turn_end: Option<Time>) -> Option<&Move> {
    let previous_turn_end = previous_turn_end?;
    record
        .last_move
        .as_ref()
        .filter(|last| last.at >= previous_turn_end)
}

fn note_move(record: &mut Record, mut new: Move, previous_turn_end: Option<Time>) {
    if let Some(untold) = untold_move(record, previous_turn_end) {
        new.from = untold.from.clone();
        new.kind = new.kind.max(untold.kind);
    }
    record.last_move = Some(new);
}

/// The files that a move would overwrite, though `git status` does not list them: ignored and overlooked ones.
async fn obstacles(
    layout: &Layout,
    from: &CommitId,
    to: &CommitId,
    changes: &Changes,
) -> Result<Vec<PathBuf>> {
    let difference = [
        "diff-tree",
        "-r",
        "-z",
        "--name-status",
        "--no-renames",
        hex(from)?,
        hex(to)?,
    ];
    let listing = layout.git().run_for_bytes(&difference).await?;
    let fields: Vec<_> = listing.split(|byte| *byte == 0).collect();

    // The paths that the move creates or gives a new type, and those whose content it may replace.
    let mut created = Vec::new();
    let mut replaceable = BTreeSet::new();
    for entry in fields.chunks_exact(2) {
        let (letter, path) = (entry[0], Path::new(OsStr::from_bytes(entry[1])));
        if matches!(letter, b"A" | b"T") {
            created.push(path);
        }
        if letter != b"A" {
            replaceable.insert(layout.tree.join(path));
        }
    }
    let overlooked = work::unwatched(layout).await?.overlooked_files;
    let mut found: BTreeSet<_> = overlooked.iter().map(|path| layout.tree.join(path)).collect();
    found.retain(|path| replaceable.contains(path));

    replaceable.extend(changes.incidental.iter().map(|path| layout.tree.join(path)));
    for path in created {
        let in_the_way = files_in_the_way(&layout.tree, path)?;
        found.extend(in_the_way.into_iter().filter(|file| !replaceable.contains(file)));
    }
    Ok(found
        .iter()
        .filter_map(|path| path.strip_prefix(&layout.tree).ok())
        .map(Path::to_owned)
        .collect())
}

/// What must go before a file can be made at `path`: a file there or in a folder's place, or all that is inside.
fn files_in_the_way(tree: &Path, path: &Path) -> Result<Vec<PathBuf>> {
    let mut place = tree.to_owned();
    for name in path {
        place.push(name);
        match files::metadata(&place)? {
            None => return Ok(Vec::new()),
            Some(about) if about.is_dir() => {}
            Some(_) => return Ok(vec![place]),
        }
    }
    Ok(files::descendants(&place)?
        .iter()
        .map(|entry| entry.path())
        .collect())
}

async fn move_to(layout: &Layout, record: &mut Record, from: &CommitId, to: &CommitId) -> Result<()> {
    record.advancing = Some((from.clone(), to.clone()));
    layout.save(record)?;
    switch(layout, record, from, to).await?;
    record.advancing = None;
    layout.save(record)
}

/// No turn has run since the move was cut short, so whatever it finds half written is its own.
async fn finish_interrupted_move(layout: &Layout, record: &mut Record) -> Result<()> {
    let Some((from, to)) = record.advancing.take() else {
        return Ok(());
    };
    if layout.status().await?.head.as_ref() == Some(&from) {
        switch(layout, record, &from, &to).await?;
    }
    layout.save(record)
}

/// Writes only the files that differ between the two commits, and changes `HEAD` last.
async fn switch(layout: &Layout, record: &Record, from: &CommitId, to: &CommitId) -> Result<()> {
    let branch = format!("refs/heads/{}", record.branch);
    layout
        .git()
        .run(&["read-tree", "--reset", "-u", hex(from)?, hex(to)?])
        .await?;
    refs::set(layout, &Refs::from([(branch.clone(), to.clone())])).await?;
    layout.git().run(&["symbolic-ref", "HEAD", &branch]).await?;
    Ok(())
}
