//! Any agent, confined and braked, through `braid serve`.
//!
//! The tests named `real_` need the real programs: `.ci/with-agents cargo test agents:: -- --ignored`.

mod brakes;
mod confinement;
mod conformance;
mod failures;
mod pauses;
mod profiles;
mod programs;
mod services;
mod start_up;
mod strict;

use std::time::Duration;

use braid::demo::agents::Agent;
use braid::demo::model::ModelFailure;
use braid::demo::standin::StandIn;
use braid::group::{GroupState, TurnState};
use braid::model::ids::ItemNumber;
use braid::model::time::Time;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::sleeper::Sleeper;
use crate::world::{Mode, Turn, World, eventually, patiently};

/// Makes five tests of each story: an ordinary one for the scripted agent, one for each real program, and one for
/// Codex with a model of its own catalogue.
macro_rules! for_every_agent {
    ($($story:ident),* $(,)?) => {$(
        mod $story {
            use braid::demo::agents::Agent;

            #[tokio::test]
            async fn scripted() {
                super::$story(Agent::Scripted).await;
            }

            #[tokio::test]
            #[ignore = "needs Codex"]
            async fn real_codex() {
                super::$story(Agent::Codex).await;
            }

            #[tokio::test]
            #[ignore = "needs Codex"]
            async fn real_codex_catalogue() {
                super::$story(Agent::CodexCatalogue).await;
            }

            #[tokio::test]
            #[ignore = "needs Pi"]
            async fn real_pi() {
                super::$story(Agent::Pi).await;
            }

            #[tokio::test]
            #[ignore = "needs Claude Code"]
            async fn real_claude() {
                super::$story(Agent::Claude).await;
            }
        }
    )*};
}
pub(crate) use for_every_agent;

/// Makes three more tests of each story: one for each real program, in the strict sandbox.
macro_rules! in_the_strict_sandbox {
    ($($story:ident),* $(,)?) => {
        mod strict {$(
            mod $story {
                use braid::config::Sandbox;
                use braid::demo::agents::Agent;

                use crate::world::SANDBOX;

                #[tokio::test]
                #[ignore = "needs bubblewrap and Codex"]
                async fn real_codex() {
                    SANDBOX.scope(Sandbox::Strict, super::super::$story(Agent::Codex)).await;
                }

                #[tokio::test]
                #[ignore = "needs bubblewrap and Pi"]
                async fn real_pi() {
                    SANDBOX.scope(Sandbox::Strict, super::super::$story(Agent::Pi)).await;
                }

                #[tokio::test]
                #[ignore = "needs bubblewrap and Claude Code"]
                async fn real_claude() {
                    SANDBOX.scope(Sandbox::Strict, super::super::$story(Agent::Claude)).await;
                }
            }
        )*}
    };
}
pub(crate) use in_the_strict_sandbox;

/// Not yet serving. Outside the strict sandbox, the agent program notes its pid whenever it starts.
async fn world_for(agent: Agent) -> World {
    let mut world = World::new(Mode::App, agent, StandIn::start().await).await;
    if is_strict(&world) {
        return world;
    }
    let pid_file = world.operator.folder.join("agent.pid");
    let wrapper = [
        "sh",
        "-c",
        r#"echo $$ > "$0"; exec "$@""#,
        pid_file.to_str().unwrap(),
    ];
    provider(&mut world)
        .command
        .splice(..0, wrapper.map(str::to_owned));
    world
}

/// Keeps the turn going until a mention with these words has reached the model. Some programs cut the open request
/// short and ask again, and the others wait for the next step.
pub async fn until_heard(world: &World, turn: Turn, words: &str) -> Turn {
    step_until(world, turn, |turn| turn.transcript().contains(words)).await
}

/// The same, for anything else that a request may hold.
pub async fn step_until(world: &World, mut turn: Turn, has_arrived: impl Fn(&Turn) -> bool) -> Turn {
    while !has_arrived(&turn) {
        let step = async {
            tokio::select! {
                next = world.next_turn() => Some(next),
                Some(_) = turn.run("true") => None,
            }
        };
        turn = patiently("the agent's next step", step).await.unwrap_or(turn);
    }
    turn
}

async fn serving(agent: Agent) -> World {
    let mut world = world_for(agent).await;
    world.serve().await;
    world
}

fn provider(world: &mut World) -> &mut braid::config::Provider {
    world.config.providers.get_mut("agent").unwrap()
}

