//! What can be told from the start of a line alone.

use std::borrow::Cow;

/// Unticks every task-list box, so that two texts compare equal if only their boxes differ.
pub fn without_ticks(text: &str) -> Cow<'_, str> {
    let mut unticked = Cow::Borrowed(text);
    for line in lines(text) {
        let in_item = line.prefix.trim_end().ends_with(['-', '+', '*', '.', ')']);
        let after = line
            .content
            .strip_prefix("[x]")
            .or_else(|| line.content.strip_prefix("[X]"));
        if in_item && after.is_some_and(|after| after.chars().next().is_none_or(char::is_whitespace)) {
            let tick = line.content_start() + 1;
            unticked.to_mut().replace_range(tick..=tick, " ");
        }
    }
    unticked
}

pub(super) struct Line<'a> {
    pub start: usize,
    /// The whole line, without its line feed.
    pub text: &'a str,
    /// Indentation, and whatever may be the marker of a quote or a list item.
    pub prefix: &'a str,
    pub markers: usize,
    pub content: &'a str,
}

impl Line<'_> {
    pub fn content_start(&self) -> usize {
        self.start + self.prefix.len()
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is_blank(&self) -> bool {
        self.markers == 0 && self.content.is_empty()
    }
}

pub(super) fn lines(source: &str) -> impl Iterator<Item = Line<'_>> {
    let body = source.strip_prefix('\u{FEFF}').unwrap_or(source);
    let mut next = source.len() - body.len();
    body.split('\n').map(move |text| {
        let start = next;
        next += text.len() + 1;
        let mut content = text.trim_start_matches([' ', '\t']);
        let mut markers = 0;
        while let Some(rest) = after_marker(content) {
            content = rest.trim_start_matches([' ', '\t']);
            markers += 1;
        }
        Line {
            start,
            text,
            prefix: &text[..text.len() - content.len()],
            markers,
            content,
        }
    })
}

fn after_marker(text: &str) -> Option<&str> {
    if let Some(rest) = text.strip_prefix('>') {
        return Some(rest);
    }
    let after_digits = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let rest = if after_digits.len() < text.len() {
        after_digits.strip_prefix(['.', ')'])
    } else {
        text.strip_prefix(['-', '+', '*'])
    };
    rest.filter(|rest| rest.is_empty() || rest.starts_with([' ', '\t']))
}
