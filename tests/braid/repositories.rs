//! One Braid for several repositories.

mod changes;
mod sharing;
mod walls;

use braid::demo::standin::StandIn;
use braid::model::ids::ItemNumber;

use crate::world::{Mode, Turn, World, in_both_modes};

const GADGETS: &str = "acme/gadgets";

/// A world that serves `acme/widgets`, and the handle of a second repository.
async fn two_repositories(mode: Mode, configure: impl FnOnce(&mut World)) -> (World, StandIn) {
    let mut world = World::new(mode, braid::demo::agents::Agent::Scripted, StandIn::start().await).await;
    let gadgets = world.add_repository(GADGETS);
    configure(&mut world);
    world.serve().await;
    world.until_serving(2).await;
    (world, gadgets)
}

async fn mention_in(world: &World, repository: &StandIn, text: &str) -> (ItemNumber, Turn) {
    let issue = repository
        .by("maintainer")
        .open_issue("A question", &format!("@braid {text}"));
    (issue, world.next_turn().await)
}

#[tokio::test]
async fn the_same_number_is_another_item_with_other_maintainers_in_each_repository() {
    in_both_modes(async |mode| {
        let (world, gadgets) = two_repositories(mode, |_| {}).await;
        gadgets.set_role("maintainer", braid::model::snapshot::Role::Read);
        gadgets.set_role("outsider", braid::model::snapshot::Role::Maintain);

        let (widget, turn) = mention_in(&world, &world.github, "why does the widget wobble?").await;
        turn.reply("It is the axle.").await;
        let gadget = gadgets.by("outsider").open_issue("Hum", "The gadget hums.");
        assert_eq!(widget, gadget);
        gadgets
            .by("maintainer")
            .comment(gadget, "@braid I maintain something else");
        world.assert_quiet().await;
        gadgets.by("outsider").comment(gadget, "@braid why?");
        let turn = world.next_turn().await;
        let input = turn.input();
        assert!(input.contains("The gadget hums."), "{input}");
        assert!(!input.contains("wobble"), "{input}");
        turn.reply("It is the coil.").await;

        assert_eq!(world.replies(widget), ["It is the axle."]);
        assert!(
            gadgets
                .comments(gadget)
                .last()
                .unwrap()
                .body
                .contains("It is the coil.")
        );
        let report = world.operator.json("status acme/gadgets#1").await;
        assert_eq!(report["repository"], GADGETS, "{report}");
        world.operator.run("status 1").await.failed(2, "acme/");
        let context = world
            .operator
            .run("context acme/widgets#1")
            .await
            .succeeded()
            .stdout;
        assert!(context.contains("It is the axle."));
        let overview = world.operator.run("status").await.succeeded().stdout;
        assert!(
            overview.contains("acme/widgets#1") && overview.contains("acme/gadgets#1"),
            "{overview}"
        );
    })
    .await;
}

#[tokio::test]
async fn an_entry_overrides_the_file_for_its_repository_alone() {
    let (world, gadgets) = two_repositories(Mode::App, |world| {
        world.config.repositories[0].label = Some("robot".into())
    })
    .await;
    let widget = world.maintainer.open_issue("Wobble", "It wobbles.");
    world.maintainer.label(widget, "robot");
    let gadget = gadgets.by("maintainer").open_issue("Hum", "It hums.");
    gadgets.by("maintainer").label(gadget, "robot");
    let turn = world.next_turn().await;
    assert!(turn.input().contains("It hums."));
    turn.end();
    world.assert_quiet().await;
}

#[tokio::test]
async fn a_repository_is_cloned_at_its_first_turn() {
    let (world, gadgets) = two_repositories(Mode::App, |_| {}).await;
    let clones = || world.config.sources_dir().read_dir().map_or(0, Iterator::count);
    assert_eq!(clones(), 0);
    mention_in(&world, &gadgets, "why?").await.1.end();
    assert_eq!(clones(), 1);
}
