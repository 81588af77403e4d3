//! Things that happen at once, each forced into its worst order. The lease and the watchdog have files of their own.

use braid::demo::standin::On;
use braid::group::{GroupState, TurnState};
use braid::model::write::WriteState;
use nix::sys::signal::Signal;

use super::{child, count, posts, quiet_turn, signal, suspend, unstarted, until_write};
use crate::operator::BRAID;
use crate::world::{Mode, World, eventually, patiently, seconds};

#[tokio::test]
async fn braid_gh_is_answered_while_its_group_waits_for_that_turn_to_end() {
    let world = World::start_with(Mode::App, |config| {
        config.limits.interrupt_seconds = seconds(600.0)
    })
    .await;
    let (issue, mut turn) = quiet_turn(&world).await;
    turn.comment("While the group waits for the turn.").await;
    turn.ok(braid::demo::agent::fault::IGNORE_INTERRUPTS).await;
    world.maintainer.edit_description(issue, "It no longer wobbles.");
    world.until_state(issue, GroupState::ResetPending).await;
    assert_eq!(
        turn.try_run("braid gh comment create --body 'While it waits for the end.'")
            .await
            .code,
        3
    );
    assert_eq!(world.replies(issue), ["While the group waits for the turn."]);
}

#[tokio::test]
async fn an_edit_that_lands_while_context_is_being_read_is_in_the_first_turn() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("Wobble", "Use swordfish.");
    let answer = world.github.hold_after(On::graphql("Item").once());
    world.maintainer.comment(issue, "@braid look");
    patiently("the read", answer.arrived()).await;
    world.maintainer.edit_description(issue, "Use nothing.");
    world.github.webhooks_settled().await;
    answer.release();

    assert!(world.next_turn().await.input().contains("Use nothing."));
    assert!(
        world
            .model
            .requests()
            .iter()
            .all(|request| !request.contains("swordfish"))
    );
}

#[tokio::test]
async fn an_edit_that_lands_while_the_session_starts_is_in_the_first_turn() {
    let world = World::start(Mode::App).await;
    let agent = child(&world, "scripted-agent");
    suspend(agent).await;
    let issue = world.maintainer.open_issue("Wobble", "@braid use swordfish.");
    eventually("the session", async || {
        (count(&world, "provider_sessions") == 1).then_some(())
    })
    .await;
    world.maintainer.edit_description(issue, "@braid use nothing.");
    world.github.webhooks_settled().await;
    signal(agent, Signal::SIGCONT);

    assert!(world.next_turn().await.input().contains("use nothing."));
    assert!(
        world
            .model
            .requests()
            .iter()
            .all(|request| !request.contains("swordfish"))
    );
}

#[tokio::test]
async fn an_edit_that_lands_between_a_writes_intent_and_its_sending_stops_it() {
    let world = World::start(Mode::App).await;
    let ahead = world.github.hold_before(On::graphql("React").once());
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    patiently("the write ahead", ahead.arrived()).await;
    turn.start("braid gh comment create --body Stale");
    until_write(&world, issue, "comment", WriteState::Pending).await;
    world.maintainer.edit_description(issue, "It no longer wobbles.");
    turn.interrupted().await;
    ahead.release();

    world.next_turn().await.reply("Fresh").await;
    until_write(&world, issue, "comment", WriteState::Superseded).await;
    assert_eq!(world.replies(issue), ["Fresh"]);
}

#[tokio::test]
async fn a_write_that_is_read_back_before_its_own_reply_neither_wakes_nor_resets() {
    for mode in [Mode::App, Mode::Token] {
        let world = World::start(mode).await;
        let (issue, mut turn) = quiet_turn(&world).await;
        let writes = [
            (posts(), "braid gh comment create --body '@braid thanks'"),
            (
                On::rest("PATCH", "/issues/"),
                "braid gh issue edit --body 'The axle wobbles.'",
            ),
        ];
        for (echoes, (request, command)) in (1..).zip(writes) {
            let reply = world.github.hold_after(request.once());
            turn.start(command);
            let echoed = |item: &braid::status::Item| {
                item.events
                    .iter()
                    .filter(|event| event.kind == "origin_echo")
                    .count()
                    == echoes
            };
            world.until_item(issue, "the echo", echoed).await;
            reply.release();
            assert_eq!(turn.output().await.unwrap().code, 0);
        }
        turn.end();
        world.assert_quiet().await;
        assert_eq!(
            (world.item(issue).await.group.turns, world.replies(issue).len()),
            (1, 1)
        );
    }
}

