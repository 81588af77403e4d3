//! Where each group's worktrees are, and which of them no turn will use again.

use rusqlite::{Row, params};

use super::columns::{Coded, coded};
use super::{Result, Tx};
use crate::group::Group;
use crate::model::ids::{Generation, GroupId};
use crate::model::place::Place;

#[derive(Clone, Debug)]
pub struct StaleWorktree {
    pub group: GroupId,
    pub generation: Generation,
    pub place: Place,
}

impl Tx<'_> {
    /// The generation's worktree, which stays where it was first put even if the configuration moves.
    pub fn place_worktree(&self, group: GroupId, generation: Generation, planned: Place) -> Result<Place> {
        let placed = self.row(
            "INSERT INTO worktrees (group_id, generation, source, path, runner) VALUES (?, ?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET kept = NULL RETURNING *",
            params![
                group,
                generation,
                Coded(&planned.source),
                Coded(&planned.path),
                planned.runner
            ],
            place,
        )?;
        Ok(placed.unwrap_or(planned))
    }

    /// A worktree on a runner is ready. If it had to be made a second time, people are told that work may be lost.
    pub fn remote_worktree_is_ready(
        &self,
        group: GroupId,
        generation: Generation,
        is_new: bool,
    ) -> Result<()> {
        let sql = "UPDATE worktrees SET was_made = 1 WHERE group_id = ? AND generation = ? AND NOT was_made";
        let was_made_before = self.run(sql, params![group, generation])? == 0;
        if !(was_made_before && is_new) {
            return Ok(());
        }
        self.update_group(group, |group| {
            group.worktree_lost();
            Ok(())
        })
    }

    pub fn remote_worktrees(&self) -> Result<Vec<Place>> {
        self.rows("SELECT * FROM worktrees WHERE runner NOTNULL", [], place)
    }

    /// The runner of the group's next turn.
    pub(super) fn runner_of(&self, group: &Group) -> Result<Option<String>> {
        let sql = "SELECT * FROM worktrees WHERE group_id = ? AND generation = ?";
        Ok(match self.row(sql, params![group.id, group.generation], place)? {
            Some(place) => place.runner,
            None => group
                .profile_in(self.config)
                .and_then(|profile| profile.runner.clone()),
        })
    }

    pub fn worktrees_of(&self, group: GroupId) -> Result<Vec<Place>> {
        self.rows("SELECT * FROM worktrees WHERE group_id = ?", [group], place)
    }

    pub(super) fn latest_worktree(&self, group: GroupId) -> Result<Option<Place>> {
        self.row(
            "SELECT * FROM worktrees WHERE group_id = ? ORDER BY generation DESC",
            [group],
            place,
        )
    }

    /// Worktrees that no turn will use: those of retired and long-sleeping groups, and of earlier generations.
    pub fn stale_worktrees(&self) -> Result<Vec<StaleWorktree>> {
        let horizon = self.now - self.config.runtime.retention_seconds.0;
        self.rows(STALE, [horizon], stale_worktree)
    }

    /// The same for one group, less those that clean-up has already had to leave.
    pub fn newly_stale_worktrees(&self, group: GroupId) -> Result<Vec<StaleWorktree>> {
        let horizon = self.now - self.config.runtime.retention_seconds.0;
        let sql = format!("{STALE} AND group_id = ? AND kept IS NULL");
        self.rows(&sql, params![horizon, group], stale_worktree)
    }

    /// `kept` says why it was left in place, if it was.
    pub fn worktree_cleaned(&self, worktree: &StaleWorktree, kept: Option<&str>) -> Result<()> {
        let StaleWorktree {
            group, generation, ..
        } = worktree;
        match kept {
            Some(why) => self.run(
                "UPDATE worktrees SET kept = ? WHERE group_id = ? AND generation = ?",
                params![why, group, generation],
            )?,
            None => self.run(
                "DELETE FROM worktrees WHERE group_id = ? AND generation = ?",
                params![group, generation],
            )?,
        };
        // The unpushed work may be in another generation's worktree.
        if self.worktrees_of(*group)?.is_empty() {
            self.forget_unpushed_remnants(*group)?;
        }
        Ok(())
    }
}

const STALE: &str = "SELECT worktrees.* FROM worktrees JOIN groups USING (group_id)
    WHERE NOT granted
      AND (phase = 'retired' OR worktrees.generation < groups.generation OR (phase != 'active' AND changed_at < ?))";

fn place(row: &Row) -> rusqlite::Result<Place> {
    Ok(Place {
        runner: row.get("runner")?,
        source: coded(row, "source")?,
        path: coded(row, "path")?,
    })
}

fn stale_worktree(row: &Row) -> rusqlite::Result<StaleWorktree> {
    Ok(StaleWorktree {
        group: row.get("group_id")?,
        generation: row.get("generation")?,
        place: place(row)?,
    })
}
