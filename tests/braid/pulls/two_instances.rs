//! Two instances on one repository never wake each other, and say that there are two.

use braid::context::marker::{Marker, Purpose};
use braid::demo::agents::Agent;

use super::{commit, handed_over, idle_pull};
use crate::world::{Mode, World};

const WARNING: &str = "nother Braid serves this repository";

#[tokio::test]
async fn each_ones_comments_and_pushes_leave_the_other_asleep() {
    let first = World::start(Mode::Token).await;
    let mut second = World::new(Mode::Token, Agent::Scripted, first.github.clone()).await;
    second.config.profiles[0].display_name = Some("Second agent".into());
    second.serve().await;
    let (pull, turn) = handed_over(&first, "axle").await;

    for (mut turn, file) in [(turn, "first.txt"), (second.next_turn().await, "second.txt")] {
        turn.comment(&format!("I will add {file}.")).await;
        turn.ok(&format!("git pull -q && {} && git push -q", commit(file)))
            .await;
        turn.end();
    }
    for world in [&first, &second] {
        world
            .until_item(pull, "both pushes to be seen", |report| {
                let head = world.github.branch("axle").unwrap();
                report
                    .events
                    .iter()
                    .any(|event| event.reference.contains(&head[..7]))
            })
            .await;
        world.assert_quiet().await;
        assert!(world.log().contains(WARNING));
        assert!(world.item(pull).await.notices.concat().contains(WARNING));
    }

    first
        .maintainer
        .push_to_pr(pull, "Oil it", &[("oil.txt", "a drop")]);
    first.next_turn().await.end();
}

#[tokio::test]
async fn one_that_writes_with_a_teammates_token_is_known_by_its_marker() {
    let world = World::start(Mode::App).await;
    let pull = idle_pull(&world, "axle").await;
    let signed = || Marker::new(Purpose::Write).sign("Braid", "PR agent", "Ask @braid again if it wobbles.");

    world.github.by("stranger").comment(pull, &signed());
    world.assert_quiet().await;
    assert!(world.notices(pull).is_empty());

    world.maintainer.comment(pull, &signed());
    world.until_notice(pull, WARNING).await;
    world.assert_quiet().await;
}
