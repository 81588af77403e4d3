//! What runs. Each file opens with what its actor owns, whom it calls and how it recovers.

pub mod address;

pub mod github;

pub mod tasks;

pub mod tunnel;
