//! Finds a body's layout from its syntax tree.

use std::collections::HashSet;
use std::ops::Range;

use markdown::mdast::Node;

use super::html::Html;
use super::mention::outside_urls;
use super::misread::is_misread;
use super::{Layout, covers, scan};

pub(super) fn layout(source: &str, root: &Node) -> Layout {
    let references = || walk(root).filter_map(|(node, _)| Some((reference(node)?, range(node)?.start)));
    // A reference that is itself hidden is no use of its definition, and only a first pass can tell.
    let shown = layout_with(source, root, references().map(|(label, _)| label).collect()).shown(source.len());
    let wanted = references()
        .filter(|(_, at)| covers(&shown, *at))
        .map(|(label, _)| label)
        .collect();
    let mut layout = layout_with(source, root, wanted);
    if is_misread(source, root) {
        layout.hidden.extend(scan::layout(source).hidden);
    }
    layout
}

/// The layout, if these are the labels that the body refers to.
fn layout_with<'a>(source: &str, root: &'a Node, mut wanted: HashSet<Label<'a>>) -> Layout {
    let mut layout = Layout::default();
    let mut html = Html::default();
    // Where the last unused definition ends. HTML in an unused footnote never reaches the browser.
    let mut unused_end = 0;
    let footnotes = walk(root).filter(|(node, _)| matches!(node, Node::FootnoteDefinition(_)));
    let footnotes: Vec<_> = footnotes.filter_map(|(node, _)| range(node)).collect();
    for (node, quoted) in walk(root) {
        let Some(range) = range(node).filter(|range| range.start >= unused_end) else {
            continue;
        };
        // The first definition of a label serves every reference, which leaves later ones unused.
        if definition(node).is_some_and(|label| !wanted.remove(&label)) {
            unused_end = range.end;
            layout.hidden.push(range);
            continue;
        }
        let prose = match node {
            Node::Html(_) => html.read(source, range, &mut layout),
            Node::Text(_) if html.in_prose() => vec![range],
            _ => continue,
        };
        if !quoted {
            layout
                .prose
                .extend(prose.into_iter().flat_map(|range| outside_urls(source, range)));
        }
        // Footnotes move to the end of the page, so the source does not tell what an open comment covers.
        if html.in_comment() && !footnotes.is_empty() {
            layout.hidden.extend(footnotes);
            break;
        }
    }
    html.finish(source, &mut layout);
    layout
}

#[derive(PartialEq, Eq, Hash)]
enum Label<'a> {
    Link(&'a str),
    Footnote(&'a str),
}

fn reference(node: &Node) -> Option<Label<'_>> {
    match node {
        Node::LinkReference(link) => Some(Label::Link(&link.identifier)),
        Node::ImageReference(image) => Some(Label::Link(&image.identifier)),
        Node::FootnoteReference(footnote) => Some(Label::Footnote(&footnote.identifier)),
        _ => None,
    }
}

fn definition(node: &Node) -> Option<Label<'_>> {
    match node {
        Node::Definition(link) => Some(Label::Link(&link.identifier)),
        Node::FootnoteDefinition(footnote) => Some(Label::Footnote(&footnote.identifier)),
        _ => None,
    }
}

pub(super) fn range(node: &Node) -> Option<Range<usize>> {
    node.position()
        .map(|position| position.start.offset..position.end.offset)
}

/// Every node in source order, with whether it is inside a quote or a link.
pub(super) fn walk(root: &Node) -> impl Iterator<Item = (&Node, bool)> {
    let mut stack = vec![(root, false)];
    std::iter::from_fn(move || {
        let (node, quoted) = stack.pop()?;
        let quotes = quoted || matches!(node, Node::Blockquote(_) | Node::Link(_) | Node::LinkReference(_));
        stack.extend(
            node.children()
                .into_iter()
                .flatten()
                .rev()
                .map(|child| (child, quotes)),
        );
        Some((node, quoted))
    })
}
