//! Remembers parsed bodies, because every read of an item meets mostly the same ones again.

use std::sync::Arc;

use quick_cache::Weighter;

use super::{Visible, needs_parser, read};
use crate::model::ids::Digest;

const DEFAULT_BYTES: u64 = 8 << 20;
/// Roughly what an entry costs beside its text.
const ENTRY_BYTES: u64 = 128;
const TYPICAL_TEXT_BYTES: u64 = 1024;

pub struct Cache(quick_cache::sync::Cache<Digest, Arc<Visible>, Bytes>);

impl Cache {
    /// A cache that holds about this many bytes at most.
    pub fn new(bytes: u64) -> Self {
        Self(quick_cache::sync::Cache::with_weighter(
            (bytes / TYPICAL_TEXT_BYTES) as usize,
            bytes,
            Bytes,
        ))
    }

    /// The same as [`read`].
    pub fn read(&self, body: &str, handle: &str) -> Arc<Visible> {
        if !needs_parser(body, handle) {
            return Arc::new(read(body, handle));
        }
        let key = Digest::of_all([handle, "\n", body]);
        self.0.get(&key).unwrap_or_else(|| {
            let visible = Arc::new(read(body, handle));
            self.0.insert(key, Arc::clone(&visible));
            visible
        })
    }
}

impl Default for Cache {
    fn default() -> Self {
        Self::new(DEFAULT_BYTES)
    }
}

#[derive(Clone)]
struct Bytes;

impl Weighter<Digest, Arc<Visible>> for Bytes {
    fn weight(&self, _: &Digest, visible: &Arc<Visible>) -> u64 {
        ENTRY_BYTES + visible.text.capacity() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_only_what_was_parsed_and_tells_handles_apart() {
        let cache = Cache::default();
        assert_eq!(cache.read("plain", "braid").text, "plain");
        assert_eq!(cache.0.len(), 0);

        let body = "@braid <!-- note -->";
        assert!(Arc::ptr_eq(
            &cache.read(body, "braid"),
            &cache.read(body, "braid")
        ));
        assert!(cache.read(body, "braid").call.is_some());
        assert!(cache.read(body, "other").call.is_none());
    }

    #[test]
    fn stays_within_its_weight() {
        let cache = Cache::new(64 << 10);
        for number in 0..200 {
            cache.read(&format!("<!-- {number} -->{}", "x".repeat(1000)), "braid");
        }
        assert!((1..=64 << 10).contains(&cache.0.weight()));
    }
}
