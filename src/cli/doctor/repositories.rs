//! Runs the checks that concern a repository for each of the instance's, and checks what keeps them apart.

use anyhow::Result;

use super::{Finding, Outcome, Report, github, machine};
use crate::cli::setup::connect;
use crate::config::{Config, Sandbox, Storage};
use crate::store::Catalog;

pub async fn check(report: &mut Report, config: &Config) -> Result<()> {
    let catalog = Catalog::read(config)?;
    let mut names: Vec<_> = config
        .named_repositories()
        .into_iter()
        .map(str::to_owned)
        .collect();
    for owner in config.whole_owners() {
        let pattern = format!("{owner}/*");
        let list = async {
            anyhow::Ok(
                connect(&config.for_repository(&pattern, Storage::Top))
                    .await?
                    .repositories_of(owner)
                    .await?,
            )
        };
        let finding = match list.await.as_deref() {
            Ok([]) => Finding::warning(
                "it covers no repository",
                "install the App there, or use a token that can push there",
            ),
            // They have one installation or token, so the first stands for the rest.
            Ok(all @ [first, ..]) => {
                names.extend((!config.names(&first.name)).then(|| first.name.clone()));
                Finding::ok(format!(
                    "it covers {} now, of which {} is checked",
                    all.len(),
                    first.name
                ))
            }
            Err(error) => Finding::failed(error, "check the credential and `github.api_url`"),
        };
        report.add(pattern, finding)?;
    }
    for name in names {
        let storage = catalog
            .storage_of(config, &name)
            .unwrap_or_else(|| Storage::for_new(&name, 0));
        report.prefix = prefix(config, &name);
        github::check(report, &config.for_repository(&name, storage)).await?;
    }
    report.prefix.clear();
    if config.sole_repository().is_none() {
        report.add("separation", separation(config))?;
    }
    Ok(())
}

pub fn check_databases(report: &mut Report, config: &Config) -> Result<()> {
    for repository in Catalog::read(config)?.configs(config) {
        let name = prefix(config, &repository.github.repository) + "database";
        report.add(name, machine::database(&repository))?;
    }
    // This one holds none of the work, so it gets a line only if it would keep Braid from starting.
    let own = machine::database(&config.for_instance_database());
    if own.outcome == Outcome::Failed {
        report.add("instance database", own)?;
    }
    Ok(())
}

fn prefix(config: &Config, name: &str) -> String {
    config
        .sole_repository()
        .map_or(format!("{name} "), |_| String::new())
}

fn separation(config: &Config) -> Finding {
    let unconfined = config
        .profiles
        .iter()
        .filter(|profile| profile.sandbox != Sandbox::Strict);
    let ids: Vec<_> = unconfined.map(|profile| format!("`{}`", profile.id)).collect();
    if ids.is_empty() {
        return Finding::ok("every agent is confined to its own repository");
    }
    let token = if config.github.app.is_none() {
        ", and its git gets a token that reaches them all"
    } else {
        ""
    };
    Finding::warning(
        format!(
            "an agent of profile {} can read every repository's clone and worktrees{token}",
            ids.join(" or ")
        ),
        "set `sandbox = \"strict\"`, or give repositories with different readers an instance and an account each",
    )
}
