//! A thread of the scripted agent: its settings, its history, and its life between turns.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::command::Shell;
use super::model::Model;
use super::turn::Turn;
use super::{Request, WINDOW_VARIABLE};

pub struct Thread {
    pub id: String,
    pub model: Arc<Model>,
    pub shell: Shell,
    pub total_tokens: u64,
    model_name: Value,
    reasoning: Value,
    /// Items of the Responses API, the instructions first.
    history: Vec<Value>,
    /// Holds the first `saved` items, one to a line. It does not exist until the thread has had input.
    file: PathBuf,
    saved: usize,
}

impl Thread {
    /// As in Codex, a resumed thread keeps its first instructions and forgets everything else that it was told.
    pub fn load(id: &str, file: PathBuf, settings: &Value, model: Arc<Model>) -> io::Result<Self> {
        let mut history = Vec::new();
        if file.exists() {
            // A kill may have cut the last line short.
            history.extend(
                std::fs::read_to_string(&file)?
                    .lines()
                    .flat_map(serde_json::from_str::<Value>),
            );
        }
        let saved = history.len();
        if history.is_empty() {
            history.push(message(
                "developer",
                settings["developerInstructions"].as_str().unwrap_or_default(),
            ));
        }
        Ok(Self {
            id: id.to_owned(),
            model,
            shell: Shell::new(id, settings),
            total_tokens: 0,
            model_name: settings["model"].as_str().unwrap_or("scripted-model").into(),
            reasoning: json!({"effort": settings["config"]["model_reasoning_effort"]}),
            history,
            file,
            saved,
        })
    }

    /// Serves the thread until its mailbox is dropped.
    pub fn spawn(mut self) -> mpsc::UnboundedSender<Request> {
        let (mailbox, mut requests) = mpsc::unbounded_channel::<Request>();
        tokio::spawn(async move {
            while let Some(request) = requests.recv().await {
                match request.method.as_str() {
                    "turn/start" => Turn::run(&mut self, &request, &mut requests).await,
                    _ => self.handle(&request),
                }
            }
        });
        mailbox
    }

    /// Answers a request that no running turn has claimed.
    pub fn handle(&mut self, request: &Request) {
        request.answer(match request.method.as_str() {
            "thread/inject_items" => {
                let mut items = request.params["items"].as_array().into_iter().flatten();
                let recorded = items.try_for_each(|item| self.record(item.clone()));
                recorded.map(|()| json!({})).map_err(|error| error.to_string())
            }
            // Every command is waited for, so none is ever in the background.
            "thread/backgroundTerminals/clean" => Ok(json!({})),
            "turn/steer" => Err("no active turn to steer".to_owned()),
            "turn/interrupt" => Err("no active turn to interrupt".to_owned()),
            method => Err(format!("unknown method `{method}`")),
        });
    }

    pub fn record(&mut self, item: Value) -> io::Result<()> {
        self.history.push(item);
        let lines: String = self.history[self.saved..]
            .iter()
            .map(|item| format!("{item}\n"))
            .collect();
        File::options()
            .create(true)
            .append(true)
            .open(&self.file)?
            .write_all(lines.as_bytes())?;
        self.saved = self.history.len();
        Ok(())
    }

    pub fn exceeds_window(&self) -> bool {
        let Ok(window) = std::env::var(WINDOW_VARIABLE) else {
            return false;
        };
        let bytes: usize = self.history.iter().map(|item| item.to_string().len()).sum();
        window.parse().is_ok_and(|window: usize| bytes > window)
    }

    pub fn compact(&mut self) -> io::Result<()> {
        self.history.truncate(1);
        self.saved = 0;
        std::fs::write(&self.file, "")?;
        self.record(message("user", "The earlier conversation was compacted."))
    }

    pub fn model_request(&self) -> Value {
        let tools = json!([{"type": "function", "name": "exec_command"}]);
        json!({"model": self.model_name, "reasoning": self.reasoning, "input": self.history, "tools": tools, "stream": true})
    }
}

pub fn message(role: &str, text: &str) -> Value {
    json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]})
}
