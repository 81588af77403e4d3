//! What is known of one repository's access to GitHub. None of it is ever shown to another repository's client.

use std::collections::HashMap;
use std::time::Duration;

use quick_cache::unsync::Cache;
use secrecy::{ExposeSecret, SecretString};

use crate::actors::kit::address::{Reply, answer};
use crate::actors::kit::tasks::Task;
use crate::github::Error;
use crate::github::coordinator::{Optional, Scope, Token, Update};
use crate::model::snapshot::{Account, Role};
use crate::model::time::Time;

const REMEMBERED_ROLES: usize = 4096;
/// After this long a refused field is tried again, in case a permission has been granted.
const UNSERVED_FOR: Duration = Duration::from_secs(3600);

pub struct Access {
    tokens: HashMap<Scope, Token>,
    pub renewals: HashMap<Scope, Renewal>,
    /// Each with the time at which GitHub was asked.
    roles: Cache<Account, (Role, Time)>,
    unserved: HashMap<Optional, Time>,
    problem: Option<String>,
    /// Kept apart from `problem`, which any request that succeeds clears.
    polling_problem: Option<String>,
}

/// One renewal serves all who ask while it runs.
pub struct Renewal {
    pub callers: Vec<Reply<Result<SecretString, Error>>>,
    pub _task: Task,
}

impl Access {
    /// `loaded` is the operator's token, in token mode.
    pub fn new(loaded: Option<SecretString>) -> Self {
        let token = loaded.map(|secret| {
            (
                Scope::Api,
                Token {
                    secret,
                    renew_at: None,
                },
            )
        });
        Self {
            tokens: HashMap::from_iter(token),
            renewals: HashMap::new(),
            roles: Cache::new(REMEMBERED_ROLES),
            unserved: HashMap::new(),
            problem: None,
            polling_problem: None,
        }
    }

    pub fn role(&self, account: &Account, not_before: Time) -> Option<Role> {
        let (role, asked_at) = self.roles.get(account)?;
        (*asked_at >= not_before).then_some(*role)
    }

    pub fn unserved(&mut self, now: Time) -> Vec<Optional> {
        self.unserved
            .retain(|_, refused_at| now < *refused_at + UNSERVED_FOR);
        self.unserved.keys().copied().collect()
    }

    pub fn problem(&self) -> Option<String> {
        self.problem.clone().or_else(|| self.polling_problem.clone())
    }

    pub fn usable_token(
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

    pub fn hand_out(&mut self, scope: Scope, renewed: Result<Token, Error>) {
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

    pub fn record(&mut self, update: Update, now: Time) {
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
            Update::Served => {
                if self.problem.take().is_some() {
                    tracing::info!("GitHub is within reach again");
                }
            }
            Update::Polling { problem } => self.polling_problem = problem,
        }
    }
}
