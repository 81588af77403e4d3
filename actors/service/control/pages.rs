//! Gathers what a page of the dashboard shows, and carries out its buttons.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use futures::future::try_join_all;
use hyper::StatusCode;
use maud::Markup;

use super::{Control, operations};
use crate::actors::repository::RepositoryHandle;
use crate::dashboard::{Action, ITEMS_PER_PAGE, List, Query, Scene, View};
use crate::group::GroupState;
use crate::http;
use crate::model::ids::ItemNumber;
use crate::model::time::Time;
use crate::reference::ItemReference;
use crate::socket::{Fault, Operation};
use crate::status::{GroupLine, Instance, Listing, Pages};

pub async fn page(control: &Control, mut query: Query) -> Result<Markup, Fault> {
    let instance = control.report(Listing::BUSY).await;
    let view = view(control, &mut query).await?;
    let scene = Scene {
        query: &query,
        config: &control.config.get(),
        instance,
        titles: titles(control, &view).await?,
        view,
        may_control: control.keys.controls_dashboard(&query.key),
        now: Time::now(),
    };
    Ok(scene.page())
}

/// A button does what its command does.
pub async fn press(control: &Control, query: &Query) -> http::Response {
    let operation = match (query.action, query.item.map(ItemReference::from)) {
        (Some(Action::Stop), Some(item)) => Operation::Stop { item },
        (Some(Action::Pause), item) => Operation::Pause { item, paused: true },
        (Some(Action::Resume), item) => Operation::Pause { item, paused: false },
        _ => return http::text(StatusCode::BAD_REQUEST, "That is no button of the dashboard's.\n"),
    };
    match operations::for_operator(control, query.repository.as_deref(), operation).await {
        Ok(_) => http::text(StatusCode::OK, "Done.\n"),
        Err(fault) => http::text(StatusCode::CONFLICT, format!("That was not done: {fault}.\n")),
    }
}

async fn view(control: &Control, query: &mut Query) -> Result<View, Fault> {
    let searched: Option<ItemReference> = query.search.as_ref().and_then(|text| text.parse().ok());
    let named = searched
        .as_ref()
        .and_then(ItemReference::repository)
        .or(query.repository.as_deref());
    let repositories = match named {
        None => control.directory.handles(),
        Some(_) => match control.directory.choose(named).await {
            Ok(repository) => vec![repository],
            Err(fault) => return Ok(View::Missing(format!("That cannot be shown: {fault}."))),
        },
    };
    let number = query.item.or(searched.as_ref().map(ItemReference::number));
    match (number, &query.search) {
        (Some(item), _) => with_number(&repositories, query, item).await,
        (None, Some(text)) => with_words(&repositories, query, text).await,
        (None, None) => overview(control, &repositories, query).await,
    }
}

async fn overview(
    control: &Control,
    repositories: &[RepositoryHandle],
    query: &mut Query,
) -> Result<View, Fault> {
    let listing = Listing {
        state: query.state,
        quiet: query.page(List::Main) * ITEMS_PER_PAGE,
    };
    let (mut activity, _) = control.activity.follow().await?;
    let mut listed = match (&query.repository, repositories) {
        (Some(_), [repository]) => {
            let name = repository.config().github.repository.clone();
            activity.retain(|line| line.repository == name);
            repository.report(listing).await?
        }
        _ => control.directory.report(listing).await,
    };
    query.limit_page(List::Main, listed.count_of(query.state), ITEMS_PER_PAGE);
    query.limit_page(List::Writes, listed.outbox.len(), Pages::LENGTH);
    keep_page(&mut listed, query.page(List::Main));

    let wanted = query.page(List::Mentions) * Pages::LENGTH + 1;
    let mut mentions = try_join_all(repositories.iter().map(|it| it.idle_mentions(wanted)))
        .await?
        .concat();
    mentions.sort_by_key(|mention| Reverse(mention.event.at));
    mentions.truncate(wanted as usize);
    Ok(View::Overview {
        listed: Box::new(listed),
        activity,
        mentions,
    })
}

