//! Plans, and the parents whose descriptions are in their children's Context. `team::plan` decides what starts.

use rusqlite::params;

use super::columns::{Coded, coded};
use super::{Observed, Result, Tx};
use crate::events::{Change, EventKind};
use crate::group::Group;
use crate::model::choices::Reaction;
use crate::model::ids::{GroupId, ItemNumber};
use crate::model::snapshot::{Field, State};
use crate::team::plan::{Plan, Step};
use crate::telemetry::TraceParent;

impl Tx<'_> {
    /// Takes in a read of an item that may be a plan's parent, one of its steps, or both.
    pub(super) fn follow_plans(&self, observed: &Observed, trace: Option<&TraceParent>) -> Result<()> {
        let item = &observed.snapshot.item;
        self.run("DELETE FROM parents WHERE item = ?", [item.number])?;
        for parent in observed.snapshot.parents() {
            self.run("INSERT INTO parents VALUES (?, ?)", [parent.number, item.number])?;
        }
        for change in &observed.observation.changes {
            match change.kind {
                EventKind::Start => self.start_plan(observed, change, trace)?,
                EventKind::Mention { stop: true } => drop(self.stop_plan(item.number)?),
                _ => {}
            }
        }
        if item.state != State::Open && self.run("DELETE FROM plans WHERE parent = ?", [item.number])? > 0 {
            self.announce(item.number)?;
        }
        self.see_step(observed, trace)
    }

    /// The parent's description has changed. `read` is the item whose read found that.
    pub(super) fn reread_children(&self, parent: ItemNumber, read: ItemNumber) -> Result<()> {
        let sql = "SELECT DISTINCT item FROM parents JOIN groups USING (item)
                   WHERE parent = ? AND item != ? AND phase = 'active'";
        let children = self.values(sql, [parent, read])?;
        children.into_iter().try_for_each(|child| self.want_reread(child))
    }

    pub(super) fn plan(&self, parent: ItemNumber) -> Result<Option<Plan>> {
        let Some(is_stopped) = self.value("SELECT held FROM plans WHERE parent = ?", [parent])? else {
            return Ok(None);
        };
        let sql = "SELECT item, step FROM plan_steps WHERE parent = ?";
        let steps = self.rows(sql, [parent], |row| Ok((row.get(0)?, coded(row, 1)?)))?;
        Ok(Some(Plan {
            is_stopped,
            steps: steps.into_iter().collect(),
        }))
    }

    /// What the item waits for, if a plan will start it once its blockers are done.
    pub(super) fn wait_in_plan(&self, item: ItemNumber) -> Result<Option<String>> {
        let sql = "SELECT parent, step FROM plan_steps WHERE item = ?";
        let found: Option<(ItemNumber, Step)> =
            self.row(sql, [item], |row| Ok((row.get(0)?, coded(row, 1)?)))?;
        Ok(match found {
            Some((parent, step @ Step::Blocked(_))) => {
                Some(format!("the plan of #{parent}, where it {}", step.describe()))
            }
            _ => None,
        })
    }

    /// Stops the agents of the plan's steps and their pull requests. Returns false if there is no plan to hold.
    pub(super) fn stop_plan(&self, parent: ItemNumber) -> Result<bool> {
        let Some(mut plan) = self.plan(parent)?.filter(|plan| !plan.is_finished()) else {
            return Ok(false);
        };
        plan.is_stopped = true;
        self.save_plan(parent, &plan)?;
        let working = self.groups_where(
            "phase = 'active' AND NOT stopped AND coalesce(origin, item) IN
                (SELECT item FROM plan_steps WHERE parent = ? AND step = ?)",
            params![parent, Coded(Step::Started)],
        )?;
        for Group { id, .. } in working {
            self.stop_group(id, stop_of(parent), None)?;
            self.run(
                "INSERT OR IGNORE INTO plan_stops VALUES (?, ?)",
                params![parent, id],
            )?;
        }
        Ok(true)
    }

    /// A pull request that was being opened when its plan was stopped is stopped too.
    pub(super) fn stop_with_its_plan(&self, issue: ItemNumber) -> Result<()> {
        let sql = "SELECT parent FROM plan_stops WHERE group_id = ?1
                   AND EXISTS (SELECT 1 FROM groups WHERE group_id = ?1 AND stopped)";
        if let Some(parent) = self.value(sql, [GroupId::main(issue)])? {
            self.stop_plan(parent)?;
        }
        Ok(())
    }

    /// Lets a held plan go on, with these further steps. Returns false if that leaves no plan.
    pub(super) fn release_plan(&self, parent: ItemNumber, sub_issues: &[ItemNumber]) -> Result<bool> {
        let mut plan = self.plan(parent)?.unwrap_or_default();
        plan.start(sub_issues);
        if plan.is_finished() {
            return Ok(false);
        }
        self.save_plan(parent, &plan)?;
        for id in self.values(
            "DELETE FROM plan_stops WHERE parent = ? RETURNING group_id",
            [parent],
        )? {
            self.update_group(id, |group| {
                group.lift_stop();
                Ok(())
            })?;
        }
        for (number, _) in plan.steps.iter().filter(|(_, step)| **step == Step::Unread) {
            self.want_reread(*number)?;
        }
        Ok(true)
    }

    /// The item was deleted or transferred.
    pub(super) fn drop_from_plans(&self, item: ItemNumber) -> Result<()> {
        self.run("DELETE FROM plans WHERE parent = ?", [item])?;
        self.change_step(item, None, |_, plan| {
            plan.steps.remove(&item);
            Ok(())
        })
    }

    fn start_plan(&self, observed: &Observed, start: &Change, trace: Option<&TraceParent>) -> Result<()> {
        let item = &observed.snapshot.item;
        let sub_issues = &observed.observation.orders.handed_over;
        if item.state != State::Open || !self.release_plan(item.number, sub_issues)? {
            return self.update_group(GroupId::main(item.number), |group| {
                group.found_nothing_to_start();
                Ok(())
            });
        }
        match &start.subject {
            Some(comment) => self.want_reaction(item.number, comment, Reaction::ThumbsUp, true, trace),
            None => Ok(()),
        }
    }

    fn see_step(&self, observed: &Observed, trace: Option<&TraceParent>) -> Result<()> {
        let issue = &observed.snapshot.item;
        self.change_step(issue.number, trace, |parent, plan| {
            if !issue.related(Field::Parent).any(|it| it.number == Some(parent)) {
                plan.steps.remove(&issue.number);
            } else if plan.see(issue, observed.observation.authorship.opened_by_trusted) {
                let task = format!(
                    "#{} handed over for implementation by the plan of #{parent}",
                    issue.number
                );
                self.assign(GroupId::main(issue.number), task, trace)?;
            }
            Ok(())
        })
    }

    /// Applies `change` to the plan that has this step, if one does. The parent's agent hears when that finishes it.
    fn change_step(
        &self,
        step: ItemNumber,
        trace: Option<&TraceParent>,
        change: impl FnOnce(ItemNumber, &mut Plan) -> Result<()>,
    ) -> Result<()> {
        let Some(parent) = self.value("SELECT parent FROM plan_steps WHERE item = ?", [step])? else {
            return Ok(());
        };
        let before = self.plan(parent)?.unwrap_or_default();
        let mut plan = before.clone();
        change(parent, &mut plan)?;
        if plan == before {
            return Ok(());
        }
        // Its last step was detached or deleted, so nothing has been done that the parent's agent should hear of.
        if plan.steps.is_empty() {
            self.run("DELETE FROM plans WHERE parent = ?", [parent])?;
            return self.announce(parent);
        }
        if plan.is_finished() && !before.is_finished() {
            let task = format!("every sub-issue in the plan of #{parent} is closed");
            self.assign(GroupId::main(parent), task, trace)?;
            if std::mem::take(&mut plan.is_stopped) {
                self.stop_group(GroupId::main(parent), stop_of(parent), trace)?;
            }
        }
        self.save_plan(parent, &plan)
    }

    fn save_plan(&self, parent: ItemNumber, plan: &Plan) -> Result<()> {
        self.run(
            "INSERT INTO plans VALUES (?1, ?2) ON CONFLICT DO UPDATE SET held = ?2",
            params![parent, plan.is_stopped],
        )?;
        self.run("DELETE FROM plan_steps WHERE parent = ?", [parent])?;
        for (item, step) in &plan.steps {
            self.run(
                "REPLACE INTO plan_steps VALUES (?, ?, ?)",
                params![item, parent, Coded(step)],
            )?;
            for blocker in step.blockers() {
                self.run(
                    "INSERT OR IGNORE INTO plan_blockers VALUES (?, ?)",
                    [blocker, *item],
                )?;
            }
        }
        self.announce(parent)
    }
}

fn stop_of(parent: ItemNumber) -> String {
    format!("stop of the plan of #{parent}")
}
