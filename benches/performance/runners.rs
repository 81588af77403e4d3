//! Agents on workers: what fifty cost Braid itself, and how long a pod takes.

use std::time::{Duration, Instant};

use braid::demo::agents::Agent;
use braid::demo::standin::StandIn;
use braid::model::ids::ItemNumber;
use futures::future::join_all;

use crate::operator::BRAID;
use crate::world::{Mode, World};
use crate::{cluster, cpu_time, median, megabytes, millis, report};

const SESSIONS: u32 = 50;
const SECONDS: u32 = 20;
const SAMPLES: usize = 7;

/// Each agent runs one command a second.
pub async fn fifty_sessions() {
    let mut world = World::new(Mode::App, Agent::Scripted, StandIn::start().await).await;
    world.use_command_runner(&[BRAID]);
    world.config.limits.concurrent_turns = SESSIONS;
    world.serve().await;
    let mut turns = Vec::new();
    for _ in 0..SESSIONS {
        turns.push(world.mention_new_issue("It wobbles.").await.1);
    }

    let (began, used_before) = (Instant::now(), cpu_time(world.pid()));
    join_all(turns.iter_mut().map(async |turn| {
        for _ in 0..SECONDS {
            turn.ok("sleep 1; seq 100").await;
        }
    }))
    .await;
    let share = (cpu_time(world.pid()) - used_before).div_duration_f64(began.elapsed());
    report(
        "Braid's CPU, 50 busy sessions on workers",
        format!("{:.1}% of a core", share * 100.0),
    );
    report(
        "Braid's peak memory with them",
        format!("{:.1} MB", megabytes(world.pid(), "VmHWM")),
    );
    world.stop().await;
}

/// It must run under `.ci/cluster`.
pub async fn pods() {
    let local = World::new(Mode::App, Agent::Scripted, StandIn::start().await).await;
    for (place, mut world) in [
        ("on this machine", local),
        ("in a pod", cluster::world(Agent::Scripted).await),
    ] {
        world.serve().await;
        let (mut first, mut second) = (Vec::new(), Vec::new());
        for _ in 0..SAMPLES {
            let issue = world.maintainer.silently().open_issue("Wobble", "It wobbles.");
            first.push(mention_to_model(&world, issue).await);
            second.push(mention_to_model(&world, issue).await);
        }
        report(
            &format!("Mention to model {place}, new session"),
            millis(median(first)),
        );
        report(
            &format!("Mention to model {place}, warm session"),
            millis(median(second)),
        );
        world.stop().await;
    }
}

async fn mention_to_model(world: &World, issue: ItemNumber) -> Duration {
    let began = Instant::now();
    world.maintainer.comment(issue, "@braid why?");
    let turn = world.next_turn().await;
    let time = turn.received_at() - began;
    turn.reply("An axle.").await;
    world.assert_quiet().await;
    time
}
