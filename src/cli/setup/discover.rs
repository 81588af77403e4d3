//! What set-up can find out by itself: the repository and the agent.

use anyhow::Result;
use clap::ValueEnum;
use tokio::process::Command;
use url::Url;

use crate::cli::locator::Choice;
use crate::cli::{Failure, Locator};
use crate::config::{self, Config, GitHub, Provider, ProviderKind, logins};
use crate::github::web_url;

/// In order of preference. Codex comes first because it has a sandbox of its own, for systems without Braid's.
#[derive(Clone, Copy, Debug, ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Agent {
    Codex,
    Claude,
    Pi,
    Opencode,
}

#[derive(Debug, PartialEq)]
pub struct Repository {
    pub name: String,
    /// The website's host, if the repository was given by an address.
    host: Option<String>,
    api_url: Option<Url>,
}

impl Repository {
    /// Takes `owner/name`, a web address or a git remote.
    pub fn parse(text: &str, api_url: Option<Url>) -> Result<Self, Failure> {
        let checked = api_url.iter().try_for_each(config::check_api_url);
        checked.map_err(|rule| Failure::usage(format!("--api-url: {rule}")))?;
        let url = Url::parse(text).ok().filter(Url::has_host);
        let (host, path) = match (&url, text.split_once(':')) {
            (Some(url), _) => (url.host_str(), url.path()),
            (None, Some((user_and_host, path))) => (user_and_host.rsplit('@').next(), path),
            (None, None) => (None, text),
        };
        let name = path.trim_matches('/').trim_end_matches(".git");
        // The text is not repeated, because a remote's address may hold a token.
        config::check_repository(name).map_err(|rule| Failure::usage(format!("--repo: {rule}")))?;
        Ok(Self {
            name: name.to_owned(),
            host: host.map(str::to_lowercase),
            api_url,
        })
    }

    /// The repository meant when --repo is left out. It is the first there is of these: that of the instance
    /// named by a flag or a variable, the current folder's origin, and that of the default instance.
    pub async fn implied(locator: &Locator, api_url: Option<Url>) -> Result<Self> {
        let file = locator.file().ok().filter(|file| file.exists());
        let names_an_instance = file.is_some() && !matches!(locator.choice(), Choice::Default);
        if !names_an_instance
            && let Some(origin) = origin().await
            && let Ok(repository) = Self::parse(&origin, api_url.clone())
        {
            return Ok(repository);
        }
        if file.is_none() {
            let failure = Failure::usage("the current folder has no origin on GitHub");
            return Err(failure.next("name the repository with --repo OWNER/NAME").into());
        }
        let github = locator.load()?.for_first_repository().github;
        Ok(Self {
            name: github.repository,
            host: None,
            api_url: api_url.or(Some(github.api_url)),
        })
    }

    pub fn is_served_by(&self, config: &Config) -> bool {
        let api_url = &config.github.api_url;
        let same_place = match (&self.api_url, &self.host) {
            (Some(url), _) => url.as_str().trim_end_matches('/') == api_url.as_str().trim_end_matches('/'),
            (None, Some(host)) => web_url(api_url).host_str() == Some(host),
            (None, None) => true,
        };
        same_place && config.serves(&self.name)
    }

    /// An API is never guessed from another host's name, because the operator's token would be sent there.
    pub fn api_url(&self) -> Result<Url, Failure> {
        match (&self.api_url, self.host.as_deref()) {
            (Some(url), _) => Ok(url.clone()),
            (None, None | Some("github.com" | "www.github.com" | "ssh.github.com")) => {
                Ok(GitHub::default().api_url)
            }
            (None, Some(host)) => {
                let next = if host.ends_with(".ghe.com") {
                    format!("add --api-url https://api.{host}")
                } else {
                    format!(
                        "for Enterprise Server add --api-url https://{host}/api/v3; else give --repo OWNER/NAME"
                    )
                };
                Err(Failure::usage(format!("{} is on {host}, not on github.com", self.name)).next(next))
            }
        }
    }
}

