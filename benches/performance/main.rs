//! Drives the release binary against the GitHub stand-in, and measures each baseline in the same run.
//! Run it with `benches/run`. It reads `/proc`, so it needs Linux.
#![allow(clippy::unwrap_used, clippy::disallowed_types)]

#[allow(dead_code)]
#[path = "../../tests/braid/cluster.rs"]
mod cluster;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/braid/costs.rs"]
mod costs;
mod latency;
#[allow(dead_code)]
#[path = "../../tests/braid/operator.rs"]
mod operator;
mod repositories;
mod retractions;
mod runners;
mod scale;
mod webhooks;
#[allow(dead_code)]
#[path = "../../tests/braid/world/mod.rs"]
mod world;

use std::fmt::Display;
use std::time::Duration;

use braid::config::Sandbox;

#[tokio::main]
async fn main() {
    let named: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let wanted = |name: &str| named.is_empty() || named.iter().any(|argument| argument == name);
    if wanted("latency") {
        latency::mention_to_model(Sandbox::Strict).await;
        latency::mention_to_model(Sandbox::Workspace).await;
        latency::mention_to_model(Sandbox::None).await;
    }
    if wanted("context") {
        latency::context().await;
    }
    if wanted("retractions") {
        retractions::a_hundred_among_five_thousand_comments().await;
    }
    if wanted("webhooks") {
        webhooks::acknowledgements().await;
    }
    if wanted("repositories") {
        repositories::a_hundred(world::Mode::Token).await;
        repositories::a_hundred(world::Mode::App).await;
    }
    if wanted("workers") {
        runners::fifty_sessions().await;
    }
    // It needs the cluster, so it runs only when it is named.
    if named.iter().any(|argument| argument == "pods") {
        runners::pods().await;
    }
    if wanted("scale") {
        scale::a_thousand_items().await;
    }
}

fn report(measure: &str, figure: impl Display) {
    println!("{measure:<66} {figure}");
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn millis(time: Duration) -> String {
    format!("{:.0} ms", time.as_secs_f64() * 1000.0)
}

fn against(time: Duration, baseline: Duration) -> String {
    format!(
        "{} against {}: {:.2}x",
        millis(time),
        millis(baseline),
        time.div_duration_f64(baseline)
    )
}

/// `VmRSS` is what the process has now, and `VmHWM` its peak.
fn megabytes(pid: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// Of the process's living threads, to the nanosecond.
fn cpu_time(pid: u32) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let stats =
        threads.map(|thread| std::fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap());
    Duration::from_nanos(
        stats
            .map(|stat| stat.split(' ').next().unwrap().parse::<u64>().unwrap())
            .sum(),
    )
}
