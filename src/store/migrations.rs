//! Embedded, numbered, forward-only migrations. A released one is never edited: its checksum is in users' databases.

use std::path::{Path, PathBuf};

use rusqlite::{Connection, TransactionBehavior, params};
use serde::Serialize;

use super::connect::read_only;
use super::{Database, Error, Result};
use crate::model::ids::Digest;
use crate::model::time::Time;

const MIGRATIONS: &[Migration] = &[
    Migration {
        version: 1,
        name: "initial",
        sql: include_str!("../../migrations/0001_initial.sql"),
    },
    Migration {
        version: 2,
        name: "groups",
        sql: include_str!("../../migrations/0002_groups.sql"),
    },
    Migration {
        version: 3,
        name: "forgetting",
        sql: include_str!("../../migrations/0003_forgetting.sql"),
    },
    Migration {
        version: 4,
        name: "bases",
        sql: include_str!("../../migrations/0004_bases.sql"),
    },
    Migration {
        version: 5,
        name: "team",
        sql: include_str!("../../migrations/0005_team.sql"),
    },
    Migration {
        version: 6,
        name: "runners",
        sql: include_str!("../../migrations/0006_runners.sql"),
    },
    Migration {
        version: 7,
        name: "usage",
        sql: include_str!("../../migrations/0007_usage.sql"),
    },
];
pub const LATEST: u32 = MIGRATIONS.len() as u32;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Migration {
    pub version: u32,
    pub name: &'static str,
    #[serde(skip)]
    sql: &'static str,
}

#[derive(Debug, Serialize)]
pub struct Inspection {
    /// 0 if there is no database yet.
    pub version: u32,
    pub pending: &'static [Migration],
}

#[derive(Debug, Serialize)]
pub struct Migrated {
    pub version: u32,
    pub applied: &'static [Migration],
    pub backup: Option<PathBuf>,
}

/// Checks the database's integrity and format without changing it.
pub fn inspect(file: &Path) -> Result<Inspection> {
    let Some(connection) = read_only(file)? else {
        return Ok(Inspection {
            version: 0,
            pending: MIGRATIONS,
        });
    };
    let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict != "ok" {
        let code = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT);
        return Err(rusqlite::Error::SqliteFailure(code, Some(verdict.replace('\n', " "))).into());
    }
    let version = verify(&connection)?;
    Ok(Inspection {
        version,
        pending: &MIGRATIONS[version as usize..],
    })
}

/// The database's version, if this binary can use it.
pub(super) fn verify(connection: &Connection) -> Result<u32> {
    verify_against(connection, MIGRATIONS)
}

fn verify_against(connection: &Connection, migrations: &[Migration]) -> Result<u32> {
    // Not `table_exists`, which answers from a cache and misses what another process has just created.
    if !connection
        .prepare("SELECT 1 FROM sqlite_schema WHERE name = 'schema_migrations'")?
        .exists([])?
    {
        return Ok(0);
    }
    let mut statement =
        connection.prepare("SELECT version, checksum FROM schema_migrations ORDER BY version")?;
    let applied: Vec<(u32, String)> = statement
        .query_map([], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    let (found, known) = (
        applied.last().map_or(0, |(version, _)| *version),
        migrations.len() as u32,
    );
    if found > known {
        return Err(Error::Newer { found, known });
    }
    match applied
        .iter()
        .zip(migrations)
        .find(|(row, ours)| **row != (ours.version, ours.checksum()))
    {
        Some((_, changed)) => Err(Error::Checksum(changed.version)),
        None => Ok(found),
    }
}

impl Database {
    /// Applies what is pending, after backing up what is there. The caller holds the lease, if there is one to hold.
    pub(super) fn migrate(&mut self) -> Result<Migrated> {
        apply(&mut self.connection, &self.config.database_file(), MIGRATIONS)
    }
}

fn apply(connection: &mut Connection, file: &Path, migrations: &'static [Migration]) -> Result<Migrated> {
    let version = verify_against(connection, migrations)?;
    let pending = &migrations[version as usize..];
    if pending.is_empty() {
        return Ok(Migrated {
            version,
            applied: pending,
            backup: None,
        });
    }
    let backup = (version > 0).then(|| file.with_extension(format!("v{version}.backup")));
    if let Some(backup) = &backup {
        // Earlier releases left settled writes' text in free pages, which a backup would copy too.
        connection.execute_batch("VACUUM")?;
        connection.backup(rusqlite::MAIN_DB, backup, rusqlite::backup::NO_PROGRESS)?;
    }
    // One transaction, so that no reader and no crash finds a version in between.
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Exclusive)?;
    // Two first starts can race here, before there is a lease table to keep them apart.
    let version = verify_against(&transaction, migrations)?;
    for migration in &migrations[version as usize..] {
        transaction.execute_batch(
            "CREATE TABLE IF NOT EXISTS schema_migrations (
                version INTEGER PRIMARY KEY, name TEXT NOT NULL, checksum TEXT NOT NULL, applied_at INTEGER NOT NULL
            ) STRICT",
        )?;
        transaction.execute_batch(migration.sql)?;
        transaction.execute(
            "INSERT INTO schema_migrations VALUES (?, ?, ?, ?)",
            params![
                migration.version,
                migration.name,
                migration.checksum(),
                Time::now()
            ],
        )?;
    }
    transaction.commit()?;
    Ok(Migrated {
        version: migrations.len() as u32,
        applied: pending,
        backup,
    })
}

impl Migration {
    /// Line ends are left out, since a checkout may change them.
    fn checksum(&self) -> String {
        Digest::of(self.sql.replace("\r\n", "\n")).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: Migration = Migration {
        version: 1,
        name: "a",
        sql: "CREATE TABLE a (x); INSERT INTO a VALUES (7)",
    };
    const SECOND: Migration = Migration {
        version: 2,
        name: "b",
        sql: "ALTER TABLE a RENAME TO b",
    };
    const BROKEN: Migration = Migration {
        version: 2,
        name: "b",
        sql: "DROP TABLE a; nonsense",
    };

    #[test]
    fn a_later_migration_is_backed_up_first_and_a_failed_one_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("braid.sqlite");
        let mut connection = Connection::open(&file).unwrap();
        let x = |c: &Connection, table| {
            c.query_row(&format!("SELECT x FROM {table}"), [], |r| r.get::<_, i32>(0))
        };

        assert_eq!(apply(&mut connection, &file, &[FIRST]).unwrap().backup, None);
        assert!(apply(&mut connection, &file, &[FIRST, BROKEN]).is_err());
        assert_eq!(x(&connection, "a"), Ok(7));

        let backup = apply(&mut connection, &file, &[FIRST, SECOND])
            .unwrap()
            .backup
            .unwrap();
        assert_eq!(x(&connection, "b"), Ok(7));
        assert_eq!(x(&Connection::open(backup).unwrap(), "a"), Ok(7));
    }

    #[test]
    fn what_another_process_has_just_applied_is_not_applied_again() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("braid.sqlite");
        let [mut slow, mut quick] = [(); 2].map(|()| Connection::open(&file).unwrap());

        assert_eq!(verify_against(&slow, &[FIRST]).unwrap(), 0);
        apply(&mut quick, &file, &[FIRST]).unwrap();
        assert!(apply(&mut slow, &file, &[FIRST]).unwrap().applied.is_empty());
    }
}
