//! Small facts of the instance, by name.

use std::collections::BTreeSet;

use rusqlite::params;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::columns::Coded;
use super::{Database, Error, Result, Tx};
use crate::config::Config;
use crate::model::snapshot::Account;
use crate::model::time::Time;

/// What the instance serves, since when, and as whom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub repository_id: u64,
    /// `github.repository` as it was configured then.
    pub configured: String,
    /// By GitHub's clock. What happened before it starts nothing.
    pub since: Time,
    /// Every account that the instance has written as.
    pub accounts: BTreeSet<Account>,
}

/// The wrapper makes any value a JSON object.
#[derive(Serialize, Deserialize)]
struct Setting<T> {
    value: T,
}

impl Origin {
    /// That of an instance which may be serving. `None` if it never has.
    pub fn of(config: &Config) -> Result<Option<Self>> {
        Database::peek(config.clone().into())?
            .map_or(Ok(None), |mut database| database.read(|tx| tx.origin()))
    }

    /// While the configuration names the repository as it did, a rename is followed by id.
    pub fn id_of(&self, configured: &str) -> Option<u64> {
        self.configured
            .eq_ignore_ascii_case(configured)
            .then_some(self.repository_id)
    }

    /// Why the database cannot serve the repository that the configuration now leads to, and the remedy.
    pub fn obstacle(&self, repository_id: u64, configured: &str) -> Option<(String, &'static str)> {
        let cause = format!(
            "this instance's database belongs to {}, not {configured}",
            self.configured
        );
        let remedy = "restore `github.repository`, or run `braid setup` for another instance";
        (self.repository_id != repository_id).then_some((cause, remedy))
    }
}

impl Tx<'_> {
    /// A setting that Braid can do without, such as the poll's cursor. If it is unreadable, it counts as unset.
    pub fn setting<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        match self.vital_setting(name) {
            Err(Error::Unreadable(error)) => {
                tracing::error!("the stored `{name}` cannot be read, and counts as unset: {error}");
                Ok(None)
            }
            outcome => outcome,
        }
    }

    fn vital_setting<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let setting = self.value("SELECT value FROM settings WHERE name = ?", [name])?;
        Ok(setting.map(|Coded(Setting { value })| value))
    }

    pub fn set(&self, name: &str, value: Option<impl Serialize>) -> Result<()> {
        match value {
            Some(value) => self.run(
                "REPLACE INTO settings VALUES (?, ?)",
                params![name, Coded(Setting { value })],
            ),
            None => self.run("DELETE FROM settings WHERE name = ?", [name]),
        }
        .map(drop)
    }

    pub fn origin(&self) -> Result<Option<Origin>> {
        self.vital_setting("origin")
    }

    pub fn set_origin(&self, origin: &Origin) -> Result<()> {
        self.set("origin", Some(origin))
    }
}
