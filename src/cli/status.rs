//! `braid status`. It asks the service, or reads the database if Braid is not serving.

use std::sync::Arc;

use anyhow::Result;

use super::client::Client;
use super::output::{self, BAD, Format, GOOD, STRONG, WARNING, printable};
use super::{Failure, Locator};
use crate::agent_session::Usage;
use crate::reference::ItemReference;
use crate::socket::Operation;
use crate::status::{GroupLine, Instance, Item, Service, WriteLine};
use crate::store::Database;
use crate::tunnel;

/// The table lists this many groups, busiest first.
const GROUPS: usize = 30;

#[derive(clap::Args)]
pub struct Args {
    /// An Issue or pull request: 12, #12, owner/repo#12 or its URL
    item: Option<ItemReference>,
    #[command(flatten)]
    format: Format,
}

pub fn run(locator: &Locator, Args { item, format }: Args) -> Result<()> {
    match (Client::try_connect(locator)?, item) {
        (Some(client), None) => format.print(&client.ask(Operation::Status { item: None })?, instance),
        (Some(client), item) => format.print(&client.ask(Operation::Status { item })?, one_item),
        (None, item) => {
            let config = Arc::new(locator.load()?);
            let repository = config.github.repository.clone();
            match (Database::peek(config)?, item) {
                (None, None) => format.print(&Instance { repository, ..Instance::default() }, instance),
                (Some(mut database), None) => {
                    format.print(&database.read(|tx| tx.instance_report())?, instance)
                }
                (None, Some(_)) => Err(Failure::failed("Braid has not served this instance yet")
                    .next("run `braid serve`")
                    .into()),
                (Some(mut database), Some(item)) => {
                    let item = item.within(&[repository]).map_err(Failure::usage)?;
                    output::note(format_args!(
                        "{WARNING}Braid is not serving.{WARNING:#} This is where it left off."
                    ));
                    format.print(&database.read(|tx| tx.item_report(item))?, one_item)
                }
            }
        }
    }
}

fn instance(report: &Instance) -> String {
    let mut lines = match &report.service {
        Some(running) => service(&report.repository, running),
        None => vec![format!(
            "{STRONG}{}{STRONG:#}: {BAD}not serving{BAD:#}; start it with `braid serve`",
            report.repository
        )],
    };
    if report.paused {
        lines.push(format!("{WARNING}Paused{WARNING:#}: no turn starts until `braid resume`"));
    }
    lines.push(format!(
        "Last 24 hours: {} turns, {} tokens",
        report.turns_today,
        tokens(report.tokens_today)
    ));
    if report.unread > 0 {
        lines.push(format!("Waiting to be read: {} items", report.unread));
    }
    let rows = report.groups.iter().take(GROUPS).map(|group| {
        let kind = group.kind.map(|kind| kind.to_string()).unwrap_or_default();
        [format!("#{}", group.item), kind, group.state.to_string(), group.turns.to_string(), waiting(group)]
    });
    lines.push(match report.groups.len() {
        0 => "\nNo agent has been given an Issue or pull request yet.".into(),
        _ => format!("\n{}", output::table(["ITEM", "KIND", "STATE", "TURNS", "WAITING FOR"], rows)),
    });
    if report.groups.len() > GROUPS {
        lines.push(format!("and {} more, which --json lists", report.groups.len() - GROUPS));
    }
    lines.extend(writes("UNSETTLED WRITE", &report.outbox));
    lines.join("\n")
}

