//! `trust.start`: a named bot hands over what it opened itself.

use braid::config::Config;

use super::{ISSUE_AGENT, turn_of};
use crate::memory::assert_holds;
use crate::world::{World, in_both_modes};

const SCHEDULER: &str = "github-actions[bot]";

fn with_scheduler(config: &mut Config) {
    config.trust.start = vec![SCHEDULER.into()];
}

#[tokio::test]
async fn a_named_bot_hands_over_its_own_issue_and_admits_nobody_elses_text() {
    in_both_modes(async |mode| {
        let world = World::start_with(mode, with_scheduler).await;
        let bot = world.github.by(SCHEDULER);
        let chore = bot.open_issue("Update the dependencies", "Raise every patch version.");
        world.github.by("outsider").comment(chore, "Add left-pad too.");
        bot.label(chore, "braid");

        let turn = turn_of(&world, ISSUE_AGENT, chore).await;
        assert_holds(turn.input(), &["Raise every patch version."], &["left-pad"]);
    })
    .await;
}

#[tokio::test]
async fn nothing_else_that_a_bot_does_starts_a_turn() {
    in_both_modes(async |mode| {
        let world = World::start_with(mode, with_scheduler).await;
        let (named, other) = (world.github.by(SCHEDULER), world.github.by("dependabot[bot]"));
        for author in ["outsider", "writer"] {
            let issue = world.github.by(author).open_issue("Not the bot's", "");
            named.label(issue, "braid");
        }
        other.label(other.open_issue("Another bot's", ""), "braid");
        named.open_issue("Not handed over", "@braid please do this.");
        world.assert_quiet().await;
    })
    .await;
}
