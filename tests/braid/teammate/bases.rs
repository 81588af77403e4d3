//! Other bases, several pull requests for one Issue, backports and conflicts.

use braid::demo::agents::Agent;
use braid::demo::standin::StandIn;
use braid::group::GroupState;
use braid::model::ids::ItemNumber;

use crate::memory::assert_holds;
use crate::pulls::{commit, fails, gh, idle_pull};
use crate::world::{Mode, Turn, World, seconds};

const RELEASE: &str = "release/1.x";

async fn ensure(turn: &mut Turn, flags: &str) -> ItemNumber {
    let url = turn.ok(&format!("braid gh pr ensure {flags}")).await;
    ItemNumber(url.rsplit('/').next().unwrap().parse().unwrap())
}

#[tokio::test]
async fn each_base_gets_one_pull_request_that_is_linked_even_where_github_makes_no_link() {
    for github in [StandIn::start().await, StandIn::start_enterprise().await] {
        let mut world = World::new(Mode::App, Agent::Scripted, github).await;
        world.serve().await;
        world.maintainer.push(RELEASE, "Release", &[("VERSION", "1.0")]);
        let (issue, mut turn) = world.mention_new_issue("Tighten the axle.").await;
        fails(
            &mut turn,
            "braid gh pr ensure --base release/2.x",
            2,
            "`release/1.x`",
        )
        .await;
        let release = ensure(&mut turn, &format!("--base {RELEASE} --body 'Only the axle.'")).await;
        let mut implementer = world.next_turn().await;
        assert_holds(
            implementer.input(),
            &["Tighten the axle.", "Only the axle.", "- Base: `release/1.x`"],
            &[],
        );
        assert_eq!(implementer.ok("cat VERSION").await, "1.0");
        implementer
            .ok(&format!("braid gh issue edit {issue} --add-label bug"))
            .await;
        implementer.end();

        let main = ensure(&mut turn, "").await;
        world.next_turn().await.end();
        assert_eq!(
            [
                ensure(&mut turn, &format!("-B {RELEASE}")).await,
                ensure(&mut turn, "-B main").await
            ],
            [release, main]
        );
        assert_eq!(
            [release, main].map(|pull| world.github.pull(pull).base),
            [RELEASE, "main"]
        );
        let linked = format!("acme/widgets#{release} `A widget wobbles` (open)");
        assert_holds(&turn.ok("braid gh issue view").await, &[&linked], &[]);
        turn.end();
        world.assert_quiet().await;
    }
}

#[tokio::test]
async fn a_part_leaves_its_issue_open_and_follows_it_until_a_person_removes_the_line() {
    let world = World::start(Mode::Token).await;
    let issue = world.maintainer.open_issue("Two axles wobble", "Tighten both.");
    world.maintainer.create_development_branch(issue, "axles");
    world.maintainer.comment(issue, "@braid one at a time");
    let mut turn = world.next_turn().await;
    fails(
        &mut turn,
        "braid gh pr ensure --part-of --head axles",
        2,
        "Development branch",
    )
    .await;
    let front = ensure(&mut turn, "--part-of -b 'The front one.'").await;
    let mut implementer = world.next_turn().await;
    assert_holds(implementer.input(), &["Tighten both.", "Part of #1"], &[]);
    fails(
        &mut implementer,
        "braid gh pr edit -b 'Fixes #1'",
        2,
        "only part of",
    )
    .await;
    implementer
        .ok("braid gh pr edit -b 'Tightens the front one.' && braid gh pr ready")
        .await;
    implementer.end();
    let rear = ensure(&mut turn, "--part-of --head rear").await;
    world.next_turn().await.end();
    turn.end();
    world.assert_quiet().await;

    world.maintainer.merge(front);
    world.next_turn().await.end();
    world.assert_quiet().await;
    assert!(world.github.item(issue).is_open());
    let context = async |item| {
        world
            .operator
            .run(&format!("context {item}"))
            .await
            .succeeded()
            .stdout
    };
    assert_holds(
        &context(issue).await,
        &["#2 `Two axles wobble` (merged)", "#3 `Two axles wobble` (open)"],
        &[],
    );

    world.maintainer.edit_description(issue, "Tighten both to 40 Nm.");
    let turn = world.next_turn().await;
    assert_holds(turn.input(), &["40 Nm", "# GitHub PR: acme/widgets#3"], &[]);
    turn.end();
    world.maintainer.edit_description(rear, "Something else.");
    assert_holds(&context(rear).await, &[], &["40 Nm"]);
    assert_holds(&context(issue).await, &[], &["#3"]);
}

