//! `@braid stop`, `braid pause` and `braid resume`.

use braid::group::TurnState::{Completed, Interrupted};

use super::*;

async fn operate(world: &World, line: &str) -> String {
    world.operator.run(line).await.succeeded().stdout
}

#[tokio::test]
async fn a_stop_outlasts_comments_a_crash_and_a_general_resume() {
    let mut world = World::start(Mode::App).await;
    let (issue, turn) = world.mention_new_issue("It wobbles.").await;
    world.github.by("writer").comment(issue, "@braid stop");
    world.github.by("outsider").comment(issue, "@braid stop");
    world.settle().await;
    assert_eq!(world.item(issue).await.group.state, GroupState::Running);

    world.maintainer.comment(issue, " @Braid STOP\r\n");
    turn.interrupted().await;
    world.until_state(issue, GroupState::Paused).await;
    world.maintainer.comment(issue, "Let me think.");
    world.settle().await;
    world.kill().await;
    world.serve().await;
    operate(&world, "resume").await;
    world.assert_quiet().await;
    assert!(world.notices(issue)[0].contains("Stopped"));

    world.maintainer.comment(issue, "@braid stop using unwrap");
    let turn = world.next_turn().await;
    assert!(turn.input().contains("Let me think."));
    finish(&world, issue, turn, "Going on.").await;
    assert_eq!(turn_states(&world, issue).await, [Interrupted, Completed]);
}

#[tokio::test]
async fn a_stop_outlasts_the_operators_pause_whichever_came_first() {
    let world = World::start(Mode::App).await;
    for pause_first in [true, false] {
        let (issue, turn) = world.mention_new_issue("It wobbles.").await;
        if pause_first {
            operate(&world, &format!("pause {issue}")).await;
        }
        world.maintainer.comment(issue, "@braid stop");
        turn.interrupted().await;
        operate(&world, &format!("pause {issue}")).await;
        operate(&world, "resume").await;
        world.assert_quiet().await;
        assert_eq!(world.notices(issue), ["**Stopped.** Mention `@braid` to go on."]);

        operate(&world, &format!("resume {issue}")).await;
        finish(&world, issue, world.next_turn().await, "Going on.").await;
    }
}

#[tokio::test]
async fn a_stopped_agent_retires_at_a_merge_and_stays_stopped_through_a_reopening() {
    let world = World::start(Mode::App).await;
    let pull = world
        .maintainer
        .open_pr("mend", "Mend the axle", "@braid mend it");
    let turn = world.next_turn().await;
    world.maintainer.comment(pull, "@braid stop");
    turn.interrupted().await;

    world.maintainer.close(pull);
    world.until_state(pull, GroupState::Sleeping).await;
    world.maintainer.reopen(pull);
    world.until_state(pull, GroupState::Paused).await;
    world.maintainer.merge(pull);
    world.until_state(pull, GroupState::Retired).await;
    world.assert_quiet().await;
    assert_eq!(turn_states(&world, pull).await, [Interrupted]);
}

#[tokio::test]
async fn pausing_one_item_lets_its_turn_finish_and_holds_only_its_next() {
    let mut world = World::start(Mode::App).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    assert!(
        operate(&world, &format!("pause {issue}"))
            .await
            .starts_with("Paused #1.")
    );
    world.maintainer.comment(issue, "@braid and the axle?");
    world.settle().await;
    turn.comment("The first answer.").await;
    assert!(!turn.transcript().contains("and the axle?"));
    turn.end();
    world.until_state(issue, GroupState::Paused).await;
    world
        .until_notice(issue, &format!("`braid resume {issue}`"))
        .await;

    world.kill().await;
    world.serve().await;
    world.idle_issue("Other items go on.").await;
    world.assert_quiet().await;
    assert_eq!(operate(&world, &format!("resume {issue}")).await, "Resumed #1.\n");
    let turn = world.next_turn().await;
    assert!(turn.input().contains("and the axle?"));
    finish(&world, issue, turn, "The second answer.").await;
    world.until_no_notice(issue).await;
    world
        .operator
        .run("pause 99")
        .await
        .failed(1, "no agent has been given #99");
}

#[tokio::test]
async fn pausing_everything_holds_old_and_new_items_until_everything_is_resumed() {
    let mut world = World::start(Mode::App).await;
    let (old, untouched) = (
        world.idle_issue("Old.").await,
        world.idle_issue("Untouched.").await,
    );
    assert!(operate(&world, "pause").await.starts_with("Paused all of Braid."));
    world.maintainer.comment(old, "@braid more, please.");
    let new = world.maintainer.open_issue("New", "@braid look");
    for item in [old, new] {
        world.until_notice(item, "paused Braid").await;
    }
    world.kill().await;
    world.serve().await;
    assert!(
        operate(&world, &format!("resume {old}"))
            .await
            .contains("all of Braid is still paused")
    );
    world.assert_quiet().await;
    let status = operate(&world, &format!("status {old}")).await;
    assert!(
        status.contains("Why          The operator has paused Braid."),
        "{status}"
    );
    assert!(
        world
            .operator
            .run("status")
            .await
            .stdout
            .contains("no turn starts until `braid resume`")
    );

    operate(&world, "resume").await;
    for _ in [old, new] {
        world.next_turn().await.reply("Resumed.").await;
    }
    world.assert_quiet().await;
    assert!(
        [old, new]
            .iter()
            .all(|item| world.replies(*item).last().unwrap() == "Resumed.")
    );
    assert_eq!(world.notices(untouched), [""; 0]);
}

#[tokio::test]
async fn a_pause_that_comes_while_a_turn_is_being_prepared_holds_it() {
    for line in ["pause", "pause 1"] {
        let mut world = world_for(Agent::Scripted).await;
        let (begun, go) = (
            world.operator.folder.join("begun"),
            world.operator.folder.join("go"),
        );
        let hook = format!("touch {begun:?}; until test -e {go:?}; do sleep 0.05; done");
        world.config.hooks.setup = Some(vec!["sh".into(), "-c".into(), hook]);
        world.serve().await;
        let issue = world.maintainer.open_issue("Wobble", "@braid look");
        eventually("the set-up hook", async || begun.exists().then_some(())).await;
        operate(&world, line).await;
        world.operator.write(go, "");
        world.until_state(issue, GroupState::Paused).await;
        world.assert_quiet().await;

        operate(&world, "resume").await;
        finish(&world, issue, world.next_turn().await, "Seen.").await;
    }
}

#[tokio::test]
async fn the_operators_stop_interrupts_a_turn_and_holds_until_it_is_lifted() {
    let world = World::start(Mode::App).await;
    world
        .operator
        .run("stop 1")
        .await
        .failed(1, "no agent is active on #1");
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    assert!(
        turn.try_run("braid stop 1")
            .await
            .text
            .contains("only the operator")
    );

    world.operator.run(&format!("stop {issue}")).await.succeeded();
    turn.interrupted().await;
    world.until_notice(issue, "Stopped").await;
    world.maintainer.comment(issue, "It rattles too.");
    world.assert_quiet().await;

    world.operator.run(&format!("resume {issue}")).await.succeeded();
    assert!(
        world
            .next_turn()
            .await
            .input()
            .contains("stop of #1 by the operator")
    );
}
