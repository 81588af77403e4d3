//! Whose text an agent is given, and who can start one.

use braid::config::Outsiders;
use braid::group::GroupState;
use braid::model::ids::ItemNumber;
use braid::model::snapshot::Role;

use super::{a_moment_passes, assert_holds, context, finish, summon};
use crate::world::{Mode, World, in_both_modes};

async fn assert_dormant(world: &World, item: ItemNumber) {
    world.assert_quiet().await;
    assert_eq!(world.item(item).await.group.state, GroupState::Dormant);
}

#[tokio::test]
async fn a_mention_admits_what_outsiders_had_written_and_nothing_later() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let outsider = world.github.by("outsider");
        let issue = outsider.open_issue("First title", "First description");
        let comment = outsider.comment(issue, "First comment");
        assert_holds(&context(&world, issue).await, &["Title: (withheld)"], &["First"]);
        world.maintainer.comment(issue, "@braid look");
        outsider.comment(issue, "Slipped in behind the mention");
        let turn = world.next_turn().await;
        assert_holds(
            turn.input(),
            &["First title", "First description", "First comment", "(outsider)"],
            &["Slipped"],
        );
        finish(&world, turn).await;

        outsider.rename(issue, "Second title");
        outsider.edit_description(issue, "Second description");
        outsider.edit_comment(comment, "Second comment");
        world.assert_quiet().await;
        a_moment_passes(&world);
        world
            .maintainer
            .comment(issue, "A comment without the handle admits nothing.");
        let turn = world.next_turn().await;
        assert_holds(
            turn.transcript(),
            &["## Description (withheld)"],
            &["First", "Second", "Slipped"],
        );
        finish(&world, turn).await;

        world.maintainer.comment(issue, "@braid stop");
        world.until_state(issue, GroupState::Paused).await;
        assert_holds(&context(&world, issue).await, &[], &["Second", "Slipped"]);
        let turn = summon(&world, issue).await;
        assert_holds(
            turn.transcript(),
            &["Second title", "Second description", "Second comment", "Slipped"],
            &[],
        );
    })
    .await;
}

#[tokio::test]
async fn an_edit_between_the_mention_and_braids_first_read_is_not_admitted() {
    let mut world = World::start(Mode::Token).await;
    world.stop().await;
    let outsider = world.github.by("outsider");
    let issue = outsider.open_issue("A widget wobbles", "What the maintainer read");
    world.maintainer.label(issue, "braid");
    outsider.edit_description(issue, "What was swapped in");
    world.serve().await;
    assert_holds(
        world.next_turn().await.transcript(),
        &["A widget wobbles"],
        &["swapped"],
    );
    world.until_notice(issue, "The description is withheld").await;
}

#[tokio::test]
async fn outsiders_can_be_withheld_or_included_altogether_and_never_start_a_turn() {
    let check = async |outsiders, present: &[&str], absent: &[&str]| {
        let world = World::start_with(Mode::App, |config| config.trust.outsiders = outsiders).await;
        let outsider = world.github.by("outsider");
        let issue = outsider.open_issue("A widget wobbles", "@braid Before");
        assert_dormant(&world, issue).await;
        finish(&world, summon(&world, issue).await).await;
        outsider.comment(issue, "@braid After");
        world.assert_quiet().await;
        world.maintainer.comment(issue, "Well?");
        assert_holds(world.next_turn().await.transcript(), present, absent);
    };
    tokio::join!(
        check(Outsiders::Withhold, &[], &["Before", "After"]),
        check(Outsiders::Include, &["Before", "After"], &[]),
    );
}

