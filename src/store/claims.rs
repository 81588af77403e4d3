//! Who is asking to write: whether their turn is still live, and which items it may change.

use std::collections::BTreeSet;

use rusqlite::Row;

use super::columns::coded;
use super::{Result, Tx};
use crate::config::Tag;
use crate::group::{Fence, TurnState};
use crate::model::ids::{GroupId, ItemKind, ItemNumber, SessionId, TurnId};
use crate::telemetry::TraceParent;
use crate::writer::authority::{Authority, Items, LinkMaker};
use crate::writer::repeats::AskingTurn;

/// Proof that a session had a live, unfenced turn. It is checked again when its write is recorded.
#[derive(Clone, Debug)]
pub struct TurnClaim {
    pub group: GroupId,
    pub kind: ItemKind,
    /// The id of the profile that the session runs under.
    pub profile: String,
    pub authority: Authority,
    pub trace: Option<TraceParent>,
    pub(super) turn: TurnId,
    pub(super) asking: AskingTurn,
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

pub(super) fn asking_turn(row: &Row) -> rusqlite::Result<AskingTurn> {
    Ok(AskingTurn {
        group: row.get("group_id")?,
        session: row.get("session")?,
        first_event: row.get("first_event")?,
        last_event: row.get("last_event")?,
    })
}
