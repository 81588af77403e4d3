//! The time of day, in which deadlines are stored, and a stopwatch for limits on how long something takes.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(24 * 3600);
/// How far GitHub's clock and this machine's may differ.
pub const CLOCK_SKEW: Duration = HOUR;

/// Milliseconds since the Unix epoch. It serialises as RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Timestamp", into = "Timestamp")]
pub struct Time(pub i64);

impl Time {
    /// Later than anything that happens.
    pub const LATEST: Self = Self(i64::MAX);

    pub fn now() -> Self {
        Timestamp::now().into()
    }

    /// How long after `earlier` this is; zero if it is not after.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    /// Rounded down to the second, which is how GitHub dates things.
    pub fn whole_seconds(self) -> Self {
        Self(self.0 - self.0.rem_euclid(1000))
    }
}

/// Counts only the time during which the process runs.
///
/// The system's monotonic clock runs on while a process is suspended or its virtual machine is paused. So the owner
/// says how soon it will look again, and whatever passes beyond that is taken for a suspension.
#[derive(Debug)]
pub struct Stopwatch {
    counted: Duration,
    read_at: Instant,
    longest_gap: Duration,
}

impl Stopwatch {
    pub fn start(longest_gap: Duration) -> Self {
        Self {
            counted: Duration::ZERO,
            read_at: Instant::now(),
            longest_gap,
        }
    }

    pub fn read(&mut self) -> Duration {
        let now = Instant::now();
        self.counted += now.duration_since(self.read_at).min(self.longest_gap);
        self.read_at = now;
        self.counted
    }

    /// From now on, at most this much counts between two readings.
    pub fn expect_gap(&mut self, longest_gap: Duration) {
        self.longest_gap = longest_gap;
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration)))
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

impl From<Time> for Timestamp {
    fn from(time: Time) -> Self {
        Self::from_millisecond(time.0).unwrap_or(if time.0 < 0 { Self::MIN } else { Self::MAX })
    }
}

/// RFC 3339, to the second.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Timestamp::from(self.whole_seconds()).fmt(f)
    }
}

/// The wait after the `failures`th failure in a row: `first`, doubling up to 150 times that.
pub fn back_off(first: Duration, failures: u32) -> Duration {
    first * 2u32.saturating_pow(failures.saturating_sub(1)).min(150)
}
