//! `braid.toml`. [`Config`] is the one source of its schema.

mod schema;

pub use schema::*;
