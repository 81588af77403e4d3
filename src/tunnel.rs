//! A Cloudflare Quick Tunnel to the ingress, which serves the webhook route and nothing else.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use backon::Retryable;
use futures::stream::{self, BoxStream, Stream, StreamExt};
use reqwest::StatusCode;
use secrecy::SecretString;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::Command;
use tokio::time::{sleep, timeout};
use url::Url;

use crate::github::webhook;
use crate::model::ids::random_hex;
use crate::model::time::back_off;
use crate::provider::{self, Host, Supervised};
use crate::{config, http};

const REGISTER_DEADLINE: Duration = Duration::from_secs(90);
/// Looking a new name up too early makes resolvers remember, for minutes, that it does not exist.
const DNS_WAIT: Duration = Duration::from_secs(8);
const PING_ATTEMPTS: u32 = 6;
/// The program can outlive its tunnel without saying so.
const PING_EVERY: Duration = Duration::from_secs(300);
const MAX_LINE_BYTES: u64 = 64 << 10;

/// `cloudflared`, or `wrangler`, which starts `cloudflared` itself.
pub struct Program {
    pub executable: PathBuf,
    arguments: Vec<String>,
    is_wrangler: bool,
}

/// A running tunnel. Dropping it ends the program.
pub struct Tunnel {
    /// The public address of the webhook route.
    pub url: Url,
    output: Output,
}

struct Output {
    child: Supervised,
    lines: BoxStream<'static, String>,
    last_line: String,
}

impl Program {
    pub fn find(settings: &config::Tunnel) -> Result<Self> {
        let (executable, arguments) = match settings.command.as_deref() {
            Some([name, arguments @ ..]) => {
                let missing = || format!("cannot find `{name}`: install it, or correct `tunnel.command`");
                (which::which(name).ok().with_context(missing)?, arguments.to_vec())
            }
            _ => {
                let found = ["cloudflared", "wrangler"]
                    .into_iter()
                    .find_map(|name| which::which(name).ok());
                (
                    found.context("neither cloudflared nor wrangler is on the PATH: install one")?,
                    Vec::new(),
                )
            }
        };
        // It may be an argument, as in `npx wrangler@latest`.
        let mut words = executable
            .to_str()
            .into_iter()
            .chain(arguments.iter().map(String::as_str));
        let is_wrangler = words.any(names_wrangler);
        Ok(Self {
            executable,
            arguments,
            is_wrangler,
        })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.executable);
        command
            .args(&self.arguments)
            .stdin(Stdio::null())
            .env_clear()
            .envs(provider::scrubbed_env());
        for name in ["CLOUDFLARED_PATH", "TUNNEL_TRANSPORT_PROTOCOL"] {
            if let Some(value) = std::env::var_os(name) {
                command.env(name, value);
            }
        }
        command
    }

    /// Returns once the program says that it is connected, which does not yet prove that it is reachable.
    pub async fn open(&self, host: &Host, ingress: SocketAddr) -> Result<Tunnel> {
        let mut command = self.command();
        if self.is_wrangler {
            command.args(["tunnel", "quick-start"]);
        } else {
            // The rules in the user's own `~/.cloudflared/config.yml` would win over `--url`, and lead the public
            // address to some other service. An empty file takes its place.
            command.args(["tunnel", "--config", "/dev/null", "--no-autoupdate", "--url"]);
        }
        command
            .arg(format!("http://{}", http::reachable(ingress)))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let child = host
            .spawn(command)
            .with_context(|| format!("cannot start {}", self.executable.display()))?;
        let mut output = Output::of(child)?;
        let Ok(origin) = timeout(REGISTER_DEADLINE, output.registration()).await else {
            bail!(
                "the tunnel did not connect (its last words: {}); where UDP is blocked, set \
                 TUNNEL_TRANSPORT_PROTOCOL=http2",
                output.last_line
            );
        };
        Ok(Tunnel {
            url: origin?.join("/webhook")?,
            output,
        })
    }
}

impl Tunnel {
    /// Succeeds once a signed ping to the public address is accepted.
    pub async fn wait_until_reachable(&mut self, secret: &SecretString, retry: Duration) -> Result<()> {
        let dns = if self.url.domain().is_some() {
            DNS_WAIT
        } else {
            Duration::ZERO
        };
        self.ping_after(dns, secret, retry).await
    }

    /// Returns only when the tunnel has stopped working, with the reason.
    pub async fn wait_until_broken(&mut self, secret: &SecretString, retry: Duration) -> anyhow::Error {
        loop {
            if let Err(error) = self.ping_after(PING_EVERY, secret, retry).await {
                return error;
            }
        }
    }

