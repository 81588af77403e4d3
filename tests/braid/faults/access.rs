//! GitHub limits, fails, forgets Braid, or disagrees about the time.

use std::time::Duration;

use braid::demo::standin::{Fault, On, StandIn, State};
use braid::group::GroupState;
use jiff::SignedDuration;

use super::{count_posts, posts, quiet_turn, service, unstarted, until_health};
use crate::world::{Mode, World, eventually, seconds};

#[tokio::test]
async fn under_a_secondary_limit_every_caller_waits_and_status_says_until_when() {
    let world = World::start(Mode::App).await;
    let mut busy = [
        quiet_turn(&world).await,
        quiet_turn(&world).await,
        quiet_turn(&world).await,
    ];
    world
        .github
        .fault(posts().once(), Fault::SecondaryLimit(Duration::from_secs(4)));
    busy[0].1.start("braid gh comment create --body Waited");
    let until = eventually("the limit", async || service(&world).await.github.paused_until).await;
    for (_, turn) in &mut busy[1..] {
        turn.start("braid gh comment create --body Waited");
    }
    world
        .maintainer
        .open_issue("Wobble", "@braid asked during the limit");
    let status = world.operator.run("status").await.stdout;
    assert!(
        status.contains("Rate-limited") && status.contains(&until.to_string()),
        "{status}"
    );

    for (issue, mut turn) in busy {
        assert_eq!(turn.output().await.unwrap().code, 0);
        assert_eq!(world.replies(issue), ["Waited"]);
    }
    assert!(world.next_turn().await.input().contains("asked during the limit"));
    let requests = world.github.requests();
    let limit = requests
        .iter()
        .position(|request| request.status == Some(403))
        .unwrap();
    assert!(requests[limit + 1].at - requests[limit].at >= Duration::from_millis(3990));
}

#[tokio::test]
async fn a_spent_budget_of_either_kind_is_waited_out() {
    let world = World::start(Mode::Token).await;
    for request in [On::graphql("Item"), posts()] {
        world
            .github
            .fault(request.once(), Fault::PrimaryLimit(Duration::from_millis(500)));
    }
    let issue = world.idle_issue("It wobbles.").await;
    assert_eq!(
        (
            world.replies(issue).len(),
            count_posts(&world),
            world.notices(issue).len()
        ),
        (1, 2, 0)
    );
    // The requests of a poll that was in flight meet the same limit.
    assert!((2..=6).contains(&world.log().matches("waiting for GitHub's rate limit").count()));
}

#[tokio::test]
async fn a_turn_that_outlives_its_tokens_still_comments_and_pushes_once() {
    let world = World::start(Mode::App).await;
    world.maintainer.push("fix", "Fix it", &[("fix.txt", "begun")]);
    let pull = world.maintainer.open_pr("fix", "A fix", "@braid finish it");
    let mut turn = world.next_turn().await;
    world.settle().await;
    world.github.expire_tokens();
    turn.comment("Nearly there.").await;
    turn.ok("echo done > fix.txt && git commit -qam Finish && git push -q")
        .await;
    turn.end();
    world.assert_quiet().await;
    assert_eq!(world.replies(pull), ["Nearly there."]);
    assert_eq!(world.github.file("fix", "fix.txt").unwrap().trim(), "done");
}

#[tokio::test]
async fn a_clock_that_is_hours_off_either_way_loses_and_revives_nothing() {
    for hours in [-3, 3] {
        let mut world = unstarted(Mode::App).await;
        world
            .github
            .configure(|settings| settings.clock_skew = SignedDuration::from_hours(hours));
        world
            .maintainer
            .ago(Duration::from_secs(600))
            .open_issue("Old", "@braid before the first start");
        world.serve().await;
        let issue = world.idle_issue("It wobbles.").await;
        world.kill().await;
        world.maintainer.comment(issue, "While you were out.");
        world.serve().await;
        world.github.fault(posts().once(), Fault::ApplyThenDisconnect);
        world.next_turn().await.reply("Back.").await;
        world.assert_quiet().await;
        assert_eq!(world.replies(issue), ["I have looked.", "Back."]);
    }
}

