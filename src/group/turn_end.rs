//! What the end of a turn does to its group.

use super::machine::{LONG_WAIT, TRIES};
use super::{Blocker, Cause, Fence, Group, Moment, Note, TurnState};
use crate::agent_session::{FailureKind, TurnEnd, TurnFailure};
use crate::model::time::Time;

/// The wait on a usage limit whose reset time has passed, as it may have by a clock that differs from the
/// provider's. In multiples of the first back-off.
const SHORT_WAIT: u32 = 30;

/// Whether the people who asked the turn something have heard from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It served a mention, and published nothing.
    Owed,
    NotOwed,
}

/// What the end of a turn means for its events, its session and its provider.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ending {
    pub state: TurnState,
    pub provider_limited_until: Option<Time>,
}

impl Group {
    pub fn end_turn(&mut self, end: &TurnEnd, fence: Option<Fence>, answer: Answer, at: Moment) -> Ending {
        self.granted = false;
        self.reset_at = None;
        let mut provider_limited_until = None;
        let state = match (fence, end) {
            (Some(Fence::Stalled), _) => {
                self.halt(Cause::Stalled, None);
                TurnState::Failed
            }
            (Some(Fence::Overran), _) => {
                self.halt(Cause::Overran, None);
                TurnState::Failed
            }
            (Some(_), _) => TurnState::Interrupted,
            (None, TurnEnd::Completed) => {
                self.complete(answer);
                TurnState::Completed
            }
            (None, TurnEnd::Failed(failure)) => {
                provider_limited_until = self.take_failure(failure, at);
                TurnState::Failed
            }
            (None, TurnEnd::Interrupted) => {
                let detail = "the agent interrupted its own turn".to_owned();
                self.fail(Cause::AgentFailing, Some(detail), at);
                TurnState::Interrupted
            }
            (None, TurnEnd::Unknown { collateral }) => {
                self.note = Some(Note::TurnLost);
                self.failures += u32::from(!collateral);
                if self.failures >= TRIES {
                    self.halt(Cause::AgentVanishing, None);
                }
                TurnState::Unknown
            }
        };
        Ending {
            state,
            provider_limited_until,
        }
    }

    fn complete(&mut self, answer: Answer) {
        self.failures = 0;
        let is_still_news = matches!(
            self.note,
            Some(Note::WriteFailed(_) | Note::OtherInstance | Note::WorktreeLost)
        );
        if !is_still_news {
            self.note = match answer {
                Answer::Owed => Some(Note::NothingPublished),
                Answer::NotOwed => None,
            };
        }
    }

    /// Returns when the provider's usage limit ends, if that was the failure. Such a limit is no fault of the group's.
    fn take_failure(&mut self, failure: &TurnFailure, at: Moment) -> Option<Time> {
        let detail = Some(failure.detail.clone());
        match failure.kind {
            FailureKind::UsageLimit { resets_at } => {
                return Some(match resets_at {
                    Some(reset) if reset > at.now => reset,
                    Some(_) => at.now + at.retry * SHORT_WAIT,
                    None => at.now + at.retry * LONG_WAIT,
                });
            }
            FailureKind::LimitedFor(wait) => return Some(at.now + wait),
            FailureKind::Refused => self.halt(Cause::Refused, detail),
            FailureKind::LoggedOut => self.fail(Cause::AgentLoggedOut, detail, at),
            FailureKind::ContextWindow => self.fail(Cause::ModelWindow, detail, at),
            FailureKind::OutOfMemory => self.fail(Cause::OutOfMemory, detail, at),
            FailureKind::Other => self.fail(Cause::AgentFailing, detail, at),
        }
        None
    }

    /// Trying again unasked would be costly and would likely end the same way, so only a person starts the next try.
    fn halt(&mut self, cause: Cause, detail: Option<String>) {
        self.block = Some(Blocker {
            cause,
            detail,
            retry_at: None,
        });
    }
}
