//! Recording write intents: the claim check, what makes two writes one, and reactions and status as desired state.

use std::collections::BTreeSet;

use rusqlite::{Row, params};

use super::columns::{Coded, coded};
use super::{Nudge, Result, Tx};
use crate::config::Tag;
use crate::context::marker::Marker;
use crate::events::EventKind;
use crate::group::prompts::EarlierWrite;
use crate::group::{Answer, Fence, TurnState};
use crate::model::choices::Reaction;
use crate::model::ids::{Digest, EventId, GroupId, ItemKind, ItemNumber, NodeId, SessionId, TurnId, WriteId};
use crate::model::time::{HOUR, Time};
use crate::model::write::{Effect, Receipt, Write, WriteState};
use crate::telemetry::TraceParent;
use crate::writer::authority::{Authority, Items, LinkMaker};
use crate::writer::guard::Known;
use crate::writer::repeats::{self, Asked, AskingTurn, Earlier, Lookback};
use crate::writer::{Guard, pacing};

/// Proof that a session had a live, unfenced turn. It is checked again when its write is recorded.
#[derive(Clone, Debug)]
pub struct TurnClaim {
    pub group: GroupId,
    pub kind: ItemKind,
    /// The id of the profile that the session runs under.
    pub profile: String,
    pub authority: Authority,
    pub trace: Option<TraceParent>,
    turn: TurnId,
    asking: AskingTurn,
}

/// The session's turn is over.
#[derive(Clone, Copy, Debug)]
pub struct Stale {
    /// Set if the turn was cut short.
    pub fence: Option<Fence>,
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
    /// The session's claim, or why it has none.
    pub fn turn_claim(&self, session: SessionId) -> Result<Result<TurnClaim, Stale>> {
        let latest = self.row(
            "SELECT turns.*, kind, sessions.profile,
                    (SELECT trace FROM events WHERE events.group_id = turns.group_id AND state = 'claimed'
                     ORDER BY turns.subject IS events.subject DESC, id DESC) AS trace
             FROM turns JOIN groups USING (group_id) JOIN items USING (item)
                        JOIN provider_sessions AS sessions ON sessions.id = session
             WHERE session = ? ORDER BY turns.id DESC",
            [session],
            turn_claim,
        )?;
        Ok(latest.unwrap_or(Err(Stale { fence: None })))
    }

    /// Whether the claim's turn is still the live one, and unfenced.
    pub fn recheck(&self, claim: &TurnClaim) -> Result<Result<(), Stale>> {
        Ok(match self.turn_claim(claim.asking.session)? {
            Ok(current) if current.turn == claim.turn => Ok(()),
            Ok(_) => Err(Stale { fence: None }),
            Err(stale) => Err(stale),
        })
    }

    /// The items that the claim's agent has reach over, by the latest read of each.
    pub fn items_in_reach(&self, claim: &TurnClaim) -> Result<Items> {
        let own = claim.item();
        let links = self.rows(
            "SELECT iif(issue = ?1, pull, issue), maker, origin IS issue
             FROM associations JOIN items ON item = pull WHERE issue = ?1 OR pull = ?1",
            [own],
            |row| {
                Ok((
                    row.get::<_, ItemNumber>(0)?,
                    coded::<Option<LinkMaker>>(row, 1)?,
                    row.get::<_, bool>(2)?,
                ))
            },
        )?;
        let mut related = BTreeSet::new();
        for (other, maker, is_by_ensure) in links {
            if is_by_ensure || maker.is_some_and(LinkMaker::gives_reach) {
                related.insert(other);
            }
        }
        let created =
            "SELECT item FROM items WHERE origin = ?1 UNION SELECT item FROM creators WHERE creator = ?1";
        related.extend(self.values::<ItemNumber>(created, [own])?);
        Ok(Items { own, related })
    }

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

