//! The Poller looks for changes that no webhook announced: it polls the repository, and sweeps for silent changes.
//!
//! It calls the Store, which commits each poll's cursor together with its hints. So a successor, or the next Braid,
//! picks up whatever happened in between.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tracing::Instrument;

use super::store::StoreHandle;
use crate::actors::kit::address::{Address, tell};
use crate::actors::kit::tasks::Task;
use crate::actors::service::CredentialsHandle;
use crate::config::Config;
use crate::events::schedule::Cadence;
use crate::github::Cursor;
use crate::github::budget::Priority;
use crate::model::ids::ItemNumber;
use crate::model::time::Time;
use crate::store::Tx;
use crate::telemetry::TraceParent;

const CURSOR: &str = "poll cursor";
/// After this many failed polls in a row, health says that Braid is not seeing what happens.
const FAILURES_TO_REPORT: u32 = 3;

/// The collaborators are listed again after this long for each page that they fill, so the hourly cost is fixed.
const LISTING_LASTS: Duration = Duration::from_secs(300);
const PAGE: usize = 100;

pub enum Message {
    WebhooksArrive,
    WebhooksHaveStopped,
    PollSoon,
    Poll,
    Polled(anyhow::Result<()>),
    Sweep,
}

#[derive(Clone, Default)]
pub struct PollerHandle(Address<Message>);

#[derive(Clone)]
pub struct Poller {
    pub handle: PollerHandle,
    pub config: Arc<Config>,
    /// By GitHub's clock.
    pub started_at: Time,
    pub store: StoreHandle,
    pub credentials: CredentialsHandle,
}

#[derive(Default)]
pub struct State {
    last_webhook_at: Option<Instant>,
    polled_at: Option<Instant>,
    /// A poll, or the wait for the next.
    poll: Option<Task>,
    is_polling: bool,
    /// A webhook asked for a poll while one was under way, which may have missed its news.
    owes_poll: bool,
    /// Logged once, however long it lasts.
    problem: Option<String>,
    failures: u32,
    sweep: Option<Task>,
}

impl PollerHandle {
    /// Polls become rare while they do.
    pub fn webhooks_arrive(&self) {
        self.0.cast(Message::WebhooksArrive);
    }

    pub fn webhooks_have_stopped(&self) {
        self.0.cast(Message::WebhooksHaveStopped);
    }

    /// A webhook named no item, so only a poll can find what changed.
    pub fn poll_soon(&self) {
        self.0.cast(Message::PollSoon);
    }
}

