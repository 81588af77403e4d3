//! Questions about many repositories at once: which there are, and which of them have news.
//!
//! They are asked by a client whose repository is `owner/*`.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;

use super::transport::Call;
use super::{Client, Result};
use crate::model::time::Time;

/// Each repository selects two connections, and up to 149 of those make one point.
const REPOSITORIES_PER_QUERY: usize = 70;
const PAGE_SIZE: usize = 100;
/// An account that has changed more items than these pages hold is caught up with by each repository's own poll.
const MOST_PAGES: u32 = 10;
/// How far behind the newest item the list is read, since an item can be listed late.
const OVERLAP: Duration = Duration::from_secs(90);

/// A repository in one of GitHub's lists.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ListedRepository {
    pub id: u64,
    #[serde(rename = "full_name")]
    pub name: String,
    #[serde(default)]
    archived: bool,
    #[serde(default)]
    permissions: BTreeMap<String, bool>,
}

/// When an item was last updated, in each repository that has news. The key is the repository's id.
pub type Updates = BTreeMap<u64, Time>;

/// How far the list of all of a person's items has been read.
#[derive(Clone, Debug)]
pub struct FeedCursor {
    since: Time,
    etag: Option<String>,
}

#[derive(Deserialize)]
struct InstalledOn {
    repositories: Vec<ListedRepository>,
}

#[derive(Deserialize)]
struct FeedEntry {
    updated_at: Time,
    repository: Id,
}

#[derive(Deserialize)]
struct Id {
    id: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Newest {
    database_id: u64,
    issues: Option<Dates>,
    pull_requests: Option<Dates>,
}

#[derive(Deserialize)]
struct Dates {
    nodes: Vec<Option<Dated>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dated {
    updated_at: Time,
}

impl FeedCursor {
    /// `time` is by GitHub's clock.
    pub fn starting_at(time: Time) -> Self {
        Self {
            since: (time - OVERLAP).whole_seconds(),
            etag: None,
        }
    }
}

impl Client {
    /// The owner's repositories that the App is installed on, or that the token can push to. Archived ones are left out.
    pub async fn repositories_of(&self, owner: &str) -> Result<Vec<ListedRepository>> {
        let mut all = if !self.credentials().is_app() {
            let list = self.all_pages_at(Call::get(), &["user", "repos"], |page: Vec<ListedRepository>| {
                page
            });
            let mut reachable = list.await?;
            reachable.retain(|repository| repository.permissions.get("push") == Some(&true));
            reachable
        } else if self.installed().await? {
            let entries = |page: InstalledOn| page.repositories;
            self.all_pages_at(Call::get(), &["installation", "repositories"], entries)
                .await?
        } else {
            Vec::new()
        };
        all.retain(|repository| {
            let its_owner = repository.name.split('/').next().unwrap_or_default();
            !repository.archived && its_owner.eq_ignore_ascii_case(owner)
        });
        all.sort_by_key(|repository| repository.name.to_lowercase());
        Ok(all)
    }

    /// Reads the one list that covers all of a person's repositories. It is free if nothing has changed.
    pub async fn updates_in_feed(&self, cursor: &mut FeedCursor) -> Result<Updates> {
        let url = self.api(&["issues"])?;
        let list = Call::get()
            .with("filter", "all")
            .with("state", "all")
            .with("sort", "updated")
            .with("direction", "desc")
            .with("per_page", PAGE_SIZE)
            .with("since", cursor.since);
        let mut updates = Updates::new();
        let mut etag = None;
        for page in 1..=MOST_PAGES {
            let mut call = list.clone().with("page", page);
            if page == 1 {
                call.etag.clone_from(&cursor.etag);
            }
            let answer = self.exchange(&call, &url).await?.accepted()?;
            if answer.status == StatusCode::NOT_MODIFIED {
                return Ok(updates);
            }
            etag = etag.or(answer.header("etag").map(str::to_owned));
            let entries: Vec<FeedEntry> = answer.json()?;
            for entry in &entries {
                updates.entry(entry.repository.id).or_insert(entry.updated_at);
            }
            if entries.len() < PAGE_SIZE {
                break;
            }
        }
        let newest = updates.values().max();
        let since = newest.map_or(cursor.since, |newest| cursor.since.max(*newest - OVERLAP));
        *cursor = FeedCursor {
            etag: etag.filter(|_| since == cursor.since),
            since,
        };
        Ok(updates)
    }

    /// Asks these repositories, by their ids in GraphQL, for their newest items. One that is out of sight is left out.
    pub async fn updates_by_query(&self, node_ids: &[String]) -> Result<Updates> {
        let mut updates = Updates::new();
        for ids in node_ids.chunks(REPOSITORIES_PER_QUERY) {
            for repository in self.nodes::<Newest>("Newest", ids).await? {
                let lists = repository.issues.into_iter().chain(repository.pull_requests);
                let items = lists.flat_map(|list| list.nodes).flatten();
                if let Some(newest) = items.map(|item| item.updated_at).max() {
                    updates.insert(repository.database_id, newest);
                }
            }
        }
        Ok(updates)
    }
}
