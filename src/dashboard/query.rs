//! The dashboard's addresses. Each carries the key, since a cookie would also go to every other port of the host.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::Error;
use url::form_urlencoded::{self, Serializer};

use crate::group::GroupState;
use crate::model::ids::{ItemNumber, TurnId};

/// No list has this many pages.
const LAST_PAGE: u32 = 100_000;

/// A value that makes no sense counts as left out.
#[derive(Clone, Default)]
pub struct Query {
    pub key: String,
    pub repository: Option<String>,
    pub item: Option<ItemNumber>,
    pub turn: Option<TurnId>,
    pub search: Option<String>,
    /// Only the groups in this state.
    pub state: Option<GroupState>,
    pub action: Option<Action>,
    pages: BTreeMap<List, u32>,
}

/// A list that has pages, named by its parameter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum List {
    /// The items, or a turn's log.
    #[strum(serialize = "page")]
    Main,
    Mentions,
    Events,
    Turns,
    Writes,
}

/// What a button does, named as its command is.
#[derive(Clone, Copy, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Stop,
    Pause,
    Resume,
}

impl Query {
    pub fn parse(text: &str) -> Self {
        let mut query = Self::default();
        for (name, value) in form_urlencoded::parse(text.as_bytes()) {
            let value = value.trim();
            match &*name {
                _ if value.is_empty() => {}
                "key" => query.key = value.into(),
                "repository" => query.repository = Some(value.into()),
                "item" => query.item = value.trim_start_matches('#').parse().ok().map(ItemNumber),
                "turn" => query.turn = value.parse().ok().map(TurnId),
                "search" => query.search = Some(value.into()),
                "state" => {
                    query.state =
                        GroupState::deserialize(IntoDeserializer::<Error>::into_deserializer(value)).ok()
                }
                "action" => query.action = value.parse().ok(),
                list => {
                    if let (Ok(list), Ok(page @ 1..=LAST_PAGE)) = (list.parse(), value.parse()) {
                        query.pages.insert(list, page);
                    }
                }
            }
        }
        query
    }

    /// Counted from 1.
    pub fn page(&self, list: List) -> u32 {
        self.pages.get(&list).copied().unwrap_or(1)
    }

    /// A page past the end of a list of that length becomes its last.
    pub fn limit_page(&mut self, list: List, length: usize, per_page: u32) {
        let last = (length as u32).div_ceil(per_page).max(1);
        self.pages.entry(list).and_modify(|page| *page = last.min(*page));
    }

    pub(super) fn home(&self) -> String {
        self.blank().link("/")
    }

    pub(super) fn of_item(&self, repository: &str, item: ItemNumber) -> String {
        self.about(repository, item).link("/")
    }

    pub(super) fn of_turn(&self, repository: &str, item: ItemNumber, turn: TurnId) -> String {
        Self {
            turn: Some(turn),
            ..self.about(repository, item)
        }
        .link("/")
    }

    pub(super) fn of_state(&self, state: Option<GroupState>) -> String {
        Self {
            state,
            repository: self.repository.clone(),
            ..self.blank()
        }
        .link("/")
    }

    pub(super) fn of_page(&self, list: List, page: u32) -> String {
        let mut query = self.clone();
        query.pages.insert(list, page);
        query.link("/")
    }

    /// Without an item, it acts on all of Braid.
    pub(super) fn of_action(&self, action: Action, item: Option<(&str, ItemNumber)>) -> String {
        let query = item.map_or_else(|| self.blank(), |(repository, item)| self.about(repository, item));
        Self {
            action: Some(action),
            ..query
        }
        .link("/control")
    }

    pub(super) fn blank(&self) -> Self {
        Self {
            key: self.key.clone(),
            ..Self::default()
        }
    }

    fn about(&self, repository: &str, item: ItemNumber) -> Self {
        Self {
            repository: Some(repository.into()),
            item: Some(item),
            ..self.blank()
        }
    }

    fn link(&self, path: &str) -> String {
        let mut link = Serializer::for_suffix(format!("{path}?"), path.len() + 1);
        link.append_pair("key", &self.key);
        link.extend_pairs(self.repository.iter().map(|name| ("repository", name)));
        link.extend_pairs(self.item.map(|item| ("item", item.to_string())));
        link.extend_pairs(self.turn.map(|turn| ("turn", turn.to_string())));
        link.extend_pairs(self.search.iter().map(|text| ("search", text)));
        link.extend_pairs(self.state.map(|state| ("state", state.to_string())));
        link.extend_pairs(self.action.map(|action| ("action", action.to_string())));
        link.extend_pairs(
            self.pages
                .iter()
                .map(|(list, page)| (list.to_string(), page.to_string())),
        );
        link.finish()
    }
}
