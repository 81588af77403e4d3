//! `@braid forget` and `braid forget`.

use braid::group::GroupState;

use super::{Spread, until_nowhere_on_disk};
use crate::memory::{assert_holds, context, finish, summon};
use crate::world::{Mode, World, in_both_modes};

#[tokio::test]
async fn forget_leaves_out_the_agents_comments_and_empties_the_notes_of_the_issue_and_its_pull_request() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let Spread { issue, pull, .. } = Spread::over(&world).await;
        let command = world.maintainer.comment(issue, "@braid forget");
        until_nowhere_on_disk(&world, "axle is loose").await;
        world.assert_quiet().await;
        assert_eq!(world.reactions(command), ["+1"]);

        let mut turn = summon(&world, pull).await;
        assert_holds(
            turn.transcript(),
            &["(forgotten)", "raise ValueError"],
            &["Understood.", "Working on it."],
        );
        assert_eq!(turn.ok("ls -A .braid").await, "");
        turn.comment("A new beginning.").await;
        finish(&world, turn).await;
        assert_holds(
            &context(&world, pull).await,
            &["A new beginning."],
            &["Working on it."],
        );
        assert_eq!(world.replies(pull).len(), 2);
    })
    .await;
}

#[tokio::test]
async fn the_operators_forget_cuts_a_turn_short_and_keeps_its_commits() {
    let world = World::start(Mode::App).await;
    let pull = world.maintainer.open_pr("work", "Steady it", "");
    let mut turn = summon(&world, pull).await;
    turn.ok("echo a > a && git add a && git commit -qm Kept && mkdir .braid/deep && echo x > .braid/deep/x && chmod 500 .braid/deep").await;
    turn.comment("Half done.").await;
    let printed = world
        .operator
        .run(&format!("forget {pull}"))
        .await
        .succeeded()
        .stdout;
    assert_holds(&printed, &[&format!("Forgot #{pull}:")], &[]);
    assert!(!world.worktree(pull).await.join(".braid/deep").exists());
    turn.interrupted().await;

    let mut turn = world.next_turn().await;
    assert_holds(
        turn.transcript(),
        &["(a request for you)", "was told to forget"],
        &["Half done."],
    );
    assert_eq!(turn.ok("git log -1 --format=%s").await, "Kept");

    let refused = world.operator.run("forget 99").await;
    assert!(refused.code == 1 && refused.stderr.contains("no agent has been given #99"));
}

#[tokio::test]
async fn only_a_maintainers_forget_counts_and_it_starts_no_agent() {
    let world = World::start(Mode::App).await;
    let untouched = world.maintainer.open_issue("A spare", "");
    world.maintainer.comment(untouched, "@braid forget");
    let issue = world.idle_issue("It wobbles.").await;
    assert_eq!(world.item(untouched).await.group.state, GroupState::Dormant);
    for login in ["outsider", "writer"] {
        world.github.by(login).comment(issue, "@braid forget");
    }
    assert_holds(
        world.next_turn().await.transcript(),
        &["I have looked."],
        &["(forgotten)"],
    );
}
