//! `braid demo --agent`, with the real programs. The user's "login" is a scratch home that names a loopback model.

use braid::demo::agents::Agent;
use braid::demo::model::ScriptedModel;
use nix::sys::signal::Signal;

use super::Machine;
use crate::operator::BRAID;
use crate::world::{Turn, patiently};

const AGENTS: [Agent; 3] = [Agent::Codex, Agent::Pi, Agent::Claude];

fn machine() -> Machine {
    let mut machine = Machine::new();
    machine
        .operator
        .env
        .push(("PATH", std::env::var("PATH").unwrap()));
    machine
}

#[tokio::test]
#[ignore = "needs Codex, Pi and Claude Code"]
async fn real_programs_answer_in_the_demo_with_the_users_own_settings() {
    for agent in AGENTS {
        let (mut machine, model) = (machine(), ScriptedModel::start().await.unwrap());
        let own = agent.scripted_provider(BRAID.as_ref(), model.url(), &machine.operator.folder.join("own"));
        machine.operator.env.extend(
            own.unwrap()
                .env
                .into_iter()
                .map(|(name, value)| (&*name.leak(), value)),
        );
        let demo = machine.start(&format!("--agent {agent} --no-open")).await;
        demo.comment("@braid what do you think?").await;
        let turn = Turn(patiently("a turn", model.next_turn()).await);
        assert!(turn.transcript().contains("It needs a fallback."));
        turn.reply("A default would do.").await;
        let page = demo.until_page("A default would do.").await;
        assert!(page.contains(&format!("your own {}", agent.title())), "{page}");
        assert_eq!(demo.signal(Signal::SIGINT).await, Some(0));
        machine.assert_untouched().await;
    }
}

#[tokio::test]
#[ignore = "needs Codex, Pi and Claude Code"]
async fn real_programs_that_are_logged_out_say_how_to_log_in() {
    for (agent, remedy) in AGENTS
        .into_iter()
        .zip(["codex login", "/login", "claude auth login"])
    {
        let machine = machine();
        let line = format!("demo --agent {agent} --no-open");
        patiently("the refusal", machine.operator.run(&line))
            .await
            .failed(1, remedy);
        machine.assert_untouched().await;
    }
}

#[tokio::test]
#[ignore = "needs Codex"]
async fn real_codex_plays_the_tour() {
    let machine = machine();
    let told = machine
        .operator
        .run("demo --tour --agent codex")
        .await
        .succeeded()
        .stdout;
    assert!(told.contains("Codex has a scripted model"), "{told}");
    machine.assert_untouched().await;
}
