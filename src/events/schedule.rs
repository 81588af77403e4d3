//! Which reads start now, and when the repository is next polled.

use std::collections::HashMap;
use std::time::Duration;

use crate::model::ids::ItemNumber;
use crate::model::time::{Time, back_off};

/// How many quiet repositories are looked at in each `reconcile_seconds`.
const REPOSITORIES_PER_RECONCILIATION: usize = 10;
/// For this long after news or a turn, a pull request's checks may still finish, which the Scout cannot see.
const CHECKS_AWAITED: Duration = Duration::from_secs(3600);

/// Which share of the rate budget a read spends, lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReadPriority {
    /// An outsider may have caused it, and nobody waits for it.
    Spare,
    Background,
    /// A trusted person or a turn may be waiting for it.
    Urgent,
}

#[derive(Clone, Copy, Debug)]
pub struct DueRead {
    pub item: ItemNumber,
    pub priority: ReadPriority,
    /// It may hold a new request.
    pub may_hold_request: bool,
    pub due_at: Time,
}

/// What the Producer is doing, and has just done.
pub struct Activity {
    pub running: HashMap<ItemNumber, ReadPriority>,
    /// When each item that was read a moment ago may be read again, unless it is summoned. This bounds the cost of
    /// an item that changes all the time.
    pub resting_until: HashMap<ItemNumber, Time>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// Each replaces any running read of its item, which has a lower priority and may be waiting for budget.
    pub start: Vec<(ItemNumber, ReadPriority)>,
    /// When the next read that is not yet due will be.
    pub wake_at: Option<Time>,
}

/// What decides when the next poll is.
#[derive(Clone, Copy, Debug)]
pub struct Cadence {
    /// `github.poll_seconds`.
    pub often: Duration,
    /// `github.reconcile_seconds`.
    pub seldom: Duration,
    /// `None` if no webhook has arrived, or they are known to have stopped.
    pub since_last_webhook: Option<Duration>,
    /// The last poll failed, or a webhook that named no item has asked for one.
    pub is_owed: bool,
    /// Set if the Scout looks for this repository's news.
    pub scouted: Option<Scouted>,
}

impl ReadPriority {
    /// How many such reads may run at once.
    pub const fn slots(self) -> usize {
        match self {
            Self::Spare => 2,
            Self::Background => 4,
            Self::Urgent => 16,
        }
    }
}

/// `due` is in the order in which its reads deserve a slot.
pub fn plan(due: &[DueRead], activity: Activity, now: Time) -> Plan {
    let Activity {
        mut running,
        resting_until,
    } = activity;
    let mut plan = Plan::default();
    for read in due {
        let due_at = match resting_until.get(&read.item) {
            Some(&rested_at) if !read.may_hold_request => read.due_at.max(rested_at),
            _ => read.due_at,
        };
        if due_at > now {
            plan.wake_at = Some(plan.wake_at.map_or(due_at, |earlier| earlier.min(due_at)));
            continue;
        }
        let taken = running
            .values()
            .filter(|priority| **priority == read.priority)
            .count();
        let is_covered = running
            .get(&read.item)
            .is_some_and(|priority| *priority >= read.priority);
        if taken < read.priority.slots() && !is_covered {
            running.insert(read.item, read.priority);
            plan.start.push((read.item, read.priority));
        }
    }
    plan
}

/// What decides the pace of one repository among several.
#[derive(Clone, Copy, Debug)]
pub struct Scouted {
    pub repositories: usize,
    /// The time since there was last news or a turn, if there has been.
    pub since_stirred: Option<Duration>,
    /// How long after a change its parts may still be turning up in GitHub's lists.
    pub settling: Duration,
    /// Polls that have failed in a row.
    pub failures: u32,
    /// The part of a round, from 0 to 1, by which the next one comes early.
    pub head_start: f64,
}

/// How much a look for silent changes covers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Extent {
    Everything,
    /// Only pull requests' checks and reviews.
    Pulls,
}

impl Cadence {
    /// How long to wait after a poll. While webhooks arrive, polling only makes up for the odd lost one.
    pub fn wait(self) -> Duration {
        match (self.scouted, self.since_last_webhook) {
            // A repository that is lost must not use up the polls of the others.
            (
                Some(Scouted {
                    failures: failures @ 1..,
                    ..
                }),
                _,
            ) => back_off(self.often, failures).min(self.round()),
            _ if self.is_owed => self.often,
            _ if !self.is_lively() => self.often.max(self.next_round()),
            (_, Some(silence)) => self.often.max(self.seldom.saturating_sub(silence)),
            (_, None) => self.often,
        }
    }

    /// Whether the repository must look for itself.
    pub fn is_lively(self) -> bool {
        self.scouted
            .is_none_or(|scouted| scouted.was_stirred_within(scouted.settling + self.often))
    }

