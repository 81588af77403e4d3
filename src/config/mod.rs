//! `braid.toml`. [`Config`] is the one source of its schema.

mod file;
mod fingerprint;
pub mod logins;
mod network;
mod paths;
mod schema;
mod signing;
mod validate;

pub use file::Error;
pub use fingerprint::Fingerprint;
pub use network::{AllowedHost, Destination, Network, how_to_allow};
pub use schema::*;
pub use signing::SigningKey;
pub use validate::{check_api_url, check_login, check_repository, check_web_url};

#[cfg(test)]
mod tests;
