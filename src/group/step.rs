//! What the Group actor does next, given what the Store says and what the actor has in hand.

use super::{Fence, Group};
use crate::config::Limits;
use crate::ids::{SessionId, TurnId};
use crate::time::Time;

/// The group as the Store has it.
#[derive(Clone, Debug)]
pub struct Record {
    pub group: Group,
    pub turn: Option<LiveTurn>,
    /// The session that the next turn may reuse.
    pub reusable: Option<SessionId>,
    /// A mention is waiting that the running turn has not been given.
    pub unsteered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LiveTurn {
    pub id: TurnId,
    pub session: SessionId,
    pub started_at: Time,
    pub fence: Option<Fence>,
}

/// What the actor holds in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct InHand {
    /// A task is preparing a turn or a steer.
    pub preparing: bool,
    pub session: Option<OpenSession>,
    pub turn: Option<Following>,
    pub stopping: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OpenSession {
    pub id: SessionId,
    pub idle_since: Time,
    pub closing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Following {
    pub heard_at: Time,
    pub interrupted_at: Option<Time>,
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
    Prepare,
    Steer,
    Wait(Option<Time>),
    /// Nothing is left that needs an actor.
    Retire,
}

pub fn next(record: &Record, hand: &InHand, limits: &Limits, now: Time) -> Step {
    let deadline = [record.group.reset_at, record.group.unassign_at].into_iter().flatten().min();
    let wait = |until: Option<Time>| Step::Wait(until.into_iter().chain(deadline).min());
    if deadline.is_some_and(|deadline| deadline <= now) {
        return Step::Expire;
    }
    if hand.session.is_some_and(|session| session.closing) {
        return wait(None);
    }
    if let Some(turn) = record.turn {
        let Some(following) = hand.turn else { return Step::Abandon };
        let stalls_at = following.heard_at + limits.stall_seconds.0;
        let overruns_at = turn.started_at + limits.turn_seconds.0;
        return match (turn.fence, following.interrupted_at.map(|at| at + limits.interrupt_seconds.0)) {
            (Some(_), None) => Step::Interrupt,
            (Some(_), Some(kill_at)) if kill_at <= now => Step::CloseSession,
            (Some(_), kill_at) => wait(kill_at),
            _ if hand.stopping => Step::Fence(Fence::Shutdown),
            _ if stalls_at <= now => Step::Fence(Fence::Stalled),
            _ if overruns_at <= now => Step::Fence(Fence::Overran),
            _ if (record.unsteered || following.owes_context) && following.can_steer && !hand.preparing => {
                Step::Steer
            }
            _ => wait(Some(stalls_at.min(overruns_at))),
        };
    }
    let released_at = hand.session.map(|session| session.idle_since + limits.idle_session_seconds.0);
    let is_wanted = record.group.granted && !hand.stopping;
    match hand.session {
        Some(session) if record.reusable != Some(session.id) || hand.stopping => Step::CloseSession,
        _ if is_wanted && !hand.preparing => Step::Prepare,
        _ if is_wanted => wait(None),
        Some(_) if released_at.is_some_and(|at| at <= now) => Step::CloseSession,
        Some(_) => wait(released_at),
        None if deadline.is_some() && !hand.stopping => wait(None),
        None => Step::Retire,
    }
}
