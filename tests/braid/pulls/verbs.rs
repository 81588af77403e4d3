//! Each verb of `braid gh` has its effect, and an agent's use of it neither wakes nor resets that agent.

use std::time::Duration;

use braid::demo::standin::{Fault, On};
use braid::group::GroupState;
use braid::model::ids::CommentId;
use braid::model::write::WriteState;
use braid::reference;

use super::{Leftover, fails, gh, handed_over};
use crate::world::{Mode, World, seconds};

#[tokio::test]
async fn an_issue_agent_uses_every_verb_and_keeps_its_turn_and_session() {
    for mode in [Mode::App, Mode::Token] {
        let world = World::start(mode).await;
        world
            .github
            .configure(|settings| settings.labels.extend(["a/b".into(), "braid".into()]));
        let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
        let theirs = world.github.comments(issue)[0].id;

        let (kept, dropped) = (turn.comment("Frist.").await, turn.comment("Never mind.").await);
        turn.ok(&format!(
            "braid gh comment edit {kept} -b First. && braid gh comment delete {dropped} --yes"
        ))
        .await;
        turn.ok("echo Second. | braid gh issue comment -F -").await;
        assert_eq!(world.replies(issue), ["First.", "Second."]);
        for verb in ["edit -b Mine.", "delete"] {
            fails(
                &mut turn,
                &format!("braid gh comment {verb} {theirs}"),
                2,
                "not Braid's own",
            )
            .await;
        }
        turn.ok(&format!("braid gh comment minimize {theirs} --reason off-topic"))
            .await;
        assert_eq!(
            world.github.comment(theirs).unwrap().hidden.as_deref(),
            Some("off-topic")
        );
        turn.ok(&format!("braid gh comment unminimize {theirs}")).await;
        assert_eq!(world.github.comment(theirs).unwrap().hidden, None);

        turn.ok("braid gh issue edit -t '--wobble' -b 'Ask @braid.' --add-label 'bug,help wanted,a/b'")
            .await;
        turn.ok("braid gh issue edit --remove-label BUG --remove-label a/b,absent --add-label braid")
            .await;
        let edited = world.github.item(issue);
        assert_eq!((&*edited.title, &*edited.body), ("--wobble", "Ask @braid."));
        assert_eq!(edited.labels, ["help wanted", "braid"]);
        turn.ok("braid gh issue close && braid gh issue reopen && braid gh issue close -r 'not planned'")
            .await;
        assert_eq!(
            world.github.item(issue).state_reason.as_deref(),
            Some("not_planned")
        );
        turn.ok("braid gh issue reopen").await;
        world.settle().await;
        turn.end();
        world.assert_quiet().await;

        world.maintainer.comment(issue, "Thanks.");
        world.next_turn().await.end();
        let turns = world.item(issue).await.recent_turns;
        assert!(
            turns.len() == 2 && turns[0].session == turns[1].session,
            "{turns:?}"
        );
    }
}

#[tokio::test]
async fn a_pull_request_agent_uses_every_verb_and_keeps_its_turn_and_session() {
    for mode in [Mode::App, Mode::Token] {
        let world = World::start(mode).await;
        world
            .github
            .configure(|settings| settings.labels.push("fix".into()));
        let pull = world.github.by("writer").open_pr("axle", "Tighten the axle", "");
        let first = world.maintainer.comment_on_line(pull, "CHANGE.md", 1, "Why?");
        let CommentId::Inline(second) = world.maintainer.reply(first, "@braid do you know?") else {
            panic!("a reply is an inline comment")
        };
        let mut turn = world.next_turn().await;
        let thread = || world.github.pull(pull).threads.remove(0);

        let url = turn
            .ok(&format!("braid gh review reply {second} -b Becuase."))
            .await;
        turn.ok(&format!(
            "braid gh comment edit {url} -b Because. && braid gh review resolve {url}"
        ))
        .await;
        assert!(thread().comments[2].body.ends_with("\n\nBecause.") && thread().resolved_by.is_some());
        turn.ok(&format!(
            "braid gh review unresolve {first} && braid gh comment delete {url}"
        ))
        .await;
        assert!(thread().comments.len() == 2 && thread().resolved_by.is_none());

        turn.ok("braid gh pr comment -b Seen. && braid gh pr edit -t Axle -b Tighter. --add-label fix")
            .await;
        turn.ok("braid gh pr ready --undo && braid gh pr close").await;
        let closed = world.github.item(pull);
        assert_eq!(
            (&*closed.title, &*closed.body, closed.is_open()),
            ("Axle", "Tighter.", false)
        );
        assert!(
            closed.labels == ["fix"] && world.github.pull(pull).draft && world.replies(pull) == ["Seen."]
        );
        turn.ok("braid gh pr reopen && braid gh pr ready").await;
        assert!(world.github.item(pull).is_open() && !world.github.pull(pull).draft);
        assert!(
            turn.ok("braid gh pr ensure")
                .await
                .ends_with(&format!("/pull/{pull}"))
        );
        turn.end();
        world.assert_quiet().await;

        world.maintainer.comment(pull, "Thanks.");
        world.next_turn().await.end();
        let turns = world.item(pull).await.recent_turns;
        assert!(
            turns.len() == 2 && turns[0].session == turns[1].session,
            "{turns:?}"
        );
    }
}

