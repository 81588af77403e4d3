//! Writes where the repository, GitHub or the agent is not as one would hope.

use braid::demo::standin::{Fault, On, Verdict};
use braid::model::write::WriteState;

use super::{fails, gh};
use crate::world::{Mode, World, eventually, patiently, seconds};

#[tokio::test]
async fn a_turn_that_writes_in_a_loop_spends_only_its_share() {
    let world = World::start_with(Mode::App, |config| config.github.writes_per_hour = 20).await;
    let (noisy, mut turn) = world.mention_new_issue("It wobbles.").await;
    let endless = "for n in $(seq 30); do braid gh comment create -b \"Note $n\" || exit; done";
    fails(&mut turn, endless, 1, "its share of `github.writes_per_hour`").await;
    assert_eq!(world.replies(noisy).len(), 4);

    let (other, turn) = world.mention_new_issue("It squeaks.").await;
    turn.reply("Oil it.").await;
    assert_eq!(world.replies(other), ["Oil it."]);
}

#[tokio::test]
async fn reactions_give_way_to_replies_and_a_stall_is_shown() {
    let world = World::start_with(Mode::App, |config| {
        config.github.writes_per_hour = 20;
        config.limits.write_wait_seconds = seconds(2.0);
    })
    .await;
    for _ in 0..10 {
        let (issue, turn) = world.mention_new_issue("It wobbles.").await;
        turn.reply("Seen.").await;
        world.assert_quiet().await;
        assert!(
            !world
                .reactions(world.github.comments(issue)[0].id)
                .contains(&"rocket".to_owned())
        );
    }
    assert_eq!(world.status().await.writes_stalled_until, None);

    let issue = world.maintainer.open_issue("Wobble", "");
    while world.github.writes().len() < 20 {
        gh(&world, &format!("issue comment {issue} -b More.")).await;
    }
    world
        .operator
        .run(&format!("gh issue comment {issue} -b Late."))
        .await
        .failed(4, "recorded");
    let status = world.operator.run("status").await.succeeded();
    assert!(
        status.stdout.contains("Writes held up") && status.stdout.contains("writes_per_hour"),
        "{}",
        status.stdout
    );
}

#[tokio::test]
async fn an_item_that_cannot_be_read_or_written_holds_up_no_other() {
    let world = World::start_with(Mode::App, |config| {
        config.limits.write_wait_seconds = seconds(1.0)
    })
    .await;
    let (unreadable, mut turn) = world.mention_new_issue("It wobbles.").await;
    let [unwritable, other] = ["Slow", "Other"].map(|title| world.maintainer.open_issue(title, ""));
    let reads = world
        .github
        .hold_before(On::graphql("Item").containing(&format!("\"number\":{unreadable},")));
    let posts = world
        .github
        .hold_before(On::rest("POST", &format!("/issues/{unwritable}/comments")));
    fails(&mut turn, "braid gh comment create -b First.", 4, "recorded").await;
    let record = async |line: String| {
        // On a busy machine the read can outlast its half of the wait, and then nothing is recorded.
        eventually("a recorded write", async || {
            (world.operator.run(&line).await.code != 1).then_some(())
        })
        .await
    };
    record(format!("gh comment create {unwritable} -b Second.")).await;
    patiently("the second write", posts.arrived()).await;
    record(format!("gh comment create {other} -b Third.")).await;

    world
        .until_github("the third write", |github| {
            github.item(other)?.comments.first().map(drop)
        })
        .await;
    assert!(world.replies(unreadable).is_empty() && world.replies(unwritable).is_empty());
    drop((reads, posts));
    world.settle().await;
    assert_eq!(
        [unreadable, unwritable, other].map(|item| world.replies(item)),
        [["First."], ["Second."], ["Third."]]
    );
}

#[tokio::test]
async fn invisible_characters_are_not_published() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    let smuggled = "Hel\u{E0068}\u{E0069}lo\u{202E}";
    turn.comment(smuggled).await;
    turn.ok(&format!("braid gh issue edit -t '{smuggled}' -b '{smuggled}'"))
        .await;
    turn.ok(&format!("braid gh pr ensure -t '{smuggled}' --head '{smuggled}'"))
        .await;
    let (edited, pull) = (world.github.item(issue), world.github.pulls().remove(0));
    let texts = [
        world.replies(issue).remove(0),
        edited.title,
        edited.body,
        pull.title,
        pull.pull.unwrap().head,
    ];
    assert_eq!(texts, ["Hello"; 5]);
    fails(&mut turn, "braid gh comment create -b '\u{E0068}'", 2, "empty").await;
}

#[tokio::test]
async fn an_edit_that_github_takes_only_in_part_says_which_part() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    let edit = "braid gh issue edit -b Rewritten. --add-label bug";
    world
        .github
        .fault(On::rest("POST", "/labels").once(), Fault::Status(422));
    fails(
        &mut turn,
        edit,
        1,
        "the description was changed, but no label was added",
    )
    .await;
    assert_eq!(world.github.item(issue).body, "Rewritten.");
    assert_eq!(world.item(issue).await.writes[0].state, WriteState::Partial);

    turn.ok(edit).await;
    assert_eq!(world.github.item(issue).labels, ["bug"]);
}

#[tokio::test]
async fn an_agents_typo_does_not_become_a_label() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    fails(
        &mut turn,
        "braid gh issue edit -b Rewritten. --add-label BUG,bgu",
        2,
        "no label `bgu`",
    )
    .await;
    let unchanged = world.github.item(issue);
    assert!(unchanged.labels.is_empty() && unchanged.body == "It wobbles.");
}

#[tokio::test]
async fn a_reply_goes_as_a_comment_while_the_operator_has_a_review_in_draft() {
    let world = World::start(Mode::Token).await;
    let pull = world.github.by("writer").open_pr("axle", "Tighten the axle", "");
    world
        .github
        .by("operator")
        .review(pull, Verdict::Pending, "", &[("CHANGE.md", 1, "Not sent yet.")]);
    let thread = world
        .maintainer
        .comment_on_line(pull, "CHANGE.md", 1, "@braid why?");
    let mut turn = world.next_turn().await;
    let reply = format!("braid gh review reply {thread} -b Because.");
    let url = turn.ok(&reply).await;
    assert_eq!(turn.ok(&reply).await, url);
    turn.end();
    world.assert_quiet().await;

    let replies = world.replies(pull);
    assert!(
        replies.len() == 1 && replies[0].ends_with(&format!("#{thread}:\n\nBecause.")),
        "{replies:?}"
    );
}

#[tokio::test]
async fn a_branch_named_braid_gets_the_pull_request_another_name() {
    let world = World::start(Mode::App).await;
    world.maintainer.create_branch("braid");
    let issue = world.maintainer.open_issue("Wobble", "");
    gh(&world, &format!("pr ensure {issue}")).await;
    let pull = world.github.pulls().remove(0).pull.unwrap();
    assert_eq!(pull.head, format!("braid-issue-{issue}"));
    assert_eq!(
        pull.commits[0].message.trim(),
        format!("chore: start work on #{issue}")
    );
    assert!(
        pull.manual_links.contains(&issue) && pull.keyword_links.contains(&issue),
        "{pull:?}"
    );
}
