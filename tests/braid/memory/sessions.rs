//! When a session is kept, steered, fenced and replaced.

use braid::demo::agent::fault;
use braid::demo::standin::{Fault, On, Webhooks};
use braid::group::GroupState;
use braid::model::ids::ItemNumber;

use super::{WHOLE, assert_holds, finish, summon};
use crate::world::{Mode, Turn, World, in_both_modes, seconds};

async fn with_a_quiet_window_that_never_ends() -> World {
    World::start_with(Mode::App, |config| {
        config.scheduler.quiet_seconds = seconds(3600.0)
    })
    .await
}

/// A pull request in its first turn, and its Issue.
async fn linked_pull(world: &World) -> (ItemNumber, ItemNumber, Turn) {
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    let pull = world.maintainer.open_pr("work", "Steady it", "");
    world.maintainer.link(pull, issue);
    (issue, pull, summon(world, pull).await)
}

#[tokio::test]
async fn a_reused_session_is_given_only_the_new_and_changed_blocks() {
    let world = World::start(Mode::App).await;
    let issue = world.idle_issue("It wobbles.").await;
    let comment = world.github.by("writer").comment(issue, "Only at speed.");
    let turn = world.next_turn().await;
    let (update, request) = turn.input().split_once("What happened on GitHub").unwrap();
    assert_holds(
        update,
        &["## Comments", "I have looked.", "Only at speed."],
        &["It wobbles.", "you think", "Title"],
    );
    assert_eq!(
        request.trim_end(),
        format!(":\n- {comment} on #1 added by writer")
    );
    assert_holds(turn.transcript(), &["It wobbles.", "what do you think?"], &[]);
    finish(&world, turn).await;

    world.maintainer.label(issue, "bug");
    assert_holds(
        world.next_turn().await.input(),
        &["- Labels: `bug`"],
        &["## Comments", "It wobbles."],
    );
}

#[tokio::test]
async fn a_session_is_replaced_when_its_instructions_change() {
    let mut world = World::start(Mode::App).await;
    let issue = world.idle_issue("It wobbles.").await;
    world.stop().await;
    world.config.profiles[0].instructions = Some("Be brief.".into());
    world.serve().await;
    let turn = summon(&world, issue).await;
    assert!(turn.instructions().contains("Be brief.") && turn.input().contains(WHOLE));
}

#[tokio::test]
async fn wakes_wait_for_the_quiet_window_or_the_threshold() {
    let world = with_a_quiet_window_that_never_ends().await;
    let issue = world.idle_issue("It wobbles.").await;
    (1..8).for_each(|n| _ = world.maintainer.comment(issue, &format!("Remark {n}")));
    let report = world
        .until_item(issue, "seven wakes", |report| report.group.pending_events == 7)
        .await;
    assert_eq!(
        (report.group.state, report.group.turns),
        (GroupState::Debouncing, 1)
    );
    world.maintainer.comment(issue, "Remark 8");
    assert_eq!(world.next_turn().await.input().matches("Remark").count(), 8);
}

#[tokio::test]
async fn a_bot_wakes_the_agent_only_so_often_until_a_person_comments() {
    in_both_modes(async |mode| {
        let world = World::start_with(mode, |config| {
            config.trust.allow = vec!["linter[bot]".into()];
            config.limits.automatic_wakes = 1;
        })
        .await;
        let (issue, bot) = (
            world.idle_issue("It wobbles.").await,
            world.github.by("linter[bot]"),
        );
        for _ in 0..2 {
            bot.comment(issue, "A lint.");
            finish(&world, world.next_turn().await).await;
            bot.comment(issue, "One lint too many.");
            world.until_notice(issue, "`limits.automatic_wakes`").await;
            world.maintainer.comment(issue, "Go on.");
            let turn = world.next_turn().await;
            assert_holds(turn.input(), &["One lint too many.", "Go on."], &[]);
            finish(&world, turn).await;
        }
    })
    .await;
}

#[tokio::test]
async fn an_edit_interrupts_at_once_and_the_continuation_waits_for_the_quiet_window() {
    let world = with_a_quiet_window_that_never_ends().await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.ok("echo notes > .braid/notes").await;
    world.maintainer.edit_description(issue, "It squeaks.");
    turn.interrupted().await;
    assert_eq!(
        world.until_state(issue, GroupState::Debouncing).await.group.turns,
        1
    );

    let mut turn = summon(&world, issue).await;
    assert_holds(
        turn.transcript(),
        &["It squeaks.", "was cut short"],
        &["It wobbles."],
    );
    assert_eq!(turn.input().matches("(a request for you)").count(), 2);
    assert_eq!(turn.ok("cat .braid/notes").await, "notes");
}

#[tokio::test]
async fn an_addition_to_the_linked_issue_or_a_changed_link_leaves_the_turn_alone_during_the_quiet_window() {
    let world = with_a_quiet_window_that_never_ends().await;
    let (issue, pull, mut turn) = linked_pull(&world).await;
    world
        .maintainer
        .edit_description(issue, "It wobbles.\nIt squeaks.");
    turn.comment("Still at work.").await;
    world.maintainer.unlink(pull, issue);
    turn.comment("Even now.").await;
    assert_eq!(world.item(pull).await.group.state, GroupState::ResetPending);
    turn.end();
    world.until_state(pull, GroupState::Debouncing).await;
    assert_holds(
        summon(&world, pull).await.transcript(),
        &[],
        &["It wobbles.", "It squeaks."],
    );
}

