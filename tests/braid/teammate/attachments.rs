//! Screenshots and logs reach the model, and Braid's credential reaches only what a trusted person attached.

use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use braid::demo::agents::Agent;
use braid::demo::standin::{Fault, On, StandIn, TokenKind};

use crate::agents::{for_every_agent, step_until};
use crate::memory::assert_holds;
use crate::world::{Mode, World, eventually};

/// A red square.
const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAIAAABLbSncAAAAEUlEQVR42mP4z8CAFTEMLQkAKP8/wc53yE8AAAAASUVORK5CYII=";

for_every_agent!(an_image_reaches_the_model_and_a_log_its_commands);

fn screenshot(world: &World) -> String {
    world.github.attach_image(BASE64_STANDARD.decode(PNG).unwrap())
}

/// Where the turn was told that the attachment is.
fn saved(input: &str, url: &str) -> PathBuf {
    let line = input
        .lines()
        .find(|line| line.starts_with(&format!("- {url} in ")));
    let path = line.and_then(|line| line.split('`').nth(1));
    path.unwrap_or_else(|| panic!("{url} was not saved:\n{input}"))
        .into()
}

/// For each request for it, whether that had a credential.
fn fetches(world: &World, url: &str) -> Vec<bool> {
    let requests = world.github.requests().into_iter();
    requests
        .filter(|request| url.ends_with(&request.path))
        .map(|request| request.has_credential)
        .collect()
}

async fn an_image_reaches_the_model_and_a_log_its_commands(agent: Agent) {
    let mut world = World::new(Mode::Token, agent, StandIn::start().await).await;
    world.serve().await;
    let log = world
        .github
        .attach_file("crash%20report.log", "axle.rs:7 overflow");
    let description = format!(
        "<img width=\"8\" src=\"{}\" />\n\n[crash report.log]({log})",
        screenshot(&world)
    );
    let (issue, mut turn) = world.mention_new_issue(&description).await;
    assert_eq!(turn.images(), [format!("data:image/png;base64,{PNG}")]);
    let path = saved(turn.input(), &log);
    assert!(path.is_absolute() && path.ends_with("crash report.log"));
    assert_eq!(
        turn.ok(&format!("cat '{}'", path.display())).await,
        "axle.rs:7 overflow"
    );

    // A mention in mid-turn brings its own image, and the first is not given again.
    world.maintainer.comment(
        issue,
        &format!("@braid and now $this: ![]({})", screenshot(&world)),
    );
    // Codex is given text with a `$` separately, and may take a step before the image follows.
    let turn = step_until(&world, turn, |turn| turn.images().len() > 1).await;
    assert!(turn.transcript().contains("and now $this"));
    assert_eq!(turn.images().len(), 2);
    turn.reply("It is red.").await;
    world.assert_quiet().await;
}

#[tokio::test]
async fn an_app_or_a_fine_grained_token_gets_a_private_image_by_its_signed_address_and_no_file() {
    for mode in [Mode::App, Mode::Token] {
        let world = World::start(mode).await;
        world
            .github
            .configure(|settings| settings.personal_token = TokenKind::FineGrained);
        let log = world.github.attach_file("app.log", "overflow");
        let pull = world.maintainer.open_pr(
            "axle",
            "Tighten the axle",
            &format!("![]({}) {log}", screenshot(&world)),
        );
        world
            .maintainer
            .comment_on_line(pull, "CHANGE.md", 1, &screenshot(&world));
        world
            .maintainer
            .comment(pull, &format!("@braid see {}", screenshot(&world)));
        let turn = world.next_turn().await;
        assert_eq!(turn.images().len(), 3, "{}", turn.input());
        assert_holds(
            turn.input(),
            &[
                "app.log in the description of #1: not fetched, because",
                "ask for its text",
            ],
            &["jwt="],
        );
    }
}

