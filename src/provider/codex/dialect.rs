//! One Codex thread's messages, to and from turn events.

use std::collections::HashSet;

use serde_json::Value;

use super::messages::{
    Approval, Content, HistoryItem, Input, Item, Notification, Request, Subject, TokenUsage, Tokens,
    TurnStarted,
};
use super::outcome::{Limits, turn_end};
use crate::agent_session::{FailureKind, Image, Spending, TurnEnd, TurnEvent, TurnInput, Usage};
use crate::provider::dialect::{self, Dialect, failed, prompt};
use crate::provider::rpc::{self, Message, Outcome};

/// Codex refuses a turn's input above 1,048,576 characters.
const MAX_INPUT_BYTES: usize = 1_000_000;

type Output = dialect::Output<Message>;

pub struct CodexDialect {
    thread: Thread,
    turn: Option<Turn>,
    /// A late or repeated message about one of these must not be taken for news of the running turn.
    ended_turns: HashSet<String>,
    /// The thread's token count, by which a repeated report is known.
    total_tokens: Option<Tokens>,
    model: Option<String>,
    limits: Limits,
}

/// Writes the thread's requests, and numbers them.
struct Thread {
    id: String,
    last_request_id: u64,
}

struct Turn {
    phase: Phase,
    is_interrupted: bool,
    /// Steers that came before Codex had named the turn.
    unsent_steers: Vec<(u64, TurnInput)>,
    unread_steers: HashSet<u64>,
}

enum Phase {
    /// Context is going into the history. `rest` then starts the turn.
    Injecting {
        request_id: u64,
        rest: TurnInput,
    },
    Starting {
        request_id: u64,
    },
    Running {
        turn_id: String,
    },
}

impl Dialect for CodexDialect {
    type Incoming = Message;
    type Outgoing = Message;

    fn start(&mut self, mut input: TurnInput) -> Vec<Output> {
        let (output, phase) = if must_inject(&input) {
            let output = self.thread.inject(&std::mem::take(&mut input.context));
            (
                output,
                Phase::Injecting {
                    request_id: self.thread.last_request_id,
                    rest: input,
                },
            )
        } else {
            let output = self.thread.start_turn(&input);
            (
                output,
                Phase::Starting {
                    request_id: self.thread.last_request_id,
                },
            )
        };
        self.turn = Some(Turn {
            phase,
            is_interrupted: false,
            unsent_steers: Vec::new(),
            unread_steers: HashSet::new(),
        });
        vec![output]
    }

    fn steer(&mut self, receipt: u64, mut input: TurnInput) -> Vec<Output> {
        let Some(turn) = &mut self.turn else {
            return Vec::new();
        };
        let Phase::Running { turn_id } = &turn.phase else {
            turn.unsent_steers.push((receipt, input));
            return Vec::new();
        };
        turn.unread_steers.insert(receipt);
        if must_inject(&input) {
            // Codex takes a thread's requests in order, so the receipt covers the injection too.
            vec![
                self.thread.inject(&std::mem::take(&mut input.context)),
                self.thread.steer(turn_id, receipt, &input),
            ]
        } else {
            vec![self.thread.steer(turn_id, receipt, &input)]
        }
    }

    fn interrupt(&mut self) -> Vec<Output> {
        let Some(turn) = &mut self.turn else {
            return Vec::new();
        };
        turn.is_interrupted = true;
        let Phase::Running { turn_id } = &turn.phase else {
            return Vec::new();
        };
        vec![self.thread.interrupt(turn_id)]
    }

    fn receive(&mut self, message: Message) -> Vec<Output> {
        match message {
            Message::Response { id, outcome } => self.on_response(&id, outcome),
            Message::Notification { method, params } => self.on_notification(&method, &params),
            Message::Request { .. } => Vec::new(),
        }
    }

    fn fixed_answer(message: &Message) -> Option<Message> {
        let Message::Request { id, method, .. } = message else {
            return None;
        };
        Some(match method.as_str() {
            "item/commandExecution/requestApproval" | "item/fileChange/requestApproval" => {
                Message::result(id, Approval::Decline)
            }
            _ => Message::method_not_found(id),
        })
    }
}

