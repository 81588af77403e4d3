//! A value in the database that cannot be read back stops one item, and no other.

use braid::group::GroupState;

use super::{database, quiet_turn};
use crate::world::{Mode, World};

#[tokio::test]
async fn an_unreadable_value_blocks_its_item_until_it_is_resumed() {
    let world = World::start(Mode::App).await;
    let damaged = world.idle_issue("It wobbles.").await;
    for (table, column, value) in [
        ("groups", "warnings", r#"'["unknown"]'"#),
        ("groups", "phase", "'unknown'"),
        ("items", "kind", "'unknown'"),
        ("groups", "block", "'{'"),
        ("groups", "failures", "-1"),
        ("ledgers", "ledger", "'[]'"),
        ("provider_sessions", "held", "'unknown'"),
        ("turns", "fence", "'unknown'"),
        ("events", "kind", "'unknown'"),
        ("write_intents", "payload", r#"'{"write":"unknown"}'"#),
        ("write_intents", "receipt", "'{}'"),
    ] {
        database(&world)
            .execute(&format!("UPDATE {table} SET {column} = {value}"), [])
            .unwrap();
        let report = world.until_state(damaged, GroupState::Blocked).await;
        assert!(
            report
                .detail
                .unwrap()
                .contains(&format!("`{table}.{column}` could not be read"))
        );
        world
            .until_notice(damaged, &format!("`braid resume {damaged}`"))
            .await;
        world.operator.run(&format!("resume {damaged}")).await.succeeded();
        world.until_state(damaged, GroupState::Idle).await;
        world.assert_quiet().await;
    }
    world.maintainer.comment(damaged, "@braid still there?");
    world.next_turn().await.reply("Yes.").await;
    world.assert_quiet().await;
    assert_eq!(world.replies(damaged), ["I have looked.", "Yes."]);
}

#[tokio::test]
async fn the_other_items_go_on_and_the_damaged_ones_request_is_kept() {
    let world = World::start(Mode::App).await;
    let (damaged, cut_short) = quiet_turn(&world).await;
    let (other, turn) = quiet_turn(&world).await;
    let damage = r#"UPDATE groups SET warnings = '["unknown"]' WHERE item = ?"#;
    database(&world).execute(damage, [damaged.0]).unwrap();

    turn.reply("Unaffected.").await;
    cut_short.interrupted().await;
    world.until_state(damaged, GroupState::Blocked).await;
    world.assert_quiet().await;
    assert_eq!(world.replies(other), ["Unaffected."]);

    world.operator.run(&format!("resume {damaged}")).await.succeeded();
    world.next_turn().await.reply("Back.").await;
}

#[tokio::test]
async fn damage_done_while_braid_is_stopped_is_named_and_then_contained() {
    let mut world = World::start(Mode::Token).await;
    let damaged = world.idle_issue("It wobbles.").await;
    world.stop().await;
    let damage = "UPDATE groups SET note = 'unknown'; UPDATE settings SET value = '{' WHERE name != 'origin'";
    database(&world).execute_batch(damage).unwrap();
    world
        .operator
        .run("status")
        .await
        .failed(1, "`braid serve` resets it");

    world.serve().await;
    world.until_state(damaged, GroupState::Blocked).await;
    world.idle_issue("Another wobbles.").await;
}

#[tokio::test]
async fn values_that_are_seldom_read_are_reset_with_the_rest() {
    let mut world = World::start(Mode::App).await;
    let item = world.idle_issue("It wobbles.").await;
    world.stop().await;
    let damage = format!(
        "UPDATE groups SET note = 'unknown';
         UPDATE turns SET authority = 'unknown';
         UPDATE provider_sessions SET remote = 'unknown';
         INSERT INTO associations VALUES (99, {item}, 'unknown');
         INSERT INTO strangers_hints (item, sender, mention, summons, hint, at)
             VALUES ({item}, 'maintainer', 'unknown', 1, 'unknown', 0)"
    );
    database(&world).execute_batch(&damage).unwrap();

    world.serve().await;
    let detail = world.until_state(item, GroupState::Blocked).await.detail.unwrap();
    for column in [
        "turns.authority",
        "provider_sessions.remote",
        "associations.maker",
        "strangers_hints.mention",
        "strangers_hints.hint",
    ] {
        assert!(detail.contains(column), "{detail}");
    }
    world.operator.run(&format!("resume {item}")).await.succeeded();
    world.assert_quiet().await;
    world.maintainer.comment(item, "@braid still there?");
    world.next_turn().await.reply("Yes.").await;
}
