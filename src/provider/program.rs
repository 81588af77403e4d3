//! A running agent program. One task owns the child and its pipes; everyone else has channels.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_util::codec::FramedRead;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::dialect::{Dialect, response_id};
use super::environment::Secrets;
use super::framing::{Framing, FramingError};
use super::host::{Supervised, Tree};
use crate::agent_session::ProviderError;

/// How long a program may take over a request that needs no model.
pub const ANSWER_DEADLINE: Duration = Duration::from_secs(30);
/// How long a program gets to save its session and exit once its input is closed.
const EXIT_GRACE: Duration = Duration::from_secs(3);
/// How long to read on after the processes are gone, in case one that escaped holds a pipe open.
const DRAIN_DEADLINE: Duration = Duration::from_secs(5);
const LAST_WORDS_BYTES: usize = 600;
/// More is kept than is shown, so that a secret is masked before it can be cut in two.
const STDERR_TAIL_BYTES: usize = 16 << 10;

/// Ends a program, or waits for its end. It does not keep the program alive; its [`Link`] does.
#[derive(Clone)]
pub struct Program {
    pub tree: Tree,
    name: String,
    stop: CancellationToken,
    kill: CancellationToken,
    put_down: CancellationToken,
    /// What became of the program, set once all of its processes are gone.
    fate: watch::Receiver<Option<String>>,
}

/// Messages to and from a program. `incoming` yields all that the program wrote, and closes only once its
/// processes are gone, so a death never overtakes a last message.
pub struct Link {
    pub program: Program,
    pub outgoing: mpsc::UnboundedSender<Value>,
    pub incoming: mpsc::UnboundedReceiver<Value>,
}

impl Program {
    /// Closes the program's input, which asks it to exit, and kills it if it does not.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.ended().await;
    }

    pub async fn kill(&self) {
        self.kill.cancel();
        self.ended().await;
    }

    /// Kills a program that no longer obeys. Other sessions that share it lose their turns through no fault.
    pub async fn put_down(&self) {
        self.put_down.cancel();
        self.kill().await;
    }

    pub fn was_put_down(&self) -> bool {
        self.put_down.is_cancelled()
    }

    /// Resolves, with what became of the program, once all of its processes are gone.
    pub async fn ended(&self) -> String {
        let mut fate = self.fate.clone();
        let fate = fate.wait_for(Option::is_some).await.ok().and_then(|fate| fate.clone());
        fate.unwrap_or_else(|| "was stopped".to_owned())
    }

    pub fn error(&self, what: impl std::fmt::Display) -> ProviderError {
        let name = &self.name;
        ProviderError::Failed(format!(
            "the program of provider `{name}` {what}; check that it is up to date and works from a shell, and \
             check `providers.{name}` and the profile that uses it"
        ))
    }
}

impl Link {
    /// Hands `child` to a task of `running`, which owns it until it ends or `stop` is cancelled.
    pub fn attend<D: Dialect>(
        child: Supervised,
        name: &str,
        secrets: Secrets,
        stop: CancellationToken,
        running: &TaskTracker,
    ) -> Self {
        let (fate_sender, fate) = watch::channel(None);
        let (outgoing, to_program) = mpsc::unbounded_channel();
        let (from_program, incoming) = mpsc::unbounded_channel();
        let program = Program {
            tree: child.tree().clone(),
            name: name.to_owned(),
            stop,
            kill: CancellationToken::new(),
            put_down: CancellationToken::new(),
            fate,
        };
        let (handle, answers) = (program.clone(), outgoing.downgrade());
        running.spawn(async move {
            let deliver = |message: Value| match (D::answer(&message), answers.upgrade()) {
                (Some(answer), Some(answers)) => post(&answers, answer),
                _ => post(&from_program, message),
            };
            let fate = run(child, &handle, &secrets, to_program, deliver).await;
            tracing::debug!(provider = handle.name, "an agent program ended");
            fate_sender.send_replace(Some(fate));
        });
        Self { program, outgoing, incoming }
    }

    pub fn send(&self, message: Value) {
        post(&self.outgoing, message);
    }

