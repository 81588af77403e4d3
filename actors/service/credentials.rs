//! The Credentials actor owns what every [`Client`] shares: tokens, the rate budget, remembered roles and which
//! optional fields GitHub refuses.
//!
//! It calls no actor. Clients send their own requests, and only the renewal of a token runs in a task here.
//! Everything that it holds can be learnt again, so a successor starts empty and waiting callers ask it anew.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use async_trait::async_trait;
use backon::{ConstantBuilder, Retryable};
use quick_cache::unsync::Cache;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SpawnErr};
use secrecy::{ExposeSecret, SecretString};

use crate::actors::kit::address::{Address, Reply, answer, tell};
use crate::actors::kit::child;
use crate::actors::kit::tasks::Task;
use crate::config;
use crate::github::budget::{Answer, Budget, Demand, Priority, Resource};
use crate::github::coordinator::{Coordinator, Optional, Permit, Report, Scope, Token, Update};
use crate::github::{Client, Credentials, Error, ErrorKind};
use crate::model::health::Health;
use crate::model::snapshot::{Account, Role};
use crate::model::time::Time;
use crate::worktree::{self, GitToken};

const REMEMBERED_ROLES: usize = 4096;
/// After this long a refused field is tried again, in case a permission has been granted.
const UNSERVED_FOR: Duration = Duration::from_secs(3600);
/// A caller that has lost an answer goes on asking successors for ten seconds.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(20);
const ASK_AGAIN_TIMES: usize = 500;

#[derive(Clone)]
pub struct CredentialsHandle {
    line: Line,
    client: Client,
    credentials: Credentials,
}

enum Message {
    Admit(Demand, Reply<Result<Permit, Error>>),
    Finished(Resource, Report),
    /// A wait that the budget set has passed.
    Due,
    Token(Scope, Option<SecretString>, Reply<Result<SecretString, Error>>),
    Renewed(Scope, Result<Token, Error>),
    Role(Account, Time, Reply<Option<Role>>),
    Unserved(Reply<Vec<Optional>>),
    Record(Update),
    Health(Reply<Health>),
}

struct State {
    budget: Budget,
    /// Callers in order of arrival, in one line for each kind of demand.
    waiting: Vec<(Demand, Callers)>,
    alarm: Option<Task>,
    tokens: HashMap<Scope, Token>,
    renewals: HashMap<Scope, Renewal>,
    /// How many milliseconds GitHub's clock is ahead.
    skew: i64,
    /// Each with the time at which GitHub was asked.
    roles: Cache<Account, (Role, Time)>,
    unserved: HashMap<Optional, Time>,
    problem: Option<String>,
    /// Kept apart from `problem`, which any request that succeeds clears.
    polling_problem: Option<String>,
}

type Callers = VecDeque<Reply<Result<Permit, Error>>>;

/// One renewal serves all who ask while it runs.
struct Renewal {
    callers: Vec<Reply<Result<SecretString, Error>>>,
    _task: Task,
}

struct CredentialsActor(CredentialsHandle);

/// The clients' way to the actor's current life.
#[derive(Clone, Default)]
struct Line(Address<Message>);

impl CredentialsHandle {
    pub fn new(config: &config::GitHub, credentials: Credentials) -> Result<Self, Error> {
        let line = Line::default();
        Ok(Self {
            client: Client::new(config, credentials.clone(), line.clone())?,
            line,
            credentials,
        })
    }

    /// It stays valid across the actor's restarts.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub async fn spawn(&self, supervisor: Option<ActorCell>) -> Result<ActorCell, SpawnErr> {
        let actor = CredentialsActor(self.clone());
        let actor = match supervisor {
            Some(supervisor) => child::spawn(actor, (), supervisor).await?,
            None => Actor::spawn(None, actor, ()).await?.0,
        };
        Ok(actor.get_cell())
    }

    /// Sets or clears the reason why polling keeps failing, which health then reports.
    pub fn set_polling_problem(&self, problem: Option<String>) {
        self.line.record(Update::Polling { problem });
    }

    pub async fn health(&self) -> Health {
        self.line.health().await
    }
}

