//! What Braid writes to GitHub.

pub mod choices;
