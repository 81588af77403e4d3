//! Which repository Braid serves, and as whom. The id is the truth: a name can change, and pass to another.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::budget::Resource;
use super::error::unless_gone;
use super::transport::{Answer, Call};
use super::{Client, Error, ErrorKind, Result};
use crate::config::Profile;
use crate::model::snapshot::Account;
use crate::model::time::Time;

/// For this long after GitHub has matched the name to the id, reads rely on it.
const NAME_TRUSTED_FOR: Duration = Duration::from_secs(10);
/// Just long enough that no request comes between an agent's write and the reread that cleared it.
const NAME_TRUSTED_BY_WRITES_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Identity {
    /// The author of Braid's writes.
    pub me: Account,
    /// The address that GitHub links to that account.
    #[serde(skip)]
    pub commit_email: String,
    pub repository_id: u64,
    /// Its id in GraphQL.
    #[serde(skip)]
    pub node_id: String,
    /// `owner/name`, as it is called now.
    pub name: String,
    pub clone_url: String,
    pub html_url: String,
    pub private: bool,
    pub archived: bool,
    pub owned_by_organization: bool,
    pub has_issues: bool,
    pub has_pull_requests: bool,
    pub default_branch: String,
    /// GitHub's clock, to the second.
    pub now: Time,
    /// The installation's permissions, such as `issues: write`. Empty in token mode.
    pub permissions: BTreeMap<String, String>,
    /// The webhook events that the installation is sent. Empty in token mode.
    pub events: Vec<String>,
    /// A classic token's scopes. Other credentials have none to show.
    pub scopes: Option<Vec<String>>,
    /// In token mode, whether the token's owner may push.
    pub can_push: Option<bool>,
}

#[derive(Clone, Default)]
pub(super) struct Location {
    pub name: String,
    pub id: Option<u64>,
    pub pulls_turned_off: bool,
    is_private: bool,
    etag: Option<String>,
    confirmed_at: Time,
}

#[derive(Deserialize)]
struct User {
    id: u64,
    login: String,
}

#[derive(Deserialize)]
struct Named {
    id: u64,
    private: bool,
    full_name: String,
    /// Older servers cannot turn them off, and do not say.
    has_pull_requests: Option<bool>,
}

#[derive(Deserialize)]
struct Details {
    id: u64,
    node_id: String,
    full_name: String,
    clone_url: String,
    html_url: String,
    private: bool,
    #[serde(default)]
    archived: bool,
    permissions: Option<BTreeMap<String, bool>>,
    owner: Owner,
    has_issues: bool,
    has_pull_requests: Option<bool>,
    default_branch: String,
}

#[derive(Deserialize)]
struct Owner {
    #[serde(rename = "type")]
    kind: String,
}

impl Location {
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    pub fn owner_and_name(&self) -> (&str, &str) {
        self.name.split_once('/').unwrap_or((&self.name, ""))
    }
}

impl Identity {
    /// What is wrong, and its remedy, if a profile takes the token's owner for an agent.
    pub fn actor_obstacle(&self, profiles: &[Profile]) -> Option<(String, &'static str)> {
        let mut actors = profiles.iter().flat_map(|profile| &profile.actor);
        if self.me.is_bot() || !actors.any(|actor| self.me.is(actor)) {
            return None;
        }
        let owner = &self.me.login;
        let cause = format!(
            "a profile's `actor` is {owner}, who owns the token, so their own comments would never wake an agent"
        );
        Some((cause, "remove `actor`, or use another account"))
    }

    /// The login of the person or organization that owns the repository.
    pub fn owner(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }

    /// Why no write can succeed, if GitHub says so, and the remedy.
    pub fn obstacle(&self) -> Option<(String, &'static str)> {
        if self.archived {
            return Some((
                "the repository is archived, and so read-only".into(),
                "unarchive it in its settings",
            ));
        }
        if self.can_push == Some(false) {
            return Some((
                format!("{} cannot push", self.me.login),
                "use an account with write access",
            ));
        }
        None
    }
}

impl Client {
    pub async fn identify(&self) -> Result<Identity> {
        self.identify_as(None).await
    }

