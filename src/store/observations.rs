//! The two ends of a read: what is recalled to judge it, and the one transaction that commits what it found.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rusqlite::params;

use super::columns::{Coded, coded};
use super::{Hinted, Result, Tx};
use crate::context::blocks::Fit;
use crate::context::ledger::{Ledger, Visibility};
use crate::context::trust::Admission;
use crate::events::{Insiders, Observation, PastWrite};
use crate::group::{Cause, Group, Warning};
use crate::model::ids::ItemNumber;
use crate::model::part::{Key, Part};
use crate::model::snapshot::{Account, Snapshot};
use crate::model::time::Time;
use crate::model::write::{Receipt, WriteState};
use crate::telemetry::TraceParent;

/// Room for the difference between this machine's clock and GitHub's.
const SKEW: Duration = Duration::from_secs(3600);

/// What the Store knows that bears on a snapshot.
#[derive(Debug, Default)]
pub struct PriorState {
    pub ledger: Ledger,
    pub revision: u32,
    pub past_writes: Vec<PastWrite>,
    /// Every account that Braid has written as.
    pub accounts: BTreeSet<Account>,
    pub inherited: BTreeMap<ItemNumber, Admission>,
    pub insiders: Insiders,
    /// The texts in which an outsider's mention was dismissed without a read.
    pub dismissed: Vec<Part>,
    /// The source clone and the group's worktree.
    pub worktree: Option<(PathBuf, PathBuf)>,
}

/// A finished read.
#[derive(Clone, Debug)]
pub struct Observed {
    pub snapshot: Arc<Snapshot>,
    pub observation: Arc<Observation>,
    /// The revision of the ledger: the one compared with before the commit, the one that matches after it.
    pub revision: u32,
    pub began_at: Time,
    pub ended_at: Time,
}

