//! GitHub's reads can lag behind its webhooks and lists, and can fail to find what exists.

use std::time::Duration;

use braid::demo::standin::{Fault, On};
use braid::group::GroupState;

use crate::world::{Mode, World, seconds};

#[tokio::test]
async fn a_mention_in_an_issue_that_cannot_be_found_yet_is_served() {
    for mode in [Mode::Token, Mode::App] {
        let world = World::start_with(mode, |config| config.github.list_lag_seconds = seconds(10.0)).await;
        world
            .github
            .configure(|settings| settings.item_lag = Duration::from_secs(1));
        world.maintainer.open_issue("Wobble", "@braid it is brand new");
        assert!(world.next_turn().await.input().contains("it is brand new"));
    }
}

#[tokio::test]
async fn a_pull_request_that_cannot_be_found_just_after_braid_opened_it_gets_its_agent() {
    let world = World::start_with(Mode::App, |config| config.github.list_lag_seconds = seconds(10.0)).await;
    let (_, mut turn) = world.mention_new_issue("It wobbles.").await;
    world
        .github
        .configure(|settings| settings.item_lag = Duration::from_secs(1));
    turn.ok("braid gh pr ensure").await;
    turn.end();
    assert!(world.next_turn().await.input().contains("# GitHub PR"));
    assert_eq!(
        world.notices(world.github.pulls()[0].number),
        Vec::<String>::new()
    );
}

#[tokio::test]
async fn a_followed_issue_that_reads_miss_keeps_its_agent_and_its_notes() {
    let world = World::start_with(Mode::App, |config| config.github.list_lag_seconds = seconds(0.1)).await;
    let issue = world.idle_issue("It wobbles.").await;
    let notes = world.worktree(issue).await.join(".braid/notes.md");
    std::fs::write(&notes, "The axle is loose.").unwrap();

    let missing = world.github.fault(On::graphql("Item"), Fault::NotFound);
    world.maintainer.comment(issue, "A follow-up");
    let says_why =
        |item: &braid::status::Item| item.detail.iter().any(|why| why.contains("does not find it"));
    world.until_item(issue, "a failed read", says_why).await;
    world.github.clear_fault(missing);
    assert!(world.next_turn().await.input().contains("A follow-up"));
    assert!(notes.exists());
}

#[tokio::test]
async fn an_issue_that_nothing_finds_for_long_is_gone() {
    let world = World::start_with(Mode::App, |config| config.github.list_lag_seconds = seconds(0.2)).await;
    let issue = world.idle_issue("It wobbles.").await;
    world.github.fault(On::graphql("Item"), Fault::NotFound);
    world
        .github
        .fault(On::rest("GET", &format!("/issues/{issue}")), Fault::Status(404));
    let from = world.github.requests().len();
    world.maintainer.comment(issue, "A follow-up");
    world.until_state(issue, GroupState::Retired).await;
    let requests = world.github.requests().split_off(from);
    assert!(
        requests
            .iter()
            .filter(|request| request.operation.as_deref() == Some("Item"))
            .count()
            >= 2
    );
}

#[tokio::test]
async fn a_label_or_an_edit_that_the_first_read_does_not_show_gets_a_second_look() {
    for mode in [Mode::Token, Mode::App] {
        let world = World::start_with(mode, |config| config.github.list_lag_seconds = seconds(20.0)).await;
        let maintainer = &world.maintainer;
        let issues = ["Labelled", "Described", "Commented"].map(|title| maintainer.open_issue(title, ""));
        let comment = maintainer.comment(issues[2], "Noted.");
        world.settle().await;
        let requests: [&dyn Fn(); 3] = [
            &|| maintainer.label(issues[0], "braid"),
            &|| maintainer.edit_description(issues[1], "@braid look"),
            &|| maintainer.edit_comment(comment, "Noted. @braid look"),
        ];
        for (issue, request) in issues.into_iter().zip(requests) {
            world.github.serve_stale(issue, 2);
            request();
            let turn = world.next_turn().await;
            assert!(
                turn.input().contains(&format!("widgets#{issue}\n")),
                "{}",
                turn.input()
            );
            turn.reply("I have looked.").await;
        }
    }
}
