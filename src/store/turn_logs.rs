//! Each turn's log: a file of JSON lines beside the database.
//!
//! The Store writes and deletes these files itself, so no line can follow the retraction that deletes its log. A file
//! that cannot be written or deleted must not hold up a turn or a fence, and is only warned of.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use rusqlite::params;

use super::{Error, Nudge, Result, Tx};
use crate::model::ids::{GroupId, TurnId};
use crate::status::{LogKind, LogLine};

/// A longer log loses its first half.
const MAX_BYTES: u64 = 1 << 20;

impl Tx<'_> {
    /// Returns whether the line may be shown.
    pub fn log(&self, line: &LogLine) -> Result<bool> {
        if line.kind == LogKind::Command {
            self.run(
                "UPDATE turns SET commands = commands + 1 WHERE id = ?",
                [line.turn],
            )?;
        }
        if !self.keeps_log(line.turn)? {
            return Ok(line.kind == LogKind::Turn);
        }
        if let Err(error) = append(&self.log_file(line.turn), line) {
            tracing::warn!(item = %line.item, "cannot keep a line of a turn's log: {error}");
        }
        Ok(true)
    }

    /// Oldest first. A line that a crash has cut short is left out.
    pub fn turn_log(&self, turn: TurnId) -> Result<Vec<LogLine>> {
        if !self.keeps_log(turn)? {
            return Ok(Vec::new());
        }
        let file = self.log_file(turn);
        let bytes = match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.map_err(Error::file(&file))?,
        };
        Ok(bytes
            .split(|byte| *byte == b'\n')
            .flat_map(serde_json::from_slice)
            .collect())
    }

    /// Deletes the logs of the group's turns from `first` on. A turn that is still running keeps no more lines.
    pub(super) fn drop_turn_logs(&self, group: GroupId, first: TurnId) -> Result<()> {
        let sql = "UPDATE turns SET log_dropped = 1 WHERE group_id = ? AND id >= ? AND NOT log_dropped RETURNING id";
        for turn in self.values(sql, params![group, first])? {
            self.remove_turn_log(turn);
        }
        self.nudge(Nudge::LogsDropped(group.item));
        Ok(())
    }

    /// Deletes the logs whose turns have gone, and any that could not be deleted before.
    pub(super) fn prune_turn_logs(&self) -> Result<()> {
        let turns = turns_with_logs(&self.config.turn_logs_dir()).unwrap_or_else(|error| {
            tracing::warn!("cannot look for old turns' logs, and will try again within the hour: {error}");
            Vec::new()
        });
        for turn in turns {
            if !self.keeps_log(turn)? {
                self.remove_turn_log(turn);
            }
        }
        Ok(())
    }

    pub(super) fn remove_turn_log(&self, turn: TurnId) {
        if let Err(error) = fs::remove_file(self.log_file(turn))
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!(%turn, "cannot delete a turn's log, and will try again within the hour: {error}");
        }
    }

    fn keeps_log(&self, turn: TurnId) -> Result<bool> {
        self.any("SELECT 1 FROM turns WHERE id = ? AND NOT log_dropped", [turn])
    }

    fn log_file(&self, turn: TurnId) -> PathBuf {
        self.config.turn_logs_dir().join(format!("{turn}.jsonl"))
    }
}

fn turns_with_logs(folder: &Path) -> io::Result<Vec<TurnId>> {
    let mut turns = Vec::new();
    // Until a turn has run, there is no folder.
    if !folder.try_exists()? {
        return Ok(turns);
    }
    for entry in fs::read_dir(folder)? {
        let file = entry?.path();
        let number = file.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
        turns.extend(number.map(TurnId));
    }
    Ok(turns)
}

fn append(path: &Path, line: &LogLine) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut file = File::options().create(true).append(true).open(path)?;
    file.write_all((serde_json::to_string(line)? + "\n").as_bytes())?;
    if file.metadata()?.len() <= MAX_BYTES {
        return Ok(());
    }
    let bytes = fs::read(path)?;
    let mut later_half = bytes[bytes.len() / 2..].splitn(2, |byte| *byte == b'\n');
    fs::write(path, later_half.nth(1).unwrap_or_default())
}
