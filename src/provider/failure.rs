//! Tells failures apart by their wording, for the programs that pass on a model's error as plain text.
//!
//! Every phrase is in lower case.

use std::time::Duration;

use crate::agent_session::FailureKind;
use crate::model::time::Time;

/// How long to wait after a limit on requests or tokens a minute.
pub const RATE_LIMIT_WAIT: Duration = Duration::from_secs(60);

const CONTEXT_WINDOW: &[&str] = &[
    "context window",
    "context_window",
    "context length",
    "context_length",
    "context size",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "input token count",
    "maximum prompt length",
    "maximum allowed input length",
    "reduce the length of the messages",
    "exceeded model token limit",
    "request_too_large",
];
/// Claude Code says this of a busy server, in a sentence that would otherwise pass for a usage limit.
const RATE_LIMIT: &[&str] = &["not your usage limit"];
const USAGE_LIMIT: &[&str] = &[
    "usage limit",
    "usage_limit",
    "hit your",
    "reached your",
    "out of usage",
    "out of extra usage",
    "usage credits",
    "seat type doesn't include",
    "usage allocation",
    "allowance reached",
    "credit balance",
    "insufficient_quota",
    "exceeded your current quota",
    "monthly quota",
];
const LOGGED_OUT: &[&str] = &[
    "authentication",
    "unauthorized",
    "invalid api key",
    "no api key",
    "/login",
    "oauth refresh failed",
    "(401)",
];

pub fn classify(detail: &str) -> FailureKind {
    let detail = detail.to_lowercase();
    let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| detail.contains(phrase));
    if has_any(CONTEXT_WINDOW) {
        FailureKind::ContextWindow
    } else if has_any(RATE_LIMIT) {
        FailureKind::LimitedFor(RATE_LIMIT_WAIT)
    } else if has_any(USAGE_LIMIT) {
        usage_limit(&detail)
    } else if has_any(LOGGED_OUT) || detail.starts_with("401 ") {
        FailureKind::LoggedOut
    } else {
        FailureKind::Other
    }
}

pub fn unix_time(seconds: i64) -> Time {
    Time(seconds.saturating_mul(1000))
}

/// Pi either says "Try again in ~12 min.", or quotes the API's JSON error with its reset time.
fn usage_limit(detail: &str) -> FailureKind {
    if let Some(minutes) = number_after(detail, "try again in ~") {
        // Pi rounds to the nearest minute, and a try that comes too early is wasted.
        return FailureKind::LimitedFor(Duration::from_mins(u64::from(minutes) + 1));
    }
    let seconds = number_after(detail, "\"resets_at\":");
    FailureKind::UsageLimit {
        resets_at: seconds.map(|seconds| unix_time(seconds.into())),
    }
}

fn number_after(text: &str, prefix: &str) -> Option<u32> {
    let (_, rest) = text.split_once(prefix)?;
    let digits: String = rest
        .trim_start()
        .chars()
        .take_while(char::is_ascii_digit)
        .collect();
    digits.parse().ok()
}

#[cfg(test)]
mod tests {
    use FailureKind::{ContextWindow, LimitedFor, LoggedOut, Other};

    use super::*;

    #[test]
    fn wording_decides_the_kind() {
        let limit = |resets_at| FailureKind::UsageLimit { resets_at };
        for (detail, kind) in [
            (
                r#"429 {"type":"usage_limit_reached","resets_at": 12}"#,
                limit(Some(Time(12_000))),
            ),
            ("You have hit your ChatGPT usage limit.", limit(None)),
            (
                "You have hit your ChatGPT usage limit. Try again in ~41 min.",
                LimitedFor(Duration::from_mins(42)),
            ),
            ("You've hit your 5-hour limit · resets 11pm (UTC)", limit(None)),
            ("Your org is out of usage · contact your admin", limit(None)),
            ("Credit balance is too low", limit(None)),
            (
                "Monthly Google AI Ultra allowance reached (resets in 3d)",
                limit(None),
            ),
            ("Error: You have exceeded your monthly quota", limit(None)),
            (
                "Server is temporarily limiting requests (not your usage limit)",
                LimitedFor(RATE_LIMIT_WAIT),
            ),
            ("401 Incorrect key", LoggedOut),
            ("OAuth refresh failed for anthropic", LoggedOut),
            ("Prompt is too long", ContextWindow),
            (
                "The input token count (1200000) exceeds the maximum",
                ContextWindow,
            ),
            ("This model's maximum prompt length is 131072", ContextWindow),
            ("500 in request 84012", Other),
        ] {
            assert_eq!(classify(detail), kind, "{detail}");
        }
    }
}
