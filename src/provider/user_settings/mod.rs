//! What each agent program keeps in the user's home, and how much of it a strict session is given.
//!
//! A session never sees the user's own folder, which holds other conversations and names programs to run. It gets
//! read-only copies of the settings, less what would start a program or carry another service's token. Of the login
//! it gets the access token and never the refresh token, which works once and would log the user out if it were
//! spent on a copy.

mod claude;
mod codex;
mod pi;
mod secrets;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
pub use claude::Claude;
pub use secrets::holds_login_secret;
use serde_json::Value;
use url::Url;

use super::environment::Environment;
use super::launcher::Launcher;
use crate::config::{self, ProviderKind};
use crate::model::time::Time;

/// One program's ways.
#[async_trait]
pub trait Conventions: Send + Sync {
    fn layout(&self) -> Layout;

    /// Adds what needs more than a plain copy.
    fn read_settings(&self, user: &UserFolder, settings: &mut Settings) -> Result<()>;

    /// Takes all but the model's short-lived tokens and keys out of `login`, and says when to renew those.
    fn redact_login(&self, login: &mut Value) -> Vec<Renewal>;

    /// Has the program renew the user's own login, outside any sandbox and with no input from a session.
    async fn renew_login(&self, launcher: &Launcher, account: &str) -> Result<()>;
}

#[derive(Clone, Copy)]
pub struct Layout {
    /// It names the program's folder.
    pub variable: &'static str,
    /// Where that is otherwise, under the home.
    default_folder: &'static str,
    pub login_file: &'static str,
    /// Files that are given as they are.
    plain_files: &'static [&'static str],
    /// Folders that are shown as they are.
    pub folders: &'static [&'static str],
}

/// A program's folder in the user's home. It need not exist.
#[derive(Clone)]
pub struct UserFolder {
    pub path: PathBuf,
    pub conventions: &'static dyn Conventions,
    environment: Environment,
}

#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    /// By name in the program's folder. They are read-only.
    pub files: BTreeMap<&'static str, String>,
    /// Files that the program must be able to write. What it writes is thrown away.
    pub state_files: BTreeMap<&'static str, String>,
    /// Other files that the settings name.
    pub readable: Vec<PathBuf>,
    /// Where the model and its login are.
    pub endpoints: BTreeSet<Url>,
}

#[derive(Clone, PartialEq)]
pub struct Login {
    /// The login file as a session gets it.
    pub text: String,
    pub renewals: Vec<Renewal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Renewal {
    /// Which of the file's logins.
    pub account: String,
    pub due: Time,
}

impl Layout {
    pub fn folder(&self, environment: &Environment) -> Option<PathBuf> {
        let home = environment.get("HOME").map(Path::new);
        Some(match environment.get(self.variable).map(Path::new) {
            Some(named) => match named.strip_prefix("~") {
                Ok(rest) => home?.join(rest),
                Err(_) => named.to_owned(),
            },
            None => home?.join(self.default_folder),
        })
    }
}

impl UserFolder {
    /// `None` for a program whose ways Braid does not know.
    pub fn of(config: &config::Provider, environment: &Environment) -> Option<Self> {
        let conventions: &'static dyn Conventions = match config.kind {
            ProviderKind::Codex => &codex::Codex,
            ProviderKind::Pi => &pi::Pi,
            ProviderKind::Acp if config.is_claude_code() => &Claude,
            ProviderKind::Acp => return None,
        };
        Some(Self {
            path: conventions.layout().folder(environment)?,
            conventions,
            environment: environment.clone(),
        })
    }

    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        for name in self.conventions.layout().plain_files {
            settings.files.extend(self.read(name)?.map(|text| (*name, text)));
        }
        self.conventions.read_settings(self, &mut settings)?;
        Ok(settings)
    }

    pub fn login(&self) -> Result<Option<Login>> {
        let Some(mut login) = self.read_json(self.conventions.layout().login_file)? else {
            return Ok(None);
        };
        let renewals = self.conventions.redact_login(&mut login);
        Ok(Some(Login {
            text: login.to_string(),
            renewals,
        }))
    }

    /// A missing file and a blank one are alike. `name` may also be an absolute path.
    fn read(&self, name: impl AsRef<Path>) -> Result<Option<String>> {
        let file = self.path.join(name);
        let text = match std::fs::read_to_string(&file) {
            Ok(text) => text,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(error).with_context(|| format!("cannot read {}", file.display())),
        };
        let text = text.trim_start_matches('\u{feff}');
        Ok(if text.trim().is_empty() {
            None
        } else {
            Some(text.to_owned())
        })
    }

    fn read_json(&self, name: impl AsRef<Path>) -> Result<Option<Value>> {
        let Some(text) = self.read(&name)? else {
            return Ok(None);
        };
        let file = self.path.join(name);
        match serde_json::from_str(&text) {
            Ok(object @ Value::Object(_)) => Ok(Some(object)),
            Ok(_) => Err(anyhow!("{} is not a JSON object", file.display())),
            Err(error) => Err(anyhow!("{} is not valid JSON: {error}", file.display())),
        }
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(name)?.to_str()
    }
}

impl Settings {
    /// An address that is no URL is left for the program to complain of.
    fn add_endpoints<'a>(&mut self, addresses: impl IntoIterator<Item = &'a str>) {
        let urls = addresses
            .into_iter()
            .filter_map(|address| Url::parse(address).ok());
        self.endpoints.extend(urls);
    }
}

/// Each `"name": "text"` in a JSON file, at any depth. It also reads a file with comments, which Pi allows.
fn text_fields(json: &str) -> Vec<(&str, &str)> {
    let pieces: Vec<_> = json.split('"').collect();
    let fields = pieces.windows(3).filter(|window| window[1].trim() == ":");
    fields.map(|window| (window[0], window[2])).collect()
}

fn keep_keys(object: &mut Value, keep: impl Fn(&str) -> bool) {
    if let Some(object) = object.as_object_mut() {
        object.retain(|key, _| keep(key));
    }
}

fn minutes_before(milliseconds: i64, minutes: i64) -> Time {
    Time(milliseconds.saturating_sub(minutes * 60_000))
}
