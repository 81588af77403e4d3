//! The database's disk really fills up.

use std::process::Stdio;

use braid::demo::standin::DeliveryStatus;
use braid::socket::Operation;
use braid::status;
use tokio::io::AsyncWriteExt;

use super::{quiet_turn, unstarted};
use crate::operator::BRAID;
use crate::world::{Mode, eventually, seconds};

/// Runs where `.ci/with-agents` has made the test root of a user namespace, so that it can have a small disk.
#[tokio::test]
#[ignore = "needs a user namespace"]
async fn real_full_disk_stops_braid_with_its_cause_and_loses_nothing() {
    let mut world = unstarted(Mode::App).await;
    world.config.runtime.lease_seconds = seconds(3.0);
    world.write_config();
    let disk = world.config.database_dir();
    std::fs::create_dir_all(&disk).unwrap();
    // The mount is private to this shell, which takes its next step at each line of input.
    let script = r#"mount -t tmpfs -o size=16m tmpfs "$1" || exit; exec 3<&0
        (read -r _ <&3; cat /dev/zero >"$1/filler" 2>/dev/null; touch full) &
        "$0" serve 2>first.log; echo $? >exit; read -r _; rm "$1/filler"; exec "$0" serve 2>second.log"#;
    let serve = world.operator.command("serve");
    let mut shell = tokio::process::Command::new("unshare");
    shell
        .args(["--mount", "sh", "-c", script, BRAID])
        .arg(&disk)
        .env_clear();
    shell.envs(
        serve
            .as_std()
            .get_envs()
            .map(|(name, value)| (name, value.unwrap())),
    );
    let mut shell = shell
        .current_dir(&world.operator.folder)
        .stdin(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut steps = shell.stdin.take().unwrap();
    let file = |name| std::fs::read_to_string(world.operator.folder.join(name)).ok();
    let connect = async || {
        let status = world.try_ask::<status::Instance>(Operation::Status { item: None });
        status
            .await?
            .ok()?
            .service?
            .ingress
            .map(|url| world.github.set_webhook_url(url))
    };

    eventually("Braid to be ready", connect).await;
    let (issue, mut turn) = quiet_turn(&world).await;
    turn.comment("Before.").await;
    world.settle().await;
    steps.write_all(b"fill\n").await.unwrap();
    eventually("the disk to fill", async || file("full")).await;
    world.maintainer.comment(issue, "@braid while the disk is full");
    world.github.webhooks_settled().await;
    assert_eq!(
        world
            .github
            .read(|state| state.deliveries.last().unwrap().status.clone()),
        DeliveryStatus::Answered(503)
    );
    assert_eq!(
        world
            .operator
            .run(&format!("gh comment create {issue} --body Refused"))
            .await
            .code,
        1
    );
    assert_eq!(
        eventually("Braid to stop", async || file("exit")
            .filter(|code| !code.is_empty()))
        .await,
        "1\n"
    );
    let log = file("first.log").unwrap();
    assert!(log.lines().last().unwrap().contains("free some space"), "{log}");

    steps.write_all(b"free\n").await.unwrap();
    eventually("Braid to be ready again", connect).await;
    let mut turn = world.next_turn().await;
    while !turn.transcript().contains("while the disk is full") {
        turn.end();
        turn = world.next_turn().await;
    }
    turn.reply("After.").await;
    assert_eq!(world.replies(issue), ["Before.", "After."]);
}
