//! What an agent needs in order to use git in its worktree, and no more.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use url::Url;

use super::error::Result;
use super::{Worktree, files, git, lfs};
use crate::agent_session::Confinement;
use crate::config::SigningKey;
use crate::gateway;

/// What in a git folder names a program, or leads to another folder that could.
const PROTECTED: [&str; 6] = [
    "config",
    "config.worktree",
    "commondir",
    "hooks",
    "info",
    "objects/info",
];
/// Codex's sandbox makes these read-only inside any writable folder, unless a rule names them.
const GUARDED_BY_CODEX: [&str; 3] = [".agents", ".aws", ".codex"];

/// Whom an agent's commits come from.
#[derive(Clone, Debug, PartialEq)]
pub struct Committer {
    pub name: String,
    pub email: String,
    pub signing_key: Option<SigningKey>,
}

impl Committer {
    fn env(&self, other_settings: Vec<(String, String)>) -> BTreeMap<String, String> {
        let mut env = BTreeMap::from([
            setting("GIT_AUTHOR_NAME", &self.name),
            setting("GIT_AUTHOR_EMAIL", &self.email),
            setting("GIT_COMMITTER_NAME", &self.name),
            setting("GIT_COMMITTER_EMAIL", &self.email),
            setting("GIT_EDITOR", "true"),
        ]);
        env.extend(git::NO_PROMPTS.map(|(name, value)| setting(name, value)));
        env.extend(git::settings_env([other_settings, self.settings()].concat()));
        env
    }

    fn settings(&self) -> Vec<(String, String)> {
        let signs = self.signing_key.is_some().to_string();
        let mut settings = vec![
            setting("user.name", &self.name),
            setting("user.email", &self.email),
            setting("commit.gpgSign", &signs),
            setting("tag.gpgSign", &signs),
            setting("push.gpgSign", "false"),
        ];
        if let Some(key) = &self.signing_key {
            settings.push(setting("gpg.format", key.git_format()));
            settings.push(setting("user.signingKey", &String::from(key.clone())));
            // The operator's own settings may name a signer that asks a person, such as a password manager's.
            settings.push(setting("gpg.ssh.program", "ssh-keygen"));
        }
        settings
    }
}

impl Worktree {
    /// Variables that give the agent's git an identity, and `braid git-credential` as its only credentials.
    pub fn agent_env(&self, braid_exe: &Path, committer: &Committer) -> BTreeMap<String, String> {
        committer.env(self.credential_settings(braid_exe))
    }

    /// The address of another repository on the same GitHub.
    fn url_of(&self, name: &str) -> String {
        let site = self.clone_url.rsplitn(3, '/').last().unwrap_or_default();
        format!("{site}/{name}.git")
    }

    /// The same for a strict session, whose git has no credentials and reaches the repository through the gateway.
    pub fn gateway_env(
        &self,
        committer: &Committer,
        port: u16,
        session_token: &str,
        readable: &[String],
    ) -> BTreeMap<String, String> {
        let mut settings = gateway_settings(&self.clone_url, port, session_token);
        for name in readable {
            settings.extend(redirection(
                &self.url_of(name),
                &gateway::url_of_other(port, name),
                session_token,
            ));
        }
        settings.extend(lfs::filter_settings(&self.layout));
        committer.env(settings)
    }

    /// The source, Braid's record and other worktrees lie outside every writable folder.
    pub fn confinement(&self) -> Confinement {
        let (tree, git_dir) = (&self.layout.tree, &self.layout.git_dir);
        let protected = PROTECTED
            .iter()
            .map(|name| git_dir.join(name))
            .chain([tree.join(".git")]);
        Confinement {
            // A folder that is granted by name cannot be swapped for another, with other contents in `info`.
            writable: vec![tree.clone(), git_dir.clone(), git_dir.join("objects")],
            read_only: protected.filter(|path| path.exists()).collect(),
            denied: Vec::new(),
        }
    }

    /// The same for the strict sandbox, in which even what git only reads is absent unless it is named.
    pub fn strict_confinement(&self) -> Result<Confinement> {
        let mut confinement = self.confinement();
        // An agent that once ran unconfined may have left a link, and a mount would show what it leads to.
        confinement.writable.retain(|path| !path.is_symlink());
        confinement.read_only.retain(|path| !path.is_symlink());
        confinement
            .read_only
            .extend([self.layout.binding_config(), self.source_objects.clone()]);
        if files::ensure_folder(&self.cache())? {
            confinement.writable.push(self.cache());
        }
        Ok(confinement)
    }

    /// Where a strict session's package managers keep their downloads. It goes with the worktree.
    pub fn cache(&self) -> PathBuf {
        self.layout.control.join("cache")
    }

    /// The folders that Codex's sandbox must be told are writable, or no merge could change a file in them.
    ///
    /// A rule follows a link, and would open whatever the link leads to. So a link is left out, and a missing folder
    /// is made, since the sandbox does not let commands replace one that exists.
    pub fn open_guarded_folders(&self) -> Result<Vec<PathBuf>> {
        let mut folders = Vec::new();
        for name in GUARDED_BY_CODEX {
            let folder = self.layout.tree.join(name);
            if files::ensure_folder(&folder)? {
                folders.push(folder);
            }
        }
        Ok(folders)
    }

    fn credential_settings(&self, braid_exe: &Path) -> Vec<(String, String)> {
        // An empty value forgets every helper that was configured before it.
        let mut settings = vec![setting("credential.helper", "")];
        settings.extend(git::keep_url(&self.clone_url));
        if self.authenticates_first {
            // Otherwise a login in `~/.netrc` answers the server's challenge, and the helper is never asked.
            settings.push(setting(
                &format!("http.{}.proactiveAuth", self.clone_url),
                "basic",
            ));
        }
        if let Ok(url) = Url::parse(&self.clone_url)
            && url.origin().is_tuple()
        {
            let program = braid_exe.to_string_lossy().replace('\'', r"'\''");
            let key = format!("credential.{}.helper", url.origin().ascii_serialization());
            settings.push((key.replace(".helper", ".useHttpPath"), "true".to_owned()));
            settings.push((key, format!("!'{program}' git-credential")));
        }
        settings
    }
}

/// The settings that send git to the gateway at this loopback port whenever it would go to `clone_url`.
pub fn gateway_settings(clone_url: &str, port: u16, session_token: &str) -> Vec<(String, String)> {
    let mut settings = vec![setting("credential.helper", "")];
    settings.extend(redirection(clone_url, &gateway::url(port), session_token));
    settings
}

fn redirection(clone_url: &str, url: &str, session_token: &str) -> Vec<(String, String)> {
    let mut settings = vec![
        setting(&format!("url.{url}.insteadOf"), clone_url),
        setting(&format!("url.{url}.pushInsteadOf"), clone_url),
        setting(&format!("http.{url}.proxy"), ""),
        setting(
            &format!("http.{url}.extraHeader"),
            &format!("Authorization: Bearer {session_token}"),
        ),
    ];
    // Git matches the start of a URL, and `acme/acme.git` is how `acme/acme.github.io` starts.
    settings.extend(git::keep_url(&format!("{clone_url}hub")));
    settings
}

pub(super) fn setting(key: &str, value: &str) -> (String, String) {
    (key.to_owned(), value.to_owned())
}
