//! Runs the scripted agent's commands.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use tokio::process::{Child, Command};

#[derive(Clone)]
pub struct Shell {
    folder: PathBuf,
    environment: BTreeMap<String, String>,
}

/// Kills the command's process group if it is dropped before the command has exited.
struct Running(Child);

impl Shell {
    pub fn new(thread: &str, settings: &Value) -> Self {
        let set = settings["config"]["shell_environment_policy.set"]
            .as_object()
            .into_iter()
            .flatten();
        let mut environment: BTreeMap<_, _> = set
            .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())))
            .collect();
        environment.insert("CODEX_THREAD_ID".to_owned(), thread.to_owned());
        Self {
            folder: settings["cwd"].as_str().unwrap_or(".").into(),
            environment,
        }
    }

    /// The exit code, and both output streams as one.
    pub async fn run(self, script: &str) -> io::Result<(i32, String)> {
        // Files in place of pipes: a script may be longer than an argument can be, and a process that it leaves
        // behind would hold a pipe open.
        let (source, output) = (tempfile::NamedTempFile::new()?, tempfile::NamedTempFile::new()?);
        std::fs::write(&source, script)?;
        let mut command = Command::new(which::which("bash").unwrap_or_else(|_| "/bin/sh".into()));
        command
            .arg(source.path())
            .current_dir(self.folder)
            .envs(self.environment)
            .process_group(0);
        command
            .stdin(Stdio::null())
            .stdout(output.as_file().try_clone()?)
            .stderr(output.as_file().try_clone()?);
        let status = Running(command.spawn()?).0.wait().await?;
        let code = status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .unwrap_or(-1);
        Ok((
            code,
            String::from_utf8_lossy(&std::fs::read(&output)?).into_owned(),
        ))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(pid) = self.0.id() {
            // The only failure is that the group has just ended.
            killpg(Pid::from_raw(pid.cast_signed()), Signal::SIGKILL).ok();
        }
    }
}
