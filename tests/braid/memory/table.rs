//! The event table. Each row is a change made during a turn, once told by webhooks and once found by polling.
//!
//! The rows that start or end a group are stories in `lifecycle`.

mod scene;

use braid::demo::standin::{Outcome, Verdict};

use self::scene::Effect::{Echoes, Nothing, Resets, ResetsNextTurn, Steers, Wakes};
use self::scene::{agent, on_issue, on_pull, row};

#[tokio::test]
async fn a_mention_anywhere_steers_the_running_turn() {
    on_pull(&[
        row("in a comment", Steers, |s| {
            _ = s.maintainer.comment(s.pull, "@braid one")
        })
        .shows("@braid one"),
        row("in a review", Steers, |s| {
            _ = s.maintainer.review(s.pull, Verdict::Approved, "@braid two", &[])
        })
        .shows("@braid two"),
        row("in a review comment", Steers, |s| {
            _ = s.maintainer.comment_on_line(s.pull, "a.rs", 9, "@braid three")
        })
        .shows("@braid three"),
    ])
    .await;
}

#[tokio::test]
async fn what_is_added_to_an_issue_wakes_its_agent() {
    on_issue(&[
        row("a comment", Wakes, |s| {
            _ = s.writer.comment(s.issue, "Check the axle")
        })
        .shows("Check the axle"),
        row("a label", Wakes, |s| s.writer.label(s.issue, "urgent")).shows("`urgent`"),
        row("an assignee", Wakes, |s| s.writer.assign(s.issue, "admin")).shows("Assignees: admin"),
        row("a sub-issue", Wakes, |s| s.writer.add_sub_issue(s.issue, s.spare))
            .shows("Sub-issues: acme/widgets#2")
            .unpolled(),
        row("a blocker", Wakes, |s| s.writer.add_blocker(s.issue, s.spare))
            .shows("Blocked by: acme/widgets#2")
            .unpolled(),
        row("a Project field", Wakes, |s| {
            s.writer
                .set_project_field(s.issue, "Roadmap", "Size", Some("Large"))
        })
        .shows("Roadmap / Size: Large")
        .unpolled(),
        row("a Development branch", Wakes, |s| {
            s.writer.create_development_branch(s.issue, "topic")
        })
        .shows("`topic`")
        .silent(),
        row("text unhidden", Wakes, |s| {
            s.writer.unhide(s.comment("out of sight"))
        })
        .shows("out of sight")
        .silent(),
        row("an allowed bot's comment", Wakes, |s| {
            _ = s.allowed_bot.comment(s.issue, "Two lints")
        })
        .shows("Two lints"),
    ])
    .await;
}

#[tokio::test]
async fn what_is_added_to_a_pull_request_or_its_issue_wakes_its_agent() {
    on_pull(&[
        row("a comment", Wakes, |s| {
            _ = s.writer.comment(s.pull, "Nearly there")
        })
        .shows("Nearly there"),
        row("a review", Wakes, |s| {
            _ = s
                .writer
                .review(s.pull, Verdict::ChangesRequested, "Add a test", &[])
        })
        .shows("Add a test"),
        row("a review comment", Wakes, |s| {
            _ = s.writer.comment_on_line(s.pull, "a.rs", 7, "Off by one")
        })
        .shows("Off by one"),
        row("a milestone", Wakes, |s| {
            s.writer.set_milestone(s.pull, Some("v3"))
        })
        .shows("`v3`"),
        row("a comment on the Issue", Wakes, |s| {
            _ = s.writer.comment(s.issue, "Also in reverse")
        })
        .shows("Also in reverse"),
        row("a label on the Issue", Wakes, |s| {
            s.writer.label(s.issue, "urgent")
        })
        .shows("`urgent`"),
        row("a push", Wakes, |s| {
            _ = s.writer.push_to_pr(s.pull, "More", &[("b.rs", "b")])
        }),
        row("an allowed bot's review", Wakes, |s| {
            _ = s.allowed_bot.review(s.pull, Verdict::Commented, "Slow", &[])
        })
        .shows("Slow"),
        row("words given to a wordless review", Wakes, |s| {
            s.maintainer.edit_comment(s.comment(""), "To sum up")
        })
        .shows("To sum up")
        .unpolled(),
        row("a thread unresolved", Wakes, |s| {
            s.writer.unresolve(s.comment("long settled"))
        })
        .shows("long settled")
        .unpolled(),
        row("checks failing, whoever ran them", Wakes, |s| {
            s.outsider
                .report_check(&s.github.pull(s.pull).head_sha, "test", Outcome::Failure, "");
        })
        .unpolled(),
        row("the same head failing again", Nothing(&[]), |s| {
            s.outsider
                .report_status(&s.github.pull(s.pull).head_sha, "lint", Outcome::Failure);
        })
        .unpolled(),
    ])
    .await;
}

