//! The parts of an item that can change separately: its title, each comment, each label and so on.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::ids::{CommentId, Digest, ItemNumber};
use super::snapshot::{Fact, Field};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key(pub ItemNumber, pub Part);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Title,
    Description,
    /// The name of a pull request's head branch.
    Head,
    Comment(CommentId),
    Fact(Field, Digest),
    Link(Digest),
    Base,
    Draft,
    /// Has no entry: it ties a wake for a conflict to the head that conflicts.
    Conflict,
    /// The same, for failed checks.
    Checks,
}

impl Part {
    pub fn of(fact: &Fact) -> Self {
        let value = match fact.value.rsplit_once('#') {
            // Renaming the repository rewrites every reference, and changes no relationship.
            Some((_, number)) if fact.field.is_relationship() => number,
            _ => &fact.value,
        };
        // GitHub matches labels and logins in any letter case, and so must a write and its echo.
        Self::Fact(fact.field, Digest::of(value.to_lowercase()))
    }
}

/// Line ends and surrounding space are left out, because GitHub does not keep them faithfully.
pub fn source_digest(text: &str) -> Digest {
    Digest::of(normalise(text).trim())
}

/// The digest of [`Part::Draft`].
pub fn draft_digest(is_draft: bool) -> Digest {
    source_digest(&is_draft.to_string())
}

/// Makes every line end a line feed.
pub fn normalise(body: &str) -> Cow<'_, str> {
    if body.contains('\r') {
        body.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        body.into()
    }
}
