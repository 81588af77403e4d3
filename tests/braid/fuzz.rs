//! Seeded input for the parsers that are Braid's own. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` scale and vary a run.
//!
//! What is hidden from a reader is checked against a second Markdown parser, in `src/context/visible/oracle.rs`.

use braid::context::marker::{Marker, Purpose, unsigned};
use braid::context::visible::{self, Call};
use braid::model::ids::{CommentId, ItemNumber};
use braid::provider::Framing;
use braid::reference::{self, ItemReference};
use braid::socket::{self, Fault, Operation, Request, WriteRequest};
use braid::writer::request::Action;
use bytes::BytesMut;
use futures::FutureExt;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio_util::codec::Decoder;

const MARKUP: &[&str] = &[
    "<!--",
    "-->",
    "--!>",
    "<!-->",
    "<",
    ">",
    "> ",
    "- ",
    "1. ",
    "`",
    "``",
    "```",
    "~~~",
    "[",
    "]",
    "]:",
    "[^",
    "(",
    ")",
    "|",
    "\\",
    "'",
    "\"",
    "=",
    "_",
    "*",
    ".",
    "/",
    "-",
    "<a ",
    "<pre>",
    "</pre>",
    "<code>",
    "<details>",
    "<?",
    "<![CDATA[",
    "@",
    "@braid",
    "@BRAID",
    " stop",
    "www.",
    "://",
    "a",
    " ",
    "    ",
    "\t",
    "\n",
    "\n\n",
    "\r",
    "\r\n",
    "\0",
    "é",
    "你",
    "\u{FEFF}",
    "\u{202E}",
    "\u{E0041}",
    "\u{2028}",
    "\u{85}",
    "🏴",
    "> **",
    "** · ",
    "<!-- braid:write ",
    " -->",
];
const NAMES: &[&str] = &[
    "https://",
    "github.com",
    "/",
    "acme",
    "widgets",
    "acme/widgets",
    "issues",
    "pull",
    "#",
    "?",
    ":",
    "..",
    "%2F",
    "0",
    "12",
    "2147483648",
    "18446744073709551616",
    "+",
    "-",
    " ",
    "\n",
    "issuecomment-",
    "discussion_r",
    "r",
    "pullrequestreview-",
    "٣",
];

/// Pieces that mean something to the parser, with any character now and then.
fn soup(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    let piece =
        prop_oneof![12 => select(pieces).prop_map(String::from), 1 => any::<char>().prop_map(String::from)];
    vec(piece, 0..most).prop_map(|pieces| pieces.concat())
}

fn comment_ids() -> impl Strategy<Value = CommentId> {
    let kinds: &[fn(u64) -> CommentId] = &[CommentId::Conversation, CommentId::Review, CommentId::Inline];
    (select(kinds), any::<u64>()).prop_map(|(kind, number)| kind(number))
}

fn request_line(body: String) -> String {
    let write = WriteRequest {
        other_items: Vec::new(),
        item: None,
        kind: None,
        action: Action::Comment { body },
        request_id: None,
    };
    serde_json::to_string(&Request {
        key: "key".into(),
        repository: None,
        operation: Operation::Write(write),
    })
    .unwrap()
        + "\n"
}

/// The bytes arrive in two parts.
fn receive(bytes: &[u8], cut: Index) -> Result<Request, Fault> {
    let (first, second) = bytes.split_at(cut.index(bytes.len() + 1));
    socket::receive(first.chain(second)).now_or_never().unwrap()
}

fn frames(bytes: &[u8], chunk_size: usize) -> Vec<Value> {
    let (mut framing, mut buffer, mut messages) = (Framing::default(), BytesMut::new(), Vec::new());
    for chunk in bytes.chunks(chunk_size) {
        buffer.extend_from_slice(chunk);
        messages.extend(std::iter::from_fn(|| framing.decode(&mut buffer).unwrap()));
    }
    messages.extend(std::iter::from_fn(|| framing.decode_eof(&mut buffer).unwrap()));
    messages
}

