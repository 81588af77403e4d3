//! Pi's commands and events, to and from turn events.

use std::collections::HashMap;

use serde::Deserialize;

use super::messages::{
    Arguments, Command, Content, Disposition, Event, ImageContent, Message, Response, StopReason,
};
use crate::agent_session::{Cost, FailureKind, Spending, TurnEnd, TurnEvent, TurnInput};
use crate::provider::dialect::{self, Dialect, failed, prompt};
use crate::provider::failure::classify;

type Output = dialect::Output<Command>;

#[derive(Default)]
pub struct PiDialect {
    last_prompt_id: u64,
    turn: Option<Turn>,
}

struct Turn {
    prompt_id: String,
    /// Pi's events name no turn. An end that comes before this is set belongs to the turn before.
    has_begun: bool,
    is_interrupted: bool,
    /// Each receipt with its steer's text, which is all that Pi gives back when it reads one.
    unread_steers: Vec<(u64, String)>,
    /// What each tool call was reported as, by its id.
    running_calls: HashMap<String, String>,
    /// As of the latest message from the model. A retry may yet change it.
    outcome: TurnEnd,
}

impl Dialect for PiDialect {
    type Incoming = Event;
    type Outgoing = Command;

    fn start(&mut self, input: TurnInput) -> Vec<Output> {
        self.last_prompt_id += 1;
        let id = self.last_prompt_id.to_string();
        self.turn = Some(Turn {
            prompt_id: id.clone(),
            has_begun: false,
            is_interrupted: false,
            unread_steers: Vec::new(),
            running_calls: HashMap::new(),
            outcome: TurnEnd::Completed,
        });
        vec![Output::Send(Command::Prompt {
            id,
            message: prompt(&input),
            images: input.images.into_iter().map(ImageContent::Image).collect(),
        })]
    }

    fn steer(&mut self, receipt: u64, input: TurnInput) -> Vec<Output> {
        let Some(turn) = &mut self.turn else {
            return Vec::new();
        };
        if turn.is_interrupted {
            return Vec::new();
        }
        let message = prompt(&input);
        let images = input.images.into_iter().map(ImageContent::Image).collect();
        turn.unread_steers.push((receipt, message.clone()));
        vec![Output::Send(Command::Steer { message, images })]
    }

    fn interrupt(&mut self) -> Vec<Output> {
        let Some(turn) = &mut self.turn else {
            return Vec::new();
        };
        turn.is_interrupted = true;
        let mut outputs = turn.withdraw_steers();
        outputs.push(Output::Send(Command::Abort));
        outputs
    }

    fn receive(&mut self, event: Event) -> Vec<Output> {
        let Some(turn) = &mut self.turn else {
            return Vec::new();
        };
        match event {
            Event::Response(response) if response.id.as_ref() == Some(&turn.prompt_id) => {
                self.on_prompt_response(response)
            }
            Event::Response(_) => Vec::new(),
            Event::AgentStart => self.on_run_begun(),
            Event::AgentSettled { .. } if !turn.has_begun => Vec::new(),
            Event::AgentSettled { aborted } => {
                // An abort can make the model's request fail, which is no failure of the turn.
                let failed_by_abort = turn.is_interrupted && turn.outcome != TurnEnd::Completed;
                let end = if aborted || failed_by_abort {
                    TurnEnd::Interrupted
                } else {
                    turn.outcome.clone()
                };
                self.end(end)
            }
            Event::MessageEnd { message } => turn.on_message(message),
            Event::ToolExecutionStart {
                tool_call_id,
                tool_name,
                args,
            } => {
                let summary = match args {
                    Arguments::Shell { command } => command,
                    Arguments::File { path } => format!("{tool_name} {path}"),
                    Arguments::Other(_) => tool_name,
                };
                turn.running_calls.insert(tool_call_id, summary.clone());
                vec![Output::command(summary)]
            }
            Event::ToolExecutionEnd { tool_call_id, result } => {
                let Some(command) = turn.running_calls.remove(&tool_call_id) else {
                    return vec![Output::progress()];
                };
                let exit_code = i32::deserialize(&result.structured_content["exit_code"]).ok();
                let output = result.content.map(Content::into_text).unwrap_or_default();
                vec![Output::command_ended(command, exit_code, &output)]
            }
            Event::CompactionStart => vec![Output::progress(), Output::CompactionStarted],
            Event::CompactionEnd { result: Some(_) } => vec![Output::Emit(TurnEvent::Compacted)],
            _ => vec![Output::progress()],
        }
    }

