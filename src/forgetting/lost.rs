//! What was taken back and stands nowhere, and the lines that repeat it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::contents;
use super::fingerprint::{Fingerprint, FingerprintMap, Fingerprinter};
use super::retraction::{Retraction, Weight};
use super::version::Writer;
use crate::model::ids::ItemNumber;
use crate::model::time::Time;

/// It stands in place of one or more lines.
pub const WITHHELD: &str = "[withheld by Braid: this repeated text that was taken back]";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lost {
    fingerprinter: Fingerprinter,
    phrases: FingerprintMap<Phrase>,
    /// For each retraction, its item, unless it is too slight to tell anyone of.
    origins: Vec<Option<ItemNumber>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Phrase {
    /// The retractions that lost it.
    losers: Vec<Loser>,
    /// A person's quotation still shows it.
    is_quoted: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Loser {
    /// Its place among the retractions.
    index: usize,
    created_at: Time,
    is_bots: bool,
    /// It lost a single ordinary word, which is no repetition wherever it appears.
    is_only_a_word: bool,
}

/// What one line repeats.
#[derive(Default)]
pub(super) struct Repetition {
    /// The retractions, by their places.
    pub of: BTreeSet<usize>,
    /// Some of it is in no standing text.
    pub is_lost: bool,
}

impl Lost {
    /// All that `retractions` lost, as if no text were standing.
    pub fn new<'a>(
        fingerprinter: Fingerprinter,
        retractions: impl IntoIterator<Item = &'a Retraction>,
    ) -> Self {
        let mut phrases = FingerprintMap::<Phrase>::default();
        let mut origins = Vec::new();
        for (index, retraction) in retractions.into_iter().enumerate() {
            origins.push((retraction.weight == Weight::Substantial).then_some(retraction.key.0));
            let repeatable = retraction.contents.phrases().map(|phrase| (phrase, false));
            let words = retraction.contents.words.iter().map(|word| (word, true));
            for (phrase, is_only_a_word) in repeatable.chain(words) {
                phrases.entry(phrase).or_default().losers.push(Loser {
                    index,
                    created_at: retraction.created_at,
                    is_bots: retraction.by == Writer::Bot,
                    is_only_a_word,
                });
            }
        }
        Self {
            fingerprinter,
            phrases,
            origins,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.phrases.is_empty()
    }

    /// Whether a line of a note, a commit or a file repeats something that is lost.
    pub fn is_in(&self, line: &str) -> bool {
        self.repetition(line, Time::LATEST).is_lost
    }

    /// The items from which something was taken back that a line of a commit or a file repeats.
    pub fn origins(&self, line: &str, written_at: Time) -> BTreeSet<ItemNumber> {
        let repeated = self.repetition(line, written_at).of;
        repeated
            .into_iter()
            .filter_map(|index| self.origins[index])
            .collect()
    }

    /// Takes away what a person's line says. Returns whether the line quotes something that was taken back.
    pub(super) fn keep_standing(&mut self, line: &str, written_at: Time) -> bool {
        let shared = self.shared_with(line);
        if shared.is_empty() {
            return false;
        }
        let is_quotation = line.trim_start().starts_with('>');
        let keys = contents::keys(&self.fingerprinter, line);
        let mut quotes = false;
        for fingerprint in shared {
            let Some(phrase) = self.phrases.get_mut(&fingerprint) else {
                continue;
            };
            let is_copied = is_quotation || keys.contains(fingerprint);
            if is_copied && phrase.losers.iter().any(|loser| loser.created_at <= written_at) {
                (phrase.is_quoted, quotes) = (true, true);
            } else {
                self.phrases.remove(&fingerprint);
            }
        }
        quotes
    }

    /// A bot that replaces its report with a new one has not taken back what the two share.
    pub(super) fn keep_bots(&mut self, line: &str) {
        for fingerprint in self.shared_with(line) {
            if let Some(phrase) = self.phrases.get_mut(&fingerprint) {
                phrase.losers.retain(|loser| !loser.is_bots);
            }
        }
    }

    /// The retractions that lost anything which no standing text has, by their places.
    pub(super) fn retractions(&self) -> BTreeSet<usize> {
        let unquoted = self.phrases.values().filter(|phrase| !phrase.is_quoted);
        unquoted
            .flat_map(|phrase| &phrase.losers)
            .map(|loser| loser.index)
            .collect()
    }

    pub(super) fn repetition(&self, line: &str, written_at: Time) -> Repetition {
        let mut repetition = Repetition::default();
        // Someone may take back a comment that quoted the marker.
        if line.trim() == WITHHELD {
            return repetition;
        }
        for fingerprint in self.shared_with(line) {
            let phrase = &self.phrases[&fingerprint];
            let is_repeated = |loser: &&Loser| !loser.is_only_a_word && loser.created_at <= written_at;
            for loser in phrase.losers.iter().filter(is_repeated) {
                repetition.of.insert(loser.index);
                repetition.is_lost |= !phrase.is_quoted;
            }
        }
        repetition
    }

    fn shared_with(&self, line: &str) -> BTreeSet<Fingerprint> {
        let mut shared = BTreeSet::new();
        if !self.is_empty() {
            self.fingerprinter.for_each_phrase(line, |phrase| {
                if self.phrases.contains_key(&phrase) {
                    shared.insert(phrase);
                }
            });
        }
        shared
    }
}
