//! A start that cannot succeed says why and what to do, and a stop leaves nothing behind.

use std::process::Stdio;

use braid::demo::standin::{Fault, On};
use braid::group::TurnState;
use braid::socket::Operation;
use nix::sys::signal::Signal;

use super::{
    child, is_running, leave_sleeper, posts, quiet_turn, refused, signal, unstarted, until_gone, until_health,
};
use crate::operator::BRAID;
use crate::world::{Mode, World, eventually, patiently, seconds};

async fn is_refused(world: &World, code: i32, cause: &str, remedy: &str) {
    let ran = refused(world).await;
    assert!(ran.stderr.contains(cause), "{ran:#?}");
    ran.failed(code, remedy);
}

#[tokio::test]
async fn a_bad_configuration_token_or_agent_program_is_named_with_its_remedy() {
    let mut world = unstarted(Mode::Token).await;
    let sound = world.config.clone();
    world.config.profiles[0].provider = "nobody".into();
    is_refused(&world, 2, "profiles[0].provider", "braid config check").await;

    world.config = sound.clone();
    world.config.github.repository = "acme/unknown".into();
    is_refused(
        &world,
        1,
        "cannot see the repository acme/unknown",
        "github.repository",
    )
    .await;

    world.config = sound.clone();
    world.config.providers.get_mut("agent").unwrap().command = vec!["no-such-agent".into()];
    is_refused(&world, 1, "`no-such-agent`", "providers.agent.command").await;

    world.config = sound.clone();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    world.config.server.health = taken.local_addr().unwrap();
    is_refused(&world, 1, "cannot listen on", "server.health").await;

    world.config = sound;
    world.github.revoke_tokens();
    is_refused(&world, 1, "rejected the token", "gh auth login").await;
    world.github.restore_tokens();
    world.serve().await;
    world.stop().await;

    world.operator.env.retain(|(name, _)| *name == "BRAID_CONFIG");
    is_refused(&world, 1, "no GitHub token", "set GH_TOKEN").await;
}

#[tokio::test]
async fn a_bad_app_or_key_is_named_with_its_remedy() {
    let mut world = unstarted(Mode::App).await;
    world.github.uninstall_app();
    is_refused(&world, 1, "not installed on acme/widgets", "install it").await;
    world.github.install_app();
    world.config.github.app.as_mut().unwrap().id += 1;
    is_refused(&world, 1, "App", "github.app.id").await;
    world.operator.write("instance/secrets/app.pem", "not a key");
    is_refused(&world, 2, "as the App's private key", "Generate a key").await;
}

#[tokio::test]
async fn a_webhook_secret_that_differs_from_the_apps_is_named_in_the_log_once() {
    let world = World::start(Mode::App).await;
    world
        .github
        .configure_app(|app| app.webhook_secret = "another".into());
    for _ in 0..3 {
        world.maintainer.open_issue("Wobble", "It wobbles.");
    }
    world.github.webhooks_settled().await;
    assert_eq!(
        world.log().matches("github.app.webhook_secret_file").count(),
        1,
        "{}",
        world.log()
    );
}

#[tokio::test]
async fn health_is_503_until_braid_is_ready_and_a_start_outwaits_an_outage() {
    let mut world = unstarted(Mode::Token).await;
    world.config.server.health = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    world.write_config();
    let url = format!("http://{}/healthz", world.config.server.health);
    let outage = world.github.fault(On::any(), Fault::Disconnect);
    let _serve = world
        .operator
        .command("serve")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    world
        .until_github("a second try", |state| (state.requests.len() > 3).then_some(()))
        .await;
    until_health(&url, 503, "starting").await;
    world.github.clear_fault(outage);
    until_health(&url, 200, "ready").await;
    world.operator.run("status").await.succeeded();
}

#[tokio::test]
async fn a_signal_ends_a_start_that_is_still_waiting() {
    let world = unstarted(Mode::Token).await;
    world.write_config();
    let slow = world.github.hold_before(On::any());
    let mut serve = world.operator.command("serve").spawn().unwrap();
    patiently("the first request", slow.arrived()).await;
    signal(serve.id().unwrap(), Signal::SIGTERM);
    assert!(patiently("the exit", serve.wait()).await.unwrap().success());
}

#[tokio::test]
async fn a_socks_proxy_is_spoken_to_in_its_own_protocol() {
    let mut world = unstarted(Mode::Token).await;
    let proxy = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    world
        .operator
        .env
        .push(("ALL_PROXY", format!("socks5h://{}", proxy.local_addr().unwrap())));
    world.config.github.api_url.set_scheme("https").unwrap();
    world.write_config();
    let _serve = world
        .operator
        .command("serve")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let (mut connection, _) = patiently("a connection", proxy.accept()).await.unwrap();
    let version = tokio::io::AsyncReadExt::read_u8(&mut connection).await.unwrap();
    assert_eq!(version, 5);
}

