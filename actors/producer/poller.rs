//! The Poller looks for changes that no webhook announced: it polls the repository, and sweeps for silent changes.
//!
//! It calls the Store, which commits each poll's cursor together with its hints. So a successor, or the next Braid,
//! picks up whatever happened in between.

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tracing::Instrument;

use crate::actors::address::tell;
use crate::actors::links::Links;
use crate::actors::tasks::Task;
use crate::github::Cursor;
use crate::store::Sweep;
use crate::telemetry::TraceParent;
use crate::time::Time;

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
    heard_at: Time,
    polled_at: Time,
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
        let first_sweep = Time::now() + self.0.config.github.reconcile_seconds.0;
        Ok(State { sweep: Some(Task::alarm(&myself, first_sweep, Message::Sweep)), ..State::default() })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let (links, now) = (self.0.clone(), Time::now());
        let (often, seldom) = (links.config.github.poll_seconds.0, links.config.github.reconcile_seconds.0);
        match message {
            Message::Heard { poll_now } => {
                state.heard_at = now;
                state.owes_poll |= poll_now;
                if poll_now && !state.is_polling {
                    state.poll = Some(Task::alarm(&myself, state.polled_at + often, Message::Poll));
                }
            }
            Message::CutOff => {
                state.heard_at = Time::default();
                tell(&myself, Message::Poll);
            }
            Message::Poll if state.is_polling => {}
            Message::Poll => {
                (state.is_polling, state.owes_poll) = (true, false);
                state.poll = Some(Task::report(&myself, async move { Message::Polled(poll(&links).await) }));
            }
            Message::Polled(result) => {
                let problem = result.err().map(|error| error.to_string());
                match &problem {
                    Some(problem) if state.problem.as_ref() != Some(problem) => {
                        tracing::warn!("cannot poll GitHub: {problem}")
                    }
                    None if state.problem.is_some() => {
                        tracing::info!("polling GitHub works again");
                        links.store.write(|tx| tx.end_back_offs()).await?;
                    }
                    _ => {}
                }
                state.failures = if problem.is_some() { state.failures.saturating_add(1) } else { 0 };
                links.github.set_polling_problem(match &problem {
                    Some(problem) if state.failures >= FAILURES_TO_REPORT => {
                        Some(format!("polling keeps failing: {problem}"))
                    }
                    _ => None,
                });
                (state.problem, state.is_polling, state.polled_at) = (problem, false, now);
                // While webhooks arrive, polling only makes up for the odd lost one.
                let is_pressing = state.owes_poll || state.problem.is_some();
                let next = if is_pressing { now + often } else { (now + often).max(state.heard_at + seldom) };
                state.poll = Some(Task::alarm(&myself, next, Message::Poll));
            }
            Message::Sweep => {
                state.sweep = Some(Task::report(&myself, async move {
                    if let Err(error) = sweep(&links).await {
                        tracing::warn!("cannot check for silent changes: {error}");
                    }
                    tokio::time::sleep((now + seldom).since(Time::now())).await;
                    Message::Sweep
                }));
            }
        }
        Ok(())
    }
}

async fn poll(links: &Links) -> anyhow::Result<()> {
    let (stored, origin) = links.store.read(|tx| Ok((tx.setting(CURSOR)?, tx.origin()?))).await?;
    let cursor = stored
        .unwrap_or_else(|| Cursor::starting_at(origin.map_or(links.identity.now, |origin| origin.since)));
    let (hints, next) = links.github.client().poll(&cursor).await?;
    if hints.is_empty() && next == cursor {
        return Ok(());
    }
    let span = tracing::info_span!(parent: None, "poll", hints = hints.len());
    let commit = links.store.write(move |tx| {
        hints.iter().try_for_each(|hint| tx.hint(hint, TraceParent::current().as_ref()))?;
        tx.set(CURSOR, Some(next))
    });
    Ok(commit.instrument(span).await?)
}

async fn sweep(links: &Links) -> anyhow::Result<()> {
    let Sweep(pulls) = links.store.write(|tx| tx.sweep()).await?;
    if pulls.is_empty() {
        return Ok(());
    }
    // Waiting for budget must not put off the next round, which also rereads the running items.
    let (client, round) = (links.github.client().background(), links.config.github.reconcile_seconds.0);
    let pulses =
        tokio::time::timeout(round.max(links.config.github.timeout_seconds.0), client.pulses(&pulls))
            .await??;
    Ok(links
        .store
        .write(move |tx| pulses.into_iter().try_for_each(|(item, pulse)| tx.note_pulse(item, pulse)))
        .await?)
}
