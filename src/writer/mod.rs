//! Braid's writes to GitHub as data: what is asked, what is recorded, and when it may be sent. Pure.

pub mod choices;
mod intent;
pub mod link;
pub mod marker;
pub mod pacing;
pub mod request;

pub use self::intent::{Class, Guard, Receipt, Write, WriteState};
