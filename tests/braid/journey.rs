//! From an Issue to a merged pull request, with nobody at the terminal.

use braid::demo::agents::Agent;
use braid::demo::standin::{Outcome, StandIn, Verdict};
use braid::group::GroupState;
use braid::model::ids::ItemNumber;

use crate::world::{Mode, World, seconds};

const SCRIPT: &str = "src/greet.sh";

#[tokio::test]
async fn an_issue_becomes_a_merged_pull_request_in_app_mode() {
    journey(Mode::App, Agent::Scripted).await;
}

#[tokio::test]
async fn an_issue_becomes_a_merged_pull_request_in_token_mode() {
    journey(Mode::Token, Agent::Scripted).await;
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn real_codex_takes_an_issue_to_a_merged_pull_request_in_app_mode() {
    journey(Mode::App, Agent::Codex).await;
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn real_codex_takes_an_issue_to_a_merged_pull_request_in_token_mode() {
    journey(Mode::Token, Agent::Codex).await;
}

#[tokio::test]
async fn an_issue_becomes_a_merged_pull_request_on_a_worker() {
    crate::world::ON_A_WORKER
        .scope((), journey(Mode::App, Agent::Scripted))
        .await;
}

#[tokio::test]
#[ignore = "needs bubblewrap and Codex"]
async fn real_codex_does_the_same_in_a_workers_strict_sandbox() {
    let mut world = World::new(Mode::App, Agent::Codex, StandIn::start().await).await;
    world.config.profiles[0].sandbox = braid::config::Sandbox::Strict;
    world.use_command_runner(&[crate::operator::BRAID]);
    play(&mut world).await;
}

crate::agents::in_the_strict_sandbox!(in_token_mode);

/// Here the operator's own token is what the sandbox keeps from the agent.
async fn in_token_mode(agent: Agent) {
    journey(Mode::Token, agent).await;
}

async fn journey(mode: Mode, agent: Agent) {
    play(&mut World::new(mode, agent, StandIn::start().await).await).await;
}

/// Each stage ends in quiet, so an agent that was woken by its own write or push fails the stage that did it.
pub async fn play(world: &mut World) {
    if world.mode == Mode::Token {
        // No poll shows a check, so only reconciliation finds one.
        world.config.github.reconcile_seconds = seconds(1.0);
    }
    world.serve().await;

    let issue = discuss(world).await;
    let pull = implement(world, issue).await;
    fix_a_failing_check(world, pull).await;
    answer_a_review(world, pull).await;
    follow_the_issue(world, issue, pull).await;
    merge(world, issue, pull).await;

    assert_eq!(
        (
            world.item(issue).await.group.turns,
            world.item(pull).await.group.turns
        ),
        (4, 5)
    );
    assert_eq!([world.notices(issue), world.notices(pull)].concat(), [""; 0]);
    world.stop().await;
}

async fn discuss(world: &World) -> ItemNumber {
    let issue = world
        .maintainer
        .open_issue("Greet more warmly", "The greeting is curt.");
    world.maintainer.comment(issue, "@braid what would you change?");
    let mut turn = world.next_turn().await;
    assert!(turn.ok(&format!("cat {SCRIPT}")).await.contains("Hello"));
    turn.reply("Should it say Welcome, or Good day?").await;
    world.assert_quiet().await;

    world.maintainer.comment(issue, "Welcome, please.");
    let mut turn = world.next_turn().await;
    assert!(turn.input().contains("Welcome, please."), "{}", turn.input());
    turn.ok("braid gh issue edit --body-file - <<'END'\nSay `Welcome` to every customer.\nEND")
        .await;
    turn.reply("The description now says so.").await;
    world.assert_quiet().await;
    assert_eq!(
        world.github.item(issue).body.trim(),
        "Say `Welcome` to every customer."
    );
    issue
}

async fn implement(world: &World, issue: ItemNumber) -> ItemNumber {
    let request = world.maintainer.comment(issue, "@braid go ahead.");
    let mut turn = world.next_turn().await;
    let ensure = format!("braid gh pr ensure --comment {request}");
    let urls = turn
        .ok(&format!("{ensure} & first=$!; {ensure} && wait $first"))
        .await;
    turn.end();
    let [opened] = &world.github.pulls()[..] else {
        panic!("not one pull request: {urls}")
    };
    let (pull, draft) = (opened.number, world.github.pull(opened.number));
    assert_eq!(
        urls.lines()
            .filter(|url| url.ends_with(&format!("/pull/{pull}")))
            .count(),
        2,
        "{urls}"
    );
    assert!(
        draft.draft && draft.manual_links.contains(&issue) && draft.commits.len() == 1,
        "{draft:?}"
    );

    let mut turn = world.next_turn().await;
    assert!(turn.instructions().contains(&format!("pull request #{pull}")));
    assert!(turn.input().contains("Say `Welcome` to every customer.") && !turn.transcript().contains("curt"));
    turn.ok(&push("echo \"Welcom, $1\"")).await;
    turn.ok("braid gh pr edit --body 'Welcomes the customer.'").await;
    turn.end();
    world.assert_quiet().await;
    assert!(
        world
            .github
            .file(&draft.head, SCRIPT)
            .unwrap()
            .contains("Welcom,")
    );
    pull
}

async fn fix_a_failing_check(world: &World, pull: ItemNumber) {
    let (ci, head) = (
        world.github.by("github-actions[bot]"),
        world.github.pull(pull).head_sha,
    );
    ci.report_check(
        &head,
        "spelling",
        Outcome::Failure,
        "checking\nunknown word: Welcom",
    );
    let mut turn = world.next_turn().await;
    assert!(turn.input().contains("checks failed"), "{}", turn.input());
    assert!(
        turn.ok("braid gh pr checks --log-failed")
            .await
            .contains("unknown word: Welcom")
    );
    turn.ok(&push("echo \"Welcome, $1\"")).await;
    turn.end();
    ci.report_check(
        &world.github.pull(pull).head_sha,
        "spelling",
        Outcome::Success,
        "",
    );
    world.assert_quiet().await;
}

async fn answer_a_review(world: &World, pull: ItemNumber) {
    let inline = [(SCRIPT, 1, "Use printf here.")];
    let thread = world
        .maintainer
        .review(pull, Verdict::ChangesRequested, "Nearly.", &inline)
        .inline[0];
    let mut turn = world.next_turn().await;
    assert!(turn.input().contains("Use printf here.") && turn.input().contains(&thread.to_string()));
    turn.ok(&push("printf \"Welcome, %s\" \"$1\"")).await;
    turn.ok(&format!(
        "braid gh review reply {thread} --body Done. && braid gh review resolve {thread}"
    ))
    .await;
    turn.end();
    world.assert_quiet().await;
    let thread = world.github.pull(pull).threads.remove(0);
    assert!(
        thread.resolved_by.is_some() && thread.comments.len() == 2,
        "{thread:?}"
    );
    assert!(thread.comments[1].body.ends_with("\n\nDone."));
}

async fn follow_the_issue(world: &World, issue: ItemNumber, pull: ItemNumber) {
    world
        .maintainer
        .edit_description(issue, "Say `Welcome back` to each of them.");
    let mut turn = world.next_turn().await;
    assert!(turn.input().contains("Welcome back") && !turn.transcript().contains("to every customer"));
    turn.ok(&push("printf \"Welcome back, %s\" \"$1\"")).await;
    turn.ok("braid gh pr ready").await;
    turn.end();
    world.assert_quiet().await;
    assert!(!world.github.pull(pull).draft);
}

/// The merge also closes the Issue, so each agent has one last turn.
async fn merge(world: &World, issue: ItemNumber, pull: ItemNumber) {
    let worktree = world.worktree(pull).await;
    world.maintainer.merge(pull);
    world.maintainer.delete_branch(&world.github.pull(pull).head);
    for _ in [issue, pull] {
        let turn = world.next_turn().await;
        assert!(turn.input().contains("last turn"), "{}", turn.input());
        turn.end();
    }
    world.until_state(issue, GroupState::Sleeping).await;
    world.until_state(pull, GroupState::Retired).await;
    world
        .until_item(pull, "the worktree to be removed", |report| {
            report.worktrees.is_empty()
        })
        .await;
    world.assert_quiet().await;
    assert!(!worktree.exists());
    assert!(
        world
            .github
            .file("main", SCRIPT)
            .unwrap()
            .contains("Welcome back")
    );
}

fn push(line: &str) -> String {
    format!("echo '{line}' > {SCRIPT} && git commit -qam 'Change the greeting' && git push")
}
