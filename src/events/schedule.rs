//! Which reads start now, and when the repository is next polled.

use std::collections::HashMap;
use std::time::Duration;

use crate::model::ids::ItemNumber;
use crate::model::time::Time;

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

impl Cadence {
    /// How long to wait after a poll. While webhooks arrive, polling only makes up for the odd lost one.
    pub fn wait(self) -> Duration {
        match self.since_last_webhook {
            Some(silence) if !self.is_owed => self.often.max(self.seldom.saturating_sub(silence)),
            _ => self.often,
        }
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
            };
            assert_eq!(cadence.wait(), Duration::from_secs(wait), "{cadence:?}");
        }
    }
}
