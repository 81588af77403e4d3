//! `braid serve`.

use std::io::IsTerminal;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::output::{self, FAINT, GOOD, STRONG};
use super::{Exit, Failure, Locator, setup, strict_advice};
use crate::actors::service::{self, Options, Running};
use crate::config::Config;
use crate::github::Credentials;
use crate::{telemetry, tunnel};

/// The most that macOS allows.
const OPEN_FILES: rlim_t = 10_240;

#[derive(clap::Args)]
pub struct Args {
    /// Serve this repository, setting up an instance for it if there is none
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// GitHub's API, for a new instance on Enterprise Server: https://HOST/api/v3
    #[arg(long, value_name = "URL", requires = "repo", value_parser = setup::api_url)]
    api_url: Option<url::Url>,
    /// The agent program of a new instance [default: the first of these that is installed]
    #[arg(long, value_enum, ignore_case = true, requires = "repo")]
    agent: Option<setup::Agent>,
    /// Receive the App's webhooks through a Cloudflare Quick Tunnel
    #[arg(long)]
    tunnel: bool,
}

pub async fn run(locator: &Locator, args: Args) -> Result<()> {
    let config = match &args.repo {
        Some(repo) => setup::ensure_instance(locator, repo, args.api_url, args.agent).await?,
        None => locator.load()?,
    };
    if args.tunnel && config.github.app.is_none() {
        let cause = "--tunnel carries a GitHub App's webhooks, and this instance has no App";
        return Err(Failure::usage(cause)
            .next("run `braid setup --app`, or leave --tunnel out to poll")
            .into());
    }
    if args.tunnel {
        tunnel::Program::find(&config.tunnel).map_err(|error| {
            Failure::usage(error).next("try again when it is there, or leave --tunnel out to poll")
        })?;
    }
    // A service manager does not restart after a bad configuration, but a locked keyring may open.
    let exit = if config.github.app.is_some() {
        Exit::Usage
    } else {
        Exit::Failed
    };
    let credentials = Credentials::load(&config.github)
        .await
        .map_err(|error| Failure::new(exit, error))?;
    allow_more_open_files();
    let exe = std::env::current_exe().context("cannot find the braid binary")?;
    let telemetry = telemetry::start(&config.telemetry)?;
    let outcome = serve(Options {
        config,
        credentials,
        exe,
        tunnel: args.tunnel,
    })
    .await;
    telemetry.shutdown().await;
    outcome
}

async fn serve(options: Options) -> Result<()> {
    let config = options.config.clone();
    let mut signals = Signals::listen()?;
    let running = tokio::select! {
        running = service::start(options) => running?,
        () = signals.next() => return Ok(()),
    };
    announce(&running, &config).await;
    if let Some(advice) = strict_advice::once(&config).await {
        output::warn(advice);
    }
    let stop = CancellationToken::new();
    let second_signal = async {
        signals.next().await;
        output::note(format_args!(
            "{FAINT}Stopping. Press Ctrl-C again to stop at once, which also loses nothing.{FAINT:#}"
        ));
        stop.cancel();
        signals.next().await;
    };
    tokio::select! {
        outcome = running.run_until(stop.cancelled()) => outcome,
        () = second_signal => Ok(()),
    }
}

/// Each repository keeps several files open, and the usual limit is 1,024, or 256 on macOS.
fn allow_more_open_files() {
    let raise =
        |(soft, hard): (_, _)| setrlimit(Resource::RLIMIT_NOFILE, OPEN_FILES.min(hard).max(soft), hard);
    if let Err(error) = getrlimit(Resource::RLIMIT_NOFILE).and_then(raise) {
        output::warn(format_args!("cannot raise the limit on open files: {error}"));
    }
}

async fn announce(running: &Running, config: &Config) {
    let service = running.service().await;
    let (count, Some(identity)) = running.repositories() else {
        return output::note(format_args!(
            "{GOOD}Braid is ready{GOOD:#}, and has no repository yet. It follows {}.",
            config.patterns().join(", ")
        ));
    };
    let served = if count == 1 {
        identity.name
    } else {
        format!("{count} repositories")
    };
    let until = service
        .ingress
        .map(|url| format!(" until webhooks arrive at {url}"))
        .unwrap_or_default();
    let how = format!(
        "polling every {} s{until}",
        config.github.poll_seconds.0.as_secs_f64()
    );
    // Anything but a terminal is kept as a log, where the dashboard's key does not belong.
    let dashboard = if std::io::stderr().is_terminal() {
        &service.dashboard
    } else {
        "`braid status` prints its link"
    };
    output::note(format_args!(
        "{GOOD}Braid is ready{GOOD:#} on {} as {}, {how}.\n\
         \x20 Dashboard  {dashboard}\n\
         \x20 To start   comment on an Issue at {}/issues\n\
         \x20            {STRONG}@{} what would it take to fix this?{STRONG:#}",
        served, service.login, identity.html_url, config.github.handle
    ));
}

/// The signals that ask a service to stop.
pub struct Signals(Vec<tokio::signal::unix::Signal>);

impl Signals {
    pub fn listen() -> Result<Self> {
        let mut kinds = vec![SignalKind::terminate(), SignalKind::interrupt()];
        // `nohup` takes the output off the terminal and ignores hang-ups. Listening for them would undo that.
        if std::io::stdout().is_terminal() || std::io::stderr().is_terminal() {
            kinds.push(SignalKind::hangup());
        }
        Ok(Self(kinds.into_iter().map(signal).collect::<Result<_, _>>()?))
    }

    pub async fn next(&mut self) {
        futures::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
