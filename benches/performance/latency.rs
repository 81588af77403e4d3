//! The time from a mention to the model, and how Context grows with its Issue.

use std::process::Stdio;
use std::time::{Duration, Instant};

use braid::config::Sandbox;
use braid::demo::agents::Agent;
use braid::demo::standin::{Fault, On, StandIn};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::costs::{graphql_requests_before_a_turn, long_issue};
use crate::world::{Mode, World};
use crate::{against, median, megabytes, report};

const ROUND_TRIP: Duration = Duration::from_millis(100);
const SAMPLES: usize = 15;
/// Long enough for the next spare program to have started.
const BETWEEN_MENTIONS: Duration = Duration::from_millis(1500);

/// An app-server that is already running, spoken to with nothing in between.
struct Codex {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

/// Codex starts its own sandbox for each request that it is sent, so with that one the baseline has it too. The strict
/// sandbox is measured against a Codex that has none. The two are timed in turns, so that any load falls on both.
pub async fn mention_to_model(sandbox: Sandbox) {
    let mut world = World::new(Mode::App, Agent::Codex, StandIn::start().await).await;
    world.config.profiles[0].sandbox = sandbox;
    world.serve().await;
    world.github.fault(On::any(), Fault::Latency(ROUND_TRIP));
    let mut codex = Codex::start(&world).await;
    let (mut through_braid, mut directly) = (Vec::new(), Vec::new());
    for _ in 0..SAMPLES {
        tokio::time::sleep(BETWEEN_MENTIONS).await;
        let issue = world.maintainer.silently().open_issue("Wobble", "It wobbles.");
        let began = Instant::now();
        world.maintainer.comment(issue, "@braid why?");
        let turn = world.next_turn().await;
        through_braid.push(turn.received_at() - began);
        turn.end();
        world.assert_quiet().await;

        tokio::time::sleep(BETWEEN_MENTIONS).await;
        let (cwd, secrets) = (world.worktree(issue).await, world.config.secrets_dir());
        let mut settings = json!({ "cwd": cwd, "approvalPolicy": "never" });
        if sandbox != Sandbox::Workspace {
            settings["sandbox"] = "danger-full-access".into();
        } else {
            let rules =
                json!({ ":root": "read", cwd.to_str().unwrap(): "write", secrets.to_str().unwrap(): "deny" });
            let profile = json!({ "network": { "enabled": true }, "filesystem": rules });
            settings["config"] = json!({ "default_permissions": "own", "permissions": { "own": profile } });
        }
        settings["config"]["projects"] = json!({ cwd.to_str().unwrap(): { "trust_level": "untrusted" } });
        let began = Instant::now();
        let thread = codex.call("thread/start", settings).await;
        let input = json!([{ "type": "text", "text": "It wobbles. Why?" }]);
        codex
            .call(
                "turn/start",
                json!({ "threadId": thread["thread"]["id"], "input": input }),
            )
            .await;
        let turn = world.next_turn().await;
        directly.push(turn.received_at() - began + ROUND_TRIP);
        turn.end();
        codex.until(|message| message["method"] == "turn/completed").await;
    }
    report(
        &format!("Mention to model, against warm Codex + 100 ms (sandbox: {sandbox:?})"),
        against(median(through_braid), median(directly)),
    );
    world.stop().await;
}

pub async fn context() {
    let requests = graphql_requests_before_a_turn(&World::start(Mode::App).await, 251).await;
    report("GraphQL requests before a turn, 251 comments", requests);
    let [(small_time, small_memory), (time, memory)] = [context_of(250).await, context_of(2500).await];
    report(
        "`braid context`, 2,500 comments against 250",
        against(time, small_time),
    );
    report(
        "Peak memory that a turn adds, 2,500 comments against 250",
        format!(
            "{memory:.1} MB against {small_memory:.1} MB: {:.2}x",
            memory / small_memory
        ),
    );
}

async fn context_of(comments: usize) -> (Duration, f64) {
    let world = World::start_with(Mode::App, |config| config.profiles[0].context_bytes = 4 << 20).await;
    world.idle_issue("Everything has run once.").await;
    let issue = long_issue(&world, comments);
    let before = megabytes(world.pid(), "VmHWM");
    world.maintainer.comment(issue, "@braid sum this up");
    world.next_turn().await.end();
    world.assert_quiet().await;
    let mut times = Vec::new();
    for _ in 0..5 {
        let began = Instant::now();
        world.operator.run(&format!("context {issue}")).await.succeeded();
        times.push(began.elapsed());
    }
    (median(times), megabytes(world.pid(), "VmHWM") - before)
}

impl Codex {
    async fn start(world: &World) -> Self {
        let home = world.operator.folder.join("baseline");
        let provider = Agent::Codex
            .scripted_provider("".as_ref(), world.model.url(), &home)
            .unwrap();
        let mut command = Command::new(&provider.command[0]);
        command.arg("app-server").envs(provider.env).kill_on_drop(true);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut codex = Self {
            lines: BufReader::new(child.stdout.take().unwrap()).lines(),
            child,
        };
        codex
            .call(
                "initialize",
                json!({ "clientInfo": { "name": "baseline", "version": "0" } }),
            )
            .await;
        codex.send(json!({ "method": "initialized" })).await;
        codex
    }

    async fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "id": method, "method": method, "params": params }))
            .await;
        self.until(|message| message["id"] == method).await["result"].take()
    }

    async fn send(&mut self, message: Value) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap();
    }

    async fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let message = serde_json::from_str(&self.lines.next_line().await.unwrap().unwrap()).unwrap();
            if wanted(&message) {
                return message;
            }
        }
    }
}
