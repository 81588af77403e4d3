//! One ACP session's messages, to and from turn events.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::calls::Calls;
use super::messages::{
    Answer, Block, Choice, PermissionKind, PermissionRequest, PromptCapabilities, PromptResult,
    REQUEST_PERMISSION, Request, SessionUpdate, Status, SteerResult, Update,
};
use super::outcome::{self, Evidence};
use crate::agent_session::{Cost, FailureKind, Spending, TurnEnd, TurnEvent, TurnInput};
use crate::provider::dialect::{self, Dialect, failed, prompt};
use crate::provider::rpc::{self, Message, Outcome};

/// A streamed message is passed on in pieces of about this size, so that an endless one is never held.
const MAX_MESSAGE_BYTES: usize = 1 << 20;

type Output = dialect::Output<Message>;

pub struct AcpDialect {
    session_id: String,
    /// Instructions for the first prompt, when the agent has no place for a system prompt.
    preamble: Option<String>,
    /// The protocol forbids sending an image to an agent that has not offered to take one.
    takes_images: bool,
    last_request_id: u64,
    turn: Option<Turn>,
    /// The next turn reports it.
    compacted_between_turns: bool,
}

#[derive(Default)]
struct Turn {
    /// The response to this request ends the turn.
    prompt_id: u64,
    is_interrupted: bool,
    /// The receipts of steers that the agent has not yet accepted, by their request's id.
    sent_steers: HashMap<u64, u64>,
    /// The receipts of steers that the agent has accepted. The model's next step shows that they were read.
    queued_steers: Vec<u64>,
    /// The message that is being streamed.
    message: String,
    calls: Calls,
    /// The tokens come only with the turn's end.
    spending: Spending,
    evidence: Evidence,
}

impl Dialect for AcpDialect {
    type Incoming = Message;
    type Outgoing = Message;

    fn start(&mut self, input: TurnInput) -> Vec<Output> {
        let mut blocks = Vec::new();
        if let Some(text) = self.preamble.take() {
            blocks.push(Block::Text { text });
        }
        blocks.extend(content(input, self.takes_images));
        let request = Request::Prompt {
            session_id: &self.session_id,
            prompt: blocks,
        };
        self.last_request_id += 1;
        self.turn = Some(Turn {
            prompt_id: self.last_request_id,
            ..Turn::default()
        });

        let mut outputs = vec![Output::Send(Message::request(self.last_request_id, &request))];
        if std::mem::take(&mut self.compacted_between_turns) {
            outputs.push(Output::Emit(TurnEvent::Compacted));
        }
        outputs
    }

    /// An agent that cannot be steered refuses the request, and so no receipt follows.
    fn steer(&mut self, receipt: u64, input: TurnInput) -> Vec<Output> {
        let Some(turn) = &mut self.turn else {
            return Vec::new();
        };
        if turn.is_interrupted {
            return Vec::new();
        }
        let request = Request::Steer {
            session_id: &self.session_id,
            prompt: content(input, self.takes_images),
            // Without this, a steer that just misses its turn would start another.
            meta: json!({"steering": {"idleBehavior": "promptRequired"}}),
        };
        self.last_request_id += 1;
        turn.sent_steers.insert(self.last_request_id, receipt);
        vec![Output::Send(Message::request(self.last_request_id, &request))]
    }

    fn interrupt(&mut self) -> Vec<Output> {
        let Some(turn) = &mut self.turn else {
            return Vec::new();
        };
        turn.is_interrupted = true;
        vec![Output::Send(Message::notification(&Request::Cancel {
            session_id: &self.session_id,
        }))]
    }

    fn receive(&mut self, message: Message) -> Vec<Output> {
        match message {
            Message::Response { id, outcome } => self.on_response(&id, outcome),
            // Every other request has a fixed answer.
            Message::Request { id, params, .. } => vec![Output::Send(self.answer_permission(&id, &params))],
            Message::Notification { method, params } if method == "session/update" => {
                let parsed: Option<SessionUpdate> = rpc::parse(&method, &params);
                self.on_update(parsed.map_or(Update::Other, |parsed| parsed.update))
            }
            Message::Notification { .. } => self.on_update(Update::Other),
        }
    }

    fn fixed_answer(message: &Message) -> Option<Message> {
        let Message::Request { id, method, .. } = message else {
            return None;
        };
        let outcome = match method.as_str() {
            REQUEST_PERMISSION => return None,
            "cursor/ask_question" => Choice::Skipped {
                reason: "Nobody is here to answer. Ask in a comment.",
            },
            "cursor/create_plan" => Choice::Accepted,
            _ => return Some(Message::method_not_found(id)),
        };
        Some(Message::result(id, Answer { outcome }))
    }
}

impl AcpDialect {
    pub fn new(session_id: &str, preamble: Option<String>) -> Self {
        Self {
            session_id: session_id.to_owned(),
            preamble,
            takes_images: false,
            last_request_id: 0,
            turn: None,
            compacted_between_turns: false,
        }
    }

    pub(super) fn offering(self, offer: &PromptCapabilities) -> Self {
        Self {
            takes_images: offer.image.is_offered(),
            ..self
        }
    }

