//! `braid gh issue create`, and `@braid start`.

use std::time::Duration;

use braid::demo::standin::On;
use braid::group::GroupState;
use braid::model::ids::ItemNumber;

use super::{IMPLEMENTER, ISSUE_AGENT, number_in, open_pull, turn_of};
use crate::memory::assert_holds;
use crate::pulls::fails;
use crate::world::{Mode, World, in_both_modes, patiently};

/// A parent with this many sub-issues.
fn plan<const N: usize>(world: &World) -> (ItemNumber, [ItemNumber; N]) {
    let parent = world.maintainer.open_issue("Build a cart", "Use oak throughout.");
    let steps = std::array::from_fn(|index| {
        let step = world.maintainer.open_issue(&format!("Part {index}"), "");
        world.maintainer.add_sub_issue(parent, step);
        step
    });
    (parent, steps)
}

async fn acknowledge(world: &World, issue: ItemNumber) {
    turn_of(world, ISSUE_AGENT, issue).await.reply("On it.").await;
    world.assert_quiet().await;
}

#[tokio::test]
async fn an_issue_is_created_once_across_a_crash_and_starts_nothing() {
    in_both_modes(async |mode| {
        let mut world = World::start(mode).await;
        let first = world.maintainer.open_issue("Buy the wood", "");
        // That makes the label, and a writer's starts nothing.
        world.github.by("writer").label(first, "braid");
        let (parent, mut turn) = world.mention_new_issue("Build a cart.").await;
        let create = format!(
            "braid gh issue create -t Wheels -b '@braid four of them.' \
             --parent {parent} --blocked-by {first} --label bug"
        );
        let gate = world
            .github
            .hold_after(On::rest("POST", "/issues").containing("Wheels").once());
        turn.start(&create);
        patiently("the Issue to reach GitHub", gate.arrived()).await;
        world.kill().await;
        gate.release();

        world.serve().await;
        let mut rerun = turn_of(&world, ISSUE_AGENT, parent).await;
        let child = number_in(&rerun.ok(&create).await);
        rerun
            .ok(&format!(
                "braid gh issue edit {child} --title 'Four wheels' --add-label braid"
            ))
            .await;
        let elsewhere = format!("braid gh issue create -t Nails -b Some. --parent {first}");
        fails(&mut rerun, &elsewhere, 1, "reach").await;
        rerun.reply("Planned.").await;
        world.assert_quiet().await;

        assert_eq!(world.github.read(|state| state.items().count()), 3);
        let child = world.github.item(child);
        assert_eq!(child.parent, Some(parent));
        assert_eq!(child.blocked_by, [first].into());
        assert_eq!(child.labels, ["bug", "braid"]);
    })
    .await;
}

#[tokio::test]
async fn an_issue_needs_no_parent() {
    let world = World::start(Mode::App).await;
    let (_, mut turn) = world.mention_new_issue("Build a cart.").await;
    let created = number_in(&turn.ok("braid gh issue create -t Rust -b 'On the axle.'").await);
    turn.reply("I filed what I noticed.").await;
    world.assert_quiet().await;

    let created = world.github.item(created);
    assert_eq!((created.title.as_str(), created.parent), ("Rust", None));
}

#[tokio::test]
async fn steps_start_as_their_blockers_close_and_the_parent_gets_one_turn() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let (parent, [first, second]) = plan(&world);
        let outside = world.maintainer.open_issue("Buy the wood", "");
        world.maintainer.add_blocker(first, outside);
        world.maintainer.add_blocker(second, first);
        world.github.by("writer").comment(parent, "@braid start");
        world.assert_quiet().await;

        let start = world.maintainer.comment(parent, "@braid start");
        world
            .until_notice(parent, &format!("#{second}: waits for #{first}"))
            .await;
        world.assert_quiet().await;
        assert_eq!(world.reactions(start), ["+1"]);

        world.maintainer.close(outside);
        let turn = turn_of(&world, ISSUE_AGENT, first).await;
        assert_holds(turn.input(), &["Use oak throughout.", "for implementation"], &[]);
        turn.reply("On it.").await;
        world.assert_quiet().await;

        world.maintainer.close(first);
        end_turns_of(&world, [first, second]).await;
        world.until_notice(parent, "1 of 2 sub-issues closed").await;

        world.maintainer.close(second);
        end_turns_of(&world, [parent, second]).await;
        world.until_notice(parent, "2 of 2 sub-issues closed").await;
    })
    .await;
}