    /// What this reconciliation covers, if the last whole one was `since_whole` ago.
    pub fn sweep(self, since_whole: Duration) -> Option<Extent> {
        if self.is_lively() || since_whole >= self.next_round() {
            return Some(Extent::Everything);
        }
        let awaits_checks = self
            .scouted
            .is_some_and(|scouted| scouted.was_stirred_within(CHECKS_AWAITED));
        awaits_checks.then_some(Extent::Pulls)
    }

    /// The time in which each of the quiet repositories is looked at once.
    fn round(self) -> Duration {
        let repositories = self.scouted.map_or(1, |scouted| scouted.repositories);
        self.seldom * repositories.div_ceil(REPOSITORIES_PER_RECONCILIATION) as u32
    }

    fn next_round(self) -> Duration {
        let head_start = self.scouted.map_or(0.0, |scouted| scouted.head_start);
        self.round().mul_f64(1.0 - head_start).max(self.seldom)
    }
}

impl Scouted {
    fn was_stirred_within(self, time: Duration) -> bool {
        self.since_stirred.is_some_and(|since| since < time)
    }
}

#[cfg(test)]
mod tests {
    use super::ReadPriority::{Background, Spare, Urgent};
    use super::*;

    const NOW: Time = Time(1000);
    const ITEM: ItemNumber = ItemNumber(1);

    fn due(priority: ReadPriority) -> DueRead {
        DueRead {
            item: ITEM,
            priority,
            may_hold_request: false,
            due_at: NOW,
        }
    }

    #[test]
    fn a_read_starts_when_it_is_due_and_no_equal_one_runs() {
        let may_hold_request = DueRead {
            may_hold_request: true,
            ..due(Urgent)
        };
        let later = DueRead {
            due_at: Time(1500),
            ..may_hold_request
        };
        for (read, running, resting_until, starts, wake_at) in [
            (due(Spare), None, None, true, None),
            (due(Urgent), Some(Urgent), None, false, None),
            (due(Urgent), Some(Background), None, true, None),
            (due(Background), Some(Spare), None, true, None),
            (due(Spare), Some(Background), None, false, None),
            (due(Urgent), None, Some(Time(1200)), false, Some(Time(1200))),
            (may_hold_request, None, Some(Time(1200)), true, None),
            (later, None, None, false, Some(Time(1500))),
        ] {
            let activity = Activity {
                running: running.map(|priority| (ITEM, priority)).into_iter().collect(),
                resting_until: resting_until.map(|time| (ITEM, time)).into_iter().collect(),
            };
            let start = if starts {
                vec![(ITEM, read.priority)]
            } else {
                Vec::new()
            };
            assert_eq!(
                plan(&[read], activity, NOW),
                Plan { start, wake_at },
                "{read:?} beside {running:?}"
            );
        }
    }

    #[test]
    fn each_priority_has_slots_of_its_own() {
        let priorities = [Spare, Background, Urgent]
            .into_iter()
            .flat_map(|priority| [priority; 20]);
        let reads: Vec<_> = (1..)
            .zip(priorities)
            .map(|(n, priority)| DueRead {
                item: ItemNumber(n),
                ..due(priority)
            })
            .collect();
        let idle = Activity {
            running: HashMap::new(),
            resting_until: HashMap::new(),
        };
        let started = plan(&reads, idle, NOW).start;
        let count = |wanted| started.iter().filter(|(_, priority)| *priority == wanted).count();
        assert_eq!([Spare, Background, Urgent].map(count), [2, 4, 16]);
    }

    #[test]
    fn webhooks_slow_polling_down_unless_a_poll_is_owed() {
        let (often, seldom) = (Duration::from_secs(5), Duration::from_secs(60));
        for (silence, is_owed, wait) in [
            (None, false, 5),
            (Some(1), false, 59),
            (Some(1), true, 5),
            (Some(59), false, 5),
            (Some(90), false, 5),
        ] {
            let cadence = Cadence {
                often,
                seldom,
                since_last_webhook: silence.map(Duration::from_secs),
                is_owed,
                scouted: None,
            };
            assert_eq!(cadence.wait(), Duration::from_secs(wait), "{cadence:?}");
        }
    }

    #[test]
    fn among_many_only_a_stirred_repository_polls_often() {
        let seconds = Duration::from_secs;
        for (repositories, since_stirred, failures, wait, sweep) in [
            (100, None, 0, 600, None),
            (100, Some(26), 0, 5, Some(Extent::Everything)),
            (100, Some(27), 0, 600, Some(Extent::Pulls)),
            (100, Some(3600), 0, 600, None),
            (100, None, 3, 20, None),
            (10, None, 0, 60, Some(Extent::Everything)),
            (11, None, 0, 120, None),
        ] {
            let scouted = Scouted {
                repositories,
                since_stirred: since_stirred.map(seconds),
                settling: seconds(22),
                failures,
                head_start: 0.0,
            };
            let cadence = Cadence {
                often: seconds(5),
                seldom: seconds(60),
                since_last_webhook: None,
                is_owed: false,
                scouted: Some(scouted),
            };
            assert_eq!(
                (cadence.wait(), cadence.sweep(seconds(60))),
                (seconds(wait), sweep),
                "{cadence:?}"
            );
        }
    }
}
