//! Idle agent programs do not pile up.

use braid::group::GroupState;

use super::leave_sleeper;
use crate::world::{Mode, World};

#[tokio::test]
async fn beyond_the_limit_the_oldest_idle_session_is_released_and_comes_back() {
    let world = World::start_with(Mode::App, |config| config.limits.idle_sessions = 2).await;
    // A command that a turn leaves running lives as long as its session does.
    let (mut issues, mut commands) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
        commands.push(leave_sleeper(&world, &mut turn).await);
        assert!(commands[0].is_running(), "a session in a turn is not idle");
        turn.reply("I have looked.").await;
        world.until_state(issue, GroupState::Idle).await;
        issues.push(issue);
    }
    commands[0].ended().await;
    assert!(commands[1].is_running() && commands[2].is_running());

    world.maintainer.comment(issues[0], "@braid and now?");
    world.next_turn().await.reply("Still here.").await;
    commands[1].ended().await;
    let turns = world.item(issues[0]).await.recent_turns;
    assert_eq!(turns[0].session, turns[1].session);
}
