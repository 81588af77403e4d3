//! Tells which settings differ between two configurations, without holding any of their values.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Config;
use crate::model::ids::Digest;

/// A digest of each setting, by its dotted key.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Fingerprint(BTreeMap<String, Digest>);

impl Config {
    /// The keys in which the two differ.
    pub fn differences(&self, other: &Self) -> serde_json::Result<Vec<String>> {
        let (ours, theirs) = (self.fingerprint()?, other.fingerprint()?);
        Ok(ours.differences(&theirs).into_iter().map(str::to_owned).collect())
    }

    pub fn fingerprint(&self) -> serde_json::Result<Fingerprint> {
        let mut fingerprint = Fingerprint::default();
        fingerprint.add(String::new(), &serde_json::to_value(self)?);
        Ok(fingerprint)
    }
}

impl Fingerprint {
    /// The keys that only one of the two has, or whose values differ.
    pub fn differences<'a>(&'a self, other: &'a Self) -> Vec<&'a str> {
        let keys: BTreeSet<&String> = self.0.keys().chain(other.0.keys()).collect();
        keys.into_iter()
            .filter(|key| self.0.get(*key) != other.0.get(*key))
            .map(String::as_str)
            .collect()
    }

    fn add(&mut self, key: String, value: &Value) {
        match value {
            Value::Null => {}
            Value::Object(table) => {
                let dot = if key.is_empty() { "" } else { "." };
                for (name, value) in table {
                    self.add(format!("{key}{dot}{name}"), value);
                }
            }
            Value::Array(tables) if tables.iter().any(Value::is_object) => {
                for (index, table) in tables.iter().enumerate() {
                    self.add(format!("{key}[{index}]"), table);
                }
            }
            _ => {
                self.0.insert(key, Digest::of(value.to_string()));
            }
        }
    }
}
