//! The lines of a turn's log. Their JSON is also how they are kept on disk.

use serde::{Deserialize, Serialize};

use crate::model::ids::{ItemNumber, TurnId};
use crate::model::time::Time;

const MESSAGE_BYTES: usize = 8000;
const OTHER_BYTES: usize = 2000;
const GITHUB_TOKEN_PREFIXES: [&str; 6] = ["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"];
const SHORTEST_TOKEN: usize = 24;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogLine {
    pub at: Time,
    pub repository: String,
    pub item: ItemNumber,
    #[serde(default)]
    pub turn: TurnId,
    /// Its place in the turn, from 1.
    #[serde(default)]
    pub number: u32,
    pub kind: LogKind,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The command that a result belongs to, if that is not the line before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum LogKind {
    /// Braid's own word on the turn, such as that it started.
    Turn,
    Command,
    /// A command's output.
    Result,
    Message,
}

impl LogKind {
    /// A long result keeps its end, where errors are. Anything else keeps its beginning.
    pub fn shorten(self, text: &str) -> String {
        let text = text.trim_end();
        let limit = if self == Self::Message {
            MESSAGE_BYTES
        } else {
            OTHER_BYTES
        };
        match self {
            _ if text.len() <= limit => text.to_owned(),
            Self::Result => format!("…{}", &text[text.ceil_char_boundary(text.len() - limit)..]),
            _ => format!("{}…", &text[..text.floor_char_boundary(limit)]),
        }
    }
}

impl LogLine {
    /// How a result's command ended, as in `exit 0`.
    pub fn ending(&self) -> String {
        let ending = self
            .exit_code
            .map_or("done".to_owned(), |code| format!("exit {code}"));
        match &self.command {
            Some(command) => format!("{ending}: {command}"),
            None => ending,
        }
    }

    pub fn has_failed(&self) -> bool {
        self.exit_code.is_some_and(|code| code != 0)
    }
}

/// Whether the text has the session's own token, or a word in the form of one of GitHub's.
pub fn holds_token(text: &str, session_token: &str) -> bool {
    let is_githubs = |word: &str| {
        word.len() >= SHORTEST_TOKEN
            && GITHUB_TOKEN_PREFIXES
                .iter()
                .any(|prefix| word.starts_with(prefix))
    };
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    text.contains(session_token) || words.any(is_githubs)
}
