//! Runs the Markdown parser, which is slow on some bodies, overflows the stack on others and panics on a few
//! ordinary typos. Bodies are refused by counts and never by a timer, so that Context stays deterministic.

use std::cell::Cell;
use std::panic;

use markdown::mdast::Node;
use markdown::{Constructs, ParseOptions};

use super::lines::lines;

const MAX_LINES: usize = 2_000;
const MAX_MARKERS_IN_LINE: usize = 16;
/// Lists also nest by indentation alone.
const MAX_MARKER_COLUMN: usize = 64;
/// Each of these can send the parser over the rest of the body.
const MAX_OCCURRENCES: [(&str, usize); 5] = [("|", 4_000), ("<", 500), ("[", 500), ("]", 500), ("\\`", 500)];

thread_local! {
    static PARSING: Cell<bool> = const { Cell::new(false) };
}

/// Keeps the parser's panics, which are expected and handled, out of the log. Every other panic still reaches
/// the hook that was installed before. Call it once, from `main`.
pub fn silence_parser_panics() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !PARSING.get() {
            previous(info);
        }
    }));
}

/// The body's tree, or `None` if the parser cannot be trusted with it or fails on it.
pub(super) fn parse(source: &str) -> Option<Node> {
    if !within_limits(source) {
        return None;
    }
    PARSING.set(true);
    let outcome = panic::catch_unwind(|| markdown::to_mdast(source, &options()));
    PARSING.set(false);
    outcome.ok()?.ok()
}

fn within_limits(source: &str) -> bool {
    let columns = |prefix: &str| prefix.len() + 3 * prefix.matches('\t').count();
    MAX_OCCURRENCES
        .iter()
        .all(|&(pattern, most)| source.matches(pattern).nth(most).is_none())
        && lines(source).enumerate().all(|(index, line)| {
            index < MAX_LINES
                && line.markers <= MAX_MARKERS_IN_LINE
                && columns(line.prefix.trim_end()) <= MAX_MARKER_COLUMN
        })
}

/// GitHub's dialect, less the costly constructs that hide nothing. Links stay, under a limit on brackets,
/// because they decide which definitions are used and where code begins.
fn options() -> ParseOptions {
    let constructs = Constructs {
        attention: false,
        character_reference: false,
        gfm_autolink_literal: false,
        gfm_strikethrough: false,
        gfm_task_list_item: false,
        ..Constructs::gfm()
    };
    ParseOptions {
        constructs,
        ..ParseOptions::gfm()
    }
}
