//! What holds with every agent program, told once and run against each.

use braid::agent_session::Usage;
use braid::demo::agents::Agent;
use braid::demo::model::{CommandOutput, ModelFailure};
use braid::group::GroupState;
use braid::group::TurnState::{Completed, Failed, Interrupted, Unknown};

use super::*;
use crate::world::seconds;

macro_rules! conformance {
    ($($story:ident),* $(,)?) => {
        for_every_agent!($($story),*);
        in_the_strict_sandbox!($($story),*);

        mod on_a_worker {$(
            #[tokio::test]
            async fn $story() {
                let story = super::$story(super::Agent::Scripted);
                crate::world::ON_A_WORKER.scope((), story).await;
            }
        )*}
    };
}

conformance!(
    a_mention_is_answered_and_a_follow_up_gets_only_what_is_new,
    a_mention_during_a_turn_is_served_by_that_turn,
    a_deleted_comment_is_forgotten_and_its_turns_command_never_finishes,
    stop_interrupts_the_turn_until_the_next_mention,
    a_model_error_is_tried_again_and_each_kind_is_explained,
    a_killed_program_leaves_no_command_and_its_request_runs_again,
    a_session_resumes_after_a_restart_or_else_a_new_one_serves,
    an_idle_session_is_released_and_comes_back,
    ending_one_session_leaves_anothers_turn_and_commands_alone,
);

async fn a_mention_is_answered_and_a_follow_up_gets_only_what_is_new(agent: Agent) {
    let world = serving(agent).await;
    // One program would read a file into the prompt for this.
    let private = world.operator.write("private", "text of a private file");
    let description = format!("The sky is green, says @{}", private.display());
    let (issue, mut turn) = world.mention_new_issue(&description).await;
    assert!(turn.input().contains(&description) && turn.input().contains("(a request for you)"));
    assert!(turn.instructions().contains("braid gh") && !turn.instructions().contains("sky is green"));
    assert!(!turn.transcript().contains("text of a private file"));
    let text = world.worktree(issue).await.display().to_string();
    assert_eq!(turn.try_run("pwd; exit 3").await, CommandOutput { code: 3, text });
    finish(&world, issue, turn, "Green it is.").await;

    world.maintainer.comment(issue, "The grass is blue.");
    let turn = world.next_turn().await;
    assert!(turn.input().contains("The grass is blue.") && !turn.input().contains("sky is green"));
    assert!(turn.transcript().contains("sky is green"));
    finish(&world, issue, turn, "Blue it is.").await;

    world.assert_quiet().await;
    assert_eq!(world.replies(issue), ["Green it is.", "Blue it is."]);
    assert_eq!(world.notices(issue), [""; 0]);
    // The scripted model charges the same for each of its answers.
    let answers = |count: u64| Usage {
        input_tokens: 100 * count,
        cached_tokens: 60 * count,
        output_tokens: 10 * count,
    };
    let spent: Vec<_> = world
        .item(issue)
        .await
        .recent_turns
        .iter()
        .map(|turn| turn.tokens)
        .collect();
    assert_eq!(
        (spent, world.status().await.tokens_today),
        (vec![answers(3), answers(2)], answers(5))
    );
    let status = world
        .operator
        .run(&format!("status {issue}"))
        .await
        .succeeded()
        .stdout;
    assert!(status.contains("120 fresh, 180 cached, 30 out"), "{status}");
    let kept = crate::oversight::log(&world, &format!("{issue} --turn 1")).await;
    let failed = kept.iter().find(|line| line.exit_code == Some(3));
    assert!(
        failed.is_some_and(|line| line.text.contains("issue-1"))
            && kept.iter().any(|line| line.exit_code == Some(0)),
        "{kept:#?}"
    );
    let first = world.item(issue).await.recent_turns.remove(0);
    assert!(first.model.is_some() || agent == Agent::Scripted, "{first:?}");
    assert_eq!(first.dollars.is_some(), agent == Agent::Claude, "{first:?}");
    let logs = world.operator.run("logs").await.succeeded().stdout;
    assert_eq!(
        (logs.matches("pwd; exit 3").count(), logs.matches("Done.").count()),
        (1, 2),
        "{logs}"
    );
}

