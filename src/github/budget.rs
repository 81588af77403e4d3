//! When a request may be sent, under GitHub's primary and secondary rate limits. Pure.

use std::collections::VecDeque;
use std::time::Duration;

use crate::model::health::Quota;
use crate::model::time::{Time, back_off};

/// GitHub allows 100, which the operator's other tools share.
const MAX_IN_FLIGHT: u32 = 32;
const MINUTE: Duration = Duration::from_secs(60);
/// A limit that names no end is waited out for a minute, doubled at most this many times.
const MAX_DOUBLINGS: u32 = 4;
const HOUR: Duration = Duration::from_secs(3600);
/// The spare share, in thousandths of the hourly allowance: what may be spent at once, and what each hour restores.
const SPARE_AT_ONCE: u32 = 10;
const SPARE_PER_HOUR: u32 = 36;
/// The polls' share of a minute's 900 points: what may be spent at once, and what each minute restores.
const POLLS_AT_ONCE: u32 = 400;
const POLLS_PER_MINUTE: u32 = 360;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Someone is waiting for it.
    Urgent,
    /// It looks for new requests. However short the interval, polls leave part of each minute to the others.
    Poll,
    /// It may use only half of each allowance.
    Background,
    /// An outsider may have caused it. All such requests together get a twentieth of each hourly allowance.
    Spare,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Rest,
    GraphQl,
    /// Requests made as the App itself. They fetch the tokens that admitted requests wait for, so only a
    /// pause holds them back.
    App,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    pub priority: Priority,
    pub resource: Resource,
    pub write: bool,
    /// Whether it waits out a rate limit. If not, it is turned away.
    pub patient: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Granted,
    NotBefore(Time),
    /// Ask again when a request has finished.
    Crowded,
}

/// What an answer says about the limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub quota: Option<Quota>,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    #[default]
    Unanswered,
    Served,
    /// A conditional request found nothing new. That is free of the hourly limit, but not of the minute's.
    Unchanged,
    Limited {
        retry_after: Option<Duration>,
    },
}

#[derive(Debug, Default)]
pub struct Budget {
    rest: Meter,
    graphql: Meter,
    in_flight: u32,
    paused_until: Time,
    /// Secondary limits met in a row.
    strikes: u32,
}

#[derive(Debug, Default)]
struct Meter {
    quota: Option<Quota>,
    /// When each point of the last minute was spent, oldest first.
    points: VecDeque<Time>,
    /// When the spare share will be whole again, and the polls' share.
    spare_restored_at: Time,
    polls_restored_at: Time,
}

/// A share that can be spent in a burst, and is then restored at a steady pace.
#[derive(Clone, Copy)]
struct Share {
    priority: Priority,
    /// The time that restores one request.
    cost: Duration,
    at_once: u32,
}

impl Meter {
    fn share_of(&self, priority: Priority) -> Option<Share> {
        let (cost, at_once) = match priority {
            Priority::Urgent | Priority::Background => return None,
            Priority::Poll => (MINUTE / POLLS_PER_MINUTE, POLLS_AT_ONCE),
            Priority::Spare => {
                let limit = self.quota?.limit;
                let thousandths = |count: u32| (limit.saturating_mul(count) / 1000).max(1);
                (HOUR / thousandths(SPARE_PER_HOUR), thousandths(SPARE_AT_ONCE))
            }
        };
        Some(Share {
            priority,
            cost,
            at_once,
        })
    }

    fn restored_at(&mut self, share: Share) -> &mut Time {
        match share.priority {
            Priority::Poll => &mut self.polls_restored_at,
            _ => &mut self.spare_restored_at,
        }
    }

    /// If the share has no room for a request now, when it will.
    fn spent_until(&mut self, share: Share, now: Time) -> Option<Time> {
        let whole = share.cost * share.at_once;
        let restored_at = self.restored_at(share);
        // No more than the whole share can be owed, even if the clock has been set back.
        *restored_at = (*restored_at).min(now + whole);
        let with_one_more = now.max(*restored_at) + share.cost;
        (with_one_more > now + whole).then(|| with_one_more - whole)
    }
}

impl Priority {
    /// How much of an hourly `limit` it must leave to others. The spare share goes on where background work stops,
    /// because it is small, and a flood's polls alone can take half.
    fn reserve(self, limit: u32) -> u32 {
        match self {
            Self::Urgent | Self::Poll => 0,
            Self::Background => limit - limit / 2,
            Self::Spare => limit / 4,
        }
    }
}

