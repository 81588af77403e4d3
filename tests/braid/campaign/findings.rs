//! The faults that the campaign has found, each pinned by a story that needs no luck.

use std::io::Write;
use std::os::unix::net::UnixStream;

use braid::demo::agent::{LOGGED_OUT_FILE, fault};
use braid::demo::agents::Agent;
use braid::demo::standin::{Fault, FaultId, On, StandIn};
use braid::group::GroupState;
use braid::model::ids::ItemNumber;
use braid::socket::{Operation, Request};

use super::oracle::outlived;
use super::record::Daemon;
use crate::world::{Mode, Turn, World, eventually, patiently, seconds};

const ANSWER: &str = "braid gh comment create --body 'The axle is loose.'";

async fn impatient_world() -> World {
    World::start_with(Mode::App, |config| {
        config.limits.write_wait_seconds = seconds(0.5)
    })
    .await
}

fn the_answer() -> On {
    On::rest("POST", "/comments").containing("axle")
}

/// A turn whose answer is recorded, while GitHub keeps turning it away.
async fn answer_held_up() -> (World, ItemNumber, Turn, FaultId) {
    let world = impatient_world().await;
    let outage = world.github.fault(the_answer(), Fault::Status(408));
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    assert_eq!(turn.try_run(ANSWER).await.code, 4);
    (world, issue, turn, outage)
}

async fn crash(world: &World, actor: &str) {
    assert_eq!(
        world.ask(Operation::Crash { actor: actor.into() }).await,
        Ok(true)
    );
}

#[tokio::test]
async fn a_crash_is_a_real_panic_that_only_the_operator_can_ask_for() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    let key = turn.ok("echo $BRAID_SESSION_TOKEN").await;
    let request = Request {
        key,
        repository: None,
        operation: Operation::Crash {
            actor: "outbox".into(),
        },
    };
    let mut socket = UnixStream::connect(world.config.socket_path()).unwrap();
    socket
        .write_all((serde_json::to_string(&request).unwrap() + "\n").as_bytes())
        .unwrap();
    assert!(
        std::io::read_to_string(socket)
            .unwrap()
            .contains("only the operator")
    );

    crash(&world, "outbox").await;
    eventually("the restart", async || {
        world.log().contains("the outbox failed").then_some(())
    })
    .await;
    assert_eq!(world.log().matches("panicked at").count(), 1);
    turn.reply("The axle is loose.").await;
    assert_eq!(world.replies(issue), ["The axle is loose."]);
}

#[tokio::test]
async fn after_a_panic_the_next_turn_waits_until_the_last_ones_processes_are_gone() {
    let story = async |actor| {
        let world =
            World::start_with(Mode::App, |config| config.limits.interrupt_seconds = seconds(2.0)).await;
        let (item, mut turn) = world.mention_new_issue("It wobbles.").await;
        let tag = format!("601.{:09}", fastrand::u32(..1_000_000_000));
        turn.ok(&format!("sleep {tag} >/dev/null 2>&1 &")).await;
        turn.ok(fault::IGNORE_INTERRUPTS).await;
        crash(&world, actor).await;

        let _rerun = world.next_turn().await;
        assert_eq!(
            outlived(&Daemon {
                group: braid::model::ids::GroupId::main(item),
                tag
            }),
            None,
            "after a panic in the {actor}"
        );
    };
    tokio::join!(
        story("session"),
        story("groups"),
        story("workspace"),
        story("repository")
    );
}

#[tokio::test]
async fn a_start_waits_out_a_github_that_fails_on_the_token_or_the_clone() {
    let mut world = World::new(Mode::App, Agent::Scripted, StandIn::start().await).await;
    world
        .github
        .fault(On::path("/access_tokens").after(1).times(4), Fault::Status(502));
    world
        .github
        .fault(On::path("/info/refs").times(2), Fault::Status(502));
    world.serve().await;
    world.idle_issue("It wobbles.").await;
}

#[tokio::test]
async fn a_request_runs_again_when_a_lost_turns_write_that_it_counted_on_is_revoked() {
    let (mut world, issue, _lost, _) = answer_held_up().await;
    world.kill().await;
    world.serve().await;
    let turn = world.next_turn().await;
    assert!(turn.input().contains("still being sent"));
    turn.end();
    world.until_state(issue, GroupState::Idle).await;

    world.maintainer.edit_description(issue, "It rattles.");
    world.next_turn().await.reply("A bolt is loose.").await;
    world.settle().await;
    assert_eq!(world.replies(issue), ["A bolt is loose."]);
}

