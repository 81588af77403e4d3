//! How the configuration writes a length of time.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A length of time, written as a number of seconds that may be fractional.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Seconds(pub Duration);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        const TEN_YEARS: f64 = 315_360_000.0;
        if (0.0..=TEN_YEARS).contains(&seconds) {
            Ok(Self(Duration::from_secs_f64(seconds)))
        } else {
            Err("expected a number of seconds from 0 to 315360000")
        }
    }
}

/// Whole seconds are written as people write them, without a fraction.
impl Serialize for Seconds {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.subsec_nanos() {
            0 => serializer.serialize_u64(self.0.as_secs()),
            _ => serializer.serialize_f64(self.0.as_secs_f64()),
        }
    }
}