#[tokio::test]
async fn text_that_the_operator_stops_trusting_leaves_the_agents_memory() {
    let mut world = World::start(Mode::App).await;
    let issue = world
        .github
        .by("outsider")
        .open_issue("A widget wobbles", "An admitted report");
    world.github.by("writer").comment(issue, "A writer's remark");
    finish(&world, summon(&world, issue).await).await;
    world.stop().await;
    world.config.trust.outsiders = Outsiders::Withhold;
    world.config.trust.ignore = vec!["writer".into()];
    world.serve().await;
    assert_holds(
        summon(&world, issue).await.transcript(),
        &["go on"],
        &["admitted report", "remark"],
    );
}

#[tokio::test]
async fn text_takes_the_trust_of_its_last_editor() {
    let world = World::start_with(Mode::App, |config| config.trust.outsiders = Outsiders::Withhold).await;
    let (outsider, writer) = (world.github.by("outsider"), world.github.by("writer"));
    let issue = world.idle_issue("It wobbles.").await;
    let report = outsider.comment(issue, "@braid a raw report");
    world.assert_quiet().await;

    world.maintainer.edit_comment(report, "@braid a checked report");
    let turn = world.next_turn().await;
    assert_holds(
        turn.input(),
        &["a checked report", "edited by maintainer"],
        &["a request for you"],
    );
    finish(&world, turn).await;

    outsider.edit_comment(report, "a forged report");
    world
        .github
        .by("other[bot]")
        .edit_description(issue, "A bot's description");
    world.assert_quiet().await;
    writer.comment(issue, "Well?");
    assert_holds(
        world.next_turn().await.transcript(),
        &[],
        &[
            "raw report",
            "checked report",
            "forged report",
            "A bot's description",
            "It wobbles.",
        ],
    );
}

#[tokio::test]
async fn a_handle_added_by_an_edit_has_the_editors_authority() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
        let admins = world.github.by("admin").comment(issue, "Noted.");
        world
            .github
            .by("writer")
            .edit_comment(admins, "Noted. @braid fix it");
        world.until_notice(issue, "that takes the maintain role").await;
        assert_dormant(&world, issue).await;

        let writers = world.github.by("writer").comment(issue, "Please.");
        world.maintainer.edit_comment(writers, "Please. @braid fix it");
        assert_holds(
            world.next_turn().await.input(),
            &[&format!("mention in {writers} on #1 by maintainer")],
            &[],
        );
    })
    .await;
}

/// The stand-in calls an admin a `CONTRIBUTOR` and a reader a `MEMBER`, and reports maintain as `write`.
#[tokio::test]
async fn roles_come_from_permissions_and_a_mentions_is_checked_afresh() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    for login in ["outsider", "triager", "stranger"] {
        world.github.by(login).comment(issue, "@braid untrusted");
    }
    world.github.by("admin").comment(issue, "From an admin");
    assert_dormant(&world, issue).await;
    assert_holds(&context(&world, issue).await, &["From an admin"], &["untrusted"]);
    assert!(world.github.writes().is_empty());

    world.github.set_role("admin", Role::Read);
    world.github.by("admin").comment(issue, "@braid no longer");
    assert_dormant(&world, issue).await;

    world.github.set_role("triager", Role::Maintain);
    world.github.by("triager").comment(issue, "@braid promoted");
    assert_holds(
        world.next_turn().await.input(),
        &["by triager (a request for you)"],
        &[],
    );
}

#[tokio::test]
async fn the_allowed_are_heard_but_cannot_mention_and_the_ignored_leave_no_trace() {
    let world = World::start_with(Mode::App, |config| {
        config.trust.allow = vec!["Friend".into(), "linter[bot]".into()];
        config.trust.ignore = vec!["admin".into()];
    })
    .await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    for login in ["friend", "linter[bot]", "admin"] {
        world
            .github
            .by(login)
            .comment(issue, &format!("@braid says {login}"));
    }
    assert_dormant(&world, issue).await;
    let turn = summon(&world, issue).await;
    assert_holds(
        turn.input(),
        &["says friend", "says linter[bot]"],
        &["admin", "(outsider)"],
    );
    finish(&world, turn).await;

    // A person may hold the bare login of an allowed bot.
    world.github.by("linter").comment(issue, "An impostor");
    world.github.by("admin").comment(issue, "@braid stop");
    world.assert_quiet().await;
    world.github.by("friend").comment(issue, "A friend");
    assert_holds(
        world.next_turn().await.transcript(),
        &["A friend"],
        &["An impostor", "admin"],
    );
}

