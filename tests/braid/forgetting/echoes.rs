//! What agents repeated is withheld, what they wrote meanwhile is marked, and people are told.

use super::{KEY, MARK, Spread, WITHHELD, until_nowhere_on_disk};
use crate::memory::{a_moment_passes, assert_holds, context, finish, summon, turn_if_any};
use crate::world::{Mode, World, in_both_modes};

#[tokio::test]
async fn a_deleted_key_leaves_every_context_and_the_disk_and_the_description_is_mended() {
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let Spread {
            issue,
            pull,
            comment,
            reply,
            pull_reply,
        } = Spread::over(&world).await;
        let earlier = world.model.requests().len();
        world.maintainer.delete_comment(comment);

        let mut mending = world.next_turn().await;
        let marked_description = format!("## Description ({MARK})");
        let kept = [
            "needs mending",
            "Understood.",
            "One customer gets an error.",
            WITHHELD,
            &marked_description,
        ];
        assert_holds(mending.input(), &kept, &[]);
        assert_eq!(mending.input().matches(&format!("({MARK})")).count(), 2);
        assert_holds(
            &mending.ok("cat .braid/notes").await,
            &["axle is loose", WITHHELD],
            &[],
        );
        let links = [
            &format!("#{reply})"),
            &format!("#{pull_reply})"),
            "[the description]",
        ];
        for link in links {
            assert_holds(&world.until_notice(issue, link).await, &[], &[KEY, "GLOBEX"]);
        }
        until_nowhere_on_disk(&world, KEY).await;

        mending.ok("braid gh issue edit --body 'It wobbles.'").await;
        mending.end();
        let turn = world.next_turn().await;
        assert_holds(
            turn.input(),
            &["# GitHub PR", "Working on it.", WITHHELD],
            &[&marked_description],
        );
        finish(&world, turn).await;
        for request in world.model.requests().split_off(earlier) {
            assert_holds(&request, &[], &[KEY]);
        }

        for reply in [reply, pull_reply] {
            world.maintainer.delete_comment(reply);
        }
        for item in [issue, pull] {
            world.until_no_notice(item).await;
        }
    })
    .await;
}

#[tokio::test]
async fn the_agent_gets_one_turn_to_mend_the_description_and_a_crash_loses_nothing() {
    let mut world = World::start(Mode::Token).await;
    let Spread {
        issue, pull, comment, ..
    } = Spread::over(&world).await;
    // With a token, this is the account that the agent writes as.
    let description = format!("Urgent!\n\n{}", world.github.item(issue).body);
    world.github.by("operator").edit_description(issue, &description);
    finish(&world, world.next_turn().await).await;
    world.kill().await;

    world.maintainer.delete_comment(comment);
    world.serve().await;
    world.maintainer.comment(issue, "@braid forgive me");
    let mut has_mended = false;
    while let Some(turn) = turn_if_any(&world).await {
        assert_holds(turn.transcript(), &["Urgent!", WITHHELD], &[KEY]);
        let is_mending = turn.input().contains("needs mending");
        assert!(!(is_mending && has_mended));
        has_mended |= is_mending;
        turn.end();
    }
    assert!(has_mended);
    world.kill().await;
    world.serve().await;
    world.assert_quiet().await;
    assert_holds(&context(&world, pull).await, &[WITHHELD], &[KEY]);
}

#[tokio::test]
async fn fixing_a_typo_deleting_thanks_and_resolving_a_thread_cost_nothing() {
    let world = World::start(Mode::App).await;
    let pull = world.maintainer.open_pr("work", "Steady it", "");
    let typo = world
        .maintainer
        .comment(pull, "Please paint the wiget blue before friday");
    let thanks = world.maintainer.comment(pull, "thanks, looks good");
    let thread = world
        .maintainer
        .comment_on_line(pull, "a.rs", 1, "Call it `SteadyAxle`");
    let said = "> Please paint the wiget blue before friday\n\nThanks, looks good. It is `SteadyAxle` now.";
    let mut turn = summon(&world, pull).await;
    turn.ok("echo 'paint the wiget blue, SteadyAxle' > .braid/notes")
        .await;
    turn.reply(said).await;
    world.assert_quiet().await;

    world
        .maintainer
        .edit_comment(typo, "Please paint the widget blue before friday");
    world.maintainer.delete_comment(thanks);
    world.maintainer.resolve(thread);
    world.assert_quiet().await;
    let mut turn = summon(&world, pull).await;
    assert_holds(turn.input(), &[said], &[WITHHELD, MARK]);
    assert_eq!(
        turn.ok("cat .braid/notes").await,
        "paint the wiget blue, SteadyAxle"
    );
    assert_eq!(world.notices(pull), [""; 0]);
}

