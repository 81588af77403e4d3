//! Edits the configuration file. The operator's comments, layout and line ends stay.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use toml_edit::DocumentMut;

use super::Failure;
use crate::config::Config;
use crate::home;

pub fn save(config: &Config, text: &str) -> Result<()> {
    home::write_private(file(config)?, text)
}

/// With any link followed, so that a file that is a link stays one.
fn file(config: &Config) -> Result<&Path> {
    config.file.as_deref().context("the configuration has no file")
}

/// The file's text after the change, if that is still a valid configuration.
pub fn edited(config: &Config, change: impl FnOnce(&mut DocumentMut)) -> Result<String> {
    let file = file(config)?;
    let before = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let changed = |error: toml_edit::TomlError| {
        Failure::usage(format!("{} has changed: {}", file.display(), error.message()))
    };
    let mut document: DocumentMut = before.parse().map_err(changed)?;
    change(&mut document);
    let mut text = document.to_string();
    if before.contains("\r\n") {
        text = text.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Config::parse(&text, &config.folder)
        .map_err(|error| Failure::usage(format!("nothing was changed, because then: {error}")))?;
    Ok(text)
}
