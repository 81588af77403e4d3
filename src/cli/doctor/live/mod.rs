//! `braid doctor --live`: plays the whole journey on a real repository, with a Braid of its own and no model.

mod assumptions;
mod journey;
mod scratch;

use anyhow::Result;

use self::scratch::Scratch;
use super::{Finding, Report};
use crate::cli::client::Client;
use crate::cli::serve::Signals;
use crate::cli::{Failure, Locator, output};
use crate::config::{self, Config};

const REPORT_IT: &str = "paste this report into a bug report; it holds no secret";
const LOG_TAIL: usize = 20;

#[derive(clap::Args)]
#[group(id = "live-check")]
pub struct Args {
    /// Play the whole journey on this scratch repository, with a scripted agent, and report what held
    #[arg(long = "live", value_name = "OWNER/NAME", value_parser = repository)]
    pub repository: Option<String>,
    /// Do not ask before writing to it
    #[arg(long, requires = "repository")]
    yes: bool,
}

pub async fn check(report: &mut Report, locator: &Locator, config: &Config, args: Args) -> Result<()> {
    let repository = args.repository.unwrap_or_default();
    if config.serves(&repository) && Client::try_connect(locator)?.is_some() {
        let failure = Failure::usage(format!("Braid is serving {repository}"));
        return Err(failure
            .next("name a scratch repository, or run `braid shutdown` first")
            .into());
    }
    let mut scratch = Scratch::prepare(config, &repository).await?;
    output::note(scratch.what_it_writes());
    if !args.yes {
        ask_for_consent()?;
    }
    report.add("set-up", Finding::ok(scratch.description()))?;

    let mut signals = Signals::listen()?;
    let outcome = tokio::select! {
        outcome = journey::play(report, &mut scratch) => outcome,
        () = signals.next() => Err(anyhow::anyhow!("it was interrupted")),
    };
    // Nothing that could fail comes between the journey and its clean-up.
    let cleaned = scratch.clean_up().await;
    if let Err(error) = outcome {
        report.add("journey", Finding::failed(error, REPORT_IT))?;
        let log = scratch.daemon.log();
        let lines: Vec<_> = log.lines().collect();
        output::note(format_args!(
            "\nThe end of Braid's log:\n{}\n",
            lines[lines.len().saturating_sub(LOG_TAIL)..].join("\n")
        ));
    }
    report.add(
        "closing on merge",
        Finding::skipped("not checked: GitHub does it only for a merge into the default branch"),
    )?;
    report.add(
        "clean-up",
        match cleaned {
            Ok(()) => Finding::ok("its Issues are closed, and its branches deleted"),
            Err(error) => Finding::failed(
                error,
                format!(
                    "close the items and delete the branches that are called {}",
                    scratch.name
                ),
            ),
        },
    )
}

fn repository(text: &str) -> Result<String, &'static str> {
    config::check_repository(text).map(|()| text.to_owned())
}

fn ask_for_consent() -> Result<()> {
    output::note("Go on? [y/N]");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    if ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
        return Ok(());
    }
    Err(Failure::failed("nothing was written")
        .next("answer `y`, or pass --yes")
        .into())
}
