//! The checks that talk to GitHub.

use anyhow::Result;

use super::{Finding, Report, rules};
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
    let origin = Origin::of(config).unwrap_or_default();
    let configured = &config.github.repository;
    let known_id = origin.as_ref().and_then(|origin| origin.id_of(configured));
    let (client, identity) = match identify(config, known_id).await {
        Ok(identified) => identified,
        Err(error) => {
            report.add("credentials", bad_credentials(config, error))?;
            for name in ["permissions", "reads", "fetch"] {
                report.add(name, Finding::skipped("it needs the credentials"))?;
            }
            return Ok(());
        }
    };
    report.add(
        "credentials",
        Finding::ok(format!("{} on {}", identity.me.login, identity.name)),
    )?;
    if let Some((cause, remedy)) =
        origin.and_then(|origin| origin.obstacle(identity.repository_id, configured))
    {
        report.add("repository", Finding::failed(cause, remedy))?;
    }
    report.add("permissions", permissions(config, &identity))?;
    if config.github.app.is_some() {
        report.add("webhook", webhook(config, &client, &identity).await)?;
    } else if identity.me.is_bot() {
        let detail = "this is an installation's token, which GitHub ends within an hour or with its job";
        report.add(
            "token",
            Finding::warning(detail, "`braid setup --app` lets Braid renew its own"),
        )?;
    } else if config.is_all_strict() {
        report.add(
            "token",
            Finding::ok("the strict sandbox keeps your token from the agents"),
        )?;
    } else {
        let exposed = "the agent's git gets your own token, which reaches all that you can";
        report.add(
            "token",
            Finding::warning(exposed, "`braid setup --app` narrows it to this repository"),
        )?;
    }
    report.add("workflows", workflows(config, &identity))?;
    report.add("features", features(&identity))?;
    if let Some(login) = &config.github.assignee {
        report.add("assignee", assignee(&client, login).await)?;
    }
    rules::check(report, config, &client, &identity).await?;
    report.add("reads", reads(&client, &identity).await)?;
    report.add("fetch", fetch(config, &client, &identity).await)
}

async fn identify(config: &Config, known_id: Option<u64>) -> Result<(Client, Identity)> {
    let client = connect(config).await?;
    let identity = client.identify_as(known_id).await?;
    Ok((client, identity))
}

fn bad_credentials(config: &Config, error: anyhow::Error) -> Finding {
    if error.downcast_ref().map(github::Error::kind) == Some(ErrorKind::Transient) {
        return Finding::failed(error, "check the network and `github.api_url`");
    }
    if config.github.app.is_some() {
        let remedy =
            "check [github.app] against the App's settings; `braid setup --app` shows where to install it";
        return Finding::failed(error, remedy);
    }
    let [variable, _] = github::token_variables(&config.github.api_url);
    Finding::failed(
        error,
        format!("run `gh auth login`, or set {variable} to a token that can write to the repository"),
    )
}

fn app_permissions(identity: &Identity) -> Finding {
    let missing: Vec<_> = PERMISSIONS
        .iter()
        .filter(|needed| !needed.is_granted(identity))
        .collect();
    if missing.is_empty() {
        return Finding::ok("the App has all that Braid uses");
    }
    let named: Vec<_> = missing
        .iter()
        .map(|it| format!("{}: {} (to {})", it.name, it.level(), it.purpose))
        .collect();
    let detail = format!("the App lacks {}", named.join(", "));
    if missing.iter().any(|permission| permission.essential) {
        Finding::failed(detail, IN_SETTINGS)
    } else {
        Finding::warning(detail, IN_SETTINGS)
    }
}

fn permissions(config: &Config, identity: &Identity) -> Finding {
    let me = &identity.me.login;
    if let Some((cause, remedy)) = identity.obstacle() {
        return Finding::failed(cause, remedy);
    }
    if config.github.app.is_some() {
        return app_permissions(identity);
    }
    if let Some((cause, remedy)) = identity.actor_obstacle(&config.profiles) {
        return Finding::failed(cause, remedy);
    }
    let enough = |scope: &String| scope == "repo" || (scope == "public_repo" && !identity.private);
    match &identity.scopes {
        Some(scopes) if scopes.iter().any(enough) => Finding::ok(format!("{me} can write")),
        Some(scopes) if !scopes.is_empty() => Finding::failed(
            "the token lacks the `repo` scope",
            "run `gh auth refresh --scopes repo`",
        ),
        _ => Finding::warning(
            format!("GitHub does not say what {me}'s kind of token may do"),
            "make sure that it can write Issues, Pull requests and Contents, and read Actions and Commit \
             statuses. A fine-grained token cannot read a private repository's check runs, so one that fails \
             may not wake the agent",
        ),
    }
}

