//! One Braid owns an instance, and its agents' processes end with it.

use std::process::Stdio;
use std::time::Duration;

use braid::demo::standin::On;
use braid::model::time::Time;
use nix::sys::signal::Signal;

use super::{
    child, count, count_posts, database, leave_sleeper, quiet_turn, refused, service, signal, suspend,
    unstarted, until_gone,
};
use crate::world::{Mode, World, eventually, patiently, seconds};

/// Suspends the owner outside a transaction, and waits for its lease to run out.
async fn suspend_past_its_lease(world: &World, pid: u32) {
    let database = database(world);
    database.busy_timeout(Duration::ZERO).unwrap();
    suspend(pid).await;
    while database.execute_batch("BEGIN IMMEDIATE; COMMIT").is_err() {
        signal(pid, Signal::SIGCONT);
        tokio::time::sleep(Duration::from_millis(10)).await;
        suspend(pid).await;
    }
    let lapsed = || {
        count(
            world,
            &format!("owner_leases WHERE expires_at < {}", Time::now().0),
        ) == 1
    };
    eventually("the lease to run out", async || lapsed().then_some(())).await;
}

async fn health_port(world: &World) -> u16 {
    url::Url::parse(&service(world).await.health)
        .unwrap()
        .port()
        .unwrap()
}

#[tokio::test]
async fn a_second_serve_is_told_who_holds_the_instance_and_disturbs_nothing() {
    let mut world = World::start(Mode::App).await;
    let (issue, turn) = quiet_turn(&world).await;
    let holder = format!("process {} on", world.pid());
    refused(&world).await.failed(1, &holder);
    world.config.server.health.set_port(health_port(&world).await);
    refused(&world).await.failed(1, &holder);
    world.operator.run("migrate apply").await.failed(1, &holder);
    turn.reply("Undisturbed.").await;
    assert_eq!(world.replies(issue), ["Undisturbed."]);
}

#[tokio::test]
async fn of_several_first_starts_at_once_one_serves() {
    let world = unstarted(Mode::Token).await;
    world.write_config();
    let mut starts: futures::stream::FuturesUnordered<_> =
        (0..3).map(|_| world.operator.run("serve")).collect();
    for _ in 0..2 {
        let ended = patiently("a refusal", futures::StreamExt::next(&mut starts))
            .await
            .unwrap();
        ended.failed(1, "another Braid is serving");
    }
    eventually("the third to serve", async || {
        world.operator.json("status").await["service"]["pid"].as_u64()
    })
    .await;
}

#[tokio::test]
async fn after_a_kill_a_restart_takes_over_without_waiting_for_the_lease() {
    let mut world =
        World::start_with(Mode::App, |config| config.runtime.lease_seconds = seconds(3600.0)).await;
    world.kill().await;
    world.serve().await;
    let issue = world.idle_issue("It wobbles.").await;
    assert_eq!(world.replies(issue).len(), 1);
}

#[tokio::test]
async fn an_owner_that_is_suspended_in_the_middle_of_a_write_wakes_to_write_nothing() {
    let mut world = unstarted(Mode::App).await;
    world.config.runtime.lease_seconds = seconds(1.0);
    world.write_config();
    let first = world
        .operator
        .command("serve")
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let pid = first.id().unwrap();
    eventually("the first", async || {
        world.operator.json("status").await["service"]["pid"].as_u64()
    })
    .await;

    // An expired token gives the write a pause after its last check, in which the process is suspended.
    let issue = world.maintainer.open_issue("Wobble", "It wobbles.");
    world
        .github
        .fault(super::posts().once(), braid::demo::standin::Fault::Status(401));
    let renewal = world.github.hold_after(On::path("access_tokens").once());
    let mut caller = world
        .operator
        .command(&format!("gh comment create {issue} --body Once"));
    let _caller = caller.stderr(Stdio::null()).spawn().unwrap();
    patiently("the renewal", renewal.arrived()).await;
    suspend_past_its_lease(&world, pid).await;
    renewal.release();

    // Otherwise the harness would ask the suspended process whether its successor is ready.
    std::fs::remove_file(world.config.socket_path()).unwrap();
    world.serve().await;
    world.settle().await;
    assert_eq!(world.replies(issue), ["Once"]);
    let posted = count_posts(&world);
    signal(pid, Signal::SIGCONT);
    let woken = patiently("the first to stop", first.wait_with_output())
        .await
        .unwrap();
    assert_eq!(woken.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&woken.stderr).contains("another Braid has taken over"));
    assert_eq!(count_posts(&world), posted);
    world.idle_issue("The second still serves.").await;
}

#[tokio::test]
async fn a_suspended_owner_keeps_its_lease_if_its_successor_could_not_have_the_port() {
    let mut world = World::start_with(Mode::App, |config| config.runtime.lease_seconds = seconds(1.0)).await;
    world.config.server.health.set_port(health_port(&world).await);
    suspend_past_its_lease(&world, world.pid()).await;
    refused(&world)
        .await
        .failed(1, &format!("process {} on", world.pid()));
    world.signal(Signal::SIGCONT);
    world.idle_issue("It still serves.").await;
}

#[tokio::test]
async fn after_a_kill_the_watchdog_ends_the_agent_and_its_commands() {
    let mut world = World::start(Mode::App).await;
    let (_, mut turn) = quiet_turn(&world).await;
    let sleeper = leave_sleeper(&world, &mut turn).await;
    let started = [child(&world, "scripted-agent"), child(&world, "watchdog")];
    world.kill().await;
    sleeper.ended().await;
    for pid in started {
        until_gone(pid).await;
    }
}

#[tokio::test]
async fn what_outlives_the_watchdog_is_swept_before_the_worktree_is_used_again() {
    let mut world = World::start(Mode::App).await;
    let (_, mut turn) = quiet_turn(&world).await;
    let (sleeper, watchdog) = (leave_sleeper(&world, &mut turn).await, child(&world, "watchdog"));
    // Suspended, Braid cannot replace its watchdog.
    suspend(world.pid()).await;
    signal(watchdog, Signal::SIGKILL);
    world.kill().await;
    until_gone(watchdog).await;
    assert!(sleeper.is_running());

    world.serve().await;
    assert!(!sleeper.is_running());
    world.next_turn().await.reply("Alone again.").await;
}
