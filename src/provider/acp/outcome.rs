//! What the response to an ACP prompt means.

use serde::Deserialize;

use super::messages::{AUTH_REQUIRED, ClaudeError, PlanLimit, PlanStatus, StopReason};
use crate::agent_session::{FailureKind, TurnEnd};
use crate::model::time::Time;
use crate::provider::dialect::failed;
use crate::provider::failure::{RATE_LIMIT_WAIT, classify, unix_time};
use crate::provider::rpc;

/// Gemini CLI uses the HTTP status as the error's code, once its own retries are spent.
const TOO_MANY_REQUESTS: i64 = 429;

/// What the agent did in a turn, as far as that explains its end.
#[derive(Default)]
pub struct Evidence {
    /// The model has said something or called a tool.
    pub has_output: bool,
    /// Claude Code's latest word on the plan's limit.
    pub plan_limit: Option<PlanLimit>,
}

impl Evidence {
    fn limit_resets_at(&self) -> Option<Time> {
        let limit = self.plan_limit.as_ref()?;
        let stops_requests = limit.status == PlanStatus::Rejected && !limit.is_using_overage;
        if stops_requests {
            limit.resets_at.map(unix_time)
        } else {
            None
        }
    }
}

pub fn after_stop(reason: StopReason, last_message: &str, evidence: &Evidence) -> TurnEnd {
    match reason {
        StopReason::EndTurn => TurnEnd::Completed,
        StopReason::Cancelled => TurnEnd::Interrupted,
        // With output, it may only have been an answer that ran too long.
        StopReason::MaxTokens if evidence.has_output => {
            failed(FailureKind::Other, "the model ran out of tokens")
        }
        StopReason::MaxTokens => failed(FailureKind::ContextWindow, "the prompt left the model no tokens"),
        // Copilot reports its API's errors, a spent quota among them, as a message and then a refusal.
        StopReason::Refusal if last_message.trim_start().starts_with("Error:") => {
            failed(classify(last_message), last_message)
        }
        StopReason::Refusal => failed(FailureKind::Refused, "the model refused to go on"),
        StopReason::Other(reason) => failed(
            FailureKind::Other,
            format!("the agent stopped with the reason {reason:?}"),
        ),
    }
}

pub fn after_error(error: &rpc::Error, evidence: &Evidence) -> TurnEnd {
    let kind = match failure_kind(error, evidence) {
        FailureKind::UsageLimit { resets_at: None } => FailureKind::UsageLimit {
            resets_at: evidence.limit_resets_at(),
        },
        kind => kind,
    };
    failed(kind, error.detail())
}

fn failure_kind(error: &rpc::Error, evidence: &Evidence) -> FailureKind {
    let usage_limit = FailureKind::UsageLimit { resets_at: None };
    if error.code == AUTH_REQUIRED {
        return FailureKind::LoggedOut;
    }
    let by_wording = classify(&error.detail());
    if by_wording != FailureKind::Other {
        return by_wording;
    }
    match ClaudeError::deserialize(&error.data) {
        Ok(ClaudeError::BillingError) => usage_limit,
        Ok(ClaudeError::RateLimit) if evidence.limit_resets_at().is_some() => usage_limit,
        Ok(ClaudeError::RateLimit) => FailureKind::LimitedFor(RATE_LIMIT_WAIT),
        Ok(
            ClaudeError::AuthenticationFailed
            | ClaudeError::OauthOrgNotAllowed
            | ClaudeError::CloudCredentialError,
        ) => FailureKind::LoggedOut,
        Ok(ClaudeError::ModelNotFound) => FailureKind::Refused,
        Err(_) if error.code == TOO_MANY_REQUESTS => usage_limit,
        Err(_) => FailureKind::Other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_spent_plan_dates_a_limit_and_never_makes_one() {
        let limit = |resets_at| FailureKind::UsageLimit { resets_at };
        let spent = json!({"status": "rejected", "resetsAt": 9});
        let on_extra_usage = json!({"status": "rejected", "resetsAt": 9, "isUsingOverage": true});
        for (error_kind, plan, expected) in [
            ("rate_limit", &spent, limit(Some(Time(9000)))),
            (
                "rate_limit",
                &on_extra_usage,
                FailureKind::LimitedFor(RATE_LIMIT_WAIT),
            ),
            ("billing_error", &on_extra_usage, limit(None)),
            ("invalid_request", &spent, FailureKind::Other),
            ("invalid_request", &on_extra_usage, FailureKind::Other),
            ("model_not_found", &json!(null), FailureKind::Refused),
            ("oauth_org_not_allowed", &json!(null), FailureKind::LoggedOut),
        ] {
            let error = rpc::Error {
                code: -32603,
                message: "No".into(),
                data: json!({"errorKind": error_kind}),
            };
            let evidence = Evidence {
                has_output: false,
                plan_limit: from_value(plan.clone()).unwrap(),
            };
            assert_eq!(
                after_error(&error, &evidence),
                failed(expected, error.detail()),
                "{plan}"
            );
        }
    }
}