#[tokio::test]
async fn a_request_that_is_never_answered_times_out_and_is_made_again() {
    let world = World::start_with(Mode::App, |config| config.github.timeout_seconds = seconds(2.0)).await;
    world.github.fault(On::graphql("Item").once(), Fault::Hang);
    let (issue, mut turn) = quiet_turn(&world).await;
    let never = world.github.hold_after(posts().once());
    turn.comment("Once.").await;
    never.release();
    assert_eq!(world.replies(issue), ["Once."]);
}

#[tokio::test]
async fn partial_data_starts_no_turn_and_deletes_nothing() {
    let world = World::start(Mode::App).await;
    let issue = world.idle_issue("It wobbles.").await;
    let partial = world
        .github
        .fault(On::graphql("Item"), Fault::PartialData("comments"));
    world.maintainer.comment(issue, "@braid and now?");
    world.until_notice(issue, "cannot read all of this item").await;
    assert_eq!(world.until_state(issue, GroupState::Blocked).await.group.turns, 1);

    world.github.clear_fault(partial);
    let turn = world.next_turn().await;
    assert!(turn.input().contains("and now?") && !turn.transcript().contains("(deleted)"));
    turn.reply("Whole again.").await;
    world.until_no_notice(issue).await;
}

/// A write and a request both wait for GitHub's return, which nothing but a poll or a webhook announces.
async fn recovers(mode: Mode, lose: fn(&StandIn), words: &str, regain: fn(&StandIn)) {
    let world = World::start_with(mode, |config| {
        config.github.poll_seconds = seconds(0.1);
        config.github.reconcile_seconds = seconds(1.0);
        config.github.list_lag_seconds = seconds(0.1);
    })
    .await;
    let (issue, mut turn) = quiet_turn(&world).await;
    let health = service(&world).await.health;
    until_health(&health, 200, "ready").await;
    lose(&world.github);
    turn.start("braid gh comment create --body Kept");
    world.maintainer.open_issue("Wobble", "@braid asked meanwhile");
    until_health(&health, 503, words).await;
    let shown = async || {
        world
            .operator
            .run("status")
            .await
            .stdout
            .contains(words)
            .then_some(())
    };
    eventually("`braid status` to show it", shown).await;

    regain(&world.github);
    until_health(&health, 200, "ready").await;
    assert!(world.next_turn().await.input().contains("asked meanwhile"));
    assert_eq!(turn.output().await.unwrap().code, 0);
    assert_eq!(world.replies(issue), ["Kept"]);
    assert!(!world.log().contains(world.github.token()) && !world.log().contains("ghs_"));
}

#[tokio::test]
async fn an_uninstalled_app_shows_in_health_and_status_until_it_is_back() {
    recovers(
        Mode::App,
        StandIn::uninstall_app,
        "the App is not installed",
        StandIn::install_app,
    )
    .await;
}

#[tokio::test]
async fn a_revoked_token_shows_in_health_and_status_until_it_is_back() {
    recovers(
        Mode::Token,
        StandIn::revoke_tokens,
        "gh auth login",
        StandIn::restore_tokens,
    )
    .await;
}

#[tokio::test]
async fn an_outage_shows_in_health_and_status_until_it_is_over() {
    let fail = |github: &StandIn| _ = github.fault(On::any(), Fault::Status(503));
    recovers(Mode::Token, fail, "GitHub is failing", StandIn::clear_faults).await;
}

#[tokio::test]
async fn an_outage_does_not_use_up_a_reactions_tries() {
    let world = World::start_with(Mode::App, |config| config.runtime.retry_seconds = seconds(0.01)).await;
    let (issue, mut turn) = quiet_turn(&world).await;
    turn.comment("Seen.").await;
    world.settle().await;
    world.github.fault(On::any(), Fault::Status(503));
    turn.end();
    let failures = |state: &State| {
        state
            .requests
            .iter()
            .filter(|request| request.status == Some(503))
            .count()
    };
    world
        .until_github("many failures", |state| (failures(state) > 6).then_some(()))
        .await;
    world.github.clear_faults();
    world.settle().await;
    assert_eq!(
        world.reactions(world.github.comments(issue)[0].id),
        ["+1", "eyes"]
    );
}
