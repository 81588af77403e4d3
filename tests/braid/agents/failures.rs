//! Agent programs that fail, hang or vanish, and sessions that are replaced again and again.

use braid::demo::agent::fault;
use braid::group::TurnState::{Completed, Failed, Interrupted, Running, Unknown};

use super::*;
use crate::world::seconds;

#[tokio::test]
async fn a_request_whose_every_turn_fails_is_blocked_after_three_with_the_reason() {
    // The wait after the third failure is then a minute and a half.
    let mut world = World::start_with(Mode::App, |config| config.runtime.retry_seconds = seconds(0.2)).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    let mention = world.maintainer.comment(issue, "@braid why?");
    for _ in 0..3 {
        let turn = world.next_turn().await;
        assert_eq!(world.notices(issue), [""; 0]);
        turn.0.fail(ModelFailure::Server);
    }
    let notice = world.until_notice(issue, "turns keep failing").await;
    assert!(
        !notice.contains("scripted model"),
        "a program's words are for the operator: {notice}"
    );
    restart(&mut world).await;
    world.assert_quiet().await;
    let report = world.until_state(issue, GroupState::Blocked).await;
    assert!(report.detail.unwrap().contains("The scripted model failed.") && report.group.until.is_some());
    assert_eq!(turn_states(&world, issue).await, [Failed; 3]);
    assert_eq!(world.reactions(mention), ["confused", "eyes"]);

    world.operator.run(&format!("resume {issue}")).await.succeeded();
    finish(&world, issue, world.next_turn().await, "At last.").await;
    world.settle().await;
    assert_eq!(world.reactions(mention), ["+1", "eyes"]);
}

#[tokio::test]
async fn a_blocked_request_runs_by_itself_once_the_provider_recovers() {
    let world = World::start_with(Mode::App, |config| config.runtime.retry_seconds = seconds(0.002)).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "@braid why?");
    for _ in 0..3 {
        world.next_turn().await.0.fail(ModelFailure::Server);
    }
    finish(&world, issue, world.next_turn().await, "At last.").await;
}

#[tokio::test]
async fn a_silent_turn_that_ignores_its_interrupt_is_ended_and_the_next_mention_works() {
    let mut world = World::start_with(Mode::App, |config| {
        config.limits.stall_seconds = seconds(3.0);
        config.limits.interrupt_seconds = seconds(0.2);
    })
    .await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.ok(fault::IGNORE_INTERRUPTS).await;
    turn.interrupted().await;
    world.until_notice(issue, "limits.stall_seconds").await;
    world.assert_quiet().await;
    assert!(world.log().contains("ignored an interrupt"));

    // Someone who asks into the silence is answered without asking a third time.
    let unheard = ask_again(&world, issue).await;
    assert!(
        unheard.input().contains("cut short: the agent was silent"),
        "{}",
        unheard.input()
    );
    world.maintainer.comment(issue, "@braid are you there?");
    unheard.interrupted().await;
    let turn = world.next_turn().await;
    assert!(turn.input().contains("are you there?"));
    turn.end();
    world.until_state(issue, GroupState::Idle).await;
    assert_eq!(turn_states(&world, issue).await, [Failed, Failed, Completed]);
    world.stop().await;
}

#[tokio::test]
async fn a_request_that_loses_its_turns_runs_twice_more_and_then_waits_to_be_asked() {
    let mut world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    let mention = world.maintainer.comment(issue, "@braid why?");
    let mut turn = world.next_turn().await;
    turn.comment("Looking.").await;
    assert_eq!(turn.run(fault::CRASH).await, None);

    // The count is durable, and Braid's own death is one of the three.
    let _lost = world.next_turn().await;
    world.kill().await;
    world.serve().await;
    let mut turn = world.next_turn().await;
    assert!(turn.input().contains("unknown outcome") && turn.input().contains("Already published"));
    assert_eq!(turn.run(fault::CRASH).await, None);

    world.until_notice(issue, "three turns in a row").await;
    restart(&mut world).await;
    world.assert_quiet().await;
    assert_eq!(turn_states(&world, issue).await, [Unknown; 3]);
    assert_eq!(world.reactions(mention), ["eyes", "rocket"]);

    finish(&world, issue, ask_again(&world, issue).await, "Found it.").await;
    world.settle().await;
    assert_eq!(world.replies(issue), ["Looking.", "Found it."]);
    assert_eq!(world.reactions(mention), ["eyes"]);
}

