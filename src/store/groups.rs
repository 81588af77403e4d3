//! Groups. Every change goes through [`Tx::save_group`], which keeps what depends on a group in step with it.

use rusqlite::{Params, Row, named_params, params};

use super::columns::{Coded, coded};
use super::{Nudge, Result, Tx};
use crate::context::marker::{Marker, Purpose};
use crate::forgetting;
use crate::group::step::Record;
use crate::group::{Cause, Group, Moment, Phase, Reset, notice};
use crate::model::ids::{Digest, GroupId, ItemKind, ItemNumber};
use crate::model::write::Write;

const BUSY: &str = "granted OR unassign_at IS NOT NULL OR reset_at IS NOT NULL OR group_id IN (SELECT group_id FROM cleanings)";

impl Tx<'_> {
    pub fn group(&self, id: GroupId) -> Result<Option<Group>> {
        Ok(self.groups_where("group_id = ?", [id])?.pop())
    }

    /// The main group first.
    pub(super) fn groups_of(&self, item: ItemNumber) -> Result<Vec<Group>> {
        self.groups_where("item = ?", [item])
    }

    pub(super) fn groups_where(&self, condition: &str, params: impl Params) -> Result<Vec<Group>> {
        let sql = format!("SELECT groups.*, kind FROM groups JOIN items USING (item) WHERE {condition}");
        let mut groups = self.rows(&sql, params, group)?;
        groups.sort_by_key(|group| group.id);
        Ok(groups)
    }

    pub fn record(&self, id: GroupId) -> Result<Option<Record>> {
        let Some(group) = self.group(id)? else {
            return Ok(None);
        };
        Ok(Some(Record {
            group,
            turn: self.live_turn(id)?,
            reusable: self.reusable_session(id)?,
            unsteered: self.has_pending_mention(id)?,
            cleaning: self.cleaning(id)?,
        }))
    }

    /// The groups that need an actor.
    pub fn busy_groups(&self) -> Result<Vec<GroupId>> {
        self.values(&format!("SELECT group_id FROM groups WHERE {BUSY}"), [])
    }

    pub fn is_busy(&self, id: GroupId) -> Result<bool> {
        self.any(
            &format!("SELECT 1 FROM groups WHERE group_id = ? AND ({BUSY})"),
            [id],
        )
    }

    /// An attempt to run the group came to nothing.
    pub fn fail(&self, id: GroupId, cause: Cause, detail: Option<String>) -> Result<()> {
        self.update_group(id, |group| {
            group.fail(cause, detail, self.moment(group));
            Ok(())
        })
    }

    pub fn host_refused(&self, id: GroupId, host: String) -> Result<()> {
        self.update_group(id, |group| {
            group.host_refused(host);
            Ok(())
        })
    }

    pub fn expire(&self, id: GroupId) -> Result<()> {
        self.update_group(id, |group| match group.expire(self.now) {
            Some(fence) => self.reset(id, Reset::RunningTurn(fence)),
            None => Ok(()),
        })
    }

    /// Holds the item's groups. Returns false if no agent has been given the item.
    pub fn pause(&self, item: ItemNumber) -> Result<bool> {
        self.update_started_groups(item, Group::pause)
    }

    /// Releases the item's groups, even from a stop. Returns false if no agent has been given the item.
    pub fn resume(&self, item: ItemNumber) -> Result<bool> {
        self.renew_item_tokens(item)?;
        let has_plan = self.release_plan(item, &[])?;
        Ok(self.update_started_groups(item, Group::resume_from_stop)? || has_plan)
    }

    /// Does to the item's groups what `@braid stop` does. Returns false if no agent is active on the item.
    pub fn stop(&self, item: ItemNumber) -> Result<bool> {
        let active = self.groups_where("item = ? AND phase = 'active'", [item])?;
        for group in &active {
            self.stop_group(group.id, format!("stop of #{item} by the operator"), None)?;
        }
        Ok(self.stop_plan(item)? || !active.is_empty())
    }

    fn update_started_groups(&self, item: ItemNumber, change: fn(&mut Group)) -> Result<bool> {
        let mut groups = self.groups_where("item = ? AND phase != 'dormant'", [item])?;
        for group in &mut groups {
            change(group);
            self.save_group(group)?;
        }
        Ok(!groups.is_empty())
    }

    pub(super) fn moment(&self, group: &Group) -> Moment {
        let scheduler = self.config.scheduler_for(group.profile_in(self.config));
        Moment {
            now: self.now,
            quiet: scheduler.quiet_seconds.0,
            retry: self.config.runtime.retry_seconds.0,
        }
    }

    /// The group, which is added as a dormant one if it is new, and its item with it.
    pub(super) fn ensure_group(&self, id: GroupId, kind: ItemKind) -> Result<Group> {
        if let Some(group) = self.group(id)? {
            return Ok(group);
        }
        self.run(
            "INSERT OR IGNORE INTO items (item, kind) VALUES (?, ?)",
            params![id.item, Coded(kind)],
        )?;
        self.run(
            "INSERT INTO groups (group_id, item, role, item_state, generation, phase, granted, failures,
                                 automatic_turns, quiet_from, warnings, changed_at)
             VALUES (?, ?, ?, 'open', 0, 'dormant', 0, 0, 0, 0, '[]', ?)",
            params![id, id.item, Coded(id.role), self.now],
        )?;
        Ok(Group::dormant(id, kind))
    }

    pub(super) fn update_group(
        &self,
        id: GroupId,
        change: impl FnOnce(&mut Group) -> Result<()>,
    ) -> Result<()> {
        let Some(mut group) = self.group(id)? else {
            return Ok(());
        };
        change(&mut group)?;
        self.save_group(&mut group)
    }

    pub(super) fn update_groups_of(
        &self,
        item: ItemNumber,
        change: impl Fn(&mut Group) -> Result<()>,
    ) -> Result<()> {
        for id in self.group_ids(item)? {
            self.update_group(id, &change)?;
        }
        Ok(())
    }

    /// The main group first.
    pub(super) fn group_ids(&self, item: ItemNumber) -> Result<Vec<GroupId>> {
        self.values(
            "SELECT group_id FROM groups WHERE item = ? ORDER BY group_id",
            [item],
        )
    }

    pub(super) fn save_group(&self, group: &mut Group) -> Result<()> {
        let id = group.id;
        if group.phase != Phase::Active {
            self.drop_events(id)?;
        }
        let has_live_turn = self.live_turn(id)?.is_some();
        let is_wanted = !self.batch(id)?.is_empty();
        group.reconcile(has_live_turn, is_wanted);
        if group.phase != Phase::Active {
            self.drop_events(id)?;
            self.reset(id, Reset::NextSession)?;
        }
        self.write_row(group)?;
        if self.is_busy(id)? {
            self.nudge(Nudge::BusyGroup(id));
        } else {
            self.nudge(Nudge::Group(id));
        }
        self.nudge(Nudge::Slots);
        self.announce(id.item)
    }

    fn write_row(&self, group: &Group) -> Result<()> {
        self.run(
            "UPDATE groups SET changed_at = iif(phase = :phase, changed_at, :now), profile = :profile, fallback = :fallback,
                    item_state = :item_state, generation = :generation, phase = :phase, granted = :granted,
                    stopped = :stopped, paused = :paused, block = :block, brake = :brake, failures = :failures,
                    automatic_turns = :automatic_turns, quiet_from = :quiet_from, unassign_at = :unassign_at,
                    reset_at = :reset_at, note = :note, warnings = :warnings
             WHERE group_id = :id",
            named_params! {
                ":id": group.id,
                ":now": self.now,
                ":profile": group.profile,
                ":fallback": group.fallback,
                ":item_state": Coded(group.item_state),
                ":generation": group.generation,
                ":phase": Coded(group.phase),
                ":granted": group.granted,
                ":stopped": group.stopped,
                ":paused": group.paused,
                ":block": Coded(&group.block),
                ":brake": Coded(group.brake),
                ":failures": group.failures,
                ":automatic_turns": group.automatic_turns,
                ":quiet_from": group.quiet_from,
                ":unassign_at": group.unassign_at,
                ":reset_at": group.reset_at,
                ":note": Coded(&group.note),
                ":warnings": Coded(&group.warnings),
            },
        )?;
        Ok(())
    }

    /// What the item's status comment should say.
    pub(super) fn notices(&self, item: ItemNumber) -> Result<Vec<String>> {
        let mut paragraphs = Vec::new();
        for group in self.groups_of(item)? {
            for paragraph in notice::paragraphs(&group, self.config) {
                if !paragraphs.contains(&paragraph) {
                    paragraphs.push(paragraph);
                }
            }
        }
        paragraphs.extend(self.rounds(item)?.and_then(|rounds| rounds.notice()));
        paragraphs.extend(
            self.plan(item)?
                .map(|plan| plan.notice(&self.config.github.handle)),
        );
        paragraphs.extend(forgetting::notice(&self.remnants_to_tell(item)?));
        Ok(paragraphs)
    }

    /// Brings the item's status comment in line with its groups.
    pub(super) fn announce(&self, item: ItemNumber) -> Result<()> {
        if self.groups_of(item)?.iter().any(Group::awaits_unlock) {
            return Ok(());
        }
        let mut paragraphs = self.notices(item)?;
        paragraphs.extend(self.shown_progress(item)?.map(|shown| shown.text));
        let needed = !paragraphs.is_empty();
        let text = paragraphs.join("\n\n");
        let digest = if needed { Some(Digest::of(&text)) } else { None };
        let sql = "UPDATE items SET notice = ?2 WHERE item = ?1 AND notice IS NOT ?2";
        if self.run(sql, params![item, Coded(digest)])? == 0 {
            return Ok(());
        }
        let marker = Marker::new(Purpose::Status);
        let body = marker.sign("Braid", "status", &text);
        self.replace_status(item, &Write::Status { body, needed }, &marker)
    }
}

fn group(row: &Row) -> rusqlite::Result<Group> {
    Ok(Group {
        id: row.get("group_id")?,
        profile: row.get("profile")?,
        fallback: row.get("fallback")?,
        kind: coded(row, "kind")?,
        item_state: coded(row, "item_state")?,
        generation: row.get("generation")?,
        phase: coded(row, "phase")?,
        granted: row.get("granted")?,
        stopped: row.get("stopped")?,
        paused: row.get("paused")?,
        block: coded(row, "block")?,
        brake: coded(row, "brake")?,
        failures: row.get("failures")?,
        automatic_turns: row.get("automatic_turns")?,
        quiet_from: row.get("quiet_from")?,
        unassign_at: row.get("unassign_at")?,
        reset_at: row.get("reset_at")?,
        note: coded(row, "note")?,
        warnings: coded(row, "warnings")?,
    })
}
