//! `braid logs`.

use anyhow::Result;

use super::Locator;
use super::client::Client;
use super::output::{self, FAINT, Format, STRONG, printable};
use crate::reference::ItemReference;
use crate::socket::Operation;
use crate::status::{LogKind, LogLine};

#[derive(clap::Args)]
pub struct Args {
    /// Only this Issue or pull request
    item: Option<ItemReference>,
    /// Keep printing as things happen
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    format: Format,
}

pub fn run(locator: &Locator, Args { item, follow, format }: Args) -> Result<()> {
    let mut printed = false;
    let is_alone = item.is_some()
        || locator
            .load()
            .is_ok_and(|config| config.sole_repository().is_some());
    for line in Client::connect(locator)?.answers(Operation::Logs { item, follow })? {
        let line: LogLine = line?;
        printed = true;
        if format.json {
            output::raw(serde_json::to_string(&line)? + "\n")?;
            continue;
        }
        let text = line
            .text
            .lines()
            .map(printable)
            .collect::<Vec<_>>()
            .join("\n    ");
        let text = match line.kind {
            LogKind::Turn => format!("{STRONG}turn {text}{STRONG:#}"),
            LogKind::Command => format!("$ {text}"),
            LogKind::Message => text,
        };
        let repository = if is_alone { "" } else { &line.repository };
        output::line(format_args!(
            "{FAINT}{}{FAINT:#} {repository}#{} {text}",
            line.at, line.item
        ))?;
    }
    if follow {
        output::note(format_args!("{FAINT}Braid has stopped.{FAINT:#}"));
    } else if !printed {
        output::note("No agent has done anything here since Braid started. `braid status` says why.");
    }
    Ok(())
}
