//! Runs agents on other machines. Each worktree that is in use has one worker there.

mod channels;
mod kubernetes;
mod link;
mod manifests;
mod session;
mod transport;

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

pub use self::channels::{GitConnection, GitConnections};
use self::kubernetes::Cluster;
use self::link::{Link, WorkerExit};
use self::session::RemoteSession;
use super::protocol::{Call, Opened, Opening, Prepared, Settings};
use super::{
    CleaningRequest, ClosedSession, Error, OpenedSession, ReadyWorktree, Removal, Runner, SessionRequest,
    Site, WorktreeRequest, streams,
};
use crate::agent_session::{ProviderError, ProviderInfo};
use crate::config::{self, LiveConfig, Profile, RepositoryEntry, RunnerKind, Sandbox};
use crate::forgetting::WorkRemnant;
use crate::model::ids::{CommitId, SessionId, random_hex};
use crate::model::place::Place;
use crate::provider::Host;

/// A worker stays this long after a call, since calls come in runs: clean, delete a history, prepare.
const LINGER: Duration = Duration::from_secs(2);
/// A read of the item, or a write to it, is waiting for the answer.
const QUESTION_WAIT: Duration = Duration::from_secs(10);

/// What all of one repository's workers are given.
pub struct WorkerContext {
    pub host: Host,
    /// Names the repository's folder on a runner, and labels its pods and volumes.
    pub label: String,
    pub clone_url: String,
    pub fetch_token: SecretString,
    /// `None` where workers are only tried.
    pub git: Option<Arc<dyn GitConnections>>,
    /// Braid's own, for `braid gh`.
    pub socket: PathBuf,
}

pub struct RemoteRunner {
    config: LiveConfig,
    context: Arc<WorkerContext>,
    /// The latest worker of each worktree. A link that nobody holds ends its worker.
    workers: watch::Sender<HashMap<Place, (Weak<Link>, WorkerExit)>>,
}

#[derive(Clone)]
pub(super) struct RemoteSite {
    /// The worker that prepared the worktree.
    link: Arc<Link>,
    request: WorktreeRequest,
}

impl RemoteRunner {
    pub fn new(config: LiveConfig, context: WorkerContext) -> Self {
        Self {
            config,
            context: Arc::new(context),
            workers: watch::Sender::default(),
        }
    }

    /// Starts a worker and the profile's program, and leaves nothing behind.
    pub async fn try_out(&self, profile: &Profile) -> Result<ProviderInfo, ProviderError> {
        let place = self.place(profile, &Path::new("doctor").join(random_hex()));
        let profile = self.profile_at(&place, profile)?;
        let tried = self
            .call(
                &place,
                Call::Try(self.settings(&profile.provider)?, Box::new(profile)),
            )
            .await;
        let removed = self.release(&place).await;
        let info: Result<_, _> = tried?;
        removed?;
        info
    }

    pub(super) fn has_session(&self, session: SessionId) -> bool {
        self.link_of(session).is_some()
    }

    fn runner(&self, name: Option<&str>) -> Result<config::Runner, Error> {
        let name = name.unwrap_or_default();
        let found = self.config.get().runners.get(name).cloned();
        found.ok_or_else(|| {
            Error::runner(
                "it is no longer configured",
                format!("restore [runners.{name}], which has the worktree"),
            )
        })
    }

    fn cluster(&self, name: Option<&str>) -> Result<Option<Cluster>, Error> {
        Ok(Cluster::of(&self.runner(name)?, &self.context))
    }

    /// The worktree's worker. A new one starts once the last is certain to be gone.
    fn link(&self, place: &Place) -> Result<Arc<Link>, Error> {
        let runner = self.runner(place.runner.as_deref())?;
        let mut link = None;
        self.workers.send_modify(|workers| {
            workers.retain(|_, (_, exit)| !exit.is_gone());
            let latest = workers.get(place);
            link = latest
                .and_then(|(link, _)| link.upgrade())
                .filter(|link| link.is_usable());
            if link.is_none() {
                let earlier = latest.map(|(_, exit)| exit.clone());
                let new = Link::start(self.context.clone(), runner, place.clone(), earlier);
                workers.insert(place.clone(), (Arc::downgrade(&new), new.exit()));
                link = Some(new);
            }
        });
        link.ok_or_else(|| lost(streams::broken()))
    }

