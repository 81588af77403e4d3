//! Which write goes next, and when.

use super::Class;
use crate::config;
use crate::ids::WriteId;
use crate::queue::HOUR;
use crate::time::Time;

/// An agent's write that GitHub keeps turning away ends after this many attempts: about an hour, by default.
pub const MAX_ATTEMPTS: u32 = 20;
/// A write is given up as ambiguous once this many sendings have had no answer and left no trace.
pub const MAX_UNANSWERED: u32 = 5;

/// The oldest unsettled write of one class on one item. Later ones wait for it, which keeps their order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    pub id: WriteId,
    pub class: Class,
    pub not_before: Time,
}

/// The next write and the time at which it may go. `sent` holds the past hour's sendings, newest first.
pub fn next(
    candidates: &[Candidate],
    sent: &[Time],
    github: &config::GitHub,
    now: Time,
) -> Option<(WriteId, Time)> {
    let spaced = sent.first().map_or(now, |last| *last + github.write_interval_seconds.0);
    let earliest = |candidate: &Candidate| {
        // Reactions leave a fifth of the hour's budget to writes that say something.
        let budget = github.writes_per_hour as usize;
        let budget = if candidate.class == Class::Reaction { budget - budget / 5 } else { budget };
        let within_budget = sent.get(budget.saturating_sub(1)).map_or(now, |oldest| *oldest + HOUR);
        now.max(spaced).max(within_budget).max(candidate.not_before)
    };
    candidates.iter().map(|c| (earliest(c), c.class, c.id)).min().map(|(at, _, id)| (id, at))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time(10_000_000);

    fn candidate(id: i64, class: Class) -> Candidate {
        Candidate { id: WriteId(id), class, not_before: Time(0) }
    }

    #[test]
    fn agents_go_before_status_and_status_before_reactions() {
        let mut waiting =
            vec![candidate(1, Class::Reaction), candidate(2, Class::Status), candidate(3, Class::Agent)];
        for id in [3, 2, 1] {
            assert_eq!(next(&waiting, &[], &config::GitHub::default(), NOW), Some((WriteId(id), NOW)));
            waiting.pop();
        }
    }

    #[test]
    fn writes_are_a_second_apart_and_one_that_must_wait_holds_up_nothing() {
        let late = Candidate { not_before: NOW + HOUR, ..candidate(1, Class::Agent) };
        let next = next(
            &[late, candidate(2, Class::Reaction)],
            &[Time(NOW.0 - 400)],
            &config::GitHub::default(),
            NOW,
        );
        assert_eq!(next, Some((WriteId(2), Time(NOW.0 + 600))));
    }

    #[test]
    fn reactions_run_out_of_budget_first() {
        let sent = vec![Time(NOW.0 - 5000); 400];
        let at = |class| next(&[candidate(1, class)], &sent, &config::GitHub::default(), NOW).unwrap().1;
        assert_eq!((at(Class::Agent), at(Class::Reaction)), (NOW, sent[0] + HOUR));
    }
}