#[tokio::test]
async fn a_call_that_times_out_still_executes_and_its_repeat_is_the_same_write() {
    let world = World::start_with(Mode::App, |config| {
        config.limits.write_wait_seconds = seconds(0.3)
    })
    .await;
    let (issue, mut turn) = quiet_turn(&world).await;
    let slow = world.github.hold_before(posts());
    for _ in 0..2 {
        assert_eq!(turn.try_run("braid gh comment create --body Once").await.code, 4);
    }
    turn.end();
    slow.release();
    world.assert_quiet().await;
    assert_eq!(world.replies(issue), ["Once"]);
}

/// Keeps back the reply that starts a turn until the turn has ended, and dies with its last word.
const OUT_OF_ORDER: &str = r#"
"$0" scripted-agent "$@" | while IFS= read -r line; do
    case $line in
        *'"result":{"turn"'*) reply=$line ;;
        *'"turn/completed"'*) printf '%s\n%s\n' "$line" "$reply"; kill -9 $$ ;;
        *) printf '%s\n' "$line" ;;
    esac
done"#;

#[tokio::test]
async fn a_turn_counts_though_its_end_precedes_its_start_and_its_program_dies_at_once() {
    let mut world = unstarted(Mode::App).await;
    let provider = world.config.providers.get_mut("agent").unwrap();
    provider.command = ["sh", "-c", OUT_OF_ORDER, BRAID].map(Into::into).into();
    world.serve().await;
    for _ in 0..2 {
        let issue = world.idle_issue("It wobbles.").await;
        world.assert_quiet().await;
        let turns = world.item(issue).await.recent_turns;
        assert_eq!(
            turns.iter().map(|turn| turn.state).collect::<Vec<_>>(),
            [TurnState::Completed]
        );
    }
}

#[tokio::test]
async fn a_wake_that_arrives_as_its_group_retires_is_served() {
    let world = World::start_with(Mode::App, |config| {
        config.limits.idle_session_seconds = seconds(0.001);
        config.scheduler.quiet_seconds = seconds(0.0);
    })
    .await;
    let (issue, mut turn) = quiet_turn(&world).await;
    // Each round moves the comment a little later, across the end of the turn and of the session.
    for round in 0..12 {
        turn.end();
        tokio::time::sleep(std::time::Duration::from_millis(round * 4)).await;
        world.maintainer.comment(issue, &format!("Round {round}."));
        turn = world.next_turn().await;
        assert!(turn.input().contains(&format!("Round {round}.")));
    }
}

/// It gives the ingress's own address as the public one.
const CLOUDFLARED: &str = r#"
for origin; do :; done
echo $$ > "$0.pid"
echo "INF |  Your quick Tunnel has been created! Visit it at:  |" >&2
echo "INF |  $origin  |" >&2
echo "INF Registered tunnel connection connIndex=0 protocol=quic" >&2
exec sleep 600"#;

#[tokio::test]
async fn a_kill_while_the_webhook_points_at_the_tunnel_is_undone_by_the_next_start() {
    const FORMER: &str = "https://hooks.example/braid";
    let mut world = unstarted(Mode::App).await;
    let program = world.operator.install("cloudflared", CLOUDFLARED);
    world.config.tunnel.command = Some(vec!["sh".into(), program.display().to_string()]);
    world.write_config();
    world.github.set_webhook_url(FORMER);
    let points_home = |state: &braid::demo::standin::State| state.app.webhook_url.as_deref() == Some(FORMER);
    let start = |line| {
        world
            .operator
            .command(line)
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap()
    };

    let mut first = start("serve --tunnel");
    world
        .until_github("the tunnel", |state| (!points_home(state)).then_some(()))
        .await;
    first.kill().await.unwrap();
    super::until_gone(
        std::fs::read_to_string(program.with_extension("pid"))
            .unwrap()
            .trim()
            .parse()
            .unwrap(),
    )
    .await;
    world
        .maintainer
        .open_issue("Wobble", "@braid this webhook goes nowhere");

    let _second = start("serve");
    world
        .until_github("the former address", |state| points_home(state).then_some(()))
        .await;
    assert!(
        world
            .next_turn()
            .await
            .input()
            .contains("this webhook goes nowhere")
    );
}