    fn link_of(&self, session: SessionId) -> Option<Arc<Link>> {
        let workers = self.workers.borrow();
        let mut links = workers.values().filter_map(|(link, _)| link.upgrade());
        links.find(|link| link.tokens().session() == Some(session))
    }

    async fn call<T: DeserializeOwned>(&self, place: &Place, call: Call) -> Result<T, Error> {
        let link = self.link(place)?;
        let answer = link.call(&call).await;
        tokio::spawn(async move {
            tokio::time::sleep(LINGER).await;
            drop(link);
        });
        answer
    }

    /// Whether a worker could find anything there. Only `prepare` makes a volume.
    async fn exists(&self, place: &Place) -> Result<bool, Error> {
        let has_worker = self
            .workers
            .borrow()
            .get(place)
            .is_some_and(|(link, _)| link.upgrade().is_some_and(|link| link.is_usable()));
        match self.cluster(place.runner.as_deref())? {
            Some(cluster) if !has_worker => cluster.has_volume(place).await,
            _ => Ok(true),
        }
    }

    /// Ends the worktree's worker, and deletes its pod and volume.
    async fn release(&self, place: &Place) -> Result<(), Error> {
        let exit = self.workers.borrow().get(place).map(|(_, exit)| exit.clone());
        if let Some(exit) = exit {
            exit.end().await;
        }
        match self.cluster(place.runner.as_deref())? {
            Some(cluster) => cluster.delete_all(place).await,
            None => Ok(()),
        }
    }

    fn settings(&self, provider_name: &str) -> Result<Settings, Error> {
        let config = self.config.get();
        let provider = config.providers.get(provider_name).cloned();
        let mut provider =
            provider.ok_or_else(|| Error::runner("its provider is no longer configured", provider_name))?;
        for name in provider.pass_env.clone() {
            if let Ok(value) = std::env::var(&name) {
                provider.env.entry(name).or_insert(value);
            }
        }
        let repository = RepositoryEntry {
            repository_reads: config.repository_reads().to_vec(),
            ..RepositoryEntry::named(&config.github.repository)
        };
        Ok(Settings {
            repository,
            provider_name: provider_name.to_owned(),
            provider,
            hooks: config.hooks.clone(),
            limits: config.limits.clone(),
        })
    }

    /// A pod is the sandbox, and allows none inside it.
    fn profile_at(&self, place: &Place, profile: &Profile) -> Result<Profile, Error> {
        let mut profile = profile.clone();
        if self.runner(place.runner.as_deref())?.kind == RunnerKind::Kubernetes {
            profile.sandbox = Sandbox::None;
        }
        Ok(profile)
    }

    async fn prepare_with(&self, link: &Link, request: &WorktreeRequest) -> Result<Prepared, Error> {
        let settings = self.settings(&request.profile.provider)?;
        link.call(&Call::Prepare(settings, Box::new(request.clone())))
            .await?
    }
}

#[async_trait]
impl Runner for RemoteRunner {
    fn place(&self, profile: &Profile, name: &Path) -> Place {
        let config = self.config.get();
        let runner = profile.runner.as_ref().and_then(|name| config.runners.get(name));
        let folder = runner
            .map_or(Path::new("/"), config::Runner::root)
            .join(&self.context.label);
        Place {
            runner: profile.runner.clone(),
            source: folder.join("source"),
            path: folder.join("worktrees").join(name),
        }
    }

    async fn prepare(&self, request: &WorktreeRequest) -> Result<ReadyWorktree, Error> {
        let place = &request.place;
        let runner = self.runner(place.runner.as_deref())?;
        if request.is_strangers_code && runner.kind == RunnerKind::Kubernetes && !runner.allow_strangers {
            return Err(Error::runner(
                "it does not run code that an outsider wrote",
                "set `allow_strangers = true` on the runner, once the cluster limits its pods' network",
            ));
        }
        let request = WorktreeRequest {
            profile: self.profile_at(place, &request.profile)?,
            ..request.clone()
        };
        let link = self.link(place)?;
        let Prepared {
            guides,
            report,
            revision,
            is_new,
        } = self.prepare_with(&link, &request).await?;
        Ok(ReadyWorktree {
            place: place.clone(),
            guides: guides.into(),
            report,
            revision,
            is_new,
            site: Site::Remote(Box::new(RemoteSite { link, request })),
        })
    }

