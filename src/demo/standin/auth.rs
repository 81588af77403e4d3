//! Who a request is from, what they may do, and how much of their rate limit is left.

use std::collections::BTreeMap;
use std::time::Instant;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use rustls::pki_types::PrivatePkcs1KeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::StandIn;
use super::repositories::Repository;
use super::state::{Answer, REPOSITORY, Refusal, State, id_of};
use crate::model::ids::random_hex;
use crate::model::snapshot::Role;
use crate::model::time::Time;

pub const OPERATOR: &str = "operator";
pub const TOKEN: &str = "gho_standin_personal_token";
pub const APP_ID: u64 = 123_456;
pub const APP_BOT: &str = "braid-app[bot]";
pub const APP_KEY: &str = include_str!("throwaway-app-key.pem");
pub const WEBHOOK_SECRET: &str = "standin-webhook-secret";

/// Each event that an App can subscribe to, and the permission that it takes.
pub(super) const EVENTS: [(&str, &str); 14] = [
    ("issues", "issues"),
    ("issue_comment", "issues"),
    ("sub_issues", "issues"),
    ("issue_dependencies", "issues"),
    ("pull_request", "pull_requests"),
    ("pull_request_review", "pull_requests"),
    ("pull_request_review_comment", "pull_requests"),
    ("pull_request_review_thread", "pull_requests"),
    ("check_suite", "checks"),
    ("check_run", "checks"),
    ("status", "statuses"),
    ("workflow_run", "actions"),
    ("projects_v2_item", "organization_projects"),
    ("repository", "metadata"),
];

/// The one App. Registering a manifest replaces it, keeping its id and key.
#[derive(Clone, Debug)]
pub struct App {
    pub slug: String,
    /// `read` or `write`, by permission.
    pub permissions: BTreeMap<String, String>,
    pub events: Vec<String>,
    pub installed: bool,
    /// It changes with each installation.
    pub installation_id: u64,
    pub webhook_url: Option<String>,
    pub webhook_secret: String,
    /// `json` or `form`.
    pub webhook_content_type: String,
    pub(super) setup_url: Option<String>,
    pub(super) manifest_code: Option<String>,
}

/// What kind of token [`TOKEN`] is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TokenKind {
    Classic {
        scopes: &'static str,
    },
    /// It shows no scopes, and no permission lets it read check runs.
    FineGrained,
}

#[derive(Clone)]
pub(super) struct Token {
    expires: Instant,
    permissions: BTreeMap<String, String>,
    reach: Reach,
}

/// The repositories that an installation's token is for.
#[derive(Clone)]
pub(super) struct Reach {
    owner: String,
    /// If the token was narrowed to one.
    repository: Option<u64>,
}

#[derive(Clone)]
pub(super) struct Caller {
    pub login: String,
    pub token: String,
    pub credential: Credential,
    /// Only an installation has one.
    pub reach: Option<Reach>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Credential {
    Jwt,
    Installation(BTreeMap<String, String>),
    Personal(Role),
}

#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub limit: u64,
    pub used: u64,
    pub resets: Instant,
}

impl Default for App {
    fn default() -> Self {
        let write = ["issues", "pull_requests", "contents"].map(|name| (name, "write"));
        let read = [
            "metadata",
            "checks",
            "statuses",
            "actions",
            "organization_projects",
        ]
        .map(|it| (it, "read"));
        Self {
            slug: APP_BOT.replace("[bot]", ""),
            permissions: write
                .into_iter()
                .chain(read)
                .map(|(name, to)| (name.into(), to.into()))
                .collect(),
            events: EVENTS.iter().map(|(event, _)| (*event).into()).collect(),
            installed: true,
            installation_id: 4_400_000_001,
            webhook_url: None,
            webhook_secret: WEBHOOK_SECRET.into(),
            webhook_content_type: "json".into(),
            setup_url: None,
            manifest_code: None,
        }
    }
}

impl App {
    pub fn bot(&self) -> String {
        format!("{}[bot]", self.slug)
    }
}

impl StandIn {
    /// Changes the App's permissions, events or webhook. Tokens made earlier keep their permissions.
    pub fn configure_app(&self, change: impl FnOnce(&mut App)) {
        self.change(|state| change(&mut state.app));
    }

    /// What the App has written so far then appears under its new login too.
    pub fn rename_app(&self, slug: &str) {
        self.change(|state| {
            let former = state.app.bot();
            state.app.slug = slug.into();
            let login = state.app.bot();
            for item in state.items.values_mut() {
                let authors = item.comments.iter_mut().map(|comment| &mut comment.author);
                for author in authors
                    .chain([&mut item.author])
                    .filter(|author| **author == former)
                {
                    author.clone_from(&login);
                }
            }
        });
    }

