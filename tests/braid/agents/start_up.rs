//! An agent program that cannot serve is found at the start, with the cause and the remedy.

use braid::config::ProviderKind;
use braid::demo::agent::LOGGED_OUT_FILE;
use braid::demo::agents::Agent;

use super::*;

for_every_agent!(a_missing_login_stops_the_start);

async fn assert_refuses_to_start(world: &World, phrases: &[&str]) {
    world.write_config();
    let ran = patiently("`braid serve` to give up", world.operator.run("serve")).await;
    assert!(
        ran.code == 1 && phrases.iter().all(|phrase| ran.stderr.contains(phrase)),
        "{ran:#?}"
    );
    assert!(!ran.stderr.contains("is ready"), "{ran:#?}");
}

async fn a_missing_login_stops_the_start(agent: Agent) {
    let mut world = world_for(agent).await;
    let home = world.operator.folder.join("agent");
    match agent {
        Agent::Scripted => drop(world.operator.write(home.join(LOGGED_OUT_FILE), "")),
        Agent::Pi => drop(
            world
                .operator
                .write(home.join("models.json"), r#"{"providers": {}}"#),
        ),
        Agent::Claude => drop(provider(&mut world).env.remove("ANTHROPIC_API_KEY")),
        Agent::Codex | Agent::CodexCatalogue => {
            let config = std::fs::read_to_string(home.join("config.toml")).unwrap();
            world.operator.write(
                home.join("config.toml"),
                format!("{config}requires_openai_auth = true\n"),
            );
        }
    }
    assert_refuses_to_start(&world, &["provider `agent`", "logged in", "login`"]).await;
}

#[tokio::test]
#[ignore = "needs Pi and Claude Code"]
async fn real_programs_that_start_for_each_session_keep_it_through_a_reinstallation() {
    for agent in [Agent::Pi, Agent::Claude] {
        let mut world = world_for(agent).await;
        world.config.limits.idle_session_seconds = crate::world::seconds(0.1);
        let program = world.operator.install("agent", r#"exec "$@""#);
        provider(&mut world)
            .command
            .insert(0, program.display().to_string());
        world.serve().await;
        let issue = world.idle_issue("It wobbles.").await;
        eventually("the session's release", async || {
            agent_processes(&world).is_empty().then_some(())
        })
        .await;

        std::fs::remove_file(&program).unwrap();
        world.maintainer.comment(issue, "@braid are you there?");
        world.until_notice(issue, "not installed").await;
        world.operator.install("agent", r#"exec "$@""#);
        finish(&world, issue, world.next_turn().await, "Back.").await;
        assert_eq!(kept_its_session(&world, issue).await, [true]);
    }
}

#[tokio::test]
#[ignore = "needs Claude Code"]
async fn real_claude_serves_with_a_token_in_its_environment_or_its_settings() {
    for (name, in_settings) in [("CLAUDE_CODE_OAUTH_TOKEN", false), ("ANTHROPIC_AUTH_TOKEN", true)] {
        let mut world = world_for(Agent::Claude).await;
        provider(&mut world).env.remove("ANTHROPIC_API_KEY");
        if in_settings {
            world.operator.write(
                "agent/settings.json",
                format!(r#"{{"env": {{"{name}": "scripted"}}}}"#),
            );
        } else {
            provider(&mut world).env.insert(name.into(), "scripted".into());
        }
        world.serve().await;
        let issue = world.idle_issue("It wobbles.").await;
        assert_eq!(world.replies(issue), ["I have looked."]);
    }
}

#[tokio::test]
async fn a_missing_broken_or_foreign_program_stops_the_start() {
    let mut world = world_for(Agent::Scripted).await;
    let scripted = provider(&mut world).command.clone();
    for kind in [ProviderKind::Codex, ProviderKind::Pi, ProviderKind::Acp] {
        provider(&mut world).kind = kind;
        provider(&mut world).command = vec!["no-such-agent".into()];
        assert_refuses_to_start(
            &world,
            &["`no-such-agent`", "install it", "providers.agent.command"],
        )
        .await;

        provider(&mut world).command = shell("echo 'no such flag' >&2; exit 7");
        assert_refuses_to_start(&world, &["status: 7", "no such flag", "providers.agent"]).await;
    }
    // It speaks Codex's protocol, and is configured as an ACP agent.
    provider(&mut world).command = [scripted, vec!["app-server".into()]].concat();
    assert_refuses_to_start(&world, &["does not speak ACP", "providers.agent"]).await;

    let answer = r#"s/.*"id":\([0-9]*\).*/{"id":\1,"result":{"protocolVersion":9}}/"#;
    provider(&mut world).command = shell(&format!("head -n 1 | sed '{answer}'; cat"));
    assert_refuses_to_start(&world, &["speaks ACP version 9, not 1", "providers.agent"]).await;
}

#[tokio::test]
async fn a_programs_last_words_are_shown_without_its_secrets() {
    let mut world = world_for(Agent::Scripted).await;
    provider(&mut world)
        .env
        .insert("MODEL_KEY".into(), "swordfish".repeat(100));
    provider(&mut world).command = shell(r#"echo "the key $MODEL_KEY is bad" >&2; exit 7"#);
    assert_refuses_to_start(&world, &["the key $MODEL_KEY is bad"]).await;
}

#[tokio::test]
async fn an_agent_that_finds_out_late_that_it_is_logged_out_stops_the_start() {
    let mut world = world_for(Agent::Scripted).await;
    let script = r#"answer() { read -r line; id=${line#*\"id\":}; echo "{\"id\":${id%%[!0-9]*},\"result\":$1}"; }
        answer '{"protocolVersion":1,"agentCapabilities":{"_meta":{"authStatus":{}}}}'
        answer '{"sessionId":"s"}'
        echo '{"method":"_auth/status_update","params":{"authStatus":{"kind":"none"}}}'; cat"#;
    *provider(&mut world) = braid::config::Provider::new(ProviderKind::Acp, shell(script));
    assert_refuses_to_start(&world, &["not logged in", "claude auth login"]).await;
}

#[tokio::test]
async fn a_pi_that_would_obey_a_branchs_settings_stops_the_start() {
    let mut world = world_for(Agent::Scripted).await;
    *provider(&mut world) = braid::config::Provider::new(ProviderKind::Pi, shell("echo 0.73.1 >&2"));
    assert_refuses_to_start(
        &world,
        &["Pi 0.73.1", "npm install -g @earendil-works/pi-coding-agent"],
    )
    .await;
}

#[tokio::test]
async fn a_newer_version_that_says_more_is_accepted() {
    let mut world = world_for(Agent::Scripted).await;
    let newer = r#""$@" | while read -r line; do
        echo '{"method":"something/new","params":{}}'
        printf '%s\n' "$line" | sed 's|"braid/[^"]*"|"braid/99.0.0"|; s|^{|{"novelty":[1],|'
    done"#;
    provider(&mut world).command.splice(..0, shell(newer));
    world.serve().await;
    let issue = world.idle_issue("It wobbles.").await;
    assert_eq!(world.replies(issue), ["I have looked."]);
    assert!(world.log().contains("99.0.0"), "{}", world.log());
}

#[tokio::test]
async fn a_program_that_is_logged_out_or_removed_later_blocks_until_it_is_back() {
    let mut world = world_for(Agent::Scripted).await;
    world.config.runtime.retry_seconds = crate::world::seconds(0.005);
    let program = world.operator.install("agent", r#"exec "$@""#);
    provider(&mut world)
        .command
        .insert(0, program.display().to_string());
    world.serve().await;
    let issue = world.idle_issue("It wobbles.").await;

    std::fs::remove_file(&program).unwrap();
    kill_the_program(&world);
    eventually("Braid to notice", async || {
        world.log().contains("has exited").then_some(())
    })
    .await;
    world.maintainer.comment(issue, "@braid are you there?");
    let notice = world.until_notice(issue, "not installed").await;
    assert!(
        !notice.contains(world.operator.folder.to_str().unwrap()),
        "{notice}"
    );

    let logged_out = world.operator.write(format!("agent/{LOGGED_OUT_FILE}"), "");
    world.operator.install("agent", r#"exec "$@""#);
    world.until_notice(issue, "logged out").await;
    assert!(world.item(issue).await.detail.unwrap().contains("codex login"));

    std::fs::remove_file(logged_out).unwrap();
    let turn = world.next_turn().await;
    assert!(turn.input().contains("are you there?"));
    finish(&world, issue, turn, "Back.").await;
    // Nothing was wrong with the session itself.
    assert_eq!(kept_its_session(&world, issue).await, [true]);
}

fn shell(script: &str) -> Vec<String> {
    ["sh", "-c", script, "agent"].map(str::to_owned).into()
}
