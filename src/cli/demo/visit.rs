//! The demo in a browser: it serves the page, and shows the agents at work in the terminal.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use futures::{Stream, StreamExt};
use tokio::net::TcpListener;

use crate::cli::output::{self, FAINT, GOOD, STRONG, WARNING, printable};
use crate::cli::{Failure, browser};
use crate::demo::agents::Agent;
use crate::demo::stage::Stage;
use crate::demo::{page, shop};
use crate::status::{LogKind, LogLine};

const TIPS: &str = "\
1. Comment `@braid what do you think?`
2. Comment `Call them \"friend\"`. The agent now follows the Issue, and needs no mention.
3. Edit or delete that comment, and ask `What do you know?`
4. Comment `@braid implement it`, and watch the pull request appear below.
5. Review it with `Say \"dear customer\"`, then merge.";
const SCRIPTED_TIP: &str =
    "Add `take your time` to a comment, and you have 15 seconds to delete it in mid-turn.";
const LONGEST_ACTIVITY: usize = 88;

/// It ends only if something fails.
pub async fn run(stage: &mut Stage, agent: Agent, open: bool) -> Result<()> {
    let service = stage.start_braid().await.map_err(|error| match agent {
        Agent::Scripted => error,
        _ => Failure::failed(error)
            .next("see to that and try again, or leave --agent out")
            .into(),
    })?;
    let issue = shop::open_issue(&stage.github);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .await
        .context("cannot listen on loopback")?;
    let url = format!("http://{}/{issue}", listener.local_addr()?);
    let (banner, tips) = match agent {
        Agent::Scripted => (
            "The agent is scripted, and knows only what Braid gives it. Braid itself is real.".to_owned(),
            format!("{TIPS}\n\n{SCRIPTED_TIP}"),
        ),
        _ => (
            format!(
                "The agent is your own {}, and its turns use your login.",
                agent.title()
            ),
            TIPS.into(),
        ),
    };
    let caution = match agent {
        Agent::Scripted => format!("{FAINT}For a real one, add --agent codex, claude or pi.{FAINT:#}"),
        Agent::Codex | Agent::CodexCatalogue => {
            format!("{FAINT}Its commands run in Codex's sandbox.{FAINT:#}")
        }
        _ => format!("{WARNING}It has no sandbox:{WARNING:#} its commands can do all that your account can."),
    };
    let activity = stage.daemon.activity().await?;
    // Under `cargo run`, there is no `braid` on the PATH.
    let (program, config) = (
        std::env::args_os().next().unwrap_or_default(),
        stage.daemon.config_file(),
    );
    output::line(format_args!(
        "{GOOD}Braid is running{GOOD:#} against a stand-in for GitHub.\n{banner}\n{caution}\n\n  \
         Issue      {STRONG}{url}{STRONG:#}\n  Dashboard  {}\n  Commands   {} --config {} context {issue}\n\n\
         Press Ctrl-C to stop. Braid's folder is temporary, and is then removed.\n",
        service.dashboard,
        shlex::try_quote(&program.to_string_lossy())?,
        shlex::try_quote(&config.to_string_lossy())?,
    ))?;
    if open && browser::open(&url).is_err() {
        output::note("No browser could be opened. Open the Issue's address yourself.");
    }

    let options = page::Options {
        banner,
        tips,
        dashboard: Some(service.dashboard),
        braid: Some(stage.daemon.config().clone()),
    };
    tokio::select! {
        never = stage.director.during(page::serve(listener, stage.github.clone(), options)) => match never {},
        Err(error) = show(activity) => Err(error),
        failure = stage.daemon.failure() => Err(failure),
    }
}

async fn show(activity: impl Stream<Item = Result<LogLine>>) -> Result<()> {
    let mut activity = std::pin::pin!(activity);
    // The stream breaks when Braid ends, and that is reported with its cause elsewhere.
    while let Some(Ok(LogLine { item, kind, text, .. })) = activity.next().await {
        if kind == LogKind::Result {
            continue;
        }
        let more = if text.chars().count() > LONGEST_ACTIVITY {
            "…"
        } else {
            ""
        };
        let text: String = printable(&text).chars().take(LONGEST_ACTIVITY).collect();
        output::line(format_args!(
            "  {FAINT}#{item} {:<7}{FAINT:#} {text}{more}",
            kind.to_string()
        ))?;
    }
    Ok(())
}
