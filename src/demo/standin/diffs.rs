//! What GitHub works out from a pull request's commits: its files, the place of each thread, and whether it conflicts.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::model::{Anchor, Pull};
use super::state::{Answer, State};
use crate::model::ids::ItemNumber;
use crate::model::snapshot::Side;

/// The old and the new lines of a hunk, each as a first line and a count.
type Ranges = [(u32, u32); 2];

impl State {
    /// The entries of `pulls/N/files`. A binary file, or one that is only renamed, has no `patch`.
    pub(super) fn files_json(&self, pull: &Pull) -> Answer<Vec<Value>> {
        let range = format!("{}...{}", pull.base_sha, pull.head_sha);
        let listing = self.git.run(&["diff", "--name-status", "-z", &range], "")?;
        let diff = format!("\n{}", self.diff(pull)?);
        let mut fields = listing.split('\0');
        let mut files = Vec::new();
        for section in diff.trim_end_matches('\n').split("\ndiff --git ").skip(1) {
            let status = match fields.next().and_then(|letters| letters.get(..1)) {
                Some("A") => "added",
                Some("D") => "removed",
                Some("R") => "renamed",
                _ => "modified",
            };
            let mut file = json!({ "status": status });
            if status == "renamed" {
                file["previous_filename"] = fields.next().into();
            }
            file["filename"] = fields.next().into();
            if let Some(at) = section.find("\n@@ ") {
                file["patch"] = section[at + 1..].into();
            }
            files.push(file);
        }
        Ok(files)
    }

    /// Ties lines to the pull request's present head. Outside the diff, which stories may comment on, there is no hunk.
    pub(super) fn anchor(
        &self,
        pull: &Pull,
        path: &str,
        lines: RangeInclusive<u32>,
        side: Side,
    ) -> Answer<Anchor> {
        let range = format!("{}...{}", pull.base_sha, pull.head_sha);
        let diff = self.git.run(&["diff", &range, "--", path], "")?;
        Ok(Anchor {
            start_line: Some(*lines.start()).filter(|start| start != lines.end()),
            side,
            commit: pull.head_sha.clone(),
            hunk: hunk_up_to(&diff, *lines.end(), side).unwrap_or_default(),
            moved_by: Some(0),
        })
    }

    /// After a push, a thread's lines have moved, or it is outdated because one of them changed.
    pub(super) fn follow_threads(&mut self, number: ItemNumber) -> Answer {
        let git = self.git.clone();
        let pull = self.pull_mut(number)?;
        for thread in &mut pull.threads {
            let anchor = &mut thread.anchor;
            if anchor.side == Side::Right {
                let diff = git.run(
                    &["diff", "-U0", &anchor.commit, &pull.head_sha, "--", &thread.path],
                    "",
                )?;
                anchor.moved_by = shift(&diff, anchor.start_line.unwrap_or(thread.line), thread.line);
            }
        }
        Ok(())
    }

    /// `None` until a query has asked, which is what makes GitHub find out.
    pub(super) fn is_mergeable(&self, pull: &Pull) -> Option<bool> {
        let base = self.branches.get(&pull.base)?;
        self.trial_merges
            .get(&(base.clone(), pull.head_sha.clone()))
            .copied()
    }

    pub(super) fn try_merging(&mut self, number: ItemNumber) {
        let Some(pull) = self.pull(number) else { return };
        let Some(base) = self.branches.get(&pull.base) else {
            return;
        };
        let holds_base = pull.commits.iter().any(|commit| commit.parents.contains(base));
        let trial = ["merge-tree", "--write-tree", base, &pull.head_sha];
        let is_clean = holds_base || self.git.run(&trial, "").is_ok();
        let pair = (base.clone(), pull.head_sha.clone());
        self.trial_merges.insert(pair, is_clean);
    }
}

fn ranges(line: &str) -> Option<Ranges> {
    let mut words = line.strip_prefix("@@ ")?.split(' ');
    let mut range = || {
        let word = words.next()?.get(1..)?;
        let (first, count) = word.split_once(',').unwrap_or((word, "1"));
        Some((first.parse().ok()?, count.parse().ok()?))
    };
    Some([range()?, range()?])
}

/// A comment's hunk runs from its header to the last line that the comment is on.
fn hunk_up_to(diff: &str, last: u32, side: Side) -> Option<String> {
    let (index, other_side) = match side {
        Side::Left => (0, '+'),
        Side::Right => (1, '-'),
    };
    let mut hunk = Vec::new();
    let mut next = None;
    for line in diff.split('\n') {
        if let Some(ranges) = ranges(line) {
            hunk = vec![line];
            next = Some(ranges[index].0);
        } else if let Some(number) = &mut next {
            hunk.push(line);
            if line.is_empty() || line.starts_with([other_side, '\\']) {
                continue;
            }
            if *number == last {
                return Some(hunk.join("\n"));
            }
            *number += 1;
        }
    }
    None
}

/// How far a diff without context moves these lines. `None` if it touches them.
fn shift(diff: &str, first: u32, last: u32) -> Option<i32> {
    let mut moved_by = 0;
    for [(start, removed), (_, added)] in diff.lines().filter_map(ranges) {
        // A hunk that removes nothing names the line that it follows.
        let start = start + u32::from(removed == 0);
        if start + removed <= first {
            moved_by += added.cast_signed() - removed.cast_signed();
        } else if start <= last {
            return None;
        }
    }
    Some(moved_by)
}
