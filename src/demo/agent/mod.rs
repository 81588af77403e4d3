//! `braid scripted-agent`: a small agent program that speaks Codex's app-server protocol.
//!
//! It asks the scripted model what to do and really runs the commands, but **it has no sandbox**. A script makes
//! it misbehave by running one of the [`fault`] commands.

mod command;
mod model;
mod thread;
mod turn;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context as _;
use futures::StreamExt;
use model::Model;
use serde_json::{Value, json};
use thread::Thread;
use tokio::sync::mpsc;
use tokio_util::codec::FramedRead;

use crate::provider::Framing;

/// Names the scripted model's root URL. This and the next are Codex's, so that the strict sandbox serves both alike.
pub const MODEL_VARIABLE: &str = "OPENAI_BASE_URL";
/// Names the folder that holds the threads' histories.
pub const HOME_VARIABLE: &str = "CODEX_HOME";
/// If set, a history of more than this many bytes is compacted before a turn's first step, as Codex does.
pub const WINDOW_VARIABLE: &str = "SCRIPTED_AGENT_WINDOW";
/// While a file of this name is in the agent's home, the agent says that it is logged out.
pub const LOGGED_OUT_FILE: &str = "logged-out";

/// Commands that the agent obeys itself, in place of a shell.
pub mod fault {
    /// For the rest of the turn, an interrupt gets neither an answer nor any effect.
    pub const IGNORE_INTERRUPTS: &str = "scripted-agent: ignore interrupts";
    /// Drops the history, Context included, and reports a compaction.
    pub const COMPACT: &str = "scripted-agent: compact";
    /// Kills the agent program, and so every thread, with SIGKILL.
    pub const CRASH: &str = "scripted-agent: crash";
}

struct Agent {
    home: PathBuf,
    model: Arc<Model>,
    /// The loaded threads' mailboxes.
    threads: HashMap<String, mpsc::UnboundedSender<Request>>,
}

struct Request {
    id: Value,
    method: String,
    params: Value,
}

/// Serves standard input until it closes.
pub async fn run() -> anyhow::Result<()> {
    let variable = |name| std::env::var(name).with_context(|| format!("the scripted agent needs {name}"));
    let model = Arc::new(Model::new(&variable(MODEL_VARIABLE)?.parse()?)?);
    let mut agent = Agent {
        home: variable(HOME_VARIABLE)?.into(),
        model,
        threads: HashMap::new(),
    };
    std::fs::create_dir_all(agent.home.join("archived"))?;
    let mut messages = FramedRead::new(tokio::io::stdin(), Framing::default());
    while let Some(message) = messages.next().await {
        let mut message = message?;
        if let (Some(id), Some(method)) = (message.get("id").cloned(), message["method"].as_str()) {
            agent.handle(Request {
                id,
                method: method.to_owned(),
                params: message["params"].take(),
            });
        }
    }
    Ok(())
}

impl Agent {
    fn handle(&mut self, request: Request) {
        let thread = request.params["threadId"].as_str().unwrap_or_default().to_owned();
        let (live, archived) = (self.home.join(&thread), self.home.join("archived").join(&thread));
        let no_history = || format!("no rollout found for thread id {thread}");
        let outcome = match request.method.as_str() {
            "initialize" => {
                Ok(json!({"userAgent": concat!("braid/", env!("CARGO_PKG_VERSION"), "-scripted")}))
            }
            "account/read" => {
                Ok(json!({"account": null, "requiresOpenaiAuth": self.home.join(LOGGED_OUT_FILE).exists()}))
            }
            "config/read" => Ok(json!({"config": {}})),
            "thread/start" => self.load(format!("{:032x}", fastrand::u128(..)), &request.params),
            // As in Codex, a thread that is still loaded keeps its old settings.
            "thread/resume" if self.threads.contains_key(&thread) => Ok(json!({"thread": {"id": thread}})),
            "thread/resume" if live.is_file() => self.load(thread.clone(), &request.params),
            "thread/resume" => Err(no_history()),
            "thread/unsubscribe" => {
                self.threads.remove(&thread);
                Ok(json!({}))
            }
            "thread/archive" => std::fs::rename(live, archived)
                .map_err(|_| no_history())
                .map(|()| {
                    self.threads.remove(&thread);
                    json!({})
                }),
            "thread/delete" => {
                self.threads.remove(&thread);
                let file = if archived.exists() { archived } else { live };
                std::fs::remove_file(file)
                    .map(|()| json!({}))
                    .map_err(|_| no_history())
            }
            "thread/unarchive" => std::fs::rename(archived, live)
                .map(|()| json!({}))
                .map_err(|_| no_history()),
            _ => match self.threads.get(&thread) {
                Some(mailbox) => {
                    if let Err(unsent) = mailbox.send(request) {
                        unsent.0.answer(Err("the thread has failed".to_owned()));
                    }
                    return;
                }
                None => Err(format!("thread not found: {thread}")),
            },
        };
        request.answer(outcome);
    }

    fn load(&mut self, id: String, settings: &Value) -> Result<Value, String> {
        let thread = Thread::load(&id, self.home.join(&id), settings, self.model.clone());
        self.threads
            .insert(id.clone(), thread.map_err(|error| error.to_string())?.spawn());
        Ok(json!({"thread": {"id": id}}))
    }
}

impl Request {
    fn answer(&self, outcome: Result<Value, String>) {
        say(&match outcome {
            Ok(result) => json!({"id": self.id, "result": result}),
            Err(message) => json!({"id": self.id, "error": {"code": -32600, "message": message}}),
        });
    }
}

fn notify(method: &str, params: Value) {
    say(&json!({"method": method, "params": params}));
}

fn say(message: &Value) {
    println!("{message}");
}