#[tokio::test]
async fn an_agent_that_reopens_its_item_in_its_last_turn_stays_awake() {
    let world = World::start(Mode::App).await;
    let issue = world.idle_issue("It wobbles.").await;
    world.maintainer.close(issue);
    let mut turn = world.next_turn().await;
    // The turn ends before Braid has read the reopening.
    let gate = world.github.hold_before(On::rest("PATCH", "/issues/"));
    turn.leave_running("braid gh issue reopen").await.unwrap();
    gate.arrived().await;
    turn.end();
    world.until_state(issue, GroupState::Sleeping).await;
    gate.release();
    world.assert_quiet().await;

    world.maintainer.comment(issue, "Well spotted.");
    assert!(world.next_turn().await.input().contains("Well spotted."));
}

#[tokio::test]
async fn the_operator_writes_without_a_turn_and_starts_none() {
    let world = World::start(Mode::Token).await;
    let issue = world.maintainer.open_issue("Wobble", "");
    let pull = world.maintainer.open_pr("axle", "Tighten the axle", "");
    let thread = world.maintainer.comment_on_line(pull, "CHANGE.md", 1, "Why?");
    // In token mode this has the same author as Braid's comments.
    let typed = world
        .github
        .by("operator")
        .comment(issue, "Typed in the browser.");

    let url = gh(&world, &format!("issue comment {issue} -b '@braid hello'")).await;
    gh(&world, &format!("comment edit {url} -b '@braid hello again'")).await;
    gh(
        &world,
        &format!("issue edit {issue} -b '@braid look' --add-label braid"),
    )
    .await;
    gh(&world, &format!("comment minimize {typed}")).await;
    world
        .operator
        .run(&format!("gh comment delete {typed}"))
        .await
        .failed(2, "not Braid's own");
    for line in [
        format!("review reply {thread} -b Because."),
        format!("review resolve {thread}"),
    ] {
        gh(&world, &line).await;
    }
    gh(&world, &format!("pr ready {pull} --undo")).await;

    world.assert_quiet().await;
    assert_eq!(world.replies(issue), ["@braid hello again"]);
    assert!(
        world.github.comments(issue)[1]
            .body
            .starts_with("> **Braid** · operator")
    );
    assert_eq!(
        world.github.comment(typed).unwrap().hidden.as_deref(),
        Some("outdated")
    );
    assert!(world.github.pull(pull).draft && world.github.pull(pull).threads[0].resolved_by.is_some());
}

#[tokio::test]
async fn a_repeated_write_gives_the_first_one_s_outcome() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("Wobble", "");
    let url = gh(&world, &format!("comment create {issue} -b One. --request-id a")).await;
    let receipt = world
        .operator
        .json(&format!("gh --request-id a comment create {issue} -b Other."))
        .await;
    let id = reference::comment(&url, CommentId::Conversation).unwrap();
    assert_eq!(
        (&receipt["url"], &receipt["comment"]),
        (&url.clone().into(), &id.to_string().into())
    );

    gh(&world, &format!("comment create {issue} -b One. --request-id b")).await;
    assert_eq!(world.replies(issue), ["One.", "One."]);
    for _ in 0..2 {
        assert_eq!(
            gh(&world, &format!("comment delete {id} --request-id c")).await,
            url
        );
    }
    assert_eq!(world.replies(issue), ["One."]);
}

