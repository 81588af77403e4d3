//! Writes that outlive their turn, and changes that reach Braid together.

use braid::config::Outsiders;
use braid::demo::standin::{Fault, On};
use braid::group::GroupState;
use braid::model::write::WriteState;

use super::{is_post, posts, quiet_turn, until_write};
use crate::world::{Mode, World, seconds};

const ANSWER: &str = "braid gh comment create --body 'The axle is loose.'";

async fn impatient_world() -> World {
    World::start_with(Mode::App, |config| {
        config.limits.write_wait_seconds = seconds(0.5)
    })
    .await
}

#[tokio::test]
async fn a_write_cut_off_by_a_kill_is_not_sent_again_once_its_text_is_retracted() {
    let mut world = World::start(Mode::Token).await;
    let (issue, mut turn) = quiet_turn(&world).await;
    world.github.fault(posts().once(), Fault::Hang);
    turn.start(ANSWER);
    until_write(&world, issue, "comment", WriteState::Sending).await;
    world
        .until_github("the request", |state| {
            state.requests.iter().any(is_post).then_some(())
        })
        .await;
    world.kill().await;
    world.maintainer.edit_description(issue, "It rattles.");
    // The turn has ended as unknown by the time that the edit is seen.
    let read = world.github.hold_before(On::graphql("Item"));
    world.serve().await;
    world
        .until_item(issue, "the turn to end", |it| {
            it.recent_turns[0].ended_at.is_some()
        })
        .await;
    read.release();

    let rerun = world.next_turn().await;
    until_write(&world, issue, "comment", WriteState::Superseded).await;
    rerun.reply("A bolt is loose.").await;
    assert_eq!(world.replies(issue), ["A bolt is loose."]);
}

#[tokio::test]
async fn the_last_turns_queued_write_is_dropped_when_its_text_is_retracted() {
    let world = impatient_world().await;
    let issue = world.idle_issue("It wobbles.").await;
    world.github.fault(posts().containing("axle"), Fault::Status(408));
    world.maintainer.close(issue);
    let mut turn = world.next_turn().await;
    assert_eq!(turn.try_run(ANSWER).await.code, 4);
    turn.end();
    world.until_state(issue, GroupState::Sleeping).await;

    world.maintainer.edit_description(issue, "It rattles.");
    until_write(&world, issue, "comment", WriteState::Superseded).await;
}

#[tokio::test]
async fn a_write_that_is_turned_away_every_time_ends() {
    let world = World::start_with(Mode::App, |config| config.runtime.retry_seconds = seconds(0.001)).await;
    let (_, mut turn) = quiet_turn(&world).await;
    world.github.fault(posts().containing("axle"), Fault::Status(408));
    assert_eq!(turn.try_run(ANSWER).await.code, 1);
    turn.reply("Something else.").await;
}

#[tokio::test]
async fn a_successor_that_invents_a_new_request_id_doubles_nothing() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = quiet_turn(&world).await;
    turn.ok(&format!("{ANSWER} --request-id first")).await;
    world.maintainer.edit_description(issue, "It rattles.");
    turn.interrupted().await;

    world
        .next_turn()
        .await
        .ok(&format!("{ANSWER} --request-id second"))
        .await;
    assert_eq!(world.replies(issue), ["The axle is loose."]);
}

#[tokio::test]
async fn an_agent_cannot_replace_a_description_that_it_has_not_seen() {
    let world = World::start_with(Mode::App, |config| config.trust.outsiders = Outsiders::Withhold).await;
    let issue = world.github.by("outsider").open_issue("Wobble", "It wobbles.");
    world.maintainer.comment(issue, "@braid why?");
    let mut turn = world.next_turn().await;
    world
        .maintainer
        .edit_description(issue, "In my own words: it wobbles.");

    assert_eq!(
        turn.try_run("braid gh issue edit --body 'A guess.'").await.code,
        1
    );
    assert_eq!(world.github.item(issue).body, "In my own words: it wobbles.");
}

#[tokio::test]
async fn a_mention_read_together_with_an_outsiders_close_is_explained() {
    let mut world = World::start(Mode::Token).await;
    let outsider = world.github.by("outsider");
    let issue = outsider.open_issue("Wobble", "It wobbles.");
    world.maintainer.label(issue, "braid");
    world.next_turn().await.end();
    world.assert_quiet().await;
    world.stop().await;
    world.maintainer.comment(issue, "@braid why?");
    outsider.close(issue);

    world.serve().await;
    world.until_notice(issue, "closed").await;
    world.assert_quiet().await;
}

#[tokio::test]
async fn a_stop_outranks_an_earlier_mention_further_down_the_page() {
    let mut world = World::start(Mode::Token).await;
    let pull = world
        .github
        .by("writer")
        .open_pr("axle", "Tighten the axle", "It wobbled.");
    world.maintainer.label(pull, "braid");
    world.next_turn().await.end();
    world.assert_quiet().await;
    world.stop().await;
    world
        .maintainer
        .comment_on_line(pull, "README.md", 1, "@braid reword this");
    world.github.advance_clock(std::time::Duration::from_secs(2));
    world.maintainer.comment(pull, "@braid stop");

    world.serve().await;
    world.until_state(pull, GroupState::Paused).await;
    world.assert_quiet().await;
}
