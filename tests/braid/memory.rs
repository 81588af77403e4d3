//! Working memory: the agent knows what the item says now, and nothing that was taken back.

mod cases;
mod context;
mod histories;
mod lifecycle;
mod notices;
mod real;
mod sessions;
mod table;
mod trust;

use std::time::Duration;

use braid::group::GroupState;
use braid::model::ids::ItemNumber;

use crate::world::{Turn, World, eventually};

/// How a new session's first input opens.
const WHOLE: &str = "Context, as GitHub has it now:";

/// What `braid context` prints.
pub async fn context(world: &World, item: ItemNumber) -> String {
    world
        .operator
        .run(&format!("context {item}"))
        .await
        .succeeded()
        .stdout
}

/// Mentions Braid, and returns the turn that follows.
pub async fn summon(world: &World, item: ItemNumber) -> Turn {
    world.maintainer.comment(item, "@braid go on");
    world.next_turn().await
}

/// Ends a turn, and fails if another follows.
pub async fn finish(world: &World, turn: Turn) {
    turn.end();
    world.assert_quiet().await;
}

/// The turn that all that has happened leads to, if it leads to one.
pub async fn turn_if_any(world: &World) -> Option<Turn> {
    world.settle().await;
    eventually("a turn, or rest", async || {
        if let Some(turn) = world.model.try_next_turn() {
            return Some(Some(Turn(turn)));
        }
        use GroupState::{Debouncing, Materializing, ResetPending, Running};
        let mut states = world.status().await.groups.into_iter().map(|group| group.state);
        (!states.any(|state| matches!(state, Running | ResetPending | Materializing | Debouncing)))
            .then_some(None)
    })
    .await
}

/// GitHub dates to the second, and admission goes by its dates.
pub fn a_moment_passes(world: &World) {
    world.github.advance_clock(Duration::from_secs(2));
}

#[track_caller]
pub fn assert_holds(text: &str, present: &[&str], absent: &[&str]) {
    for words in present {
        assert!(text.contains(words), "{words:?} is missing from:\n{text}");
    }
    for words in absent {
        assert!(!text.contains(words), "{words:?} should not be in:\n{text}");
    }
}