    /// Given the id from an earlier run, finds that repository whatever the configured name leads to now.
    pub async fn identify_as(&self, known_repository_id: Option<u64>) -> Result<Identity> {
        self.update_location(|location| {
            location.id = known_repository_id.or(location.id);
            location.etag = None;
            // The name was matched to another id, if to any.
            location.confirmed_at = Time::default();
        });
        let answer = self.find_repository(None).await?;
        let details: Details = answer.json()?;
        let (user, installation) = if self.shared.credentials.is_app() {
            let (slug, installation) = tokio::try_join!(self.app_slug(), self.installation())?;
            (
                self.user(&["users", &format!("{slug}[bot]")]).await?,
                installation,
            )
        } else {
            (self.token_owner().await?, Default::default())
        };
        let me = Account::new(&user.login);
        self.shared.viewer.store(Some(me.clone().into()));
        let scopes = |list: &str| {
            list.split([',', ' '])
                .filter(|s| !s.is_empty())
                .map(str::to_owned)
                .collect()
        };
        // An installation has no role, so GitHub says that it cannot push whatever it may do.
        let rights = if me.is_bot() { None } else { details.permissions };
        Ok(Identity {
            commit_email: format!("{}+{}@users.noreply.github.com", user.id, user.login),
            me,
            repository_id: details.id,
            node_id: details.node_id,
            name: details.full_name,
            clone_url: details.clone_url,
            html_url: details.html_url,
            private: details.private,
            archived: details.archived,
            owned_by_organization: details.owner.kind == "Organization",
            has_issues: details.has_issues,
            has_pull_requests: details.has_pull_requests != Some(false),
            default_branch: details.default_branch,
            now: answer.date().unwrap_or_else(Time::now),
            permissions: installation.permissions,
            events: installation.events,
            scopes: answer.header("x-oauth-scopes").map(scopes),
            can_push: rights.and_then(|rights| rights.get("push").copied()),
        })
    }

    async fn user(&self, path: &[&str]) -> Result<User> {
        self.exchange(&Call::get(), &self.api(path)?)
            .await?
            .accepted()?
            .json()
    }

    /// An installation's token, such as a workflow's `GITHUB_TOKEN`, is refused at `/user`. GraphQL names its bot.
    async fn token_owner(&self) -> Result<User> {
        let refusal = match self.user(&["user"]).await {
            Err(error) if error.kind() == ErrorKind::Refused => error,
            outcome => return outcome,
        };
        let query = Call::post(json!({ "query": "query Viewer { viewer { login } }" }));
        let query = Call {
            resource: Resource::GraphQl,
            write: false,
            ..query
        };
        let reply: Value = self
            .exchange(&query, &self.graphql_url()?)
            .await?
            .accepted()?
            .json()?;
        let login = reply["data"]["viewer"]["login"].as_str().ok_or(refusal)?;
        self.user(&["users", &bot_account(login).login]).await
    }

    /// Asks GitHub now.
    pub async fn is_private(&self) -> Result<bool> {
        Ok(self.confirm().await?.is_private)
    }

    /// The id of the repository to which the configured name leads.
    pub async fn repository_id(&self) -> Result<u64> {
        self.confirm().await?.id.ok_or_else(|| self.out_of_sight())
    }

    pub async fn can_be_assigned(&self, login: &str) -> Result<bool> {
        Ok(unless_gone(self.rest(Call::get(), &["assignees", login]).await)?.is_some())
    }

    /// `owner/name`, as last seen.
    pub fn repository_name(&self) -> String {
        self.location().name
    }

    pub(super) fn location(&self) -> Location {
        Location::clone(&self.shared.location.load())
    }

    /// `change` runs again if another client changed the location meanwhile.
    fn update_location(&self, change: impl Fn(&mut Location)) {
        self.shared.location.rcu(|current| {
            let mut next = Location::clone(current);
            change(&mut next);
            next
        });
    }

    /// Braid's account, as the latest read of an item named it. An App or a person can be renamed while Braid
    /// runs, and all that they have written then appears under the new login.
    pub fn viewer(&self) -> Option<Account> {
        self.shared.viewer.load().as_deref().cloned()
    }

    pub(super) fn note_viewer(&self, login: &str) {
        let was_bot = self.viewer().is_some_and(|viewer| viewer.is_bot());
        let account = if was_bot {
            bot_account(login)
        } else {
            Account::new(login)
        };
        self.shared.viewer.store(Some(account.into()));
    }

    /// Makes a REST call under the repository. It fails as `Gone` only if the repository is still in sight.
    pub(super) async fn rest(&self, call: Call, path: &[&str]) -> Result<Answer> {
        let answer = self.rest_any_status(call, path).await?;
        if answer.is_redirect() {
            return Err(Error::new(
                ErrorKind::Gone,
                "it has been transferred to another repository",
            ));
        }
        let is_for_pulls = path.first() == Some(&"pulls");
        if is_for_pulls && answer.status == StatusCode::NOT_FOUND && self.location().pulls_turned_off {
            return Err(Error::new(
                ErrorKind::Refused,
                "pull requests are turned off in the repository's settings",
            ));
        }
        answer.accepted()
    }

