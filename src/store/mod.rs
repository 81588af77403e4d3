//! The database: SQL by aggregate, migrations and the owner lease.
//!
//! Every operation is a method of [`Tx`], and runs inside one transaction with no network or git in it.

mod adoption;
mod answers;
mod catalog;
mod claims;
mod cleanings;
mod clock;
mod columns;
mod connect;
mod created;
mod damage;
mod events;
#[cfg(test)]
pub mod format;
mod fresh_starts;
mod groups;
mod hints;
mod item_report;
mod lease;
mod links;
pub mod migrations;
mod neighbours;
mod observations;
mod outbox;
mod own_writes;
mod pacing;
mod plans;
mod progress;
mod remnants;
mod report;
mod retention;
mod retractions;
mod reviews;
mod scheduling;
mod screening;
mod sessions;
mod settings;
mod spending;
mod turn_logs;
mod turns;
mod versions;
mod worktrees;
mod writes;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::types::FromSql;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row, TransactionBehavior};

pub use self::catalog::{Catalog, Label};
pub use self::claims::{Author, Stale, TurnClaim};
use self::clock::ClockReading;
pub use self::hints::Hinted;
pub use self::lease::{Lease, Owner};
pub use self::migrations::inspect;
pub use self::neighbours::{Neighbours, Sendings};
pub use self::observations::{Observed, PriorState};
pub use self::outbox::{Clearance, Intent, NextWrite};
pub use self::scheduling::Standing;
pub use self::screening::SenderCheck;
pub use self::sessions::{DiscardedHistory, NextSession};
pub use self::settings::Origin;
pub use self::turns::{Handover, Input, Offer};
pub use self::worktrees::StaleWorktree;
pub use self::writes::{Outcome, Proposal, Recorded};
use crate::config::Config;
use crate::model::ids::{GroupId, ItemNumber};
use crate::model::time::Time;

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub struct Database {
    connection: Connection,
    config: Arc<Config>,
    neighbours: Neighbours,
    /// SQLite's count of other connections' commits, when the contents were last checked. `None` if a check is due.
    checked_version: Option<i64>,
    clock: ClockReading,
    /// The write-ahead log may have the text of a write that has settled.
    log_has_text: bool,
}

/// One transaction.
pub struct Tx<'a> {
    connection: &'a Connection,
    config: &'a Config,
    neighbours: &'a Neighbours,
    now: Time,
    nudges: RefCell<BTreeSet<Nudge>>,
    /// It has removed an agent's text from the database.
    has_dropped_text: Cell<bool>,
}

/// Who has new work once a transaction has committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Nudge {
    /// The group has changed, and its actor should look, if it has one.
    Group(GroupId),
    /// The group needs an actor.
    BusyGroup(GroupId),
    Slots,
    Producer,
    Outbox,
    /// What the item's agents have said and run must no longer be shown.
    LogsDropped(ItemNumber),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the disk that holds the database is full: free some space and start Braid again; nothing stored was lost"
    )]
    Full,
    #[error(
        "the database is damaged ({0}): restore a backup in its folder (under `runtime.root`, in `database/` or `databases/`), or move that folder aside to start afresh"
    )]
    Damaged(rusqlite::Error),
    #[error(
        "a value in the database cannot be read ({0}): `braid serve` resets it and blocks the item that it belongs to; \
         if this error stays, restore a backup"
    )]
    Unreadable(rusqlite::Error),
    #[error("the database failed: {0}; check the disk and the folder's permissions")]
    Sqlite(rusqlite::Error),
    #[error("cannot use {path}: {cause}")]
    File { path: PathBuf, cause: std::io::Error },
    #[error(
        "the database has format version {found}, and this Braid knows {known}: upgrade Braid, or restore a backup"
    )]
    Newer { found: u32, known: u32 },
    #[error(
        "migration {0} in the database is not the one that this Braid has: use the release that made it, or restore a backup"
    )]
    Checksum(u32),
    #[error("the database has an older format: run `braid migrate apply`, or start `braid serve`")]
    Older,
    #[error(
        "another Braid is serving this instance ({0}): stop it first with `braid shutdown`, or use another instance"
    )]
    Held(Owner),
    #[error("another Braid has taken over this instance, so this one stops")]
    LeaseLost,
    #[error("the database is restarting; try again")]
    Restarting,
}

impl Database {
    /// Opens the database for writing, creating it if need be. It may still need migrating.
    pub fn open(config: Arc<Config>) -> Result<Self> {
        Ok(Self::new(connect::read_write(&config.database_file())?, config))
    }

    /// Opens the database for a query while Braid may or may not be serving. `None` if it has never served.
    pub fn peek(config: Arc<Config>) -> Result<Option<Self>> {
        let Some(connection) = connect::read_only(&config.database_file())? else {
            return Ok(None);
        };
        match migrations::verify(&connection)? {
            0 => Ok(None),
            migrations::LATEST => Ok(Some(Self::new(connection, config))),
            _ => Err(Error::Older),
        }
    }

