//! What there is to repeat in a text: its distinctive tokens and its runs of words.

use std::ops::Range;

use super::fingerprint::{Fingerprint, Fingerprinter, Fingerprints, LONGEST_PHRASE};
use super::words::{self, WORD_WEIGHT, Word};

/// A run has four words or more, or is a whole line of three.
const RUN_WEIGHT: usize = 4 * WORD_WEIGHT;
const SHORT_LINE_WEIGHT: usize = 3 * WORD_WEIGHT;
/// So `I think we should` is no run.
const TELLING_WORDS_IN_A_RUN: usize = 2;

/// What follows one of these is a token, however ordinary a word it is.
const ANNOUNCERS: [&str; 6] = ["password", "passwd", "passphrase", "passcode", "codename", "pin"];

/// These part an address or an assignment into things that can be repeated alone.
const SEPARATORS: [char; 8] = ['/', '\\', ':', '=', '?', '&', '#', '+'];

const QUOTES: [(char, char); 9] = [
    ('"', '"'),
    ('`', '`'),
    ('\'', '\''),
    ('“', '”'),
    ('‘', '’'),
    ('„', '“'),
    ('«', '»'),
    ('「', '」'),
    ('《', '》'),
];
/// A longer quotation is no name, and has runs of its own.
const LONGEST_NAME_BYTES: usize = 80;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contents {
    /// Keys, addresses, identifiers and quoted names.
    pub tokens: Fingerprints,
    pub runs: Fingerprints,
    /// The telling words. One alone is no repetition: they show whether an edit has changed what the text says.
    pub words: Fingerprints,
}

impl Contents {
    pub(super) fn of<'a>(fingerprinter: &Fingerprinter, lines: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut tokens, mut runs, mut telling) = (Vec::new(), Vec::new(), Vec::new());
        for line in lines {
            let plain = words::plain(line);
            let line = Line::new(fingerprinter, &plain);
            let names = quoted_names(&plain).into_iter();
            let distinctive = line.spaced_words().flat_map(distinctive_parts);
            let found = distinctive.chain(names).chain(announced(&plain));
            tokens.extend(found.filter_map(|token| Fingerprint::of_phrase(&fingerprinter.pieces(token))));
            runs.extend(line.runs());
            let pieces = line.spaced_words().flat_map(words::pieces);
            telling.extend(
                pieces
                    .filter(|piece| words::is_telling(piece))
                    .map(|piece| fingerprinter.piece(piece)),
            );
        }
        Self {
            tokens: tokens.into_iter().collect(),
            runs: runs.into_iter().collect(),
            words: telling.into_iter().collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty() && self.runs.is_empty() && self.words.is_empty()
    }

    /// What counts as repeated wherever it appears.
    pub(super) fn phrases(&self) -> impl Iterator<Item = Fingerprint> + '_ {
        self.tokens.iter().chain(self.runs.iter())
    }

    pub(super) fn without(&self, others: &Self) -> Self {
        Self {
            tokens: self.tokens.without(&others.tokens),
            runs: self.runs.without(&others.runs),
            words: self.words.without(&others.words),
        }
    }
}

/// The tokens of a line that nobody arrives at by chance: keys and mail addresses.
pub fn keys(fingerprinter: &Fingerprinter, line: &str) -> Fingerprints {
    let line = words::plain(line);
    let tokens = words::words(&line).flat_map(|word| distinctive_parts(word.text));
    let is_key = |token: &&str| token.contains('@') || (token.len() >= 8 && mixes_letters_and_digits(token));
    tokens
        .filter(is_key)
        .filter_map(|token| Fingerprint::of_phrase(&fingerprinter.pieces(token)))
        .collect()
}

struct Line<'a> {
    words: Vec<Weighed<'a>>,
    pieces: Vec<Fingerprint>,
}

struct Weighed<'a> {
    word: Word<'a>,
    is_telling: bool,
    /// Its place among the line's pieces.
    pieces: Range<usize>,
}

impl<'a> Line<'a> {
    fn new(fingerprinter: &Fingerprinter, plain: &'a str) -> Self {
        let mut line = Self {
            words: Vec::new(),
            pieces: Vec::new(),
        };
        for word in words::words(plain) {
            let first = line.pieces.len();
            line.pieces
                .extend(words::pieces(word.text).map(|piece| fingerprinter.piece(piece)));
            line.words.push(Weighed {
                word,
                is_telling: word.is_telling(),
                pieces: first..line.pieces.len(),
            });
        }
        line
    }

