//! The two ends of a read: what is recalled to judge it, and the one transaction that commits what it found.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rusqlite::params;

use super::columns::{Coded, coded};
use super::{Hinted, Result, Tx};
use crate::config::Config;
use crate::context::blocks::{Fit, Held};
use crate::context::ledger::Ledger;
use crate::context::trust::{Admission, Policy};
use crate::events::{EventKind, Insiders, Observation, PastWrite};
use crate::forgetting::Memory;
use crate::group::{Fence, Group, Reset, notice};
use crate::model::choices::Reaction;
use crate::model::ids::{GroupId, GroupRole, ItemNumber};
use crate::model::part::Part;
use crate::model::place::Place;
use crate::model::snapshot::{Account, Item, Snapshot};
use crate::model::time::{CLOCK_SKEW, Time};
use crate::model::write::{Receipt, WriteState};
use crate::telemetry::TraceParent;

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
    pub memory: Memory,
    /// The texts in which an outsider's mention was dismissed without a read.
    pub dismissed: Vec<Part>,
    /// The item's main group, if it has been read before.
    pub group: Option<Group>,
    /// That group's worktree.
    pub worktree: Option<Place>,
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

impl PriorState {
    /// The rules under which the item is read. They follow its main group's profile.
    pub fn policy(&self, config: &Config, me: &Account, item: &Item) -> Policy {
        let profile = match &self.group {
            Some(group) => group.profile_in(config),
            None => config.profile_for(item.kind()),
        };
        Policy::new(config, me, &self.accounts, GroupId::main(item.number), profile)
    }
}