#[tokio::test]
async fn an_idle_agent_forgets_without_a_turn_unless_its_brief_changed() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let (issue, pull, turn) = linked_pull(&world).await;
        finish(&world, turn).await;
        world.maintainer.rename(pull, "Oil it");
        world.assert_quiet().await;
        let turn = summon(&world, pull).await;
        assert_holds(turn.transcript(), &["Oil it"], &["Steady it"]);
        finish(&world, turn).await;

        world.maintainer.edit_description(issue, "It squeaks.");
        assert_holds(
            world.next_turn().await.transcript(),
            &["It squeaks."],
            &["It wobbles."],
        );
    })
    .await;
}

#[tokio::test]
async fn reconciliation_finds_silent_changes_to_idle_items() {
    let world = World::start_with(Mode::App, |config| config.github.reconcile_seconds = seconds(0.3)).await;
    let (_, pull, turn) = linked_pull(&world).await;
    finish(&world, turn).await;
    world
        .maintainer
        .link(pull, world.maintainer.open_issue("A gadget squeaks", ""));
    let turn = world.next_turn().await;
    assert_holds(turn.input(), &["A gadget squeaks", "a linked Issue added"], &[]);
    finish(&world, turn).await;

    world
        .maintainer
        .silently()
        .comment(pull, "No webhook tells of this.");
    assert_holds(
        world.next_turn().await.input(),
        &["No webhook tells of this."],
        &[],
    );
}

#[tokio::test]
async fn items_that_cannot_be_read_do_not_keep_reconciliation_from_the_others() {
    let world = World::start_with(Mode::App, |config| config.github.reconcile_seconds = seconds(0.3)).await;
    let issue = world.idle_issue("It wobbles.").await;
    let comment = world.maintainer.comment(issue, "Out of sight.");
    world.next_turn().await.end();
    world.maintainer.hide(comment);
    let others = [
        world.idle_issue("It squeaks.").await,
        world.idle_issue("It hums.").await,
    ];
    for other in others {
        let reads = On::graphql("Item").containing(&format!("\"number\":{other},"));
        world.github.fault(reads, Fault::Status(502));
    }
    for other in others {
        world
            .until_item(other, "its read to fail", |report| report.detail.is_some())
            .await;
    }

    world.maintainer.unhide(comment);
    assert_holds(world.next_turn().await.input(), &["Out of sight."], &[]);
}

#[tokio::test]
async fn a_turn_that_had_to_wait_reads_the_item_again() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    let secret = world.maintainer.comment(issue, "Use the password swordfish.");
    let turn = summon(&world, issue).await;
    world.maintainer.close(issue);
    world
        .until_item(issue, "the close", |report| report.group.pending_events == 1)
        .await;
    world.maintainer.hide(secret);
    turn.end();
    assert_holds(
        world.next_turn().await.transcript(),
        &["your last turn"],
        &["swordfish"],
    );
}

#[tokio::test]
async fn a_mention_steers_the_turn_and_is_served_only_once_the_agent_has_read_it() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    let outcome = |report: &braid::status::Item| report.events[1].outcome.clone();
    let mention = world.maintainer.comment(issue, "@braid check the axle too");
    world
        .until_item(issue, "a steer", |report| {
            report.events.len() == 2 && outcome(report) == "sent into turn 1"
        })
        .await;

    // The agent reads it along with the result of its next command.
    while !turn.transcript().contains("check the axle too") {
        turn.ok("true").await;
    }
    world
        .until_item(issue, "the receipt", |report| outcome(report) == "in turn 1")
        .await;
    turn.reply("Both done.").await;
    world.assert_quiet().await;
    assert_eq!(outcome(&world.item(issue).await), "served by turn 1");
    assert_eq!(world.reactions(mention), ["eyes"]);
}

#[tokio::test]
async fn a_steer_that_was_never_read_is_served_by_the_next_turn() {
    let world = World::start(Mode::App).await;
    let (issue, turn) = world.mention_new_issue("It wobbles.").await;
    let mention = world.maintainer.comment(issue, "@braid check the axle too");
    world
        .until_item(issue, "a steer", |report| {
            report.events.iter().any(|it| it.outcome == "sent into turn 1")
        })
        .await;
    world.maintainer.rename(issue, "An axle wobbles");
    turn.interrupted().await;
    let request = format!("mention in {mention} on #1 by maintainer (a request for you)");
    assert_holds(
        world.next_turn().await.input(),
        &[&request, "check the axle too"],
        &[],
    );
}

