//! The owner lease: one Braid writes to an instance at a time.
//!
//! Each owner has a generation, and every write checks that its own is still the newest. An owner also holds a file
//! lock, which the system frees when it dies, so that its successor need not wait for the lease to run out.

use std::fmt;
use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use rusqlite::{TransactionBehavior, params};
use serde::{Deserialize, Serialize};

use super::columns::{Coded, coded};
use super::migrations::{self, Migrated};
use super::{Database, Error, Result, Tx};
use crate::model::ids::Generation;
use crate::model::time::Time;

const INHERITED_LOCK_WAIT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Lease {
    generation: Generation,
    _alive: File,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Owner {
    pub pid: u32,
    pub host: String,
    pub since: Time,
}

impl Database {
    /// Takes the lease and brings the format up to date.
    pub fn take_over(&mut self) -> Result<(Lease, Migrated)> {
        if migrations::verify(&self.connection)? == 0 {
            let migrated = self.migrate()?;
            return Ok((self.acquire()?, migrated));
        }
        Ok((self.acquire_when_free()?, self.migrate()?))
    }

    /// The last owner, if its process lives. It may be suspended, with its lease run out.
    pub fn living_owner(&mut self) -> Result<Option<Owner>> {
        if migrations::verify(&self.connection)? == 0 {
            return Ok(None);
        }
        self.read(|tx| match tx.last_lease()? {
            Some((generation, owner, _)) if tx.lock(generation)?.is_none() => Ok(Some(owner)),
            _ => Ok(None),
        })
    }

    /// A child that was being started when its Braid was killed shares the lock until it runs its own program.
    fn acquire_when_free(&mut self) -> Result<Lease> {
        let deadline = Instant::now() + INHERITED_LOCK_WAIT;
        loop {
            match self.acquire() {
                Err(Error::Held(owner)) if owner.has_no_process() && Instant::now() < deadline => {
                    tracing::debug!("{owner} has ended, and its lock is not free yet");
                    std::thread::sleep(Duration::from_millis(20));
                }
                outcome => return outcome,
            }
        }
    }

    fn acquire(&mut self) -> Result<Lease> {
        let transaction = self
            .connection
            .transaction_with_behavior(TransactionBehavior::Immediate)?;
        let tx = Tx::new(&transaction, &self.config, &self.neighbours);
        let mut generation = Generation(1);
        if let Some((last, owner, expires_at)) = tx.last_lease()? {
            if tx.lock(last)?.is_none() && expires_at > tx.now {
                return Err(Error::Held(owner));
            }
            std::fs::remove_file(tx.lock_file(last)).map_err(Error::file(&tx.lock_file(last)))?;
            generation = Generation(last.0 + 1);
        }
        let host = nix::unistd::gethostname()
            .map_or("this machine".into(), |name| name.to_string_lossy().into_owned());
        let owner = Owner {
            pid: std::process::id(),
            host,
            since: tx.now,
        };
        let alive = tx.lock(generation)?.ok_or(Error::LeaseLost)?;
        let expires_at = tx.now + tx.config.runtime.lease_seconds.0;
        tx.run(
            "REPLACE INTO owner_leases VALUES ('instance', ?, ?, ?)",
            params![generation, Coded(owner), expires_at],
        )?;
        transaction.commit()?;
        Ok(Lease {
            generation,
            _alive: alive,
        })
    }
}

impl Tx<'_> {
    /// Returns the time until which no other Braid can take over from a living one.
    pub fn renew_lease(&self) -> Result<Time> {
        let expires_at = self.now + self.config.runtime.lease_seconds.0;
        self.run("UPDATE owner_leases SET expires_at = ?", [expires_at])?;
        Ok(expires_at)
    }

    pub fn release_lease(&self) -> Result<()> {
        self.run("UPDATE owner_leases SET expires_at = 0", []).map(drop)
    }

    pub(super) fn check_lease(&self, lease: &Lease) -> Result<()> {
        let current = self.any(
            "SELECT 1 FROM owner_leases WHERE generation = ?",
            [lease.generation],
        )?;
        if current { Ok(()) } else { Err(Error::LeaseLost) }
    }

    fn last_lease(&self) -> Result<Option<(Generation, Owner, Time)>> {
        let sql = "SELECT generation, owner, expires_at FROM owner_leases WHERE scope = 'instance'";
        self.row(sql, [], |row| Ok((row.get(0)?, coded(row, 1)?, row.get(2)?)))
    }

    fn lock_file(&self, generation: Generation) -> PathBuf {
        self.config
            .database_dir()
            .join(format!("owner-{generation}.lock"))
    }

    /// `None` if a living process has it.
    fn lock(&self, generation: Generation) -> Result<Option<File>> {
        let path = self.lock_file(generation);
        let file = File::create(&path).map_err(Error::file(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(Error::File { path, cause }),
        }
    }
}

impl Owner {
    /// A living owner in another container has no process here either, so only a free lock proves that it has ended.
    fn has_no_process(&self) -> bool {
        kill(Pid::from_raw(self.pid.cast_signed()), None) == Err(Errno::ESRCH)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {} on {}, since {}", self.pid, self.host, self.since)
    }
}
