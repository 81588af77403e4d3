//! The transitions and the next step as tables, and then any order of events at all.

mod property;

use std::time::Duration;

use super::step::{self, Following, InHand, LiveTurn, OpenSession, Record, Step};
use super::*;
use crate::agent_session::{FailureKind, TurnEnd, TurnFailure};
use crate::config::Limits;
use crate::events::{Change, EventKind, IgnoreReason, Timing};
use crate::forgetting::{Cleaning, CleaningScope};
use crate::model::ids::{SessionId, TurnId};
use crate::queue::Urgency;

const NOW: Time = Time(1_000_000_000);
const AT: Moment = Moment {
    now: NOW,
    quiet: Duration::from_secs(30),
    retry: Duration::from_secs(2),
};
const MENTION: EventKind = EventKind::Mention { stop: false };
const STOP: EventKind = EventKind::Mention { stop: true };
const WAKE: EventKind = EventKind::Wake { automatic: false };
const TURN_OVER: EventKind = EventKind::Lifecycle { grants_turn: true };

fn after(seconds: i64) -> Time {
    Time(NOW.0 + seconds * 1000)
}

fn group(phase: Phase, item_state: State) -> Group {
    Group {
        phase,
        item_state,
        generation: Generation(1),
        ..Group::dormant(GroupId::main(ItemNumber(1)), ItemKind::Pr)
    }
}

fn active() -> Group {
    group(Phase::Active, State::Open)
}

fn change(kind: EventKind) -> Change {
    Change {
        kind,
        by: None,
        reference: String::new(),
        keys: Vec::new(),
        subject: None,
        ignore_reason: None,
    }
}

fn failure(kind: FailureKind) -> TurnEnd {
    TurnEnd::Failed(TurnFailure {
        kind,
        detail: "the program's words".into(),
    })
}

#[test]
fn an_event_on_an_active_item_asks_for_a_turn_or_severs_what_holds_it() {
    use Urgency::*;
    let (session, turn) = (Some(Reset::NextSession), |fence| Some(Reset::RunningTurn(fence)));
    for (kind, held, urgency, reset) in [
        (MENTION, true, Some(Urgent), None),
        (EventKind::Assign, true, Some(Urgent), None),
        (STOP, false, Some(Passive), turn(Fence::Stopped)),
        (WAKE, true, Some(Batched), None),
        (EventKind::Wake { automatic: true }, true, Some(Automatic), None),
        (
            EventKind::Invalidate(Timing::Now),
            true,
            Some(Passive),
            turn(Fence::Invalidated),
        ),
        (EventKind::Invalidate(Timing::Now), false, None, None),
        (
            EventKind::Invalidate(Timing::Debounced),
            true,
            Some(Batched),
            session,
        ),
        (
            EventKind::Invalidate(Timing::Debounced),
            false,
            Some(Batched),
            None,
        ),
        (EventKind::Invalidate(Timing::NextTurn), true, None, session),
        (EventKind::Invalidate(Timing::NextTurn), false, None, None),
        (EventKind::Unassign, true, None, None),
        (EventKind::OriginEcho, true, None, None),
        (EventKind::Noop, true, None, None),
    ] {
        let decision = active().receive(&change(kind), held, AT);
        let queued = if let EventOutcome::Queued(urgency) = decision.outcome {
            Some(urgency)
        } else {
            None
        };
        assert_eq!(
            (queued, decision.reset),
            (urgency, reset),
            "{kind:?}, held: {held}"
        );
    }
}

#[test]
fn only_an_activation_starts_a_generation_and_only_on_an_open_item() {
    use Phase::*;
    for (from, item_state, kind, to, generation, queued) in [
        (Dormant, State::Open, MENTION, Active, 2, true),
        (Unassigned, State::Open, EventKind::Assign, Active, 2, true),
        (Active, State::Open, MENTION, Active, 1, true),
        (Sleeping, State::Open, TURN_OVER, Active, 1, true),
        (
            Sleeping,
            State::Open,
            EventKind::Lifecycle { grants_turn: false },
            Active,
            1,
            false,
        ),
        (Active, State::Merged, TURN_OVER, Active, 1, true),
        (Sleeping, State::Closed, MENTION, Sleeping, 1, false),
        (Unassigned, State::Open, TURN_OVER, Unassigned, 1, false),
        (Dormant, State::Open, WAKE, Dormant, 1, false),
        (Dormant, State::Open, STOP, Dormant, 1, false),
    ] {
        let mut group = group(from, item_state);
        let outcome = group.receive(&change(kind), false, AT).outcome;
        let got = (
            group.phase,
            group.generation,
            matches!(outcome, EventOutcome::Queued(_)),
        );
        assert_eq!(
            got,
            (to, Generation(generation), queued),
            "{kind:?} while {from:?} and {item_state}"
        );
    }
}

