//! Deliveries, and the items that wait to be read. A hint says only that an item may have changed.

use std::time::Duration;

use rusqlite::params;

use super::columns::{Coded, coded};
use super::{Nudge, Result, Tx};
use crate::context::snapshot::Account;
use crate::events::{Hint, Target};
use crate::group::{Block, Cause, Fence, Phase, Severance};
use crate::ids::{CommentId, Digest, ItemNumber};
use crate::queue::back_off;
use crate::telemetry::TraceParent;
use crate::time::Time;

/// How many idle items are reread each reconciliation, however many there are.
const IDLE_READS: u32 = 2;
/// How many pull requests are checked in each reconciliation's one query.
const PULSES: u32 = 50;
/// The first wait before reading again for a comment that GitHub announced and did not list.
const LAG_WAIT: Duration = Duration::from_millis(250);

#[derive(Clone, Debug)]
pub struct DueRead {
    pub item: ItemNumber,
    /// Someone may be waiting on it, so it may spend the whole rate budget.
    pub urgent: bool,
    /// It may hold a new request.
    pub summoned: bool,
    pub due_at: Time,
}

/// The pull requests whose turn it is to be checked.
pub struct Sweep(pub Vec<ItemNumber>);

impl Tx<'_> {
    /// Returns false for a delivery that is already stored.
    pub fn accept_delivery(&self, id: &str, event: &str, action: Option<&str>) -> Result<bool> {
        let sql = "INSERT OR IGNORE INTO deliveries VALUES (?, ?, ?, ?)";
        Ok(self.run(sql, params![id, event, action, self.now])? > 0)
    }

    /// Marks for reading the item, if Braid follows it or may be asked to, and the pull requests linked to it.
    pub fn hint(&self, hint: &Hint, trace: Option<&TraceParent>) -> Result<()> {
        let items = match &hint.target {
            Target::Item(item) => vec![*item],
            // A read that is under way may have passed the checks of a head that it has yet to commit.
            Target::Commit(commit) => self.values(
                "SELECT item FROM work_items WHERE head = ?
                 UNION SELECT item FROM hints JOIN work_items USING (item) WHERE kind = 'pr' AND arrivals > 0",
                [Coded(commit)],
            )?,
            Target::Node(node) => self.values("SELECT item FROM work_items WHERE node = ?", [Coded(node)])?,
            Target::Repository => Vec::new(),
        };
        for item in items {
            // A read that is under way may be about to activate the item, and may have missed this change.
            let followed = "SELECT 1 FROM work_items WHERE item = ?1 AND (phase IN ('active', 'sleeping') OR note IS NOT NULL)
                            UNION ALL SELECT 1 FROM hints WHERE item = ?1";
            if hint.summons || self.any(followed, [item])? {
                self.want_read(
                    item,
                    hint.summons,
                    hint.sender.as_ref().filter(|_| hint.summons),
                    hint.expect,
                    trace,
                )?;
            }
            let linked = "SELECT pull FROM associations JOIN work_items ON item = pull WHERE issue = ? AND phase = 'active'";
            for pull in self.values(linked, [item])? {
                self.want_read(pull, false, None, hint.expect, trace)?;
            }
        }
        Ok(())
    }

    /// The most pressing reads first, then those not yet due, soonest first.
    pub fn due_reads(&self, most: u32) -> Result<Vec<DueRead>> {
        self.rows(
            "SELECT item, urgent OR coalesce(granted, 0) AS pressing, due_at, urgent FROM hints LEFT JOIN work_items USING (item)
             ORDER BY max(due_at, ?1), pressing DESC, arrived_at LIMIT ?2",
            params![self.now, most],
            |row| Ok(DueRead { item: row.get(0)?, urgent: row.get(1)?, due_at: row.get(2)?, summoned: row.get(3)? }),
        )
    }

    /// One round of looking for silent changes: every running item, and a fixed number of the others.
    pub fn sweep(&self) -> Result<Sweep> {
        let mut items: Vec<ItemNumber> = self.values("SELECT item FROM turns WHERE state = 'running'", [])?;
        let idle =
            "SELECT item FROM work_items WHERE phase = 'active' AND NOT granted ORDER BY read_at LIMIT ?";
        items.extend(self.values::<ItemNumber>(idle, [IDLE_READS])?);
        for item in items {
            self.run(
                "INSERT OR IGNORE INTO hints (item, arrivals, urgent, arrived_at, due_at) VALUES (?1, 0, 0, ?2, ?2)",
                params![item, self.now],
            )?;
            self.nudge(Nudge::Producer);
        }
        self.values(
            "UPDATE work_items SET swept_at = ? WHERE item IN
                (SELECT item FROM work_items WHERE phase = 'active' AND kind = 'pr' ORDER BY swept_at LIMIT ?)
             RETURNING item",
            params![self.now, PULSES],
        )
        .map(Sweep)
    }

    pub fn note_pulse(&self, item: ItemNumber, pulse: Digest) -> Result<()> {
        if self.run(
            "UPDATE work_items SET pulse = ?2 WHERE item = ?1 AND pulse IS NOT ?2",
            params![item, Coded(pulse)],
        )? > 0
        {
            self.want_read(item, false, None, None, None)?;
        }
        Ok(())
    }

    /// The read is tried again later. `why` is fit to publish.
    pub fn read_failed(&self, item: ItemNumber, why: &str) -> Result<()> {
        let attempts: u32 = self.value("SELECT attempts + 1 FROM hints WHERE item = ?", [item])?.unwrap_or(1);
        self.run(
            "INSERT INTO hints (item, arrivals, urgent, arrived_at, due_at, attempts, error) VALUES (?1, 0, 0, ?2, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET due_at = ?3, attempts = ?4, error = ?5",
            params![item, self.now, self.now + back_off(self.config.runtime.retry_seconds.0, attempts), attempts, why],
        )?;
        self.nudge(Nudge::Producer);
        match self.group(item)? {
            Some(group)
                if group.phase == Phase::Active
                    && !group.granted
                    && group.block.as_ref().is_none_or(is_unreadable) =>
            {
                self.fail(item, Cause::Unreadable(why.to_owned()), None)
            }
            _ => Ok(()),
        }
    }

    /// GitHub is back, so the reads and writes that failed while it was away need wait no longer.
    pub fn end_back_offs(&self) -> Result<()> {
        self.nudge(Nudge::Producer);
        self.nudge(Nudge::Outbox);
        self.run("UPDATE hints SET due_at = min(due_at, ?) WHERE attempts > 0", [self.now])?;
        self.run(
            "UPDATE write_intents SET not_before = min(not_before, ?) WHERE payload IS NOT NULL",
            [self.now],
        )
        .map(drop)
    }

    /// The item was deleted or transferred, or never existed.
    pub fn item_gone(&self, item: ItemNumber) -> Result<()> {
        self.run("DELETE FROM hints WHERE item = ?", [item])?;
        // There is nowhere left to put a status comment.
        self.run("UPDATE work_items SET notice = NULL, status_comment = NULL WHERE item = ?", [item])?;
        self.update_group(item, |group| {
            group.rest(if group.phase == Phase::Dormant { Phase::Dormant } else { Phase::Retired });
            self.sever(item, Severance::Turn(Fence::Gone))
        })
    }

    /// Accounts for a committed read that began after `arrivals` hints. `listed` says whether it had a comment.
    pub(super) fn read_done(
        &self,
        item: ItemNumber,
        arrivals: u32,
        listed: impl Fn(CommentId) -> bool,
    ) -> Result<()> {
        let hint =
            self.row("SELECT arrivals, expected, arrived_at FROM hints WHERE item = ?", [item], |row| {
                Ok((row.get::<_, u32>(0)?, coded::<Vec<CommentId>>(row, 1)?, row.get::<_, Time>(2)?))
            })?;
        let Some((arrived, mut expected, arrived_at)) = hint else { return Ok(()) };
        let waited = self.now.since(arrived_at);
        expected.retain(|id| {
            !listed(*id) && (arrived > arrivals || waited < self.config.github.list_lag_seconds.0)
        });
        let left = arrived.saturating_sub(arrivals);
        if left == 0 && expected.is_empty() {
            return self.run("DELETE FROM hints WHERE item = ?", [item]).map(drop);
        }
        let due_at = if left > 0 { self.now } else { self.now + (waited / 2).max(LAG_WAIT) };
        self.nudge(Nudge::Producer);
        self.run(
            "UPDATE hints SET arrivals = ?, expected = ?, due_at = ?, attempts = 0, error = NULL WHERE item = ?",
            params![left, Coded(expected), due_at, item],
        )
        .map(drop)
    }

    pub(super) fn want_read(
        &self,
        item: ItemNumber,
        urgent: bool,
        sender: Option<&Account>,
        expect: Option<CommentId>,
        trace: Option<&TraceParent>,
    ) -> Result<()> {
        // A new hint cuts a wait for list lag short, but only an urgent one cuts a back-off short.
        self.run(
            "INSERT INTO hints (item, arrivals, urgent, sender, trace, arrived_at, due_at) VALUES (?1, 1, ?2, ?3, ?4, ?5, ?5)
             ON CONFLICT DO UPDATE SET arrivals = arrivals + 1, urgent = urgent OR ?2, sender = coalesce(?3, sender),
                trace = coalesce(?4, trace), arrived_at = ?5, due_at = iif(attempts = 0 OR ?2, min(due_at, ?5), due_at)",
            params![item, urgent, Coded(sender), Coded(trace), self.now],
        )?;
        if let Some(id) = expect {
            self.run(
                "UPDATE hints SET expected = json_insert(expected, '$[#]', ?) WHERE item = ? AND json_array_length(expected) < 32",
                params![Coded(id), item],
            )?;
        }
        self.nudge(Nudge::Producer);
        Ok(())
    }
}

fn is_unreadable(block: &Block) -> bool {
    matches!(block.cause, Cause::Unreadable(_))
}
