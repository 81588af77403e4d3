//! Finds what changed in the whole repository, from three lists ordered by last update.
//!
//! Timestamps are whole seconds and lists lag, so a time alone cannot mark what has been seen. Each list is
//! read from somewhat further back, and its entries are told apart by their digests.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::hints::Summons;
use super::listing::{Changed, Digests, KnownItems, Listed};
use super::reviews::Reviews;
use super::transport::{Answer, Call, unreadable};
use super::{Client, Error, ErrorKind, Result};
use crate::model::hint::Hint;
use crate::model::ids::{CommentId, Digest, ItemNumber};
use crate::model::time::Time;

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
    /// or came later in the same second, leaves their entry as it is, so their reviews are asked for once more.
    unsettled: Vec<(ItemNumber, Time)>,
    #[serde(default)]
    known: KnownItems,
    #[serde(default)]
    reviews: Reviews,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Mark {
    since: Time,
    etag: Option<String>,
    seen: BTreeMap<u64, Digest>,
    /// Set while the list has several pages. Until then a poll reads only as far as the entries that it knows,
    /// and an entry that was listed late may lie behind them. Then all pages are read again.
    reread_at: Option<Time>,
}

#[derive(Clone, Copy, PartialEq)]
enum List {
    Items,
    Comments,
    ReviewComments,
}

/// The outcome of reading one list.
struct ListRead {
    /// Oldest first.
    changed: Vec<Changed>,
    mark: Mark,
    /// GitHub's clock.
    date: Time,
}

impl Cursor {
    /// `time` is by GitHub's clock.
    pub fn starting_at(time: Time) -> Self {
        let mark = Mark {
            since: time.whole_seconds(),
            ..Mark::default()
        };
        Self {
            items: mark.clone(),
            comments: mark.clone(),
            review_comments: mark,
            unsettled: Vec::new(),
            known: KnownItems::default(),
            reviews: Reviews::default(),
        }
    }

    /// Whether some pull request has yet to be asked about its reviews.
    pub fn has_open_questions(&self) -> bool {
        !self.unsettled.is_empty() || self.reviews.has_changed_pulls()
    }

    /// Notes the pull requests that may have a new review.
    fn note_pulls(&mut self, items: &ListRead, comments: [&ListRead; 2], lag: Duration) {
        let since = self.items.since;
        let is_settled = |updated_at: Time| updated_at + lag < items.date;
        for (pull, updated_at) in self
            .unsettled
            .extract_if(.., |(_, updated_at)| is_settled(*updated_at))
        {
            self.reviews.note_commented(pull, since.min(updated_at));
        }
        let comments = comments.into_iter().flat_map(|list| &list.changed);
        let commented: BTreeSet<_> = comments.filter_map(|comment| comment.listed.item()).collect();
        for listed in items
            .changed
            .iter()
            .map(|changed| &changed.listed)
            .filter(|listed| listed.is_pull())
        {
            let Some(pull) = listed.item() else { continue };
            if commented.contains(&pull) {
                self.reviews.note_commented(pull, since);
            } else {
                self.reviews.note_changed(pull, since);
            }
            if !is_settled(listed.updated_at) {
                self.unsettled.retain(|(earlier, _)| *earlier != pull);
                self.unsettled.push((pull, listed.updated_at));
            }
        }
    }
}

impl Client {
    /// What changed since `cursor`, oldest first within each list, and the cursor to use next.
    pub async fn poll(&self, cursor: &Cursor) -> Result<(Vec<Hint>, Cursor)> {
        for _ in 0..2 {
            let name = self.repository_name();
            let (hints, next) = self.poll_unconfirmed(cursor).await?;
            // News may be of another repository that has taken the name.
            if next == *cursor || self.confirm().await?.name == name {
                return Ok((hints, next));
            }
        }
        Err(Error::new(
            ErrorKind::Transient,
            "the repository is being renamed",
        ))
    }

    async fn poll_unconfirmed(&self, cursor: &Cursor) -> Result<(Vec<Hint>, Cursor)> {
        let (comments, review_comments) = tokio::try_join!(
            self.read_list(List::Comments, &cursor.comments),
            self.read_list(List::ReviewComments, &cursor.review_comments),
        )?;
        // Items come last, so that each one's count of comments includes all that were just listed.
        let items = self.read_list(List::Items, &cursor.items).await?;

        let config = &*self.config();
        let summons = Summons::new(config);
        let mut next = cursor.clone();
        let mut hints = next.known.advance(&items.changed, &comments.changed, &summons);
        hints.extend(
            comments
                .changed
                .iter()
                .filter_map(|it| it.comment_hint(CommentId::Conversation, &summons)),
        );
        hints.extend(
            review_comments
                .changed
                .iter()
                .filter_map(|it| it.comment_hint(CommentId::Inline, &summons)),
        );
        next.note_pulls(&items, [&comments, &review_comments], config.list_lag_seconds.0);
        hints.extend(self.new_reviews(&mut next.reviews).await);

        next.known.retain(|id| items.mark.seen.contains_key(&id));
        next.reviews.shed(
            next.unsettled
                .iter()
                .map(|(_, at)| *at)
                .fold(items.mark.since, Time::min),
        );
        next.items = items.mark;
        next.comments = comments.mark;
        next.review_comments = review_comments.mark;
        Ok((hints, next))
    }