/// Exactly these Issues' agents get a turn, in any order.
async fn end_turns_of<const N: usize>(world: &World, issues: [ItemNumber; N]) {
    let mut waiting = issues.to_vec();
    for _ in issues {
        let turn = world.next_turn().await;
        let is_its = |issue: &ItemNumber| turn.instructions().contains(&format!("{ISSUE_AGENT} #{issue}."));
        let index = waiting.iter().position(is_its);
        waiting.remove(index.unwrap_or_else(|| panic!("an unexpected turn:\n{}", turn.input())));
        turn.end();
    }
    world.assert_quiet().await;
}

#[tokio::test]
async fn an_agents_own_start_starts_nothing() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let (parent, [_]) = plan(&world);
        world.maintainer.comment(parent, "@braid what do you think?");
        turn_of(&world, ISSUE_AGENT, parent)
            .await
            .reply("@braid start")
            .await;
        world.assert_quiet().await;
    })
    .await;
}

#[tokio::test]
async fn the_status_comment_says_why_a_step_does_not_start() {
    let world = World::start(Mode::App).await;
    let (parent, [hen, egg, stranded]) = plan(&world);
    let maintainer = &world.maintainer;
    maintainer.add_blocker(hen, egg);
    maintainer.add_blocker(egg, hen);
    let dropped = maintainer.open_issue("Buy the wood", "");
    maintainer.add_blocker(stranded, dropped);
    let outsiders = world.github.by("outsider").open_issue("Add a miner", "");
    maintainer.add_sub_issue(parent, outsiders);
    maintainer.comment(parent, "@braid start");
    world.assert_quiet().await;
    maintainer.close_as_not_planned(dropped);
    world.assert_quiet().await;

    let reasons = [
        format!("#{hen} is blocked by #{egg} is blocked by #{hen}"),
        format!("#{stranded}: waits for #{dropped} (closed without being done"),
        format!("#{outsiders}: not started, because an outsider opened it"),
    ];
    assert_holds(
        &world.notices(parent).concat(),
        &reasons.each_ref().map(String::as_str),
        &[],
    );

    maintainer.remove_blocker(hen, egg);
    acknowledge(&world, hen).await;
}

#[tokio::test]
async fn a_blocker_that_is_closed_as_a_duplicate_releases_nothing() {
    let world = World::start(Mode::App).await;
    let (parent, [step]) = plan(&world);
    let original = world.maintainer.open_issue("Buy the wood", "");
    let duplicate = world.maintainer.open_issue("Buy wood", "");
    world.maintainer.add_blocker(step, duplicate);
    world.maintainer.comment(parent, "@braid start");
    world.assert_quiet().await;

    world.maintainer.close_as_duplicate(duplicate, original);
    world.until_notice(parent, "closed without being done").await;
    world.assert_quiet().await;
}

#[tokio::test]
async fn a_later_sub_issue_needs_another_start() {
    let world = World::start(Mode::App).await;
    let (parent, [first]) = plan(&world);
    world.maintainer.comment(parent, "@braid start");
    acknowledge(&world, first).await;

    let later = world.maintainer.open_issue("Paint it", "");
    world.maintainer.add_sub_issue(parent, later);
    world.assert_quiet().await;
    world.maintainer.comment(parent, "@braid start");
    acknowledge(&world, later).await;
}

