//! Agents in the pods of a real cluster. `.ci/cluster` runs these, one at a time.

use braid::demo::agents::Agent;
use braid::model::ids::ItemNumber;
use serde_json::json;

use super::doctors_check;
use crate::cluster::{self, kubectl, names, set_template, until_no_pod};
use crate::journey;
use crate::world::{Turn, World, eventually, seconds};

async fn serving() -> World {
    let mut world = cluster::world(Agent::Scripted).await;
    world.serve().await;
    world
}

/// A turn that has replied, and whose command holds a lock in the worktree for as long as it lives.
async fn busy_turn(world: &World) -> (ItemNumber, Turn) {
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.comment("The axle is loose.").await;
    turn.ok("setsid -f flock lock sh -c 'echo unpushed > work; sleep 600' >/dev/null 2>&1")
        .await;
    turn.ok("until test -s work; do sleep 0.1; done; ! flock --nonblock lock true")
        .await;
    (issue, turn)
}

async fn assert_one_successor_finishes(world: &mut World, issue: ItemNumber) {
    let mut turn = world.next_turn().await;
    assert!(turn.input().contains("unknown outcome"), "{}", turn.input());
    assert_eq!(turn.ok("flock --nonblock lock cat work").await, "unpushed");
    turn.reply("The axle is loose.").await;
    world.assert_quiet().await;
    assert_eq!(world.replies(issue), ["The axle is loose."]);
    assert_eq!(names("pods").await.len(), 1);
    world.stop().await;
    until_no_pod().await;
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn real_claude_takes_an_issue_to_a_merged_pull_request() {
    let mut world = cluster::world(Agent::Claude).await;
    journey::play(&mut world).await;
    until_no_pod().await;
    // The pull request's volume went with its group. The Issue is only asleep.
    let volumes = names("persistentvolumeclaims").await;
    assert!(volumes.iter().all(|name| name.contains("issue")), "{volumes:?}");
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_pod_deleted_in_mid_turn_gives_one_reply() {
    let mut world = serving().await;
    let (issue, _turn) = busy_turn(&world).await;
    kubectl("delete pods --selector=braid/owner --wait=false").await;
    assert_one_successor_finishes(&mut world, issue).await;
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn braid_killed_in_mid_turn_gives_one_reply() {
    let mut world = serving().await;
    let (issue, _turn) = busy_turn(&world).await;
    world.idle_issue("Its pod is left behind, too.").await;
    world.kill().await;
    world.serve().await;
    eventually("the idle pod to be swept", async || {
        (names("pods").await.len() < 2).then_some(())
    })
    .await;
    assert_one_successor_finishes(&mut world, issue).await;
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_node_that_is_cut_off_gives_one_reply_once_it_is_back() {
    let mut world = serving().await;
    let (issue, _turn) = busy_turn(&world).await;
    let node = kubectl("get pods --output=jsonpath={.items[0].spec.nodeName}").await;
    let set_link = |state| {
        let status = std::process::Command::new("ip")
            .args(["link", "set", &node, state])
            .status();
        assert!(status.unwrap().success());
    };
    let command_runs = || {
        let listed = std::process::Command::new("pgrep")
            .args(["-f", "^flock lock sh"])
            .output();
        listed.unwrap().status.success()
    };
    assert!(command_runs());
    set_link("down");
    world.until_notice(issue, "node may be out of reach").await;
    let still_ran = command_runs();
    set_link("up");
    assert!(!still_ran, "the pod outlived its lease");
    assert_one_successor_finishes(&mut world, issue).await;
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_session_resumes_in_a_new_pod_until_a_retraction_takes_it_off_the_volume() {
    let mut world = cluster::world(Agent::Scripted).await;
    world.config.limits.idle_session_seconds = seconds(0.1);
    world.serve().await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    let comment = world.maintainer.comment(issue, "Use sk-ZEBRA-123.");
    let search = "grep -rlsa 'sk-ZEBRA-12[3]' /work /tmp | wc -l";
    let ask = async || {
        world.assert_quiet().await;
        until_no_pod().await;
        world.maintainer.comment(issue, "@braid mend it.");
        world.next_turn().await
    };
    let mut turn = ask().await;
    turn.ok("echo sk-ZEBRA-123 > .braid/notes").await;
    turn.reply("Noted.").await;

    let mut turn = ask().await;
    assert!(turn.transcript().contains("ZEBRA") && !turn.input().contains("ZEBRA"));
    assert_eq!(turn.ok(search).await, "2");
    turn.reply("Resumed.").await;
    world.assert_quiet().await;
    until_no_pod().await;

    world.maintainer.delete_comment(comment);
    world.maintainer.comment(issue, "@braid and now?");
    assert_eq!(world.next_turn().await.ok(search).await, "0");
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn the_models_key_is_in_no_specification_argument_list_or_log() {
    let mut world = cluster::world(Agent::Scripted).await;
    let key = "sk-model-key-456";
    world.operator.env.push(("MODEL_API_KEY", key.into()));
    world
        .config
        .providers
        .get_mut("agent")
        .unwrap()
        .pass_env
        .push("MODEL_API_KEY".into());
    world.serve().await;
    let (_, mut turn) = world.mention_new_issue("It wobbles.").await;
    assert_eq!(
        turn.ok("echo $MODEL_API_KEY | tr a-z A-Z").await,
        key.to_uppercase()
    );

    let arguments = std::process::Command::new("ps")
        .args(["-eww", "-o", "args"])
        .output()
        .unwrap();
    for text in [
        kubectl("get pods,persistentvolumeclaims,secrets,configmaps,events --output=json").await,
        kubectl("logs --selector=braid/owner").await,
        String::from_utf8_lossy(&arguments.stdout).into_owned(),
        world.log(),
    ] {
        assert!(!text.contains(key), "{text}");
    }
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_pod_that_cannot_start_is_explained() {
    for (limits, image, notice, detail) in [
        (
            json!({ "cpu": "999" }),
            "localhost/worker:1",
            "pod is pending",
            "Insufficient cpu",
        ),
        (
            json!({}),
            "localhost/missing:1",
            "cannot get its image",
            "localhost/missing:1",
        ),
    ] {
        let mut world = cluster::world(Agent::Scripted).await;
        set_template(&mut world, |spec| {
            spec["containers"][0]["resources"]["limits"] = limits
        });
        world.config.runners.get_mut("far").unwrap().image = Some(image.into());
        world.config.runtime.retry_seconds = seconds(3600.0);
        world.serve().await;
        let issue = world.maintainer.open_issue("Wobble", "@braid why?");
        world.until_notice(issue, notice).await;
        let status = world.operator.run(&format!("status {issue}")).await.succeeded();
        assert!(status.stdout.contains(detail), "{status:?}");
    }
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn a_pod_that_runs_out_of_memory_is_explained() {
    let mut world = cluster::world(Agent::Scripted).await;
    set_template(&mut world, |spec| {
        spec["containers"][0]["resources"]["limits"]["memory"] = "200Mi".into()
    });
    world.config.runtime.retry_seconds = seconds(3600.0);
    world.serve().await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    // Under cgroup v1 the kernel kills only the largest process. Many small ones make that the pod's own.
    turn.start("for n in $(seq 150); do dd if=/dev/zero bs=2M count=1 | sleep 600 & done; wait");
    world.until_notice(issue, "ran out of memory").await;
}

#[tokio::test]
#[ignore = "needs the cluster"]
async fn doctor_tries_a_pod_and_leaves_nothing() {
    let world = cluster::world(Agent::Scripted).await;
    world.write_config();
    let check = doctors_check(&world).await;
    assert_eq!(check["outcome"], "ok", "{check}");
    eventually("its pod and volume to go", async || {
        names("pods,persistentvolumeclaims")
            .await
            .is_empty()
            .then_some(())
    })
    .await;
}
