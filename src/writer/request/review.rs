//! `pr review`. GitHub refuses a whole review for one line outside the diff, and does not say which, so Braid checks.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::{BadRequest, Byline};
use crate::context::marker::{self, Marker};
use crate::context::render::thread_digest;
use crate::context::visible;
use crate::model::diff::{self, ChangedFile};
use crate::model::ids::Digest;
use crate::model::snapshot::{Item, Pull, Side, Thread};
use crate::model::write::{LineComment, NewReview, Verdict, Write};

const MAX_COMMENTS: usize = 100;
/// A refusal names at most this many files, or ranges of lines.
const MAX_NAMED: usize = 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub verdict: Verdict,
    pub body: String,
    pub comments: Vec<LineComment>,
}

impl Review {
    /// Refuses the review if GitHub would not take one of its comments, and names every such comment.
    pub fn check_lines(&self, files: &[ChangedFile]) -> Result<(), BadRequest> {
        if self.comments.len() > MAX_COMMENTS {
            return Err(BadRequest(format!(
                "a review takes at most {MAX_COMMENTS} comments: keep those that matter"
            )));
        }
        self.check_each(|comment| fault(comment, files))
    }

    /// Refuses a comment on lines where a person has resolved an agent's finding, unless they have changed since.
    pub fn check_not_dismissed(
        &self,
        pull: &Pull,
        resolved_by_agents: &BTreeSet<Digest>,
    ) -> Result<(), BadRequest> {
        let is_dismissed = |thread: &&Thread| {
            let is_finding = thread
                .comments
                .first()
                .is_some_and(|first| marker::is_an_agents(&first.text.body));
            let is_by_bot = thread
                .resolved_by
                .as_ref()
                .is_some_and(|account| account.is_bot());
            is_finding
                && thread.resolved
                && !is_by_bot
                && !resolved_by_agents.contains(&thread_digest(thread))
        };
        let dismissed: Vec<_> = pull.threads.iter().filter(is_dismissed).collect();
        self.check_each(|comment| {
            let is_settled = dismissed.iter().any(|thread| overlaps(comment, thread));
            is_settled.then(|| {
                "a person resolved a finding on these lines, so it stays dismissed: leave it out".into()
            })
        })
    }

    pub(super) fn resolve(self, item: &Item, byline: &Byline, marker: &Marker) -> Result<Write, BadRequest> {
        let pull = item.pull.as_ref();
        let pull = pull.ok_or_else(|| BadRequest(format!("#{} is no pull request", item.number)))?;
        let mut comments = self.comments;
        for (index, comment) in comments.iter_mut().enumerate() {
            comment.body = byline.sign(&marker.for_line_comment(index), &comment.body)?;
            comment.start_line.take_if(|start| *start == comment.line);
        }
        Ok(Write::Review(NewReview {
            commit: pull.head.commit.clone(),
            verdict: self.verdict,
            body: byline.sign(marker, &self.body)?,
            comments,
        }))
    }

    fn check_each(&self, fault: impl Fn(&LineComment) -> Option<String>) -> Result<(), BadRequest> {
        let mut faults = Vec::new();
        for (number, comment) in (1..).zip(&self.comments) {
            let place = format!("`{}` {}", visible::line(&comment.path), describe(&range(comment)));
            faults.extend(fault(comment).map(|why| format!("comment {number}, on {place}: {why}")));
        }
        if faults.is_empty() {
            return Ok(());
        }
        Err(BadRequest(format!(
            "nothing was published. Mend {}",
            faults.join("; and ")
        )))
    }
}

