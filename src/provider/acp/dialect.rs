//! One ACP session's messages, to and from turn events.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{AUTH_REQUIRED, detail, find};
use crate::agent_session::{FailureKind, TurnEnd, TurnEvent, TurnInput};
use crate::provider::dialect::{
    Dialect, Effect, error_of, failed, method_not_found, prompt, request_id, response_id, text,
};
use crate::provider::failure::{classify, unix_time};
use crate::time::Time;

/// A streamed message is passed on in pieces of about this size, so that an endless one is never held.
const MAX_MESSAGE_BYTES: usize = 1 << 20;

pub struct AcpDialect {
    session: String,
    steers: bool,
    /// Instructions for the first prompt, when the agent has no place for a system prompt.
    preamble: Option<String>,
    last_id: u64,
    turn: Option<Turn>,
    /// The agent compacted its history between turns, which the next turn reports.
    compacted_idle: bool,
}

#[derive(Default)]
struct Turn {
    /// The id of its prompt, whose response ends it.
    call: u64,
    interrupted: bool,
    /// Receipts, by the id of the request that carries the steer.
    offered: HashMap<u64, u64>,
    /// Steers that the agent has queued. The model's next step shows that they were read.
    queued: Vec<u64>,
    message: String,
    /// The titles of tool calls whose arguments are still being streamed, by id.
    unannounced: HashMap<String, String>,
    limit_resets_at: Option<Time>,
}

impl AcpDialect {
    pub fn new(session: &str, steers: bool, preamble: Option<String>) -> Self {
        Self { session: session.to_owned(), steers, preamble, last_id: 0, turn: None, compacted_idle: false }
    }

    fn request(&mut self, method: &str, mut params: Value) -> Effect {
        self.last_id += 1;
        params["sessionId"] = self.session.as_str().into();
        Effect::Send(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}))
    }

    fn response(&mut self, id: u64, response: &Value) -> Vec<Effect> {
        if let Some(turn) = self.turn.take_if(|turn| turn.call == id) {
            return turn.end(response);
        }
        if let Some(turn) = &mut self.turn {
            let receipt = turn.offered.remove(&id);
            turn.queued.extend(receipt.filter(|_| response["result"]["outcome"] == "injected"));
        }
        Vec::new()
    }
}

impl Dialect for AcpDialect {
    fn start(&mut self, input: TurnInput) -> Vec<Effect> {
        let texts = self.preamble.take().into_iter().chain([prompt(input)]);
        let blocks: Value = texts.map(|text| json!({"type": "text", "text": text})).collect();
        let mut effects = vec![self.request("session/prompt", json!({"prompt": blocks}))];
        self.turn = Some(Turn { call: self.last_id, ..Turn::default() });
        effects
            .extend(std::mem::take(&mut self.compacted_idle).then_some(Effect::Emit(TurnEvent::Compacted)));
        effects
    }

    fn steer(&mut self, receipt: u64, input: TurnInput) -> Vec<Effect> {
        let Some(turn) = self.turn.as_mut().filter(|turn| self.steers && !turn.interrupted) else {
            return Vec::new();
        };
        turn.offered.insert(self.last_id + 1, receipt);
        // Without this behaviour, a steer that just misses its turn would start another.
        let meta = json!({"steering": {"idleBehavior": "promptRequired"}});
        let params = json!({"prompt": [{"type": "text", "text": prompt(input)}], "_meta": meta});
        vec![self.request("_session/steering", params)]
    }

    fn interrupt(&mut self) -> Vec<Effect> {
        let Some(turn) = &mut self.turn else { return Vec::new() };
        turn.interrupted = true;
        vec![Effect::Send(
            json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": self.session}}),
        )]
    }

    fn receive(&mut self, message: &Value) -> Vec<Effect> {
        if let Some(id) = response_id(message) {
            return self.response(id, message);
        }
        let update = &message["params"]["update"];
        let compacted = update["sessionUpdate"] == "compaction_update" && update["status"] == "completed";
        match &mut self.turn {
            Some(_) if compacted => vec![Effect::Emit(TurnEvent::Compacted)],
            Some(turn) => turn.update(update),
            None => {
                self.compacted_idle |= compacted;
                Vec::new()
            }
        }
    }