#[tokio::test]
async fn the_credential_is_only_for_a_trusted_persons_attachment_on_a_private_repository() {
    for is_private in [true, false] {
        let world = World::start(Mode::Token).await;
        world.github.configure(|settings| settings.private = is_private);
        let [own, strangers, withheld, hidden, agents] = [(); 5].map(|()| screenshot(&world));
        let not_an_attachment = format!("{}/acme/widgets/raw/main/a.png", world.github.web_url());
        let description = format!("![]({own}) ![]({not_an_attachment}) <!-- {hidden} -->");
        let issue = world.maintainer.open_issue("A widget wobbles", &description);
        world.github.by("outsider").comment(issue, &strangers);
        world
            .maintainer
            .comment(issue, &format!("> {strangers}\n\n@braid look"));
        let turn = world.next_turn().await;
        assert_eq!(turn.images().len(), if is_private { 1 } else { 2 });
        turn.reply(&agents).await;
        world.github.by("outsider").comment(issue, &withheld);
        world.maintainer.comment(issue, "And now?");
        world.next_turn().await.end();

        assert_eq!(fetches(&world, &own), [is_private]);
        assert_eq!(
            [&strangers, &agents].map(|url| fetches(&world, url)),
            [[false]; 2]
        );
        assert_eq!(
            [&withheld, &hidden, &not_an_attachment].map(|url| fetches(&world, url).len()),
            [0; 3]
        );
        let to_storage = world
            .github
            .requests()
            .into_iter()
            .filter(|request| request.path.starts_with("/storage/"));
        assert_eq!(to_storage.filter(|request| request.has_credential).count(), 0);
    }
}

#[tokio::test]
async fn a_screenshot_outlives_the_agents_edit_and_reaches_the_pull_requests_agent() {
    let world = World::start(Mode::App).await;
    let (_, mut turn) = world
        .mention_new_issue(&format!("![]({})", screenshot(&world)))
        .await;
    turn.ok("braid gh issue edit --section Plan -b 'Paint it blue.' && braid gh pr ensure")
        .await;
    turn.end();
    assert_eq!(world.next_turn().await.images().len(), 1);
}

#[tokio::test]
async fn a_deleted_comments_attachments_go_with_the_session() {
    let world = World::start(Mode::Token).await;
    let log = world.github.attach_file("secrets.env", "KEY=1");
    let other = world.maintainer.open_issue("An old fault", &screenshot(&world));
    let issue = world.maintainer.open_issue("A widget wobbles", "");
    let regretted = world
        .maintainer
        .comment(issue, &format!("{log} {}", screenshot(&world)));
    world.maintainer.comment(issue, "@braid look");
    let mut turn = world.next_turn().await;
    let path = saved(turn.input(), &log);
    let viewed = turn.ok(&format!("braid gh issue view {other}")).await;
    let viewed = saved(&viewed, &world.github.item(other).body);
    assert!(path.exists() && viewed.exists());

    world.maintainer.delete_comment(regretted);
    turn.interrupted().await;
    let turn = world.next_turn().await;
    assert!(turn.images().is_empty() && !turn.transcript().contains("secrets.env"));
    eventually("the files to go", async || {
        (!path.exists() && !viewed.exists()).then_some(())
    })
    .await;
}

#[tokio::test]
async fn what_cannot_be_fetched_is_named_and_the_turn_runs() {
    let world = World::start(Mode::Token).await;
    let mut urls = vec![
        world.github.attach_file("huge.zip", vec![0; (25 << 20) + 1]),
        format!("{}/user-attachments/files/1/gone.log", world.github.web_url()),
        world.github.attach_file("broken.log", "x"),
        world.github.attach_file("fake.png", "<html>"),
    ];
    urls.extend((0..17).map(|number| world.github.attach_file(&format!("{number}.log"), "x")));
    world
        .github
        .fault(On::rest("GET", "/broken.log"), Fault::Status(500));
    let (_, turn) = world.mention_new_issue(&urls.join("\n")).await;
    let outcome = |url: &String| {
        let start = format!("- {url} in the description of #1: ");
        turn.input()
            .lines()
            .find_map(|line| line.strip_prefix(&start))
            .unwrap()
    };
    for (index, words) in [
        (0, "larger than 25 MiB"),
        (1, "does not have it"),
        (2, "answered 500"),
        (3, "6 bytes"),
        (19, "1 bytes"),
        (20, "only 20"),
    ] {
        assert_holds(outcome(&urls[index]), &[words], &[]);
    }
    assert!(turn.images().is_empty());
}

#[tokio::test]
async fn a_turn_that_is_stopped_during_a_download_never_reaches_the_model() {
    let world = World::start(Mode::App).await;
    world.github.configure(|settings| settings.private = false);
    let issue = world
        .maintainer
        .open_issue("A widget wobbles", &world.github.attach_file("slow.log", "x"));
    let gate = world.github.hold_after(On::rest("GET", "/slow.log").once());
    world.maintainer.comment(issue, "@braid look");
    gate.arrived().await;
    world.maintainer.comment(issue, "@braid stop");
    world.until_notice(issue, "Stopped").await;
    gate.release();
    world.assert_quiet().await;
}