/// A longer report adds quiet groups repository by repository. In that order, it only adds to the list's end.
fn keep_page(listed: &mut Instance, page: u32) {
    let Instance {
        groups, repositories, ..
    } = listed;
    groups.sort_by_cached_key(|group| match group.state {
        GroupState::Idle | GroupState::Sleeping | GroupState::Retired => {
            repositories.iter().position(|line| line.name == group.repository)
        }
        _ => None,
    });
    groups.drain(..groups.len().min(((page - 1) * ITEMS_PER_PAGE) as usize));
    groups.truncate(ITEMS_PER_PAGE as usize);
}

async fn with_number(
    repositories: &[RepositoryHandle],
    query: &Query,
    number: ItemNumber,
) -> Result<View, Fault> {
    let pages = Pages {
        events: query.page(List::Events) - 1,
        turns: query.page(List::Turns) - 1,
        writes: query.page(List::Writes) - 1,
    };
    let reports = try_join_all(repositories.iter().map(|it| it.item_report(number, pages))).await?;
    let mut known: Vec<_> = repositories.iter().zip(reports).collect();
    known.retain(|(_, item)| item.group.kind.is_some() || !item.events.is_empty());
    if known.len() > 1 {
        let total = known.len();
        let groups = known.into_iter().map(|(_, item)| item.group);
        return Ok(search_page(groups, total, query));
    }
    let Some((repository, item)) = known.pop() else {
        return Ok(View::Missing(format!(
            "Braid knows no Issue or pull request #{number}. Either there is none, or nobody has mentioned Braid there."
        )));
    };
    let log = match query.turn.or(item.recent_turns.last().map(|turn| turn.id)) {
        Some(turn) => repository.turn_report(number, turn).await?,
        None => None,
    };
    Ok(match (query.turn, log) {
        (Some(_), Some((turn, log))) => View::Turn(Box::new(item.group), turn, log),
        (Some(turn), None) => View::Missing(format!("#{number} has no kept turn {turn}.")),
        (None, log) => View::Item(Box::new(item), log.map(|(_, log)| log).unwrap_or_default()),
    })
}

async fn with_words(repositories: &[RepositoryHandle], query: &Query, text: &str) -> Result<View, Fault> {
    let wanted = (query.page(List::Main) * ITEMS_PER_PAGE) as usize;
    let found = try_join_all(repositories.iter().map(|it| it.search(text, wanted))).await?;
    let total = found.iter().map(|(_, total)| total).sum();
    Ok(search_page(
        found.into_iter().flat_map(|(groups, _)| groups),
        total,
        query,
    ))
}

fn search_page(groups: impl Iterator<Item = GroupLine>, total: usize, query: &Query) -> View {
    let skipped = (query.page(List::Main) - 1) * ITEMS_PER_PAGE;
    View::Search(
        groups
            .skip(skipped as usize)
            .take(ITEMS_PER_PAGE as usize)
            .collect(),
        total,
    )
}

async fn titles(control: &Control, view: &View) -> Result<HashMap<(String, ItemNumber), String>, Fault> {
    let mut wanted = BTreeMap::<_, Vec<_>>::new();
    for (repository, item) in view.items() {
        wanted.entry(repository.clone()).or_default().push(item);
    }
    let ask = async |(name, items): (String, Vec<ItemNumber>)| {
        let titles = control
            .directory
            .choose(Some(&name))
            .await?
            .titles(&items)
            .await?;
        Ok::<_, Fault>(
            titles
                .into_iter()
                .map(|(item, title)| ((name.clone(), item), title))
                .collect::<Vec<_>>(),
        )
    };
    Ok(try_join_all(wanted.into_iter().map(ask))
        .await?
        .into_iter()
        .flatten()
        .collect())
}
