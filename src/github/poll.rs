//! Finds what changed in the whole repository, from three lists ordered by last update.
//!
//! Timestamps are whole seconds and lists lag, so a time alone cannot mark what has been seen. Each list is
//! read from somewhat further back, and its entries are told apart by their digests.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::hints::{Entry, Summons};
use super::read::Parent;
use super::transport::{Answer, Call};
use super::{Client, Error, ErrorKind, Hint, Result, Target};
use crate::ids::{CommentId, Digest, ItemNumber};
use crate::time::Time;

const SECOND: Duration = Duration::from_secs(1);
/// How far back a list is read, beyond the configured lag.
const OVERLAP: Duration = Duration::from_secs(60);
/// Moving a list's start changes its URL and so costs a request. It waits until this many entries can be shed.
const SHED_AT: usize = 20;

/// How far polling has come. It holds ids, times and digests only.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    items: Mark,
    comments: Mark,
    review_comments: Mark,
    /// Pull requests that were seen within the lag of their last change. A review that was not yet readable,
    /// or came later in the same second, leaves their entry as it is, so they are hinted once more after it.
    unsettled: Vec<(ItemNumber, Time)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Mark {
    since: Time,
    etag: Option<String>,
    seen: BTreeMap<u64, Digest>,
    /// Set while the list has several pages. The ETag covers only the first, so all are read again then.
    reread_at: Option<Time>,
}

#[derive(Clone, Copy, PartialEq)]
enum List {
    Items,
    Comments,
    ReviewComments,
}

/// The outcome of reading one list.
struct Sweep {
    changed: Vec<Change>,
    mark: Mark,
    /// GitHub's clock.
    date: Time,
}

struct Change {
    hint: Hint,
    /// For a pull request, when it changed.
    pull_updated_at: Option<Time>,
}

#[derive(Deserialize)]
struct Listed {
    id: u64,
    created_at: Time,
    updated_at: Time,
    #[serde(flatten)]
    entry: Entry,
    #[serde(flatten)]
    parent: Parent,
}

impl Cursor {
    /// `time` is by GitHub's clock.
    pub fn starting_at(time: Time) -> Self {
        let mark = Mark { since: time.whole_seconds(), ..Mark::default() };
        Self { items: mark.clone(), comments: mark.clone(), review_comments: mark, unsettled: Vec::new() }
    }
}

impl Client {
    /// What changed since `cursor`, oldest first within each list, and the cursor to use next.
    pub async fn poll(&self, cursor: &Cursor) -> Result<(Vec<Hint>, Cursor)> {
        for _ in 0..2 {
            let name = self.repository_name();
            let sweeps = tokio::try_join!(
                self.sweep(List::Items, &cursor.items),
                self.sweep(List::Comments, &cursor.comments),
                self.sweep(List::ReviewComments, &cursor.review_comments),
            )?;
            let (hints, next) = advance(cursor, sweeps, self.shared.config.list_lag_seconds.0);
            // News may be of another repository that has taken the name.
            if next == *cursor || self.confirm().await?.name == name {
                return Ok((hints, next));
            }
        }
        Err(Error::new(ErrorKind::Transient, "the repository is being renamed"))
    }

    async fn sweep(&self, list: List, mark: &Mark) -> Result<Sweep> {
        // Newest first, an entry that changes during paging repeats another rather than hiding it.
        let mut call = Call::get().with("sort", "updated").with("direction", "desc").with("per_page", 100);
        call = call.with("since", mark.since - SECOND);
        if list == List::Items {
            call = call.with("state", "all");
        }
        let first_page = Call { etag: mark.etag.clone(), ..call.clone() };
        let Some(mut answer) = self.first_page(list, first_page).await? else {
            return Ok(Sweep { changed: Vec::new(), mark: mark.clone(), date: Time::now() });
        };
        let date = answer.date().unwrap_or_else(Time::now);
        if answer.status == StatusCode::NOT_MODIFIED {
            if mark.reread_at.is_none_or(|due| date < due) {
                return Ok(Sweep { changed: Vec::new(), mark: mark.clone(), date });
            }
            answer = self.page(list, call).await?;
        }

        let overlap = OVERLAP + self.shared.config.list_lag_seconds.0;
        let (summons, etag) = (Summons::new(&self.shared.config), answer.header("etag").map(str::to_owned));
        let (mut changed, mut listed, mut reread_at) = (Vec::new(), BTreeMap::new(), None);
        loop {
            for value in answer.json::<Vec<Value>>()? {
                let entry = Listed::deserialize(&value)
                    .map_err(|error| super::transport::unreadable(&error, false))?;
                let digest = digest(&value);
                if entry.updated_at < mark.since || listed.contains_key(&entry.id) {
                    continue;
                }
                listed.insert(entry.id, (entry.updated_at, digest));
                match mark.seen.get(&entry.id) {
                    Some(seen) if *seen == digest => {}
                    seen => changed.extend(entry.change(list, &summons, seen.is_none())),
                }
            }
            let Some(query) = next_page(&answer) else { break };
            reread_at = Some(date + overlap + SECOND);
            answer = self.page(list, Call { query, ..Call::get() }).await?;
        }
        changed.reverse();

        let horizon = date - overlap;
        let shed = listed.values().filter(|(updated_at, _)| *updated_at < horizon).count() >= SHED_AT;
        let since = if shed { horizon.whole_seconds() } else { mark.since };
        let seen =
            listed.into_iter().filter(|(_, (at, _))| *at >= since).map(|(id, (_, digest))| (id, digest));
        Ok(Sweep { changed, mark: Mark { since, etag, seen: seen.collect(), reread_at }, date })
    }

