//! The life of a write intent, from `pending` to one of its ends.

use std::collections::BTreeMap;

use rusqlite::{Row, params};

use super::columns::{Coded, coded};
use super::{Nudge, Result, Tx};
use crate::context::ledger::{Key, Ledger, Part};
use crate::events::{Change, Effect, EventKind, Hint, Target};
use crate::group::{Fence, Note, Phase};
use crate::ids::{CommentId, Digest, ItemKind, ItemNumber, TurnId, WriteId};
use crate::queue::{HOUR, back_off};
use crate::telemetry::TraceParent;
use crate::time::Time;
use crate::writer::pacing::{self, Candidate, MAX_ATTEMPTS, MAX_UNANSWERED};
use crate::writer::{Class, Guard, Receipt, Write, WriteState};

const CONFLICT: &str = "a person changed that text first, and their version stays";

/// A write that has not settled.
#[derive(Clone, Debug)]
pub struct Intent {
    pub id: WriteId,
    pub item: ItemNumber,
    pub write: Write,
    pub state: WriteState,
    /// The group that asked for it.
    pub author: Option<ItemNumber>,
    pub verified_at: Option<Time>,
    pub trace: Option<TraceParent>,
    /// The item's status comment, if it has one.
    pub status_comment: Option<CommentId>,
    turn: Option<TurnId>,
    guards: Vec<Guard>,
    attempts: u32,
    unanswered: u32,
    changed_at: Time,
}

/// What came of one sending. Each text is fit to publish.
#[derive(Clone, Debug)]
pub enum Sent {
    /// With a receipt, if GitHub's answer named something new.
    Applied(Option<Receipt>),
    Refused(String),
    /// It was certainly not applied, and may succeed later.
    Failed(String),
    Unanswered(String),
    /// The status comment that it would have edited has been deleted.
    StatusDeleted,
}

