//! The links between pull requests and Issues, and who made each.

use std::collections::BTreeMap;

use rusqlite::params;

use super::columns::{Coded, coded};
use super::{Observed, Result, Tx};
use crate::model::ids::ItemNumber;
use crate::writer::authority::LinkMaker;

impl Tx<'_> {
    /// The pull requests that were linked to the Issue when last read, and those that were opened for it.
    pub fn pulls_near(&self, issue: ItemNumber) -> Result<Vec<ItemNumber>> {
        self.values(
            "SELECT pull FROM associations WHERE issue = ?1 UNION SELECT item FROM items WHERE origin = ?1",
            [issue],
        )
    }

    /// The profile that was chosen for the Issue which a pull request was opened for, or which the team linked to it.
    pub(super) fn inherited_profile(&self, pull: ItemNumber) -> Result<Option<String>> {
        self.value(
            "SELECT profile FROM groups WHERE role = 'main' AND profile NOTNULL AND item IN (
                SELECT origin FROM items WHERE item = ?1
                UNION SELECT issue FROM associations WHERE pull = ?1 AND maker != ?2)
             ORDER BY item",
            params![pull, Coded(LinkMaker::OtherText)],
        )
    }

    /// Replaces a pull request's links with those that a read has found.
    pub(super) fn save_links(&self, observed: &Observed) -> Result<()> {
        let item = &observed.snapshot.item;
        let Some(pull) = &item.pull else { return Ok(()) };
        let earlier = self.rows(
            "DELETE FROM associations WHERE pull = ? RETURNING issue, maker",
            [item.number],
            |row| Ok((row.get(0)?, coded(row, 1)?)),
        )?;
        let earlier: BTreeMap<ItemNumber, Option<LinkMaker>> = earlier.into_iter().collect();
        let authorship = observed.observation.authorship;
        let description_is_trusted = authorship.opened_by_trusted && authorship.described_by_trusted_person;
        for link in &pull.links {
            let Some(issue) = link.number else { continue };
            let maker = LinkMaker::of(
                link.manual,
                earlier.get(&issue).copied().flatten(),
                description_is_trusted,
            );
            self.run(
                "INSERT OR IGNORE INTO associations (issue, pull, maker) VALUES (?, ?, ?)",
                params![issue, item.number, Coded(maker)],
            )?;
        }
        Ok(())
    }
}
