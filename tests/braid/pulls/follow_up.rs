//! Reviews and checks wake a pull request's agent, each as often as it should.

use braid::demo::standin::{On, Outcome, Verdict};

use super::{commit, gh, handed_over, idle_pull};
use crate::world::{Mode, World};

const CI: &str = "github-actions[bot]";

#[tokio::test]
async fn a_review_wakes_once_when_it_is_submitted_and_again_when_its_thread_is_reopened() {
    let world = World::start(Mode::App).await;
    let pull = idle_pull(&world, "axle").await;
    let inline = [
        ("CHANGE.md", 1, "Name the torque."),
        ("README.md", 3, "Mention it here."),
    ];
    let reviewed = world.maintainer.review(pull, Verdict::Pending, "", &inline);
    world.assert_quiet().await;

    world
        .maintainer
        .submit_review(reviewed.review, Verdict::ChangesRequested);
    let (mut turn, thread) = (world.next_turn().await, reviewed.inline[0]);
    assert!(
        inline
            .iter()
            .all(|(path, _, text)| turn.input().contains(path) && turn.input().contains(text))
    );
    turn.ok(&format!(
        "braid gh review reply {thread} -b Done. && braid gh review resolve {thread}"
    ))
    .await;
    turn.end();
    world.assert_quiet().await;

    world.maintainer.unresolve(thread);
    let turn = world.next_turn().await;
    assert!(turn.input().contains("unresolved") && turn.transcript().contains("Name the torque."));
    turn.end();
    world.assert_quiet().await;
}

#[tokio::test]
async fn a_head_wakes_once_however_its_checks_flicker_and_an_old_head_never() {
    let world = World::start(Mode::App).await;
    let (pull, ci) = (idle_pull(&world, "axle").await, world.github.by(CI));
    let old = world.github.pull(pull).head_sha;
    let head = world.maintainer.push_to_pr(pull, "Try again", &[("a.txt", "a")]);
    world.next_turn().await.end();
    ci.report_check(&old, "test", Outcome::Failure, "");
    world.assert_quiet().await;

    ci.report_check(&head, "test", Outcome::Failure, "");
    world.next_turn().await.end();
    for rerun in 0..5 {
        for outcome in [Outcome::Pending, Outcome::Success, Outcome::Failure] {
            ci.report_check(&head, "test", outcome, "");
            world.settle().await;
        }
        if rerun == 2 {
            world
                .maintainer
                .review(pull, Verdict::Commented, "Is it flaky?", &[]);
            let turn = world.next_turn().await;
            assert!(turn.input().contains("Is it flaky?") && !turn.input().contains("checks failed"));
            turn.end();
        }
    }
    ci.report_status(&head, "coverage", Outcome::Failure);
    world.assert_quiet().await;
    assert_eq!(world.item(pull).await.group.turns, 4);
}

#[tokio::test]
async fn an_outsiders_failing_commit_wakes_only_if_a_maintainer_asked_about_it() {
    let world = World::start(Mode::App).await;
    let (outsider, ci) = (world.github.by("outsider"), world.github.by(CI));
    let pull = outsider.open_fork_pr("axle", "Tighten the axle", "", &[("a.txt", "a")]);
    for file in ["b.txt", "c.txt"] {
        let head = outsider.push_to_pr(pull, "More", &[(file, "asked about")]);
        world.maintainer.comment(pull, "@braid is this right?");
        world.next_turn().await.reply("Seen.").await;
        world.assert_quiet().await;
        ci.report_check(&head, "test", Outcome::Failure, "");
        let turn = world.next_turn().await;
        assert!(turn.input().contains("checks failed"));
        turn.end();

        let head = outsider.push_to_pr(pull, "More", &[(file, "unseen")]);
        ci.report_check(&head, "test", Outcome::Failure, "");
        world.assert_quiet().await;
    }
    assert_eq!(world.notices(pull), [""; 0]);
}

#[tokio::test]
async fn a_check_that_fails_while_its_head_is_being_read_is_not_missed() {
    let world = World::start(Mode::App).await;
    let (pull, mut turn) = handed_over(&world, "axle").await;
    world.settle().await;
    // The first read is for git's credential, and the second for the push.
    let gate = world.github.hold_after(On::graphql("Item").nth(2));
    turn.ok(&format!("{} && git push", commit("fix.txt"))).await;
    gate.arrived().await;
    world
        .github
        .by(CI)
        .report_status(&world.github.pull(pull).head_sha, "ci", Outcome::Failure);
    world.github.webhooks_settled().await;
    gate.release();
    turn.end();
    assert!(world.next_turn().await.input().contains("checks failed"));
}

#[tokio::test]
async fn failures_in_a_row_stop_at_the_limit_until_a_person_comments() {
    let world = World::start_with(Mode::App, |config| config.limits.automatic_wakes = 2).await;
    let pull = idle_pull(&world, "axle").await;
    let fail = || {
        world
            .github
            .by(CI)
            .report_status(&world.github.pull(pull).head_sha, "ci", Outcome::Failure)
    };
    let push_a_fix = async |file: &str| {
        let mut turn = world.next_turn().await;
        assert!(turn.input().contains("checks failed"), "{}", turn.input());
        turn.ok(&format!("{} && git push", commit(file))).await;
        turn.end();
    };
    for file in ["first", "second"] {
        fail();
        push_a_fix(file).await;
    }
    fail();
    world.until_notice(pull, "limits.automatic_wakes").await;
    world.assert_quiet().await;

    world.maintainer.comment(pull, "Keep going.");
    push_a_fix("third").await;
    fail();
    push_a_fix("fourth").await;
    world.assert_quiet().await;
}

#[tokio::test]
async fn checks_lists_runs_and_statuses_with_the_tails_of_failing_logs() {
    let world = World::start(Mode::App).await;
    let (pull, ci) = (
        world.maintainer.open_pr("axle", "Tighten the axle", ""),
        world.github.by(CI),
    );
    assert!(
        gh(&world, &format!("pr checks {pull}"))
            .await
            .starts_with("No checks")
    );

    let head = world.github.pull(pull).head_sha;
    let log = format!(
        "the start\n{}\u{1b}[31mthe cause\u{1b}[0m\n",
        "compiling\n".repeat(50_000)
    );
    ci.report_check(&head, "test", Outcome::Failure, &log);
    ci.report_check(&head, "lint", Outcome::Success, "all is well");
    ci.report_status(&head, "coverage", Outcome::Pending);

    let table = gh(&world, &format!("pr checks {pull}")).await;
    let mut rows: Vec<Vec<_>> = table
        .lines()
        .skip(1)
        .map(|row| row.split_whitespace().take(2).collect())
        .collect();
    rows.sort();
    assert_eq!(
        rows,
        [["fail", "test"], ["pass", "lint"], ["pending", "coverage"]]
    );

    let logs = gh(&world, &format!("pr checks {pull} --log-failed")).await;
    assert!(logs.ends_with("compiling\nthe cause") && logs.len() < 20_000);
    assert!(!logs.contains("the start") && !logs.contains("all is well"));
    let report = world.operator.json(&format!("gh pr checks {pull}")).await;
    assert_eq!(
        (
            report["head"].as_str(),
            report["checks"].as_array().unwrap().len()
        ),
        (Some(&*head), 3)
    );
}
