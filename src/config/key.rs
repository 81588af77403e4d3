//! A key of the configuration, and the checks that many keys share.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use super::Seconds;

pub struct Problem {
    pub key: Key,
    pub message: String,
}

/// The way to a value, such as `profiles[1].id`.
#[derive(Clone)]
pub struct Key(pub Vec<Step>);

#[derive(Clone)]
pub enum Step {
    Name(String),
    Index(usize),
}

pub type Checked = Result<(), Problem>;

pub fn is_word(text: &str, punctuation: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

pub fn key(dotted: &str) -> Key {
    Key(dotted
        .split('.')
        .map(|name| Step::Name(name.to_owned()))
        .collect())
}

impl Key {
    pub fn name(&self, name: &str) -> Self {
        Self([&self.0[..], &[Step::Name(name.to_owned())]].concat())
    }

    pub fn index(&self, index: usize) -> Self {
        Self([&self.0[..], &[Step::Index(index)]].concat())
    }

    pub fn require(&self, condition: bool, message: impl fmt::Display) -> Checked {
        if condition {
            Ok(())
        } else {
            Err(Problem {
                key: self.clone(),
                message: message.to_string(),
            })
        }
    }

    pub fn passes(&self, rule: Result<(), &str>) -> Checked {
        rule.or_else(|message| self.require(false, message))
    }

    pub fn positive(&self, count: u32) -> Checked {
        self.require(count > 0, "expected 1 or more")
    }

    /// Deadlines are kept in milliseconds, so anything shorter would act as zero.
    pub fn duration(&self, seconds: Seconds) -> Checked {
        self.require(
            seconds.0 >= Duration::from_millis(1),
            "expected at least 0.001 seconds",
        )
    }

    pub fn branch(&self, name: Option<&str>) -> Checked {
        let is_plain = |name| crate::model::branch::parse(name).is_ok_and(|parsed| parsed == name);
        self.require(
            name.is_none_or(is_plain),
            "expected a branch's name, such as \"develop\"",
        )
    }

    pub fn label(&self, name: &str) -> Checked {
        self.require(
            (1..=50).contains(&name.chars().count()) && name.trim() == name,
            "expected a label of 1 to 50 characters, with no space at either end",
        )
    }

    pub fn path(&self, path: &Path) -> Checked {
        let bytes = path.as_os_str().as_encoded_bytes();
        self.require(!bytes.is_empty() && !bytes.contains(&0), "expected a path")
    }

    pub fn command(&self, words: &[String]) -> Checked {
        self.require(
            words.first().is_some_and(|program| !program.trim().is_empty())
                && !words.iter().any(|word| word.contains('\0')),
            "expected a program and its arguments, such as [\"program\", \"--flag\"]",
        )
    }

    pub fn variable(&self, name: &str) -> Checked {
        self.require(
            !name.is_empty() && !name.contains(['=', '\0']),
            "expected a variable's name, without `=`",
        )
    }

    pub fn folder_name(&self, name: &str) -> Checked {
        self.require(
            is_word(name, "-_", 40) && !name.starts_with('-'),
            "this names a folder: use up to 40 letters, digits, `-` and `_`, not starting with `-`",
        )
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .enumerate()
            .try_for_each(|(position, step)| match step {
                Step::Name(name) if position == 0 => write!(f, "{name}"),
                Step::Name(name) => write!(f, ".{name}"),
                Step::Index(index) => write!(f, "[{index}]"),
            })
    }
}
