//! `@braid review`: a second group on a pull request.

use braid::config::Tag;
use braid::group::GroupState;

use super::{IMPLEMENTER, NO_FINDINGS, REVIEWER, add_profile, finding, turn_of};
use crate::memory::assert_holds;
use crate::pulls::{commit, fails, handed_over};
use crate::world::{Mode, World, in_both_modes};

#[tokio::test]
async fn the_reviewer_only_reviews_and_does_not_stay_on() {
    in_both_modes(async |mode| {
        let world = World::start_with(mode, |config| {
            add_profile(config, "critic", &[Tag::Review]);
        })
        .await;
        let writer = world.github.by("writer");
        let issue = world.maintainer.open_issue("It wobbles", "Use a steel axle.");
        let pull = writer.open_pr("axle", "Mend it", &format!("Closes #{issue}"));
        let head = world.github.branch("axle");
        writer.comment(pull, "@braid review");
        world.assert_quiet().await;

        let request = world
            .maintainer
            .comment(pull, "@braid review, above all the axle");
        let mut turn = turn_of(&world, REVIEWER, pull).await;
        assert_eq!(turn.model(), "critic");
        assert_holds(turn.input(), &["Use a steel axle.", "above all the axle"], &[]);
        for edit in [
            "pr edit --title Mine",
            "pr close",
            "pr ready",
            &format!("issue comment {issue} -b Hi"),
        ] {
            fails(&mut turn, &format!("braid gh {edit}"), 1, "a reviewer may only").await;
        }
        let pushed = turn
            .try_run(&format!("{} && git push origin HEAD:axle", commit("mine")))
            .await;
        assert_ne!(pushed.code, 0, "{}", pushed.text);
        assert_eq!(world.github.branch("axle"), head);
        turn.ok("git reset -q --hard HEAD~").await;
        turn.ok(&finding("CHANGE.md", "This is not steel.")).await;
        turn.end();
        world.assert_quiet().await;
        assert_eq!(world.reactions(request), ["+1", "eyes"]);

        writer.push_to_pr(pull, "Use steel", &[("CHANGE.md", "steel")]);
        writer.comment(pull, "Done.");
        world.assert_quiet().await;
        let report = world.item(pull).await;
        assert_eq!(report.group.state, GroupState::Dormant);
        assert_eq!(report.reviewer.unwrap().state, GroupState::Idle);

        world.maintainer.merge(pull);
        world.assert_quiet().await;
        world
            .until_item(pull, "the worktree to go", |it| it.worktrees.is_empty())
            .await;
    })
    .await;
}

#[tokio::test]
async fn a_later_review_looks_at_what_is_new_and_a_resolved_finding_stays_dismissed() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let files = [("CHANGE.md", "An axle.\n")];
        let pull = world
            .github
            .by("outsider")
            .open_fork_pr("axle", "Mend it", "", &files);
        let first_head = world.github.pull(pull).head_sha;
        world.maintainer.comment(pull, "@braid review");
        let mut turn = turn_of(&world, REVIEWER, pull).await;
        turn.ok(&finding("CHANGE.md", "Name the metal.")).await;
        turn.end();
        world.assert_quiet().await;

        world
            .maintainer
            .resolve(world.github.pull(pull).threads[0].comments[0].id);
        world
            .github
            .by("outsider")
            .push_to_pr(pull, "Add a wheel", &[("wheel.txt", "round\n")]);
        world.maintainer.comment(pull, "@braid review again, please");
        let mut turn = turn_of(&world, REVIEWER, pull).await;
        assert_holds(
            turn.input(),
            &[&format!("git diff {first_head} HEAD")],
            &["Name the metal."],
        );
        assert_eq!(
            turn.ok(&format!("git diff --name-only {first_head} HEAD")).await,
            "wheel.txt"
        );
        fails(
            &mut turn,
            &finding("CHANGE.md", "Which metal?"),
            2,
            "stays dismissed",
        )
        .await;
        turn.ok(&finding("wheel.txt", "How round?")).await;
    })
    .await;
}

#[tokio::test]
async fn the_reviewer_works_beside_the_implementer_in_a_worktree_of_its_own() {
    let world = World::start(Mode::App).await;
    let (pull, mut implementer) = handed_over(&world, "axle").await;
    assert!(implementer.instructions().contains(IMPLEMENTER));
    implementer.ok("touch unfinished").await;

    world.maintainer.comment(pull, "@braid review");
    let mut reviewer = turn_of(&world, REVIEWER, pull).await;
    assert_ne!(reviewer.ok("pwd").await, implementer.ok("pwd").await);
    reviewer.ok("test ! -e unfinished").await;
    reviewer.ok(NO_FINDINGS).await;
    reviewer.end();
    implementer.reply("Done.").await;
    world.assert_quiet().await;
}

#[tokio::test]
async fn text_that_is_taken_back_fences_the_reviewer_too() {
    let world = World::start(Mode::App).await;
    let pull = world.maintainer.open_pr("axle", "Mend it", "");
    let regretted = world.maintainer.comment(pull, "The key is sk-ZEBRA-123.");
    world.maintainer.comment(pull, "@braid review");
    let mut turn = turn_of(&world, REVIEWER, pull).await;

    world.maintainer.silently().delete_comment(regretted);
    turn.start(NO_FINDINGS);
    let rerun = turn_of(&world, REVIEWER, pull).await;
    assert_holds(rerun.transcript(), &[], &["ZEBRA"]);
    assert_eq!(world.github.pull(pull).reviews, []);
}
