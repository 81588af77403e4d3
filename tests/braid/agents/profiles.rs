//! Profiles choose the program, the model and the instructions.

use braid::config::{Profile, Tag};
use braid::demo::agents::Agent;
use braid::group::TurnState::Completed;

use super::*;
use crate::operator::BRAID;

for_every_agent!(issues_and_pull_requests_have_their_own_profiles_and_fail_apart);

/// The scripted agent serves Issues, and `agent` serves pull requests.
async fn issues_and_pull_requests_have_their_own_profiles_and_fail_apart(agent: Agent) {
    let mut world = world_for(agent).await;
    let home = world.operator.folder.join("talker");
    let talker = Agent::Scripted
        .scripted_provider(BRAID.as_ref(), world.model.url(), &home)
        .unwrap();
    world.config.providers.insert("talker".into(), talker);
    let model = if agent == Agent::Claude {
        "opus"
    } else {
        "scripted-other"
    };
    let profile = |id: &str, kind, provider: &str, model: &str, reasoning: &str| Profile {
        id: id.into(),
        tags: vec![kind],
        provider: provider.into(),
        model: Some(model.into()),
        reasoning: Some(reasoning.into()),
        instructions: Some(format!("You are the {id}.")),
        ..world.config.profiles[0].clone()
    };
    world.config.profiles = vec![
        profile("planner", Tag::Issue, "talker", "scripted-model", "high"),
        profile("builder", Tag::Pr, "agent", model, "low"),
    ];
    world.serve().await;

    let (issue, mut planning) = world.mention_new_issue("It wobbles.").await;
    let pull = world.maintainer.open_pr("mend", "Mend the axle", "It is loose.");
    let building = ask_again(&world, pull).await;
    assert_eq!(
        (planning.model(), planning.reasoning()),
        ("scripted-model", "high")
    );
    assert!(building.model().contains(model), "{}", building.model());
    assert_eq!(building.reasoning(), "low");
    for (turn, own, other) in [
        (&planning, "planner", "builder"),
        (&building, "builder", "planner"),
    ] {
        assert!(turn.instructions().contains(&format!("You are the {own}.")));
        assert!(!turn.instructions().contains(&format!("You are the {other}.")));
    }
    assert_eq!(planning.ok("echo $HOME").await, home.display().to_string());

    kill_the_program(&world);
    let rerun = world.next_turn().await;
    let limit = ModelFailure::UsageLimit {
        resets_at: from_now(3600),
    };
    fail_until(&world, pull, rerun, limit, GroupState::Paused).await;
    finish(&world, issue, planning, "Planned.").await;
    finish(&world, issue, ask_again(&world, issue).await, "Planned again.").await;
    assert_eq!(turn_states(&world, issue).await, [Completed, Completed]);
    assert!(
        world
            .github
            .comments(issue)
            .last()
            .unwrap()
            .body
            .contains("planner")
    );
}

#[tokio::test]
async fn a_context_too_large_for_one_prompt_still_arrives_whole() {
    let world = World::start_with(Mode::App, |config| config.profiles[0].context_bytes = 2 << 20).await;
    let issue = world.maintainer.silently().open_issue("Wobble", "It wobbles.");
    for n in 0..18 {
        world
            .maintainer
            .silently()
            .comment(issue, &format!("{} Part {n}.", "wobble ".repeat(9000)));
    }
    world.maintainer.comment(issue, "@braid why?");
    let turn = world.next_turn().await;
    assert!((0..18).all(|n| turn.input().contains(&format!("Part {n}."))));
}

#[tokio::test]
async fn a_changed_profile_replaces_its_own_sessions_at_their_next_turn() {
    let mut world = world_for(Agent::Scripted).await;
    let issues = Profile {
        id: "issues".into(),
        tags: vec![Tag::Issue],
        ..world.config.profiles[0].clone()
    };
    world.config.profiles.insert(0, issues);
    world.serve().await;
    let issue = world.idle_issue("The sky is green.").await;
    let pull = world.maintainer.open_pr("mend", "Mend the axle", "It is loose.");
    finish(&world, pull, ask_again(&world, pull).await, "Mended.").await;

    let changes: [fn(&mut World); 5] = [
        |world| world.config.profiles[0].instructions = Some("Be brief.".into()),
        |world| world.config.profiles[0].model = Some("scripted-other".into()),
        |world| world.config.profiles[0].reasoning = Some("low".into()),
        |world| world.config.profiles[0].sandbox = braid::config::Sandbox::None,
        |world| {
            let mut other = provider(world).clone();
            other.env.insert("FLAVOUR".into(), "other".into());
            world.config.providers.insert("other".into(), other);
            world.config.profiles[0].provider = "other".into();
        },
    ];
    for change in changes {
        change(&mut world);
        restart(&mut world).await;
        world.assert_quiet().await;
        let turn = ask_again(&world, issue).await;
        assert!(turn.input().contains("sky is green") && turn.instructions().contains("Be brief."));
        finish(&world, issue, turn, "Read anew.").await;
    }
    assert_eq!(kept_its_session(&world, issue).await, [false; 5]);
    finish(&world, pull, ask_again(&world, pull).await, "Still here.").await;
    assert_eq!(kept_its_session(&world, pull).await, [true]);
}

#[tokio::test]
async fn a_kind_of_item_with_no_profile_says_so_and_runs_once_it_has_one() {
    let mut world = World::start_with(Mode::App, |config| config.profiles[0].tags = vec![Tag::Issue]).await;
    let pull = world.maintainer.open_pr("mend", "Mend the axle", "@braid look");
    world.until_notice(pull, "No profile is tagged `pr`").await;

    world.config.profiles[0].tags.push(Tag::Pr);
    restart(&mut world).await;
    finish(&world, pull, world.next_turn().await, "Seen.").await;
}
