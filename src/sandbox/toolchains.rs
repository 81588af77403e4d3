//! Finds what the programs on the `PATH` need in order to run, and no more.
//!
//! A folder on the `PATH` is often one part of an installation, as `~/.nvm/versions/node/v22/bin` is. But the folder
//! around it may as well be the home, a project, or hold a registry's token. So that one is shown only if it looks
//! like an installation.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use super::Variables;

/// Beside a `bin`, any of these shows that the programs there have more files.
const INSTALLATION_PARTS: [&str; 6] = ["lib", "lib64", "libexec", "shims", "tools/image", "pkg/tool"];
/// A version manager or an SDK may be a git clone. One of these tells it from somebody's project.
const CLONED_INSTALLATION_PARTS: [&str; 3] = ["shims", "libexec", "bin/cache"];
/// The system's own programs need nothing from elsewhere, and are too many to look through.
const SYSTEM_PROGRAMS: [&str; 4] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"];
/// As in the kernel.
const MOST_LINKS: usize = 40;

struct Search<'a> {
    variables: &'a Variables,
    /// Real paths of folders that hold all kinds of things, and are never shown whole.
    too_wide: Vec<PathBuf>,
    searched: BTreeSet<PathBuf>,
    found: BTreeSet<PathBuf>,
}

/// The paths to make readable, for the `PATH` in `variables` and for `programs`. Some may not exist.
pub fn find(variables: &Variables, programs: &[PathBuf], private: &[PathBuf]) -> BTreeSet<PathBuf> {
    let homes = [super::home(variables), std::env::home_dir()];
    let shared = homes
        .into_iter()
        .flatten()
        .chain([std::env::temp_dir(), "/tmp".into()]);
    let too_wide = shared.chain(private.iter().cloned());
    let mut search = Search {
        variables,
        too_wide: too_wide.filter_map(|path| path.canonicalize().ok()).collect(),
        searched: BTreeSet::new(),
        found: BTreeSet::new(),
    };
    let path = super::variable(variables, "PATH").unwrap_or_default();
    for folder in std::env::split_paths(&path).filter(|folder| folder.is_absolute()) {
        search.add_folder(&folder);
    }
    for program in programs {
        search.add_program(program);
    }
    search.found
}

impl Search<'_> {
    fn add_folder(&mut self, folder: &Path) {
        let is_system = SYSTEM_PROGRAMS.iter().any(|system| folder == Path::new(system));
        if is_system || self.is_too_wide(folder) || !self.searched.insert(folder.to_owned()) {
            return;
        }
        // Most `PATH`s name a folder or two that are not there.
        let Ok(entries) = fs::read_dir(folder) else { return };
        self.found.insert(folder.to_owned());
        self.found.extend(self.installation_around(folder));
        self.add_settings_of_managers(folder);
        for entry in entries.flatten() {
            let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
            if is_link && is_executable(&entry.path()) {
                self.add_program(&entry.path());
            }
        }
    }

    /// Follows the program's links one by one, since each must be there inside.
    fn add_program(&mut self, program: &Path) {
        let mut path = program.to_owned();
        for _ in 0..MOST_LINKS {
            self.found.insert(path.clone());
            let Some(folder) = path.parent() else { return };
            if let Some(installation) = self.installation_around(folder) {
                self.found.insert(installation);
                if folder.ends_with("bin") {
                    self.add_folder(folder);
                }
            }
            let (Ok(target), Ok(folder)) = (fs::read_link(&path), folder.canonicalize()) else {
                return;
            };
            path = without_dots(&folder.join(target));
        }
    }

    fn installation_around(&self, folder: &Path) -> Option<PathBuf> {
        let packages = folder.ancestors().filter(|path| path.ends_with("node_modules"));
        if let Some(outermost) = packages.last() {
            return Some(outermost.to_owned());
        }
        if !["bin", "sbin", "shims"].iter().any(|name| folder.ends_with(name)) {
            return None;
        }
        let prefix = folder.parent()?;
        if prefix.ends_with(".local") {
            // `pip install --user` puts its packages here. The rest is every application's data.
            return Some(prefix.join("lib"));
        }
        let has = |parts: &[&str]| parts.iter().any(|part| prefix.join(part).is_dir());
        let is_project = prefix.join(".git").exists() && !has(&CLONED_INSTALLATION_PARTS);
        if is_project || self.is_too_wide(prefix) {
            return None;
        }
        let is_installation = has(&INSTALLATION_PARTS) || has(&CLONED_INSTALLATION_PARTS);
        is_installation.then(|| prefix.to_owned())
    }

    /// Some version managers keep their versions, or the choice of one, away from their programs.
    fn add_settings_of_managers(&mut self, folder: &Path) {
        let Some(home) = super::home(self.variables) else {
            return;
        };
        if folder.join("rustup").exists() {
            let named = super::variable(self.variables, "RUSTUP_HOME");
            self.found.insert(named.unwrap_or_else(|| home.join(".rustup")));
        }
        if folder.ends_with("shims") {
            self.found.insert(home.join(".tool-versions"));
        }
    }

    fn is_too_wide(&self, folder: &Path) -> bool {
        let Ok(real) = folder.canonicalize() else {
            return true;
        };
        self.too_wide.iter().any(|wide| wide.starts_with(&real))
    }
}

fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    const PROGRAMS: &str = "bin/mine lib/diary .cargo/bin/rustup .rustup/settings.toml .cargo/credentials.toml \
        .nvm/versions/v22/bin/node .nvm/versions/v22/lib/npm .pyenv/.git/HEAD .pyenv/shims/python \
        .pyenv/versions/3/python project/.git/HEAD project/bin/run project/lib/source .local/lib/package \
        .local/share/keyrings/login .local/share/venv/lib/package .local/share/venv/bin/tool \
        pythons/3/bin/python pythons/3/lib/os npm/node_modules/a/cli npm/node_modules/b/index npm/.npmrc";

    #[test]
    fn installations_are_shown_and_what_lies_beside_them_is_not() {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap();
        for name in PROGRAMS.split_whitespace().chain([".ssh/key"]) {
            let file = home.join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(&file, "").unwrap();
            let mode = if name == ".ssh/key" { 0o600 } else { 0o700 };
            fs::set_permissions(file, fs::Permissions::from_mode(mode)).unwrap();
        }
        fs::create_dir(home.join(".local/bin")).unwrap();
        for (link, target) in [
            (".local/bin/tool", "../share/venv/bin/tool"),
            (".local/share/venv/bin/python", "../../../../pythons/3/bin/python"),
            ("bin/cli", "../npm/node_modules/a/cli"),
            ("bin/key", "../.ssh/key"),
        ] {
            symlink(target, home.join(link)).unwrap();
        }
        let folders = "bin .cargo/bin .nvm/versions/v22/bin .pyenv/shims project/bin .local/bin . missing";
        let path = std::env::join_paths(folders.split(' ').map(|folder| home.join(folder))).unwrap();
        let variables = Variables::from([("HOME".into(), home.clone().into()), ("PATH".into(), path)]);

        let found = find(&variables, &[], &[]);
        let is_shown = |name: &&str| found.iter().any(|path| home.join(name).starts_with(path));
        let files = PROGRAMS.split_whitespace().chain([".ssh/key"]);
        let absent: Vec<_> = files.filter(|name| !is_shown(name)).collect();
        assert_eq!(
            absent.join(" "),
            "lib/diary .cargo/credentials.toml project/.git/HEAD project/lib/source .local/share/keyrings/login \
             npm/.npmrc .ssh/key"
        );
    }
}
