//! How a group starts, stops and ends, through webhooks and through polling alike.

use std::time::Duration;

use braid::demo::agents::Agent;
use braid::demo::standin::{StandIn, Verdict};
use braid::group::GroupState::{self, Dormant, Idle, Paused, Retired, Sleeping};
use braid::model::ids::ItemNumber;

use super::{WHOLE, assert_holds, finish, summon};
use crate::world::{Mode, World, in_both_modes, seconds};

/// Fails unless the group comes to rest in this state and generation.
async fn assert_rests(world: &World, item: ItemNumber, state: GroupState, generation: u32) {
    world.assert_quiet().await;
    let report = world.item(item).await;
    assert_eq!(
        (report.group.state, report.group.generation.0),
        (state, generation),
        "{:#?}",
        report.events
    );
}

#[tokio::test]
async fn a_mention_in_a_description_or_a_review_activates_the_item() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let issue = world.maintainer.open_issue("A widget wobbles", "Why, @braid?");
        let turn = world.next_turn().await;
        assert_holds(
            turn.input(),
            &["mention in the description of #1 by maintainer (a request for you)"],
            &[],
        );
        finish(&world, turn).await;
        world
            .maintainer
            .edit_description(issue, "Why, @braid? It counts once.");
        assert_rests(&world, issue, Idle, 1).await;

        let pull = world.maintainer.open_pr("work", "Steady it", "");
        world.settle().await;
        let review = world
            .maintainer
            .review(pull, Verdict::Commented, "@braid finish this", &[])
            .review;
        assert_holds(
            world.next_turn().await.input(),
            &[&format!("mention in {review}")],
            &[],
        );
    })
    .await;
}

#[tokio::test]
async fn the_label_or_the_assignee_activates_and_its_removal_interrupts_and_sleeps() {
    in_both_modes(async |mode| {
        let world = World::start_with(mode, |config| config.github.assignee = Some("robot".into())).await;
        let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
        world.maintainer.label(issue, "Braid");
        let turn = world.next_turn().await;
        assert_holds(
            turn.input(),
            &["#1 labelled for Braid by maintainer (a request for you)"],
            &[],
        );
        world.maintainer.unlabel(issue, "Braid");
        turn.interrupted().await;
        world.maintainer.comment(issue, "Nobody is listening.");
        assert_rests(&world, issue, Sleeping, 1).await;

        world.maintainer.assign(issue, "robot");
        let turn = world.next_turn().await;
        assert_holds(
            turn.input(),
            &[
                WHOLE,
                "Nobody is listening.",
                "#1 assigned to Braid by maintainer",
            ],
            &[],
        );
        world.maintainer.unassign(issue, "robot");
        turn.interrupted().await;
        assert_rests(&world, issue, Sleeping, 2).await;
    })
    .await;
}

#[tokio::test]
async fn a_label_put_back_within_the_quiet_window_costs_the_agent_nothing() {
    let world = World::start_with(Mode::App, |config| {
        config.scheduler.quiet_seconds = seconds(3600.0)
    })
    .await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    world.maintainer.label(issue, "braid");
    let mut turn = world.next_turn().await;
    world.maintainer.unlabel(issue, "braid");
    turn.comment("Still at work.").await;
    assert!(world.item(issue).await.group.until.is_some());
    world.maintainer.label(issue, "braid");
    turn.comment("And still.").await;
    let group = world.item(issue).await.group;
    assert_eq!((group.until, group.generation.0), (None, 1));
}

#[tokio::test]
async fn a_label_from_someone_who_may_not_mention_starts_nothing_until_a_maintainer_applies_it_again() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        for (login, notices) in [("triager", 0), ("writer", 1)] {
            let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
            world.github.by(login).label(issue, "braid");
            assert_rests(&world, issue, Dormant, 0).await;
            assert_eq!(world.notices(issue).len(), notices);

            super::a_moment_passes(&world);
            world.maintainer.unlabel(issue, "braid");
            world.maintainer.label(issue, "braid");
            finish(&world, world.next_turn().await).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_stop_interrupts_and_holds_every_wake_until_the_next_mention() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let (issue, turn) = world.mention_new_issue("It wobbles.").await;
        world.maintainer.comment(issue, " @Braid stop\r\n");
        turn.interrupted().await;
        world.maintainer.comment(issue, "A remark meanwhile.");
        assert_rests(&world, issue, Paused, 1).await;
        world.until_notice(issue, "**Stopped.**").await;

        world.maintainer.comment(issue, "@braid stop using unwrap");
        assert_holds(
            world.next_turn().await.input(),
            &["stop using unwrap", "A remark meanwhile."],
            &[],
        );
    })
    .await;
}

