//! An operator's machine: an empty home, a PATH of its own, and the real binary.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

pub const BRAID: &str = env!("CARGO_BIN_EXE_braid");

pub struct Operator {
    pub folder: PathBuf,
    pub env: Vec<(&'static str, String)>,
    _scratch: TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Operator {
    pub fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        let folder = scratch.path().canonicalize().unwrap();
        fs::create_dir(folder.join("bin")).unwrap();
        for program in ["git", "sh", "sleep"] {
            symlink(which::which(program).unwrap(), folder.join("bin").join(program)).unwrap();
        }
        Self {
            folder,
            env: Vec::new(),
            _scratch: scratch,
        }
    }

    pub fn write(&self, path: impl AsRef<Path>, text: impl AsRef<[u8]>) -> PathBuf {
        let file = self.folder.join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, text).unwrap();
        file
    }

    /// Puts a shell script on the PATH. Renaming replaces a link to a system program, and never its target.
    pub fn install(&self, name: &str, script: &str) -> PathBuf {
        let draft = self.write("draft", format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755)).unwrap();
        let file = self.folder.join("bin").join(name);
        fs::rename(draft, &file).unwrap();
        file
    }

    /// `line` is split as a shell would split it.
    pub fn command(&self, line: &str) -> Command {
        self.command_of(BRAID, line)
    }

    pub fn command_of(&self, program: &str, line: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(shlex::split(line).unwrap())
            .current_dir(&self.folder)
            .stdin(Stdio::null());
        command
            .env_clear()
            .env("HOME", &self.folder)
            .env("PATH", self.folder.join("bin"));
        command
            .env("BRAID_HOME", self.folder.join("home"))
            .envs(self.env.clone())
            .kill_on_drop(true);
        command
    }

    pub async fn run(&self, line: &str) -> Ran {
        let output = self.command(line).output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    pub async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json")).await.succeeded().stdout).unwrap()
    }
}

impl Ran {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, 0, "{self:#?}");
        self
    }

    #[track_caller]
    pub fn failed(self, code: i32, words: &str) {
        assert!(
            self.code == code && self.stderr.contains(words),
            "expected {code} and {words:?}: {self:#?}"
        );
    }
}

pub fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}
