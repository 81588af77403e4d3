//! What a child process may see of Braid's environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::config;

/// Anything shorter is a switch or a word, and masking it would garble a message.
pub const SHORTEST_SECRET: usize = 12;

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

/// The variables that a provider's program is started with.
#[derive(Clone)]
pub struct Environment(BTreeMap<OsString, OsString>);

/// The variables that a command is given beyond the harmless ones, so that its output can be logged without them.
pub struct Secrets(Vec<Secret>);

struct Secret {
    name: String,
    value: String,
}

/// The harmless part of Braid's environment, for `command.env_clear().envs(scrubbed_env())`.
pub fn scrubbed_env() -> BTreeMap<OsString, OsString> {
    inherited(ALLOWED).collect()
}

/// Variables that keep an agent's shell from reading the user's start-up files, which often export tokens.
pub fn without_start_up_files(bin: &Path) -> [(&'static str, String); 2] {
    [
        // A top-level bash whose input is a socket, as under Claude Code, takes itself for a remote login and reads
        // `~/.bashrc`. A nested one does not.
        ("SHLVL", "2".to_owned()),
        // Every zsh reads `.zshenv` from this folder, and Braid's has none.
        ("ZDOTDIR", bin.to_string_lossy().into_owned()),
    ]
}

impl Environment {
    pub fn of_provider(config: &config::Provider) -> Self {
        let mut variables = scrubbed_env();
        variables.extend(inherited(&config.pass_env));
        for (name, value) in &config.env {
            variables.insert(name.into(), value.into());
        }
        Self(variables)
    }

    pub fn variables(&self) -> &BTreeMap<OsString, OsString> {
        &self.0
    }

    /// An empty variable counts as unset.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        let value = self.0.get(OsStr::new(name))?;
        if value.is_empty() { None } else { Some(value) }
    }

    /// The `PATH`, with `folder` in front.
    pub fn path_with(&self, folder: &Path) -> OsString {
        let mut path = OsString::from(folder);
        if let Some(rest) = self.get("PATH") {
            path.push(":");
            path.push(rest);
        }
        path
    }

    /// A program from npm looks for `node` on the `PATH`. With nvm and its like, the right one lies beside the
    /// program, in a folder that a service's `PATH` lacks.
    pub fn add_node_beside(&mut self, program: &Path) {
        let Some(folder) = program.parent() else { return };
        let path = self.get("PATH").unwrap_or_default();
        let is_on_path = std::env::split_paths(path).any(|entry| entry == folder);
        if !is_on_path && folder.join("node").is_file() {
            self.0.insert("PATH".into(), self.path_with(folder));
        }
    }
}

impl Secrets {
    pub fn new<'a>(variables: impl IntoIterator<Item = (&'a OsStr, &'a OsStr)>) -> Self {
        let mut secrets = Vec::new();
        for (name, value) in variables {
            let name = name.to_string_lossy().into_owned();
            let value = value.to_string_lossy().into_owned();
            let is_harmless = ALLOWED.contains(&name.as_str()) || value.len() < SHORTEST_SECRET;
            if !is_harmless {
                secrets.push(Secret { name, value });
            }
        }
        Self(secrets)
    }

    /// Replaces each value with `$NAME`.
    pub fn mask(&self, text: &str) -> String {
        let mut masked = text.to_owned();
        for Secret { name, value } in &self.0 {
            masked = masked.replace(value, &format!("${name}"));
        }
        masked
    }
}

fn inherited(names: &[impl AsRef<OsStr>]) -> impl Iterator<Item = (OsString, OsString)> {
    names.iter().filter_map(|name| {
        let value = std::env::var_os(name)?;
        Some((name.as_ref().to_owned(), value))
    })
}
