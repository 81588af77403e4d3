//! The parts of a body that an edit must find or keep: its headings and its HTML comments.

use std::ops::Range;

use markdown::mdast::Node;

use super::{guard, layout, parse};

#[derive(Clone, Debug, PartialEq)]
pub struct Heading {
    pub level: u8,
    pub text: String,
    pub range: Range<usize>,
}

/// Those outside any list or quote, in order. `None` if the parser cannot take the body, whose lines end in `\n`.
pub fn headings(source: &str) -> Option<Vec<Heading>> {
    let heading = |node: &Node| match node {
        Node::Heading(heading) => Some(Heading {
            level: heading.depth,
            text: node.to_string(),
            range: parse::range(node)?,
        }),
        _ => None,
    };
    Some(
        guard::parse(source)?
            .children()?
            .iter()
            .filter_map(heading)
            .collect(),
    )
}

/// The closed comments that a reader does not see, in order. The body's lines end in `\n`.
pub fn comments(source: &str) -> Vec<Range<usize>> {
    if !source.contains("<!--") {
        return Vec::new();
    }
    let mut hidden = layout(source).hidden;
    hidden.sort_by_key(|range| range.start);
    let mut end = 0;
    hidden.retain(|range| {
        let text = &source[range.clone()];
        let is_next = range.start >= end && text.starts_with("<!--") && text.ends_with("-->");
        if is_next {
            end = range.end;
        }
        is_next
    });
    hidden
}