fn is_strict(world: &World) -> bool {
    world.config.profiles[0].sandbox == braid::config::Sandbox::Strict
}

/// Sends SIGKILL to the agent program that started last, or to the one in the session's strict sandbox.
fn kill_the_program(world: &World) {
    if is_strict(world) {
        let system = all_processes();
        let is_relay = |pid| system.process(pid).is_some_and(|parent| parent.name() == "braid");
        let mut processes = system.processes().values();
        let program = processes
            .find(|it| is_agents(world, it) && it.parent().is_some_and(is_relay) && it.name() != "bwrap");
        return kill(
            Pid::from_raw(program.unwrap().pid().as_u32() as i32),
            Signal::SIGKILL,
        )
        .unwrap();
    }
    let pid = std::fs::read_to_string(world.operator.folder.join("agent.pid")).unwrap();
    kill(Pid::from_raw(pid.trim().parse().unwrap()), Signal::SIGKILL).unwrap();
}

/// The resident bytes of each process of the agent program, and of each of its commands.
fn agent_processes(world: &World) -> Vec<u64> {
    let system = all_processes();
    let ours = system
        .processes()
        .values()
        .filter(|process| is_agents(world, process));
    ours.map(|process| process.memory()).collect()
}

/// A spare program, which has no worktree in its strict sandbox, does not count.
fn is_agents(world: &World, process: &sysinfo::Process) -> bool {
    let home = format!("HOME={}", world.operator.folder.join("agent").display());
    if !process.environ().iter().any(|variable| *variable == *home) {
        return false;
    }
    let mounts = std::fs::read_to_string(format!("/proc/{}/mountinfo", process.pid())).unwrap_or_default();
    !is_strict(world) || mounts.contains(world.config.worktrees_dir().to_str().unwrap())
}

fn all_processes() -> System {
    let mut system = System::new().unwrap();
    let details = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_memory()
        .with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    system
}

async fn restart(world: &mut World) {
    world.stop().await;
    world.serve().await;
}

async fn ask_again(world: &World, item: ItemNumber) -> Turn {
    world.maintainer.comment(item, "@braid once more, please.");
    world.next_turn().await
}

/// Ends the turn with a reply, and waits until its group has nothing to do.
async fn finish(world: &World, item: ItemNumber, turn: Turn, reply: &str) {
    turn.reply(reply).await;
    world.until_state(item, GroupState::Idle).await;
}

/// Fails this turn and every other that reaches the model, retries included, until the item is in `state`.
async fn fail_until(world: &World, item: ItemNumber, turn: Turn, failure: ModelFailure, state: GroupState) {
    turn.0.fail(failure);
    let failing = async {
        loop {
            world.model.next_turn().await.fail(failure);
        }
    };
    tokio::select! {
        _ = world.until_state(item, state) => {}
        never = failing => never,
    }
}

/// Has the agent start a command that never ends by itself, and that the turn does not wait for.
async fn leave_a_command(world: &World, item: ItemNumber, turn: &mut Turn) -> Sleeper {
    let sleeper = Sleeper::new(&world.worktree(item).await, "leftover");
    patiently("a command", turn.leave_running(&sleeper.command))
        .await
        .unwrap();
    sleeper.started().await;
    sleeper
}

/// Has the agent start a command that would end by making the file `stale`, and wait for it.
async fn start_a_long_command(world: &World, item: ItemNumber, turn: &mut Turn) -> Sleeper {
    let sleeper = Sleeper::new(&world.worktree(item).await, "long");
    turn.start(&format!("{} && touch stale", sleeper.command));
    sleeper.started().await;
    sleeper
}

async fn until_steered(world: &World, item: ItemNumber) {
    eventually("the mention to be sent into the turn", async || {
        let outcome = world.item(item).await.events.pop()?.outcome;
        outcome.contains("turn ").then_some(())
    })
    .await;
}

async fn turn_states(world: &World, item: ItemNumber) -> Vec<TurnState> {
    world
        .item(item)
        .await
        .recent_turns
        .iter()
        .map(|turn| turn.state)
        .collect()
}

/// For each turn after the first, whether it ran in the session of the turn before.
async fn kept_its_session(world: &World, item: ItemNumber) -> Vec<bool> {
    world
        .item(item)
        .await
        .recent_turns
        .windows(2)
        .map(|pair| pair[0].session == pair[1].session)
        .collect()
}

/// In whole seconds, as providers give it.
fn from_now(seconds: u64) -> Time {
    Time::now().whole_seconds() + Duration::from_secs(seconds)
}
