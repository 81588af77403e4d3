//! What a text lost when it was taken back, and whether that changed what it says.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::fingerprint::{Fingerprinter, Fingerprints};
use super::version::{AgentTurn, Version, Writer};
use super::words;
use crate::model::ids::{Digest, GroupRole, ItemNumber, RetractionId, TurnId};
use crate::model::part::Key;
use crate::model::time::Time;

/// Changing one word breaks at most about this many runs.
const RUNS_THROUGH_A_WORD: usize = 8;
/// An edit that loses more words than this, or brings in more, is not searched for typos.
const MOST_TYPOS: usize = 12;
const MOST_CORRECTIONS: usize = 200;
/// Among shorter words, one other letter makes another word: `red` and `bed`.
const SHORTEST_MISSPELLING: usize = 4;
const LONGEST_MISSPELLING: usize = 24;

#[derive(Clone, Debug, PartialEq)]
pub struct Retraction {
    pub key: Key,
    /// Of the version that was taken back.
    pub source: Digest,
    pub created_at: Time,
    /// Who may have taken it back. GitHub does not say who removed a text, and its own writer always can.
    pub by: Writer,
    pub weight: Weight,
    pub contents: Contents,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Weight {
    /// A typo was fixed, or a few common words were changed. Nothing is marked, and nobody is told.
    Slight,
    Substantial,
}

/// A retraction that the Store has, with what it knew of the sessions then.
#[derive(Clone, Debug)]
pub struct StoredRetraction {
    pub id: RetractionId,
    pub retraction: Retraction,
    /// Empty if no session was ever given the text.
    pub holders: Vec<Holder>,
}

/// A group, and those of its turns that held the text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub item: ItemNumber,
    pub role: GroupRole,
    pub first_turn: TurnId,
    pub last_turn: TurnId,
}

impl StoredRetraction {
    pub(super) fn was_held_in(&self, AgentTurn { group, turn }: AgentTurn) -> bool {
        self.holders.iter().any(|holder| {
            let is_that_group = (holder.item, holder.role) == (group.item, group.role);
            is_that_group && (holder.first_turn..=holder.last_turn).contains(&turn)
        })
    }
}

impl Retraction {
    /// The text is hidden or gone.
    pub fn of_whole(key: Key, version: &Version) -> Self {
        Self {
            key,
            source: version.source,
            created_at: version.created_at,
            by: match version.writer {
                Writer::Agent => Writer::TrustedPerson,
                writer => writer,
            },
            weight: Weight::Substantial,
            contents: version.contents.clone(),
        }
    }

    /// A trusted person has turned `before` into `after`, which reads `body`. `None` if every line is still there.
    pub(super) fn of_edit(
        fingerprinter: &Fingerprinter,
        key: Key,
        before: &Version,
        after: &Version,
        body: &str,
    ) -> Option<Self> {
        if before.is_within(after) {
            return None;
        }
        let mut lost = before.contents.without(&after.contents);
        let new_lines = body.lines().filter(|line| !before.has_line(fingerprinter, line));
        let typos = typos(fingerprinter, &lost.words, new_lines);
        let loses_only_typos =
            lost.words.without(&typos).is_empty() && lost.tokens.without(&typos).is_empty();
        let breaks_few_runs = lost.runs.len() <= RUNS_THROUGH_A_WORD * typos.len().max(1);
        let cuts_nothing = after.contents.runs.len() + 1 + typos.len() >= before.contents.runs.len();
        let is_slight = loses_only_typos && breaks_few_runs && cuts_nothing;
        if is_slight && !typos.is_empty() {
            // A line that quotes the typo says what the text still says. A token may be a secret, however close.
            lost = Contents {
                tokens: lost.tokens,
                ..Contents::default()
            };
        }
        Some(Self {
            by: Writer::TrustedPerson,
            weight: if is_slight {
                Weight::Slight
            } else {
                Weight::Substantial
            },
            contents: lost,
            ..Self::of_whole(key, before)
        })
    }

    /// Whether it may interrupt a turn or start one, which nothing that an outsider or a bot can do may.
    pub fn is_trusted(&self) -> bool {
        self.by == Writer::TrustedPerson
    }
}

/// The lost words that are one slip of the finger from a word of the new lines.
fn typos<'a>(
    fingerprinter: &Fingerprinter,
    lost: &Fingerprints,
    new_lines: impl Iterator<Item = &'a str>,
) -> Fingerprints {
    if lost.is_empty() || lost.len() > MOST_TYPOS {
        return Fingerprints::default();
    }
    let mut corrections = BTreeSet::new();
    for line in new_lines {
        let line = words::plain(line);
        let spelt = words::pieces(&line).filter(|piece| piece.chars().all(char::is_alphabetic));
        corrections.extend(spelt.map(|piece| words::folded(piece).into_owned()));
    }
    if corrections.len() > MOST_CORRECTIONS {
        return Fingerprints::default();
    }
    let guesses = corrections.iter().flat_map(|word| misspellings(word));
    guesses
        .map(|guess| fingerprinter.piece(&guess))
        .filter(|guess| lost.contains(*guess))
        .collect()
}

/// `word` with two letters swapped, or one dropped, added or replaced.
fn misspellings(word: &str) -> Vec<String> {
    let letters: Vec<char> = word.chars().collect();
    let mut all = Vec::new();
    if letters.len() > LONGEST_MISSPELLING {
        return all;
    }
    let spliced = |at: usize, dropped: usize, added: &[char]| -> String {
        letters[..at]
            .iter()
            .chain(added)
            .chain(&letters[at + dropped..])
            .collect()
    };
    for (at, pair) in letters.windows(2).enumerate() {
        all.push(spliced(at, 2, &[pair[1], pair[0]]));
    }
    if letters.len() < SHORTEST_MISSPELLING {
        return all;
    }
    let alphabet: BTreeSet<char> = ('a'..='z').chain(letters.iter().copied()).collect();
    for at in 0..letters.len() {
        all.push(spliced(at, 1, &[]));
        for letter in &alphabet {
            all.push(spliced(at, 1, &[*letter]));
            all.push(spliced(at, 0, &[*letter]));
        }
    }
    all.extend(
        alphabet
            .iter()
            .map(|letter| spliced(letters.len(), 0, &[*letter])),
    );
    all
}
