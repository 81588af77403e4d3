//! `tests/databases/` holds a database of each released format. None of them is ever made again or edited.

use std::path::Path;

use braid::demo::agents::Agent;
use braid::demo::standin::StandIn;
use braid::group::GroupState;

use super::{STATES, Showcase, UNSENT, issues, open_issues};
use crate::faults::database;
use crate::world::{Mode, World, eventually};

/// Stands for the instance's folder in a kept database.
const FOLDER: &str = "/instance";

/// For a new format, add its database with `BRAID_KEEP_DATABASE=$PWD/tests/databases/vN.sqlite cargo test this_version`.
#[tokio::test]
async fn a_database_of_this_version_opens_whole() {
    let mut showcase = Showcase::new().await;
    let world = &mut showcase.world;
    world.kill().await;
    relocate(world, world.config.folder.to_str().unwrap(), FOLDER);
    let file = std::env::var_os("BRAID_KEEP_DATABASE").map_or(world.operator.folder.join("kept"), Into::into);
    database(world)
        .execute(
            "UPDATE owner_leases SET owner = json_set(owner, '$.host', 'host')",
            [],
        )
        .unwrap();
    database(world).execute("VACUUM INTO ?", [file.to_str()]).unwrap();
    opens_whole(&file).await;
}

#[tokio::test]
async fn a_database_of_version_1_opens_whole() {
    opens_whole(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/databases/v1.sqlite")).await;
}

#[tokio::test]
async fn a_database_of_version_7_opens_whole() {
    opens_whole(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/databases/v7.sqlite")).await;
}

/// Every group is in the state it was left in, and then goes on: the unsent write goes out, and each answers a mention.
async fn opens_whole(file: &Path) {
    let mut world = World::new(Mode::App, Agent::Scripted, StandIn::start().await).await;
    world.write_config();
    world
        .operator
        .write(world.config.database_file(), std::fs::read(file).unwrap());
    relocate(&world, FOLDER, world.config.folder.to_str().unwrap());
    world.operator.run("migrate apply").await.succeeded();
    for (issue, state) in issues().zip(STATES) {
        let report = world.operator.json(&format!("status {issue}")).await;
        assert_eq!(report["state"], state.to_string(), "{report:#}");
        assert!(!report["events"].as_array().unwrap().is_empty(), "{report:#}");
    }
    let report = world.operator.json("status").await;
    assert_eq!(
        report["groups"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|group| group["kind"] == "pr")
            .count(),
        1
    );

    let all = open_issues(&world);
    let pull = world
        .maintainer
        .silently()
        .open_pr("braid/issue-2", "A widget wobbles", "");
    // A new stand-in would give out again the comment ids that the database remembers.
    for _ in 0..100 {
        world
            .maintainer
            .delete_comment(world.maintainer.comment(pull, "Spent."));
    }
    world.serve().await;
    let agent = async {
        loop {
            let mut turn = world.next_turn().await;
            if turn.input().contains("still there?") {
                turn.try_run("braid gh comment create -b Yes.").await;
            }
            turn.end();
        }
    };
    let people = async {
        for (issue, state) in all.into_iter().zip(STATES) {
            world.maintainer.comment(issue, "@braid still there?");
            world
                .until_github("an answer", |github| {
                    github
                        .item(issue)?
                        .comments
                        .iter()
                        .any(|comment| comment.body.ends_with("Yes."))
                        .then_some(())
                })
                .await;
            let unsent = || {
                world
                    .replies(issue)
                    .iter()
                    .filter(|reply| *reply == UNSENT)
                    .count()
            };
            eventually("the unsent write", async || {
                (unsent() == usize::from(state == GroupState::Idle)).then_some(())
            })
            .await;
        }
    };
    tokio::select! {
        () = people => {}
        () = agent => {}
    }
}

fn relocate(world: &World, from: &str, to: &str) {
    let sql = "UPDATE worktrees SET source = replace(source, ?1, ?2), path = replace(path, ?1, ?2)";
    assert!(database(world).execute(sql, [from, to]).unwrap() > 0);
}
