//! `braid status`. It asks the service, or reads the database if Braid is not serving.

use std::sync::Arc;

use anyhow::Result;

use super::client::Client;
use super::output::{self, BAD, FAINT, Format, GOOD, ROWS, STRONG, WARNING, part_of_table, printable};
use super::{Failure, Locator};
use crate::config::Config;
use crate::group::GroupState;
use crate::model::health::TunnelStatus;
use crate::model::time::Time;
use crate::model::words::counted;
use crate::reference::ItemReference;
use crate::socket::Operation;
use crate::status::wording::{NO_EVENTS, NO_GROUPS, relative, tokens};
use crate::status::{Instance, Item, Listing, Pages, RepositoryState, Service, WriteLine};
use crate::store::{Catalog, Database};

#[derive(clap::Args)]
pub struct Args {
    /// An Issue or pull request: 12, '#12', owner/repo#12 or its URL
    item: Option<ItemReference>,
    #[command(flatten)]
    format: Format,
}

pub fn run(locator: &Locator, Args { item, format }: Args) -> Result<()> {
    let listing = if format.json {
        Listing::ALL
    } else {
        Listing {
            state: None,
            quiet: ROWS as u32,
        }
    };
    match (Client::try_connect(locator)?, item) {
        (Some(client), None) => format.print(&client.ask(Operation::Summary(listing))?, instance),
        (Some(client), item) => format.print(&client.ask(Operation::Status { item })?, one_item),
        (None, None) => format.print(&stored_report(&locator.load()?, listing)?, instance),
        (None, Some(item)) => {
            let Some(mut database) = Database::peek(Arc::new(locator.load_for(&item)?))? else {
                return Err(Failure::failed("Braid has not served this instance yet")
                    .next("run `braid serve`")
                    .into());
            };
            output::note(format_args!(
                "{WARNING}Braid is not serving.{WARNING:#} This is where it left off."
            ));
            format.print(
                &database.read(|tx| tx.item_report(item.number(), Pages::default()))?,
                one_item,
            )
        }
    }
}

/// The status of an instance that is not serving, from its databases.
pub fn stored_report(config: &Config, listing: Listing) -> Result<Instance> {
    let mut reports = Vec::new();
    for repository in Catalog::read(config)?.configs(config) {
        let name = repository.github.repository.clone();
        let read = |mut database: Database| database.read(|tx| tx.instance_report(listing));
        reports.push(
            match Database::peek(Arc::new(repository)).and_then(|found| found.map(read).transpose()) {
                Ok(Some(report)) => report.in_state(RepositoryState::Stopped, None),
                Ok(None) => Instance::of_absent(&name, RepositoryState::Stopped, None),
                Err(error) if config.sole_repository().is_some() => return Err(error.into()),
                Err(error) => {
                    Instance::of_absent(&name, RepositoryState::Unavailable, Some(error.to_string()))
                }
            },
        );
    }
    Ok(Instance::merge(reports))
}

fn instance(report: &Instance) -> String {
    let (now, repository) = (Time::now(), report.title());
    let mut lines = vec![match &report.service {
        Some(service) => {
            format!(
                "{STRONG}{repository}{STRONG:#}: {GOOD}serving{GOOD:#} {}",
                service.summary(now)
            )
        }
        None => {
            format!("{STRONG}{repository}{STRONG:#}: {BAD}not serving{BAD:#}; start it with `braid serve`")
        }
    }];
    lines.extend(report.service.iter().flat_map(service));
    let spent = format!(
        "{}; tokens {}",
        counted(report.turns_today, "turn"),
        tokens(report.tokens_today)
    );
    lines.push(fact("Last 24 h", &spent));
    if report.unread > 0 {
        lines.push(fact("To be read", &counted(report.unread, "item")));
    }
    for (heading, text) in report.alerts(now) {
        lines.push(format!("\n{WARNING}{heading}{WARNING:#}: {}", printable(&text)));
    }
    let groups = report.groups.iter().map(|group| {
        let lead = if group.is_blocked_or_paused() {
            ""
        } else {
            "Waiting for "
        };
        [
            report.name_of(group),
            group.state.to_string(),
            group.turns.to_string(),
            format!("{lead}{}", group.waiting(now)),
        ]
    });
    let heading = ["ITEM", "STATE", "TURNS", "WHY"];
    lines.push(part_of_table(heading, groups, report.group_count()).unwrap_or(format!("\n{NO_GROUPS}")));
    lines.extend(writes("UNSETTLED WRITE", &report.outbox, now));
    lines.join("\n")
}

