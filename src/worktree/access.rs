//! What an agent needs in order to use git in its worktree, and no more.

use std::collections::BTreeMap;
use std::path::Path;

use url::Url;

use super::{Worktree, git};
use crate::agent_session::Confinement;

/// What in a git folder names a program, or leads to another folder that could.
const PROTECTED: [&str; 6] = ["config", "config.worktree", "commondir", "hooks", "info", "objects/info"];

impl Worktree {
    /// Variables that give the agent's git an identity, and `braid git-credential` as its only credentials.
    pub fn agent_env(&self, braid_exe: &Path, name: &str, email: &str) -> BTreeMap<String, String> {
        let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        let mut settings = Vec::from(
            [
                // An empty value forgets every helper that was configured before it.
                ("credential.helper", ""),
                ("user.name", name),
                ("user.email", email),
                ("commit.gpgSign", "false"),
                ("tag.gpgSign", "false"),
                ("push.gpgSign", "false"),
            ]
            .map(owned),
        );
        settings.extend(git::keep_url(&self.clone_url));
        if self.gets_credential {
            // Otherwise a login in `~/.netrc` answers the server's challenge, and the helper is never asked.
            settings.push((format!("http.{}.proactiveAuth", self.clone_url), "basic".to_owned()));
        }
        if let Some(origin) =
            Url::parse(&self.clone_url).ok().map(|url| url.origin()).filter(|origin| origin.is_tuple())
        {
            let program = braid_exe.to_string_lossy().replace('\'', r"'\''");
            let key = format!("credential.{}.helper", origin.ascii_serialization());
            settings.push((key, format!("!'{program}' git-credential")));
        }
        let variables = [
            ("GIT_AUTHOR_NAME", name),
            ("GIT_AUTHOR_EMAIL", email),
            ("GIT_COMMITTER_NAME", name),
            ("GIT_COMMITTER_EMAIL", email),
            ("GIT_EDITOR", "true"),
        ];
        variables.into_iter().chain(git::NO_PROMPTS).map(owned).chain(git::settings_env(settings)).collect()
    }

    /// The source, Braid's record and other worktrees lie outside every writable folder.
    pub fn confinement(&self) -> Confinement {
        let (tree, git_dir) = (&self.layout.tree, &self.layout.git_dir);
        let protected = PROTECTED.iter().map(|name| git_dir.join(name)).chain([tree.join(".git")]);
        Confinement {
            // A folder that is granted by name cannot be swapped for another, with other contents in `info`.
            writable: vec![tree.clone(), git_dir.clone(), git_dir.join("objects")],
            read_only: protected.filter(|path| path.exists()).collect(),
            denied: Vec::new(),
        }
    }
}
