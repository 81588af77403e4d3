//! One version of one text, without its prose, and who wrote each of its lines.

use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::fingerprint::{Fingerprinter, Fingerprints};
use super::review::{Memory, Text};
use crate::context::visible::without_ticks;
use crate::model::ids::{Digest, GroupId, TurnId};
use crate::model::time::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    pub source: Digest,
    /// When the text was created, by GitHub's clock. Nothing older can be repeating it.
    pub created_at: Time,
    pub writer: Writer,
    /// The turn that wrote it, or else the latest that wrote an earlier version.
    pub written_in: Option<AgentTurn>,
    pub persons_lines: Fingerprints,
    pub agents_lines: Fingerprints,
    pub contents: Contents,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AgentTurn {
    pub group: GroupId,
    pub turn: TurnId,
}

/// Who answers for a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Writer {
    TrustedPerson,
    Outsider,
    Agent,
    /// One that is not Braid.
    Bot,
}

impl Version {
    /// `body` is what a reader sees of `text`.
    pub(super) fn of(fingerprinter: &Fingerprinter, memory: &Memory, text: &Text, body: &str) -> Self {
        let earlier = memory.versions.get(&text.key);
        let body = without_ticks(body);
        let lines: Vec<_> = text.lines(&body).filter(|line| !line.trim().is_empty()).collect();
        let all: Fingerprints = lines.iter().map(|line| fingerprinter.line(line)).collect();
        // A person may have edited an agent's text before any read saw it.
        let missed_agents_version =
            memory.unseen_writes.contains(&text.key) || (earlier.is_none() && text.is_agents);
        let new_lines_are_agents = text.writer == Writer::Agent || missed_agents_version;
        let reworded = earlier.filter(|earlier| !earlier.agents_lines.without(&all).is_empty());

        let is_agents = |line: &&&str| {
            let fingerprint = fingerprinter.line(line);
            match earlier {
                Some(earlier) if earlier.agents_lines.contains(fingerprint) => true,
                Some(earlier) if earlier.persons_lines.contains(fingerprint) => false,
                // A person who corrects a word in an agent's line has not made the rest of it their own.
                _ => {
                    new_lines_are_agents
                        || reworded.is_some_and(|earlier| earlier.has_most_of(fingerprinter, line))
                }
            }
        };
        let agents_lines: Fingerprints = lines
            .iter()
            .filter(is_agents)
            .map(|line| fingerprinter.line(line))
            .collect();
        Self {
            source: text.source,
            created_at: text.created_at,
            writer: text.writer,
            written_in: memory
                .writes
                .get(&text.source)
                .copied()
                .or(earlier.and_then(|it| it.written_in)),
            persons_lines: all.without(&agents_lines),
            agents_lines,
            contents: Contents::of(fingerprinter, lines),
        }
    }

    /// In a text that an agent had a hand in, a line that is not known counts as the agent's.
    pub(super) fn is_persons_line(&self, fingerprinter: &Fingerprinter, line: &str) -> bool {
        if self.writer == Writer::Bot || self.persons_lines.is_empty() {
            return false;
        }
        self.agents_lines.is_empty()
            || self
                .persons_lines
                .contains(fingerprinter.line(&without_ticks(line)))
    }

    pub(super) fn has_line(&self, fingerprinter: &Fingerprinter, line: &str) -> bool {
        let line = fingerprinter.line(&without_ticks(line));
        self.agents_lines.contains(line) || self.persons_lines.contains(line)
    }

    /// Whether every line is still in `later`, so that the edit only added some, or ticked a box.
    pub(super) fn is_within(&self, later: &Self) -> bool {
        let mut lines = self.persons_lines.iter().chain(self.agents_lines.iter());
        lines.all(|line| later.persons_lines.contains(line) || later.agents_lines.contains(line))
    }

    fn has_most_of(&self, fingerprinter: &Fingerprinter, line: &str) -> bool {
        let words = Contents::of(fingerprinter, [line]).words;
        let new_words = words.without(&self.contents.words);
        new_words.len() * 2 < words.len()
    }
}
