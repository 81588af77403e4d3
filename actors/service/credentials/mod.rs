//! The Credentials actor owns what [`Client`]s share. Each repository has its own tokens and remembered roles. All
//! that use one installation or token have one rate budget.
//!
//! It calls no actor. Clients send their own requests, and only the renewal of a token runs in a task here.
//! Everything that it holds can be learnt again, so a successor starts empty and waiting callers ask it anew.

mod access;
mod budgets;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::{ConstantBuilder, Retryable};
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SpawnErr};
use secrecy::SecretString;

use self::access::{Access, Renewal};
use self::budgets::BudgetQueue;
use crate::actors::kit::address::{Address, Reply, answer};
use crate::actors::kit::tasks::Task;
use crate::actors::kit::{Handled, child};
use crate::config;
use crate::github::budget::{Demand, Resource};
use crate::github::coordinator::{Coordinator, Optional, Permit, Report, Scope, Token, Update};
use crate::github::{Client, Credentials, Error, ErrorKind};
use crate::model::health::Health;
use crate::model::snapshot::{Account, Role};
use crate::model::time::Time;
use crate::worktree::{self, GitToken};

/// A caller that has lost an answer goes on asking successors for ten seconds.
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(20);
const ASK_AGAIN_TIMES: usize = 500;

/// One repository's way to GitHub.
#[derive(Clone)]
pub struct CredentialsHandle {
    link: Arc<Link>,
    client: Client,
}

/// Whose rate limits a repository's requests count against. An App has one installation for each owner.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum AccountKey {
    Token,
    Installation(Arc<str>),
}

/// Tells one [`Link`]'s state from another's.
type LinkId = u64;

enum Message {
    Admit(AccountKey, Demand, Reply<Result<Permit, Error>>),
    Finished(AccountKey, Resource, Report),
    /// A wait that the budget set has passed.
    Due(AccountKey),
    Token(LinkId, TokenRequest, Reply<Result<SecretString, Error>>),
    Renewed(LinkId, Scope, Result<Token, Error>),
    Role(LinkId, Account, Time, Reply<Option<Role>>),
    Unserved(LinkId, Reply<Vec<Optional>>),
    Record(LinkId, Update),
    Health(LinkId, AccountKey, Reply<Health>),
    Closed(LinkId),
}

struct TokenRequest {
    client: Client,
    scope: Scope,
    rejected: Option<SecretString>,
}

struct State {
    credentials: Credentials,
    budgets: HashMap<AccountKey, BudgetQueue>,
    accesses: HashMap<LinkId, Access>,
    /// How many milliseconds GitHub's clock is ahead.
    skew: i64,
}

struct CredentialsActor(CredentialsHandle);

/// How the clients of one repository reach the actor, across its restarts.
struct Link {
    address: Address<Message>,
    id: LinkId,
    account: AccountKey,
}

impl CredentialsHandle {
    pub fn new(config: &config::GitHub, credentials: Credentials) -> Result<Self, Error> {
        let link = Link::new(Address::default(), config);
        Ok(Self {
            client: Client::new(config, credentials, link.clone())?,
            link,
        })
    }

    /// A handle to the same actor, for the repository that `config` names.
    pub fn for_repository(&self, config: &config::GitHub) -> Self {
        let link = Link::new(self.link.address.clone(), config);
        Self {
            client: self.client.sibling(config, link.clone()),
            link,
        }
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
        self.link.record(Update::Polling { problem });
    }

    pub async fn health(&self) -> Health {
        self.link.health().await
    }
}

impl AccountKey {
    pub fn of(config: &config::GitHub) -> Self {
        match config.app {
            Some(_) => Self::Installation(crate::github::manifest::owner_login(config).to_lowercase().into()),
            None => Self::Token,
        }
    }
}

impl Actor for CredentialsActor {
    type Msg = Message;
    type State = State;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Message>, (): ()) -> Result<State, ActorProcessingErr> {
        self.0.link.address.bind(myself);
        Ok(State {
            credentials: self.0.client.credentials().clone(),
            budgets: HashMap::new(),
            accesses: HashMap::new(),
            skew: 0,
        })
    }

    async fn handle(&self, myself: ActorRef<Message>, message: Message, state: &mut State) -> Handled {
        let now = Time::now();
        match message {
            Message::Admit(account, demand, reply) => {
                let queue = state.budget_queue(&account);
                queue.enqueue(demand, reply);
                queue.grant(&myself, &account, now);
            }
            Message::Finished(account, resource, report) => {
                state.settle(&account, resource, report, now);
                state.budget_queue(&account).grant(&myself, &account, now);
            }
            Message::Due(account) => state.budget_queue(&account).grant(&myself, &account, now),
            Message::Token(link, request, reply) => state.give_token(&myself, link, request, reply),
            Message::Renewed(link, scope, renewed) => state.access(link).hand_out(scope, renewed),
            Message::Role(link, account, not_before, reply) => {
                answer(reply, state.access(link).role(&account, not_before))
            }
            Message::Unserved(link, reply) => answer(reply, state.access(link).unserved(now)),
            Message::Record(link, update) => state.access(link).record(update, now),
            Message::Health(link, account, reply) => answer(reply, state.health(link, &account, now)),
            Message::Closed(link) => drop(state.accesses.remove(&link)),
        }
        Ok(())
    }
}

