//! From an empty home to a reply, with `braid serve --repo` on a terminal.

use std::fs::File;
use std::io::Read;

use braid::demo::agents::Agent;
use braid::demo::model::ScriptedModel;
use braid::demo::standin::StandIn;
use tokio::sync::watch;

use crate::operator::{BRAID, Operator};
use crate::world::{Turn, patiently};

async fn one_command_leads_to_a_reply(agent: Agent) {
    let (github, model) = (StandIn::start().await, ScriptedModel::start().await.unwrap());
    let mut operator = Operator::new();
    operator.install("gh", &format!("echo {}", github.token()));
    let home = operator.folder.join(".codex");
    let codex = agent
        .scripted_provider(BRAID.as_ref(), model.url(), &home)
        .unwrap();
    if agent == Agent::Scripted {
        // Braid cannot see the model's address inside this wrapper, so the strict sandbox would refuse it.
        operator.install("bwrap", "exit 1");
        let settings = codex
            .env
            .iter()
            .map(|(name, value)| format!("export {name}='{value}'\n"));
        operator.install(
            "codex",
            &format!(
                "{}exec '{BRAID}' scripted-agent \"$@\"",
                settings.collect::<String>()
            ),
        );
    }
    operator.env.push((
        "PATH",
        format!(
            "{}/bin:{}",
            operator.folder.display(),
            std::env::var("PATH").unwrap()
        ),
    ));

    let terminal = nix::pty::openpty(None, None).unwrap();
    let line = format!(
        "serve --repo {} --api-url {}",
        github.repository(),
        github.api_url()
    );
    let _serve = operator.command(&line).stderr(terminal.slave).spawn().unwrap();
    let mut screen = watch_screen(terminal.master.into());
    let shown = patiently(
        "the invitation",
        screen.wait_for(|text| text.contains("what would it take")),
    )
    .await;
    let shown = shown
        .map(|text| text.clone())
        .unwrap_or_else(|_| "Braid exited".into());
    let link = operator.json("status").await["service"]["dashboard"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    let issues = format!("{}/issues", github.repository());
    for words in [
        "The agent is codex",
        "braid.toml",
        "cloning",
        "100%",
        "Braid is ready",
        &link,
        &issues,
        "@braid",
    ] {
        assert!(shown.contains(words), "no {words:?} in:\n{}", *screen.borrow());
    }

    let maintainer = github.by("maintainer");
    let issue = maintainer.open_issue("A widget wobbles", "It wobbles at speed.");
    maintainer.comment(issue, "@braid what would it take to fix this?");
    Turn(patiently("a turn", model.next_turn()).await)
        .reply("A new axle.")
        .await;
    assert!(github.comments(issue)[1].body.contains("A new axle."));
    assert_eq!(operator.json("instance list").await[0]["running"], true);
}

/// All that has been written to the terminal.
fn watch_screen(mut terminal: File) -> watch::Receiver<String> {
    let (screen, watched) = watch::channel(String::new());
    std::thread::spawn(move || {
        let mut bytes = [0; 4096];
        while let Ok(count @ 1..) = terminal.read(&mut bytes) {
            screen.send_modify(|text| *text += &String::from_utf8_lossy(&bytes[..count]));
        }
    });
    watched
}

#[tokio::test]
async fn with_an_empty_home_one_command_leads_to_a_reply() {
    one_command_leads_to_a_reply(Agent::Scripted).await;
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn real_codex_on_the_path_and_one_command_lead_to_a_reply() {
    one_command_leads_to_a_reply(Agent::Codex).await;
}
