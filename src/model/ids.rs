//! Identities shared by every part.

use std::fmt;
use std::str::FromStr;

use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

macro_rules! numbers {
    ($($(#[$doc:meta])* $name:ident($inner:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

numbers! {
    /// The number of an Issue or pull request. The two share one sequence.
    ItemNumber(u32);
    /// Counts the activations of an item, or the owners of the lease.
    Generation(u32);
    EventId(i64);
    RetractionId(i64);
    SessionId(i64);
    TurnId(i64);
    WriteId(i64);
}

/// Names a group: one agent's standing work on one item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId {
    pub item: ItemNumber,
    pub role: GroupRole,
}

/// What a group does on its item. An item has at most one group in each role.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GroupRole {
    /// It discusses an Issue, or implements a pull request.
    #[default]
    Main,
    /// It reviews a pull request.
    Reviewer,
}

impl GroupId {
    pub fn main(item: ItemNumber) -> Self {
        let role = GroupRole::Main;
        Self { item, role }
    }

    pub fn reviewer(item: ItemNumber) -> Self {
        let role = GroupRole::Reviewer;
        Self { item, role }
    }
}

/// A GraphQL global id. One object may have two, so it addresses objects and never identifies them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeId(pub String);

/// A git commit id in hexadecimal.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CommitId(pub String);

impl CommitId {
    /// As GitHub abbreviates it.
    pub fn short(&self) -> &str {
        self.0.get(..7).unwrap_or(&self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ItemKind {
    Issue,
    Pr,
}

/// A comment, written the way its URL's fragment writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum CommentId {
    /// In the conversation of an Issue or pull request.
    Conversation(u64),
    /// The summary of a review.
    Review(u64),
    /// In a review thread.
    Inline(u64),
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("`{0}` is not a comment id: give one as Context shows it (issuecomment-1, discussion_r1) or its URL")]
pub struct BadCommentId(pub String);

impl fmt::Display for CommentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conversation(id) => write!(f, "issuecomment-{id}"),
            Self::Review(id) => write!(f, "pullrequestreview-{id}"),
            Self::Inline(id) => write!(f, "discussion_r{id}"),
        }
    }
}

impl FromStr for CommentId {
    type Err = BadCommentId;

    fn from_str(text: &str) -> Result<Self, BadCommentId> {
        let (prefix, digits) = text.split_at(text.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
        match (prefix.to_ascii_lowercase().as_str(), digits.parse()) {
            ("issuecomment-", Ok(id)) => Ok(Self::Conversation(id)),
            ("pullrequestreview-", Ok(id)) => Ok(Self::Review(id)),
            // The "Files changed" tab links to the short form.
            ("discussion_r" | "r", Ok(id)) => Ok(Self::Inline(id)),
            _ => Err(BadCommentId(text.to_owned())),
        }
    }
}

impl From<CommentId> for String {
    fn from(id: CommentId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for CommentId {
    type Error = BadCommentId;

    fn try_from(text: String) -> Result<Self, BadCommentId> {
        text.parse()
    }
}

/// SHA-256, cut to 128 bits. It stands in for text that Braid compares but does not keep.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "hex")] [u8; 16]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::of_all([bytes])
    }

    /// The digest of the parts' concatenation.
    pub fn of_all(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut context = Context::new(&SHA256);
        parts.into_iter().for_each(|part| context.update(part.as_ref()));
        let mut short = [0; 16];
        short.copy_from_slice(&context.finish().as_ref()[..16]);
        Self(short)
    }

    pub fn as_bytes(&self) -> &[u8; 16] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// 128 unguessable bits, in hexadecimal.
///
/// # Panics
/// If the operating system has no randomness to give.
pub fn random_hex() -> String {
    let bytes = ring::rand::generate::<[u8; 16]>(&ring::rand::SystemRandom::new());
    hex::encode(bytes.expect("the operating system provides randomness").expose())
}
