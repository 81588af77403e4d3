//! Items' titles, for the dashboard. They are people's prose, so they stay out of the database: Braid asks GitHub for
//! those that someone looks at, and keeps them in memory.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::RepositoryHandle;
use crate::github::budget::Priority;
use crate::model::ids::ItemNumber;
use crate::model::snapshot::Item;
use crate::store;

/// A read renews the title of an item that Braid follows. This is for the others.
const LIFE: Duration = Duration::from_secs(1800);
/// The wait before asking again for a title that did not come.
const RETRY_WAIT: Duration = Duration::from_secs(60);
/// A page is shown without the titles that take longer.
const PAGE_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub struct Titles(watch::Sender<HashMap<ItemNumber, Known>>);

struct Known {
    title: Option<String>,
    until: Instant,
}

impl Titles {
    pub fn item_read(&self, item: &Item) {
        if self.0.borrow().contains_key(&item.number) {
            self.keep([(item.number, item.title.body.clone())]);
        }
    }

    fn keep(&self, titles: impl IntoIterator<Item = (ItemNumber, String)>) {
        let until = Instant::now() + LIFE;
        self.0.send_modify(|known| {
            known.extend(titles.into_iter().map(|(item, title)| {
                (
                    item,
                    Known {
                        title: Some(title),
                        until,
                    },
                )
            }))
        });
    }

    /// Those that nobody has asked GitHub for of late. The caller is taken to do so now.
    fn take_missing(&self, items: &[ItemNumber]) -> Vec<ItemNumber> {
        let (now, mut missing) = (Instant::now(), items.to_vec());
        self.0.send_modify(|known| {
            known.retain(|_, known| known.until > now);
            missing.retain(|item| !known.contains_key(item));
            known.extend(missing.iter().map(|item| {
                (
                    *item,
                    Known {
                        title: None,
                        until: now + RETRY_WAIT,
                    },
                )
            }));
        });
        missing
    }
}

impl RepositoryHandle {
    /// It leaves out the items whose titles GitHub has not given.
    pub async fn titles(&self, items: &[ItemNumber]) -> store::Result<BTreeMap<ItemNumber, String>> {
        let missing = self.titles.take_missing(items);
        if !missing.is_empty() {
            let nodes = self.store.read(move |tx| tx.nodes(&missing)).await?;
            let (github, titles) = (
                self.github.with_priority(Priority::Background),
                self.titles.clone(),
            );
            let asking = tokio::spawn(async move {
                match github.titles(&nodes).await {
                    Ok(found) => titles.keep(found),
                    Err(error) => tracing::warn!("cannot read titles for the dashboard: {error}"),
                }
            });
            // The task goes on, and a later page has its titles.
            tokio::time::timeout(PAGE_WAIT, asking).await.ok();
        }
        let known = self.titles.0.borrow();
        Ok(items
            .iter()
            .filter_map(|item| Some((*item, known.get(item)?.title.clone()?)))
            .collect())
    }
}