    pub(super) fn want_reaction(
        &self,
        item: ItemNumber,
        node: &NodeId,
        reaction: Reaction,
        present: bool,
        trace: Option<&TraceParent>,
    ) -> Result<()> {
        let wanted = reaction.fingerprint(node, present);
        let opposite = reaction.fingerprint(node, !present);
        // A reaction that was never sent needs no undoing.
        self.run(
            "DELETE FROM write_intents WHERE item = ? AND class = 'reaction' AND fingerprint = ? AND attempts = 0",
            params![item, Coded(opposite)],
        )?;
        let history = self.rows(
            "SELECT fingerprint, state FROM write_intents WHERE item = ? AND class = 'reaction' AND fingerprint IN (?, ?)
             ORDER BY id",
            params![item, Coded(wanted), Coded(opposite)],
            |row| Ok((coded::<Digest>(row, 0)?, coded::<WriteState>(row, 1)?)),
        )?;
        let is_as_wanted = match history.iter().rfind(|(_, state)| state.is_live()) {
            Some((latest, _)) => *latest == wanted,
            None => !present,
        };
        if is_as_wanted {
            return Ok(());
        }
        let write = Write::React {
            node: node.clone(),
            reaction,
            present,
        };
        self.insert_intent(
            None,
            &Proposal {
                trace: trace.cloned(),
                ..Proposal::own(item, write, wanted)
            },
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
        self.insert_intent(
            None,
            &Proposal {
                operation: Some(marker.operation.clone()),
                ..proposal
            },
            &[],
        )
        .map(drop)
    }

    pub(super) fn answer(&self, group: GroupId, started_at: Time) -> Result<Answer> {
        let is_owed = self.is_unanswered(group, EventKind::Mention { stop: false }, started_at)?;
        Ok(if is_owed { Answer::Owed } else { Answer::NotOwed })
    }

    /// Whether the running turn, which its agent has just ended, should go on with a reminder to answer. One that
    /// missed a steer does not: its session is spent, and another turn follows at once.
    pub fn deserves_reminder(&self, group: GroupId) -> Result<bool> {
        let Some(turn) = self.live_turn(group)?.filter(|turn| turn.fence.is_none()) else {
            return Ok(false);
        };
        if self.any(
            "SELECT 1 FROM events WHERE group_id = ? AND state = 'steered'",
            [group],
        )? {
            return Ok(false);
        }
        let is_unanswered = |kind| self.is_unanswered(group, kind, turn.started_at);
        Ok(is_unanswered(EventKind::Mention { stop: false })? || is_unanswered(EventKind::Assign)?)
    }

    /// Whether the running turn has read a request of this kind for which no turn has written anything, through Braid
    /// or around it.
    fn is_unanswered(&self, group: GroupId, request: EventKind, started_at: Time) -> Result<bool> {
        self.any(
            "SELECT 1 FROM events AS mention WHERE group_id = ?1 AND state = 'claimed' AND kind = ?2
               AND NOT EXISTS (SELECT 1 FROM turns JOIN write_intents ON turn = turns.id
                               WHERE group_id = ?1 AND last_event >= mention.id AND changed_at >= mention.at)
               AND NOT EXISTS (SELECT 1 FROM events WHERE group_id = ?1 AND kind = ?3 AND id > mention.id AND at >= ?4)",
            params![group, Coded(request), Coded(EventKind::OriginEcho), started_at],
        )
    }

    /// What the turns that served `event` have written.
    pub(super) fn written_for(&self, group: GroupId, event: EventId) -> Result<Vec<EarlierWrite>> {
        self.rows(
            "SELECT w.state, receipt, verb, fence FROM turns JOIN write_intents AS w ON turn = turns.id
             WHERE group_id = ? AND last_event >= ? ORDER BY w.id",
            params![group, event],
            |row| {
                Ok(EarlierWrite {
                    verb: row.get("verb")?,
                    url: coded::<Receipt>(row, "receipt")?.url,
                    state: coded(row, "state")?,
                    fence: coded(row, "fence")?,
                })
            },
        )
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
            "SELECT w.id, w.state, request_id, fingerprint, group_id, session, first_event, last_event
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

    fn insert_intent(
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

impl TurnClaim {
    pub fn item(&self) -> ItemNumber {
        self.group.item
    }

    pub fn work(&self) -> Tag {
        Tag::of(self.group.role, self.kind)
    }

    pub fn session(&self) -> SessionId {
        self.asking.session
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
    Ok(Outcome {
        state: coded(row, 0)?,
        receipt: coded(row, 1)?,
        error: row.get(2)?,
    })
}

fn turn_claim(row: &Row) -> rusqlite::Result<Result<TurnClaim, Stale>> {
    let fence: Option<Fence> = coded(row, "fence")?;
    let state: TurnState = coded(row, "state")?;
    if state != TurnState::Running || fence.is_some() {
        return Ok(Err(Stale { fence }));
    }
    Ok(Ok(TurnClaim {
        group: row.get("group_id")?,
        kind: coded(row, "kind")?,
        profile: row.get("profile")?,
        authority: coded(row, "authority")?,
        trace: coded(row, "trace")?,
        turn: row.get("id")?,
        asking: asking_turn(row)?,
    }))
}

fn asking_turn(row: &Row) -> rusqlite::Result<AskingTurn> {
    Ok(AskingTurn {
        group: row.get("group_id")?,
        session: row.get("session")?,
        first_event: row.get("first_event")?,
        last_event: row.get("last_event")?,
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
    Ok(Earlier {
        id: row.get("id")?,
        state: coded(row, "state")?,
        asked,
    })
}
