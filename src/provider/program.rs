//! A running agent program. One task owns the child and its pipes; everyone else has channels.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::codec::FramedRead;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::dialect::Dialect;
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
const STDERR_SHOWN_BYTES: usize = 600;
/// More is kept than is shown, so that a secret is masked before it can be cut in two.
const STDERR_KEPT_BYTES: usize = 16 << 10;

/// Ends a program, or waits for its end. It does not keep the program alive; its [`Link`] does.
#[derive(Clone)]
pub struct Program {
    pub tree: Tree,
    /// The provider's name in the configuration.
    name: String,
    stop: CancellationToken,
    kill: CancellationToken,
    force_killed: CancellationToken,
    /// How the program ended, in words. It is set once all of its processes are gone.
    exit_report: watch::Receiver<Option<String>>,
}

/// Messages to and from a program. `incoming` yields all that the program wrote, and closes only once its
/// processes are gone, so the news of its exit never overtakes its last message.
pub struct Link<In, Out> {
    pub program: Program,
    pub outgoing: mpsc::UnboundedSender<Out>,
    pub incoming: mpsc::UnboundedReceiver<In>,
}

/// A link that carries the messages of the dialect `D`.
pub type LinkFor<D> = Link<<D as Dialect>::Incoming, <D as Dialect>::Outgoing>;

/// Hands `child` to a task of `running`, which owns it until it ends or `stop` is cancelled.
pub fn connect<D: Dialect>(
    child: Supervised,
    name: &str,
    secrets: Secrets,
    stop: CancellationToken,
    running: &TaskTracker,
) -> LinkFor<D> {
    let (report_exit, exit_report) = watch::channel(None);
    let (outgoing, to_program) = mpsc::unbounded_channel();
    let (from_program, incoming) = mpsc::unbounded_channel();
    let program = Program {
        tree: child.tree().clone(),
        name: name.to_owned(),
        stop,
        kill: CancellationToken::new(),
        force_killed: CancellationToken::new(),
        exit_report,
    };
    let handle = program.clone();
    // The sender is weak, so that dropping the link still closes the program's input.
    let answers = outgoing.downgrade();
    running.spawn(async move {
        let deliver = |json: Value| {
            let Ok(message) = serde_json::from_value(json) else {
                return tracing::debug!("skipped a message that is not of the program's protocol");
            };
            match (D::fixed_answer(&message), answers.upgrade()) {
                (Some(answer), Some(answers)) => send_if_open(&answers, answer),
                _ => send_if_open(&from_program, message),
            }
        };
        let report = run(child, &handle, &secrets, to_program, deliver).await;
        tracing::debug!(provider = handle.name, "an agent program ended");
        report_exit.send_replace(Some(report));
    });
    Link {
        program,
        outgoing,
        incoming,
    }
}

impl Program {
    /// Closes the program's input, which asks it to exit, and kills it if it does not.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.ended().await;
    }

    /// Kills a program that has no more work.
    pub async fn kill(&self) {
        self.kill.cancel();
        self.ended().await;
    }

    /// Kills a program that may be in use. Other sessions that share it lose their turns, and
    /// [`Self::was_force_killed`] tells them that it was not their fault.
    pub async fn force_kill(&self) {
        self.begin_force_kill();
        self.ended().await;
    }

    /// The same, for a caller that cannot wait.
    pub fn begin_force_kill(&self) {
        self.force_killed.cancel();
        self.kill.cancel();
    }

    pub fn was_force_killed(&self) -> bool {
        self.force_killed.is_cancelled()
    }

    /// Waits until all of the program's processes are gone, and says how it ended.
    pub async fn ended(&self) -> String {
        let mut exit_report = self.exit_report.clone();
        match exit_report.wait_for(Option::is_some).await.as_deref() {
            Ok(Some(report)) => report.clone(),
            _ => "was stopped".to_owned(),
        }
    }

    /// `problem` continues the sentence "The program …".
    pub fn error(&self, problem: impl std::fmt::Display) -> ProviderError {
        let name = &self.name;
        ProviderError::Failed(format!(
            "the program of provider `{name}` {problem}; check that it is up to date and works from a shell, and \
             check `providers.{name}` and the profile that uses it"
        ))
    }
}

