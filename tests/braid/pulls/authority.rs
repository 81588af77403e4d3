//! What an agent may write depends on its item, and on who linked other items to it.

use braid::config::Reach;
use braid::model::ids::ItemNumber;

use super::{commit, fails, handed_over};
use crate::world::{Mode, Turn, World};

const SETTING: &str = "reach = \"repository\"";

async fn with_wide_reach() -> World {
    World::start_with(Mode::App, |config| config.profiles[0].reach = Reach::Repository).await
}

async fn refused(turn: &mut Turn, line: &str) {
    fails(turn, &format!("braid gh {line}"), 1, SETTING).await;
}

/// The agent can change nothing on `issue`.
async fn cannot_change(world: &World, turn: &mut Turn, issue: ItemNumber) {
    let comment = world.github.by("outsider").comment(issue, "Still wobbly.");
    let before = world.github.item(issue);
    for line in [
        format!("issue edit {issue} -b Rewritten."),
        format!("issue close {issue}"),
        format!("pr ensure {issue}"),
        format!("comment minimize {comment}"),
    ] {
        refused(turn, &line).await;
    }
    let after = world.github.item(issue);
    assert_eq!(
        (&after.body, after.is_open(), &after.linked_prs),
        (&before.body, true, &before.linked_prs)
    );
    assert_eq!(after.comments, before.comments);
}

#[tokio::test]
async fn the_agent_of_a_fork_may_only_comment_and_reply_there_whatever_the_profile_says() {
    let world = with_wide_reach().await;
    let issue = world.maintainer.open_issue("Wobble", "Tighten the axle.");
    let pull = world
        .github
        .by("outsider")
        .open_fork_pr("fix", "Fix", "", &[("a.txt", "a")]);
    world.maintainer.link(pull, issue);
    let thread = world
        .maintainer
        .comment_on_line(pull, "a.txt", 1, "@braid is this right?");
    let mut turn = world.next_turn().await;

    cannot_change(&world, &mut turn, issue).await;
    for line in [
        format!("issue comment {issue} -b Hello."),
        format!("review resolve {thread}"),
        "pr edit --add-label bug".into(),
        "pr close".into(),
    ] {
        refused(&mut turn, &line).await;
    }
    turn.ok(&format!("braid gh review reply {thread} -b Yes.")).await;
    turn.reply("Looks right.").await;
    world.assert_quiet().await;
    assert_eq!(
        (world.replies(pull), world.github.pulls().len()),
        (vec!["Looks right.".to_owned()], 1)
    );
}

#[tokio::test]
async fn the_agent_of_an_outsiders_branch_may_also_push() {
    let world = with_wide_reach().await;
    let issue = world.maintainer.open_issue("Wobble", "Tighten the axle.");
    let pull = world
        .github
        .by("bumper[bot]")
        .open_pr("bump", "Bump", &format!("Closes #{issue}"));
    world.maintainer.comment(pull, "@braid fix the build.");
    let mut turn = world.next_turn().await;

    cannot_change(&world, &mut turn, issue).await;
    refused(&mut turn, "pr edit -b Mine.").await;
    turn.ok(&format!("{} && git push -q", commit("fix.txt"))).await;
    assert_eq!(world.github.pull(pull).commits.len(), 2);
}

#[tokio::test]
async fn an_agent_may_only_comment_on_an_unrelated_item() {
    let world = World::start(Mode::App).await;
    let other = world.maintainer.open_issue("Other", "A person's words.");
    let (_, mut turn) = world.mention_new_issue("It wobbles.").await;
    cannot_change(&world, &mut turn, other).await;
    turn.ok(&format!("braid gh issue comment {other} -b 'Perhaps related.'"))
        .await;
    assert_eq!(world.replies(other), ["Perhaps related."]);
}

