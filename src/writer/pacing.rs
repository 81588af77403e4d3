//! How the hour's writes are shared out: which write goes next, and when.

use std::time::Duration;

use crate::config;
use crate::model::ids::{ItemNumber, WriteId};
use crate::model::time::{HOUR, Time};
use crate::model::write::Class;

/// A reaction that cannot be added within this time would only mislead.
const REACTION_LIFE: Duration = Duration::from_secs(600);

/// The writes of one class to one item. They are sent in the order in which they were recorded.
pub type Lane = (ItemNumber, Class);

/// The oldest unsettled write of a lane.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    pub id: WriteId,
    pub class: Class,
    pub not_before: Time,
    /// Set for a reaction that is to be added and has not been tried: when it was asked for.
    pub optional_since: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    /// The write may go from this time.
    Send(WriteId, Time),
    /// The reaction would be outdated by the time that it could go.
    Drop(WriteId),
}

pub struct Pacing<'a> {
    /// The past hour's sendings, newest first.
    pub sent: &'a [Time],
    pub github: &'a config::GitHub,
    pub now: Time,
}

/// The most writes that one turn may make in an hour, so that an agent in a loop leaves some for the other items.
pub fn share_of_a_turn(github: &config::GitHub) -> u32 {
    github.writes_per_hour.div_ceil(5)
}

/// The most writes in an hour that only tell of progress.
pub fn share_of_progress(github: &config::GitHub) -> usize {
    github.writes_per_hour as usize / 10
}

impl Pacing<'_> {
    pub fn next(&self, candidates: &[Candidate]) -> Option<Next> {
        let is_outdated = |candidate: &&Candidate| {
            candidate
                .optional_since
                .is_some_and(|since| self.earliest(candidate) > since + REACTION_LIFE)
        };
        if let Some(outdated) = candidates.iter().find(is_outdated) {
            return Some(Next::Drop(outdated.id));
        }
        let first = candidates
            .iter()
            .min_by_key(|candidate| (self.earliest(candidate), candidate.class, candidate.id))?;
        Some(Next::Send(first.id, self.earliest(first)))
    }

    /// The first moment at which the spacing and the hour's budget allow a write of this class.
    pub fn allows(&self, class: Class) -> Time {
        let all = self.github.writes_per_hour;
        match class {
            Class::Agent | Class::Status => self.with_budget(all),
            Class::Reaction => self.with_budget(all - all / 5),
        }
    }

    /// News of progress is the first to be left out: sooner even than a new reaction.
    pub fn has_room_for_progress(&self) -> bool {
        self.sent.len() * 5 < self.github.writes_per_hour as usize * 2
    }

    /// If the hour's writes are spent, when there is room for one more.
    pub fn spent_until(&self) -> Option<Time> {
        self.full_until(self.github.writes_per_hour)
    }

    fn earliest(&self, candidate: &Candidate) -> Time {
        // A new reaction leaves half of the hour's writes to those that say something. One that is being taken off
        // may use more, or a finished turn would keep its rocket.
        let allowed = match candidate.optional_since {
            Some(_) => self.with_budget(self.github.writes_per_hour.div_ceil(2)),
            None => self.allows(candidate.class),
        };
        allowed.max(candidate.not_before)
    }

    fn with_budget(&self, budget: u32) -> Time {
        let spaced = self
            .sent
            .first()
            .map(|last| *last + self.github.write_interval_seconds.0);
        let later = spaced.max(self.full_until(budget));
        later.unwrap_or(self.now).max(self.now)
    }

    fn full_until(&self, budget: u32) -> Option<Time> {
        let oldest_counted = self.sent.get((budget as usize).saturating_sub(1))?;
        Some(*oldest_counted + HOUR)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time(10_000_000);

    fn candidate(id: i64, class: Class) -> Candidate {
        Candidate {
            id: WriteId(id),
            class,
            not_before: Time(0),
            optional_since: None,
        }
    }

    fn next(candidates: &[Candidate], sent: &[Time]) -> Option<Next> {
        Pacing {
            sent,
            github: &config::GitHub::default(),
            now: NOW,
        }
        .next(candidates)
    }

    #[test]
    fn agents_go_before_status_and_status_before_reactions() {
        let mut waiting = vec![
            candidate(1, Class::Reaction),
            candidate(2, Class::Status),
            candidate(3, Class::Agent),
        ];
        for id in [3, 2, 1] {
            assert_eq!(next(&waiting, &[]), Some(Next::Send(WriteId(id), NOW)));
            waiting.pop();
        }
    }

    #[test]
    fn writes_are_a_second_apart_and_one_that_must_wait_holds_up_nothing() {
        let late = Candidate {
            not_before: NOW + HOUR,
            ..candidate(1, Class::Agent)
        };
        let next = next(&[late, candidate(2, Class::Reaction)], &[Time(NOW.0 - 400)]);
        assert_eq!(next, Some(Next::Send(WriteId(2), Time(NOW.0 + 600))));
    }

    #[test]
    fn reactions_give_way_and_are_dropped_once_outdated() {
        let id = WriteId(1);
        let (reply, removal) = (candidate(1, Class::Agent), candidate(1, Class::Reaction));
        let addition = Candidate {
            optional_since: Some(NOW),
            ..removal
        };
        let stale = Candidate {
            optional_since: Some(NOW - HOUR),
            ..removal
        };
        let (just_now, nearly_an_hour_ago) = (Time(NOW.0 - 5000), Time(NOW.0 - 3_500_000));
        for (candidate, sendings, sent_at, expected) in [
            (addition, 249, just_now, Next::Send(id, NOW)),
            (addition, 250, just_now, Next::Drop(id)),
            (
                addition,
                250,
                nearly_an_hour_ago,
                Next::Send(id, nearly_an_hour_ago + HOUR),
            ),
            (stale, 0, just_now, Next::Drop(id)),
            (removal, 399, just_now, Next::Send(id, NOW)),
            (removal, 400, just_now, Next::Send(id, just_now + HOUR)),
            (reply, 499, just_now, Next::Send(id, NOW)),
            (reply, 500, just_now, Next::Send(id, just_now + HOUR)),
        ] {
            assert_eq!(
                next(&[candidate], &vec![sent_at; sendings]),
                Some(expected),
                "{candidate:?} {sendings}"
            );
        }
    }
}