async fn a_mention_during_a_turn_is_served_by_that_turn(agent: Agent) {
    let world = serving(agent).await;
    let (issue, turn) = world.mention_new_issue("It wobbles.").await;
    let second = world.maintainer.comment(issue, "@braid and check the axle.");
    until_steered(&world, issue).await;
    let turn = until_heard(&world, turn, "check the axle").await;
    finish(&world, issue, turn, "Both done.").await;

    world.assert_quiet().await;
    assert_eq!(turn_states(&world, issue).await, [Completed]);
    assert_eq!(world.reactions(second), ["eyes"]);
}

async fn a_deleted_comment_is_forgotten_and_its_turns_command_never_finishes(agent: Agent) {
    let world = serving(agent).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    let secret = world.maintainer.comment(issue, "The password is swordfish.");
    world.maintainer.comment(issue, "@braid mend it.");
    let mut stale = world.next_turn().await;
    assert!(stale.input().contains("swordfish"));
    let command = start_a_long_command(&world, issue, &mut stale).await;

    let asked_before = world.model.requests().len();
    world.maintainer.delete_comment(secret);
    let turn = world.next_turn().await;
    assert!(!command.is_running());
    assert!(turn.input().contains("It wobbles.") && turn.input().contains("was cut short"));
    finish(&world, issue, turn, "Mended.").await;

    assert!(
        !world.model.requests()[asked_before..]
            .concat()
            .contains("swordfish")
    );
    assert!(!world.worktree(issue).await.join("stale").exists());
    assert_eq!(turn_states(&world, issue).await, [Interrupted, Completed]);
}

async fn stop_interrupts_the_turn_until_the_next_mention(agent: Agent) {
    let world = serving(agent).await;
    let (issue, turn) = world.mention_new_issue("It wobbles.").await;
    world.maintainer.comment(issue, "@braid stop");
    turn.interrupted().await;
    world.until_state(issue, GroupState::Paused).await;
    world.until_notice(issue, "Stopped").await;
    world.assert_quiet().await;

    let turn = ask_again(&world, issue).await;
    assert!(
        turn.input()
            .contains("a maintainer said stop. That stop has since been lifted."),
        "{}",
        turn.input()
    );
    finish(&world, issue, turn, "Going on.").await;
    assert_eq!(turn_states(&world, issue).await, [Interrupted, Completed]);
    assert!(!world.log().contains("ignored an interrupt"));
}

async fn a_model_error_is_tried_again_and_each_kind_is_explained(agent: Agent) {
    let mut world = world_for(agent).await;
    // Only a mention tries again, so each notice stays up until it has been read.
    world.config.runtime.retry_seconds = seconds(3600.0);
    world.serve().await;
    let (issue, turn) = world.mention_new_issue("It wobbles.").await;
    fail_until(&world, issue, turn, ModelFailure::Server, GroupState::Debouncing).await;
    assert!(world.item(issue).await.group.waiting_for.contains("another try"));

    for (failure, state, words) in [
        (ModelFailure::Unauthorized, GroupState::Blocked, "logged out"),
        (
            ModelFailure::ContextWindow,
            GroupState::Blocked,
            "too long for the model",
        ),
        (
            ModelFailure::UsageLimit {
                resets_at: from_now(7200),
            },
            GroupState::Paused,
            "usage limit",
        ),
    ] {
        let turn = ask_again(&world, issue).await;
        assert!(turn.input().contains("An earlier turn for this failed."));
        fail_until(&world, issue, turn, failure, state).await;
        world.until_notice(issue, words).await;
        // Claude Code learns the time only when it is logged in with a subscription.
        if let ModelFailure::UsageLimit { resets_at } = failure {
            assert_eq!(
                world.item(issue).await.group.until == Some(resets_at),
                agent != Agent::Claude
            );
        }
    }
    world.operator.run("resume").await.succeeded();
    finish(&world, issue, world.next_turn().await, "At last.").await;
    assert_eq!(
        turn_states(&world, issue).await,
        [Failed, Failed, Failed, Failed, Completed]
    );
    world.until_no_notice(issue).await;
}

