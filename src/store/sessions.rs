//! Provider sessions, and what each holds of Context.

use rusqlite::params;

use super::columns::{Coded, coded};
use super::{Observed, Result, Tx};
use crate::agent_session::ProviderSessionId;
use crate::context::blocks::Held;
use crate::group::{Group, Reset};
use crate::model::ids::{Digest, GroupId, SessionId};
use crate::model::part::Key;
use crate::model::place::Place;

pub struct NextSession {
    pub id: SessionId,
    /// Set if it has a history to resume. One that has had no turn may not even have had its instructions.
    pub provider_id: Option<ProviderSessionId>,
}

pub struct DiscardedHistory {
    pub group: GroupId,
    pub session: SessionId,
    pub profile: String,
    pub provider_id: ProviderSessionId,
    /// Set if it ran on another machine.
    pub remote: Option<Place>,
}

impl Tx<'_> {
    /// The session for the group's next turn: the last one if nothing has made it unfit, else a new one.
    pub fn session_for(&self, group: &Group, profile: &str, revision: Digest) -> Result<NextSession> {
        let fit = self.row(
            "SELECT id, iif(held = ?, NULL, provider_id) FROM provider_sessions
             WHERE group_id = ? AND reusable AND generation = ? AND revision = ?",
            params![
                Coded(Held::default()),
                group.id,
                group.generation,
                Coded(revision)
            ],
            |row| {
                Ok(NextSession {
                    id: row.get(0)?,
                    provider_id: coded(row, 1)?,
                })
            },
        )?;
        if let Some(session) = fit {
            return Ok(session);
        }
        self.reset(group.id, Reset::NextSession)?;
        let id = self.insert(
            "INSERT INTO provider_sessions (group_id, generation, profile, revision, reusable, held)
             VALUES (?, ?, ?, ?, 1, ?)",
            params![
                group.id,
                group.generation,
                profile,
                Coded(revision),
                Coded(Held::default())
            ],
        )?;
        Ok(NextSession {
            id: SessionId(id),
            provider_id: None,
        })
    }

    pub fn session_opened(&self, session: SessionId, id: &ProviderSessionId, place: &Place) -> Result<()> {
        let remote = place.runner.as_ref().map(|_| Coded(place));
        self.run(
            "UPDATE provider_sessions SET provider_id = ?, remote = ? WHERE id = ?",
            params![Coded(id), remote, session],
        )?;
        Ok(())
    }

    /// The sessions that no turn will use again, and whose histories their programs may still have.
    pub fn discarded_histories(&self) -> Result<Vec<DiscardedHistory>> {
        self.rows(
            "SELECT id, profile, provider_id, group_id, remote FROM provider_sessions
             WHERE NOT reusable AND provider_id IS NOT NULL
               AND id NOT IN (SELECT session FROM turns WHERE state = 'running')",
            [],
            |row| {
                Ok(DiscardedHistory {
                    session: row.get(0)?,
                    profile: row.get(1)?,
                    provider_id: coded(row, 2)?,
                    group: row.get(3)?,
                    remote: coded(row, 4)?,
                })
            },
        )
    }

    pub fn history_deleted(&self, session: SessionId) -> Result<()> {
        self.run(
            "UPDATE provider_sessions SET provider_id = NULL WHERE id = ?",
            [session],
        )
        .map(drop)
    }

    pub(super) fn reusable_session(&self, group: GroupId) -> Result<Option<SessionId>> {
        self.value(
            "SELECT id FROM provider_sessions WHERE group_id = ? AND reusable",
            [group],
        )
    }

    /// What is held by each of the group's sessions that may still run, or has writes still to be sent.
    pub(super) fn held(&self, group: GroupId) -> Result<Vec<Held>> {
        self.rows(
            "SELECT held FROM provider_sessions WHERE group_id = ?1 AND (reusable OR id IN (
                SELECT session FROM turns WHERE group_id = ?1 AND (state = 'running' OR id IN (
                    SELECT turn FROM write_intents WHERE payload IS NOT NULL AND author = ?1))))",
            [group],
            |row| coded(row, 0),
        )
    }

    pub(super) fn held_by(&self, session: SessionId) -> Result<Held> {
        let held = self.value("SELECT held FROM provider_sessions WHERE id = ?", [session])?;
        Ok(held.map(|Coded(held)| held).unwrap_or_default())
    }

    /// Records that the session is about to be shown an item. `false` if a later read has outdated this one.
    pub fn hold_viewed(&self, session: SessionId, observed: &Observed) -> Result<bool> {
        if self.revision(observed.snapshot.item.number)? != observed.revision {
            return Ok(false);
        }
        self.hold(session, observed.observation.context.parts.clone())?;
        Ok(true)
    }

    /// A session holds what it wrote, though it was never sent it.
    pub(super) fn hold(
        &self,
        session: SessionId,
        parts: impl IntoIterator<Item = (Key, Digest)>,
    ) -> Result<()> {
        let mut held = self.held_by(session)?;
        held.parts.extend(parts);
        self.save_held(session, &held)
    }

    pub(super) fn save_held(&self, session: SessionId, held: &Held) -> Result<()> {
        self.note_holdings(session, held)?;
        self.run(
            "UPDATE provider_sessions SET held = ? WHERE id = ?",
            params![Coded(held), session],
        )?;
        Ok(())
    }
}
