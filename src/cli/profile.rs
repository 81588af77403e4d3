//! `braid profile`.

use anyhow::Result;
use serde::Serialize;

use super::output::{self, Format};
use super::{Failure, Locator};
use crate::config::{Config, Profile, Provider, Tag};

#[derive(clap::Subcommand)]
pub enum Args {
    /// List the profiles and what each serves
    List(Format),
    /// Print one profile's settings in effect, with its provider's
    Inspect {
        /// As `braid profile list` shows it
        id: String,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Serialize)]
struct Effective<'a> {
    #[serde(flatten)]
    profile: Profile,
    /// The tags that no earlier profile has.
    serves: Vec<Tag>,
    provider_settings: Option<&'a Provider>,
}

pub fn run(locator: &Locator, args: Args) -> Result<()> {
    let config = locator.load()?;
    print(&config.redacted(), args)?;
    super::config::warn_if_not_in_effect(locator, &config);
    Ok(())
}

fn print(config: &Config, args: Args) -> Result<()> {
    let profiles: Vec<_> = config
        .profiles
        .iter()
        .map(|profile| effective(config, profile))
        .collect();
    match args {
        Args::List(format) => format.print(&profiles, |profiles| {
            output::table(
                ["ID", "SERVES", "PROVIDER", "MODEL", "SANDBOX"],
                profiles.iter().map(row),
            )
        }),
        Args::Inspect { id, format } => {
            let found = profiles
                .iter()
                .find(|found| found.profile.id.eq_ignore_ascii_case(&id));
            let found = found.ok_or_else(|| {
                Failure::usage(format!("there is no profile `{id}`")).next("see `braid profile list`")
            })?;
            if format.json {
                output::json(found)
            } else {
                output::raw(toml::to_string(found)?)
            }
        }
    }
}

fn effective<'a>(config: &'a Config, profile: &Profile) -> Effective<'a> {
    let serves = |tag: &Tag| {
        let is_first = config
            .profile_for(*tag)
            .is_some_and(|first| first.id == profile.id);
        is_first && profile.tags.contains(tag)
    };
    let scheduler = config.scheduler_for(Some(profile));
    Effective {
        serves: Tag::ALL.into_iter().filter(serves).collect(),
        provider_settings: config.providers.get(&profile.provider),
        profile: Profile {
            sandbox: config.sandbox_in_effect(profile),
            quiet_seconds: Some(scheduler.quiet_seconds),
            event_threshold: Some(scheduler.event_threshold),
            ..profile.clone()
        },
    }
}

fn row(Effective { profile, serves, .. }: &Effective) -> [String; 5] {
    let mut serves: Vec<_> = serves.iter().map(Tag::to_string).collect();
    serves.extend(profile.labels.iter().map(|label| format!("label {label}")));
    [
        profile.id.clone(),
        if serves.is_empty() {
            "nothing".into()
        } else {
            serves.join(", ")
        },
        profile.provider.clone(),
        profile.model.clone().unwrap_or_else(|| "(the provider's)".into()),
        profile.sandbox.to_string(),
    ]
}