#[tokio::test]
async fn after_compaction_context_is_given_again_once_and_the_session_is_replaced() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.try_run(fault::COMPACT).await;
    while !turn.transcript().contains("It wobbles.") {
        turn.ok("true").await;
    }
    assert_holds(
        turn.transcript(),
        &["Context is given again"],
        &["What happened on GitHub"],
    );
    turn.try_run(fault::COMPACT).await;
    turn.comment("Done.").await;
    assert_holds(turn.transcript(), &[], &["It wobbles."]);
    finish(&world, turn).await;
    assert_holds(
        summon(&world, issue).await.transcript(),
        &["It wobbles."],
        &["compacted"],
    );
}

#[tokio::test]
async fn a_stale_agent_is_refused_though_no_webhook_came() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    world.github.webhooks(Webhooks::Drop);
    turn.ok(fault::IGNORE_INTERRUPTS).await;
    world.maintainer.edit_description(issue, "It squeaks.");
    for command in [
        "comment create --body Stale",
        "issue edit --body Stale",
        "issue close",
        "pr ensure",
    ] {
        let output = turn.try_run(&format!("braid gh {command}")).await;
        assert_eq!(output.code, 3, "{}", output.text);
    }
    turn.end();

    let turn = world.next_turn().await;
    assert_holds(turn.transcript(), &["It squeaks."], &["It wobbles.", "Stale"]);
    turn.reply("Fresh.").await;
    assert_eq!(world.replies(issue), ["Fresh."]);
    let item = world.github.item(issue);
    assert!(item.is_open() && item.body == "It squeaks." && world.github.pulls().is_empty());
}

#[tokio::test]
async fn an_agent_that_names_the_handle_starts_nothing_even_if_the_webhook_beats_the_response() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
        let response = world.github.hold_after(On::rest("POST", "/comments"));
        turn.start("braid gh comment create --body '@braid thanks'");
        let report = world
            .until_item(issue, "the echo", |report| report.events.len() == 2)
            .await;
        assert_eq!(report.events[1].kind, "origin_echo");
        response.release();
        assert_eq!(turn.output().await.unwrap().code, 0);
        finish(&world, turn).await;
        assert_holds(summon(&world, issue).await.input(), &["@braid thanks"], &[WHOLE]);
    })
    .await;
}

#[tokio::test]
async fn a_persons_edit_of_the_agents_comment_is_that_persons() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
        let comment = turn.comment("The password is swordfish.").await;
        let body = world
            .github
            .comment(comment)
            .unwrap()
            .body
            .replace("swordfish", "secret");
        // In token mode Braid writes as this same account.
        world.github.by("operator").edit_comment(comment, &body);
        turn.interrupted().await;
        let turn = world.next_turn().await;
        assert_holds(turn.transcript(), &["The password is secret."], &["swordfish"]);
        finish(&world, turn).await;
        assert_eq!(world.item(issue).await.group.turns, 2);
    })
    .await;
}

#[tokio::test]
async fn one_agents_comment_wakes_no_other_but_its_edit_of_the_description_does() {
    let world = World::start(Mode::Token).await;
    let (issue, pull, turn) = linked_pull(&world).await;
    finish(&world, turn).await;
    world.maintainer.comment(issue, "@braid rethink this");
    let mut turns = [world.next_turn().await, world.next_turn().await];
    turns.sort_by_key(|turn| turn.instructions().contains("agent for GitHub pull request"));
    let [mut on_issue, on_pull] = turns;
    on_pull.end();
    on_issue.comment("@braid I have rethought it.").await;
    world.until_state(pull, GroupState::Idle).await;
    world.settle().await;
    assert_eq!(world.item(pull).await.group.turns, 2);

    on_issue.ok("braid gh issue edit --body 'It squeaks.'").await;
    assert_holds(
        world.next_turn().await.transcript(),
        &["# GitHub PR", "It squeaks."],
        &["It wobbles."],
    );
}

#[tokio::test]
async fn nothing_that_braid_stores_or_logs_holds_peoples_prose() {
    in_both_modes(async |mode| {
        let mut world = World::start(mode).await;
        let maintainer = world.maintainer.clone();
        let issue = maintainer.open_issue("canary title", "canary description");
        let pull = maintainer.open_pr("work", "canary pull", &format!("canary. Closes #{issue}"));
        maintainer.label(issue, "canary label");
        maintainer.set_milestone(pull, Some("canary milestone"));
        maintainer.comment_on_line(pull, "canary.rs", 1, "canary review");
        world.github.by("outsider").comment(pull, "canary from outside");
        let comment = maintainer.comment(pull, "@braid canary request");
        world.next_turn().await.reply("Seen.").await;
        maintainer.edit_comment(comment, "canary edit");
        maintainer.delete_comment(comment);
        world.assert_quiet().await;
        // A clean exit would fold the write-ahead log away, and what passed through it.
        world.kill().await;

        let files = std::fs::read_dir(world.config.database_dir()).unwrap();
        let stored: Vec<u8> = files
            .chain(world.config.turn_logs_dir().read_dir().unwrap())
            .map(|file| file.unwrap().path())
            .filter(|path| path.is_file())
            .flat_map(|path| std::fs::read(path).unwrap())
            .collect();
        let stored = String::from_utf8_lossy(&stored);
        assert!(stored.contains(&comment.to_string()) && !stored.contains("canary"));
        assert_holds(&world.log(), &[], &["canary"]);
    })
    .await;
}
