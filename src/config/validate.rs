//! The rules that the types alone do not hold.

use std::collections::HashSet;

use url::Url;

use super::key::{Checked, Key, is_word, key};
use super::{
    Config, GitHub, Profile, Provider, RepositoryEntry, Runner, RunnerKind, SCHEMA_VERSION, Sandbox,
    SigningKey, Tag, Trust,
};
use crate::http::is_loopback;
use crate::model::snapshot::Role;

pub fn check_repository(text: &str) -> Result<(), &'static str> {
    let valid = text.split_once('/').is_some_and(|(owner, name)| {
        check_login(owner).is_ok() && is_word(name, "-_.", 100) && !matches!(name, "." | "..")
    });
    if !valid {
        return Err("expected OWNER/NAME, as in the repository's address on GitHub");
    }
    if text.ends_with(".git") {
        return Err("expected OWNER/NAME without `.git`");
    }
    Ok(())
}

/// A repository, or `owner/*`.
pub fn check_pattern(text: &str) -> Result<(), &'static str> {
    match text.strip_suffix("/*") {
        Some(owner) => check_login(owner),
        None => check_repository(text),
    }
}

pub fn check_login(text: &str) -> Result<(), &'static str> {
    // Enterprise accounts may hold an underscore.
    if is_word(text, "-_", 39) && text.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        Ok(())
    } else {
        Err("expected a GitHub login: up to 39 letters, digits and hyphens, without the @")
    }
}

pub fn check_api_url(url: &Url) -> Result<(), &'static str> {
    check_web_url(url)?;
    if url.scheme() == "http" && !is_loopback(url) {
        return Err("plain http would expose the token, so it is allowed only on loopback; use https");
    }
    if url.host_str() == Some("github.com") {
        return Err("the API of github.com is at https://api.github.com");
    }
    Ok(())
}

pub fn check(config: &Config) -> Checked {
    let Config {
        server,
        runtime,
        trust,
        scheduler,
        limits,
        telemetry,
        ..
    } = config;
    key("schema_version").require(config.schema_version == SCHEMA_VERSION, "expected 1")?;
    github(&config.github)?;
    key("server.health").require(
        server.health != server.ingress || server.health.port() == 0,
        "`server.ingress` has this address too; give each its own port",
    )?;

    key("runtime.root").path(&runtime.root)?;
    runtime
        .worktrees
        .iter()
        .try_for_each(|path| key("runtime.worktrees").path(path))?;
    key("runtime.lease_seconds").duration(runtime.lease_seconds)?;
    key("runtime.retry_seconds").duration(runtime.retry_seconds)?;
    key("runtime.retention_seconds").duration(runtime.retention_seconds)?;

    check_trust(&key("trust"), trust)?;
    key("scheduler.event_threshold").positive(scheduler.event_threshold)?;
    key("limits.concurrent_turns").positive(limits.concurrent_turns)?;
    key("limits.turns_per_item_per_hour").positive(limits.turns_per_item_per_hour)?;
    key("limits.turns_per_day").positive(limits.turns_per_day)?;
    for (name, limit) in [
        ("limits.tokens_per_item", limits.tokens_per_item),
        ("limits.tokens_per_day", limits.tokens_per_day),
    ] {
        key(name).require(limit != Some(0), "must be at least 1; leave it out for no limit")?;
    }
    key("limits.stall_seconds").duration(limits.stall_seconds)?;
    key("limits.turn_seconds").duration(limits.turn_seconds)?;
    key("limits.write_wait_seconds").duration(limits.write_wait_seconds)?;
    key("limits.interrupt_seconds").duration(limits.interrupt_seconds)?;

    config
        .hooks
        .setup
        .iter()
        .try_for_each(|command| key("hooks.setup").command(command))?;
    config
        .tunnel
        .command
        .iter()
        .try_for_each(|command| key("tunnel.command").command(command))?;
    telemetry
        .endpoint
        .iter()
        .try_for_each(|url| key("telemetry.endpoint").passes(check_web_url(url)))?;
    key("telemetry.sample_ratio").require(
        (0.0..=1.0).contains(&telemetry.sample_ratio),
        "expected a ratio from 0 to 1",
    )?;

    key("providers").require(
        !config.providers.is_empty(),
        "add a provider, such as [providers.codex]",
    )?;
    config
        .providers
        .iter()
        .try_for_each(|(name, settings)| provider(name, settings))?;
    for (name, settings) in &config.runners {
        runner(name, settings)?;
    }
    key("profiles").require(!config.profiles.is_empty(), "add a [[profiles]] table")?;
    let mut ids = HashSet::new();
    for (index, settings) in config.profiles.iter().enumerate() {
        let at = key("profiles").index(index);
        profile(config, &at, settings)?;
        // Ids name folders, and some file systems ignore letter case.
        at.name("id").require(
            ids.insert(settings.id.to_ascii_lowercase()),
            format_args!(
                "an earlier profile is also `{}`; give each its own id",
                settings.id
            ),
        )?;
    }
    key("profiles").index(0).name("tags").require(
        config.profiles.iter().any(|profile| !profile.tags.is_empty()),
        "no profile has a tag, so nothing would be served; add \"issue\" or \"pr\"",
    )?;
    key("profiles").index(0).name("labels").require(
        Tag::ALL.iter().any(|tag| config.profile_for(*tag).is_some()),
        "a profile with labels serves only the items that have one; add a profile without any, for the rest",
    )?;
    repositories(config)
}