    /// `None` for the review comments of a repository whose pull requests are turned off. GitHub answers 404
    /// there, and each such answer costs a request, so none is sent once the repository has said so.
    async fn first_page(&self, list: List, call: Call) -> Result<Option<Answer>> {
        if list != List::ReviewComments {
            return self.page(list, call).await.map(Some);
        }
        if self.location().pulls_turned_off {
            return Ok(None);
        }
        super::error::unless_gone(self.page(list, call).await)
    }

    async fn page(&self, list: List, call: Call) -> Result<Answer> {
        let path: &[&str] = match list {
            List::Items => &["issues"],
            List::Comments => &["issues", "comments"],
            List::ReviewComments => &["pulls", "comments"],
        };
        self.rest_unconfirmed(call, path).await?.accepted()
    }
}

impl Listed {
    fn change(self, list: List, summons: &Summons, first_sight: bool) -> Option<Change> {
        let is_pull = list == List::Items && self.entry.pull_request.is_some();
        let expect = match list {
            List::Items => None,
            List::Comments => Some(CommentId::Conversation(self.id)),
            List::ReviewComments => Some(CommentId::Inline(self.id)),
        };
        let hint = Hint {
            target: Target::Item(self.entry.number.or(self.parent.number())?),
            // No list shows the body of a review, which may hold a mention.
            summons: is_pull || summons.is_in(&self.entry),
            // Lists do not say who edited.
            sender: self
                .entry
                .user
                .filter(|_| first_sight && expect.is_some() && self.created_at == self.updated_at),
            expect,
        };
        Some(Change { hint, pull_updated_at: is_pull.then_some(self.updated_at) })
    }
}

fn advance(
    cursor: &Cursor,
    (items, comments, review_comments): (Sweep, Sweep, Sweep),
    lag: Duration,
) -> (Vec<Hint>, Cursor) {
    let is_settled = |updated_at: Time| updated_at + lag < items.date;
    let (due, mut unsettled): (Vec<_>, Vec<_>) = cursor.unsettled.iter().partition(|(_, at)| is_settled(*at));
    let mut hints = Vec::new();
    for Change { hint, pull_updated_at } in
        items.changed.into_iter().chain(comments.changed).chain(review_comments.changed)
    {
        if let (Target::Item(pull), Some(at)) = (&hint.target, pull_updated_at)
            && !is_settled(at)
        {
            unsettled.retain(|(earlier, _): &(ItemNumber, Time)| earlier != pull);
            unsettled.push((*pull, at));
        }
        hints.push(hint);
    }
    hints.extend(due.into_iter().map(|(pull, _)| Hint { summons: true, ..Hint::about(Target::Item(pull)) }));
    (
        hints,
        Cursor {
            items: items.mark,
            comments: comments.mark,
            review_comments: review_comments.mark,
            unsettled,
        },
    )
}

/// It leaves out reactions, which concern no agent, and URLs, which change with the repository's name.
fn digest(entry: &Value) -> Digest {
    let own =
        ["updated_at", "title", "body", "state", "state_reason", "draft", "locked", "comments", "minimized"];
    let names = |list: &str, key: &'static str| {
        entry[list].as_array().into_iter().flatten().map(move |named| &named[key])
    };
    let parts =
        own.iter().map(|key| &entry[key]).chain(names("labels", "name")).chain(names("assignees", "login"));
    Digest::of_all(parts.chain([&entry["milestone"]["title"]]).map(|part| format!("{part},")))
}

/// The query of the next page. The rest of its URL is not needed, so the token goes nowhere new.
fn next_page(answer: &Answer) -> Option<Vec<(String, String)>> {
    let link = answer.header("link")?.split('<').find(|link| link.contains("rel=\"next\""))?;
    Some(Url::parse(link.split_once('>')?.0).ok()?.query_pairs().into_owned().collect())
}
