//! What Braid spends of GitHub's rate limits. The benchmark measures the same things at a larger size.

use std::time::{Duration, Instant};

use braid::config::Seconds;
use braid::demo::agents::Agent;
use braid::demo::standin::{Request, StandIn};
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

pub async fn points_of_an_answered_mention(world: &World, comments: usize) -> u64 {
    world.idle_issue("Braid has been running for a while.").await;
    let issue = long_issue(world, comments);
    world.settle().await;
    let from = world.github.requests().len();
    world.maintainer.comment(issue, "@braid sum this up");
    world.next_turn().await.reply("It wobbles.").await;
    world.assert_quiet().await;
    world.github.requests()[from..]
        .iter()
        .map(|request| request.graphql_points)
        .sum()
}

/// Many repositories under one Braid, which gets no webhooks.
pub struct Fleet {
    pub world: World,
    pub repositories: Vec<StandIn>,
    /// A minute of Braid's.
    minute: Duration,
}

impl Fleet {
    pub async fn new(mode: Mode, count: usize) -> Self {
        let mut world = World::new(mode, Agent::Scripted, StandIn::start().await).await;
        let mut repositories = vec![world.github.clone()];
        repositories.extend((1..count).map(|n| world.add_repository(&format!("acme/part-{n}"))));
        Self {
            world,
            repositories,
            minute: Duration::ZERO,
        }
    }

    /// With the default intervals, made `speed` times shorter.
    pub async fn serve(&mut self, speed: u32) {
        let (usual, github) = (braid::config::GitHub::default(), &mut self.world.config.github);
        github.poll_seconds = Seconds(usual.poll_seconds.0 / speed);
        github.reconcile_seconds = Seconds(usual.reconcile_seconds.0 / speed);
        github.list_lag_seconds = Seconds(usual.list_lag_seconds.0 / speed);
        self.minute = Duration::from_secs(60) / speed;
        self.world.launch("serve").await;
        self.world.until_serving(self.repositories.len()).await;
    }

    /// It begins once every repository has polled. A slow machine sends fewer, which can only lower the figure.
    pub async fn idle_requests_a_minute(&self, minutes: u32) -> f64 {
        let github = &self.world.github;
        for repository in &self.repositories {
            let poll = format!("/{}/pulls/comments?", repository.repository());
            github
                .until(|state| {
                    state
                        .requests
                        .iter()
                        .rfind(|it| it.path.contains(&poll))
                        .map(drop)
                })
                .await;
        }
        let measured_from = Instant::now() + self.minute;
        let span = self.minute * minutes;
        github
            .until(|state| {
                state
                    .requests
                    .last()
                    .filter(|it| it.at > measured_from + span)
                    .map(drop)
            })
            .await;
        let within = |request: &&Request| (measured_from..measured_from + span).contains(&request.at);
        github.read(|state| state.requests.iter().filter(within).count()) as f64 / f64::from(minutes)
    }

    /// How many looks at all repositories it takes until the mentioned one is polled, and how long until it is read.
    pub async fn wait_for_a_mention(&self) -> (usize, Duration) {
        let repository = self.repositories.last().unwrap();
        let (from, began) = (repository.read(|state| state.requests.len()), Instant::now());
        repository.by("maintainer").open_issue("Wobble", "@braid why?");
        self.world.next_turn().await.end();
        let requests = repository.requests().split_off(from);
        let poll = format!("/{}/issues", repository.repository());
        let before_poll = requests.iter().take_while(|it| !it.path.contains(&poll));
        let is_look =
            |it: &&Request| it.path.starts_with("/issues?") || it.operation.as_deref() == Some("Newest");
        let read = requests.iter().find(|it| it.operation.as_deref() == Some("Item"));
        (before_poll.filter(is_look).count(), read.unwrap().at - began)
    }
}
