//! The database is migrated, refused when it cannot be trusted, and stops growing.

use std::collections::BTreeMap;
use std::io::{Seek, SeekFrom, Write};

use braid::demo::standin::{DeliveryStatus, Fault, On};
use serde_json::json;

use super::{count, database, refused, unstarted};
use crate::world::{Mode, World, eventually};

#[tokio::test]
async fn plan_changes_nothing_and_apply_leaves_nothing_to_plan() {
    let mut world = unstarted(Mode::App).await;
    world.write_config();
    let names = [
        "initial",
        "groups",
        "forgetting",
        "bases",
        "team",
        "runners",
        "usage",
    ];
    let all: Vec<_> = (1..)
        .zip(names)
        .map(|(version, name)| json!({ "version": version, "name": name }))
        .collect();
    assert_eq!(
        world.operator.json("migrate plan").await,
        json!({ "version": 0, "pending": all })
    );
    assert!(!world.config.database_file().exists());
    let applied = json!({ "version": all.len(), "applied": all, "backup": null });
    assert_eq!(world.operator.json("migrate apply").await, applied);
    for command in ["migrate plan", "migrate apply"] {
        assert!(
            world
                .operator
                .run(command)
                .await
                .succeeded()
                .stdout
                .contains(&format!("version {}, and up to date", all.len()))
        );
    }
    world.serve().await;
    assert_eq!(world.operator.json("migrate plan").await["pending"], json!([]));
}

#[tokio::test]
async fn a_changed_or_newer_format_is_refused_and_left_as_it_is() {
    let mut world = World::start(Mode::App).await;
    world.stop().await;
    for (change, words) in [
        (
            "UPDATE schema_migrations SET checksum = 'other'",
            "use the release that made it",
        ),
        (
            "INSERT INTO schema_migrations VALUES (99, 'later', 'x', 0)",
            "upgrade Braid",
        ),
    ] {
        database(&world).execute_batch(change).unwrap();
        let before = std::fs::read(world.config.database_file()).unwrap();
        for command in ["migrate plan", "migrate apply", "status", "serve"] {
            world.operator.run(command).await.failed(1, words);
        }
        assert!(std::fs::read(world.config.database_file()).unwrap() == before);
    }
}

#[tokio::test]
async fn damage_anywhere_is_named_at_the_start_and_its_remedy_works() {
    let mut world = World::start(Mode::App).await;
    let issue = world.idle_issue("It wobbles.").await;
    world.stop().await;
    let page =
        "SELECT (rootpage - 1) * (SELECT * FROM pragma_page_size) FROM sqlite_schema WHERE name = 'ledgers'";
    let ledgers: u32 = database(&world).query_row(page, [], |row| row.get(0)).unwrap();
    for offset in [ledgers, 0] {
        let mut file = std::fs::File::options()
            .write(true)
            .open(world.config.database_file())
            .unwrap();
        file.seek(SeekFrom::Start(offset.into()))
            .and_then(|_| file.write_all(&[0xAA; 512]))
            .unwrap();
        refused(&world).await.failed(1, "the database is damaged");
        world
            .operator
            .run("migrate plan")
            .await
            .failed(1, "restore a backup");
    }

    std::fs::rename(world.config.database_dir(), world.operator.folder.join("damaged")).unwrap();
    world.github.advance_clock(std::time::Duration::from_secs(5));
    world.serve().await;
    world.maintainer.comment(issue, "@braid once more");
    world.next_turn().await.reply("Afresh.").await;
    world.assert_quiet().await;
    assert_eq!(world.replies(issue), ["I have looked.", "Afresh."]);
}

