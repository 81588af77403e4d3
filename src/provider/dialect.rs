//! The pure part of an adapter: it translates between one program's messages and turn events.

/// For a program that counts each kind of input apart. What it writes to the cache is fresh.
pub fn tokens(input: u64, cache_written: u64, cached_tokens: u64, output_tokens: u64) -> Usage {
    let input_tokens = input.saturating_add(cache_written).saturating_add(cached_tokens);
    Usage {
        input_tokens,
        cached_tokens,
        output_tokens,
    }
}

#[cfg(test)]
mod tests;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::agent_session::{
    Activity, CommandEnd, FailureKind, Spending, TurnEnd, TurnEvent, TurnFailure, TurnInput, Usage,
};

/// How much of the end of a command's output is passed on.
const OUTPUT_BYTES: usize = 16 << 10;

/// One session's side of a protocol, with no I/O and no clock. It emits at most one `Ended` for each `start`,
/// and no event while no turn runs.
pub trait Dialect: Send + 'static {
    /// A message from the program.
    type Incoming: DeserializeOwned + Send + 'static;
    /// A message to the program.
    type Outgoing: Serialize + Send + 'static;

    fn start(&mut self, input: TurnInput) -> Vec<Output<Self::Outgoing>>;
    fn steer(&mut self, receipt: u64, input: TurnInput) -> Vec<Output<Self::Outgoing>>;
    fn interrupt(&mut self) -> Vec<Output<Self::Outgoing>>;
    /// Messages may come in any order, and one that makes no sense now is ignored.
    fn receive(&mut self, message: Self::Incoming) -> Vec<Output<Self::Outgoing>>;

    /// The answer to a request from the program, if it is the same whatever the session is doing. Such a request
    /// never reaches [`Self::receive`]. A program hangs on a request that gets no answer.
    fn fixed_answer(message: &Self::Incoming) -> Option<Self::Outgoing>;
}

#[derive(Debug)]
pub enum Output<M> {
    Send(M),
    Emit(TurnEvent),
    /// The program has begun to shorten its history. [`TurnEvent::Compacted`] follows when it is done.
    CompactionStarted,
}

impl<M> Output<M> {
    pub fn progress() -> Self {
        Self::Emit(TurnEvent::Activity(Activity::Progress))
    }

    pub fn message(text: String) -> Self {
        Self::Emit(TurnEvent::Activity(Activity::Message(text)))
    }

    pub fn command(text: String) -> Self {
        Self::Emit(TurnEvent::Activity(Activity::Command(text)))
    }

    pub fn command_ended(command: String, exit_code: Option<i32>, output: &str) -> Self {
        let start = output.ceil_char_boundary(output.len().saturating_sub(OUTPUT_BYTES));
        let output = output[start..].to_owned();
        Self::Emit(TurnEvent::Activity(Activity::CommandEnded(CommandEnd {
            command,
            exit_code,
            output,
        })))
    }

    pub fn usage(spending: Spending) -> Self {
        Self::Emit(TurnEvent::Usage(spending))
    }
}

pub fn failed(kind: FailureKind, detail: impl Into<String>) -> TurnEnd {
    TurnEnd::Failed(TurnFailure {
        kind,
        detail: detail.into(),
    })
}

/// Context and request as one text.
pub fn prompt(input: &TurnInput) -> String {
    let TurnInput { context, request, .. } = input;
    let prompt = if context.is_empty() {
        request.clone()
    } else {
        format!("{context}\n\n{request}")
    };
    // Programs run a prompt that opens with a slash as one of their own commands.
    if prompt.trim_start().starts_with('/') {
        format!("Message:\n{prompt}")
    } else {
        prompt
    }
}