#[tokio::test]
async fn editing_the_plan_reaches_its_steps_and_their_pull_requests() {
    let world = World::start(Mode::App).await;
    let (parent, [step]) = plan(&world);
    world.maintainer.comment(parent, "@braid start");
    let pull = open_pull(turn_of(&world, ISSUE_AGENT, step).await).await;
    let turn = turn_of(&world, IMPLEMENTER, pull).await;
    assert_holds(turn.input(), &["Use oak throughout."], &[]);
    world.until_state(step, GroupState::Idle).await;

    world.github.advance_clock(Duration::from_secs(2));
    world.maintainer.edit_description(parent, "Use steel throughout.");
    turn.interrupted().await;
    let mut turn = world.next_turn().await;
    while !turn.instructions().contains(IMPLEMENTER) {
        turn.end();
        turn = world.next_turn().await;
    }
    assert_holds(turn.transcript(), &["Use steel throughout."], &["Use oak"]);
}

#[tokio::test]
async fn a_stop_on_the_parent_holds_the_whole_plan() {
    let world = World::start(Mode::App).await;
    let (parent, [first, second]) = plan(&world);
    let outside = world.maintainer.open_issue("Buy the wood", "");
    world.maintainer.add_blocker(second, outside);
    world.maintainer.comment(parent, "@braid start");
    let pull = open_pull(turn_of(&world, ISSUE_AGENT, first).await).await;
    let turn = turn_of(&world, IMPLEMENTER, pull).await;
    world.until_state(first, GroupState::Idle).await;

    world.maintainer.comment(parent, "@braid stop");
    turn.interrupted().await;
    world.maintainer.close(outside);
    world.until_notice(parent, "It is on hold").await;
    world.assert_quiet().await;

    world.maintainer.comment(parent, "@braid start");
    let turns = [world.next_turn().await, world.next_turn().await];
    for agent in [
        format!("{IMPLEMENTER} #{pull}."),
        format!("{ISSUE_AGENT} #{second}."),
    ] {
        assert!(
            turns.iter().any(|turn| turn.instructions().contains(&agent)),
            "{agent}"
        );
    }
}

#[tokio::test]
async fn the_operator_resumes_a_held_plan() {
    let world = World::start(Mode::App).await;
    let (parent, [step]) = plan(&world);
    let outside = world.maintainer.open_issue("Buy the wood", "");
    world.maintainer.add_blocker(step, outside);
    world.maintainer.comment(parent, "@braid start");
    world.assert_quiet().await;
    world.maintainer.comment(parent, "@braid stop");
    world.until_notice(parent, "It is on hold").await;
    world.maintainer.close(outside);
    world.assert_quiet().await;

    world.operator.run(&format!("resume {parent}")).await.succeeded();
    acknowledge(&world, step).await;
}

#[tokio::test]
async fn a_start_with_no_open_sub_issue_says_so() {
    let world = World::start(Mode::App).await;
    let (parent, []) = plan(&world);
    world.maintainer.comment(parent, "@braid start");
    world.until_notice(parent, "no open sub-issues").await;
    world.assert_quiet().await;
}

#[tokio::test]
async fn a_plan_that_loses_its_last_step_ends_without_a_turn() {
    let world = World::start(Mode::App).await;
    let (parent, [step]) = plan(&world);
    world.maintainer.comment(parent, "@braid start");
    acknowledge(&world, step).await;
    world.until_notice(parent, "0 of 1").await;

    world.maintainer.delete_issue(step);
    world.until_no_notice(parent).await;
    world.assert_quiet().await;
}

#[tokio::test]
async fn a_blocker_in_another_repository_is_refused() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = world.mention_new_issue("Build a cart.").await;
    let create = "braid gh issue create -t Wheels -b Four. --blocked-by";
    let foreign = format!("{create} https://github.com/other/library/issues/{issue}");
    fails(&mut turn, &foreign, 2, "other/library").await;

    let own = format!("{create} {}#{issue}", world.github.repository());
    let created = number_in(&turn.ok(&own).await);
    assert_eq!(world.github.item(created).blocked_by, [issue].into());
}

#[tokio::test]
async fn status_says_that_a_blocked_step_waits_in_its_plan() {
    let world = World::start(Mode::App).await;
    let (parent, [first, second]) = plan(&world);
    world.maintainer.add_blocker(second, first);
    world.maintainer.comment(parent, "@braid start");
    acknowledge(&world, first).await;
    assert_eq!(
        world.item(second).await.group.waiting_for,
        format!("the plan of #{parent}, where it waits for #{first}")
    );
}
