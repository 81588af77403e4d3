//! Where Braid's authority on GitHub comes from: an App's key, or the operator's token.

use std::fmt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use secrecy::SecretString;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::jwt::AppKey;
use super::{Error, ErrorKind, Result, web_url};
use crate::config;
use crate::time::Time;

const MAX_SECRET_BYTES: u64 = 64 << 10;
/// `gh` may be waiting for a keyring that nobody will unlock.
const GH_DEADLINE: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Credentials(Source);

#[derive(Clone)]
enum Source {
    App {
        key: AppKey,
        webhook_secret: SecretString,
    },
    Fixed(SecretString),
    /// The login of `gh` on `host`, which the operator can renew while Braid runs.
    Gh {
        host: String,
        token: SecretString,
    },
}

impl Credentials {
    pub async fn load(config: &config::GitHub) -> Result<Self> {
        if let Some(app) = &config.app {
            return Self::load_app(app).await;
        }
        for name in ["GH_TOKEN", "GITHUB_TOKEN"] {
            let value = std::env::var_os(name).unwrap_or_default();
            if let Some(token) = parse_token(name, &value.to_string_lossy())? {
                return Ok(Self::token(token));
            }
        }
        let host = web_url(&config.api_url).authority().to_owned();
        Ok(Self(Source::Gh { token: ask_gh(&host).await?, host }))
    }

    pub fn token(token: SecretString) -> Self {
        Self(Source::Fixed(token))
    }

    pub fn webhook_secret(&self) -> Option<&SecretString> {
        match &self.0 {
            Source::App { webhook_secret, .. } => Some(webhook_secret),
            _ => None,
        }
    }

    pub fn is_app(&self) -> bool {
        matches!(self.0, Source::App { .. })
    }

    /// The operator's token as it was when loaded.
    pub(crate) fn loaded_token(&self) -> Option<&SecretString> {
        match &self.0 {
            Source::App { .. } => None,
            Source::Fixed(token) | Source::Gh { token, .. } => Some(token),
        }
    }

    /// The operator's token as it is now.
    pub(super) async fn current_token(&self) -> Result<Option<SecretString>> {
        match &self.0 {
            Source::Gh { host, .. } => ask_gh(host).await.map(Some),
            _ => Ok(self.loaded_token().cloned()),
        }
    }

    /// `now` is by GitHub's clock.
    pub(crate) fn jwt(&self, now: Time) -> Result<SecretString> {
        match &self.0 {
            Source::App { key, .. } => key.sign(now),
            _ => Err(Error::new(ErrorKind::Refused, "this needs a GitHub App: run `braid setup --app`")),
        }
    }

    async fn load_app(app: &config::App) -> Result<Self> {
        let pem = read_secret(&app.private_key_file).await;
        let key = pem.and_then(|pem| AppKey::from_pem(app.id, &pem)).map_err(|cause| {
            unusable(format!(
                "cannot use {} as the App's private key: {cause}. Generate a key in the App's settings on \
                 GitHub and save it there, or correct github.app.private_key_file",
                app.private_key_file.display()
            ))
        })?;
        let webhook_secret = read_secret(&app.webhook_secret_file).await.map_err(|cause| {
            unusable(format!(
                "cannot use {} as the webhook secret: {cause}. Save the secret from the App's settings \
                 there, or correct github.app.webhook_secret_file",
                app.webhook_secret_file.display()
            ))
        })?;
        Ok(Self(Source::App { key, webhook_secret: webhook_secret.into() }))
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_app() { "Credentials(App)" } else { "Credentials(token)" })
    }
}

async fn read_secret(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    let read = async {
        tokio::fs::File::open(path).await?.take(MAX_SECRET_BYTES + 1).read_to_string(&mut text).await
    };
    if read.await.map_err(|error| error.to_string())? as u64 > MAX_SECRET_BYTES {
        return Err("it is larger than 64 KiB".to_owned());
    }
    match tidy(&text) {
        "" => Err("it is empty".to_owned()),
        secret => Ok(secret.to_owned()),
    }
}

async fn ask_gh(host: &str) -> Result<SecretString> {
    let mut gh = Command::new("gh");
    gh.args(["auth", "token", "--hostname", host]).stdin(Stdio::null()).kill_on_drop(true);
    let cause = match tokio::time::timeout(GH_DEADLINE, gh.output()).await {
        Ok(Ok(output)) if output.status.success() => {
            match parse_token("the output of `gh auth token`", &String::from_utf8_lossy(&output.stdout))? {
                Some(token) => return Ok(token),
                None => "`gh auth token` printed nothing".to_owned(),
            }
        }
        Ok(Ok(_)) => format!("`gh` is not logged in to {host}"),
        Ok(Err(error)) => format!("`gh` cannot be run ({})", error.kind()),
        Err(_) => "`gh auth token` did not answer".to_owned(),
    };
    Err(unusable(format!(
        "no GitHub token: GH_TOKEN and GITHUB_TOKEN are not set, and {cause}. Run `gh auth login`, or set GH_TOKEN"
    )))
}

fn parse_token(origin: &str, text: &str) -> Result<Option<SecretString>> {
    match tidy(text) {
        "" => Ok(None),
        token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Some(token.into())),
        _ => Err(unusable(format!(
            "{origin} holds spaces or other characters that no token has: give the token alone"
        ))),
    }
}

/// Drops what editors and shells add around a secret.
fn tidy(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

fn unusable(message: String) -> Error {
    Error::new(ErrorKind::Unauthorized, message)
}
