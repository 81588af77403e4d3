//! A worker's answers to Braid's calls. The local runner does the work.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use async_trait::async_trait;
use futures::{SinkExt, StreamExt};
use secrecy::SecretString;
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::{OnceCell, mpsc};

use super::Listeners;
use super::folder::{self, Folder};
use crate::agent_session::{AgentSession, Provider, ProviderError, ProviderInfo, TurnEvent};
use crate::config::{self, Config, LiveConfig, Profile, ProviderKind};
use crate::home;
use crate::home::remove_all;
use crate::model::ids::SessionId;
use crate::provider::Host;
use crate::runner::protocol::{Assignment, Call, Opened, Opening, Order, Prepared, Settings};
use crate::runner::streams::{self, Messages};
use crate::runner::{
    ClosedSession, ConnectionKey, Connections, Error, LocalRunner, OpenedSession, ReadyWorktree, Runner,
    SessionRequest, WorktreeRequest,
};

pub struct Worker {
    assignment: Assignment,
    folder: Folder,
    programs: Arc<Programs>,
    runner: LocalRunner,
    /// What the last `Prepare` was for, and what it gave.
    prepared: ArcSwapOption<(Profile, ReadyWorktree)>,
}

/// Starts agent programs. Only that of the worker's one session is kept.
struct Programs {
    config: LiveConfig,
    host: Host,
    of_session: OnceCell<(ConnectionKey, Arc<dyn Provider>)>,
}

impl Worker {
    pub async fn begin(assignment: Assignment) -> anyhow::Result<(Self, Listeners)> {
        let folder = Folder::take(&assignment.place, assignment.is_in_pod).await?;
        let no_program = config::Provider::new(ProviderKind::Codex, [""; 0]);
        let mut config = Config::new("", "", no_program, &folder.path);
        config.runtime.worktrees = Some(assignment.place.source.with_file_name("worktrees"));
        home::prepare(&config)?;
        let exe = std::env::current_exe()?;
        let host = Host::start(exe.clone(), config.providers_dir()).await?;
        for leftover in [
            config.braid_link(),
            config.socket_path(),
            config.git_socket_path(),
        ] {
            remove_all(&leftover)?;
        }
        std::os::unix::fs::symlink(exe, config.braid_link())?;
        let listeners = Listeners {
            socket: UnixListener::bind(config.socket_path())?,
            git_socket: UnixListener::bind(config.git_socket_path())?,
            git_port: TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?,
        };
        let config = LiveConfig::new(config);
        let programs = Arc::new(Programs {
            config: config.clone(),
            host: host.clone(),
            of_session: OnceCell::new(),
        });
        let token = Arc::new(SecretString::from(assignment.fetch_token.clone()));
        let runner = LocalRunner::new(
            config,
            host,
            programs.clone(),
            assignment.clone_url.clone(),
            token,
        );
        let runner = runner.through_gateway(listeners.git_port.local_addr()?.port());
        Ok((
            Self {
                assignment,
                folder,
                programs,
                runner,
                prepared: ArcSwapOption::empty(),
            },
            listeners,
        ))
    }

    pub async fn answer(&self, call: Call, mut stream: Messages) -> io::Result<()> {
        let (runner, place) = (&self.runner, &self.assignment.place);
        match call {
            Call::Prepare(settings, request) => reply(stream, self.prepare(settings, &request)).await,
            Call::Made(commit) => reply(stream, runner.made(place, &commit)).await,
            Call::Clean(request) => reply(stream, runner.clean(place, &request)).await,
            Call::Remove => reply(stream, runner.remove(place)).await,
            Call::DeleteHistory(settings, session) => {
                reply(stream, self.delete_history(settings, session)).await
            }
            Call::HoldsLoginSecret(text) => {
                reply(stream, runner.holds_login_secret(SessionId(0), &text)).await
            }
            Call::Try(settings, profile) => reply(stream, self.try_program(settings, &profile)).await,
            Call::SaveAttachment(session, relative) => {
                let bytes = stream.next().await.ok_or_else(streams::broken)??;
                let saved = runner.save_attachment(session, &relative, &bytes).await;
                streams::send(&mut stream, &saved.map_err(|error| error.to_string())).await
            }
            Call::Open(opening) => {
                let opened = self.open(*opening).await;
                let answer = opened.as_ref().map(|opened| Opened {
                    id: opened.session.id().clone(),
                    capabilities: opened.capabilities,
                });
                streams::send(&mut stream, &answer).await?;
                match opened {
                    Ok(opened) => relay(&*opened.session, stream).await,
                    Err(_) => stream.into_inner().shutdown().await,
                }
            }
            Call::Begin(_) | Call::End => Err(io::Error::other("the call came out of turn")),
        }
    }

    /// A program that is asked to exit writes out its history first.
    pub async fn let_program_save(&self) {
        if let Some((_, provider)) = self.programs.of_session.get() {
            provider.shutdown().await;
        }
    }

    pub async fn end(&self) {
        self.programs.host.end_all().await;
        let mut unneeded = vec![self.programs.config.get().socket_dir()];
        if !self.assignment.place.path.exists() {
            unneeded.push(self.folder.path.clone());
        }
        if let Err(error) = unneeded.iter().try_for_each(|folder| remove_all(folder)) {
            tracing::warn!("cannot remove the worker's files: {error}");
        }
    }

