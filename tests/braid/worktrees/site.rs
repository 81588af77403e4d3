//! A bare repository in GitHub's place, a person's clone of it, and Braid's folders.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use braid::model::ids::{CommitId, Generation, ItemKind, ItemNumber};
use braid::model::snapshot::Branch;
use braid::worktree::{self, Binding, Committer, GitToken, Source, Target, Worktree};
use secrecy::SecretString;
use tempfile::TempDir;

pub struct Site {
    _folder: TempDir,
    pub root: PathBuf,
    pub source: Source,
    pub tokens_asked: TokenCount,
}

#[derive(Default)]
pub struct TokenCount(AtomicU32);

impl TokenCount {
    pub fn get(&self) -> u32 {
        self.0.load(Ordering::Relaxed)
    }
}

#[async_trait::async_trait]
impl GitToken for TokenCount {
    async fn get(&self) -> worktree::Result<SecretString> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Ok(token())
    }
}

impl Site {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new()
            .prefix("braid's site ")
            .tempdir()
            .unwrap();
        let root = folder.path().canonicalize().unwrap();
        let source = Source::new(root.join("source"), root.join("remote.git").to_str().unwrap());
        let site = Self {
            _folder: folder,
            root,
            source,
            tokens_asked: TokenCount::default(),
        };
        site.run(
            "",
            "git init -q --bare -b main remote.git && git init -q -b main person",
        );
        site.person("git remote add origin ../remote.git && echo local.env > .gitignore && echo 1 > kept && git add .");
        site.person("git commit -qm first && git push -q origin main");
        site
    }

    pub fn url(&self) -> String {
        self.root.join("remote.git").to_str().unwrap().to_owned()
    }

    pub fn run(&self, folder: &str, script: &str) -> String {
        output(shell(&self.root.join(folder), script)).unwrap()
    }

    pub fn person(&self, script: &str) -> String {
        self.run("person", script)
    }

    /// A person adds a file to a branch, which starts from `main` if it is new.
    pub fn push(&self, branch: &str, file: &str) -> Branch {
        let target = quote(&format!("refs/heads/{branch}"));
        self.person(&format!(
            "{{ git fetch -q origin {target} || git fetch -q origin main; }} && git checkout -q --detach FETCH_HEAD &&
             echo theirs > {file} && git add -f {file} && git commit -qm {file} && git push -q origin HEAD:{target}"
        ));
        self.branch(branch)
    }

    pub fn branch(&self, name: &str) -> Branch {
        let commit = self.run(
            "remote.git",
            &format!("git rev-parse {}", quote(&format!("refs/heads/{name}"))),
        );
        Branch {
            name: name.into(),
            commit: CommitId(commit),
        }
    }

    pub fn path(&self, number: u32) -> PathBuf {
        self.root.join("worktrees").join(worktree::path(
            ItemKind::Pr,
            braid::model::ids::GroupId::main(ItemNumber(number)),
            "default",
            Generation(1),
        ))
    }

    pub async fn try_provision(&self, number: u32, binding: &Binding) -> worktree::Result<Worktree> {
        self.source
            .provision(
                &self.path(number),
                &self.target(binding),
                None,
                &self.tokens_asked,
            )
            .await
    }

    pub fn target(&self, binding: &Binding) -> Target {
        Target {
            binding: binding.clone(),
            default_branch: self.branch("main"),
            base: None,
        }
    }

    pub async fn issue(&self, number: u32, branch: Branch) -> Worktree {
        self.try_provision(number, &Binding::Issue { branch })
            .await
            .unwrap()
    }

    pub async fn pull(&self, number: u32, head: Branch) -> Worktree {
        self.try_provision(
            number,
            &Binding::Pull {
                number: ItemNumber(number),
                head,
            },
        )
        .await
        .unwrap()
    }

    pub fn program(&self, name: &str, script: &str) -> PathBuf {
        let path = self.root.join(name);
        fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }
}

pub fn token() -> SecretString {
    "s3cret-token".into()
}

pub fn committer() -> Committer {
    Committer {
        name: "Agent".into(),
        email: "agent@example.com".into(),
        signing_key: None,
    }
}

pub fn agent(worktree: &Worktree, script: &str) -> String {
    try_agent(worktree, script).unwrap()
}

/// Runs a script as the agent would. `save NAME` commits a new file.
pub fn try_agent(worktree: &Worktree, script: &str) -> Result<String, String> {
    let script = format!("save() {{ echo ours > $1 && git add $1 && git commit -qm $1; }}; {script}");
    let mut command = shell(worktree.path(), &script);
    command.envs(worktree.agent_env(Path::new("/bin/false"), &committer()));
    output(command)
}

pub fn head(worktree: &Worktree) -> CommitId {
    CommitId(agent(worktree, "git rev-parse HEAD"))
}

pub fn git_dir(worktree: &Worktree) -> PathBuf {
    agent(worktree, "git rev-parse --absolute-git-dir").into()
}

pub fn quote(text: &str) -> String {
    shlex::try_quote(text).unwrap().into_owned()
}

pub fn shell(folder: &Path, script: &str) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", script])
        .current_dir(folder)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap());
    command.env("GIT_CONFIG_NOSYSTEM", "1");
    for role in ["AUTHOR", "COMMITTER"] {
        command
            .env(format!("GIT_{role}_NAME"), "maintainer")
            .env(format!("GIT_{role}_EMAIL"), "m@example.com");
    }
    command
}

pub fn output(mut command: Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    }
}