#[tokio::test]
async fn a_mention_taken_back_before_it_is_served_starts_no_turn() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        world.operator.run("pause").await.succeeded();
        let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
        let [edited, deleted] =
            ["@braid one", "@braid two"].map(|text| world.maintainer.comment(issue, text));
        world
            .until_item(issue, "two requests", |report| report.group.pending_events == 2)
            .await;
        world.maintainer.edit_comment(edited, "Never mind.");
        world.maintainer.delete_comment(deleted);
        world.settle().await;
        world.operator.run("resume").await.succeeded();
        world.assert_quiet().await;
        assert_eq!(world.item(issue).await.group.turns, 0);
    })
    .await;
}

#[tokio::test]
async fn closing_grants_one_last_turn_and_reopening_one_more() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
        world.github.by("writer").close_as_not_planned(issue);
        turn.comment("A close never interrupts.").await;
        turn.end();
        let turn = world.next_turn().await;
        assert_holds(
            turn.input(),
            &["closed (not planned)", "#1 closed by writer", "your last turn"],
            &[],
        );
        world.maintainer.comment(issue, "This wakes nobody.");
        finish(&world, turn).await;
        world.maintainer.comment(issue, "@braid nor does this");
        world.until_notice(issue, "this is closed").await;
        assert_rests(&world, issue, Sleeping, 1).await;

        world.maintainer.reopen(issue);
        let turn = world.next_turn().await;
        assert_holds(
            turn.input(),
            &["#1 reopened by maintainer", "This wakes nobody."],
            &["your last turn"],
        );
        turn.end();
        assert_rests(&world, issue, Idle, 1).await;
        world.until_no_notice(issue).await;
    })
    .await;
}

#[tokio::test]
async fn an_outsiders_close_or_reopen_changes_the_state_and_grants_no_turn() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let issue = world.idle_issue("It wobbles.").await;
        world.github.by("outsider").close(issue);
        assert_rests(&world, issue, Sleeping, 1).await;
        world.github.by("outsider").reopen(issue);
        assert_rests(&world, issue, Idle, 1).await;
    })
    .await;
}

#[tokio::test]
async fn merging_grants_one_last_turn_and_retires_the_group() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let pull = world.maintainer.open_pr("work", "Steady it", "");
        finish(&world, summon(&world, pull).await).await;
        world.maintainer.merge(pull);
        world.maintainer.delete_branch("work");
        let turn = world.next_turn().await;
        assert_holds(
            turn.input(),
            &["State: merged", "#1 merged by maintainer", "your last turn"],
            &[],
        );
        turn.reply("Thank you.").await;
        assert_rests(&world, pull, Retired, 1).await;
    })
    .await;
}

#[tokio::test]
async fn a_deleted_or_transferred_issue_retires_its_group_in_mid_turn() {
    in_both_modes(async |mode| {
        // No list shows what is gone, so polling leaves this to reconciliation.
        let reconcile = if mode == Mode::Token { 0.3 } else { 3600.0 };
        let world = World::start_with(mode, |config| {
            config.github.reconcile_seconds = seconds(reconcile)
        })
        .await;
        for remove in [
            braid::demo::standin::Person::delete_issue,
            braid::demo::standin::Person::transfer_issue,
        ] {
            let (issue, turn) = world.mention_new_issue("It wobbles.").await;
            remove(&world.maintainer, issue);
            turn.interrupted().await;
            assert_rests(&world, issue, Retired, 1).await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_renamed_repository_is_followed_without_a_reset_and_after_a_restart() {
    in_both_modes(async |mode| {
        let mut world = World::start(mode).await;
        let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
        world
            .maintainer
            .add_sub_issue(issue, world.maintainer.open_issue("A part", ""));
        let mut turn = summon(&world, issue).await;
        world.maintainer.rename_repository("gadgets");
        turn.comment("Under a new name.").await;
        finish(&world, turn).await;
        let turn = summon(&world, issue).await;
        assert_holds(
            turn.input(),
            &["# GitHub Issue: acme/gadgets#1", "Sub-issues: acme/gadgets#2"],
            &[WHOLE],
        );
        finish(&world, turn).await;

        world.stop().await;
        world.serve().await;
        let (other, turn) = world.mention_new_issue("It squeaks.").await;
        turn.reply("Still here.").await;
        assert_eq!(world.replies(other), ["Still here."]);
    })
    .await;
}

#[tokio::test]
async fn the_first_start_ignores_the_past_and_later_starts_catch_up() {
    in_both_modes(async |mode| {
        let mut world = World::new(mode, Agent::Scripted, StandIn::start().await).await;
        let earlier = world.maintainer.ago(Duration::from_secs(30));
        let issue = earlier.open_issue("A widget wobbles", "@braid an old request");
        earlier.label(issue, "braid");
        earlier.comment(issue, "@braid another");
        world.serve().await;
        world
            .maintainer
            .comment(issue, "A new remark, with `@braid` in code.");
        assert_rests(&world, issue, Dormant, 0).await;

        world.stop().await;
        world.maintainer.comment(issue, "@braid while you were out");
        world.serve().await;
        let turn = world.next_turn().await;
        assert_holds(turn.input(), &["an old request", "while you were out"], &[]);
        assert_eq!(turn.input().matches("(a request for you)").count(), 1);
    })
    .await;
}
