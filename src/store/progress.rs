//! Keeps the paragraph on progress current in each status comment. `group::progress` decides what it says, and when.

use std::collections::BTreeMap;

use rusqlite::params;

use super::columns::{Coded, coded};
use super::{Result, Tx};
use crate::group::Group;
use crate::group::progress::{Shown, Situation};
use crate::model::ids::ItemNumber;
use crate::model::time::{HOUR, Time};
use crate::queue::Verdict;
use crate::writer::pacing::share_of_progress;

/// The items whose paragraphs will have to be removed.
const PASSING: &str = "SELECT item FROM progress WHERE topic != 'rest'";

impl Tx<'_> {
    /// Returns when to call it again if nothing else happens.
    pub(super) fn show_progress(&self, verdicts: &[(Group, Verdict)]) -> Result<Option<Time>> {
        let situations = self.busy_situations(verdicts)?;
        for item in self.values(PASSING, [])? {
            if !situations.contains_key(&item) {
                self.remove_progress(item)?;
            }
        }
        let mut deadlines = Vec::new();
        for (item, situation) in situations {
            deadlines.extend(self.update_progress(item, situation)?);
        }
        Ok(deadlines.into_iter().min())
    }

    /// For `@braid status`.
    pub(super) fn answer_status(&self, item: ItemNumber) -> Result<()> {
        let situation = match self.busy_situations(&self.verdicts(0)?)?.remove(&item) {
            Some(situation) => situation,
            None => {
                let line = self.item_lines(&[item])?.pop();
                let Some(line) = line else { return Ok(()) };
                Situation::AtRest {
                    state: line.state,
                    turns: line.turns,
                    tokens: line.tokens.total(),
                }
            }
        };
        self.save_progress(item, situation)
    }

    pub(super) fn shown_progress(&self, item: ItemNumber) -> Result<Option<Shown>> {
        self.row("SELECT * FROM progress WHERE item = ?", [item], |row| {
            Ok(Shown {
                topic: coded(row, "topic")?,
                text: row.get("text")?,
                at: row.get("at")?,
            })
        })
    }

    /// Of the items that are being worked on, or wait for a slot.
    fn busy_situations(&self, verdicts: &[(Group, Verdict)]) -> Result<BTreeMap<ItemNumber, Situation>> {
        let mut line = Vec::new();
        for (group, verdict) in verdicts {
            if matches!(verdict, Verdict::NoSlot | Verdict::RunnerFull) {
                line.push((self.batch(group.id)?, group.id));
            }
        }
        line.sort_by_key(|(batch, id)| (batch.rank(), *id));
        let mut situations = BTreeMap::new();
        for (place, (batch, id)) in (1..).zip(line) {
            situations.entry(id.item).or_insert(Situation::InLine {
                place,
                since: batch.oldest,
            });
        }
        // Where an item's agent and its reviewer both work, the older turn is told of.
        let working = self.rows(
            "SELECT item, id, started_at, commands, input_tokens + output_tokens FROM turns JOIN groups USING (group_id)
             WHERE state = 'running' ORDER BY +id DESC",
            [],
            |row| {
                let (item, turn, since, commands, tokens): (_, _, _, _, i64) = row.try_into()?;
                Ok((
                    item,
                    Situation::Working {
                        turn,
                        since,
                        commands,
                        tokens: tokens.unsigned_abs(),
                    },
                ))
            },
        )?;
        situations.extend(working);
        Ok(situations)
    }

    /// Returns when the next edit is due.
    fn update_progress(&self, item: ItemNumber, situation: Situation) -> Result<Option<Time>> {
        let delay = self.config.github.progress_seconds.0;
        let mut shown = self.shown_progress(item)?;
        if shown.take_if(|shown| shown.topic != situation.topic()).is_some() {
            self.remove_progress(item)?;
        }
        let due = situation.due(shown.as_ref(), delay);
        if due.is_none_or(|due| due > self.now) {
            return Ok(due);
        }
        if self.has_room_for_progress()? && self.take_progress_edit(shown.is_none())? {
            self.save_progress(item, situation)?;
        }
        Ok(Some(self.now + delay))
    }

    /// Each paragraph that is up, or is to be, counts once more, for its removal.
    fn take_progress_edit(&self, is_first: bool) -> Result<bool> {
        let mut own: Vec<Time> =
            self.values("SELECT at FROM progress_edits WHERE at > ?", [self.now - HOUR])?;
        own.extend(self.values::<ItemNumber>(PASSING, [])?.iter().map(|_| self.now));
        let cost = if is_first { 2 } else { 1 };
        let is_allowed = self
            .neighbours
            .sendings
            .progress
            .decide(&self.config.storage, own, |all, own| {
                let used = all.iter().filter(|at| **at > self.now - HOUR).count();
                let is_allowed = used + cost <= share_of_progress(&self.config.github);
                if is_allowed {
                    own.extend(std::iter::repeat_n(self.now, cost));
                }
                is_allowed
            });
        if is_allowed {
            self.run("INSERT INTO progress_edits VALUES (?)", [self.now])?;
        }
        Ok(is_allowed)
    }

    fn save_progress(&self, item: ItemNumber, situation: Situation) -> Result<()> {
        self.run(
            "REPLACE INTO progress VALUES (?, ?, ?, ?)",
            params![
                item,
                Coded(situation.topic()),
                situation.paragraph(self.now),
                self.now
            ],
        )?;
        self.announce(item)
    }

    fn remove_progress(&self, item: ItemNumber) -> Result<()> {
        self.run("DELETE FROM progress WHERE item = ?", [item])?;
        self.run("INSERT INTO progress_edits VALUES (?)", [self.now])?;
        self.announce(item)
    }
}
