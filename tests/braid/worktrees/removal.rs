//! Clean-up never drops work.

use braid::worktree::{Removal, Unsaved};

use super::site::{Site, agent};

#[tokio::test]
async fn unsaved_work_keeps_a_worktree_and_says_why() {
    let site = Site::new();
    let topic = site.push("topic", "a");
    let cases = [
        ("echo 2 > kept", Unsaved::Changes),
        ("touch new && git add new", Unsaved::Changes),
        (
            "git update-index --assume-unchanged kept && echo 2 > kept",
            Unsaved::Changes,
        ),
        (
            "git config status.showUntrackedFiles no && mkdir new && touch new/file",
            Unsaved::Untracked,
        ),
        ("echo 2 > kept && git stash -q", Unsaved::Stash),
        ("save mine", Unsaved::Commits),
        (
            "git switch -qc other && save mine && git switch -q topic",
            Unsaved::Commits,
        ),
        ("git switch -q --detach && save mine", Unsaved::Commits),
        ("git worktree add -q .braid/more", Unsaved::Nested),
        (
            "git init -q sub && (cd sub && save x) && git add sub && git commit -qm x && git push -q origin HEAD:sub",
            Unsaved::Nested,
        ),
    ];
    for (number, (work, reason)) in (1..).zip(cases) {
        let worktree = site.pull(number, topic.clone()).await;
        agent(&worktree, work);
        assert_eq!(
            site.source.remove(worktree.path()).await.unwrap(),
            Removal::Kept(reason),
            "{work}"
        );
        assert!(worktree.path().join("kept").exists());
    }
}

#[tokio::test]
async fn a_pushed_worktree_goes_without_a_trace_whatever_its_neighbour_holds() {
    let site = Site::new();
    site.person("git commit -q --allow-empty -m aside && git tag aside && git push -q origin aside HEAD:refs/heads/old");
    let topic = site.push("topic", "a");
    agent(
        &site.pull(2, topic.clone()).await,
        "save theirs && echo 2 > kept && git stash -q",
    );
    site.person("git push -q origin :old");
    let worktree = site.pull(1, topic).await;
    agent(
        &worktree,
        "save b && git push -q && git fetch -q --prune && touch local.env .braid/notes",
    );
    // Go leaves its module cache like this.
    agent(
        &worktree,
        "mkdir .braid/cache && touch .braid/cache/module && chmod 555 .braid/cache",
    );
    for _ in 0..2 {
        assert_eq!(
            site.source.remove(worktree.path()).await.unwrap(),
            Removal::Removed
        );
    }
    assert_eq!(site.run("worktrees", "ls -A"), "pr-2");
}

#[tokio::test]
async fn a_head_whose_branch_was_deleted_after_a_squash_merge_counts_as_pushed() {
    let site = Site::new();
    for (number, seen_by_braid) in [(1, true), (2, false)] {
        let worktree = site.pull(number, site.push("topic", "a")).await;
        agent(&worktree, "save b && git push -q");
        if seen_by_braid {
            site.pull(number, site.branch("topic")).await;
        } else {
            site.run(
                "remote.git",
                &format!("git update-ref refs/pull/{number}/head topic"),
            );
        }
        site.push("main", &format!("squashed{number}"));
        site.person("git push -q origin :topic");
        agent(&worktree, "git fetch -q --prune");
        assert_eq!(
            site.source.remove(worktree.path()).await.unwrap(),
            Removal::Removed
        );
    }
}
