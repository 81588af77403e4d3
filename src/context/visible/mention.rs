//! The handle, at GitHub's word boundaries. Only ASCII makes words there, so `@braid你好` is a mention.

use std::ops::Range;

/// Whether the handle stands anywhere in the body, code and hidden text included. It does no parsing, and
/// is true whenever [`read`](super::read) finds a call.
pub fn names(body: &str, handle: &str) -> bool {
    find(body, handle).next().is_some()
}

/// The logins and teams that a text opens with, after anything that it quotes: both of `@ann, @bo: look`.
pub fn addressees(text: &str) -> Vec<&str> {
    let is_quote_or_blank = |line: &&str| line.is_empty() || line.starts_with('>');
    let mut lines = text.lines().map(str::trim).skip_while(is_quote_or_blank);
    let words = lines.next().unwrap_or_default().split([' ', ',']);
    let names = words
        .filter(|word| !matches!(*word, "" | "and" | "&"))
        .map_while(|word| {
            let name = word.strip_prefix('@')?;
            let end = name.find(|c: char| !is_word(c) && c != '-' && c != '/');
            Some(&name[..end.unwrap_or(name.len())])
        });
    names.filter(|name| !name.is_empty()).collect()
}

/// The offset of the `@` of each occurrence.
pub(super) fn find<'a>(text: &'a str, handle: &'a str) -> impl Iterator<Item = usize> + 'a {
    // Underscores are word characters, except where Markdown spends them on emphasis.
    let first_emphasis = text
        .match_indices('_')
        .map(|(at, _)| at)
        .find(|&at| !text[..at].ends_with(is_word));
    text.match_indices('@').map(|(at, _)| at).filter(move |&at| {
        text[at + 1..]
            .split_at_checked(handle.len())
            .is_some_and(|(name, after)| {
                name.eq_ignore_ascii_case(handle)
                    && !text[..at].trim_end_matches('_').ends_with(is_word)
                    && ends_name(after, first_emphasis.is_some_and(|opening| opening < at))
            })
    })
}

/// The parts of some prose that hold an `@` and that GitHub does not link as a bare URL.
pub(super) fn outside_urls(source: &str, prose: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut next = prose.start;
    source[prose]
        .split_inclusive(char::is_whitespace)
        .filter_map(move |word| {
            let start = next;
            next += word.len();
            word.contains('@').then(|| {
                let url = ["://", "www."].iter().filter_map(|sign| word.find(sign)).min();
                start..start + url.unwrap_or(word.len())
            })
        })
}

fn ends_name(after: &str, in_emphasis: bool) -> bool {
    if in_emphasis && after.starts_with('_') {
        return !after.trim_start_matches('_').starts_with(is_word);
    }
    let after = after
        .strip_prefix('\\')
        .filter(|rest| rest.starts_with(['-', '_', '/', '.']))
        .unwrap_or(after);
    match after.strip_prefix('.') {
        Some(rest) if in_emphasis => !rest.trim_start_matches('_').starts_with(is_word),
        Some(rest) => !rest.starts_with(is_word),
        None => !after.starts_with(is_word) && !after.starts_with(['-', '/']),
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
