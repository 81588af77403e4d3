//! The fingerprints of each text's latest version: what a read is judged against, and what it leaves behind.

use std::collections::{HashMap, HashSet};

use rusqlite::{Row, named_params, params};

use super::columns::{Coded, coded};
use super::{Observed, Result, Tx};
use crate::forgetting::{AgentTurn, Contents, Memory, Retraction, Update, Version, Writer};
use crate::model::ids::{CommentId, Digest, ItemNumber};
use crate::model::part::{Key, Part};
use crate::model::snapshot::Snapshot;
use crate::model::time::Time;
use crate::model::write::Effect;

/// A write that an agent has sent, or may have.
pub(super) struct SentWrite {
    pub effects: Vec<Effect>,
    turn: Option<AgentTurn>,
    changed_at: Time,
}

impl Tx<'_> {
    pub(super) fn memory(&self, snapshot: &Snapshot, began_at: Time) -> Result<Memory> {
        let items: Vec<_> = snapshot.items().map(|item| item.number).collect();
        let mut memory = Memory {
            retractions: self.retractions_reaching(&items)?,
            ..Memory::default()
        };
        for item in items {
            let mut seen_at = HashMap::new();
            for (key, version, at) in self.versions(item)? {
                if !snapshot.covers(key) {
                    continue;
                }
                seen_at.insert(key, at);
                memory.versions.insert(key, version);
            }
            self.recall_writes(&mut memory, item, &seen_at)?;
            memory.overtaken.extend(self.recorded_since(item, began_at)?);
            memory
                .fresh_starts
                .extend(self.fresh_start(item)?.map(|fresh_start| (item, fresh_start)));
        }
        Ok(memory)
    }

    /// Commits what a read found of the texts, with all that follows for those that were taken back.
    pub(super) fn save_text_changes(&self, observed: &Observed) -> Result<()> {
        let item = observed.snapshot.item.number;
        let review = &observed.observation.review;
        let mut overtaken = HashSet::new();
        for read in observed.snapshot.items() {
            overtaken.extend(self.recorded_since(read.number, observed.began_at)?);
        }
        for read in observed.snapshot.whole_items() {
            self.list_forgotten(read.number, &review.forgotten, observed.began_at)?;
        }
        let mut needs_reread = review.needs_reread;
        for update in &review.updates {
            if overtaken.contains(&update.key) {
                // An Issue and its pull request are read side by side, and mostly find the same.
                needs_reread |=
                    self.stored_source(update.key)? != update.version.as_ref().map(|it| it.source);
            } else {
                if update.key.1 == Part::Description && self.stored_source(update.key)?.is_some() {
                    self.reread_children(update.key.0, item)?;
                }
                self.save_update(update)?;
            }
        }
        for id in &review.undone {
            self.undo_retraction(*id)?;
        }
        if needs_reread {
            self.want_reread(item)?;
        }
        self.save_text_remnants(item, &review.remnants)
    }

    /// An item that is deleted takes all its text with it.
    pub(super) fn take_back_all(&self, item: ItemNumber) -> Result<()> {
        for (key, version, _) in self.versions(item)? {
            let retraction = Some(Retraction::of_whole(key, &version));
            self.save_update(&Update {
                key,
                version: None,
                retraction,
            })?;
        }
        Ok(())
    }

    /// A read cannot tell who deleted a comment, and a webhook can. Whoever wrote it, a trusted person takes it back.
    pub(super) fn note_trusted_deletion(&self, item: ItemNumber, comment: CommentId) -> Result<()> {
        self.run(
            "UPDATE text_versions SET writer = ? WHERE item = ? AND part = ? AND writer = ?",
            params![
                Coded(Writer::TrustedPerson),
                item,
                Coded(Part::Comment(comment)),
                Coded(Writer::Outsider)
            ],
        )?;
        Ok(())
    }

    pub(super) fn sent_writes(&self, item: ItemNumber) -> Result<Vec<SentWrite>> {
        self.rows(
            "SELECT effects, author, turn, changed_at FROM write_intents
             WHERE (item = ?1 OR created = ?1) AND class = 'agent' AND attempts > 0 AND state != 'rejected' ORDER BY id",
            [item],
            |row| {
                Ok(SentWrite {
                    effects: coded(row, "effects")?,
                    turn: agent_turn(row)?,
                    changed_at: row.get("changed_at")?,
                })
            },
        )
    }

    fn recall_writes(
        &self,
        memory: &mut Memory,
        item: ItemNumber,
        seen_at: &HashMap<Key, Time>,
    ) -> Result<()> {
        for write in self.sent_writes(item)? {
            for effect in write.effects {
                let (Effect::Created(source) | Effect::Wrote(_, source)) = effect else {
                    continue;
                };
                memory.writes.extend(write.turn.map(|turn| (source, turn)));
                let Effect::Wrote(part, _) = effect else { continue };
                let key = Key(item, part);
                let is_current = memory
                    .versions
                    .get(&key)
                    .is_some_and(|version| version.source == source);
                if !is_current && seen_at.get(&key).is_none_or(|at| *at < write.changed_at) {
                    memory.unseen_writes.insert(key);
                }
            }
        }
        // With a token, nothing on GitHub tells an item that an agent opened from one that a person did.
        let is_agents = "SELECT 1 FROM creators WHERE item = ?1 UNION SELECT 1 FROM items WHERE item = ?1 AND origin NOTNULL";
        if seen_at.is_empty() && self.any(is_agents, [item])? {
            memory
                .unseen_writes
                .extend([Key(item, Part::Title), Key(item, Part::Description)]);
        }
        Ok(())
    }

    /// With the time at which each was recorded.
    fn versions(&self, item: ItemNumber) -> Result<Vec<(Key, Version, Time)>> {
        self.rows("SELECT * FROM text_versions WHERE item = ?", [item], |row| {
            let version = Version {
                source: coded(row, "source")?,
                created_at: row.get("created_at")?,
                writer: coded(row, "writer")?,
                written_in: agent_turn(row)?,
                persons_lines: row.get("persons_lines")?,
                agents_lines: row.get("agents_lines")?,
                contents: contents(row)?,
            };
            Ok((Key(item, coded(row, "part")?), version, row.get("seen_at")?))
        })
    }

    /// A time in the future means that the clock was set back, and counts as long ago.
    fn recorded_since(&self, item: ItemNumber, since: Time) -> Result<Vec<Key>> {
        self.rows(
            "SELECT part FROM text_versions WHERE item = ?1 AND seen_at > ?2 AND seen_at <= ?3
             UNION SELECT part FROM retractions WHERE item = ?1 AND seen_at > ?2 AND seen_at <= ?3",
            params![item, since, self.now],
            |row| Ok(Key(item, coded(row, 0)?)),
        )
    }

    fn stored_source(&self, Key(item, part): Key) -> Result<Option<Digest>> {
        let sql = "SELECT source FROM text_versions WHERE item = ? AND part = ?";
        self.row(sql, params![item, Coded(part)], |row| coded(row, 0))
    }

    fn save_update(&self, update: &Update) -> Result<()> {
        let Key(item, part) = update.key;
        if let Some(retraction) = &update.retraction {
            self.take_back(retraction)?;
        }
        let Some(version) = &update.version else {
            self.run(
                "DELETE FROM text_versions WHERE item = ? AND part = ?",
                params![item, Coded(part)],
            )?;
            return Ok(());
        };
        self.run(
            "REPLACE INTO text_versions VALUES (:item, :part, :source, :created_at, :writer, :author, :turn,
                                                :persons_lines, :agents_lines, :tokens, :runs, :words, :now)",
            named_params! {
                ":item": item,
                ":part": Coded(part),
                ":source": Coded(version.source),
                ":created_at": version.created_at,
                ":writer": Coded(version.writer),
                ":author": version.written_in.map(|it| it.group),
                ":turn": version.written_in.map(|it| it.turn),
                ":persons_lines": version.persons_lines,
                ":agents_lines": version.agents_lines,
                ":tokens": version.contents.tokens,
                ":runs": version.contents.runs,
                ":words": version.contents.words,
                ":now": self.now,
            },
        )?;
        Ok(())
    }
}

pub(super) fn contents(row: &Row) -> rusqlite::Result<Contents> {
    Ok(Contents {
        tokens: row.get("tokens")?,
        runs: row.get("runs")?,
        words: row.get("words")?,
    })
}

fn agent_turn(row: &Row) -> rusqlite::Result<Option<AgentTurn>> {
    let both = Option::zip(row.get("author")?, row.get("turn")?);
    Ok(both.map(|(group, turn)| AgentTurn { group, turn }))
}
