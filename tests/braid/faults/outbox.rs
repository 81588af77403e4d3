//! Every write comes to one of five ends, and none is made twice.

use std::time::Duration;

use braid::demo::standin::{Fault, On};
use braid::group::GroupState;
use braid::model::write::WriteState;
use braid::socket::Operation;

use super::{count_posts, posts, quiet_turn, until_write};
use crate::world::{Mode, World, eventually, patiently, seconds};

const COMMENT: &str = "braid gh comment create --body 'The axle is loose.'";

/// GitHub's lists lag, by less than Braid allows for.
async fn lagging(mode: Mode) -> World {
    let world = World::start_with(mode, |config| config.github.list_lag_seconds = seconds(30.0)).await;
    world
        .github
        .configure(|settings| settings.list_lag = Duration::from_millis(400));
    world
}

#[tokio::test]
async fn a_lost_reply_gives_one_comment_though_lists_lag() {
    for mode in [Mode::App, Mode::Token] {
        let world = lagging(mode).await;
        let (issue, mut turn) = quiet_turn(&world).await;
        for (fault, text) in [
            (Fault::ApplyThenStatus(500), "One."),
            (Fault::ApplyThenDisconnect, "Two."),
        ] {
            world.github.fault(posts().once(), fault);
            let id = turn.comment(text).await;
            assert!(world.github.comment(id).unwrap().body.ends_with(text));
        }
        turn.end();
        world.assert_quiet().await;
        assert_eq!(
            (world.replies(issue), count_posts(&world)),
            (vec!["One.".into(), "Two.".into()], 2)
        );
    }
}

#[tokio::test]
async fn a_kill_between_a_write_and_its_reply_gives_one_comment() {
    let mut world = lagging(Mode::App).await;
    let (issue, mut turn) = quiet_turn(&world).await;
    let reply = world.github.hold_after(posts().once());
    turn.start(COMMENT);
    patiently("the write", reply.arrived()).await;
    world.kill().await;

    world.serve().await;
    let mut turn = world.next_turn().await;
    turn.ok(COMMENT).await;
    turn.end();
    world.assert_quiet().await;
    assert_eq!(world.replies(issue), ["The axle is loose."]);
}

#[tokio::test]
async fn a_write_that_left_no_trace_is_sent_again() {
    let world = World::start_with(Mode::App, |config| config.github.list_lag_seconds = seconds(0.1)).await;
    let (issue, mut turn) = quiet_turn(&world).await;
    world.github.fault(posts().once(), Fault::Status(502));
    world.github.fault(posts().once(), Fault::Disconnect);
    turn.ok(COMMENT).await;
    assert_eq!((world.replies(issue).len(), count_posts(&world)), (1, 3));
}

#[tokio::test]
async fn a_marker_under_another_name_confirms_nothing() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("Wobble", "It wobbles.");
    world.github.fault(posts().once(), Fault::ApplyThenDisconnect);
    let reply = world.github.hold_after(posts().once());
    let copy = async {
        patiently("the write", reply.arrived()).await;
        let original = world.github.comments(issue).remove(0);
        world.maintainer.delete_comment(original.id);
        world.maintainer.comment(issue, &original.body);
        reply.release();
    };
    let command = format!("gh comment create {issue} --body Hello");
    let url = tokio::join!(world.operator.run(&command), copy)
        .0
        .succeeded()
        .stdout;
    let comments = world.github.comments(issue);
    assert_eq!(
        comments.iter().map(|it| &it.author).collect::<Vec<_>>(),
        ["maintainer", "braid-app[bot]"]
    );
    assert!(url.trim().ends_with(&comments[1].id.to_string()), "{url}");
}

#[tokio::test]
async fn a_write_that_github_never_answers_ends_as_ambiguous_and_says_so() {
    let world = World::start_with(Mode::App, |config| config.github.list_lag_seconds = seconds(0.0)).await;
    let (issue, mut turn) = quiet_turn(&world).await;
    world.github.fault(posts().containing("axle"), Fault::Status(500));
    let output = turn.try_run(COMMENT).await;
    assert!(
        output.code == 4 && output.text.contains("may or may not"),
        "{output:?}"
    );
    until_write(&world, issue, "comment", WriteState::Ambiguous).await;
    world.until_notice(issue, "no answer to repeated attempts").await;
    turn.comment("Something else.").await;
    assert_eq!(world.replies(issue), ["Something else."]);
}

#[tokio::test]
async fn a_write_that_github_refuses_is_rejected_at_the_first_try() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = quiet_turn(&world).await;
    world.github.fault(posts().containing("axle"), Fault::Status(422));
    let output = turn.try_run(COMMENT).await;
    assert!(output.code == 1 && output.text.contains("422"), "{output:?}");
    world.until_notice(issue, "was not published").await;
    let write = world.item(issue).await.writes.remove(0);
    assert_eq!((write.state, write.attempts), (WriteState::Rejected, 1));
}

#[tokio::test]
async fn writes_to_a_deleted_issue_end_and_hold_up_no_other() {
    let world = World::start(Mode::App).await;
    let (other, other_turn) = quiet_turn(&world).await;
    // The first reaction is in flight, so the others and the comment queue behind it.
    let reaction = world.github.hold_before(On::graphql("React").once());
    let (doomed, mut turn) = world.mention_new_issue("It will go.").await;
    patiently("the reaction", reaction.arrived()).await;
    turn.start(COMMENT);
    until_write(&world, doomed, "comment", WriteState::Pending).await;
    world.maintainer.silently().delete_issue(doomed);
    reaction.release();

    other_turn.reply("Still here.").await;
    world.until_state(doomed, GroupState::Retired).await;
    world.assert_quiet().await;
    assert_eq!(world.replies(other), ["Still here."]);
    let writes = world.item(doomed).await.writes;
    assert!(
        writes
            .iter()
            .all(|write| write.state != WriteState::Applied && write.attempts <= 1),
        "{writes:?}"
    );
    assert!(world.log().lines().count() < 25, "{}", world.log());
}