    fn configure(&self, settings: Settings, profile: Option<&Profile>) {
        let mut config = Config::clone(&self.programs.config.get());
        config.github.repository.clone_from(&settings.repository.name);
        config.repositories = vec![settings.repository];
        config.providers = [(settings.provider_name, settings.provider)].into();
        config.hooks = settings.hooks;
        config.limits = settings.limits;
        if let Some(profile) = profile {
            config.profiles = vec![Profile {
                workspace: self.assignment.place.source.clone(),
                ..profile.clone()
            }];
        }
        self.programs.config.set(config);
    }

    async fn prepare(&self, settings: Settings, request: &WorktreeRequest) -> Result<Prepared, Error> {
        self.configure(settings, Some(&request.profile));
        let source = &request.place.source;
        let cloning = folder::lock(&source.with_extension("lock")).await;
        let cloning = cloning.map_err(|error| Error::runner("its folder cannot be used", error))?;
        self.runner.usable_source(source).await?;
        drop(cloning);
        let ready = self.runner.prepare(request).await?;
        self.prepared
            .store(Some(Arc::new((request.profile.clone(), ready.clone()))));
        Ok(Prepared {
            guides: ready.guides.to_string(),
            report: ready.report,
            revision: ready.revision,
            is_new: ready.is_new,
        })
    }

    async fn open(&self, opening: Opening) -> Result<OpenedSession, ProviderError> {
        let prepared = self.prepared.load_full();
        let (profile, worktree) = prepared
            .as_deref()
            .cloned()
            .ok_or_else(|| ProviderError::Failed("the worktree is not prepared".into()))?;
        self.folder.begin_session(opening.id).map_err(cannot_delete)?;
        self.programs.keep(ConnectionKey::of(&profile)).await?;
        let Opening {
            id,
            instructions,
            default_email,
            token,
            resume,
        } = opening;
        self.runner
            .open(&SessionRequest {
                id,
                worktree,
                profile,
                instructions,
                default_email,
                token: token.into(),
                resume,
            })
            .await
    }

    /// In a pod, all that a program keeps is in the home folder, so the program need not be asked.
    async fn delete_history(&self, settings: Settings, session: ClosedSession) -> Result<(), ProviderError> {
        self.folder.forget_session(session.id).map_err(cannot_delete)?;
        if self.assignment.is_in_pod {
            return Ok(());
        }
        let mut config = Config::clone(&self.programs.config.get());
        config
            .providers
            .insert(settings.provider_name.clone(), settings.provider);
        self.programs.config.set(config);
        self.runner
            .delete_histories(&settings.provider_name, &[session])
            .await
    }

    async fn try_program(
        &self,
        settings: Settings,
        profile: &Profile,
    ) -> Result<ProviderInfo, ProviderError> {
        which::which("git")
            .map_err(|_| ProviderError::NotInstalled("git is not on the worker's PATH".into()))?;
        self.configure(settings, Some(profile));
        Ok(self
            .programs
            .keep(ConnectionKey::of(profile))
            .await?
            .info()
            .clone())
    }
}

impl Programs {
    async fn keep(&self, key: ConnectionKey) -> Result<Arc<dyn Provider>, ProviderError> {
        let start =
            async || Ok::<_, ProviderError>((key.clone(), key.connect(&self.config, &self.host).await?));
        Ok(self.of_session.get_or_try_init(start).await?.1.clone())
    }
}

#[async_trait]
impl Connections for Programs {
    async fn connection(&self, key: &ConnectionKey) -> Result<Arc<dyn Provider>, ProviderError> {
        match self.of_session.get() {
            Some((kept, provider)) if kept == key => Ok(provider.clone()),
            _ => key.connect(&self.config, &self.host).await,
        }
    }
}

/// Braid drops the stream of a call that it no longer wants, such as a set-up hook after `@braid stop`.
async fn reply(mut stream: Messages, work: impl Future<Output = impl Serialize>) -> io::Result<()> {
    tokio::select! {
        answer = work => streams::send(&mut stream, &answer).await,
        _ = stream.next() => Ok(()),
    }
}

/// Carries orders in and events out, until the session's processes are gone.
async fn relay(session: &dyn AgentSession, stream: Messages) -> io::Result<()> {
    let (mut to_braid, mut from_braid) = stream.split();
    let (turns, mut started) = mpsc::unbounded_channel::<mpsc::UnboundedReceiver<TurnEvent>>();
    let obey = async move {
        loop {
            let order = tokio::select! {
                order = streams::receive(&mut from_braid) => order.unwrap_or(Order::Close),
                () = session.lost() => return,
            };
            match order {
                Order::Start(input) => drop(turns.send(session.start_turn(input))),
                Order::Steer(receipt, input) => session.steer(receipt, input),
                Order::Interrupt => session.interrupt(),
                Order::Close => return session.close().await,
            }
        }
    };
    let report = async {
        while let Some(mut events) = started.recv().await {
            while let Some(event) = events.recv().await {
                streams::send(&mut to_braid, &event).await?;
            }
        }
        to_braid.close().await
    };
    tokio::join!(obey, report).1
}

fn cannot_delete(error: io::Error) -> ProviderError {
    ProviderError::Failed(format!("cannot delete what an earlier session left: {error}"))
}