fn repositories(config: &Config) -> Checked {
    let top = &config.github.repository;
    if config.repositories.is_empty() || !top.is_empty() {
        key("github.repository").passes(check_repository(top))?;
    }
    // Each entry is tried on a copy of this, which need not hold all the other entries.
    let mut shared = config.clone();
    shared.repositories.clear();
    let mut names = HashSet::new();
    for (index, entry) in config.repositories.iter().enumerate() {
        let at = key("repositories").index(index);
        at.name("name").passes(check_pattern(&entry.name))?;
        at.name("name").require(
            names.insert(entry.name.to_ascii_lowercase()),
            format_args!("an earlier entry is also `{}`; keep one of them", entry.name),
        )?;
        references(config, &at, entry)?;
        overrides(&shared, &at, entry)?;
    }
    Ok(())
}

fn references(config: &Config, at: &Key, entry: &RepositoryEntry) -> Checked {
    for (index, id) in entry.profiles.iter().flatten().enumerate() {
        let at = at.name("profiles").index(index);
        at.require(config.profile_named(id).is_some(), "expected the id of a profile")?;
    }
    for (index, name) in entry.repository_reads.iter().enumerate() {
        let at = at.name("repository_reads").index(index);
        at.passes(check_repository(name))?;
        at.require(
            config.serves(name),
            format_args!(
                "this instance does not serve {name}, so nothing says whom to trust there; add it too"
            ),
        )?;
    }
    Ok(())
}

/// Checks the settings that result when the entry is laid over the `shared` ones.
fn overrides(shared: &Config, at: &Key, entry: &RepositoryEntry) -> Checked {
    let mut applied = shared.clone();
    applied.apply(entry);
    at.name("label").label(&applied.github.label)?;
    at.name("base").branch(applied.github.base.as_deref())?;
    check_trust(&at.name("trust"), &applied.trust)?;
    at.name("scheduler")
        .name("event_threshold")
        .positive(applied.scheduler.event_threshold)?;
    if let Some(command) = &applied.hooks.setup {
        at.name("hooks").name("setup").command(command)?;
    }
    at.name("profiles").require(
        Tag::ALL.iter().any(|tag| applied.profile_for(*tag).is_some()),
        "nothing would be served; name a profile that has a tag and no labels",
    )
}

fn check_trust(at: &Key, trust: &Trust) -> Checked {
    at.name("mention").require(
        trust.mention != Role::None,
        "`none` would let anyone run commands on this machine; name a role",
    )?;
    for (name, logins) in [("allow", &trust.allow), ("ignore", &trust.ignore)] {
        for (index, login) in logins.iter().enumerate() {
            at.name(name).index(index).passes(check_account(login))?;
        }
    }

    for (index, login) in trust.start.iter().enumerate() {
        let at = at.name("start").index(index);
        at.passes(check_account(login))?;
        at.require(
            login.to_ascii_lowercase().ends_with("[bot]"),
            "expected a bot, such as \"github-actions[bot]\"; people need the role in `trust.mention`",
        )?;
    }
    Ok(())
}

