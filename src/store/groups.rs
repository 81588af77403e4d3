//! Agent Groups. Every change goes through [`Tx::save_group`], which keeps what depends on a group in step with it.

use std::path::{Path, PathBuf};

use rusqlite::{Row, params};

use super::columns::{Coded, coded};
use super::{Nudge, Result, Tx};
use crate::context::marker::{Marker, Purpose};
use crate::group::step::Record;
use crate::group::{Cause, Group, Moment, Phase, Reset, notice};
use crate::model::ids::{Digest, Generation, ItemKind, ItemNumber};
use crate::model::time::Time;
use crate::model::write::Write;

const BUSY: &str = "granted OR unassign_at IS NOT NULL OR reset_at IS NOT NULL";

impl Tx<'_> {
    pub fn group(&self, item: ItemNumber) -> Result<Option<Group>> {
        self.row("SELECT * FROM work_items WHERE item = ?", [item], group)
    }

    pub fn record(&self, item: ItemNumber) -> Result<Option<Record>> {
        let Some(group) = self.group(item)? else {
            return Ok(None);
        };
        Ok(Some(Record {
            group,
            turn: self.live_turn(item)?,
            reusable: self.value(
                "SELECT id FROM provider_sessions WHERE item = ? AND reusable",
                [item],
            )?,
            unsteered: self.has_pending_mention(item)?,
        }))
    }

    pub(super) fn has_pending_mention(&self, item: ItemNumber) -> Result<bool> {
        self.any(
            "SELECT 1 FROM events WHERE item = ? AND state = 'pending' AND kind = ?",
            params![item, Coded(crate::events::EventKind::Mention { stop: false })],
        )
    }

    /// The groups that need an actor.
    pub fn busy_groups(&self) -> Result<Vec<ItemNumber>> {
        self.values(&format!("SELECT item FROM work_items WHERE {BUSY}"), [])
    }

    pub fn is_busy(&self, item: ItemNumber) -> Result<bool> {
        self.any(
            &format!("SELECT 1 FROM work_items WHERE item = ? AND ({BUSY})"),
            [item],
        )
    }

    /// An attempt to run the group came to nothing.
    pub fn fail(&self, item: ItemNumber, cause: Cause, detail: Option<String>) -> Result<()> {
        self.update_group(item, |group| {
            group.fail(cause, detail, self.moment(group.kind));
            Ok(())
        })
    }

    pub fn expire(&self, item: ItemNumber) -> Result<()> {
        self.update_group(item, |group| match group.expire(self.now) {
            Some(fence) => self.reset(item, Reset::RunningTurn(fence)),
            None => Ok(()),
        })
    }

    /// Holds one group, or releases it even from a stop. Returns false if Braid has none for the item.
    pub fn pause(&self, item: ItemNumber, paused: bool) -> Result<bool> {
        let Some(mut group) = self.group(item)?.filter(|group| group.phase != Phase::Dormant) else {
            return Ok(false);
        };
        if paused {
            group.paused = true;
        } else {
            group.stopped = false;
            group.resume();
        }
        self.save_group(&mut group).map(|()| true)
    }

    /// The generation's worktree, which stays where it was first put even if the configuration moves.
    pub fn worktree(
        &self,
        item: ItemNumber,
        generation: Generation,
        source: &Path,
        path: &Path,
    ) -> Result<(PathBuf, PathBuf)> {
        let sql = "INSERT INTO worktrees VALUES (?, ?, ?, ?, NULL) ON CONFLICT DO UPDATE SET kept = NULL RETURNING source, path";
        let placed = self.row(sql, params![item, generation, Coded(source), Coded(path)], places)?;
        Ok(placed.unwrap_or_else(|| (source.to_owned(), path.to_owned())))
    }

    pub fn previous_turn_end(&self, item: ItemNumber) -> Result<Option<Time>> {
        self.value(
            "SELECT ended_at FROM turns WHERE item = ? AND ended_at NOTNULL ORDER BY id DESC",
            [item],
        )
    }

    pub(super) fn latest_worktree(&self, item: ItemNumber) -> Result<Option<(PathBuf, PathBuf)>> {
        self.row(
            "SELECT source, path FROM worktrees WHERE item = ? ORDER BY generation DESC",
            [item],
            places,
        )
    }

    pub(super) fn moment(&self, kind: ItemKind) -> Moment {
        let quiet = self.config.scheduler_for(kind).quiet_seconds.0;
        Moment {
            now: self.now,
            quiet,
            retry: self.config.runtime.retry_seconds.0,
        }
    }

    /// The item's group, which is added as a dormant one if it is new.
    pub(super) fn ensure_group(&self, item: ItemNumber, kind: ItemKind) -> Result<Group> {
        if let Some(group) = self.group(item)? {
            return Ok(group);
        }
        self.run(
            "INSERT INTO work_items (item, kind, item_state, generation, phase, granted, failures, automatic_turns,
                                     quiet_from, warnings, changed_at)
             VALUES (?, ?, 'open', 0, 'dormant', 0, 0, 0, 0, '[]', ?)",
            params![item, Coded(kind), self.now],
        )?;
        Ok(Group::dormant(item, kind))
    }

    pub(super) fn update_group(
        &self,
        item: ItemNumber,
        change: impl FnOnce(&mut Group) -> Result<()>,
    ) -> Result<()> {
        let Some(mut group) = self.group(item)? else {
            return Ok(());
        };
        change(&mut group)?;
        self.save_group(&mut group)
    }

    pub(super) fn save_group(&self, group: &mut Group) -> Result<()> {
        let item = group.item;
        if group.phase != Phase::Active {
            self.drop_events(item)?;
        }
        group.reconcile(self.live_turn(item)?.is_some(), !self.batch(item)?.is_empty());
        if group.phase != Phase::Active {
            self.drop_events(item)?;
            self.reset(item, Reset::NextSession)?;
        }
        let Group {
            block,
            brake,
            note,
            warnings,
            ..
        } = &*group;
        self.run(
            "UPDATE work_items SET changed_at = iif(phase = ?4, changed_at, ?16), item_state = ?2, generation = ?3,
                    phase = ?4, granted = ?5, paused = ?6, block = ?7, brake = ?8, failures = ?9, automatic_turns = ?10,
                    quiet_from = ?11, unassign_at = ?12, reset_at = ?13, note = ?14, warnings = ?15, stopped = ?17
             WHERE item = ?1",
            params![
                item,
                Coded(group.item_state),
                group.generation,
                Coded(group.phase),
                group.granted,
                group.paused,
                Coded(block),
                Coded(brake),
                group.failures,
                group.automatic_turns,
                group.quiet_from,
                group.unassign_at,
                group.reset_at,
                Coded(note),
                Coded(warnings),
                self.now,
                group.stopped,
            ],
        )?;
        self.nudge(Nudge::Group {
            item,
            busy: self.is_busy(item)?,
        });
        self.nudge(Nudge::Queue);
        self.announce(group)
    }

    /// Makes the status comment say what the group's state calls for.
    fn announce(&self, group: &Group) -> Result<()> {
        if group.awaits_unlock() {
            return Ok(());
        }
        let paragraphs = notice::paragraphs(group, self.config);
        let needed = !paragraphs.is_empty();
        let text = if needed {
            paragraphs.join("\n\n")
        } else {
            notice::ALL_CLEAR.to_owned()
        };
        let digest = Coded(needed.then(|| Digest::of(&text)));
        if self.run(
            "UPDATE work_items SET notice = ?2 WHERE item = ?1 AND notice IS NOT ?2",
            params![group.item, digest],
        )? == 0
        {
            return Ok(());
        }
        let marker = Marker::new(Purpose::Status);
        let write = Write::Status {
            body: marker.sign("Braid", "status", &text),
            needed,
        };
        self.replace_status(group.item, &write, &marker)
    }
}

fn places(row: &Row) -> rusqlite::Result<(PathBuf, PathBuf)> {
    Ok((coded(row, 0)?, coded(row, 1)?))
}

pub(super) fn group(row: &Row) -> rusqlite::Result<Group> {
    Ok(Group {
        item: row.get("item")?,
        kind: coded(row, "kind")?,
        item_state: coded(row, "item_state")?,
        generation: row.get("generation")?,
        phase: coded(row, "phase")?,
        granted: row.get("granted")?,
        stopped: row.get("stopped")?,
        paused: row.get("paused")?,
        block: coded(row, "block")?,
        brake: coded(row, "brake")?,
        failures: row.get("failures")?,
        automatic_turns: row.get("automatic_turns")?,
        quiet_from: row.get("quiet_from")?,
        unassign_at: row.get("unassign_at")?,
        reset_at: row.get("reset_at")?,
        note: coded(row, "note")?,
        warnings: coded(row, "warnings")?,
    })
}