    fn spaced_words(&self) -> impl Iterator<Item = &'a str> {
        self.words
            .iter()
            .filter(|it| it.word.has_spaces())
            .map(|it| it.word.text)
    }

    fn runs(&self) -> impl Iterator<Item = Fingerprint> {
        let weight: usize = self.words.iter().map(|it| it.word.weight()).sum();
        let needed = weight.clamp(SHORT_LINE_WEIGHT, RUN_WEIGHT);
        (0..self.words.len()).filter_map(move |first| self.shortest_run(first, needed))
    }

    fn shortest_run(&self, first: usize, needed_weight: usize) -> Option<Fingerprint> {
        let start = self.words[first].pieces.start;
        let (mut weight, mut telling) = (0, 0);
        for next in &self.words[first..] {
            let pieces = &self.pieces[start..next.pieces.end];
            if pieces.len() > LONGEST_PHRASE {
                break;
            }
            weight += next.word.weight();
            telling += usize::from(next.is_telling);
            if weight >= needed_weight && telling >= TELLING_WORDS_IN_A_RUN {
                return Fingerprint::of_phrase(pieces);
            }
        }
        None
    }
}

/// The word if it is distinctive, and those of its parts that are so by themselves.
fn distinctive_parts(word: &str) -> Vec<&str> {
    if word.len() < 20 && word.bytes().skip(1).all(|byte| byte.is_ascii_lowercase()) {
        return Vec::new();
    }
    let parts = [word]
        .into_iter()
        .chain(word.split(SEPARATORS))
        .chain(words::pieces(word));
    parts.filter(|part| is_distinctive(part)).collect()
}

fn is_distinctive(text: &str) -> bool {
    let length = text.chars().count();
    let count = |is_it: fn(char) -> bool| text.chars().filter(|c| is_it(*c)).count();
    let telling_pieces = words::pieces(text)
        .filter(|piece| words::is_telling(piece))
        .count();
    if length < 4 || telling_pieces == 0 {
        return false;
    }
    let has_inner_capital = text
        .chars()
        .zip(text.chars().skip(1))
        .any(|(a, b)| a.is_lowercase() && b.is_uppercase());
    let is_in_capitals = count(char::is_uppercase) >= 4 && count(char::is_lowercase) == 0;
    let is_number = count(char::is_numeric) >= 5;
    let is_code = length >= 5 && mixes_letters_and_digits(text);
    let is_address = length >= 6 && text.contains(['@', '.', '_']);
    let is_compound = telling_pieces >= 3;
    has_inner_capital || is_in_capitals || is_number || is_code || is_address || is_compound || length >= 20
}

fn mixes_letters_and_digits(text: &str) -> bool {
    text.contains(char::is_alphabetic) && text.contains(char::is_numeric)
}

fn announced(line: &str) -> impl Iterator<Item = &str> {
    let announces = |piece: &str| ANNOUNCERS.iter().any(|word| piece.eq_ignore_ascii_case(word));
    let pieces = || words::pieces(line).filter(|piece| *piece != "is");
    let pairs = pieces().zip(pieces().skip(1));
    pairs
        .filter(move |(before, piece)| announces(before) && piece.len() >= 4 && words::is_telling(piece))
        .map(|(_, piece)| piece)
}

fn quoted_names(line: &str) -> Vec<&str> {
    let mut names = Vec::new();
    // Up to here the line is inside a quotation, whose closing mark opens no other.
    let mut quoted_until = 0;
    for (at, mark) in line.char_indices() {
        let Some((_, closing)) = QUOTES.iter().find(|(opening, _)| *opening == mark) else {
            continue;
        };
        let is_apostrophe = line[..at].ends_with(|c: char| c.is_ascii_alphanumeric()) && mark == '\'';
        if at < quoted_until || is_apostrophe {
            continue;
        }
        let start = at + mark.len_utf8();
        let mut within_reach = line[start..]
            .char_indices()
            .take_while(|(offset, _)| *offset <= LONGEST_NAME_BYTES);
        let Some((length, _)) = within_reach.find(|(_, c)| c == closing) else {
            continue;
        };
        quoted_until = start + length + 1;
        let name = &line[start..start + length];
        let letters: usize = words::pieces(name).map(str::len).sum();
        if letters >= 4 && words::pieces(name).any(words::is_telling) {
            names.push(name);
        }
    }
    names
}