fn github(github: &GitHub) -> Checked {
    key("github.progress_seconds").duration(github.progress_seconds)?;
    key("github.api_url").passes(check_api_url(&github.api_url))?;
    key("github.handle").passes(check_login(&github.handle))?;
    key("github.label").label(&github.label)?;
    github
        .assignee
        .iter()
        .try_for_each(|login| key("github.assignee").passes(check_account(login)))?;
    key("github.base").branch(github.base.as_deref())?;
    key("github.poll_seconds").duration(github.poll_seconds)?;
    key("github.reconcile_seconds").duration(github.reconcile_seconds)?;
    key("github.timeout_seconds").duration(github.timeout_seconds)?;
    key("github.writes_per_hour").positive(github.writes_per_hour)?;
    let Some(app) = &github.app else { return Ok(()) };
    key("github.app.id").require(app.id > 0, "expected the App ID from the App's settings page")?;
    key("github.app.private_key_file").path(&app.private_key_file)?;
    key("github.app.webhook_secret_file").path(&app.webhook_secret_file)
}

fn provider(name: &str, provider: &Provider) -> Checked {
    let at = key("providers").name(name);
    at.folder_name(name)?;
    at.name("command").command(&provider.command)?;
    for (variable, value) in &provider.env {
        let at = at.name("env").name(variable);
        at.variable(variable)?;
        at.require(!value.contains('\0'), "a value cannot hold a NUL character")?;
    }
    let mut passed = provider.pass_env.iter().enumerate();
    passed.try_for_each(|(index, variable)| at.name("pass_env").index(index).variable(variable))
}

fn runner(name: &str, runner: &Runner) -> Checked {
    let at = key("runners").name(name);
    at.folder_name(name)?;
    at.name("command").command(&runner.command)?;
    for (index, variable) in runner.pass_env.iter().enumerate() {
        at.name("pass_env").index(index).variable(variable)?;
    }
    at.name("concurrent_turns")
        .positive(runner.concurrent_turns.unwrap_or(1))?;
    let heartbeat = runner.heartbeat_seconds.0.as_secs_f64();
    at.name("heartbeat_seconds")
        .require((1.0..=20.0).contains(&heartbeat), "expected from 1 to 20 seconds")?;
    match runner.kind {
        RunnerKind::Command => command_runner(&at, runner),
        RunnerKind::Kubernetes => kubernetes_runner(&at, runner),
    }
}

fn command_runner(at: &Key, runner: &Runner) -> Checked {
    at.name("root").require(
        runner.root.as_ref().is_some_and(|root| root.is_absolute()),
        "expected the absolute path of a folder on that machine, such as \"/srv/braid\"",
    )?;
    for (name, is_set) in [
        ("namespace", runner.namespace.is_some()),
        ("image", runner.image.is_some()),
        ("pod_template", runner.pod_template.is_some()),
        ("storage_class", runner.storage_class.is_some()),
        ("volume_size", runner.volume_size.is_some()),
        ("allow_strangers", runner.allow_strangers),
    ] {
        at.name(name)
            .require(!is_set, "this key is only for `kind = \"kubernetes\"`")?;
    }
    Ok(())
}

fn kubernetes_runner(at: &Key, runner: &Runner) -> Checked {
    at.name("root").require(
        runner.root.is_none(),
        "a pod has its files on its volume; remove this key",
    )?;
    let namespace = runner.namespace.as_deref().unwrap_or_default();
    at.name("namespace").require(
        is_word(namespace, "-", 63) && namespace == namespace.to_lowercase(),
        "expected a namespace: lower-case letters, digits and `-`",
    )?;
    let image = runner.image.as_deref().unwrap_or_default();
    at.name("image").require(
        !image.is_empty() && !image.contains(char::is_whitespace),
        "expected the name of an image that holds `braid`, git and the agent program",
    )
}

