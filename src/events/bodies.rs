//! Reads the bodies of one snapshot at a bounded cost.
//!
//! The Markdown parser can take a second over one awkward body, and an item can hold thousands. Where parsing is not
//! worth that, a body gets the linear scan, which may hide more. Only counts decide, so Context stays deterministic.

use std::sync::Arc;

use crate::context::trust::TrustLevel;
use crate::context::visible::{self, Call, Visible};

/// How many bytes of outsiders' bodies one read gives to the parser.
const OUTSIDERS_PARSED_BYTES: usize = 128 << 10;

pub struct BodyReader<'a> {
    cache: &'a visible::Cache,
    handle: &'a str,
    /// How much more visible text Context can hold. `None` once it is certain to be too large.
    room: Option<usize>,
    outsiders_allowance: usize,
}

impl<'a> BodyReader<'a> {
    /// `shown` are bodies that Context will certainly show.
    pub fn new(cache: &'a visible::Cache, handle: &'a str, limit: usize, shown: &[&str]) -> Self {
        let may_overflow = shown.iter().map(|body| body.len()).sum::<usize>() > limit;
        // The scan shows no more than the parser would, so its total is the least that Context will hold.
        let least = || {
            shown
                .iter()
                .map(|body| visible::read_without_parser(body, handle).text.len())
        };
        let overflows = may_overflow && least().sum::<usize>() > limit;
        let room = if overflows { None } else { Some(limit) };
        Self {
            cache,
            handle,
            room,
            outsiders_allowance: OUTSIDERS_PARSED_BYTES,
        }
    }

    pub fn read(&mut self, body: &str, level: TrustLevel) -> Arc<Visible> {
        let visible = if self.should_parse(body, level) {
            self.cache.read(body, self.handle)
        } else {
            // The scan can miss an outsider's handle, which must be noted so that no later editor adopts it.
            let call = if visible::names(body, self.handle) {
                Some(Call::Mention)
            } else {
                None
            };
            Arc::new(Visible {
                call,
                ..visible::read_without_parser(body, self.handle)
            })
        };
        self.room = self.room.and_then(|room| room.checked_sub(visible.text.len()));
        visible
    }

    fn should_parse(&mut self, body: &str, level: TrustLevel) -> bool {
        if !visible::needs_parser(body, self.handle) {
            // It will not reach the parser, so it costs nothing.
            return true;
        }
        if level.is_trusted() {
            // A trusted person's request or stop counts even while Context is too large.
            return self.room.is_some() || visible::names(body, self.handle);
        }
        let is_allowed = self.room.is_some() && body.len() <= self.outsiders_allowance;
        if is_allowed {
            self.outsiders_allowance -= body.len();
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parsing_stops_where_it_cannot_matter_or_outsiders_have_had_their_share() {
        let (cache, limit) = (visible::Cache::default(), 512 << 10);
        let long = format!("<!-- note -->\n\n{}", "word ".repeat(13_000));
        let parsed = |shown: usize, body: &str, level| {
            let mut reader = BodyReader::new(&cache, "braid", limit, &vec![long.as_str(); shown]);
            (0..150).filter(|_| reader.should_parse(body, level)).count()
        };
        assert_eq!(parsed(8, &long, TrustLevel::Writer), 150);
        assert_eq!(parsed(9, &long, TrustLevel::Writer), 0);
        assert_eq!(parsed(9, "@braid stop", TrustLevel::Maintainer), 150);
        assert_eq!(parsed(0, &long, TrustLevel::Outsider), 2);
        assert_eq!(parsed(9, "@braid", TrustLevel::Outsider), 0);
    }
}