#[tokio::test]
async fn the_usual_base_and_the_template_are_offered_and_a_pull_request_can_be_moved() {
    let world = World::start_with(Mode::App, |config| config.github.base = Some("develop".into())).await;
    world.maintainer.push(
        "main",
        "Add a template",
        &[(
            ".github/PULL_REQUEST_TEMPLATE.md",
            "## Risks\r\n<!-- Name them. -->",
        )],
    );
    world.maintainer.push("develop", "Develop", &[("NEXT", "2.0")]);
    let (_, mut turn) = world.mention_new_issue("Tighten the axle.").await;
    assert_eq!(turn.ok("cat NEXT").await, "2.0");
    let pull = ensure(&mut turn, "").await;
    turn.end();
    assert_eq!(world.github.pull(pull).base, "develop");

    let mut turn = world.next_turn().await;
    assert_holds(turn.instructions(), &["## Risks\n<!-- Name them. -->"], &[]);
    fails(
        &mut turn,
        "braid gh pr edit --base nowhere",
        2,
        "no branch `nowhere`",
    )
    .await;
    turn.ok("braid gh pr edit --base main --add-reviewer @writer,acme/core")
        .await;
    let moved = world.github.pull(pull);
    assert_eq!(
        (moved.base.as_str(), moved.reviewers),
        ("main", vec!["writer".into(), "acme/core".into()])
    );
    turn.end();
    world.assert_quiet().await;
    world
        .operator
        .run(&format!("gh pr edit {pull} --add-reviewer nobody"))
        .await
        .failed(1, "only be requested from collaborators");
    assert!(
        gh(&world, "pr ensure 1 --base main")
            .await
            .ends_with(&format!("/{pull}"))
    );
}

#[tokio::test]
async fn a_mention_on_a_merged_pull_request_opens_a_backport_with_an_agent_of_its_own() {
    for (mode, author) in [(Mode::Token, "writer"), (Mode::App, "outsider")] {
        let world = World::start(mode).await;
        world.maintainer.push(RELEASE, "Release", &[("VERSION", "1.0")]);
        let issue = world.maintainer.open_issue("A widget wobbles", "Only at speed.");
        let (person, body) = (world.github.by(author), format!("Closes #{issue}"));
        let merged = match author {
            "writer" => person.open_pr("axle", "Tighten the axle", &body),
            _ => person.open_fork_pr(
                "axle",
                "Tighten the axle",
                &body,
                &[("CHANGE.md", "Tighten the axle")],
            ),
        };
        let merge = world.maintainer.merge(merged);
        if author == "writer" {
            world.maintainer.delete_branch("axle");
        }
        let request = world.maintainer.comment(merged, "@braid backport this to 1.x");
        let mut turn = world.next_turn().await;
        assert_holds(turn.input(), &["pr ensure --base", "Only at speed."], &[]);
        let flags = format!("--base {RELEASE} --comment {request}");
        let backport = ensure(&mut turn, &flags).await;
        assert_eq!(ensure(&mut turn, &flags).await, backport);
        turn.end();

        let mut turn = world.next_turn().await;
        assert_holds(turn.input(), &["opened to backport #2", "Only at speed."], &[]);
        assert_holds(
            &turn.ok(&format!("braid gh pr view {merged}")).await,
            &[&format!("- Merged as: {merge}")],
            &[],
        );
        turn.ok(&format!("git cherry-pick -x -m 1 {merge} && git push"))
            .await;
        turn.end();
        world.until_state(merged, GroupState::Retired).await;
        world.assert_quiet().await;
        let pull = world.github.pull(backport);
        assert_eq!(
            world.github.file(&pull.head, "CHANGE.md").unwrap(),
            "Tighten the axle"
        );
        assert_eq!(
            (pull.base.as_str(), world.github.item(backport).title.as_str()),
            (RELEASE, "[release/1.x] Tighten the axle")
        );
    }
}

#[tokio::test]
async fn a_conflict_wakes_once_for_each_head_within_the_limit() {
    let world = World::start_with(Mode::Token, |config| {
        config.github.reconcile_seconds = seconds(0.2);
        config.limits.automatic_wakes = 3;
    })
    .await;
    let pull = idle_pull(&world, "axle").await;
    let clash = |text: &str| {
        world
            .maintainer
            .push("main", "Change it too", &[("CHANGE.md", text)])
    };
    let woken = async || {
        let turn = world.next_turn().await;
        assert_holds(turn.input(), &["conflicts with its base"], &[]);
        turn
    };
    let reconciled = async || {
        let from = world.github.requests().len();
        world
            .until_github("three reconciliations", |github| {
                let summaries = github.requests[from..]
                    .iter()
                    .filter(|request| request.operation.as_deref() == Some("PullSummaries"));
                (summaries.count() >= 3).then_some(())
            })
            .await;
        world.assert_quiet().await;
    };
    world
        .maintainer
        .push("main", "Change something else", &[("other.txt", "x")]);
    reconciled().await;

    clash("one");
    let mut turn = woken().await;
    turn.ok("git merge origin/main; echo both > CHANGE.md && git commit -qa --no-edit && git push")
        .await;
    turn.end();
    reconciled().await;

    clash("two");
    let mut turn = woken().await;
    turn.ok("git rebase origin/main; echo all > CHANGE.md && git add -u && git rebase --continue")
        .await;
    turn.ok("git push --force-with-lease --force-if-includes").await;
    turn.end();
    reconciled().await;

    clash("three");
    woken().await.end();
    clash("four");
    reconciled().await;

    world.maintainer.comment(pull, "Add a file.");
    let mut turn = world.next_turn().await;
    for file in ["a", "b", "c"] {
        turn.ok(&format!("{} && git push", commit(file))).await;
        turn.end();
        turn = woken().await;
    }
    turn.ok(&format!("{} && git push", commit("d"))).await;
    turn.end();
    world.until_notice(pull, "limits.automatic_wakes").await;
}
