//! What follows when people take text back. Pure.
//!
//! Braid keeps each text as a [`Version`]: keyed fingerprints of its lines, words and phrases. When a read finds one
//! edited, hidden or gone, what it has lost becomes a [`Retraction`]. Every later read takes away what people's
//! standing text still says. The rest is [`Lost`], and an agent's line that repeats any of it is withheld.

mod cleaning;
mod contents;
mod fingerprint;
mod lost;
mod remnant;
mod retraction;
mod review;
#[cfg(test)]
mod tests;
mod version;
mod words;

pub use self::cleaning::{Cleaning, CleaningScope};
pub use self::contents::Contents;
pub use self::fingerprint::{Fingerprinter, Fingerprints};
pub use self::lost::{Lost, WITHHELD};
pub use self::remnant::{Remnant, RemnantKind, Work, WorkRemnant, notice};
pub use self::retraction::{Holder, Retraction, StoredRetraction, Weight};
pub use self::review::{FreshStart, Memory, Presence, Review, Text, Update, review};
pub use self::version::{AgentTurn, Version, Writer};
