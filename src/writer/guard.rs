//! Keeps an edit from replacing text that its author has not seen.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::context::ledger::{Ledger, Visibility};
use crate::model::ids::{Digest, ItemNumber};
use crate::model::part::{Key, Part};
use crate::model::write::{Effect, Write};

/// The versions of a text that an edit may replace. Any other is a person's newer text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    pub part: Part,
    pub replaceable: Vec<Digest>,
}

/// What the author of an edit knows of the item's texts.
pub struct Known<'a> {
    pub item: ItemNumber,
    /// The author is this item's own agent, which is given its texts in Context.
    pub is_own_item: bool,
    /// The versions that the author's session has been given or has sent.
    pub held: &'a BTreeMap<Key, Digest>,
    /// The item as it was just read.
    pub ledger: &'a Ledger,
    /// The effects of the author's writes that are still on their way.
    pub unsent: &'a [Effect],
    /// The guards of the session's edits that have not landed. A session holds a text from the moment that it sends
    /// it, but if that edit failed, the version before it still stands.
    pub unlanded: &'a [Guard],
}

impl Guard {
    /// One guard for each text that `write` replaces or removes.
    pub fn for_write(write: &Write, known: &Known) -> Vec<Self> {
        let mut effects = write.effects();
        effects.extend(known.unsent);
        write
            .overwrites()
            .into_iter()
            .map(|part| Self::for_part(part, &effects, known))
            .collect()
    }

    pub fn holds(&self, item: ItemNumber, ledger: &Ledger) -> bool {
        let Some(entry) = ledger.entries.get(&Key(item, self.part)) else {
            return true;
        };
        // What is gone cannot be overwritten, and GitHub will say so.
        entry.visibility == Visibility::Deleted || self.replaceable.contains(&entry.source)
    }

    fn for_part(part: Part, own_effects: &[Effect], known: &Known) -> Self {
        let mut replaceable = BTreeSet::from_iter(known.version_seen(part));
        for effect in own_effects {
            if let Effect::Wrote(written, version) = effect
                && *written == part
            {
                replaceable.insert(*version);
            }
        }
        for earlier in known.unlanded.iter().filter(|guard| guard.part == part) {
            replaceable.extend(&earlier.replaceable);
        }
        Self {
            part,
            replaceable: replaceable.into_iter().collect(),
        }
    }
}

impl Known<'_> {
    fn version_seen(&self, part: Part) -> Option<Digest> {
        let key = Key(self.item, part);
        if let Some(version) = self.held.get(&key) {
            return Some(*version);
        }
        // Its own item's title and description are in Context. If the session lacks one, it was withheld.
        if self.is_own_item && !matches!(part, Part::Comment(_)) {
            return None;
        }
        self.ledger.entries.get(&key).map(|entry| entry.source)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::context::ledger::Entry;
    use crate::model::part::source_digest;

    const ITEM: ItemNumber = ItemNumber(7);
    const KEY: Key = Key(ITEM, Part::Description);

    fn edit(text: &str) -> Write {
        Write::Edit {
            title: None,
            body: Some(text.into()),
            add_labels: vec![],
            remove_labels: vec![],
            base: None,
            add_reviewers: vec![],
        }
    }

    fn saying(text: &str) -> Ledger {
        Ledger {
            entries: BTreeMap::from([(KEY, Entry::of(text))]),
            ..Ledger::default()
        }
    }

    #[test]
    fn an_edit_replaces_only_what_its_author_saw_or_wrote() {
        let seen = BTreeMap::from([(KEY, source_digest("seen"))]);
        let (nothing, ledger) = (BTreeMap::new(), saying("current"));
        let own = Known {
            item: ITEM,
            is_own_item: true,
            held: &seen,
            ledger: &ledger,
            unsent: &[],
            unlanded: &[],
        };
        let unsent = edit("queued").effects();
        let unlanded = [Guard {
            part: Part::Description,
            replaceable: vec![source_digest("older")],
        }];
        for (known, replaceable) in [
            (Known { ..own }, &["seen", "new"][..]),
            (
                Known {
                    held: &nothing,
                    ..own
                },
                &["new"],
            ),
            (
                Known {
                    held: &nothing,
                    is_own_item: false,
                    ..own
                },
                &["current", "new"],
            ),
            (
                Known {
                    unsent: &unsent,
                    ..own
                },
                &["seen", "queued", "new"],
            ),
            (
                Known {
                    unlanded: &unlanded,
                    ..own
                },
                &["older", "seen", "new"],
            ),
        ] {
            let guards = Guard::for_write(&edit("new"), &known);
            let mut versions = vec!["older", "seen", "current", "queued", "new"];
            versions.retain(|text| guards[0].holds(ITEM, &saying(text)));
            assert_eq!(versions, replaceable);
        }
    }
}
