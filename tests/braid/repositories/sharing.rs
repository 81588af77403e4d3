//! What repositories share: slots, limits and the rate budget.

use braid::model::ids::ItemNumber;

use super::{mention_in, two_repositories};
use crate::costs::{self, Fleet};
use crate::world::{Mode, World, eventually, in_both_modes};

async fn until_waiting(world: &World, count: usize, words: &str) {
    eventually("the requests to wait", async || {
        let groups = world.status().await.groups;
        let waiting = groups.iter().filter(|group| group.waiting_for.contains(words));
        (waiting.count() == count).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_free_slot_goes_to_the_repository_that_has_had_less() {
    let (world, gadgets) =
        two_repositories(Mode::App, |world| world.config.limits.concurrent_turns = 1).await;
    let (_, running) = mention_in(&world, &world.github, "first").await;
    for _ in 0..3 {
        world.maintainer.open_issue("More", "@braid another widget");
    }
    until_waiting(&world, 3, "free slot").await;
    gadgets
        .by("maintainer")
        .open_issue("Hum", "@braid the only gadget");
    until_waiting(&world, 4, "free slot").await;
    running.end();
    assert!(world.next_turn().await.input().contains("the only gadget"));
}

#[tokio::test]
async fn the_daily_limit_counts_the_turns_of_every_repository() {
    let (world, gadgets) = two_repositories(Mode::App, |world| world.config.limits.turns_per_day = 2).await;
    mention_in(&world, &world.github, "one")
        .await
        .1
        .reply("One.")
        .await;
    mention_in(&world, &gadgets, "two").await.1.reply("Two.").await;
    world.maintainer.open_issue("Three", "@braid three");
    world.until_notice(ItemNumber(2), "day").await;
    world.assert_quiet().await;
}

#[tokio::test]
async fn a_pause_holds_every_repository() {
    let (world, gadgets) = two_repositories(Mode::App, |_| {}).await;
    world.operator.run("pause").await.succeeded();
    gadgets.by("maintainer").open_issue("Hum", "@braid why?");
    until_waiting(&world, 1, "resume").await;
    world.operator.run("resume").await.succeeded();
    world.next_turn().await.end();
}

#[tokio::test]
async fn twenty_idle_repositories_cost_at_most_120_requests_a_minute_and_hear_a_mention_in_three_looks() {
    in_both_modes(async |mode| {
        let mut fleet = Fleet::new(mode, 20).await;
        fleet.serve(25).await;
        let rate = fleet.idle_requests_a_minute(2).await;
        assert!(rate <= 120.0, "{rate} in {mode:?}");
        let (looks, _) = fleet.wait_for_a_mention().await;
        assert!(looks <= 3, "{looks} in {mode:?}");
    })
    .await;
}

#[tokio::test]
async fn an_answered_mention_on_500_comments_costs_at_most_14_points() {
    let points = costs::points_of_an_answered_mention(&World::start(Mode::App).await, 500).await;
    assert!(points <= 14, "{points}");
}
