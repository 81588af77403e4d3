//! Nothing crosses between repositories, except what `repository_reads` lets through.

use super::{GADGETS, mention_in, two_repositories};
use crate::world::{Mode, World, in_both_modes};

fn reads_gadgets(world: &mut World) {
    let mut entry = braid::config::RepositoryEntry::named("acme/widgets");
    entry.repository_reads = vec![GADGETS.into()];
    world.config.repositories.push(entry);
}

#[tokio::test]
async fn an_agent_can_neither_view_nor_write_another_repository() {
    in_both_modes(async |mode| {
        let (world, gadgets) = two_repositories(mode, |_| {}).await;
        let secret = gadgets
            .by("maintainer")
            .open_issue("Plans", "The gadget is secret.");
        let (_, mut turn) = mention_in(&world, &world.github, "look around").await;
        for command in [
            "braid gh issue view acme/gadgets#1",
            "braid gh issue view 1 --repo acme/gadgets",
            "braid gh issue list --repo acme/gadgets",
            "braid gh comment create acme/gadgets#1 --body Hello",
            "braid context acme/gadgets#1",
        ] {
            let output = turn.try_run(command).await;
            assert_eq!(output.code, 2, "{command}: {}", output.text);
            assert!(!output.text.contains("secret"), "{command}");
        }
        assert!(turn.ok("braid gh issue view 1").await.contains("look around"));
        assert!(gadgets.comments(secret).is_empty());
    })
    .await;
}

#[tokio::test]
async fn an_apps_git_credential_opens_only_the_agents_own_repository() {
    let (world, gadgets) = two_repositories(Mode::App, |_| {}).await;
    let (_, mut turn) = mention_in(&world, &world.github, "look around").await;
    turn.ok("git ls-remote origin").await;
    let output = turn
        .try_run(&format!("git ls-remote {}", gadgets.clone_url()))
        .await;
    assert!(
        output.code != 0 && output.text.contains("not found"),
        "{}",
        output.text
    );
}

#[tokio::test]
async fn repository_reads_lets_an_agent_view_and_fetch_but_never_write() {
    let (world, gadgets) = two_repositories(Mode::App, reads_gadgets).await;
    gadgets
        .by("maintainer")
        .open_issue("Plans", "The gadget needs a widget.");
    let (_, mut turn) = mention_in(&world, &world.github, "look around").await;
    assert!(
        turn.ok("braid gh issue view acme/gadgets#1")
            .await
            .contains("needs a widget")
    );
    turn.ok(&format!("git fetch {} main", gadgets.clone_url())).await;
    let push = turn
        .try_run(&format!(
            "git push {} FETCH_HEAD:refs/heads/mine",
            gadgets.clone_url()
        ))
        .await;
    assert_ne!(push.code, 0);
    assert_eq!(
        turn.try_run("braid gh comment create acme/gadgets#1 --body Hi")
            .await
            .code,
        2
    );
    assert!(gadgets.writes().is_empty());
    turn.end();

    let (_, mut turn) = mention_in(&world, &gadgets, "and the other way?").await;
    assert_eq!(turn.try_run("braid gh issue view acme/widgets#1").await.code, 2);
}

#[tokio::test]
async fn repository_reads_serves_neither_an_outsiders_item_nor_a_public_repository() {
    let (world, gadgets) = two_repositories(Mode::App, reads_gadgets).await;
    gadgets
        .by("maintainer")
        .open_issue("Plans", "The gadget is secret.");
    let issue = world
        .github
        .by("outsider")
        .open_issue("Help", "Tell me of the gadget.");
    world.maintainer.comment(issue, "@braid please help");
    let mut turn = world.next_turn().await;
    assert_ne!(turn.try_run("braid gh issue view acme/gadgets#1").await.code, 0);
    turn.end();

    world.github.configure(|settings| settings.private = false);
    let (_, mut turn) = mention_in(&world, &world.github, "look around").await;
    let output = turn.try_run("braid gh issue view acme/gadgets#1").await;
    assert!(
        output.code != 0 && output.text.contains("public"),
        "{}",
        output.text
    );
    assert_ne!(
        turn.try_run(&format!("git fetch {} main", gadgets.clone_url()))
            .await
            .code,
        0
    );
}

#[tokio::test]
async fn a_repository_that_the_file_does_not_name_is_never_served() {
    in_both_modes(async |mode| {
        let (world, _) = two_repositories(mode, |_| {}).await;
        let stranger = world.github.add_repository("acme/unnamed");
        stranger
            .by("maintainer")
            .open_issue("Hello", "@braid are you there?");
        world.assert_quiet().await;
        assert!(stranger.writes().is_empty());
    })
    .await;
}

#[tokio::test]
async fn doctor_warns_that_an_unconfined_agent_can_read_the_other_repositories() {
    let (world, _) = two_repositories(Mode::Token, |_| {}).await;
    let output = world.operator.run("doctor").await.stdout;
    assert!(output.contains("separation"), "{output}");
}