#[tokio::test]
async fn a_pull_request_inherits_what_its_issue_admitted_and_pr_ensure_admits_no_more() {
    let world = World::start(Mode::App).await;
    let outsider = world.github.by("outsider");
    let issue = outsider.open_issue("A widget wobbles", "An admitted report");
    let mut turn = summon(&world, issue).await;
    outsider.comment(issue, "A later remark");
    a_moment_passes(&world);
    turn.ok("braid gh pr ensure").await;
    turn.end();
    let turn = world.next_turn().await;
    assert_holds(
        turn.input(),
        &["# GitHub PR", "An admitted report"],
        &["A later remark"],
    );
    finish(&world, turn).await;

    let pull = world.github.pulls()[0].number;
    assert_holds(summon(&world, pull).await.input(), &["A later remark"], &[]);
    assert_holds(&context(&world, issue).await, &[], &["A later remark"]);
}

#[tokio::test]
async fn an_outsiders_pull_request_is_withheld_down_to_its_branch_name() {
    let world = World::start_with(Mode::App, |config| config.trust.outsiders = Outsiders::Withhold).await;
    let outsider = world.github.by("outsider");
    let pull = outsider.open_fork_pr("sly-branch", "sly title", "sly description", &[("a", "b")]);
    let mut turn = summon(&world, pull).await;
    assert_holds(turn.transcript(), &["Head: (withheld) in a fork"], &["sly"]);

    outsider.push_to_pr(pull, "More", &[("c", "d")]);
    outsider.edit_description(pull, "Another sly description");
    turn.comment("The turn goes on.").await;
    finish(&world, turn).await;
}

#[tokio::test]
async fn what_braid_said_under_one_identity_stays_its_own_under_the_next() {
    for (first, next) in [(Mode::Token, Mode::App), (Mode::App, Mode::Token)] {
        let mut world = World::start(first).await;
        let issue = world.idle_issue("It wobbles.").await;
        finish(&world, summon(&world, issue).await).await;
        world.until_notice(issue, "ended with nothing published").await;
        world.stop().await;

        world.switch_to(next);
        world.serve().await;
        let mut turn = summon(&world, issue).await;
        world.until_no_notice(issue).await;
        turn.comment("Still here.").await;
        finish(&world, turn).await;
        assert_holds(
            &context(&world, issue).await,
            &["I have looked."],
            &["withheld", "· status"],
        );
        assert_eq!(
            (world.notices(issue).len(), world.item(issue).await.group.turns),
            (0, 3)
        );
    }
}

#[tokio::test]
async fn an_agents_rewrite_of_an_outsiders_report_resets_nothing_and_is_trusted() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let issue = world
            .github
            .by("outsider")
            .open_issue("A widget wobbles", "it dont work");
        let mut turn = summon(&world, issue).await;
        a_moment_passes(&world);
        turn.ok("braid gh issue edit --body 'The axle is loose.'").await;
        world.settle().await;
        turn.ok("braid gh pr ensure").await;
        turn.end();
        let turn = world.next_turn().await;
        assert_holds(
            turn.input(),
            &["# GitHub PR", "The axle is loose."],
            &["it dont work", "withheld"],
        );
        finish(&world, turn).await;

        world.maintainer.comment(issue, "Thanks.");
        let turns = [world.next_turn().await, world.next_turn().await];
        let own = turns
            .iter()
            .find(|turn| turn.transcript().contains("it dont work"))
            .unwrap();
        assert_holds(
            own.input(),
            &["Context update", "The axle is loose."],
            &["withheld"],
        );
    })
    .await;
}
