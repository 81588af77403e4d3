//! Which groups hold or ever held each text, on any item, and what becomes of them when it is taken back.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::params;

use super::columns::{Coded, coded};
use super::versions::contents;
use super::{Result, Tx};
use crate::context::blocks::Held;
use crate::forgetting::{CleaningScope, Holder, Retraction, StoredRetraction};
use crate::group::{Fence, Reset};
use crate::model::ids::{GroupId, ItemNumber, RetractionId, SessionId, TurnId};
use crate::model::part::{Key, Part};

/// Each group, with the first of its turns that held the text.
type Holders = BTreeMap<GroupId, TurnId>;

impl Tx<'_> {
    /// The descriptions and comments that are held by a session of the group that may still write.
    pub fn bodies_held(&self, group: GroupId) -> Result<Vec<Key>> {
        let texts = self
            .held(group)?
            .into_iter()
            .flat_map(|held| held.parts.into_keys());
        Ok(texts
            .filter(|key| matches!(key.1, Part::Description | Part::Comment(_)))
            .collect())
    }

    pub fn retractions_reaching(&self, items: &[ItemNumber]) -> Result<Vec<StoredRetraction>> {
        self.rows(
            "SELECT * FROM retractions WHERE id IN
                (SELECT retraction FROM retraction_reach WHERE item IN (SELECT value FROM json_each(?)))",
            [Coded(items)],
            |row| {
                let retraction = Retraction {
                    key: Key(row.get("item")?, coded(row, "part")?),
                    source: coded(row, "source")?,
                    created_at: row.get("created_at")?,
                    by: coded(row, "taken_by")?,
                    weight: coded(row, "weight")?,
                    contents: contents(row)?,
                };
                Ok(StoredRetraction {
                    id: row.get("id")?,
                    retraction,
                    holders: coded(row, "holders")?,
                })
            },
        )
    }

    /// Notes the texts that a session is about to hold for the first time. That outlasts the session.
    pub(super) fn note_holdings(&self, session: SessionId, held: &Held) -> Result<()> {
        let before = self.held_by(session)?;
        let sql = "SELECT group_id, id FROM turns WHERE session = ? ORDER BY id DESC";
        let Some((group, turn)) = self.row(sql, [session], |row| <(GroupId, TurnId)>::try_from(row))? else {
            return Ok(());
        };
        for Key(item, part) in held.parts.keys().filter(|key| !before.parts.contains_key(key)) {
            if matches!(part, Part::Title | Part::Description | Part::Comment(_)) {
                self.run(
                    "INSERT OR IGNORE INTO holdings VALUES (?, ?, ?, ?)",
                    params![item, group, Coded(part), turn],
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn holders_of_item(&self, item: ItemNumber) -> Result<Vec<GroupId>> {
        // It steps from each group to the next, and never reads through their thousands of rows.
        self.values(
            "WITH RECURSIVE holders (id) AS (
                SELECT min(group_id) FROM holdings WHERE item = ?1
                UNION ALL
                SELECT (SELECT min(group_id) FROM holdings WHERE item = ?1 AND group_id > id) FROM holders WHERE id NOTNULL)
             SELECT id FROM holders WHERE id NOTNULL",
            [item],
        )
    }

    /// Ends the sessions that hold the text, has their groups clean up, and has every item reread that may repeat it.
    pub(super) fn take_back(&self, retraction: &Retraction) -> Result<()> {
        let Key(origin, part) = retraction.key;
        let sql = "SELECT group_id, first_turn FROM holdings WHERE item = ? AND part = ?";
        let mut holders =
            Holders::from_iter(self.rows(sql, params![origin, Coded(part)], |row| row.try_into())?);
        if retraction.contents.is_empty() {
            // There is nothing that a note or a reply could repeat, so only a session that has the text itself is out of date.
            for group in holders.into_keys() {
                if self
                    .held(group)?
                    .iter()
                    .any(|held| held.parts.contains_key(&retraction.key))
                {
                    self.end_sessions(group, retraction)?;
                }
            }
            return Ok(());
        }
        let mut reach = BTreeSet::from([origin]);
        for (item, since) in self.items_written_by(&holders)? {
            if reach.insert(item) {
                // Whoever reads that item may have been given an echo.
                for reader in self.holders_of_item(item)? {
                    holders.entry(reader).or_insert(since);
                }
            }
        }
        reach.extend(holders.keys().map(|group| group.item));
        self.record_retraction(retraction, &holders, &reach)?;
        for (group, first_turn) in holders {
            self.drop_turn_logs(group, first_turn)?;
            self.want_cleaning(group, CleaningScope::Repetitions)?;
            self.end_sessions(group, retraction)?;
        }
        reach.into_iter().try_for_each(|item| self.want_reread(item))
    }

    /// The text is back, so the items that repeat it no longer have anything to tell of.
    pub(super) fn undo_retraction(&self, id: RetractionId) -> Result<()> {
        for item in self.values("SELECT item FROM retraction_reach WHERE retraction = ?", [id])? {
            self.want_reread(item)?;
            self.want_branches_searched_again(item)?;
        }
        self.run("DELETE FROM retractions WHERE id = ?", [id])?;
        Ok(())
    }

    /// Forgets the fingerprints and holdings of items that Braid has long left alone. A retraction that an agent may
    /// have repeated is kept, because the repetition stays on GitHub.
    pub(super) fn prune_fingerprints(&self) -> Result<()> {
        let followed =
            "SELECT item FROM ledgers UNION SELECT issue FROM associations JOIN ledgers ON item = pull";
        self.run(
            "DELETE FROM holdings WHERE group_id NOT IN (SELECT group_id FROM groups JOIN ledgers USING (item))",
            [],
        )?;
        self.run(
            &format!(
                "DELETE FROM text_versions WHERE item NOT IN ({followed} UNION SELECT item FROM holdings)"
            ),
            [],
        )?;
        self.run(
            &format!("DELETE FROM retractions WHERE holders = '[]' AND item NOT IN ({followed})"),
            [],
        )?;
        Ok(())
    }

    /// The items on which the groups have written since they first held the text, with the earliest such turn.
    fn items_written_by(&self, holders: &Holders) -> Result<Vec<(ItemNumber, TurnId)>> {
        let mut written = Vec::new();
        for (group, first_turn) in holders {
            written.extend(self.rows(
                "SELECT coalesce(created, item), min(turn) FROM write_intents
                 WHERE author = ? AND turn >= ? AND attempts > 0 GROUP BY 1",
                params![group, first_turn],
                |row| <(ItemNumber, TurnId)>::try_from(row),
            )?);
        }
        written.sort();
        Ok(written)
    }

    fn record_retraction(
        &self,
        retraction: &Retraction,
        holders: &Holders,
        reach: &BTreeSet<ItemNumber>,
    ) -> Result<()> {
        let Retraction {
            key: Key(item, part),
            source,
            created_at,
            by,
            weight,
            contents,
        } = retraction;
        let last_turn = self.value("SELECT max(id) FROM turns", [])?.unwrap_or_default();
        let holders: Vec<_> = holders
            .iter()
            .map(|(&GroupId { item, role }, &first_turn)| Holder {
                item,
                role,
                first_turn,
                last_turn,
            })
            .collect();
        let id = self.insert(
            "INSERT INTO retractions (item, part, source, created_at, taken_by, weight, tokens, runs, words, holders, seen_at)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                item,
                Coded(part),
                Coded(source),
                created_at,
                Coded(by),
                Coded(weight),
                contents.tokens,
                contents.runs,
                contents.words,
                Coded(holders),
                self.now
            ],
        )?;
        for item in reach {
            self.run("INSERT INTO retraction_reach VALUES (?, ?)", params![item, id])?;
        }
        Ok(())
    }

    fn end_sessions(&self, group: GroupId, retraction: &Retraction) -> Result<()> {
        self.update_group(group, |group| {
            if !retraction.is_trusted() {
                return self.reset(group.id, Reset::NextSession);
            }
            // The person may still be editing.
            group.restart_quiet_window(self.now);
            self.reset(group.id, Reset::RunningTurn(Fence::Invalidated))
        })
    }
}
