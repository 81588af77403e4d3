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

impl Health {
    /// The tightest budgets of several repositories. A problem counts only if every one of them has one.
    pub fn of_all(each: Vec<Self>) -> Self {
        let tightest = |quota: fn(&Self) -> Option<Quota>| {
            each.iter().filter_map(quota).min_by_key(|quota| quota.remaining)
        };
        let problems: Option<Vec<_>> = each.iter().map(|health| health.problem.clone()).collect();
        Self {
            rest: tightest(|health| health.rest),
            graphql: tightest(|health| health.graphql),
            paused_until: each.iter().filter_map(|health| health.paused_until).max(),
            problem: problems.and_then(|problems| problems.into_iter().next()),
        }
    }
}
