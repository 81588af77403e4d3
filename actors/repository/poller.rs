//! The Poller looks for changes that no webhook announced: it polls the repository, and sweeps for silent changes.
//!
//! Among several repositories it polls only after the Scout has seen news, during turns, and in a slow round.
//!
//! It calls the Store, which commits each poll's cursor together with its hints. So a successor, or the next Braid,
//! picks up whatever happened in between.

use std::time::{Duration, Instant};

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tracing::Instrument;

use super::store::StoreHandle;
use crate::actors::kit::Handled;
use crate::actors::kit::address::{Address, tell};
use crate::actors::kit::tasks::Task;
use crate::actors::service::CredentialsHandle;
use crate::config::LiveConfig;
use crate::events::schedule::{Cadence, Extent, Scouted};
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
/// GitHub dates things to the second, so a change can hide behind an earlier one for this long.
const ROUNDING: Duration = Duration::from_secs(2);

pub enum Message {
    WebhooksArrive,
    WebhooksHaveStopped,
    /// `None` if the Scout cannot see for this repository.
    Scouted(Option<Sighting>),
    WorkGoesOn,
    Reconfigured,
    PollSoon,
    Poll,
    /// With whether the poll has left questions for the next.
    Polled(anyhow::Result<bool>),
    Sweep,
}

/// What the Scout has found of one repository.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    /// When its newest item was updated, if the Scout was told.
    pub updated_at: Option<Time>,
    /// How many repositories it looks after.
    pub repositories: usize,
}

#[derive(Clone, Default)]
pub struct PollerHandle(Address<Message>);

#[derive(Clone)]
pub struct Poller {
    pub handle: PollerHandle,
    pub config: LiveConfig,
    /// By GitHub's clock.
    pub started_at: Time,
    /// How many repositories there are, until the Scout says.
    pub repositories: usize,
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
    /// A poll was asked for while one was under way, which may have missed the news.
    owes_poll: bool,
    /// Logged once, however long it lasts.
    problem: Option<String>,
    failures: u32,
    /// How many repositories the Scout looks after, if this is one of them.
    scouted_among: Option<usize>,
    /// The latest update that the Scout has told of, by GitHub's clock.
    newest_update: Time,
    /// When there was last news, or a turn.
    stirred_at: Option<Instant>,
    sweep: Option<Task>,
    swept_at: Option<Instant>,
    /// From 0 to 1. It spreads the rounds of many repositories that start together.
    head_start: f64,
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

    pub fn scouted(&self, sighting: Option<Sighting>) {
        self.0.cast(Message::Scouted(sighting));
    }

    /// A turn may be running, and the Scout would not see an edit that must end it.
    pub fn work_goes_on(&self) {
        self.0.cast(Message::WorkGoesOn);
    }

    pub fn reconfigured(&self) {
        self.0.cast(Message::Reconfigured);
    }
}

impl Actor for Poller {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.handle.0.bind(myself.clone());
        tell(&myself, Message::Poll);
        Ok(State {
            sweep: Some(self.first_sweep(&myself)),
            swept_at: Some(Instant::now()),
            scouted_among: Some(self.repositories).filter(|count| *count > 1),
            newest_update: self.started_at - self.config.get().github.list_lag_seconds.0 - ROUNDING,
            head_start: fastrand::f64(),
            ..State::default()
        })
    }

    async fn handle(&self, myself: ActorRef<Message>, message: Message, state: &mut State) -> Handled {
        match message {
            Message::WebhooksArrive => {
                state.last_webhook_at = Some(Instant::now());
                return Ok(());
            }
            Message::WebhooksHaveStopped => {
                state.last_webhook_at = None;
                tell(&myself, Message::Poll);
            }
            Message::Scouted(sighting) => {
                state.scouted_among = sighting.map(|sighting| sighting.repositories);
                let updated_at = sighting
                    .and_then(|sighting| sighting.updated_at)
                    .unwrap_or_default();
                if updated_at > state.newest_update {
                    state.newest_update = updated_at;
                    state.stirred_at = Some(Instant::now());
                    state.owes_poll = true;
                }
            }
            Message::WorkGoesOn => {
                state.stirred_at = Some(Instant::now());
                if state.scouted_among.is_none() {
                    return Ok(());
                }
            }
            Message::Reconfigured => {
                state.sweep = Some(self.first_sweep(&myself));
                state.owes_poll = true;
            }
            Message::PollSoon => state.owes_poll = true,
            Message::Poll if state.is_polling => {}
            Message::Poll => {
                state.is_polling = true;
                state.owes_poll = false;
                let poller = self.clone();
                state.poll = Some(Task::report(&myself, async move {
                    Message::Polled(poll(&poller).await)
                }));
            }
            Message::Polled(result) => {
                if state.polled_at.is_some() && !self.cadence(state).is_lively() {
                    state.head_start = 0.0;
                }
                state.is_polling = false;
                state.polled_at = Some(Instant::now());
                let has_open_questions = matches!(result, Ok(true));
                self.note_outcome(state, result.map(drop)).await?;
                if state.scouted_among.is_some()
                    && (has_open_questions || self.store.read(|tx| tx.is_working()).await?)
                {
                    state.stirred_at = Some(Instant::now());
                }
            }
            Message::Sweep => {
                self.start_sweep(&myself, state);
                return Ok(());
            }
        }
        if !state.is_polling {
            let since_poll = state.polled_at.map_or(Duration::MAX, |at| at.elapsed());
            let wait = self.cadence(state).wait().saturating_sub(since_poll);
            state.poll = Some(Task::alarm(&myself, Time::now() + wait, Message::Poll));
        }
        Ok(())
    }
}

