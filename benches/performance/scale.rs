//! A thousand followed items: what they cost while idle, and a busy hour among them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use braid::config::{Config, Seconds};
use braid::demo::standin::Request;
use braid::model::ids::ItemNumber;
use tokio::task::JoinSet;
use tokio::time::{interval, sleep};

use crate::costs::{add_idle_issues, units_per_round};
use crate::world::{Mode, Turn, World, seconds};
use crate::{against, cpu_time, median, megabytes, millis, report};

/// The busy hour runs this many times faster than life, with Braid's intervals shortened alike. Its budget for a
/// minute is not, so a much faster run would measure that.
const SPEED: u32 = 10;
const HOUR: Duration = Duration::from_secs(3600);
const BUSY_ITEMS: usize = 50;
const COMMENTS: u32 = 150;
const MENTIONS: u32 = 15;

pub async fn a_thousand_items() {
    let mut world = World::start_with(Mode::Token, |config| {
        config.limits.turns_per_day = 10_000;
        config.limits.idle_session_seconds = seconds(1.0);
    })
    .await;
    world.model.stop_recording();
    let mut issues = add_idle_issues(&world, 10).await;
    let restart_with_ten = restart(&mut world).await;
    issues.extend(add_idle_issues(&world, 10).await);
    let units_with_twenty = units_per_round(&mut world).await;
    issues.extend(add_idle_issues(&world, 980).await);
    sleep(Duration::from_secs(3)).await;
    report(
        "Resident memory after 980 first turns, 1,000 idle groups",
        format!("{:.1} MB", megabytes(world.pid(), "VmRSS")),
    );
    let units = units_per_round(&mut world).await;
    report(
        "Rate-limit units a reconciliation, 20 and 1,000 idle Issues",
        format!("{units_with_twenty:.1} and {units:.1}"),
    );

    world.config.github.poll_seconds = seconds(60.0);
    report(
        "Restart to ready, 1,000 groups against 10",
        against(restart(&mut world).await, restart_with_ten),
    );
    // Threads left over from the start end after 10 s, and the lease is first renewed after 20.
    sleep(Duration::from_secs(12)).await;
    let before = cpu_time(world.pid());
    sleep(Duration::from_secs(5)).await;
    report(
        "CPU time in 5 s between deadlines, 1,000 idle groups",
        format!("{:?}", cpu_time(world.pid()) - before),
    );

    busy_hour(&mut world, &issues[..BUSY_ITEMS]).await;
}

async fn restart(world: &mut World) -> Duration {
    let mut times = Vec::new();
    for _ in 0..21 {
        world.stop().await;
        let began = Instant::now();
        world.serve().await;
        times.push(began.elapsed());
    }
    median(times)
}

/// People comment on the busy items, and now and then mention Braid on a new one. The agent answers every turn.
async fn busy_hour(world: &mut World, busy: &[ItemNumber]) {
    world.stop().await;
    let usual = Config::new(
        "",
        "",
        world.config.providers["agent"].clone(),
        &world.config.folder,
    );
    let faster = |Seconds(usual)| Seconds(usual / SPEED);
    world.config.github.poll_seconds = faster(usual.github.poll_seconds);
    world.config.github.reconcile_seconds = faster(usual.github.reconcile_seconds);
    world.config.github.write_interval_seconds = faster(usual.github.write_interval_seconds);
    world.config.scheduler.quiet_seconds = faster(usual.scheduler.quiet_seconds);
    world.serve().await;
    let (from, writes_from) = (world.github.requests().len(), world.github.writes().len());

    let (mut comments, mut mentions) = (
        interval(HOUR / SPEED / COMMENTS),
        interval(HOUR / SPEED / MENTIONS),
    );
    let (mut asked, mut waits, mut turns) = (HashMap::new(), Vec::new(), JoinSet::new());
    let (mut commented, mut end) = (0, Box::pin(sleep(HOUR / SPEED)));
    loop {
        tokio::select! {
            () = &mut end => break,
            _ = comments.tick() => {
                world.maintainer.comment(busy[commented % busy.len()], "One more thought.");
                commented += 1;
            }
            _ = mentions.tick() => {
                let issue = world.maintainer.open_issue("Wobble", "@braid why?");
                asked.insert(format!("the description of #{issue} "), Instant::now());
            }
            turn = world.model.next_turn() => {
                waits.extend(asked.extract_if(|words, _| turn.input().contains(words)).map(|(_, at)| turn.received_at() - at));
                turns.spawn(Turn(turn).reply("Noted."));
            }
        }
    }
    let answered = turns.join_all().await.len();
    let requests = world.github.requests().split_off(from);
    let writes: Vec<_> = world
        .github
        .writes()
        .split_off(writes_from)
        .iter()
        .map(|write| write.at)
        .collect();
    let spent = |of: fn(&Request) -> u64| requests.iter().map(of).sum::<u64>();
    let busiest = writes
        .iter()
        .map(|from| {
            writes
                .iter()
                .filter(|at| (*from..*from + HOUR / 60 / SPEED).contains(at))
                .count()
        })
        .max();
    report(
        "A busy hour: comments, mentions, turns answered",
        format!("{commented}, {}, {answered}", waits.len() + asked.len()),
    );
    report(
        "  REST requests and GraphQL points, of 5,000 each",
        format!("{} and {}", spent(|r| r.rest_units), spent(|r| r.graphql_points)),
    );
    report(
        "  Writes in the hour (of 500) and its busiest minute (of 80)",
        format!("{} and {}", writes.len(), busiest.unwrap()),
    );
    let slowest = millis(*waits.iter().max().unwrap());
    report(
        "  Mention to model in real time, median and slowest",
        format!("{} and {slowest}", millis(median(waits))),
    );
}
