//! A sandbox for one command that is no agent program, such as the set-up hook.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::process::Command;
use tokio::sync::broadcast;

use super::{Bubblewrap, Connected, Rules, Sandbox, Variables};
use crate::agent_session::Confinement;
use crate::config::{AllowedHost, Network};

pub struct Enclosure<'a> {
    pub rules: &'a Rules,
    pub paths: &'a Confinement,
    pub network: Network,
    /// Braid's binary.
    pub exe: &'a Path,
    /// Empty, with a short path.
    pub folder: TempDir,
}

/// It must be kept until the command has ended.
pub struct Enclosed {
    refusals: broadcast::Receiver<AllowedHost>,
    _network: Connected,
    _sandbox: Sandbox,
}

impl Enclosed {
    /// The hosts that the command was refused most recently, each once.
    pub fn refused_hosts(mut self) -> BTreeSet<String> {
        let mut hosts = BTreeSet::new();
        while !self.refusals.is_empty() {
            hosts.extend(self.refusals.try_recv().ok().map(String::from));
        }
        hosts
    }
}

impl Enclosure<'_> {
    /// Returns the command that runs `inner` inside. All of `inner`'s variables must be set on it.
    pub async fn wrap(self, inner: &Command) -> Result<(Command, Enclosed)> {
        let bubblewrap = Bubblewrap::find().await?;
        let plain = inner.as_std();
        let variables = plain
            .get_envs()
            .filter_map(|(name, value)| Some((name.into(), value?.into())));
        let environment: Variables = variables.collect();
        let mut contents = self.rules.contents(self.paths);
        let words = [plain.get_program()].into_iter().chain(plain.get_args());
        contents.command = words.map(PathBuf::from).collect();

        let sandbox = Sandbox::new(bubblewrap, self.exe, self.folder, &environment, contents)
            .context("cannot prepare the strict sandbox")?;
        let network = sandbox
            .connect(self.rules.policy(self.network), &environment)
            .context("cannot start the sandbox's proxy")?;
        let command = sandbox.wrap(inner);
        Ok((
            command,
            Enclosed {
                refusals: network.refusals(),
                _network: network,
                _sandbox: sandbox,
            },
        ))
    }
}
