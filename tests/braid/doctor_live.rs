//! `braid doctor --live`, against the stand-in in place of a real repository.

use std::time::Duration;

use braid::demo::agents::Agent;
use braid::demo::standin::{Fault, On, StandIn};
use serde_json::Value;

use crate::world::{Mode, World, seconds};

/// Not serving. It has an Issue of a person's, which must be left alone.
async fn configured(mode: Mode) -> World {
    let mut world = World::new(mode, Agent::Scripted, StandIn::start().await).await;
    world.operator.env.push(("GH_TOKEN", world.github.token().into()));
    world.config.github.poll_seconds = seconds(0.2);
    world.config.github.list_lag_seconds = seconds(5.0);
    world.write_config();
    world.maintainer.open_issue("A widget wobbles", "@braid why?");
    world
}

/// The exit code, and the checks that were not `ok`, each with its outcome.
async fn live(world: &World) -> (i32, Vec<String>, String) {
    let ran = world
        .operator
        .run("doctor --live acme/widgets --yes --json")
        .await;
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"));
    let checks = report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["outcome"] != "ok");
    let others = checks.map(|check| {
        format!(
            "{}: {}",
            check["name"].as_str().unwrap(),
            check["outcome"].as_str().unwrap()
        )
    });
    (ran.code, others.collect(), ran.stdout + &ran.stderr)
}

fn assert_cleaned_up(world: &World, main: Option<String>) {
    world.github.read(|github| {
        let open: Vec<_> = github.items().filter(|item| item.is_open()).collect();
        assert!(
            matches!(open[..], [theirs] if theirs.number.0 == 1 && theirs.comments.is_empty()),
            "{open:#?}"
        );
        let mut heads = github.items().filter_map(|item| item.pull.as_ref());
        assert!(heads.all(|pull| pull.base.starts_with("braid-doctor-")));
        assert_eq!(github.branches.keys().collect::<Vec<_>>(), ["main"]);
    });
    assert_eq!(world.github.branch("main"), main);
}

#[tokio::test]
async fn the_journey_holds_in_either_mode_and_leaves_only_closed_items() {
    for mode in [Mode::App, Mode::Token] {
        let world = configured(mode).await;
        let main = world.github.branch("main");
        let _answer = world
            .github
            .hold_after(On::rest("POST", "/comments").containing("said only once").once());
        let (code, others, printed) = live(&world).await;
        assert_eq!(
            (code, others),
            (0, vec!["closing on merge: skipped".to_owned()]),
            "{printed}"
        );
        assert!(
            printed.contains("is merged into braid-doctor-")
                && !printed.contains("gho_")
                && !printed.contains("ghs_")
        );
        assert_cleaned_up(&world, main);
    }
}

#[tokio::test]
async fn it_fails_where_github_breaks_an_assumption_or_refuses_a_step_and_still_cleans_up() {
    let mut world = configured(Mode::App).await;
    world.config.github.list_lag_seconds = seconds(0.5);
    world.write_config();
    world
        .github
        .configure(|settings| settings.list_lag = Duration::from_secs(1));
    world.github.fault(
        On::rest("POST", "/comments").containing("I have read it"),
        Fault::Status(422),
    );
    let main = world.github.branch("main");

    let (code, others, printed) = live(&world).await;
    assert_eq!(
        others,
        ["list lag: failed", "journey: failed", "closing on merge: skipped"],
        "{printed}"
    );
    assert!(
        code == 1
            && printed.contains("raise `github.list_lag_seconds`")
            && printed.contains("at the first mention")
    );
    assert_cleaned_up(&world, main);
}

#[tokio::test]
async fn it_writes_nothing_without_consent_or_where_braid_is_serving() {
    let mut world = World::new(Mode::Token, Agent::Scripted, StandIn::start().await).await;
    world.write_config();
    let unanswered = world.operator.run("doctor --live acme/widgets").await;
    assert!(unanswered.stderr.contains("this will:"), "{unanswered:?}");
    unanswered.failed(1, "nothing was written");
    world
        .operator
        .run("doctor --live widgets")
        .await
        .failed(2, "expected OWNER/NAME");

    world.serve().await;
    world
        .operator
        .run("doctor --live Acme/Widgets --yes")
        .await
        .failed(2, "is serving");
    assert!(world.github.writes().is_empty());
}
