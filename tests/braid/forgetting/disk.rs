//! Nothing that was taken back stays on disk.

use std::path::PathBuf;

use super::{KEY, WITHHELD, files_with, until_nowhere_on_disk};
use crate::memory::summon;
use crate::world::{Mode, World, eventually, seconds};

#[tokio::test]
async fn notes_are_cleaned_without_a_turn_however_they_were_saved() {
    // Old histories are swept at a multiple of this, which must not be what removes them.
    let world = World::start_with(Mode::App, |config| config.runtime.retry_seconds = seconds(60.0)).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    let comment = world.maintainer.comment(issue, &format!("use {KEY}"));
    let mut turn = summon(&world, issue).await;
    let notes = world.worktree(issue).await.join(".braid");
    let elsewhere = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&elsewhere, KEY).unwrap();
    std::os::unix::fs::symlink(&elsewhere, notes.join("link")).unwrap();
    let utf16: Vec<u8> = KEY.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, content) in [
        ("windows", format!("\u{FEFF}{KEY}\r\nkept\r\n").into_bytes()),
        ("latin-1", [b"caf\xE9\n", KEY.as_bytes()].concat()),
        ("utf-16", utf16),
        (&format!("{KEY}.txt"), Vec::new()),
    ] {
        std::fs::write(notes.join(name), content).unwrap();
    }
    turn.ok("chmod 400 .braid/windows").await;
    turn.reply("Noted.").await;
    world.assert_quiet().await;

    world.maintainer.delete_comment(comment);
    until_nowhere_on_disk(&world, KEY).await;
    world.assert_quiet().await;
    let read = |name| std::fs::read(notes.join(name)).unwrap();
    assert!(read("windows").starts_with(WITHHELD.as_bytes()) && read("windows").ends_with(b"]\r\nkept\r\n"));
    assert!(read("latin-1").starts_with(b"caf\xE9\n["));
    eventually("the other files to go", async || {
        (notes.read_dir().unwrap().count() == 3).then_some(())
    })
    .await;
    assert_eq!(read("link"), KEY.as_bytes());
}

#[tokio::test]
async fn status_tells_of_a_cleaning_that_fails_until_it_succeeds() {
    let world = World::start(Mode::App).await;
    let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
    let comment = world.maintainer.comment(issue, &format!("use {KEY}"));
    summon(&world, issue).await.reply("Noted.").await;
    world.assert_quiet().await;
    // Not even root can follow a link to itself.
    let worktree = world.worktree(issue).await;
    let aside = worktree.with_extension("aside");
    std::fs::rename(&worktree, &aside).unwrap();
    std::os::unix::fs::symlink(&worktree, &worktree).unwrap();

    world.maintainer.delete_comment(comment);
    let report = world
        .until_item(issue, "the failure", |report| report.detail.is_some())
        .await;
    assert!(report.detail.unwrap().contains("not out of its worktree yet"));
    std::fs::remove_file(&worktree).unwrap();
    std::fs::rename(&aside, &worktree).unwrap();
    world
        .until_item(issue, "the cleaning", |report| report.detail.is_none())
        .await;
}

#[tokio::test]
async fn a_settled_write_leaves_no_copy_in_the_database_or_its_log() {
    let world = World::start(Mode::App).await;
    let (_, mut turn) = world.mention_new_issue("It wobbles.").await;
    let mut rng = fastrand::Rng::with_seed(1);
    for number in 0..20 {
        // From part of a page to several pages.
        let repeats = 1 << rng.usize(..11);
        turn.comment(&format!("{number}{}", " canary".repeat(repeats)))
            .await;
        // The turn's own log has the command.
        let mut copies = files_with(&world.config.database_dir(), "canary");
        copies.retain(|file| !file.starts_with(world.config.turn_logs_dir()));
        assert_eq!(copies, Vec::<PathBuf>::new());
    }
}
