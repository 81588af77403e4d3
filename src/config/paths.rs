//! Where an instance keeps things.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Config, Profile, ProviderKind, RunnerKind, Sandbox, SigningKey, Storage};
use crate::model::ids::Digest;

/// The longest path of a Unix socket on macOS, which allows less than Linux.
const MAX_SOCKET_PATH: usize = 103;
const SOCKET: &str = "braid.sock";
/// It is no longer than `SOCKET`, so it fits wherever that does.
const GIT_SOCKET: &str = "git.sock";

impl Config {
    pub fn secrets_dir(&self) -> PathBuf {
        self.folder.join("secrets")
    }

    pub fn operator_key_file(&self) -> PathBuf {
        self.secrets_dir().join("operator.key")
    }

    pub fn fingerprint_key_file(&self) -> PathBuf {
        match &self.storage {
            Storage::Top => self.secrets_dir().join("fingerprint.key"),
            Storage::Named(folder) => self.secrets_dir().join(format!("fingerprint-{folder}.key")),
        }
    }

    /// The database has a folder to itself, so that a sandbox can deny it with its journal and backups.
    pub fn database_dir(&self) -> PathBuf {
        match &self.storage {
            Storage::Top => self.top_database_dir(),
            Storage::Named(folder) => self.databases_dir().join(folder),
        }
    }

    /// Holds every database but that of `github.repository`.
    pub fn databases_dir(&self) -> PathBuf {
        self.runtime.root.join("databases")
    }

    /// Holds every clone but that of `github.repository`.
    pub fn sources_dir(&self) -> PathBuf {
        self.runtime.root.join("sources")
    }

    fn top_database_dir(&self) -> PathBuf {
        self.runtime.root.join("database")
    }

    /// This repository's part of a folder that all of them share.
    fn own_part(&self, shared: PathBuf) -> PathBuf {
        match &self.storage {
            Storage::Top => shared,
            Storage::Named(folder) => shared.join(folder),
        }
    }

    pub fn database_file(&self) -> PathBuf {
        self.database_dir().join("braid.sqlite")
    }

    /// It is in the database's folder, which no sandbox shows.
    pub fn turn_logs_dir(&self) -> PathBuf {
        self.database_dir().join("logs")
    }

    pub fn private_folders(&self) -> [PathBuf; 3] {
        [self.secrets_dir(), self.top_database_dir(), self.databases_dir()]
    }

