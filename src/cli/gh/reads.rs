//! The commands of `braid gh` that only show something.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::args::{self, Target};
use crate::cli::client::Client;
use crate::cli::output::{self, Format, printable};
use crate::cli::{Failure, Locator};
use crate::model::ids::ItemKind;
use crate::model::list::{Filter, StateFilter};
use crate::socket::Operation;
use crate::socket::reads::{ChecksReport, Diff, List, Logs, Read, View};

pub struct Reader<'a> {
    pub locator: &'a Locator,
    pub format: Format,
    pub repository: Option<String>,
}

impl Reader<'_> {
    pub fn view(&self, target: Target) -> Result<()> {
        self.show(Read::View(target.item), |view: View| output::text(&view.context))
    }

    pub fn diff(&self, target: Target, name_only: bool) -> Result<()> {
        self.show(Read::Diff(target.item), |diff: Diff| {
            let files = diff.files.iter().map(|file| {
                if name_only {
                    printable(&file.path) + "\n"
                } else {
                    file.unified()
                }
            });
            output::text(&String::from_iter(files))
        })
    }

    pub fn list(&self, kind: ItemKind, args: args::List) -> Result<()> {
        if (kind, args.state) == (ItemKind::Issue, StateFilter::Merged) {
            return Err(Failure::usage("an Issue is never merged")
                .next("give --state closed")
                .into());
        }
        let none = match args.state {
            StateFilter::Open => "None that is open was found. `--state all` includes the closed ones.",
            _ => "None was found.",
        };
        let filter = Filter {
            kind,
            state: args.state,
            labels: args.label,
            search: args.search,
            limit: args.limit,
        };
        self.show(Read::List(filter), |list: List| {
            if list.items.is_empty() {
                return output::line(none);
            }
            let rows = list.items.into_iter().map(|line| {
                let title = line.title.unwrap_or_else(|| "(withheld)".into());
                [
                    format!("#{}", line.number),
                    line.state.to_string(),
                    line.author,
                    line.labels.join(", "),
                    title,
                ]
            });
            output::line(output::table(
                ["NUMBER", "STATE", "AUTHOR", "LABELS", "TITLE"],
                rows,
            ))?;
            if list.has_more {
                output::note("There are more: narrow the list with --search or --label, or raise --limit.");
            }
            Ok(())
        })
    }

    pub fn checks(&self, args: args::Checks) -> Result<()> {
        let (logs, heading) = match (args.log, args.log_failed) {
            (true, _) => (Logs::Whole, "The log of"),
            (_, true) => (Logs::Failed, "The errors in the log of"),
            _ => (Logs::None, ""),
        };
        let read = Read::Checks {
            item: args.target.item,
            job: args.job,
            logs,
        };
        self.show(read, |report: ChecksReport| {
            report.note.iter().for_each(output::note);
            if report.checks.is_empty() {
                return output::line(format_args!("No checks have been reported on {}.", report.head.0));
            }
            let rows = report.checks.iter().map(|check| {
                [
                    check.state.to_string(),
                    check.name.clone(),
                    check.url.clone().unwrap_or_default(),
                ]
            });
            output::line(output::table(["STATE", "CHECK", "URL"], rows))?;
            if args.log_failed && report.checks.iter().all(|check| check.log.is_none()) {
                output::note("No check has failed, so there is no log to show.");
            }
            for check in &report.checks {
                if let Some(log) = &check.log {
                    output::text(&format!(
                        "\n{heading} {}:\n{}\n",
                        printable(&check.name),
                        log.trim_end()
                    ))?;
                }
            }
            Ok(())
        })
    }

    fn show<T: Serialize + DeserializeOwned>(
        &self,
        read: Read,
        for_people: impl FnOnce(T) -> Result<()>,
    ) -> Result<()> {
        let answer: T = Client::connect(self.locator)?
            .about(self.repository.clone())
            .ask(Operation::Read(read))?;
        if self.format.json {
            output::json(&answer)
        } else {
            for_people(answer)
        }
    }
}