/// GitHub also refuses some pushes that only bring in the base branch's changes to workflows.
fn workflows(config: &Config, identity: &Identity) -> Finding {
    let refused = "GitHub will refuse a push that changes .github/workflows, and may refuse a rebase or merge \
                   that brings in such a change";
    let (is_allowed, remedy) = match &identity.scopes {
        _ if config.github.app.is_some() => (
            identity
                .permissions
                .get("workflows")
                .is_some_and(|level| level == "write"),
            "give the App `workflows: write`",
        ),
        Some(scopes) if !scopes.is_empty() => (
            scopes.iter().any(|scope| scope == "workflow"),
            "run `gh auth refresh --scopes workflow`",
        ),
        _ => return Finding::skipped(format!("unless the token can write Workflows, {refused}")),
    };
    if is_allowed {
        return Finding::ok(
            "the agent can push changes to workflows, which run with the repository's secrets",
        );
    }
    Finding::warning(
        refused,
        format!(
            "push those yourself or, to let the agent change what runs with the repository's secrets, {remedy}"
        ),
    )
}

fn features(identity: &Identity) -> Finding {
    let remedy = "turn them on under Features in the repository's settings";
    match (identity.has_issues, identity.has_pull_requests) {
        (true, true) => Finding::ok("Issues and pull requests are turned on"),
        (true, false) => Finding::warning(
            "pull requests are turned off, so agents can only answer on Issues",
            remedy,
        ),
        (false, true) => Finding::warning(
            "Issues are turned off, so agents work only on pull requests",
            remedy,
        ),
        (false, false) => Finding::failed("both Issues and pull requests are turned off", remedy),
    }
}

async fn assignee(client: &Client, login: &str) -> Finding {
    let remedy =
        "set `github.assignee` to a person's account with access to the repository, or use the label";
    match client.can_be_assigned(login).await {
        Ok(true) => Finding::ok(format!("{login} can be assigned")),
        Ok(false) if login.ends_with("[bot]") => Finding::failed(
            format!("{login} cannot be assigned, as GitHub offers no ordinary App"),
            remedy,
        ),
        Ok(false) => Finding::failed(format!("{login} cannot be assigned in this repository"), remedy),
        Err(error) => Finding::failed(error, "let the credential read Issues"),
    }
}

async fn webhook(config: &Config, client: &Client, identity: &Identity) -> Finding {
    let missing = manifest::missing_events(&config.github, identity);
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
            Finding::ok(format!(
                "GitHub delivers to {}",
                origin.as_deref().unwrap_or("an address of yours")
            ))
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
    let fields: Vec<_> = rehearsal
        .unavailable
        .iter()
        .map(|field| format!("{field:?}"))
        .collect();
    let mut gaps = Vec::new();
    if !fields.is_empty() {
        gaps.push(format!("Context will lack these fields: {}", fields.join(", ")));
    }
    if !rehearsal.refused.is_empty() {
        gaps.push(format!(
            "GitHub refuses these optional queries: {}",
            rehearsal.refused.join(", ")
        ));
    }
    if gaps.is_empty() {
        return Finding::ok(format!("GitHub accepts every query; {read}"));
    }
    Finding::warning(
        format!("{read}, but {}", gaps.join("; ")),
        "Projects need the `read:project` scope or an App's Projects permission. Check runs need a classic \
         token or an App's Checks permission; without them Braid lists Actions jobs and commit statuses. The \
         rest needs a newer server",
    )
}

async fn fetch(config: &Config, client: &Client, identity: &Identity) -> Finding {
    let tried = async {
        let token = client.git_token().await?;
        for profile in &config.profiles {
            Source::new(&profile.workspace, &identity.clone_url)
                .probe(&token)
                .await?;
        }
        anyhow::Ok(())
    };
    match tried.await {
        Ok(()) => Finding::ok(format!("git reaches {}", identity.clone_url)),
        Err(error) => Finding::failed(
            error,
            "check git's proxy and certificate settings, and each `workspace`",
        ),
    }
}
