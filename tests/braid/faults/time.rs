//! The machine sleeps, or its clock is set.

use std::time::Duration;

use braid::group::{GroupState, TurnState};
use nix::sys::signal::Signal;

use super::{database, quiet_turn, suspend};
use crate::world::{Mode, World, seconds};

/// To Braid, records that are an hour ahead are the same as a clock that is an hour behind.
const THE_CLOCK_GOES_BACK_AN_HOUR: &str = "BEGIN;
    UPDATE items SET read_at = read_at + 3600000;
    UPDATE groups SET quiet_from = quiet_from + 3600000, changed_at = changed_at + 3600000,
        unassign_at = unassign_at + 3600000,
        block = json_set(block, '$.retry_at', strftime('%Y-%m-%dT%H:%M:%fZ', block ->> 'retry_at', '+1 hour'));
    UPDATE events SET at = at + 3600000;
    UPDATE turns SET started_at = started_at + 3600000, ended_at = ended_at + 3600000;
    UPDATE write_intents SET changed_at = changed_at + 3600000, sent_at = sent_at + 3600000;
    COMMIT";

#[tokio::test]
async fn a_suspension_is_neither_silence_nor_part_of_the_turns_length() {
    let world = World::start_with(Mode::App, |config| {
        config.limits.stall_seconds = seconds(4.0);
        config.limits.turn_seconds = seconds(4.0);
    })
    .await;
    let (issue, turn) = quiet_turn(&world).await;
    suspend(world.pid()).await;
    tokio::time::sleep(Duration::from_millis(4500)).await;
    world.signal(Signal::SIGCONT);

    turn.reply("Awake again.").await;
    let report = world.until_state(issue, GroupState::Idle).await;
    let states: Vec<_> = report.recent_turns.iter().map(|turn| turn.state).collect();
    assert_eq!(states, [TurnState::Completed]);
}

#[tokio::test]
async fn a_quiet_window_keeps_its_length_when_the_clock_is_set_back() {
    let world = World::start_with(Mode::App, |config| config.scheduler.quiet_seconds = seconds(2.0)).await;
    let issue = world.idle_issue("It wobbles.").await;
    world.maintainer.comment(issue, "It rattles too.");
    world.until_state(issue, GroupState::Debouncing).await;
    database(&world)
        .execute_batch(THE_CLOCK_GOES_BACK_AN_HOUR)
        .unwrap();

    world.next_turn().await.reply("Noted.").await;
    world.assert_quiet().await;
    assert!(world.log().contains("the clock was set back"));
}

#[tokio::test]
async fn a_back_off_keeps_its_length_when_the_clock_is_set_back_between_two_starts() {
    let mut world = World::start_with(Mode::App, |config| {
        config.runtime.retry_seconds = seconds(2.0);
        config.hooks.setup = Some(vec!["false".into()]);
    })
    .await;
    let issue = world.maintainer.open_issue("A widget wobbles", "@braid why?");
    world.until_state(issue, GroupState::Blocked).await;
    world.stop().await;
    database(&world)
        .execute_batch(THE_CLOCK_GOES_BACK_AN_HOUR)
        .unwrap();

    world.config.hooks.setup = None;
    world.serve().await;
    world.next_turn().await.reply("The axle is loose.").await;
    assert!(!world.log().contains("could not be read"));
}