impl Agent {
    /// The one that was asked for, or else the first on the PATH.
    pub fn choose(requested: Option<Self>) -> Result<Self, Failure> {
        match requested {
            Some(agent) if agent.is_installed() => Ok(agent),
            Some(agent) => Err(Failure::failed(format!("`{}` is not on the PATH", agent.command()[0]))
                .next(format!("run `npm install -g {}`", agent.package()))),
            None => Self::installed().next().ok_or_else(|| {
                let cause = "no coding agent is on the PATH; Braid looked for codex, claude-agent-acp, pi and opencode";
                let [codex, claude] = [Self::Codex, Self::Claude].map(Self::package);
                Failure::failed(cause)
                    .next(format!("run `npm install -g {codex}`, or for Claude Code `npm install -g {claude}`"))
            }),
        }
    }

    pub fn installed() -> impl Iterator<Item = Self> {
        Self::value_variants()
            .iter()
            .copied()
            .filter(|agent| agent.is_installed())
    }

    pub fn is_in(self, config: &Config) -> bool {
        let runs_it = |word: &String| word.rsplit('/').next() == Some(self.command()[0]);
        config
            .providers
            .iter()
            .any(|(name, it)| *name == self.to_string() || it.command.iter().any(runs_it))
    }

    /// It passes on those of the program's login variables that are set now.
    pub fn provider(self) -> Provider {
        let (kind, login) = match self {
            Self::Codex => (ProviderKind::Codex, logins::OPENAI),
            Self::Claude => (ProviderKind::Acp, logins::ANTHROPIC),
            Self::Pi => (ProviderKind::Pi, logins::ANY_VENDOR),
            Self::Opencode => (ProviderKind::Acp, logins::ANY_VENDOR),
        };
        let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let pass_env = login
            .iter()
            .filter(|name| is_set(name))
            .map(|name| (*name).to_owned())
            .collect();
        Provider {
            pass_env,
            ..Provider::new(kind, self.command().iter().copied())
        }
    }

    /// Whether Braid knows where its login and settings are, and so can give them to it in the strict sandbox.
    pub fn runs_in_strict_sandbox(self) -> bool {
        !matches!(self, Self::Opencode)
    }

    fn is_installed(self) -> bool {
        which::which(self.command()[0]).is_ok()
    }

    fn command(self) -> &'static [&'static str] {
        match self {
            Self::Codex => &["codex"],
            Self::Claude => &["claude-agent-acp"],
            Self::Pi => &["pi"],
            Self::Opencode => &["opencode", "acp"],
        }
    }

    fn package(self) -> &'static str {
        match self {
            Self::Codex => "@openai/codex",
            Self::Claude => "@agentclientprotocol/claude-agent-acp",
            Self::Pi => "@earendil-works/pi-coding-agent",
            Self::Opencode => "opencode-ai",
        }
    }
}

async fn origin() -> Option<String> {
    let output = Command::new("git")
        .args(["remote", "get-url", "origin"])
        .output()
        .await
        .ok()?;
    if !output.status.success() {
        return None;
    }
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::Repository;

    #[test]
    fn every_spelling_of_a_repository_gives_its_name() {
        for text in [
            "owner/name",
            "https://github.com/owner/name/",
            "https://user:token@GitHub.com/owner/name.git",
            "git@github.com:owner/name.git",
            "github.com:owner/name",
            "ssh://git@ssh.github.com:443/owner/name.git",
        ] {
            let repository = Repository::parse(text, None).unwrap();
            assert_eq!(repository.name, "owner/name", "{text}");
            assert_eq!(
                repository.api_url().unwrap().as_str(),
                "https://api.github.com/",
                "{text}"
            );
        }
    }

    #[test]
    fn the_token_goes_to_no_host_that_was_only_guessed() {
        assert!(
            Repository::parse("git@forge.example:owner/name.git", None)
                .unwrap()
                .api_url()
                .is_err()
        );
        let refusal = Repository::parse("git@acme.ghe.com:owner/name.git", None)
            .unwrap()
            .api_url()
            .unwrap_err();
        assert_eq!(
            refusal.next_step(),
            Some("add --api-url https://api.acme.ghe.com")
        );
    }
}
