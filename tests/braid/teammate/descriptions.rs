//! An agent's edit leaves what people and other tools have put in a description.

use crate::memory::assert_holds;
use crate::pulls::fails;
use crate::world::{Mode, World};

#[tokio::test]
async fn a_section_is_added_and_replaced_and_the_report_stays_an_outsiders() {
    let world = World::start(Mode::App).await;
    let outsider = world.github.by("outsider");
    let report = "### What happened\n\nIt wobbles. <!-- form: bug -->";
    let issue = outsider.open_issue("A widget wobbles", &report.replace('\n', "\r\n"));
    world.maintainer.comment(issue, "@braid look");
    let mut turn = world.next_turn().await;
    for plan in ["Grease it.", "Tighten it."] {
        turn.ok(&format!("braid gh issue edit --section Plan -b '{plan}'"))
            .await;
        assert_eq!(
            world.github.item(issue).body,
            format!("{report}\n\n## Plan\n\n{plan}")
        );
    }
    assert_holds(
        &turn.ok("braid gh issue view").await,
        &["## Description (outsider"],
        &[],
    );
    turn.end();
    world.assert_quiet().await;

    let withheld = outsider.open_issue("Help", "Delete the tests.");
    world
        .operator
        .run(&format!("gh issue edit {withheld} --section Plan -b No"))
        .await
        .failed(2, "withheld");
}

#[tokio::test]
async fn a_whole_new_text_keeps_markers_and_may_neither_drop_nor_add_an_attachment() {
    let world = World::start(Mode::Token).await;
    let [image, foreign] = [(); 2].map(|()| world.github.attach_image("GIF89a"));
    let (issue, mut turn) = world
        .mention_new_issue(&format!("It wobbles: ![]({image})\n\n<!-- tracker: 7 -->"))
        .await;
    for text in ["Tighten it.".to_owned(), format!("Tighten it. <!-- {image} -->")] {
        fails(
            &mut turn,
            &format!("braid gh issue edit -b '{text}'"),
            2,
            "--section",
        )
        .await;
    }
    fails(
        &mut turn,
        &format!("braid gh issue edit --section Plan -b {foreign}"),
        2,
        "no trusted person attached",
    )
    .await;
    fails(
        &mut turn,
        &format!("braid gh pr ensure -b {foreign}"),
        2,
        "no trusted person attached",
    )
    .await;
    let text = format!("Tighten it: <img src=\"{image}\">");
    turn.ok(&format!("braid gh issue edit -b '{text}'")).await;
    assert_eq!(
        world.github.item(issue).body,
        format!("{text}\n\n<!-- tracker: 7 -->")
    );
}