    fn on_response(&mut self, id: &Value, outcome: Outcome) -> Vec<Output> {
        let Some(id) = id.as_u64() else { return Vec::new() };
        if let Some(turn) = self.turn.take_if(|turn| turn.prompt_id == id) {
            return turn.end(outcome);
        }
        if let Some(turn) = &mut self.turn
            && let Some(receipt) = turn.sent_steers.remove(&id)
            && let Ok(result) = outcome
            && let Some(SteerResult::Injected) = rpc::parse("_session/steering", &result)
        {
            turn.queued_steers.push(receipt);
        }
        Vec::new()
    }

    fn on_update(&mut self, update: Update) -> Vec<Output> {
        if let Some(turn) = &mut self.turn {
            return turn.on_update(update);
        }
        if let Update::Compaction {
            status: Status::Completed,
        } = update
        {
            self.compacted_between_turns = true;
        }
        Vec::new()
    }

    /// Nobody is there to ask, so a running turn gets every permission, but only once: none is remembered in the
    /// user's settings. An agent that works on outside a turn gets none.
    fn answer_permission(&self, id: &Value, params: &Value) -> Message {
        let is_running = self.turn.as_ref().is_some_and(|turn| !turn.is_interrupted);
        if !is_running {
            return refuse_permission(id);
        }
        let Some(PermissionRequest { options }) = rpc::parse(REQUEST_PERMISSION, params) else {
            return refuse_permission(id);
        };
        let find = |kind| options.iter().find(|option| option.kind == kind);
        let Some(option) = find(PermissionKind::AllowOnce).or(find(PermissionKind::RejectOnce)) else {
            return refuse_permission(id);
        };
        let outcome = Choice::Selected {
            option_id: option.option_id.clone(),
        };
        Message::result(id, Answer { outcome })
    }
}

fn content(input: TurnInput, takes_images: bool) -> Vec<Block> {
    let mut blocks = vec![Block::Text { text: prompt(&input) }];
    if takes_images {
        blocks.extend(input.images.into_iter().map(Block::Image));
    }
    blocks
}

pub fn refuse_permission(id: &Value) -> Message {
    Message::result(
        id,
        Answer {
            outcome: Choice::Cancelled,
        },
    )
}

impl Turn {
    fn on_update(&mut self, update: Update) -> Vec<Output> {
        let mut outputs = vec![Output::progress()];
        match update {
            Update::AgentMessageChunk {
                content: Block::Text { text },
            } => {
                self.evidence.has_output = true;
                self.message.push_str(&text);
                if self.message.len() > MAX_MESSAGE_BYTES {
                    outputs.extend(self.take_message());
                }
            }
            Update::ToolCall(call) => {
                self.evidence.has_output = true;
                outputs.extend(self.take_message());
                outputs.extend(self.take_receipts());
                outputs.extend(self.calls.begin(call));
            }
            Update::ToolCallChanged(call) => outputs.extend(self.calls.update(call)),
            Update::Compaction {
                status: Status::InProgress,
            } => {
                outputs.extend(self.take_message());
                outputs.push(Output::CompactionStarted);
            }
            Update::Compaction {
                status: Status::Completed,
            } => outputs.push(Output::Emit(TurnEvent::Compacted)),
            Update::Usage { extensions, cost } => {
                if let Some(cost) = cost
                    && cost.currency == "USD"
                {
                    self.spending.cost = Some(Cost::OfTheSession(cost.amount));
                }
                if let Some(extensions) = extensions {
                    self.evidence.plan_limit = extensions.plan_limit.or(self.evidence.plan_limit.take());
                    self.spending.model = extensions.model.or(self.spending.model.take());
                }
            }
            _ => {}
        }
        outputs
    }

    fn take_message(&mut self) -> Option<Output> {
        if self.message.is_empty() {
            return None;
        }
        Some(Output::message(std::mem::take(&mut self.message)))
    }

    fn take_receipts(&mut self) -> impl Iterator<Item = Output> {
        self.queued_steers
            .drain(..)
            .map(|receipt| Output::Emit(TurnEvent::SteerRead(receipt)))
    }

    fn end(mut self, outcome: Outcome) -> Vec<Output> {
        let mut usage = None;
        let end = match outcome {
            Err(_) if self.is_interrupted => TurnEnd::Interrupted,
            Err(error) => outcome::after_error(&error, &self.evidence),
            Ok(result) => match rpc::parse::<PromptResult>("session/prompt", &result) {
                Some(result) => {
                    usage = result.usage;
                    outcome::after_stop(result.stop_reason, &self.message, &self.evidence)
                }
                None => failed(
                    FailureKind::Other,
                    "the agent stopped with no reason that Braid can read",
                ),
            },
        };

        let mut outputs = Vec::from_iter(self.take_message());
        if end == TurnEnd::Completed {
            outputs.extend(self.take_receipts());
        }
        if let Some(usage) = usage {
            self.spending.tokens = dialect::tokens(
                usage.input_tokens.unwrap_or_default(),
                usage.cached_write_tokens.unwrap_or_default(),
                usage.cached_read_tokens.unwrap_or_default(),
                usage.output_tokens.unwrap_or_default(),
            );
        }
        if self.spending != Spending::default() {
            outputs.push(Output::usage(self.spending));
        }
        outputs.push(Output::Emit(TurnEvent::Ended(end)));
        outputs
    }
}
