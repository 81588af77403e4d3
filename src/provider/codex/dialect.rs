//! One Codex thread's messages, to and from turn events.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::agent_session::{FailureKind, TurnEnd, TurnEvent, TurnInput};
use crate::provider::dialect::{
    Dialect, Effect, error_of, failed, method_not_found, prompt, request_id, response_id, text,
};
use crate::provider::failure::unix_time;
use crate::time::Time;

/// A turn's input stops at 1,048,576 characters. Only a larger Context is injected first, because each request costs
/// Codex a start of its sandbox.
const MAX_INPUT_BYTES: usize = 1_000_000;

pub struct CodexDialect {
    thread: String,
    last_id: u64,
    turn: Option<Turn>,
    /// A late or repeated message about one of these must not be taken for news of the running turn.
    ended_turns: HashSet<String>,
    /// The thread's token count, by which a repeated report is known.
    total_usage: Value,
    limit_resets_at: Option<Time>,
}

struct Turn {
    phase: Phase,
    interrupted: bool,
    /// Steers that came before Codex had named the turn.
    held: Vec<(u64, TurnInput)>,
    unread: HashSet<u64>,
}

enum Phase {
    Injecting { call: u64, request: String },
    Starting { call: u64 },
    Running { id: String },
}

impl CodexDialect {
    pub fn new(thread: &str) -> Self {
        Self {
            thread: thread.to_owned(),
            last_id: 0,
            turn: None,
            ended_turns: HashSet::new(),
            total_usage: Value::Null,
            limit_resets_at: None,
        }
    }

    fn request(&mut self, method: &str, mut params: Value) -> Effect {
        self.last_id += 1;
        params["threadId"] = self.thread.as_str().into();
        Effect::Send(json!({"id": self.last_id, "method": method, "params": params}))
    }

    fn request_turn(&mut self, request: &str) -> (Effect, Phase) {
        let effect = self.request("turn/start", json!({"input": [{"type": "text", "text": request}]}));
        (effect, Phase::Starting { call: self.last_id })
    }

    fn response(&mut self, id: u64, response: &Value) -> Vec<Effect> {
        let Some(turn) = &mut self.turn else { return Vec::new() };
        if !matches!(turn.phase, Phase::Injecting { call, .. } | Phase::Starting { call } if call == id) {
            return Vec::new();
        }
        if let Some(error) = error_of(response) {
            return self.end(failed(FailureKind::Other, text(&error["message"])));
        }
        match &mut turn.phase {
            Phase::Injecting { .. } if turn.interrupted => self.end(TurnEnd::Interrupted),
            Phase::Injecting { request, .. } => {
                let request = std::mem::take(request);
                let (effect, phase) = self.request_turn(&request);
                self.turn = self.turn.take().map(|turn| Turn { phase, ..turn });
                vec![effect]
            }
            _ => match response["result"]["turn"]["id"].as_str() {
                Some(id) => self.run(id),
                None => self.end(failed(FailureKind::Other, "Codex started a turn without an id")),
            },
        }
    }

    /// Sends what was waiting for the turn's id.
    fn run(&mut self, id: &str) -> Vec<Effect> {
        let Some(turn) = &mut self.turn else { return Vec::new() };
        turn.phase = Phase::Running { id: id.to_owned() };
        if turn.interrupted {
            return self.interrupt();
        }
        let held = std::mem::take(&mut turn.held);
        held.into_iter().flat_map(|(receipt, input)| self.steer(receipt, input)).collect()
    }

    fn notification(&mut self, method: &str, params: &Value) -> Vec<Effect> {
        if method == "account/rateLimits/updated" {
            self.limit_resets_at = resets_at(&params["rateLimits"]);
            return Vec::new();
        }
        let about = params["turnId"].as_str().or(params["turn"]["id"].as_str());
        let current = match (self.turn.as_ref().map(|turn| &turn.phase), about) {
            (Some(Phase::Running { id }), Some(about)) => id == about,
            (Some(Phase::Running { .. }), None) => true,
            (Some(Phase::Starting { .. }), Some(about)) => !self.ended_turns.contains(about),
            _ => false,
        };
        match method {
            "thread/tokenUsage/updated" => {
                let usage = &params["tokenUsage"];
                let is_new =
                    std::mem::replace(&mut self.total_usage, usage["total"].clone()) != usage["total"];
                let spent = || Effect::usage(&usage["last"], &["inputTokens"], "outputTokens");
                // A resumed thread repeats the last report of an earlier turn, which may arrive as this one starts.
                let named = matches!(self.turn, Some(Turn { phase: Phase::Running { .. }, .. }));
                Vec::from_iter((current && named && is_new).then(spent))
            }
            _ if !current => Vec::new(),
            // An interrupt is sent again here, because Codex names a turn slightly before it can stop it.
            "turn/started" => about.map(|id| self.run(id)).unwrap_or_default(),
            "turn/completed" => {
                self.ended_turns.extend(about.map(str::to_owned));
                self.end(outcome(&params["turn"], self.limit_resets_at))
            }
            "item/started" | "item/completed" => vec![self.item(method == "item/completed", &params["item"])],
            _ => vec![Effect::PROGRESS],
        }
    }

