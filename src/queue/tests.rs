use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::ids::ItemNumber;

const NOW: Time = Time(1_000_000_000);

fn group(item: u32, batch: Batch) -> Waiting {
    Waiting {
        id: GroupId::main(ItemNumber(item)),
        batch,
        scheduler: Scheduler::default(),
        quiet_from: NOW,
        not_before: None,
        automatic_turns: 0,
        hour_full_since: None,
        provider_limited_until: None,
        runner: None,
        item_tokens: 0,
    }
}

fn mention(item: u32) -> Waiting {
    group(
        item,
        Batch {
            urgent: 1,
            ..Batch::default()
        },
    )
}

fn verdict(group: Waiting, load: Load) -> Verdict {
    plan(&[group], &room(load), &Limits::default(), NOW)[0].1
}

fn room(all: Load) -> Room {
    Room {
        slots: u32::MAX,
        all,
        ..Room::default()
    }
}

#[test]
fn the_last_fifth_of_the_day_is_kept_for_repositories_below_their_share() {
    for (repositories, own_turns, all_turns, is_granted) in [
        (1, 199, 199, true),
        (4, 159, 159, true),
        (4, 160, 160, false),
        (4, 50, 160, false),
        (4, 49, 199, true),
        (4, 0, 200, false),
    ] {
        let load = Load {
            repositories,
            day: vec![NOW; all_turns],
            ..Load::default()
        };
        let room = Room {
            own_turns,
            ..room(load)
        };
        let verdict = plan(&[mention(1)], &room, &Limits::default(), NOW)[0].1;
        assert_eq!(
            verdict == Verdict::Grant,
            is_granted,
            "{own_turns} of {all_turns}"
        );
    }
}

#[test]
fn a_batch_runs_after_the_quiet_window_or_at_the_threshold_or_on_a_mention() {
    let quiet = Verdict::Until(NOW + Duration::from_secs(30));
    for (batch, expected) in [
        (
            Batch {
                batched: 7,
                ..Batch::default()
            },
            quiet,
        ),
        (
            Batch {
                batched: 7,
                automatic: 1,
                ..Batch::default()
            },
            Verdict::Grant,
        ),
        (
            Batch {
                resumed: 20,
                ..Batch::default()
            },
            quiet,
        ),
        (
            Batch {
                urgent: 1,
                ..Batch::default()
            },
            Verdict::Grant,
        ),
    ] {
        assert_eq!(verdict(group(1, batch), Load::default()), expected, "{batch:?}");
    }
}

#[test]
fn each_brake_says_when_it_lifts() {
    let earlier = Time(NOW.0 - 1000);
    let braked = |group, load| match verdict(group, load) {
        Verdict::Braked(brake) => brake,
        other => panic!("{other:?}"),
    };
    let paused = Room {
        paused: true,
        ..room(Load::default())
    };
    assert_eq!(
        plan(&[mention(1)], &paused, &Limits::default(), NOW)[0].1,
        Verdict::Braked(Brake::Paused)
    );
    assert_eq!(
        braked(
            mention(1),
            Load {
                day: vec![earlier; 199],
                starting: 1,
                ..Load::default()
            }
        ),
        Brake::Day { until: earlier + DAY }
    );
    assert_eq!(
        braked(
            Waiting {
                hour_full_since: Some(earlier),
                ..mention(1)
            },
            Load::default()
        ),
        Brake::ItemHour {
            until: earlier + HOUR
        }
    );
    let checks = Waiting {
        quiet_from: Time(0),
        automatic_turns: 3,
        ..group(
            1,
            Batch {
                automatic: 1,
                ..Batch::default()
            },
        )
    };
    assert_eq!(braked(checks, Load::default()), Brake::AutomaticWakes);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn free_slots_are_filled_exactly_and_mentions_go_first(
        batches in prop::collection::vec((0..2u32, 0..1000i64), 0..12),
        slots_taken in 0..6u32,
    ) {
        let waiting: Vec<_> = (0..).zip(&batches)
            .map(|(item, &(urgent, at))| group(item, Batch { urgent, batched: 8, oldest: Time(at), ..Batch::default() }))
            .collect();
        let plan = plan(&waiting, &room(Load { slots_taken, ..Load::default() }), &Limits::default(), NOW);
        let rank = |id: &GroupId| (batches[id.item.0 as usize].0 == 0, batches[id.item.0 as usize].1);
        let (granted, left): (Vec<_>, Vec<_>) = plan.iter().partition(|(_, verdict)| *verdict == Verdict::Grant);
        prop_assert_eq!(granted.len(), waiting.len().min(4usize.saturating_sub(slots_taken as usize)));
        prop_assert!(granted.iter().all(|(a, _): &(_, _)| left.iter().all(|(b, _): &(_, _)| rank(a) <= rank(b))));
    }
}