/// The agent's own git signs, so the key must be usable from wherever the agent's commands run.
fn signing_key(config: &Config, at: &Key, profile: &Profile) -> Checked {
    let is_sandboxed = config.sandbox_in_effect(profile) != Sandbox::None;
    match &profile.signing_key {
        None => Ok(()),
        Some(SigningKey::Gpg(id)) => {
            let is_one_line = !id.trim().is_empty() && !id.contains(char::is_control);
            at.require(is_one_line, "expected the path of an SSH key, or a GPG key's id")?;
            at.require(
                !is_sandboxed,
                "GPG must write to its own folder, which the sandbox forbids; give the path of an SSH key, \
                 such as \"./signing_key\", or set `sandbox = \"none\"`",
            )
        }
        Some(SigningKey::SshFile(file)) => {
            let is_hidden = config
                .private_paths()
                .iter()
                .any(|hidden| file.starts_with(hidden));
            at.require(
                !(is_sandboxed && is_hidden),
                "the sandbox hides this folder from the agent's git; keep the key in another",
            )
        }
    }
}

fn profile(config: &Config, at: &Key, profile: &Profile) -> Checked {
    at.name("prices").require(
        profile.prices.is_none_or(|prices| prices.are_valid()),
        "each must be from 0 to 1000000 dollars for a million tokens",
    )?;
    at.name("id").folder_name(&profile.id)?;
    if !config.providers.contains_key(&profile.provider) {
        let known = config
            .providers
            .keys()
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join("`, `");
        return at
            .name("provider")
            .require(false, format_args!("expected a name from [providers]: `{known}`"));
    }
    if let Some(name) = &profile.runner {
        at.name("runner").require(
            config.runners.contains_key(name),
            format_args!("there is no [runners.{name}] table"),
        )?;
    }
    for (index, label) in profile.labels.iter().enumerate() {
        at.name("labels").index(index).label(label)?;
    }
    if let Some(id) = &profile.fallback {
        at.name("fallback").require(
            *id != profile.id && config.profile_named(id).is_some(),
            "expected the id of another profile",
        )?;
    }
    let lines = [
        ("display_name", &profile.display_name),
        ("commit_email", &profile.commit_email),
        ("model", &profile.model),
        ("reasoning", &profile.reasoning),
    ];
    for (name, text) in lines {
        let valid = text
            .as_ref()
            .is_none_or(|text| !text.trim().is_empty() && !text.contains(char::is_control));
        at.name(name).require(
            valid,
            "expected one line of text; leave the key out for the default",
        )?;
    }
    profile
        .actor
        .iter()
        .try_for_each(|login| at.name("actor").passes(check_account(login)))?;
    signing_key(config, &at.name("signing_key"), profile)?;
    at.name("workspace").path(&profile.workspace)?;
    for (name, paths) in [("readable", &profile.readable), ("writable", &profile.writable)] {
        for (index, path) in paths.iter().enumerate() {
            at.name(name).index(index).path(path)?;
        }
    }
    at.name("context_bytes")
        .require(profile.context_bytes > 0, "expected 1 or more")?;
    at.name("context_soft_ratio").require(
        profile.context_soft_ratio > 0.0 && profile.context_soft_ratio <= 1.0,
        "expected a ratio above 0 and at most 1",
    )?;
    profile
        .event_threshold
        .iter()
        .try_for_each(|count| at.name("event_threshold").positive(*count))
}

fn check_account(text: &str) -> Result<(), &'static str> {
    check_login(text.to_ascii_lowercase().trim_end_matches("[bot]"))
}

pub fn check_web_url(url: &Url) -> Result<(), &'static str> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err("expected an address that starts with https:// or http://");
    }
    // Addresses are printed and logged, so they must hold no credential.
    if !url.username().is_empty()
        || url.password().is_some()
        || url.query().is_some()
        || url.fragment().is_some()
    {
        return Err("expected an address with no user, password, query or fragment");
    }
    Ok(())
}
