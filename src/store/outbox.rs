//! Recorded writes on their way to GitHub. `writer::lifecycle` decides each step, and this file saves it.

use std::collections::{BTreeMap, HashSet};

use rusqlite::{Row, params};

use super::columns::{Coded, coded};
use super::{Nudge, Result, Tx};
use crate::context::ledger::Ledger;
use crate::group::Fence;
use crate::model::hint::{Expected, Hint, Target};
use crate::model::ids::{CommentId, Digest, GroupId, ItemNumber, TurnId, WriteId};
use crate::model::part::{Key, Part};
use crate::model::time::Time;
use crate::model::write::{Class, Effect, HeadUse, Receipt, Write, WriteState};
use crate::telemetry::TraceParent;
use crate::writer::Guard;
use crate::writer::lifecycle::{CONFLICT, Clock, LastCheck, Sent, Transition, Unsettled};
use crate::writer::pacing::{Candidate, Lane, Next};

/// A write that has not settled, as it is stored.
#[derive(Clone, Debug)]
pub struct Intent {
    pub id: WriteId,
    pub item: ItemNumber,
    pub progress: Unsettled,
    /// The group that asked for it.
    pub author: Option<GroupId>,
    /// When the read that preceded its recording ended.
    pub verified_at: Option<Time>,
    /// When it was last sent.
    pub sent_at: Time,
    pub trace: Option<TraceParent>,
    /// The item's status comment, if it has one.
    pub status_comment: Option<CommentId>,
    /// The address of the item or comment that it acts on.
    pub url: String,
    turn: Option<TurnId>,
    guards: Vec<Guard>,
}

/// What the Outbox should do next.
pub enum NextWrite {
    Attend(Box<Intent>),
    WaitUntil(Time),
    /// Call [`Tx::drop_reaction`].
    Drop(WriteId),
}

/// The result of a write's last check.
pub enum Clearance {
    /// It is now `sending`.
    Send(Box<Intent>),
    /// Another write went a moment ago, or took the last of the hour's budget.
    TooSoon(Time),
    /// It has ended, and must not be sent.
    Withdrawn,
}

