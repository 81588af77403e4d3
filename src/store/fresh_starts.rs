//! `forget`: new sessions, empty notes, and the agents' earlier comments left out of Context.

use std::collections::BTreeSet;

use rusqlite::params;

use super::columns::{Coded, coded};
use super::{Result, Tx};
use crate::events::{Change, EventKind};
use crate::forgetting::{CleaningScope, FreshStart};
use crate::group::{Fence, Reset};
use crate::model::choices::Reaction;
use crate::model::ids::{ItemNumber, TurnId};
use crate::model::part::{Key, Part};
use crate::model::time::Time;
use crate::model::write::Effect;
use crate::telemetry::TraceParent;

impl Tx<'_> {
    /// Gives the item and its pull requests a fresh start. Returns those that an agent has ever been given.
    pub fn forget(&self, item: ItemNumber) -> Result<Vec<ItemNumber>> {
        let mut family = BTreeSet::from_iter(self.pulls_near(item)?);
        family.insert(item);
        let mut started = Vec::new();
        for item in family {
            let own = self.groups_where("item = ? AND generation > 0", [item])?;
            let readers = self.holders_of_item(item)?;
            if own.is_empty() && readers.is_empty() {
                continue;
            }
            started.push(item);
            self.leave_out_comments(item)?;
            for group in &own {
                self.want_cleaning(group.id, CleaningScope::Everything)?;
            }
            for id in own.iter().map(|group| group.id).chain(readers) {
                self.drop_turn_logs(id, TurnId::default())?;
                self.update_group(id, |_| self.reset(id, Reset::RunningTurn(Fence::Forgotten)))?;
            }
        }
        Ok(started)
    }

    /// Carries out any `@braid forget` among a read's changes.
    pub(super) fn obey_forget(
        &self,
        item: ItemNumber,
        changes: &[Change],
        trace: Option<&TraceParent>,
    ) -> Result<()> {
        for change in changes.iter().filter(|change| change.kind == EventKind::Forget) {
            self.forget(item)?;
            if let Some(comment) = &change.subject {
                self.want_reaction(item, comment, Reaction::ThumbsUp, true, trace)?;
            }
        }
        Ok(())
    }

    pub(super) fn fresh_start(&self, item: ItemNumber) -> Result<Option<FreshStart>> {
        self.row("SELECT * FROM fresh_starts WHERE item = ?", [item], |row| {
            Ok(FreshStart {
                comments: coded(row, "comments")?,
                sent: coded(row, "sent")?,
            })
        })
    }

    /// The first read to begin after `forget` settles which comments it covers.
    pub(super) fn list_forgotten(
        &self,
        item: ItemNumber,
        forgotten: &BTreeSet<Key>,
        began_at: Time,
    ) -> Result<()> {
        let mut comments = Vec::new();
        for key in forgotten.iter().filter(|key| key.0 == item) {
            if let Part::Comment(id) = key.1 {
                comments.push(id);
            }
        }
        self.run(
            "UPDATE fresh_starts SET comments = ?2 WHERE item = ?1 AND comments IS NULL AND (at <= ?3 OR at > ?4)",
            params![item, Coded(comments), began_at, self.now],
        )?;
        Ok(())
    }

    fn leave_out_comments(&self, item: ItemNumber) -> Result<()> {
        let mut sent = Vec::new();
        for effect in self
            .sent_writes(item)?
            .into_iter()
            .flat_map(|write| write.effects)
        {
            if let Effect::Created(source) = effect {
                sent.push(source);
            }
        }
        self.run(
            "REPLACE INTO fresh_starts VALUES (?, NULL, ?, ?)",
            params![item, Coded(sent), self.now],
        )?;
        self.want_reread(item)
    }
}
