//! What an agent needs to work as a teammate does: other items, attachments, other bases, and no needless turn.

mod attachments;
mod bases;
mod descriptions;
mod reading;
mod review;
mod wakes;
