//! What a child process may see of Braid's environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use crate::config;

pub(super) type Environment = BTreeMap<OsString, OsString>;

/// Anything shorter is a switch or a word, and masking it would garble a message.
const SHORTEST_SECRET: usize = 12;

/// Enough to find programs, their own logins and the network. Any other name might hold a credential.
const ALLOWED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "TMPDIR",
    "TZ",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "CODEX_HOME",
    "CLAUDE_CONFIG_DIR",
    "PI_CODING_AGENT_DIR",
];

/// The harmless part of Braid's environment, for `command.env_clear().envs(scrubbed_env())`.
pub fn scrubbed_env() -> BTreeMap<OsString, OsString> {
    inherited(ALLOWED).collect()
}

pub(super) fn of_provider(config: &config::Provider) -> Environment {
    let mut environment = scrubbed_env();
    environment.extend(inherited(&config.pass_env));
    environment.extend(config.env.iter().map(|(name, value)| (name.into(), value.into())));
    environment
}

/// The environment's `PATH`, with `bin` in front.
pub(super) fn path_with(environment: &Environment, bin: &Path) -> OsString {
    let mut path = OsString::from(bin);
    if let Some(rest) = environment.get(OsStr::new("PATH")) {
        path.push(":");
        path.push(rest);
    }
    path
}

/// The variables that a command is given beyond the harmless ones, so that its own words can be logged without them.
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    pub fn of(command: &Command) -> Self {
        let given = command.get_envs().filter_map(|(name, value)| Some((name.to_str()?, value?.to_str()?)));
        let secret = given.filter(|(name, value)| !ALLOWED.contains(name) && value.len() >= SHORTEST_SECRET);
        Self(secret.map(|(name, value)| (format!("${name}"), value.to_owned())).collect())
    }

    pub fn mask(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (name, value)| text.replace(value, name))
    }
}

fn inherited(names: &[impl AsRef<OsStr>]) -> impl Iterator<Item = (OsString, OsString)> {
    names.iter().filter_map(|name| Some((name.as_ref().to_owned(), std::env::var_os(name)?)))
}
