//! Repositories that come and go, and settings that change, while Braid serves.

use braid::config::RepositoryEntry;
use braid::demo::agents::Agent;
use braid::demo::standin::StandIn;
use braid::status::RepositoryState;

use super::{GADGETS, mention_in, two_repositories};
use crate::world::{Mode, World, eventually, in_both_modes, patiently, seconds};

async fn problem_of(world: &World, name: &str) -> String {
    eventually("the repository's problem", async || {
        let lines = world.summary().await.repositories;
        lines.into_iter().find(|line| line.name == name)?.problem
    })
    .await
}

#[tokio::test]
async fn a_reload_adds_a_repository_and_changes_a_setting_without_cutting_a_turn() {
    let mut world = World::start(Mode::App).await;
    let (issue, running) = world.mention_new_issue("It wobbles.").await;
    let gadgets = world.add_repository(GADGETS);
    world.config.github.handle = "robot".into();
    world.config.server.health.set_port(1);
    let said = world.reload().await;
    assert!(said.contains("github.handle"), "{said}");
    world.until_serving(2).await;
    gadgets.by("maintainer").open_issue("Hum", "@robot why?");
    world.next_turn().await.reply("The coil.").await;
    running.reply("The axle.").await;
    assert_eq!(world.replies(issue), ["The axle."]);
}

#[tokio::test]
async fn a_session_does_not_outlive_a_path_that_it_was_allowed_to_write() {
    let mut world = World::start(Mode::App).await;
    let file = world.operator.write("registry/index", "");
    world.config.profiles[0].writable = vec![file.parent().unwrap().to_owned()];
    world.reload().await;
    let (issue, mut turn) = world.mention_new_issue("It wobbles.").await;
    turn.ok("echo only-in-the-first-session").await;
    turn.reply("The axle.").await;
    world.assert_quiet().await;

    world.config.profiles[0].writable.clear();
    world.reload().await;
    world.maintainer.comment(issue, "@braid and now?");
    assert!(
        !world
            .next_turn()
            .await
            .transcript()
            .contains("only-in-the-first-session")
    );
}

#[tokio::test]
async fn a_reload_names_what_needs_a_restart_and_a_bad_file_changes_nothing() {
    let mut world = World::start(Mode::App).await;
    world.config.server.health.set_port(1);
    world.write_config();
    let ran = world.operator.run("reload").await;
    assert!((ran.stdout + &ran.stderr).contains("server.health"));
    let text = world
        .config
        .to_toml()
        .unwrap()
        .replace("handle = \"braid\"", "handel = \"robot\"");
    world.operator.write("instance/braid.toml", text);
    world.operator.run("reload").await.failed(2, "handel");
    world.write_config();
    world.mention_new_issue("It wobbles.").await.1.end();
}

#[tokio::test]
async fn a_mistake_in_the_file_does_not_keep_the_operator_from_stopping_an_agent_or_braid() {
    for mistake in ["modle = 'large'", "model = \"unclosed"] {
        let mut world =
            World::start_with(Mode::App, |config| config.runtime.root.set_file_name("elsewhere")).await;
        let (issue, turn) = world.mention_new_issue("It wobbles.").await;
        let text = format!("\u{feff}{}\n{mistake}\n", world.config.to_toml().unwrap());
        world.operator.write("instance/braid.toml", text);

        let stopped = world.operator.run(&format!("stop {issue}")).await.succeeded();
        assert!(stopped.stderr.contains("braid.toml, line"), "{stopped:#?}");
        turn.interrupted().await;
        world.operator.run("shutdown").await.succeeded();
        assert!(world.exited().await.success());
        world.operator.run("pause").await.failed(2, "braid.toml, line");
    }
}

#[tokio::test]
async fn a_drain_lets_the_running_turn_end_and_leaves_the_next_for_the_next_start() {
    let mut world = World::start(Mode::App).await;
    let (issue, running) = world.mention_new_issue("It wobbles.").await;
    let mut drain = world.operator.command("shutdown --drain").spawn().unwrap();
    eventually("the drain", async || {
        world.log().contains("once the running turns").then_some(())
    })
    .await;
    world.maintainer.open_issue("Later", "@braid and this?");
    running.reply("The axle.").await;
    assert!(world.exited().await.success());
    assert!(patiently("the command", drain.wait()).await.unwrap().success());
    assert_eq!(world.replies(issue), ["The axle."]);
    assert!(world.model.try_next_turn().is_none());
    world.serve().await;
    assert!(world.next_turn().await.input().contains("and this?"));
}

#[tokio::test]
async fn a_whole_owner_follows_the_repositories_that_appear() {
    in_both_modes(async |mode| {
        let mut world = World::new(mode, Agent::Scripted, StandIn::start().await).await;
        world.config.github.repository.clear();
        world.config.github.reconcile_seconds = seconds(0.5);
        world.config.repositories = vec![RepositoryEntry::named("acme/*")];
        world.github.add_repository("rival/things");
        world.serve().await;
        let gadgets = world.github.add_repository(GADGETS);
        world.until_serving(2).await;
        mention_in(&world, &gadgets, "why?")
            .await
            .1
            .reply("The coil.")
            .await;
        gadgets.configure(|settings| settings.archived = true);
        world.until_serving(1).await;
        mention_in(&world, &world.github, "why?")
            .await
            .1
            .reply("The axle.")
            .await;
    })
    .await;
}

