//! What a profile's model costs.

use serde::{Deserialize, Serialize};

/// In US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    pub fresh: f64,
    pub cached: f64,
    pub output: f64,
}

impl Prices {
    pub fn of(self, fresh: u64, cached: u64, output: u64) -> f64 {
        (self.fresh * fresh as f64 + self.cached * cached as f64 + self.output * output as f64) / 1e6
    }

    pub(super) fn are_valid(self) -> bool {
        [self.fresh, self.cached, self.output]
            .iter()
            .all(|price| (0.0..=1e6).contains(price))
    }
}
