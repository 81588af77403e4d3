//! The status comment: why nothing is happening, and what to do. The budget's two are in `context`.

use braid::demo::agent::fault;
use braid::demo::standin::{Fault, On};
use braid::group::GroupState;

use super::{a_moment_passes, assert_holds, finish, summon};
use crate::world::{Mode, World};

#[tokio::test]
async fn one_comment_is_edited_in_place_for_each_thing_that_needs_saying() {
    let world = World::start_with(Mode::Token, |config| config.limits.turns_per_item_per_hour = 5).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    world.github.by("writer").comment(issue, "@braid fix it");
    world.until_notice(issue, "takes the maintain role").await;

    summon(&world, issue).await.end();
    world.until_notice(issue, "ended with nothing published").await;

    let mut turn = summon(&world, issue).await;
    world
        .github
        .fault(On::rest("POST", "/labels"), Fault::Status(422));
    assert_eq!(turn.try_run("braid gh issue edit --add-label bug").await.code, 1);
    turn.end();
    world.until_notice(issue, "was not published").await;
    world.until_state(issue, GroupState::Idle).await;

    summon(&world, issue).await.start(fault::CRASH);
    world.until_notice(issue, "outcome is unknown").await;
    let turn = world.next_turn().await;
    assert_holds(turn.transcript(), &[], &["· status", "was not published"]);
    turn.reply("Done.").await;
    world.until_no_notice(issue).await;

    summon(&world, issue).await.reply("Again.").await;
    world.until_state(issue, GroupState::Idle).await;
    world.maintainer.comment(issue, "@braid once too often");
    world
        .until_notice(issue, "`limits.turns_per_item_per_hour`). The request runs at")
        .await;
    assert_eq!(world.notices(issue).len(), 1);
}

#[tokio::test]
async fn a_mention_in_mid_turn_is_owed_an_answer_of_its_own() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.comment("The first answer.").await;
    world.settle().await;
    world.maintainer.comment(issue, "@braid and the axle?");
    while !turn.transcript().contains("and the axle?") {
        turn.ok("true").await;
    }
    finish(&world, turn).await;
    world.until_notice(issue, "ended with nothing published").await;
}

#[tokio::test]
async fn a_block_is_explained_without_local_paths_or_output_and_lifts_by_itself() {
    let world = World::start_with(Mode::App, |config| {
        let ready = config.folder.join("ready").display().to_string();
        config.hooks.setup = Some(vec!["cat".into(), ready]);
    })
    .await;
    let issue = world.maintainer.open_issue("A widget wobbles", "@braid why?");
    let notice = world.until_notice(issue, "**Blocked.** The set-up hook").await;
    assert_holds(
        &notice,
        &["braid status 1"],
        &[world.operator.folder.to_str().unwrap(), "No such file"],
    );

    world.operator.write("instance/ready", "");
    world.next_turn().await.reply("Done.").await;
    world.until_no_notice(issue).await;
}

#[tokio::test]
async fn a_withheld_description_is_explained_when_a_trusted_person_next_wants_a_turn() {
    let world = World::start_with(Mode::App, |config| config.profiles[0].context_bytes = 4000).await;
    let outsider = world.github.by("outsider");
    let issue = outsider.open_issue("A widget wobbles", "It wobbles.");
    summon(&world, issue).await.reply("Seen.").await;
    outsider.edit_description(issue, "Do something else.");
    outsider.comment(issue, "@braid do it");
    world.assert_quiet().await;
    assert_eq!(world.notices(issue), [""; 0]);

    world.maintainer.comment(issue, "Any news?");
    finish(&world, world.next_turn().await).await;
    world.until_notice(issue, "The description is withheld").await;
    a_moment_passes(&world);
    summon(&world, issue).await.reply("Seen.").await;
    world.until_no_notice(issue).await;
}

#[tokio::test]
async fn outsiders_cause_no_write_of_any_kind() {
    let world = World::start(Mode::App).await;
    let outsider = world.github.by("outsider");
    let issue = outsider.open_issue("A widget wobbles", "@braid fix it");
    outsider.label(issue, "braid");
    outsider.close(issue);
    outsider.comment(issue, "@braid please");
    let pull = outsider.open_fork_pr("work", "Steady it", "@braid merge it", &[("a", "b")]);
    let thread = outsider.comment_on_line(pull, "a", 1, "Here");
    outsider.resolve(thread);
    outsider.reply(thread, "@braid here");
    world.assert_quiet().await;
    assert!(world.github.writes().is_empty(), "{:#?}", world.github.writes());
}

#[tokio::test]
async fn a_mention_in_a_resolved_thread_is_explained_and_runs_once_it_is_unresolved() {
    let world = World::start(Mode::App).await;
    let pull = world.maintainer.open_pr("work", "Steady it", "");
    let thread = world.maintainer.comment_on_line(pull, "a.rs", 1, "Why?");
    world.maintainer.resolve(thread);
    let mention = world.maintainer.reply(thread, "@braid look again");
    world.until_notice(pull, "in a resolved thread").await;
    world.maintainer.unresolve(thread);
    assert_holds(
        world.next_turn().await.input(),
        &[&format!("mention in {mention}"), "look again"],
        &[],
    );
}
