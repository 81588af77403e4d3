//! `braid.toml`. [`Config`] is the one source of its schema.

mod defaults;
mod file;
mod fingerprint;
mod key;
mod live;
pub mod logins;
mod network;
mod paths;
mod prices;
mod repositories;
mod runners;
mod schema;
mod seconds;
mod signing;
mod validate;

pub use file::Error;
pub use fingerprint::Fingerprint;
pub use live::LiveConfig;
pub use network::{AllowedHost, Destination, Network, how_to_allow};
pub use prices::Prices;
pub use repositories::{RepositoryEntry, SchedulerOverride, Storage, TrustOverride};
pub use runners::{POD_ROOT, Runner, RunnerKind};
pub use schema::*;
pub use seconds::Seconds;
pub use signing::SigningKey;
pub use validate::{check_api_url, check_login, check_pattern, check_repository, check_web_url};

#[cfg(test)]
mod tests;
