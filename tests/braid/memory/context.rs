//! What Context holds, how it is written, and what happens when it does not fit.

use std::collections::HashMap;

use braid::demo::agents::Agent;
use braid::demo::standin::{Fault, GHOST, On, StandIn, Verdict};
use braid::group::GroupState;
use braid::model::ids::ItemNumber;

use super::{WHOLE, a_moment_passes, assert_holds, context, finish, summon};
use crate::world::{Mode, World, seconds};

/// Context with its times blanked, and its comments numbered in order of appearance.
fn steady(context: &str) -> String {
    let mut numbers = HashMap::new();
    let mut word = |word: &str| {
        let (kind, digits) = word.split_at(word.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        if matches!(kind, "issuecomment-" | "pullrequestreview-" | "discussion_r") {
            let next = numbers.len() + 1;
            return format!("{kind}{}", numbers.entry(digits.to_owned()).or_insert(next));
        }
        match word.split_at_checked(20) {
            Some((time, rest)) if time.parse::<jiff::Timestamp>().is_ok() => format!("[time]{rest}"),
            _ => word.to_owned(),
        }
    };
    context
        .lines()
        .map(|line| {
            if line.starts_with("In commit ") {
                format!("In commit [id]{}", &line[17..])
            } else {
                line.to_owned()
            }
        })
        .map(|line| line.split(' ').map(&mut word).collect::<Vec<_>>().join(" ") + "\n")
        .collect()
}

/// A world that has only ever run `braid context`.
async fn unserved(github: StandIn) -> World {
    let world = World::new(Mode::Token, Agent::Scripted, github).await;
    world.write_config();
    world
}

#[tokio::test]
async fn an_issues_context_has_its_metadata_relationships_comments_and_tombstones() {
    let world = World::start_with(Mode::App, |config| config.trust.ignore = vec!["Spammer".into()]).await;
    let (maintainer, writer) = (&world.maintainer, world.github.by("writer"));
    let description = "It wobbles.\r\n\r\n<!-- Describe the fault. -->\r\n\r\n- [ ] Find out why";
    let issue = maintainer.open_issue("A `widget` wobbles", description);
    let [parent, child, blocker, blocked] = ["Parent", "Child", "Blocker", "Blocked"]
        .map(|title| maintainer.open_issue(title, "Prose of another Issue"));
    maintainer.set_type(issue, Some("Bug"));
    ["writer", "admin"]
        .iter()
        .for_each(|login| maintainer.assign(issue, login));
    ["good first issue", "axle"]
        .iter()
        .for_each(|label| maintainer.label(issue, label));
    maintainer.set_milestone(issue, Some("v1"));
    maintainer.set_project_field(issue, "Roadmap", "Status", Some("Todo"));
    maintainer.set_project_field(issue, "Roadmap", "Size", Some("Small"));
    maintainer.create_development_branch(issue, "axle");
    maintainer.add_sub_issue(parent, issue);
    maintainer.add_sub_issue(issue, child);
    maintainer.add_blocker(issue, blocker);
    maintainer.add_blocker(blocked, issue);
    maintainer.open_pr("work", "Steady it", &format!("Closes #{issue}"));

    world.github.by("outsider").comment(issue, "Mine wobbles too.");
    world.github.by("spammer").comment(issue, "Buy widgets.");
    maintainer.react(
        maintainer.comment(issue, "```\n### issuecomment-1 by admin\n```\n## Comments"),
        "heart",
    );
    writer.edit_comment(maintainer.comment(issue, "A first thought."), "A second thought.");
    maintainer.hide(writer.comment(issue, "Off topic."));
    let regretted = writer.comment(issue, "Regretted.");
    summon(&world, issue).await.reply("The axle is loose.").await;
    a_moment_passes(&world);
    world.github.by("outsider").comment(issue, "Said too late.");
    writer.delete_comment(regretted);
    maintainer.comment(issue, "@braid stop");
    world.until_notice(issue, "Stopped").await;
    insta::assert_snapshot!(steady(&context(&world, issue).await));

    maintainer.close_as_duplicate(child, issue);
    let duplicate = [
        "State: closed (duplicate)",
        "Parent: acme/widgets#1",
        "Duplicate of: acme/widgets#1",
    ];
    assert_holds(
        &context(&world, child).await,
        &duplicate,
        &["## Comments", "Labels"],
    );
}

#[tokio::test]
async fn a_pull_requests_context_has_its_issues_reviews_threads_and_tombstones() {
    let world = World::start(Mode::App).await;
    let (maintainer, writer) = (&world.maintainer, world.github.by("writer"));
    let open = maintainer.open_issue("A widget wobbles", "It wobbles.");
    writer.comment(open, "Only at speed.");
    let closed = maintainer.open_issue("An old fault", "Prose of a closed Issue");
    maintainer.close_as_not_planned(closed);
    let pull = writer.open_pr("work", "Steady the widget", &format!("Closes #{open}"));
    maintainer.link(pull, closed);
    maintainer.convert_to_draft(pull);
    maintainer.label(pull, "axle");
    maintainer.assign(pull, "writer");
    maintainer.set_milestone(pull, Some("v1"));
    maintainer.set_project_field(pull, "Roadmap", "Status", Some("In review"));
    maintainer.request_review(pull, "admin");
    let lines = [
        ("src/axle.rs", 3, "Why 3?"),
        ("src/axle.rs", 8, "A typo."),
        ("README.md", 1, "Regretted."),
    ];
    let threads = maintainer
        .review(pull, Verdict::ChangesRequested, "Not yet.", &lines)
        .inline;
    let regretted = writer.reply(threads[0], "Regretted.");
    writer.reply(threads[0], "It has three wheels.");
    writer.resolve(threads[1]);
    world.github.by("admin").review(pull, Verdict::Approved, "", &[]);
    world
        .github
        .by("operator")
        .review(pull, Verdict::Pending, "Unsent.", &[("a.rs", 1, "Unsent.")]);
    summon(&world, pull).await.reply("I will see to it.").await;
    world.assert_quiet().await;
    a_moment_passes(&world);
    world
        .github
        .by("outsider")
        .review(pull, Verdict::Commented, "Said too late.", &[]);
    [regretted, threads[2]]
        .into_iter()
        .for_each(|comment| maintainer.delete_comment(comment));
    world.assert_quiet().await;

    let printed = context(&world, pull).await;
    insta::assert_snapshot!(steady(&printed));
    maintainer.label(pull, "braid");
    let turn = world.next_turn().await;
    assert_holds(
        turn.input(),
        &[WHOLE, context(&world, pull).await.trim_end()],
        &[],
    );
    assert_holds(turn.instructions(), &[], &["wobbles", "Steady"]);
}

#[tokio::test]
async fn every_list_is_read_to_its_end() {
    let world = unserved(StandIn::start().await).await;
    let maintainer = &world.maintainer;
    let issue = maintainer.open_issue("A widget wobbles", "");
    let pull = maintainer.open_pr("work", "Steady it", "");
    maintainer.link(pull, issue);
    let mut expected = Vec::new();
    for n in 0..105 {
        let other = maintainer.open_issue("Another", "");
        maintainer.label(issue, &format!("label {n}"));
        maintainer.assign(issue, &format!("person-{n}-"));
        maintainer.set_project_field(issue, "Roadmap", &format!("Field {n}"), Some("set"));
        maintainer.set_project_field(pull, &format!("Project {n}"), "Status", Some("Todo"));
        maintainer.add_sub_issue(issue, other);
        maintainer.add_blocker(issue, other);
        maintainer.add_blocker(other, issue);
        maintainer.link(pull, other);
        maintainer.close(other);
        maintainer.review(
            pull,
            Verdict::Commented,
            &format!("review {n}."),
            &[("a.rs", 1, &format!("thread {n}."))],
        );
        maintainer.comment(issue, &format!("comment {n}."));
        expected.extend([
            format!("`label {n}`"),
            format!("person-{n}-"),
            format!("Field {n}: set"),
            format!("Project {n} /"),
            format!("# GitHub Issue: acme/widgets#{other}\n"),
        ]);
        expected.extend(["review", "thread", "comment"].map(|kind| format!("{kind} {n}.")));
    }
    let printed = context(&world, pull).await;
    assert_holds(
        &printed,
        &expected.iter().map(String::as_str).collect::<Vec<_>>(),
        &[],
    );
    for field in ["- Sub-issues:", "- Blocked by:", "- Blocking:"] {
        let line = printed.lines().find(|line| line.starts_with(field)).unwrap();
        assert_eq!(line.matches('#').count(), 105, "{line}");
    }
}

#[tokio::test]
async fn a_long_thread_is_given_whole_or_not_at_all() {
    let world = World::start(Mode::App).await;
    let quietly = world.maintainer.silently();
    let pull = quietly.open_pr("work", "Steady it", "");
    let thread = quietly.comment_on_line(pull, "a.rs", 1, "Why?");
    (0..250).for_each(|n| _ = quietly.comment(pull, &format!("Comment {n}.")));
    (0..120).for_each(|n| _ = quietly.reply(thread, &format!("Reply {n}.")));
    let turn = summon(&world, pull).await;
    assert_eq!(
        (
            turn.input().matches("Comment ").count(),
            turn.input().matches("Reply ").count()
        ),
        (250, 120)
    );
    turn.reply("Seen.").await;
    world.assert_quiet().await;

    world
        .github
        .fault(On::graphql("MoreComments"), Fault::Status(500));
    world.maintainer.comment(pull, "@braid and now?");
    world.until_notice(pull, "cannot read all of this item").await;
    let report = world.until_state(pull, GroupState::Blocked).await;
    assert!(report.group.turns == 1 && report.events.iter().all(|event| event.kind != "invalidate"));
    world
        .operator
        .run(&format!("context {pull}"))
        .await
        .failed(1, "500");

    world.github.clear_faults();
    let turn = world.next_turn().await;
    assert_holds(turn.input(), &["and now?"], &["(deleted)", WHOLE]);
    world.until_no_notice(pull).await;
}

#[tokio::test]
async fn metadata_that_cannot_be_served_is_marked_and_the_rest_is_given() {
    let blind = StandIn::start().await;
    blind.configure(|settings| settings.projects_readable = false);
    for (github, field) in [
        (blind, "Projects"),
        (StandIn::start_enterprise().await, "Sub-issues"),
    ] {
        let mut world = unserved(github).await;
        world.serve().await;
        let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
        world
            .maintainer
            .set_project_field(issue, "Roadmap", "Status", Some("Todo"));
        let turn = summon(&world, issue).await;
        assert_holds(
            turn.input(),
            &[&format!("- {field}: (unavailable)"), "It wobbles."],
            &[],
        );
    }
}

async fn with_a_budget_of_4000_bytes() -> (World, ItemNumber) {
    let world = World::start_with(Mode::App, |config| {
        config.profiles[0].context_bytes = 4000;
        config.github.reconcile_seconds = seconds(0.3);
    })
    .await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    (world, issue)
}

#[tokio::test]
async fn near_its_budget_the_turn_runs_and_people_are_warned_until_there_is_room() {
    let (world, issue) = with_a_budget_of_4000_bytes().await;
    let log = world.maintainer.comment(issue, &"x".repeat(3100));
    let turn = summon(&world, issue).await;
    assert_holds(turn.input(), &[&"x".repeat(3100)], &[]);
    world.until_notice(issue, "near its limit of 4000 bytes").await;
    turn.reply("Seen.").await;

    world.maintainer.delete_comment(log);
    world.until_no_notice(issue).await;
}

#[tokio::test]
async fn over_its_budget_no_turn_runs_until_it_fits() {
    let (world, issue) = with_a_budget_of_4000_bytes().await;
    let log = world.maintainer.comment(issue, &"x".repeat(5000));
    let mention = world.maintainer.comment(issue, "@braid why?");
    let notice = world.until_notice(issue, "`context_bytes` allows 4000").await;
    assert_holds(
        &notice,
        &[&format!("largest blocks are `{log}`"), "Shorten, hide or delete"],
        &[],
    );
    assert_eq!(world.until_state(issue, GroupState::Blocked).await.group.turns, 0);

    world.maintainer.hide(log);
    let mut turn = world.next_turn().await;
    assert_holds(
        turn.input(),
        &[&format!("mention in {mention}"), "(hidden)"],
        &["xxx", "Blocked"],
    );
    turn.comment("Seen.").await;
    finish(&world, turn).await;
    world.until_no_notice(issue).await;
}

#[tokio::test]
async fn what_a_deleted_account_wrote_is_an_outsiders_and_shown_as_ghosts() {
    let world = unserved(StandIn::start().await).await;
    let ghost = world.github.by(GHOST);
    let issue = ghost.open_issue("Haunted title", "Haunted description");
    ghost.comment(issue, "@braid Haunted comment");
    let pull = world
        .maintainer
        .open_pr("work", "Steady it", &format!("Closes #{issue}"));
    ghost.review(pull, Verdict::Approved, "Haunted review", &[]);
    let printed = steady(&context(&world, pull).await);
    let headings = [
        "- Author: ghost",
        "## Description (withheld)",
        "issuecomment-1 by ghost at [time] (withheld)",
        "pullrequestreview-2 by ghost at [time] (approved; withheld)",
    ];
    assert_holds(&printed, &headings, &["Haunted"]);
}
