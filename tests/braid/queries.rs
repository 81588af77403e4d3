//! `braid status`, `logs` and `context`, as an operator uses them with the service up and down.

use std::process::Stdio;

use braid::demo::agents::Agent;
use braid::demo::standin::StandIn;
use braid::group::GroupState;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::world::{Mode, World, patiently};

async fn shown(world: &World, line: &str) -> String {
    let text = world.operator.run(line).await.succeeded().stdout;
    assert!(!text.contains('\x1b'), "`{line}` styled a pipe");
    text
}

#[track_caller]
fn assert_in_order(text: &str, pieces: &[&str]) {
    pieces.iter().fold(text, |rest, piece| {
        rest.split_once(piece)
            .unwrap_or_else(|| panic!("no {piece:?} where expected in:\n{text}"))
            .1
    });
}

#[tokio::test]
async fn status_says_who_did_what_and_why_it_did_or_did_not_start_a_turn() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    let status = format!("status {issue}");
    assert_in_order(
        &shown(&world, &status).await,
        &[
            "Braid has not read #1, and it may not exist",
            "@braid or the label",
            "has seen no mention",
        ],
    );

    for (who, text) in [
        ("outsider", "@braid hello"),
        ("writer", "@braid please"),
        ("maintainer", "Try `@braid`."),
    ] {
        world.github.by(who).comment(issue, text);
        world.settle().await;
    }
    assert!(shown(&world, &status).await.starts_with("Issue #1 is dormant"));
    world.maintainer.comment(issue, "@braid why?");
    let turn = world.next_turn().await;
    assert_in_order(
        &shown(&world, &status).await,
        &["Issue #1 is running", "the agent to finish", "→ in turn 1"],
    );
    turn.reply("The axle is loose.").await;
    world.assert_quiet().await;

    assert_in_order(
        &shown(&world, &status).await,
        &[
            "Issue #1 is idle",
            "by outsider",
            "→ no turn: an outsider never starts",
            "by writer",
            "→ no turn: their role is below trust.mention",
            "by maintainer",
            "→ no turn: the handle is only in code, a quote or hidden text",
            "by maintainer",
            "→ served by turn 1",
            "80 fresh, 120 cached, 20 out  completed",
            "comment on #1",
            "applied",
        ],
    );
    let url = world.operator.json(&status).await["url"]
        .as_str()
        .unwrap()
        .to_owned();
    for name in [url, format!("'{}#{issue}'", world.github.repository())] {
        assert_eq!(
            world.operator.json(&format!("status {name}")).await["state"],
            "idle"
        );
    }
    world
        .operator
        .run("status 'other/repository#1'")
        .await
        .failed(2, "--instance");
    world
        .operator
        .run("status twelve")
        .await
        .failed(2, "owner/repo#12");

    let log = world.log();
    assert!(log.contains(" s until webhooks arrive at http://"), "{log}");
    assert!(log.contains("turn started item=1 turn=1\n"), "{log}");
    assert!(
        log.lines().all(|line| line.matches(" item=").count() <= 1),
        "{log}"
    );
}

#[tokio::test]
async fn status_and_context_work_before_the_first_start_while_serving_and_after_a_kill() {
    let mut world = World::new(Mode::Token, Agent::Scripted, StandIn::start().await).await;
    world.write_config();
    world.maintainer.open_issue("An old fault", "It rattles.");
    assert_in_order(
        &shown(&world, "status").await,
        &["not serving", "braid serve", "No agent has been given"],
    );
    assert!(shown(&world, "context 1").await.contains("It rattles."));
    world.operator.run("context 99").await.failed(1, "99");
    world.operator.run("status 1").await.failed(1, "braid serve");

    world.serve().await;
    let (issue, turn) = world.mention_new_issue("It wobbles.").await;
    let context = shown(&world, &format!("context {issue}")).await;
    assert!(turn.input().contains(context.trim_end()), "{}", turn.input());
    turn.reply("The axle is loose.").await;
    world.until_state(issue, GroupState::Idle).await;
    world.operator.run("pause").await.succeeded();
    assert_in_order(
        &shown(&world, "status").await,
        &[
            "serving as",
            "token mode",
            "/?key=",
            "Rate budget",
            "1 turn;",
            "Paused",
            "Issue #2  idle",
        ],
    );
    assert_every_query_speaks_json(&world).await;

    world.kill().await;
    assert_in_order(
        &shown(&world, "status").await,
        &["not serving", "Paused", "Issue #2  idle"],
    );
    let ran = world.operator.run("status 2").await.succeeded();
    assert!(
        ran.stdout.contains("served by turn 1") && ran.stderr.contains("not serving"),
        "{ran:#?}"
    );
    assert_eq!(world.operator.json("status").await["service"], Value::Null);
    assert_every_query_speaks_json(&world).await;
    for needs_service in ["logs", "pause"] {
        world
            .operator
            .run(needs_service)
            .await
            .failed(1, "start it with `braid serve`");
    }
}

async fn assert_every_query_speaks_json(world: &World) {
    for (query, field) in [
        ("status", "/groups/0/waiting_for"),
        ("status 2", "/events/0/outcome"),
        ("context 2", "/context"),
        ("config check", "/valid"),
        ("config show", "/github/repository"),
        ("profile list", "/0/id"),
        ("profile inspect default", "/provider"),
        ("instance list", ""),
        ("migrate plan", ""),
    ] {
        let answer = world.operator.json(query).await;
        assert!(answer.pointer(field).is_some(), "{query}: {answer}");
    }
}

#[tokio::test]
async fn logs_give_the_past_and_then_follow_one_item_until_braid_stops() {
    let mut world = World::start(Mode::App).await;
    assert!(
        world
            .operator
            .run("logs")
            .await
            .succeeded()
            .stderr
            .contains("No agent has done anything")
    );
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.ok("echo before").await;

    let mut command = world.operator.command(&format!("logs -f {issue}"));
    let mut follower = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut next = async || patiently("a line", lines.next_line()).await.unwrap();
    assert!(next().await.unwrap().starts_with("Turn 1, running"));
    assert!(next().await.unwrap().ends_with("#1 turn started"));
    assert!(next().await.unwrap().ends_with("#1 $ echo before"));
    assert!(next().await.unwrap().ends_with("#1 → exit 0"));
    assert_eq!(next().await.unwrap().trim(), "before");
    world.idle_issue("Another matter.").await;
    turn.0.finish("All \x1b[2Jwell.\nBye.");
    assert!(next().await.unwrap().ends_with("#1 All  [2Jwell."));
    assert_eq!(next().await.unwrap().trim(), "Bye.");
    assert!(next().await.unwrap().ends_with("#1 turn reminded to answer"));
    assert!(next().await.unwrap().contains("#1 "));
    assert!(next().await.unwrap().ends_with("#1 turn completed"));

    let items = shown(&world, "logs --json").await;
    let items = items.lines().map(|line| {
        serde_json::from_str::<Value>(line).unwrap()["item"]
            .as_u64()
            .unwrap()
    });
    assert_eq!(items.max(), Some(2));
    world.stop().await;
    assert_eq!(next().await, None);
    assert!(follower.wait().await.unwrap().success());
}
