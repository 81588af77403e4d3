//! People choose the profile, by a label or by name, and a usage limit hands an item to the fallback.

use std::time::Duration;

use braid::config::{Config, Tag};
use braid::demo::model::ModelFailure;
use braid::model::ids::ItemNumber;
use braid::model::time::Time;

use super::{IMPLEMENTER, add_profile, open_pull, turn_of};
use crate::pulls::gh;
use crate::world::{Mode, Turn, World, in_both_modes};

fn with_choices(config: &mut Config) {
    config.profiles[0].model = Some("usual".into());
    add_profile(config, "strong", &[Tag::Issue, Tag::Pr]).labels = vec!["bug".into()];
    add_profile(config, "quick", &[]);
}

async fn ask(world: &World, item: ItemNumber) -> Turn {
    world.maintainer.comment(item, "@braid and now?");
    world.next_turn().await
}

#[tokio::test]
async fn a_label_or_a_name_chooses_the_next_turns_profile_in_the_same_worktree() {
    in_both_modes(async |mode| {
        let world = World::start_with(mode, with_choices).await;
        let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
        assert_eq!(turn.model(), "usual");
        let folder = turn.ok("echo axle > .braid/note; pwd").await;
        turn.reply("First.").await;
        world.assert_quiet().await;

        world.maintainer.label(issue, "bug");
        let mut turn = ask(&world, issue).await;
        assert_eq!(turn.model(), "strong");
        assert_eq!(turn.ok("cat .braid/note; pwd").await, format!("axle\n{folder}"));
        turn.reply("Second.").await;
        world.assert_quiet().await;

        world.github.advance_clock(Duration::from_secs(2));
        let order = world.maintainer.comment(issue, "@braid use quick");
        world.assert_quiet().await;
        assert_eq!(world.reactions(order), ["+1"]);
        let turn = ask(&world, issue).await;
        assert_eq!(turn.model(), "quick");

        let pull = open_pull(turn).await;
        assert_eq!(turn_of(&world, IMPLEMENTER, pull).await.model(), "quick");
    })
    .await;
}

#[tokio::test]
async fn a_pull_requests_own_choice_outranks_its_issues() {
    let world = World::start_with(Mode::App, with_choices).await;
    let issue = world.idle_issue("It wobbles.").await;
    world.maintainer.label(issue, "bug");
    let pull = open_pull(ask(&world, issue).await).await;
    let turn = turn_of(&world, IMPLEMENTER, pull).await;
    assert_eq!(turn.model(), "strong");
    turn.reply("On it.").await;
    world.assert_quiet().await;

    world.maintainer.comment(pull, "@braid use quick");
    world.assert_quiet().await;
    // A comment on the Issue wakes both agents. While this turn runs, only the Issue's can start another.
    let pulls_turn = ask(&world, pull).await;
    assert_eq!(pulls_turn.model(), "quick");
    assert_eq!(ask(&world, issue).await.model(), "strong");
}

#[tokio::test]
async fn a_label_chooses_only_once_a_maintainer_stands_behind_it() {
    in_both_modes(async |mode| {
        let world = World::start_with(mode, with_choices).await;
        let issue = world.idle_issue("It wobbles.").await;
        let writer = world.github.by("writer");
        world.github.advance_clock(Duration::from_secs(2));
        writer.label(issue, "bug");
        writer.comment(issue, "It is worse today.");
        let turn = world.next_turn().await;
        assert_eq!(turn.model(), "usual");
        turn.end();

        writer.comment(issue, "@braid use quick");
        world.settle().await;
        while let Some(turn) = world.model.try_next_turn() {
            assert_eq!(turn.model(), "usual");
            turn.finish("Done.");
        }
        world.maintainer.comment(issue, "@braid and now?");
        let mut turn = world.next_turn().await;
        while turn.model() == "usual" {
            assert!(!turn.input().contains("(a request for you)"), "{}", turn.input());
            turn.end();
            turn = world.next_turn().await;
        }
        assert_eq!(turn.model(), "strong");
    })
    .await;
}

#[tokio::test]
async fn an_agents_own_label_or_comment_chooses_nothing() {
    in_both_modes(async |mode| {
        let world = World::start_with(mode, with_choices).await;
        let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
        turn.ok("braid gh issue edit --add-label bug").await;
        turn.reply("@braid use quick").await;
        world.assert_quiet().await;
        world.github.advance_clock(Duration::from_secs(2));
        assert_eq!(ask(&world, issue).await.model(), "usual");
    })
    .await;
}

#[tokio::test]
async fn words_that_name_no_profile_are_an_ordinary_mention() {
    let world = World::start_with(Mode::App, with_choices).await;
    let issue = world.maintainer.open_issue("Store the orders", "");
    world.maintainer.comment(issue, "@braid use Postgres");
    let turn = world.next_turn().await;
    assert_eq!(turn.model(), "usual");
    assert!(turn.input().contains("(a request for you)"));
    turn.reply("I will.").await;
    world.assert_quiet().await;
    assert!(gh(&world, "issue view 1").await.contains("use Postgres"));
}

#[tokio::test]
async fn a_usage_limit_hands_the_item_to_the_fallback_and_says_so() {
    let world = World::start_with(Mode::App, |config| {
        config
            .providers
            .insert("other".into(), config.providers["agent"].clone());
        add_profile(config, "spare", &[]).provider = "other".into();
        config.profiles[0].fallback = Some("spare".into());
    })
    .await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.ok("echo axle > .braid/note").await;
    let resets_at = Time::now() + Duration::from_secs(3600);
    turn.0.fail(ModelFailure::UsageLimit { resets_at });

    let mut turn = world.next_turn().await;
    assert_eq!(turn.model(), "spare");
    assert_eq!(turn.ok("cat .braid/note").await, "axle");
    turn.reply("I have taken over.").await;
    world.until_notice(issue, "so `spare` took over").await;
    assert_eq!(world.replies(issue), ["I have taken over."]);
}
