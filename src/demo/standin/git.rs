//! The bare repository behind the stand-in's refs.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use super::model::Commit;
use super::state::{Answer, DEFAULT_BRANCH, Refusal};

const FIRST_FILES: [(&str, &str); 3] = [
    (
        "README.md",
        "# Widgets\n\nA small shop that greets its customers.\n",
    ),
    ("src/greet.sh", "#!/bin/sh\necho \"Hello, $1\"\n"),
    (
        "AGENTS.md",
        "# Notes for agents\n\nKeep changes small, and write scripts for POSIX sh.\n",
    ),
];

#[derive(Clone)]
pub(super) struct Git {
    pub dir: PathBuf,
    /// Given only a name and a new environment, `Command` would copy this whole process to look for it.
    program: PathBuf,
}

impl Git {
    pub fn create(dir: PathBuf) -> Answer<Self> {
        let program = which::which("git")
            .map_err(|error| Refusal::new(500, format!("cannot run git ({error}): is it installed?")))?;
        let git = Self { dir, program };
        git.run(
            &[
                "init",
                "--quiet",
                "--bare",
                "--template=",
                "--initial-branch",
                DEFAULT_BRANCH,
            ],
            "",
        )?;
        git.commit(
            &format!("refs/heads/{DEFAULT_BRANCH}"),
            None,
            "admin",
            "Open the shop",
            &FIRST_FILES,
        )?;
        Ok(git)
    }

    /// Git, untouched by the user's settings and by any repository that this process runs in.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("GIT_DIR", &self.dir).env("GIT_CONFIG_NOSYSTEM", "1");
        for setting in [
            "user.name=GitHub",
            "user.email=noreply@github.invalid",
            "core.fsync=none",
            "receive.autogc=false",
            "receive.hideRefs=refs/pull",
            "uploadpack.allowAnySHA1InWant=true",
        ] {
            command.args(["-c", setting]);
        }
        command
    }

    pub fn run(&self, arguments: &[&str], input: &str) -> Answer<String> {
        let output = feed(self.command().args(arguments), input.as_bytes())
            .map_err(|error| Refusal::new(500, format!("cannot run git: {error}")))?;
        if !output.status.success() {
            return Err(Refusal::invalid(String::from_utf8_lossy(&output.stderr).trim()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub fn line(&self, arguments: &[&str], input: &str) -> Answer<String> {
        Ok(self
            .run(arguments, input)?
            .lines()
            .next()
            .unwrap_or_default()
            .to_owned())
    }

    /// Commits `files` on top of `parent`, and moves `reference` there.
    pub fn commit(
        &self,
        reference: &str,
        parent: Option<&str>,
        by: &str,
        message: &str,
        files: &[(&str, &str)],
    ) -> Answer<String> {
        let data = |text: &str| format!("data {}\n{text}\n", text.len());
        let mut script = format!("commit {reference}\nmark :1\ncommitter {by} <{by}@users.invalid> now\n");
        script += &data(message);
        script.extend(parent.map(|parent| format!("from {parent}\n")));
        script.extend(
            files
                .iter()
                .map(|(path, text)| format!("M 100644 inline {path}\n{}", data(text))),
        );
        script += "\nget-mark :1\n";
        self.line(
            &["fast-import", "--quiet", "--force", "--date-format=now"],
            &script,
        )
    }

    pub fn commit_tree(&self, tree: &str, parents: &[&str], message: &str) -> Answer<String> {
        let mut arguments = vec!["commit-tree"];
        for parent in parents {
            arguments.extend(["-p", object_id(parent)?]);
        }
        arguments.push(object_id(tree)?);
        self.line(&arguments, message)
    }

    pub fn branches(&self) -> Answer<BTreeMap<String, String>> {
        let list = self.run(
            &[
                "for-each-ref",
                "--format=%(refname:strip=2) %(objectname)",
                "refs/heads",
            ],
            "",
        )?;
        Ok(list
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(a, b)| (a.into(), b.into()))
            .collect())
    }

    pub fn set(&self, reference: &str, sha: &str) -> Answer {
        self.run(&["update-ref", reference, object_id(sha)?], "")
            .map(drop)
    }

    /// The commits of `head` that `base` lacks, oldest first.
    pub fn between(&self, base: &str, head: &str) -> Answer<Vec<Commit>> {
        self.log(&[
            "--reverse",
            &format!("{}..{}", object_id(base)?, object_id(head)?),
        ])
    }

    pub fn show(&self, sha: &str) -> Answer<Commit> {
        self.log(&["-1", object_id(sha)?])
            .ok()
            .and_then(|mut log| log.pop())
            .ok_or_else(Refusal::not_found)
    }

    fn log(&self, range: &[&str]) -> Answer<Vec<Commit>> {
        let log = self.run(
            &[&["log", "-z", "--format=%H%n%T%n%P%n%an%n%cn%n%B"], range].concat(),
            "",
        )?;
        let commits = log.split_terminator('\0').map(|entry| {
            let mut lines = entry.splitn(6, '\n');
            let mut next = || lines.next().unwrap_or_default().trim_end().to_owned();
            let (sha, tree, parents) = (next(), next(), next());
            let parents = parents.split_whitespace().map(Into::into).collect();
            Commit {
                sha,
                tree,
                parents,
                author: next(),
                committer: next(),
                message: next(),
            }
        });
        Ok(commits.collect())
    }
}

/// Runs a command on `input`. A second thread writes it, so that neither pipe can fill and block the other.
pub(super) fn feed(command: &mut Command, input: &[u8]) -> io::Result<Output> {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut stdin = child.stdin.take().expect("stdin is piped");
    std::thread::scope(|scope| {
        // A command that stops reading early explains itself in its status and output.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output()
    })
}

fn object_id(text: &str) -> Answer<&str> {
    let valid = text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    valid
        .then_some(text)
        .ok_or_else(|| Refusal::invalid("The sha must be 40 hexadecimal characters"))
}
