//! What an agent needs to work as a teammate does: other items, attachments, other bases, and no needless turn.

mod attachments;
mod bases;
mod descriptions;
mod reading;
mod review;
mod wakes;

#[track_caller]
pub fn assert_has(text: &str, present: &[&str], absent: &[&str]) {
    for words in present {
        assert!(text.contains(words), "{words:?} is missing from:\n{text}");
    }
    for words in absent {
        assert!(!text.contains(words), "{words:?} is in:\n{text}");
    }
}
