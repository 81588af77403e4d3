//! Where a review thread is, and the code that it is about.

use super::{code_block, inline};
use crate::context::visible;
use crate::model::snapshot::{Lines, Side, Thread};

/// Longer code is left out, since the agent has git.
const MAX_CODE_BYTES: usize = 8 << 10;

pub fn heading(thread: &Thread) -> String {
    let place = match &thread.lines {
        Some(lines) if lines.side == Side::Left => {
            format!(", {} of the base", range(lines.first, lines.last))
        }
        Some(lines) => format!(", {}", range(lines.first, lines.last)),
        None => String::new(),
    };
    let state = if thread.resolved { "resolved" } else { "unresolved" };
    format!("Thread on {}{place} ({state})", inline(&thread.path))
}

/// What follows the heading: the commit that the numbers refer to, what has become of the lines, and their text.
pub fn code(thread: &Thread) -> String {
    let Some(lines) = &thread.lines else {
        return String::new();
    };
    let then = match (&lines.commit, lines.side) {
        (Some(commit), Side::Right) => format!("In commit {}", commit.short()),
        (Some(commit), Side::Left) => format!("On the left side of the diff at commit {}", commit.short()),
        (None, _) => "In a commit that is gone".to_owned(),
    };
    let now = now(lines);
    let code = lines.code.join("\n");
    let is_whole = lines.code.len() as u64 == u64::from(lines.last - lines.first) + 1;
    if is_whole && code.len() <= MAX_CODE_BYTES {
        format!("{then}, {now}:\n\n{}", code_block("text", &visible::strip(&code)))
    } else {
        format!("{then}, {now}. Read the code with `git show`.\n\n")
    }
}

fn now(lines: &Lines) -> String {
    match lines.last_now {
        None => "and changed since".to_owned(),
        Some(last) if last == lines.last => "and still there".to_owned(),
        Some(last) => format!(
            "and now at {}",
            range(last.saturating_sub(lines.last - lines.first), last)
        ),
    }
}

fn range(first: u32, last: u32) -> String {
    if first == last {
        format!("line {last}")
    } else {
        format!("lines {first}-{last}")
    }
}
