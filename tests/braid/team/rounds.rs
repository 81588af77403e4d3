//! `review.rounds`: the loop between the reviewer and the implementer, and each way in which it ends.

use braid::model::ids::ItemNumber;

use super::{IMPLEMENTER, NO_FINDINGS, REVIEWER, finding, open_pull, push, turn_of};
use crate::memory::assert_holds;
use crate::world::{Mode, World, in_both_modes};

/// Braid's own pull request, which its agent has just marked ready.
async fn ready_pull(mode: Mode, rounds: u32) -> (World, ItemNumber) {
    let world = World::start_with(mode, |config| config.review.rounds = rounds).await;
    let pull = open_pull(world.mention_new_issue("It wobbles.").await.1).await;
    let mut turn = turn_of(&world, IMPLEMENTER, pull).await;
    push(&mut turn, "try-1").await;
    turn.ok("braid gh pr ready").await;
    turn.end();
    (world, pull)
}

async fn review(world: &World, pull: ItemNumber, command: &str) {
    let mut turn = turn_of(world, REVIEWER, pull).await;
    turn.ok(command).await;
    turn.end();
}

#[tokio::test]
async fn two_agents_that_always_disagree_stop_after_the_last_round() {
    in_both_modes(async |mode| {
        let (world, pull) = ready_pull(mode, 3).await;
        for round in 1..=3 {
            let objection = format!("Objection {round}.");
            review(&world, pull, &finding(&format!("try-{round}"), &objection)).await;
            if round < 3 {
                let mut turn = turn_of(&world, IMPLEMENTER, pull).await;
                assert_holds(turn.input(), &[&objection], &[]);
                push(&mut turn, &format!("try-{}", round + 1)).await;
                // Going back to a draft must not buy more rounds.
                turn.ok("braid gh pr ready --undo && braid gh pr ready").await;
                turn.end();
            }
        }
        let notice = world.until_notice(pull, "This needs a person now").await;
        assert_holds(&notice, &["round 3 was the last"], &[]);
        world.assert_quiet().await;
        assert_eq!(world.github.pull(pull).reviews.len(), 3);

        world.maintainer.comment(pull, "The reviewer is right.");
        let mut turn = turn_of(&world, IMPLEMENTER, pull).await;
        push(&mut turn, "try-4").await;
        turn.end();
        world.assert_quiet().await;
        assert_holds(&world.notices(pull).concat(), &[], &["needs a person"]);
    })
    .await;
}

#[tokio::test]
async fn a_round_with_no_findings_ends_the_loop() {
    in_both_modes(async |mode| {
        let (world, pull) = ready_pull(mode, 2).await;
        review(&world, pull, NO_FINDINGS).await;
        world.until_notice(pull, "round 1 had no findings").await;
        world.assert_quiet().await;
    })
    .await;
}

#[tokio::test]
async fn a_person_restarts_the_loop_by_marking_the_pull_request_ready_again() {
    let (world, pull) = ready_pull(Mode::App, 1).await;
    review(&world, pull, NO_FINDINGS).await;
    world.until_notice(pull, "round 1 had no findings").await;

    world.maintainer.convert_to_draft(pull);
    world.assert_quiet().await;
    world.maintainer.ready(pull);
    review(&world, pull, &finding("try-1", "On second thoughts, why?")).await;
    world.until_notice(pull, "round 1 was the last").await;
}

#[tokio::test]
async fn an_answer_with_no_push_ends_the_loop() {
    in_both_modes(async |mode| {
        let (world, pull) = ready_pull(mode, 2).await;
        review(
            &world,
            pull,
            "braid gh pr review --request-changes -b 'Start again.'",
        )
        .await;
        turn_of(&world, IMPLEMENTER, pull)
            .await
            .reply("It is right as it is.")
            .await;
        world.until_notice(pull, "without a change").await;
        world.assert_quiet().await;
    })
    .await;
}

#[tokio::test]
async fn the_loop_goes_on_after_a_crash() {
    let (mut world, pull) = ready_pull(Mode::App, 2).await;
    let mut turn = turn_of(&world, REVIEWER, pull).await;
    turn.ok(&finding("try-1", "Why?")).await;
    world.kill().await;
    world.serve().await;
    review(&world, pull, &finding("try-1", "Why?")).await;
    let mut turn = turn_of(&world, IMPLEMENTER, pull).await;
    push(&mut turn, "try-2").await;
    turn.end();
    review(&world, pull, NO_FINDINGS).await;
    world.until_notice(pull, "round 2 had no findings").await;
    assert_eq!(world.github.pull(pull).threads.len(), 1);
}

#[tokio::test]
async fn nothing_is_reviewed_unasked_by_default_or_on_a_persons_pull_request() {
    let (world, _) = ready_pull(Mode::App, 0).await;
    world.assert_quiet().await;

    let world = World::start_with(Mode::App, |config| config.review.rounds = 2).await;
    let pull = world.maintainer.open_pr("axle", "Mend it", "");
    world.maintainer.convert_to_draft(pull);
    world.maintainer.label(pull, "braid");
    let mut turn = turn_of(&world, IMPLEMENTER, pull).await;
    turn.ok("braid gh pr ready").await;
    turn.end();
    world.assert_quiet().await;
}
