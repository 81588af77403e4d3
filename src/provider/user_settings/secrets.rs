//! Tells whether a text holds the secret with which an agent program reaches its model.

use super::{UserFolder, codex, text_fields};
use crate::config::{self, ProviderKind};
use crate::provider::environment::{Environment, SHORTEST_SECRET};

/// How the name of a field or a variable ends, if its value is a secret.
const SECRET_NAMES: [&str; 7] = [
    "key",
    "token",
    "secret",
    "password",
    "authorization",
    "access",
    "refresh",
];

/// A file that cannot be read gives the program no login either.
pub fn holds_login_secret(config: &config::Provider, text: &str) -> bool {
    let environment = Environment::of_provider(config);
    let is_leaked = |(name, value): (&str, &str)| secret_in(name, value).is_some_and(|it| text.contains(it));
    let variables = environment.variables().iter();
    let mut variables = variables.filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?)));
    if variables.any(is_leaked) {
        return true;
    }

    let Some(user) = UserFolder::of(config, &environment) else {
        return false;
    };
    let settings = user.settings().unwrap_or_default();
    let mut files: Vec<_> = settings
        .files
        .into_values()
        .chain(settings.state_files.into_values())
        .collect();
    files.extend(
        user.read(user.conventions.layout().login_file)
            .unwrap_or_default(),
    );
    if config.kind == ProviderKind::Codex {
        files.push(serde_json::json!(codex::read_config(&user).unwrap_or_default()).to_string());
    }
    files.iter().flat_map(|file| text_fields(file)).any(is_leaked)
}

fn secret_in<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let name = name.to_lowercase();
    let value = value.trim().trim_start_matches("Bearer ");
    // A setting may instead say where the secret is: in a variable, a file or a command's output.
    let names_a_variable = value.contains('_') && value == value.to_uppercase();
    let is_reference = names_a_variable || value.starts_with(['$', '!', '/', '~']);
    let has_secret_name = SECRET_NAMES.iter().any(|end| name.ends_with(end));
    if has_secret_name && !is_reference && value.len() >= SHORTEST_SECRET {
        Some(value)
    } else {
        None
    }
}
