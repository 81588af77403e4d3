//! What the end of a Codex turn means.

use std::collections::HashMap;

use super::messages::{CompletedTurn, ErrorInfo, ErrorKind, RateLimits, TurnStatus};
use crate::agent_session::{FailureKind, TurnEnd};
use crate::model::time::Time;
use crate::provider::dialect::failed;
use crate::provider::failure::{RATE_LIMIT_WAIT, unix_time};

/// All that Codex has said of the account's limits, by each limit's id.
#[derive(Default)]
pub struct Limits(HashMap<Option<String>, RateLimits>);

impl Limits {
    pub fn update(&mut self, news: RateLimits) {
        let known = self.0.entry(news.limit_id).or_default();
        known.primary = news.primary.or(known.primary);
        known.secondary = news.secondary.or(known.secondary);
    }

    /// Work can go on once the last of the spent windows has reset.
    fn resets_at(&self) -> Option<Time> {
        let windows = self
            .0
            .values()
            .flat_map(|limit| [limit.primary, limit.secondary])
            .flatten();
        let spent = windows.filter(|window| window.used_percent >= 100.0);
        spent.filter_map(|window| window.resets_at).max().map(unix_time)
    }
}

pub fn turn_end(turn: CompletedTurn, limits: &Limits) -> TurnEnd {
    match (turn.status, turn.error) {
        (TurnStatus::Completed, _) => TurnEnd::Completed,
        (TurnStatus::Interrupted, _) => TurnEnd::Interrupted,
        (TurnStatus::Failed, None) => failed(FailureKind::Other, "Codex gave no reason"),
        (TurnStatus::Failed, Some(error)) => {
            failed(failure_kind(error.codex_error_info, limits), error.message)
        }
    }
}

fn failure_kind(info: Option<ErrorInfo>, limits: &Limits) -> FailureKind {
    let kind = match info {
        Some(ErrorInfo::Kind(kind)) => kind,
        Some(ErrorInfo::Http(failures)) => {
            let is_unauthorized = failures
                .values()
                .any(|failure| failure.http_status_code == Some(401));
            return if is_unauthorized {
                FailureKind::LoggedOut
            } else {
                FailureKind::Other
            };
        }
        Some(ErrorInfo::Other(_)) | None => return FailureKind::Other,
    };
    match kind {
        ErrorKind::UsageLimitExceeded => FailureKind::UsageLimit {
            resets_at: limits.resets_at(),
        },
        ErrorKind::ApiKeySpendLimitExceeded
        | ErrorKind::ProjectSpendLimitExceeded
        | ErrorKind::OrganizationSpendLimitExceeded => FailureKind::UsageLimit { resets_at: None },
        ErrorKind::RateLimitExceeded => FailureKind::LimitedFor(RATE_LIMIT_WAIT),
        ErrorKind::ContextWindowExceeded => FailureKind::ContextWindow,
        ErrorKind::Unauthorized => FailureKind::LoggedOut,
        ErrorKind::ModelNotFound
        | ErrorKind::CyberPolicy
        | ErrorKind::BioPolicy
        | ErrorKind::MisalignmentPolicyViolation
        | ErrorKind::InferenceHookDenied => FailureKind::Refused,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn each_error_has_its_kind() {
        for (info, kind) in [
            (
                json!("projectSpendLimitExceeded"),
                FailureKind::UsageLimit { resets_at: None },
            ),
            (
                json!("rateLimitExceeded"),
                FailureKind::LimitedFor(RATE_LIMIT_WAIT),
            ),
            (json!("modelNotFound"), FailureKind::Refused),
            (json!("cyberPolicy"), FailureKind::Refused),
            (
                json!({"responseStreamDisconnected": {"httpStatusCode": 401}}),
                FailureKind::LoggedOut,
            ),
            (
                json!({"httpConnectionFailed": {"httpStatusCode": null}}),
                FailureKind::Other,
            ),
            (json!("somethingNew"), FailureKind::Other),
            (json!({"somethingNew": [1]}), FailureKind::Other),
        ] {
            assert_eq!(
                failure_kind(from_value(info.clone()).unwrap(), &Limits::default()),
                kind,
                "{info}"
            );
        }
    }

    #[test]
    fn a_reset_time_outlasts_news_of_other_windows_and_other_limits() {
        let window = |used, resets_at| json!({"usedPercent": used, "resetsAt": resets_at});
        let mut limits = Limits::default();
        for (news, resets_at) in [
            (json!({"limitId": "codex", "secondary": window(100, 9)}), Some(9)),
            (
                json!({"limitId": "codex", "primary": window(100, 5), "secondary": null}),
                Some(9),
            ),
            (json!({"limitId": "other", "secondary": window(3, 20)}), Some(9)),
            (json!({"limitId": "codex", "secondary": window(0, 30)}), Some(5)),
            (json!({"limitId": "codex", "primary": window(0, 30)}), None),
        ] {
            limits.update(from_value(news).unwrap());
            assert_eq!(limits.resets_at(), resets_at.map(unix_time));
        }
    }
}