#[tokio::test]
async fn a_queued_edit_gives_way_to_a_persons() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = quiet_turn(&world).await;
    let failing = world
        .github
        .fault(On::rest("PATCH", "/issues/"), Fault::Status(408));
    turn.start("braid gh issue edit --body 'The agent was here.'");
    let tried = |item: &braid::status::Item| item.writes.iter().any(|write| write.error.is_some());
    world.until_item(issue, "the edit to fail", tried).await;
    world
        .maintainer
        .silently()
        .edit_description(issue, "A person was here.");

    until_write(&world, issue, "edit", WriteState::Conflict).await;
    world.github.clear_fault(failing);
    assert!(world.next_turn().await.input().contains("A person was here."));
    assert!(
        world
            .github
            .writes()
            .iter()
            .all(|write| !write.call.starts_with("PATCH issues/1"))
    );
}

#[tokio::test]
async fn a_rate_limited_write_is_checked_against_the_fence_again() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = quiet_turn(&world).await;
    world
        .github
        .fault(posts().once(), Fault::SecondaryLimit(Duration::from_secs(1)));
    let limit = world.github.hold_after(posts().once());
    turn.start(COMMENT);
    patiently("the write", limit.arrived()).await;
    world
        .maintainer
        .silently()
        .edit_description(issue, "It no longer wobbles.");
    limit.release();

    until_write(&world, issue, "comment", WriteState::Superseded).await;
    world.next_turn().await.reply("Good.").await;
    assert_eq!(world.replies(issue), ["Good."]);
}

#[tokio::test]
async fn a_write_is_recorded_while_github_cannot_be_read_and_reread_before_it_is_sent() {
    for edited in [false, true] {
        let world = World::start_with(Mode::App, |config| {
            config.limits.write_wait_seconds = seconds(0.2)
        })
        .await;
        let (issue, mut turn) = quiet_turn(&world).await;
        let reads = world.github.hold_before(On::graphql("Item"));
        let output = turn.try_run(COMMENT).await;
        assert!(
            output.code == 4 && output.text.contains("do not repeat it"),
            "{output:?}"
        );
        if edited {
            world
                .maintainer
                .silently()
                .edit_description(issue, "It no longer wobbles.");
        }
        reads.release();
        let end = if edited {
            WriteState::Superseded
        } else {
            WriteState::Applied
        };
        until_write(&world, issue, "comment", end).await;
        assert_eq!(world.replies(issue).len(), usize::from(!edited));
    }
}

#[tokio::test]
async fn agents_go_before_status_and_status_before_reactions_at_the_set_pace() {
    let world = World::start_with(Mode::App, |config| {
        config.github.write_interval_seconds = seconds(0.2)
    })
    .await;
    let first = world.github.hold_before(On::graphql("React").once());
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    patiently("the first reaction", first.arrived()).await;
    world.operator.run(&format!("pause {issue}")).await.succeeded();
    turn.start(COMMENT);
    until_write(&world, issue, "comment", WriteState::Pending).await;
    first.release();
    world.settle().await;

    let writes = world.github.writes();
    let kind = |write: &braid::demo::standin::Write| match write.input["body"].as_str() {
        Some(body) if body.contains("axle") => "agent",
        Some(_) => "status",
        None => "reaction",
    };
    assert_eq!(
        writes.iter().map(kind).collect::<Vec<_>>(),
        ["reaction", "agent", "status", "reaction"]
    );
    let gaps = "(SELECT sent_at - lag(sent_at) OVER (ORDER BY sent_at) AS gap FROM write_intents)";
    assert_eq!(super::count(&world, &format!("{gaps} WHERE gap >= 200")), 3);
}

#[tokio::test]
async fn the_hours_allowance_of_writes_holds_across_a_restart() {
    let mut world = World::start_with(Mode::App, |config| config.github.writes_per_hour = 1).await;
    let issue = world.maintainer.open_issue("Wobble", "It wobbles.");
    world
        .operator
        .run(&format!("gh comment create {issue} --body One"))
        .await
        .succeeded();
    world.kill().await;
    world.config.limits.write_wait_seconds = seconds(2.0);
    world.serve().await;
    world
        .operator
        .run(&format!("gh comment create {issue} --body Two"))
        .await
        .failed(4, "is recorded");
    world.stop().await;

    world.config.github.writes_per_hour = 2;
    assert_eq!(world.replies(issue), ["One"]);
    world.serve().await;
    world.settle().await;
    assert_eq!(world.replies(issue), ["One", "Two"]);
}

#[tokio::test]
async fn a_caller_outlives_the_outbox_that_took_its_write() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("Wobble", "It wobbles.");
    let reply = world.github.hold_after(posts().once());
    let crash = async {
        patiently("the write", reply.arrived()).await;
        assert_eq!(
            world
                .ask(Operation::Crash {
                    actor: "outbox".into()
                })
                .await,
            Ok(true)
        );
    };
    let command = format!("gh comment create {issue} --body Hello");
    tokio::join!(world.operator.run(&command), crash).0.succeeded();
    eventually("the outbox to empty", async || {
        world.status().await.outbox.is_empty().then_some(())
    })
    .await;
    assert_eq!(world.replies(issue), ["Hello"]);
}
