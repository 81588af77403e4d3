//! An instance that the last release set up and used carries on under this binary.

use std::process::Stdio;

use braid::demo::agents::Agent;
use braid::demo::standin::{On, StandIn};
use serde_json::Value;
use tokio::process::Child;

use crate::world::{Mode, World, eventually, patiently};

#[tokio::test]
#[ignore = "needs the last release's binary: run it with .ci/with-release"]
async fn an_instance_killed_in_mid_turn_and_mid_write_carries_on() {
    for mode in [Mode::App, Mode::Token] {
        let mut world = World::new(mode, Agent::Scripted, StandIn::start().await).await;
        let mut released = serve_released(&world).await;

        let (idle, mut turn) = world.mention_new_issue("It wobbles.").await;
        turn.ok("echo 'The axle is loose.' > .braid/notes && braid gh pr ensure")
            .await;
        turn.reply("I have opened a pull request.").await;
        let pull = world.github.pulls()[0].number;
        let mut turn = world.next_turn().await;
        turn.ok("echo a > a && git add a && git commit -qm Pushed && git push -q")
            .await;
        turn.ok("echo b > b && git add b && git commit -qm Unpushed && echo draft > c")
            .await;
        turn.end();
        eventually("both turns to end", async || {
            let status = released_status(&world).await?;
            let is_idle = |group: &Value| group["state"] == "idle";
            let is_settled = status["outbox"].as_array()?.is_empty() && status["unread"] == 0;
            (is_settled && status["groups"].as_array()?.iter().all(is_idle)).then_some(())
        })
        .await;

        let (busy, mut turn) = world.mention_new_issue("It squeaks.").await;
        let answer = world
            .github
            .hold_after(On::rest("POST", &format!("/issues/{busy}/comments")).once());
        turn.leave_running("braid gh comment create -b 'Oil it.'")
            .await
            .unwrap();
        patiently("the write", answer.arrived()).await;
        released.kill().await.unwrap();
        answer.release();
        drop(turn);
        let reactions = |world: &World| world.reactions(world.github.comments(idle)[0].id);
        let reacted = reactions(&world);

        world.serve().await;
        let mut rerun = world.next_turn().await;
        assert!(rerun.input().contains("It squeaks.") && rerun.input().contains("Already published"));
        rerun.comment("Oil it.").await;
        rerun.end();
        world.assert_quiet().await;
        assert_eq!(world.replies(busy), ["Oil it."]);
        assert_eq!(world.replies(idle), ["I have opened a pull request."]);
        assert_eq!(world.reactions(world.github.comments(busy)[0].id), ["+1", "eyes"]);
        assert_eq!((reactions(&world), world.github.pulls().len()), (reacted, 1));

        // A comment on the Issue is news to its pull request's agent too.
        world.maintainer.comment(idle, "@braid what did you find?");
        let mut turns = [world.next_turn().await, world.next_turn().await];
        turns.sort_by_key(|turn| turn.input().contains("# GitHub PR"));
        let [mut on_issue, mut turn] = turns;
        assert_eq!(on_issue.ok("cat .braid/notes").await, "The axle is loose.");
        on_issue
            .ok(&format!("braid gh pr edit {pull} --add-label bug"))
            .await;
        on_issue.reply("A loose axle.").await;
        assert_eq!(turn.ok("git push -q && cat c").await, "draft");
        assert_eq!(world.github.pull(pull).commits.len(), 3);
    }
}

/// Starts the released binary on the keys that it knows.
async fn serve_released(world: &World) -> Child {
    const KNOWN: [(&str, &[&str]); 4] = [
        (
            "github",
            &[
                "repository",
                "api_url",
                "app",
                "poll_seconds",
                "write_interval_seconds",
                "list_lag_seconds",
            ],
        ),
        ("server", &["ingress", "health"]),
        ("runtime", &["retry_seconds"]),
        ("scheduler", &["quiet_seconds"]),
    ];
    let current: toml::Table = world.config.to_toml().unwrap().parse().unwrap();
    let mut file = toml::toml! {
        schema_version = 1
        profiles = [{ provider = "agent" }]
    };
    file.insert("providers".into(), current["providers"].clone());
    for (name, keys) in KNOWN {
        let mut table = current[name].as_table().unwrap().clone();
        table.retain(|key, _| keys.contains(&key));
        file.insert(name.into(), table.into());
    }
    world.operator.write("instance/braid.toml", file.to_string());

    let child = world
        .operator
        .command_of(&released_binary(), "serve")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let service = eventually("the release to be ready", async || {
        Some(released_status(world).await?["service"].clone()).filter(Value::is_object)
    });
    if let Some(url) = service.await["ingress"].as_str() {
        world.github.set_webhook_url(url.to_owned());
    }
    child
}

async fn released_status(world: &World) -> Option<Value> {
    let output = world
        .operator
        .command_of(&released_binary(), "status --json")
        .output()
        .await
        .unwrap();
    serde_json::from_slice(&output.stdout).ok()
}

fn released_binary() -> String {
    std::env::var("BRAID_RELEASED").expect("BRAID_RELEASED names the last release's binary")
}