#[tokio::test]
async fn a_comment_can_be_edited_before_github_lists_it() {
    let world = World::start_with(Mode::App, |config| config.github.list_lag_seconds = seconds(3.0)).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    world
        .github
        .configure(|settings| settings.list_lag = Duration::from_secs(1));
    turn.ok("braid gh comment edit $(braid gh comment create -b Frist.) -b First.")
        .await;
    turn.end();
    world.assert_quiet().await;
    assert_eq!(world.replies(issue), ["First."]);
}

#[tokio::test]
async fn an_edit_that_github_refused_exits_1_and_can_be_put_right() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    world
        .github
        .fault(On::rest("PATCH", "/issues/").once(), Fault::Status(422));
    fails(&mut turn, "braid gh issue edit -b Refused.", 1, "422").await;
    turn.ok("braid gh issue edit -b Accepted.").await;
    assert_eq!(world.github.item(issue).body, "Accepted.");
}

#[tokio::test]
async fn an_unconfirmed_write_exits_4_and_is_still_sent() {
    let world = World::start_with(Mode::App, |config| {
        config.limits.write_wait_seconds = seconds(1.0)
    })
    .await;
    let (pull, mut turn) = handed_over(&world, "axle").await;
    let gate = world.github.hold_before(On::rest("POST", "/comments"));
    fails(&mut turn, "braid gh pr comment -b Slow.", 4, "do not repeat it").await;
    gate.release();
    world.settle().await;
    assert_eq!(world.replies(pull), ["Slow."]);
}

#[tokio::test]
async fn a_stale_agent_exits_3_and_publishes_nothing() {
    let world = World::start(Mode::App).await;
    let (pull, mut turn) = handed_over(&world, "axle").await;
    let shell = Leftover::of(&world, &mut turn).await;
    world
        .maintainer
        .silently()
        .edit_description(pull, "Loosen it instead.");
    shell
        .run("braid gh pr comment -b Stale.")
        .await
        .failed(3, "stop now");
    assert!(world.replies(pull).is_empty());
}

#[tokio::test]
async fn a_queued_edit_yields_to_a_person_who_edits_first() {
    let world = World::start_with(Mode::App, |config| {
        config.limits.write_wait_seconds = seconds(1.0)
    })
    .await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    let outage = world.github.fault(On::graphql("Item"), Fault::Status(500));
    fails(
        &mut turn,
        "braid gh issue edit -b \"The agent's text.\"",
        4,
        "recorded",
    )
    .await;
    turn.end();
    world
        .maintainer
        .silently()
        .edit_description(issue, "The person's text.");
    world.github.clear_fault(outage);

    let is_conflict = |write: &braid::status::WriteLine| write.state == WriteState::Conflict;
    world
        .until_item(issue, "a conflict", |report| {
            report.writes.iter().any(is_conflict)
        })
        .await;
    world.until_notice(issue, "their version stays").await;
    assert_eq!(world.github.item(issue).body, "The person's text.");
}

#[tokio::test]
async fn a_box_ticked_in_mid_turn_is_not_overwritten() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = world.mention_new_issue("- [ ] Axle").await;
    world.maintainer.edit_description(issue, "- [x] Axle");
    fails(
        &mut turn,
        "braid gh issue edit -b '- [ ] Axle and wheel'",
        1,
        "their version stays",
    )
    .await;
    assert_eq!(world.github.item(issue).body, "- [x] Axle");
}

#[tokio::test]
async fn a_comment_that_the_agent_deletes_and_makes_again_is_there() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    let first = turn.comment("Working.").await;
    turn.ok(&format!("braid gh comment delete {first}")).await;
    let second = turn.comment("Working.").await;
    assert_ne!(second, first);
    assert_eq!(turn.comment("Working.").await, second);
    assert_eq!(world.replies(issue), ["Working."]);
}
