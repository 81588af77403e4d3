//! Finds a body's layout without the parser, in linear time. It hides whatever might be hidden, even in code,
//! and takes for prose only what must be prose.

use std::ops::Range;

use super::Layout;
use super::html::may_open_quoting;
use super::lines::{Line, lines};
use super::mention::outside_urls;

pub(super) fn layout(source: &str) -> Layout {
    let mut hidden = comments(source);
    hidden.extend(definitions(source));
    Layout {
        hidden,
        prose: prose(source),
    }
}

/// Tracks whether a line may belong to an HTML block that began with something other than a comment.
#[derive(Default)]
struct HtmlBlock {
    until_blank_line: bool,
    /// Some blocks run on through blank lines.
    for_good: bool,
}

impl HtmlBlock {
    fn advance(&mut self, line: &Line) {
        self.until_blank_line &= !line.is_blank();
        let Some(tag) = block_content(line)
            .strip_prefix('<')
            .filter(|tag| !tag.starts_with("!--"))
        else {
            return;
        };
        self.until_blank_line = true;
        self.for_good |= ["!", "?", "pre", "script", "style", "textarea"]
            .iter()
            .any(|name| {
                tag.get(..name.len())
                    .is_some_and(|start| start.eq_ignore_ascii_case(name))
            });
    }

    fn may_be_open(&self) -> bool {
        self.until_blank_line || self.for_good
    }
}

/// A footnote is a container too, and its first block may start anywhere after its label.
fn block_content<'a>(line: &Line<'a>) -> &'a str {
    match line.content.find('<') {
        Some(tag) if line.content.starts_with("[^") && line.content[..tag].contains("]:") => {
            &line.content[tag..]
        }
        _ => line.content,
    }
}

fn comments(source: &str) -> Vec<Range<usize>> {
    let mut hidden = Vec::new();
    let mut block = HtmlBlock::default();
    // Where the comment that an earlier line left open began.
    let mut open = None;
    for line in lines(source) {
        block.advance(&line);
        let mut at = 0;
        while let Some(start) =
            open.or_else(|| line.text[at..].find("<!--").map(|found| line.start + at + found))
        {
            let from = (start + "<!".len()).saturating_sub(line.start);
            let Some(close) = line.text[from..].find("-->") else {
                if line.text[at..].contains("<!--") && (block.may_be_open() || may_be_cut_short(&line, at)) {
                    hidden.push(start..source.len());
                    return hidden;
                }
                open = Some(start);
                break;
            };
            at = from + close + "-->".len();
            hidden.push(start..line.start + at);
            open = None;
        }
    }
    hidden.extend(open.map(|start| start..source.len()));
    hidden
}

/// Whether the block of a comment that this line leaves open may end before the comment does, which hides all
/// the rest. It may if it is in a container, or if an earlier comment, closed by `closed_at`, has ended it.
fn may_be_cut_short(line: &Line, closed_at: usize) -> bool {
    closed_at > 0 || (!line.prefix.is_empty() && line.content.starts_with('<'))
}

/// Used or not, each definition is hidden with all that may continue it: the rest of its paragraph and, for a
/// footnote, the indented paragraphs after it.
fn definitions(source: &str) -> Vec<Range<usize>> {
    let mut hidden: Vec<Range<usize>> = Vec::new();
    let (mut in_paragraph, mut in_footnote) = (false, false);
    for line in lines(source) {
        if line.is_blank() {
            in_paragraph = false;
            continue;
        }
        in_footnote &= in_paragraph || line.text.starts_with([' ', '\t']);
        let starts = starts_definition(&source[line.content_start()..]);
        match hidden.last_mut() {
            Some(last) if in_paragraph || in_footnote => last.end = line.end(),
            _ if starts => hidden.push(line.content_start()..line.end()),
            _ => continue,
        }
        in_paragraph = true;
        in_footnote |= starts && line.content.starts_with("[^");
    }
    hidden
}

/// A label may span lines. It holds no bare bracket, so no two of these searches cover the same text.
fn starts_definition(text: &str) -> bool {
    let Some(label) = text.strip_prefix('[') else {
        return false;
    };
    let mut bytes = label.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'[' => return false,
            b']' => return bytes.next() == Some(b':'),
            _ => {}
        }
    }
    false
}

/// Follows fences at the margin, so that a request after a long log is still heard, and gives up at the first
/// thing whose end it cannot be sure of.
fn prose(source: &str) -> Vec<Range<usize>> {
    let mut prose = Vec::new();
    let mut block = HtmlBlock::default();
    let mut fence = None;
    let mut in_comment = false;
    // Whether nothing so far in this paragraph may have opened a quote, a link, a tag or code.
    let mut plain = true;
    for line in lines(source) {
        if let Some(opening) = fence {
            let unindented = line.text.trim_start_matches(' ');
            let closing = unindented.trim_end_matches([' ', '\t']);
            if line.text.len() - unindented.len() < 4
                && closing.starts_with(opening)
                && fence_of(closing) == Some(closing)
            {
                fence = None;
            }
            continue;
        }
        block.advance(&line);
        if may_open_quoting(line.text) {
            break;
        }
        if let Some(opening) = fence_of(line.content) {
            if !line.prefix.is_empty() || in_comment || block.may_be_open() {
                break;
            }
            (fence, plain) = (Some(opening), true);
            continue;
        }
        in_comment = match (line.text.rfind("<!--"), line.text.rfind("-->")) {
            (None, None) => in_comment,
            (opening, closing) => opening > closing,
        };
        plain = line.is_blank() || (plain && !line.prefix.contains('>'));
        let indented = line.prefix.contains("    ") || line.prefix.contains('\t');
        let lone_comment = line.text.starts_with("<!--")
            && line.text.ends_with("-->")
            && line.text.matches('<').count() == 1;
        if plain && !lone_comment {
            let (spans, whole) = plain_spans(&line);
            plain = whole;
            if !indented {
                prose.extend(spans.into_iter().flat_map(|span| outside_urls(source, span)));
            }
        }
    }
    prose
}

/// The run of backticks or tildes with which the text opens a code block.
fn fence_of(text: &str) -> Option<&str> {
    let mark = text.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let info = text.trim_start_matches(mark);
    let fence = &text[..text.len() - info.len()];
    (fence.len() >= 3 && !(mark == '`' && info.contains('`'))).then_some(fence)
}

/// The line's text around simple code spans, up to any other markup, and whether that was the whole line.
fn plain_spans(line: &Line) -> (Vec<Range<usize>>, bool) {
    let mut spans = Vec::new();
    let mut rest = ["[ ] ", "[x] "]
        .iter()
        .find_map(|task| line.content.strip_prefix(task))
        .unwrap_or(line.content);
    loop {
        let start = line.end() - rest.len();
        let (text, markup) = rest.split_at(rest.find(['`', '[', '<', '\\']).unwrap_or(rest.len()));
        spans.push(start..start + text.len());
        match markup.strip_prefix('`').and_then(|code| code.split_once('`')) {
            Some((code, after)) if !code.is_empty() && !code.contains('|') && !after.starts_with('`') => {
                rest = after
            }
            _ => return (spans, markup.is_empty()),
        }
    }
}
