//! The stand-in's repositories, and which of them a request is for.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};

use super::StandIn;
use super::git::Git;
use super::model::{Check, Item, parse_node_id};
use super::server::Call;
use super::state::{Settings, State, Write};
use crate::model::ids::ItemNumber;
use crate::model::snapshot::Role;

/// The id of the repository that the stand-in starts with. Later ones count up from it.
pub(super) const FIRST_REPOSITORY: u64 = 700_100_200;
/// Items' database ids start out of a 32-bit integer's reach, and each repository has a range of its own.
const FIRST_ITEM_ID: u64 = 5_000_000_000;
const ITEM_IDS_EACH: u64 = 1_000_000;

pub struct Repository {
    /// `owner/name`, as it is called now.
    pub repository: String,
    pub settings: Settings,
    /// Every write that the API or a push applied.
    pub writes: Vec<Write>,
    /// The commit of each branch.
    pub branches: BTreeMap<String, String>,
    pub(super) id: u64,
    /// Whether its owner's installation of the App includes it.
    pub(super) is_selected: bool,
    pub(super) former_names: Vec<String>,
    pub(super) roles: BTreeMap<String, Role>,
    pub(super) items: BTreeMap<ItemNumber, Item>,
    /// The item of every comment and thread.
    pub(super) homes: HashMap<u64, ItemNumber>,
    pub(super) checks: HashMap<String, Vec<Check>>,
    /// Whether a base's commit and a head merge cleanly, for the pairs that have been asked about.
    pub(super) trial_merges: HashMap<(String, String), bool>,
    /// By the path of their address.
    pub(super) attachments: HashMap<String, bytes::Bytes>,
    /// An item as it was, and how many more queries see it so.
    pub(super) stale: Option<(Item, u32)>,
    pub(super) git: Git,
}

impl Repository {
    pub(super) fn new(id: u64, name: &str, settings: Settings, git: Git) -> Self {
        let roles = [
            ("admin", Role::Admin),
            ("operator", Role::Admin),
            ("maintainer", Role::Maintain),
            ("writer", Role::Write),
            ("triager", Role::Triage),
            ("outsider", Role::Read),
        ];

        Self {
            repository: name.into(),
            settings,
            writes: Vec::new(),
            branches: BTreeMap::new(),
            id,
            is_selected: true,
            former_names: Vec::new(),
            roles: roles
                .into_iter()
                .map(|(login, role)| (login.into(), role))
                .collect(),
            items: BTreeMap::new(),
            homes: HashMap::new(),
            checks: HashMap::new(),
            trial_merges: HashMap::new(),
            attachments: HashMap::new(),
            stale: None,
            git,
        }
    }

    /// Issues and pull requests that still exist, by number.
    pub fn items(&self) -> impl DoubleEndedIterator<Item = &Item> {
        self.items.values().filter(|item| item.gone.is_none())
    }

    pub fn item(&self, number: ItemNumber) -> Option<&Item> {
        self.items.get(&number).filter(|item| item.gone.is_none())
    }

    pub fn role(&self, login: &str) -> Role {
        self.roles
            .get(&login.to_lowercase())
            .copied()
            .unwrap_or(Role::None)
    }

    pub(super) fn owner(&self) -> &str {
        self.repository.split_once('/').map_or("", |(owner, _)| owner)
    }

    pub(super) fn name(&self) -> &str {
        self.repository.split_once('/').map_or("", |(_, name)| name)
    }

    pub(super) fn is_or_was_called(&self, name: &str) -> bool {
        self.former_names
            .iter()
            .chain([&self.repository])
            .any(|known| known.eq_ignore_ascii_case(name))
    }

    pub(super) fn item_id(&self, number: ItemNumber) -> u64 {
        FIRST_ITEM_ID + (self.id - FIRST_REPOSITORY) * ITEM_IDS_EACH + u64::from(number.0)
    }

    pub(super) fn item_with_id(&self, id: u64) -> Option<&Item> {
        let number = id.checked_sub(self.item_id(ItemNumber(0)))?;
        self.item(ItemNumber(number.try_into().ok()?))
    }

