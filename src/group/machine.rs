//! The group's transitions.

use std::time::Duration;

use super::{Blocker, Cause, Fence, Group, GroupState, Note, Phase, TurnState};
use crate::agent_session::{FailureKind, TurnEnd, TurnFailure};
use crate::events::{Change, EventKind, IgnoreReason, Timing};
use crate::model::ids::{Generation, ItemKind, ItemNumber};
use crate::model::snapshot::State;
use crate::model::time::{Time, back_off};
use crate::queue::Urgency;

/// A request gets this many turns in a row before the group is blocked.
const TRIES: u32 = 3;
/// The wait on a usage limit whose provider gave no reset time, in multiples of the first back-off.
const LONG_WAIT: u32 = 450;
/// The same for a reset time that has already passed, as it may have by a clock that differs from the provider's.
const SHORT_WAIT: u32 = 30;

/// The time, and the waits that are measured from it.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub now: Time,
    pub quiet: Duration,
    pub retry: Duration,
}

/// What becomes of one event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decision {
    pub outcome: EventOutcome,
    pub reset: Option<Reset>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EventOutcome {
    Queued(Urgency),
    /// It needs no turn, for this reason.
    Done(&'static str),
    Ignored(IgnoreReason),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reset {
    /// The running turn goes on, and the next gets a new session.
    NextSession,
    /// The running turn ends too, and may write no more.
    RunningTurn(Fence),
}

/// What the end of a turn means for its events, its session and its provider.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ending {
    pub state: TurnState,
    pub provider_limited_until: Option<Time>,
}

impl Group {
    pub fn dormant(item: ItemNumber, kind: ItemKind) -> Self {
        Self {
            item,
            kind,
            item_state: State::Open,
            generation: Generation(0),
            phase: Phase::Dormant,
            granted: false,
            stopped: false,
            paused: false,
            block: None,
            brake: None,
            failures: 0,
            automatic_turns: 0,
            quiet_from: Time::default(),
            unassign_at: None,
            reset_at: None,
            note: None,
            warnings: Vec::new(),
        }
    }

    /// `held`: the session holds what the change concerns. `item_state` is already the one that was read with it.
    pub fn receive(&mut self, change: &Change, held: bool, at: Moment) -> Decision {
        let outcome = |outcome| Decision { outcome, reset: None };
        let resetting = |outcome, reset| Decision {
            outcome,
            reset: Some(reset),
        };
        if change.subject.is_some() {
            self.automatic_turns = 0;
        }
        match change.kind {
            EventKind::Noop => {
                self.note = self.explain(change.ignore_reason).or(self.note.take());
                outcome(
                    change
                        .ignore_reason
                        .map_or(EventOutcome::Done("it changes nothing"), EventOutcome::Ignored),
                )
            }
            EventKind::OriginEcho => {
                // The agent's own reopening can come back after its last turn has ended.
                if (self.phase, self.item_state) == (Phase::Sleeping, State::Open) {
                    self.phase = Phase::Active;
                }
                outcome(EventOutcome::Done("it is the agent's own doing"))
            }
            EventKind::Assign | EventKind::Mention { stop: false } => outcome(self.activate(change.kind)),
            EventKind::Lifecycle { grants_turn } => outcome(self.follow_state(grants_turn, at)),
            EventKind::Invalidate(Timing::Now) if held && self.phase != Phase::Active => resetting(
                EventOutcome::Done("the agent's unsent writes are dropped"),
                Reset::RunningTurn(Fence::Invalidated),
            ),
            _ if self.phase != Phase::Active => {
                outcome(EventOutcome::Done("no agent is active on this item"))
            }
            EventKind::Mention { stop: true } => {
                self.stopped = true;
                resetting(
                    EventOutcome::Queued(Urgency::Passive),
                    Reset::RunningTurn(Fence::Stopped),
                )
            }
            EventKind::Unassign => {
                self.unassign_at = Some(at.now + at.quiet);
                outcome(EventOutcome::Done("the agent sleeps after the quiet window"))
            }
            EventKind::Wake { .. } if self.item_state != State::Open => {
                outcome(EventOutcome::Queued(Urgency::Passive))
            }
            EventKind::Wake { automatic } => {
                self.quiet_from = at.now;
                outcome(EventOutcome::Queued(if automatic {
                    Urgency::Automatic
                } else {
                    Urgency::Batched
                }))
            }
            EventKind::Invalidate(Timing::Debounced) if self.item_state == State::Open => {
                self.quiet_from = at.now;
                self.reset_at = held.then_some(at.now + at.quiet).or(self.reset_at);
                Decision {
                    outcome: EventOutcome::Queued(Urgency::Batched),
                    reset: held.then_some(Reset::NextSession),
                }
            }
            EventKind::Invalidate(timing) => {
                // The person may still be editing, so a continuation that is waiting waits on.
                if timing == Timing::Now {
                    self.quiet_from = at.now;
                }
                match (held, timing) {
                    (false, _) => outcome(EventOutcome::Done("no session holds it")),
                    (true, Timing::Now) => resetting(
                        EventOutcome::Queued(Urgency::Passive),
                        Reset::RunningTurn(Fence::Invalidated),
                    ),
                    (true, _) => resetting(
                        EventOutcome::Done("the next turn gets a new session"),
                        Reset::NextSession,
                    ),
                }
            }
        }
    }

    /// Acts on the deadlines that have passed.
    pub fn expire(&mut self, now: Time) -> Option<Fence> {
        let reset = self.reset_at.take_if(|at| *at <= now).map(|_| Fence::Invalidated);
        if self.unassign_at.take_if(|at| *at <= now).is_some() {
            self.rest(Phase::Unassigned);
            return Some(Fence::Unassigned);
        }
        reset
    }

    pub fn begin_turn(&mut self, automatic: bool) {
        self.automatic_turns += u32::from(automatic);
        (self.block, self.brake, self.reset_at) = (None, None, None);
    }

    /// `silent`: the turn served a mention and published nothing.
    pub fn end_turn(&mut self, end: &TurnEnd, fence: Option<Fence>, silent: bool, at: Moment) -> Ending {
        (self.granted, self.reset_at) = (false, None);
        let mut provider_limited_until = None;
        let state = match (fence, end) {
            (Some(Fence::Stalled), _) => self.halt(Cause::Stalled, TurnState::Failed),
            (Some(Fence::Overran), _) => self.halt(Cause::Overran, TurnState::Failed),
            (None, TurnEnd::Completed) => {
                self.failures = 0;
                self.note.take_if(|note| !matches!(note, Note::WriteFailed(_)));
                self.note = self.note.take().or(silent.then_some(Note::NothingPublished));
                TurnState::Completed
            }
            (Some(_), _) => TurnState::Interrupted,
            (
                None,
                TurnEnd::Failed(TurnFailure {
                    kind: FailureKind::UsageLimit { resets_at },
                    ..
                }),
            ) => {
                provider_limited_until = Some(match *resets_at {
                    Some(reset) if reset > at.now => reset,
                    Some(_) => at.now + at.retry * SHORT_WAIT,
                    None => at.now + at.retry * LONG_WAIT,
                });
                TurnState::Failed
            }
            (
                None,
                TurnEnd::Failed(TurnFailure {
                    kind: FailureKind::LimitedFor(wait),
                    ..
                }),
            ) => {
                provider_limited_until = Some(at.now + *wait);
                TurnState::Failed
            }
            (
                None,
                TurnEnd::Failed(TurnFailure {
                    kind: FailureKind::Refused,
                    detail,
                }),
            ) => {
                // The same request would be refused again, so only a person starts the next try.
                self.block = Some(Blocker {
                    cause: Cause::Refused,
                    detail: Some(detail.clone()),
                    retry_at: None,
                });
                TurnState::Failed
            }
            (None, TurnEnd::Failed(TurnFailure { kind, detail })) => {
                let cause = match kind {
                    FailureKind::LoggedOut => Cause::AgentLoggedOut,
                    FailureKind::ContextWindow => Cause::ModelWindow,
                    _ => Cause::AgentFailing,
                };
                self.fail(cause, Some(detail.clone()), at);
                TurnState::Failed
            }
            (None, TurnEnd::Interrupted) => {
                self.fail(
                    Cause::AgentFailing,
                    Some("the agent interrupted its own turn".into()),
                    at,
                );
                TurnState::Interrupted
            }
            (None, TurnEnd::Unknown { collateral }) => {
                self.note = Some(Note::TurnLost);
                self.failures += u32::from(!collateral);
                if self.failures >= TRIES {
                    self.halt(Cause::AgentVanishing, TurnState::Unknown)
                } else {
                    TurnState::Unknown
                }
            }
        };
        Ending {
            state,
            provider_limited_until,
        }
    }

    /// An attempt came to nothing. The request waits, and is tried again by itself.
    pub fn fail(&mut self, cause: Cause, detail: Option<String>, at: Moment) {
        self.granted = false;
        self.failures += 1;
        let costs_a_turn = matches!(
            cause,
            Cause::AgentFailing | Cause::AgentLoggedOut | Cause::ModelWindow
        );
        let wait = match self.failures {
            TRIES.. if costs_a_turn || cause == Cause::Crashing => at.retry * LONG_WAIT,
            failures => back_off(at.retry, failures),
        };
        self.block = Some(Blocker {
            cause,
            detail,
            retry_at: Some(at.now + wait),
        });
    }

    /// Something stored about it has been reset, so a person should look before it goes on.
    pub fn found_damaged(&mut self, detail: String) {
        if self.phase == Phase::Active {
            self.granted = false;
            self.block = Some(Blocker {
                cause: Cause::Damaged,
                detail: Some(detail),
                retry_at: None,
            });
        }
    }

    /// Holds requests back while Braid could not answer them, and lets them go once it can.
    pub fn follow_lock(&mut self, is_locked_out: bool) -> Option<Fence> {
        if !is_locked_out {
            self.block.take_if(|block| block.cause == Cause::Locked);
            return None;
        }
        if self.phase == Phase::Active && !self.is_halted() {
            self.granted = false;
            self.block = Some(Blocker {
                cause: Cause::Locked,
                detail: None,
                retry_at: None,
            });
        }
        Some(Fence::Locked)
    }

    pub fn awaits_unlock(&self) -> bool {
        self.block
            .as_ref()
            .is_some_and(|block| block.cause == Cause::Locked)
    }

    /// Whether it has a block that time alone will not lift.
    pub fn is_halted(&self) -> bool {
        self.block.as_ref().is_some_and(|block| block.retry_at.is_none())
    }

    /// Lifts the operator's pause, and lets a waiting request be tried at once.
    pub fn resume(&mut self) {
        (self.paused, self.block, self.failures, self.automatic_turns) = (false, None, 0, 0);
    }

    /// Whether a person has said that no turn may start.
    pub fn is_stopped_or_paused(&self) -> bool {
        self.stopped || self.paused
    }

    /// A failure that may be a passing one is not worth a comment until it repeats.
    pub fn is_blocked(&self) -> bool {
        self.block.as_ref().is_some_and(|block| match block.cause {
            Cause::AgentFailing | Cause::Crashing => self.failures >= TRIES,
            Cause::Unreadable(_) | Cause::Worktree(_) => self.failures >= 2,
            _ => true,
        })
    }

    /// The turn that just ended never read a mention, which is as good as one that comes after it.
    pub fn asked_again(&mut self) {
        self.block.take_if(|block| {
            matches!(
                block.cause,
                Cause::Stalled | Cause::Overran | Cause::AgentVanishing
            )
        });
    }

    /// Brings the slot and the phase in line with what there is to do. It follows every other transition.
    pub fn reconcile(&mut self, has_live_turn: bool, is_wanted: bool) {
        // What is closed cannot be mentioned, so it would wait for ever.
        let stranded = self.item_state != State::Open && (self.is_halted() || self.stopped);
        if has_live_turn {
            self.granted = true;
        } else if !is_wanted || stranded {
            self.settle();
        } else if self.is_stopped_or_paused() {
            (self.granted, self.brake) = (false, None);
        }
    }

    fn settle(&mut self) {
        (self.granted, self.brake) = (false, None);
        match (self.phase, self.item_state) {
            (Phase::Active, State::Closed) => self.rest(Phase::Sleeping),
            (Phase::Active | Phase::Sleeping | Phase::Unassigned, State::Merged) => self.rest(Phase::Retired),
            _ => {
                // With nothing waiting, a block is still a problem only if it may hide a request.
                let may_hide_a_request =
                    |block: &Blocker| matches!(block.cause, Cause::Unreadable(_) | Cause::Damaged);
                if self.block.take_if(|block| !may_hide_a_request(block)).is_some() {
                    self.failures = 0;
                }
            }
        }
    }

    pub fn rest(&mut self, phase: Phase) {
        *self = Self {
            phase,
            generation: self.generation,
            item_state: self.item_state,
            granted: self.granted,
            stopped: self.stopped,
            paused: self.paused,
            note: self
                .note
                .take_if(|note| phase == Phase::Sleeping && *note == Note::MentionWhileClosed),
            ..Self::dormant(self.item, self.kind)
        };
    }

    /// `turn` is the live turn's fence, if there is a live turn.
    pub fn state(&self, turn: Option<Option<Fence>>, waiting: bool) -> GroupState {
        match (turn, self.phase) {
            (Some(None), _) if self.reset_at.is_none() => GroupState::Running,
            (Some(_), _) => GroupState::ResetPending,
            (None, Phase::Dormant) => GroupState::Dormant,
            (None, Phase::Sleeping | Phase::Unassigned) => GroupState::Sleeping,
            (None, Phase::Retired) => GroupState::Retired,
            _ if self.is_stopped_or_paused() => GroupState::Paused,
            _ if self.granted => GroupState::Materializing,
            _ if self.is_blocked() => GroupState::Blocked,
            _ if self.brake.is_some() => GroupState::Paused,
            _ if waiting => GroupState::Debouncing,
            _ => GroupState::Idle,
        }
    }

    fn activate(&mut self, kind: EventKind) -> EventOutcome {
        if self.item_state != State::Open {
            if kind != EventKind::Assign {
                self.note = Some(Note::MentionWhileClosed);
            }
            return EventOutcome::Done("the item is closed");
        }
        if matches!(self.phase, Phase::Dormant | Phase::Unassigned | Phase::Retired) {
            self.generation.0 += 1;
        }
        (self.phase, self.stopped) = (Phase::Active, false);
        (self.block, self.failures, self.unassign_at, self.note) = (None, 0, None, None);
        EventOutcome::Queued(Urgency::Urgent)
    }

    fn follow_state(&mut self, grants_turn: bool, at: Moment) -> EventOutcome {
        // Unless a turn or a reopening follows, a mention that was read together with the close is owed an explanation.
        let follows = self.item_state == State::Open || (grants_turn && self.phase == Phase::Active);
        self.note
            .take_if(|note| follows && *note == Note::MentionWhileClosed);
        match (self.phase, self.item_state) {
            (Phase::Active | Phase::Sleeping, State::Open) => self.phase = Phase::Active,
            (Phase::Active, _) => {}
            _ => return EventOutcome::Done("no agent is active on this item"),
        }
        match (grants_turn, self.item_state) {
            (false, _) => EventOutcome::Ignored(IgnoreReason::Outsider),
            (true, State::Open) => {
                self.quiet_from = at.now;
                EventOutcome::Queued(Urgency::Batched)
            }
            (true, _) => EventOutcome::Queued(Urgency::Urgent),
        }
    }

    fn explain(&self, ignore_reason: Option<IgnoreReason>) -> Option<Note> {
        match ignore_reason? {
            // On an active item a writer's comment wakes the agent anyway.
            IgnoreReason::MayNotMention if self.phase != Phase::Active => Some(Note::MayNotMention),
            IgnoreReason::ResolvedThread => Some(Note::MentionInResolvedThread),
            _ => None,
        }
    }

    /// Trying again unasked would be costly and would likely end the same way.
    fn halt(&mut self, cause: Cause, state: TurnState) -> TurnState {
        self.block = Some(Blocker {
            cause,
            detail: None,
            retry_at: None,
        });
        state
    }
}
