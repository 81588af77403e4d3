//! Compares both readers with a second Markdown parser, on generated bodies whose words are all different.
//! `PROPTEST_CASES` sets how many.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::misread::is_misread;
use super::{Visible, guard, normalise, read, read_without_parser};

/// Each `W` becomes a word of its own.
const PREFIXES: &[&str] = &[
    "", "", "", "", "", "", "> ", "- ", "1. ", "  ", "    ", "> - ", "# ",
];
const LINES: &[&str] = &[
    "",
    "",
    "",
    "```",
    "~~~",
    "````",
    "---",
    "<details>",
    "</details>",
    "<pre>",
    "</pre>",
    "|-|-|",
    "[c]:",
    "'W'",
    "[a]: /W",
    "[b]: /W 'W'",
];
const PHRASES: &[&str] = &[
    "W",
    "W",
    "W",
    "@braid",
    "**@braid**",
    "@braid-W",
    "<!-- W -->",
    "<!-- W",
    "W -->",
    "<!-->",
    "\\<!--",
    "`",
    "`W`",
    "``",
    "[a]",
    "[W][b]",
    "[W](/W)",
    "[@braid](/W)",
    "<b>",
    "|",
    "[",
    "]",
    "<code>",
    "</code>",
    "é",
];

/// Bodies whose lines are joined by one of `ends`.
fn bodies(ends: &'static [&str]) -> impl Strategy<Value = String> {
    let phrases = prop::collection::vec(select(PHRASES), 1..5).prop_map(|phrases| phrases.join(" "));
    let content = prop_oneof![2 => select(LINES).prop_map(str::to_owned), 3 => phrases];
    let line = (select(PREFIXES), content).prop_map(|(prefix, content)| format!("{prefix}{content}"));
    (prop::collection::vec(line, 1..10), select(ends)).prop_map(|(lines, end)| {
        let body = lines
            .iter()
            .map(|line| format!("{}{end}", line.trim_end()))
            .collect::<String>();
        body.split_inclusive('W')
            .enumerate()
            .map(|(index, part)| part.replace('W', &format!("W{index}")))
            .collect()
    })
}

#[derive(Debug, Default, PartialEq)]
struct Seen {
    words: BTreeSet<String>,
    mention: bool,
}

fn words(text: &str) -> BTreeSet<String> {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| word.starts_with('W'))
        .map(str::to_owned)
        .collect()
}

fn seen(visible: Visible) -> Seen {
    Seen {
        words: words(&visible.text),
        mention: visible.call.is_some(),
    }
}

/// Renders the body to rough HTML, and reads that as a browser would.
fn oracle(body: &str) -> Seen {
    let mut page = String::new();
    let mut quoting = 0;
    let inert = |text: &str| text.replace(['<', '>', '@'], " ");
    for event in Parser::new_ext(body, Options::ENABLE_TABLES) {
        match event {
            Event::Html(html) | Event::InlineHtml(html) if quoting > 0 => page += &html.replace('@', " "),
            Event::Html(html) | Event::InlineHtml(html) => page += &html,
            Event::Text(text) if quoting == 0 => page += &text.replace(['<', '>'], " "),
            Event::Text(text) => page += &inert(&text),
            Event::Code(code) => page += &format!(" {} ", inert(&code)),
            Event::Start(Tag::Link { dest_url, title, .. }) => {
                quoting += 1;
                page += &format!(" {} {} ", inert(&dest_url), inert(&title));
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                quoting += 1;
                page += &format!(" {} ", inert(&info));
            }
            Event::Start(Tag::CodeBlock(_) | Tag::BlockQuote(_)) => quoting += 1,
            Event::End(TagEnd::Link | TagEnd::CodeBlock | TagEnd::BlockQuote(_)) => {
                quoting -= 1;
                page.push(' ');
            }
            _ => page.push(' '),
        }
    }

    let mut shown = String::new();
    let mut rest = page.as_str();
    while let Some((before, comment)) = rest.split_once("<!") {
        shown += before;
        rest = comment.split_once("-->").map_or("", |(_, after)| after);
    }
    shown += rest;

    let (mut in_code, mut in_pre, mut mention) = (0_usize, 0_usize, false);
    for word in shown
        .replace('<', " <")
        .replace('>', "> ")
        .replace(']', " ")
        .split_whitespace()
    {
        match word.trim_matches(['*', '[']) {
            "<code>" => in_code += 1,
            "<pre>" => in_pre += 1,
            "</pre>" => in_pre = in_pre.saturating_sub(1),
            "</code>" => in_code = in_code.saturating_sub(1),
            "@braid" => mention |= in_code + in_pre == 0,
            _ => {}
        }
    }
    Seen {
        words: words(&shown),
        mention,
    }
}

fn is_read_by_the_parser_alone(body: &str) -> bool {
    let source = normalise(body);
    guard::parse(&source).is_some_and(|root| !is_misread(&source, &root))
}

fn config() -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(3_000, |cases| cases.parse().unwrap());
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    /// With no lazy lines the two parsers read a body alike. Braid still drops a used definition that stands
    /// inside a comment, whose address the oracle shows in the link.
    #[test]
    fn the_parser_agrees_with_the_oracle_on_separate_blocks(body in bodies(&["\n\n", "\r\n\r\n"])) {
        let (ours, mut theirs) = (seen(read(&body, "braid")), oracle(&body));
        let addresses = words(&body.lines().filter(|line| line.contains("]: /")).collect::<Vec<_>>().join(" "));
        theirs.words.retain(|word| ours.words.contains(word) || !(addresses.contains(word) && body.contains("<!--")));
        if is_read_by_the_parser_alone(&body) {
            prop_assert_eq!(ours, theirs);
        } else {
            prop_assert!(ours.words.is_subset(&theirs.words));
        }
    }

    #[test]
    fn reading_shows_nothing_that_the_oracle_hides(body in bodies(&["\n", "\r\n"])) {
        let (ours, theirs) = (seen(read(&body, "braid")), oracle(&body));
        prop_assert!(ours.words.is_subset(&theirs.words), "{ours:?} {theirs:?}");
        prop_assert!(theirs.mention || !ours.mention || !is_read_by_the_parser_alone(&body));
    }

    #[test]
    fn the_fallback_shows_nothing_that_the_oracle_hides(body in bodies(&["\n", "\r\n"])) {
        let (ours, theirs) = (seen(read_without_parser(&body, "braid")), oracle(&body));
        prop_assert!(ours.words.is_subset(&theirs.words) && (theirs.mention || !ours.mention), "{ours:?} {theirs:?}");
    }

    #[test]
    fn any_soup_of_markup_only_loses_characters(body in "(<!--|-->|@braid|\\]:|\\[\\^|<a |[-<>!`~\\[\\]()|\\\\'\"=_.1 \t\r\né\u{FEFF}\u{202E}]){0,40}") {
        for visible in [read(&body, "braid"), read_without_parser(&body, "braid")] {
            let mut source = body.chars();
            prop_assert!(visible.text.chars().filter(|c| !c.is_whitespace()).all(|c| source.any(|from| from == c)));
        }
    }
}
