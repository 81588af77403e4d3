//! A temporary Braid on the scratch repository, the person who talks to it, and the record of what they have made.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::cli::Failure;
use crate::cli::setup::connect;
use crate::config::{self, Config, Seconds};
use crate::demo::agents::Agent;
use crate::demo::daemon::Daemon;
use crate::demo::model::ScriptedModel;
use crate::github::{Client, Identity};
use crate::model::ids::{ItemNumber, random_hex};
use crate::model::snapshot::{Item, Role, State};

/// Only a journey that has gone wrong waits this long for anything.
pub const PATIENCE: Duration = Duration::from_secs(90);
const BETWEEN_READS: Duration = Duration::from_millis(250);

pub struct Scratch {
    /// Its handle, and the start of its branches' names. No other Braid answers to it, and it answers to no other.
    pub name: String,
    pub daemon: Daemon,
    pub model: ScriptedModel,
    /// With Braid's credential.
    pub braid: Client,
    pub braids_identity: Identity,
    pub person: Client,
    pub persons_identity: Identity,
    /// The user's own settings, which the findings are held against.
    pub configured: Config,
    /// Only these are cleaned up.
    pub made: Vec<ItemNumber>,
    _folder: TempDir,
}

impl Scratch {
    /// It writes nothing to GitHub.
    pub async fn prepare(configured: &Config, repository: &str) -> Result<Self> {
        let exe = std::env::current_exe().context("cannot find the braid binary")?;
        let folder = TempDir::with_prefix("braid-doctor-").context("cannot make a temporary folder")?;
        let root = folder.path().canonicalize()?;
        let model = ScriptedModel::start().await?;
        let name = format!("braid-doctor-{:.8}", random_hex());

        let provider = Agent::Scripted.scripted_provider(&exe, model.url(), &root.join("agent"))?;
        let mut config = Config::new(repository, "scripted", provider, &root.join("braid"));
        config.github = config::GitHub {
            repository: repository.to_owned(),
            handle: name.clone(),
            label: name.clone(),
            assignee: None,
            base: Some(format!("{name}/base")),
            poll_seconds: Seconds(configured.github.poll_seconds.0.min(Duration::from_secs(2))),
            ..configured.github.clone()
        };
        config.trust.mention = Role::Write;
        config.scheduler.quiet_seconds =
            Seconds(configured.scheduler.quiet_seconds.0.min(Duration::from_secs(1)));
        config.profiles[0].sandbox = config::Sandbox::None;
        config.server.health.set_port(0);
        config.server.ingress.set_port(0);

        let braid = connect(&config).await?;
        let mut persons = config.clone();
        persons.github.app = None;
        let person = connect(&persons)
            .await
            .context("the person's side needs your own login")?;
        let (braids_identity, persons_identity) = tokio::try_join!(braid.identify(), person.identify())?;
        if let Some((cause, remedy)) = persons_identity.obstacle() {
            return Err(Failure::failed(cause).next(remedy).into());
        }
        let mut daemon = Daemon::prepare(config, &exe).await?;
        daemon.token = braid.credentials().loaded_token().cloned();
        Ok(Self {
            name,
            daemon,
            model,
            braid,
            braids_identity,
            person,
            persons_identity,
            configured: configured.clone(),
            made: Vec::new(),
            _folder: folder,
        })
    }

    pub fn what_it_writes(&self) -> String {
        let (person, braid) = (&self.persons_identity.me.login, &self.braids_identity.me.login);
        format!(
            "In {}, as {person} and with Braid as {braid}, this will:\n  \
             - open an Issue, a sub-issue and a pull request, and leave about ten comments and a review on them;\n  \
             - make the branches {} and {}, and merge the second into the first;\n  \
             - close the Issues, and delete both branches.\n\
             It touches nothing else. Watchers are notified, and the push may start the repository's workflows.",
            self.braids_identity.name,
            self.base(),
            self.head()
        )
    }

    pub fn description(&self) -> String {
        let github = &self.configured.github;
        let mode = if github.app.is_some() { "App" } else { "token" };
        let host = github.api_url.host_str().unwrap_or_default();
        format!(
            "Braid {} on {}, in {mode} mode, polling {host}",
            env!("CARGO_PKG_VERSION"),
            std::env::consts::OS
        )
    }

    pub fn base(&self) -> String {
        format!("{}/base", self.name)
    }

    pub fn head(&self) -> String {
        format!("{}/work", self.name)
    }

    /// Reads the item as Braid does until `look` finds something. A read that fails may only be early.
    pub async fn until<T>(
        &self,
        item: ItemNumber,
        what: &str,
        look: impl Fn(&Item) -> Option<T>,
    ) -> Result<T> {
        self.within(PATIENCE, item, look)
            .await?
            .with_context(|| format!("GitHub did not show {what}"))
    }

    /// `None` if that does not happen in time.
    pub async fn within<T>(
        &self,
        longest: Duration,
        item: ItemNumber,
        look: impl Fn(&Item) -> Option<T>,
    ) -> Result<Option<T>> {
        let began = Instant::now();
        loop {
            let found = self.braid.read(item).await.map(|snapshot| look(&snapshot.item));
            match found {
                Ok(Some(found)) => return Ok(Some(found)),
                _ if began.elapsed() > longest => return Ok(found?),
                _ => tokio::time::sleep(BETWEEN_READS.max(began.elapsed() / 8)).await,
            }
        }
    }

    /// It tries every step, whatever becomes of the others.
    pub async fn clean_up(&mut self) -> Result<()> {
        let mut outcomes = vec![self.daemon.stop().await];
        for item in self.made.iter().rev() {
            outcomes.push(
                self.close(*item)
                    .await
                    .with_context(|| format!("cannot close #{item}")),
            );
        }
        for branch in [self.head(), self.base()] {
            outcomes.push(
                self.person
                    .delete_branch(&branch)
                    .await
                    .with_context(|| format!("cannot delete {branch}")),
            );
        }
        let failures: Vec<_> = outcomes
            .into_iter()
            .filter_map(Result::err)
            .map(|error| format!("{error:#}"))
            .collect();
        if !failures.is_empty() {
            bail!(failures.join("; "));
        }
        Ok(())
    }

    async fn close(&self, number: ItemNumber) -> Result<()> {
        let item = self.person.read(number).await?.item;
        if item.state == State::Open {
            self.person.close(number, item.kind(), None).await?;
        }
        Ok(())
    }
}
