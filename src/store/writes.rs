//! Recording write intents: the claim check, what makes two writes one, and reactions and status as desired state.

use std::collections::BTreeSet;

use rusqlite::{Row, params};

use super::columns::{Coded, coded};
use super::{Nudge, Result, Tx};
use crate::context::ledger::{Key, Part};
use crate::events::{Effect, EventKind};
use crate::group::Fence;
use crate::ids::{Digest, EventId, ItemKind, ItemNumber, NodeId, SessionId, TurnId, WriteId};
use crate::telemetry::TraceParent;
use crate::time::Time;
use crate::writer::choices::Reaction;
use crate::writer::marker::Marker;
use crate::writer::{Guard, Receipt, Write, WriteState};

/// States in which a write has happened or still may.
const LIVE: &str = "state NOT IN ('rejected', 'conflict', 'superseded')";

/// Proof that a session had a live, unfenced turn. It is checked again when its write is recorded.
#[derive(Clone, Debug)]
pub struct TurnClaim {
    pub item: ItemNumber,
    pub kind: ItemKind,
    pub trace: Option<TraceParent>,
    session: SessionId,
    turn: TurnId,
    first_event: EventId,
}

#[derive(Clone, Debug)]
pub enum Author {
    Agent(TurnClaim),
    Operator,
}

#[derive(Clone, Debug)]
pub struct Proposal {
    pub item: ItemNumber,
    pub write: Write,
    pub receipt: Receipt,
    pub operation: Option<String>,
    pub request_id: Option<String>,
    /// Of the request as it was made, so that markers and chosen names do not tell two equal ones apart.
    pub fingerprint: Digest,
    /// When the item's reread began, if it could be read.
    pub verified_at: Option<Time>,
    pub trace: Option<TraceParent>,
}

pub enum Recorded {
    /// A new intent, or the earlier one that this repeats.
    Intent(WriteId),
    /// The Issue has its pull request already.
    Exists(Receipt),
    /// The turn is fenced, for this reason, or over.
    Stale(Option<Fence>),
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub state: WriteState,
    pub receipt: Receipt,
    pub error: Option<String>,
}

