//! Forgetting what is finished, so that the database levels off.

use rusqlite::params;

use super::{Result, Tx};
use crate::model::time::{DAY, HOUR};

/// An item keeps this many of its finished events, however recent the rest.
const EVENTS_PER_ITEM: u32 = 200;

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
                SELECT id FROM (SELECT id, at, row_number() OVER (PARTITION BY group_id ORDER BY id DESC) AS age
                                FROM events WHERE state IN ('served', 'done'))
                WHERE at < ? OR age > ?)",
            params![horizon, EVENTS_PER_ITEM],
        )?;
        // Pacing counts the last hour's writes, the brakes count the last day's turns, and a request that will run
        // again needs what its earlier turns wrote.
        let unserved =
            "SELECT group_id FROM events WHERE state NOT IN ('served', 'done') AND demand != 'passive'";
        self.run(
            &format!("DELETE FROM write_intents WHERE payload IS NULL AND changed_at < ? AND coalesce(author, item) NOT IN ({unserved})"),
            [horizon.min(self.now - HOUR)],
        )?;
        self.run(
            &format!(
                "DELETE FROM turns WHERE ended_at < ? AND group_id NOT IN ({unserved})
                   AND NOT EXISTS (SELECT 1 FROM write_intents WHERE turn = turns.id)"
            ),
            [horizon.min(self.now - DAY)],
        )?;
        self.prune_sessions()?;
        self.run(
            "DELETE FROM ledgers WHERE item IN
                (SELECT item FROM groups JOIN items USING (item) GROUP BY item
                 HAVING min(phase IN ('dormant', 'retired')) AND max(max(read_at, changed_at)) < ?)",
            [horizon],
        )?;
        self.run("DELETE FROM progress_edits WHERE at <= ?", [self.now - HOUR])?;
        self.prune_turn_logs()?;
        self.prune_fingerprints()
    }

    /// A closed session is kept as long as its turns. What it had read matters only while one of them may write.
    fn prune_sessions(&self) -> Result<()> {
        let its_turns = "SELECT 1 FROM turns WHERE session = provider_sessions.id";
        self.run(
            &format!("DELETE FROM provider_sessions WHERE NOT reusable AND NOT EXISTS ({its_turns})"),
            [],
        )?;
        let may_write = "state = 'running'
            OR EXISTS (SELECT 1 FROM write_intents WHERE turn = turns.id AND payload IS NOT NULL)";
        self.run(
            &format!(
                "UPDATE provider_sessions SET held = '{{}}'
                 WHERE held != '{{}}' AND NOT reusable AND NOT EXISTS ({its_turns} AND ({may_write}))"
            ),
            [],
        )?;
        Ok(())
    }
}