#[tokio::test]
async fn turns_lost_because_braid_killed_a_shared_program_spend_no_retry() {
    let world = World::start_with(Mode::App, |config| config.limits.interrupt_seconds = seconds(0.1)).await;
    let (bystander, mut waiting) = world.mention_new_issue("A bystander.").await;
    let (stuck, mut deaf) = world.mention_new_issue("Version 0.").await;
    for version in 1..=4 {
        deaf.ok(fault::IGNORE_INTERRUPTS).await;
        world
            .maintainer
            .edit_description(stuck, &format!("Version {version}."));
        let mut reruns = [world.next_turn().await, world.next_turn().await];
        reruns.sort_by_key(|turn| turn.input().contains("A bystander."));
        [deaf, waiting] = reruns;
        assert!(waiting.input().contains("unknown outcome"));
    }
    assert_eq!(
        turn_states(&world, bystander).await,
        [Unknown, Unknown, Unknown, Unknown, Running]
    );
    assert_eq!(turn_states(&world, stuck).await[..4], [Interrupted; 4]);
    finish(&world, bystander, waiting, "Patient.").await;
    finish(&world, stuck, deaf, "Sorry.").await;
}

#[tokio::test]
async fn an_idle_session_whose_program_died_resumes_in_a_new_one() {
    let world = serving(Agent::Scripted).await;
    let issue = world.idle_issue("The sky is green.").await;
    kill_the_program(&world);
    eventually("Braid to notice", async || {
        world.log().contains("has exited").then_some(())
    })
    .await;
    finish(&world, issue, ask_again(&world, issue).await, "Still here.").await;
    assert_eq!(kept_its_session(&world, issue).await, [true]);
    assert_eq!(world.notices(issue), [""; 0]);
}

#[tokio::test]
async fn thirty_resets_leave_processes_and_memory_level() {
    reset_thirty_times(Agent::Scripted).await;
}

/// The other programs' processes end with each session.
#[tokio::test]
#[ignore = "needs Codex"]
async fn real_codex_stays_level_over_thirty_resets() {
    reset_thirty_times(Agent::Codex).await;
}

async fn reset_thirty_times(agent: Agent) {
    let mut world = world_for(agent).await;
    world.config.limits.turns_per_item_per_hour = 100;
    world.config.scheduler.quiet_seconds = seconds(0.0);
    world.model.stop_recording();
    world.serve().await;
    let padding = "A long discussion. ".repeat(3000);
    let (issue, mut turn) = world.mention_new_issue(&padding).await;
    let mut footprints = Vec::new();
    for version in 1..=30 {
        let description = format!("Version {version}. {padding}");
        world.maintainer.edit_description(issue, &description);
        turn.interrupted().await;
        turn = world.next_turn().await;
        assert!(turn.input().contains(description.trim()) && turn.input().matches("Version ").count() == 1);
        if version % 5 == 0 {
            let agent = agent_processes(&world);
            let braid = all_processes()
                .process(sysinfo::Pid::from_u32(world.pid()))
                .unwrap()
                .memory();
            footprints.push([agent.len() as u64, agent.iter().sum::<u64>() >> 20, braid >> 20]);
        }
    }
    println!("{agent}: processes, their megabytes and Braid's, every five resets: {footprints:?}");
    // Helper processes come and go, so the least of the late readings is held against the most of the early ones.
    let (early, late) = footprints.split_at(3);
    for (index, slack) in [0, 30, 10].into_iter().enumerate() {
        let most = early.iter().map(|footprint| footprint[index]).max().unwrap();
        let least = late.iter().map(|footprint| footprint[index]).min().unwrap();
        assert!(most > 0 && least <= most + slack, "{footprints:?}");
    }
    finish(&world, issue, turn, "Settled.").await;
    world.stop().await;
    assert_eq!(agent_processes(&world), [0; 0]);
}
