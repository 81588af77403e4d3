//! Opening the database file, which other processes may be opening too.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{Error, Result};

const PAGE_CACHE_KIB: i32 = 128;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn read_write(file: &Path) -> Result<Connection> {
    let connection = Connection::open(file)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(128);
    // Each repository has a connection, and the system caches the file anyway.
    connection.pragma_update(None, "cache_size", -PAGE_CACHE_KIB)?;
    use_wal(&connection)?;
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;
         PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 8388608;",
    )?;
    Ok(connection)
}

/// `None` if there is no such file.
pub(super) fn read_only(file: &Path) -> Result<Option<Connection>> {
    if !file.try_exists().map_err(Error::file(file))? {
        return Ok(None);
    }
    let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(Some(connection))
}

/// Moves the write-ahead log into the database and cuts it to nothing, without waiting for readers. Says whether it could.
pub(super) fn empty_log(connection: &Connection) -> rusqlite::Result<bool> {
    connection.busy_timeout(Duration::ZERO)?;
    let was_busy = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(!was_busy?)
}

/// Switching a new file turns a read lock into a write lock, for which SQLite does not wait out its busy timeout.
fn use_wal(connection: &Connection) -> rusqlite::Result<()> {
    let deadline = Instant::now() + BUSY_TIMEOUT;
    let busy = |error: &rusqlite::Error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
    loop {
        match connection.execute_batch("PRAGMA journal_mode = WAL") {
            Err(error) if busy(&error) && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(5));
            }
            result => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn a_new_file_opens_for_all_who_come_at_once() {
        let folder = tempfile::tempdir().unwrap();
        for round in 0..40 {
            let (file, start) = (folder.path().join(format!("{round}.sqlite")), Barrier::new(4));
            std::thread::scope(|scope| {
                for _ in 0..4 {
                    scope.spawn(|| {
                        start.wait();
                        let connection = read_write(&file).unwrap();
                        let mode = connection.query_row("PRAGMA journal_mode", [], |row| row.get(0));
                        assert_eq!(mode, Ok("wal".to_owned()));
                    });
                }
            });
        }
    }
}
