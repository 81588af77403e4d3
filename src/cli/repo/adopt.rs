//! Takes a repository over from another instance.
//!
//! Its database and logs are copied, and the other instance then stops naming it. Worktrees, and the clone that they
//! borrow from, stay where they are, since git and the agents' own files know them by their paths.

use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::edit;
use crate::actors::service::take_lease;
use crate::cli::config_file;
use crate::cli::{Failure, output};
use crate::config::{Config, Storage};
use crate::home::{self, Home};
use crate::provider;
use crate::store::{Catalog, Database, Label};

pub fn adopt(config: &Config, name: &str, from: &str) -> Result<()> {
    let other = load(from)?;
    let refuse = |why: String| Err(Failure::usage(why).into());
    if other.file == config.file || other.github.api_url != config.github.api_url {
        return refuse("--from must name another instance on the same GitHub".into());
    }
    if name.ends_with("/*") || !other.names(name) {
        return refuse(format!(
            "the configuration of `{from}` does not name {name} by itself"
        ));
    }
    let rest_of_other = (other.patterns().len() > 1)
        .then(|| edit::without(&other, name))
        .transpose()?;
    if let Some(text) = &rest_of_other
        && Config::parse(text, &other.folder)?.serves(name)
    {
        return refuse(format!(
            "`{from}` would go on serving {name} through its `owner/*`; remove that first"
        ));
    }
    // The leases keep the other instance from starting meanwhile, and fail if it is running.
    let _instance = take_lease(Arc::new(other.for_instance_database()))
        .with_context(|| format!("cannot take {name} from `{from}`"))?;
    let catalog = Catalog::read(&other)?;
    if let (Some(id), Some(storage)) = (catalog.id_of(name), catalog.storage_of(&other, name)) {
        let source = Arc::new(other.for_repository(name, storage));
        let (mut database, _lease) = take_lease(source.clone())?;
        copy(
            config,
            Label {
                id,
                name: name.to_owned(),
            },
            &source,
            &database,
        )?;
        delete_histories(&source, &mut database)?;
        output::note(format_args!(
            "The worktrees that it has now, and their clone, stay under {}. Keep them until their items are closed.",
            other.folder.display()
        ));
    }
    match rest_of_other {
        Some(text) => config_file::save(&other, &text),
        None => retire(
            other
                .named_file
                .as_deref()
                .context("the configuration has no file")?,
        ),
    }
}

fn load(from: &str) -> Result<Config> {
    let file = if Path::new(from).is_file() {
        from.into()
    } else {
        Home::from_env()?.instance(from).map_err(Failure::usage)?.file
    };
    Ok(Config::load(file).map_err(Failure::from)?)
}

/// The label comes last, so a copy that was cut short is made again.
fn copy(config: &Config, label: Label, source: &Config, database: &Database) -> Result<()> {
    let target = config.for_repository(&label.name, Storage::for_new(&label.name, label.id));
    let is_another_copy = |storage: &Storage| *storage != target.storage || has_other_key(&target, source);
    if let Some(storage) = Catalog::read(config)?
        .storage_with_id(label.id)
        .filter(|storage| is_another_copy(storage))
    {
        let folder = config.for_repository(&label.name, storage.clone()).database_dir();
        return Err(
            Failure::usage(format!("this instance has served {} before", label.name))
                .next(format!(
                    "leave --from out to go on from there, or move {} aside",
                    folder.display()
                ))
                .into(),
        );
    }
    home::prepare(&target)?;
    let key =
        fs::read_to_string(source.fingerprint_key_file()).context("cannot read the other instance's key")?;
    home::write_private(&target.fingerprint_key_file(), &key)?;
    database.copy_to(&target.database_file())?;
    copy_turn_logs(source, &target).context("cannot copy the turns' logs")?;
    Ok(label.write(&target)?)
}

fn copy_turn_logs(source: &Config, target: &Config) -> io::Result<()> {
    // Until a turn has run, there is no folder.
    if !source.turn_logs_dir().try_exists()? {
        return Ok(());
    }
    fs::create_dir_all(target.turn_logs_dir())?;
    for log in fs::read_dir(source.turn_logs_dir())? {
        let log = log?;
        fs::copy(log.path(), target.turn_logs_dir().join(log.file_name()))?;
    }
    Ok(())
}

/// Each database has a key of its own, so the same key means an earlier try of this very adoption.
fn has_other_key(target: &Config, source: &Config) -> bool {
    fs::read(target.fingerprint_key_file()).ok() != fs::read(source.fingerprint_key_file()).ok()
}

/// No later retraction would reach what the sessions have left in the other instance's folders.
fn delete_histories(source: &Config, database: &mut Database) -> Result<()> {
    for (session, history) in database.histories()? {
        provider::delete_kept_history(&source.providers_dir(), &history)
            .context("cannot delete a session's history")?;
        home::remove_all(&source.attachments_dir().join(session.to_string()))
            .context("cannot delete attachments")?;
    }
    home::remove_all(&source.turn_logs_dir()).context("cannot delete the turns' logs")
}

/// An instance with nothing left to serve must not start again.
fn retire(file: &Path) -> Result<()> {
    let retired = file.with_extension("toml.adopted");
    fs::rename(file, &retired).with_context(|| format!("cannot rename {}", file.display()))?;
    output::note(format_args!(
        "The other instance is retired. Its settings were not copied, and are in {}.",
        retired.display()
    ));
    Ok(())
}
