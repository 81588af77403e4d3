//! `braid logs`. An item's turns come from their files, and what is happening now from the serving Braid.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;

use super::client::{self, Client};
use super::output::{self, BAD, FAINT, Format, STRONG, printable};
use super::{Failure, Locator};
use crate::model::ids::TurnId;
use crate::model::time::Time;
use crate::model::words::counted;
use crate::reference::ItemReference;
use crate::socket::Operation;
use crate::status::wording::LOG_DROPPED;
use crate::status::{LogKind, LogLine, TurnLine};
use crate::store::Database;

#[derive(clap::Args)]
pub struct Args {
    /// Show the kept turns of this Issue or pull request [default: all activity since Braid started]
    item: Option<ItemReference>,
    /// Only this turn of the item
    #[arg(long, requires = "item", conflicts_with = "follow", value_name = "N")]
    turn: Option<i64>,
    /// Keep printing as things happen
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    format: Format,
}

struct Printer {
    format: Format,
    names_repositories: bool,
    /// The number of the last line that was printed from each turn's file.
    printed: HashMap<TurnId, u32>,
}

pub fn run(
    locator: &Locator,
    Args {
        item,
        turn,
        follow,
        format,
    }: Args,
) -> Result<()> {
    let is_alone = item.is_some()
        || locator
            .load()
            .is_ok_and(|config| config.sole_repository().is_some());
    let mut printer = Printer {
        format,
        names_repositories: !is_alone,
        printed: HashMap::new(),
    };
    if let Some(item) = &item
        && !client::is_in_session()
    {
        printer.kept_turns(locator, item, turn.map(TurnId))?;
        if !follow {
            return Ok(());
        }
    }
    let mut is_empty = true;
    for line in Client::connect(locator)?.answers(Operation::Logs { item, follow })? {
        let line: LogLine = line?;
        is_empty = false;
        if printer
            .printed
            .get(&line.turn)
            .is_none_or(|last| line.number > *last)
        {
            printer.line(&line)?;
        }
    }
    if follow {
        output::note(format_args!("{FAINT}Braid has stopped.{FAINT:#}"));
    } else if is_empty {
        output::note(
            "No agent has done anything since Braid started. `braid logs ITEM` shows earlier turns.",
        );
    }
    Ok(())
}

impl Printer {
    fn kept_turns(&mut self, locator: &Locator, item: &ItemReference, only: Option<TurnId>) -> Result<()> {
        let Some(mut database) = Database::peek(Arc::new(locator.load_for(item)?))? else {
            return Err(Failure::failed("Braid has not served this instance yet")
                .next("run `braid serve`")
                .into());
        };
        let mut turns = database.read(|tx| tx.turn_lines(item.number()))?;
        turns.retain(|turn| only.is_none_or(|only| turn.id == only));
        match only {
            _ if !turns.is_empty() => {}
            Some(turn) => {
                let missing = Failure::failed(format!("{} has no kept turn {turn}", item.name()));
                return Err(missing
                    .next(format!("`braid logs {item}` shows those that it has"))
                    .into());
            }
            None => output::note(format_args!(
                "No turn is kept for {}. `braid status {item}` says why.",
                item.name()
            )),
        }
        for turn in turns {
            let lines = database.read(|tx| tx.turn_log(turn.id))?;
            if !self.format.json {
                output::line(heading(&turn, lines.first()))?;
            }
            for line in &lines {
                self.line(line)?;
                self.printed.insert(turn.id, line.number);
            }
        }
        Ok(())
    }

    fn line(&self, line: &LogLine) -> Result<()> {
        if self.format.json {
            return output::raw(serde_json::to_string(line)? + "\n");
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
            LogKind::Result => {
                let style = if line.has_failed() { BAD } else { FAINT };
                let gap = if text.is_empty() { "" } else { "\n    " };
                format!("{style}→ {}{style:#}{gap}{text}", printable(&line.ending()))
            }
            LogKind::Message => text,
        };
        let repository = if self.names_repositories {
            &line.repository
        } else {
            ""
        };
        output::line(format_args!(
            "{FAINT}{}{FAINT:#} {repository}#{} {text}",
            line.at, line.item
        ))
    }
}

fn heading(turn: &TurnLine, first_line: Option<&LogLine>) -> String {
    let model = turn
        .model
        .as_deref()
        .map(|model| format!(" ({})", printable(model)))
        .unwrap_or_default();
    let mut heading = format!(
        "{STRONG}Turn {}{STRONG:#}, {}; {}; profile {}{model}; tokens {}",
        turn.id,
        turn.outcome(),
        turn.length(Time::now()),
        turn.profile,
        turn.spending()
    );
    if turn.log_dropped {
        heading += &format!("\n{LOG_DROPPED}");
    } else if let Some(LogLine {
        number: number @ 2.., ..
    }) = first_line
    {
        heading += &format!(
            "\nThe log was too long, and has lost its first {}.",
            counted(number - 1, "line")
        );
    }
    heading
}
