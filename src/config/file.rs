//! Between a [`Config`] and its text, with errors that point at a line and a key.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use toml::de::{DeTable, DeValue};

use super::key::{Key, Step};
use super::{Config, Provider, ProviderKind, SCHEMA_VERSION, validate};

const MAX_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", file.display())]
    Unreadable { file: PathBuf, cause: io::Error },
    #[error("{} is over 1 MiB, the limit for a configuration file", file.display())]
    TooLarge { file: PathBuf },
    /// `key` is a dotted path. It is empty if the fault is in the TOML itself.
    #[error("{}, line {line}: {key}{}{message}", file.display(), if key.is_empty() { "" } else { ": " })]
    Invalid {
        file: PathBuf,
        line: usize,
        key: String,
        message: String,
    },
}

impl Config {
    pub fn load(file: impl AsRef<Path>) -> Result<Self, Error> {
        let file = file.as_ref();
        let (text, folder) = read(file)?;
        Ok(Self {
            file: file.canonicalize().ok(),
            named_file: std::path::absolute(file).ok(),
            ..parse(&text, file, &folder)?
        })
    }

    /// Has only the file's `runtime.root`, and the default of every other key. That is enough to find a serving Braid,
    /// whatever mistakes the rest of the file has.
    pub fn load_root(file: &Path) -> Result<Self, Error> {
        let (text, folder) = read(file)?;
        let (table, _mistakes) = DeTable::parse_recoverable(&text);
        let runtime = table.get_ref().get("runtime");
        let root = runtime.and_then(|runtime| runtime.get_ref().get("root")?.get_ref().as_str());
        let mut config = Self::new("", "", Provider::new(ProviderKind::Codex, ["codex"]), &folder);
        if let Some(root) = root {
            config.runtime.root = root.into();
        }
        Ok(config.resolved(&folder))
    }

    /// Reads `text` as if it were `braid.toml` in `folder`.
    pub fn parse(text: &str, folder: impl AsRef<Path>) -> Result<Self, Error> {
        let file = folder.as_ref().join("braid.toml");
        if text.len() > MAX_BYTES {
            return Err(Error::TooLarge { file });
        }
        match std::path::absolute(folder) {
            Ok(folder) => parse(text, &file, &folder),
            Err(cause) => Err(Error::Unreadable { file, cause }),
        }
    }

    /// The file that gives this configuration. Paths within its folder are relative, so the folder can move.
    ///
    /// It fails only for a path that is not UTF-8.
    pub fn to_toml(&self) -> Result<String, toml::ser::Error> {
        toml::to_string(&self.clone().with_relative_paths())
    }
}

/// The file's text, and its folder.
fn read(file: &Path) -> Result<(String, PathBuf), Error> {
    let unreadable = |cause| Error::Unreadable {
        file: file.to_owned(),
        cause,
    };
    let mut bytes = Vec::new();
    let opened = File::open(file).map_err(unreadable)?;
    opened
        .take(MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(unreadable)?;
    if bytes.len() > MAX_BYTES {
        return Err(Error::TooLarge {
            file: file.to_owned(),
        });
    }
    let text = str::from_utf8(&bytes).map_err(|error| Error::Invalid {
        file: file.to_owned(),
        line: line_at(&bytes, error.valid_up_to()),
        key: String::new(),
        message: "the text is not UTF-8; save the file as UTF-8".into(),
    })?;
    // Every way of naming the folder must lead to the same socket.
    let folder = std::path::absolute(file)
        .and_then(|file| fs::canonicalize(file.parent().unwrap_or(&file)))
        .map_err(unreadable)?;
    Ok((text.to_owned(), folder))
}

fn parse(text: &str, file: &Path, folder: &Path) -> Result<Config, Error> {
    let invalid = |offset: usize, key: String, message: &str| Error::Invalid {
        file: file.to_owned(),
        line: line_at(text.as_bytes(), offset),
        key,
        message: lookalike(text, offset)
            .map_or_else(|| message.to_owned(), |cause| format!("{cause} ({message})")),
    };
    let offset = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);

    // Only the message is shown, never the line itself, which may hold a provider's secret.
    let table =
        DeTable::parse(text).map_err(|error| invalid(offset(&error), String::new(), error.message()))?;
    let document = DeValue::Table(table.get_ref().clone());

    // A newer file is named as such before its keys are found to be unknown.
    if let Some(value) = document.get("schema_version")
        && let Some(number) = value.get_ref().as_integer()
        && u64::from_str_radix(number.as_str(), number.radix()).is_ok_and(|n| n > SCHEMA_VERSION.into())
    {
        let message = format!("this Braid reads version {SCHEMA_VERSION}; upgrade Braid to use this file");
        return Err(invalid(value.span().start, "schema_version".into(), &message));
    }

    let config: Config =
        serde_path_to_error::deserialize(toml::Deserializer::from(table)).map_err(|error| {
            let key = if error.path().iter().len() == 0 {
                String::new()
            } else {
                error.path().to_string()
            };
            invalid(offset(error.inner()), key, &reworded(error.inner().message()))
        })?;
    let config = config.resolved(folder);
    validate::check(&config).map_err(|problem| {
        invalid(
            locate(&document, &problem.key),
            problem.key.to_string(),
            &problem.message,
        )
    })?;
    Ok(config)
}

/// Serde speaks of Rust's types, and the operator of TOML's.
fn reworded(message: &str) -> String {
    let whole = "expected a whole number";
    let words = [
        (" field `", " key `"),
        ("unknown variant", "unknown value"),
        ("expected f64", "expected a number"),
        ("expected u32", whole),
        ("expected u64", whole),
        ("expected usize", whole),
        ("expected a sequence", "expected a list"),
    ];
    words
        .into_iter()
        .fold(message.to_owned(), |message, (rust, toml)| {
            message.replace(rust, toml)
        })
}

/// Names a character in the line at `offset` that passes for TOML's own, as text pasted from a web page has them.
fn lookalike(text: &str, offset: usize) -> Option<String> {
    let line = text
        .trim_start_matches('\u{feff}')
        .lines()
        .nth(line_at(text.as_bytes(), offset) - 1)?;
    line.chars()
        .take_while(|c| *c != '#')
        .zip(1..)
        .find_map(|(c, column)| {
            let (what, remedy) = match c {
                '\u{a0}' | '\u{2007}' | '\u{202f}' => ("a no-break space", "delete it or type a plain space"),
                '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => ("an invisible character", "delete it"),
                '‘' | '’' | '“' | '”' | '„' => ("a curly quote", "type a straight one"),
                '\u{ff01}'..='\u{ff5e}' => ("a full-width character", "type the plain one"),
                '`' if column == 1 => ("a Markdown code fence", "delete the line"),
                _ if c.is_whitespace() && !c.is_ascii() => {
                    ("an unusual space", "delete it or type a plain space")
                }
                _ => return None,
            };
            Some(format!(
                "column {column} holds {what} (U+{:04X}): {remedy}",
                u32::from(c)
            ))
        })
}

/// Where `key` is written or, if it is left out, the nearest table that would hold it.
fn locate(document: &DeValue, key: &Key) -> usize {
    let (mut value, mut offset) = (document, 0);
    for step in &key.0 {
        let next = match step {
            Step::Name(name) => value.get(name.as_str()),
            Step::Index(index) => value.get(*index),
        };
        let Some(next) = next else { break };
        (value, offset) = (next.get_ref(), next.span().start);
    }
    offset
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|byte| **byte == b'\n').count()
}
