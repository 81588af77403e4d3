//! Runs the system's git with Braid's settings. The operator's own configuration still applies, since it may
//! name a proxy, a certificate or Git LFS.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::error::{At, Error, Result};
use super::files;
use crate::model::ids::CommitId;

const SETTINGS: [(&str, &str); 10] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", ""),
    ("submodule.recurse", "false"),
    ("credential.helper", ""),
    // Worktrees borrow objects that no ref of the source reaches any more.
    ("gc.pruneExpire", "never"),
    // A pack appears whole or not at all, so a commit that is present is complete.
    ("fetch.unpackLimit", "1"),
    // A transfer that has stalled for two minutes fails.
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "120"),
    // These appear in reflogs only.
    ("user.name", "Braid"),
    ("user.email", "braid@localhost"),
];

/// Other `GIT_` variables could point git at another repository, or trace the token into a file.
const INHERITED: [&str; 6] = [
    "GIT_SSL_",
    "GIT_PROXY_",
    "GIT_EXEC_PATH",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
];

pub(super) const NO_PROMPTS: [(&str, &str); 2] = [("GIT_TERMINAL_PROMPT", "0"), ("GIT_ASKPASS", "")];

pub(super) struct Git {
    command: Command,
    folder: PathBuf,
    settings: Vec<(String, String)>,
    input: Vec<u8>,
}

impl Git {
    /// Runs in the repository at `folder`, and never in one above it.
    pub fn at(folder: &Path) -> Self {
        let mut command = Command::new("git");
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("GIT_") && !INHERITED.iter().any(|kept| text.starts_with(kept)) {
                command.env_remove(&name);
            }
        }
        command
            .arg("-C")
            .arg(folder)
            .env("GIT_CEILING_DIRECTORIES", files::parent(folder))
            .envs([
                ("LC_ALL", "C"),
                ("GIT_NO_REPLACE_OBJECTS", "1"),
                ("GIT_OPTIONAL_LOCKS", "0"),
            ])
            .envs([("GIT_DEFAULT_HASH", "sha1"), ("GIT_DEFAULT_REF_FORMAT", "files")])
            // Large files need a credential, and come from wherever the branch's `.lfsconfig` says.
            .env("GIT_LFS_SKIP_SMUDGE", "1")
            .envs(NO_PROMPTS)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let settings = SETTINGS
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into();
        Self {
            command,
            folder: folder.to_owned(),
            settings,
            input: Vec::new(),
        }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn setting(mut self, key: &str, value: &str) -> Self {
        self.settings.push((key.to_owned(), value.to_owned()));
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Sends the token with the first request, which saves the round trip that a credential helper needs.
    pub fn authenticated(mut self, url: &str, token: &SecretString) -> Self {
        let credentials = BASE64_STANDARD.encode(format!("x-access-token:{}", token.expose_secret()));
        let header = format!("http.{url}.extraHeader");
        self = self
            .setting(&header, "")
            .setting(&header, &format!("Authorization: Basic {credentials}"));
        self.settings.extend(keep_url(url));
        self
    }

    /// Sends git to the gateway at this loopback port in place of `url`.
    pub fn through_gateway(mut self, url: &str, port: u16, token: &SecretString) -> Self {
        self.settings
            .extend(super::gateway_settings(url, port, token.expose_secret()));
        self
    }

    /// Lets git write its progress, and its errors, to Braid's own standard error.
    pub fn aloud(mut self) -> Self {
        self.command.stderr(Stdio::inherit());
        self
    }

    /// Returns the standard output.
    pub async fn run(self, arguments: &[&str]) -> Result<String> {
        let output = self.run_for_bytes(arguments).await?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    /// Runs a command that prints one number.
    pub async fn count(self, arguments: &[&str]) -> Result<u32> {
        let folder = self.folder.clone();
        let output = self.run(arguments).await?;
        output.trim().parse().map_err(std::io::Error::other).at(&folder)
    }

    /// For output with file names in it, which need not be UTF-8.
    pub async fn run_for_bytes(mut self, arguments: &[&str]) -> Result<Vec<u8>> {
        let mut child = self
            .command
            .args(arguments)
            .envs(settings_env(self.settings))
            .spawn()
            .map_err(Error::NoGit)?;
        let stdin = child.stdin.take();
        let feed = async {
            match stdin {
                Some(mut stdin) => stdin.write_all(&self.input).await,
                None => Ok(()),
            }
        };
        let (fed, output) = tokio::join!(feed, child.wait_with_output());
        let output = output.at(&self.folder)?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let message = if said.trim().is_empty() {
                output.status.to_string()
            } else {
                said.trim().to_owned()
            };
            let command = arguments.first().copied().unwrap_or_default().to_owned();
            return Err(Error::Git {
                command,
                folder: self.folder,
                message,
            });
        }
        fed.at(&self.folder)?;
        Ok(output.stdout)
    }

    pub async fn has_all(self, commits: impl IntoIterator<Item = &CommitId>) -> Result<bool> {
        Ok(self
            .object_types(commits)
            .await?
            .lines()
            .all(|kind| kind == "commit"))
    }

    pub async fn has_any(self, commits: impl IntoIterator<Item = &CommitId>) -> Result<bool> {
        Ok(self
            .object_types(commits)
            .await?
            .lines()
            .any(|kind| kind == "commit"))
    }

    async fn object_types(self, ids: impl IntoIterator<Item = &CommitId>) -> Result<String> {
        let mut lines = String::new();
        for id in ids {
            lines.extend([&id.0, "\n"]);
        }
        self.input(lines)
            .run(&["cat-file", "--batch-check=%(objecttype)"])
            .await
    }
}

/// Overrides a rule of the operator's that would send this URL over SSH, under their own key.
pub(super) fn keep_url(url: &str) -> [(String, String); 2] {
    ["insteadOf", "pushInsteadOf"].map(|rule| (format!("url.{url}.{rule}"), url.to_owned()))
}

/// The variables that give git these settings, above those of every file.
pub(super) fn settings_env(settings: Vec<(String, String)>) -> Vec<(String, String)> {
    let mut env = vec![("GIT_CONFIG_COUNT".to_owned(), settings.len().to_string())];
    for (index, (key, value)) in settings.into_iter().enumerate() {
        env.push((format!("GIT_CONFIG_KEY_{index}"), key));
        env.push((format!("GIT_CONFIG_VALUE_{index}"), value));
    }
    env
}

/// A value or a subsection's name, as a configuration file writes it.
pub(super) fn quote(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n")
    )
}
