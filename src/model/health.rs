//! How Braid's connections to GitHub stand. These shapes are part of the JSON of `braid status`.

use serde::{Deserialize, Serialize};

use super::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    /// `None` before the first request, and on a host without rate limits.
    pub rest: Option<Quota>,
    pub graphql: Option<Quota>,
    pub paused_until: Option<Time>,
    pub problem: Option<String>,
}

/// The hourly allowance, as GitHub last reported it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quota {
    pub remaining: u32,
    pub limit: u32,
    /// By the local clock.
    pub reset: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum TunnelStatus {
    #[default]
    Off,
    Starting,
    Up {
        url: String,
    },
    Down {
        reason: String,
        retry_at: Time,
    },
}