    /// Sends a JSON-RPC request, and returns the whole response. `overhear` sees every message up to it.
    pub async fn call(
        &mut self,
        mut request: Value,
        mut overhear: impl FnMut(&Value),
    ) -> Result<Value, ProviderError> {
        // Dialects count up from 1, and a late answer to an earlier call must not pass for this one's.
        let id = fastrand::u64(1 << 30..1 << 31);
        request["id"] = id.into();
        self.ask(request, |message| {
            overhear(message);
            response_id(message) == Some(id)
        })
        .await
    }

    /// Sends `request` while no turn runs, and drops whatever precedes its answer.
    pub async fn ask(
        &mut self,
        request: Value,
        mut is_answer: impl FnMut(&Value) -> bool,
    ) -> Result<Value, ProviderError> {
        self.send(request);
        let answer = timeout(ANSWER_DEADLINE, async {
            loop {
                match self.incoming.recv().await {
                    Some(message) if !is_answer(&message) => {}
                    answer => return answer,
                }
            }
        });
        match answer.await {
            Ok(Some(answer)) => Ok(answer),
            Ok(None) => Err(self.program.error(self.program.ended().await)),
            Err(_) => {
                // A shared program that has hung would otherwise fail every later session too.
                self.program.put_down().await;
                let seconds = ANSWER_DEADLINE.as_secs();
                Err(self
                    .program
                    .error(format_args!("gave no answer in its protocol within {seconds} seconds")))
            }
        }
    }
}

/// Sends to a receiver that may be gone. Whoever cares learns of that from the channel in the other direction.
pub fn post<T>(sender: &mpsc::UnboundedSender<T>, message: T) {
    sender.send(message).ok();
}

/// Runs the child to its end, and says what became of it.
async fn run(
    mut child: Supervised,
    program: &Program,
    secrets: &Secrets,
    to_program: mpsc::UnboundedReceiver<Value>,
    deliver: impl Fn(Value),
) -> String {
    let (Some(stdin), Some(stdout), Some(stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return "has no pipes".to_owned();
    };
    let (mut unreadable, mut last_words) = (None, Vec::new());
    let reading = async {
        let messages = async {
            unreadable = read(stdout, deliver).await.err();
            if unreadable.is_some() { program.kill.cancel() } else { program.stop.cancel() }
        };
        tokio::join!(messages, keep_tail(stderr, &mut last_words));
    };
    let gone = CancellationToken::new();
    let living = async {
        // A kill must not close the input first, or the program may report its turns as merely interrupted.
        let mut dismissed = pin!(async {
            program.stop.run_until_cancelled(write(stdin, to_program)).await;
            tokio::time::sleep(EXIT_GRACE).await;
        });
        let status = tokio::select! {
            status = child.wait() => status,
            _ = program.kill.run_until_cancelled(&mut dismissed) => child.kill().await,
        };
        gone.cancel();
        status
    };
    let draining = async {
        tokio::select! {
            () = reading => {}
            () = async { gone.cancelled().await; tokio::time::sleep(DRAIN_DEADLINE).await } => {}
        }
    };
    let (status, ()) = tokio::join!(living, draining);
    let fate = match (unreadable, status) {
        (Some(error), _) => error.to_string(),
        (None, Ok(status)) => format!("ended ({status})"),
        (None, Err(error)) => format!("was lost ({error})"),
    };
    let said = secrets.mask(&String::from_utf8_lossy(&last_words));
    match said[said.ceil_char_boundary(said.len().saturating_sub(LAST_WORDS_BYTES))..].trim() {
        "" => fate,
        words => format!("{fate}, saying {words:?}"),
    }
}

async fn read(stdout: ChildStdout, deliver: impl Fn(Value)) -> Result<(), FramingError> {
    let mut messages = FramedRead::new(stdout, Framing::default());
    while let Some(message) = messages.next().await {
        deliver(message?);
    }
    Ok(())
}

/// Returns when the program closes its input, or when nobody is left to talk to it.
async fn write(mut stdin: ChildStdin, mut messages: mpsc::UnboundedReceiver<Value>) {
    while let Some(message) = messages.recv().await {
        if let Err(error) = stdin.write_all(format!("{message}\n").as_bytes()).await {
            tracing::debug!(%error, "an agent program stopped reading");
            return;
        }
    }
}

async fn keep_tail(mut stderr: ChildStderr, tail: &mut Vec<u8>) {
    let mut chunk = vec![0; 8192];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        tail.extend_from_slice(&chunk[..length]);
        tail.drain(..tail.len().saturating_sub(STDERR_TAIL_BYTES));
    }
}
