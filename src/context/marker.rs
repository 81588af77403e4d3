//! The line that opens each of Braid's comments: who is speaking, and a hidden name for the write.
//!
//! GitHub has no idempotency key, so the marker is how a comment whose reply was lost is found again. It sits on
//! the first line, where nothing in the body, such as an unclosed code fence, can expose or imitate it.

use crate::context::visible;
use crate::model::ids::random_hex;

/// GitHub refuses a longer body.
pub const MAX_BODY_CHARS: usize = 65_536;
/// The role under which a person's `braid gh` writes.
pub const OPERATOR: &str = "operator";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker {
    pub purpose: Purpose,
    pub operation: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Purpose {
    Write,
    Status,
}

impl Marker {
    pub fn new(purpose: Purpose) -> Self {
        Self {
            purpose,
            operation: random_hex(),
        }
    }

    /// The marker of one of a review's line comments. It differs from the review's, which alone confirms the write.
    pub fn for_line_comment(&self, index: usize) -> Self {
        Self {
            purpose: self.purpose,
            operation: format!("{}-{index}", self.operation),
        }
    }

    /// The operation of the write that posted this text. For a line comment, that is its review's.
    pub fn write_operation(&self) -> &str {
        self.operation
            .split_once('-')
            .map_or(&self.operation, |(review, _)| review)
    }

    pub fn find(body: &str) -> Option<Self> {
        let line = body.lines().next()?.strip_prefix("> **")?;
        let (_, marker) = line.trim_end().strip_suffix(" -->")?.rsplit_once("<!-- braid:")?;
        let (purpose, operation) = marker.split_once(' ')?;
        Some(Self {
            purpose: purpose.parse().ok()?,
            operation: operation.to_owned(),
        })
    }

    /// `body` under its attribution.
    pub fn sign(&self, name: &str, role: &str, body: &str) -> String {
        let name = escaped(name);
        format!(
            "> **{name}** · {role} <!-- braid:{} {} -->\n\n{}",
            self.purpose,
            self.operation,
            body.trim_end()
        )
    }
}

pub fn is_signed_by(body: &str, name: &str) -> bool {
    body.starts_with(&format!("> **{}** · ", escaped(name)))
}

/// Whether one of Braid's comments says that an agent wrote it, and not the operator or Braid itself.
pub fn is_an_agents(body: &str) -> bool {
    let is_write = Marker::find(body).is_some_and(|marker| marker.purpose == Purpose::Write);
    let attribution = body.lines().next().unwrap_or_default();
    is_write && !attribution.contains(&format!("** · {OPERATOR} <!--"))
}

fn escaped(name: &str) -> String {
    let mut escaped = String::new();
    for character in visible::line(name).trim().chars() {
        if character.is_ascii_punctuation() {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// `body` without an attribution that was copied from Context along with the text.
pub fn unsigned<'a>(body: &'a str, role: &str) -> &'a str {
    match body.split_once('\n') {
        Some((first, rest)) if first.starts_with("> **") && first.contains(&format!("** · {role}")) => {
            rest.trim_start_matches(['\r', '\n'])
        }
        _ => body,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_survives_whatever_follows_it() {
        let (marker, forged) = (Marker::new(Purpose::Write), Marker::new(Purpose::Status));
        for body in [
            "```\nunclosed",
            "<!-- unclosed",
            &forged.sign("Braid", "status", "hide me"),
        ] {
            let signed = marker.sign("a <!-- b", "Issue agent", body);
            assert_eq!(Marker::find(&signed).as_ref(), Some(&marker));
            assert_eq!(
                Marker::find(&signed.replace('\n', "\r\n")).as_ref(),
                Some(&marker)
            );
        }
    }

    #[test]
    fn a_quoted_comment_has_no_marker() {
        let signed = Marker::new(Purpose::Write).sign("Braid", "Issue agent", "Hello");
        assert_eq!(Marker::find(&format!("> {signed}")), None);
        assert_eq!(unsigned(&signed, "Issue agent"), "Hello");
    }
}