impl Actor for Poller {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.handle.0.bind(myself.clone());
        tell(&myself, Message::Poll);
        let poller = self.clone();
        let first_sweep = Task::report(&myself, async move {
            // Roles and the configuration may have changed while Braid was down.
            if let Err(error) = list_collaborators(&poller).await {
                tracing::warn!("cannot list the collaborators: {error}");
            }
            tokio::time::sleep(poller.config.github.reconcile_seconds.0).await;
            Message::Sweep
        });
        Ok(State {
            sweep: Some(first_sweep),
            ..State::default()
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let poller = self.clone();
        let often = poller.config.github.poll_seconds.0;
        let seldom = poller.config.github.reconcile_seconds.0;
        match message {
            Message::WebhooksArrive => state.last_webhook_at = Some(Instant::now()),
            Message::PollSoon => {
                state.owes_poll = true;
                if !state.is_polling {
                    let since_poll = state.polled_at.map_or(often, |at| at.elapsed());
                    let due_at = Time::now() + often.saturating_sub(since_poll);
                    state.poll = Some(Task::alarm(&myself, due_at, Message::Poll));
                }
            }
            Message::WebhooksHaveStopped => {
                state.last_webhook_at = None;
                tell(&myself, Message::Poll);
            }
            Message::Poll if state.is_polling => {}
            Message::Poll => {
                state.is_polling = true;
                state.owes_poll = false;
                state.poll = Some(Task::report(&myself, async move {
                    Message::Polled(poll(&poller).await)
                }));
            }
            Message::Polled(result) => {
                state.is_polling = false;
                state.polled_at = Some(Instant::now());
                self.note_outcome(state, result).await?;
                let cadence = Cadence {
                    often,
                    seldom,
                    since_last_webhook: state.last_webhook_at.map(|at| at.elapsed()),
                    is_owed: state.owes_poll || state.problem.is_some(),
                };
                state.poll = Some(Task::alarm(&myself, Time::now() + cadence.wait(), Message::Poll));
            }
            Message::Sweep => {
                let next_round = tokio::time::sleep(seldom);
                state.sweep = Some(Task::report(&myself, async move {
                    if let Err(error) = sweep(&poller).await {
                        tracing::warn!("cannot check for silent changes: {error}");
                    }
                    next_round.await;
                    Message::Sweep
                }));
            }
        }
        Ok(())
    }
}

impl Poller {
    async fn note_outcome(
        &self,
        state: &mut State,
        result: anyhow::Result<()>,
    ) -> Result<(), ActorProcessingErr> {
        let Err(error) = result else {
            state.failures = 0;
            self.credentials.set_polling_problem(None);
            if state.problem.take().is_some() {
                tracing::info!("polling GitHub works again");
                self.store.write(|tx| tx.end_back_offs()).await?;
            }
            return Ok(());
        };
        let problem = error.to_string();
        if state.problem.as_ref() != Some(&problem) {
            tracing::warn!("cannot poll GitHub: {problem}");
        }
        state.failures = state.failures.saturating_add(1);
        if state.failures >= FAILURES_TO_REPORT {
            self.credentials
                .set_polling_problem(Some(format!("polling keeps failing: {problem}")));
        }
        state.problem = Some(problem);
        Ok(())
    }
}

async fn poll(poller: &Poller) -> anyhow::Result<()> {
    let (stored, origin) = poller
        .store
        .read(|tx| Ok((tx.setting(CURSOR)?, tx.origin()?)))
        .await?;
    let cursor = stored
        .unwrap_or_else(|| Cursor::starting_at(origin.map_or(poller.started_at, |origin| origin.since)));
    let github = poller.credentials.client().with_priority(Priority::Poll);
    let (hints, next) = github.poll(&cursor).await?;
    if hints.is_empty() && next == cursor {
        return Ok(());
    }
    let span = tracing::info_span!(parent: None, "poll", hints = hints.len());
    let commit = poller.store.write(move |tx| {
        hints
            .iter()
            .try_for_each(|hint| tx.hint(hint, TraceParent::current().as_ref()))?;
        tx.set(CURSOR, Some(next))
    });
    Ok(commit.instrument(span).await?)
}

async fn sweep(poller: &Poller) -> anyhow::Result<()> {
    let (pulls, is_listing_due) = poller
        .store
        .write(|tx| Ok((tx.sweep()?, tx.is_listing_due()?)))
        .await?;
    // Waiting for budget must not put off the next round, which also rereads the running items.
    let github = &poller.config.github;
    let deadline = github.reconcile_seconds.0.max(github.timeout_seconds.0);
    let listing = async {
        if is_listing_due {
            list_collaborators(poller).await
        } else {
            Ok(())
        }
    };
    let both = async { tokio::join!(listing, check_pulls(poller, &pulls)) };
    let (listed, checked) = tokio::time::timeout(deadline, both).await?;
    checked.and(listed)
}

async fn check_pulls(poller: &Poller, pulls: &[ItemNumber]) -> anyhow::Result<()> {
    if pulls.is_empty() {
        return Ok(());
    }
    let digests = poller
        .credentials
        .client()
        .with_priority(Priority::Background)
        .pull_digests(pulls)
        .await?;
    let note = move |tx: &Tx| {
        digests
            .into_iter()
            .try_for_each(|(item, digest)| tx.note_checked(item, digest))
    };
    Ok(poller.store.write(note).await?)
}

/// Lets collaborators' hints pass the strangers' ones, however many of those wait.
async fn list_collaborators(poller: &Poller) -> anyhow::Result<()> {
    let trust = &poller.config.trust;
    let collaborators = poller
        .credentials
        .client()
        .collaborators(trust.content.min(trust.mention))
        .await?;
    let pages = collaborators.as_ref().map_or(0, Vec::len) / PAGE + 1;
    let lasts = LISTING_LASTS * pages as u32;
    Ok(poller
        .store
        .write(move |tx| tx.note_collaborators(collaborators.as_deref(), lasts))
        .await?)
}
