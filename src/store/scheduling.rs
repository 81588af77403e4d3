//! Turn slots and brakes. Both are counted here, so they hold across a restart.

use std::collections::BTreeMap;

use rusqlite::params;

use super::{Nudge, Result, Tx};
use crate::group::Group;
use crate::model::ids::SessionId;
use crate::model::time::{DAY, HOUR, Time};
use crate::queue::{self, Load, Room, Verdict, Waiting};

/// How a repository stands towards the limits that all share.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    pub load: Load,
    /// Some group waits, for whatever reason.
    pub is_waiting: bool,
    /// Some group lacks only a slot.
    pub wants_slot: bool,
    /// When to schedule again if nothing else happens.
    pub deadline: Option<Time>,
}

impl Tx<'_> {
    /// Grants at most `slots` of the free slots, and records the brakes.
    pub fn schedule(&self, slots: u32) -> Result<Standing> {
        let verdicts = self.verdicts(slots)?;
        for (mut group, verdict) in verdicts.iter().cloned() {
            if group.take_verdict(verdict) {
                self.save_group(&mut group)?;
            }
        }
        let progress_due = self.show_progress(&verdicts)?;
        let verdicts = || verdicts.iter().map(|(_, verdict)| *verdict);
        Ok(Standing {
            load: self.load()?,
            is_waiting: verdicts().any(|verdict| verdict != Verdict::Grant),
            wants_slot: verdicts().any(|verdict| verdict == Verdict::NoSlot),
            deadline: verdicts().filter_map(Verdict::deadline).chain(progress_due).min(),
        })
    }

    /// Whether any group has a slot.
    pub fn is_working(&self) -> Result<bool> {
        self.any("SELECT 1 FROM groups WHERE granted", [])
    }

    pub fn pause_all(&self) -> Result<()> {
        self.nudge(Nudge::Slots);
        self.set("paused", Some(true))
    }

    /// Takes on a pause, or its end, that came while this repository was not being served.
    pub fn follow_pause(&self, is_paused: bool) -> Result<()> {
        if self.is_paused()? == is_paused {
            return Ok(());
        }
        self.set("paused", is_paused.then_some(true))
    }

    /// Releases every group. It also ends the wait on a usage limit, and leaves every stop in force.
    pub fn resume_all(&self) -> Result<()> {
        self.nudge(Nudge::Slots);
        for mut group in self.groups_where("paused OR block IS NOT NULL", [])? {
            group.resume();
            self.save_group(&mut group)?;
        }
        self.run(
            "DELETE FROM settings WHERE name = 'paused' OR name LIKE 'usage limit of %'",
            [],
        )?;
        Ok(())
    }

    pub(super) fn is_paused(&self) -> Result<bool> {
        self.any("SELECT 1 FROM settings WHERE name = 'paused'", [])
    }

    /// The provider of the profile that this session runs under has reached its usage limit.
    pub(super) fn limit_provider(&self, session: SessionId, until: Time) -> Result<()> {
        let id: Option<String> =
            self.value("SELECT profile FROM provider_sessions WHERE id = ?", [session])?;
        match id.and_then(|id| self.config.profile_named(&id)) {
            Some(profile) => self.set(&usage_limit(&profile.provider), Some(until)),
            None => Ok(()),
        }
    }

    /// The verdict on every group that waits for a slot, if at most `slots` may be granted.
    pub(super) fn verdicts(&self, slots: u32) -> Result<Vec<(Group, Verdict)>> {
        let mut groups = self.groups_where(
            "NOT (granted OR stopped OR paused) AND group_id IN
                (SELECT group_id FROM events INDEXED BY events_pending WHERE state = 'pending' AND demand != 'passive')",
            [],
        )?;
        groups.retain(|group| !group.is_halted());
        if groups.is_empty() {
            return Ok(Vec::new());
        }
        let (own, others) = (self.load()?, self.neighbours.load());
        let all = Load::sum([&own, &*others]);
        let mut limits = all.usage_limits.clone();
        limits.retain(|_, until| *until > self.now);
        for group in &mut groups {
            group.avoid_limits(self.config, |profile| limits.get(&profile.provider).copied());
        }
        let waiting = groups
            .iter()
            .map(|group| self.waiting(group, &limits))
            .collect::<Result<Vec<_>>>()?;
        let runners = self.config.runners.iter();
        let room = Room {
            paused: self.is_paused()?,
            slots,
            own_turns: own.turns_today(self.now),
            all,
            runner_limits: runners
                .filter_map(|(name, runner)| Some((name.clone(), runner.concurrent_turns?)))
                .collect(),
        };
        let mut plan = queue::plan(&waiting, &room, &self.config.limits, self.now);
        plan.sort_by_key(|(id, _)| *id);
        Ok(groups
            .into_iter()
            .zip(plan)
            .map(|(group, (_, verdict))| (group, verdict))
            .collect())
    }

    fn waiting(&self, group: &Group, limits: &BTreeMap<String, Time>) -> Result<Waiting> {
        let profile = group.profile_in(self.config);
        Ok(Waiting {
            id: group.id,
            batch: self.batch(group.id)?,
            runner: self.runner_of(group)?,
            item_tokens: self.item_tokens(group.item())?,
            scheduler: self.config.scheduler_for(profile),
            quiet_from: group.quiet_from,
            not_before: group.block.as_ref().and_then(|block| block.retry_at),
            automatic_turns: group.automatic_turns,
            hour_full_since: self.value(
                "SELECT started_at FROM turns WHERE group_id = ? AND started_at > ? ORDER BY started_at DESC LIMIT 1 OFFSET ? - 1",
                params![
                    group.id,
                    self.now - HOUR,
                    self.config.limits.turns_per_item_per_hour
                ],
            )?,
            provider_limited_until: profile.and_then(|profile| limits.get(&profile.provider).copied()),
        })
    }

    pub fn load(&self) -> Result<Load> {
        let slots_taken: u32 = self
            .value("SELECT count(*) FROM groups WHERE granted", [])?
            .unwrap_or(0);
        let running: u32 = self
            .value("SELECT count(*) FROM turns WHERE state = 'running'", [])?
            .unwrap_or(0);
        Ok(Load {
            repositories: 1,
            usage_limits: self.usage_limits()?,
            runner_slots: self.runner_slots()?,
            day_tokens: self.day_tokens()?,
            slots_taken,
            starting: slots_taken.saturating_sub(running),
            day: self.values(
                "SELECT started_at FROM turns WHERE started_at > ? ORDER BY 1 DESC",
                [self.now - DAY],
            )?,
        })
    }

    fn runner_slots(&self) -> Result<BTreeMap<String, u32>> {
        let mut slots = BTreeMap::new();
        if self.config.runners.is_empty() {
            return Ok(slots);
        }
        for group in self.groups_where("granted", [])? {
            if let Some(runner) = self.runner_of(&group)? {
                *slots.entry(runner).or_default() += 1;
            }
        }
        Ok(slots)
    }

    /// The providers whose usage limits have yet to end, and when they do.
    fn usage_limits(&self) -> Result<BTreeMap<String, Time>> {
        let mut limits = BTreeMap::new();
        for provider in self.config.providers.keys() {
            let until = self.setting::<Time>(&usage_limit(provider))?;
            limits.extend(
                until
                    .filter(|until| *until > self.now)
                    .map(|until| (provider.clone(), until)),
            );
        }
        Ok(limits)
    }
}

/// The name of the setting that holds the end of a provider's usage limit.
fn usage_limit(provider: &str) -> String {
    format!("usage limit of {provider}")
}
