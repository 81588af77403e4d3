//! Recognises the places where the parser departs from GitHub's, most at the edge of a quote or a list item.
//! After one of them it may take a definition or a comment for text.

use markdown::mdast::Node;

use super::guard;
use super::lines::lines;
use super::parse::{range, walk};

pub(super) fn is_misread(source: &str, root: &Node) -> bool {
    // The line on which the latest paragraph, or the latest fence with no end, stopped.
    let (mut paragraph_end, mut open_fence_end) = (None, None);
    // The line on which the latest quote or list item stopped, if it was empty or its last block was HTML.
    let mut container_end = None;
    for (node, _) in walk(root) {
        let (Some(position), Some(range)) = (node.position(), range(node)) else {
            continue;
        };
        let text = &source[range];
        let line = position.start.line;
        if is_broken_raw_block(source, node) || (text.contains("<!--") && is_doubtful_code(source, node)) {
            return true;
        }
        match node {
            // Of two footnotes with one label, GitHub shows the inner.
            Node::FootnoteDefinition(_)
                if walk(node)
                    .skip(1)
                    .any(|(inner, _)| matches!(inner, Node::FootnoteDefinition(_))) =>
            {
                return true;
            }
            Node::Blockquote(_) | Node::ListItem(_) | Node::FootnoteDefinition(_) => {
                if let Some([] | [.., Node::Html(_)]) = node.children().map(Vec::as_slice) {
                    container_end = Some(position.end.line);
                }
                let first = node.children().and_then(|children| children.first());
                if first.is_some_and(|first| is_false_paragraph(source, first)) {
                    return true;
                }
            }
            // A lone tag on a lazy line continues its paragraph, but the parser starts a block of HTML.
            Node::Html(_) if paragraph_end == Some(line - 1) && is_lone_tag(text) => return true,
            // The parser ends the block that follows such a fence after its first line.
            _ if open_fence_end.is_some_and(|end| line <= end + 1) => return true,
            // It does the same to a paragraph that follows such a container.
            Node::Paragraph(_) | Node::Definition(_) if container_end == Some(line - 1) => return true,
            Node::Paragraph(_) | Node::Definition(_) => paragraph_end = Some(position.end.line),
            Node::Code(_) if is_open_fence(text) => open_fence_end = Some(position.end.line),
            _ => {}
        }
    }
    false
}

/// In a container that interrupts a paragraph, the parser goes on refusing the blocks that may not interrupt
/// one: some list items, a lone tag and indented code.
fn is_false_paragraph(source: &str, node: &Node) -> bool {
    let (Node::Paragraph(_) | Node::Heading(_) | Node::Table(_), Some(range)) = (node, range(node)) else {
        return false;
    };
    let indented = source[..range.start].ends_with("    ") || source[..range.start].ends_with('\t');
    let text = &source[range];
    indented || is_lone_tag(text) || lines(text).next().is_some_and(|line| !line.prefix.is_empty())
}

/// Whether the first line is a tag that starts a block of HTML, but may not interrupt a paragraph.
fn is_lone_tag(text: &str) -> bool {
    let line = text.lines().next().unwrap_or_default().trim();
    let ends_in_html = |source: &str| {
        guard::parse(source)
            .is_some_and(|root| matches!(root.children().map(Vec::as_slice), Some([.., Node::Html(_)])))
    };
    line.starts_with('<') && ends_in_html(line) && !ends_in_html(&format!("text\n{line}"))
}

/// After a line that nearly began a table, the parser forgets that these blocks run on to their closing tag.
fn is_broken_raw_block(source: &str, node: &Node) -> bool {
    let (Node::Html(_) | Node::Paragraph(_) | Node::Heading(_), Some(range)) = (node, range(node)) else {
        return false;
    };
    let starts_line = source[..range.start]
        .rsplit('\n')
        .next()
        .is_some_and(|before| lines(before).all(|line| line.content.is_empty()));
    let text = source[range.clone()].trim_start();
    starts_line && text.starts_with('<') && {
        let text = text.to_ascii_lowercase();
        let is_html = matches!(node, Node::Html(_));
        ["pre", "script", "style", "textarea"].iter().any(|name| {
            let ends_well = text.contains(&format!("</{name}>")) || source[range.end..].trim().is_empty();
            text[1..].starts_with(name) && !(is_html && ends_well)
        })
    }
}

/// Whether GitHub may take for prose what the parser takes for code, in which case a comment in it is hidden.
fn is_doubtful_code(source: &str, node: &Node) -> bool {
    let Some(range) = range(node) else { return false };
    match node {
        // An indented line may continue the line above it.
        Node::Code(_) => {
            let above = source[..range.start].rsplit('\n').nth(1).unwrap_or_default();
            source[range].starts_with([' ', '\t']) && lines(above).any(|line| !line.content.is_empty())
        }
        // After backticks with no partner, GitHub's parser can miss the end of a later span.
        Node::Paragraph(_) | Node::Heading(_) | Node::TableCell(_) => walk(node)
            .skip_while(|(node, _)| !matches!(node, Node::Text(text) if text.value.contains('`')))
            .any(|(node, _)| matches!(node, Node::InlineCode(_))),
        _ => false,
    }
}

fn is_open_fence(code: &str) -> bool {
    let mut contents = lines(code).map(|line| line.content);
    let first = contents.next().unwrap_or_default();
    ["```", "~~~"]
        .iter()
        .find(|fence| first.starts_with(**fence))
        .is_some_and(|fence| !contents.last().is_some_and(|last| last.starts_with(fence)))
}
