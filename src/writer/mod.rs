//! Braid's writes to GitHub as data: what is asked, what is allowed, what is recorded, and when it is sent. Pure.

pub mod authority;
pub mod branch;
pub mod choices;
pub mod guard;
mod intent;
pub mod lifecycle;
pub mod link;
pub mod marker;
pub mod pacing;
pub mod repeats;
pub mod request;

pub use self::guard::Guard;
pub use self::intent::{Class, Receipt, Write, WriteState};