fn service(service: &Service) -> Vec<String> {
    let mut lines = vec![
        fact("Dashboard", &service.dashboard),
        fact("Process", &format!("{}, Braid {}", service.pid, service.version)),
    ];
    lines.extend(match &service.tunnel {
        TunnelStatus::Starting => Some(fact("Tunnel", "starting")),
        TunnelStatus::Up { url } => Some(fact("Tunnel", url)),
        TunnelStatus::Off | TunnelStatus::Down { .. } => None,
    });
    let left = service
        .quotas()
        .map(|(name, quota)| format!("{name} {} of {}", quota.remaining, quota.limit));
    lines.extend(
        left.reduce(|a, b| format!("{a}, {b}"))
            .map(|left| fact("Rate budget", &(left + " left"))),
    );
    lines
}

fn one_item(report: &Item) -> String {
    let (now, group) = (Time::now(), &report.group);
    let style = match group.state {
        GroupState::Running => GOOD,
        GroupState::Blocked => BAD,
        GroupState::Paused => WARNING,
        _ => STRONG,
    };
    let name = format!("{STRONG}{}{STRONG:#}", group.name());
    let mut lines = vec![match group.kind {
        Some(_) => format!("{name} is {style}{}{style:#}", group.state),
        None => format!("Braid has not read {name}, and it may not exist"),
    }];
    lines.push(fact(
        if group.is_blocked_or_paused() {
            "Why"
        } else {
            "Waiting for"
        },
        &group.waiting(now),
    ));
    lines.extend(report.notes().map(|note| fact("Note", &note)));
    lines.extend(report.detail.iter().map(|detail| fact("Detail", detail)));
    lines.extend(group.url.iter().map(|url| fact("On GitHub", url)));
    for worktree in &report.worktrees {
        let kept = worktree
            .kept
            .as_ref()
            .map(|why| format!(" (kept, because {why})"))
            .unwrap_or_default();
        let runner = worktree
            .runner
            .as_ref()
            .map(|name| format!(" on {name}"))
            .unwrap_or_default();
        lines.push(fact(
            "Worktree",
            &format!("{}{runner}{kept}", worktree.path.display()),
        ));
    }
    // An outcome has a line to itself, because the two together are too wide for most terminals.
    let events = report.events.iter().flat_map(|event| {
        let what = [
            relative(event.at, now),
            event.kind.clone(),
            event.reference.clone(),
        ];
        [
            what,
            [String::new(), String::new(), format!("→ {}", event.outcome)],
        ]
    });
    lines.push(match report.events.len() {
        0 => format!("\n{NO_EVENTS}"),
        _ => format!(
            "\n{}",
            output::table(["WHEN", "EVENT", "WHAT, AND WHAT CAME OF IT"], events)
        ),
    });
    let turns = report.recent_turns.iter().map(|turn| {
        let (id, session) = (turn.id.to_string(), turn.session.to_string());
        [
            relative(turn.started_at, now),
            id,
            session,
            turn.length(now),
            turn.spending(),
            turn.outcome(),
        ]
    });
    lines.extend(table(
        ["WHEN", "TURN", "SESSION", "TOOK", "TOKENS", "STATE"],
        turns,
    ));
    lines.extend(writes("WRITE", &report.writes, now));
    lines.join("\n")
}

fn writes(heading: &str, writes: &[WriteLine], now: Time) -> Option<String> {
    let rows = writes
        .iter()
        .map(|write| [relative(write.at, now), write.what(), write.outcome()]);
    table(["WHEN", heading, "STATE"], rows)
}

/// Text of several lines, such as a program's output, stays under its label.
fn fact(label: &str, text: &str) -> String {
    let text = text
        .trim_end()
        .lines()
        .map(printable)
        .collect::<Vec<_>>()
        .join(&format!("\n{:15}", ""));
    format!("  {FAINT}{label:11}{FAINT:#}  {text}")
}

/// `None` if there are no rows.
fn table<const N: usize>(
    heading: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> Option<String> {
    let total = rows.len();
    part_of_table(heading, rows, total)
}
