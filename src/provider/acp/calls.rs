//! Follows a turn's tool calls, which an agent describes bit by bit, and reports the start and the end of each once.

use std::collections::HashMap;

use serde_json::Value;

use super::messages::{Status, ToolCall, ToolInput};
use crate::provider::dialect::Output;

/// The calls that have not ended, by id.
#[derive(Default)]
pub struct Calls(HashMap<String, Call>);

#[derive(Default)]
struct Call {
    /// Its command, or else its title.
    name: String,
    is_shell: bool,
    is_reported: bool,
}

impl Calls {
    pub fn begin<M>(&mut self, news: ToolCall) -> Vec<Output<M>> {
        self.0.insert(news.tool_call_id.clone(), Call::default());
        self.update(news)
    }

    /// A call is reported by its command as soon as that is known, or else by its title when it runs.
    pub fn update<M>(&mut self, news: ToolCall) -> Vec<Output<M>> {
        let Some(mut call) = self.0.remove(&news.tool_call_id) else {
            return Vec::new();
        };
        let mut outputs = Vec::new();
        if !call.is_reported {
            if let Some(ToolInput::Shell { command }) = &news.raw_input {
                call.name.clone_from(command);
                call.is_shell = true;
            } else if let Some(title) = &news.title {
                call.name.clone_from(title);
            }
            call.is_reported = call.is_shell || news.status.is_some_and(|status| status != Status::Pending);
            if call.is_reported {
                outputs.push(Output::command(call.name.clone()));
            }
        }
        if matches!(news.status, Some(Status::Completed | Status::Failed)) {
            let output = output(&news);
            let exit_code = if call.is_shell {
                exit_code(&news, &output)
            } else {
                None
            };
            outputs.push(Output::command_ended(call.name, exit_code, &output));
        } else {
            self.0.insert(news.tool_call_id, call);
        }
        outputs
    }
}

fn output(call: &ToolCall) -> String {
    if let Value::String(text) = &call.raw_output {
        return text.clone();
    }
    let parts = call.content.as_array().into_iter().flatten();
    parts
        .filter_map(|part| part["content"]["text"].as_str())
        .collect()
}

/// The protocol has no field for it. Claude Code begins a failed command's output with it.
fn exit_code(call: &ToolCall, output: &str) -> Option<i32> {
    if call.status == Some(Status::Completed) {
        return Some(0);
    }
    let (_, rest) = output.split_once("Exit code ")?;
    rest.lines().next()?.parse().ok()
}
