//! Awkward text, and awkward neighbours.

use braid::group::GroupState;

use super::{assert_holds, finish, summon};
use crate::world::{Mode, World, in_both_modes};

#[tokio::test]
async fn the_handle_is_a_mention_only_as_a_word_of_visible_prose() {
    let mentions = [
        "@Braid go",
        "(@braid) look",
        "**@braid**",
        "@braid你好",
        "@braid stop using unwrap",
    ];
    let others = [
        "@braidworks",
        "@braid-dev",
        "@braid/team",
        "me@braid.example",
        "`@braid`",
        "```\n@braid\n```",
        "    @braid",
        "> @braid go",
        "Hello <!-- @braid -->",
    ];
    in_both_modes(async |mode| {
        let world = World::start(mode).await;
        let issue = world.maintainer.open_issue("@braid in a title", "It wobbles.");
        others
            .iter()
            .for_each(|body| _ = world.maintainer.comment(issue, body));
        world.assert_quiet().await;
        assert_eq!(world.item(issue).await.group.state, GroupState::Dormant);
        assert!(world.github.writes().is_empty());
        for body in mentions {
            let id = world.maintainer.comment(issue, body);
            let turn = world.next_turn().await;
            assert_holds(
                turn.input(),
                &[&format!(
                    "mention in {id} on #1 by maintainer (a request for you)"
                )],
                &[],
            );
            turn.end();
            world.until_state(issue, GroupState::Idle).await;
        }
    })
    .await;
}

#[tokio::test]
async fn what_a_reader_cannot_see_never_reaches_the_model_and_the_rest_is_intact() {
    let tagged: String = "smuggled"
        .chars()
        .filter_map(|c| char::from_u32(0xE0000 + c as u32))
        .collect();
    let (family, persian) = ("👩\u{200D}👩\u{200D}👧", "می\u{200C}خواهم");
    let body = format!(
        "{family}{tagged} {persian}\n\n<details>\n<summary>Log</summary>\n<!-- folded -->\n</details>\n\n\
         <!-- noted --> after the note\n\n[unused]: https://example.com/defined\n\n`<!-- in code -->`"
    );
    let world = World::start(Mode::App).await;
    let issue = world
        .maintainer
        .open_issue(&format!("Title{tagged}\u{202E}"), &body);
    let turn = summon(&world, issue).await;
    let visible = [
        &format!("{family} {persian}"),
        "<summary>Log</summary>",
        "after the note",
        "`<!-- in code -->`",
    ];
    assert_holds(
        turn.transcript(),
        &visible,
        &[&tagged[..4], "\u{202E}", "folded", "noted", "defined"],
    );
}

#[tokio::test]
async fn bodies_that_break_the_parser_still_give_context_and_hold_up_no_other_group() {
    let world = World::start_with(Mode::App, |config| config.profiles[0].context_bytes = 1 << 20).await;
    let awkward = world.maintainer.open_issue("Typos", "1. <!-- note\n- b");
    let deep = format!("<!-- x -->{}", ">".repeat(65_536 - 10));
    let slow =
        ["[", "*a ", "> ", "- "].map(|unit| format!("<!-- x -->\n{}", unit.repeat(65_000 / unit.len())));
    slow.iter()
        .chain([&deep])
        .for_each(|body| _ = world.maintainer.comment(awkward, body));
    world.maintainer.comment(awkward, "@braid read all that");
    world.maintainer.open_issue("Plain", "@braid a plain request");

    let mut turns = [world.next_turn().await, world.next_turn().await];
    turns.sort_by_key(|turn| turn.input().len());
    assert_holds(turns[0].input(), &["a plain request"], &[]);
    assert!(turns[1].input().contains(&deep[10..]) && !turns[1].input().contains("<!--"));
    assert_holds(&world.log(), &[], &["panicked", "WARN", "ERROR"]);
}

#[tokio::test]
async fn a_bot_that_never_stops_editing_neither_starves_a_turn_nor_interrupts_it() {
    in_both_modes(async |mode| {
        let world = World::start_with(mode, |config| config.trust.allow = vec!["coverage[bot]".into()]).await;
        let bot = world.github.by("coverage[bot]");
        let issue = world.maintainer.open_issue("A widget wobbles", "It wobbles.");
        let report = bot.comment(issue, "Coverage is unknown.");
        // Every read is out of date by the time that it is answered.
        let noise = async {
            for n in 0.. {
                let read = world
                    .github
                    .hold_after(braid::demo::standin::On::graphql("Item").once());
                read.arrived().await;
                bot.edit_comment(report, &format!("Coverage is {n}%."));
                world.github.webhooks_settled().await;
            }
        };
        let work = async {
            let mut turn = summon(&world, issue).await;
            turn.comment("Half done.").await;
            turn.comment("Done.").await;
            turn
        };
        let turn = tokio::select! {
            turn = work => turn,
            () = noise => unreachable!(),
        };
        finish(&world, turn).await;
        assert_eq!(world.replies(issue), ["Half done.", "Done."]);
        assert_eq!(world.item(issue).await.group.turns, 1);
    })
    .await;
}
