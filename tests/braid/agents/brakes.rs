//! The limits. Each delays a request without dropping it, says so, and holds across a crash.

use braid::demo::standin::{OPERATOR, Outcome};
use braid::group::TurnState::{Completed, Failed};
use braid::model::time::{DAY, HOUR};

use super::*;
use crate::world::seconds;

/// Kills and restarts Braid, and checks that it neither starts a turn nor says anything more.
async fn assert_holds_across_a_crash(world: &mut World, item: ItemNumber) {
    world.assert_quiet().await;
    let (before, writes) = (world.item(item).await.group, world.github.writes().len());
    world.kill().await;
    world.serve().await;
    world.assert_quiet().await;
    let after = world.item(item).await.group;
    assert_eq!(
        (after.state, after.until, after.turns),
        (before.state, before.until, before.turns)
    );
    assert_eq!(
        (world.notices(item).len(), world.github.writes().len()),
        (1, writes)
    );
}

#[tokio::test]
async fn an_agent_that_wakes_itself_through_plain_gh_is_braked_and_it_is_said_once() {
    let mut world = World::start_with(Mode::Token, |config| config.limits.turns_per_item_per_hour = 3).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "@braid look");
    for round in 0..3 {
        let turn = world.next_turn().await;
        world
            .github
            .by(OPERATOR)
            .comment(issue, &format!("Note to self, number {round}."));
        turn.reply(&format!("Round {round}.")).await;
    }
    world.until_notice(issue, "limits.turns_per_item_per_hour").await;
    let report = world.until_state(issue, GroupState::Paused).await;
    assert_eq!(report.group.until, Some(report.recent_turns[0].started_at + HOUR));
    world
        .maintainer
        .comment(issue, "@braid a mention does not lift it.");
    assert_holds_across_a_crash(&mut world, issue).await;
    let said = world
        .github
        .writes()
        .into_iter()
        .filter(|write| write.input.to_string().contains("Waiting."));
    assert_eq!(said.count(), 1);
    world.idle_issue("Other items go on.").await;

    world.config.limits.turns_per_item_per_hour = 4;
    restart(&mut world).await;
    let turn = world.next_turn().await;
    assert!(turn.input().contains("number 2.") && turn.input().contains("does not lift it"));
    finish(&world, issue, turn, "Sorry.").await;
    world.until_no_notice(issue).await;
}

#[tokio::test]
async fn the_days_turns_are_shared_by_all_items_and_never_overshot() {
    let mut world = World::start_with(Mode::App, |config| config.limits.turns_per_day = 2).await;
    world.operator.run("pause").await.succeeded();
    let mut issues = Vec::new();
    for _ in 0..3 {
        issues.push(world.maintainer.open_issue("Wobble", "@braid look"));
        world.settle().await;
    }
    world.operator.run("resume").await.succeeded();
    for _ in 0..2 {
        world.next_turn().await.reply("Seen.").await;
    }
    world.until_notice(issues[2], "limits.turns_per_day").await;
    assert_holds_across_a_crash(&mut world, issues[2]).await;
    let first = world.item(issues[0]).await.recent_turns[0].started_at;
    let second = world.item(issues[1]).await.recent_turns[0].started_at;
    assert_eq!(
        world.item(issues[2]).await.group.until,
        Some(first.min(second) + DAY)
    );

    world.config.limits.turns_per_day = 3;
    restart(&mut world).await;
    finish(&world, issues[2], world.next_turn().await, "Seen.").await;
}

