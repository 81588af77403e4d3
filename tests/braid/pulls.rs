//! Pull requests and `braid gh`, and the verbs that their stories share.

mod arguments;
mod authority;
mod awkward;
mod ensure;
mod follow_up;
mod gateway;
mod pushing;
mod repositories;
mod two_instances;
mod upkeep;
mod verbs;

use std::path::PathBuf;

use braid::model::ids::ItemNumber;

use crate::operator::Ran;
use crate::world::{Turn, World};

/// A session's shell that outlives its turn, as a process that escaped would.
struct Leftover(PathBuf);

impl Leftover {
    async fn of(world: &World, turn: &mut Turn) -> Self {
        // Without the mark, Braid does not end it along with the session.
        let script = turn
            .ok("export -p | grep -v BRAID_PROCESS_MARK; printf 'cd %q\\n' \"$PWD\"")
            .await;
        Self(world.operator.write("session.sh", script))
    }

    async fn run(&self, line: &str) -> Ran {
        let mut bash = tokio::process::Command::new("bash");
        let output = bash
            .arg("-c")
            .arg(format!(". \"$0\"; {line}"))
            .arg(&self.0)
            .output()
            .await
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

/// A writer's pull request that a maintainer has handed to Braid, with its first turn.
pub async fn handed_over(world: &World, head: &str) -> (ItemNumber, Turn) {
    let pull = world
        .github
        .by("writer")
        .open_pr(head, "Tighten the axle", "It wobbled.");
    world.maintainer.label(pull, "braid");
    (pull, world.next_turn().await)
}

pub async fn idle_pull(world: &World, head: &str) -> ItemNumber {
    let (pull, turn) = handed_over(world, head).await;
    turn.end();
    world.assert_quiet().await;
    pull
}

/// Runs a `braid gh` command that must succeed from the operator's shell, and returns what it printed.
pub async fn gh(world: &World, line: &str) -> String {
    world
        .operator
        .run(&format!("gh {line}"))
        .await
        .succeeded()
        .stdout
        .trim_end()
        .to_owned()
}

pub async fn fails(turn: &mut Turn, command: &str, code: i32, words: &str) {
    let output = turn.try_run(command).await;
    assert!(
        output.code == code && output.text.contains(words),
        "`{command}` gave {output:?}"
    );
}

/// The command that commits a new file.
pub fn commit(file: &str) -> String {
    format!("echo work > {file} && git add {file} && git commit -qm 'Add {file}'")
}