#[tokio::test]
async fn a_webhook_that_was_not_stored_is_not_acknowledged() {
    let world = World::start(Mode::App).await;
    // The delivery's id is stored first, and must not outlast the failure, or the redelivery would pass for a repeat.
    let failure = "CREATE TRIGGER failure BEFORE INSERT ON hints BEGIN SELECT RAISE(FAIL, 'no room'); END";
    database(&world).execute_batch(failure).unwrap();
    world.github.fault(On::path("/issues?"), Fault::Status(400));
    world.maintainer.open_issue("Wobble", "@braid look");
    world.github.webhooks_settled().await;
    let delivery = world.github.read(|state| state.deliveries[0].clone());
    assert_eq!(delivery.status, DeliveryStatus::Answered(503));
    assert!(world.log().contains("cannot store a webhook"));

    database(&world).execute_batch("DROP TRIGGER failure").unwrap();
    world.github.redeliver(&delivery);
    world.github.redeliver(&delivery);
    world.next_turn().await.reply("Stored.").await;
    world.assert_quiet().await;
}

#[tokio::test]
async fn with_a_steady_load_the_database_levels_off() {
    const A_MONTH_PASSES: &str = "
        UPDATE deliveries SET received_at = received_at - 2592000000;
        UPDATE events SET at = at - 2592000000;
        UPDATE turns SET started_at = started_at - 2592000000, ended_at = ended_at - 2592000000;
        UPDATE write_intents SET changed_at = changed_at - 2592000000, sent_at = sent_at - 2592000000;";
    let mut world = World::start(Mode::App).await;
    let issue = world.idle_issue("It wobbles.").await;
    let tables: Vec<String> = {
        let database = database(&world);
        let mut names = database
            .prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")
            .unwrap();
        names
            .query_map([], |row| row.get(0))
            .unwrap()
            .map(Result::unwrap)
            .collect()
    };
    let mut sizes = Vec::new();
    for month in 0..3 {
        for week in 0..2 {
            world
                .maintainer
                .edit_description(issue, &format!("Month {month}, week {week}."));
            world.maintainer.comment(issue, "@braid and now?");
            world.next_turn().await.reply("Fine.").await;
            world.assert_quiet().await;
        }
        world.stop().await;
        database(&world).execute_batch(A_MONTH_PASSES).unwrap();
        world.serve().await;
        eventually("the pruning", async || {
            (count(&world, "turns") == 0).then_some(())
        })
        .await;
        world.settle().await;
        // The start's poll may ask for a read at any moment.
        let at_rest = eventually("no read to be due", async || {
            let size: BTreeMap<_, _> = tables
                .iter()
                .map(|table| (&**table, count(&world, table)))
                .collect();
            (size["hints"] + size["spare_reads"] == 0).then_some(size)
        });
        sizes.push(at_rest.await);
    }
    // Like the ledger, fingerprints last while their item is followed: a row for each comment or edit, and no more.
    let monthly = BTreeMap::from([
        ("holdings", 4),
        ("text_versions", 4),
        ("retractions", 2),
        ("retraction_reach", 2),
    ]);
    for pair in sizes.windows(2) {
        for (table, size) in &pair[1] {
            assert_eq!(
                size - pair[0][table],
                *monthly.get(table).unwrap_or(&0),
                "{table}: {sizes:#?}"
            );
        }
    }
    world.assert_quiet().await;
    assert_eq!(world.replies(issue).len(), 7);
}

#[tokio::test]
async fn a_session_that_went_on_after_a_backup_is_not_resumed_once_that_is_restored() {
    let mut world = World::start(Mode::Token).await;
    let issue = world.idle_issue("It wobbles.").await;
    let backup = world.operator.folder.join("backup");
    database(&world)
        .execute("VACUUM INTO ?", [backup.to_str()])
        .unwrap();
    let secret = world
        .maintainer
        .comment(issue, "@braid the password is swordfish.");
    world.next_turn().await.reply("Noted.").await;
    world.assert_quiet().await;
    world.stop().await;
    world.maintainer.delete_comment(secret);
    for journal in ["sqlite-wal", "sqlite-shm"] {
        braid::home::remove_all(&world.config.database_file().with_extension(journal)).unwrap();
    }
    std::fs::rename(backup, world.config.database_file()).unwrap();

    world.serve().await;
    world.maintainer.comment(issue, "@braid and now?");
    assert!(!world.next_turn().await.transcript().contains("swordfish"));
}
