//! Finding and ending everything that a child process started.
//!
//! A process group is not enough: agents give each command a group of its own, and parent links break when the
//! agent is killed. So every child carries a mark in its environment, which its descendants inherit. Marks nest
//! (instance, run, child, session), and a tree is every process whose mark starts with the tree's. A reused pid
//! cannot carry a mark, so no stranger is ever hit.
//!
//! A worker on Braid's own machine is one of Braid's children, and marks children of its own. They keep Braid's mark
//! beside the worker's, so that Braid still finds them when it kills the worker before that can clean up.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid, getpgrp};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

pub const MARK_VARIABLE: &str = "BRAID_PROCESS_MARK";
/// A killed process lingers only while the kernel cannot interrupt it, as on a dead network disk.
const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Tree {
    /// Holds one empty file for each child, named `MARK_PID_STARTED`. It identifies a child whose environment
    /// cannot be read, because it hides or overwrites it.
    records: PathBuf,
    mark: String,
}

struct Process {
    pid: i32,
    parent: Option<i32>,
    group: Option<i32>,
    /// It carries the mark, or is a recorded child.
    known: bool,
}

impl Tree {
    pub fn new(records: PathBuf, mark: String) -> Self {
        Self { records, mark }
    }

    /// A new tree within this one.
    pub fn branch(&self) -> Self {
        Self::new(
            self.records.clone(),
            format!("{}.{:016x}", self.mark, fastrand::u64(..)),
        )
    }

    pub fn mark(&self) -> &str {
        &self.mark
    }

    /// The value of [`MARK_VARIABLE`] for a new member: this tree's mark, then any that this process inherited.
    pub fn variable_value(&self) -> String {
        match std::env::var(MARK_VARIABLE) {
            Ok(inherited) => format!("{} {inherited}", self.mark),
            Err(_) => self.mark.clone(),
        }
    }

    pub fn records(&self) -> &Path {
        &self.records
    }

    pub fn record_root(&self, pid: u32) -> io::Result<()> {
        let pid = sysinfo::Pid::from_u32(pid);
        let system = list_processes(ProcessesToUpdate::Some(&[pid]), UpdateKind::Never)?;
        let Some(process) = system.process(pid) else {
            return Ok(());
        };
        let name = format!("{}_{pid}_{}", self.mark, process.start_time());
        std::fs::write(self.records.join(name), "")
    }

    /// Returns once no process of the tree runs.
    pub async fn end(&self) {
        let tree = self.clone();
        if let Err(error) = tokio::task::spawn_blocking(move || tree.end_blocking()).await {
            tracing::warn!(%error, "could not finish ending processes");
        }
    }

    pub fn end_blocking(&self) {
        let records = self.own_records();
        let deadline = Instant::now() + DEADLINE;
        // A process may fork between the listing and the kill, so this goes on until a listing finds nothing.
        loop {
            let members = match self.processes(&records) {
                Ok(processes) => members(&processes),
                Err(error) => return tracing::error!(%error, "cannot list processes"),
            };
            if members.is_empty() {
                break;
            }
            let killed = members.iter().filter(|&&pid| kill_process(pid)).count();
            if killed == 0 || Instant::now() > deadline {
                tracing::warn!(?members, "some processes could not be ended");
                return;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        for record in records {
            // An enclosing tree may have removed it, and a stale record matches no process.
            std::fs::remove_file(self.records.join(record)).ok();
        }
    }

    /// Marks still find the processes when the folder has been deleted.
    fn own_records(&self) -> Vec<String> {
        let Ok(entries) = std::fs::read_dir(&self.records) else {
            return Vec::new();
        };
        let names = entries
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(|name| name.starts_with(&self.mark)).collect()
    }

    fn processes(&self, records: &[String]) -> io::Result<Vec<Process>> {
        let system = list_processes(ProcessesToUpdate::All, UpdateKind::Always)?;
        let own_group = getpgrp();
        let mut processes = Vec::new();
        for process in system.processes().values() {
            let pid = process.pid().as_u32().cast_signed();
            let group = getpgid(Some(Pid::from_raw(pid))).ok();
            if process.status() == ProcessStatus::Zombie || group == Some(own_group) {
                continue;
            }
            let has_mark = marks_in(process.environ()).any(|mark| mark.starts_with(&self.mark));
            let identity = format!("_{pid}_{}", process.start_time());
            let is_recorded = records.iter().any(|record| record.ends_with(&identity));
            processes.push(Process {
                pid,
                parent: process.parent().map(|parent| parent.as_u32().cast_signed()),
                group: group.map(Pid::as_raw),
                known: has_mark || is_recorded,
            });
        }
        Ok(processes)
    }
}

/// The mark of the run of Braid that started this process, if one did.
pub fn enclosing_run() -> Option<String> {
    let inherited = std::env::var(MARK_VARIABLE).ok()?;
    let mut parts = inherited.split(['.', ' ']);
    let (instance, run) = (parts.next()?, parts.next()?);
    Some(format!("{instance}.{run}"))
}

fn marks_in(environment: &[OsString]) -> impl Iterator<Item = &str> {
    environment
        .iter()
        .filter_map(|variable| variable.to_str()?.strip_prefix(MARK_VARIABLE)?.strip_prefix('='))
        .flat_map(str::split_whitespace)
}

/// The known processes, and with them those that cleared their environment: their descendants, and the groups
/// that any of these lead.
fn members(processes: &[Process]) -> HashSet<i32> {
    let mut members = HashSet::new();
    loop {
        let before = members.len();
        for process in processes {
            let is_member = |pid: Option<i32>| pid.is_some_and(|pid| members.contains(&pid));
            if process.known || is_member(process.parent) || is_member(process.group) {
                members.insert(process.pid);
            }
        }
        if members.len() == before {
            return members;
        }
    }
}

/// Returns whether the process is now dead or dying.
fn kill_process(pid: i32) -> bool {
    matches!(
        kill(Pid::from_raw(pid), Signal::SIGKILL),
        Ok(()) | Err(Errno::ESRCH)
    )
}

fn list_processes(which: ProcessesToUpdate<'_>, environment: UpdateKind) -> io::Result<System> {
    let mut system = System::new().map_err(io::Error::other)?;
    let details = ProcessRefreshKind::nothing()
        .without_tasks()
        .with_environ(environment);
    system.refresh_processes_specifics(which, true, details);
    Ok(system)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_takes_in_descendants_and_led_groups_but_no_stranger() {
        let process = |pid, parent, group, known| Process {
            pid,
            parent: Some(parent),
            group: Some(group),
            known,
        };
        let processes = [
            process(13, 12, 13, false),
            process(12, 11, 11, false),
            process(11, 10, 11, true),
            process(14, 1, 13, false),
            process(10, 1, 10, false),
            process(15, 10, 10, true),
            process(16, 10, 10, false),
        ];
        assert_eq!(members(&processes), HashSet::from([11, 12, 13, 14, 15]));
    }
}
