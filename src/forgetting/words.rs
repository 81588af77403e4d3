//! Splits a line into words, and words into pieces, in any script.
//!
//! `sk-ZEBRA-123` is one word of three pieces. Phrases are compared piece by piece, so letter case, punctuation and
//! Markdown make no difference. Where a script puts no spaces between words, each character is a word.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

use icu_normalizer::ComposingNormalizerBorrowed;

/// The weight of a word between spaces. A character of a script without spaces weighs less.
pub const WORD_WEIGHT: usize = 3;

/// These stay within a word when it goes on after them, as they do in an address or a password.
const JOINERS: &str = "-_./\\:@+=?&%#~'’!$*^";

/// Joiners, soft hyphens and direction marks, which come and go as text is copied.
const UNSEEN: [char; 8] = [
    '\u{AD}', '\u{200B}', '\u{200C}', '\u{200D}', '\u{200E}', '\u{200F}', '\u{2060}', '\u{FEFF}',
];

static COMMON: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("common_words.txt").split_whitespace().collect());

#[derive(Clone, Copy, Debug)]
pub struct Word<'a> {
    pub text: &'a str,

    script: Script,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Script {
    /// With the digits.
    Latin,
    /// Any other that puts spaces between words.
    Spaced,
    /// Chinese characters and katakana, of which one or two make a word.
    Dense,
    /// Thai and its neighbours, and Korean, which joins particles to its words.
    Syllabic,
    /// It mostly spells endings and particles.
    Hiragana,
}

/// The line in the one form that all its spellings share.
pub fn plain(line: &str) -> Cow<'_, str> {
    let mut line = Cow::Borrowed(line);
    if !line.is_ascii() {
        let seen = line.chars().filter(|c| !UNSEEN.contains(c));
        line = ComposingNormalizerBorrowed::new_nfkc()
            .normalize_iter(seen)
            .collect();
    }
    // In JSON, the letter of an escape would become part of the next word.
    if line.contains('\\') {
        line = line.replace("\\n", " ").replace("\\t", " ").into();
    }
    line
}

/// The words of a [`plain`] line.
pub fn words(line: &str) -> impl Iterator<Item = Word<'_>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let (offset, first, script) = first_letter(&line[from..])?;
        let start = from + offset;
        let length = if script.has_spaces() {
            spaced_word(&line[start..]).len()
        } else {
            first.len_utf8()
        };
        from = start + length;
        Some(Word {
            text: &line[start..from],
            script,
        })
    })
}

/// The stretches of letters and digits in one script.
pub fn pieces(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (offset, first, script) = first_letter(text)?;
        let rest = &text[offset..];
        let length = if script.has_spaces() {
            rest.find(|c| Script::of(c) != Some(script)).unwrap_or(rest.len())
        } else {
            first.len_utf8()
        };
        text = &rest[length..];
        Some(&rest[..length])
    })
}

/// Without letter case. Going through upper case makes `ß` equal `ss`, and the two Greek sigmas equal.
pub fn folded(piece: &str) -> Cow<'_, str> {
    if !piece.is_ascii() {
        return piece
            .chars()
            .flat_map(char::to_uppercase)
            .flat_map(char::to_lowercase)
            .collect();
    }
    if piece.bytes().any(|byte| byte.is_ascii_uppercase()) {
        return piece.to_ascii_lowercase().into();
    }
    piece.into()
}

/// Whether the piece says something by itself, as `the`, `thanks` and the `s` of `it's` do not.
pub fn is_telling(piece: &str) -> bool {
    match first_letter(piece) {
        None | Some((_, _, Script::Hiragana)) => false,
        Some((_, first, Script::Latin)) if piece.len() == 1 => first.is_ascii_digit(),
        Some(_) => !COMMON.contains(&*folded(piece)),
    }
}

impl Word<'_> {
    pub fn has_spaces(&self) -> bool {
        self.script.has_spaces()
    }

    pub fn is_telling(&self) -> bool {
        pieces(self.text).any(is_telling)
    }

    pub fn weight(&self) -> usize {
        match self.script {
            Script::Latin | Script::Spaced => WORD_WEIGHT,
            Script::Dense => 2,
            Script::Syllabic | Script::Hiragana => 1,
        }
    }
}

impl Script {
    /// `None` for what is no letter, digit or accent.
    fn of(c: char) -> Option<Self> {
        if c.is_ascii() {
            return c.is_ascii_alphanumeric().then_some(Self::Latin);
        }
        if !unicode_ident::is_xid_continue(c) {
            return None;
        }
        Some(match c as u32 {
            ..0x370 | 0x1E00..0x1F00 => Self::Latin,
            0x3040..0x30A0 => Self::Hiragana,
            0x3000..0xA000 | 0xF900..0xFB00 | 0x2_0000..0x4_0000 => Self::Dense,
            0xE00..0x10A0 | 0x1780..0x1800 | 0xAC00..0xD7B0 => Self::Syllabic,
            _ => Self::Spaced,
        })
    }

    fn has_spaces(self) -> bool {
        matches!(self, Self::Latin | Self::Spaced)
    }
}

fn first_letter(text: &str) -> Option<(usize, char, Script)> {
    text.char_indices()
        .find_map(|(offset, c)| Some((offset, c, Script::of(c)?)))
}

/// The word with which `text` begins.
fn spaced_word(text: &str) -> &str {
    let is_letter = |c| Script::of(c).is_some_and(Script::has_spaces);
    let end = text.find(|c| !is_letter(c) && !JOINERS.contains(c));
    text[..end.unwrap_or(text.len())].trim_end_matches(|c| !is_letter(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_splits_into_words_and_pieces() {
        for (line, expected_words, expected_pieces) in [
            ("Use **sk-A1**, now.", "Use|sk-A1|now", "Use|sk|A1|now"),
            ("_to: bob@a.io_", "to|bob@a.io", "to|bob|a|io"),
            ("密钥是ＡＢ１。", "密|钥|是|AB1", "密|钥|是|AB1"),
            ("وGLOBEX", "وGLOBEX", "و|GLOBEX"),
            ("नमस्ते cafe\u{301}", "नमस्ते|café", "नमस्ते|café"),
            (r#"{"a":"b\nkey"}"#, "a|b|key", "a|b|key"),
            ("--- 👍", "", ""),
        ] {
            let line = plain(line);
            let found: Vec<_> = words(&line).map(|word| word.text).collect();
            assert_eq!(found.join("|"), expected_words);
            assert_eq!(pieces(&line).collect::<Vec<_>>().join("|"), expected_pieces);
        }
    }
}
