//! The life of a recorded write, from `pending` to one of its ends.
//!
//! ```text
//! pending ──> sending ──> applied, partial or rejected
//!  │  ▲        │  │
//!  │  ├────────┘  └─────> uncertain ──> applied (a read found it) or ambiguous
//!  │  └──────────────────────┘
//!  └──> superseded or conflict
//! ```

use std::time::Duration;

use crate::model::fence::Fence;
use crate::model::time::{Time, back_off};
use crate::model::write::{Class, Receipt, Write, WriteState};

/// An agent's write that GitHub keeps turning away ends after this many attempts: about an hour, by default.
pub const MAX_ATTEMPTS: u32 = 20;
/// A write is given up as ambiguous once this many sendings have had no answer and left no trace.
pub const MAX_UNANSWERED: u32 = 5;
pub const CONFLICT: &str = "a person changed that text first, and their version stays";

/// A write that has not settled, and how far it has come.
#[derive(Clone, Debug)]
pub struct Unsettled {
    pub write: Write,
    pub state: WriteState,
    pub attempts: u32,
    /// How many of the attempts had no answer.
    pub unanswered: u32,
    /// When it entered its state.
    pub changed_at: Time,
}

/// The time, and the waits that the configuration sets.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub now: Time,
    /// The first wait after a failure.
    pub retry: Duration,
    /// How long GitHub's lists may lack a new comment.
    pub list_lag: Duration,
}

/// What is known just before a write is sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct LastCheck {
    /// The fence on the turn that asked for it.
    pub fence: Option<Fence>,
    /// A person has changed a text that it would replace.
    pub conflicts: bool,
    pub has_status_comment: bool,
}

/// What came of one sending. Each text is fit to publish.
#[derive(Clone, Debug)]
pub enum Sent {
    /// With a receipt, if GitHub's answer named something new.
    Applied(Option<Receipt>),
    Refused(String),
    /// GitHub applied the first of its requests and refused a later one. The text says which.
    PartlyRefused(String),
    /// It was certainly not applied, and may succeed later.
    Failed(String),
    Unanswered(String),
    /// The status comment that it would have edited has been deleted.
    StatusDeleted,
    /// GitHub refused it, and would take this write in its place.
    Replaced(Write),
}

/// The next thing to become of a write.
#[derive(Clone, Debug, PartialEq)]
pub enum Transition {
    Apply(Option<Receipt>),
    /// It ends in a state other than `applied`.
    End {
        state: WriteState,
        why: Option<String>,
    },
    /// It is looked at again from `until`.
    Wait {
        state: WriteState,
        until: Time,
        why: Option<String>,
    },
}

impl Unsettled {
    /// What becomes of a pending write that must not be sent after all. `None` if it may go.
    pub fn before_sending(&self, check: LastCheck) -> Option<Transition> {
        if check.conflicts {
            return Some(end(WriteState::Conflict, CONFLICT));
        }
        if let Some(fence) = check.fence
            && fence.revokes()
            && !self.must_finish()
        {
            return Some(end(WriteState::Superseded, fence.to_string()));
        }
        let says_all_is_well = matches!(self.write, Write::Status { needed: false, .. });
        if says_all_is_well && !check.has_status_comment {
            return Some(Transition::End {
                state: WriteState::Superseded,
                why: None,
            });
        }
        None
    }

    pub fn after_sending(&self, sent: Sent, clock: Clock) -> Transition {
        // Each attempt at an agent's write followed a successful read, so it is not an outage that is being waited out.
        let is_out_of_attempts = self.write.class() == Class::Agent && self.attempts >= MAX_ATTEMPTS;
        match sent {
            Sent::Applied(receipt) => Transition::Apply(receipt),
            Sent::Refused(why) => end(WriteState::Rejected, why),
            Sent::PartlyRefused(why) => end(WriteState::Partial, why),
            Sent::Failed(why) if is_out_of_attempts && self.unanswered > 0 => end(WriteState::Ambiguous, why),
            Sent::Failed(why) if is_out_of_attempts => end(WriteState::Rejected, why),
            Sent::Failed(why) => {
                let until = clock.now + back_off(clock.retry, self.attempts);
                wait(WriteState::Pending, until, Some(why))
            }
            Sent::Unanswered(why) => wait(WriteState::Uncertain, clock.now, Some(why)),
            Sent::StatusDeleted | Sent::Replaced(_) => wait(WriteState::Pending, clock.now, None),
        }
    }