impl Tx<'_> {
    /// Called after the read, so that every write that it can have seen is among the traces.
    pub fn prior_state(&self, snapshot: &Snapshot, began_at: Time) -> Result<PriorState> {
        let item = snapshot.item.number;
        let read_at: Time = self
            .value("SELECT read_at FROM work_items WHERE item = ?", [item])?
            .unwrap_or_default();
        let (since, accounts) = self.origin()?.map_or((self.now, BTreeSet::new()), |origin| {
            (origin.since, origin.accounts)
        });
        let (ledger, revision) = match self.ledger(item)? {
            Some(stored) => stored,
            None => {
                // Retention drops the ledgers of items long left alone. Their past was read then, and stays past.
                let forgotten = read_at + (self.config.runtime.retention_seconds.0 / 2).min(SKEW);
                (Ledger::starting(since.max(forgotten)), 0)
            }
        };
        let mut prior = PriorState {
            ledger,
            revision,
            accounts,
            insiders: self.insiders()?,
            dismissed: self.dismissed_mentions(item)?,
            worktree: self.latest_worktree(item)?,
            ..PriorState::default()
        };
        for issue in &snapshot.linked {
            let admission = self.value("SELECT admission FROM ledgers WHERE item = ?", [issue.number])?;
            prior
                .inherited
                .extend(admission.map(|Coded(admission)| (issue.number, admission)));
        }
        for target in snapshot.items() {
            prior
                .past_writes
                .extend(self.past_writes(item, target.number, read_at, began_at)?);
        }
        Ok(prior)
    }

    /// Commits the new ledger, its events and any fence together. `None` if another read committed first.
    pub fn observe(
        &self,
        observed: &Observed,
        hinted: &Hinted,
        trace: Option<&TraceParent>,
    ) -> Result<Option<u32>> {
        let Observed {
            snapshot,
            observation,
            began_at,
            ..
        } = observed;
        let item = &snapshot.item;
        self.ensure_group(item.number, item.kind())?;
        let Some(revision) = self.save_ledger(observed)? else {
            return Ok(None);
        };
        self.run(
            "UPDATE work_items SET node = ?, url = ?, head = ?, read_at = ? WHERE item = ?",
            params![
                Coded(&item.node),
                item.url,
                Coded(&observation.ledger.head),
                began_at,
                item.number
            ],
        )?;
        self.save_links(observed)?;
        self.confirm_writes(item.number, &observation.markers)?;
        self.end_conflicts(item.number, &observation.ledger)?;

        for key in &observation.withdrawn {
            self.withdraw(item.number, *key)?;
        }
        // A write that has just ended may have left the group a note, so it is loaded only now.
        let mut group = self.ensure_group(item.number, item.kind())?;
        group.item_state = item.state;
        let held = if observation.changes.is_empty() {
            Vec::new()
        } else {
            self.held(item.number)?
        };
        for change in &observation.changes {
            let is_held = held.iter().any(|held| {
                change.keys.is_empty() || change.keys.iter().any(|key| held.parts.contains_key(key))
            });
            self.deliver(&mut group, change, is_held, trace)?;
        }
        self.lift_disproved(&mut group, observation);
        self.save_group(&mut group)?;

        self.read_done(item.number, hinted, |expected| {
            expected.is_met(snapshot, observation.ledger.assigned_at)
        })?;
        Ok(Some(revision))
    }

    pub(super) fn ledger(&self, item: ItemNumber) -> Result<Option<(Ledger, u32)>> {
        self.row(
            "SELECT ledger, revision FROM ledgers WHERE item = ?",
            [item],
            |row| Ok((coded(row, 0)?, row.get(1)?)),
        )
    }

    pub(super) fn revision(&self, item: ItemNumber) -> Result<u32> {
        Ok(self
            .value("SELECT revision FROM ledgers WHERE item = ?", [item])?
            .unwrap_or(0))
    }

    fn save_ledger(&self, observed: &Observed) -> Result<Option<u32>> {
        let (item, ledger) = (observed.snapshot.item.number, &observed.observation.ledger);
        if self.revision(item)? != observed.revision {
            return Ok(None);
        }
        self.run(
            "INSERT INTO ledgers VALUES (?1, 1, ?2, ?3)
             ON CONFLICT DO UPDATE SET revision = revision + 1, admission = ?2, ledger = ?3 WHERE ledger != ?3",
            params![item, Coded(ledger.admissions.get(&item)), Coded(ledger)],
        )?;
        self.revision(item).map(Some)
    }

    /// Lifts the blocks and warnings that this read disproves. Only a turn raises a warning, because an outsider can
    /// grow Context or change a description, and must not cause a comment by doing so.
    fn lift_disproved(&self, group: &mut Group, observation: &Observation) {
        let (fit, warnings) = self.warnings(group, observation);
        group.warnings.retain(|warning| warnings.contains(warning));
        let lifted = group.block.take_if(|block| match block.cause {
            Cause::Unreadable(_) => true,
            Cause::TooLarge(_) => !matches!(fit, Fit::TooLarge(_)),
            _ => false,
        });
        if lifted.is_some() {
            group.failures = 0;
        }
    }

    pub(super) fn warnings(&self, group: &Group, observation: &Observation) -> (Fit, Vec<Warning>) {
        let profile = self.config.profile_for(group.kind);
        let fit = profile.map_or(Fit::Fits, |p| {
            observation.context.fit(p.context_bytes, p.context_soft_ratio)
        });
        let mut warnings = Vec::new();
        if let Fit::Tight(size) = &fit {
            warnings.push(Warning::NearLimit { limit: size.limit });
        }
        let description = observation
            .ledger
            .entries
            .get(&Key(group.item, Part::Description));
        if description.is_some_and(|entry| entry.visibility == Visibility::Withheld) {
            warnings.push(Warning::DescriptionWithheld);
        }
        (fit, warnings)
    }

    /// The writes to `target` that `reader`'s group may see for the first time, and all that created a comment.
    fn past_writes(
        &self,
        reader: ItemNumber,
        target: ItemNumber,
        last_read: Time,
        began_at: Time,
    ) -> Result<Vec<PastWrite>> {
        let lag = self.config.github.list_lag_seconds.0;
        self.rows(
            "SELECT author, effects, receipt, state, changed_at, verb IN ('comment', 'reply') AS creates FROM write_intents
             WHERE item = ?1 AND class = 'agent' AND attempts > 0
               AND (payload IS NOT NULL OR creates OR changed_at >= iif(verb = 'ensure_pull', ?3, ?2))
             ORDER BY id",
            params![target, last_read, last_read - lag],
            |row| {
                let (receipt, state): (Receipt, WriteState) = (coded(row, "receipt")?, coded(row, "state")?);
                let (at, creates): (Time, bool) = (row.get("changed_at")?, row.get("creates")?);
                Ok(PastWrite {
                    own: row.get::<_, Option<ItemNumber>>("author")? == Some(reader),
                    item: target,
                    effects: coded(row, "effects")?,
                    created: receipt.comment.filter(|_| creates && state == WriteState::Applied).map(|id| (id, at)),
                    listed: at + lag < began_at,
                })
            },
        )
    }
}