    async fn open(&self, request: &SessionRequest) -> Result<OpenedSession, ProviderError> {
        let Site::Remote(site) = &request.worktree.site else {
            return Err(ProviderError::Failed(
                "the worktree is on Braid's own machine".into(),
            ));
        };
        // The worker that prepared the worktree has ended if it had a session of its own.
        let link = self.link(&request.worktree.place)?;
        if !Arc::ptr_eq(&link, &site.link) {
            self.prepare_with(&link, &site.request).await?;
        }
        // A session that is given up while it opens may have processes, which go with its worker.
        let ending = link.end_on_drop();
        link.tokens().admit(request.id, request.token.clone());
        let opening = Opening {
            id: request.id,
            instructions: request.instructions.clone(),
            default_email: request.default_email.clone(),
            token: request.token.expose_secret().to_owned(),
            resume: request.resume.clone(),
        };
        let mut stream = link.send(&Call::Open(Box::new(opening))).await?;
        let opened: Result<Opened, ProviderError> = link.receive(&mut stream).await?;
        let Opened { id, capabilities } = opened?;
        Ok(OpenedSession {
            session: Arc::new(RemoteSession::start(id, link, stream, ending)),
            capabilities,
        })
    }

    async fn made(&self, place: &Place, commit: &CommitId) -> Result<bool, Error> {
        let asking = async {
            if !self.exists(place).await? {
                return Ok(false);
            }
            self.call(place, Call::Made(commit.clone())).await?
        };
        tokio::time::timeout(QUESTION_WAIT, asking)
            .await
            .map_err(|late| lost(late.into()))?
    }

    async fn clean(&self, place: &Place, request: &CleaningRequest) -> Result<BTreeSet<WorkRemnant>, Error> {
        if !self.exists(place).await? {
            return Ok(BTreeSet::new());
        }
        self.call(
            place,
            Call::Clean(CleaningRequest {
                scope: request.scope,
                lost: request.lost.clone(),
            }),
        )
        .await?
    }

    async fn remove(&self, place: &Place) -> Result<Removal, Error> {
        if self.exists(place).await? {
            let removal: Result<Removal, Error> = self.call(place, Call::Remove).await?;
            if let kept @ Removal::Kept(_) = removal? {
                return Ok(kept);
            }
        }
        self.release(place).await?;
        Ok(Removal::Removed)
    }

    async fn save_attachment(
        &self,
        session: SessionId,
        relative: &Path,
        bytes: &[u8],
    ) -> io::Result<PathBuf> {
        let link = self.link_of(session).ok_or_else(streams::broken)?;
        let mut stream = link
            .send(&Call::SaveAttachment(session, relative.to_owned()))
            .await
            .map_err(io::Error::other)?;
        futures::SinkExt::send(&mut stream, bytes::Bytes::copy_from_slice(bytes)).await?;
        let saved: Result<PathBuf, String> = link.receive(&mut stream).await.map_err(io::Error::other)?;
        saved.map_err(io::Error::other)
    }

    async fn delete_histories(
        &self,
        provider: &str,
        sessions: &[ClosedSession],
    ) -> Result<(), ProviderError> {
        for session in sessions {
            if let Some(place) = &session.remote
                && self.exists(place).await?
            {
                let call = Call::DeleteHistory(self.settings(provider)?, session.clone());
                self.call::<Result<(), ProviderError>>(place, call).await??;
            }
        }
        Ok(())
    }

    /// The login may be one that only the worker's machine has. If the worker cannot say, the text is held back.
    async fn holds_login_secret(&self, session: SessionId, text: &str) -> bool {
        let Some(link) = self.link_of(session) else {
            return false;
        };
        let answer =
            tokio::time::timeout(QUESTION_WAIT, link.call(&Call::HoldsLoginSecret(text.to_owned()))).await;
        !matches!(answer, Ok(Ok(false)))
    }

    async fn end_workers(&self) {
        let exits: Vec<_> = self
            .workers
            .borrow()
            .values()
            .map(|(_, exit)| exit.clone())
            .collect();
        futures::future::join_all(exits.iter().map(WorkerExit::end)).await;
    }

    async fn sweep(&self, runner: &str) -> Result<Vec<Place>, Error> {
        match self.cluster(Some(runner))? {
            Some(cluster) => cluster.sweep(runner).await,
            None => Ok(Vec::new()),
        }
    }
}

fn lost(error: io::Error) -> Error {
    Error::runner("its worker stopped answering", error)
}
