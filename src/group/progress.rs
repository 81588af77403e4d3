//! What the status comment says of a long turn or a long wait, and when. It never holds the agent's words.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::GroupState;
use crate::model::ids::TurnId;
use crate::model::time::Time;
use crate::model::words::{compact, counted, span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Situation {
    Working {
        turn: TurnId,
        since: Time,
        commands: u32,
        tokens: u64,
    },
    /// `place` counts from 1, among the repository's requests that lack only a slot.
    InLine { place: usize, since: Time },
    /// It is told only to someone who asks.
    AtRest {
        state: GroupState,
        turns: u32,
        tokens: u64,
    },
}

/// What a paragraph is about. It is removed once the item's situation has another topic.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    Turn(TurnId),
    Line,
    Rest,
}

/// The paragraph that the status comment has.
#[derive(Clone, Debug, PartialEq)]
pub struct Shown {
    pub topic: Topic,
    pub text: String,
    pub at: Time,
}

impl Situation {
    pub fn topic(self) -> Topic {
        match self {
            Self::Working { turn, .. } => Topic::Turn(turn),
            Self::InLine { .. } => Topic::Line,
            Self::AtRest { .. } => Topic::Rest,
        }
    }

    /// When it is next worth an edit that nobody has asked for. `delay` is `github.progress_seconds`.
    pub fn due(self, shown: Option<&Shown>, delay: Duration) -> Option<Time> {
        match (self, shown) {
            (Self::AtRest { .. }, _) => None,
            (Self::InLine { .. }, Some(shown)) if shown.text == self.paragraph(shown.at) => None,
            (_, Some(shown)) => Some(shown.at + delay * 2),
            (Self::Working { since, .. }, None) => Some(since + delay),
            (Self::InLine { since, .. }, None) => Some(since + delay / 4),
        }
    }

    pub fn paragraph(self, now: Time) -> String {
        match self {
            Self::Working {
                since,
                commands,
                tokens,
                ..
            } => {
                let (length, commands) = (span(now.since(since)), counted(commands, "command"));
                // Some programs count their tokens only when the turn ends.
                let tokens = if tokens == 0 {
                    String::new()
                } else {
                    format!(" and {} tokens", compact(tokens))
                };
                format!("**Working** for {length}, with {commands}{tokens} so far.")
            }
            Self::InLine { place, .. } => {
                format!("**Waiting** for a free agent. This is number {place} in this repository's line.")
            }
            Self::AtRest {
                state: GroupState::Dormant,
                ..
            } => format!("At {now}, no agent had been given this."),
            Self::AtRest { state, turns, tokens } => format!(
                "At {now}, the agent was **{}**, after {} and {} tokens.",
                state.in_words(),
                counted(turns, "turn"),
                compact(tokens)
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_is_due_only_after_a_wait_and_only_with_something_new_to_say() {
        let at = |seconds: i64| Time(seconds * 1000);
        let working = Situation::Working {
            turn: TurnId(1),
            since: at(0),
            commands: 1,
            tokens: 0,
        };
        let in_line = |place| Situation::InLine { place, since: at(0) };
        let at_rest = Situation::AtRest {
            state: GroupState::Idle,
            turns: 1,
            tokens: 5,
        };
        for (situation, told, due) in [
            (working, None, Some(120)),
            (working, Some(working), Some(370)),
            (in_line(2), None, Some(30)),
            (in_line(2), Some(in_line(2)), None),
            (in_line(1), Some(in_line(2)), Some(370)),
            (at_rest, None, None),
        ] {
            let shown = told.map(|told| Shown {
                topic: told.topic(),
                text: told.paragraph(at(130)),
                at: at(130),
            });
            assert_eq!(
                situation.due(shown.as_ref(), Duration::from_secs(120)),
                due.map(at),
                "{situation:?} after {told:?}"
            );
        }
    }
}
