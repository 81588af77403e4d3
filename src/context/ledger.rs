//! What Braid remembers of an item between reads: identities, digests and tombstones, never prose.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::trust::Admission;
use crate::model::ids::{CommitId, Digest, ItemNumber, RetractionId};
use crate::model::part::{Key, Part, source_digest};
use crate::model::snapshot::{Account, State};
use crate::model::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// Mentions and labels dated before this are the repository's past, and start nothing.
    pub since: Time,
    pub state: State,
    /// The item's own parts and those of its linked Issues. It is empty before the first read.
    #[serde(with = "pairs")]
    pub entries: BTreeMap<Key, Entry>,
    #[serde(with = "pairs")]
    pub admissions: BTreeMap<ItemNumber, Admission>,
    /// When Braid's label or assignee was last applied, so that one taken off and put back between reads counts.
    pub assigned_at: Option<Time>,
    pub head: Option<CommitId>,
    /// The head at the latest trusted mention or activation.
    pub admitted_head: Option<CommitId>,
    /// The head, if its checks have failed.
    pub failed_head: Option<CommitId>,
    /// The latest that a read has taken into account, so that each asks for the description's mending once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub latest_retraction: RetractionId,
    /// The head that GitHub last found to conflict with the base, unless it has found one mergeable since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conflicted_head: Option<CommitId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    #[serde(skip_serializing_if = "is_default")]
    #[serde(rename = "standing")]
    pub visibility: Visibility,
    /// Of the text as stored on GitHub.
    pub source: Digest,
    /// Of what a reader sees, where that differs.
    #[serde(skip_serializing_if = "is_default")]
    pub visible: Option<Digest>,
    /// Of the same with no task box ticked, where that differs.
    #[serde(skip_serializing_if = "is_default")]
    pub unticked: Option<Digest>,
    /// The call on Braid that has been seen in it, and must not count again.
    #[serde(skip_serializing_if = "is_default")]
    pub called: Option<Called>,
    #[serde(skip_serializing_if = "is_default")]
    pub untrusted: bool,
    /// Its writer was taken for an outsider without a look-up, as one of a crowd of strangers.
    #[serde(skip_serializing_if = "is_default")]
    pub presumed: bool,
    /// An agent wrote it while holding text that has since been taken back.
    #[serde(skip_serializing_if = "is_default")]
    pub suspect: bool,
    /// It is an outsider's description, though an agent may have added to it since.
    #[serde(skip_serializing_if = "is_default")]
    pub outsiders_report: bool,
    /// A comment's heading, which outlives it as its tombstone.
    #[serde(skip_serializing_if = "is_default")]
    pub heading: Option<Heading>,
    /// Set for the item's own labels.
    #[serde(skip_serializing_if = "is_default")]
    pub labelling: Option<Labelling>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Visibility {
    #[default]
    Shown,
    Withheld,
    Hidden,
    Resolved,
    Deleted,
    /// Its author is in `trust.ignore`: not even a heading is shown.
    Ignored,
    /// An agent's comment from before a `forget`.
    Forgotten,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Called {
    Mention,
    Stop,
    Forget,
    Start,
    Use,
    Review,
    Status,
}

/// When a label was added, and who stands behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labelling {
    pub at: Time,
    pub backer: Backer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backer {
    /// Someone with `trust.mention` added it, or has mentioned Braid since.
    Maintainer,
    Nobody,
    /// An agent added it, and no mention makes it a maintainer's.
    Agent,
}

impl Called {
    /// Whether it asks for work on the item, which admits what outsiders have written there.
    pub fn asks_for_work(self) -> bool {
        matches!(self, Self::Mention | Self::Start | Self::Review)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heading {
    pub author: Option<Account>,
    pub created_at: Time,
    /// The digest of its review thread's id.
    pub thread: Option<Digest>,
}

impl Ledger {
    pub fn starting(since: Time) -> Self {
        Self {
            since,
            ..Self::default()
        }
    }

    /// Whether the previous read covered this item, so that its parts can be compared.
    pub fn knows(&self, item: ItemNumber) -> bool {
        self.entries.contains_key(&Key(item, Part::Title))
    }

    /// Whether a pull request's head is a trusted person's, or the one that a trusted person pointed Braid at.
    pub fn vouches_for_head(&self, item: ItemNumber) -> bool {
        let Some(head) = self.entries.get(&Key(item, Part::Head)) else {
            return false;
        };
        let is_admitted = head.visibility == Visibility::Shown && self.admitted_head == self.head;
        !head.untrusted || is_admitted
    }

    pub fn parts_of(&self, item: ItemNumber) -> impl Iterator<Item = (Part, &Entry)> {
        let range = Key(item, Part::Title)..=Key(item, Part::Checks);
        self.entries.range(range).map(|(key, entry)| (key.1, entry))
    }
}

impl Entry {
    pub fn of(value: &str) -> Self {
        Self {
            source: source_digest(value),
            ..Self::default()
        }
    }

    pub fn visible(&self) -> Digest {
        self.visible.unwrap_or(self.source)
    }

    pub fn unticked(&self) -> Digest {
        self.unticked.unwrap_or(self.visible())
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A map as a list of pairs, since JSON's keys can only be strings.
pub(super) mod pairs {
    use std::collections::BTreeMap;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(
        map: &BTreeMap<impl Serialize, impl Serialize>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, K: Deserialize<'de> + Ord, V: Deserialize<'de>>(
        deserializer: D,
    ) -> Result<BTreeMap<K, V>, D::Error> {
        Vec::<(K, V)>::deserialize(deserializer).map(BTreeMap::from_iter)
    }
}