    /// Whether the request's address names it.
    fn is_in_path(&self, path: &str) -> bool {
        let segments: Vec<_> = path.split('/').collect();
        let names_it = |pair: &[&str]| match pair {
            ["repositories", id] => id.parse() == Ok(self.id),
            ["job-logs", id] => self
                .checks
                .values()
                .flatten()
                .any(|check| id.parse() == Ok(check.id)),
            _ => self.is_or_was_called(pair.join("/").trim_end_matches(".git")),
        };
        segments.windows(2).any(names_it) || self.attachments.contains_key(path)
    }

    /// Whether a GraphQL request's variables name it, or anything in it.
    fn is_in_variables(&self, variables: &Value) -> bool {
        if let (Some(owner), Some(name)) = (variables["owner"].as_str(), variables["name"].as_str()) {
            return self.is_or_was_called(&format!("{owner}/{name}"));
        }
        match variables {
            Value::Object(fields) => fields.values().any(|value| self.is_in_variables(value)),
            Value::Array(list) => list.iter().any(|value| self.is_in_variables(value)),
            Value::String(text) => match parse_node_id(text) {
                Some((_, id)) => self.homes.contains_key(&id) || self.item_with_id(id).is_some(),
                None => text
                    .split(' ')
                    .any(|term| term.strip_prefix("repo:") == Some(&self.repository)),
            },
            _ => false,
        }
    }
}

impl StandIn {
    /// A handle for a new repository on the same host. It starts with this one's settings.
    ///
    /// # Panics
    /// If git cannot make it.
    pub fn add_repository(&self, name: &str) -> Self {
        let repository = self.change(|state| {
            let id = FIRST_REPOSITORY + state.repositories().count() as u64;
            let git = Git::create(self.folder().join(id.to_string())).expect("git makes a repository");
            let new = Repository::new(id, name, state.settings.clone(), git);
            state.others.insert(id, new);
            state.enter(id);
            state.sync_branches("admin").expect("git lists its branches");
            state.announce_selection("added");
            id
        });
        Self {
            repository,
            ..self.clone()
        }
    }

    /// Takes this repository out of the App's installation, which keeps the others.
    pub fn deselect(&self) {
        self.change(|state| {
            state.announce_selection("removed");
            state.is_selected = false;
        });
    }
}

impl State {
    pub(super) fn enter(&mut self, id: u64) {
        if let Some(next) = self.others.remove(&id) {
            let previous = std::mem::replace(&mut self.current, next);
            self.others.insert(previous.id, previous);
        }
    }

    pub(super) fn repositories(&self) -> impl Iterator<Item = &Repository> {
        self.others.values().chain([&self.current])
    }

    /// What is about no repository in particular goes by the first one's settings.
    pub(super) fn repository_of(&self, call: &Call) -> u64 {
        let is_meant =
            |it: &&Repository| it.is_in_path(&call.path) || it.is_in_variables(&call.json["variables"]);
        let meant = self.repositories().find(is_meant);
        meant.map_or(FIRST_REPOSITORY, |repository| repository.id)
    }

    /// Looks into each repository, in the order in which they were made.
    pub(super) fn in_each<T>(&mut self, mut look: impl FnMut(&Self) -> Vec<T>) -> Vec<T> {
        let (current, count) = (self.id, self.repositories().count() as u64);
        let mut found = Vec::new();
        for id in FIRST_REPOSITORY..FIRST_REPOSITORY + count {
            self.enter(id);
            found.extend(look(self));
        }
        self.enter(current);
        found
    }

    fn announce_selection(&mut self, action: &str) {
        self.announce("admin", "installation_repositories", Some(action), |state| {
            Some(json!({ format!("repositories_{action}"): [state.repository_json()] }))
        });
    }
}

impl Deref for State {
    type Target = Repository;

    fn deref(&self) -> &Repository {
        &self.current
    }
}

impl DerefMut for State {
    fn deref_mut(&mut self) -> &mut Repository {
        &mut self.current
    }
}
