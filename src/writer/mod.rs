//! Braid's writes to GitHub as data: what is asked, what is allowed, what is recorded, and when it is sent. Pure.

pub mod across;
pub mod authority;
pub mod branch;

pub mod description;
pub mod guard;

pub mod lifecycle;
pub mod link;

pub mod pacing;
pub mod repeats;
pub mod request;

pub use self::guard::Guard;
