//! Turn slots and brakes. Both are counted here, so they hold across a restart.

use rusqlite::params;

use super::groups::group;
use super::{Nudge, Result, Tx};
use crate::group::Group;
use crate::model::ids::ItemKind;
use crate::model::time::{DAY, HOUR, Time};
use crate::queue::{self, Load, Verdict, Waiting};

impl Tx<'_> {
    /// Grants the free slots and records the brakes. Returns when to do so again if nothing else happens.
    pub fn schedule(&self) -> Result<Option<Time>> {
        let verdicts = self.verdicts()?;
        for (mut group, verdict) in verdicts.iter().cloned() {
            let brake = if let Verdict::Braked(brake) = verdict {
                Some(brake)
            } else {
                None
            };
            // A brake stays on record through a quiet window, or each new wake would rewrite the status comment.
            if verdict == Verdict::Grant || (brake != group.brake && !matches!(verdict, Verdict::Until(_))) {
                (group.granted, group.brake) = (verdict == Verdict::Grant, brake);
                self.save_group(&mut group)?;
            }
        }
        Ok(verdicts
            .iter()
            .filter_map(|(_, verdict)| verdict.deadline())
            .min())
    }

    /// Holds or releases every group. Releasing also ends the wait on a usage limit, and leaves every stop in force.
    pub fn pause_all(&self, paused: bool) -> Result<()> {
        self.nudge(Nudge::Queue);
        if !paused {
            for mut group in self.rows(
                "SELECT * FROM work_items WHERE paused OR block IS NOT NULL",
                [],
                group,
            )? {
                group.resume();
                self.save_group(&mut group)?;
            }
            [ItemKind::Issue, ItemKind::Pr]
                .into_iter()
                .try_for_each(|kind| self.limit_provider(kind, None))?;
        }
        self.set("paused", paused.then_some(true))
    }

    pub(super) fn is_paused(&self) -> Result<bool> {
        self.any("SELECT 1 FROM settings WHERE name = 'paused'", [])
    }

    pub(super) fn limit_provider(&self, kind: ItemKind, until: Option<Time>) -> Result<()> {
        self.set(&self.usage_limit(kind), until)
    }

    /// The Queue's verdict on every group that waits for it.
    pub(super) fn verdicts(&self) -> Result<Vec<(Group, Verdict)>> {
        let mut groups = self.rows(
            "SELECT * FROM work_items WHERE NOT (granted OR stopped OR paused)
               AND item IN (SELECT item FROM events INDEXED BY events_pending WHERE state = 'pending' AND demand != 'passive')
             ORDER BY item",
            [],
            group,
        )?;
        groups.retain(|group| group.block.as_ref().is_none_or(|block| block.retry_at.is_some()));
        if groups.is_empty() {
            return Ok(Vec::new());
        }
        let waiting = groups
            .iter()
            .map(|group| self.waiting(group))
            .collect::<Result<Vec<_>>>()?;
        let mut plan = queue::plan(&waiting, &self.load()?, &self.config.limits, self.now);
        plan.sort_by_key(|(item, _)| *item);
        Ok(groups
            .into_iter()
            .zip(plan)
            .map(|(group, (_, verdict))| (group, verdict))
            .collect())
    }

    fn waiting(&self, group: &Group) -> Result<Waiting> {
        Ok(Waiting {
            item: group.item,
            batch: self.batch(group.item)?,
            scheduler: self.config.scheduler_for(group.kind),
            quiet_from: group.quiet_from,
            not_before: group.block.as_ref().and_then(|block| block.retry_at),
            automatic_turns: group.automatic_turns,
            hour_full_since: self.value(
                "SELECT started_at FROM turns WHERE item = ? AND started_at > ? ORDER BY started_at DESC LIMIT 1 OFFSET ? - 1",
                params![group.item, self.now - HOUR, self.config.limits.turns_per_item_per_hour],
            )?,
            provider_limited_until: self.setting(&self.usage_limit(group.kind))?,
        })
    }

    fn load(&self) -> Result<Load> {
        let slots_taken: u32 = self
            .value("SELECT count(*) FROM work_items WHERE granted", [])?
            .unwrap_or(0);
        let running: u32 = self
            .value("SELECT count(*) FROM turns WHERE state = 'running'", [])?
            .unwrap_or(0);
        Ok(Load {
            paused: self.is_paused()?,
            slots_taken,
            starting: slots_taken.saturating_sub(running),
            day: self.values(
                "SELECT started_at FROM turns WHERE started_at > ? ORDER BY 1 DESC",
                [self.now - DAY],
            )?,
        })
    }

    fn usage_limit(&self, kind: ItemKind) -> String {
        format!(
            "usage limit of {}",
            self.config
                .profile_for(kind)
                .map_or("", |profile| &profile.provider)
        )
    }
}
