//! The pure part of an adapter, and the JSON-RPC shapes that adapters share.

use serde_json::{Value, json};

use crate::agent_session::{Activity, FailureKind, TurnEnd, TurnEvent, TurnFailure, TurnInput, Usage};

/// One session's side of a protocol, with no I/O and no clock. It emits at most one `Ended` for each `start`,
/// and no event while no turn runs.
pub trait Dialect: Send + 'static {
    fn start(&mut self, input: TurnInput) -> Vec<Effect>;
    fn steer(&mut self, receipt: u64, input: TurnInput) -> Vec<Effect>;
    fn interrupt(&mut self) -> Vec<Effect>;
    /// Takes any JSON at all. What it does not understand, it ignores.
    fn receive(&mut self, message: &Value) -> Vec<Effect>;

    /// The answer to `message` if it is a request from the program, which would hang without one.
    fn answer(message: &Value) -> Option<Value>
    where
        Self: Sized;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Send(Value),
    Emit(TurnEvent),
}

impl Effect {
    pub(super) const PROGRESS: Self = Self::Emit(TurnEvent::Activity(Activity::Progress));

    pub(super) fn message(text: impl Into<String>) -> Self {
        Self::Emit(TurnEvent::Activity(Activity::Message(text.into())))
    }

    pub(super) fn command(text: impl Into<String>) -> Self {
        Self::Emit(TurnEvent::Activity(Activity::Command(text.into())))
    }

    /// Sums the named counters of `usage`, since programs count cached input in different ways.
    pub(super) fn usage(usage: &Value, input: &[&str], output: &str) -> Self {
        let count = |name: &str| usage[name].as_u64().unwrap_or(0);
        Self::Emit(TurnEvent::Usage(Usage {
            input_tokens: input.iter().map(|name| count(name)).fold(0, u64::saturating_add),
            output_tokens: count(output),
        }))
    }
}

pub(super) fn failed(kind: FailureKind, detail: impl Into<String>) -> TurnEnd {
    TurnEnd::Failed(TurnFailure { kind, detail: detail.into() })
}

/// A string's text, or nothing for any other value.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Context and request as one text. Programs run a prompt that opens with a slash as their own command.
pub(super) fn prompt(input: TurnInput) -> String {
    let TurnInput { context, request } = input;
    let prompt = if context.is_empty() { request } else { format!("{context}\n\n{request}") };
    if prompt.trim_start().starts_with('/') { format!("Message:\n{prompt}") } else { prompt }
}

/// The id of a JSON-RPC request from the program.
pub(super) fn request_id(message: &Value) -> Option<&Value> {
    message.get("method").and(message.get("id"))
}

/// The id of a JSON-RPC response to Braid.
pub(super) fn response_id(message: &Value) -> Option<u64> {
    message["id"].as_u64().filter(|_| message.get("method").is_none())
}

pub(super) fn error_of(response: &Value) -> Option<&Value> {
    response.get("error").filter(|error| !error.is_null())
}

pub(super) fn method_not_found() -> Value {
    json!({"code": -32601, "message": "Braid runs unattended and does not offer this method"})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provider::{AcpDialect, CodexDialect, PiDialect};

    /// Messages of all three protocols. `?` stands for a small number, so that ids often match.
    const MESSAGES: &[&str] = &[
        r#"{"id":?,"result":{"turn":{"id":"?"},"stopReason":"end_turn","outcome":"injected"}}"#,
        r#"{"id":?,"error":{"code":-32000}}"#,
        r#"{"id":?,"result":7}"#,
        r#"{"method":"turn/started","params":{"turn":{"id":"?"}}}"#,
        r#"{"method":"turn/completed","params":{"turn":{"id":"?","error":{"codexErrorInfo":{"a":[]}}}}}"#,
        r#"{"method":"item/completed","params":{"turnId":"?","item":{"type":"userMessage","clientId":"?"}}}"#,
        r#"{"method":"thread/tokenUsage/updated","params":{"tokenUsage":{"total":?,"last":{"inputTokens":-1}}}}"#,
        r#"{"method":"session/update","params":{"update":{"sessionUpdate":"tool_call"}}}"#,
        r#"{"params":{"update":{"sessionUpdate":"compaction_update","status":"completed"}}}"#,
        r#"{"type":"response","id":"?","success":true}"#,
        r#"{"type":"response","id":"?"}"#,
        r#"{"type":"message_end","message":{"role":"user","content":"steer ?"}}"#,
        r#"{"type":"agent_start"}"#,
        r#"{"type":"agent_settled"}"#,
    ];

    /// Returns how many turns ended and how many receipts were given.
    fn play(mut dialect: impl Dialect, seed: u64) -> [usize; 2] {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut unread, mut counts) = (None::<Vec<u64>>, [0, 0]);
        for _ in 0..200 {
            let number = random.u64(1..6);
            let input =
                TurnInput { context: "c".repeat(random.usize(..2)), request: format!("steer {number}") };
            let effects = match (random.u8(..10), &mut unread) {
                (0, None) => {
                    unread = Some(Vec::new());
                    dialect.start(input)
                }
                (1, _) => {
                    unread.iter_mut().for_each(|unread| unread.push(number));
                    dialect.steer(number, input)
                }
                (2, _) if number == 1 => dialect.interrupt(),
                _ => {
                    let message = random.choice(MESSAGES).unwrap().replace('?', &number.to_string());
                    dialect.receive(&serde_json::from_str(&message).unwrap())
                }
            };
            for effect in effects {
                let Effect::Emit(event) = effect else { continue };
                let receipts =
                    unread.as_mut().unwrap_or_else(|| panic!("seed {seed}: {event:?} outside a turn"));
                match event {
                    TurnEvent::Ended(_) => (unread, counts[0]) = (None, counts[0] + 1),
                    TurnEvent::SteerRead(receipt) => {
                        let asked = receipts.iter().position(|unread| *unread == receipt);
                        receipts
                            .remove(asked.unwrap_or_else(|| panic!("seed {seed}: a receipt for no steer")));
                        counts[1] += 1;
                    }
                    _ => {}
                }
            }
        }
        counts
    }

    #[test]
    fn whatever_a_program_says_events_stay_inside_turns_and_receipts_answer_steers() {
        let dialects: [fn(u64) -> [usize; 2]; 3] = [
            |seed| play(CodexDialect::new("t"), seed),
            |seed| play(PiDialect::default(), seed),
            |seed| play(AcpDialect::new("s", true, None), seed),
        ];
        for play in dialects {
            let counts: Vec<_> = (0..200).map(play).collect();
            assert!(counts.iter().any(|[ends, receipts]| *ends > 0 && *receipts > 0));
        }
    }
}
