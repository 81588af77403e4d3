//! Keeping the stored times in step with a clock that can be set.
//!
//! A deadline is stored as a time of day, so that it outlasts a restart. If the clock is then set back an hour, four
//! seconds to go would become an hour and four seconds. So every stored time is moved back by the same hour.

use std::time::{Duration, Instant};

use rusqlite::params;

use super::{Nudge, Result, Tx};
use crate::model::time::Time;

/// Smaller differences are the clock's ordinary corrections.
const TOLERANCE: Duration = Duration::from_secs(1);

/// The columns that hold a time by this machine's clock. Zero and null mean never.
const TIMES: &[(&str, &[&str])] = &[
    ("items", &["read_at", "swept_at"]),
    ("groups", &["quiet_from", "unassign_at", "reset_at", "changed_at"]),
    ("hints", &["arrived_at", "due_at"]),
    ("spare_reads", &["due_at", "repeat_at"]),
    ("strangers_hints", &["at"]),
    ("events", &["at"]),
    ("turns", &["started_at", "ended_at"]),
    (
        "write_intents",
        &["verified_at", "not_before", "sent_at", "changed_at"],
    ),
    ("deliveries", &["received_at"]),
    ("text_versions", &["seen_at"]),
    ("retractions", &["seen_at"]),
    ("fresh_starts", &["at"]),
    ("cleanings", &["retry_at"]),
    ("progress", &["at"]),
    ("progress_edits", &["at"]),
];

/// The latest time at which anything is recorded to have happened.
const LATEST: &str = "SELECT max(at) FROM (
    SELECT max(max(quiet_from, changed_at)) AS at FROM groups
    UNION ALL SELECT max(arrived_at) FROM hints
    UNION ALL SELECT max(at) FROM events
    UNION ALL SELECT max(coalesce(ended_at, started_at)) FROM turns
    UNION ALL SELECT max(changed_at) FROM write_intents)";

/// The time of day, beside a clock that cannot be set.
#[derive(Clone, Copy, Debug)]
pub(super) struct ClockReading {
    time: Time,
    instant: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Jump {
    Back(Duration),
    /// This is also how a machine's sleep looks.
    Forward,
}

impl ClockReading {
    pub fn now() -> Self {
        Self {
            time: Time::now(),
            instant: Instant::now(),
        }
    }

    pub fn jump_since(self, earlier: Self) -> Option<Jump> {
        let expected = earlier.time + self.instant.duration_since(earlier.instant);
        if expected > self.time + TOLERANCE {
            Some(Jump::Back(expected.since(self.time)))
        } else if self.time > expected + TOLERANCE {
            Some(Jump::Forward)
        } else {
            None
        }
    }
}

impl Tx<'_> {
    /// A record from the future shows that the clock was set back while Braid was not looking.
    pub(super) fn unseen_jump(&self) -> Result<Option<Jump>> {
        let latest: Time = self.value(LATEST, [])?.unwrap_or_default();
        let lead = latest.since(self.now);
        Ok(if lead > TOLERANCE {
            Some(Jump::Back(lead))
        } else {
            None
        })
    }

    /// Everyone with a deadline is nudged, since their alarms were set by the clock as it was.
    pub(super) fn follow_clock(&self, jump: Jump) -> Result<()> {
        if let Jump::Back(length) = jump {
            tracing::warn!(
                "the clock was set back by {} s, and the deadlines with it",
                length.as_secs()
            );
            self.move_times_back(length)?;
        }
        for group in self.busy_groups()? {
            self.nudge(Nudge::BusyGroup(group));
        }
        self.nudge(Nudge::Slots);
        self.nudge(Nudge::Producer);
        self.nudge(Nudge::Outbox);
        Ok(())
    }

    fn move_times_back(&self, length: Duration) -> Result<()> {
        let millis = i64::try_from(length.as_millis()).unwrap_or(i64::MAX);
        for (table, columns) in TIMES {
            for column in *columns {
                self.run(
                    &format!("UPDATE {table} SET {column} = {column} - ?1 WHERE {column} > ?1"),
                    [millis],
                )?;
            }
        }
        // Two more are inside JSON: the end of a back-off, and that of a usage limit.
        let earlier = |time| format!("strftime('%Y-%m-%dT%H:%M:%fZ', {time}, (-? / 1000.0) || ' seconds')");
        let (retry_at, until) = (earlier("block ->> 'retry_at'"), earlier("value ->> 'value'"));
        self.run(
            &format!(
                "UPDATE groups SET block = json_set(block, '$.retry_at', {retry_at}) WHERE json_valid(block)"
            ),
            params![millis],
        )?;
        self.run(
            &format!(
                "UPDATE settings SET value = json_set(value, '$.value', {until})
                 WHERE name LIKE 'usage limit of %' AND json_valid(value)"
            ),
            params![millis],
        )?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_is_the_difference_between_the_two_clocks() {
        let before = ClockReading {
            time: Time(10_000_000),
            instant: Instant::now(),
        };
        let hour = Duration::from_secs(3600);
        // Each row is what the time of day says after four real seconds.
        for (millis, jump) in [
            (4_000, None),
            (3_500, None),
            (4_000 - 3_600_000, Some(Jump::Back(hour))),
            (60_000, Some(Jump::Forward)),
        ] {
            let instant = before.instant + Duration::from_secs(4);
            assert_eq!(
                ClockReading {
                    time: Time(before.time.0 + millis),
                    instant
                }
                .jump_since(before),
                jump
            );
        }
    }
}
