//! When a request repeats an earlier write, and so must not be sent again.

use crate::model::ids::{CommentId, Digest, EventId, GroupId, SessionId, WriteId};
use crate::model::write::WriteState;

/// A write that an agent or the operator has asked for, as far as it bears on repeats.
#[derive(Clone, Debug)]
pub struct Asked {
    /// The name given with `--request-id`.
    pub request_id: Option<String>,
    /// Of the request as it was made.
    pub fingerprint: Digest,
    /// `None` for the operator.
    pub turn: Option<AskingTurn>,
}

#[derive(Clone, Copy, Debug)]
pub struct AskingTurn {
    pub group: GroupId,
    pub session: SessionId,
    /// The oldest and newest of the events that the turn serves.
    pub first_event: EventId,
    pub last_event: EventId,
}

/// A write to the same item that is on record.
#[derive(Clone, Debug)]
pub struct Earlier {
    pub id: WriteId,
    pub state: WriteState,
    pub asked: Asked,
    /// The comment that it made or acted on.
    pub comment: Option<CommentId>,
    pub is_deletion: bool,
}

/// How far back the same request counts as a repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookback {
    /// For a comment: saying the same thing twice is a repeat, whatever came between.
    AnyWrite,
    /// For a change of state: close, reopen and close again are three writes.
    LatestWrite,
}

/// The write that `new` repeats. `earlier` is oldest first.
pub fn repeated(new: &Asked, lookback: Lookback, earlier: &[Earlier]) -> Option<WriteId> {
    let named = earlier
        .iter()
        .find(|old| old.state.is_live() && has_same_name(new, &old.asked));
    if let Some(old) = named {
        return Some(old.id);
    }
    let in_range = match lookback {
        Lookback::AnyWrite => earlier,
        Lookback::LatestWrite => &earlier[earlier.len().saturating_sub(1)..],
    };
    let same = in_range
        .iter()
        .find(|old| old.state.is_live() && says_it_again(new, &old.asked) && !was_deleted(old, earlier));
    same.map(|old| old.id)
}

fn has_same_name(new: &Asked, old: &Asked) -> bool {
    new.request_id.is_some() && new.request_id == old.request_id && group(new) == group(old)
}

fn group(asked: &Asked) -> Option<GroupId> {
    asked.turn.map(|turn| turn.group)
}

/// An agent that has deleted its comment, and says the same again, wants it back.
fn was_deleted(write: &Earlier, all: &[Earlier]) -> bool {
    let mut deletions = all
        .iter()
        .filter(|other| other.is_deletion && other.state.is_live() && other.id > write.id);
    deletions
        .any(|deletion| deletion.comment == write.comment && group(&deletion.asked) == group(&write.asked))
}

/// Whether an agent makes the same request again while it serves the same events, as it does after a crash.
fn says_it_again(new: &Asked, old: &Asked) -> bool {
    let (Some(new_turn), Some(old_turn)) = (new.turn, old.turn) else {
        return false;
    };
    let serves_same_events = old_turn.group == new_turn.group && old_turn.last_event >= new_turn.first_event;
    // A session that gives the same text a new name wants it twice. A session that replaces a lost one does not know
    // which names the lost one used, so its new name means nothing.
    let is_deliberate = new.request_id.is_some() && old_turn.session == new_turn.session;
    new.fingerprint == old.fingerprint && serves_same_events && !is_deliberate
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_operator(text: &str, name: Option<&str>) -> Asked {
        Asked {
            request_id: name.map(str::to_owned),
            fingerprint: Digest::of(text),
            turn: None,
        }
    }

    fn by_agent(text: &str, name: Option<&str>, group: u32, session: i64, event: i64) -> Asked {
        let turn = AskingTurn {
            group: GroupId::main(crate::model::ids::ItemNumber(group)),
            session: SessionId(session),
            first_event: EventId(event),
            last_event: EventId(event),
        };
        Asked {
            turn: Some(turn),
            ..by_operator(text, name)
        }
    }

    fn applied(id: i64, asked: Asked) -> Earlier {
        Earlier {
            id: WriteId(id),
            state: WriteState::Applied,
            asked,
            comment: Some(CommentId::Conversation(1)),
            is_deletion: false,
        }
    }

    #[test]
    fn a_repeat_has_the_same_name_or_the_same_words_for_the_same_events() {
        let earlier = [
            applied(1, by_agent("Hi", Some("a"), 7, 1, 10)),
            applied(2, by_operator("Hi", Some("b"))),
        ];
        for (case, new, repeats) in [
            ("the same name", by_agent("Other", Some("a"), 7, 2, 99), Some(1)),
            (
                "another group's name",
                by_agent("Other", Some("a"), 8, 2, 10),
                None,
            ),
            ("the same words", by_agent("Hi", None, 7, 1, 10), Some(1)),
            (
                "the same words after a crash",
                by_agent("Hi", None, 7, 2, 10),
                Some(1),
            ),
            (
                "a new name after a crash",
                by_agent("Hi", Some("c"), 7, 2, 10),
                Some(1),
            ),
            (
                "a new name in the same session",
                by_agent("Hi", Some("c"), 7, 1, 10),
                None,
            ),
            (
                "the same words for a later request",
                by_agent("Hi", None, 7, 1, 11),
                None,
            ),
            ("another group's words", by_agent("Hi", None, 8, 3, 10), None),
            ("the operator's name", by_operator("Other", Some("b")), Some(2)),
            ("the operator's words", by_operator("Hi", None), None),
        ] {
            assert_eq!(
                repeated(&new, Lookback::AnyWrite, &earlier),
                repeats.map(WriteId),
                "{case}"
            );
        }
    }

    #[test]
    fn a_change_of_state_repeats_only_the_latest_write() {
        let ask = |text| by_agent(text, None, 7, 1, 10);
        let earlier = [applied(1, ask("close")), applied(2, ask("reopen"))];
        assert_eq!(repeated(&ask("close"), Lookback::LatestWrite, &earlier), None);
        assert_eq!(
            repeated(&ask("reopen"), Lookback::LatestWrite, &earlier),
            Some(WriteId(2))
        );
        assert_eq!(repeated(&ask("close"), Lookback::LatestWrite, &[]), None);
    }

    #[test]
    fn a_comment_that_its_own_agent_has_deleted_may_be_made_again() {
        let comment = by_agent("Hi", None, 7, 1, 10);
        for (deleter, repeats) in [
            (by_agent("delete", None, 7, 1, 10), None),
            (by_operator("delete", None), Some(WriteId(1))),
        ] {
            let deletion = Earlier {
                is_deletion: true,
                ..applied(2, deleter)
            };
            let earlier = [applied(1, comment.clone()), deletion];
            assert_eq!(repeated(&comment, Lookback::AnyWrite, &earlier), repeats);
        }
    }

    #[test]
    fn a_write_that_failed_may_be_asked_for_again() {
        let asked = by_agent("Hi", Some("a"), 7, 1, 10);
        for state in [
            WriteState::Rejected,
            WriteState::Partial,
            WriteState::Conflict,
            WriteState::Superseded,
        ] {
            let earlier = [Earlier {
                state,
                ..applied(1, asked.clone())
            }];
            assert_eq!(repeated(&asked, Lookback::AnyWrite, &earlier), None);
        }
    }
}
