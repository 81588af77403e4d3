//! Which repositories are to be served.

use std::collections::BTreeMap;

use crate::config::{Config, Storage};
use crate::github::ListedRepository;
use crate::store::Catalog;

#[derive(Clone, Debug, PartialEq)]
pub struct Wanted {
    pub name: String,
    /// From its stored state, or from GitHub's list.
    pub id: Option<u64>,
    /// `None` if it has none yet, or if only GitHub can say which is its own.
    pub storage: Option<Storage>,
}

impl Wanted {
    /// A name can change and pass to another repository, so ids decide where both are known.
    pub fn is(&self, name: &str, id: Option<u64>) -> bool {
        match (self.id, id) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.name.eq_ignore_ascii_case(name),
        }
    }

    /// Its id, if it has been served before.
    pub fn known_id(&self) -> Option<u64> {
        self.id.filter(|_| self.storage.is_some())
    }
}

/// Those that the configuration names, and then those in the lists of its `owner/*` entries.
pub fn list(
    config: &Config,
    catalog: &Catalog,
    lists: &BTreeMap<String, Vec<ListedRepository>>,
) -> Vec<Wanted> {
    let mut all = Vec::new();
    for name in config.named_repositories() {
        all.push(Wanted {
            name: name.to_owned(),
            id: catalog.id_of(name),
            storage: catalog.storage_of(config, name),
        });
    }
    let named = all.len();
    let owners = config.whole_owners();
    for listed in owners.into_iter().filter_map(|owner| lists.get(owner)).flatten() {
        if !all[..named]
            .iter()
            .any(|wanted| wanted.is(&listed.name, Some(listed.id)))
        {
            all.push(Wanted {
                name: listed.name.clone(),
                id: Some(listed.id),
                storage: catalog.storage_with_id(listed.id).cloned(),
            });
        }
    }
    all
}