impl Actor for CredentialsActor {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.0.line.0.bind(myself);
        let mut tokens = HashMap::new();
        if let Some(secret) = self.0.credentials.loaded_token().cloned() {
            tokens.insert(
                Scope::Api,
                Token {
                    secret,
                    renew_at: None,
                },
            );
        }
        Ok(State {
            budget: Budget::default(),
            waiting: Vec::new(),
            alarm: None,
            tokens,
            renewals: HashMap::new(),
            skew: 0,
            roles: Cache::new(REMEMBERED_ROLES),
            unserved: HashMap::new(),
            problem: None,
            polling_problem: None,
        })
    }

    async fn handle(
        &self,
        myself: ActorRef<Message>,
        message: Message,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let now = Time::now();
        match message {
            Message::Admit(demand, reply) => {
                state.enqueue(demand, reply);
                state.grant(&myself, now);
            }
            Message::Finished(resource, report) => {
                state.settle(resource, report, now);
                state.grant(&myself, now);
            }
            Message::Due => state.grant(&myself, now),
            Message::Token(Scope::App, _, reply) => {
                answer(reply, self.0.credentials.jwt(Time(now.0 + state.skew)))
            }
            Message::Token(scope, rejected, reply) => match state.usable_token(scope, rejected, now) {
                Some(secret) => answer(reply, Ok(secret)),
                None => {
                    let renewal = state
                        .renewals
                        .entry(scope)
                        .or_insert_with(|| self.renew(&myself, scope));
                    renewal.callers.push(reply);
                }
            },
            Message::Renewed(scope, renewed) => state.hand_out(scope, renewed),
            Message::Role(account, not_before, reply) => {
                let known = state
                    .roles
                    .get(&account)
                    .filter(|(_, asked_at)| *asked_at >= not_before);
                answer(reply, known.map(|(role, _)| *role));
            }
            Message::Unserved(reply) => {
                state
                    .unserved
                    .retain(|_, refused_at| now < *refused_at + UNSERVED_FOR);
                answer(reply, state.unserved.keys().copied().collect());
            }
            Message::Record(update) => state.record(update, now),
            Message::Health(reply) => answer(reply, state.health(now)),
        }
        Ok(())
    }
}

impl CredentialsActor {
    fn renew(&self, myself: &ActorRef<Message>, scope: Scope) -> Renewal {
        let client = self.0.client();
        let task = Task::report(myself, async move {
            Message::Renewed(scope, client.renew(scope).await)
        });
        Renewal {
            callers: Vec::new(),
            _task: task,
        }
    }
}

impl State {
    fn enqueue(&mut self, demand: Demand, reply: Reply<Result<Permit, Error>>) {
        match self.waiting.iter_mut().find(|(kind, _)| *kind == demand) {
            Some((_, line)) => line.push_back(reply),
            None => {
                self.waiting.push((demand, [reply].into()));
                self.waiting
                    .sort_by_key(|(kind, _)| (kind.priority != Priority::Urgent, !kind.write));
            }
        }
    }

    /// Lets through whom the budget allows, urgent writes first, and sets the alarm for the rest.
    fn grant(&mut self, myself: &ActorRef<Message>, now: Time) {
        let mut deadlines = Vec::new();
        for (demand, line) in &mut self.waiting {
            while let Some(reply) = line.pop_front() {
                if reply.is_closed() {
                    continue;
                }
                match self.budget.admit(*demand, now) {
                    Answer::Granted => {
                        // The report goes to this life: a successor never counted the request.
                        let (life, resource) = (myself.clone(), demand.resource);
                        let on_drop = move |report| tell(&life, Message::Finished(resource, report));
                        answer(reply, Ok(Permit::new(on_drop)));
                        continue;
                    }
                    Answer::NotBefore(deadline) if !demand.patient => {
                        let message = format!("GitHub's rate limit lasts until {deadline}");
                        answer(reply, Err(Error::new(ErrorKind::Transient, message)));
                        continue;
                    }
                    Answer::NotBefore(deadline) => deadlines.push(deadline),
                    Answer::Crowded => {}
                }
                line.push_front(reply);
                break;
            }
        }
        self.alarm = deadlines
            .into_iter()
            .min()
            .map(|deadline| Task::alarm(myself, deadline, Message::Due));
    }

