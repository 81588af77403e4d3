//! The events ledger: what changed, and what became of it.

use rusqlite::params;

use super::columns::{Coded, coded};
use super::{Result, Tx};
use crate::events::{Change, EventKind};
use crate::group::prompts::Reference;
use crate::group::{EventOutcome, Group};
use crate::model::choices::Reaction;
use crate::model::ids::{EventId, ItemNumber, NodeId, TurnId};
use crate::model::part::Key;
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
        let decision = group.receive(change, held, self.moment(group.kind));
        let (state, urgency, reason) = match decision.outcome {
            EventOutcome::Queued(urgency) => ("pending", Some(urgency), None),
            EventOutcome::Done(reason) => ("done", None, Some(reason.to_owned())),
            EventOutcome::Ignored(ignore_reason) => ("done", None, Some(ignore_reason.to_string())),
        };
        let Change {
            kind,
            reference,
            keys,
            subject,
            ..
        } = change;
        tracing::info!(item = %group.item, %kind, reason, "{reference}");
        self.run(
            "INSERT INTO events (item, kind, reference, part, subject, demand, state, reason, trace, at)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                group.item,
                Coded(kind),
                reference,
                Coded(keys.first()),
                Coded(subject),
                Coded(urgency),
                state,
                reason,
                Coded(trace),
                self.now
            ],
        )?;
        if let (Some(subject), Some(_)) = (subject, urgency) {
            self.want_reaction(group.item, subject, Reaction::Eyes, true, trace)?;
        }
        decision
            .reset
            .map_or(Ok(()), |reset| self.reset(group.item, reset))
    }

    /// Cancels the unserved requests and wakes that came from `key`.
    pub(super) fn withdraw(&self, item: ItemNumber, key: Key) -> Result<()> {
        self.run(
            "UPDATE events SET state = 'done', reason = iif(state = 'claimed', NULL, 'it was withdrawn before it was served')
             WHERE item = ? AND state IN ('pending', 'steered', 'claimed') AND part = ? AND demand != 'passive'",
            params![item, Coded(key)],
        )
        .map(drop)
    }

    pub(super) fn drop_events(&self, item: ItemNumber) -> Result<()> {
        self.run(
            "UPDATE events SET state = 'done', reason = 'the agent stopped following this item'
             WHERE item = ? AND state = 'pending'",
            [item],
        )
        .map(drop)
    }

    pub(super) fn batch(&self, item: ItemNumber) -> Result<Batch> {
        let batch = self.row(
            "SELECT count(*) FILTER (WHERE demand = 'urgent'), count(*) FILTER (WHERE demand = 'batched'),
                    count(*) FILTER (WHERE demand = 'automatic'), count(*) FILTER (WHERE demand = 'resumed'),
                    coalesce(min(at), 0)
             FROM events WHERE item = ? AND state = 'pending' AND demand != 'passive'",
            [item],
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
    pub(super) fn pending(&self, item: ItemNumber) -> Result<Vec<Pending>> {
        let sql = "SELECT * FROM events WHERE item = ? AND state = 'pending' ORDER BY id";
        self.rows(sql, [item], |row| {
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

    /// Returns a turn's events to the queue. With `resumed`, they wait for the quiet window whatever they were.
    pub(super) fn requeue(&self, item: ItemNumber, turn: TurnId, resumed: bool) -> Result<()> {
        self.run(
            "UPDATE events SET state = 'pending', demand = iif(?3 AND demand != 'passive', ?4, demand)
             WHERE item = ?1 AND turn = ?2 AND state IN ('steered', 'claimed', 'served')",
            params![item, turn, resumed, Coded(Urgency::Resumed)],
        )
        .map(drop)
    }
}
