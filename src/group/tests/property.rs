//! A group driven through any order of events, by a model of the little that the Store and the Queue add.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::config::{Config, Provider, ProviderKind};

#[derive(Clone, Debug)]
enum Input {
    Event(EventKind, bool),
    Become(State, bool),
    /// The Queue grants a slot if it may, and the turn begins.
    Begin,
    /// The same, but the turn cannot be prepared.
    Setback,
    Limit(Fence),
    End(TurnEnd),
    Pause,
    Resume,
    Sleep(u64),
}

struct Model {
    group: Group,
    at: Moment,
    /// The live turn's fence, if there is a live turn.
    turn: Option<Option<Fence>>,
    is_wanted: bool,
    /// Turns lost in a row, with no person asking in between.
    lost: u32,
}

impl Model {
    fn may_run(&self) -> bool {
        let due = |block: &Blocker| block.retry_at.is_some_and(|at| at <= self.at.now);
        self.turn.is_none()
            && self.is_wanted
            && !self.group.is_stopped_or_paused()
            && self.group.block.as_ref().is_none_or(due)
    }

    fn fence(&mut self, fence: Fence) {
        self.turn = self
            .turn
            .map(|earlier| earlier.filter(|_| !fence.revokes()).or(Some(fence)));
    }

    fn receive(&mut self, kind: EventKind, held: bool) {
        let Decision { outcome, reset } = self.group.receive(&change(kind), held, self.at);
        self.is_wanted |= matches!(outcome, EventOutcome::Queued(urgency) if urgency != Urgency::Passive);
        if let Some(Reset::RunningTurn(fence)) = reset {
            self.fence(fence);
        }
    }

    fn apply(&mut self, input: &Input) {
        match *input {
            Input::Event(kind, held) => self.receive(kind, held),
            Input::Become(state, grants_turn) if ![state, State::Merged].contains(&self.group.item_state) => {
                self.group.item_state = state;
                self.receive(EventKind::Lifecycle { grants_turn }, false);
            }
            Input::Begin if self.may_run() => {
                self.group.begin_turn(&crate::queue::Batch::default(), Vec::new());
                (self.turn, self.is_wanted) = (Some(None), false);
            }
            Input::Setback if self.may_run() => self.group.fail(Cause::AgentMissing, None, self.at),
            Input::Limit(fence) => self.fence(fence),
            Input::End(ref end) if self.turn.is_some() => {
                let state = self
                    .group
                    .end_turn(end, self.turn.take().flatten(), Answer::NotOwed, self.at)
                    .state;
                self.is_wanted |= state != TurnState::Completed;
                self.lost += u32::from(state == TurnState::Unknown && *end == LOST);
            }
            Input::Pause if self.group.phase != Phase::Dormant => self.group.paused = true,
            Input::Resume => self.group.resume(),
            Input::Sleep(seconds) => {
                self.at.now = self.at.now + Duration::from_secs(seconds);
                self.group
                    .expire(self.at.now)
                    .into_iter()
                    .for_each(|fence| self.fence(fence));
            }
            _ => {}
        }
        self.is_wanted &= self.group.phase == Phase::Active;
        self.group.reconcile(self.turn.is_some(), self.is_wanted);
        self.is_wanted &= self.group.phase == Phase::Active;
        if self.group.failures == 0 {
            self.lost = 0;
        }
    }
}

const LOST: TurnEnd = TurnEnd::Unknown { collateral: false };

fn inputs() -> impl Strategy<Value = Input> {
    let timings = [Timing::Now, Timing::Debounced, Timing::NextTurn].map(EventKind::Invalidate);
    let kinds = [
        MENTION,
        MENTION,
        STOP,
        WAKE,
        EventKind::Assign,
        EventKind::Unassign,
        EventKind::OriginEcho,
    ];
    let ends = vec![
        TurnEnd::Completed,
        TurnEnd::Interrupted,
        LOST,
        LOST,
        LOST,
        TurnEnd::Unknown { collateral: true },
        failure(FailureKind::Other),
        failure(FailureKind::UsageLimit { resets_at: None }),
    ];
    let states = vec![
        State::Open,
        State::Open,
        State::Open,
        State::Closed,
        State::Closed,
        State::Merged,
    ];
    prop_oneof![
        6 => (select([&kinds[..], &timings].concat()), any::<bool>()).prop_map(|(kind, held)| Input::Event(kind, held)),
        1 => (select(states), any::<bool>()).prop_map(|(state, trusted)| Input::Become(state, trusted)),
        8 => Just(Input::Begin),
        8 => select(ends).prop_map(Input::End),
        1 => select(vec![Fence::Stalled, Fence::Overran, Fence::Shutdown]).prop_map(Input::Limit),
        1 => select(vec![Input::Setback, Input::Pause, Input::Resume, Input::Resume]),
        2 => select(vec![1, 30, 1000]).prop_map(Input::Sleep),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_happens_a_request_runs_or_the_status_comment_says_what_would_let_it(
        inputs in prop::collection::vec(inputs(), 1..80),
    ) {
        let provider = Provider::new(ProviderKind::Codex, ["codex"]);
        let config = Config::new("owner/name", "agent", provider, "/instance".as_ref());
        let group = Group::dormant(GroupId::main(ItemNumber(1)), ItemKind::Pr);
        let mut model = Model { group, at: AT, turn: None, is_wanted: false, lost: 0 };
        for input in &inputs {
            let (before, turn_before) = (model.group.clone(), model.turn);
            model.apply(input);
            let Model { group, turn, is_wanted, lost, .. } = &model;
            let said = notice::paragraphs(group, &config).join("\n");
            let is_open = group.item_state == State::Open;

            // A slot is held by a live turn and by nothing else, and a turn outlives its assignment only fenced.
            prop_assert_eq!(group.granted, turn.is_some());
            prop_assert!(*turn != Some(None) || group.phase == Phase::Active);

            let summons = match input {
                Input::Event(MENTION, _) => group.item_state != State::Closed,
                Input::Event(EventKind::Assign, _) => is_open,
                _ => false,
            };
            let activates = summons && before.phase != Phase::Active;
            prop_assert_eq!(group.generation.0, before.generation.0 + u32::from(activates));
            if summons && turn.is_none() {
                prop_assert_eq!(model.may_run(), !group.paused);
            }
            prop_assert!(group.paused || !before.paused || matches!(input, Input::Resume));
            prop_assert!(group.stopped || !before.stopped || summons);
            if matches!(input, Input::Become(..)) {
                prop_assert_eq!(*turn, turn_before, "closing never interrupts");
            }

            let halted = group.block.as_ref().is_some_and(|block| block.retry_at.is_none());
            if *is_wanted && turn.is_none() && (halted || group.is_stopped_or_paused()) {
                prop_assert!(said.contains("`braid resume") || (is_open && said.contains("Mention `@braid`")), "{}", said);
            }
            prop_assert!(*lost < 3 || (*lost == 3 && halted), "a lost request runs again twice at most");
            prop_assert!(is_open || *is_wanted || turn.is_some() || group.phase != Phase::Active);
            prop_assert!(!said.contains("the program's words"));
        }
    }
}
