//! The main loop: a mention in, a reply out.

use braid::demo::agents::Agent;
use braid::demo::standin::StandIn;
use braid::group::GroupState;

use crate::world::{Mode, World};

async fn one_mention_gives_one_turn_one_comment_and_a_thumbs_up(mode: Mode, agent: Agent) {
    let mut world = World::new(mode, agent, StandIn::start().await).await;
    world.serve().await;
    let issue = world
        .maintainer
        .open_issue("A widget wobbles", "It wobbles at speed. <!-- template note -->");
    let mention = world.maintainer.comment(issue, "@braid why?");

    let mut turn = world.next_turn().await;
    assert!(turn.input().contains("It wobbles at speed."), "{}", turn.input());
    assert!(!turn.transcript().contains("template note") && !turn.instructions().contains("wobbles"));
    assert!(
        turn.ok("pwd && ls")
            .await
            .contains(&format!("issue-{issue}/default-g1\nAGENTS.md"))
    );
    world.settle().await;
    assert_eq!(world.reactions(mention), ["eyes", "rocket"]);
    turn.reply("The axle is loose. Thanks, @braid").await;

    world.assert_quiet().await;
    assert_eq!(world.replies(issue), ["The axle is loose. Thanks, @braid"]);
    assert_eq!(world.reactions(mention), ["+1", "eyes"]);
    assert_eq!(world.github.comments(issue).len(), 2);
    assert_eq!(world.item(issue).await.group.turns, 1);
    world.stop().await;
}

#[tokio::test]
async fn a_mention_is_answered_once_in_either_mode() {
    for mode in [Mode::App, Mode::Token] {
        one_mention_gives_one_turn_one_comment_and_a_thumbs_up(mode, Agent::Scripted).await;
    }
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn real_codex_answers_a_mention_once_in_either_mode() {
    for mode in [Mode::App, Mode::Token] {
        one_mention_gives_one_turn_one_comment_and_a_thumbs_up(mode, Agent::Codex).await;
    }
}

#[tokio::test]
async fn six_mentions_on_six_issues_run_four_at_a_time() {
    let world = World::start(Mode::App).await;
    let issues: Vec<_> = (0..6)
        .map(|_| world.maintainer.open_issue("Wobble", "@braid look"))
        .collect();
    let mut turns = Vec::new();
    for _ in 0..4 {
        turns.push(world.next_turn().await);
    }
    for waiting in [2, 1, 0] {
        world.settle().await;
        let groups = world.status().await.groups;
        let count = |state| groups.iter().filter(|group| group.state == state).count();
        assert_eq!(
            (count(GroupState::Running), count(GroupState::Debouncing)),
            (4, waiting)
        );
        turns.remove(0).reply("Seen.").await;
        if waiting > 0 {
            turns.push(world.next_turn().await);
        }
    }
    for turn in turns {
        turn.reply("Seen.").await;
    }
    world.assert_quiet().await;
    assert!(issues.iter().all(|issue| world.replies(*issue) == ["Seen."]));
}
