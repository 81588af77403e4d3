//! What people take back, the agent forgets.

use braid::group::GroupState;

use crate::world::{Mode, World};

#[tokio::test]
async fn a_comment_deleted_mid_turn_is_gone_from_the_continuation() {
    let world = World::start(Mode::App).await;
    let issue = world.idle_issue("It wobbles.").await;
    let secret = world.maintainer.comment(issue, "Use the password swordfish.");
    let turn = world.next_turn().await;
    assert!(turn.input().contains("swordfish") && !turn.input().contains("It wobbles."));

    world.maintainer.comment(issue, "And tighten the axle.");
    world.maintainer.delete_comment(secret);
    turn.interrupted().await;

    let turn = world.next_turn().await;
    assert!(!turn.transcript().contains("swordfish") && turn.input().contains("It wobbles."));
    assert!(turn.input().contains(&format!("{secret} by maintainer")) && turn.input().contains("(deleted)"));
    turn.end();
    world.assert_quiet().await;
    assert_eq!(world.notices(issue), [""; 0]);
}

#[tokio::test]
async fn a_turn_lost_to_a_crash_runs_again_in_the_same_worktree_and_publishes_once() {
    let mut world = World::start(Mode::Token).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.ok("echo notes > .braid/notes").await;
    turn.comment("The axle is loose.").await;
    world.kill().await;

    world.serve().await;
    let turn = world.next_turn().await;
    assert!(turn.input().contains("unknown outcome") && turn.input().contains("Already published"));
    world.until_notice(issue, "outcome is unknown").await;
    turn.reply("The axle is loose.").await;
    world.until_state(issue, GroupState::Idle).await;
    assert_eq!(world.replies(issue), ["The axle is loose."]);
    assert!(world.worktree(issue).await.join(".braid/notes").exists());
}
