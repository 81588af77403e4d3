//! Line ends, and characters that a reader cannot see.

use std::borrow::Cow;

use crate::model::part::normalise;

/// The flags of England, Scotland and Wales: the only tag sequences that every platform draws. Keeping any
/// well-formed sequence would let words be smuggled behind a row of black flags.
const FLAGS: [&str; 3] = [
    "\u{1F3F4}\u{E0067}\u{E0062}\u{E0065}\u{E006E}\u{E0067}\u{E007F}",
    "\u{1F3F4}\u{E0067}\u{E0062}\u{E0073}\u{E0063}\u{E0074}\u{E007F}",
    "\u{1F3F4}\u{E0067}\u{E0062}\u{E0077}\u{E006C}\u{E0073}\u{E007F}",
];

/// A title, label or path, as one line with nothing invisible in it.
pub fn line(text: &str) -> String {
    strip(&normalise(text)).replace(
        |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'),
        " ",
    )
}

/// Removes tag characters and those that reorder text. Joiners and direction marks stay, since emoji and
/// several scripts are spelt with them.
pub fn strip(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || !text.contains(is_invisible) {
        return text.into();
    }
    let mut kept = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        let length = FLAGS
            .iter()
            .find(|flag| rest.starts_with(**flag))
            .map_or(next.len_utf8(), |flag| flag.len());
        if !is_invisible(next) {
            kept.push_str(&rest[..length]);
        }
        rest = &rest[length..];
    }
    kept.into()
}

fn is_invisible(c: char) -> bool {
    matches!(c, '\u{E0000}'..='\u{E007F}' | '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}
