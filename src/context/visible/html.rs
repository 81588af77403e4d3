//! Follows a body's raw HTML as a browser would. Markdown hands it over in fragments, and a comment or an
//! element that one fragment opens stays open until a later one closes it.

use std::ops::Range;

use super::Layout;

/// The elements in which a handle is not prose.
const QUOTING: [&str; 5] = ["a", "blockquote", "code", "pre", "tt"];

#[derive(Default)]
pub(super) struct Html {
    /// Where the comment that is still open began.
    comment: Option<usize>,
    /// How many of each of `QUOTING` are open.
    open: [usize; QUOTING.len()],
}

impl Html {
    pub fn in_prose(&self) -> bool {
        self.open.iter().all(|&count| count == 0)
    }

    pub fn in_comment(&self) -> bool {
        self.comment.is_some()
    }

    /// Hides the fragment's comments, and returns the prose between its tags.
    pub fn read(&mut self, source: &str, fragment: Range<usize>, layout: &mut Layout) -> Vec<Range<usize>> {
        let mut prose = Vec::new();
        let mut at = fragment.start;
        while at < fragment.end {
            let rest = &source[at..fragment.end];
            if let Some(start) = self.comment {
                let Some(close) = rest.find("-->") else { break };
                at += close + "-->".len();
                layout.hidden.push(start..at);
                self.comment = None;
            } else if rest.starts_with("<!--") {
                self.comment = Some(at);
                // The opening dashes may also close it, as in `<!-->`.
                at += "<!".len();
            } else if let Some(tag) = Tag::at(rest) {
                if let Some(index) = tag.quoting {
                    let count = &mut self.open[index];
                    *count = if tag.closes {
                        count.saturating_sub(1)
                    } else {
                        *count + 1
                    };
                }
                at += tag_length(rest).unwrap_or(1);
            } else {
                let length = rest
                    .bytes()
                    .skip(1)
                    .position(|byte| byte == b'<')
                    .map_or(rest.len(), |next| next + 1);
                if self.in_prose() {
                    prose.push(at..at + length);
                }
                at += length;
            }
        }
        prose
    }

    /// Outside raw HTML `-->` is escaped and closes nothing, so a comment left open hides all the rest.
    pub fn finish(self, source: &str, layout: &mut Layout) {
        layout
            .hidden
            .extend(self.comment.map(|start| start..source.len()));
    }
}

/// Whether the text may open an element in which a handle is not prose.
pub(super) fn may_open_quoting(text: &str) -> bool {
    text.match_indices('<')
        .filter_map(|(at, _)| Tag::at(&text[at..]))
        .any(|tag| tag.quoting.is_some())
}

struct Tag {
    closes: bool,
    /// Its place in `QUOTING`.
    quoting: Option<usize>,
}

impl Tag {
    fn at(text: &str) -> Option<Self> {
        let inside = text.strip_prefix('<')?;
        let name = inside.strip_prefix('/').unwrap_or(inside);
        let name = name
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
            .next()?;
        name.starts_with(|c: char| c.is_ascii_alphabetic()).then(|| Self {
            closes: inside.starts_with('/'),
            quoting: QUOTING
                .iter()
                .position(|quoting| quoting.eq_ignore_ascii_case(name)),
        })
    }
}

/// The length of the tag that starts the text, if it ends. A quoted attribute may hold `>` and `<!--`.
fn tag_length(text: &str) -> Option<usize> {
    let mut at = 0;
    loop {
        at += text[at..].find(['>', '='])? + 1;
        if text[..at].ends_with('>') {
            return Some(at);
        }
        let value = text[at..].trim_ascii_start();
        at = text.len() - value.len();
        at += match value.chars().next()? {
            quote @ ('"' | '\'') => value[1..].find(quote)? + 2,
            _ => value.find(|c: char| c == '>' || c.is_ascii_whitespace())?,
        };
    }
}
