//! A parent Issue goes through three sub-issues, each reviewed and merged. One program builds and another reviews.

use std::collections::BTreeMap;

use braid::config::Tag;
use braid::demo::agents::Agent;
use braid::demo::standin::{DEFAULT_BRANCH, StandIn};
use braid::model::ids::ItemNumber;

use super::{
    IMPLEMENTER, ISSUE_AGENT, NO_FINDINGS, REVIEWER, add_profile, finding, number_in, open_pull, push,
};
use crate::operator::BRAID;
use crate::world::{Mode, Turn, World};

#[tokio::test]
async fn scripted() {
    play(Agent::Scripted, Agent::Scripted).await;
}

#[tokio::test]
#[ignore = "needs Codex and Claude Code"]
async fn real_codex_builds_and_real_claude_reviews() {
    play(Agent::Codex, Agent::Claude).await;
}

async fn play(builder: Agent, critic: Agent) {
    let mut world = World::new(Mode::App, builder, StandIn::start().await).await;
    let home = world.operator.folder.join("critic");
    let provider = critic.scripted_provider(BRAID.as_ref(), world.model.url(), &home);
    world.config.providers.insert("critic".into(), provider.unwrap());
    let profile = add_profile(&mut world.config, "critic", &[Tag::Review]);
    profile.provider = "critic".into();
    profile.model = None;
    world.config.review.rounds = 2;
    world.serve().await;

    let (parent, mut planning) = world.mention_new_issue("Build a cart.").await;
    let mut create = async |title: &str, flags: &str| {
        let command = format!("braid gh issue create --parent {parent} -t {title} -b 'Make it.' {flags}");
        number_in(&planning.ok(&command).await)
    };
    let axle = create("Axle", "").await;
    let wheels = create("Wheels", &format!("--blocked-by {axle}")).await;
    let seat = create("Seat", "").await;
    planning.reply("Planned.").await;
    world.assert_quiet().await;
    world.maintainer.comment(parent, "@braid start");

    let mut turns = BTreeMap::new();
    loop {
        let turn = tokio::select! {
            turn = world.model.next_turn() => Turn(turn),
            pull = reviewed_pull(&world) => {
                world.maintainer.merge(pull);
                continue;
            }
        };
        let (agent, item) = whose(&turn);
        let earlier: &mut u32 = turns.entry((item, agent)).or_default();
        *earlier += 1;
        assert!(item != wheels || !world.github.item(axle).is_open());
        if item == parent {
            turn.reply("The cart is built.").await;
            break;
        }
        act(turn, agent, item, *earlier).await;
    }
    // The last step's own agents may come after the parent's.
    while turns.values().sum::<u32>() < 22 {
        let turn = world.next_turn().await;
        let (agent, item) = whose(&turn);
        *turns.entry((item, agent)).or_default() += 1;
        turn.end();
    }
    world.assert_quiet().await;

    // The last turn of an Issue's or a pull request's agent follows the merge.
    let mut expected = BTreeMap::from([((parent, ISSUE_AGENT), 1)]);
    for step in [axle, wheels, seat] {
        let pull = *world.github.item(step).linked_prs.first().unwrap();
        expected.extend([
            ((step, ISSUE_AGENT), 2),
            ((pull, IMPLEMENTER), 3),
            ((pull, REVIEWER), 2),
        ]);
        assert!(
            world
                .github
                .file(DEFAULT_BRANCH, &format!("mend-{pull}"))
                .is_some()
        );
    }
    assert_eq!(turns, expected);
    world.until_notice(parent, "3 of 3 sub-issues closed").await;
}

/// An open pull request whose status comment asks for a person.
async fn reviewed_pull(world: &World) -> ItemNumber {
    let found = world.until_github("a turn, or a reviewed pull request", |state| {
        let mut open = state.items().filter(|item| item.is_open());
        let reviewed = open.find(|item| item.comments.iter().any(|it| it.body.contains("had no findings")));
        Some(reviewed?.number)
    });
    found.await
}

fn whose(turn: &Turn) -> (&'static str, ItemNumber) {
    let found = [ISSUE_AGENT, IMPLEMENTER, REVIEWER]
        .into_iter()
        .find_map(|agent| {
            let (_, rest) = turn.instructions().split_once(&format!("{agent} #"))?;
            Some((agent, number_in(rest.split_once('.')?.0)))
        });
    found.unwrap()
}

/// Plays this agent's turn with this number, counted from 1.
async fn act(mut turn: Turn, agent: &str, item: ItemNumber, number: u32) {
    match (agent, number) {
        (ISSUE_AGENT, 1) => {
            open_pull(turn).await;
            return;
        }
        (IMPLEMENTER, 1) => {
            push(&mut turn, &format!("part-{item}")).await;
            turn.ok("braid gh pr ready").await;
        }
        (REVIEWER, 1) => drop(turn.ok(&finding(&format!("part-{item}"), "It is loose.")).await),
        (IMPLEMENTER, 2) => push(&mut turn, &format!("mend-{item}")).await,
        (REVIEWER, 2) => drop(turn.ok(NO_FINDINGS).await),
        _ => {}
    }
    turn.end();
}