#[test]
fn a_turns_end_decides_its_state_and_when_its_request_runs_again() {
    use TurnState::*;
    let lost = TurnEnd::Unknown { collateral: false };
    // The last column is the block's `retry_at` in seconds, if there is a block.
    for (earlier, fence, end, state, failures, retry) in [
        (2, None, TurnEnd::Completed, Completed, 0, None),
        (0, Some(Fence::Shutdown), TurnEnd::Completed, Interrupted, 0, None),
        (
            0,
            Some(Fence::Invalidated),
            TurnEnd::Completed,
            Interrupted,
            0,
            None,
        ),
        (0, Some(Fence::Stopped), lost.clone(), Interrupted, 0, None),
        (
            0,
            Some(Fence::Shutdown),
            failure(FailureKind::Other),
            Interrupted,
            0,
            None,
        ),
        (0, Some(Fence::Stalled), lost.clone(), Failed, 0, Some(None)),
        (
            0,
            Some(Fence::Overran),
            TurnEnd::Interrupted,
            Failed,
            0,
            Some(None),
        ),
        (0, None, TurnEnd::Interrupted, Interrupted, 1, Some(Some(2))),
        (1, None, failure(FailureKind::Other), Failed, 2, Some(Some(4))),
        (
            2,
            None,
            failure(FailureKind::LoggedOut),
            Failed,
            3,
            Some(Some(900)),
        ),
        (
            2,
            None,
            failure(FailureKind::UsageLimit { resets_at: None }),
            Failed,
            2,
            None,
        ),
        (1, None, lost.clone(), Unknown, 2, None),
        (2, None, lost.clone(), Unknown, 3, Some(None)),
        (2, None, TurnEnd::Unknown { collateral: true }, Unknown, 2, None),
    ] {
        let mut group = Group {
            failures: earlier,
            granted: true,
            ..active()
        };
        let ending = group.end_turn(&end, fence, Answer::NotOwed, AT);
        let got = (
            ending.state,
            group.failures,
            group.block.map(|block| block.retry_at),
            group.granted,
        );
        let expected = (
            state,
            failures,
            retry.map(|retry: Option<i64>| retry.map(after)),
            false,
        );
        assert_eq!(
            got, expected,
            "{end:?} after {earlier} failures, with the fence {fence:?}"
        );
    }
}

#[test]
fn a_usage_limit_always_means_a_real_wait() {
    for (resets_at, until) in [(Some(5), 5), (Some(-5), 60), (None, 900)] {
        let end = failure(FailureKind::UsageLimit {
            resets_at: resets_at.map(after),
        });
        assert_eq!(
            active()
                .end_turn(&end, None, Answer::NotOwed, AT)
                .provider_limited_until,
            Some(after(until))
        );
    }
}

#[test]
fn a_closed_item_rests_unless_its_last_turn_can_still_run() {
    let block = |retry_at| {
        Some(Blocker {
            cause: Cause::Stalled,
            detail: None,
            retry_at,
        })
    };
    let (free, paused, stopped) = ((false, false), (true, false), (false, true));
    for (item_state, is_wanted, (paused, stopped), block, phase) in [
        (State::Closed, false, free, None, Phase::Sleeping),
        (State::Merged, false, free, None, Phase::Retired),
        (State::Merged, true, free, None, Phase::Active),
        (State::Merged, true, paused, None, Phase::Active),
        (State::Merged, true, free, block(Some(NOW)), Phase::Active),
        (State::Merged, true, stopped, None, Phase::Retired),
        (State::Closed, true, free, block(None), Phase::Sleeping),
        (State::Open, true, stopped, block(None), Phase::Active),
    ] {
        let before = Group {
            paused,
            stopped,
            block,
            ..group(Phase::Active, item_state)
        };
        let mut group = before.clone();
        group.reconcile(false, is_wanted);
        assert_eq!(
            (group.phase, group.paused, group.stopped),
            (phase, paused, stopped),
            "{before:?}"
        );
    }
}

#[test]
fn a_writers_mention_is_explained_and_an_outsiders_is_not() {
    for (ignore_reason, note) in [
        (IgnoreReason::MayNotMention, Some(Note::MayNotMention)),
        (IgnoreReason::Outsider, None),
    ] {
        let mut group = group(Phase::Dormant, State::Open);
        group.receive(
            &Change {
                ignore_reason: Some(ignore_reason),
                ..change(EventKind::Noop)
            },
            false,
            AT,
        );
        assert_eq!(group.note, note);
    }
}

type Twist = fn(&mut Record, &mut InHand);

