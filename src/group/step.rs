//! What the Group actor does next, given what the Store says and what the actor has in hand.

use std::time::Duration;

use super::{Fence, Group};
use crate::config::Limits;
use crate::forgetting::{Cleaning, CleaningScope};
use crate::model::ids::{SessionId, TurnId};
use crate::model::time::Time;

/// The group as the Store has it.
#[derive(Clone, Debug)]
pub struct Record {
    pub group: Group,
    pub turn: Option<LiveTurn>,
    /// The session that the next turn may reuse.
    pub reusable: Option<SessionId>,
    /// A mention is waiting that the running turn has not been given.
    pub unsteered: bool,
    /// What must leave the disk before another turn.
    pub cleaning: Option<Cleaning>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LiveTurn {
    pub id: TurnId,
    pub session: SessionId,
    pub started_at: Time,
    pub fence: Option<Fence>,
}

/// What the actor holds in memory. Its times are readings of the actor's [`Stopwatch`](crate::model::time::Stopwatch), so
/// neither a suspension nor a change of the clock counts against the agent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct InHand {
    pub stopwatch: Duration,
    /// A task is preparing a turn or a steer.
    pub preparing: bool,
    pub cleaning: bool,
    pub session: Option<OpenSession>,
    pub turn: Option<Following>,
    pub stopping: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OpenSession {
    pub id: SessionId,
    pub idle_since: Duration,
    /// Of more than `limits.idle_sessions` idle sessions, it is the oldest.
    pub surplus: bool,
    pub closing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Following {
    pub started_at: Duration,
    pub heard_at: Duration,
    pub interrupted_at: Option<Duration>,
    pub can_steer: bool,
    /// The provider compacted the history, and Context has yet to be given again.
    pub owes_context: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Apply the group's deadlines.
    Expire,
    Fence(Fence),
    Interrupt,
    CloseSession,
    /// A live turn that no session runs: its provider, or an earlier Braid, is gone.
    Abandon,
    Clean(Cleaning),
    Prepare,
    Steer,
    /// For a message, or at most this long.
    Wait(Option<Duration>),
    /// Nothing is left that needs an actor.
    Retire,
}

pub fn next(record: &Record, hand: &InHand, limits: &Limits, now: Time) -> Step {
    let deadline = [record.group.reset_at, record.group.unassign_at]
        .into_iter()
        .flatten()
        .min();
    let until_deadline = deadline.map(|deadline| deadline.since(now));
    if until_deadline == Some(Duration::ZERO) {
        return Step::Expire;
    }
    let step = match record.turn {
        _ if hand.session.is_some_and(|session| session.closing) => Step::Wait(None),
        Some(turn) => during_turn(record, turn, hand, limits),
        None => match record.cleaning {
            Some(cleaning) if !hand.stopping => while_cleaning_is_due(cleaning, hand, now),
            _ => between_turns(record, hand, limits),
        },
    };
    match step {
        Step::Wait(wait) => Step::Wait([wait, until_deadline].into_iter().flatten().min()),
        Step::Retire if deadline.is_some() && !hand.stopping => Step::Wait(until_deadline),
        step => step,
    }
}

fn during_turn(record: &Record, turn: LiveTurn, hand: &InHand, limits: &Limits) -> Step {
    let Some(following) = hand.turn else {
        return Step::Abandon;
    };
    if turn.fence.is_some() {
        return match following.interrupted_at {
            Some(at) => close_after(hand.time_left(at, limits.interrupt_seconds.0)),
            None => Step::Interrupt,
        };
    }
    let until_stall = hand.time_left(following.heard_at, limits.stall_seconds.0);
    let until_overrun = hand.time_left(following.started_at, limits.turn_seconds.0);
    let has_news = record.unsteered || following.owes_context;
    if hand.stopping {
        Step::Fence(Fence::Shutdown)
    } else if until_stall.is_zero() {
        Step::Fence(Fence::Stalled)
    } else if until_overrun.is_zero() {
        Step::Fence(Fence::Overran)
    } else if has_news && following.can_steer && !hand.preparing {
        Step::Steer
    } else {
        Step::Wait(Some(until_stall.min(until_overrun)))
    }
}

fn while_cleaning_is_due(cleaning: Cleaning, hand: &InHand, now: Time) -> Step {
    if hand.session.is_some() && cleaning.scope != CleaningScope::SearchOnly {
        return Step::CloseSession;
    }
    match cleaning.retry_at {
        _ if hand.cleaning => Step::Wait(None),
        Some(at) if at > now => Step::Wait(Some(at.since(now))),
        _ => Step::Clean(cleaning),
    }
}

fn between_turns(record: &Record, hand: &InHand, limits: &Limits) -> Step {
    let is_wanted = record.group.granted && !hand.stopping;
    match hand.session {
        Some(session) if record.reusable != Some(session.id) || hand.stopping => Step::CloseSession,
        _ if is_wanted && hand.preparing => Step::Wait(None),
        _ if is_wanted => Step::Prepare,
        Some(session) if session.surplus => Step::CloseSession,
        Some(session) => close_after(hand.time_left(session.idle_since, limits.idle_session_seconds.0)),
        None => Step::Retire,
    }
}

fn close_after(time_left: Duration) -> Step {
    if time_left.is_zero() {
        Step::CloseSession
    } else {
        Step::Wait(Some(time_left))
    }
}

impl InHand {
    /// What remains of an `allowance` that began at the reading `since`.
    fn time_left(&self, since: Duration, allowance: Duration) -> Duration {
        allowance.saturating_sub(self.stopwatch.saturating_sub(since))
    }
}