    /// Nobody is there to ask, so every permission is given, but none is remembered in the user's settings.
    fn answer(message: &Value) -> Option<Value> {
        let id = request_id(message)?;
        if message["method"] != "session/request_permission" {
            return Some(json!({"jsonrpc": "2.0", "id": id, "error": method_not_found()}));
        }
        let options = &message["params"]["options"];
        let outcome = match find(options, "kind", "allow_once").or(find(options, "kind", "reject_once")) {
            Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
            None => json!({"outcome": "cancelled"}),
        };
        Some(json!({"jsonrpc": "2.0", "id": id, "result": {"outcome": outcome}}))
    }
}

impl Turn {
    fn update(&mut self, update: &Value) -> Vec<Effect> {
        let mut effects = vec![Effect::PROGRESS];
        match text(&update["sessionUpdate"]) {
            "agent_message_chunk" => {
                self.message.push_str(text(&update["content"]["text"]));
                if self.message.len() > MAX_MESSAGE_BYTES {
                    effects.extend(self.take_message());
                }
            }
            "tool_call" => {
                effects.extend(self.take_message());
                effects.extend(self.take_receipts());
                self.unannounced.insert(text(&update["toolCallId"]).to_owned(), String::new());
                effects.extend(self.announce(update));
            }
            "tool_call_update" => effects.extend(self.announce(update)),
            _ => {
                let limit = &update["_meta"]["_claude/rateLimit"];
                if limit.is_object() {
                    self.limit_resets_at =
                        limit["resetsAt"].as_i64().filter(|_| limit["status"] == "rejected").map(unix_time);
                }
            }
        }
        effects
    }

    /// Reports a tool call once: by its command as soon as that is known, or else by its title when it runs.
    fn announce(&mut self, update: &Value) -> Option<Effect> {
        let id = text(&update["toolCallId"]);
        let title = self.unannounced.get_mut(id)?;
        let command = update["rawInput"]["command"].as_str();
        if let Some(better) = command.or(update["title"].as_str()) {
            better.clone_into(title);
        }
        let ready = command.is_some() || update["status"].as_str().is_some_and(|status| status != "pending");
        ready.then(|| self.unannounced.remove(id))?.map(Effect::command)
    }

    fn take_message(&mut self) -> Option<Effect> {
        (!self.message.is_empty()).then(|| Effect::message(std::mem::take(&mut self.message)))
    }

    fn take_receipts(&mut self) -> impl Iterator<Item = Effect> {
        self.queued.drain(..).map(|receipt| Effect::Emit(TurnEvent::SteerRead(receipt)))
    }

    fn end(mut self, response: &Value) -> Vec<Effect> {
        let result = &response["result"];
        let end = match (error_of(response), text(&result["stopReason"])) {
            (Some(_), _) if self.interrupted => TurnEnd::Interrupted,
            (Some(error), _) if error["code"] == AUTH_REQUIRED => {
                failed(FailureKind::LoggedOut, detail(error))
            }
            (Some(error), _) => failed(classify(&detail(error), self.limit_resets_at), detail(error)),
            (None, "end_turn") => TurnEnd::Completed,
            (None, "cancelled") => TurnEnd::Interrupted,
            (None, reason) => {
                failed(FailureKind::Other, format!("the agent stopped with the reason {reason:?}"))
            }
        };
        let mut effects = Vec::from_iter(self.take_message());
        if end == TurnEnd::Completed {
            effects.extend(self.take_receipts());
        }
        if result["usage"].is_object() {
            let input = ["inputTokens", "cachedReadTokens", "cachedWriteTokens"];
            effects.push(Effect::usage(&result["usage"], &input, "outputTokens"));
        }
        effects.push(Effect::Emit(TurnEvent::Ended(end)));
        effects
    }
}
