//! Deliveries, and the items that wait to be read. A hint says only that an item may have changed.

use std::collections::BTreeSet;
use std::time::Duration;

use rusqlite::params;

use super::columns::{Coded, coded};
use super::{Nudge, Result, Tx};
use crate::events::schedule::{DueRead, ReadPriority};
use crate::events::triage::{Interest, Sender, triage};
use crate::group::{Fence, Reset};
use crate::model::hint::{Expected, Hint, Sign, Target};
use crate::model::ids::{Digest, ItemNumber};
use crate::model::snapshot::Account;
use crate::model::time::{Time, back_off};
use crate::telemetry::TraceParent;

/// How many idle items are reread each reconciliation, however many there are.
const IDLE_READS: u32 = 2;
/// With this many items' reads failing, GitHub is taken to be down, and no idle item is added to the retries.
const OUTAGE_READS: usize = 20;
/// How many pull requests are checked in each reconciliation's one query.
const CHECKED_PULLS: u32 = 50;
/// The first wait before reading again for something that GitHub announced and did not show.
const LAG_WAIT: Duration = Duration::from_millis(250);
const MAX_EXPECTED: usize = 32;

/// The hints that a read will answer, noted before it begins.
#[derive(Clone, Debug, Default)]
pub struct Hinted {
    pub arrivals: u32,
    spare_arrivals: u32,
    last_strangers_hint: i64,
    /// Who may have summoned Braid.
    pub sender: Option<Account>,
    pub trace: Option<TraceParent>,
    /// A hint or an earlier read says that the item exists.
    pub should_exist: bool,
}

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
                "SELECT item FROM items WHERE head = ?
                 UNION SELECT item FROM hints JOIN items USING (item) WHERE kind = 'pr' AND arrivals > 0",
                [Coded(commit)],
            )?,
            Target::Node(node) => self.values("SELECT item FROM items WHERE node = ?", [Coded(node)])?,
            Target::Repository => Vec::new(),
        };
        for item in items {
            if let Some(comment) = hint.deleted
                && self.classify_sender(hint.sender.as_ref())? == Sender::Insider
            {
                self.note_trusted_deletion(item, comment)?;
            }
            let mut check_sender = self.triage_hint(item, hint, trace)?;
            let linked = "SELECT DISTINCT pull FROM associations JOIN groups ON item = pull WHERE issue = ? AND phase = 'active'";
            for pull in self.values(linked, [item])? {
                check_sender |= self.triage_hint(
                    pull,
                    &Hint {
                        summons: false,
                        ..hint.clone()
                    },
                    trace,
                )?;
            }
            // Its closing may release a step of a plan.
            for step in self.values("SELECT item FROM plan_blockers WHERE blocker = ?", [item])? {
                self.triage_hint(
                    step,
                    &Hint {
                        summons: false,
                        expect: None,
                        ..hint.clone()
                    },
                    trace,
                )?;
            }
            if check_sender {
                self.want_sender_check(item, hint)?;
            }
        }
        Ok(())
    }

    pub fn hinted(&self, item: ItemNumber) -> Result<Hinted> {
        let hint = self.row(
            "SELECT arrivals, sender, trace FROM hints WHERE item = ?",
            [item],
            |row| Ok((row.get(0)?, coded(row, 1)?, coded(row, 2)?)),
        )?;
        let should_exist = hint.is_some()
            || self.any(
                "SELECT 1 FROM groups WHERE item = ? AND phase != 'retired'",
                [item],
            )?;
        let (arrivals, sender, trace) = hint.unwrap_or_default();
        let spare_arrivals = self.value("SELECT arrivals FROM spare_reads WHERE item = ?", [item])?;
        Ok(Hinted {
            arrivals,
            spare_arrivals: spare_arrivals.unwrap_or(0),
            last_strangers_hint: self
                .value("SELECT max(id) FROM strangers_hints", [])?
                .unwrap_or(0),
            sender,
            trace,
            should_exist: should_exist || spare_arrivals.is_some(),
        })
    }

    /// The most pressing reads first, then those not yet due, soonest first. Then the same of the spare reads.
    pub fn due_reads(&self, most: u32) -> Result<Vec<DueRead>> {
        let mut reads = self.rows(
            "SELECT item, urgent OR pressing AS is_urgent, urgent, due_at FROM hints
             ORDER BY max(due_at, ?1), is_urgent DESC, arrived_at LIMIT ?2",
            params![self.now, most],
            |row| {
                let priority = if row.get(1)? {
                    ReadPriority::Urgent
                } else {
                    ReadPriority::Background
                };
                Ok(DueRead {
                    item: row.get(0)?,
                    priority,
                    may_hold_request: row.get(2)?,
                    due_at: row.get(3)?,
                })
            },
        )?;
        reads.extend(self.rows(
            "SELECT item, due_at FROM spare_reads WHERE item NOT IN (SELECT item FROM hints) ORDER BY due_at LIMIT ?",
            [most],
            |row| {
                Ok(DueRead {
                    item: row.get(0)?,
                    priority: ReadPriority::Spare,
                    may_hold_request: false,
                    due_at: row.get(1)?,
                })
            },
        )?);
        Ok(reads)
    }

    /// How many items wait to be read, or for a look-up of someone who wrote on them.
    pub(super) fn unread(&self) -> Result<u32> {
        let sql = "SELECT count(*) FROM (SELECT item FROM hints UNION SELECT item FROM spare_reads
                                         UNION SELECT item FROM strangers_hints WHERE NOT dismissed)";
        Ok(self.value(sql, [])?.unwrap_or(0))
    }

    /// One round of looking for silent changes: every running item, and a fixed number of the others.
    pub fn sweep(&self) -> Result<()> {
        let running = "SELECT item FROM turns JOIN groups USING (group_id) WHERE state = 'running'";
        let mut items: Vec<ItemNumber> = self.values(running, [])?;
        items.extend(self.idle_items_to_reread()?);
        for item in items {
            self.run(
                "INSERT INTO hints (item, arrivals, urgent, pressing, arrived_at, due_at)
                 SELECT item, 0, 0, max(granted), ?2, ?2 FROM groups WHERE item = ?1 GROUP BY item
                 ON CONFLICT DO UPDATE SET pressing = pressing OR excluded.pressing",
                params![item, self.now],
            )?;
            self.nudge(Nudge::Producer);
        }
        Ok(())
    }

    /// Those read longest ago. One whose read is failing has its own retries, and would be chosen for ever.
    fn idle_items_to_reread(&self) -> Result<Vec<ItemNumber>> {
        let failing = "SELECT item FROM hints WHERE attempts > 0";
        if self.values::<ItemNumber>(failing, [])?.len() >= OUTAGE_READS {
            return Ok(Vec::new());
        }
        let is_idle = "phase = 'active' AND NOT granted";
        let blocked_steps = r#"SELECT item FROM plan_steps WHERE step LIKE '{"blocked":%'"#;
        self.values(
            &format!(
                "SELECT DISTINCT item FROM groups JOIN items USING (item)
                 WHERE ({is_idle} OR item IN ({blocked_steps})) AND item NOT IN ({failing})
                 ORDER BY read_at LIMIT ?"
            ),
            [IDLE_READS],
        )
    }

    /// The pull requests whose turn it is in the batched check.
    pub fn pulls_to_check(&self) -> Result<Vec<ItemNumber>> {
        self.values(
            "UPDATE items SET swept_at = ? WHERE item IN
                (SELECT DISTINCT item FROM groups JOIN items USING (item)
                 WHERE phase = 'active' AND kind = 'pr' ORDER BY swept_at LIMIT ?)
             RETURNING item",
            params![self.now, CHECKED_PULLS],
        )
    }

    /// Has the pull request read if the batched check finds it changed.
    pub fn note_checked(&self, item: ItemNumber, digest: Digest) -> Result<()> {
        if self.run(
            "UPDATE items SET checked_digest = ?2 WHERE item = ?1 AND checked_digest IS NOT ?2",
            params![item, Coded(digest)],
        )? > 0
        {
            self.triage_hint(item, &Hint::about(Target::Item(item)), None)?;
        }
        Ok(())
    }

    /// The read is tried again later. `why` is fit to publish.
    pub fn read_failed(&self, item: ItemNumber, why: &str) -> Result<()> {
        let attempts: u32 = self
            .value("SELECT attempts + 1 FROM hints WHERE item = ?", [item])?
            .unwrap_or(1);
        self.run(
            "INSERT INTO hints (item, arrivals, urgent, arrived_at, due_at, attempts, error) VALUES (?1, 0, 0, ?2, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET due_at = ?3, attempts = ?4, error = ?5",
            params![
                item,
                self.now,
                self.now + back_off(self.config.runtime.retry_seconds.0, attempts),
                attempts,
                why
            ],
        )?;
        self.nudge(Nudge::Producer);
        self.update_groups_of(item, |group| {
            group.read_failed(why, self.moment(group));
            Ok(())
        })
    }

    /// GitHub is back, so the reads and writes that failed while it was away need wait no longer.
    pub fn end_back_offs(&self) -> Result<()> {
        self.nudge(Nudge::Producer);
        self.nudge(Nudge::Outbox);
        self.run(
            "UPDATE hints SET due_at = min(due_at, ?) WHERE attempts > 0",
            [self.now],
        )?;
        self.run(
            "UPDATE write_intents SET not_before = min(not_before, ?) WHERE payload IS NOT NULL",
            [self.now],
        )
        .map(drop)
    }

    /// The item was deleted or transferred, or never existed.
    pub fn item_gone(&self, item: ItemNumber) -> Result<()> {
        self.take_back_all(item)?;
        self.drop_from_plans(item)?;
        self.run("DELETE FROM hints WHERE item = ?", [item])?;
        self.run("DELETE FROM spare_reads WHERE item = ?", [item])?;
        // There is nowhere left to put a status comment.
        self.run(
            "UPDATE items SET notice = NULL, status_comment = NULL WHERE item = ?",
            [item],
        )?;
        self.update_groups_of(item, |group| {
            group.lose_item();
            self.reset(group.id, Reset::RunningTurn(Fence::Gone))
        })?;

        self.save_text_remnants(item, &BTreeSet::new())
    }

    /// Braid itself has learnt something that changes the item's Context.
    pub(super) fn want_reread(&self, item: ItemNumber) -> Result<()> {
        if self.is_gone(item)? {
            return Ok(());
        }
        self.want_read(item, &Hint::about(Target::Item(item)), ReadPriority::Urgent, None)
    }

    /// Whether the item was deleted or transferred.
    pub(super) fn is_gone(&self, item: ItemNumber) -> Result<bool> {
        self.any(
            "SELECT 1 FROM groups WHERE item = ? AND phase = 'retired' AND item_state != 'merged'",
            [item],
        )
    }

    /// Accounts for a committed read, which answers the hints in `hinted`.
    pub(super) fn read_done(
        &self,
        item: ItemNumber,
        hinted: &Hinted,
        is_met: impl Fn(Expected) -> bool,
    ) -> Result<()> {
        self.forget_read_mentions(item, hinted.last_strangers_hint)?;
        self.spare_read_done(item, hinted.spare_arrivals)?;
        let hint = self.row(
            "SELECT arrivals, expected, arrived_at FROM hints WHERE item = ?",
            [item],
            |row| {
                Ok((
                    row.get::<_, u32>(0)?,
                    coded::<Vec<Expected>>(row, 1)?,
                    row.get::<_, Time>(2)?,
                ))
            },
        )?;
        let Some((arrivals, mut expected, arrived_at)) = hint else {
            return Ok(());
        };
        let unanswered = arrivals.saturating_sub(hinted.arrivals);
        let waited = self.now.since(arrived_at);
        let may_be_lagging = unanswered > 0 || waited < self.config.github.list_lag_seconds.0;
        expected.retain(|expected| may_be_lagging && !is_met(*expected));
        if unanswered == 0 && expected.is_empty() {
            return self.run("DELETE FROM hints WHERE item = ?", [item]).map(drop);
        }
        let due_at = if unanswered > 0 {
            self.now
        } else {
            self.now + (waited / 2).max(LAG_WAIT)
        };
        self.nudge(Nudge::Producer);
        self.run(
            "UPDATE hints SET arrivals = ?, expected = ?, due_at = ?, attempts = 0, error = NULL WHERE item = ?",
            params![unanswered, Coded(expected), due_at, item],
        )
        .map(drop)
    }

    /// An item with newer hints goes to the back of the queue, so that a busy one cannot keep the others waiting.
    fn spare_read_done(&self, item: ItemNumber, answered: u32) -> Result<()> {
        self.run(
            "DELETE FROM spare_reads WHERE item = ? AND arrivals <= ? AND coalesce(repeat_at, 0) <= ?",
            params![item, answered, self.now],
        )?;
        self.run(
            "UPDATE spare_reads SET arrivals = max(arrivals - ?2, 0), due_at = iif(arrivals > ?2, ?3, repeat_at)
             WHERE item = ?1",
            params![item, answered, self.now],
        )
        .map(drop)
    }

    /// Asks for the read that the hint is worth to `item`. Returns whether its sender is to be looked up.
    fn triage_hint(&self, item: ItemNumber, hint: &Hint, trace: Option<&TraceParent>) -> Result<bool> {
        let verdict = triage(
            hint,
            self.classify_sender(hint.sender.as_ref())?,
            self.interest(item)?,
        );
        match verdict.read {
            Some(ReadPriority::Spare) => self.want_spare_read(item, hint)?,
            Some(priority) => self.want_read(item, hint, priority, trace)?,
            None => {}
        }
        Ok(verdict.check_sender)
    }

    fn interest(&self, item: ItemNumber) -> Result<Interest> {
        if self.any("SELECT 1 FROM groups WHERE item = ? AND granted", [item])? {
            return Ok(Interest::Working);
        }
        // An agent of another item may hold its text.
        let readers = Coded(
            self.holders_of_item(item)?
                .iter()
                .map(|group| group.item)
                .collect::<Vec<_>>(),
        );
        let reading = "SELECT max(granted) FROM groups WHERE item IN (SELECT value FROM json_each(?)) AND phase != 'retired'";
        match self.value(reading, [readers])? {
            Some(true) => return Ok(Interest::Working),
            Some(false) => return Ok(Interest::Followed),
            None => {}
        }
        // A read that is under way may be about to activate the item, and may have missed this change.
        let followed =
            "SELECT 1 FROM groups WHERE item = ?1 AND (phase IN ('active', 'sleeping') OR note IS NOT NULL)
                        UNION ALL SELECT 1 FROM hints WHERE item = ?1
                        UNION ALL SELECT 1 FROM plans WHERE parent = ?1
                        UNION ALL SELECT 1 FROM plan_steps WHERE item = ?1
                        UNION ALL SELECT 1 FROM remnants WHERE item = ?1 AND group_id IS NULL
                        UNION ALL SELECT 1 FROM spare_reads WHERE item = ?1 AND repeat_at IS NOT NULL";
        Ok(if self.any(followed, [item])? {
            Interest::Followed
        } else {
            Interest::Unfollowed
        })
    }

    fn want_read(
        &self,
        item: ItemNumber,
        hint: &Hint,
        priority: ReadPriority,
        trace: Option<&TraceParent>,
    ) -> Result<()> {
        let is_urgent = priority == ReadPriority::Urgent;
        let may_hold_request = is_urgent && hint.summons;
        let requester = if may_hold_request {
            hint.sender.as_ref()
        } else {
            None
        };
        let stored = self.value("SELECT expected FROM hints WHERE item = ?", [item])?;
        let mut expected: Vec<Expected> = stored.map_or(Vec::new(), |Coded(expected)| expected);
        if let Some(newest) = hint.expect {
            expected.retain(|earlier| !newest.replaces(*earlier));
            expected.push(newest);
            expected.truncate(MAX_EXPECTED);
        }
        // A new hint cuts a wait for list lag short, but only a summons cuts a back-off short.
        self.run(
            "INSERT INTO hints (item, arrivals, urgent, sender, trace, arrived_at, due_at, pressing, expected)
             VALUES (?1, 1, ?2, ?3, ?4, ?5, ?5, ?6, ?7)
             ON CONFLICT DO UPDATE SET arrivals = arrivals + 1, urgent = urgent OR ?2, sender = coalesce(?3, sender),
                trace = coalesce(?4, trace), arrived_at = ?5, due_at = iif(attempts = 0 OR ?2, min(due_at, ?5), due_at),
                pressing = pressing OR ?6, expected = ?7",
            params![
                item,
                may_hold_request,
                Coded(requester),
                Coded(trace),
                self.now,
                is_urgent,
                Coded(expected)
            ],
        )?;
        self.nudge(Nudge::Producer);
        Ok(())
    }

    fn want_spare_read(&self, item: ItemNumber, hint: &Hint) -> Result<()> {
        // A maintainer may have edited a mention into an outsider's text, and one stale read must not lose it.
        let repeat_at = match hint.sign {
            Sign::Unattributed if hint.summons => Some(self.now + self.config.github.list_lag_seconds.0),
            _ => None,
        };
        self.run(
            "INSERT INTO spare_reads VALUES (?1, 1, ?2, ?3)
             ON CONFLICT DO UPDATE SET arrivals = arrivals + 1, due_at = min(due_at, ?2), repeat_at = coalesce(?3, repeat_at)",
            params![item, self.now, repeat_at],
        )?;
        self.nudge(Nudge::Producer);
        Ok(())
    }
}
