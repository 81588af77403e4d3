//! What set-up can find out by itself: the repository and the agent.

use anyhow::Result;
use tokio::process::Command;
use url::Url;

use crate::cli::locator::Choice;
use crate::cli::{Failure, Locator};
use crate::config::{self, Config, GitHub, Provider, ProviderKind};
use crate::github::web_url;

/// In order of preference. Codex comes first because it has a sandbox.
const AGENTS: [(&str, ProviderKind, &[&str]); 4] = [
    ("codex", ProviderKind::Codex, &["codex"]),
    ("claude", ProviderKind::Acp, &["claude-agent-acp"]),
    ("pi", ProviderKind::Pi, &["pi"]),
    ("opencode", ProviderKind::Acp, &["opencode", "acp"]),
];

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
        Ok(Self { name: name.to_owned(), host: host.map(str::to_lowercase), api_url })
    }

    /// That of the instance that was named, else the current folder's origin, else the default instance's.
    pub async fn implied(locator: &Locator, api_url: Option<Url>) -> Result<Self> {
        let file = locator.file().ok().filter(|file| file.exists());
        if (file.is_none() || matches!(locator.choice(), Choice::Default))
            && let Some(origin) = origin().await
            && let Ok(repository) = Self::parse(&origin, api_url.clone())
        {
            return Ok(repository);
        }
        if file.is_none() {
            let failure = Failure::usage("the current folder has no origin on GitHub");
            return Err(failure.next("name the repository with --repo OWNER/NAME").into());
        }
        let github = locator.load()?.github;
        Ok(Self { name: github.repository, host: None, api_url: api_url.or(Some(github.api_url)) })
    }

    pub fn is_served_by(&self, config: &Config) -> bool {
        let GitHub { repository, api_url, .. } = &config.github;
        let same_place = match (&self.api_url, &self.host) {
            (Some(url), _) => url.as_str().trim_end_matches('/') == api_url.as_str().trim_end_matches('/'),
            (None, Some(host)) => web_url(api_url).host_str() == Some(host),
            (None, None) => true,
        };
        same_place && repository.eq_ignore_ascii_case(&self.name)
    }

    /// An API is never guessed from another host's name, because the operator's token would be sent there.
    pub fn api_url(&self) -> Result<Url, Failure> {
        match (&self.api_url, self.host.as_deref()) {
            (Some(url), _) => Ok(url.clone()),
            (None, None | Some("github.com" | "www.github.com" | "ssh.github.com")) => {
                Ok(GitHub::default().api_url)
            }
            (None, Some(host)) => {
                Err(Failure::usage(format!("{} is on {host}, not on github.com", self.name)).next(format!(
                    "for Enterprise Server add --api-url https://{host}/api/v3; else give --repo OWNER/NAME"
                )))
            }
        }
    }
}

/// The first agent program on the PATH, with a name for it.
pub fn agent() -> Result<(&'static str, Provider), Failure> {
    let found = AGENTS.into_iter().find(|(_, _, command)| which::which(command[0]).is_ok());
    found.map(|(name, kind, command)| (name, Provider::new(kind, command.iter().copied()))).ok_or_else(|| {
        Failure::failed("no coding agent is on the PATH; Braid looked for codex, claude-agent-acp, pi and opencode").next(
            "run `npm install -g @openai/codex`, or for Claude Code `npm install -g @agentclientprotocol/claude-agent-acp`",
        )
    })
}

async fn origin() -> Option<String> {
    let output = Command::new("git").args(["remote", "get-url", "origin"]).output().await.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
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
            assert_eq!(repository.api_url().unwrap().as_str(), "https://api.github.com/", "{text}");
        }
    }

    #[test]
    fn the_token_goes_to_no_host_that_was_only_guessed() {
        assert!(Repository::parse("git@forge.example:owner/name.git", None).unwrap().api_url().is_err());
    }
}