impl Poller {
    fn cadence(&self, state: &State) -> Cadence {
        let github = &self.config.get().github;
        let before_poll = |at: Instant| {
            state
                .polled_at
                .map_or(Duration::ZERO, |polled| polled.saturating_duration_since(at))
        };
        Cadence {
            often: github.poll_seconds.0,
            seldom: github.reconcile_seconds.0,
            since_last_webhook: state.last_webhook_at.map(before_poll),
            is_owed: state.owes_poll || state.problem.is_some(),
            scouted: state.scouted_among.map(|repositories| Scouted {
                repositories,
                since_stirred: state.stirred_at.map(before_poll),
                settling: github.list_lag_seconds.0 + ROUNDING,
                failures: state.failures,
                head_start: state.head_start,
            }),
        }
    }

    fn first_sweep(&self, myself: &ActorRef<Message>) -> Task {
        let poller = self.clone();
        Task::report(myself, async move {
            // Roles and the configuration may have changed while Braid was down.
            if let Err(error) = list_collaborators(&poller).await {
                tracing::warn!("cannot list the collaborators: {error}");
            }
            tokio::time::sleep(poller.config.get().github.reconcile_seconds.0).await;
            Message::Sweep
        })
    }

    fn start_sweep(&self, myself: &ActorRef<Message>, state: &mut State) {
        let mut cadence = self.cadence(state);
        if let Some(scouted) = &mut cadence.scouted {
            scouted.since_stirred = state.stirred_at.map(|at| at.elapsed());
        }
        let extent = cadence.sweep(state.swept_at.map_or(Duration::MAX, |at| at.elapsed()));
        if extent == Some(Extent::Everything) {
            state.swept_at = Some(Instant::now());
        }
        let (poller, next_round) = (self.clone(), tokio::time::sleep(cadence.seldom));
        state.sweep = Some(Task::report(myself, async move {
            if let Some(extent) = extent
                && let Err(error) = sweep(&poller, extent).await
            {
                tracing::warn!("cannot check for silent changes: {error}");
            }
            next_round.await;
            Message::Sweep
        }));
    }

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

async fn poll(poller: &Poller) -> anyhow::Result<bool> {
    let (stored, origin) = poller
        .store
        .read(|tx| Ok((tx.setting(CURSOR)?, tx.origin()?)))
        .await?;
    let cursor = stored
        .unwrap_or_else(|| Cursor::starting_at(origin.map_or(poller.started_at, |origin| origin.since)));
    let github = poller.credentials.client().with_priority(Priority::Poll);
    let (hints, next) = github.poll(&cursor).await?;
    let has_open_questions = next.has_open_questions();
    if hints.is_empty() && next == cursor {
        return Ok(has_open_questions);
    }
    let span = tracing::info_span!(parent: None, "poll", hints = hints.len());
    let commit = poller.store.write(move |tx| {
        hints
            .iter()
            .try_for_each(|hint| tx.hint(hint, TraceParent::current().as_ref()))?;
        tx.set(CURSOR, Some(next))
    });
    commit.instrument(span).await?;
    Ok(has_open_questions)
}

async fn sweep(poller: &Poller, extent: Extent) -> anyhow::Result<()> {
    let (pulls, is_listing_due) = poller
        .store
        .write(move |tx| {
            let is_whole = extent == Extent::Everything;
            if is_whole {
                tx.sweep()?;
            }
            Ok((tx.pulls_to_check()?, is_whole && tx.is_listing_due()?))
        })
        .await?;
    // Waiting for budget must not put off the next round, which also rereads the running items.
    let github = &poller.config.get().github;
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
    let trust = &poller.config.get().trust;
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