/// For a Braid that the test started by itself.
async fn until_ready(world: &World) {
    let status = || world.try_ask::<braid::status::Instance>(Operation::Status { item: None });
    eventually("Braid to be ready", async || status().await)
        .await
        .unwrap();
}

#[tokio::test]
async fn under_nohup_braid_outlives_its_terminal() {
    let world = unstarted(Mode::Token).await;
    world.write_config();
    let mut nohup = world.operator.command_of("nohup", &format!("'{BRAID}' serve"));
    let serve = nohup.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    until_ready(&world).await;

    signal(serve.id().unwrap(), Signal::SIGHUP);
    let issue = world.idle_issue("It wobbles.").await;
    assert_eq!(world.replies(issue), ["I have looked."]);
}

#[tokio::test]
async fn closing_the_terminal_stops_braid_cleanly_though_its_log_goes_elsewhere() {
    let world = unstarted(Mode::Token).await;
    world.write_config();
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut serve = world
        .operator
        .command("serve")
        .stdout(terminal.slave)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    until_ready(&world).await;
    signal(serve.id().unwrap(), Signal::SIGHUP);
    assert!(patiently("the exit", serve.wait()).await.unwrap().success());
}

#[tokio::test]
async fn a_stop_mid_turn_leaves_no_process_and_the_request_runs_again() {
    let mut world = World::start(Mode::App).await;
    let (issue, mut turn) = quiet_turn(&world).await;
    for stop in [Signal::SIGTERM, Signal::SIGINT] {
        let (sleeper, agent) = (
            leave_sleeper(&world, &mut turn).await,
            child(&world, "scripted-agent"),
        );
        world.signal(stop);
        assert!(world.exited().await.success());
        assert!(!sleeper.is_running() && !is_running(agent));
        world.serve().await;
        turn = world.next_turn().await;
    }
    turn.reply("At last.").await;
    world.assert_quiet().await;
    let states: Vec<_> = world
        .item(issue)
        .await
        .recent_turns
        .iter()
        .map(|turn| turn.state)
        .collect();
    assert_eq!(
        states,
        [
            TurnState::Interrupted,
            TurnState::Interrupted,
            TurnState::Completed
        ]
    );
    assert!(
        world.notices(issue).is_empty() && !world.log().contains("WARN") && !world.log().contains("ERROR")
    );
}

#[tokio::test]
async fn a_stop_sends_the_writes_that_are_queued() {
    let mut world = World::start(Mode::App).await;
    let ahead = world.github.hold_before(On::graphql("React").once());
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.start("braid gh comment create --body 'Last words.'");
    super::until_write(&world, issue, "comment", braid::model::write::WriteState::Pending).await;
    world.signal(Signal::SIGTERM);
    turn.interrupted().await;
    ahead.release();
    assert!(world.exited().await.success());
    assert_eq!(world.replies(issue), ["Last words."]);
}

#[tokio::test]
async fn a_second_signal_stops_at_once_and_loses_nothing() {
    let mut world = World::start_with(Mode::App, |config| {
        config.limits.interrupt_seconds = seconds(600.0)
    })
    .await;
    let (issue, mut turn) = quiet_turn(&world).await;
    turn.ok(braid::demo::agent::fault::IGNORE_INTERRUPTS).await;
    let reply = world.github.hold_after(posts().once());
    turn.start("braid gh comment create --body Once");
    patiently("the write", reply.arrived()).await;
    world.signal(Signal::SIGINT);
    eventually("the stop to begin", async || {
        world.log().contains("Stopping").then_some(())
    })
    .await;
    world.signal(Signal::SIGINT);
    assert!(world.exited().await.success());

    world.serve().await;
    world.next_turn().await.reply("Once").await;
    assert_eq!(world.replies(issue), ["Once"]);
}

#[tokio::test]
async fn an_agents_temporary_files_go_with_a_killed_braid() {
    let mut world = World::start(Mode::App).await;
    let (_, mut turn) = world.mention_new_issue("It wobbles.").await;
    let file = std::path::PathBuf::from(turn.ok(r#"mktemp "$TMPDIR/XXXXXX""#).await.trim());
    assert!(file.exists());

    world.kill().await;
    eventually("the folder to go", async || {
        (!file.parent()?.exists()).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_stalled_download_ends_with_a_killed_braid() {
    let mut world = World::start(Mode::App).await;
    let stalled = world.github.hold_before(On::path("/info/refs"));
    let pull = world.github.by("writer").open_pr("axle", "Tighten the axle", "");
    world.maintainer.label(pull, "braid");
    stalled.arrived().await;
    let git = child(&world, "-C");

    world.kill().await;
    until_gone(git).await;
}
