//! `braid usage`. It reads the databases, so Braid need not be serving.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::output::{self, FAINT, Format, STRONG, part_of_table};
use super::{Locator, client};
use crate::model::ids::ItemKind;
use crate::model::time::Time;
use crate::model::words::{compact, counted, money, span};
use crate::status::usage::{Report, Spent};
use crate::status::wording::tokens;
use crate::store::{Catalog, Database};

#[derive(clap::Args)]
pub struct Args {
    /// How far back to count, such as 12h, 7d or 2w
    #[arg(long, default_value = "7d", value_parser = length, value_name = "LENGTH")]
    since: Duration,
    #[command(flatten)]
    format: Format,
}

pub fn run(
    locator: &Locator,
    Args {
        since: length,
        format,
    }: Args,
) -> Result<()> {
    client::refuse_agents()?;
    let (config, since) = (locator.load()?, Time::now() - length);
    let mut records = Vec::new();
    for repository in Catalog::read(&config)?.configs(&config) {
        if let Some(mut database) = Database::peek(Arc::new(repository))? {
            records.push(database.read(|tx| tx.usage_record(since))?);
        }
    }
    let kept = config.runtime.retention_seconds.0;
    if length > kept {
        output::note(format_args!(
            "Turns are kept for {} (`runtime.retention_seconds`), so older ones are not counted.",
            span(kept)
        ));
    }
    format.print(&Report::new(since, &records), describe)
}

fn length(text: &str) -> Result<Duration, String> {
    let refusal = || "give a length of time, such as 12h, 7d or 2w".to_owned();
    let span: jiff::Span = text.to_lowercase().parse().map_err(|_| refusal())?;
    let length = span
        .to_duration(jiff::SpanRelativeTo::days_are_24_hours())
        .map_err(|_| refusal())?;
    length.try_into().map_err(|_| refusal())
}

fn describe(report: &Report) -> String {
    let Report { since, total, .. } = report;
    if total.turns == 0 {
        return format!("No turn has run since {since}.");
    }
    let mut summary = format!(
        "{STRONG}Since {since}{STRONG:#}: {}; tokens {}",
        counted(total.turns, "turn"),
        tokens(total.tokens)
    );
    summary.extend(total.dollars.map(|dollars| format!("; {}", money(dollars))));
    let repositories = report
        .repositories
        .iter()
        .map(|it| (it.repository.clone(), it.total));
    let profiles = report.profiles.iter().map(|it| match &it.model {
        Some(model) => (format!("{} ({model})", it.profile), it.total),
        None => (it.profile.clone(), it.total),
    });
    let items = report.items.iter().map(|it| {
        let kind = if it.kind == Some(ItemKind::Pr) {
            "PR"
        } else {
            "Issue"
        };
        let repository = if report.repositories.len() > 1 {
            &it.repository
        } else {
            ""
        };
        (format!("{kind} {repository}#{}", it.item), it.total)
    });

    let mut lines = vec![summary];
    lines.extend(
        [
            table("REPOSITORY", repositories),
            table("PROFILE", profiles),
            table("ITEM", items),
        ]
        .into_iter()
        .flatten(),
    );
    lines.push(format!(
        "\n{FAINT}An Issue includes its pull requests and sub-issues.{FAINT:#}"
    ));
    if total.unpriced_turns > 0 {
        let turns = counted(total.unpriced_turns, "turn");
        lines.push(format!(
            "{FAINT}The cost leaves out {turns}, for lack of a price. A profile's `prices` gives one to later turns.{FAINT:#}"
        ));
    }
    lines.join("\n")
}

fn table(name: &str, rows: impl ExactSizeIterator<Item = (String, Spent)>) -> Option<String> {
    let count = rows.len();
    let cells = rows.map(
        |(
            name,
            Spent {
                turns,
                tokens,
                dollars,
                ..
            },
        )| {
            [
                name,
                turns.to_string(),
                compact(tokens.fresh_tokens()),
                compact(tokens.cached_tokens),
                compact(tokens.output_tokens),
                dollars.map_or("-".into(), money),
            ]
        },
    );
    part_of_table([name, "TURNS", "FRESH", "CACHED", "OUTPUT", "COST"], cells, count)
}
