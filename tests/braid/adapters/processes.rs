//! Nothing that Braid starts outlives its owner, or Braid.

use braid::demo::agents::Agent;
use braid::provider::{Host, Supervised};
use tokio::process::Command;

use super::rig::{BRAID, Rig, until};
use crate::sleeper::Sleeper;

/// Starts a child with descendants that hide in each of the usual ways.
async fn spawn_family(rig: &Rig, host: &Host, name: &str) -> (Supervised, [Sleeper; 3]) {
    let sleepers = ["detached", "bare", "both"].map(|how| Sleeper::new(&rig.root, &format!("{name}-{how}")));
    let [detached, bare, both] = sleepers.each_ref().map(|sleeper| &sleeper.command);
    let detach = "perl -MPOSIX -e 'setsid; exec @ARGV'";
    let clear = "env -i PATH=\"$PATH\"";
    let script = format!("({detach} {detached} &); ({clear} {bare} &); {clear} {detach} {both} & wait");
    let mut command = Command::new("sh");
    command.args(["-c", &script]);
    let child = host.spawn(command).unwrap();
    for sleeper in &sleepers {
        sleeper.started().await;
    }
    (child, sleepers)
}

#[tokio::test]
async fn dropping_a_child_ends_its_whole_tree_and_no_other() {
    let rig = Rig::new(Agent::Scripted).await;
    let (child, dropped) = spawn_family(&rig, &rig.host, "dropped").await;
    let (_sibling, kept) = spawn_family(&rig, &rig.host, "kept").await;
    drop(child);
    until(|| !dropped.iter().any(Sleeper::is_running)).await;
    assert!(kept.iter().all(Sleeper::is_running));
}

#[tokio::test]
async fn a_new_host_sweeps_its_own_instances_survivors_and_no_other() {
    let rig = Rig::new(Agent::Scripted).await;
    let neighbour = Host::start(BRAID.into(), rig.root.join("neighbour"))
        .await
        .unwrap();
    let (_ours, survivors) = spawn_family(&rig, &rig.host, "ours").await;
    let (_theirs, strangers) = spawn_family(&rig, &neighbour, "theirs").await;
    Host::start(BRAID.into(), rig.root.join("state/../state/host"))
        .await
        .unwrap();
    assert!(!survivors.iter().any(Sleeper::is_running));
    assert!(strangers.iter().all(Sleeper::is_running));
}

#[test]
fn the_watchdog_ends_children_that_nobody_cleaned_up() {
    let runtime = || tokio::runtime::Runtime::new().unwrap();
    // Losing the runtime closes the watchdog's input with no other clean-up, as the death of Braid does.
    let (_rig, sleepers) = runtime().block_on(async {
        let rig = Rig::new(Agent::Scripted).await;
        let (child, sleepers) = spawn_family(&rig, &rig.host, "orphans").await;
        std::mem::forget(child);
        (rig, sleepers)
    });
    runtime().block_on(until(|| !sleepers.iter().any(Sleeper::is_running)));
}