    fn fixed_answer(event: &Event) -> Option<Command> {
        let Event::ExtensionUiRequest { id } = event else {
            return None;
        };
        Some(Command::ExtensionUiResponse {
            id: id.clone(),
            cancelled: true,
        })
    }
}

impl PiDialect {
    fn on_prompt_response(&mut self, response: Response) -> Vec<Output> {
        if !response.success {
            let detail = response.error.unwrap_or_default();
            return self.end(failed(classify(&detail), detail));
        }
        if let Ok(Disposition::Handled) = Disposition::deserialize(&response.data) {
            return self.end(failed(
                FailureKind::Other,
                "one of Pi's extensions took the prompt",
            ));
        }
        self.on_run_begun()
    }

    fn on_run_begun(&mut self) -> Vec<Output> {
        let Some(turn) = &mut self.turn else {
            return Vec::new();
        };
        turn.has_begun = true;
        // An abort that came before the run had begun did nothing, so it is sent again.
        if turn.is_interrupted {
            self.interrupt()
        } else {
            vec![Output::progress()]
        }
    }

    fn end(&mut self, end: TurnEnd) -> Vec<Output> {
        let Some(turn) = self.turn.take() else {
            return Vec::new();
        };
        let mut outputs = turn.withdraw_steers();
        outputs.push(Output::Emit(TurnEvent::Ended(end)));
        outputs
    }
}

impl Turn {
    /// Pi would otherwise keep an unread steer, and give it to the model in a later turn with no receipt.
    fn withdraw_steers(&self) -> Vec<Output> {
        if self.unread_steers.is_empty() {
            Vec::new()
        } else {
            vec![Output::Send(Command::ClearQueue)]
        }
    }

    fn on_message(&mut self, message: Message) -> Vec<Output> {
        match message {
            Message::User { content } => vec![self.on_user_message(&content.into_text())],
            Message::Assistant {
                content,
                stop_reason,
                error_message,
                usage,
                model,
            } => {
                self.outcome = match stop_reason {
                    Some(StopReason::Error) => {
                        let detail = error_message.unwrap_or_default();
                        failed(classify(&detail), detail)
                    }
                    Some(StopReason::Aborted) => TurnEnd::Interrupted,
                    Some(StopReason::Other) | None => TurnEnd::Completed,
                };
                let usage = usage.unwrap_or_default();
                let tokens = dialect::tokens(usage.input, usage.cache_write, usage.cache_read, usage.output);
                let cost = if usage.cost.total > 0.0 {
                    Some(Cost::OfTheseTokens(usage.cost.total))
                } else {
                    None
                };
                let mut outputs = vec![Output::usage(Spending { tokens, model, cost })];
                let text = content.map(Content::into_text).unwrap_or_default();
                if !text.is_empty() {
                    outputs.push(Output::message(text));
                }
                outputs
            }
            Message::Other => vec![Output::progress()],
        }
    }

    fn on_user_message(&mut self, text: &str) -> Output {
        // Pi adds a note to the text when it has resized or dropped an image.
        let Some(index) = self
            .unread_steers
            .iter()
            .position(|(_, steer)| text.starts_with(steer))
        else {
            return Output::progress();
        };
        let (receipt, _) = self.unread_steers.remove(index);
        Output::Emit(TurnEvent::SteerRead(receipt))
    }
}
