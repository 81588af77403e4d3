//! One turn, seen from the model's side.

use std::sync::Weak;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::reply::{ModelFailure, Reply};
use super::request::{Progress, Shell};
use super::{Exchange, Shared};

/// A real program has no request open while a command runs, so its silence is all there is to go by.
const SILENCE: Duration = Duration::from_secs(90);
/// The longest that Codex waits for a command before it reports that the command still runs.
const CODEX_WAIT_MS: u64 = 30_000;

/// An agent waiting for the model's next step. Dropping it unanswered gives the agent a server error.
pub struct ModelTurn {
    latest: Exchange,
    /// The call whose result is awaited.
    call: Option<(String, oneshot::Receiver<Option<Exchange>>)>,
    shared: Weak<Shared>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommandOutput {
    pub code: i32,
    /// Both streams, less trailing white space, which programs treat differently.
    pub text: String,
}

impl ModelTurn {
    pub(super) fn new(latest: Exchange, shared: Weak<Shared>) -> Self {
        Self {
            latest,
            call: None,
            shared,
        }
    }

    /// All the text in the latest request.
    pub fn transcript(&self) -> &str {
        &self.latest.request.transcript
    }

    /// Its system and developer text.
    pub fn instructions(&self) -> &str {
        &self.latest.request.instructions
    }

    /// Its user text since the model last spoke or called a tool.
    pub fn input(&self) -> &str {
        &self.latest.request.input
    }

    /// Every image in it, as a `data:` URL.
    pub fn images(&self) -> &[String] {
        &self.latest.request.images
    }

    /// The model that it asks for.
    pub fn model(&self) -> &str {
        &self.latest.request.model
    }

    /// The reasoning effort that it asks for.
    pub fn reasoning(&self) -> &str {
        &self.latest.request.reasoning
    }

    /// Its `Authorization` header.
    pub fn authorization(&self) -> &str {
        &self.latest.request.authorization
    }

    /// The names of the tools that it offers.
    pub fn tools(&self) -> Vec<String> {
        let names = self
            .latest
            .request
            .tools
            .iter()
            .filter_map(|tool| tool["name"].as_str());
        names.map(str::to_owned).collect()
    }

    /// The tools' descriptions and parameters, as JSON.
    pub fn tool_definitions(&self) -> String {
        json!(self.latest.request.tools).to_string()
    }

    pub fn received_at(&self) -> Instant {
        self.latest.request.received_at
    }

    /// Has the agent run a shell command. `None` if the turn was abandoned instead; see [`Self::output`].
    pub async fn run(&mut self, command: &str) -> Option<CommandOutput> {
        self.start(command);
        self.output().await
    }

    /// Has the agent start a shell command, without waiting for it.
    pub fn start(&mut self, command: &str) {
        self.call_shell(command, CODEX_WAIT_MS);
    }

    /// Has the agent start a command that runs on while the turn goes on, and after it.
    pub async fn leave_running(&mut self, command: &str) -> Option<()> {
        let is_codex = matches!(self.latest.request.shell, Some(Shell::Codex | Shell::CodexScript));
        if is_codex && !self.latest.request.held {
            self.call_shell(command, 250);
        } else {
            self.start(&format!("({command}) >/dev/null 2>&1 &"));
        }
        self.follow_up().await
    }

    /// Waits for the result of the started command; the request that brings it becomes the latest.
    ///
    /// `None` if the turn was abandoned. With the scripted agent that shows at once. With a real program it shows
    /// when the session's next turn begins, or after 90 seconds of silence.
    pub async fn output(&mut self) -> Option<CommandOutput> {
        let mut text = String::new();
        loop {
            self.follow_up().await?;
            let result = self.latest.request.result.as_ref()?;
            text.push_str(&result.text);
            match result.progress {
                Progress::Exited(code) => {
                    return Some(CommandOutput {
                        code,
                        text: text.trim_end().to_owned(),
                    });
                }
                Progress::Running { session } => {
                    let arguments =
                        json!({"session_id": session, "chars": "", "yield_time_ms": CODEX_WAIT_MS});
                    self.call_tool("write_stdin", arguments);
                }
            }
        }
    }

    /// Ends the turn with a message. If the agent has an unread steer, its next request is another turn.
    pub fn finish(mut self, text: &str) {
        self.latest.answer(Reply::Text(text.to_owned()));
    }

    pub fn fail(mut self, failure: ModelFailure) {
        self.latest.answer(Reply::Failure(failure));
    }

    /// Resolves once the agent has given the turn up. Cancel-safe.
    pub async fn abandoned(&mut self) {
        if self.call.is_none() || self.follow_up().await.is_some() {
            self.latest.hung_up.cancelled().await;
        }
    }

    pub fn is_abandoned(&self) -> bool {
        self.latest.hung_up.is_cancelled()
    }

    fn call_shell(&mut self, command: &str, wait_ms: u64) {
        match self.latest.request.shell {
            Some(Shell::Codex | Shell::CodexScript) => {
                self.call_tool("exec_command", json!({"cmd": command, "yield_time_ms": wait_ms}))
            }
            Some(Shell::Claude) => self.call_tool("Bash", json!({"command": command})),
            _ => self.call_tool(
                "bash",
                json!({"command": command, "description": "Run a command"}),
            ),
        }
    }

    fn call_tool(&mut self, tool: &'static str, arguments: Value) {
        self.forget_call();
        let id = format!("call_{:016x}", fastrand::u64(..));
        let (sender, receiver) = oneshot::channel();
        if let Some(shared) = self.shared.upgrade() {
            shared.state().calls.insert(id.clone(), sender);
        }
        self.call = Some((id.clone(), receiver));
        if self.latest.request.shell == Some(Shell::CodexScript) {
            self.latest.answer(Reply::Script {
                id,
                source: script(tool, &arguments),
            });
        } else {
            self.latest.answer(Reply::Call { id, tool, arguments });
        }
    }

    async fn follow_up(&mut self) -> Option<()> {
        let (_, receiver) = self.call.as_mut()?;
        let next = tokio::select! {
            biased;
            next = receiver => next.ok().flatten(),
            () = self.latest.hung_up.cancelled() => None,
            () = tokio::time::sleep(SILENCE), if !self.latest.request.held => None,
        };
        self.forget_call();
        if next.is_none() {
            self.latest.hung_up.cancel();
        }
        self.latest = next?;
        Some(())
    }

    fn forget_call(&mut self) {
        if let (Some((id, _)), Some(shared)) = (self.call.take(), self.shared.upgrade()) {
            shared.state().calls.remove(&id);
        }
    }
}

/// JavaScript that calls one of Codex's shell tools, and prints the result as a direct call would give it.
fn script(tool: &str, arguments: &Value) -> String {
    let wait_ms = 2 * CODEX_WAIT_MS;
    format!(
        r#"// @exec: {{"yield_time_ms": {wait_ms}}}
const result = await tools.{tool}({arguments});
const state = result.session_id ? "running with session ID " + result.session_id : "exited with code " + result.exit_code;
text("Process " + state + "\nOutput:\n" + result.output);"#
    )
}

impl Drop for ModelTurn {
    fn drop(&mut self) {
        self.forget_call();
    }
}