    /// A token of the App's installation, such as a workflow finds in `GITHUB_TOKEN`.
    pub fn installation_token(&self) -> String {
        let minted = self
            .change(|state| state.mint_token(&json!({})))
            .expect("nothing extra was asked for");
        minted["token"].as_str().expect("a token is text").to_owned()
    }

    pub fn uninstall_app(&self) {
        self.change(|state| {
            state.announce_installation("deleted");
            state.app.installed = false;
            state.tokens.clear();
        });
    }

    pub fn install_app(&self) {
        self.change(State::install);
    }

    /// Refuses the personal token and every installation token, new ones too, until they are restored.
    pub fn revoke_tokens(&self) {
        self.change(|state| state.tokens_revoked = true);
    }

    pub fn restore_tokens(&self) {
        self.change(|state| state.tokens_revoked = false);
    }

    /// Ends the life of the installation tokens made so far.
    pub fn expire_tokens(&self) {
        self.change(|state| state.tokens.clear());
    }
}

impl Caller {
    pub fn may(&self, permission: &str, write: bool) -> bool {
        match &self.credential {
            Credential::Jwt => false,
            Credential::Installation(granted) => allows(granted, permission, write),
            Credential::Personal(role) => *role >= if write { Role::Write } else { Role::Read },
        }
    }

    pub fn needs(&self, permission: &str, write: bool) -> Answer {
        let who = if self.is_personal() {
            "personal access token"
        } else {
            "integration"
        };
        let refusal = || Refusal::new(403, format!("Resource not accessible by {who}"));
        self.may(permission, write).then_some(()).ok_or_else(refusal)
    }

    pub fn is_personal(&self) -> bool {
        matches!(self.credential, Credential::Personal(_))
    }
}

impl Budget {
    pub fn remaining(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }
}

impl State {
    pub(super) fn authenticate(&self, authorization: Option<&str>) -> Answer<Caller> {
        let token = match authorization.and_then(|header| header.split_once(' ')) {
            Some((scheme, pair)) if scheme.eq_ignore_ascii_case("basic") => {
                password(pair).unwrap_or_default()
            }
            Some((_, token)) => token.to_owned(),
            None => return Err(Refusal::new(401, "Requires authentication")),
        };
        let (login, credential) = match self.tokens.get(&token) {
            None if token.starts_with("eyJ") => self
                .verify_jwt(&token)
                .map(|()| (self.app.bot(), Credential::Jwt))?,
            None if token == TOKEN && !self.tokens_revoked => {
                (OPERATOR.into(), Credential::Personal(self.role(OPERATOR)))
            }
            Some(known) if Instant::now() < known.expires && !self.tokens_revoked => (
                self.app.bot(),
                Credential::Installation(known.permissions.clone()),
            ),
            _ => return Err(Refusal::new(401, "Bad credentials")),
        };
        let reach = self.tokens.get(&token).map(|known| known.reach.clone());
        Ok(Caller {
            login,
            token,
            credential,
            reach,
        })
    }

    /// A private repository is hidden from those who cannot read it.
    pub(super) fn is_visible_to(&self, caller: &Caller) -> bool {
        self.shows(&self.current, caller)
    }

    pub(super) fn shows(&self, repository: &Repository, caller: &Caller) -> bool {
        let Some(reach) = &caller.reach else {
            return repository.role(&caller.login) != Role::None;
        };
        let is_within =
            reach.owner == repository.owner() && reach.repository.is_none_or(|id| id == repository.id);
        is_within && repository.is_selected
    }

    pub(super) fn has_app(&self, repository: &Repository) -> bool {
        self.app.installed && repository.is_selected
    }

    /// Each owner has an installation of its own.
    pub(super) fn installation_id(&self) -> u64 {
        if REPOSITORY.split('/').next() == Some(self.owner()) {
            return self.app.installation_id;
        }
        self.app.installation_id + id_of(self.owner())
    }

    /// Refuses a fine-grained token, which cannot be given the Checks permission.
    pub(super) fn may_read_check_runs(&self, caller: &Caller) -> Answer {
        if caller.is_personal() && self.settings.personal_token == TokenKind::FineGrained {
            return Err(Refusal::new(
                403,
                "Resource not accessible by personal access token",
            ));
        }
        Ok(())
    }

