//! Child processes that cannot outlive their owner, or Braid.

mod tree;

use std::fs::{DirBuilder, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use ring::digest::{SHA256, digest};
use tempfile::TempDir;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio_util::task::AbortOnDropHandle;
pub(super) use tree::{MARK_VARIABLE, Tree};

use crate::home;

const TEMPORARY_PREFIX: &str = "braid-";

const WATCHDOG_RESTART: Duration = Duration::from_secs(1);

/// Starts processes for one run of one instance. When its last clone goes, or Braid dies, they all end.
#[derive(Clone)]
pub struct Host(Arc<Inner>);

struct Inner {
    /// Braid's binary.
    exe: PathBuf,
    dir: PathBuf,
    /// Everything that this run of Braid starts.
    run: Tree,
    _watchdog: AbortOnDropHandle<()>,
}

/// A child process. Dropping it ends the child and everything that the child started.
pub struct Supervised {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    child: Child,
    tree: Tree,
    ended: bool,
    _host: Host,
}

impl Host {
    /// Ends whatever an earlier host on `dir` left running, **or still runs**, and starts the watchdog. So only
    /// the holder of an instance's lease may pass that instance's folder.
    pub async fn start(exe: PathBuf, dir: PathBuf) -> io::Result<Self> {
        create_private_folder(&dir)?;
        let dir = dir.canonicalize()?;
        for folder in ["processes", "sessions"] {
            create_private_folder(&dir.join(folder))?;
        }
        let instance = Tree::new(dir.join("processes"), short_digest(dir.as_os_str().as_bytes()));
        instance.end().await;
        super::strict::remove_unused_folders(&dir);

        let run = instance.branch();
        let mut command = Command::new(&exe);
        command.arg("watchdog").arg(run.records()).arg(run.mark());
        command.env_clear().envs(super::scrubbed_env());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // Its own group keeps it clear of the Ctrl-C, or the kill, that is meant for Braid's.
        command.process_group(0);
        let child = command.spawn().map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot start `{} watchdog`: {error}", exe.display()),
            )
        })?;
        let watchdog = AbortOnDropHandle::new(tokio::spawn(keep_watchdog_running(command, child)));
        Ok(Self(Arc::new(Inner {
            exe,
            dir,
            run,
            _watchdog: watchdog,
        })))
    }

    /// Starts `command` in a process group of its own. Its environment and pipes are the caller's choice.
    pub fn spawn(&self, mut command: Command) -> io::Result<Supervised> {
        let tree = self.0.run.branch();
        let mut child = command
            .env(MARK_VARIABLE, tree.variable_value())
            .process_group(0)
            .spawn()?;
        let supervised = Supervised {
            stdin: child.stdin.take(),
            stdout: child.stdout.take(),
            stderr: child.stderr.take(),
            child,
            tree,
            ended: false,
            _host: self.clone(),
        };
        if let Some(pid) = supervised.id() {
            supervised.tree.record_root(pid)?;
        }
        Ok(supervised)
    }

    /// The environment variable that has the watchdog end a process which was started by other means.
    pub fn mark(&self) -> (&'static str, String) {
        (MARK_VARIABLE, self.0.run.variable_value())
    }

    /// A private folder for temporary files, which the watchdog removes if Braid cannot.
    ///
    /// A worker on Braid's own machine may be killed along with its watchdog, so it names Braid's run too.
    pub fn temporary_folder(&self) -> io::Result<TempDir> {
        let mut prefix = TEMPORARY_PREFIX.to_owned();
        prefix.extend(tree::enclosing_run().map(|mark| temporary_tag(&mark)));
        prefix += &temporary_tag(self.0.run.mark());
        tempfile::Builder::new()
            .prefix(&prefix)
            .permissions(Permissions::from_mode(0o700))
            .tempdir()
    }

    /// Kills all that it has started, and returns once that is gone.
    pub async fn end_all(&self) {
        self.0.run.end().await;
    }

    pub fn exe(&self) -> &Path {
        &self.0.exe
    }

    /// A folder that holds no repository, and so no agent configuration.
    pub(super) fn dir(&self) -> &Path {
        &self.0.dir
    }
}

impl Supervised {
    /// `None` once the child has been waited for.
    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// Waits for the child to exit, then ends what it left running, which also closes its pipes. Cancel-safe.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let leader = self.id();
        let status = self.child.wait().await;
        if let Some(leader) = leader {
            // With its leader gone, this is the last moment at which the group is known to be ours. It is
            // usually empty, which is the only failure.
            killpg(Pid::from_raw(leader.cast_signed()), Signal::SIGKILL).ok();
        }
        self.end_tree().await;
        status
    }

    /// Kills the child and everything that it started, and returns once they are gone.
    pub async fn kill(&mut self) -> io::Result<ExitStatus> {
        self.end_tree().await;
        self.child.kill().await?;
        self.child.wait().await
    }

    pub(super) fn tree(&self) -> &Tree {
        &self.tree
    }

    async fn end_tree(&mut self) {
        if !self.ended {
            self.tree.end().await;
            self.ended = true;
        }
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        if !self.ended {
            // A plain thread, because this also runs while the runtime shuts down.
            let tree = self.tree.clone();
            std::thread::spawn(move || tree.end_blocking());
        }
    }
}

/// The body of `braid watchdog RECORDS MARK`. Braid holds the other end of its input and never writes, so the
/// read returns exactly when Braid is gone, however it went.
pub fn watchdog(records: PathBuf, mark: String) -> io::Result<()> {
    let mut outcome = io::copy(&mut io::stdin(), &mut io::sink()).map(drop);
    let tag = temporary_tag(&mark);
    Tree::new(records, mark).end_blocking();
    for entry in std::fs::read_dir(std::env::temp_dir())? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(TEMPORARY_PREFIX) && name.contains(&tag) {
            outcome = outcome.and(home::remove_all(&entry.path()));
        }
    }
    outcome
}

fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Says whose a temporary folder is. It is short, because commands make sockets there, and macOS allows their paths
/// 103 bytes.
fn temporary_tag(mark: &str) -> String {
    format!("{:.8}-", short_digest(mark.as_bytes()))
}

fn short_digest(bytes: &[u8]) -> String {
    hex::encode(&digest(&SHA256, bytes).as_ref()[..8])
}

async fn keep_watchdog_running(mut command: Command, first: Child) {
    let mut started = Ok(first);
    loop {
        let outcome = match started {
            Ok(mut child) => {
                // The watchdog acts when its input closes, and `wait` closes an input that it finds in the child.
                let _input = child.stdin.take();
                child.wait().await
            }
            Err(error) => Err(error),
        };
        tracing::warn!(?outcome, "the watchdog ended; starting another");
        tokio::time::sleep(WATCHDOG_RESTART).await;
        started = command.spawn();
    }
}
