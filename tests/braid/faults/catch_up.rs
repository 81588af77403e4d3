//! What happens on GitHub while Braid is down.

use braid::demo::standin::{Fault, On, Verdict};
use braid::group::GroupState;

use crate::world::{Mode, World, seconds};

async fn catches_up(mode: Mode) {
    let mut world = World::start_with(mode, |config| config.limits.concurrent_turns = 8).await;
    let (edited, closed) = (
        world.idle_issue("Use swordfish.").await,
        world.idle_issue("It will close.").await,
    );
    world.maintainer.push("fix", "Fix it", &[("fix.txt", "fixed")]);
    let pull = world.maintainer.open_pr("fix", "A fix", "It is ready.");
    world.kill().await;

    let person = &world.maintainer;
    person.edit_description(edited, "Use nothing.");
    person.comment(edited, "A plain comment.");
    person.close(closed);
    person.comment(person.open_issue("New", ""), "@braid a new mention");
    person.label(person.open_issue("New", "A labelled Issue."), "braid");
    person.review(pull, Verdict::Commented, "@braid a review", &[]);
    person.delete_comment(person.comment(person.open_issue("New", ""), "@braid taken back"));
    world
        .github
        .by("outsider")
        .open_issue("New", "@braid an outsider");

    world.serve().await;
    let mut expected = vec![
        "A plain comment.",
        "closed",
        "a new mention",
        "A labelled Issue.",
        "a review",
    ];
    while !expected.is_empty() {
        let turn = world.next_turn().await;
        assert!(!turn.transcript().contains("swordfish"));
        let served = expected.iter().position(|words| turn.input().contains(words));
        expected.remove(served.unwrap_or_else(|| panic!("an unexpected turn:\n{}", turn.input())));
        turn.reply("Caught up.").await;
    }
    world.assert_quiet().await;
    world.until_state(closed, GroupState::Sleeping).await;

    world.stop().await;
    world.serve().await;
    world.assert_quiet().await;
}

#[tokio::test]
async fn what_webhooks_could_not_deliver_is_served_once_at_the_next_start() {
    catches_up(Mode::App).await;
}

#[tokio::test]
async fn what_no_poll_saw_is_served_once_at_the_next_start() {
    catches_up(Mode::Token).await;
}

#[tokio::test]
async fn a_failed_catch_up_is_tried_again_though_webhooks_are_arriving() {
    let mut world = World::start_with(Mode::App, |config| config.github.poll_seconds = seconds(0.1)).await;
    world.stop().await;
    world.maintainer.open_issue("Wobble", "@braid while you were out");
    let failing = world.github.fault(On::path("/issues?"), Fault::Status(400));
    world.serve().await;
    world.idle_issue("This one comes by webhook.").await;
    world.github.clear_fault(failing);
    assert!(world.next_turn().await.input().contains("while you were out"));
}

#[tokio::test]
async fn a_webhook_that_was_acknowledged_survives_a_kill_before_its_read() {
    let mut world = World::start(Mode::App).await;
    world.github.fault(On::path("/issues?"), Fault::Status(400));
    let read = world.github.hold_before(On::graphql("Item"));
    world.maintainer.open_issue("Wobble", "@braid acknowledged");
    world.github.webhooks_settled().await;
    world.kill().await;
    read.release();
    world.serve().await;
    assert!(world.next_turn().await.input().contains("acknowledged"));
}