#[tokio::test]
async fn people_are_told_of_quotes_commits_files_and_unpushed_work_until_they_are_gone() {
    let world = World::start(Mode::App).await;
    let pull = world.maintainer.open_pr("work", "Steady it", "");
    let comment = world.maintainer.comment(pull, &format!("use {KEY}"));
    let quote = world
        .github
        .by("writer")
        .comment(pull, &format!("> use {KEY}\n\nReally?"));
    let mut turn = summon(&world, pull).await;
    turn.ok(&format!(
        "echo 'KEY={KEY}' > 'my settings' && git add . && git commit -qm Configure && git push -q"
    ))
    .await;
    turn.ok(&format!("echo {KEY} > draft")).await;
    turn.reply("Pushed.").await;
    world.assert_quiet().await;
    let head = world.github.pull(pull).head_sha;

    world.maintainer.delete_comment(comment);
    let notice = world
        .until_notice(pull, &format!("/acme/widgets/commit/{head})"))
        .await;
    let file = format!("/acme/widgets/blob/{head}/my%20settings)");
    assert_holds(&notice, &[&format!("#{quote})"), &file, "has not pushed"], &[KEY]);
    assert_eq!(world.github.pull(pull).head_sha, head);

    world.maintainer.delete_comment(quote);
    world.assert_quiet().await;
    let mut turn = summon(&world, pull).await;
    turn.ok("rm draft && git reset -q --hard HEAD~ && git push -qf")
        .await;
    turn.reply("Rewritten.").await;
    world.until_no_notice(pull).await;
}

#[tokio::test]
async fn unhiding_gives_the_lines_back() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    let comment = world.maintainer.comment(issue, &format!("use {KEY}"));
    summon(&world, issue).await.reply(&format!("Using {KEY}.")).await;
    world.assert_quiet().await;
    world.maintainer.hide(comment);
    let turn = summon(&world, issue).await;
    assert_holds(turn.transcript(), &[WITHHELD, MARK], &[KEY]);
    turn.reply("Fine.").await;
    world.until_notice(issue, "can still be read").await;
    world.assert_quiet().await;

    world.maintainer.unhide(comment);
    assert_holds(
        summon(&world, issue).await.input(),
        &[&format!("Using {KEY}.")],
        &[WITHHELD],
    );
    world.until_no_notice(issue).await;
}

#[tokio::test]
async fn an_outsiders_edit_takes_nothing_back_and_their_deletion_starts_no_turn() {
    let world = World::start(Mode::App).await;
    let outsider = world.github.by("outsider");
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    let edited = outsider.comment(issue, "It fails in src/axle.rs");
    let deleted = outsider.comment(issue, &format!("My key is {KEY}"));
    a_moment_passes(&world);
    let mut turn = summon(&world, issue).await;
    turn.ok(&format!(
        "braid gh issue edit --body 'See src/axle.rs.\nUse {KEY}.'"
    ))
    .await;
    outsider.edit_comment(edited, "Never mind");
    outsider.delete_comment(deleted);
    world.settle().await;
    turn.reply("Not interrupted.").await;
    world.assert_quiet().await;
    assert_holds(
        &context(&world, issue).await,
        &["See src/axle.rs.", WITHHELD],
        &[KEY],
    );
}

#[tokio::test]
async fn a_deleted_issue_takes_its_text_out_of_its_pull_request() {
    let world = World::start(Mode::App).await;
    let Spread { issue, pull, .. } = Spread::over(&world).await;
    world.maintainer.delete_issue(issue);
    world.until_notice(pull, "can still be read").await;
    assert_holds(
        &context(&world, pull).await,
        &["Working on it.", WITHHELD],
        &[KEY],
    );
    until_nowhere_on_disk(&world, KEY).await;
}

#[tokio::test]
async fn a_title_that_was_taken_back_does_not_return_in_a_reference_to_the_pull_request() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue(&format!("Rotate {KEY}"), "");
    let mut turn = summon(&world, issue).await;
    turn.ok("braid gh pr ensure").await;
    turn.reply("Opened.").await;
    world.next_turn().await.reply("Started.").await;
    world.assert_quiet().await;

    world.maintainer.rename(issue, "Rotate the key");
    world.assert_quiet().await;
    let turn = summon(&world, issue).await;
    assert_holds(turn.transcript(), &["Linked PRs: acme/widgets#2 (open)"], &[KEY]);
}
