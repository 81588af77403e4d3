//! Agents on other machines. Here the machine is a child process, behind a network that the test can cut.

mod kubernetes;
mod network;
mod ssh;

use braid::demo::agents::Agent;
use braid::demo::standin::StandIn;
use braid::group::GroupState;
use braid::model::ids::ItemNumber;

use self::network::Network;
use crate::forgetting::until_nowhere_on_disk;
use crate::operator::BRAID;
use crate::sleeper::Sleeper;
use crate::world::{Mode, Turn, World, eventually, seconds};

/// Not yet serving.
async fn world_with(mode: Mode, command: &[&str]) -> World {
    let mut world = World::new(mode, Agent::Scripted, StandIn::start().await).await;
    world.use_command_runner(command);
    world
}

async fn serving(mode: Mode) -> World {
    let mut world = world_with(mode, &[BRAID]).await;
    world.serve().await;
    world
}

async fn serving_across_a_network(mode: Mode) -> (World, Network) {
    let network = Network::start().await;
    let mut world = World::new(mode, Agent::Scripted, StandIn::start().await).await;
    world
        .use_command_runner(&["bash", "-c", &network.client(), "client"])
        .heartbeat_seconds = seconds(3.0);
    world.serve().await;
    (world, network)
}

/// A turn that has replied, and is in the middle of a command that never ends by itself.
async fn busy_turn(world: &World) -> (ItemNumber, Turn, Sleeper) {
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.ok("echo unpushed > work").await;
    turn.comment("The axle is loose.").await;
    let command = Sleeper::new(&world.worktree(issue).await, "long");
    turn.start(&command.command);
    command.started().await;
    (issue, turn, command)
}

async fn assert_one_successor_finishes(world: &World, issue: ItemNumber, earlier: &Sleeper) {
    let mut turn = world.next_turn().await;
    assert!(!earlier.is_running(), "two sessions are in one worktree");
    assert!(turn.input().contains("unknown outcome"), "{}", turn.input());
    assert_eq!(turn.ok("cat work").await, "unpushed");
    turn.reply("The axle is loose.").await;
    world.assert_quiet().await;
    assert_eq!(world.replies(issue), ["The axle is loose."]);
}

#[tokio::test]
async fn a_worker_that_is_cut_off_ends_its_session_before_a_successor_starts() {
    let (world, network) = serving_across_a_network(Mode::App).await;
    let (issue, _turn, command) = busy_turn(&world).await;
    network.cut();
    assert_one_successor_finishes(&world, issue, &command).await;
}

#[tokio::test]
async fn a_stream_that_ends_cleanly_in_mid_turn_is_a_lost_turn() {
    let (world, network) = serving_across_a_network(Mode::App).await;
    let (issue, _turn, command) = busy_turn(&world).await;
    network.hang_up_on_braid();
    assert_one_successor_finishes(&world, issue, &command).await;
}

#[tokio::test]
async fn a_braid_that_is_killed_during_a_partition_waits_for_its_old_worker() {
    let (mut world, network) = serving_across_a_network(Mode::Token).await;
    let (issue, _turn, command) = busy_turn(&world).await;
    network.cut();
    world.kill().await;
    world.serve().await;
    assert_one_successor_finishes(&world, issue, &command).await;
}