    async fn read_list(&self, list: List, mark: &Mark) -> Result<ListRead> {
        // Newest first, an entry that changes during paging repeats another rather than hiding it.
        let mut call = Call::get()
            .with("sort", "updated")
            .with("direction", "desc")
            .with("per_page", 100);
        call = call.with("since", mark.since - SECOND);
        if list == List::Items {
            call = call.with("state", "all");
        }
        let unchanged = |date| ListRead {
            changed: Vec::new(),
            mark: mark.clone(),
            date,
        };
        let first_page = Call {
            etag: mark.etag.clone(),
            ..call.clone()
        };
        let Some(mut answer) = self.first_page(list, first_page).await? else {
            return Ok(unchanged(Time::now()));
        };
        let date = answer.date().unwrap_or_else(Time::now);
        let is_reread_due = mark.reread_at.is_some_and(|due| due <= date);
        if answer.status == StatusCode::NOT_MODIFIED {
            if !is_reread_due {
                return Ok(unchanged(date));
            }
            answer = self.page(list, call).await?;
        }

        let overlap = OVERLAP + self.config().list_lag_seconds.0;
        let etag = answer.header("etag").map(str::to_owned);
        let mut entries = Entries::default();
        let mut reread_at = None;
        let is_whole = loop {
            let ends_in_news = entries.take_in(answer.json()?, mark)?;
            let Some(query) = next_page(&answer) else {
                break true;
            };
            reread_at = Some(date + overlap + SECOND);
            // In a flood of comments, reading every page at every poll would spend the hour's requests.
            if !ends_in_news && !is_reread_due {
                break false;
            }
            answer = self.page(list, Call { query, ..Call::get() }).await?;
        };
        let Entries { mut changed, listed } = entries;
        changed.reverse();

        let mut next = Mark {
            since: mark.since,
            etag,
            seen: BTreeMap::new(),
            reread_at,
        };
        if is_whole {
            let horizon = date - overlap;
            if listed
                .values()
                .filter(|(updated_at, _)| *updated_at < horizon)
                .count()
                >= SHED_AT
            {
                next.since = horizon.whole_seconds();
            }
        } else {
            next.seen = mark.seen.clone();
            next.reread_at = mark.reread_at.or(reread_at);
        }
        let recent = listed
            .into_iter()
            .filter(|(_, (updated_at, _))| *updated_at >= next.since);
        next.seen.extend(recent.map(|(id, (_, digest))| (id, digest)));
        Ok(ListRead {
            changed,
            mark: next,
            date,
        })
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

/// The entries of one list's pages.
#[derive(Default)]
struct Entries {
    /// Newest first.
    changed: Vec<Changed>,
    /// When each was updated, and its digest.
    listed: BTreeMap<u64, (Time, Digest)>,
}

impl Entries {
    /// Returns whether the page's last entry is news since `mark`, so that the next page may hold more.
    fn take_in(&mut self, page: Vec<Value>, mark: &Mark) -> Result<bool> {
        let mut is_news = false;
        for value in page {
            let listed = Listed::deserialize(&value).map_err(|error| unreadable(&error, false))?;
            let digests = Digests::of(&value);
            let seen = mark.seen.get(&listed.id);
            is_news = listed.updated_at >= mark.since && seen != Some(&digests.whole);
            if listed.updated_at < mark.since || self.listed.contains_key(&listed.id) {
                continue;
            }
            self.listed.insert(listed.id, (listed.updated_at, digests.whole));
            if is_news {
                let is_new = seen.is_none() && listed.created_at >= mark.since;
                self.changed.push(Changed {
                    listed,
                    digests,
                    is_new,
                });
            }
        }
        Ok(is_news)
    }
}

/// The query of the next page. The rest of its URL is not needed, so the token goes nowhere new.
fn next_page(answer: &Answer) -> Option<Vec<(String, String)>> {
    let link = answer
        .header("link")?
        .split('<')
        .find(|link| link.contains("rel=\"next\""))?;
    Some(
        Url::parse(link.split_once('>')?.0)
            .ok()?
            .query_pairs()
            .into_owned()
            .collect(),
    )
}
