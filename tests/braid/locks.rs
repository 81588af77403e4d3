//! Locked conversations, in which people with write access can comment and an App cannot.

use braid::group::GroupState;

use crate::world::{Mode, World};

#[tokio::test]
async fn an_apps_request_waits_for_the_unlock() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It does.");
    world.maintainer.lock(issue);
    let mention = world.maintainer.comment(issue, "@braid what do you think?");
    let report = world.until_state(issue, GroupState::Blocked).await;
    assert!(report.group.waiting_for.contains("locked"), "{report:?}");
    world.assert_quiet().await;
    assert!(world.reactions(mention).is_empty());

    world.maintainer.unlock(issue);
    world.next_turn().await.reply("Tighten it.").await;
    world.assert_quiet().await;
    assert_eq!(world.replies(issue), ["Tighten it."]);
    assert!(world.reactions(mention).contains(&"+1".to_owned()));
}

#[tokio::test]
async fn a_lock_in_mid_turn_ends_the_turn_and_keeps_its_request() {
    let world = World::start(Mode::App).await;
    let (issue, turn) = world.mention_new_issue("It wobbles.").await;
    world.maintainer.lock(issue);
    turn.interrupted().await;
    world.until_state(issue, GroupState::Blocked).await;

    world.maintainer.unlock(issue);
    let turn = world.next_turn().await;
    assert!(turn.input().contains("the conversation was locked"));
    turn.reply("Tighten it.").await;
    assert_eq!(world.replies(issue), ["Tighten it."]);
}

#[tokio::test]
async fn a_persons_token_answers_in_a_locked_conversation() {
    let world = World::start(Mode::Token).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It does.");
    world.maintainer.lock(issue);
    world.maintainer.comment(issue, "@braid what do you think?");
    world.next_turn().await.reply("Tighten it.").await;
    assert_eq!(world.replies(issue), ["Tighten it."]);
}
