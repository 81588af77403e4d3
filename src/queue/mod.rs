//! When a group's batch is due, which brake holds it, and who gets the free turn slots. Pure.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::config::{Limits, Scheduler};
use crate::model::ids::GroupId;
use crate::model::time::{DAY, HOUR, Time};

/// How strongly an unserved event asks for a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Urgency {
    /// At once.
    Urgent,
    /// After the quiet window, or when enough have gathered.
    Batched,
    /// The same, within `limits.automatic_wakes`.
    Automatic,
    /// After the quiet window only: its turn was cut short, and whoever cut it may still be typing.
    Resumed,
    /// Not at all, though the next turn is told of it.
    Passive,
}

/// A group's unserved events, counted by demand.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Batch {
    pub urgent: u32,
    pub batched: u32,
    pub automatic: u32,
    pub resumed: u32,
    pub oldest: Time,
}

/// A group that has a batch and nothing of its own in the way.
#[derive(Clone, Debug)]
pub struct Waiting {
    pub id: GroupId,
    pub batch: Batch,
    pub scheduler: Scheduler,
    pub quiet_from: Time,
    /// The end of its back-off.
    pub not_before: Option<Time>,
    pub automatic_turns: u32,
    /// If it has had its hour's turns: when the oldest of them began.
    pub hour_full_since: Option<Time>,
    pub provider_limited_until: Option<Time>,
    pub runner: Option<String>,
    /// What its item has used of `limits.tokens_per_item`.
    pub item_tokens: u64,
}

/// What some repositories use of the limits that all share.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Load {
    pub repositories: u32,
    pub slots_taken: u32,
    /// Granted slots whose turns have not begun, and so are not yet among `day`.
    pub starting: u32,
    /// The starts of the past day's turns, newest first.
    pub day: Vec<Time>,
    /// The tokens of those turns, in the same order. It is empty without `limits.tokens_per_day`.
    pub day_tokens: Vec<(Time, u64)>,
    /// When each provider's usage limit ends.
    pub usage_limits: BTreeMap<String, Time>,
    /// The slots that each runner has taken.
    pub runner_slots: BTreeMap<String, u32>,
}

/// What one repository's groups are planned within.
#[derive(Clone, Debug, Default)]
pub struct Room {
    pub paused: bool,
    /// The most that may be granted now, even if more are free.
    pub slots: u32,
    /// This repository's part of the past day's turns.
    pub own_turns: u32,
    pub all: Load,
    /// The `concurrent_turns` of the runners that have one.
    pub runner_limits: BTreeMap<String, u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "brake", rename_all = "snake_case")]
pub enum Brake {
    Paused,
    ItemHour { until: Time },
    Day { until: Time },
    UsageLimit { until: Time },
    AutomaticWakes,
    ItemTokens,
    DayTokens { until: Time },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Grant,
    Until(Time),
    Braked(Brake),
    NoSlot,
    /// Its runner has all the turns that it may.
    RunnerFull,
}

/// A verdict for each group. Slots go to mentions first, then to whoever has waited longest.
pub fn plan(waiting: &[Waiting], room: &Room, limits: &Limits, now: Time) -> Vec<(GroupId, Verdict)> {
    let mut order: Vec<_> = waiting.iter().collect();
    order.sort_by_key(|group| (group.batch.rank(), group.id));
    let mut granted = 0;
    let mut runner_slots = room.all.runner_slots.clone();
    let mut verdict = |group: &Waiting| {
        let due = group.due().max(group.not_before.unwrap_or_default());
        if due > now {
            Verdict::Until(due)
        } else if let Some(brake) = group.brake(room, granted, limits, now) {
            Verdict::Braked(brake)
        } else if group
            .runner
            .as_ref()
            .is_some_and(|runner| room.is_full(runner, &runner_slots))
        {
            Verdict::RunnerFull
        } else if granted >= room.slots || room.all.slots_taken + granted >= limits.concurrent_turns {
            Verdict::NoSlot
        } else {
            granted += 1;
            if let Some(runner) = &group.runner {
                *runner_slots.entry(runner.clone()).or_default() += 1;
            }
            Verdict::Grant
        }
    };
    order
        .into_iter()
        .map(|group| (group.id, verdict(group)))
        .collect()
}