    /// For an uncertain write. `looked_at` is the start of a read that did not find it.
    pub fn after_looking(&self, looked_at: Time, clock: Clock) -> Transition {
        let listed_by = self.changed_at + clock.list_lag;
        if self.write.creates() && looked_at < listed_by {
            let waited = clock.now.since(self.changed_at);
            let again = clock.now + waited.max(clock.retry / 2);
            return wait(WriteState::Uncertain, again.min(listed_by), None);
        }
        if self.unanswered >= MAX_UNANSWERED {
            return end(
                WriteState::Ambiguous,
                "GitHub gave no answer to repeated attempts",
            );
        }
        wait(
            WriteState::Pending,
            self.changed_at + back_off(clock.retry, self.attempts),
            None,
        )
    }

    /// The read that must precede the write failed, and may succeed later.
    pub fn after_failed_read(&self, why: &str, clock: Clock) -> Transition {
        let longest = back_off(clock.retry, u32::MAX);
        let pause = clock.now.since(self.changed_at).clamp(clock.retry, longest);
        wait(self.state, clock.now + pause, Some(why.to_owned()))
    }

    /// Its item has been deleted or transferred.
    pub fn after_item_gone(&self, why: &str) -> Transition {
        match self.state {
            WriteState::Uncertain => end(WriteState::Ambiguous, why),
            _ => end(WriteState::Rejected, why),
        }
    }

    /// A `pr ensure` that has begun runs to its end, or it could leave a pull request that no group follows. A new
    /// Issue gets its blockers, or a plan would start it too early.
    pub fn must_finish(&self) -> bool {
        match self.write {
            Write::EnsurePull { .. } => self.attempts > 0,
            Write::Block { .. } => true,
            _ => false,
        }
    }
}

fn end(state: WriteState, why: impl Into<String>) -> Transition {
    Transition::End {
        state,
        why: Some(why.into()),
    }
}

fn wait(state: WriteState, until: Time, why: Option<String>) -> Transition {
    Transition::Wait { state, until, why }
}

#[cfg(test)]
mod tests {
    use WriteState::{Ambiguous, Applied, Conflict, Partial, Pending, Rejected, Superseded, Uncertain};

    use super::*;
    use crate::model::ids::{ItemKind, NodeId};
    use crate::model::write::HeadUse;

    const SENT_AT: Time = Time(1_000_000);

    fn at(seconds: u64) -> Time {
        SENT_AT + Duration::from_secs(seconds)
    }

    fn clock(now: Time) -> Clock {
        Clock {
            now,
            retry: Duration::from_secs(2),
            list_lag: Duration::from_secs(20),
        }
    }

    fn unsettled(write: Write, attempts: u32, unanswered: u32) -> Unsettled {
        Unsettled {
            write,
            state: Pending,
            attempts,
            unanswered,
            changed_at: SENT_AT,
        }
    }

    fn comment() -> Write {
        Write::Comment { body: "Hello".into() }
    }

    fn status(needed: bool) -> Write {
        Write::Status {
            body: "Waiting".into(),
            needed,
        }
    }

    /// The state that it leads to, and how long it waits there.
    fn outline(transition: Transition) -> (WriteState, Option<Time>) {
        match transition {
            Transition::Apply(_) => (Applied, None),
            Transition::End { state, .. } => (state, None),
            Transition::Wait { state, until, .. } => (state, Some(until)),
        }
    }

