//! The promise, kept with the real Codex. What counts is what reaches the model.

use braid::demo::agents::Agent;
use braid::demo::standin::{StandIn, Webhooks};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use super::{WHOLE, assert_holds, finish, summon};
use crate::world::{Mode, World, eventually};

async fn with_codex() -> World {
    let mut world = World::new(Mode::App, Agent::Codex, StandIn::start().await).await;
    world.serve().await;
    world
}

/// The Codex that this world's Braid has started, and its launcher.
fn app_servers(world: &World) -> Vec<Pid> {
    let mut system = System::new().unwrap();
    let details = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    let is_ours = |pid| {
        let mut ancestors = std::iter::successors(Some(pid), |pid| system.process(*pid)?.parent());
        ancestors.any(|pid| pid.as_u32() == world.pid())
    };
    let servers = system
        .processes()
        .iter()
        .filter(|(_, it)| it.cmd().iter().any(|arg| arg == "app-server"));
    servers
        .filter(|(pid, _)| is_ours(**pid))
        .map(|(pid, _)| Pid::from_raw(pid.as_u32() as i32))
        .collect()
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn real_codex_forgets_a_comment_that_is_deleted_in_mid_turn() {
    let world = with_codex().await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    let secret = world.maintainer.comment(issue, "Use the password swordfish.");
    let mut turn = summon(&world, issue).await;
    turn.ok("echo I will use swordfish").await;
    let earlier = world.model.requests();
    assert!(earlier.last().unwrap().contains("Use the password swordfish."));

    world.maintainer.delete_comment(secret);
    turn.interrupted().await;
    world.next_turn().await.reply("Done without it.").await;
    world.assert_quiet().await;
    finish(&world, summon(&world, issue).await).await;

    let later = world.model.requests().split_off(earlier.len());
    assert!(later.len() >= 3);
    later
        .iter()
        .for_each(|request| assert_holds(request, &["It wobbles.", "(deleted)"], &["swordfish"]));
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn real_codex_is_given_a_follow_up_in_the_same_session_without_fetching_it() {
    let world = with_codex().await;
    let issue = world.idle_issue("It wobbles.").await;
    world.maintainer.comment(issue, "Only at speed.");
    let turn = world.next_turn().await;
    assert_holds(turn.input(), &["Only at speed."], &[WHOLE, "It wobbles."]);
    assert_holds(
        turn.transcript(),
        &["It wobbles.", "braid gh comment create --body 'I have looked.'"],
        &[],
    );
    let turns = world.item(issue).await.recent_turns;
    assert_eq!(turns[0].session, turns[1].session);
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn real_codex_gets_exit_code_3_and_publishes_nothing_after_an_edit_that_no_webhook_told_of() {
    let world = with_codex().await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    let notes = world.worktree(issue).await.join(".braid");
    let read = |name| {
        std::fs::read_to_string(notes.join(name))
            .ok()
            .filter(|text| text.ends_with('\n'))
    };
    turn.start(
        "echo > .braid/ready; until [ -e .braid/go ]; do sleep 0.05; done; \
         braid gh comment create --body Stale; echo $? > .braid/code",
    );
    eventually("the command to start", async || read("ready")).await;
    world.github.webhooks(Webhooks::Drop);
    world.maintainer.edit_description(issue, "It squeaks.");

    // The refusal also interrupts the turn. Suspended, Codex cannot kill the command before it has its answer.
    let codex = app_servers(&world);
    codex.iter().for_each(|pid| kill(*pid, Signal::SIGSTOP).unwrap());
    std::fs::write(notes.join("go"), "").unwrap();
    let code = eventually("an exit code", async || read("code")).await;
    codex.iter().for_each(|pid| kill(*pid, Signal::SIGCONT).unwrap());
    assert_eq!(code, "3\n");

    let turn = world.next_turn().await;
    assert_holds(turn.transcript(), &["It squeaks."], &["It wobbles.", "Stale"]);
    turn.reply("Fresh.").await;
    assert_eq!(world.replies(issue), ["Fresh."]);
}
