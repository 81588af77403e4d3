//! Projects build in the strict sandbox with toolchains from the home, and no setting.

use std::os::unix::fs::symlink;

use super::*;

const RUST: [(&str, &str); 2] = [
    ("Cargo.toml", "[package]\nname = \"axle\"\nedition = \"2021\"\n"),
    ("src/lib.rs", "#[test]\nfn adds() { assert_eq!(1 + 1, 2); }\n"),
];
const NODE: [(&str, &str); 4] = [
    (
        "package.json",
        r#"{"scripts": {"test": "node check.cjs"}, "dependencies": {"wheel": "file:wheel"}}"#,
    ),
    ("wheel/package.json", r#"{"name": "wheel", "version": "1.0.0"}"#),
    ("wheel/index.js", "module.exports = 'turns';"),
    ("check.cjs", "console.log(require('wheel'), process.execPath);"),
];

#[tokio::test]
#[ignore = "needs bubblewrap, rustup and npm"]
async fn a_rust_and_a_node_project_build_and_test() {
    let mut world = strict_world(Mode::App, Agent::Scripted).await;
    let home = world.operator.folder.join("agent");
    let (cargo, node) = (
        home.join(".cargo/bin"),
        home.join(".nvm/versions/node/current/bin"),
    );
    world
        .operator
        .write(home.join(".cargo/credentials.toml"), "a-registry-token");
    world
        .operator
        .write(node.with_file_name("lib/node_modules/note"), "");
    for (folder, program) in [(&cargo, "rustup"), (&node, "node")] {
        std::fs::create_dir_all(folder).unwrap();
        std::fs::copy(which::which(program).unwrap(), folder.join(program)).unwrap();
    }
    for program in ["cargo", "rustc", "rustdoc"] {
        symlink("rustup", cargo.join(program)).unwrap();
    }
    let rustup = std::process::Command::new("rustup")
        .args(["show", "home"])
        .output()
        .unwrap();
    symlink(
        String::from_utf8(rustup.stdout).unwrap().trim(),
        home.join(".rustup"),
    )
    .unwrap();
    let npm = which::which("npm").unwrap().with_file_name("");
    let path = std::env::join_paths([cargo, node.clone(), npm, "/usr/bin".into()]).unwrap();
    provider(&mut world)
        .env
        .insert("PATH".into(), path.into_string().unwrap());
    world
        .maintainer
        .push("main", "Add two projects", &[&RUST[..], &NODE[..]].concat());
    world.serve().await;

    let (_, mut turn) = world.mention_new_issue("It wobbles.").await;
    assert!(turn.ok("cargo test --offline").await.contains("1 passed"));
    let tested = turn.ok("npm install --offline --no-audit && npm test").await;
    assert!(
        tested.contains(&format!("turns {}/node", node.display())),
        "{tested}"
    );
    assert_fails(&mut turn, "test -e ~/.cargo/credentials.toml").await;
    assert_fails(&mut turn, "touch ~/.cargo/bin/planted").await;
}
