//! The command that carries a worker's standard input and output: `ssh`, `kubectl exec` or any other.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::kubernetes::Cluster;
use crate::config::Runner;
use crate::model::place::Place;
use crate::provider::{Host, Supervised, keep_tail, scrubbed_env};
use crate::runner::streams::Connection;
use crate::runner::{Error, protocol};

/// How these programs find their own logins.
const LOGIN_VARIABLES: [&str; 3] = ["SSH_AUTH_SOCK", "KUBECONFIG", "KUBECACHEDIR"];
const GREETING_WAIT: Duration = Duration::from_secs(30);
/// A shell's start-up files may print this much before the worker starts.
const MOST_NOISE_BYTES: u64 = 64 << 10;
const EXIT_WAIT: Duration = Duration::from_secs(2);
const LAST_WORDS_BYTES: usize = 600;

pub struct Transport {
    child: Supervised,
    stderr: AbortOnDropHandle<Vec<u8>>,
}

impl Transport {
    pub async fn start(
        host: &Host,
        runner: &Runner,
        cluster: Option<&Cluster>,
        place: &Place,
    ) -> Result<(Self, Connection), Error> {
        let mut command = match cluster {
            Some(cluster) => cluster.start_pod(place).await?,
            None => command(runner),
        };
        command
            .arg("worker")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let program = command.as_std().get_program().display().to_string();
        let mut child = host
            .spawn(command)
            .map_err(|error| Error::runner("its command cannot start", format!("{program}: {error}")))?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(Error::runner("its command cannot start", "it has no pipes"));
        };
        let stderr = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut tail = Vec::new();
            keep_tail(stderr, &mut tail).await;
            tail
        }));
        let transport = Self { child, stderr };
        let mut stdout = BufReader::new(stdout);
        let greeted = timeout(GREETING_WAIT, read_greeting(&mut stdout)).await;
        if let Err(error) = greeted.context("no worker answered in 30 seconds").flatten() {
            drop(stdin);
            return Err(Error::runner(
                "its worker did not start",
                format!("{error}; {}", transport.kill().await),
            ));
        }
        Ok((
            transport,
            Connection::new(tokio::io::join(stdout, stdin), yamux::Mode::Client),
        ))
    }

    /// Lets a worker that has ended close its connection.
    pub async fn finish(mut self) {
        if timeout(EXIT_WAIT, self.child.wait()).await.is_err() {
            tracing::debug!("a runner's command outlived its worker, and is killed");
        }
    }

    /// Says how it ended.
    pub async fn kill(mut self) -> String {
        let status = match timeout(EXIT_WAIT / 10, self.child.wait()).await {
            Ok(status) => status,
            Err(_) => self.child.kill().await,
        };
        let ending = status.map_or_else(|error| error.to_string(), |status| status.to_string());
        let tail = timeout(EXIT_WAIT, self.stderr)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_default();
        let words = String::from_utf8_lossy(&tail[tail.len().saturating_sub(LAST_WORDS_BYTES)..]);
        format!("the runner's command ended ({ending}), saying {:?}", words.trim())
    }
}

/// The runner's command, with no variable that could hold GitHub's credential.
pub fn command(runner: &Runner) -> Command {
    let mut words = runner.command.iter().map(String::as_str);
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).env_clear().envs(scrubbed_env());
    for name in runner.pass_env.iter().map(String::as_str).chain(LOGIN_VARIABLES) {
        command.envs(std::env::var_os(name).map(|value| (name, value)));
    }
    command
}

async fn read_greeting(stdout: impl AsyncBufRead + Unpin) -> anyhow::Result<()> {
    let mut lines = stdout.take(MOST_NOISE_BYTES).split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        if let Some((_, version)) = String::from_utf8_lossy(&line).split_once(protocol::GREETING) {
            let ours = env!("CARGO_PKG_VERSION");
            anyhow::ensure!(
                version == ours,
                "the worker is Braid {version:?}, and this is {ours}: install the same version there"
            );
            return Ok(());
        }
    }
    bail!("the command did not run `braid worker`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_greeting_is_found_after_noise_and_must_be_of_this_version() {
        let noisy = format!("Welcome to build1\nno newline{}", protocol::greeting());
        assert!(read_greeting(noisy.as_bytes()).await.is_ok());
        for (output, words) in [
            ("braid worker 0.0.1\n", "same version"),
            ("sh: braid: not found\n", "did not run"),
        ] {
            let error = read_greeting(output.as_bytes()).await.expect_err(output);
            assert!(error.to_string().contains(words), "{error}");
        }
    }
}