async fn a_killed_program_leaves_no_command_and_its_request_runs_again(agent: Agent) {
    let world = serving(agent).await;
    let (issue, mut lost) = world.mention_new_issue("It wobbles.").await;
    let published = lost.comment("The axle is loose.").await;
    let command = start_a_long_command(&world, issue, &mut lost).await;

    kill_the_program(&world);
    let turn = world.next_turn().await;
    assert!(!command.is_running());
    let (_, told) = turn.input().split_once("unknown outcome").unwrap();
    assert!(
        told.contains("Already published") && told.contains(&published.to_string()),
        "{told}"
    );
    finish(&world, issue, turn, "The axle is loose.").await;

    assert_eq!(world.replies(issue), ["The axle is loose."]);
    assert_eq!(turn_states(&world, issue).await, [Unknown, Completed]);
}

async fn a_session_resumes_after_a_restart_or_else_a_new_one_serves(agent: Agent) {
    let mut world = serving(agent).await;
    let issue = world.idle_issue("The sky is green.").await;
    restart(&mut world).await;
    let turn = ask_again(&world, issue).await;
    assert!(turn.transcript().contains("sky is green") && !turn.input().contains("sky is green"));
    assert!(turn.instructions().contains("braid gh"));
    finish(&world, issue, turn, "I remember.").await;
    assert_eq!(world.item(issue).await.recent_turns[1].tokens.input_tokens, 200);

    world.stop().await;
    let home = world.operator.folder.join("agent");
    for histories in [&home, &world.config.providers_dir()] {
        std::fs::remove_dir_all(histories).unwrap();
    }
    agent
        .scripted_provider(crate::operator::BRAID.as_ref(), world.model.url(), &home)
        .unwrap();
    world.serve().await;
    let turn = ask_again(&world, issue).await;
    assert!(turn.input().contains("sky is green"));
    finish(&world, issue, turn, "I have read it anew.").await;
    assert_eq!(kept_its_session(&world, issue).await, [true, false]);
    assert_eq!(world.notices(issue), [""; 0]);
}

async fn an_idle_session_is_released_and_comes_back(agent: Agent) {
    let mut world = world_for(agent).await;
    world.config.limits.idle_session_seconds = seconds(0.1);
    world.serve().await;
    let at_rest = agent_processes(&world).len();
    let (issue, mut turn) = world.mention_new_issue("The sky is green.").await;
    let command = leave_a_command(&world, issue, &mut turn).await;
    finish(&world, issue, turn, "Left it running.").await;
    command.ended().await;
    eventually("the session's processes to end", async || {
        (agent_processes(&world).len() <= at_rest).then_some(())
    })
    .await;

    let turn = ask_again(&world, issue).await;
    assert!(turn.transcript().contains("sky is green") && !turn.input().contains("sky is green"));
    finish(&world, issue, turn, "I remember.").await;
    assert_eq!(kept_its_session(&world, issue).await, [true]);
}

async fn ending_one_session_leaves_anothers_turn_and_commands_alone(agent: Agent) {
    let world = serving(agent).await;
    let (edited, mut turn) = world.mention_new_issue("It wobbles.").await;
    let leftover = leave_a_command(&world, edited, &mut turn).await;
    finish(&world, edited, turn, "Left it running.").await;
    let (other, mut turn) = world.mention_new_issue("It squeaks.").await;
    let untouched = leave_a_command(&world, other, &mut turn).await;

    assert!(leftover.is_running());
    world.maintainer.edit_description(edited, "It no longer wobbles.");
    leftover.ended().await;
    finish(&world, other, turn, "Oiled.").await;
    assert!(untouched.is_running());
    assert_eq!(turn_states(&world, other).await, [Completed]);
}
