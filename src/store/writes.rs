//! Records a write as an intent, unless it repeats an earlier one, and tells how it has ended.

use rusqlite::{Row, params};

use super::claims::asking_turn;
use super::columns::{Coded, coded};
use super::{Author, Nudge, Result, Stale, TurnClaim, Tx};
use crate::model::ids::{Digest, ItemNumber, SessionId, TurnId, WriteId};
use crate::model::part::Part;
use crate::model::time::{HOUR, Time};
use crate::model::write::{Effect, Receipt, Write, WriteState};
use crate::telemetry::TraceParent;
use crate::writer::guard::Known;
use crate::writer::repeats::{self, Asked, Earlier, Lookback};
use crate::writer::{Guard, pacing};

#[derive(Clone, Debug)]
pub struct Proposal {
    pub item: ItemNumber,
    pub write: Write,
    pub receipt: Receipt,
    pub operation: Option<String>,
    pub request_id: Option<String>,
    /// Of the request as it was made, so that markers and chosen names do not tell two equal ones apart.
    pub fingerprint: Digest,
    /// When the item's reread ended, if it could be read.
    pub verified_at: Option<Time>,
    pub trace: Option<TraceParent>,
}

pub enum Recorded {
    /// A new intent, or the earlier one that this repeats.
    Intent(WriteId),
    /// The Issue has its pull request already.
    Exists(Receipt),
    Stale(Stale),
    /// The turn has made this many writes in the past hour, which is all that one turn may.
    ShareSpent(u32),
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub state: WriteState,
    pub receipt: Receipt,
    pub error: Option<String>,
}