/// Each row twists a group whose turn began and was last heard from just now, under the default limits.
#[test]
fn the_next_step_follows_from_the_record_and_what_is_in_hand() {
    fn ago(seconds: u64) -> Duration {
        Duration::from_secs(10_000 - seconds)
    }
    fn wait(seconds: u64) -> Step {
        Step::Wait(Some(Duration::from_secs(seconds)))
    }
    fn followed(hand: &mut InHand) -> &mut Following {
        hand.turn.as_mut().unwrap()
    }
    fn open(hand: &mut InHand) -> &mut OpenSession {
        hand.session.as_mut().unwrap()
    }
    let stop = Some(Fence::Stopped);
    let during_a_turn: [(Option<Fence>, Twist, Step); 12] = [
        (None, |_, _| {}, wait(900)),
        (
            None,
            |_, hand| followed(hand).heard_at = ago(900),
            Step::Fence(Fence::Stalled),
        ),
        (
            None,
            |_, hand| followed(hand).started_at = ago(7200),
            Step::Fence(Fence::Overran),
        ),
        (None, |_, hand| hand.stopping = true, Step::Fence(Fence::Shutdown)),
        (None, |record, _| record.unsteered = true, Step::Steer),
        (None, |_, hand| followed(hand).owes_context = true, Step::Steer),
        (
            None,
            |r, h| (r.unsteered, followed(h).can_steer) = (true, false),
            wait(900),
        ),
        (None, |record, _| record.group.reset_at = Some(NOW), Step::Expire),
        (None, |_, hand| hand.turn = None, Step::Abandon),
        (stop, |record, _| record.unsteered = true, Step::Interrupt),
        (
            stop,
            |_, hand| followed(hand).interrupted_at = Some(ago(0)),
            wait(10),
        ),
        (
            stop,
            |_, hand| followed(hand).interrupted_at = Some(ago(10)),
            Step::CloseSession,
        ),
    ];
    const SEARCH: Cleaning = Cleaning {
        scope: CleaningScope::SearchOnly,
        serial: 1,
        retry_at: None,
    };
    const NOTES: Cleaning = Cleaning {
        scope: CleaningScope::Repetitions,
        ..SEARCH
    };
    let between_turns: [(Twist, Step); 14] = [
        (|record, _| record.cleaning = Some(SEARCH), Step::Clean(SEARCH)),
        (|record, _| record.cleaning = Some(NOTES), Step::CloseSession),
        (
            |record, hand| (record.cleaning, record.group.granted, hand.session) = (Some(NOTES), true, None),
            Step::Clean(NOTES),
        ),
        (
            |record, hand| (record.cleaning, hand.cleaning) = (Some(SEARCH), true),
            Step::Wait(None),
        ),
        (|_, hand| open(hand).surplus = true, Step::CloseSession),
        (
            |record, hand| (record.group.granted, open(hand).surplus) = (true, true),
            Step::Prepare,
        ),
        (|_, _| {}, wait(900)),
        (|_, hand| open(hand).idle_since = ago(900), Step::CloseSession),
        (|record, _| record.reusable = None, Step::CloseSession),
        (|record, _| record.group.granted = true, Step::Prepare),
        (
            |record, hand| (record.group.granted, open(hand).closing) = (true, true),
            Step::Wait(None),
        ),
        (
            |record, hand| (record.group.granted, hand.stopping) = (true, true),
            Step::CloseSession,
        ),
        (
            |r, h| (r.group.unassign_at, h.session) = (Some(after(5)), None),
            wait(5),
        ),
        (|_, hand| hand.session = None, Step::Retire),
    ];

    let session = SessionId(1);
    let rows = (during_a_turn
        .into_iter()
        .map(|(fence, twist, step)| (Some(fence), twist, step)))
    .chain(between_turns.map(|(twist, step)| (None, twist, step)));
    for (fence, twist, expected) in rows {
        let turn = fence.map(|fence| LiveTurn {
            id: TurnId(1),
            session,
            started_at: NOW,
            fence,
        });
        let group = Group {
            granted: turn.is_some(),
            ..active()
        };
        let mut record = Record {
            group,
            turn,
            reusable: Some(session),
            unsteered: false,
            cleaning: None,
        };
        let following = Following {
            started_at: ago(0),
            heard_at: ago(0),
            interrupted_at: None,
            can_steer: true,
            owes_context: false,
        };
        let mut hand = InHand {
            session: Some(OpenSession {
                id: session,
                idle_since: ago(0),
                surplus: false,
                closing: false,
            }),
            turn: turn.map(|_| following),
            stopwatch: ago(0),
            ..InHand::default()
        };
        twist(&mut record, &mut hand);
        assert_eq!(
            step::next(&record, &hand, &Limits::default(), NOW),
            expected,
            "{record:?} {hand:?}"
        );
    }
}

#[test]
fn a_failure_does_not_lift_a_block_that_waits_for_a_person() {
    let mut group = active();
    group.found_damaged("a column".into());
    let before = group.block.clone();
    group.fail(Cause::Worktree("it cannot be cleaned".into()), None, AT);
    assert_eq!(group.block, before);
    assert!(group.is_halted());
}

#[test]
fn a_braked_group_on_a_fallback_profile_is_waiting_for_its_brake() {
    let provider = toml::from_str("kind = 'codex'\ncommand = ['codex']").unwrap();
    let config = crate::config::Config::new("acme/widgets", "codex", provider, "/".as_ref());
    let group = Group {
        fallback: Some("spare".into()),
        brake: Some(crate::queue::Brake::ItemTokens),
        ..active()
    };
    let waiting_for = notice::waiting_for(&group, GroupState::Paused, None, None, &config);
    assert!(waiting_for.contains("limits.tokens_per_item"), "{waiting_for}");
}
