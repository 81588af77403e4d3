//! Repositories and git settings that are not plain: large files, submodules and a `.netrc`.

use braid::demo::agents::Agent;
use braid::demo::standin::{APP_BOT, StandIn};
use ring::digest::{SHA256, digest};

use super::{commit, handed_over};
use crate::world::{Mode, Turn, World};

/// The command, holding `words`, that the agent's instructions give.
fn taught(turn: &Turn, words: &str) -> String {
    let instructions = turn.instructions();
    instructions
        .split('`')
        .find(|part| part.starts_with("git ") && part.contains(words))
        .unwrap()
        .to_owned()
}

#[tokio::test]
#[ignore = "needs Codex and Git LFS"]
async fn real_codex_downloads_and_pushes_large_files_that_braid_leaves_alone() {
    let mut world = World::new(Mode::App, Agent::Codex, StandIn::start().await).await;
    for home in [world.operator.folder.clone(), world.operator.folder.join("agent")] {
        let mut install = world.operator.command_of("git", "lfs install --skip-repo");
        assert!(install.env("HOME", home).output().await.unwrap().status.success());
    }
    assert!(
        world
            .operator
            .command_of("git", "init -q --bare store")
            .status()
            .await
            .unwrap()
            .success()
    );
    let store = world.operator.folder.join("store");
    world.config.profiles[0].writable = vec![store.clone()];
    let oid = |content: &str| hex::encode(digest(&SHA256, content.as_bytes()));
    let stored = |oid: String| store.join(format!("lfs/objects/{}/{}/{oid}", &oid[..2], &oid[2..4]));
    let files = [
        (
            ".lfsconfig",
            &*format!("[lfs]\nurl = file://{}\n", store.display()),
        ),
        (".gitattributes", "*.bin filter=lfs -text\n"),
        (
            "old.bin",
            &format!(
                "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 3\n",
                oid("old")
            ),
        ),
    ];
    world.maintainer.push("main", "Add a large file", &files);
    world.serve().await;

    let (_, mut turn) = handed_over(&world, "axle").await;
    // The content was not there for Braid's checkout, as on a server that wants a credential.
    world.operator.write(stored(oid("old")), "old");
    turn.ok(&format!("{} && grep -qx old old.bin", taught(&turn, "lfs")))
        .await;
    turn.ok(&format!("{} && git push", commit("new.bin"))).await;
    assert_eq!(std::fs::read_to_string(stored(oid("work\n"))).unwrap(), "work\n");
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn real_codex_fills_a_submodule_as_it_is_taught() {
    let mut world = World::new(Mode::App, Agent::Codex, StandIn::start().await).await;
    let modules = format!(
        "[submodule \"vendor\"]\npath = vendor\nurl = {}\n",
        world.github.clone_url()
    );
    let main = world.maintainer.push(
        "main",
        "Name a submodule",
        &[(".gitmodules", &modules), ("inner", "text")],
    );
    world.serve().await;
    let (_, mut turn) = handed_over(&world, "axle").await;
    turn.ok(&format!(
        "git update-index --add --cacheinfo 160000,{main},vendor && mkdir vendor"
    ))
    .await;
    turn.ok(&format!("{} && test -f vendor/inner", taught(&turn, "submodule")))
        .await;
}

#[tokio::test]
#[ignore = "needs git 2.46"]
async fn a_push_goes_out_as_braid_though_the_operator_has_a_netrc() {
    let world = World::start(Mode::App).await;
    let (_, mut turn) = handed_over(&world, "axle").await;
    let netrc = format!(
        "machine 127.0.0.1 login maintainer password {}\n",
        world.github.token()
    );
    let home = world.operator.write("person/.netrc", netrc).with_file_name("");
    turn.ok(&format!(
        "{} && HOME='{}' git push",
        commit("fix.txt"),
        home.display()
    ))
    .await;
    let pushes = world
        .github
        .writes()
        .into_iter()
        .filter(|write| write.call == "push");
    assert_eq!(pushes.map(|write| write.by).collect::<Vec<_>>(), [APP_BOT]);
}