fn service(repository: &str, service: &Service) -> Vec<String> {
    let Service { pid, started_at, mode, login, dashboard, github, .. } = service;
    let mut lines = vec![
        format!(
            "{STRONG}{repository}{STRONG:#}: {GOOD}serving{GOOD:#} as {login} in {mode} mode (process {pid}, since {started_at})"
        ),
        format!("Dashboard: {dashboard}"),
    ];
    let quotas = [("REST", github.rest), ("GraphQL", github.graphql)];
    let quotas = quotas
        .iter()
        .filter_map(|(name, quota)| quota.map(|q| format!("{name} {} of {}", q.remaining, q.limit)));
    lines.extend(quotas.reduce(|a, b| format!("{a}, {b}")).map(|left| format!("Rate budget left: {left}")));
    lines.extend(
        github
            .paused_until
            .map(|until| format!("{WARNING}Rate-limited{WARNING:#} until {until}; nothing is lost")),
    );
    lines.extend(github.problem.iter().map(|problem| format!("{BAD}GitHub{BAD:#}: {}", printable(problem))));
    lines.extend(match &service.tunnel {
        tunnel::Status::Off => None,
        tunnel::Status::Starting => Some("Tunnel: starting".into()),
        tunnel::Status::Up { url } => Some(format!("Tunnel: {url}")),
        tunnel::Status::Down { reason, .. } => {
            Some(format!("{WARNING}Tunnel down{WARNING:#}, so polling: {}", printable(reason)))
        }
    });
    lines
}

fn one_item(report: &Item) -> String {
    let group = &report.group;
    let url = group.url.as_deref().unwrap_or_default();
    let mut lines =
        vec![format!("{STRONG}#{} is {}{STRONG:#}  {url}", group.item, group.state).trim_end().to_owned()];
    lines.push(format!("Waiting for: {}", printable(&waiting(group))));
    let notices = report.notices.iter().map(|notice| notice.replace("**", ""));
    lines.extend(
        notices
            .filter(|notice| *notice != group.waiting_for)
            .map(|notice| format!("Note: {}", printable(&notice))),
    );
    lines.extend(report.detail.iter().map(|detail| format!("Detail: {}", printable(detail))));
    for worktree in &report.worktrees {
        let kept = worktree.kept.as_ref().map(|why| format!(" (kept, because {why})")).unwrap_or_default();
        lines.push(format!("Worktree: {}{kept}", worktree.path.display()));
    }
    let events = report
        .events
        .iter()
        .map(|e| [e.at.to_string(), e.kind.clone(), e.reference.clone(), e.outcome.clone()]);
    lines.push(match report.events.len() {
        0 => "\nBraid has seen no mention, label or other event here. It ignores what happened before its first start.".into(),
        _ => format!("\n{}", output::table(["WHEN", "EVENT", "WHAT", "OUTCOME"], events)),
    });
    let turns = report.recent_turns.iter().map(|turn| {
        let state = turn
            .fence
            .as_ref()
            .map_or_else(|| turn.state.to_string(), |why| format!("{}: {why}", turn.state));
        [
            turn.started_at.to_string(),
            turn.id.to_string(),
            turn.session.to_string(),
            tokens(turn.tokens),
            state,
        ]
    });
    if !report.recent_turns.is_empty() {
        lines.push(format!("\n{}", output::table(["WHEN", "TURN", "SESSION", "TOKENS", "STATE"], turns)));
    }
    lines.extend(writes("WRITE", &report.writes));
    lines.join("\n")
}

fn writes(heading: &str, writes: &[WriteLine]) -> Option<String> {
    let rows = writes.iter().take(GROUPS).map(|write| {
        let state = write
            .error
            .as_ref()
            .map_or_else(|| write.state.to_string(), |why| format!("{}: {why}", write.state));
        [write.at.to_string(), format!("{} on #{}", write.verb.replace('_', " "), write.item), state]
    });
    (!writes.is_empty()).then(|| format!("\n{}", output::table(["WHEN", heading, "STATE"], rows)))
}

fn waiting(group: &GroupLine) -> String {
    match group.until.filter(|until| !group.waiting_for.contains(&until.to_string())) {
        Some(until) => format!("{} (until {until})", group.waiting_for),
        None => group.waiting_for.clone(),
    }
}

fn tokens(usage: Usage) -> String {
    format!("{} in / {} out", usage.input_tokens, usage.output_tokens)
}
