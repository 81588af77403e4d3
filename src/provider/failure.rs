//! Tells failures apart by their wording, for the programs that pass on a model's error as plain text.

use crate::agent_session::FailureKind;
use crate::time::Time;

const LOGGED_OUT: &[&str] = &["authentication", "unauthorized", "invalid api key", "no api key", "/login"];
const USAGE_LIMIT: &[&str] = &["usage limit", "usage_limit", "hit your limit", "insufficient_quota"];
const CONTEXT_WINDOW: &[&str] = &["context window", "context length", "context_length", "prompt is too long"];

/// `resets_at` is what the program has said elsewhere about a spent limit.
pub fn classify(detail: &str, resets_at: Option<Time>) -> FailureKind {
    let detail = detail.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| detail.contains(phrase));
    if says(CONTEXT_WINDOW) {
        FailureKind::ContextWindow
    } else if says(USAGE_LIMIT) || resets_at.is_some() {
        FailureKind::UsageLimit { resets_at: resets_at.or_else(|| quoted_reset(&detail)) }
    } else if says(LOGGED_OUT) || detail.starts_with("401 ") || detail.contains("(401)") {
        FailureKind::LoggedOut
    } else {
        FailureKind::Other
    }
}

pub fn unix_time(seconds: i64) -> Time {
    Time(seconds.saturating_mul(1000))
}

/// The text may quote the API's JSON error.
fn quoted_reset(detail: &str) -> Option<Time> {
    let rest = detail.split_once("\"resets_at\":")?.1.trim_start();
    rest.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok().map(unix_time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wording_decides_the_kind() {
        let limit = |resets_at| FailureKind::UsageLimit { resets_at };
        for (detail, kind) in [
            (r#"429 {"type":"usage_limit_reached","resets_at": 12}"#, limit(Some(Time(12_000)))),
            ("You have hit your ChatGPT usage limit.", limit(None)),
            ("401 Incorrect key", FailureKind::LoggedOut),
            ("Prompt is too long", FailureKind::ContextWindow),
            ("500 in request 84012", FailureKind::Other),
        ] {
            assert_eq!(classify(detail, None), kind, "{detail}");
        }
    }
}
