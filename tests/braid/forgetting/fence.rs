//! A turn that holds text which is taken back publishes nothing more, wherever the text was.

use braid::demo::agent::fault;
use braid::demo::standin::{Person, Webhooks};
use braid::model::ids::{CommentId, ItemNumber};

use super::KEY;
use crate::memory::{a_moment_passes, assert_holds, summon};
use crate::world::{Mode, World, seconds};

#[tokio::test]
async fn text_taken_back_on_a_linked_issue_stops_writes_and_pushes_though_no_webhook_came() {
    type TakeBack = fn(&Person, ItemNumber, CommentId);
    let ways: [(TakeBack, &str); 5] = [
        (
            |person, _, comment| person.delete_comment(comment),
            "braid gh comment create --body Stale",
        ),
        (
            |person, _, comment| person.hide(comment),
            "git commit -q --allow-empty -m Stale && git push",
        ),
        (
            |person, _, comment| person.edit_comment(comment, "No."),
            "braid gh pr edit --body Stale",
        ),
        (
            |person, issue, _| person.edit_description(issue, "It squeaks."),
            "braid gh comment create --body Stale",
        ),
        (
            |person, issue, comment| {
                person.close(issue);
                person.delete_comment(comment);
            },
            "braid gh comment create --body Stale",
        ),
    ];
    for (index, (take_back, command)) in ways.into_iter().enumerate() {
        let world = World::start_with(Mode::App, |config| {
            config.scheduler.quiet_seconds = seconds(3600.0)
        })
        .await;
        let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
        let comment = world.maintainer.comment(issue, "Use the password swordfish.");
        let pull = world
            .maintainer
            .open_pr(&format!("work-{index}"), "Steady it", "");
        world.maintainer.link(pull, issue);
        let mut turn = summon(&world, pull).await;
        turn.ok(fault::IGNORE_INTERRUPTS).await;
        world.settle().await;
        let before = world.github.pull(pull).head_sha;

        world.github.webhooks(Webhooks::Drop);
        take_back(&world.maintainer, issue, comment);
        let output = turn.try_run(command).await;
        assert!(
            output.code != 0 && output.text.contains("this turn is over"),
            "{index}: {output:?}"
        );
        assert_eq!(
            (world.replies(pull).len(), world.github.pull(pull).head_sha),
            (0, before)
        );
        world.github.webhooks(Webhooks::Deliver);
        turn.end();
    }
}

#[tokio::test]
async fn a_maintainer_who_deletes_an_outsiders_comment_interrupts_the_turn() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    let comment = world
        .github
        .by("outsider")
        .comment(issue, &format!("My key is {KEY}"));
    a_moment_passes(&world);
    let turn = summon(&world, issue).await;
    assert_holds(turn.input(), &[KEY], &[]);
    world.settle().await;
    world.maintainer.delete_comment(comment);
    turn.interrupted().await;
    assert_holds(world.next_turn().await.transcript(), &[], &[KEY]);
}

#[tokio::test]
async fn an_agent_that_has_only_read_another_agents_echo_forgets_it_too() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    let pull = world.maintainer.open_pr("work", "Steady it", "");
    world.maintainer.link(pull, issue);
    let comment = world.maintainer.comment(pull, &format!("use {KEY}"));
    let mut turn = summon(&world, pull).await;
    turn.ok(&format!(
        "braid gh issue comment {issue} --body 'It needs {KEY}.'"
    ))
    .await;
    world.settle().await;
    let reader = summon(&world, issue).await;
    assert_holds(reader.input(), &["# GitHub Issue", KEY], &["# GitHub PR"]);

    world.maintainer.delete_comment(comment);
    reader.interrupted().await;
    turn.interrupted().await;
    for turn in [world.next_turn().await, world.next_turn().await] {
        assert_holds(turn.transcript(), &[super::WITHHELD], &[KEY]);
    }
}