    fn item(&mut self, completed: bool, item: &Value) -> Effect {
        match (text(&item["type"]), completed) {
            ("commandExecution", false) => Effect::command(text(&item["command"])),
            ("agentMessage", true) => Effect::message(text(&item["text"])),
            ("contextCompaction", true) => Effect::Emit(TurnEvent::Compacted),
            ("userMessage", _) => match (text(&item["clientId"]).parse(), &mut self.turn) {
                (Ok(receipt), Some(turn)) if turn.unread.contains(&receipt) => {
                    turn.unread.remove(&receipt);
                    Effect::Emit(TurnEvent::SteerRead(receipt))
                }
                _ => Effect::PROGRESS,
            },
            _ => Effect::PROGRESS,
        }
    }

    fn end(&mut self, end: TurnEnd) -> Vec<Effect> {
        self.turn = None;
        vec![Effect::Emit(TurnEvent::Ended(end))]
    }
}

impl Dialect for CodexDialect {
    fn start(&mut self, input: TurnInput) -> Vec<Effect> {
        let (effect, phase) = if input.context.len() + input.request.len() < MAX_INPUT_BYTES {
            self.request_turn(&prompt(input))
        } else {
            let content = json!([{"type": "input_text", "text": input.context}]);
            let items = json!([{"type": "message", "role": "user", "content": content}]);
            let effect = self.request("thread/inject_items", json!({"items": items}));
            (effect, Phase::Injecting { call: self.last_id, request: input.request })
        };
        self.turn = Some(Turn { phase, interrupted: false, held: Vec::new(), unread: HashSet::new() });
        vec![effect]
    }

    /// Context travels inside the steer, so that the receipt covers it and a lost steer leaves nothing behind.
    fn steer(&mut self, receipt: u64, input: TurnInput) -> Vec<Effect> {
        let Some(turn) = &mut self.turn else { return Vec::new() };
        let Phase::Running { id } = &turn.phase else {
            turn.held.push((receipt, input));
            return Vec::new();
        };
        turn.unread.insert(receipt);
        let params = json!({
            "expectedTurnId": id,
            "clientUserMessageId": receipt.to_string(),
            "input": [{"type": "text", "text": prompt(input)}],
        });
        vec![self.request("turn/steer", params)]
    }

    fn interrupt(&mut self) -> Vec<Effect> {
        let Some(turn) = &mut self.turn else { return Vec::new() };
        turn.interrupted = true;
        let Phase::Running { id } = &turn.phase else { return Vec::new() };
        let params = json!({"turnId": id});
        vec![self.request("turn/interrupt", params)]
    }

    fn receive(&mut self, message: &Value) -> Vec<Effect> {
        match response_id(message) {
            Some(id) => self.response(id, message),
            None => self.notification(text(&message["method"]), &message["params"]),
        }
    }

    fn answer(message: &Value) -> Option<Value> {
        let id = request_id(message)?;
        Some(match text(&message["method"]) {
            "item/commandExecution/requestApproval" | "item/fileChange/requestApproval" => {
                json!({"id": id, "result": {"decision": "decline"}})
            }
            _ => json!({"id": id, "error": method_not_found()}),
        })
    }
}

fn outcome(turn: &Value, resets_at: Option<Time>) -> TurnEnd {
    match text(&turn["status"]) {
        "completed" => return TurnEnd::Completed,
        "interrupted" => return TurnEnd::Interrupted,
        _ => {}
    }
    let info = &turn["error"]["codexErrorInfo"];
    let mut variants = info.as_object().into_iter().flat_map(|variants| variants.values());
    let kind = match (text(info), variants.find_map(|variant| variant["httpStatusCode"].as_u64())) {
        ("usageLimitExceeded", _) => FailureKind::UsageLimit { resets_at },
        ("contextWindowExceeded", _) => FailureKind::ContextWindow,
        ("unauthorized", _) | (_, Some(401)) => FailureKind::LoggedOut,
        _ => FailureKind::Other,
    };
    failed(kind, turn["error"]["message"].as_str().unwrap_or("Codex gave no reason"))
}

/// Work can go on once the last of the spent windows has reset.
fn resets_at(limits: &Value) -> Option<Time> {
    let windows = [&limits["primary"], &limits["secondary"]].into_iter();
    let spent = windows.filter(|window| window["usedPercent"].as_f64().is_some_and(|used| used >= 100.0));
    spent.filter_map(|window| window["resetsAt"].as_i64()).max().map(unix_time)
}
