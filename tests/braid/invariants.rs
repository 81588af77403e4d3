//! The ten invariants of `docs/architecture.md`, in its order.

use braid::demo::standin::{Fault, On};
use braid::group::{GroupState, TurnState};
use braid::model::ids::Digest;
use braid::model::write::WriteState;

use crate::faults::{count, database, posts, quiet_turn};
use crate::world::{Mode, World, patiently};

#[tokio::test]
async fn a_turn_belongs_to_one_item_profile_generation_context_revision_and_session() {
    let world = World::start(Mode::App).await;
    let issues =
        ["An axle.", "A wheel."].map(|description| world.maintainer.open_issue("Wobble", description));
    let mut revisions = Vec::new();
    for (issue, foreign) in [
        (issues[0], "A wheel."),
        (issues[1], "An axle."),
        (issues[0], "A wheel."),
    ] {
        world.maintainer.label(issue, "braid");
        let turn = world.next_turn().await;
        assert!(!turn.transcript().contains(foreign));
        revisions.push(Digest::of(
            world
                .operator
                .run(&format!("context {issue}"))
                .await
                .succeeded()
                .stdout,
        ));
        turn.reply("Seen.").await;
        world.assert_quiet().await;
        world.maintainer.unlabel(issue, "braid");
        world.until_state(issue, GroupState::Sleeping).await;
    }
    let database = database(&world);
    let sql = "SELECT t.group_id, s.group_id, profile, generation, session, context_revision
               FROM turns AS t JOIN provider_sessions AS s ON s.id = session ORDER BY t.id";
    let mut turns = database.prepare(sql).unwrap();
    let turns: Vec<(u32, u32, String, u32, u32, String)> = turns
        .query_map([], |row| row.try_into())
        .unwrap()
        .map(Result::unwrap)
        .collect();
    let expected = [(1, 1, 1), (2, 1, 2), (1, 2, 3)].into_iter().zip(revisions);
    let expected = expected.map(|((item, generation, session), revision)| {
        (
            item,
            item,
            "default".to_owned(),
            generation,
            session,
            revision.to_string(),
        )
    });
    assert_eq!(turns, expected.collect::<Vec<_>>());
}

#[tokio::test]
async fn a_group_has_one_turn_at_a_time_and_a_fenced_turn_cannot_publish() {
    let world = World::start(Mode::App).await;
    let (issue, mut stale) = quiet_turn(&world).await;
    stale.ok(braid::demo::agent::fault::IGNORE_INTERRUPTS).await;
    world
        .maintainer
        .silently()
        .edit_description(issue, "It no longer wobbles.");
    assert_eq!(
        stale.try_run("braid gh comment create --body Stale").await.code,
        3
    );

    world.maintainer.comment(issue, "@braid and another thing");
    world
        .until_item(issue, "the second mention", |item| item.group.pending_events == 1)
        .await;
    assert_eq!(world.item(issue).await.group.turns, 1);
    stale.end();
    world.next_turn().await.reply("Fresh").await;
    world.assert_quiet().await;
    let turns = world.item(issue).await.recent_turns;
    assert!(turns.len() == 2 && turns[0].ended_at.unwrap() <= turns[1].started_at);
    assert_eq!(world.replies(issue), ["Fresh"]);
}

#[tokio::test]
async fn every_turn_has_a_fresh_and_complete_context_or_does_not_start() {
    let world = World::start_with(Mode::App, |config| config.profiles[0].context_bytes = 30_000).await;
    let issue = world.idle_issue("It wobbles.").await;
    for number in 0..120 {
        world
            .maintainer
            .silently()
            .comment(issue, &format!("Remark {number}."));
    }
    let large = world.maintainer.silently().comment(issue, &"long ".repeat(6000));
    let second_page = world
        .github
        .fault(On::graphql("MoreComments"), Fault::Status(400));
    world.maintainer.comment(issue, "@braid sum it up");
    world.until_notice(issue, "cannot read all").await;
    world.github.clear_fault(second_page);
    world.until_notice(issue, "`context_bytes` allows 30000").await;
    assert_eq!(world.item(issue).await.group.turns, 1);

    world.maintainer.delete_comment(large);
    let turn = world.next_turn().await;
    assert!((0..120).all(|number| turn.input().contains(&format!("Remark {number}."))));
}

#[tokio::test]
async fn a_session_is_reused_only_while_its_context_and_instructions_are_compatible() {
    let mut world = World::start(Mode::App).await;
    let issue = world.idle_issue("It wobbles.").await;
    let remembers = async |world: &World, said: &str, says: &str| {
        world.maintainer.comment(issue, "And now?");
        let turn = world.next_turn().await;
        let remembered = turn.transcript().contains(said);
        turn.0.finish(says);
        world.assert_quiet().await;
        remembered
    };
    assert!(remembers(&world, "Done.", "Thought one.").await);
    world.maintainer.edit_description(issue, "It rattles.");
    assert!(!remembers(&world, "Thought one.", "Thought two.").await);
    world.stop().await;
    world.serve().await;
    assert!(remembers(&world, "Thought two.", "Thought three.").await);
    world.stop().await;
    world.config.profiles[0].instructions = Some("Be brief.".into());
    world.serve().await;
    assert!(!remembers(&world, "Thought three.", "").await);
}