#[tokio::test]
async fn what_an_agent_left_running_ends_when_braids_watchdog_kills_its_worker() {
    // This worker's input stays open, so it gets no chance to clean up by itself.
    let deaf = r#"(cat; sleep 600) | "$0" "$1""#;
    let mut world = world_with(Mode::App, &["bash", "-c", deaf, BRAID]).await;
    world.serve().await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    let daemon = Sleeper::new(&world.worktree(issue).await, "daemon");
    turn.ok(&format!("{} >/dev/null 2>&1 &", daemon.command)).await;
    daemon.started().await;
    let temporary = std::path::PathBuf::from(turn.ok("echo $TMPDIR").await.trim());
    assert!(temporary.exists());
    world.kill().await;
    eventually("the daemon to end", async || (!daemon.is_running()).then_some(())).await;
    eventually("its temporary folder to go", async || {
        (!temporary.exists()).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_worker_pushes_with_no_github_credential_and_only_to_its_own_branch() {
    let (world, network) = serving_across_a_network(Mode::Token).await;
    let pull = world.maintainer.open_pr("mend", "Mend the axle", "It is loose.");
    let before = world.github.pull(pull).head_sha;
    world.maintainer.comment(pull, "@braid finish this.");
    let mut turn = world.next_turn().await;
    turn.ok("git commit --allow-empty -qm Work && git push").await;
    assert_ne!(world.github.pull(pull).head_sha, before);
    assert_ne!(turn.try_run("git push origin HEAD:main").await.code, 0);

    let asked = turn.try_run("echo | braid git-credential get").await;
    assert!(!asked.text.contains("password="), "{asked:?}");
    turn.reply("Pushed.").await;
    assert!(network.has_carried("Mend the axle") && !network.has_carried(world.github.token()));
}

#[tokio::test]
async fn a_worker_takes_no_token_but_its_own_sessions() {
    let world = serving(Mode::App).await;
    let (other, mut others_turn) = world.mention_new_issue("It squeaks.").await;
    let others_token = others_turn
        .ok(&format!("echo ${}", braid::socket::TOKEN_VARIABLE))
        .await;
    let operator_key = std::fs::read_to_string(world.config.operator_key_file()).unwrap();
    let (_, mut turn) = world.mention_new_issue("It wobbles.").await;
    for token in [others_token.as_str(), operator_key.trim()] {
        let command = format!(
            "{}={token} braid gh comment create --body Stolen",
            braid::socket::TOKEN_VARIABLE
        );
        let refused = turn.try_run(&command).await;
        assert!(
            refused.code == 1 && refused.text.contains("this worker's session"),
            "{refused:?}"
        );
    }
    assert_eq!(world.replies(other), [""; 0]);
}

#[tokio::test]
async fn a_retraction_reaches_a_workers_notes_history_and_attachments_without_a_turn() {
    let mut world = world_with(Mode::Token, &[BRAID]).await;
    world.config.limits.idle_session_seconds = seconds(0.1);
    world.serve().await;
    let log = world.github.attach_file("crash.log", "overflow-in-axle-7");
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    let comment = world
        .maintainer
        .comment(issue, &format!("Use sk-ZEBRA-123.\n\n[crash.log]({log})"));
    world.maintainer.comment(issue, "@braid mend it.");
    let mut turn = world.next_turn().await;
    let line = turn
        .input()
        .lines()
        .find(|line| line.starts_with(&format!("- {log} in ")));
    let saved = line.unwrap().split('`').nth(1).unwrap().to_owned();
    assert!(saved.contains("/far/"), "{saved}");
    assert_eq!(turn.ok(&format!("cat '{saved}'")).await, "overflow-in-axle-7");
    turn.ok("printf 'kept\\nsk-ZEBRA-123\\n' > .braid/notes").await;
    turn.reply("Noted.").await;
    world.assert_quiet().await;

    world.maintainer.delete_comment(comment);
    for text in ["sk-ZEBRA-123", "overflow-in-axle-7"] {
        until_nowhere_on_disk(&world, text).await;
    }
    let notes = std::fs::read_to_string(world.worktree(issue).await.join(".braid/notes"));
    assert!(notes.unwrap().starts_with("kept\n"));
}

#[tokio::test]
async fn a_worktree_that_has_gone_from_its_runner_is_made_anew_and_the_loss_is_told() {
    let mut world = serving(Mode::App).await;
    let issue = world.idle_issue("It wobbles.").await;
    world.stop().await;
    std::fs::remove_dir_all(world.operator.folder.join("far")).unwrap();
    world.serve().await;
    world.maintainer.comment(issue, "@braid once more.");
    world.next_turn().await.reply("Again.").await;
    world.until_state(issue, GroupState::Idle).await;
    world.until_notice(issue, "had not pushed is lost").await;
}

#[tokio::test]
async fn a_runner_takes_no_more_turns_than_its_cap() {
    let mut world = world_with(Mode::App, &[BRAID]).await;
    world.use_command_runner(&[BRAID]).concurrent_turns = Some(1);
    world.serve().await;
    let (_, first) = world.mention_new_issue("It wobbles.").await;
    let second = world
        .maintainer
        .open_issue("Squeak", "@braid why does it squeak?");
    eventually("the second to wait", async || {
        let mut groups = world.status().await.groups.into_iter();
        groups.find(|group| group.waiting_for.contains("on its runner"))
    })
    .await;
    first.reply("An axle.").await;
    world.next_turn().await.reply("A wheel.").await;
    let status = world.operator.run(&format!("status {second}")).await.succeeded();
    assert!(status.stdout.contains(" on far"), "{status:?}");
}

#[tokio::test]
async fn a_runner_out_of_reach_is_explained_and_its_request_waits() {
    let mut world = world_with(Mode::App, &[BRAID]).await;
    let down = world.operator.write("down", "");
    let script = format!(
        "test -e {down:?} && echo 'no route to build1' >&2 && exit 255; echo 'Welcome!'; exec {BRAID} \"$@\""
    );
    world.use_command_runner(&["sh", "-c", &script, "ssh"]);
    world.serve().await;
    let issue = world.maintainer.open_issue("Wobble", "@braid why?");
    let notice = world.until_notice(issue, "runner cannot be used").await;
    assert!(!notice.contains("build1"), "{notice}");
    let status = world.operator.run(&format!("status {issue}")).await.succeeded();
    assert!(status.stdout.contains("no route to build1"), "{status:?}");

    std::fs::remove_file(down).unwrap();
    world.next_turn().await.reply("An axle.").await;
}

#[tokio::test]
async fn doctor_tries_a_runner_and_says_what_is_wrong_with_it() {
    for (command, outcome, words) in [
        (&[BRAID][..], "ok", "a worker started there"),
        (
            &["sh", "-c", "echo braid worker 0.0.1"],
            "failed",
            "install the same version",
        ),
        (
            &["sh", "-c", "echo 'braid: not found' >&2"],
            "failed",
            "braid: not found",
        ),
        (&["no-such-ssh"], "failed", "cannot start"),
    ] {
        let world = world_with(Mode::Token, command).await;
        world.write_config();
        let check = doctors_check(&world).await;
        assert!(
            check["outcome"] == outcome && check.to_string().contains(words),
            "{check}"
        );
    }
}

async fn doctors_check(world: &World) -> serde_json::Value {
    let report = world.operator.run("doctor --json").await.stdout;
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let mut checks = report["checks"].as_array().unwrap().iter();
    checks
        .find(|check| check["name"] == "runner far")
        .unwrap()
        .clone()
}

#[tokio::test]
async fn a_runners_table_is_checked_against_its_kind() {
    let world = World::new(Mode::Token, Agent::Scripted, StandIn::start().await).await;
    let (command, pods) = (
        "kind = 'command'\ncommand = ['ssh']",
        "kind = 'kubernetes'\nnamespace = 'agents'",
    );
    for (table, key) in [
        (command.to_owned(), "root"),
        (format!("{command}\nroot = 'braid'"), "root"),
        (format!("{command}\nroot = '/srv'\nimage = 'worker'"), "image"),
        (
            format!("{command}\nroot = '/srv'\nheartbeat_seconds = 21"),
            "heartbeat_seconds",
        ),
        (
            format!("{command}\nroot = '/srv'\nconcurrent_turns = 0"),
            "concurrent_turns",
        ),
        ("kind = 'command'\nroot = '/srv'".to_owned(), "command"),
        (pods.to_owned(), "image"),
        (format!("{pods}\nimage = 'worker'\nroot = '/srv'"), "root"),
        (
            "kind = 'kubernetes'\nnamespace = 'A b'\nimage = 'worker'".to_owned(),
            "namespace",
        ),
    ] {
        let file = format!("{}\n[runners.far]\n{table}\n", world.config.to_toml().unwrap());
        world.operator.write("instance/braid.toml", file);
        let checked = world.operator.run("config check").await;
        assert!(
            checked.code != 0 && checked.stderr.contains(&format!("runners.far.{key}")),
            "{checked:?}"
        );
    }
}

#[tokio::test]
async fn a_strangers_code_gets_no_pod_unless_the_runner_allows_it() {
    let mut world = World::new(Mode::App, Agent::Scripted, StandIn::start().await).await;
    let mut runner = braid::config::Runner::new(braid::config::RunnerKind::Kubernetes, vec!["false".into()]);
    (runner.namespace, runner.image) = (Some("agents".into()), Some("worker".into()));
    world.use_runner(runner);
    world.serve().await;
    let pull = world.github.by("outsider").open_fork_pr(
        "mend",
        "Mend the axle",
        "It is loose.",
        &[("axle", "tight")],
    );
    world.maintainer.comment(pull, "@braid review this.");
    world.until_notice(pull, "code that an outsider wrote").await;
    assert!(
        world
            .item(pull)
            .await
            .detail
            .unwrap()
            .contains("allow_strangers = true")
    );
}
