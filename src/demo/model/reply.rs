//! The model's answers, in each API's words.

use hyper::StatusCode;
use hyper::header::HeaderValue;
use serde_json::{Value, json};

use super::request::Api;
use crate::http;
use crate::model::time::Time;

/// Every answer claims to have cost this much.
const INPUT_TOKENS: u64 = 100;
/// A part of the input.
const CACHED_TOKENS: u64 = 60;
const OUTPUT_TOKENS: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelFailure {
    Server,
    Unauthorized,
    /// The time is sent in whole seconds.
    UsageLimit {
        resets_at: Time,
    },
    ContextWindow,
    NoCredit,
    UnknownModel,
}

pub enum Reply {
    Text(String),
    Call {
        id: String,
        tool: &'static str,
        arguments: Value,
    },
    /// A call of Codex's `exec`, which takes JavaScript.
    Script {
        id: String,
        source: String,
    },
    Failure(ModelFailure),
}

impl Reply {
    pub fn render(&self, api: Api) -> http::Response {
        let id = format!("{:016x}", fastrand::u64(..));
        let events = match (self, api) {
            (Self::Failure(failure), _) => return failure.render(api),
            (Self::Text(text), Api::Responses) => responses(&id, responses_text(&id, text)),
            (
                Self::Call {
                    id: call,
                    tool,
                    arguments,
                },
                Api::Responses,
            ) => responses(&id, responses_call(&id, call, tool, &arguments.to_string())),
            (Self::Script { id: call, source }, _) => {
                let item =
                    json!({"type": "custom_tool_call", "call_id": call, "name": "exec", "input": source});
                responses(
                    &id,
                    vec![json!({"type": "response.output_item.done", "output_index": 0, "item": item})],
                )
            }
            (Self::Text(text), Api::Messages) => {
                let delta = json!({"type": "text_delta", "text": text});
                messages(&id, json!({"type": "text", "text": ""}), delta, "end_turn")
            }
            (
                Self::Call {
                    id: call,
                    tool,
                    arguments,
                },
                Api::Messages,
            ) => {
                let block = json!({"type": "tool_use", "id": call, "name": tool, "input": {}});
                let delta = json!({"type": "input_json_delta", "partial_json": arguments.to_string()});
                messages(&id, block, delta, "tool_use")
            }
        };
        let frame = |event: &Value| {
            format!(
                "event: {}\ndata: {event}\n\n",
                event["type"].as_str().unwrap_or("")
            )
        };
        http::respond(
            StatusCode::OK,
            "text/event-stream",
            events.iter().map(frame).collect::<String>(),
        )
    }
}

impl ModelFailure {
    fn render(self, api: Api) -> http::Response {
        let (status, kind, message) = match (self, api) {
            (Self::Server, _) => (
                StatusCode::INTERNAL_SERVER_ERROR,
                "api_error",
                "The scripted model failed.",
            ),
            (Self::Unauthorized, _) => (
                StatusCode::UNAUTHORIZED,
                "authentication_error",
                "Invalid API key.",
            ),
            (Self::UsageLimit { .. }, Api::Responses) => (
                StatusCode::TOO_MANY_REQUESTS,
                "usage_limit_reached",
                "The usage limit has been reached.",
            ),
            (Self::UsageLimit { .. }, Api::Messages) => (
                StatusCode::TOO_MANY_REQUESTS,
                "rate_limit_error",
                "The usage limit has been reached.",
            ),
            (Self::NoCredit, _) => (
                StatusCode::BAD_REQUEST,
                "invalid_request_error",
                "Your credit balance is too low.",
            ),
            (Self::UnknownModel, _) => (
                StatusCode::NOT_FOUND,
                "model_not_found",
                "The model does not exist.",
            ),
            (Self::ContextWindow, Api::Responses) => (
                StatusCode::BAD_REQUEST,
                "context_length_exceeded",
                "The input exceeds the context window.",
            ),
            (Self::ContextWindow, Api::Messages) => (
                StatusCode::BAD_REQUEST,
                "invalid_request_error",
                "prompt is too long",
            ),
        };
        let mut body = json!({"type": "error", "error": {"type": kind, "code": kind, "message": message}});
        let Self::UsageLimit { resets_at } = self else {
            return http::json(status, &body);
        };

        let seconds = resets_at.0 / 1000;
        body["error"]["resets_at"] = seconds.into();
        let mut response = http::json(status, &body);
        let headers = response.headers_mut();
        match api {
            Api::Responses => {
                headers.insert("x-codex-primary-used-percent", 100.into());
                headers.insert("x-codex-primary-reset-at", seconds.into());
            }
            Api::Messages => {
                headers.insert(
                    "anthropic-ratelimit-unified-status",
                    HeaderValue::from_static("rejected"),
                );
                headers.insert("anthropic-ratelimit-unified-reset", seconds.into());
            }
        }
        response
    }
}

fn responses(id: &str, output: Vec<Value>) -> Vec<Value> {
    let id = format!("resp_{id}");
    let usage = json!({
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    let created = json!({"type": "response.created", "response": {"id": id, "model": "m", "created_at": 0}});
    let completed =
        json!({"type": "response.completed", "response": {"id": id, "status": "completed", "usage": usage}});
    [created].into_iter().chain(output).chain([completed]).collect()
}

fn responses_text(id: &str, text: &str) -> Vec<Value> {
    let id = format!("msg_{id}");
    let part = |text| json!({"type": "output_text", "text": text, "annotations": []});
    let item = |content: Value| json!({"type": "message", "id": id, "role": "assistant", "content": content});
    vec![
        json!({"type": "response.output_item.added", "output_index": 0, "item": item(json!([]))}),
        json!({"type": "response.content_part.added", "item_id": id, "output_index": 0, "content_index": 0,
               "part": part("")}),
        json!({"type": "response.output_text.delta", "item_id": id, "output_index": 0, "content_index": 0,
               "delta": text}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": item(json!([part(text)]))}),
    ]
}

fn responses_call(id: &str, call: &str, tool: &str, arguments: &str) -> Vec<Value> {
    let id = format!("fc_{id}");
    let item = |arguments, status| {
        json!({"type": "function_call", "id": id, "call_id": call, "name": tool, "arguments": arguments,
               "status": status})
    };
    vec![
        json!({"type": "response.output_item.added", "output_index": 0, "item": item("", "in_progress")}),
        json!({"type": "response.function_call_arguments.delta", "item_id": id, "output_index": 0,
               "delta": arguments}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": item(arguments, "completed")}),
    ]
}

fn messages(id: &str, block: Value, delta: Value, stop_reason: &str) -> Vec<Value> {
    let message = json!({
        "id": format!("msg_{id}"),
        "type": "message",
        "role": "assistant",
        "model": "scripted-model",
        "content": [],
        "usage": {"input_tokens": INPUT_TOKENS - CACHED_TOKENS, "cache_read_input_tokens": CACHED_TOKENS, "output_tokens": 0},
    });
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason},
               "usage": {"output_tokens": OUTPUT_TOKENS}}),
        json!({"type": "message_stop"}),
    ]
}
