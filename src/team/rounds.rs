//! The review loop on one of Braid's own pull requests.
//!
//! ```text
//! Due ──> Reviewing ──findings──> Mending ──a push──> Reviewing ...
//!             │                      │
//!             └───────> Over <───────┘
//! ```

use serde::{Deserialize, Serialize};

use crate::model::ids::{CommentId, CommitId, TurnId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rounds {
    /// How many reviews have been asked for.
    pub round: u32,
    pub stage: Stage,
    /// The head at the start of the latest round.
    pub head: CommitId,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// The first round waits for the implementer to finish its turn.
    Due,
    /// With the round's review, once it has one with findings.
    Reviewing(Option<CommentId>),
    Mending,
    /// The status comment asks for a person.
    Over(End),
    /// A person has come.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    NoFindings,
    /// With the implementer's turn that pushed nothing.
    NoPush(TurnId),
    LastRound,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkedReady {
    ByPerson,
    ByAgent,
}

/// What a read shows while neither agent has anything to do.
pub struct Lull<'a> {
    pub head: &'a CommitId,
    /// The reviews that GitHub lists.
    pub reviews: &'a [CommentId],
    pub implementers_latest_turn: TurnId,
    /// `review.rounds`.
    pub most_rounds: u32,
}

/// Whose turn it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Reviewer,
    Implementer,
}

impl Rounds {
    /// Only a person begins a loop anew. An agent could otherwise go on for ever, by way of a draft.
    pub fn after_marking(earlier: Option<Self>, marked: MarkedReady) -> Self {
        match earlier {
            Some(earlier) if marked == MarkedReady::ByAgent || earlier.is_under_way() => earlier,
            _ => Self {
                round: 0,
                stage: Stage::Due,
                head: CommitId::default(),
            },
        }
    }

    pub fn is_under_way(&self) -> bool {
        !matches!(self.stage, Stage::Over(_) | Stage::Closed)
    }

    pub fn note_findings(&mut self, review: CommentId) {
        if let Stage::Reviewing(findings) = &mut self.stage {
            *findings = Some(review);
        }
    }

    pub fn person_came(&mut self) {
        if !self.is_under_way() {
            self.stage = Stage::Closed;
        }
    }

    pub fn advance(&mut self, lull: &Lull) -> Option<Next> {
        let has_pushed = *lull.head != self.head;
        let turn = lull.implementers_latest_turn;
        self.stage = match self.stage {
            Stage::Due => return self.begin_round(lull),
            Stage::Mending if has_pushed => return self.begin_round(lull),
            // GitHub was slow to show that turn's push.
            Stage::Over(End::NoPush(judged)) if has_pushed && judged == turn => {
                return self.begin_round(lull);
            }
            Stage::Mending => Stage::Over(End::NoPush(turn)),
            Stage::Reviewing(None) => Stage::Over(End::NoFindings),
            Stage::Reviewing(Some(_)) if self.round >= lull.most_rounds => Stage::Over(End::LastRound),
            Stage::Reviewing(Some(review)) if lull.reviews.contains(&review) => {
                self.stage = Stage::Mending;
                return Some(Next::Implementer);
            }
            stage => stage,
        };
        None
    }

    /// The status comment's paragraph.
    pub fn notice(&self) -> Option<String> {
        let Stage::Over(end) = self.stage else { return None };
        let round = self.round;
        let why = match end {
            End::NoFindings => format!("Review round {round} had no findings. Agents never approve."),
            End::NoPush(_) => {
                format!("The pull request's agent answered review round {round} without a change.")
            }
            End::LastRound => {
                format!("Review round {round} was the last (`review.rounds`), and its findings are open.")
            }
        };
        Some(format!("**This needs a person now.** {why}"))
    }

    fn begin_round(&mut self, lull: &Lull) -> Option<Next> {
        if self.round >= lull.most_rounds {
            // The operator has lowered the number meanwhile.
            self.stage = Stage::Closed;
            return None;
        }
        self.round += 1;
        self.stage = Stage::Reviewing(None);
        self.head = lull.head.clone();
        Some(Next::Reviewer)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const REVIEW: CommentId = CommentId::Review(1);

    fn advance(rounds: &mut Rounds, head: &str, turn: i64, reviews: &[CommentId]) -> Option<Next> {
        rounds.advance(&Lull {
            head: &CommitId(head.into()),
            reviews,
            implementers_latest_turn: TurnId(turn),
            most_rounds: 2,
        })
    }

    #[test]
    fn each_stage_leads_where_it_should() {
        use Next::{Implementer, Reviewer};
        use Stage::{Closed, Due, Mending, Over, Reviewing};
        let (found, no_push) = (Reviewing(Some(REVIEW)), |turn| Over(End::NoPush(TurnId(turn))));
        let table = [
            (0, Due, "old", true, Reviewing(None), Some(Reviewer)),
            (1, Reviewing(None), "old", true, Over(End::NoFindings), None),
            (1, found, "old", true, Mending, Some(Implementer)),
            (1, found, "old", false, found, None),
            (2, found, "old", true, Over(End::LastRound), None),
            (1, Mending, "new", true, Reviewing(None), Some(Reviewer)),
            (1, Mending, "old", true, no_push(7), None),
            (1, no_push(7), "new", true, Reviewing(None), Some(Reviewer)),
            (1, no_push(6), "new", true, no_push(6), None),
            (1, Over(End::NoFindings), "new", true, Over(End::NoFindings), None),
            (2, Mending, "new", true, Closed, None),
        ];
        for (round, stage, head, is_listed, after, next) in table {
            let mut rounds = Rounds {
                round,
                stage,
                head: CommitId("old".into()),
            };
            let reviews: &[_] = if is_listed { &[REVIEW] } else { &[] };
            assert_eq!(
                (advance(&mut rounds, head, 7, reviews), rounds.stage),
                (next, after),
                "{stage:?}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(17),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn whatever_the_agents_do_the_loop_wakes_each_at_most_once_a_round(acts in prop::collection::vec(0..4_u8, 0..40)) {
            let mut rounds = Rounds::after_marking(None, MarkedReady::ByAgent);
            let (mut head, mut woken) = (0, Vec::new());
            for act in acts {
                match act {
                    0 => head += 1,
                    1 => rounds.note_findings(REVIEW),
                    2 => rounds = Rounds::after_marking(Some(rounds), MarkedReady::ByAgent),
                    _ => woken.extend(advance(&mut rounds, &head.to_string(), 1, &[REVIEW])),
                }
            }
            prop_assert!([Next::Reviewer, Next::Implementer, Next::Reviewer].starts_with(&woken));
        }
    }
}
