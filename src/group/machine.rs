//! The group's transitions.

use std::time::Duration;

use super::step::LiveTurn;
use super::{Blocker, Cause, Fence, Group, GroupState, Note, Phase, Warning};
use crate::config::{Config, Profile};
use crate::context::blocks::{Fit, Size};
use crate::events::{Change, EventKind, IgnoreReason, Timing};
use crate::model::ids::{Generation, GroupId, ItemKind};
use crate::model::snapshot::State;
use crate::model::time::{Time, back_off};
use crate::queue::{Batch, Urgency, Verdict};

/// A request gets this many turns in a row before the group is blocked.
pub(super) const TRIES: u32 = 3;
/// The wait for something that will not mend soon, in multiples of the first back-off.
pub(super) const LONG_WAIT: u32 = 450;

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

impl Group {
    pub fn dormant(id: GroupId, kind: ItemKind) -> Self {
        Self {
            id,
            profile: None,
            fallback: None,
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
                match change.ignore_reason {
                    // After a restore from a backup, Braid's own later comments look like another instance's. The
                    // session that wrote them may hold text of which Braid has no record, so it is replaced.
                    Some(reason @ IgnoreReason::OtherInstance) => {
                        resetting(EventOutcome::Ignored(reason), Reset::NextSession)
                    }
                    Some(reason) => outcome(EventOutcome::Ignored(reason)),
                    None => outcome(EventOutcome::Done("it changes nothing")),
                }
            }
            EventKind::OriginEcho => {
                // The agent's own reopening can come back after its last turn has ended.
                if (self.phase, self.item_state) == (Phase::Sleeping, State::Open) {
                    self.phase = Phase::Active;
                }
                outcome(EventOutcome::Done("it is the agent's own doing"))
            }
            EventKind::Assign | EventKind::Mention { stop: false } => outcome(self.activate(change.kind)),
            EventKind::Forget => outcome(EventOutcome::Done(
                "the agents start afresh when they next have a turn",
            )),
            EventKind::Start => {
                self.lift_stop();
                self.note = None;
                outcome(EventOutcome::Done("Braid hands over the open sub-issues"))
            }
            EventKind::Use => outcome(EventOutcome::Done("that profile serves the next turn")),
            EventKind::Status => outcome(EventOutcome::Done("Braid answers in the status comment")),
            EventKind::Review => outcome(EventOutcome::Done("it is for the reviewer")),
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
                let queued = EventOutcome::Queued(Urgency::Batched);
                if !held {
                    return outcome(queued);
                }
                self.reset_at = Some(at.now + at.quiet);
                resetting(queued, Reset::NextSession)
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

    /// The item was read in this state. Its changes follow.
    pub fn see_item(&mut self, state: State) {
        self.item_state = state;
    }

    /// `None` leaves the choice to the configuration's tags. A running turn keeps its profile.
    pub fn choose(&mut self, profile: Option<String>) {
        if self.profile != profile {
            self.profile = profile;
            self.fallback = None;
        }
    }

    /// Gives the next turn to the first of its profile and that one's fallbacks whose provider has no usage limit, or
    /// else to the one whose limit ends first.
    pub fn avoid_limits(&mut self, config: &Config, limited_until: impl Fn(&Profile) -> Option<Time>) {
        let Some(own) = self.own_profile(config) else {
            return;
        };
        let best = config
            .with_fallbacks(own)
            .into_iter()
            .min_by_key(|it| limited_until(it));
        self.fallback = best.filter(|best| best.id != own.id).map(|best| best.id.clone());
    }

    pub fn found_nothing_to_start(&mut self) {
        self.note = Some(match self.item_state {
            State::Open => Note::NothingToStart,
            State::Closed | State::Merged => Note::MentionWhileClosed,
        });
    }

    /// The item was deleted or transferred.
    pub fn lose_item(&mut self) {
        match self.phase {
            Phase::Dormant => self.rest(Phase::Dormant),
            _ => self.rest(Phase::Retired),
        }
    }

    /// Takes the slot or the brake that the verdict gives it, and says whether that changed anything.
    pub fn take_verdict(&mut self, verdict: Verdict) -> bool {
        let before = (self.granted, self.brake);
        match verdict {
            Verdict::Grant => {
                self.granted = true;
                self.brake = None;
            }
            Verdict::Braked(brake) => self.brake = Some(brake),
            Verdict::NoSlot | Verdict::RunnerFull => self.brake = None,
            // A brake stays on record through a quiet window, or each new wake would rewrite the status comment.
            Verdict::Until(_) => {}
        }
        before != (self.granted, self.brake)
    }

    /// The turn that it was granted has nothing left to serve.
    pub fn give_up_slot(&mut self) {
        self.granted = false;
    }

    /// Only a turn raises warnings. An outsider can grow Context or change a description, and must not cause a
    /// comment by doing so.
    pub fn begin_turn(&mut self, batch: &Batch, warnings: Vec<Warning>) {
        self.automatic_turns += u32::from(batch.is_automatic());
        self.block = None;
        self.brake = None;
        self.reset_at = None;
        self.warnings = warnings;
    }

    pub fn host_refused(&mut self, host: String) {
        self.warnings.push(Warning::HostRefused(host));
    }

    /// A host's name can spell out text that has been taken back.
    pub fn forget_refused_hosts(&mut self) {
        self.warnings
            .retain(|warning| !matches!(warning, Warning::HostRefused(_)));
    }

    pub fn found_too_large(&mut self, size: Size, retry_at: Time) {
        self.granted = false;
        self.block = Some(Blocker {
            cause: Cause::TooLarge(size),
            detail: None,
            retry_at: Some(retry_at),
        });
    }

    /// A read succeeded, and found this. The blocks and warnings that it disproves are lifted.
    pub fn lift_disproved(&mut self, fit: &Fit, still_true: &[Warning]) {
        self.warnings
            .retain(|warning| matches!(warning, Warning::HostRefused(_)) || still_true.contains(warning));
        let lifted = self.block.take_if(|block| match block.cause {
            Cause::Unreadable(_) => true,
            Cause::TooLarge(_) => !matches!(fit, Fit::TooLarge(_)),
            _ => false,
        });
        if lifted.is_some() {
            self.failures = 0;
        }
    }

    /// A read failed between turns. That may hide a request, so people are told unless something else is wrong.
    pub fn read_failed(&mut self, why: &str, at: Moment) {
        let cause = self.block.as_ref().map(|block| &block.cause);
        let has_no_other_block = matches!(cause, None | Some(Cause::Unreadable(_)));
        if self.phase == Phase::Active && !self.granted && has_no_other_block {
            self.fail(Cause::Unreadable(why.to_owned()), None, at);
        }
    }

    pub fn write_failed(&mut self, why: &str) {
        if self.phase != Phase::Retired {
            self.note = Some(Note::WriteFailed(why.to_owned()));
        }
    }

    pub fn worktree_lost(&mut self) {
        self.note = Some(Note::WorktreeLost);
    }

    pub fn restart_quiet_window(&mut self, now: Time) {
        self.quiet_from = now;
    }

    /// An attempt came to nothing. The request waits, and is tried again by itself, unless the group was already
    /// waiting for a person.
    pub fn fail(&mut self, cause: Cause, detail: Option<String>, at: Moment) {
        self.granted = false;
        if self.is_halted() {
            return;
        }
        self.failures += 1;
        let costs_a_turn = matches!(
            cause,
            Cause::AgentFailing | Cause::AgentLoggedOut | Cause::ModelWindow | Cause::OutOfMemory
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

    /// Holds requests back, because Braid could not answer them in a locked conversation.
    pub fn lock_out(&mut self) {
        if self.phase == Phase::Active && !self.is_halted() {
            self.granted = false;
            self.block = Some(Blocker {
                cause: Cause::Locked,
                detail: None,
                retry_at: None,
            });
        }
    }

    pub fn unlock(&mut self) {
        self.block.take_if(|block| block.cause == Cause::Locked);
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

    pub fn pause(&mut self) {
        self.paused = true;
    }

    /// Lifts the operator's pause, and lets a waiting request be tried at once.
    pub fn resume(&mut self) {
        self.paused = false;
        self.block = None;
        self.failures = 0;
        self.automatic_turns = 0;
    }

    /// The same, and lifts `@braid stop` too. The operator must name the item for that.
    pub fn resume_from_stop(&mut self) {
        self.stopped = false;
        self.resume();
    }

    pub fn lift_stop(&mut self) {
        self.stopped = false;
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
            self.granted = false;
            self.brake = None;
        }
    }

    fn settle(&mut self) {
        self.granted = false;
        self.brake = None;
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

    fn rest(&mut self, phase: Phase) {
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
            profile: self.profile.take(),
            ..Self::dormant(self.id, self.kind)
        };
    }

    pub fn state(&self, turn: Option<LiveTurn>, pending_events: u32) -> GroupState {
        match (turn, self.phase) {
            (Some(turn), _) if turn.fence.is_none() && self.reset_at.is_none() => GroupState::Running,
            (Some(_), _) => GroupState::ResetPending,
            (None, Phase::Dormant) => GroupState::Dormant,
            (None, Phase::Sleeping | Phase::Unassigned) => GroupState::Sleeping,
            (None, Phase::Retired) => GroupState::Retired,
            _ if self.is_stopped_or_paused() => GroupState::Paused,
            _ if self.granted => GroupState::Materializing,
            _ if self.is_blocked() => GroupState::Blocked,
            _ if self.brake.is_some() => GroupState::Paused,
            _ if pending_events > 0 => GroupState::Debouncing,
            _ => GroupState::Idle,
        }
    }

    fn activate(&mut self, kind: EventKind) -> EventOutcome {
        // A merged pull request cannot be reopened, and people still ask about it, above all for a backport.
        let is_heard = match self.item_state {
            State::Open => true,
            State::Merged => kind != EventKind::Assign,
            State::Closed => false,
        };
        if !is_heard {
            if kind != EventKind::Assign {
                self.note = Some(Note::MentionWhileClosed);
            }
            return EventOutcome::Done("the item is closed");
        }
        if matches!(self.phase, Phase::Dormant | Phase::Unassigned | Phase::Retired) {
            self.generation.0 += 1;
        }
        self.phase = Phase::Active;
        self.stopped = false;
        self.block = None;
        self.failures = 0;
        self.unassign_at = None;
        self.note = None;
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
            IgnoreReason::OtherInstance if self.phase == Phase::Active => Some(Note::OtherInstance),
            IgnoreReason::ResolvedThread => Some(Note::MentionInResolvedThread),
            _ => None,
        }
    }
}
