//! Creates an instance's folders and secrets so that only their owner can reach them.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use secrecy::{ExposeSecret, SecretString};
use tempfile::NamedTempFile;

use crate::config::Config;
use crate::forgetting::Fingerprinter;
use crate::model::ids::random_hex;

const PRIVATE: u32 = 0o700;

/// Creates whatever the instance lacks. It is safe to repeat, also from two processes at once.
pub fn prepare(config: &Config) -> Result<()> {
    for folder in [
        &config.runtime.root,
        &config.worktrees_dir(),
        &config.providers_dir(),
        &config.bin_dir(),
    ] {
        create_folder(folder)?;
    }
    for folder in config.private_folders() {
        create_folder(&folder)?;
        make_private(&folder)?;
    }
    create_folder(&config.database_dir())?;
    prepare_socket_dir(config)?;
    create_key(&config.operator_key_file())?;
    create_key(&config.fingerprint_key_file())
}

fn create_key(file: &Path) -> Result<()> {
    if file.exists() {
        return Ok(());
    }
    match stage(file, &(random_hex() + "\n")).and_then(|staged| Ok(staged.persist_noclobber(file)?)) {
        Ok(_) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error).with_context(|| format!("cannot write {}", file.display())),
    }
}

pub fn prepare_socket_dir(config: &Config) -> Result<()> {
    let folder = config.socket_dir();
    create_folder(&folder)?;
    ensure_ours(&folder)?;
    make_private(&folder)
}

/// The key that marks a request to the socket as the operator's.
pub fn operator_key(config: &Config) -> Result<SecretString> {
    // The key is about to be sent to whoever listens in this folder.
    if config.socket_dir().exists() {
        ensure_ours(&config.socket_dir())?;
    }
    read_key(&config.operator_key_file(), "the operator's key")
}

/// What makes the database's fingerprints of text useless to whoever has only the database.
pub fn fingerprinter(config: &Config) -> Result<Fingerprinter> {
    let key = read_key(&config.fingerprint_key_file(), "the fingerprints' key")?;
    Ok(Fingerprinter::new(key.expose_secret()))
}

fn read_key(file: &Path, name: &str) -> Result<SecretString> {
    let text = fs::read_to_string(file).with_context(|| {
        format!(
            "cannot read {name} {}, which `braid serve` creates",
            file.display()
        )
    })?;
    let key = text.trim_start_matches('\u{feff}').trim();
    ensure!(
        !key.is_empty(),
        "{} is empty; delete it, and `braid serve` will make a new key",
        file.display()
    );
    Ok(key.into())
}

/// Replaces `file` in one step with one that only its owner can read.
pub fn write_private(file: &Path, text: &str) -> Result<()> {
    file.parent().map(create_folder).transpose()?;
    stage(file, text)
        .and_then(|staged| Ok(staged.persist(file).map(drop)?))
        // The new name survives a power cut only once its folder is synced, and GitHub gives an App's key once.
        .and_then(|()| fs::File::open(std::path::absolute(file)?.parent().unwrap_or(file))?.sync_all())
        .with_context(|| format!("cannot write {}", file.display()))
}

pub fn create_folder(folder: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(PRIVATE).create(folder);
    created.with_context(|| format!("cannot create the folder {}", folder.display()))
}

fn make_private(folder: &Path) -> Result<()> {
    let failure = || format!("cannot make {} private", folder.display());
    let others_have_access = fs::metadata(folder).with_context(failure)?.mode() & 0o077 != 0;
    if others_have_access {
        fs::set_permissions(folder, Permissions::from_mode(PRIVATE)).with_context(failure)?;
    }
    Ok(())
}

/// The socket's folder may be under /tmp, where another user could have made it first.
fn ensure_ours(folder: &Path) -> Result<()> {
    let found = fs::symlink_metadata(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    ensure!(
        found.is_dir() && found.uid() == nix::unistd::geteuid().as_raw(),
        "{} is a link or belongs to another user; run Braid as its owner, remove it, or change `runtime.root`",
        folder.display()
    );
    Ok(())
}

fn stage(file: &Path, text: &str) -> io::Result<NamedTempFile> {
    let mut staged = NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    staged.write_all(text.as_bytes())?;
    staged.as_file().sync_all()?;
    Ok(staged)
}
