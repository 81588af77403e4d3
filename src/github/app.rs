//! What Braid does as the App itself: finding its installation, minting tokens and pointing its webhook.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::client::{http_client, join};
use super::coordinator::{Scope, Token};
use super::error::unless_gone;
use super::transport::{Answer, Call};
use super::{Client, Error, ErrorKind, Result};
use crate::model::time::Time;

/// An App that has just been made from a manifest. GitHub shows its secrets only this once.
#[derive(Debug, Deserialize)]
pub struct RegisteredApp {
    pub id: u64,
    pub slug: String,
    pub html_url: String,
    pub pem: SecretString,
    pub webhook_secret: Option<SecretString>,
}

#[derive(Default, Deserialize)]
pub(super) struct Installation {
    id: u64,
    account: Option<Installer>,
    #[serde(default)]
    pub permissions: BTreeMap<String, String>,
    #[serde(default)]
    pub events: Vec<String>,
}

/// An enterprise has no login.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Installer {
    login: String,
}

/// Ends the manifest flow by trading the code from GitHub's redirect for the App.
pub async fn convert_manifest(api_url: &Url, code: &str) -> Result<RegisteredApp> {
    let url = join(api_url, &["app-manifests", code, "conversions"])?;
    let http = http_client(api_url, crate::config::GitHub::default().timeout_seconds.0)?;
    let answer = Call::post(json!({})).send(&http, &url, None).await?;
    let expired =
        "GitHub does not know this code, which works once and for an hour: run `braid setup --app` again";
    unless_gone(answer.accepted())?
        .ok_or_else(|| Error::new(ErrorKind::Refused, expired))?
        .json()
}

impl Client {
    /// The password for git over HTTPS, with the user `x-access-token`. At least half its life is left.
    pub async fn git_token(&self) -> Result<SecretString> {
        self.git_token_other_than(None).await
    }

    /// The same, renewed if it is the one that GitHub has `rejected`.
    pub async fn git_token_other_than(&self, rejected: Option<SecretString>) -> Result<SecretString> {
        self.token_for_git(Scope::Git, rejected).await
    }

    /// A password that can only fetch, if Braid is an App. A person's token cannot be narrowed.
    pub async fn git_read_token(&self, rejected: Option<SecretString>) -> Result<SecretString> {
        self.token_for_git(Scope::GitRead, rejected).await
    }

    async fn token_for_git(&self, narrowed: Scope, rejected: Option<SecretString>) -> Result<SecretString> {
        let scope = if self.shared.credentials.is_app() {
            narrowed
        } else {
            Scope::Api
        };
        self.shared.coordinator.token(self, scope, rejected).await
    }

    pub async fn installed(&self) -> Result<bool> {
        Ok(self.find_installation().await?.is_some())
    }

    /// Where a person installs the App.
    pub async fn installation_page(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct App {
            html_url: String,
        }
        Ok(self.as_app(Call::get(), &["app"]).await?.json::<App>()?.html_url + "/installations/new")
    }

