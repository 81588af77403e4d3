//! The Poller looks for changes that no webhook announced: it polls the repository, and sweeps for silent changes.
//!
//! It calls the Store, which commits each poll's cursor together with its hints. So a successor, or the next Braid,
//! picks up whatever happened in between.

use std::time::Instant;

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tracing::Instrument;

use super::screening;
use crate::actors::address::tell;
use crate::actors::links::Links;
use crate::actors::tasks::Task;
use crate::events::schedule::Cadence;
use crate::github::Cursor;
use crate::github::budget::Priority;
use crate::model::ids::ItemNumber;
use crate::model::time::Time;
use crate::store::{Sweep, Tx};
use crate::telemetry::TraceParent;

const CURSOR: &str = "poll cursor";
/// After this many failed polls in a row, health says that Braid is not seeing what happens.
const FAILURES_TO_REPORT: u32 = 3;

pub enum Message {
    /// Webhooks are arriving. `poll_now`: one of them named no item.
    Heard {
        poll_now: bool,
    },
    /// Webhooks have stopped arriving.
    CutOff,
    Poll,
    Polled(anyhow::Result<()>),
    Sweep,
}

pub struct Poller(pub Links);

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

impl Actor for Poller {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.0.to.poller.bind(myself.clone());
        tell(&myself, Message::Poll);
        let links = self.0.clone();
        let first_sweep = Task::report(&myself, async move {
            // Roles and the configuration may have changed while Braid was down.
            if let Err(error) = screening::list_collaborators(&links).await {
                tracing::warn!("cannot list the collaborators: {error}");
            }
            tokio::time::sleep(links.config.github.reconcile_seconds.0).await;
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
        let links = self.0.clone();
        let often = links.config.github.poll_seconds.0;
        let seldom = links.config.github.reconcile_seconds.0;
        match message {
            Message::Heard { poll_now } => {
                state.last_webhook_at = Some(Instant::now());
                state.owes_poll |= poll_now;
                if poll_now && !state.is_polling {
                    let since_poll = state.polled_at.map_or(often, |at| at.elapsed());
                    let due_at = Time::now() + often.saturating_sub(since_poll);
                    state.poll = Some(Task::alarm(&myself, due_at, Message::Poll));
                }
            }
            Message::CutOff => {
                state.last_webhook_at = None;
                tell(&myself, Message::Poll);
            }
            Message::Poll if state.is_polling => {}
            Message::Poll => {
                state.is_polling = true;
                state.owes_poll = false;
                state.poll = Some(Task::report(&myself, async move {
                    Message::Polled(poll(&links).await)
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
                    if let Err(error) = sweep(&links).await {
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
            self.0.github.set_polling_problem(None);
            if state.problem.take().is_some() {
                tracing::info!("polling GitHub works again");
                self.0.store.write(|tx| tx.end_back_offs()).await?;
            }
            return Ok(());
        };
        let problem = error.to_string();
        if state.problem.as_ref() != Some(&problem) {
            tracing::warn!("cannot poll GitHub: {problem}");
        }
        state.failures = state.failures.saturating_add(1);
        if state.failures >= FAILURES_TO_REPORT {
            self.0
                .github
                .set_polling_problem(Some(format!("polling keeps failing: {problem}")));
        }
        state.problem = Some(problem);
        Ok(())
    }
}

async fn poll(links: &Links) -> anyhow::Result<()> {
    let (stored, origin) = links
        .store
        .read(|tx| Ok((tx.setting(CURSOR)?, tx.origin()?)))
        .await?;
    let cursor = stored
        .unwrap_or_else(|| Cursor::starting_at(origin.map_or(links.identity.now, |origin| origin.since)));
    let (hints, next) = links.github.client().poll(&cursor).await?;
    if hints.is_empty() && next == cursor {
        return Ok(());
    }
    let span = tracing::info_span!(parent: None, "poll", hints = hints.len());
    let commit = links.store.write(move |tx| {
        hints
            .iter()
            .try_for_each(|hint| tx.hint(hint, TraceParent::current().as_ref()))?;
        tx.set(CURSOR, Some(next))
    });
    Ok(commit.instrument(span).await?)
}

async fn sweep(links: &Links) -> anyhow::Result<()> {
    let (Sweep(pulls), is_listing_due) = links
        .store
        .write(|tx| Ok((tx.sweep()?, tx.is_listing_due()?)))
        .await?;
    // Waiting for budget must not put off the next round, which also rereads the running items.
    let github = &links.config.github;
    let deadline = github.reconcile_seconds.0.max(github.timeout_seconds.0);
    let listing = async {
        if is_listing_due {
            screening::list_collaborators(links).await
        } else {
            Ok(())
        }
    };
    let both = async { tokio::join!(listing, check_pulls(links, &pulls)) };
    let (listed, checked) = tokio::time::timeout(deadline, both).await?;
    checked.and(listed)
}

async fn check_pulls(links: &Links, pulls: &[ItemNumber]) -> anyhow::Result<()> {
    if pulls.is_empty() {
        return Ok(());
    }
    let pulses = links
        .github
        .client()
        .with_priority(Priority::Background)
        .pulses(pulls)
        .await?;
    let note = move |tx: &Tx| {
        pulses
            .into_iter()
            .try_for_each(|(item, pulse)| tx.note_pulse(item, pulse))
    };
    Ok(links.store.write(note).await?)
}