impl Tx<'_> {
    /// Whatever was being sent when the last outbox stopped has had no answer.
    pub fn recover_writes(&self) -> Result<()> {
        let sql = "SELECT id FROM write_intents WHERE payload IS NOT NULL AND state = 'sending'";
        for id in self.values(sql, [])? {
            self.finish_sending(id, Sent::Unanswered("Braid stopped while sending it".into()))?;
        }
        // The other repositories learn of this one's sendings.
        self.paced(|_| ())
    }

    /// The write to attend to next, in the lanes that are not `busy`.
    pub fn next_write(&self, busy: &HashSet<Lane>) -> Result<Option<NextWrite>> {
        let heads = self.rows(
            "SELECT min(id) AS id, item, class, not_before,
                    iif(class = 'reaction' AND attempts = 0 AND payload LIKE '%\"present\":true%', changed_at, NULL)
                        AS optional_since
             FROM write_intents WHERE payload IS NOT NULL GROUP BY item, class",
            [],
            head_of_lane,
        )?;
        let free = heads.into_iter().filter(|(lane, _)| !busy.contains(lane));
        let candidates: Vec<_> = free.map(|(_, candidate)| candidate).collect();
        if candidates.is_empty() {
            return Ok(None);
        }
        Ok(match self.paced(|pacing| pacing.next(&candidates))? {
            Some(Next::Drop(id)) => Some(NextWrite::Drop(id)),
            Some(Next::Send(_, at)) if at > self.now => Some(NextWrite::WaitUntil(at)),
            Some(Next::Send(id, _)) => self.intent(id)?.map(|intent| NextWrite::Attend(intent.into())),
            None => None,
        })
    }

    /// Whether a write is being sent, or could be by `deadline`.
    pub fn has_write_due_by(&self, deadline: Time) -> Result<bool> {
        Ok(match self.next_write(&HashSet::new())? {
            Some(NextWrite::WaitUntil(at)) => at <= deadline,
            Some(NextWrite::Attend(_) | NextWrite::Drop(_)) => true,
            None => false,
        })
    }

    pub fn drop_reaction(&self, id: WriteId) -> Result<()> {
        self.settle(
            id,
            WriteState::Superseded,
            Some("it was outdated before it could be sent"),
        )
    }

    /// The second check of a write's claim.
    pub fn begin_sending(&self, id: WriteId) -> Result<Clearance> {
        let Some(intent) = self.intent_in(id, WriteState::Pending)? else {
            return Ok(Clearance::Withdrawn);
        };
        if let Some(transition) = intent.progress.before_sending(self.last_check(&intent)?) {
            self.advance(&intent, transition)?;
            return Ok(Clearance::Withdrawn);
        }
        let allowed_at = self.take_place(intent.progress.write.class())?;
        if allowed_at > self.now {
            return Ok(Clearance::TooSoon(allowed_at));
        }
        self.run(
            "UPDATE write_intents SET state = 'sending', attempts = attempts + 1, sent_at = ?1, changed_at = ?1 WHERE id = ?2",
            params![self.now, id],
        )?;
        self.hold_written(&intent)?;
        Ok(Clearance::Send(intent.into()))
    }

    pub fn finish_sending(&self, id: WriteId, sent: Sent) -> Result<()> {
        // A read may have found the comment before its own answer came.
        let Some(intent) = self.intent_in(id, WriteState::Sending)? else {
            return Ok(());
        };
        match &sent {
            Sent::Unanswered(_) => {
                self.run(
                    "UPDATE write_intents SET unanswered = unanswered + 1 WHERE id = ?",
                    [id],
                )?;
            }
            Sent::StatusDeleted => {
                self.run(
                    "UPDATE items SET status_comment = NULL WHERE item = ?",
                    [intent.item],
                )?;
            }
            Sent::Replaced(write) => {
                self.run(
                    "UPDATE write_intents SET verb = ?, payload = ?, effects = ? WHERE id = ?",
                    params![write.verb(), Coded(write), Coded(write.effects()), id],
                )?;
            }
            _ => {}
        }
        self.advance(&intent, intent.progress.after_sending(sent, self.write_clock()))
    }

    /// Decides on an uncertain write. `looked_at` is the start of a read that did not find it.
    pub fn resolve_uncertain(&self, id: WriteId, looked_at: Time) -> Result<()> {
        let Some(intent) = self.intent_in(id, WriteState::Uncertain)? else {
            return Ok(());
        };
        self.advance(
            &intent,
            intent.progress.after_looking(looked_at, self.write_clock()),
        )
    }

    /// A look outside its item has found what an uncertain write made.
    pub fn write_found(&self, id: WriteId, receipt: Receipt) -> Result<()> {
        match self.intent(id)? {
            Some(intent) => self.apply(&intent, Some(receipt)),
            None => Ok(()),
        }
    }

    /// The read that must precede the write failed.
    pub fn write_unverified(&self, id: WriteId, why: &str) -> Result<()> {
        let Some(intent) = self.intent(id)? else {
            return Ok(());
        };
        self.advance(
            &intent,
            intent.progress.after_failed_read(why, self.write_clock()),
        )
    }

    /// The read that must precede the write found its item gone.
    pub fn write_has_no_item(&self, id: WriteId, why: &str) -> Result<()> {
        let Some(intent) = self.intent(id)? else {
            return Ok(());
        };
        self.advance(&intent, intent.progress.after_item_gone(why))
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
    pub(super) fn revoke_writes(&self, author: GroupId, fence: Fence) -> Result<Vec<TurnId>> {
        let mut turns = Vec::new();
        for id in self.values(
            "SELECT id FROM write_intents WHERE payload IS NOT NULL AND author = ?",
            [author],
        )? {
            let Some(intent) = self.intent(id)?.filter(|intent| !intent.progress.must_finish()) else {
                continue;
            };
            if intent.progress.state == WriteState::Pending {
                self.settle(id, WriteState::Superseded, Some(&fence.to_string()))?;
            }
            turns.extend(self.values::<TurnId>(
                "SELECT heir.id FROM turns AS own JOIN turns AS heir USING (group_id)
                 WHERE own.id = ? AND heir.id >= own.id AND heir.first_event <= own.last_event",
                [intent.turn],
            )?);
        }
        turns.sort();
        turns.dedup();
        Ok(turns)
    }

    pub(super) fn settle(&self, id: WriteId, state: WriteState, error: Option<&str>) -> Result<()> {
        let author: Option<GroupId> = self.value(
            "UPDATE write_intents SET state = ?, error = ?, payload = NULL, changed_at = ? WHERE id = ? RETURNING author",
            params![Coded(state), error, self.now, id],
        )?;
        self.nudge(Nudge::Outbox);
        if author.is_some() {
            self.has_dropped_text.set(true);
        }
        if !state.is_failure() {
            return Ok(());
        }
        let Some(error) = error else { return Ok(()) };
        tracing::warn!(write = %id, %state, "a write ended unpublished: {error}");
        let Some(author) = author else { return Ok(()) };
        self.update_group(author, |group| {
            group.write_failed(error);
            Ok(())
        })
    }

    fn advance(&self, intent: &Intent, transition: Transition) -> Result<()> {
        match transition {
            Transition::Apply(receipt) => self.apply(intent, receipt),
            Transition::End { state, why } => self.settle(intent.id, state, why.as_deref()),
            Transition::Wait { state, until, why } => self.postpone(intent.id, state, until, why.as_deref()),
        }
    }

    fn last_check(&self, intent: &Intent) -> Result<LastCheck> {
        let fence = self.value("SELECT fence FROM turns WHERE id = ?", [intent.turn])?;
        let mut conflicts = false;
        if !intent.guards.is_empty()
            && let Some((ledger, _)) = self.ledger(intent.item)?
        {
            conflicts = intent.conflicts(&ledger);
        }
        Ok(LastCheck {
            fence: fence.map(|Coded(fence)| fence),
            conflicts,
            has_status_comment: intent.status_comment.is_some(),
        })
    }

    fn write_clock(&self) -> Clock {
        Clock {
            now: self.now,
            retry: self.config.runtime.retry_seconds.0,
            list_lag: self.config.github.list_lag_seconds.0,
        }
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
        let mut echo = Hint::about(Target::Item(intent.item));
        match (&intent.progress.write, comment, number) {
            (Write::Status { needed: false, .. }, ..) => {
                self.run(
                    "UPDATE items SET status_comment = NULL WHERE item = ?",
                    [intent.item],
                )?;
            }
            (Write::Status { .. }, Some(id), _) => {
                self.run(
                    "UPDATE items SET status_comment = ? WHERE item = ?",
                    params![Coded(id), intent.item],
                )?;
            }
            (
                Write::EnsurePull {
                    base, head, head_use, ..
                },
                _,
                Some(pull),
            ) => {
                if *head_use == HeadUse::Create {
                    self.run("INSERT OR IGNORE INTO own_branches VALUES (?)", [head])?;
                }
                self.pull_opened(intent, pull, &url, base, head)?;
            }
            (Write::CreateIssue(new), _, Some(issue)) => self.issue_created(intent, new, issue, &url)?,
            (write, Some(id), _) => {
                if let Some(Effect::Created(source)) = write.effects().first() {
                    self.hold_in_turn(intent, vec![(Key(intent.item, Part::Comment(id)), *source)])?;
                }
                if let (Write::Review(review), Some(author)) = (write, intent.author) {
                    self.note_review(author, id, review)?;
                    // The implementer is woken only once a read lists the review.
                    echo.expect = Some(Expected::Comment(id));
                }
            }
            _ => {}
        }
        if intent.progress.write.class() != Class::Agent {
            return Ok(());
        }
        // Reading the echo promptly keeps it apart from whatever a person does next.
        self.hint(&echo, intent.trace.as_ref())
    }

    /// The session holds the text that it is writing, whether or not an answer comes.
    fn hold_written(&self, intent: &Intent) -> Result<()> {
        let written = intent
            .progress
            .write
            .effects()
            .into_iter()
            .filter_map(|effect| match effect {
                Effect::Wrote(part, source) => Some((Key(intent.item, part), source)),
                _ => None,
            });
        self.hold_in_turn(intent, written.collect())
    }

    pub(super) fn hold_in_turn(&self, intent: &Intent, parts: Vec<(Key, Digest)>) -> Result<()> {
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

    fn intent_in(&self, id: WriteId, state: WriteState) -> Result<Option<Intent>> {
        Ok(self.intent(id)?.filter(|intent| intent.progress.state == state))
    }

    fn intent(&self, id: WriteId) -> Result<Option<Intent>> {
        self.row(
            "SELECT w.*, status_comment FROM write_intents AS w LEFT JOIN items USING (item)
             WHERE id = ? AND payload IS NOT NULL",
            [id],
            intent,
        )
    }
}

impl Intent {
    pub fn lane(&self) -> Lane {
        (self.item, self.progress.write.class())
    }

    fn conflicts(&self, ledger: &Ledger) -> bool {
        !self.guards.iter().all(|guard| guard.holds(self.item, ledger))
    }
}

fn head_of_lane(row: &Row) -> rusqlite::Result<(Lane, Candidate)> {
    let candidate = Candidate {
        id: row.get("id")?,
        class: coded(row, "class")?,
        not_before: row.get("not_before")?,
        optional_since: row.get("optional_since")?,
    };
    Ok(((row.get("item")?, candidate.class), candidate))
}

fn intent(row: &Row) -> rusqlite::Result<Intent> {
    let progress = Unsettled {
        write: coded(row, "payload")?,
        state: coded(row, "state")?,
        attempts: row.get("attempts")?,
        unanswered: row.get("unanswered")?,
        changed_at: row.get("changed_at")?,
    };
    let receipt: Receipt = coded(row, "receipt")?;
    Ok(Intent {
        id: row.get("id")?,
        item: row.get("item")?,
        progress,
        author: row.get("author")?,
        verified_at: row.get("verified_at")?,
        sent_at: row.get::<_, Option<Time>>("sent_at")?.unwrap_or_default(),
        trace: coded(row, "trace")?,
        status_comment: coded(row, "status_comment")?,
        url: receipt.url,
        turn: row.get("turn")?,
        guards: coded(row, "guards")?,
    })
}
