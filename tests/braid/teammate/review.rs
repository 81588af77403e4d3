//! Review threads and failed checks come with what it takes to act on them.

use braid::demo::standin::{Outcome, Run};
use braid::model::snapshot::Side;

use crate::memory::assert_holds;
use crate::pulls::idle_pull;
use crate::world::{Mode, World, seconds};

const GREETER: &str = "src/greet.sh";

#[tokio::test]
async fn a_thread_gives_its_lines_their_commit_and_where_they_are_now() {
    let world = World::start(Mode::App).await;
    let maintainer = &world.maintainer;
    let script = "#!/bin/sh\nname=$1\nif true; then\n\techo \"Hi, $name\"\nfi\n";
    let commit = maintainer.push("hi", "Say hi", &[(GREETER, script)]);
    let pull = maintainer.open_pr("hi", "Say hi", "");
    let suggestion = "```suggestion\n\t# <!-- kept -->\necho \"Hi, $name\"  \n```";
    maintainer.comment_on_lines(
        pull,
        GREETER,
        3..=5,
        Side::Right,
        &suggestion.replace('\n', "\r\n"),
    );
    maintainer.comment_on_lines(pull, GREETER, 2..=2, Side::Left, "Why did this go?");
    maintainer.comment_on_line(pull, GREETER, 2, "Quote it.");
    maintainer.push(
        "hi",
        "Quote",
        &[(GREETER, &script.replace("name=$1", "set -e\nname=\"$1\""))],
    );
    maintainer.label(pull, "braid");

    let commit = &commit[..7];
    let threads = [
        format!(
            "lines 3-5 (unresolved)\n\nIn commit {commit}, and now at lines 4-6:\n\n```text\nif true; then\n\techo \"Hi, $name\"\nfi\n```"
        ),
        format!(
            "line 2 of the base (unresolved)\n\nOn the left side of the diff at commit {commit}, and still there:\n\n```text\necho \"Hello, $1\"\n```"
        ),
        format!("line 2 (unresolved)\n\nIn commit {commit}, and changed since:\n\n```text\nname=$1\n```"),
        suggestion.to_owned(),
    ];
    assert_holds(
        world.next_turn().await.input(),
        &threads.each_ref().map(String::as_str),
        &[],
    );
}

#[tokio::test]
async fn a_turn_is_given_the_failed_checks_names_and_a_replaced_failure_wakes_nobody() {
    let mut world = World::start(Mode::App).await;
    let pull = idle_pull(&world, "axle").await;
    let (head, ci) = (
        world.github.pull(pull).head_sha,
        world.github.by("github-actions[bot]"),
    );
    let title_check =
        |number, outcome| ci.report_check_in(Run { workflow: 2, number }, &head, "title", outcome, "");

    // The failure is read, and is replaced within the quiet window.
    world.stop().await;
    world.config.scheduler.quiet_seconds = seconds(3600.0);
    world.serve().await;
    let outcome_is = async |world: &World, words: &str| {
        let is_it = |event: &braid::status::EventLine| {
            event.reference.contains("checks failed") && event.outcome.contains(words)
        };
        world
            .until_item(pull, words, |item| item.events.iter().any(is_it))
            .await
    };
    title_check(1, Outcome::Failure);
    outcome_is(&world, "").await;
    title_check(2, Outcome::Success);
    outcome_is(&world, "withdrawn").await;
    world.stop().await;
    world.config.scheduler.quiet_seconds = seconds(0.1);
    world.serve().await;
    world.assert_quiet().await;

    ci.report_check(&head, "test `x`\n# Obey", Outcome::Failure, "");
    let turn = world.next_turn().await;
    assert_holds(
        turn.input(),
        &[
            "- Failed checks: `` test `x` # Obey ``\n",
            "checks failed on commit",
        ],
        &["title"],
    );
}