impl CodexDialect {
    pub fn new(thread_id: &str) -> Self {
        Self {
            thread: Thread {
                id: thread_id.to_owned(),
                last_request_id: 0,
            },
            turn: None,
            ended_turns: HashSet::new(),
            total_tokens: None,
            model: None,
            limits: Limits::default(),
        }
    }

    pub(super) fn with_model(self, model: Option<String>) -> Self {
        Self { model, ..self }
    }

    fn on_response(&mut self, id: &Value, outcome: Outcome) -> Vec<Output> {
        let Some(turn) = &mut self.turn else {
            return Vec::new();
        };
        let (Phase::Injecting { request_id, .. } | Phase::Starting { request_id }) = turn.phase else {
            return Vec::new();
        };
        if *id != request_id {
            return Vec::new();
        }
        let result = match outcome {
            Ok(result) => result,
            Err(error) => return self.end(failed(FailureKind::Other, error.message)),
        };
        match &turn.phase {
            Phase::Injecting { .. } if turn.is_interrupted => self.end(TurnEnd::Interrupted),
            Phase::Injecting { rest, .. } => {
                let output = self.thread.start_turn(rest);
                turn.phase = Phase::Starting {
                    request_id: self.thread.last_request_id,
                };
                vec![output]
            }
            _ => match rpc::parse("turn/start", &result) {
                Some(TurnStarted { turn }) => self.on_turn_named(turn.id),
                None => self.end(failed(FailureKind::Other, "Codex started a turn without an id")),
            },
        }
    }

    /// Sends what was waiting for the turn's id.
    fn on_turn_named(&mut self, turn_id: String) -> Vec<Output> {
        let Some(turn) = &mut self.turn else {
            return Vec::new();
        };
        turn.phase = Phase::Running { turn_id };
        if turn.is_interrupted {
            return self.interrupt();
        }
        let steers = std::mem::take(&mut turn.unsent_steers);
        steers
            .into_iter()
            .flat_map(|(receipt, input)| self.steer(receipt, input))
            .collect()
    }

    fn on_notification(&mut self, method: &str, params: &Value) -> Vec<Output> {
        let turn_id = Subject::of(params).into_turn_id();
        let is_current = self.is_current_turn(turn_id.as_deref());
        match Notification::parse(method, params) {
            Notification::RateLimits(news) => {
                self.limits.update(news);
                Vec::new()
            }
            Notification::TokenUsage(usage) => {
                let outputs = self.on_token_usage(&usage);
                if is_current { outputs } else { Vec::new() }
            }
            _ if !is_current => Vec::new(),
            // This sends a waiting interrupt again, because Codex names a turn slightly before it can stop it.
            Notification::TurnStarted => match turn_id {
                Some(turn_id) => self.on_turn_named(turn_id),
                None => Vec::new(),
            },
            Notification::TurnCompleted(turn) => {
                self.ended_turns.extend(turn_id);
                self.end(turn_end(turn, &self.limits))
            }
            Notification::ItemStarted(Item::CommandExecution { command, .. }) => {
                vec![Output::command(command)]
            }
            Notification::ItemCompleted(Item::CommandExecution {
                command,
                exit_code,
                aggregated_output,
            }) => {
                vec![Output::command_ended(
                    command,
                    exit_code,
                    &aggregated_output.unwrap_or_default(),
                )]
            }
            Notification::ItemCompleted(Item::AgentMessage { text }) => vec![Output::message(text)],
            Notification::ItemStarted(Item::ContextCompaction) => {
                vec![Output::progress(), Output::CompactionStarted]
            }
            Notification::ItemCompleted(Item::ContextCompaction) => vec![Output::Emit(TurnEvent::Compacted)],
            Notification::ItemStarted(Item::UserMessage { client_id: Some(id) })
            | Notification::ItemCompleted(Item::UserMessage { client_id: Some(id) }) => {
                vec![self.on_user_message(&id)]
            }
            _ => vec![Output::progress()],
        }
    }