impl Tx<'_> {
    /// The session's claim, or why it has none.
    pub fn turn_claim(&self, session: SessionId) -> Result<Result<TurnClaim, Option<Fence>>> {
        let latest = self.row(
            "SELECT turns.*, kind, (SELECT trace FROM events WHERE events.item = turns.item AND state = 'claimed'
                                    ORDER BY turns.subject IS events.subject DESC, id DESC) AS trace
             FROM turns JOIN work_items USING (item) WHERE session = ? ORDER BY id DESC",
            [session],
            |row| {
                Ok(match (row.get_ref("state")?.as_str()?, coded(row, "fence")?) {
                    ("running", None) => Ok(TurnClaim {
                        item: row.get("item")?,
                        kind: coded(row, "kind")?,
                        trace: coded(row, "trace")?,
                        session,
                        turn: row.get("id")?,
                        first_event: row.get("first_event")?,
                    }),
                    (_, fence) => Err(fence),
                })
            },
        )?;
        Ok(latest.unwrap_or(Err(None)))
    }

    /// Whether the claim's turn is still the live one, and unfenced.
    pub fn recheck(&self, claim: &TurnClaim) -> Result<Result<(), Option<Fence>>> {
        Ok(self
            .turn_claim(claim.session)?
            .and_then(|current| if current.turn == claim.turn { Ok(()) } else { Err(None) }))
    }

    /// `any_head`: a `pr ensure` that named no branch, which any open pull request of Braid's satisfies.
    pub fn record_write(&self, author: &Author, proposal: &Proposal, any_head: bool) -> Result<Recorded> {
        let claim = author.claim();
        if let Some(Err(fence)) = claim.map(|claim| self.recheck(claim)).transpose()? {
            return Ok(Recorded::Stale(fence));
        }
        if let Write::EnsurePull { head, .. } = &proposal.write {
            if let Some(converged) = self.ensured(proposal.item, (!any_head).then_some(head))? {
                return Ok(converged);
            }
        } else if let Some(twin) = self.twin(claim, proposal)? {
            // It now stands or falls with this turn. The fence of the one that first asked must not take it back.
            self.run(
                "UPDATE write_intents SET turn = ? WHERE id = ? AND payload IS NOT NULL",
                params![claim.map(|claim| claim.turn), twin],
            )?;
            return Ok(Recorded::Intent(twin));
        }
        let guards = self.guards(claim, proposal)?;
        self.insert_intent(claim, proposal, &guards).map(Recorded::Intent)
    }

    /// The write with this fingerprint that has deleted a comment, or is about to.
    pub fn deletion(&self, fingerprint: Digest) -> Result<Option<WriteId>> {
        let sql = format!(
            "SELECT id FROM write_intents WHERE verb = 'delete_comment' AND fingerprint = ? AND {LIVE}"
        );
        self.value(&sql, [Coded(fingerprint)])
    }

    pub fn outcome(&self, id: WriteId) -> Result<Option<Outcome>> {
        self.row("SELECT state, receipt, error FROM write_intents WHERE id = ?", [id], outcome)
    }

    /// Braid's pull requests for an Issue, and whether each was open when last read.
    pub fn pulls_for(&self, issue: ItemNumber) -> Result<Vec<(ItemNumber, bool)>> {
        let sql = "SELECT item, item_state = 'open' AND phase != 'retired' FROM work_items WHERE origin = ?";
        self.rows(sql, [issue], |row| row.try_into())
    }

    pub(super) fn want_reaction(
        &self,
        item: ItemNumber,
        node: &NodeId,
        reaction: Reaction,
        present: bool,
        trace: Option<&TraceParent>,
    ) -> Result<()> {
        let digest = |present| Digest::of(format!("{} {reaction:?} {present}", node.0));
        let (wanted, opposite) = (digest(present), digest(!present));
        // A reaction that was never sent needs no undoing.
        self.run(
            "DELETE FROM write_intents WHERE item = ? AND class = 'reaction' AND fingerprint = ? AND attempts = 0",
            params![item, Coded(opposite)],
        )?;
        let last = self.value(
            &format!("SELECT fingerprint FROM write_intents WHERE item = ? AND class = 'reaction' AND fingerprint IN (?, ?)
                      AND {LIVE} ORDER BY id DESC"),
            params![item, Coded(wanted), Coded(opposite)],
        )?;
        if last.map_or(digest(false), |Coded(last)| last) == wanted {
            return Ok(());
        }
        let write = Write::React { node: node.clone(), reaction, present };
        self.insert_intent(
            None,
            &Proposal { trace: trace.cloned(), ..Proposal::own(item, write, wanted) },
            &[],
        )
        .map(drop)
    }

    pub(super) fn replace_status(&self, item: ItemNumber, write: &Write, marker: &Marker) -> Result<()> {
        let unsent = "SELECT id FROM write_intents WHERE item = ? AND class = 'status' AND state = 'pending'";
        for id in self.values(unsent, [item])? {
            self.settle(id, WriteState::Superseded, None)?;
        }
        let proposal = Proposal::own(item, write.clone(), Digest::default());
        self.insert_intent(None, &Proposal { operation: Some(marker.operation.clone()), ..proposal }, &[])
            .map(drop)
    }

    /// Whether the running turn has read a mention for which no turn has written anything, through Braid or around it.
    pub(super) fn owes_an_answer(&self, item: ItemNumber, started_at: Time) -> Result<bool> {
        self.any(
            "SELECT 1 FROM events AS mention WHERE item = ?1 AND state = 'claimed' AND kind = ?2
               AND NOT EXISTS (SELECT 1 FROM turns JOIN write_intents ON turn = turns.id
                               WHERE turns.item = ?1 AND last_event >= mention.id AND changed_at >= mention.at)
               AND NOT EXISTS (SELECT 1 FROM events WHERE item = ?1 AND kind = ?3 AND id > mention.id AND at >= ?4)",
            params![item, Coded(EventKind::Mention { stop: false }), Coded(EventKind::OriginEcho), started_at],
        )
    }

    /// What the turns that served `event` have written, one line each. An unconfirmed write of a fenced turn is left
    /// out, because it will not be sent again.
    pub(super) fn published(&self, item: ItemNumber, event: EventId) -> Result<Vec<String>> {
        let lines = self.rows(
            "SELECT w.state, receipt, error, verb, fence FROM turns JOIN write_intents AS w ON turn = turns.id
             WHERE turns.item = ? AND last_event >= ? AND w.state NOT IN ('rejected', 'conflict', 'superseded') ORDER BY w.id",
            params![item, event],
            |row| {
                let (Outcome { state, receipt, .. }, verb) = (outcome(row)?, row.get::<_, String>("verb")?);
                let sending = if state == WriteState::Applied { "" } else { " (still being sent)" };
                let revoked = !state.is_settled() && coded::<Option<Fence>>(row, "fence")?.is_some_and(Fence::revokes);
                Ok((!revoked).then(|| format!("{}: {}{sending}", verb.replace('_', " "), receipt.url)))
            },
        )?;
        Ok(lines.into_iter().flatten().collect())
    }

    fn ensured(&self, issue: ItemNumber, head: Option<&String>) -> Result<Option<Recorded>> {
        let under_way = self.value(
            "SELECT id FROM write_intents WHERE item = ?1 AND verb = 'ensure_pull' AND payload IS NOT NULL
               AND coalesce(payload ->> 'head' = ?2, 1)",
            params![issue, head],
        )?;
        let open = self.row(
            "SELECT item, url FROM work_items WHERE origin = ?1 AND item_state = 'open' AND phase != 'retired'
               AND coalesce(branch = ?2, 1)",
            params![issue, head],
            |row| Ok(Receipt { number: row.get(0)?, url: row.get(1)?, comment: None }),
        )?;
        Ok(open.map(Recorded::Exists).or(under_way.map(Recorded::Intent)))
    }

    /// The earlier write that this one repeats.
    fn twin(&self, claim: Option<&TurnClaim>, proposal: &Proposal) -> Result<Option<WriteId>> {
        let Proposal { item, fingerprint, request_id, .. } = proposal;
        if request_id.is_some() {
            let sql = format!(
                "SELECT id FROM write_intents WHERE item = ? AND author IS ? AND request_id = ? AND {LIVE}"
            );
            if let Some(twin) = self.value(&sql, params![item, claim.map(|claim| claim.item), request_id])? {
                return Ok(Some(twin));
            }
        }
        let Some(claim) = claim else { return Ok(None) };
        // A new id tells two writes apart only within a session: its successor cannot know which ids it used.
        let deliberate = request_id.as_ref().map(|_| claim.session);
        // Close, reopen, close is three writes: what changes a state repeats only the latest write to the item.
        self.value(
            &format!(
                "SELECT id FROM write_intents WHERE item = ?1 AND class = 'agent' AND fingerprint = ?2 AND {LIVE}
                   AND turn IN (SELECT id FROM turns WHERE item = ?3 AND last_event >= ?4 AND session IS NOT ?6)
                   AND (?5 OR id = (SELECT max(id) FROM write_intents WHERE item = ?1 AND class = 'agent'))"
            ),
            params![item, Coded(fingerprint), claim.item, claim.first_event, proposal.write.creates_comment(), deliberate],
        )
    }

    /// An edit may replace the version that its author last saw or wrote, and no other.
    fn guards(&self, claim: Option<&TurnClaim>, proposal: &Proposal) -> Result<Vec<Guard>> {
        let parts = proposal.write.overwrites();
        if parts.is_empty() {
            return Ok(Vec::new());
        }
        let held = claim.map(|claim| self.held_by(claim.session)).transpose()?.unwrap_or_default();
        let ledger = self.ledger(proposal.item)?.map(|(ledger, _)| ledger).unwrap_or_default();
        let unsent = "SELECT effects FROM write_intents WHERE item = ? AND author IS ? AND class = 'agent' AND payload IS NOT NULL";
        let mut effects = proposal.write.effects();
        for Coded::<Vec<Effect>>(earlier) in
            self.values(unsent, params![proposal.item, claim.map(|claim| claim.item)])?
        {
            effects.extend(earlier);
        }
        // A session holds a text from the moment that it is sent. If it has not landed, the one before it still stands.
        let unlanded: Vec<Coded<Vec<Guard>>> = self.values(
            "SELECT guards FROM write_intents WHERE item = ? AND class = 'agent' AND state NOT IN ('applied', 'conflict')
               AND turn IN (SELECT id FROM turns WHERE session = ?)",
            params![proposal.item, claim.map(|claim| claim.session)],
        )?;
        let guard = |part| {
            let earlier = unlanded.iter().flat_map(|Coded(guards)| guards).filter(|guard| guard.part == part);
            let key = Key(proposal.item, part);
            // A title or description of its own item that a session does not hold is one that it has not seen.
            let unseen =
                claim.is_some_and(|claim| claim.item == proposal.item) && !matches!(part, Part::Comment(_));
            let current = ledger.entries.get(&key).filter(|_| !unseen).map(|entry| &entry.source);
            let seen = held.parts.get(&key).or(current);
            let own = effects.iter().filter_map(|effect| match effect {
                Effect::Wrote(written, digest) if *written == part => Some(digest),
                _ => None,
            });
            let all = own.chain(seen).chain(earlier.flat_map(|guard| &guard.replaceable));
            Guard { part, replaceable: all.copied().collect::<BTreeSet<_>>().into_iter().collect() }
        };
        Ok(parts.into_iter().map(guard).collect())
    }

    fn insert_intent(
        &self,
        claim: Option<&TurnClaim>,
        proposal: &Proposal,
        guards: &[Guard],
    ) -> Result<WriteId> {
        let Proposal { item, write, receipt, operation, request_id, fingerprint, verified_at, trace } =
            proposal;
        self.nudge(Nudge::Outbox);
        self.insert(
            "INSERT INTO write_intents (item, class, verb, operation, payload, effects, guards, request_id, fingerprint,
                                        author, turn, state, receipt, trace, verified_at, changed_at)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'pending', ?, ?, ?, ?)",
            params![
                item,
                Coded(write.class()),
                <&str>::from(write),
                operation,
                Coded(write),
                Coded(write.effects()),
                Coded(guards),
                request_id,
                Coded(fingerprint),
                claim.map(|claim| claim.item),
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

impl Author {
    pub fn claim(&self) -> Option<&TurnClaim> {
        match self {
            Self::Agent(claim) => Some(claim),
            Self::Operator => None,
        }
    }
}

impl Proposal {
    /// A write that Braid makes on its own account.
    fn own(item: ItemNumber, write: Write, fingerprint: Digest) -> Self {
        let receipt = Receipt::default();
        Self {
            item,
            write,
            receipt,
            operation: None,
            request_id: None,
            fingerprint,
            verified_at: None,
            trace: None,
        }
    }
}

fn outcome(row: &Row) -> rusqlite::Result<Outcome> {
    Ok(Outcome { state: coded(row, 0)?, receipt: coded(row, 1)?, error: row.get(2)? })
}
