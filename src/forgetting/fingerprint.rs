//! Keyed fingerprints. They tell whether two texts share a phrase, and without the key they tell nothing of it.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::words;
use crate::model::ids::Digest;

/// The most pieces that a phrase can have.
pub const LONGEST_PHRASE: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Fingerprint(u64);

/// A set of fingerprints.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fingerprints(Vec<Fingerprint>);

pub type FingerprintMap<T> = HashMap<Fingerprint, T, BuildHasherDefault<Unchanged>>;

/// A fingerprint is already a keyed hash, and a read may look up millions.
#[derive(Default)]
pub struct Unchanged(u64);

/// Holds the key.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Fingerprinter(SipHasher13);

impl Fingerprinter {
    pub fn new(secret: &str) -> Self {
        Self(SipHasher13::new_with_key(Digest::of(secret).as_bytes()))
    }

    /// Of a whole line, letter for letter.
    pub(super) fn line(&self, line: &str) -> Fingerprint {
        Fingerprint(self.0.hash(line.trim().as_bytes()))
    }

    pub(super) fn piece(&self, piece: &str) -> Fingerprint {
        Fingerprint(self.0.hash(words::folded(piece).as_bytes()))
    }

    /// Of each piece of a plain text, in order.
    pub(super) fn pieces(&self, text: &str) -> Vec<Fingerprint> {
        words::pieces(text).map(|piece| self.piece(piece)).collect()
    }

    /// Visits every phrase that `line` could be repeating: each piece, and each stretch of pieces.
    pub(super) fn for_each_phrase(&self, line: &str, mut visit: impl FnMut(Fingerprint)) {
        let pieces = self.pieces(&words::plain(line));
        for (index, first) in pieces.iter().enumerate() {
            let mut phrase = *first;
            visit(phrase);
            for next in pieces[index + 1..].iter().take(LONGEST_PHRASE - 1) {
                phrase = phrase.followed_by(*next);
                visit(phrase);
            }
        }
    }
}

impl std::fmt::Debug for Fingerprinter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Fingerprinter")
    }
}

impl Fingerprint {
    /// Of the pieces in this order. One that is too long goes by its end, where addresses differ.
    pub fn of_phrase(pieces: &[Self]) -> Option<Self> {
        let end = &pieces[pieces.len().saturating_sub(LONGEST_PHRASE)..];
        end.iter().copied().reduce(Self::followed_by)
    }

    fn followed_by(self, next: Self) -> Self {
        const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
        Self(self.0.wrapping_mul(ODD).rotate_left(29) ^ next.0)
    }
}

impl Fingerprints {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.iter()
            .flat_map(|fingerprint| fingerprint.0.to_le_bytes())
            .collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let (numbers, _) = bytes.as_chunks();
        numbers
            .iter()
            .map(|number| Fingerprint(u64::from_le_bytes(*number)))
            .collect()
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn contains(&self, fingerprint: Fingerprint) -> bool {
        self.0.binary_search(&fingerprint).is_ok()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Fingerprint> + '_ {
        self.0.iter().copied()
    }

    pub(super) fn without(&self, others: &Self) -> Self {
        Self(
            self.iter()
                .filter(|fingerprint| !others.contains(*fingerprint))
                .collect(),
        )
    }
}

impl FromIterator<Fingerprint> for Fingerprints {
    fn from_iter<I: IntoIterator<Item = Fingerprint>>(fingerprints: I) -> Self {
        let mut sorted = Vec::from_iter(fingerprints);
        sorted.sort_unstable();
        sorted.dedup();
        Self(sorted)
    }
}

impl Hasher for Unchanged {
    fn write_u64(&mut self, number: u64) {
        self.0 = number;
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("only fingerprints are keys, and each is one number");
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
