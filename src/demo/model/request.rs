//! What an agent program asked the model, whichever API it used.

use std::time::Instant;

use hyper::HeaderMap;
use hyper::header::AUTHORIZATION;
use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Responses,
    Messages,
}

/// Whose shell tool is on offer. Each words a command's result in its own way.
#[derive(Clone, Copy, PartialEq)]
pub enum Shell {
    Codex,
    /// Most models of Codex's catalogue get only `exec`, and call the other tools from JavaScript.
    CodexScript,
    Pi,
    Claude,
}

pub struct Request {
    pub received_at: Instant,
    /// The client sent [`super::HOLDS_RESPONSES`].
    pub held: bool,
    /// The header's value.
    pub authorization: String,
    pub tools: Vec<Value>,
    pub model: String,
    pub reasoning: String,
    /// `None` for a side request, such as for a title.
    pub shell: Option<Shell>,
    pub transcript: String,
    pub instructions: String,
    pub input: String,
    /// Every image in the history, as a `data:` URL.
    pub images: Vec<String>,
    /// The last tool result in the history.
    pub result: Option<ToolResult>,
}

pub struct ToolResult {
    pub call: String,
    pub text: String,
    pub progress: Progress,
    /// The program made it up to close the call of an interrupted turn.
    pub aborted: bool,
}

#[derive(Clone, Copy)]
pub enum Progress {
    Exited(i32),
    Running { session: u64 },
}

impl Request {
    pub fn parse(api: Api, headers: &HeaderMap, body: &Value) -> Self {
        let tools = tools(body);
        let authorization = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let shell = tools.iter().find_map(|tool| match tool["name"].as_str()? {
            "exec" => Some(Shell::CodexScript),
            "exec_command" => Some(Shell::Codex),
            "bash" => Some(Shell::Pi),
            "Bash" => Some(Shell::Claude),
            _ => None,
        });
        let mut request = Self {
            received_at: Instant::now(),
            held: headers.contains_key(super::HOLDS_RESPONSES),
            authorization: authorization.unwrap_or_default().to_owned(),
            tools,
            model: text(&body["model"]),
            reasoning: text(
                &body[if api == Api::Messages {
                    "output_config"
                } else {
                    "reasoning"
                }]["effort"],
            ),
            shell,
            transcript: String::new(),
            instructions: String::new(),
            input: String::new(),
            images: Vec::new(),
            result: None,
        };
        let (system, history) = match api {
            Api::Responses => (&body["instructions"], &body["input"]),
            Api::Messages => (&body["system"], &body["messages"]),
        };
        request.add_text("system", &text(system));
        for item in list(history) {
            let role = item["role"].as_str().unwrap_or("assistant");
            match &item["content"] {
                Value::Array(parts) => parts.iter().for_each(|part| request.add_part(role, part)),
                Value::String(text) => request.add_text(role, text),
                _ => request.add_part(role, item),
            }
        }
        request
    }

    fn add_part(&mut self, role: &str, part: &Value) {
        match part["type"].as_str().unwrap_or_default() {
            "function_call" => self.add_text("assistant", &text(&part["arguments"])),
            "custom_tool_call" => self.add_text("assistant", &text(&part["input"])),
            "tool_use" => self.add_text("assistant", &part["input"].to_string()),
            "function_call_output" | "custom_tool_call_output" => {
                self.add_result(&part["call_id"], &part["output"])
            }
            "tool_result" => self.add_result(&part["tool_use_id"], &part["content"]),
            "input_image" => self.images.push(text(&part["image_url"])),
            "image" => {
                let source = &part["source"];
                self.images.push(format!(
                    "data:{};base64,{}",
                    text(&source["media_type"]),
                    text(&source["data"])
                ));
            }
            _ => self.add_text(role, &text(&part["text"])),
        }
    }

    fn add_text(&mut self, role: &str, text: &str) {
        match role {
            "system" | "developer" => append(&mut self.instructions, text),
            "user" => append(&mut self.input, text),
            "assistant" => self.input.clear(),
            _ => {}
        }
        append(&mut self.transcript, text);
    }

    fn add_result(&mut self, call: &Value, output: &Value) {
        let output = text(output);
        append(&mut self.transcript, &output);
        self.result = self.shell.map(|shell| {
            let outcome = shell.outcome(&output);
            let (progress, said) = outcome.unwrap_or((Progress::Exited(-1), &output));
            ToolResult {
                call: text(call),
                text: said.to_owned(),
                progress,
                aborted: outcome.is_none(),
            }
        });
    }
}

impl Shell {
    /// What became of a command, and its output. `None` if its turn was interrupted.
    fn outcome(self, output: &str) -> Option<(Progress, &str)> {
        let exited = |code: &str, said| Some((Progress::Exited(code.trim().parse().unwrap_or(-1)), said));
        match self {
            // The script prints its result in the words of the plain tool, under a heading of `exec`'s own.
            Self::CodexScript => {
                let (_, printed) = output.split_once("Output:\n")?;
                Self::Codex.outcome(printed.trim_start())
            }
            Self::Codex => {
                let (head, said) = output.split_once("Output:\n").unwrap_or((output, output));
                let field = |name| head.lines().find_map(|line| line.strip_prefix(name));
                match (
                    field("Process exited with code "),
                    field("Process running with session ID "),
                ) {
                    _ if head.contains("aborted") => None,
                    (_, Some(session)) => Some((
                        Progress::Running {
                            session: session.parse().ok()?,
                        },
                        said,
                    )),
                    (code, None) => exited(code.unwrap_or_default(), said),
                }
            }
            Self::Pi if output.ends_with("Command aborted") || output == "No result provided" => None,
            Self::Pi => {
                let (said, code) = output
                    .rsplit_once("Command exited with code ")
                    .unwrap_or((output, "0"));
                exited(
                    code,
                    if said.trim_end() == "(no output)" {
                        ""
                    } else {
                        said
                    },
                )
            }
            Self::Claude
                if output.contains("[Request interrupted") || output.starts_with("The user doesn't") =>
            {
                None
            }
            Self::Claude => {
                let output = output.split("<system-reminder>").next().unwrap_or_default();
                match output.strip_prefix("Exit code ") {
                    Some(rest) => {
                        let (code, said) = rest.split_once('\n').unwrap_or((rest, ""));
                        exited(code, said)
                    }
                    None if output.trim_end() == "(Bash completed with no output)" => exited("0", ""),
                    None => exited("0", output),
                }
            }
        }
    }
}

/// For some models Codex lists the tools in the history, grouped in namespaces.
fn tools(body: &Value) -> Vec<Value> {
    let mut tools = Vec::new();
    for holder in list(&body["input"]).iter().chain([body]) {
        for tool in list(&holder["tools"]) {
            match tool["tools"].as_array() {
                Some(members) => tools.extend_from_slice(members),
                None => tools.push(tool.clone()),
            }
        }
    }
    tools
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Both APIs take text as a string or as a list of parts.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        _ => list(value)
            .iter()
            .filter_map(|part| part["text"].as_str())
            .collect::<Vec<_>>()
            .join("\n"),
    }
}

fn append(whole: &mut String, text: &str) {
    if !whole.is_empty() && !text.is_empty() {
        whole.push('\n');
    }
    whole.push_str(text);
}