    /// What a sandbox must keep from agents. The App's files may have been put outside the secrets' folder.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let app = self
            .github
            .app
            .iter()
            .flat_map(|app| [&app.private_key_file, &app.webhook_secret_file]);
        let elsewhere = app.filter(|file| !file.starts_with(self.secrets_dir())).cloned();
        self.private_folders().into_iter().chain(elsewhere).collect()
    }

    /// What a sandbox denies: the private paths, this file (which can hold an agent program's API key), other
    /// sessions' histories, and the folder in which `gh` keeps the operator's token.
    pub fn hidden_from_agents(&self) -> Vec<PathBuf> {
        let variable = |name| std::env::var_os(name).map(PathBuf::from);
        let base = || variable("XDG_CONFIG_HOME").or_else(|| Some(std::env::home_dir()?.join(".config")));
        let gh = variable("GH_CONFIG_DIR").or_else(|| Some(base()?.join("gh")));
        let others = [self.file.clone(), Some(self.providers_dir()), gh]
            .into_iter()
            .flatten();
        self.private_paths()
            .into_iter()
            .chain(others.filter(|path| path.exists()))
            .collect()
    }

    /// The profile's `writable`, less whatever lies in a hidden path: in a sandbox the narrower rule would win.
    pub fn writable_by(&self, profile: &Profile) -> Vec<PathBuf> {
        let open = self.without_hidden(&profile.writable);
        // The strict sandbox needs a path as it is written, to make it lead where it does outside.
        if profile.sandbox == Sandbox::Strict {
            open
        } else {
            open.iter().map(|path| real(path)).collect()
        }
    }

    /// The same for `readable`.
    pub fn readable_by(&self, profile: &Profile) -> Vec<PathBuf> {
        self.without_hidden(&profile.readable)
    }

    fn without_hidden(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let hidden: Vec<_> = self.hidden_from_agents().iter().map(|path| real(path)).collect();
        let is_open = |path: &&PathBuf| !hidden.iter().any(|hidden| real(path).starts_with(hidden));
        paths.iter().filter(is_open).cloned().collect()
    }

    pub fn worktrees_dir(&self) -> PathBuf {
        self.own_part(self.all_worktrees_dir())
    }

    pub fn all_worktrees_dir(&self) -> PathBuf {
        self.runtime
            .worktrees
            .clone()
            .unwrap_or_else(|| self.runtime.root.join("worktrees"))
    }

    pub fn providers_dir(&self) -> PathBuf {
        self.runtime.root.join("providers")
    }

    /// Holds a folder for each session, with what people have attached to the texts that it was given.
    pub fn attachments_dir(&self) -> PathBuf {
        self.own_part(self.runtime.root.join("attachments"))
    }

    /// The folder that puts `braid` on an agent's PATH.
    pub fn bin_dir(&self) -> PathBuf {
        self.runtime.root.join("bin")
    }

    /// The link by which agents run `braid`.
    pub fn braid_link(&self) -> PathBuf {
        self.bin_dir().join("braid")
    }

    /// The private folder that holds the sockets and nothing else.
    pub fn socket_dir(&self) -> PathBuf {
        let near = self.runtime.root.join("run");
        if near.join(SOCKET).as_os_str().len() <= MAX_SOCKET_PATH {
            return near;
        }
        // TMPDIR differs between a service and a shell, and both must find the same socket.
        let root = Digest::of(self.runtime.root.as_os_str().as_bytes());
        let shared = if cfg!(target_os = "macos") {
            "/private/tmp"
        } else {
            "/tmp"
        };
        Path::new(shared).join(format!("braid-{}-{root}", nix::unistd::geteuid()))
    }

    pub fn socket_path(&self) -> PathBuf {
        self.socket_dir().join(SOCKET)
    }

    /// Where the git gateway listens.
    pub fn git_socket_path(&self) -> PathBuf {
        self.socket_dir().join(GIT_SOCKET)
    }

    /// Starts relative paths at `folder`, and gives Codex and Pi their default commands.
    pub(super) fn resolved(mut self, folder: &Path) -> Self {
        self.folder = folder.to_owned();
        for path in self.paths() {
            *path = absolute(folder, path);
        }
        for provider in self.providers.values_mut() {
            if provider.command.is_empty() && provider.kind != ProviderKind::Acp {
                provider.command.push(provider.kind.to_string());
            }
        }
        for runner in self.runners.values_mut() {
            if runner.command.is_empty() && runner.kind == RunnerKind::Kubernetes {
                runner.command.push("kubectl".into());
            }
        }
        // The set-up hook is left alone: it runs in a worktree, and may name a script of the repository.
        let commands = self
            .providers
            .values_mut()
            .map(|p| &mut p.command)
            .chain(self.runners.values_mut().map(|runner| &mut runner.command))
            .chain(&mut self.tunnel.command);
        for program in commands
            .filter_map(|command| command.first_mut())
            .filter(|name| name.contains('/'))
        {
            *program = absolute(folder, Path::new(program))
                .to_string_lossy()
                .into_owned();
        }
        self
    }

    pub(super) fn with_relative_paths(mut self) -> Self {
        let folder = self.folder.clone();
        for path in self.paths() {
            if let Ok(inside) = path.strip_prefix(&folder) {
                *path = if inside.as_os_str().is_empty() {
                    ".".into()
                } else {
                    inside.to_owned()
                };
            }
        }
        self
    }

    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let app = self.github.app.iter_mut();
        app.flat_map(|app| [&mut app.private_key_file, &mut app.webhook_secret_file])
            .chain([&mut self.runtime.root])
            .chain(&mut self.runtime.worktrees)
            .chain(
                self.runners
                    .values_mut()
                    .filter_map(|runner| runner.pod_template.as_mut()),
            )
            .chain(self.profiles.iter_mut().flat_map(Profile::paths))
    }
}

impl Profile {
    fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let key_file = self.signing_key.as_mut().and_then(SigningKey::file_mut);
        self.writable
            .iter_mut()
            .chain(&mut self.readable)
            .chain([&mut self.workspace])
            .chain(key_file)
    }
}

/// One that does not exist is taken as written.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// An empty path stays empty, for validation to refuse.
fn absolute(folder: &Path, path: &Path) -> PathBuf {
    let path = match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ if path.as_os_str().is_empty() => return PathBuf::new(),
        _ => folder.join(path),
    };
    path.components().collect()
}
