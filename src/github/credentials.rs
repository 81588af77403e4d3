//! Where Braid's authority on GitHub comes from: an App's key, or the operator's token.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{fmt, io};

use secrecy::SecretString;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use url::Url;

use super::client::is_enterprise_server;
use super::error::excerpt;
use super::jwt::AppKey;
use super::{Error, ErrorKind, Result, web_url};
use crate::config;
use crate::model::time::Time;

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
    /// The login of `gh` for this API, which the operator can renew while Braid runs.
    Gh {
        api_url: Url,
        token: SecretString,
    },
}

impl Credentials {
    pub async fn load(config: &config::GitHub) -> Result<Self> {
        if let Some(app) = &config.app {
            return Self::load_app(app).await;
        }
        for name in token_variables(&config.api_url) {
            let value = std::env::var_os(name).unwrap_or_default();
            if let Some(token) = parse_token(name, &value.to_string_lossy())? {
                return Ok(Self::token(token));
            }
        }
        Ok(Self(Source::Gh {
            token: ask_gh(&config.api_url).await?,
            api_url: config.api_url.clone(),
        }))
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
            Source::Gh { api_url, .. } => ask_gh(api_url).await.map(Some),
            _ => Ok(self.loaded_token().cloned()),
        }
    }

    /// `now` is by GitHub's clock.
    pub(crate) fn jwt(&self, now: Time) -> Result<SecretString> {
        match &self.0 {
            Source::App { key, .. } => key.sign(now),
            _ => Err(Error::new(
                ErrorKind::Refused,
                "this needs a GitHub App: run `braid setup --app`",
            )),
        }
    }

    async fn load_app(app: &config::App) -> Result<Self> {
        let pem = read_secret(&app.private_key_file).await;
        let key = pem
            .and_then(|pem| AppKey::from_pem(app.id, &pem))
            .map_err(|cause| {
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
        Ok(Self(Source::App {
            key,
            webhook_secret: webhook_secret.into(),
        }))
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_app() {
            "Credentials(App)"
        } else {
            "Credentials(token)"
        })
    }
}

async fn read_secret(path: &Path) -> Result<String, String> {
    let mut text = String::new();
    let read = async {
        tokio::fs::File::open(path)
            .await?
            .take(MAX_SECRET_BYTES + 1)
            .read_to_string(&mut text)
            .await
    };
    if read.await.map_err(|error| error.to_string())? as u64 > MAX_SECRET_BYTES {
        return Err("it is larger than 64 KiB".to_owned());
    }
    match trim_secret(&text) {
        "" => Err("it is empty".to_owned()),
        secret => Ok(secret.to_owned()),
    }
}

/// The variables that hold the token. As for `gh`, Enterprise Server has its own, and is not sent github.com's.
pub fn token_variables(api_url: &Url) -> [&'static str; 2] {
    if is_enterprise_server(api_url) {
        ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]
    } else {
        ["GH_TOKEN", "GITHUB_TOKEN"]
    }
}

async fn ask_gh(api_url: &Url) -> Result<SecretString> {
    let site = web_url(api_url);
    let host = site.authority();
    let [first, second] = token_variables(api_url);
    let mut remedy = "Run `gh auth login`";
    let mut gh = Command::new("gh");
    gh.args(["auth", "token", "--hostname", host])
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let cause = match tokio::time::timeout(GH_DEADLINE, gh.output()).await {
        Ok(Ok(output)) if output.status.success() => {
            match parse_token(
                "the output of `gh auth token`",
                &String::from_utf8_lossy(&output.stdout),
            )? {
                Some(token) => return Ok(token),
                None => "`gh auth token` printed nothing".to_owned(),
            }
        }
        Ok(Ok(output)) => match excerpt(&String::from_utf8_lossy(&output.stderr)).as_str() {
            "" => format!("`gh` is not logged in to {host}"),
            words => format!("`gh auth token` failed, saying {words:?}"),
        },
        Ok(Err(error)) if error.kind() == io::ErrorKind::NotFound => {
            remedy = "Install it and run `gh auth login`";
            "`gh` is not installed".to_owned()
        }
        Ok(Err(error)) => format!("`gh` cannot be run ({error})"),
        Err(_) => "`gh auth token` did not answer".to_owned(),
    };
    Err(unusable(format!(
        "no GitHub token: {first} and {second} are not set, and {cause}. {remedy}, or set {first}"
    )))
}

fn parse_token(origin: &str, text: &str) -> Result<Option<SecretString>> {
    match trim_secret(text) {
        "" => Ok(None),
        token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Some(token.into())),
        _ => Err(unusable(format!(
            "{origin} holds spaces or other characters that no token has: give the token alone"
        ))),
    }
}

/// Drops what editors and shells add around a secret.
fn trim_secret(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

fn unusable(message: String) -> Error {
    Error::new(ErrorKind::Unauthorized, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_for_github_com_is_not_read_for_enterprise_server() {
        let first = |url: &str| token_variables(&url.parse().unwrap())[0];
        assert_eq!(first("https://github.example/api/v3"), "GH_ENTERPRISE_TOKEN");
        for url in [
            "https://api.github.com",
            "https://api.example.ghe.com",
            "http://127.0.0.1:9/api/v3",
        ] {
            assert_eq!(first(url), "GH_TOKEN");
        }
    }
}