    #[test]
    fn the_last_check_stops_what_is_stale_or_pointless() {
        let ensure = || Write::EnsurePull {
            issue: NodeId::default(),
            base: "main".into(),
            head: "topic".into(),
            head_use: HeadUse::Create,
            title: "Title".into(),
            body: String::new(),
        };
        let clear = LastCheck::default();
        let fenced = |fence| LastCheck {
            fence: Some(fence),
            ..clear
        };
        for (write, attempts, check, ends_as) in [
            (comment(), 0, clear, None),
            (comment(), 0, fenced(Fence::Invalidated), Some(Superseded)),
            (comment(), 1, fenced(Fence::Stopped), Some(Superseded)),
            (comment(), 0, fenced(Fence::Shutdown), None),
            (
                comment(),
                0,
                LastCheck {
                    conflicts: true,
                    ..fenced(Fence::Invalidated)
                },
                Some(Conflict),
            ),
            (ensure(), 0, fenced(Fence::Stopped), Some(Superseded)),
            (ensure(), 1, fenced(Fence::Stopped), None),
            (status(true), 0, clear, None),
            (status(false), 0, clear, Some(Superseded)),
            (
                status(false),
                0,
                LastCheck {
                    has_status_comment: true,
                    ..clear
                },
                None,
            ),
        ] {
            let write = unsettled(write, attempts, 0);
            assert_eq!(
                write.before_sending(check).map(|it| outline(it).0),
                ends_as,
                "{write:?} {check:?}"
            );
        }
    }

    #[test]
    fn an_answer_settles_a_write_and_a_failure_is_tried_again() {
        let why = || "why".to_owned();
        for (write, sent, expected) in [
            (unsettled(comment(), 1, 0), Sent::Applied(None), (Applied, None)),
            (unsettled(comment(), 1, 0), Sent::Refused(why()), (Rejected, None)),
            (
                unsettled(comment(), 1, 0),
                Sent::PartlyRefused(why()),
                (Partial, None),
            ),
            (
                unsettled(comment(), 2, 0),
                Sent::Failed(why()),
                (Pending, Some(at(4))),
            ),
            (
                unsettled(comment(), MAX_ATTEMPTS, 0),
                Sent::Failed(why()),
                (Rejected, None),
            ),
            (
                unsettled(comment(), MAX_ATTEMPTS, 1),
                Sent::Failed(why()),
                (Ambiguous, None),
            ),
            (
                unsettled(status(true), MAX_ATTEMPTS, 0),
                Sent::Failed(why()),
                (Pending, Some(at(300))),
            ),
            (
                unsettled(comment(), 1, 0),
                Sent::Unanswered(why()),
                (Uncertain, Some(at(0))),
            ),
            (
                unsettled(status(true), 1, 0),
                Sent::StatusDeleted,
                (Pending, Some(at(0))),
            ),
        ] {
            assert_eq!(
                outline(write.after_sending(sent, clock(at(0)))),
                expected,
                "{write:?}"
            );
        }
    }

    #[test]
    fn a_comment_is_sent_again_only_once_the_lists_would_show_it() {
        let reopen = Write::Reopen {
            kind: ItemKind::Issue,
        };
        for (write, looked_at, expected) in [
            (unsettled(comment(), 1, 1), 0, (Uncertain, Some(at(1)))),
            (unsettled(comment(), 1, 1), 15, (Uncertain, Some(at(20)))),
            (unsettled(comment(), 1, 1), 20, (Pending, Some(at(2)))),
            (unsettled(comment(), 5, MAX_UNANSWERED), 20, (Ambiguous, None)),
            (unsettled(reopen, 1, 1), 0, (Pending, Some(at(2)))),
        ] {
            let transition = write.after_looking(at(looked_at), clock(at(looked_at)));
            assert_eq!(outline(transition), expected, "{write:?} at {looked_at}");
        }
    }

    #[test]
    fn a_failed_read_uses_up_no_attempt() {
        let pending = unsettled(comment(), 0, 0);
        let uncertain = Unsettled {
            state: Uncertain,
            ..pending.clone()
        };
        assert_eq!(
            outline(pending.after_failed_read("why", clock(at(10)))),
            (Pending, Some(at(20)))
        );
        assert_eq!(
            outline(uncertain.after_failed_read("why", clock(at(0)))),
            (Uncertain, Some(at(2)))
        );
        assert_eq!(outline(pending.after_item_gone("why")).0, Rejected);
        assert_eq!(outline(uncertain.after_item_gone("why")).0, Ambiguous);
    }
}
