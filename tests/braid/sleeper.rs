//! A command that runs until it is killed, and holds a file lock for as long. Unlike a pid, that means the same
//! inside a sandbox and out.

use std::path::{Path, PathBuf};

use nix::fcntl::{Flock, FlockArg};

use crate::world::eventually;

pub struct Sleeper {
    pub command: String,
    lock: PathBuf,
}

impl Sleeper {
    pub fn new(folder: &Path, name: &str) -> Self {
        let lock = folder.join(format!("{name}.lock"));
        let script = r#"open F, ">", shift; flock F, 2; syswrite F, "held"; sleep 600"#;
        Self {
            command: format!("perl -e '{script}' '{}'", lock.display()),
            lock,
        }
    }

    pub async fn started(&self) {
        let holds_the_lock = async || std::fs::read(&self.lock).ok().filter(|text| text == b"held");
        eventually("the command to start", holds_the_lock).await;
    }

    pub async fn ended(&self) {
        eventually("the command to end", async || (!self.is_running()).then_some(())).await;
    }

    pub fn is_running(&self) -> bool {
        Flock::lock(
            std::fs::File::open(&self.lock).unwrap(),
            FlockArg::LockExclusiveNonblock,
        )
        .is_err()
    }
}