    fn settle(&mut self, resource: Resource, report: Report, now: Time) {
        let was_paused = self.budget.paused_until(now).is_some();
        self.budget.settle(resource, report.usage, now);
        if let Some(until) = self.budget.paused_until(now).filter(|_| !was_paused) {
            tracing::warn!(%until, "waiting for GitHub's rate limit");
        }
        self.skew = report.skew.unwrap_or(self.skew);
        if report.healthy && self.problem.take().is_some() {
            tracing::info!("GitHub is within reach again");
        }
    }

    fn usable_token(
        &mut self,
        scope: Scope,
        rejected: Option<SecretString>,
        now: Time,
    ) -> Option<SecretString> {
        let token = self.tokens.get(&scope)?;
        if rejected.is_some_and(|rejected| rejected.expose_secret() == token.secret.expose_secret()) {
            // Whatever revoked this one has most likely revoked git's too.
            self.tokens.clear();
            return None;
        }
        token
            .renew_at
            .is_none_or(|due| now < due)
            .then(|| token.secret.clone())
    }

    fn hand_out(&mut self, scope: Scope, renewed: Result<Token, Error>) {
        for caller in self
            .renewals
            .remove(&scope)
            .into_iter()
            .flat_map(|renewal| renewal.callers)
        {
            answer(
                caller,
                renewed
                    .as_ref()
                    .map(|token| token.secret.clone())
                    .map_err(Error::clone),
            );
        }
        self.tokens.extend(renewed.map(|token| (scope, token)));
    }

    fn record(&mut self, update: Update, now: Time) {
        match update {
            Update::Role {
                account,
                role,
                asked_at,
            } => {
                if self
                    .roles
                    .peek(&account)
                    .is_none_or(|(_, earlier)| *earlier <= asked_at)
                {
                    self.roles.insert(account, (role, asked_at));
                }
            }
            Update::Unserved(optional) => {
                if self.unserved.insert(optional, now).is_none() {
                    let part = optional.fragment;
                    tracing::info!(
                        part,
                        "GitHub refuses a part of a query, so reads leave it out for an hour"
                    );
                }
            }
            Update::Problem(problem) => {
                tracing::debug!(problem, "GitHub is out of reach");
                self.problem = Some(problem);
            }
            Update::Polling { problem } => self.polling_problem = problem,
        }
    }

    fn health(&self, now: Time) -> Health {
        Health {
            rest: self.budget.rest(),
            graphql: self.budget.graphql(),
            paused_until: self.budget.paused_until(now),
            problem: self.problem.clone().or_else(|| self.polling_problem.clone()),
        }
    }
}

impl Line {
    /// Every question here is safe to repeat, so one that dies with the actor is put to its successor.
    async fn ask<T>(&self, question: impl Fn(Reply<T>) -> Message) -> Result<T, Error> {
        let waits = ConstantBuilder::new()
            .with_delay(ASK_AGAIN_AFTER)
            .with_max_times(ASK_AGAIN_TIMES);
        let answer = (|| self.0.call(&question)).retry(waits).await;
        answer.map_err(|lost| Error::new(ErrorKind::Transient, lost.to_string()))
    }
}

#[async_trait]
impl Coordinator for Line {
    async fn admit(&self, demand: Demand) -> Result<Permit, Error> {
        self.ask(|reply| Message::Admit(demand, reply)).await?
    }

    async fn token(&self, scope: Scope, rejected: Option<SecretString>) -> Result<SecretString, Error> {
        self.ask(|reply| Message::Token(scope, rejected.clone(), reply))
            .await?
    }

    async fn role(&self, account: &Account, not_before: Time) -> Result<Option<Role>, Error> {
        self.ask(|reply| Message::Role(account.clone(), not_before, reply))
            .await
    }

    async fn unserved(&self) -> Result<Vec<Optional>, Error> {
        self.ask(Message::Unserved).await
    }

    async fn health(&self) -> Health {
        let health = self.0.call(Message::Health).await;
        health.unwrap_or_else(|lost| Health {
            problem: Some(lost.to_string()),
            ..Health::default()
        })
    }

    fn record(&self, update: Update) {
        self.0.cast(Message::Record(update));
    }
}

#[async_trait]
impl GitToken for Client {
    async fn get(&self) -> worktree::Result<SecretString> {
        self.git_token()
            .await
            .map_err(|error| worktree::Error::Token(error.into()))
    }
}
