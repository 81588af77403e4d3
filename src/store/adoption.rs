//! Copying a repository's database to another instance.

use std::path::Path;

use super::columns::coded;
use super::{Database, Error, Result};
use crate::agent_session::ProviderSessionId;
use crate::model::ids::SessionId;

impl Database {
    /// The sessions whose histories their programs may still have.
    pub fn histories(&mut self) -> Result<Vec<(SessionId, ProviderSessionId)>> {
        let sql = "SELECT id, provider_id FROM provider_sessions WHERE provider_id IS NOT NULL";
        self.read(|tx| tx.rows(sql, [], |row| Ok((row.get(0)?, coded(row, 1)?))))
    }

    /// The copy has no owner, and appears at `file` whole or not at all.
    pub fn copy_to(&self, file: &Path) -> Result<()> {
        let partial = file.with_extension("partial");
        self.connection
            .backup(rusqlite::MAIN_DB, &partial, rusqlite::backup::NO_PROGRESS)?;
        rusqlite::Connection::open(&partial)?.execute_batch(
            "UPDATE owner_leases SET expires_at = 0; UPDATE provider_sessions SET reusable = 0;",
        )?;
        std::fs::rename(&partial, file).map_err(Error::file(file))
    }
}
