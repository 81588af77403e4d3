//! `braid doctor`: tries each precondition for real. It changes nothing that a running instance uses.

mod agents;
mod github;
#[cfg(feature = "demo")]
mod live;
mod machine;
mod repositories;
mod rules;

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::json;

use super::output::{self, BAD, FAINT, Format, GOOD, WARNING};
use super::{Exit, Failure, Locator};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: Format,
    #[cfg(feature = "demo")]
    #[command(flatten)]
    live: live::Args,
    /// Only connect to this socket. The sandbox check runs it from inside.
    #[arg(long, hide = true)]
    knock: Option<PathBuf>,
}

#[derive(Serialize)]
struct Check {
    name: String,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
struct Finding {
    outcome: Outcome,
    detail: String,
    remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Ok,
    Warning,
    Failed,
    /// It does not apply, or depends on a check that failed.
    Skipped,
}

/// People see each check as it ends, since some take seconds.
struct Report {
    format: Format,
    checks: Vec<Check>,
    /// Goes before each name, while one of several repositories is being checked.
    prefix: String,
}

pub async fn run(locator: &Locator, args: Args) -> Result<()> {
    if let Some(socket) = args.knock {
        return std::os::unix::net::UnixStream::connect(socket)
            .map(drop)
            .context("cannot reach Braid's socket");
    }
    let mut report = Report {
        format: args.format,
        checks: Vec::new(),
        prefix: String::new(),
    };
    let config = match locator.load() {
        Ok(config) => config,
        Err(error) => {
            let next = error.downcast_ref::<Failure>().and_then(Failure::next_step);
            report.add(
                "configuration",
                Finding::failed(&error, next.unwrap_or("run `braid setup`")),
            )?;
            return report.finish(Exit::Usage);
        }
    };
    #[cfg(feature = "demo")]
    if args.live.repository.is_some() {
        live::check(&mut report, locator, &config, args.live).await?;
        return report.finish(Exit::Failed);
    }
    report.add("configuration", Finding::ok(locator.file()?.display()))?;
    report.add("folders", machine::folders(&config))?;
    report.add("git", machine::git().await)?;
    repositories::check(&mut report, &config).await?;
    agents::check(&mut report, &config).await?;
    report.add("ports", machine::ports(&config))?;
    repositories::check_databases(&mut report, &config)?;
    report.add("tunnel", machine::tunnel(&config).await)?;
    report.add("collector", machine::collector(&config).await)?;
    report.finish(Exit::Failed)
}

impl Report {
    fn add(&mut self, name: impl Into<String>, finding: Finding) -> Result<()> {
        let name = self.prefix.clone() + &name.into();
        if !self.format.json {
            let (style, word) = match finding.outcome {
                Outcome::Ok => (GOOD, "ok"),
                Outcome::Warning => (WARNING, "warn"),
                Outcome::Failed => (BAD, "FAIL"),
                Outcome::Skipped => (FAINT, "skip"),
            };
            output::line(format_args!(
                "{style}{word:4}{style:#}  {name:18} {}",
                output::printable(&finding.detail)
            ))?;
            if let Some(remedy) = &finding.remedy {
                output::line(format_args!("{:24} {style}→{style:#} {remedy}", ""))?;
            }
        }
        self.checks.push(Check { name, finding });
        Ok(())
    }

    fn finish(self, exit: Exit) -> Result<()> {
        let failed = self
            .checks
            .iter()
            .filter(|check| check.finding.outcome == Outcome::Failed)
            .count();
        if self.format.json {
            output::json(&json!({ "ok": failed == 0, "checks": self.checks }))?;
        }
        match failed {
            0 => Ok(()),
            1 => Err(Failure::new(exit, "1 check failed").into()),
            _ => Err(Failure::new(exit, format!("{failed} checks failed")).into()),
        }
    }
}

impl Finding {
    fn ok(detail: impl Display) -> Self {
        Self {
            outcome: Outcome::Ok,
            detail: format!("{detail:#}"),
            remedy: None,
        }
    }

    fn skipped(reason: impl Display) -> Self {
        Self {
            outcome: Outcome::Skipped,
            ..Self::ok(reason)
        }
    }

    fn warning(detail: impl Display, remedy: impl Into<String>) -> Self {
        Self {
            outcome: Outcome::Warning,
            remedy: Some(remedy.into()),
            ..Self::ok(detail)
        }
    }

    fn failed(cause: impl Display, remedy: impl Into<String>) -> Self {
        Self {
            outcome: Outcome::Failed,
            ..Self::warning(cause, remedy)
        }
    }

    /// Two warnings or failures as one.
    fn and(self, other: Self) -> Self {
        let remedy = match (self.remedy, other.remedy) {
            (Some(first), Some(second)) if !first.contains(&second) => Some(format!("{first}; {second}")),
            (first, second) => first.or(second),
        };
        Self {
            outcome: if other.outcome == Outcome::Failed {
                Outcome::Failed
            } else {
                self.outcome
            },
            detail: format!("{}; {}", self.detail, other.detail),
            remedy,
        }
    }
}