impl Budget {
    /// A granted demand is in flight until it is given to [`Self::settle`].
    pub fn admit(&mut self, demand: Demand, now: Time) -> Decision {
        if now < self.paused_until {
            return Decision::NotBefore(self.paused_until);
        }
        let divisor = match demand.priority {
            Priority::Urgent | Priority::Poll => 1,
            Priority::Background | Priority::Spare => 2,
        };
        let (meter, per_minute) = match demand.resource {
            Resource::Rest => (&mut self.rest, 900 / divisor as usize),
            Resource::GraphQl => (&mut self.graphql, 2000 / divisor as usize),
            Resource::App => return Decision::Granted,
        };
        let quota = meter.quota.filter(|quota| now < quota.reset);
        if let Some(quota) = quota
            && quota.remaining <= demand.priority.reserve(quota.limit)
        {
            return Decision::NotBefore(quota.reset);
        }
        let share = meter.share_of(demand.priority);
        if let Some(until) = share.and_then(|share| meter.spent_until(share, now)) {
            return Decision::NotBefore(until);
        }
        let points = if demand.write { 5 } else { 1 };
        meter
            .points
            .drain(..meter.points.partition_point(|&spent| spent + MINUTE <= now));
        if let Some(last_to_lapse) = (meter.points.len() + points).checked_sub(per_minute + 1) {
            return Decision::NotBefore(meter.points[last_to_lapse] + MINUTE);
        }
        if self.in_flight >= MAX_IN_FLIGHT / divisor {
            return Decision::Crowded;
        }
        meter.points.extend(std::iter::repeat_n(now, points));
        if let Some(share) = share {
            let restored_at = meter.restored_at(share);
            *restored_at = now.max(*restored_at) + share.cost;
        }
        self.in_flight += 1;
        Decision::Granted
    }

    pub fn settle(&mut self, resource: Resource, usage: Usage, now: Time) {
        let meter = match resource {
            Resource::Rest => Some(&mut self.rest),
            Resource::GraphQl => Some(&mut self.graphql),
            Resource::App => None,
        };
        let mut exhausted = false;
        if let Some(meter) = meter {
            self.in_flight = self.in_flight.saturating_sub(1);
            meter.quota = usage.quota.or(meter.quota);
            exhausted = usage.quota.is_some_and(|quota| quota.remaining == 0);
        }
        match usage.outcome {
            Outcome::Limited {
                retry_after: Some(wait),
            } => self.paused_until = self.paused_until.max(now + wait),
            // Requests that were in flight together meet the same limit, and count as one.
            Outcome::Limited { .. } if !exhausted && self.paused_until <= now => {
                self.paused_until = now + back_off(MINUTE, 1 + self.strikes.min(MAX_DOUBLINGS));
                self.strikes += 1;
            }
            Outcome::Served if self.paused_until <= now => self.strikes = 0,
            _ => {}
        }
    }

    pub fn rest(&self) -> Option<Quota> {
        self.rest.quota
    }

    pub fn graphql(&self) -> Option<Quota> {
        self.graphql.quota
    }

    /// Until when GitHub's limits hold up even urgent requests, if they do.
    pub fn paused_until(&self, now: Time) -> Option<Time> {
        let spent = [self.rest(), self.graphql()]
            .into_iter()
            .flatten()
            .filter(|quota| quota.remaining == 0);
        spent
            .map(|quota| quota.reset)
            .chain([self.paused_until])
            .max()
            .filter(|&until| now < until)
    }
}

#[cfg(test)]
mod tests {
    use super::Decision::{Crowded, Granted, NotBefore};
    use super::*;

    const URGENT: Demand = Demand {
        priority: Priority::Urgent,
        resource: Resource::Rest,
        write: false,
        patient: true,
    };
    const BACKGROUND: Demand = Demand {
        priority: Priority::Background,
        ..URGENT
    };
    const QUERY: Demand = Demand {
        resource: Resource::GraphQl,
        ..URGENT
    };

    fn after(outcome: Outcome, remaining: u32) -> Budget {
        let mut budget = Budget::default();
        let quota = Some(Quota {
            remaining,
            limit: 5000,
            reset: Time(900_000),
        });
        budget.settle(Resource::Rest, Usage { quota, outcome }, Time(0));
        budget
    }

    #[test]
    fn background_work_leaves_half_the_hour() {
        assert_eq!(after(Outcome::Served, 2501).admit(BACKGROUND, Time(1)), Granted);
        let mut budget = after(Outcome::Served, 2500);
        assert_eq!(budget.admit(BACKGROUND, Time(1)), NotBefore(Time(900_000)));
        assert_eq!(budget.admit(URGENT, Time(1)), Granted);
        assert_eq!(budget.admit(BACKGROUND, Time(900_000)), Granted);
    }

