//! A turn of the scripted agent: ask the model, run its command, and repeat.

use std::io;
use std::pin::pin;

use nix::sys::signal::{Signal, raise};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::model::ModelError;
use super::thread::{Thread, message};
use super::{Request, fault, notify};

pub struct Turn<'a> {
    id: String,
    thread: &'a mut Thread,
    requests: &'a mut mpsc::UnboundedReceiver<Request>,
    /// The parameters of the start and of steers. They wait for the running step, and an interrupt loses them.
    unread: Vec<Value>,
    ignores_interrupts: bool,
}

enum Stop {
    Interrupted,
    Failed(ModelError),
}

impl<'a> Turn<'a> {
    pub async fn run(
        thread: &'a mut Thread,
        start: &Request,
        requests: &'a mut mpsc::UnboundedReceiver<Request>,
    ) {
        let id = format!("{:032x}", fastrand::u128(..));
        let mut turn = Self {
            id,
            thread,
            requests,
            unread: vec![start.params.clone()],
            ignores_interrupts: false,
        };
        let running = json!({"turn": {"id": turn.id, "status": "inProgress"}});
        start.answer(Ok(running.clone()));
        turn.notify("turn/started", running);
        let (status, error) = match turn.work().await {
            Ok(()) => ("completed", Value::Null),
            Err(Stop::Interrupted) => ("interrupted", Value::Null),
            Err(Stop::Failed(ModelError {
                message,
                info,
                resets_at,
            })) => {
                if let Some(resets_at) = resets_at {
                    let limits = json!({"primary": {"usedPercent": 100, "resetsAt": resets_at}});
                    notify("account/rateLimits/updated", json!({"rateLimits": limits}));
                }
                let error = json!({"message": message, "codexErrorInfo": info});
                turn.notify("error", json!({"error": error, "willRetry": false}));
                ("failed", error)
            }
        };
        turn.notify(
            "turn/completed",
            json!({"turn": {"id": turn.id, "status": status, "error": error}}),
        );
    }

    async fn work(&mut self) -> Result<(), Stop> {
        if self.thread.exceeds_window() {
            self.item("item/started", json!({"type": "contextCompaction"}));
            self.thread.compact()?;
            self.item("item/completed", json!({"type": "contextCompaction"}));
        }
        // The model learns that a turn was abandoned when the response that it last gave is closed.
        let mut _held;
        loop {
            self.read_input()?;
            let (model, request) = (self.thread.model.clone(), self.thread.model_request());
            let answer = self.attend(model.ask(request)).await?.map_err(Stop::Failed)?;
            _held = answer.response;
            self.report_usage(&answer.usage);
            let item = answer.item;
            if item["type"] == "function_call" {
                self.call(item).await?;
                continue;
            }
            self.item(
                "item/completed",
                json!({"type": "agentMessage", "text": item["content"][0]["text"]}),
            );
            self.thread.record(item)?;
            if self.unread.is_empty() {
                return Ok(());
            }
        }
    }

    fn read_input(&mut self) -> io::Result<()> {
        for params in std::mem::take(&mut self.unread) {
            let parts = params["input"].as_array().into_iter().flatten();
            let text = parts
                .clone()
                .filter_map(|part| part["text"].as_str())
                .collect::<Vec<_>>()
                .join("\n");
            self.thread.record(message("user", &text))?;
            for url in parts.filter_map(|part| part["url"].as_str()) {
                let image = json!({"type": "input_image", "image_url": url});
                self.thread
                    .record(json!({"type": "message", "role": "user", "content": [image]}))?;
            }
            self.item(
                "item/completed",
                json!({"type": "userMessage", "clientId": params["clientUserMessageId"]}),
            );
        }
        Ok(())
    }

    async fn call(&mut self, call: Value) -> Result<(), Stop> {
        let arguments: Value =
            serde_json::from_str(call["arguments"].as_str().unwrap_or_default()).map_err(io::Error::from)?;
        let id = call["call_id"].clone();
        self.thread.record(call)?;
        let outcome = self.execute(arguments["cmd"].as_str().unwrap_or_default()).await;
        let output = match &outcome {
            Ok((code, text)) => format!("Process exited with code {code}\nOutput:\n{text}"),
            Err(_) => "aborted".to_owned(),
        };
        self.thread
            .record(json!({"type": "function_call_output", "call_id": id, "output": output}))?;
        outcome.map(drop)
    }

    async fn execute(&mut self, command: &str) -> Result<(i32, String), Stop> {
        match command {
            fault::IGNORE_INTERRUPTS => self.ignores_interrupts = true,
            fault::CRASH => raise(Signal::SIGKILL).map_err(io::Error::from)?,
            fault::COMPACT => {
                self.thread.compact()?;
                self.item("item/completed", json!({"type": "contextCompaction"}));
            }
            _ => {
                self.item(
                    "item/started",
                    json!({"type": "commandExecution", "command": command}),
                );
                let (code, text) = self.attend(self.thread.shell.clone().run(command)).await??;
                self.item(
                    "item/completed",
                    json!({"type": "commandExecution", "command": command, "exitCode": code, "aggregatedOutput": text}),
                );
                return Ok((code, text));
            }
        }
        Ok((0, String::new()))
    }

    /// Answers requests until `step` is done, or drops it at an interrupt.
    async fn attend<T>(&mut self, step: impl Future<Output = T>) -> Result<T, Stop> {
        let mut step = pin!(step);
        loop {
            let request = tokio::select! {
                biased;
                request = self.requests.recv() => request.ok_or(Stop::Interrupted)?,
                output = &mut step => return Ok(output),
            };
            let named = request
                .params
                .get("expectedTurnId")
                .or(request.params.get("turnId"));
            match request.method.as_str() {
                _ if named.is_some_and(|id| *id != self.id) => {
                    request.answer(Err(format!("expected active turn id {}", self.id)));
                }
                "turn/interrupt" if self.ignores_interrupts => {}
                "turn/interrupt" => {
                    request.answer(Ok(json!({})));
                    return Err(Stop::Interrupted);
                }
                "turn/start" | "turn/steer" => {
                    request.answer(Ok(json!({"turnId": self.id, "turn": {"id": self.id}})));
                    self.unread.push(request.params);
                }
                _ => self.thread.handle(&request),
            }
        }
    }

    fn report_usage(&mut self, usage: &Value) {
        self.thread.total_tokens += usage["total_tokens"].as_u64().unwrap_or(0);
        let last = json!({
            "inputTokens": usage["input_tokens"],
            "cachedInputTokens": usage["input_tokens_details"]["cached_tokens"],
            "outputTokens": usage["output_tokens"],
        });
        let usage = json!({"total": {"totalTokens": self.thread.total_tokens}, "last": last});
        self.notify("thread/tokenUsage/updated", json!({"tokenUsage": usage}));
    }

    fn item(&self, method: &str, item: Value) {
        self.notify(method, json!({"item": item}));
    }

    fn notify(&self, method: &str, mut params: Value) {
        params["threadId"] = self.thread.id.as_str().into();
        params["turnId"] = self.id.as_str().into();
        notify(method, params);
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Failed(ModelError::other(error))
    }
}
