//! What Braid spends of GitHub's rate limits. The benchmark measures the same things at a larger size.

use std::time::Duration;

use braid::config::Seconds;
use braid::group::GroupState;
use braid::model::ids::ItemNumber;

use crate::world::{Mode, World, eventually};

#[tokio::test]
async fn a_251_comment_issue_is_read_once_before_its_turn() {
    assert_eq!(
        graphql_requests_before_a_turn(&World::start(Mode::App).await, 251).await,
        3
    );
}

#[tokio::test]
async fn a_reconciliation_of_twenty_idle_issues_costs_at_most_four_units() {
    let mut world = World::start(Mode::Token).await;
    add_idle_issues(&world, 20).await;
    let units = units_per_round(&mut world).await;
    assert!(units <= 4.0, "{units}");
}

/// An Issue of `comments - 1` comments of about 400 bytes, from before Braid heard of it.
pub fn long_issue(world: &World, comments: usize) -> ItemNumber {
    let people = ["maintainer", "writer", "admin"].map(|login| world.github.by(login).silently());
    let issue = people[0].open_issue("A long story", "It wobbles.");
    for n in 1..comments {
        people[n % 3].comment(
            issue,
            &format!("Observation {n}. {}", "The widget wobbles at speed. ".repeat(13)),
        );
    }
    issue
}

pub async fn graphql_requests_before_a_turn(world: &World, comments: usize) -> usize {
    // The poll at Braid's start would announce the mention a second time.
    world.idle_issue("Braid has been running for a while.").await;
    let issue = long_issue(world, comments);
    world.settle().await;
    let from = world.github.requests().len();
    world.maintainer.comment(issue, "@braid sum this up");
    let turn = world.next_turn().await;
    assert!(turn.input().contains(&format!("Observation {}.", comments - 1)));
    let requests = world.github.requests().split_off(from);
    // Reactions are writes, and the turn does not wait for them.
    requests
        .iter()
        .filter(|request| request.operation.as_deref().is_some_and(|name| name != "React"))
        .count()
}

/// Hands `count` new Issues to Braid, and lets each have its first turn.
pub async fn add_idle_issues(world: &World, count: usize) -> Vec<ItemNumber> {
    let mut issues = Vec::new();
    while issues.len() < count {
        let batch = (count - issues.len()).min(20);
        for _ in 0..batch {
            issues.push(world.maintainer.silently().open_issue("Wobble", "It wobbles."));
            world.maintainer.label(issues[issues.len() - 1], "braid");
        }
        for _ in 0..batch {
            // Braid waits out GitHub's limit on requests a minute, which can outlast the harness's patience.
            world.model.next_turn().await.finish("Noted.");
        }
    }
    let idle = async || {
        world
            .status()
            .await
            .groups
            .iter()
            .all(|group| group.state == GroupState::Idle)
            .then_some(())
    };
    eventually("every group to be idle", idle).await;
    issues
}

/// REST requests and GraphQL points together. A slow machine runs fewer rounds, which can only lower the figure.
pub async fn units_per_round(world: &mut World) -> f64 {
    const ROUND: Duration = Duration::from_millis(200);
    world.settle().await;
    world.stop().await;
    let usual = std::mem::replace(&mut world.config.github.reconcile_seconds, Seconds(ROUND));
    world.serve().await;
    let from = world.github.requests().len();
    let units = world.until_github("several reconciliations", |state| {
        let requests = &state.requests[from..];
        let mut reads = (0..requests.len()).filter(|at| requests[*at].operation.as_deref() == Some("Item"));
        // The first reads fill the cache of roles.
        let (first, last) = (reads.nth(4)?, reads.nth(15)?);
        let units: u64 = requests[first..last]
            .iter()
            .map(|r| r.rest_units + r.graphql_points)
            .sum();
        Some(units as f64 / (requests[last].at - requests[first].at).div_duration_f64(ROUND))
    });
    let units = units.await;
    world.stop().await;
    world.config.github.reconcile_seconds = usual;
    world.serve().await;
    units
}