#[tokio::test]
async fn a_request_that_is_deleted_while_its_answer_is_held_up_does_not_run_again() {
    let (world, issue, turn, _) = answer_held_up().await;
    turn.end();
    world.until_state(issue, GroupState::Idle).await;

    let request = world.github.comments(issue)[0].id;
    world.maintainer.delete_comment(request);
    world.assert_quiet().await;
    assert_eq!(world.replies(issue), [""; 0]);

    world.maintainer.comment(issue, "@braid and now?");
    let turn = world.next_turn().await;
    assert_eq!(turn.input().matches("(a request for you)").count(), 1);
}

#[tokio::test]
async fn an_edit_revokes_a_lost_turns_write_while_the_next_session_has_yet_to_open() {
    let (world, issue, mut turn, outage) = answer_held_up().await;
    world.operator.write(format!("agent/{LOGGED_OUT_FILE}"), "");
    turn.start(fault::CRASH);
    world.until_notice(issue, "logged out").await;

    world.maintainer.edit_description(issue, "It rattles.");
    eventually("the edit to be read", async || {
        world.log().contains("#1 edited").then_some(())
    })
    .await;
    world.github.clear_fault(outage);
    eventually("the outbox to empty", async || {
        world.status().await.outbox.is_empty().then_some(())
    })
    .await;
    assert_eq!(world.replies(issue), [""; 0]);
}

#[tokio::test]
async fn a_fenced_turns_unanswered_write_is_sent_if_the_continuation_says_the_same() {
    let world = impatient_world().await;
    world.github.fault(the_answer().once(), Fault::Disconnect);
    let on_its_way = world.github.hold_before(the_answer().once());
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    assert_eq!(turn.try_run(ANSWER).await.code, 4);
    on_its_way.arrived().await;
    world.maintainer.edit_description(issue, "It rattles.");
    turn.interrupted().await;

    let mut turn = world.next_turn().await;
    assert!(!turn.input().contains("Already published"), "{}", turn.input());
    assert_eq!(turn.try_run(ANSWER).await.code, 4);
    turn.end();
    on_its_way.release();
    world.settle().await;
    assert_eq!(world.replies(issue), ["The axle is loose."]);
}

#[tokio::test]
async fn a_pull_request_that_is_mentioned_before_its_opening_is_confirmed_is_still_given_its_task() {
    let world = World::start(Mode::App).await;
    let unanswered = world.github.hold_after(On::graphql("Link"));
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.start("braid gh pr ensure");
    patiently("the link", unanswered.arrived()).await;
    let pull = world.github.pulls()[0].number;
    world.maintainer.comment(pull, "@braid what is this?");
    world.next_turn().await.end();
    world.until_state(pull, GroupState::Idle).await;

    unanswered.release();
    assert!(
        world
            .next_turn()
            .await
            .input()
            .contains(&format!("#{pull} opened to implement #{issue}"))
    );
}

#[tokio::test]
async fn a_review_comment_that_was_steered_in_can_be_answered_while_github_cannot_be_read() {
    let world = impatient_world().await;
    let pull = world
        .maintainer
        .open_pr("axle", "Tighten the axle", "@braid please review.");
    let mut turn = world.next_turn().await;
    let thread = world
        .maintainer
        .comment_on_line(pull, "CHANGE.md", 1, "@braid why this line?");
    let steered = async || {
        turn.ok("true").await;
        turn.input().contains("why this line?").then_some(())
    };
    eventually("the steer", steered).await;

    let unreadable = world.github.hold_before(On::graphql("Item"));
    assert_eq!(
        turn.try_run(&format!("braid gh review reply {thread} --body Because."))
            .await
            .code,
        4
    );
    unreadable.release();
    world
        .until_github("the reply", |state| {
            (state.thread_of(thread)?.comments.len() == 2).then_some(())
        })
        .await;
}

#[tokio::test]
async fn a_start_waits_for_a_lock_that_the_killed_braids_child_has_inherited() {
    let mut world = World::new(Mode::App, Agent::Scripted, StandIn::start().await).await;
    world.serve().await;
    world.kill().await;
    let folder = world.config.for_instance_database().database_dir();
    let inherited = std::fs::File::open(folder.join("owner-1.lock")).unwrap();
    inherited.lock().unwrap();
    let log = world.operator.folder.join("serve.log");
    let child = async move {
        let is_waiting = || {
            std::fs::read_to_string(&log)
                .unwrap()
                .contains("its lock is not free yet")
        };
        eventually("Braid to wait", async || is_waiting().then_some(())).await;
        inherited.unlock().unwrap();
    };

    world.operator.env.push(("BRAID_LOG", "braid=debug".into()));
    tokio::join!(world.serve(), child);
}