#[tokio::test]
async fn text_taken_back_from_an_issue_ends_the_turn_and_its_session() {
    on_issue(&[
        row("the title edited", Resets, |s| {
            s.writer.rename(s.issue, "A gadget squeaks")
        })
        .shows("A gadget squeaks")
        .drops("A widget wobbles"),
        row("the description edited", Resets, |s| {
            s.writer.edit_description(s.issue, "It squeaks.")
        })
        .shows("It squeaks.")
        .drops("It wobbles."),
        row("a comment edited", Resets, |s| {
            s.writer.edit_comment(s.comment("to be edited"), "reworded")
        })
        .shows("reworded")
        .drops("to be edited"),
        row("a comment deleted", Resets, |s| {
            s.writer.delete_comment(s.comment("to be deleted"))
        })
        .shows("(deleted)")
        .drops("to be deleted"),
        row("a comment hidden", Resets, |s| {
            s.writer.hide(s.comment("to be hidden"))
        })
        .drops("to be hidden")
        .silent(),
        row("an edit whose webhook is lost", Resets, |s| {
            s.writer
                .silently()
                .edit_comment(s.comment("to be edited"), "reworded");
        })
        .drops("to be edited")
        .silent(),
    ])
    .await;
}

#[tokio::test]
async fn text_taken_back_from_a_pull_request_ends_the_turn_and_its_session() {
    on_pull(&[
        row("the description edited", Resets, |s| {
            s.writer.edit_description(s.pull, "Oils it.")
        })
        .drops("Tightens it."),
        row("a review comment edited", Resets, |s| {
            s.writer.edit_comment(s.comment("a reply"), "reworded")
        })
        .drops("a reply"),
        row("a review comment deleted", Resets, |s| {
            s.writer.delete_comment(s.comment("another line"))
        })
        .drops("another line"),
        row("a review edited", Resets, |s| {
            s.writer.edit_comment(s.comment("a summary"), "rewritten")
        })
        .drops("a summary")
        .unpolled(),
        row("a review comment hidden", Resets, |s| {
            s.writer.hide(s.comment("an open point"))
        })
        .drops("an open point")
        .silent(),
    ])
    .await;
}

#[tokio::test]
async fn a_new_brief_resets_a_pull_request() {
    on_pull(&[
        row("the Issue's description edited", Resets, |s| {
            s.writer.edit_description(s.issue, "It squeaks.")
        })
        .shows("It squeaks.")
        .drops("It wobbles."),
        row("a link added", Resets, |s| s.writer.link(s.pull, s.spare))
            .shows("A spare")
            .silent(),
        row("a link removed", Resets, |s| s.writer.unlink(s.pull, s.issue))
            .drops("A widget wobbles")
            .silent(),
    ])
    .await;
}

#[tokio::test]
async fn text_taken_back_on_its_issue_resets_a_pull_request() {
    on_pull(&[
        row("the Issue's title edited", Resets, |s| {
            s.writer.rename(s.issue, "A gadget squeaks")
        })
        .drops("A widget wobbles"),
        row("the Issue's comment edited", Resets, |s| {
            s.writer.edit_comment(s.comment("to be edited"), "new")
        })
        .drops("to be edited"),
        row("the Issue's comment deleted", Resets, |s| {
            s.writer.delete_comment(s.comment("to be deleted"))
        })
        .drops("to be deleted"),
        row("the Issue's comment hidden", Resets, |s| {
            s.writer.hide(s.comment("to be hidden"))
        })
        .drops("to be hidden")
        .silent(),
    ])
    .await;
}