impl State {
    fn budget_queue(&mut self, account: &AccountKey) -> &mut BudgetQueue {
        self.budgets.entry(account.clone()).or_default()
    }

    fn access(&mut self, link: LinkId) -> &mut Access {
        let new = || Access::new(self.credentials.loaded_token().cloned());
        self.accesses.entry(link).or_insert_with(new)
    }

    fn give_token(
        &mut self,
        myself: &ActorRef<Message>,
        link: LinkId,
        TokenRequest {
            client,
            scope,
            rejected,
        }: TokenRequest,
        reply: Reply<Result<SecretString, Error>>,
    ) {
        let now = Time::now();
        if scope == Scope::App {
            return answer(reply, self.credentials.jwt(Time(now.0 + self.skew)));
        }
        let access = self.access(link);
        if let Some(secret) = access.usable_token(scope, rejected, now) {
            return answer(reply, Ok(secret));
        }
        let renew = async move { Message::Renewed(link, scope, client.renew(scope).await) };
        let start = || Renewal {
            callers: Vec::new(),
            _task: Task::report(myself, renew),
        };
        access
            .renewals
            .entry(scope)
            .or_insert_with(start)
            .callers
            .push(reply);
    }

    fn settle(&mut self, account: &AccountKey, resource: Resource, report: Report, now: Time) {
        self.skew = report.skew.unwrap_or(self.skew);
        let budget = &mut self.budget_queue(account).budget;
        let was_paused = budget.paused_until(now).is_some();
        budget.settle(resource, report.usage, now);
        if let Some(until) = budget.paused_until(now).filter(|_| !was_paused) {
            tracing::warn!(%until, "waiting for GitHub's rate limit");
        }
    }

    fn health(&mut self, link: LinkId, account: &AccountKey, now: Time) -> Health {
        let problem = self.access(link).problem();
        let budget = &self.budget_queue(account).budget;
        Health {
            rest: budget.rest(),
            graphql: budget.graphql(),
            paused_until: budget.paused_until(now),
            problem,
        }
    }
}

impl Link {
    fn new(address: Address<Message>, config: &config::GitHub) -> Arc<Self> {
        Arc::new(Self {
            address,
            id: fastrand::u64(..),
            account: AccountKey::of(config),
        })
    }

    /// Every question here is safe to repeat, so one that dies with the actor is put to its successor.
    async fn ask<T>(&self, question: impl Fn(Reply<T>) -> Message) -> Result<T, Error> {
        let waits = ConstantBuilder::new()
            .with_delay(ASK_AGAIN_AFTER)
            .with_max_times(ASK_AGAIN_TIMES);
        let answer = (|| self.address.call(&question)).retry(waits).await;
        answer.map_err(|lost| Error::new(ErrorKind::Transient, lost.to_string()))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.address.cast(Message::Closed(self.id));
    }
}

#[async_trait]
impl Coordinator for Arc<Link> {
    async fn admit(&self, demand: Demand) -> Result<Permit, Error> {
        self.ask(|reply| Message::Admit(self.account.clone(), demand, reply))
            .await?
    }

    async fn token(
        &self,
        client: &Client,
        scope: Scope,
        rejected: Option<SecretString>,
    ) -> Result<SecretString, Error> {
        let request = || TokenRequest {
            client: client.clone(),
            scope,
            rejected: rejected.clone(),
        };
        self.ask(|reply| Message::Token(self.id, request(), reply))
            .await?
    }

    async fn role(&self, account: &Account, not_before: Time) -> Result<Option<Role>, Error> {
        self.ask(|reply| Message::Role(self.id, account.clone(), not_before, reply))
            .await
    }

    async fn unserved(&self) -> Result<Vec<Optional>, Error> {
        self.ask(|reply| Message::Unserved(self.id, reply)).await
    }

    async fn health(&self) -> Health {
        let health = self
            .address
            .call(|reply| Message::Health(self.id, self.account.clone(), reply));
        health.await.unwrap_or_else(|lost| Health {
            problem: Some(lost.to_string()),
            ..Health::default()
        })
    }

    fn record(&self, update: Update) {
        self.address.cast(Message::Record(self.id, update));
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