fn fault(comment: &LineComment, files: &[ChangedFile]) -> Option<String> {
    let wanted = range(comment);
    if comment.body.trim().is_empty() {
        return Some("its body is empty".into());
    }
    if wanted.is_empty() || comment.start_side.is_some_and(|side| side != comment.side) {
        return Some("`start_line` must come before `line`, on the same side".into());
    }
    let Some(file) = files.iter().find(|file| file.path == comment.path) else {
        let paths = files
            .iter()
            .map(|file| format!("`{}`", visible::line(&file.path)));
        return Some(format!("the pull request changes only {}", list(paths)));
    };
    let hunks = hunks(file, comment.side);
    if hunks
        .iter()
        .any(|hunk| hunk.contains(wanted.start()) && hunk.contains(wanted.end()))
    {
        return None;
    }
    let side = comment.side;
    Some(match hunks.as_slice() {
        [] => format!("the diff has no lines of it on the {side} side, so say it in the summary"),
        _ => format!(
            "on the {side} side, a comment must lie within one of {}",
            list(hunks.iter().map(describe))
        ),
    })
}

/// The lines that each hunk has on one side.
fn hunks(file: &ChangedFile, side: Side) -> Vec<RangeInclusive<u32>> {
    let lines = diff::lines(file.patch.as_deref().unwrap_or_default());
    let range = |hunk: &[diff::Line]| {
        let numbers = hunk.iter().filter_map(|line| line.number(side));
        Some(numbers.clone().min()?..=numbers.max()?)
    };
    lines
        .chunk_by(|a, b| a.hunk == b.hunk)
        .filter_map(range)
        .collect()
}

fn overlaps(comment: &LineComment, thread: &Thread) -> bool {
    let Some(lines) = thread.lines.as_ref().filter(|lines| lines.side == comment.side) else {
        return false;
    };
    let Some(last) = lines.last_now else { return false };
    let first = last.saturating_sub(lines.last - lines.first);
    thread.path == comment.path && *range(comment).start() <= last && first <= comment.line
}

fn range(comment: &LineComment) -> RangeInclusive<u32> {
    comment.start_line.unwrap_or(comment.line)..=comment.line
}

fn describe(lines: &RangeInclusive<u32>) -> String {
    match (lines.start(), lines.end()) {
        (first, last) if first == last => format!("line {last}"),
        (first, last) => format!("lines {first}-{last}"),
    }
}

fn list(all: impl ExactSizeIterator<Item = String>) -> String {
    let more = (all.len() > MAX_NAMED).then(|| "and more".to_owned());
    Vec::from_iter(all.take(MAX_NAMED).chain(more)).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_must_lie_within_one_hunk_of_its_side() {
        let file = |path: &str, patch: &str| ChangedFile {
            path: path.into(),
            old_path: Some(path.into()),
            is_removed: false,
            patch: Some(patch.into()),
        };
        let files = [
            file(
                "a.rs",
                "@@ -1,2 +1,3 @@\n one\n+two\n three\n@@ -9,2 +10,1 @@\n nine\n-ten",
            ),
            file("new.rs", "@@ -0,0 +1 @@\n+only"),
        ];
        let table = [
            ("a.rs", None, 3, Side::Right, None),
            ("a.rs", Some(1), 3, Side::Right, None),
            ("a.rs", Some(9), 10, Side::Left, None),
            ("a.rs", None, 4, Side::Right, Some("one of lines 1-3, line 10")),
            (
                "a.rs",
                Some(3),
                10,
                Side::Right,
                Some("one of lines 1-3, line 10"),
            ),
            ("a.rs", None, 3, Side::Left, Some("one of lines 1-2, lines 9-10")),
            ("a.rs", Some(3), 2, Side::Right, Some("must come before")),
            (
                "new.rs",
                None,
                1,
                Side::Left,
                Some("no lines of it on the LEFT side"),
            ),
            (
                "b.rs",
                None,
                1,
                Side::Right,
                Some("changes only `a.rs`, `new.rs`"),
            ),
        ];
        for (path, start_line, line, side, expected) in table {
            let comment = LineComment {
                path: path.into(),
                line,
                start_line,
                side,
                start_side: None,
                body: "Why?".into(),
            };
            match (fault(&comment, &files), expected) {
                (Some(fault), Some(words)) => assert!(fault.contains(words), "{fault}"),
                (fault, expected) => assert_eq!(fault.as_deref(), expected, "{comment:?}"),
            }
        }
    }
}