#[tokio::test]
async fn a_freed_slot_goes_to_a_mention_before_an_older_wake_even_after_a_crash() {
    let mut world = World::start_with(Mode::App, |config| config.limits.concurrent_turns = 1).await;
    let woken = world.idle_issue("The first.").await;
    let (running, _lost) = world.mention_new_issue("The second.").await;
    world.maintainer.comment(woken, "A remark.");
    world.settle().await;
    let mentioned = world.maintainer.open_issue("Wobble", "@braid the third.");
    world.settle().await;
    world.kill().await;
    world.serve().await;

    for (item, words) in [
        (running, "The second."),
        (mentioned, "the third."),
        (woken, "A remark."),
    ] {
        let turn = world.next_turn().await;
        assert!(turn.input().contains(words), "{}", turn.input());
        world.settle().await;
        let groups = world.status().await.groups;
        assert_eq!(
            groups
                .iter()
                .filter(|group| group.state == GroupState::Running)
                .count(),
            1
        );
        finish(&world, item, turn, "Seen.").await;
    }
}

#[tokio::test]
async fn failing_checks_wake_only_so_often_until_a_person_comments() {
    let mut world = World::start_with(Mode::App, |config| config.limits.automatic_wakes = 2).await;
    let pull = world
        .maintainer
        .open_pr("mend", "Mend the axle", "@braid mend it");
    for _ in 0..3 {
        let mut turn = world.next_turn().await;
        turn.ok("git commit --allow-empty -m Try && git push").await;
        finish(&world, pull, turn, "Pushed.").await;
        world.settle().await;
        world
            .maintainer
            .report_check(&world.github.pull(pull).head_sha, "test", Outcome::Failure, "no");
    }
    world.until_notice(pull, "limits.automatic_wakes").await;
    assert_holds_across_a_crash(&mut world, pull).await;

    world.maintainer.comment(pull, "Keep trying.");
    let turn = world.next_turn().await;
    assert!(turn.input().contains("Keep trying.") && turn.input().to_lowercase().contains("checks"));
}

#[tokio::test]
async fn a_usage_limit_holds_every_group_of_its_provider() {
    let mut world = World::start(Mode::App).await;
    let (first, turn) = world.mention_new_issue("It wobbles.").await;
    let resets_at = from_now(3600);
    turn.0.fail(ModelFailure::UsageLimit { resets_at });
    world
        .until_notice(
            first,
            &format!("usage limit is reached. The request runs at {resets_at}"),
        )
        .await;
    let second = world.maintainer.open_issue("Squeak", "@braid look");
    world.until_notice(second, &resets_at.to_string()).await;
    assert_holds_across_a_crash(&mut world, first).await;
    assert_eq!(world.item(second).await.group.turns, 0);
}

#[tokio::test]
async fn a_usage_limit_lifts_at_its_reset_and_spends_no_try() {
    let world = World::start_with(Mode::App, |config| config.runtime.retry_seconds = seconds(0.01)).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    // A provider whose clock is behind names a time that has passed.
    for resets_at in [from_now(2), Time(1000), Time(1000), Time(1000)] {
        turn.0.fail(ModelFailure::UsageLimit { resets_at });
        turn = world.next_turn().await;
        assert!(world.item(issue).await.recent_turns.last().unwrap().started_at >= resets_at);
    }
    finish(&world, issue, turn, "At last.").await;
    assert_eq!(
        turn_states(&world, issue).await,
        [Failed, Failed, Failed, Failed, Completed]
    );
    assert!(
        !world
            .github
            .writes()
            .iter()
            .any(|write| write.input.to_string().contains("Blocked"))
    );
}

#[tokio::test]
async fn a_busy_turn_ends_at_its_length_limit_and_is_not_run_again_unasked() {
    let mut world = World::start_with(Mode::App, |config| config.limits.turn_seconds = seconds(2.0)).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    patiently("the limit", async {
        while turn.run("sleep 0.1").await.is_some() {}
    })
    .await;
    world.until_notice(issue, "limits.turn_seconds").await;
    world.config.limits.turn_seconds = seconds(3600.0);
    assert_holds_across_a_crash(&mut world, issue).await;

    let turn = ask_again(&world, issue).await;
    assert!(
        turn.input().contains("cut short: it ran for limits.turn_seconds"),
        "{}",
        turn.input()
    );
    finish(&world, issue, turn, "Quicker now.").await;
    assert_eq!(turn_states(&world, issue).await, [Failed, Completed]);
}
