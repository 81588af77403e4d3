//! A group's events: what changed, and what became of it. Every move between two [`EventState`]s is made here.

use rusqlite::params;

use super::columns::{Coded, coded};
use super::{Result, Tx};
use crate::events::{Change, EventKind, IgnoreReason};
use crate::group::prompts::Reference;
use crate::group::{EventOutcome, EventState, Group};
use crate::model::choices::Reaction;
use crate::model::ids::{EventId, GroupId, NodeId, TurnId};
use crate::model::part::{Key, Part};
use crate::queue::{Batch, Urgency};
use crate::telemetry::TraceParent;

/// An event that no turn has served.
pub(super) struct Pending {
    pub id: EventId,
    pub kind: EventKind,
    pub reference: Reference,
    pub subject: Option<NodeId>,
    /// The turn that was cut short while serving it.
    pub tried_by: Option<TurnId>,
    pub trace: Option<TraceParent>,
}

impl Tx<'_> {
    /// Hands one change to the group, and carries out what the group makes of it.
    pub(super) fn deliver(
        &self,
        group: &mut Group,
        change: &Change,
        held: bool,
        trace: Option<&TraceParent>,
    ) -> Result<()> {
        let change = &change.as_heard_by(group.id);
        let decision = group.receive(change, held, self.moment(group));
        let (state, urgency, reason) = match decision.outcome {
            EventOutcome::Queued(urgency) => (EventState::Pending, Some(urgency), None),
            EventOutcome::Done(reason) => (EventState::Done, None, Some(reason.to_owned())),
            EventOutcome::Ignored(reason) => (EventState::Done, None, Some(reason.to_string())),
        };
        let Change {
            kind,
            reference,
            keys,
            subject,
            ..
        } = change;
        if change.ignore_reason == Some(IgnoreReason::OtherInstance) {
            tracing::warn!(item = %group.item(), %kind, reason, "{reference}");
        } else {
            tracing::info!(item = %group.item(), %kind, reason, "{reference}");
        }
        self.run(
            "INSERT INTO events (group_id, kind, reference, part, subject, demand, state, reason, trace, at)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                group.id,
                Coded(kind),
                reference,
                Coded(keys.first()),
                Coded(subject),
                Coded(urgency),
                Coded(state),
                reason,
                Coded(trace),
                self.now
            ],
        )?;
        if let (Some(subject), Some(_)) = (subject, urgency) {
            self.want_reaction(group.item(), subject, Reaction::Eyes, true, trace)?;
        }
        match decision.reset {
            Some(reset) => self.reset(group.id, reset),
            None => Ok(()),
        }
    }

    /// Gives the group a task on Braid's own account.
    pub(super) fn assign(&self, id: GroupId, task: String, trace: Option<&TraceParent>) -> Result<()> {
        let change = Change::new(EventKind::Assign, task);
        self.update_group(id, |group| self.deliver(group, &change, false, trace))
    }

    /// Does to the group what `@braid stop` does. `reference` says who or what stopped it.
    pub(super) fn stop_group(
        &self,
        id: GroupId,
        reference: String,
        trace: Option<&TraceParent>,
    ) -> Result<()> {
        let change = Change::new(EventKind::Mention { stop: true }, reference);
        self.update_group(id, |group| self.deliver(group, &change, false, trace))
    }

    /// Whether a turn has been told already that this head fails or conflicts. Either can come and go on one head.
    pub(super) fn has_woken_for(&self, group: GroupId, change: &Change) -> Result<bool> {
        if !matches!(change.keys[..], [Key(_, Part::Checks | Part::Conflict)]) {
            return Ok(false);
        }
        self.any(
            "SELECT 1 FROM events WHERE group_id = ? AND reference = ? AND turn IS NOT NULL",
            params![group, change.reference],
        )
    }

    /// Cancels the requests and wakes that came from `key`, if a turn could still be given them. That includes
    /// those of a completed turn whose writes are unsent, since a fence returns its events to the queue.
    pub(super) fn withdraw(&self, group: GroupId, key: Key) -> Result<()> {
        let first_unsettled_turn =
            "SELECT min(turn) FROM write_intents WHERE payload IS NOT NULL AND author = ?1";
        self.run(
            &format!(
                "UPDATE events SET state = 'done',
                        reason = iif(state IN ('claimed', 'served'), NULL, 'it was withdrawn before it was served')
                 WHERE group_id = ?1 AND part = ?2 AND demand != 'passive'
                   AND (state IN ('pending', 'steered', 'claimed')
                        OR (state = 'served' AND turn >= ({first_unsettled_turn})))"
            ),
            params![group, Coded(key)],
        )
        .map(drop)
    }

    pub(super) fn drop_events(&self, group: GroupId) -> Result<()> {
        self.run(
            "UPDATE events SET state = 'done', reason = 'the agent stopped following this item'
             WHERE group_id = ? AND state = 'pending'",
            [group],
        )
        .map(drop)
    }

    pub(super) fn batch(&self, group: GroupId) -> Result<Batch> {
        let batch = self.row(
            "SELECT count(*) FILTER (WHERE demand = 'urgent'), count(*) FILTER (WHERE demand = 'batched'),
                    count(*) FILTER (WHERE demand = 'automatic'), count(*) FILTER (WHERE demand = 'resumed'),
                    coalesce(min(at), 0)
             FROM events WHERE group_id = ? AND state = 'pending' AND demand != 'passive'",
            [group],
            |row| {
                let (urgent, batched, automatic, resumed, oldest) = row.try_into()?;
                Ok(Batch {
                    urgent,
                    batched,
                    automatic,
                    resumed,
                    oldest,
                })
            },
        )?;
        Ok(batch.unwrap_or_default())
    }

    /// Oldest first.
    pub(super) fn pending(&self, group: GroupId) -> Result<Vec<Pending>> {
        let sql = "SELECT * FROM events WHERE group_id = ? AND state = 'pending' ORDER BY id";
        self.rows(sql, [group], |row| {
            let kind = coded(row, "kind")?;
            let is_request = matches!(kind, EventKind::Mention { stop: false } | EventKind::Assign);
            Ok(Pending {
                id: row.get("id")?,
                kind,
                reference: Reference {
                    text: row.get("reference")?,
                    is_request,
                },
                subject: coded(row, "subject")?,
                tried_by: row.get("turn")?,
                trace: coded(row, "trace")?,
            })
        })
    }

    pub(super) fn has_pending_mention(&self, group: GroupId) -> Result<bool> {
        self.any(
            "SELECT 1 FROM events WHERE group_id = ? AND state = 'pending' AND kind = ?",
            params![group, Coded(EventKind::Mention { stop: false })],
        )
    }

    pub(super) fn take_into_turn(&self, group: GroupId, turn: TurnId) -> Result<()> {
        let sql = "UPDATE events SET state = ?, turn = ? WHERE group_id = ? AND state = 'pending'";
        self.run(sql, params![Coded(EventState::InTurn), turn, group])?;
        Ok(())
    }

    pub(super) fn send_into_turn(&self, group: GroupId, turn: TurnId, through: EventId) -> Result<()> {
        let sql =
            "UPDATE events SET state = ?, turn = ? WHERE group_id = ? AND state = 'pending' AND id <= ?";
        self.run(sql, params![Coded(EventState::Steered), turn, group, through])?;
        Ok(())
    }

    pub(super) fn confirm_steered(&self, group: GroupId, turn: TurnId, through: EventId) -> Result<()> {
        let sql = "UPDATE events SET state = ? WHERE group_id = ? AND turn = ? AND state = ? AND id <= ?";
        self.run(
            sql,
            params![
                Coded(EventState::InTurn),
                group,
                turn,
                Coded(EventState::Steered),
                through
            ],
        )?;
        Ok(())
    }

    pub(super) fn mark_served(&self, group: GroupId) -> Result<()> {
        let sql = "UPDATE events SET state = ? WHERE group_id = ? AND state = ?";
        self.run(
            sql,
            params![Coded(EventState::Served), group, Coded(EventState::InTurn)],
        )?;
        Ok(())
    }

    /// Returns to the queue what was steered into a turn that never read it, and says whether there was any.
    pub(super) fn requeue_unread(&self, group: GroupId) -> Result<bool> {
        let sql = "UPDATE events SET state = ?, turn = NULL WHERE group_id = ? AND state = ?";
        Ok(self.run(
            sql,
            params![Coded(EventState::Pending), group, Coded(EventState::Steered)],
        )? > 0)
    }

    /// Returns a turn's events to the queue.
    pub(super) fn requeue(&self, group: GroupId, turn: TurnId) -> Result<()> {
        let sql = "UPDATE events SET state = ? WHERE group_id = ? AND turn = ? AND state != ?";
        self.run(
            sql,
            params![Coded(EventState::Pending), group, turn, Coded(EventState::Done)],
        )?;
        Ok(())
    }

    /// The same, except that even a mention then waits for the quiet window: whoever edited may still be typing.
    pub(super) fn requeue_after_quiet(&self, group: GroupId, turn: TurnId) -> Result<()> {
        self.run(
            "UPDATE events SET demand = ?
             WHERE group_id = ? AND turn = ? AND state IN ('steered', 'claimed', 'served') AND demand != 'passive'",
            params![Coded(Urgency::Resumed), group, turn],
        )?;
        self.requeue(group, turn)
    }
}
