//! Which repositories an instance serves, and the configuration that holds in each.

use serde::{Deserialize, Serialize};

use super::{Config, Hooks, Outsiders, Review, Scheduler, Seconds, Trust};
use crate::model::snapshot::Role;

/// One `[[repositories]]` table. What it leaves out is as in the rest of the file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RepositoryEntry {
    /// `owner/name`, or `owner/*`.
    pub name: String,
    pub label: Option<String>,
    pub base: Option<String>,
    /// The ids of the profiles that serve it, in the order in which they are tried.
    pub profiles: Option<Vec<String>>,
    /// The other repositories that its agents may view and fetch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repository_reads: Vec<String>,
    pub trust: Option<TrustOverride>,
    pub scheduler: Option<SchedulerOverride>,
    pub hooks: Option<Hooks>,
    pub review: Option<Review>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrustOverride {
    pub mention: Option<Role>,
    pub content: Option<Role>,
    pub outsiders: Option<Outsiders>,
    pub allow: Option<Vec<String>>,
    pub ignore: Option<Vec<String>>,
    pub start: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SchedulerOverride {
    pub quiet_seconds: Option<Seconds>,
    pub event_threshold: Option<u32>,
}

/// Where under `runtime.root` a repository's state is.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Storage {
    /// At the top, which is the place of `github.repository`.
    #[default]
    Top,
    /// In folders of this name.
    Named(String),
}

impl Storage {
    /// The id keeps two repositories apart when one takes the other's name.
    pub fn for_new(name: &str, id: u64) -> Self {
        Self::Named(format!("{}-{id}", name.to_lowercase().replace('/', "-")))
    }
}

impl RepositoryEntry {
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    /// The owner, if the entry stands for all of that owner's repositories.
    pub fn whole_owner(&self) -> Option<&str> {
        self.name.strip_suffix("/*")
    }
}

impl Config {
    /// Every name and `owner/*` in the file, once each.
    pub fn patterns(&self) -> Vec<&str> {
        let top = self.github.repository.as_str();
        let listed = self.repositories.iter().map(|entry| entry.name.as_str());
        let others = listed.filter(|name| !name.eq_ignore_ascii_case(top));
        [top]
            .into_iter()
            .filter(|top| !top.is_empty())
            .chain(others)
            .collect()
    }

    /// The repositories that the file names one by one.
    pub fn named_repositories(&self) -> Vec<&str> {
        let mut names = self.patterns();
        names.retain(|name| !name.ends_with("/*"));
        names
    }

    pub fn whole_owners(&self) -> Vec<&str> {
        self.repositories
            .iter()
            .filter_map(RepositoryEntry::whole_owner)
            .collect()
    }

    /// The only repository, if the file can stand for no other.
    pub fn sole_repository(&self) -> Option<&str> {
        match self.patterns()[..] {
            [name] if !name.ends_with("/*") => Some(name),
            _ => None,
        }
    }

    /// Whether the file has this very name, or this very `owner/*`.
    pub fn names(&self, pattern: &str) -> bool {
        self.patterns()
            .iter()
            .any(|known| known.eq_ignore_ascii_case(pattern))
    }

    pub fn serves(&self, name: &str) -> bool {
        self.github.repository.eq_ignore_ascii_case(name) || self.entry_for(name).is_some()
    }

    /// The configuration as it holds in one repository. That one is its `github.repository`.
    pub fn for_repository(&self, name: &str, storage: Storage) -> Self {
        let mut config = self.clone();
        let entry = self.entry_for(name).cloned();
        if let Some(entry) = &entry {
            config.apply(entry);
        }
        config.github.repository = name.to_owned();
        config.repositories = Vec::from_iter(entry);
        if let Storage::Named(folder) = &storage {
            let source = self.sources_dir().join(folder);
            for profile in &mut config.profiles {
                profile.workspace.clone_from(&source);
            }
        }
        config.storage = storage;
        config
    }

    /// For what concerns the App or the token, and needs some name to ask GitHub with.
    pub fn for_first_repository(&self) -> Self {
        let first = self
            .named_repositories()
            .into_iter()
            .chain(self.patterns())
            .next();
        self.for_repository(first.unwrap_or_default(), Storage::Top)
    }

    /// For the database that belongs to no repository: the instance's lease, its pause and the tunnel's record.
    pub fn for_instance_database(&self) -> Self {
        Self {
            storage: Storage::Named("instance".into()),
            ..self.clone()
        }
    }

    /// The other repositories that the agents of `github.repository` may read.
    pub fn repository_reads(&self) -> &[String] {
        let entry = self.entry_for(&self.github.repository);
        entry.map_or(&[], |entry| &entry.repository_reads)
    }

    /// An entry with the very name comes before one for its owner.
    fn entry_for(&self, name: &str) -> Option<&RepositoryEntry> {
        let find = |name: &str| {
            self.repositories
                .iter()
                .find(|entry| entry.name.eq_ignore_ascii_case(name))
        };
        let (owner, _) = name.split_once('/')?;
        find(name).or_else(|| find(&format!("{owner}/*")))
    }

    pub(super) fn apply(&mut self, entry: &RepositoryEntry) {
        let entry = entry.clone();
        replace(&mut self.github.label, entry.label);
        replace(&mut self.github.base, entry.base.map(Some));
        replace(&mut self.hooks, entry.hooks);
        replace(&mut self.review, entry.review);
        entry.trust.unwrap_or_default().apply(&mut self.trust);
        entry.scheduler.unwrap_or_default().apply(&mut self.scheduler);
        if let Some(ids) = entry.profiles {
            self.profiles = ids
                .iter()
                .filter_map(|id| self.profile_named(id).cloned())
                .collect();
        }
    }
}

impl TrustOverride {
    fn apply(self, trust: &mut Trust) {
        replace(&mut trust.mention, self.mention);
        replace(&mut trust.content, self.content);
        replace(&mut trust.outsiders, self.outsiders);
        replace(&mut trust.allow, self.allow);
        replace(&mut trust.ignore, self.ignore);
        replace(&mut trust.start, self.start);
    }
}

impl SchedulerOverride {
    fn apply(self, scheduler: &mut Scheduler) {
        replace(&mut scheduler.quiet_seconds, self.quiet_seconds);
        replace(&mut scheduler.event_threshold, self.event_threshold);
    }
}

fn replace<T>(setting: &mut T, given: Option<T>) {
    if let Some(given) = given {
        *setting = given;
    }
}