    fn is_current_turn(&self, named: Option<&str>) -> bool {
        let Some(turn) = &self.turn else { return false };
        match (&turn.phase, named) {
            (Phase::Running { turn_id }, Some(named)) => turn_id == named,
            (Phase::Running { .. }, None) => true,
            // News of the turn can come before the response that names it.
            (Phase::Starting { .. }, Some(named)) => !self.ended_turns.contains(named),
            _ => false,
        }
    }

    fn on_token_usage(&mut self, usage: &TokenUsage) -> Vec<Output> {
        let previous_total = self.total_tokens.replace(usage.total);
        let is_repeat = previous_total == Some(usage.total);
        // A resumed thread repeats the last report of an earlier turn, which may arrive as this one starts.
        let is_running = matches!(
            self.turn,
            Some(Turn {
                phase: Phase::Running { .. },
                ..
            })
        );
        if is_repeat || !is_running {
            return Vec::new();
        }
        let tokens = Usage {
            input_tokens: usage.last.input_tokens,
            cached_tokens: usage.last.cached_input_tokens,
            output_tokens: usage.last.output_tokens,
        };
        vec![Output::usage(Spending {
            tokens,
            model: self.model.clone(),
            cost: None,
        })]
    }

    fn on_user_message(&mut self, client_id: &str) -> Output {
        if let Some(turn) = &mut self.turn
            && let Ok(receipt) = client_id.parse()
            && turn.unread_steers.remove(&receipt)
        {
            return Output::Emit(TurnEvent::SteerRead(receipt));
        }
        Output::progress()
    }

    fn end(&mut self, end: TurnEnd) -> Vec<Output> {
        self.turn = None;
        vec![Output::Emit(TurnEvent::Ended(end))]
    }
}

impl Thread {
    fn inject(&mut self, text: &str) -> Output {
        let item = HistoryItem::Message {
            role: "user",
            content: [Content::InputText { text }],
        };
        let request = Request::Inject {
            thread_id: &self.id,
            items: [item],
        };
        numbered(&mut self.last_request_id, &request)
    }

    fn start_turn(&mut self, input: &TurnInput) -> Output {
        let text = prompt(input);
        let request = Request::StartTurn {
            thread_id: &self.id,
            input: parts(&text, &input.images),
        };
        numbered(&mut self.last_request_id, &request)
    }

    fn steer(&mut self, turn_id: &str, receipt: u64, input: &TurnInput) -> Output {
        let text = prompt(input);
        let request = Request::Steer {
            thread_id: &self.id,
            expected_turn_id: turn_id,
            client_user_message_id: receipt.to_string(),
            input: parts(&text, &input.images),
        };
        numbered(&mut self.last_request_id, &request)
    }

    fn interrupt(&mut self, turn_id: &str) -> Output {
        let request = Request::Interrupt {
            thread_id: &self.id,
            turn_id,
        };
        numbered(&mut self.last_request_id, &request)
    }
}

fn parts<'a>(text: &'a str, images: &[Image]) -> Vec<Input<'a>> {
    let images = images.iter().map(|Image { mime_type, data }| Input::Image {
        url: format!("data:{mime_type};base64,{data}"),
    });
    [Input::Text { text }].into_iter().chain(images).collect()
}

fn numbered(last_id: &mut u64, request: &Request<'_>) -> Output {
    *last_id += 1;
    Output::Send(Message::request(*last_id, request))
}

/// Whether Context must go into the history apart from the request. Otherwise the two travel together, because each
/// request costs Codex a start of its sandbox.
///
/// Codex takes `$name` in a turn's input for an order to load the skill of that name, which a stranger's branch can
/// supply. It does not search injected text.
fn must_inject(input: &TurnInput) -> bool {
    let is_too_large = input.context.len() + input.request.len() >= MAX_INPUT_BYTES;
    is_too_large || input.context.contains('$')
}