impl Tx<'_> {
    pub fn is_own_branch(&self, name: &str) -> Result<bool> {
        self.any("SELECT 1 FROM own_branches WHERE name = ?", [name])
    }

    /// `named_head` is the branch that a `pr ensure` asked for. Without one, any open pull request to that base will do.
    pub fn record_write(
        &self,
        author: &Author,
        proposal: &Proposal,
        named_head: Option<&str>,
    ) -> Result<Recorded> {
        let claim = author.claim();
        if let Some(claim) = claim
            && let Err(stale) = self.recheck(claim)?
        {
            return Ok(Recorded::Stale(stale));
        }
        if let Write::EnsurePull { base, .. } = &proposal.write {
            if let Some(converged) = self.ensured(proposal.item, base, named_head)? {
                return Ok(converged);
            }
        } else if let Some(earlier) = self.repeated(claim, proposal)? {
            // It now stands or falls with this turn. The fence of the one that first asked must not take it back.
            self.run(
                "UPDATE write_intents SET turn = ? WHERE id = ? AND payload IS NOT NULL",
                params![claim.map(|claim| claim.turn), earlier],
            )?;
            return Ok(Recorded::Intent(earlier));
        }
        let share = pacing::share_of_a_turn(&self.config.github);
        if let Some(claim) = claim
            && self.writes_in_past_hour(claim.turn)? >= share
        {
            return Ok(Recorded::ShareSpent(share));
        }
        let guards = self.guards(claim, proposal)?;
        self.insert_intent(claim, proposal, &guards).map(Recorded::Intent)
    }

    /// The write with this fingerprint that has deleted a comment, or is about to.
    pub fn deletion(&self, fingerprint: Digest) -> Result<Option<WriteId>> {
        let deletions = self.rows(
            "SELECT id, state FROM write_intents WHERE verb = 'delete_comment' AND fingerprint = ?",
            [Coded(fingerprint)],
            |row| Ok((row.get(0)?, coded::<WriteState>(row, 1)?)),
        )?;
        Ok(deletions
            .into_iter()
            .find(|(_, state)| state.is_live())
            .map(|(id, _)| id))
    }

    /// How the write has ended, with those that follow from it. `None` until all of them have.
    pub fn outcome(&self, id: WriteId) -> Result<Option<Outcome>> {
        let sql = "SELECT state, receipt, error FROM write_intents WHERE id = ?1 OR follows = ?1 ORDER BY id";
        let all = self.rows(sql, [id], outcome)?;
        if !all.iter().all(|outcome| outcome.state.is_settled()) {
            return Ok(None);
        }
        let mut all = all.into_iter();
        let Some(mut outcome) = all.next() else {
            return Ok(None);
        };
        if let Some(failed) = all.find(|later| later.state != WriteState::Applied) {
            let (url, why) = (&outcome.receipt.url, failed.error.unwrap_or_default());
            outcome.error = Some(format!(
                "{url} was created, but lacks a label or a blocker: {why}"
            ));
            outcome.state = WriteState::Partial;
        }
        Ok(Some(outcome))
    }

    /// Braid's pull requests for an Issue, and whether each was open when last read.
    pub fn pulls_for(&self, issue: ItemNumber) -> Result<Vec<(ItemNumber, bool)>> {
        let sql =
            "SELECT item, item_state = 'open' AND phase != 'retired' FROM items JOIN groups USING (item)
                   WHERE origin = ? AND role = 'main'";
        self.rows(sql, [issue], |row| row.try_into())
    }

    /// The item's pull request to `base` from `head`, or from any branch, that is open or being opened.
    pub fn ensured(&self, issue: ItemNumber, base: &str, head: Option<&str>) -> Result<Option<Recorded>> {
        let open = self.row(
            "SELECT item, url FROM items JOIN groups USING (item)
             WHERE origin = ?1 AND role = 'main' AND item_state = 'open' AND phase != 'retired'
               AND coalesce(branch = ?2, 1) AND coalesce(base = ?3, 1)",
            params![issue, head, base],
            |row| {
                Ok(Receipt {
                    number: row.get(0)?,
                    url: row.get(1)?,
                    comment: None,
                })
            },
        )?;
        if let Some(receipt) = open {
            return Ok(Some(Recorded::Exists(receipt)));
        }
        let under_way = self.value(
            "SELECT id FROM write_intents WHERE item = ?1 AND verb = 'ensure_pull' AND payload IS NOT NULL
               AND coalesce(payload ->> 'head' = ?2, 1) AND payload ->> 'base' = ?3",
            params![issue, head, base],
        )?;
        Ok(under_way.map(Recorded::Intent))
    }

    fn writes_in_past_hour(&self, turn: TurnId) -> Result<u32> {
        let sql =
            "SELECT count(*) FROM write_intents WHERE turn = ? AND (payload IS NOT NULL OR sent_at > ?)";
        Ok(self.value(sql, params![turn, self.now - HOUR])?.unwrap_or(0))
    }

    /// The earlier write that this one repeats.
    fn repeated(&self, claim: Option<&TurnClaim>, proposal: &Proposal) -> Result<Option<WriteId>> {
        let earlier = self.rows(
            "SELECT w.id, w.state, receipt, effects, request_id, fingerprint, group_id, session, first_event, last_event
             FROM write_intents AS w LEFT JOIN turns ON turns.id = turn
             WHERE w.item = ? AND class = 'agent' ORDER BY w.id",
            [proposal.item],
            earlier_write,
        )?;
        let asked = Asked {
            request_id: proposal.request_id.clone(),
            fingerprint: proposal.fingerprint,
            turn: claim.map(|claim| claim.asking),
        };
        let lookback = if proposal.write.creates() {
            Lookback::AnyWrite
        } else {
            Lookback::LatestWrite
        };
        Ok(repeats::repeated(&asked, lookback, &earlier))
    }

    fn guards(&self, claim: Option<&TurnClaim>, proposal: &Proposal) -> Result<Vec<Guard>> {
        if proposal.write.overwrites().is_empty() {
            return Ok(Vec::new());
        }
        let item = proposal.item;
        let author = claim.map(|claim| claim.group);
        let session = claim.map(|claim| claim.asking.session);
        let held = session
            .map(|session| self.held_by(session))
            .transpose()?
            .unwrap_or_default();
        let (ledger, _) = self.ledger(item)?.unwrap_or_default();
        let unsent = self.rows(
            "SELECT effects FROM write_intents WHERE item = ? AND author IS ? AND class = 'agent' AND payload IS NOT NULL",
            params![item, author],
            |row| coded::<Vec<Effect>>(row, 0),
        )?;
        let unlanded = self.rows(
            "SELECT guards FROM write_intents WHERE item = ? AND class = 'agent' AND state NOT IN ('applied', 'conflict')
               AND turn IN (SELECT id FROM turns WHERE session = ?)",
            params![item, session],
            |row| coded::<Vec<Guard>>(row, 0),
        )?;
        let known = Known {
            item,
            is_own_item: author.is_some_and(|group| group.item == item),
            held: &held.parts,
            ledger: &ledger,
            unsent: &unsent.concat(),
            unlanded: &unlanded.concat(),
        };
        Ok(Guard::for_write(&proposal.write, &known))
    }

    pub(super) fn insert_intent(
        &self,
        claim: Option<&TurnClaim>,
        proposal: &Proposal,
        guards: &[Guard],
    ) -> Result<WriteId> {
        let Proposal {
            item,
            write,
            receipt,
            operation,
            request_id,
            fingerprint,
            verified_at,
            trace,
        } = proposal;
        self.nudge(Nudge::Outbox);
        self.insert(
            "INSERT INTO write_intents (item, class, verb, operation, payload, effects, guards, request_id, fingerprint,
                                        author, turn, state, receipt, trace, verified_at, changed_at)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'pending', ?, ?, ?, ?)",
            params![
                item,
                Coded(write.class()),
                write.verb(),
                operation,
                Coded(write),
                Coded(write.effects()),
                Coded(guards),
                request_id,
                Coded(fingerprint),
                claim.map(|claim| claim.group),
                claim.map(|claim| claim.turn),
                Coded(receipt),
                Coded(trace),
                verified_at,
                self.now
            ],
        )
        .map(WriteId)
    }
}

fn outcome(row: &Row) -> rusqlite::Result<Outcome> {
    Ok(Outcome {
        state: coded(row, 0)?,
        receipt: coded(row, 1)?,
        error: row.get(2)?,
    })
}

fn earlier_write(row: &Row) -> rusqlite::Result<Earlier> {
    let session: Option<SessionId> = row.get("session")?;
    let turn = if session.is_some() {
        Some(asking_turn(row)?)
    } else {
        None
    };
    let asked = Asked {
        request_id: row.get("request_id")?,
        fingerprint: coded(row, "fingerprint")?,
        turn,
    };
    let receipt: Receipt = coded(row, "receipt")?;
    let deleted = match coded::<Vec<Effect>>(row, "effects")?[..] {
        [Effect::Removed(Part::Comment(id))] => Some(id),
        _ => None,
    };
    Ok(Earlier {
        comment: deleted.or(receipt.comment),
        is_deletion: deleted.is_some(),
        id: row.get("id")?,
        state: coded(row, "state")?,
        asked,
    })
}
