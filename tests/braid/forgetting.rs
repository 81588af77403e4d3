//! What people take back, the agent forgets.

mod disk;
mod echoes;
mod fence;
mod fresh_start;
mod real_programs;

use std::path::{Path, PathBuf};

use braid::group::GroupState;
use braid::model::ids::{CommentId, ItemNumber};

use crate::memory::summon;
use crate::world::{Mode, World, eventually};

const KEY: &str = "sk-ZEBRA-123";
const WITHHELD: &str = "[withheld by Braid";
const MARK: &str = "may rest on text that was taken back";

/// An Issue and its pull request, both idle, whose agents have repeated a comment's key wherever they could.
struct Spread {
    issue: ItemNumber,
    pull: ItemNumber,
    comment: CommentId,
    reply: CommentId,
    pull_reply: CommentId,
}

impl Spread {
    async fn over(world: &World) -> Self {
        let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
        let comment = world
            .maintainer
            .comment(issue, &format!("use key {KEY}, and raise ValueError for GLOBEX"));
        let mut turn = summon(world, issue).await;
        let reply = turn
            .comment(&format!(
                "Understood.\n\n- The key is `{KEY}`.\n- One customer gets an error."
            ))
            .await;
        turn.ok(&format!(
            "braid gh issue edit --body 'It wobbles.\n\nUse {KEY}.\nReject that customer.'"
        ))
        .await;
        turn.ok(&format!(
            "printf 'axle is loose\\nkey: {KEY}\\n' > .braid/notes && braid gh pr ensure"
        ))
        .await;
        turn.end();

        let pull = world.github.pulls()[0].number;
        let mut turn = world.next_turn().await;
        turn.ok(&format!(
            "mkdir .braid/plan && echo 'export KEY={KEY}' > .braid/plan/env"
        ))
        .await;
        let pull_reply = turn.reply(&format!("Working on it.\nWith {KEY}.")).await;
        world.assert_quiet().await;
        Self {
            issue,
            pull,
            comment,
            reply,
            pull_reply,
        }
    }
}

/// Waits until no file of the instance, the home or the agent program has `text`.
pub async fn until_nowhere_on_disk(world: &World, text: &str) {
    let mut last_seen = Vec::new();
    eventually(&format!("{text} to leave the disk"), async || {
        let holders = files_with(&world.operator.folder, text);
        if holders != last_seen {
            println!("{text} is in {holders:#?}");
            last_seen = holders;
        }
        last_seen.is_empty().then_some(())
    })
    .await;
}

/// A file that goes while it is being looked at has nothing.
pub fn files_with(folder: &Path, text: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(kind) = entry.file_type() else { continue };
        let has_text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).contains(text);
        if kind.is_dir() {
            found.extend(files_with(&entry.path(), text));
        } else if kind.is_file() && std::fs::read(entry.path()).is_ok_and(has_text) {
            found.push(entry.path());
        }
    }
    found
}

#[tokio::test]
async fn a_comment_deleted_mid_turn_is_gone_from_the_continuation() {
    let world = World::start(Mode::App).await;
    let issue = world.idle_issue("It wobbles.").await;
    let secret = world.maintainer.comment(issue, "Use the password swordfish.");
    let turn = world.next_turn().await;
    assert!(turn.input().contains("swordfish") && !turn.input().contains("It wobbles."));

    world.maintainer.comment(issue, "And tighten the axle.");
    world.maintainer.delete_comment(secret);
    turn.interrupted().await;

    let turn = world.next_turn().await;
    assert!(!turn.transcript().contains("swordfish") && turn.input().contains("It wobbles."));
    assert!(turn.input().contains(&format!("{secret} by maintainer")) && turn.input().contains("(deleted)"));
    turn.end();
    world.assert_quiet().await;
    assert_eq!(world.notices(issue), [""; 0]);
}

#[tokio::test]
async fn a_turn_lost_to_a_crash_runs_again_in_the_same_worktree_and_publishes_once() {
    let mut world = World::start(Mode::Token).await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.ok("echo notes > .braid/notes").await;
    turn.comment("The axle is loose.").await;
    world.kill().await;

    world.serve().await;
    let turn = world.next_turn().await;
    assert!(turn.input().contains("unknown outcome") && turn.input().contains("Already published"));
    world.until_notice(issue, "outcome is unknown").await;
    turn.reply("The axle is loose.").await;
    world.until_state(issue, GroupState::Idle).await;
    assert_eq!(world.replies(issue), ["The axle is loose."]);
    assert!(world.worktree(issue).await.join(".braid/notes").exists());
}