    /// Deals with what may have happened since the last transaction: the clock was set, another program changed the
    /// file, or a value proved unreadable. It costs next to nothing otherwise.
    pub fn catch_up(&mut self, lease: &Lease) -> Result<BTreeSet<Nudge>> {
        let clock = ClockReading::now();
        let jump = clock.jump_since(self.clock);
        let version = self
            .connection
            .prepare_cached("PRAGMA data_version")?
            .query_row([], |row| row.get(0))?;
        let is_checked = self.checked_version == Some(version);
        let mut nudges = BTreeSet::new();
        if jump.is_some() || !is_checked {
            ((), nudges) = self.write(lease, |tx| {
                if let Some(jump) = jump {
                    tx.follow_clock(jump)?;
                }
                if let Some(jump) = tx.unseen_jump()? {
                    tx.follow_clock(jump)?;
                }
                if is_checked { Ok(()) } else { tx.contain_damage() }
            })?;
        }
        if !is_checked {
            // The check's many statements are seldom needed again, and each repository would keep them.
            self.connection.flush_prepared_statement_cache();
        }
        self.checked_version = Some(version);
        self.clock = clock;
        Ok(nudges)
    }

    pub fn set_config(&mut self, config: Arc<Config>) {
        self.config = config;
    }

    pub fn set_neighbours(&mut self, neighbours: Neighbours) {
        self.neighbours = neighbours;
    }

    /// Has the next [`Self::catch_up`] look for unreadable values.
    pub fn suspect_damage(&mut self) {
        self.checked_version = None;
    }

    pub fn read<T>(&mut self, query: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        let transaction = self.connection.transaction()?;
        query(&Tx::new(&transaction, &self.config, &self.neighbours))
    }

    /// Commits `change`, provided that `lease` is still the newest.
    pub fn write<T>(
        &mut self,
        lease: &Lease,
        change: impl FnOnce(&Tx) -> Result<T>,
    ) -> Result<(T, BTreeSet<Nudge>)> {
        let transaction = self
            .connection
            .transaction_with_behavior(TransactionBehavior::Immediate)?;
        let tx = Tx::new(&transaction, &self.config, &self.neighbours);
        tx.check_lease(lease)?;
        let value = change(&tx)?;
        let nudges = tx.nudges.take();
        self.log_has_text |= tx.has_dropped_text.get();
        transaction.commit()?;
        if self.log_has_text {
            self.empty_log();
        }
        Ok((value, nudges))
    }

    /// A reader in another process can prevent it. The next write then tries again, and the lease's renewal is one.
    fn empty_log(&mut self) {
        match connect::empty_log(&self.connection) {
            Ok(is_empty) => self.log_has_text = !is_empty,
            Err(error) => tracing::warn!("cannot empty the write-ahead log yet: {error}"),
        }
    }

    fn new(connection: Connection, config: Arc<Config>) -> Self {
        Self {
            connection,
            config,
            neighbours: Neighbours::default(),
            checked_version: None,
            clock: ClockReading::now(),
            // The last process may have been killed before it emptied the log.
            log_has_text: true,
        }
    }
}

impl<'a> Tx<'a> {
    fn new(connection: &'a Connection, config: &'a Config, neighbours: &'a Neighbours) -> Self {
        Self {
            connection,
            config,
            neighbours,
            now: Time::now(),
            nudges: RefCell::default(),
            has_dropped_text: Cell::default(),
        }
    }

    fn nudge(&self, nudge: Nudge) {
        self.nudges.borrow_mut().insert(nudge);
    }

    /// Returns how many rows changed.
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    fn row<T>(
        &self,
        sql: &str,
        params: impl Params,
        map: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_row(params, map)
            .optional()?)
    }

    fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        map: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_map(params, map)?
            .collect::<rusqlite::Result<_>>()?)
    }

    /// The first column of the first row; `None` if there is no row, or it is null.
    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.row(sql, params, |row| row.get(0))?.flatten())
    }

    fn values<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.rows(sql, params, |row| row.get(0))
    }

    fn any(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.connection.prepare_cached(sql)?.exists(params)?)
    }

    /// Returns the new row's id.
    fn insert(&self, sql: &str, params: impl Params) -> Result<i64> {
        Ok(self.connection.prepare_cached(sql)?.insert(params)?)
    }
}

impl Error {
    fn file(path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        let path = path.to_owned();
        |cause| Self::File { path, cause }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{FromSqlConversionFailure, IntegralValueOutOfRange};
        if matches!(error, FromSqlConversionFailure(..) | IntegralValueOutOfRange(..)) {
            return Self::Unreadable(error);
        }
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(error),
            _ => Self::Sqlite(error),
        }
    }
}