    /// Where the App's webhooks go, if anywhere.
    pub async fn hook_url(&self) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Hook {
            url: Option<String>,
        }
        match unless_gone(self.as_app(Call::get(), &["app", "hook", "config"]).await)? {
            Some(answer) => Ok(answer.json::<Hook>()?.url.filter(|url| !url.is_empty())),
            None => Ok(None),
        }
    }

    /// Points the App's webhook at `url`, with the secret that Braid checks deliveries against.
    ///
    /// Every setting is sent each time, because GitHub does not say that it keeps one that is left out.
    pub async fn set_hook_url(&self, url: &str) -> Result<()> {
        let secret = self
            .shared
            .credentials
            .webhook_secret()
            .map(ExposeSecret::expose_secret);
        let call = Call::patch(json!({ "url": url, "content_type": "json", "secret": secret }));
        self.as_app(call, &["app", "hook", "config"]).await.map(drop)
    }

    /// Gets a new token, for the coordinator to hand out.
    pub async fn renew(&self, scope: Scope) -> Result<Token> {
        let renewed = match self.shared.credentials.current_token().await {
            Ok(Some(secret)) => Ok(Token {
                secret,
                renew_at: None,
            }),
            Ok(None) => self.mint(scope).await,
            Err(error) => Err(error),
        };
        renewed.map_err(|error| match error.kind() {
            // A suspended or just removed installation says nothing about the request that needed the token.
            ErrorKind::Gone | ErrorKind::Refused => {
                let message = format!("the App gets no token ({error}): check its installation on GitHub");
                self.report_problem(Error::new(ErrorKind::Unauthorized, message))
            }
            _ => self.report_problem(error),
        })
    }

    pub(super) async fn app_slug(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct App {
            slug: String,
        }
        Ok(self.as_app(Call::get(), &["app"]).await?.json::<App>()?.slug)
    }

    pub(super) async fn installation(&self) -> Result<Installation> {
        self.find_installation().await?.ok_or_else(|| {
            let name = self.repository_name();
            let message =
                format!("the App is not installed on {name}: install it from the App's page on GitHub");
            Error::new(ErrorKind::Unauthorized, message)
        })
    }

    async fn find_installation(&self) -> Result<Option<Installation>> {
        let location = self.location();
        if let (owner, "*") = location.owner_and_name() {
            return self.installation_on(owner).await;
        }
        let call = Call::get().by_app();
        let mut found = None;
        if let Some(id) = location.id {
            found = self
                .follow(
                    &call,
                    &self.api(&["repositories", &id.to_string(), "installation"])?,
                )
                .await?;
        }
        if found.is_none() {
            found = self
                .follow(&call, &self.under(&location, &["installation"])?)
                .await?;
        }
        found.map(|answer| answer.json()).transpose()
    }

    async fn installation_on(&self, owner: &str) -> Result<Option<Installation>> {
        let all = self.all_pages_at(
            Call::get().by_app(),
            &["app", "installations"],
            |page: Vec<Installation>| page,
        );
        let is_owners = |it: &Installation| {
            it.account
                .as_ref()
                .is_some_and(|account| account.login.eq_ignore_ascii_case(owner))
        };
        Ok(all.await?.into_iter().find(is_owners))
    }

    async fn mint(&self, scope: Scope) -> Result<Token> {
        #[derive(Deserialize)]
        struct Minted {
            token: SecretString,
            expires_at: Time,
        }
        // It is looked up each time, because reinstalling the App changes its id and permissions.
        let Installation {
            id, mut permissions, ..
        } = self.installation().await?;
        let mut body = json!({});
        if scope != Scope::Api {
            permissions.retain(|name, _| scope == Scope::Git && (name == "contents" || name == "workflows"));
            // Asking for no permissions would be taken as asking for all of them.
            permissions
                .entry("contents".to_owned())
                .or_insert_with(|| "read".to_owned());
            let repository = match self.location().id {
                Some(id) => Some(id),
                None => self.confirm().await?.id,
            };
            body = json!({ "repository_ids": [repository], "permissions": permissions });
        }
        let asked_at = Time::now();
        // A spare token does no harm, so this is repeated like a read.
        let call = Call {
            write: false,
            ..Call::post(body)
        };
        let answer = self
            .as_app(call, &["app", "installations", &id.to_string(), "access_tokens"])
            .await?;
        let Minted { token, expires_at } = answer.json()?;
        let life = expires_at.since(answer.date().unwrap_or(asked_at));
        Ok(Token {
            secret: token,
            renew_at: Some(asked_at + life / 2),
        })
    }

    async fn as_app(&self, call: Call, path: &[&str]) -> Result<Answer> {
        self.exchange(&call.by_app(), &self.api(path)?).await?.accepted()
    }
}