impl Load {
    pub fn sum<'a>(loads: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        for load in loads {
            sum.repositories += load.repositories;
            sum.slots_taken += load.slots_taken;
            sum.starting += load.starting;
            sum.day.extend(&load.day);
            sum.day_tokens.extend(&load.day_tokens);
            for (runner, slots) in &load.runner_slots {
                *sum.runner_slots.entry(runner.clone()).or_default() += slots;
            }
            for (provider, until) in &load.usage_limits {
                let latest = sum.usage_limits.entry(provider.clone()).or_default();
                *latest = (*latest).max(*until);
            }
        }
        sum.day.sort_unstable_by(|a, b| b.cmp(a));
        sum.day_tokens.sort_unstable_by(|a, b| b.cmp(a));
        sum
    }

    pub fn turns_today(&self, now: Time) -> u32 {
        self.starting + self.day.iter().filter(|at| **at + DAY > now).count() as u32
    }

    /// If the day's turns have used `limit` tokens: when enough of those turns will be a day old.
    fn tokens_spent_until(&self, limit: u64) -> Option<Time> {
        let mut spent = 0_u64;
        for (started_at, tokens) in &self.day_tokens {
            spent = spent.saturating_add(*tokens);
            if spent >= limit {
                return Some(*started_at + DAY);
            }
        }
        None
    }

    /// A free slot goes to the repository for which this is least: the one with the fewest slots, and then the one
    /// whose last turn began longest ago.
    pub fn rank(&self) -> (u32, Option<Time>) {
        (self.slots_taken, self.day.first().copied())
    }
}

impl Room {
    fn is_full(&self, runner: &str, taken: &BTreeMap<String, u32>) -> bool {
        let taken = taken.get(runner).copied().unwrap_or(0);
        self.runner_limits
            .get(runner)
            .is_some_and(|limit| taken >= *limit)
    }

    /// The last fifth of the day's turns is kept for the repositories that have had less than an equal share.
    fn day_limit(&self, limits: &Limits) -> u32 {
        let all = limits.turns_per_day;
        let repositories = self.all.repositories;
        if repositories > 1 && self.own_turns >= all.div_ceil(repositories) {
            all - all / 5
        } else {
            all
        }
    }
}

impl Waiting {
    pub fn due(&self) -> Time {
        let Batch {
            urgent,
            batched,
            automatic,
            oldest,
            ..
        } = self.batch;
        if urgent > 0 || batched + automatic >= self.scheduler.event_threshold {
            oldest
        } else {
            self.quiet_from + self.scheduler.quiet_seconds.0
        }
    }

    fn brake(&self, room: &Room, granted: u32, limits: &Limits, now: Time) -> Option<Brake> {
        let ahead = |until: Option<Time>| until.filter(|until| *until > now);
        let day_full_since = match room
            .day_limit(limits)
            .checked_sub(room.all.starting + granted + 1)
        {
            Some(allowed) => room.all.day.get(allowed as usize).copied(),
            None => Some(now),
        };
        let out_of_wakes = self.batch.is_automatic() && self.automatic_turns >= limits.automatic_wakes;
        let day_spent_until = limits
            .tokens_per_day
            .and_then(|limit| room.all.tokens_spent_until(limit));
        if room.paused {
            Some(Brake::Paused)
        } else if limits
            .tokens_per_item
            .is_some_and(|limit| self.item_tokens >= limit)
        {
            Some(Brake::ItemTokens)
        } else if let Some(until) = ahead(day_spent_until) {
            Some(Brake::DayTokens { until })
        } else if out_of_wakes {
            Some(Brake::AutomaticWakes)
        } else if let Some(until) = ahead(self.provider_limited_until) {
            Some(Brake::UsageLimit { until })
        } else if let Some(until) = ahead(day_full_since.map(|since| since + DAY)) {
            Some(Brake::Day { until })
        } else {
            ahead(self.hour_full_since.map(|since| since + HOUR)).map(|until| Brake::ItemHour { until })
        }
    }
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.urgent + self.batched + self.automatic + self.resumed == 0
    }

    /// The batch for which this is least is served first.
    pub fn rank(&self) -> (bool, Time) {
        (self.urgent == 0, self.oldest)
    }

    /// No person is behind any of it.
    pub fn is_automatic(&self) -> bool {
        self.automatic > 0 && self.urgent + self.batched + self.resumed == 0
    }
}

impl Verdict {
    /// When it may change with nothing else happening.
    pub fn deadline(self) -> Option<Time> {
        match self {
            Self::Until(until)
            | Self::Braked(
                Brake::ItemHour { until }
                | Brake::Day { until }
                | Brake::DayTokens { until }
                | Brake::UsageLimit { until },
            ) => Some(until),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests;