#[tokio::test]
async fn one_app_serves_two_installations() {
    let mut world = World::new(Mode::App, Agent::Scripted, StandIn::start().await).await;
    let things = world.add_repository("partner/things");
    world.serve().await;
    mention_in(&world, &things, "why?").await.1.reply("Theirs.").await;
    mention_in(&world, &world.github, "why?")
        .await
        .1
        .reply("Ours.")
        .await;
}

#[tokio::test]
async fn a_damaged_archived_or_uninstalled_repository_affects_no_other() {
    for (harm, words) in [
        ("damage", "database"),
        ("archive", "archived"),
        ("uninstall", "not installed"),
    ] {
        let (mut world, gadgets) = two_repositories(Mode::App, |_| {}).await;
        let (_, mut turn) = mention_in(&world, &gadgets, "begin").await;
        let draft = turn.ok("echo unfinished > draft && pwd").await;
        turn.end();
        world.stop().await;
        match harm {
            "archive" => gadgets.configure(|settings| settings.archived = true),
            "uninstall" => gadgets.deselect(),
            _ => {
                let folders = world
                    .config
                    .databases_dir()
                    .read_dir()
                    .unwrap()
                    .map(|it| it.unwrap().path());
                for folder in folders.filter(|it| !it.ends_with("instance")) {
                    std::fs::write(folder.join("braid.sqlite"), "not a database".repeat(500)).unwrap();
                    std::fs::remove_file(folder.join("braid.sqlite-wal")).ok();
                }
            }
        }
        world.serve().await;
        let problem = problem_of(&world, GADGETS).await;
        assert!(problem.contains(words), "{harm}: {problem}");
        mention_in(&world, &world.github, "why?")
            .await
            .1
            .reply("The axle.")
            .await;
        assert!(std::path::Path::new(draft.trim()).join("draft").exists());
    }
}

#[tokio::test]
async fn a_renamed_repository_keeps_its_items_under_either_name() {
    let (mut world, gadgets) = two_repositories(Mode::App, |_| {}).await;
    let (issue, mut turn) = mention_in(&world, &gadgets, "begin").await;
    turn.ok("echo unfinished > draft").await;
    turn.reply("Begun.").await;
    gadgets.by("admin").rename_repository("gizmos");
    world.assert_quiet().await;
    world.stop().await;
    world.config.repositories[0].name = "acme/gizmos".into();
    world.serve().await;
    gadgets.by("maintainer").comment(issue, "@braid go on");
    assert!(
        world
            .next_turn()
            .await
            .ok("cat draft")
            .await
            .contains("unfinished")
    );
}

#[tokio::test]
async fn repo_add_and_remove_edit_the_file_and_a_removed_repositorys_work_is_kept() {
    let world = World::start(Mode::App).await;
    let gadgets = world.github.add_repository(GADGETS);
    let file = world.config.folder.join("braid.toml");
    let before = format!("# Ours.\n{}", std::fs::read_to_string(&file).unwrap());
    std::fs::write(&file, &before).unwrap();
    let run = async |line: &str| world.operator.run(line).await.succeeded().stdout;

    let added = run("repo add acme/gadgets").await;
    assert_eq!(added, "Added acme/gadgets.\nBraid is serving it.\n");
    assert!(run("repo list").await.contains(GADGETS));
    let (issue, mut turn) = mention_in(&world, &gadgets, "begin").await;
    turn.ok("echo unfinished > draft").await;
    run("repo remove acme/gadgets").await;
    run("reload").await;
    assert_eq!(
        world.summary().await.repositories[1].state,
        RepositoryState::Leaving
    );
    turn.reply("Begun.").await;
    eventually("it to leave", async || {
        (world.summary().await.repositories.len() == 1).then_some(())
    })
    .await;
    assert_eq!(
        std::fs::read_to_string(&file).unwrap().trim_end(),
        before.trim_end()
    );

    gadgets.by("maintainer").comment(issue, "@braid go on");
    run("repo add acme/gadgets").await;
    run("reload").await;
    assert!(
        world
            .next_turn()
            .await
            .ok("cat draft")
            .await
            .contains("unfinished")
    );
    world
        .operator
        .run("repo add not-a-name")
        .await
        .failed(2, "OWNER/NAME");
    assert!(
        run("repo add acme/mistyped")
            .await
            .contains("cannot serve it yet")
    );
}

#[tokio::test]
async fn repo_add_adopts_another_instances_items_and_worktrees() {
    let world = World::start(Mode::Token).await;
    let gadgets = world.github.add_repository(GADGETS);
    let mut other = World::new(Mode::Token, Agent::Scripted, gadgets).await;
    other.serve().await;
    let (issue, mut turn) = other.mention_new_issue("It hums.").await;
    turn.ok("echo unfinished > draft").await;
    turn.reply("Begun.").await;
    other.assert_quiet().await;

    let add = format!(
        "repo add acme/gadgets --from {}",
        other.config.folder.join("braid.toml").display()
    );
    assert_ne!(world.operator.run(&add).await.code, 0, "it is still served there");
    other.stop().await;
    world.operator.run(&add).await.succeeded();
    world.operator.run("reload").await.succeeded();
    world.until_serving(2).await;
    world.assert_quiet().await;
    let log = world
        .operator
        .run(&format!("logs {GADGETS}#{issue}"))
        .await
        .succeeded();
    assert!(log.stdout.contains("echo unfinished"), "{log:#?}");
    assert!(!other.config.turn_logs_dir().exists());
    other.maintainer.comment(issue, "Go on, please.");
    let mut turn = world.next_turn().await;
    assert!(turn.ok("cat draft").await.contains("unfinished"));
    turn.reply("Done.").await;
    assert_eq!(other.replies(issue), ["Begun.", "Done."]);
}
