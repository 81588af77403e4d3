//! Keeps the user's login fresh while sessions use read-only copies of it.
//!
//! A session cannot renew its copy, which has no refresh token. So one task has the user's own program renew the
//! user's own file, outside any sandbox, under that program's own locks. Nothing ever flows back from a session.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot};

use crate::model::time::{Time, back_off};
use crate::provider::launcher::Launcher;
use crate::provider::program::send_if_open;
use crate::provider::user_settings::{Login, UserFolder};

/// How soon a session gets a token that the user's own program has renewed.
const FOLLOW_EVERY: Duration = Duration::from_secs(2);
/// The wait after a renewal has failed. Later waits double.
const FIRST_RETRY: Duration = Duration::from_secs(15);

/// The handle to the task, which ends with its last handle but never in the middle of a renewal.
#[derive(Clone)]
pub struct LoginKeeper(mpsc::UnboundedSender<Request>);

enum Request {
    Current(oneshot::Sender<Result<Option<Login>>>),
    Refused,
}

struct Keeper {
    user: UserFolder,
    launcher: Arc<Launcher>,
    /// By account.
    failures: HashMap<String, Failures>,
}

#[derive(Default)]
struct Failures {
    count: u32,
    next_try: Option<Time>,
}

impl LoginKeeper {
    /// `launcher` starts the program outside any sandbox.
    pub fn start(user: UserFolder, launcher: Arc<Launcher>) -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        let keeper = Keeper {
            user,
            launcher,
            failures: HashMap::new(),
        };
        tokio::spawn(keeper.serve(requests));
        Self(sender)
    }

    /// The login, renewed first if it is about to expire.
    pub async fn current(&self) -> Result<Option<Login>> {
        let (reply, answer) = oneshot::channel();
        send_if_open(&self.0, Request::Current(reply));
        answer.await.context("the login's keeper has stopped")?
    }

    /// The model has refused the token, so it is renewed before anyone gets it again.
    pub fn report_refusal(&self) {
        send_if_open(&self.0, Request::Refused);
    }

    /// Keeps a session's `copy` current. Never returns.
    pub async fn follow(self, copy: PathBuf) {
        loop {
            tokio::time::sleep(FOLLOW_EVERY).await;
            let updated = match self.current().await {
                Ok(Some(login)) => update(&copy, &login.text).map_err(Into::into),
                Ok(None) => update(&copy, "{}").map_err(Into::into),
                Err(error) => Err(error),
            };
            if let Err(error) = updated {
                // One program saves its login in place, so a read may find half of it.
                tracing::debug!("a session keeps its last copy of the login: {error:#}");
            }
        }
    }
}

impl Keeper {
    async fn serve(mut self, mut requests: mpsc::UnboundedReceiver<Request>) {
        while let Some(request) = requests.recv().await {
            match request {
                Request::Current(reply) => {
                    // The caller may have stopped waiting.
                    reply.send(self.renew_if_due_by(Time::now()).await).ok();
                }
                Request::Refused => {
                    if let Err(error) = self.renew_if_due_by(Time(i64::MAX)).await {
                        tracing::warn!("cannot renew the agent program's login: {error:#}");
                    }
                }
            }
        }
    }

    async fn renew_if_due_by(&mut self, deadline: Time) -> Result<Option<Login>> {
        let mut login = self.user.login()?;
        let renewals = login.as_ref().map(|login| login.renewals.clone());
        for renewal in renewals.unwrap_or_default() {
            let account = &renewal.account;
            let failures = self.failures.entry(account.clone()).or_default();
            if renewal.due > deadline || failures.next_try > Some(Time::now()) {
                continue;
            }
            let ran = self.user.conventions.renew_login(&self.launcher, account).await;
            login = self.user.login()?;
            let mut now_due = login.iter().flat_map(|login| &login.renewals);
            let is_renewed = now_due.any(|it| it.account == *account && it.due > Time::now());
            if is_renewed {
                *failures = Failures::default();
                continue;
            }
            failures.count += 1;
            failures.next_try = Some(Time::now() + back_off(FIRST_RETRY, failures.count));
            let error = ran.err().map(|error| format!("{error:#}"));
            tracing::warn!(
                provider = self.launcher.name,
                account,
                error,
                "the login was not renewed"
            );
        }
        Ok(login)
    }
}

/// The file is mounted, so it cannot be replaced. It is overwritten in one call, padded so that it never shrinks.
fn update(copy: &Path, text: &str) -> io::Result<()> {
    let old = std::fs::read_to_string(copy)?;
    if old.trim_end() == text {
        return Ok(());
    }
    let padding = " ".repeat(old.len().saturating_sub(text.len()));
    let file = std::fs::File::options().write(true).open(copy)?;
    file.write_all_at(format!("{text}{padding}").as_bytes(), 0)
}
