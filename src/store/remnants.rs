//! Where text that was taken back can still be read, for the status comment.

use std::collections::BTreeSet;

use rusqlite::{Row, params};

use super::columns::{Coded, coded};
use super::{Result, Tx};
use crate::forgetting::{Remnant, RemnantKind};
use crate::model::ids::{GroupId, ItemNumber};

impl Tx<'_> {
    /// Those on the item, and those of its text elsewhere. Braid says nothing where it was never asked in.
    pub(super) fn remnants_to_tell(&self, item: ItemNumber) -> Result<BTreeSet<Remnant>> {
        let all = self.rows(
            "SELECT * FROM remnants WHERE origin = ?1 OR item = ?1",
            [item],
            remnant,
        )?;
        let was_asked_in = "SELECT 1 FROM groups WHERE generation > 0
                              AND (item = ?1 OR item IN (SELECT pull FROM associations WHERE issue = ?1))";
        if all.is_empty() || self.is_gone(item)? || !self.any(was_asked_in, [item])? {
            return Ok(BTreeSet::new());
        }
        Ok(all.into_iter().collect())
    }

    /// `found` may also have some on linked Issues, which their own reads answer for.
    pub(super) fn save_text_remnants(&self, item: ItemNumber, found: &BTreeSet<Remnant>) -> Result<()> {
        let own: Vec<_> = found
            .iter()
            .filter(|remnant| remnant.item == item)
            .cloned()
            .collect();
        self.replace_remnants(item, None, &own)
    }

    /// A worktree is removed only when GitHub has all of its work.
    pub(super) fn forget_unpushed_remnants(&self, group: GroupId) -> Result<()> {
        let mut remnants = self.remnants_in(group.item, Some(group))?;
        remnants.retain(|remnant| remnant.kind != RemnantKind::Unpushed);
        self.replace_remnants(group.item, Some(group), &remnants)
    }

    /// Replaces those in one group's worktrees or, with no group, those in the item's texts.
    pub(super) fn replace_remnants(
        &self,
        item: ItemNumber,
        group: Option<GroupId>,
        found: &[Remnant],
    ) -> Result<()> {
        let known = self.remnants_in(item, group)?;
        if known == found {
            return Ok(());
        }
        self.run(
            "DELETE FROM remnants WHERE item = ? AND group_id IS ?",
            params![item, group],
        )?;
        for Remnant {
            origin, kind, url, ..
        } in found
        {
            self.run(
                "INSERT INTO remnants VALUES (?, ?, ?, ?, ?)",
                params![origin, item, group, Coded(kind), url],
            )?;
        }
        let origins = known.iter().chain(found).map(|remnant| remnant.origin);
        let concerned: BTreeSet<_> = origins.chain([item]).collect();
        concerned.into_iter().try_for_each(|item| self.announce(item))
    }

    fn remnants_in(&self, item: ItemNumber, group: Option<GroupId>) -> Result<Vec<Remnant>> {
        let sql = "SELECT * FROM remnants WHERE item = ? AND group_id IS ? ORDER BY rowid";
        self.rows(sql, params![item, group], remnant)
    }
}

fn remnant(row: &Row) -> rusqlite::Result<Remnant> {
    Ok(Remnant {
        origin: row.get("origin")?,
        item: row.get("item")?,
        kind: coded(row, "kind")?,
        url: row.get("url")?,
    })
}