impl Tx<'_> {
    /// Whatever was being sent when the last outbox stopped has had no answer.
    pub fn recover_writes(&self) -> Result<()> {
        let sending =
            self.values("SELECT id FROM write_intents WHERE payload IS NOT NULL AND state = 'sending'", [])?;
        sending.into_iter().try_for_each(|id| {
            self.finish_sending(id, Sent::Unanswered("Braid stopped while sending it".into()))
        })
    }

    /// The write to attend to next, and when.
    pub fn next_write(&self) -> Result<Option<(Intent, Time)>> {
        let candidates = self.rows(
            "SELECT min(id), class, not_before FROM write_intents WHERE payload IS NOT NULL GROUP BY item, class",
            [],
            |row| Ok(Candidate { id: row.get(0)?, class: coded(row, 1)?, not_before: row.get(2)? }),
        )?;
        if candidates.is_empty() {
            return Ok(None);
        }
        // A clock that was set back leaves sendings in the future, which must not be waited for.
        let sql =
            "SELECT sent_at FROM write_intents WHERE sent_at > ? AND sent_at <= ? ORDER BY 1 DESC LIMIT ?";
        let sent =
            self.values(sql, params![self.now - HOUR, self.now, self.config.github.writes_per_hour])?;
        let Some((id, at)) = pacing::next(&candidates, &sent, &self.config.github, self.now) else {
            return Ok(None);
        };
        Ok(self.intent(id)?.map(|intent| (intent, at)))
    }

    /// The second check of a write's claim. Returns the intent only if it is now `sending`.
    pub fn begin_sending(&self, id: WriteId) -> Result<Option<Intent>> {
        let Some(intent) = self.intent(id)?.filter(|intent| intent.state == WriteState::Pending) else {
            return Ok(None);
        };
        let fence: Option<Coded<Fence>> =
            self.value("SELECT fence FROM turns WHERE id = ?", [intent.turn])?;
        let fence = fence.map(|Coded(fence)| fence).filter(|fence| fence.revokes() && !intent.must_finish());
        if !intent.guards.is_empty()
            && self.ledger(intent.item)?.is_some_and(|(ledger, _)| intent.conflicts(&ledger))
        {
            self.settle(id, WriteState::Conflict, Some(CONFLICT))?;
        } else if let Some(fence) = fence {
            self.settle(id, WriteState::Superseded, Some(&fence.to_string()))?;
        } else if matches!(intent.write, Write::Status { needed: false, .. })
            && intent.status_comment.is_none()
        {
            self.settle(id, WriteState::Superseded, None)?;
        } else {
            self.run(
                "UPDATE write_intents SET state = 'sending', attempts = attempts + 1, sent_at = ?1, changed_at = ?1 WHERE id = ?2",
                params![self.now, id],
            )?;
            self.hold_written(&intent)?;
            return Ok(Some(intent));
        }
        Ok(None)
    }

    pub fn finish_sending(&self, id: WriteId, sent: Sent) -> Result<()> {
        // A read may have found the comment before its own answer came.
        let Some(intent) = self.intent(id)?.filter(|intent| intent.state == WriteState::Sending) else {
            return Ok(());
        };
        let retry_at = self.now + back_off(self.config.runtime.retry_seconds.0, intent.attempts);
        match sent {
            Sent::Applied(receipt) => self.apply(&intent, receipt),
            Sent::Refused(why) => self.settle(id, WriteState::Rejected, Some(&why)),
            // Each of these attempts followed a successful read, so it is not an outage that is being waited out.
            Sent::Failed(why) if intent.write.class() == Class::Agent && intent.attempts >= MAX_ATTEMPTS => {
                let state = if intent.unanswered > 0 { WriteState::Ambiguous } else { WriteState::Rejected };
                self.settle(id, state, Some(&why))
            }
            Sent::Failed(why) => self.postpone(id, WriteState::Pending, retry_at, Some(&why)),
            Sent::Unanswered(why) => {
                self.run("UPDATE write_intents SET unanswered = unanswered + 1 WHERE id = ?", [id])?;
                self.postpone(id, WriteState::Uncertain, self.now, Some(&why))
            }
            Sent::StatusDeleted => {
                self.run("UPDATE work_items SET status_comment = NULL WHERE item = ?", [intent.item])?;
                self.postpone(id, WriteState::Pending, self.now, None)
            }
        }
    }

    /// Decides on an uncertain write. For a comment, `looked_at` is the start of a read that did not find its marker.
    pub fn resolve_uncertain(&self, id: WriteId, looked_at: Time) -> Result<()> {
        let Some(intent) = self.intent(id)?.filter(|intent| intent.state == WriteState::Uncertain) else {
            return Ok(());
        };
        let listed_by = intent.changed_at + self.config.github.list_lag_seconds.0;
        let retry = self.config.runtime.retry_seconds.0;
        if intent.write.creates_comment() && looked_at < listed_by {
            let again = self.now + self.now.since(intent.changed_at).max(retry / 2);
            self.postpone(id, WriteState::Uncertain, again.min(listed_by), None)
        } else if intent.unanswered >= MAX_UNANSWERED {
            self.settle(id, WriteState::Ambiguous, Some("GitHub gave no answer to repeated attempts"))
        } else {
            self.postpone(id, WriteState::Pending, intent.changed_at + back_off(retry, intent.attempts), None)
        }
    }

    /// The read that must precede the write failed. `gone`: it never will succeed.
    pub fn write_unverified(&self, id: WriteId, why: &str, gone: bool) -> Result<()> {
        let Some(intent) = self.intent(id)? else { return Ok(()) };
        let retry = self.config.runtime.retry_seconds.0;
        let wait = self.now.since(intent.changed_at).clamp(retry, back_off(retry, u32::MAX));
        match (gone, intent.state) {
            (true, WriteState::Uncertain) => self.settle(id, WriteState::Ambiguous, Some(why)),
            (true, _) => self.settle(id, WriteState::Rejected, Some(why)),
            (false, state) => self.postpone(id, state, self.now + wait, Some(why)),
        }
    }

    /// Settles the writes whose markers a read has found.
    pub(super) fn confirm_writes(&self, item: ItemNumber, markers: &BTreeMap<String, Receipt>) -> Result<()> {
        let sql = "SELECT id, operation FROM write_intents WHERE item = ? AND payload IS NOT NULL AND operation IS NOT NULL";
        for (id, operation) in self.rows(sql, [item], |row| <(WriteId, String)>::try_from(row))? {
            if let (Some(receipt), Some(intent)) = (markers.get(&operation), self.intent(id)?) {
                self.apply(&intent, Some(receipt.clone()))?;
            }
        }
        Ok(())
    }

    /// Ends the queued edits whose text a person has changed.
    pub(super) fn end_conflicts(&self, item: ItemNumber, ledger: &Ledger) -> Result<()> {
        let sql = "SELECT id FROM write_intents WHERE item = ? AND payload IS NOT NULL AND state = 'pending' AND guards != '[]'";
        for id in self.values(sql, [item])? {
            if self.intent(id)?.is_some_and(|intent| intent.conflicts(ledger)) {
                self.settle(id, WriteState::Conflict, Some(CONFLICT))?;
            }
        }
        Ok(())
    }

    /// Supersedes the group's unsent writes, and returns the turns that counted on any unsettled one: its own, and
    /// those that served the same events again and were told not to repeat it.
    pub(super) fn revoke_writes(&self, author: ItemNumber, fence: Fence) -> Result<Vec<TurnId>> {
        let mut turns = Vec::new();
        for id in
            self.values("SELECT id FROM write_intents WHERE payload IS NOT NULL AND author = ?", [author])?
        {
            let Some(intent) = self.intent(id)?.filter(|intent| !intent.must_finish()) else { continue };
            if intent.state == WriteState::Pending {
                self.settle(id, WriteState::Superseded, Some(&fence.to_string()))?;
            }
            turns.extend(self.values::<TurnId>(
                "SELECT heir.id FROM turns AS own JOIN turns AS heir USING (item)
                 WHERE own.id = ? AND heir.id >= own.id AND heir.first_event <= own.last_event",
                [intent.turn],
            )?);
        }
        turns.sort();
        turns.dedup();
        Ok(turns)
    }

    pub(super) fn settle(&self, id: WriteId, state: WriteState, error: Option<&str>) -> Result<()> {
        let author: Option<ItemNumber> = self.value(
            "UPDATE write_intents SET state = ?, error = ?, payload = NULL, changed_at = ? WHERE id = ? RETURNING author",
            params![Coded(state), error, self.now, id],
        )?;
        self.nudge(Nudge::Outbox);
        let failed = matches!(state, WriteState::Rejected | WriteState::Ambiguous | WriteState::Conflict);
        let Some(error) = error.filter(|_| failed) else { return Ok(()) };
        tracing::warn!(write = %id, %state, "a write ended unpublished: {error}");
        let Some(author) = author else { return Ok(()) };
        self.update_group(author, |group| {
            if group.phase != Phase::Retired {
                group.note = Some(Note::WriteFailed(error.to_owned()));
            }
            Ok(())
        })
    }

    fn apply(&self, intent: &Intent, receipt: Option<Receipt>) -> Result<()> {
        self.settle(intent.id, WriteState::Applied, None)?;
        if let Some(receipt) = &receipt {
            self.run(
                "UPDATE write_intents SET receipt = ? WHERE id = ?",
                params![Coded(receipt), intent.id],
            )?;
        }
        let Receipt { url, comment, number } = receipt.unwrap_or_default();
        match (&intent.write, comment, number) {
            (Write::Status { .. }, Some(id), _) => {
                self.run(
                    "UPDATE work_items SET status_comment = ? WHERE item = ?",
                    params![Coded(id), intent.item],
                )?;
            }
            (Write::EnsurePull { head, .. }, _, Some(pull)) => self.adopt(pull, &url, head, intent)?,
            (write, Some(id), _) => {
                let created = write.effects().into_iter().filter_map(|effect| match effect {
                    Effect::Created(source) => Some((Part::Comment(id), source)),
                    _ => None,
                });
                self.hold_parts(intent, created)?;
            }
            _ => {}
        }
        if intent.write.class() != Class::Agent {
            return Ok(());
        }
        // Reading the echo promptly keeps it apart from whatever a person does next.
        self.hint(&Hint::about(Target::Item(intent.item)), intent.trace.as_ref())
    }

    /// Activates the group of the pull request that `pr ensure` opened or found.
    fn adopt(&self, pull: ItemNumber, url: &str, head: &str, intent: &Intent) -> Result<()> {
        let mut group = self.ensure_group(pull, ItemKind::Pr)?;
        // A mention may have activated it while the write was unconfirmed, and it still has to be told its task.
        let is_new =
            !self.any("SELECT 1 FROM work_items WHERE item = ? AND origin = ?", [pull, intent.item])?;
        self.run(
            "UPDATE work_items SET origin = ?, branch = ?, url = ? WHERE item = ?",
            params![intent.item, head, url, pull],
        )?;
        if is_new || group.phase != Phase::Active {
            group.item_state = crate::context::snapshot::State::Open;
            let change =
                Change::new(EventKind::Assign, format!("#{pull} opened to implement #{}", intent.item));
            self.deliver(&mut group, &change, false, intent.trace.as_ref())?;
        }
        self.save_group(&mut group)
    }

    /// The session holds the text that it is writing, whether or not an answer comes.
    fn hold_written(&self, intent: &Intent) -> Result<()> {
        let written = intent.write.effects().into_iter().filter_map(|effect| match effect {
            Effect::Wrote(part, source) => Some((part, source)),
            _ => None,
        });
        self.hold_parts(intent, written)
    }

    fn hold_parts(&self, intent: &Intent, parts: impl Iterator<Item = (Part, Digest)>) -> Result<()> {
        let parts: Vec<_> = parts.map(|(part, source)| (Key(intent.item, part), source)).collect();
        match self.value("SELECT session FROM turns WHERE id = ?", [intent.turn])? {
            Some(session) if !parts.is_empty() => self.hold(session, parts),
            _ => Ok(()),
        }
    }

    fn postpone(&self, id: WriteId, state: WriteState, not_before: Time, error: Option<&str>) -> Result<()> {
        self.nudge(Nudge::Outbox);
        self.run(
            "UPDATE write_intents SET changed_at = iif(state = ?1, changed_at, ?2), state = ?1, not_before = ?3,
                    error = coalesce(?4, error), verified_at = NULL WHERE id = ?5",
            params![Coded(state), self.now, not_before, error, id],
        )
        .map(drop)
    }

    fn intent(&self, id: WriteId) -> Result<Option<Intent>> {
        self.row(
            "SELECT w.*, status_comment FROM write_intents AS w LEFT JOIN work_items USING (item)
             WHERE id = ? AND payload IS NOT NULL",
            [id],
            intent,
        )
    }
}

impl Intent {
    fn conflicts(&self, ledger: &Ledger) -> bool {
        !self.guards.iter().all(|guard| guard.holds(self.item, ledger))
    }

    /// A `pr ensure` that has begun runs to its end, or it could leave a pull request that no group follows.
    fn must_finish(&self) -> bool {
        matches!(self.write, Write::EnsurePull { .. }) && self.attempts > 0
    }
}

fn intent(row: &Row) -> rusqlite::Result<Intent> {
    Ok(Intent {
        id: row.get("id")?,
        item: row.get("item")?,
        write: coded(row, "payload")?,
        state: coded(row, "state")?,
        author: row.get("author")?,
        verified_at: row.get("verified_at")?,
        trace: coded(row, "trace")?,
        status_comment: coded(row, "status_comment")?,
        turn: row.get("turn")?,
        guards: coded(row, "guards")?,
        attempts: row.get("attempts")?,
        unanswered: row.get("unanswered")?,
        changed_at: row.get("changed_at")?,
    })
}
