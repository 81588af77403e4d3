//! The whole story with each real program, which has a history and files of its own.

use braid::demo::agents::Agent;
use braid::demo::standin::StandIn;
use braid::group::GroupState;

use super::{KEY, Spread, WITHHELD, files_with, until_nowhere_on_disk};
use crate::agents::in_the_strict_sandbox;
use crate::memory::{assert_holds, finish, summon};
use crate::world::{Mode, World};

in_the_strict_sandbox!(a_deleted_key_is_in_no_later_request_and_no_file);

async fn a_deleted_key_is_in_no_later_request_and_no_file(agent: Agent) {
    let mut world = World::new(Mode::App, agent, StandIn::start().await).await;
    world.serve().await;
    let spread = Spread::over(&world).await;
    let histories = world.config.runtime.root.join("providers");
    assert!(!files_with(&histories, KEY).is_empty());

    let earlier = world.model.requests().len();
    world.maintainer.delete_comment(spread.comment);
    let mut mending = world.next_turn().await;
    until_nowhere_on_disk(&world, KEY).await;
    mending
        .ok("cat .braid/notes && braid gh issue edit --body 'It wobbles.'")
        .await;
    mending.end();
    finish(&world, world.next_turn().await).await;

    for item in [spread.pull, spread.issue] {
        let mut turn = summon(&world, item).await;
        turn.ok("grep -r . .braid").await;
        assert_holds(turn.transcript(), &[WITHHELD], &[KEY]);
        turn.reply("Understood.").await;
        world.until_state(item, GroupState::Idle).await;
    }
    // The mention on the Issue is news to the pull request's agent too.
    finish(&world, world.next_turn().await).await;
    for request in world.model.requests_from_next_turn(earlier) {
        assert_holds(&request, &[], &[KEY]);
    }
    until_nowhere_on_disk(&world, KEY).await;
}
