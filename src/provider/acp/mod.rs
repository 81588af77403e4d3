//! The Agent Client Protocol: one process for each session, since agents hand their own environment to commands.

mod dialect;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
pub use dialect::AcpDialect;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::timeout;

use super::dialect::{error_of, text};
use super::environment::Environment;
use super::launcher::Launcher;
use super::program::Link;
use super::session::{Session, SoleTenant};
use crate::agent_session::{
    AgentSession, Capabilities, Provider, ProviderError, ProviderInfo, ProviderSessionId, SessionSpec,
};

const PROTOCOL_VERSION: u64 = 1;
const AUTH_REQUIRED: i64 = -32000;
/// Claude Code gives up its own look at the login after five seconds, and then says nothing.
const LOGIN_NEWS_DEADLINE: Duration = Duration::from_secs(6);
/// Claude Code works with a token in either of these, and yet reports that it has no login.
const TOKENS: [&str; 2] = ["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"];

pub struct Acp {
    launcher: Launcher,
    info: ProviderInfo,
}

/// A process that has answered `initialize`.
struct Agent<'a> {
    name: &'a str,
    link: Link,
    hello: Value,
    /// Claude Code opens sessions while logged out, and says so on the side, whenever it has found out.
    logged_in: Option<bool>,
}

impl Acp {
    pub async fn connect(launcher: Launcher) -> Result<Self, ProviderError> {
        let mut agent = Agent::start(&launcher, launcher.command()).await?;
        // Only opening a session shows whether an agent is logged in.
        let checked = match agent.call("session/new", session_params(launcher.host.dir())).await {
            Ok(_) => agent.await_login_news().await,
            Err(error) => Err(error),
        };
        agent.link.program.kill().await;
        checked?;
        let capabilities = Capabilities {
            inject: false,
            steer: agent.can_steer(),
            resume: agent.resume_method().is_some(),
            sandbox: false,
        };
        let version = agent.hello["agentInfo"]["version"].as_str().map(str::to_owned);
        Ok(Self { launcher, info: ProviderInfo { version, capabilities } })
    }
}

#[async_trait]
impl Provider for Acp {
    fn info(&self) -> &ProviderInfo {
        &self.info
    }

    async fn open(
        &self,
        spec: &SessionSpec,
        resume: Option<&ProviderSessionId>,
    ) -> Result<Box<dyn AgentSession>, ProviderError> {
        let mut agent = Agent::start(&self.launcher, self.launcher.session_command(spec)?).await?;
        let mut params = session_params(&spec.worktree);
        let mut preamble = None;
        if agent.offers("systemPrompt") {
            let content = json!([{"type": "text", "text": spec.instructions}]);
            params["systemPrompt"] = json!({"mode": "append", "content": content});
        } else if resume.is_none() {
            preamble = Some(spec.instructions.clone());
        }
        let (id, session) = match (resume, agent.resume_method()) {
            (None, _) => {
                let session = agent.call("session/new", params).await?;
                let id = session["sessionId"].as_str().map(str::to_owned);
                (id.ok_or_else(|| agent.link.program.error("opened a session without an id"))?, session)
            }
            (Some(ProviderSessionId(id)), Some(method)) => {
                params["sessionId"] = id.as_str().into();
                (id.clone(), agent.call(method, params).await?)
            }
            (Some(_), None) => {
                return Err(ProviderError::Failed("this agent cannot resume sessions".to_owned()));
            }
        };
        agent.configure(&id, session, spec).await?;
        let dialect = AcpDialect::new(&id, agent.can_steer(), preamble);
        Ok(Session::spawn(id, agent.link, dialect, SoleTenant))
    }

    async fn closed(&self) {
        self.launcher.closed().await;
    }

    async fn shutdown(&self) {
        self.launcher.shutdown().await;
    }
}

impl<'a> Agent<'a> {
    async fn start(launcher: &'a Launcher, mut command: Command) -> Result<Self, ProviderError> {
        // This covers OpenCode's settings. It has no switch for a repository's plug-ins.
        command.env("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
        let link = launcher.launch::<AcpDialect>(command)?;
        let logged_in = has_token(&launcher.environment).then_some(true);
        let mut agent = Self { name: &launcher.name, link, hello: Value::Null, logged_in };
        // With no file or terminal capability on offer, the agent runs its commands itself.
        let hello = json!({
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": {"session": {"compaction": {}}},
            "clientInfo": {"name": "braid", "version": env!("CARGO_PKG_VERSION")},
        });
        agent.hello = agent.call("initialize", hello).await?;
        let mismatch = match &agent.hello["protocolVersion"] {
            version if *version == PROTOCOL_VERSION => return Ok(agent),
            Value::Null => "does not speak ACP, so its `kind` may be wrong".to_owned(),
            version => format!("speaks ACP version {version}, not {PROTOCOL_VERSION}"),
        };
        Err(agent.link.program.error(mismatch))
    }

    fn offers(&self, capability: &str) -> bool {
        !matches!(
            self.hello["agentCapabilities"]["sessionCapabilities"][capability],
            Value::Null | Value::Bool(false)
        )
    }

    fn can_steer(&self) -> bool {
        self.hello["_meta"]["steering"]["supported"] == true
    }

    /// Loading replays the whole history, so it is the second choice.
    fn resume_method(&self) -> Option<&'static str> {
        let loads = self.hello["agentCapabilities"]["loadSession"] == true;
        self.offers("resume").then_some("session/resume").or(loads.then_some("session/load"))
    }

