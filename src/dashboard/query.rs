//! The dashboard's addresses. Each carries the key, since a cookie would also go to every other port of the host.

use url::form_urlencoded::{self, Serializer};

use crate::model::ids::ItemNumber;

/// A value that makes no sense counts as left out.
#[derive(Default)]
pub struct Query {
    pub key: String,
    pub item: Option<ItemNumber>,
    pub repository: Option<String>,
    /// Only the groups in this state.
    pub(super) state: Option<String>,
    /// Counted from 1.
    pub(super) page: usize,
}

impl Query {
    pub fn parse(text: &str) -> Self {
        let mut query = Self::default();
        for (name, value) in form_urlencoded::parse(text.as_bytes()) {
            match &*name {
                "key" => query.key = value.into_owned(),
                "item" => query.item = value.trim().trim_start_matches('#').parse().ok().map(ItemNumber),
                "state" => query.state = Some(value.into_owned()),
                "page" => query.page = value.parse().unwrap_or(1),
                _ => {}
            }
        }
        query
    }

    pub(super) fn home(&self) -> String {
        self.link([])
    }

    pub(super) fn of_item(&self, item: ItemNumber) -> String {
        self.link([("item", item.to_string())])
    }

    pub(super) fn of_state(&self, state: impl ToString) -> String {
        self.link([("state", state.to_string())])
    }

    pub(super) fn of_page(&self, page: usize) -> String {
        self.link(
            self.state
                .clone()
                .map(|state| ("state", state))
                .into_iter()
                .chain([("page", page.to_string())]),
        )
    }

    fn link(&self, pairs: impl IntoIterator<Item = (&'static str, String)>) -> String {
        Serializer::for_suffix("/?".to_owned(), 2)
            .append_pair("key", &self.key)
            .extend_pairs(pairs)
            .finish()
    }
}