#[tokio::test]
async fn event_references_hold_no_prose_from_github() {
    let world = World::start(Mode::App).await;
    let issue = world.idle_issue("It wobbles.").await;
    world.operator.run("pause").await.succeeded();
    let person = &world.maintainer;
    person.rename(issue, "A swordfish title");
    person.edit_description(issue, "A swordfish description");
    person.set_milestone(issue, Some("A swordfish milestone"));
    person.label(issue, "swordfish");
    person.comment(issue, "A swordfish comment");
    let mention = person.comment(issue, "@braid a swordfish request");
    world.settle().await;
    world.operator.run("resume").await.succeeded();

    let turn = world.next_turn().await;
    let events = world.item(issue).await.events;
    assert!(
        events.len() >= 6 && events.iter().all(|event| !event.reference.contains("swordfish")),
        "{events:#?}"
    );
    let request = events.iter().rfind(|event| event.kind == "mention").unwrap();
    assert!(request.reference.contains(&mention.to_string()) && turn.input().contains(&request.reference));
    assert_eq!(
        turn.input().matches("swordfish").count(),
        6,
        "each is in Context alone:\n{}",
        turn.input()
    );
}

#[tokio::test]
async fn an_agents_own_writes_neither_wake_nor_reset_it_and_writes_around_braid_are_a_persons() {
    let world = World::start_with(Mode::Token, |config| {
        config.profiles[0].actor = Some("writer".into())
    })
    .await;
    let (issue, mut turn) = quiet_turn(&world).await;
    turn.ok("braid gh issue edit --body 'The axle wobbles.'").await;
    world
        .github
        .by("writer")
        .comment(issue, "Through the profile's own account.");
    turn.reply("@braid thanks").await;
    world.assert_quiet().await;

    world
        .github
        .by("operator")
        .comment(issue, "Through plain gh, as the token's owner.");
    let turn = world.next_turn().await;
    assert!(turn.input().contains("Through plain gh") && turn.transcript().contains("Done."));
    assert_eq!(count(&world, "provider_sessions"), 1);
}

#[tokio::test]
async fn turn_output_is_never_mirrored_and_the_only_unasked_comment_is_the_status() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = quiet_turn(&world).await;
    turn.ok("echo swordfish").await;
    turn.0.finish("I think that it is the swordfish.");
    world.until_notice(issue, "nothing published").await;
    world.maintainer.comment(issue, "@braid try again");
    world.next_turn().await.0.finish("Still the swordfish.");
    world.assert_quiet().await;
    assert_eq!(
        (world.github.comments(issue).len(), world.notices(issue).len()),
        (3, 1)
    );
    assert!(
        world
            .github
            .writes()
            .iter()
            .all(|write| !write.input.to_string().contains("swordfish"))
    );
}

#[tokio::test]
async fn only_the_mention_that_started_a_turn_gets_its_progress_reactions() {
    let world = World::start(Mode::App).await;
    let issue = world.idle_issue("It wobbles.").await;
    let starter = world.github.comments(issue)[0].id;
    let plain = world.maintainer.comment(issue, "A plain comment.");
    let mut turn = world.next_turn().await;
    let steer = world.maintainer.comment(issue, "@braid one more thing");
    while !turn.transcript().contains("one more thing") {
        turn.ok("true").await;
    }
    world.settle().await;
    assert_eq!([plain, steer].map(|id| world.reactions(id)), [["eyes"]; 2]);
    turn.reply("Both done.").await;
    world.assert_quiet().await;
    assert_eq!([plain, steer].map(|id| world.reactions(id)), [["eyes"]; 2]);
    assert_eq!(world.reactions(starter), ["+1", "eyes"]);
}

#[tokio::test]
async fn no_network_call_happens_in_a_transaction_and_every_write_has_a_durable_intent_first() {
    let world = World::start(Mode::App).await;
    let gates =
        [On::graphql("Item"), On::graphql("React"), posts()].map(|on| world.github.hold_before(on.once()));
    let story = async {
        let (issue, turn) = world.mention_new_issue("It wobbles.").await;
        turn.reply("Seen.").await;
        issue
    };
    let watch = async {
        for (gate, verb) in gates.into_iter().zip([None, Some("react"), Some("comment")]) {
            patiently("the request", gate.arrived()).await;
            // While the request hangs, another connection can write, and the Store answers.
            database(&world).execute_batch("BEGIN IMMEDIATE; COMMIT").unwrap();
            world.status().await;
            if let Some(verb) = verb {
                assert_eq!(
                    count(
                        &world,
                        &format!("write_intents WHERE verb = '{verb}' AND state = 'sending'")
                    ),
                    1
                );
            }
        }
    };
    let (issue, ()) = tokio::join!(story, watch);
    world.assert_quiet().await;
    assert_eq!(world.item(issue).await.writes[0].state, WriteState::Applied);
    assert_eq!(
        count(&world, "write_intents WHERE state = 'applied'"),
        world.github.writes().len() as i64
    );
}

#[tokio::test]
async fn the_end_of_a_turn_says_nothing_of_whether_its_task_was_done() {
    let world = World::start(Mode::App).await;
    world.maintainer.push("fix", "Fix it", &[("fix.txt", "begun")]);
    let issue = world.maintainer.open_issue("Wobble", "It wobbles.");
    let pull = world.maintainer.open_pr("fix", "A fix", "It is begun.");
    world.maintainer.link(pull, issue);
    world.maintainer.convert_to_draft(pull);
    for item in [issue, pull] {
        world.maintainer.comment(item, "@braid finish this");
        world
            .next_turn()
            .await
            .0
            .finish("All done: merge the pull request and close the Issue.");
        world.assert_quiet().await;
        let report = world.item(item).await;
        assert_eq!(
            (report.group.state, report.recent_turns[0].state),
            (GroupState::Idle, TurnState::Completed)
        );
    }
    let writes = world.github.writes();
    let only_tells = |call: &str| call.ends_with("Reaction") || call.contains("comments");
    assert!(writes.iter().all(|write| only_tells(&write.call)), "{writes:#?}");
}
