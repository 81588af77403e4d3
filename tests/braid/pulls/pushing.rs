//! Git in a pull request's worktree: which commit it starts on, where a push goes, and who gets a credential.

use std::time::Duration;

use braid::demo::standin::APP_BOT;

use super::{Leftover, commit, fails, handed_over};
use crate::world::{Mode, Turn, World, eventually};

/// The password that git would send.
async fn credential(turn: &mut Turn) -> String {
    let filled = turn
        .ok("echo url=$(git remote get-url origin) | git credential fill")
        .await;
    filled
        .lines()
        .find_map(|line| line.strip_prefix("password="))
        .unwrap()
        .to_owned()
}

/// The status with which the stand-in answers a read of the repository's `path` under `token`.
async fn status_with(world: &World, token: &str, path: &str) -> u16 {
    let url = world
        .github
        .api_url()
        .join(&format!("repos/acme/widgets/{path}"))
        .unwrap();
    let client = braid::http::client(&url).build().unwrap();
    client
        .get(url)
        .bearer_auth(token)
        .send()
        .await
        .unwrap()
        .status()
        .as_u16()
}

#[tokio::test]
async fn a_bare_push_reaches_the_head_whatever_its_name_and_wakes_nobody() {
    let world = World::start(Mode::App).await;
    let main = world.github.branch("main");
    for head in [
        "feature/größe/修正",
        "a'b\"c$(id);#%2F&x",
        "refs/heads/main",
        "@",
        "origin/main",
    ] {
        let (pull, mut turn) = handed_over(&world, head).await;
        let pushed = turn
            .ok(&format!(
                "{} && git push -q && git rev-parse HEAD",
                commit("fix.txt")
            ))
            .await;
        assert!(
            pushed.ends_with(&world.github.pull(pull).head_sha),
            "{head}: {pushed}"
        );
        turn.end();
    }
    world.assert_quiet().await;
    assert_eq!(world.github.branch("main"), main);
}

#[tokio::test]
async fn a_person_s_push_wakes_the_agent_and_is_built_on() {
    let world = World::start(Mode::App).await;
    let (pull, mut turn) = handed_over(&world, "axle").await;
    turn.ok(&commit("mine.txt")).await;
    world
        .maintainer
        .push_to_pr(pull, "Add theirs", &[("theirs.txt", "theirs")]);
    fails(&mut turn, "git push", 1, "rejected").await;
    turn.ok("git pull --rebase && git push").await;
    turn.end();
    let turn = world.next_turn().await;
    assert_eq!(turn.input().matches("pushed to").count(), 1, "{}", turn.input());
    turn.end();
    world.assert_quiet().await;

    world
        .maintainer
        .push_to_pr(pull, "Add more", &[("more.txt", "more")]);
    world
        .next_turn()
        .await
        .ok("test -f mine.txt -a -f theirs.txt -a -f more.txt")
        .await;
}

#[tokio::test]
async fn a_fork_named_main_and_a_deleted_fork_give_the_right_commit_and_leave_the_base_alone() {
    let world = World::start(Mode::Token).await;
    let main = world.github.branch("main");
    for is_deleted in [false, true] {
        let outsider = world.github.by(if is_deleted { "leaver" } else { "outsider" });
        let pull = outsider.open_fork_pr("main", "Greet", "", &[("fork.txt", "fork")]);
        if is_deleted {
            outsider.delete_fork(pull);
        }
        world.maintainer.comment(pull, "@braid is this right?");
        let (mut turn, head) = (world.next_turn().await, world.github.pull(pull).head_sha);
        assert!(turn.instructions().contains("you cannot push") && !turn.instructions().contains("git push"));
        assert_eq!(turn.ok("git rev-parse HEAD").await, head);
        turn.ok(&commit("fix.txt")).await;
        assert_ne!(turn.try_run("git push").await.code, 0);
        assert!(
            turn.try_run("git fetch origin")
                .await
                .text
                .contains("gets no credential")
        );
        turn.reply("It is.").await;
        assert_eq!(world.github.pull(pull).head_sha, head);
    }
    world.assert_quiet().await;
    assert_eq!(world.github.branch("main"), main);
}

#[tokio::test]
async fn an_app_s_git_token_opens_the_contents_and_nothing_else() {
    let world = World::start(Mode::App).await;
    let (pull, mut turn) = handed_over(&world, "axle").await;
    let token = credential(&mut turn).await;
    assert_eq!(status_with(&world, &token, "git/ref/heads/axle").await, 200);
    assert_eq!(
        status_with(&world, &token, &format!("issues/{pull}/comments")).await,
        403
    );
    assert!(!turn.ok("env; git config --list").await.contains(&token) && !world.log().contains(&token));

    turn.ok(&commit("fix.txt")).await;
    fails(
        &mut turn,
        "git -c credential.helper= push",
        128,
        "could not read Username",
    )
    .await;
    turn.ok("git push").await;
    assert!(
        world
            .github
            .writes()
            .iter()
            .any(|write| write.call == "push" && write.by == APP_BOT)
    );
}

#[tokio::test]
async fn a_stale_session_gets_no_credential_even_if_no_webhook_came() {
    let world = World::start(Mode::App).await;
    let (pull, mut turn) = handed_over(&world, "axle").await;
    let head = world.github.pull(pull).head_sha;
    turn.ok(&commit("fix.txt")).await;
    let shell = Leftover::of(&world, &mut turn).await;

    world
        .maintainer
        .silently()
        .edit_description(pull, "Loosen it instead.");
    shell.run("git push").await.failed(128, "this turn is over");
    turn.interrupted().await;
    // Nor does the turn that replaces it lend the old session its rights.
    let mut turn = world.next_turn().await;
    shell.run("git push").await.failed(128, "this turn is over");
    assert_eq!(world.github.pull(pull).head_sha, head);

    let shell = Leftover::of(&world, &mut turn).await;
    turn.end();
    world.assert_quiet().await;
    shell.run("git push").await.failed(128, "no running turn");
}

#[tokio::test]
async fn a_turn_that_outlasts_its_tokens_comments_and_pushes_once() {
    let world = World::start(Mode::App).await;
    let (pull, mut turn) = handed_over(&world, "axle").await;
    world
        .github
        .configure(|settings| settings.token_lifetime = Duration::from_secs(2));
    world.github.expire_tokens();
    let short_lived = credential(&mut turn).await;
    world
        .github
        .configure(|settings| settings.token_lifetime = Duration::from_secs(3600));
    eventually("the token to expire", async || {
        (status_with(&world, &short_lived, "git/ref/heads/axle").await == 401).then_some(())
    })
    .await;

    turn.ok(&format!("{} && git push", commit("late.txt"))).await;
    // Tokens can also end before their time.
    world.github.expire_tokens();
    turn.ok(&format!("{} && git push", commit("later.txt"))).await;
    turn.reply("Pushed.").await;
    world.assert_quiet().await;
    assert_eq!(world.replies(pull), ["Pushed."]);
    assert_eq!(
        world
            .github
            .writes()
            .iter()
            .filter(|write| write.call == "push")
            .count(),
        2
    );
}
