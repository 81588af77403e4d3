//! Pi's commands and events, to and from turn events.

use serde_json::{Value, json};

use crate::agent_session::{FailureKind, TurnEnd, TurnEvent, TurnInput};
use crate::provider::dialect::{Dialect, Effect, failed, prompt, text};
use crate::provider::failure::classify;

#[derive(Default)]
pub struct PiDialect {
    last_id: u64,
    turn: Option<Turn>,
}

struct Turn {
    /// The id of its prompt.
    id: String,
    /// Pi's events name no turn, so until this is set, an end is a stray one of the turn before.
    begun: bool,
    interrupted: bool,
    /// Steers by their text, which is all that Pi gives back when it reads one.
    unread: Vec<(u64, String)>,
    /// As of the latest message from the model. A retry may yet change it.
    outcome: TurnEnd,
}

impl PiDialect {
    fn end(&mut self, end: TurnEnd) -> Vec<Effect> {
        let mut effects = self.turn.take().map(|turn| turn.withdraw_steers()).unwrap_or_default();
        effects.push(Effect::Emit(TurnEvent::Ended(end)));
        effects
    }
}

impl Dialect for PiDialect {
    fn start(&mut self, input: TurnInput) -> Vec<Effect> {
        self.last_id += 1;
        let id = self.last_id.to_string();
        let command = json!({"id": id, "type": "prompt", "message": prompt(input)});
        let outcome = TurnEnd::Completed;
        self.turn = Some(Turn { id, begun: false, interrupted: false, unread: Vec::new(), outcome });
        vec![Effect::Send(command)]
    }

    fn steer(&mut self, receipt: u64, input: TurnInput) -> Vec<Effect> {
        let Some(turn) = self.turn.as_mut().filter(|turn| !turn.interrupted) else { return Vec::new() };
        let message = prompt(input);
        let command = json!({"type": "steer", "message": message});
        turn.unread.push((receipt, message));
        vec![Effect::Send(command)]
    }

    fn interrupt(&mut self) -> Vec<Effect> {
        let Some(turn) = &mut self.turn else { return Vec::new() };
        turn.interrupted = true;
        let mut effects = turn.withdraw_steers();
        effects.push(Effect::Send(json!({"type": "abort"})));
        effects
    }

    fn receive(&mut self, message: &Value) -> Vec<Effect> {
        let Some(turn) = &mut self.turn else { return Vec::new() };
        let kind = text(&message["type"]);
        if kind == "agent_settled" {
            let aborted =
                message["aborted"] == true || (turn.interrupted && turn.outcome != TurnEnd::Completed);
            let end = if aborted { TurnEnd::Interrupted } else { turn.outcome.clone() };
            return if turn.begun { self.end(end) } else { Vec::new() };
        }
        match kind {
            "response" if message["id"] != turn.id => Vec::new(),
            "response" if message["success"] != true => {
                let detail = text(&message["error"]);
                self.end(failed(classify(detail, None), detail))
            }
            "response" if message["data"]["disposition"] == "handled" => {
                self.end(failed(FailureKind::Other, "one of Pi's extensions took the prompt"))
            }
            // An abort that comes before the run has begun does nothing, so it is sent again.
            "response" | "agent_start" => {
                turn.begun = true;
                if turn.interrupted { self.interrupt() } else { vec![Effect::PROGRESS] }
            }
            "message_end" => turn.message(&message["message"]),
            "tool_execution_start" => {
                let arguments = &message["args"];
                let summary = || format!("{} {}", text(&message["toolName"]), text(&arguments["path"]));
                vec![Effect::command(arguments["command"].as_str().map_or_else(summary, str::to_owned))]
            }
            "compaction_end" if message["result"].is_object() => vec![Effect::Emit(TurnEvent::Compacted)],
            _ => vec![Effect::PROGRESS],
        }
    }

    fn answer(message: &Value) -> Option<Value> {
        (message["type"] == "extension_ui_request")
            .then(|| json!({"type": "extension_ui_response", "id": message["id"], "cancelled": true}))
    }
}

impl Turn {
    /// Pi would otherwise keep an unread steer, and give it to the model in a later turn with no receipt.
    fn withdraw_steers(&self) -> Vec<Effect> {
        Vec::from_iter((!self.unread.is_empty()).then(|| Effect::Send(json!({"type": "clear_queue"}))))
    }

    fn message(&mut self, message: &Value) -> Vec<Effect> {
        let content = &message["content"];
        let parts = content.as_array().into_iter().flatten().map(|part| text(&part["text"]));
        let said: String = parts.chain([text(content)]).collect();
        match text(&message["role"]) {
            "user" => match self.unread.iter().position(|(_, steer)| *steer == said) {
                Some(index) => vec![Effect::Emit(TurnEvent::SteerRead(self.unread.remove(index).0))],
                None => vec![Effect::PROGRESS],
            },
            "assistant" => {
                let detail = text(&message["errorMessage"]);
                self.outcome = match text(&message["stopReason"]) {
                    "error" => failed(classify(detail, None), detail),
                    "aborted" => TurnEnd::Interrupted,
                    _ => TurnEnd::Completed,
                };
                let mut effects =
                    vec![Effect::usage(&message["usage"], &["input", "cacheRead", "cacheWrite"], "output")];
                effects.extend((!said.is_empty()).then(|| Effect::message(said)));
                effects
            }
            _ => vec![Effect::PROGRESS],
        }
    }
}
