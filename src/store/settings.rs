//! Small facts of the instance, by name.

use std::collections::BTreeSet;

use rusqlite::params;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::columns::Coded;
use super::{Result, Tx};
use crate::context::snapshot::Account;
use crate::time::Time;

/// What the instance serves, since when, and as whom.
#[derive(Clone, Debug, Serialize, Deserialize)]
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

impl Tx<'_> {
    pub fn setting<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let setting = self.value("SELECT value FROM settings WHERE name = ?", [name])?;
        Ok(setting.map(|Coded(Setting { value })| value))
    }

    pub fn set(&self, name: &str, value: Option<impl Serialize>) -> Result<()> {
        match value {
            Some(value) => {
                self.run("REPLACE INTO settings VALUES (?, ?)", params![name, Coded(Setting { value })])
            }
            None => self.run("DELETE FROM settings WHERE name = ?", [name]),
        }
        .map(drop)
    }

    pub fn origin(&self) -> Result<Option<Origin>> {
        self.setting("origin")
    }

    pub fn set_origin(&self, origin: &Origin) -> Result<()> {
        self.set("origin", Some(origin))
    }
}