impl<In, Out> Link<In, Out> {
    pub fn send(&self, message: Out) {
        send_if_open(&self.outgoing, message);
    }

    /// Sends `request` while no turn runs, and reads messages until `pick_answer` returns something.
    pub async fn ask<T>(
        &mut self,
        request: Out,
        pick_answer: impl FnMut(In) -> Option<T>,
    ) -> Result<T, ProviderError> {
        self.send(request);
        let problem = match timeout(ANSWER_DEADLINE, self.wait_for(pick_answer)).await {
            Ok(Some(answer)) => return Ok(answer),
            Ok(None) => self.program.ended().await,
            Err(_) => {
                // A shared program that has hung would otherwise fail every later session too.
                self.program.force_kill().await;
                format!(
                    "gave no answer in its protocol within {} seconds",
                    ANSWER_DEADLINE.as_secs()
                )
            }
        };
        Err(self.program.error(problem))
    }

    /// Reads messages until `pick` returns something. `None` means that the program has ended.
    pub async fn wait_for<T>(&mut self, mut pick: impl FnMut(In) -> Option<T>) -> Option<T> {
        while let Some(message) = self.incoming.recv().await {
            if let Some(picked) = pick(message) {
                return Some(picked);
            }
        }
        None
    }
}

/// The receiver may be gone. Whoever cares learns of that from the channel in the other direction.
pub fn send_if_open<T>(sender: &mpsc::UnboundedSender<T>, message: T) {
    sender.send(message).ok();
}

/// Runs the child to its end, and says how it ended.
async fn run(
    mut child: Supervised,
    program: &Program,
    secrets: &Secrets,
    to_program: mpsc::UnboundedReceiver<impl Serialize>,
    deliver: impl Fn(Value),
) -> String {
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
        return "has no pipes".to_owned();
    };
    let exited = CancellationToken::new();
    let wait_for_exit = async {
        // The input is owned from outside the `select!`, so that a kill does not close it first. A program that
        // saw it close might report its turns as merely interrupted.
        let mut write_then_wait = pin!(async {
            program.stop.run_until_cancelled(write(stdin, to_program)).await;
            sleep(EXIT_GRACE).await;
        });
        let status = tokio::select! {
            status = child.wait() => status,
            _ = program.kill.run_until_cancelled(&mut write_then_wait) => child.kill().await,
        };
        exited.cancel();
        status
    };

    let mut read_error = None;
    let mut stderr_tail = Vec::new();
    let read_stdout = async {
        match read(stdout, deliver).await {
            Ok(()) => program.stop.cancel(),
            Err(error) => {
                read_error = Some(error);
                program.kill.cancel();
            }
        }
    };
    let read_output = async {
        let read_both = async { tokio::join!(read_stdout, keep_tail(stderr, &mut stderr_tail)) };
        let give_up = async {
            exited.cancelled().await;
            sleep(DRAIN_DEADLINE).await;
        };
        tokio::select! {
            _ = read_both => {}
            () = give_up => {}
        }
    };
    let (status, ()) = tokio::join!(wait_for_exit, read_output);

    let ending = match (read_error, status) {
        (Some(error), _) => error.to_string(),
        (None, Ok(status)) => format!("ended ({status})"),
        (None, Err(error)) => format!("was lost ({error})"),
    };
    let stderr = secrets.mask(&String::from_utf8_lossy(&stderr_tail));
    let start = stderr.ceil_char_boundary(stderr.len().saturating_sub(STDERR_SHOWN_BYTES));
    match stderr[start..].trim() {
        "" => ending,
        words => format!("{ending}, saying {words:?}"),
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
async fn write(mut stdin: ChildStdin, mut messages: mpsc::UnboundedReceiver<impl Serialize>) {
    while let Some(message) = messages.recv().await {
        let line = format!("{}\n", json!(message));
        if let Err(error) = stdin.write_all(line.as_bytes()).await {
            tracing::debug!(%error, "an agent program stopped reading");
            return;
        }
    }
}

/// Reads to the end, and keeps only the last of it.
pub async fn keep_tail(mut stderr: ChildStderr, tail: &mut Vec<u8>) {
    let mut chunk = vec![0; 8192];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        tail.extend_from_slice(&chunk[..length]);
        tail.drain(..tail.len().saturating_sub(STDERR_KEPT_BYTES));
    }
}