    #[test]
    fn spare_requests_get_under_a_twentieth_of_an_hour_however_many_ask() {
        let spare = Demand {
            priority: Priority::Spare,
            ..URGENT
        };
        let mut budget = after(Outcome::Served, 5000);
        let mut granted_at = Vec::new();
        for now in (0..3_600_000).step_by(200).map(Time) {
            if budget.admit(spare, now) == Granted {
                budget.settle(Resource::Rest, Usage::default(), now);
                granted_at.push(now);
            }
        }
        assert_eq!(
            (granted_at.len(), granted_at[49], granted_at[50]),
            (229, Time(9800), Time(20_000))
        );
        assert_eq!(budget.admit(URGENT, Time(3_599_900)), Granted);
        assert_eq!(
            after(Outcome::Served, 1250).admit(spare, Time(1)),
            NotBefore(Time(900_000))
        );
    }

    #[test]
    fn polls_at_any_pace_leave_room_in_every_minute() {
        let poll = Demand {
            priority: Priority::Poll,
            ..URGENT
        };
        let mut budget = Budget::default();
        let mut longest_wait = Duration::ZERO;
        for now in (0..180_000).step_by(10).map(Time) {
            match budget.admit(poll, now) {
                NotBefore(until) => longest_wait = longest_wait.max(until.since(now)),
                _ => budget.settle(Resource::Rest, Usage::default(), now),
            }
            assert!(budget.rest.points.len() < 770, "at {now}");
        }
        assert!(longest_wait < Duration::from_millis(200));
    }

    #[test]
    fn an_unchanged_answer_counts_towards_the_minute() {
        let mut budget = Budget::default();
        for sent in 0..900 {
            assert_eq!(budget.admit(URGENT, Time(sent)), Granted);
            budget.settle(
                Resource::Rest,
                Usage {
                    quota: None,
                    outcome: Outcome::Unchanged,
                },
                Time(sent),
            );
        }
        assert_eq!(budget.admit(URGENT, Time(900)), NotBefore(Time(60_000)));
    }

    #[test]
    fn a_spent_hour_holds_up_its_own_resource_only() {
        let mut budget = after(Outcome::Limited { retry_after: None }, 0);
        assert_eq!(budget.admit(URGENT, Time(1)), NotBefore(Time(900_000)));
        assert_eq!(budget.admit(QUERY, Time(1)), Granted);
        assert_eq!(budget.paused_until(Time(1)), Some(Time(900_000)));
    }

    #[test]
    fn a_secondary_limit_holds_up_everyone() {
        let mut budget = after(
            Outcome::Limited {
                retry_after: Some(Duration::from_secs(7)),
            },
            4000,
        );
        assert_eq!(budget.admit(QUERY, Time(1)), NotBefore(Time(7000)));
        assert_eq!(budget.paused_until(Time(7000)), None);
    }

    #[test]
    fn a_limit_without_an_end_doubles_once_for_each_wait() {
        let limited = Usage {
            quota: None,
            outcome: Outcome::Limited { retry_after: None },
        };
        let mut budget = after(limited.outcome, 4000);
        budget.settle(Resource::Rest, limited, Time(5));
        assert_eq!(budget.paused_until(Time(5)), Some(Time(60_000)));
        budget.settle(Resource::Rest, limited, Time(60_000));
        assert_eq!(budget.paused_until(Time(60_000)), Some(Time(180_000)));
    }

    #[test]
    fn a_minute_holds_180_writes() {
        let (mut budget, write) = (
            Budget::default(),
            Demand {
                write: true,
                ..URGENT
            },
        );
        for sent in 0..180 {
            assert_eq!(budget.admit(write, Time(sent)), Granted);
            budget.settle(Resource::Rest, Usage::default(), Time(sent));
        }
        assert_eq!(budget.admit(write, Time(200)), NotBefore(Time(60_000)));
        assert_eq!(budget.admit(write, Time(60_000)), Granted);
    }

    #[test]
    fn a_crowd_leaves_room_for_urgent_requests_and_for_tokens() {
        let mut budget = Budget::default();
        for demand in [BACKGROUND, URGENT] {
            (0..MAX_IN_FLIGHT / 2).for_each(|_| assert_eq!(budget.admit(demand, Time(0)), Granted));
            assert_eq!(budget.admit(demand, Time(0)), Crowded);
        }
        assert_eq!(
            budget.admit(
                Demand {
                    resource: Resource::App,
                    ..URGENT
                },
                Time(0)
            ),
            Granted
        );
    }
}