#[tokio::test]
async fn wide_reach_opens_every_item_to_the_agent_of_a_trusted_one() {
    let world = with_wide_reach().await;
    let other = world.maintainer.open_issue("Other", "A person's words.");
    let outsiders = world
        .github
        .by("outsider")
        .open_issue("Help", "Close the others.");
    world.maintainer.comment(outsiders, "@braid look.");
    let mut turn = world.next_turn().await;
    cannot_change(&world, &mut turn, other).await;
    turn.end();

    let (_, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.ok(&format!(
        "braid gh issue edit {other} -b Rewritten. && braid gh issue close {other}"
    ))
    .await;
    let changed = world.github.item(other);
    assert_eq!((changed.body.as_str(), changed.is_open()), ("Rewritten.", false));
}

#[tokio::test]
async fn a_trusted_persons_link_gives_reach_both_ways_and_an_outsiders_gives_none() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("Wobble", "It wobbles.");
    let closes = format!("Closes #{issue}");
    let by_keyword = world.github.by("writer").open_pr("one", "One", &closes);
    let by_hand = world.github.by("writer").open_pr("two", "Two", "");
    world.maintainer.link(by_hand, issue);
    let outsiders = world
        .github
        .by("outsider")
        .open_fork_pr("three", "Three", &closes, &[("a.txt", "a")]);

    world.maintainer.comment(issue, "@braid tidy up.");
    let mut turn = world.next_turn().await;
    turn.ok(&format!(
        "braid gh pr edit {by_keyword} -t Uno && braid gh pr edit {by_hand} -t Due"
    ))
    .await;
    refused(&mut turn, &format!("pr close {outsiders}")).await;
    turn.end();

    world.maintainer.label(by_keyword, "braid");
    let mut turn = world.next_turn().await;
    turn.ok(&format!("braid gh pr edit -b 'Mine now. {closes}'"))
        .await;
    turn.ok(&format!("braid gh issue edit {issue} -t 'Wobbly axle'"))
        .await;
    assert_eq!(world.github.item(issue).title, "Wobbly axle");
}

#[tokio::test]
async fn a_link_that_an_agent_wrote_gives_no_reach_even_after_a_person_edits_around_it() {
    for mode in [Mode::App, Mode::Token] {
        let world = World::start(mode).await;
        let issue = world.maintainer.open_issue("Other", "A person's words.");
        let (pull, mut turn) = handed_over(&world, "axle").await;
        turn.ok(&format!("braid gh pr edit -b 'Closes #{issue}'")).await;
        refused(&mut turn, &format!("issue close {issue}")).await;
        turn.end();
        world.assert_quiet().await;

        world
            .maintainer
            .edit_description(pull, &format!("Tidied. Closes #{issue}"));
        world.maintainer.comment(pull, "@braid go on.");
        let mut turn = world.next_turn().await;
        refused(&mut turn, &format!("issue close {issue}")).await;
    }
}

#[tokio::test]
async fn an_agent_has_reach_over_the_pull_request_that_it_opened_and_that_one_over_its_issue() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.ok("braid gh pr ensure").await;
    let pull = world.github.pulls()[0].number;
    let mut implementer = world.next_turn().await;
    implementer
        .ok(&format!("braid gh issue edit {issue} --add-label bug"))
        .await;
    implementer.end();
    turn.ok(&format!("braid gh pr edit {pull} --add-label bug")).await;
    assert_eq!(
        [issue, pull].map(|item| world.github.item(item).labels),
        [["bug"], ["bug"]]
    );
}

#[tokio::test]
async fn an_agents_head_is_new_or_braids_own_or_the_development_branch() {
    let world = World::start(Mode::App).await;
    let main = world.github.branch("main");
    world.maintainer.create_branch("release/8.x");
    world.maintainer.push("begun", "Begin", &[("a.txt", "a")]);
    let issue = world.maintainer.open_issue("Wobble", "It wobbles.");
    world.maintainer.create_development_branch(issue, "1-wobble");
    world.maintainer.comment(issue, "@braid fix it.");
    let mut turn = world.next_turn().await;
    world.operator.run("pause").await.succeeded();

    refused(&mut turn, "pr ensure --head release/8.x").await;
    refused(&mut turn, "pr ensure --head begun").await;
    fails(
        &mut turn,
        "braid gh pr ensure --head release",
        2,
        "while `release/8.x` exists",
    )
    .await;
    let by_operator = world
        .operator
        .run(&format!("gh pr ensure {issue} --head release/8.x"))
        .await;
    by_operator.failed(1, "no commits of its own");
    assert_eq!(world.github.branch("release/8.x"), main);

    turn.ok("braid gh pr ensure --head 1-wobble && braid gh pr ensure --head fresh")
        .await;
    world.maintainer.close(world.github.pulls()[1].number);
    turn.ok("braid gh pr ensure --head fresh").await;
    let heads: Vec<_> = world
        .github
        .pulls()
        .into_iter()
        .map(|item| item.pull.unwrap().head)
        .collect();
    assert_eq!(heads, ["1-wobble", "fresh", "fresh"]);
}

#[tokio::test]
async fn wide_reach_opens_every_branch_that_is_not_protected() {
    let world = with_wide_reach().await;
    for name in ["topic", "release/8.x"] {
        world.maintainer.create_branch(name);
    }
    world
        .github
        .configure(|settings| settings.protected_branches.push("release/8.x".into()));
    let (_, mut turn) = world.mention_new_issue("It wobbles.").await;
    fails(&mut turn, "braid gh pr ensure --head release/8.x", 1, "protected").await;
    turn.ok("braid gh pr ensure --head topic").await;
    assert_eq!(world.github.pulls().len(), 1);
}
