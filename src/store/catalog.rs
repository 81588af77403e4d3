//! Finds each repository's state under `runtime.root`.
//!
//! A small file beside each database says whose it is, so that the databases need not be opened, and a damaged one
//! is still known for what it is.

use std::io::ErrorKind;

use serde::{Deserialize, Serialize};

use super::{Database, Error, Result, connect};
use crate::config::{Config, Storage};

const LABEL_FILE: &str = "repository.json";

/// The repositories that have state here, whether or not they are still served.
pub struct Catalog {
    entries: Vec<(Storage, Label)>,
}

/// Whose a database is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub id: u64,
    /// As the configuration or GitHub's list had it when it was last served.
    pub name: String,
}

impl Catalog {
    pub fn read(config: &Config) -> Result<Self> {
        let folder = config.databases_dir();
        let mut storages = vec![Storage::Top];
        match std::fs::read_dir(&folder) {
            Ok(entries) => {
                for entry in entries {
                    let name = entry.map_err(Error::file(&folder))?.file_name();
                    storages.push(Storage::Named(name.to_string_lossy().into_owned()));
                }
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(Error::file(&folder)(error)),
        }
        storages.sort();
        let mut config = config.clone();
        let labelled = storages.into_iter().filter_map(|storage| {
            config.storage = storage.clone();
            Some((storage, Label::of(&config)?))
        });
        Ok(Self {
            entries: labelled.collect(),
        })
    }

    pub fn storage_with_id(&self, id: u64) -> Option<&Storage> {
        let found = self.entries.iter().find(|(_, label)| label.id == id);
        found.map(|(storage, _)| storage)
    }

    pub fn id_of(&self, name: &str) -> Option<u64> {
        let found = self
            .entries
            .iter()
            .find(|(_, label)| label.name.eq_ignore_ascii_case(name));
        found.map(|(_, label)| label.id)
    }

    /// `None` for a listed repository that has not been served under this name.
    pub fn storage_of(&self, config: &Config, name: &str) -> Option<Storage> {
        let known = self
            .entries
            .iter()
            .find(|(_, label)| label.name.eq_ignore_ascii_case(name));
        let mut entries = self.entries.iter();
        let is_top_taken =
            entries.any(|(storage, label)| *storage == Storage::Top && config.names(&label.name));
        match known {
            Some((storage, _)) => Some(storage.clone()),
            None if config.github.repository.eq_ignore_ascii_case(name) && !is_top_taken => {
                Some(Storage::Top)
            }
            None => None,
        }
    }

    /// The configuration of each repository that `config` serves, in the file's order. One that has
    /// never been served gets a place where there is nothing.
    pub fn configs(&self, config: &Config) -> Vec<Config> {
        let mut names = config.named_repositories();
        for (_, Label { name, .. }) in &self.entries {
            let is_named = names.iter().any(|named| named.eq_ignore_ascii_case(name));
            if !is_named && config.serves(name) {
                names.push(name);
            }
        }
        let storage = |name| {
            self.storage_of(config, name)
                .unwrap_or_else(|| Storage::for_new(name, 0))
        };
        names
            .into_iter()
            .map(|name| config.for_repository(name, storage(name)))
            .collect()
    }
}

impl Label {
    pub fn write(&self, config: &Config) -> Result<()> {
        if Self::read(config).as_ref() == Some(self) {
            return Ok(());
        }
        let file = config.database_dir().join(LABEL_FILE);
        let write = || {
            let mut staged = tempfile::NamedTempFile::new_in(config.database_dir())?;
            serde_json::to_writer(&mut staged, self)?;
            staged.as_file().sync_all()?;
            staged.persist(&file)?;
            Ok(())
        };
        write().map_err(Error::file(&file))
    }

    fn read(config: &Config) -> Option<Self> {
        let bytes = std::fs::read(config.database_dir().join(LABEL_FILE)).ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    /// Without a label, as in the first release, the database is asked. One that cannot say is nobody's.
    fn of(config: &Config) -> Option<Self> {
        Self::read(config).or_else(|| {
            let connection = connect::read_only(&config.database_file()).ok()??;
            let mut database = Database::new(connection, config.clone().into());
            let origin = database.read(|tx| tx.origin()).ok()??;
            Some(Self {
                id: origin.repository_id,
                name: origin.configured,
            })
        })
    }
}