    pub(super) async fn rest_any_status(&self, call: Call, path: &[&str]) -> Result<Answer> {
        let trusted_for = if call.write {
            NAME_TRUSTED_BY_WRITES_FOR
        } else {
            NAME_TRUSTED_FOR
        };
        if self.location().confirmed_at + trusted_for < Time::now() {
            self.confirm().await?;
        }
        self.rest_unconfirmed(call, path).await
    }

    /// Follows a rename, but leaves it to the caller to [`confirm`](Self::confirm) whose answer this is.
    pub(super) async fn rest_unconfirmed(&self, call: Call, path: &[&str]) -> Result<Answer> {
        let location = self.location();
        let answer = self.exchange(&call, &self.under(&location, path)?).await?;
        if answer.is_redirect() || answer.status == StatusCode::NOT_FOUND {
            let current = self.confirm().await?;
            if current.name != location.name {
                return self.exchange(&call, &self.under(&current, path)?).await;
            }
        }
        Ok(answer)
    }

    pub(super) fn under(&self, location: &Location, path: &[&str]) -> Result<Url> {
        let (owner, name) = location.owner_and_name();
        self.api(&[&["repos", owner, name], path].concat())
    }

    /// Asks GitHub what the repository is called now, which is free if nothing about it has changed.
    pub(super) async fn confirm(&self) -> Result<Location> {
        self.find_repository(self.location().etag).await?;
        Ok(self.location())
    }

    /// Takes note of a repository's name, and says whether it is the one that Braid serves.
    pub(super) fn recognise(&self, id: u64, name: &str) -> bool {
        let before = self.location();
        if before.id.is_some_and(|known| known != id) {
            return false;
        }
        if before.name != name {
            tracing::info!(from = before.name, to = name, "following the repository's name");
        }
        self.update_location(|location| {
            if location.name != name {
                *location = Location::named(name);
            }
            location.id = Some(id);
            location.confirmed_at = Time::now();
        });
        true
    }

    /// Reads `url`, following one redirect within the API. `None` if nothing is to be seen there.
    pub(super) async fn follow(&self, call: &Call, url: &Url) -> Result<Option<Answer>> {
        let mut answer = self.exchange(call, url).await?;
        if answer.is_redirect()
            && let Some(next) = answer.header("location").and_then(|next| url.join(next).ok())
            && next.origin() == url.origin()
        {
            answer = self
                .exchange(
                    &Call {
                        etag: None,
                        ..call.clone()
                    },
                    &next,
                )
                .await?;
        }
        unless_gone(answer.accepted())
    }

    async fn find_repository(&self, etag: Option<String>) -> Result<Answer> {
        let location = self.location();
        let by_name = (Call { etag, ..Call::get() }, self.under(&location, &[]));
        let by_id = location
            .id
            .map(|id| (Call::get(), self.api(&["repositories", &id.to_string()])));
        for (call, url) in [by_name].into_iter().chain(by_id) {
            let answer = match self.follow(&call, &url?).await {
                Ok(Some(answer)) => answer,
                Ok(None) => continue,
                // Single sign-on, an address list or a suspension bars the whole repository, until it is lifted.
                Err(error) if error.kind() == ErrorKind::Refused => {
                    return Err(self.report_problem(Error::new(ErrorKind::Unauthorized, error.to_string())));
                }
                Err(error) => return Err(error),
            };
            if answer.status == StatusCode::NOT_MODIFIED {
                self.update_location(|location| location.confirmed_at = Time::now());
                return Ok(answer);
            }
            let Named {
                id,
                private,
                full_name,
                has_pull_requests,
            } = answer.json()?;
            if self.recognise(id, &full_name) {
                self.update_location(|location| {
                    location.etag = answer.header("etag").map(Into::into);
                    location.pulls_turned_off = has_pull_requests == Some(false);
                    location.is_private = private;
                });
                return Ok(answer);
            }
        }
        Err(self.out_of_sight())
    }

    pub(super) fn out_of_sight(&self) -> Error {
        let access = if self.shared.credentials.is_app() {
            "the App is installed on it"
        } else {
            "the token may read it"
        };
        let name = self.repository_name();
        let message = format!(
            "cannot see the repository {name}: check its name (--repo, github.repository or [[repositories]]), --api-url or github.api_url, and that {access}"
        );
        self.report_problem(Error::new(ErrorKind::Unauthorized, message))
    }
}

/// REST always ends a bot's login with `[bot]`, and GraphQL only in places.
fn bot_account(login: &str) -> Account {
    Account::new(format!("{}[bot]", login.trim_end_matches("[bot]")))
}
