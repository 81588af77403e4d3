//! Several agents on one piece of work: choosing one, reviews, plans and chores.

mod choice;
mod chores;
mod plans;
mod reviewer;
mod reviews;
mod rounds;
mod whole_plan;

use braid::config::{Config, Profile, Tag};
use braid::model::ids::ItemNumber;

use crate::pulls::commit;
use crate::world::{Turn, World};

const IMPLEMENTER: &str = "You are the agent for GitHub pull request";
const ISSUE_AGENT: &str = "You are the agent for GitHub Issue";
const REVIEWER: &str = "You are the reviewer of GitHub pull request";

/// Adds a profile whose model has its id for a name, so that a turn shows which profile serves it.
fn add_profile<'a>(config: &'a mut Config, id: &str, tags: &[Tag]) -> &'a mut Profile {
    config.profiles.push(Profile {
        id: id.into(),
        tags: tags.into(),
        model: Some(id.into()),
        ..config.profiles[0].clone()
    });
    config.profiles.last_mut().unwrap()
}

/// The next turn, which must be that of this agent of this item.
async fn turn_of(world: &World, agent: &str, item: ItemNumber) -> Turn {
    let turn = world.next_turn().await;
    let is_expected = turn.instructions().contains(&format!("{agent} #{item}."));
    assert!(
        is_expected,
        "expected {agent:?} #{item}, and got:\n{}",
        turn.transcript()
    );
    turn
}

fn number_in(url: &str) -> ItemNumber {
    ItemNumber(url.trim().rsplit('/').next().unwrap().parse().unwrap())
}

/// Has the Issue's agent open a pull request, and ends its turn.
async fn open_pull(mut turn: Turn) -> ItemNumber {
    let pull = number_in(&turn.ok("braid gh pr ensure").await);
    turn.reply(&format!("Opened #{pull}.")).await;
    pull
}

async fn push(turn: &mut Turn, file: &str) {
    turn.ok(&format!("{} && git push -q", commit(file))).await;
}

/// The command that asks for a change on the first line of `file`.
fn finding(file: &str, body: &str) -> String {
    let comments = serde_json::json!([{"path": file, "line": 1, "body": body}]);
    format!("echo '{comments}' | braid gh pr review --request-changes -b 'See {file}.' --comments -")
}

const NO_FINDINGS: &str = "braid gh pr review --comment -b 'I found nothing.'";
