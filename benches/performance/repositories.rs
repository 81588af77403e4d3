//! A hundred repositories with ten thousand followed items, at the default intervals and without webhooks.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::costs::{Fleet, add_idle_issues, points_of_an_answered_mention};
use crate::world::{Mode, World, seconds};
use crate::{against, median, megabytes, millis, report};

const REPOSITORIES: usize = 100;
const ITEMS_EACH: usize = 100;

pub async fn a_hundred(mode: Mode) {
    let mut fleet = Fleet::new(mode, REPOSITORIES).await;
    let others = std::mem::take(&mut fleet.world.config.repositories);
    fleet.world.config.limits.idle_session_seconds = seconds(1.0);
    fleet.world.serve().await;
    add_idle_issues(&fleet.world, ITEMS_EACH).await;
    fleet.world.assert_quiet().await;
    let (status_of_one, start_of_one) = (status(&fleet.world).await, start(&mut fleet.world).await);
    fleet.world.stop().await;
    fleet.world.github.configure_app(|app| app.webhook_url = None);

    for repository in &fleet.repositories[1..] {
        let maintainer = repository
            .by("maintainer")
            .silently()
            .ago(Duration::from_secs(86_400));
        for _ in 0..ITEMS_EACH {
            maintainer.label(maintainer.open_issue("Wobble", "It wobbles."), "braid");
        }
    }
    fleet.world.config.repositories = others;
    fleet.serve(1).await;
    fleet.world.stop().await;
    copy_the_first_repositorys_items(&fleet.world);
    let began = Instant::now();
    fleet.serve(1).await;
    let all_serving = began.elapsed();
    assert_eq!(fleet.world.status().await.groups.len(), REPOSITORIES * ITEMS_EACH);
    // That answer, with every item in it, is no part of being idle.
    fleet.world.stop().await;
    fleet.serve(1).await;

    let named = |measure: &str| format!("{mode:?} mode, 100 repositories: {measure}");
    let rate = fleet.idle_requests_a_minute(3).await;
    report(&named("requests a minute when idle"), format!("{rate:.0}"));
    report(
        &named("resident memory"),
        format!("{:.1} MB", megabytes(fleet.world.pid(), "VmRSS")),
    );
    report(
        &named("`braid status`, against 100 items"),
        against(status(&fleet.world).await, status_of_one),
    );
    report(
        &named("a mention is read after"),
        millis(fleet.wait_for_a_mention().await.1),
    );
    report(
        &named("start to ready, against one"),
        against(start(&mut fleet.world).await, start_of_one),
    );
    report(&named("start until all are served"), millis(all_serving));
    if mode == Mode::App {
        let points = points_of_an_answered_mention(&World::start(mode).await, 500).await;
        report("GraphQL points for an answered mention on 500 comments", points);
    }
}

/// Ten thousand real first turns would take hours within GitHub's limits.
fn copy_the_first_repositorys_items(world: &World) {
    let first = world.config.database_file();
    for folder in world.config.databases_dir().read_dir().unwrap() {
        let folder = folder.unwrap().path();
        if folder.ends_with("instance") {
            continue;
        }
        let database = rusqlite::Connection::open(folder.join("braid.sqlite")).unwrap();
        database
            .execute("ATTACH ?1 AS first", [first.to_str().unwrap()])
            .unwrap();
        for table in [
            "items",
            "groups",
            "ledgers",
            "text_versions",
            "provider_sessions",
            "turns",
            "events",
        ] {
            let copy = format!("INSERT OR REPLACE INTO {table} SELECT * FROM first.{table}");
            database.execute(&copy, []).unwrap();
        }
        // So many turns in one day would be over `limits.turns_per_day`.
        database
            .execute(
                "UPDATE turns SET started_at = started_at - ?1, ended_at = ended_at - ?1",
                [2 * 86_400_000],
            )
            .unwrap();
    }
}

async fn status(world: &World) -> Duration {
    let mut times = Vec::new();
    for _ in 0..21 {
        sleep(Duration::from_millis(50)).await;
        let began = Instant::now();
        world.operator.run("status").await.succeeded();
        times.push(began.elapsed());
    }
    median(times)
}

async fn start(world: &mut World) -> Duration {
    let mut times = Vec::new();
    for _ in 0..11 {
        world.stop().await;
        let began = Instant::now();
        world.launch("serve").await;
        times.push(began.elapsed());
    }
    median(times)
}