    async fn ping_after(&mut self, wait: Duration, secret: &SecretString, retry: Duration) -> Result<()> {
        let pings = async {
            sleep(wait).await;
            let waits = (1..PING_ATTEMPTS).map(move |failures| back_off(retry, failures));
            let ping_once = || ping(&self.url, secret);
            ping_once
                .retry(waits)
                .notify(|error, _| tracing::debug!(%error, "the tunnel is not reachable yet"))
                .await
                .context("the tunnel's public address does not lead to Braid")
        };
        tokio::select! {
            pinged = pings => pinged,
            error = self.output.exit() => Err(error),
        }
    }
}

impl Output {
    fn of(mut child: Supervised) -> Result<Self> {
        let (stdout, stderr) = child
            .stdout
            .take()
            .zip(child.stderr.take())
            .context("the tunnel has no pipes")?;
        Ok(Self {
            child,
            lines: stream::select(lines(stdout), lines(stderr)).boxed(),
            last_line: String::new(),
        })
    }

    async fn registration(&mut self) -> Result<Url> {
        let mut origin = None;
        let mut connected = false;
        loop {
            let line = self.line().await?;
            origin = origin.or_else(|| announced(line));
            connected |= line.contains("Registered tunnel connection");
            if connected && let Some(origin) = origin {
                return Ok(origin);
            }
        }
    }

    /// Keeps reading, because a full pipe would stall the program.
    async fn exit(&mut self) -> anyhow::Error {
        loop {
            if let Err(error) = self.line().await {
                return error;
            }
        }
    }

    async fn line(&mut self) -> Result<&str> {
        let status = tokio::select! {
            Some(line) = self.lines.next() => {
                tracing::debug!(line, "the tunnel program says");
                self.last_line = line;
                return Ok(&self.last_line);
            }
            status = self.child.wait() => status.context("cannot wait for the tunnel program")?,
        };
        while let Ok(Some(line)) = timeout(Duration::from_secs(1), self.lines.next()).await {
            self.last_line = line;
        }
        Err(anyhow!(
            "the tunnel program ended with {status} (its last words: {})",
            self.last_line
        ))
    }
}

fn names_wrangler(path: &str) -> bool {
    path.rsplit('/')
        .next()
        .is_some_and(|name| name.starts_with("wrangler"))
}

/// Reads to the end of the pipe, whatever is in it. A line that is too long comes in pieces.
fn lines(pipe: impl AsyncRead + Unpin) -> impl Stream<Item = String> {
    stream::unfold(BufReader::new(pipe), |mut pipe| async move {
        let mut line = Vec::new();
        match (&mut pipe)
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)
            .await
        {
            Ok(0) => None,
            Ok(_) => Some((String::from_utf8_lossy(&line).trim_end().to_owned(), pipe)),
            Err(error) => {
                tracing::warn!("cannot read the tunnel program's output: {error}");
                None
            }
        }
    })
}

/// The address stands alone in a box. Other lines hold addresses too, such as that of Cloudflare's API.
fn announced(line: &str) -> Option<Url> {
    let url = line.split('|').nth(1)?.trim().parse().ok()?;
    config::check_api_url(&url).ok()?;
    Some(url)
}

async fn ping(url: &Url, secret: &SecretString) -> Result<()> {
    let body = r#"{"zen":"Braid is trying its tunnel."}"#;
    let client = http::client(url)
        .redirect(reqwest::redirect::Policy::none())
        .timeout(http::STALL)
        .build()?;
    let request = client
        .post(url.clone())
        .header("content-type", "application/json")
        .header("x-github-event", "ping")
        .header("x-github-delivery", random_hex())
        .header("x-hub-signature-256", webhook::sign(secret, body.as_bytes()));
    let status = request.body(body).send().await?.status();
    ensure!(
        status == StatusCode::ACCEPTED,
        "a signed ping was answered with {status}"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_boxed_address_is_the_tunnels() {
        let boxed = "2026-01-01T00:00:00Z INF |  https://four-odd-random-words.trycloudflare.com     |";
        assert_eq!(
            announced(boxed).unwrap().host_str(),
            Some("four-odd-random-words.trycloudflare.com")
        );
        for other in [
            r#"failed to request quick Tunnel: Post "https://api.trycloudflare.com/tunnel": EOF"#,
            "INF |  Your quick Tunnel has been created! Visit it at:  |",
            "INF |  http://unencrypted.example  |",
        ] {
            assert_eq!(announced(other), None, "{other}");
        }
    }

    #[tokio::test]
    async fn output_is_read_past_a_line_that_is_too_long_or_not_utf8() {
        let long = vec![b'x'; MAX_LINE_BYTES as usize + 1];
        let output = [b"caf\xE9\n", &long[..], b"\nRegistered\r\n"].concat();
        let read: Vec<_> = lines(&output[..]).collect().await;
        assert_eq!(read.last().unwrap(), "Registered");
    }
}