impl Tx<'_> {
    /// Called after the read, so that every write that it can have seen is among the past writes.
    pub fn prior_state(&self, snapshot: &Snapshot, began_at: Time) -> Result<PriorState> {
        let item = snapshot.item.number;
        let read_at: Time = self
            .value("SELECT read_at FROM items WHERE item = ?", [item])?
            .unwrap_or_default();
        let (since, accounts) = self.origin()?.map_or((self.now, BTreeSet::new()), |origin| {
            (origin.since, origin.accounts)
        });
        let (ledger, revision) = match self.ledger(item)? {
            Some(stored) => stored,
            None => {
                // Retention drops the ledgers of items long left alone. Their past was read then, and stays past.
                let forgotten = read_at + (self.config.runtime.retention_seconds.0 / 2).min(CLOCK_SKEW);
                (Ledger::starting(since.max(forgotten)), 0)
            }
        };
        let mut prior = PriorState {
            ledger,
            revision,
            accounts,
            insiders: self.insiders()?,
            memory: self.memory(snapshot, began_at)?,
            dismissed: self.dismissed_mentions(item)?,
            group: self.group(GroupId::main(item))?,
            worktree: self.latest_worktree(GroupId::main(item))?,
            ..PriorState::default()
        };
        for issue in snapshot.items().filter(|other| other.number != item) {
            let admission = self.value("SELECT admission FROM ledgers WHERE item = ?", [issue.number])?;
            prior
                .inherited
                .extend(admission.map(|Coded(admission)| (issue.number, admission)));
        }
        for target in snapshot.items() {
            prior
                .past_writes
                .extend(self.past_writes(target.number, read_at, began_at)?);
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
        self.ensure_group(GroupId::main(item.number), item.kind())?;
        let Some(revision) = self.save_ledger(observed)? else {
            return Ok(None);
        };
        self.run(
            "UPDATE items SET node = ?, url = ?, head = ?, base = ?, read_at = ? WHERE item = ?",
            params![
                Coded(&item.node),
                item.url,
                Coded(&observation.ledger.head),
                item.pull.as_ref().map(|pull| &pull.base),
                began_at,
                item.number
            ],
        )?;
        self.save_links(observed)?;
        self.confirm_writes(item.number, &observation.markers)?;
        self.end_conflicts(item.number, &observation.ledger)?;

        if observation
            .changes
            .iter()
            .any(|change| change.kind == EventKind::Review)
        {
            self.ensure_group(GroupId::reviewer(item.number), item.kind())?;
        }
        // A write that has just ended may have left a group a note, so the groups are loaded only now.
        self.update_groups_of(item.number, |group| self.tell_group(group, observed, trace))?;

        self.save_text_changes(observed)?;
        self.obey_forget(item.number, &observation.changes, trace)?;
        self.follow_plans(observed, trace)?;
        self.follow_rounds(observed, trace)?;
        if observation
            .changes
            .iter()
            .any(|change| change.kind == EventKind::Status)
        {
            self.answer_status(item.number)?;
        }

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

    fn tell_group(&self, group: &mut Group, observed: &Observed, trace: Option<&TraceParent>) -> Result<()> {
        let item = &observed.snapshot.item;
        let observation = &observed.observation;
        for key in &observation.withdrawn {
            self.withdraw(group.id, *key)?;
        }
        group.see_item(item.state);
        if group.id.role == GroupRole::Main {
            let inherited = self.inherited_profile(item.number)?;
            group.choose(observation.orders.profile.clone().or(inherited));
        }
        let held = if observation.changes.is_empty() {
            Vec::new()
        } else {
            self.held(group.id)?
        };
        let role = group.id.role;
        for change in observation
            .changes
            .iter()
            .filter_map(|change| change.for_role(role))
        {
            if self.has_woken_for(group.id, &change)? {
                continue;
            }
            if let (EventKind::Use | EventKind::Status, Some(comment)) = (change.kind, &change.subject) {
                self.want_reaction(item.number, comment, Reaction::ThumbsUp, true, trace)?;
            }
            let concerns = |held: &Held| {
                change.keys.is_empty() || change.keys.iter().any(|key| held.parts.contains_key(key))
            };
            self.deliver(group, &change, held.iter().any(concerns), trace)?;
        }
        let fit = self.fit(group, observation);
        group.lift_disproved(&fit, &notice::warnings(item.number, &fit, &observation.ledger));

        // A person with write access can comment in a locked conversation, and an App cannot.
        if item.locked && self.config.github.app.is_some() {
            group.lock_out();
            self.reset(group.id, Reset::RunningTurn(Fence::Locked))?;
        } else {
            group.unlock();
        }
        Ok(())
    }

    pub(super) fn fit(&self, group: &Group, observation: &Observation) -> Fit {
        match group.profile_in(self.config) {
            Some(profile) => observation
                .context
                .fit(profile.context_bytes, profile.context_soft_ratio),
            None => Fit::Fits,
        }
    }

    /// The writes to `target` that a read may see for the first time, and all that created a comment.
    fn past_writes(&self, target: ItemNumber, last_read: Time, began_at: Time) -> Result<Vec<PastWrite>> {
        let lag = self.config.github.list_lag_seconds.0;
        self.rows(
            "SELECT author, operation, effects, receipt, state, changed_at, verb IN ('comment', 'reply', 'review') AS creates FROM write_intents
             WHERE item = ?1 AND class = 'agent' AND attempts > 0
               AND (payload IS NOT NULL OR creates OR changed_at >= iif(verb IN ('ensure_pull', 'create_issue', 'block'), ?3, ?2))
             ORDER BY id",
            params![target, last_read, last_read - lag],
            |row| {
                let receipt: Receipt = coded(row, "receipt")?;
                let state: WriteState = coded(row, "state")?;
                let at: Time = row.get("changed_at")?;
                let has_created = row.get("creates")? && state == WriteState::Applied;
                let created = if has_created { receipt.comment } else { None };
                Ok(PastWrite {
                    author: row.get("author")?,
                    operation: row.get("operation")?,
                    item: target,
                    effects: coded(row, "effects")?,
                    created: created.map(|id| (id, at)),
                    listed: at + lag < began_at,
                })
            },
        )
    }
}