#[tokio::test]
async fn lesser_changes_to_an_issue_let_the_turn_finish_and_replace_its_session() {
    on_issue(&[
        row("a label removed", ResetsNextTurn, |s| {
            s.writer.unlabel(s.issue, "bug")
        })
        .drops("`bug`"),
        row("the milestone replaced", ResetsNextTurn, |s| {
            s.writer.set_milestone(s.issue, Some("v2"))
        })
        .shows("`v2`")
        .drops("`v1`"),
        row("a Project field replaced", ResetsNextTurn, |s| {
            s.writer
                .set_project_field(s.issue, "Roadmap", "Status", Some("Done"));
        })
        .drops("Status: Todo")
        .unpolled(),
        row("a task box ticked", ResetsNextTurn, |s| {
            s.writer.edit_comment(s.comment("- [ ] oil"), "- [x] oil")
        })
        .shows("- [x] oil"),
        row("an outsider edits admitted text", ResetsNextTurn, |s| {
            s.outsider.edit_comment(s.comment("a report"), "a new story");
        })
        .drops("a report"),
        row("an outsider deletes admitted text", ResetsNextTurn, |s| {
            s.outsider.delete_comment(s.comment("me too"))
        })
        .drops("me too"),
        row("an allowed bot edits", ResetsNextTurn, |s| {
            s.allowed_bot.edit_comment(s.comment("no lints"), "one lint")
        })
        .shows("one lint")
        .drops("no lints"),
        row("another bot edits admitted text", ResetsNextTurn, |s| {
            s.other_bot
                .edit_comment(s.comment("coverage 80%"), "coverage 81%");
        })
        .drops("coverage 80%"),
    ])
    .await;
}

#[tokio::test]
async fn lesser_changes_to_a_pull_request_let_the_turn_finish_and_replace_its_session() {
    on_pull(&[
        row("a thread resolved", ResetsNextTurn, |s| {
            s.writer.resolve(s.comment("an open point"))
        })
        .drops("an open point")
        .unpolled(),
        row("made a draft", ResetsNextTurn, |s| {
            s.writer.convert_to_draft(s.pull)
        })
        .shows("Draft: yes"),
        row("the Issue closed", ResetsNextTurn, |s| s.writer.close(s.issue)),
    ])
    .await;
}

#[tokio::test]
async fn an_agents_own_doings_enter_context_and_disturb_nothing() {
    on_pull(&[
        agent("a comment", "braid gh pr comment --body 'On it, @braid'").shows("· PR agent"),
        agent("the description", "braid gh pr edit --body 'Oils it.'").shows("Oils it."),
        agent("a label", "braid gh pr edit --add-label enhancement").shows("`enhancement`"),
        agent("a push", "git commit --allow-empty -m More && git push"),
        row("a comment by the profile's actor", Echoes, |s| {
            _ = s.actor.comment(s.pull, "@braid by hand")
        })
        .shows("by hand"),
    ])
    .await;
}

#[tokio::test]
async fn what_no_session_holds_or_needs_changes_nothing() {
    on_issue(&[
        row("hidden text", Nothing(&["noop"]), |s| {
            s.writer.edit_description(s.issue, "It wobbles.\n<!-- psst -->")
        })
        .drops("psst"),
        row("line ends", Nothing(&[]), |s| {
            s.maintainer
                .edit_comment(s.comment("two\nlines"), "two\r\nlines\r\n")
        }),
        row("a reaction", Nothing(&[]), |s| {
            s.writer.react(s.comment("to be edited"), "heart")
        }),
        row("an outsider's comment", Nothing(&["noop"]), |s| {
            _ = s.outsider.comment(s.issue, "Hurry up")
        }),
        row("an outsider's mention", Nothing(&["noop"]), |s| {
            _ = s.outsider.comment(s.issue, "@braid hurry")
        }),
        row("another bot's mention", Nothing(&["noop"]), |s| {
            _ = s.other_bot.comment(s.issue, "@braid beep")
        }),
        row("an edit of what is hidden", Nothing(&["invalidate"]), |s| {
            s.writer
                .edit_comment(s.comment("out of sight"), "still out of sight");
        })
        .drops("out of sight"),
    ])
    .await;
}
