//! What each group must clean from its disk before another turn. It is committed with the fence, so it survives a crash.

use std::collections::BTreeSet;

use rusqlite::params;

use super::columns::{Coded, coded};
use super::{Nudge, Result, Tx};
use crate::forgetting::{Cleaning, CleaningScope, WorkRemnant};
use crate::group::Cause;
use crate::model::ids::{GroupId, ItemNumber};

/// The wait after a failure, in multiples of `runtime.retry_seconds`.
const RETRY_WAIT: u32 = 5;

impl Tx<'_> {
    pub fn is_cleaning(&self, items: &[ItemNumber]) -> Result<bool> {
        self.any(
            "SELECT 1 FROM cleanings JOIN groups USING (group_id) WHERE item IN (SELECT value FROM json_each(?))",
            [Coded(items)],
        )
    }

    /// `remnants` are all that the group's worktrees still have. If more was asked meanwhile, the cleaning stays due.
    pub fn cleaning_done(
        &self,
        group: GroupId,
        cleaning: Cleaning,
        remnants: &BTreeSet<WorkRemnant>,
    ) -> Result<()> {
        let url: String = self
            .value("SELECT url FROM items WHERE item = ?", [group.item])?
            .unwrap_or_default();
        let remnants: Vec<_> = remnants
            .iter()
            .map(|remnant| remnant.on(group.item, &url))
            .collect();
        self.run(
            "DELETE FROM cleanings WHERE group_id = ? AND serial = ?",
            params![group, cleaning.serial],
        )?;
        self.replace_remnants(group.item, Some(group), &remnants)?;
        self.update_group(group, |group| {
            if cleaning.scope != CleaningScope::SearchOnly {
                group.forget_refused_hosts();
            }
            Ok(())
        })
    }

    pub fn cleaning_failed(&self, group: GroupId, detail: String) -> Result<()> {
        let retry_at = self.now + self.config.runtime.retry_seconds.0 * RETRY_WAIT;
        self.run(
            "UPDATE cleanings SET retry_at = ? WHERE group_id = ?",
            params![retry_at, group],
        )?;
        let why = "text that was taken back could not be removed from it";
        self.fail(group, Cause::Worktree(why.into()), Some(detail))
    }

    pub(super) fn has_failed_cleaning(&self, item: ItemNumber) -> Result<bool> {
        let sql = "SELECT 1 FROM cleanings JOIN groups USING (group_id) WHERE item = ? AND retry_at NOTNULL";
        self.any(sql, [item])
    }

    pub(super) fn cleaning(&self, group: GroupId) -> Result<Option<Cleaning>> {
        self.row("SELECT * FROM cleanings WHERE group_id = ?", [group], |row| {
            Ok(Cleaning {
                scope: coded(row, "scope")?,
                serial: row.get("serial")?,
                retry_at: row.get("retry_at")?,
            })
        })
    }

    pub(super) fn want_cleaning(&self, group: GroupId, scope: CleaningScope) -> Result<()> {
        let scope = self.cleaning(group)?.map_or(scope, |due| due.scope.max(scope));
        self.run(
            "INSERT INTO cleanings VALUES (?1, ?2, 1, NULL)
             ON CONFLICT DO UPDATE SET scope = ?2, serial = serial + 1, retry_at = NULL",
            params![group, Coded(scope)],
        )?;
        self.nudge(Nudge::BusyGroup(group));
        Ok(())
    }

    /// What the status comment says of the item's branches may no longer be true.
    pub(super) fn want_branches_searched_again(&self, item: ItemNumber) -> Result<()> {
        let sql = "SELECT DISTINCT group_id FROM remnants WHERE item = ? AND group_id NOTNULL";
        for group in self.values(sql, [item])? {
            self.want_cleaning(group, CleaningScope::SearchOnly)?;
        }
        Ok(())
    }
}
