//! A review thread, and the lines that it is about.

use serde::Deserialize;

use super::{Actor, All, Comment, account};
use crate::model::diff;
use crate::model::ids::{CommentId, NodeId};
use crate::model::snapshot::{self as model, Lines, Side};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Thread {
    id: NodeId,
    path: String,
    subject_type: String,
    line: Option<u32>,
    original_line: Option<u32>,
    original_start_line: Option<u32>,
    diff_side: Side,
    start_diff_side: Option<Side>,
    is_outdated: bool,
    is_resolved: bool,
    resolved_by: Option<Actor>,
    replies: All<Comment>,
}

impl Thread {
    pub fn translate(self) -> serde_json::Result<model::Thread> {
        let lines = self.lines();
        let submitted = self.replies.nodes.into_iter().filter(Comment::is_submitted);
        let comments = submitted.map(|comment| {
            let submitted_at = comment
                .pull_request_review
                .as_ref()
                .and_then(|review| review.submitted_at);
            comment.translate(CommentId::Inline, submitted_at)
        });
        Ok(model::Thread {
            node: self.id,
            path: self.path,
            lines,
            resolved: self.is_resolved,
            resolved_by: account(self.resolved_by),
            comments: comments.collect::<Result<_, _>>()?,
        })
    }

    fn lines(&self) -> Option<Lines> {
        if self.subject_type == "FILE" {
            return None;
        }
        let (last, side) = (self.original_line?, self.diff_side);
        let opening = self.replies.nodes.first()?;
        let hunk = diff::lines(&opening.diff_hunk);
        let first = self.first_line(&hunk).unwrap_or(last).min(last);
        let is_meant = |line: &&diff::Line| {
            line.number(side)
                .is_some_and(|number| (first..=last).contains(&number))
        };
        Some(Lines {
            first,
            last,
            side,
            commit: opening.original_commit.as_ref().map(|commit| commit.oid.clone()),
            code: hunk
                .iter()
                .filter(is_meant)
                .map(|line| line.text.to_owned())
                .collect(),
            last_now: if self.is_outdated { None } else { self.line },
        })
    }

    /// A range can start on a removed line and end on an added one. Its start is then numbered on the other side, and
    /// what counts is the first line from there that is on the side of its end.
    fn first_line(&self, hunk: &[diff::Line]) -> Option<u32> {
        let start = self.original_start_line?;
        let start_side = self.start_diff_side.unwrap_or(self.diff_side);
        if start_side == self.diff_side {
            return Some(start);
        }
        let mut from_start = hunk
            .iter()
            .skip_while(|line| line.number(start_side) != Some(start));
        from_start.find_map(|line| line.number(self.diff_side))
    }
}