    async fn configure(
        &mut self,
        id: &str,
        mut session: Value,
        spec: &SessionSpec,
    ) -> Result<(), ProviderError> {
        // Claude Code starts in a mode where a model judges each command. In this one it asks, and Braid agrees.
        if find(&session["modes"]["availableModes"], "id", "default").is_some() {
            self.call("session/set_mode", json!({"sessionId": id, "modeId": "default"})).await?;
        }
        for (key, category, value) in
            [("model", "model", &spec.model), ("reasoning", "thought_level", &spec.reasoning)]
        {
            let Some(value) = value else { continue };
            session = match find(&session["configOptions"], "category", category) {
                // The answer lists the options anew, since the choice of model changes the others.
                Some(option) => {
                    let params = json!({"sessionId": id, "configId": option["id"], "value": value});
                    self.call("session/set_config_option", params).await?
                }
                None if key == "model" && session["models"].is_object() => {
                    self.call("session/set_model", json!({"sessionId": id, "modelId": value})).await?
                }
                None => {
                    return Err(ProviderError::Failed(format!(
                        "provider `{}` offers no choice of {key}: remove `{key}` from the profile",
                        self.name
                    )));
                }
            };
        }
        Ok(())
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value, ProviderError> {
        let request = json!({"jsonrpc": "2.0", "method": method, "params": params});
        let logged_in = &mut self.logged_in;
        let overhear = |message: &Value| *logged_in = login_news(message).max(*logged_in);
        let mut response = self.link.call(request, overhear).await?;
        let error = error_of(&response);
        if self.logged_in == Some(false) || error.is_some_and(|error| error["code"] == AUTH_REQUIRED) {
            return Err(self.logged_out());
        }
        match error {
            Some(error) => {
                Err(self.link.program.error(format_args!("refused `{method}`: {}", detail(error))))
            }
            None => Ok(response["result"].take()),
        }
    }

    /// An agent that cannot tell is given the benefit of the doubt. Its first turn will show.
    async fn await_login_news(&mut self) -> Result<(), ProviderError> {
        if self.logged_in.is_none() && self.hello["agentCapabilities"]["_meta"]["authStatus"].is_object() {
            let news = async {
                loop {
                    if let Some(logged_in) = login_news(&self.link.incoming.recv().await?) {
                        return Some(logged_in);
                    }
                }
            };
            self.logged_in = timeout(LOGIN_NEWS_DEADLINE, news).await.ok().flatten();
        }
        if self.logged_in == Some(false) { Err(self.logged_out()) } else { Ok(()) }
    }

    fn logged_out(&self) -> ProviderError {
        let name = self.name;
        ProviderError::LoggedOut(format!(
            "provider `{name}` is not logged in: log in with the agent's own command (for Claude Code, \
             `claude auth login`), or name the variable that holds its key or token in `providers.{name}.pass_env`"
        ))
    }
}

fn has_token(environment: &Environment) -> bool {
    let get = |name: &str| environment.get(OsStr::new(name)).filter(|value| !value.is_empty());
    let folder = get("CLAUDE_CONFIG_DIR")
        .map(PathBuf::from)
        .or(get("HOME").map(|home| Path::new(home).join(".claude")));
    // Settings that cannot be read give Claude Code no token either.
    let settings = folder.and_then(|folder| std::fs::read_to_string(folder.join("settings.json")).ok());
    TOKENS.iter().any(|name| get(name).is_some() || settings.as_ref().is_some_and(|text| text.contains(name)))
}

fn login_news(message: &Value) -> Option<bool> {
    (message["method"] == "_auth/status_update").then(|| message["params"]["authStatus"]["kind"] != "none")
}

/// Claude Code is told to ignore the repository's settings, hooks and servers, and not to read a file into the
/// prompt because somebody's comment has an `@` before its path. Its own memory would keep deleted text, and its
/// connectors could write to GitHub past the fence. Other agents ignore `_meta`.
fn session_params(folder: &Path) -> Value {
    let options = json!({
        "settingSources": ["user"],
        "verbatimPrompts": true,
        "promptSuggestions": false,
        "settings": {"autoMemoryEnabled": false, "disableClaudeAiConnectors": true},
    });
    json!({"cwd": folder.to_string_lossy(), "mcpServers": [], "_meta": {"claudeCode": {"options": options}}})
}

fn find<'a>(list: &'a Value, key: &str, value: &str) -> Option<&'a Value> {
    list.as_array()?.iter().find(|entry| entry[key] == value)
}

/// Agents often put the cause in `data`, under a message that says only "Internal error".
fn detail(error: &Value) -> String {
    match &error["data"] {
        Value::Null => text(&error["message"]).to_owned(),
        data => format!("{} {data}", text(&error["message"])),
    }
}