fn config() -> ProptestConfig {
    let given = ProptestConfig {
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    match given.rng_seed {
        RngSeed::Random => ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            ..given
        },
        _ => given,
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_fallback_scan_only_takes_characters_away(body in soup(MARKUP, 60)) {
        let (text, mut source) = (visible::read_without_parser(&body, "braid").text, body.chars());
        prop_assert!(text.chars().filter(|c| !c.is_whitespace()).all(|c| source.any(|from| from == c)));
        prop_assert!(!text.contains(['\r', '\u{202E}']), "{text:?}");
    }

    #[test]
    fn a_comment_that_opens_a_body_is_hidden_whatever_is_in_it_or_follows(
        inside in soup(MARKUP, 8),
        after in soup(MARKUP, 30),
    ) {
        let body = format!("<!-- {} swordfish -->{after}", inside.replace('>', ""));
        for read in [visible::read, visible::read_without_parser] {
            prop_assert!(!read(&body, "braid").text.contains("swordfish"));
        }
    }

    /// Webhooks and polls are sifted by `names`, so a mention that it missed would never be read.
    #[test]
    fn a_mention_passes_the_first_sieve_and_is_visible(body in soup(MARKUP, 30)) {
        for read in [visible::read, visible::read_without_parser] {
            let seen = read(&body, "braid");
            if seen.call.is_some() {
                prop_assert!(visible::names(&body, "braid") && seen.text.to_lowercase().contains("@braid"));
            }
            prop_assert_eq!(seen.call, read(&body, "Braid").call);
        }
    }

    #[test]
    fn a_handle_between_plain_words_is_a_mention_exactly_at_word_boundaries(
        before in "[a-z ,(é你]{0,3}",
        after in "[-a-z0-9 ,)/é你]{0,3}",
    ) {
        let joined = before.ends_with(|c: char| c.is_ascii_alphanumeric())
            || after.starts_with(|c: char| c.is_ascii_alphanumeric() || "-/".contains(c));
        for read in [visible::read, visible::read_without_parser] {
            let call = read(&format!("Hello {before}@braid{after}"), "braid").call;
            prop_assert_eq!(call, (!joined).then_some(Call::Mention));
        }
    }

    #[test]
    fn a_reference_is_refused_or_names_a_number_that_is_in_it(text in soup(NAMES, 12)) {
        let digits: String = text.chars().filter(char::is_ascii_digit).collect();
        if let Ok(item) = text.parse::<ItemReference>().and_then(|it| it.within(&["acme/widgets".into()])) {
            prop_assert!(item.0 > 0 && digits.contains(&item.to_string()));
        }
        if let Ok(id @ (CommentId::Conversation(number) | CommentId::Review(number) | CommentId::Inline(number))) =
            reference::comment(&text, CommentId::Conversation)
        {
            prop_assert!(digits.contains(&number.to_string()));
            prop_assert_eq!(id.to_string().parse(), Ok(id));
        }
    }

    #[test]
    fn every_spelling_of_a_reference_reads_back(
        repository in "[A-Za-z0-9][-A-Za-z0-9]{0,8}/[-_A-Za-z0-9][-_.A-Za-z0-9]{0,8}",
        number in 1..=i32::MAX as u32,
        id in comment_ids(),
        tail in select(&["", "/", "/files", "?w=1"][..]),
    ) {
        let url = format!("https://github.com/{repository}/pull/{number}{tail}#{id}");
        for text in [format!("{number}"), format!(" #{number}\r\n"), format!("{repository}#{number}"), url.clone()] {
            let item: ItemReference = text.parse().unwrap();
            prop_assert_eq!(item.within(&[repository.to_uppercase()]), Ok(ItemNumber(number)));
            prop_assert_eq!(item.within(&["someone/else.git".into()]).is_err(), text.contains('/'));
        }
        for text in [id.to_string(), url] {
            prop_assert_eq!(reference::comment(&text, CommentId::Inline), Ok(id));
        }
    }

    #[test]
    fn a_marker_is_found_and_stays_hidden_whatever_the_name_and_body(name in soup(MARKUP, 6), body in soup(MARKUP, 20)) {
        let marker = Marker { purpose: Purpose::Write, operation: "0f1e2d".into() };
        let signed = marker.sign(&name, "Issue agent", &format!("Text {body}"));
        for stored in [signed.clone(), signed.replace('\n', "\r\n")] {
            prop_assert_eq!(Marker::find(&stored), Some(marker.clone()));
            prop_assert!(!visible::read(&stored, "braid").text.contains(&marker.operation));
            prop_assert!(unsigned(&stored, "Issue agent").starts_with("Text"));
        }
        prop_assert_eq!(Marker::find(&format!("{body}\n{signed}")), Marker::find(&format!("{body}\n")));
    }

    #[test]
    fn any_text_crosses_the_socket_unchanged(body in soup(MARKUP, 30), cut: Index) {
        let received = receive(request_line(body.clone()).as_bytes(), cut).unwrap().operation;
        let Operation::Write(write) = received else { panic!("{received:?}") };
        prop_assert_eq!(write.action, Action::Comment { body });
    }

    #[test]
    fn a_damaged_request_is_a_usage_error_that_repeats_none_of_it(damage in vec(any::<(Index, u8)>(), 1..4), cut: Index) {
        let mut bytes = request_line("swordfish".into()).into_bytes();
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        if let Err(fault) = receive(&bytes, cut) {
            prop_assert!(matches!(fault, Fault::Usage(why) if !why.contains("swordfish")));
        }
    }

    #[test]
    fn a_programs_messages_survive_any_noise_and_any_chunking(
        lines in vec((soup(MARKUP, 8), vec(any::<u8>(), 0..12), select(&["\n", "\r\n"][..])), 0..6),
        chunk_size in 1..64_usize,
    ) {
        let (mut stream, mut sent) = (Vec::new(), Vec::new());
        for (text, noise, end) in lines {
            sent.push(json!({ "text": text }));
            stream.extend([&noise, format!("{end}{}{end}", sent[sent.len() - 1]).as_bytes()].concat());
        }
        let mut received = frames(stream.trim_ascii_end(), chunk_size);
        // Noise can happen to spell `{}`.
        received.retain(|message| message.get("text").is_some());
        prop_assert_eq!(received, sent);
    }
}