    pub(super) fn mint_token(&mut self, request: &Value) -> Answer<Value> {
        let list = |key: &str| request[key].as_array().cloned().unwrap_or_default();
        let named = |name: &Value| {
            name.as_str()
                .is_some_and(|name| name.eq_ignore_ascii_case(self.name()))
        };
        if !list("repositories").iter().all(named) || list("repository_ids").iter().any(|id| *id != self.id) {
            return Err(Refusal::invalid(
                "There is at least one repository that does not exist or is not accessible to the parent installation.",
            ));
        }
        let asked: Option<BTreeMap<String, String>> = serde_json::from_value(request["permissions"].clone())
            .map_err(|error| Refusal::invalid(error.to_string()))?;
        let mut permissions = asked.unwrap_or_else(|| self.app.permissions.clone());
        if !permissions
            .iter()
            .all(|(name, to)| allows(&self.app.permissions, name, to != "read"))
        {
            return Err(Refusal::invalid(
                "The permissions requested are not granted to this installation.",
            ));
        }
        permissions.insert("metadata".into(), "read".into());
        let (token, lifetime) = (
            format!("ghs_{APP_ID}_{}", random_hex().repeat(8)),
            self.settings.token_lifetime,
        );
        let reply = json!({
            "token": token,
            "expires_at": (self.now() + lifetime).to_string(),
            "permissions": permissions,
            "repository_selection": "selected",
        });
        let is_narrowed = !list("repositories").is_empty() || !list("repository_ids").is_empty();
        let reach = Reach {
            owner: self.owner().to_owned(),
            repository: is_narrowed.then_some(self.id),
        };
        self.tokens.insert(
            token,
            Token {
                expires: Instant::now() + lifetime,
                permissions,
                reach,
            },
        );
        Ok(reply)
    }

    pub(super) fn install(&mut self) {
        if !self.app.installed {
            self.app.installed = true;
            self.app.installation_id += 1;
            self.announce_installation("created");
        }
    }

    /// `resource` is `core` or `graphql`.
    pub(super) fn budget(&mut self, caller: &Caller, resource: &'static str) -> &mut Budget {
        let now = Instant::now();
        let fresh = Budget {
            limit: self.settings.rate_limit,
            used: 0,
            resets: now + self.settings.rate_window,
        };
        let account = caller.reach.as_ref().map_or(&caller.login, |reach| &reach.owner);
        let budget = self.budgets.entry((account.clone(), resource)).or_insert(fresh);
        if budget.resets <= now {
            *budget = fresh;
        }
        (budget.limit, budget.resets) = (fresh.limit, budget.resets.min(fresh.resets));
        budget
    }

    /// Rounded up, so that a client that waits until then finds the budget renewed.
    pub(super) fn reset_time(&self, budget: &Budget) -> Time {
        let exact =
            self.skewed_now() + self.advanced + budget.resets.saturating_duration_since(Instant::now());
        Time(exact.0 + 1000).whole_seconds()
    }

    fn verify_jwt(&self, jwt: &str) -> Answer {
        let refuse = |message: &str| Refusal::new(401, message);
        let claims = signed_claims(jwt).ok_or_else(|| refuse("A JSON web token could not be decoded"))?;
        if claims["iss"] != APP_ID && claims["iss"] != APP_ID.to_string().as_str() {
            return Err(Refusal::new(404, "Integration not found"));
        }
        let at = |now: Time| match (claims["iat"].as_i64(), claims["exp"].as_i64(), now.0 / 1000) {
            (iat, _, now) if iat.is_none_or(|iat| iat > now) => Err(refuse(
                "'Issued at' claim ('iat') must be an Integer representing a time in the past",
            )),
            (_, Some(exp), now) if exp > now + 600 => {
                Err(refuse("'Expiration time' claim ('exp') is too far in the future"))
            }
            (_, Some(exp), now) if exp > now => Ok(()),
            _ => Err(refuse(
                "'Expiration time' claim ('exp') must be a numeric value in the future",
            )),
        };
        // A client may go by its own clock or by the `Date` header, which a story may have advanced.
        at(self.skewed_now()).or_else(|_| at(self.now()))
    }
}

fn allows(granted: &BTreeMap<String, String>, permission: &str, write: bool) -> bool {
    granted
        .get(permission)
        .is_some_and(|level| !write || level == "write")
}

fn password(basic: &str) -> Option<String> {
    Some(
        String::from_utf8(BASE64_STANDARD.decode(basic).ok()?)
            .ok()?
            .split_once(':')?
            .1
            .into(),
    )
}

fn signed_claims(jwt: &str) -> Option<Value> {
    let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    let json = |part: &str| serde_json::from_slice::<Value>(&decode(part)?).ok();
    let (message, signature) = jwt.rsplit_once('.')?;
    let (header, claims) = message.split_once('.')?;
    let der = PrivatePkcs1KeyDer::from_pem_slice(APP_KEY.as_bytes()).expect("the committed key is PEM");
    let key = RsaKeyPair::from_der(der.secret_pkcs1_der()).expect("the committed key is RSA");
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public());
    public.verify(message.as_bytes(), &decode(signature)?).ok()?;
    json(claims).filter(|_| json(header).is_some_and(|header| header["alg"] == "RS256"))
}
