//! No answer is dropped, and no turn is wasted.

use braid::config::Wake;
use braid::demo::agents::Agent;
use braid::demo::standin::{StandIn, Verdict};

use crate::agents::for_every_agent;
use crate::memory::assert_holds;
use crate::pulls::{commit, handed_over, idle_pull};
use crate::world::{Mode, World};

for_every_agent!(a_silent_turn_is_reminded_once_in_its_session);

async fn a_silent_turn_is_reminded_once_in_its_session(agent: Agent) {
    let mut world = World::new(Mode::App, agent, StandIn::start().await).await;
    world.model.pass_on_reminders();
    world.serve().await;
    let (issue, turn) = world.mention_new_issue("It wobbles.").await;
    turn.0.finish("The axle is loose.");
    let reminded = world.next_turn().await;
    assert_holds(reminded.input(), &["published nothing"], &["It wobbles."]);
    assert_holds(reminded.transcript(), &["It wobbles.", "The axle is loose."], &[]);
    reminded.reply("The axle is loose.").await;
    world.assert_quiet().await;
    assert_eq!(
        (world.notices(issue).len(), world.item(issue).await.group.turns),
        (0, 1)
    );

    world.maintainer.comment(issue, "@braid which axle?");
    world.next_turn().await.end();
    world.next_turn().await.end();
    world.until_notice(issue, "nothing published").await;
    world.assert_quiet().await;
}

#[tokio::test]
async fn a_push_is_an_answer_and_news_needs_none() {
    let world = World::start(Mode::Token).await;
    world.model.pass_on_reminders();
    let (pull, mut turn) = handed_over(&world, "axle").await;
    turn.ok(&format!("{} && git push", commit("fix.txt"))).await;
    turn.end();
    world.assert_quiet().await;
    world.maintainer.comment(pull, "Nice.");
    world.next_turn().await.end();
    world.assert_quiet().await;
}

#[tokio::test]
async fn a_bare_approval_and_a_comment_for_others_enter_context_and_wake_nobody() {
    let world = World::start(Mode::App).await;
    let (pull, maintainer) = (idle_pull(&world, "axle").await, &world.maintainer);
    maintainer.review(pull, Verdict::Approved, "", &[]);
    let aside = maintainer.comment(pull, "@writer, @acme/core: lunch?");
    maintainer.comment(pull, "> lunch?\r\n\r\n@Admin and @writer at noon");
    world.assert_quiet().await;
    assert!(world.reactions(aside).is_empty());

    maintainer.comment(pull, "Ask @writer about the torque.");
    let turn = world.next_turn().await;
    assert_holds(turn.input(), &["(approved)", "at noon"], &[]);
    turn.end();
    let wakers: [&dyn Fn(); 4] = [
        &|| _ = maintainer.review(pull, Verdict::Approved, "One nit: the name.", &[]),
        &|| _ = maintainer.review(pull, Verdict::ChangesRequested, "", &[]),
        &|| _ = maintainer.comment(pull, "@writer @braid-app what do you think?"),
        &|| {
            _ = world
                .github
                .by("writer")
                .comment(pull, "@admin agreed. @braid rename it")
        },
    ];
    for wake in wakers {
        world.assert_quiet().await;
        wake();
        world.next_turn().await.end();
    }
}

#[tokio::test]
async fn a_profile_can_be_woken_only_by_comments_that_mention_it() {
    let world = World::start_with(Mode::Token, |config| config.profiles[0].wake = Wake::Mention).await;
    let issue = world.idle_issue("It wobbles.").await;
    world.github.by("operator").comment(issue, "Only at speed.");
    world.assert_quiet().await;
    world.github.by("writer").comment(issue, "@braid does that help?");
    let turn = world.next_turn().await;
    // The operator's comment and the agent's have one author on GitHub.
    let authors = turn
        .input()
        .lines()
        .filter(|line| line.starts_with("### "))
        .map(|line| line.split(' ').nth(3).unwrap());
    assert_eq!(Vec::from_iter(authors), ["braid[agent]", "operator", "writer"]);
}
