//! Forgetting what is finished, so that the database and the worktrees folder level off.

use std::path::PathBuf;

use rusqlite::params;

use super::columns::coded;
use super::{Result, Tx};
use crate::agent_session::ProviderSessionId;
use crate::model::ids::{Generation, ItemNumber, SessionId};
use crate::model::time::{DAY, HOUR};

/// An item keeps this many of its finished events, however recent the rest.
const EVENTS_PER_ITEM: u32 = 200;

#[derive(Clone, Debug)]
pub struct StaleWorktree {
    pub item: ItemNumber,
    pub generation: Generation,
    pub source: PathBuf,
    pub path: PathBuf,
}

pub struct DiscardedHistory {
    pub session: SessionId,
    pub profile: String,
    pub provider_id: ProviderSessionId,
}

impl Tx<'_> {
    pub fn prune(&self) -> Result<()> {
        let horizon = self.now - self.config.runtime.retention_seconds.0;
        // GitHub redelivers for three days, and a repeat after that costs only a read.
        self.run(
            "DELETE FROM deliveries WHERE received_at < ?",
            [horizon.max(self.now - DAY * 3)],
        )?;
        self.run(
            "DELETE FROM events WHERE id IN (
                SELECT id FROM (SELECT id, at, row_number() OVER (PARTITION BY item ORDER BY id DESC) AS age
                                FROM events WHERE state IN ('served', 'done'))
                WHERE at < ? OR age > ?)",
            params![horizon, EVENTS_PER_ITEM],
        )?;
        // Pacing counts the last hour's writes, the brakes count the last day's turns, and a request that will run
        // again needs what its earlier turns wrote.
        let unserved =
            "SELECT item FROM events WHERE state NOT IN ('served', 'done') AND demand != 'passive'";
        self.run(
            &format!("DELETE FROM write_intents WHERE payload IS NULL AND changed_at < ? AND coalesce(author, item) NOT IN ({unserved})"),
            [horizon.min(self.now - HOUR)],
        )?;
        self.run(
            &format!(
                "DELETE FROM turns WHERE ended_at < ? AND item NOT IN ({unserved})
                   AND NOT EXISTS (SELECT 1 FROM write_intents WHERE turn = turns.id)"
            ),
            [horizon.min(self.now - DAY)],
        )?;
        let unused = "NOT reusable AND NOT EXISTS (SELECT 1 FROM turns WHERE session = provider_sessions.id";
        self.run(&format!("DELETE FROM provider_sessions WHERE {unused})"), [])?;
        self.run(
            &format!(
                "UPDATE provider_sessions SET held = '{{}}' WHERE held != '{{}}' AND {unused} AND (state = 'running'
                    OR EXISTS (SELECT 1 FROM write_intents WHERE turn = turns.id AND payload IS NOT NULL)))"
            ),
            [],
        )?;
        self.run(
            "DELETE FROM ledgers WHERE item IN
                (SELECT item FROM work_items WHERE phase IN ('dormant', 'retired') AND max(read_at, changed_at) < ?)",
            [horizon],
        )
        .map(drop)
    }

    /// Worktrees that no turn will use: those of retired and long-sleeping groups, and of earlier generations.
    /// For one item, those that clean-up has already left once are passed over.
    pub fn stale_worktrees(&self, only: Option<ItemNumber>) -> Result<Vec<StaleWorktree>> {
        self.rows(
            "SELECT item, w.generation, source, path FROM worktrees AS w JOIN work_items AS g USING (item)
             WHERE NOT granted AND item BETWEEN coalesce(?1, 0) AND coalesce(?1, 1 << 32) AND (?1 IS NULL OR kept IS NULL)
               AND (phase = 'retired' OR w.generation < g.generation OR (phase != 'active' AND changed_at < ?2))",
            params![only, self.now - self.config.runtime.retention_seconds.0],
            |row| Ok(StaleWorktree { item: row.get(0)?, generation: row.get(1)?, source: coded(row, 2)?, path: coded(row, 3)? }),
        )
    }

    /// `kept` says why it was left in place, if it was.
    pub fn worktree_cleaned(&self, worktree: &StaleWorktree, kept: Option<&str>) -> Result<()> {
        let StaleWorktree { item, generation, .. } = worktree;
        match kept {
            Some(why) => self.run(
                "UPDATE worktrees SET kept = ? WHERE item = ? AND generation = ?",
                params![why, item, generation],
            ),
            None => self.run(
                "DELETE FROM worktrees WHERE item = ? AND generation = ?",
                params![item, generation],
            ),
        }
        .map(drop)
    }

    /// The sessions that no turn will use again, and whose histories their programs may still have.
    pub fn discarded_histories(&self) -> Result<Vec<DiscardedHistory>> {
        self.rows(
            "SELECT id, profile, provider_id FROM provider_sessions
             WHERE NOT reusable AND provider_id IS NOT NULL
               AND id NOT IN (SELECT session FROM turns WHERE state = 'running')",
            [],
            |row| {
                Ok(DiscardedHistory {
                    session: row.get(0)?,
                    profile: row.get(1)?,
                    provider_id: coded(row, 2)?,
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
}
