//! The checks that talk to GitHub.

use anyhow::Result;

use super::{Finding, Report};
use crate::cli::setup::connect;
use crate::config::Config;
use crate::github::manifest::{self, PERMISSIONS};
use crate::github::{self, Client, ErrorKind, Identity};
use crate::store::Origin;
use crate::worktree::Source;

const IN_SETTINGS: &str =
    "add them in the App's settings on GitHub, then accept the change on its installation";

pub async fn check(report: &mut Report, config: &Config) -> Result<()> {
    // The check of the database says why it cannot be read.
    let (origin, configured) = (Origin::of(config).unwrap_or_default(), &config.github.repository);
    let identified = async {
        let client = connect(config).await?;
        anyhow::Ok((
            client.identify_as(origin.as_ref().and_then(|origin| origin.id_of(configured))).await?,
            client,
        ))
    };
    let (identity, client) = match identified.await {
        Ok(identified) => identified,
        Err(error) => {
            let [variable, _] = github::token_variables(&config.github.api_url);
            let log_in =
                format!("run `gh auth login`, or set {variable} to a token that can write to the repository");
            let remedy = match (error.downcast_ref().map(github::Error::kind), &config.github.app) {
                (Some(ErrorKind::Transient), _) => "check the network and `github.api_url`",
                (_, Some(_)) => {
                    "check [github.app] against the App's settings; `braid setup --app` shows where to install it"
                }
                (_, None) => log_in.as_str(),
            };
            report.add("credentials", Finding::failed(error, remedy))?;
            let mut dependent = ["permissions", "reads", "fetch"].into_iter();
            return dependent
                .try_for_each(|name| report.add(name, Finding::skipped("it needs the credentials")));
        }
    };
    report.add("credentials", Finding::ok(format!("{} on {}", identity.me.login, identity.name)))?;
    if let Some((cause, remedy)) =
        origin.and_then(|origin| origin.obstacle(identity.repository_id, configured))
    {
        report.add("repository", Finding::failed(cause, remedy))?;
    }
    report.add("permissions", permissions(config, &identity))?;
    if config.github.app.is_some() {
        report.add("webhook", webhook(config, &client, &identity).await)?;
    } else {
        let exposed = "the agent's git gets your own token, which reaches all that you can";
        report
            .add("token", Finding::warning(exposed, "`braid setup --app` narrows it to this repository"))?;
    }
    report.add("reads", reads(&client, &identity).await)?;
    report.add("fetch", fetch(config, &client, &identity).await)
}

fn permissions(config: &Config, identity: &Identity) -> Finding {
    let me = &identity.me.login;
    if let Some((cause, remedy)) = identity.obstacle() {
        return Finding::failed(cause, remedy);
    }
    if config.github.app.is_some() {
        let missing: Vec<_> = PERMISSIONS.iter().filter(|needed| !needed.is_granted(identity)).collect();
        let named = missing.iter().map(|it| format!("{}: {} (to {})", it.name, it.level(), it.purpose));
        let detail = format!("the App lacks {}", named.collect::<Vec<_>>().join(", "));
        return match missing.iter().map(|permission| permission.essential).max() {
            None => Finding::ok("the App has all that Braid uses"),
            Some(false) => Finding::warning(detail, IN_SETTINGS),
            Some(true) => Finding::failed(detail, IN_SETTINGS),
        };
    }
    if config.profiles.iter().flat_map(|profile| &profile.actor).any(|actor| actor.eq_ignore_ascii_case(me)) {
        let cause = format!("a profile's `actor` is {me}, so your own comments would be ignored");
        return Finding::failed(cause, "remove `actor`, or name the agent's own account");
    }
    let enough = |scope: &String| scope == "repo" || (scope == "public_repo" && !identity.private);
    match &identity.scopes {
        Some(scopes) if scopes.iter().any(enough) => Finding::ok(format!("{me} can write")),
        Some(scopes) if !scopes.is_empty() => {
            Finding::failed("the token lacks the `repo` scope", "run `gh auth refresh --scopes repo`")
        }
        _ => Finding::warning(
            format!("{me} can write, but GitHub does not say what this kind of token may do"),
            "make sure that it has write access to Issues, Pull requests and Contents",
        ),
    }
}

async fn webhook(config: &Config, client: &Client, identity: &Identity) -> Finding {
    let mut missing = manifest::events(&config.github);
    missing.retain(|event| !identity.events.iter().any(|sent| sent == event));
    if !missing.is_empty() {
        return Finding::warning(
            format!("the App is not sent these events: {}", missing.join(", ")),
            IN_SETTINGS,
        );
    }
    match client.hook_url().await {
        // A relay's address often holds a secret in its path.
        Ok(Some(url)) if url != manifest::parked_hook_url(&config.github) => {
            let origin = url::Url::parse(&url).map(|url| url.origin().ascii_serialization());
            Finding::ok(format!("GitHub delivers to {}", origin.as_deref().unwrap_or("an address of yours")))
        }
        Ok(_) => Finding::warning(
            "the App has no public address, so Braid polls",
            "run `braid serve --tunnel`, or point the App's webhook at a proxy for `server.ingress`",
        ),
        Err(error) => Finding::failed(error, "check the webhook in the App's settings on GitHub"),
    }
}

async fn reads(client: &Client, identity: &Identity) -> Finding {
    let rehearsal = match client.rehearse(identity).await {
        Ok(rehearsal) => rehearsal,
        Err(error) => return Finding::failed(error, "let the credential read Issues and pull requests"),
    };
    let read: Vec<_> = rehearsal.read.iter().map(|number| format!("#{number}")).collect();
    let read = if read.is_empty() {
        "there is no item to read yet".into()
    } else {
        format!("read {}", read.join(" and "))
    };
    let fields: Vec<_> = rehearsal.unavailable.iter().map(|field| format!("{field:?}")).collect();
    let mut gaps = Vec::new();
    if !fields.is_empty() {
        gaps.push(format!("Context will lack these fields: {}", fields.join(", ")));
    }
    if !rehearsal.refused.is_empty() {
        gaps.push(format!("GitHub refuses these optional queries: {}", rehearsal.refused.join(", ")));
    }
    if gaps.is_empty() {
        return Finding::ok(format!("GitHub accepts every query; {read}"));
    }
    Finding::warning(
        format!("{read}, but {}", gaps.join("; ")),
        "Projects need the `read:project` scope or an App's Projects permission, and checks its Checks \
         permission; the rest, a newer server",
    )
}

async fn fetch(config: &Config, client: &Client, identity: &Identity) -> Finding {
    let tried = async {
        let token = client.git_token().await?;
        for profile in &config.profiles {
            Source::new(&profile.workspace, &identity.clone_url).probe(&token).await?;
        }
        anyhow::Ok(())
    };
    match tried.await {
        Ok(()) => Finding::ok(format!("git reaches {}", identity.clone_url)),
        Err(error) => {
            Finding::failed(error, "check git's proxy and certificate settings, and each `workspace`")
        }
    }
}
