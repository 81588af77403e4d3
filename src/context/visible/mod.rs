//! What a reader on GitHub sees of a body, and whether it calls on Braid.
//!
//! Either the parser (`parse`) or a linear stand-in (`scan`) finds the body's [`Layout`]. The text is then
//! cut from the source, so that whatever is visible keeps its bytes.

mod cache;
mod characters;
mod guard;
mod html;
mod lines;
mod mention;
mod misread;
pub mod outline;
mod parse;
mod scan;

#[cfg(test)]
mod oracle;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use cache::Cache;
pub use characters::{line, strip};
pub use guard::silence_parser_panics;
pub use lines::without_ticks;
pub use mention::{addressees, names};

use super::command::Command;
use crate::model::part::normalise;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Visible {
    pub text: String,
    pub call: Option<Call>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    /// The handle stands in visible prose.
    Mention,
    Command(Command),
}

/// Reads a body. `handle` is a login, without its `@`.
///
/// An awkward body can keep the parser busy for a second or so: call this on a blocking thread.
pub fn read(body: &str, handle: &str) -> Visible {
    let source = normalise(body);
    if !needs_parser(&source, handle) {
        return Visible {
            text: characters::strip(&source).into_owned(),
            call: None,
        };
    }
    layout(&source).apply(&source, handle)
}

/// What a reader sees of a body, where no call on Braid is looked for.
pub fn text(body: &str) -> String {
    read(body, "braid").text
}

fn layout(source: &str) -> Layout {
    guard::parse(source).map_or_else(|| scan::layout(source), |root| parse::layout(source, &root))
}

/// What [`read`] gives for a body that the parser cannot take: it may hide more, and miss a mention.
pub fn read_without_parser(body: &str, handle: &str) -> Visible {
    let source = normalise(body);
    scan::layout(&source).apply(&source, handle)
}

/// Whether the body may hide something or call on Braid. If not, [`read`] is cheap.
pub fn needs_parser(body: &str, handle: &str) -> bool {
    body.contains("<!--") || body.contains("]:") || names(body, handle)
}

/// Byte ranges of a body.
#[derive(Default)]
struct Layout {
    /// In any order. They may overlap.
    hidden: Vec<Range<usize>>,
    /// Where a handle counts, unless it is also hidden. In order, and disjoint.
    prose: Vec<Range<usize>>,
}

impl Layout {
    fn apply(mut self, source: &str, handle: &str) -> Visible {
        let shown = self.shown(source.len());
        let text = join(
            shown
                .iter()
                .map(|range| characters::strip(&source[range.clone()])),
        );
        let in_prose = mention::find(source, handle).any(|at| covers(&self.prose, at) && covers(&shown, at));
        // Hidden text is no word boundary to a reader, so the handle must stand alone without it too.
        let is_called = in_prose && names(&text, handle);
        let call = is_called.then(|| Command::parse(&text, handle).map_or(Call::Mention, Call::Command));
        Visible { text, call }
    }

    /// The ranges between the hidden ones, in order.
    fn shown(&mut self, length: usize) -> Vec<Range<usize>> {
        self.hidden.sort_unstable_by_key(|range| range.start);
        let mut shown = Vec::new();
        let mut from = 0;
        for range in &self.hidden {
            if range.start >= from {
                shown.push(from..range.start);
            }
            from = from.max(range.end);
        }
        shown.push(from..length);
        shown
    }
}

fn covers(ranges: &[Range<usize>], at: usize) -> bool {
    ranges
        .get(ranges.partition_point(|range| range.end <= at))
        .is_some_and(|range| range.start <= at)
}

/// Joins the pieces around hidden text. Where that text had lines to itself they go with it, so that adding
/// a comment to a body leaves no trace.
fn join(pieces: impl Iterator<Item = impl AsRef<str>>) -> String {
    const SPACE: [char; 3] = [' ', '\t', '\n'];
    let count_breaks = |space: &str| space.matches('\n').count();
    let mut text = String::new();
    // The white space at the end of `text`: where it starts, and how many line breaks it holds.
    let (mut gap, mut breaks) = (0, 0);
    for piece in pieces {
        let piece = piece.as_ref();
        let rest = piece.trim_start_matches(SPACE);
        let lead = &piece[..piece.len() - rest.len()];
        match lead.rsplit_once('\n') {
            Some(_) if count_breaks(lead) > breaks => {
                text.replace_range(gap.., lead);
                breaks = count_breaks(lead);
            }
            Some((_, indent)) => {
                text.truncate(text.trim_end_matches([' ', '\t']).len());
                text.push_str(indent);
            }
            None if breaks == 0 => text.push_str(lead),
            None => {}
        }
        if !rest.is_empty() {
            text.push_str(rest);
            gap = text.trim_end_matches(SPACE).len();
            breaks = count_breaks(&text[gap..]);
        }
    }
    text
}
