//! The hints in the entries that a poll found changed. Pure.
//!
//! Every comment also moves its item's entry, so an item's entry is compared field by field with the last one. An
//! outsider's comment then does not pass for a change that a trusted person may have made.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hints::{Entry, Summons};
use super::read::Parent;
use crate::model::hint::{Expected, Hint, Sign, Target};
use crate::model::ids::{CommentId, Digest, ItemNumber};
use crate::model::part::{Key, Part};
use crate::model::time::Time;

/// An entry of one of the three lists.
#[derive(Deserialize)]
pub(super) struct Listed {
    pub id: u64,
    pub created_at: Time,
    pub updated_at: Time,
    #[serde(default)]
    comments: u32,
    #[serde(flatten)]
    entry: Entry,
    #[serde(flatten)]
    parent: Parent,
}

/// An entry that differs from what the last poll saw.
pub(super) struct Changed {
    pub listed: Listed,
    pub digests: Digests,
    /// It was created since the last poll.
    pub is_new: bool,
}

/// They leave out reactions, which concern no agent, and URLs, which change with the repository's name.
#[derive(Clone, Copy)]
pub(super) struct Digests {
    pub whole: Digest,
    /// Of what the author can change, whatever their role.
    authors: Digest,
    /// Of what takes a role to change.
    metadata: Digest,
}

/// What the last poll saw of the items that changed lately, by their id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct KnownItems(BTreeMap<u64, KnownItem>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct KnownItem {
    number: ItemNumber,
    updated_at: Time,
    authors: Digest,
    metadata: Digest,
    is_handed_over: bool,
    /// How many comments GitHub says it has.
    comments: u32,
    /// How many it has at least, unless one was deleted: those that it had, and the new ones listed since.
    comments_seen: u32,
}

impl Digests {
    pub fn of(entry: &Value) -> Self {
        let fields = |keys: &[&str]| keys.iter().map(|key| &entry[*key]).collect::<Vec<_>>();
        let names = |list: &str, key: &'static str| {
            entry[list]
                .as_array()
                .into_iter()
                .flatten()
                .map(move |named| &named[key])
        };
        let digest = |parts: &[&Value]| Digest::of_all(parts.iter().map(|part| format!("{part},")));

        let authors = fields(&["title", "body", "state", "state_reason", "draft"]);
        let mut tags: Vec<_> = names("labels", "name")
            .chain(names("assignees", "login"))
            .collect();
        tags.push(&entry["milestone"]["title"]);
        // Stored cursors hold this digest, so the order of its parts is fixed.
        let whole = [
            fields(&["updated_at"]),
            authors.clone(),
            fields(&["locked", "comments", "minimized"]),
            tags.clone(),
        ];
        Self {
            whole: digest(&whole.concat()),
            authors: digest(&authors),
            metadata: digest(&[fields(&["locked"]), tags].concat()),
        }
    }
}

impl Listed {
    pub fn item(&self) -> Option<ItemNumber> {
        self.entry.number.or(self.parent.number())
    }

    pub fn is_pull(&self) -> bool {
        self.entry.pull_request.is_some()
    }
}

impl Changed {
    /// The hint for a comment, or for an item's own text.
    pub fn text_hint(&self, part: Part, summons: &Summons) -> Option<Hint> {
        let (item, entry) = (self.listed.item()?, &self.listed.entry);
        let is_untouched = self.is_new && self.listed.created_at == self.listed.updated_at;
        let expect = match part {
            Part::Comment(id) if is_untouched => Expected::Comment(id),
            _ => entry.expected_text(Key(item, part)),
        };
        Some(Hint {
            deleted: None,
            target: Target::Item(item),
            sign: if is_untouched {
                summons.sign_of_text(entry, part)
            } else {
                Sign::Unattributed
            },
            summons: summons.has_handle(entry),
            sender: entry.user.clone(),
            expect: Some(expect),
        })
    }

    pub fn comment_hint(&self, id: fn(u64) -> CommentId, summons: &Summons) -> Option<Hint> {
        self.text_hint(Part::Comment(id(self.listed.id)), summons)
    }
}

impl KnownItems {
    /// Takes in one poll's changed items and conversation comments, and gives the items' hints. The comments must
    /// have been listed first, so that the items' counts include them.
    pub fn advance(&mut self, items: &[Changed], comments: &[Changed], summons: &Summons) -> Vec<Hint> {
        let mut added: BTreeMap<ItemNumber, u32> = BTreeMap::new();
        for item in comments
            .iter()
            .filter(|comment| comment.is_new)
            .filter_map(|new| new.listed.item())
        {
            *added.entry(item).or_default() += 1;
        }
        for known in self.0.values_mut() {
            known.comments_seen += added.get(&known.number).copied().unwrap_or(0);
        }
        let mut hints: Vec<_> = items
            .iter()
            .flat_map(|changed| self.take_in(changed, summons))
            .collect();
        // A maintainer deletes a comment and an outsider adds one: the count is as it was, but one short.
        for known in self
            .0
            .values_mut()
            .filter(|known| known.comments < known.comments_seen)
        {
            known.comments_seen = known.comments;
            hints.push(Hint {
                sign: Sign::Unattributed,
                ..Hint::about(Target::Item(known.number))
            });
        }
        hints
    }

    pub fn retain(&mut self, is_recent: impl Fn(u64) -> bool) {
        self.0.retain(|id, _| is_recent(*id));
    }

    fn take_in(&mut self, changed: &Changed, summons: &Summons) -> Vec<Hint> {
        let Changed {
            listed,
            digests,
            is_new,
        } = changed;
        let Some(number) = listed.item() else {
            return Vec::new();
        };
        let is_handed_over = listed.entry.is_open() && summons.has_label_or_assignee(&listed.entry);
        let before = self.0.remove(&listed.id);
        let about = |sign| Hint {
            sign,
            ..Hint::about(Target::Item(number))
        };
        let handover = |sign, since| Hint {
            summons: true,
            expect: Some(Expected::Handover(number, since)),
            ..about(sign)
        };

        let mut hints = Vec::new();
        let mut comments_seen = listed.comments;
        if let Some(before) = before {
            comments_seen = before.comments_seen;
            if listed.comments < before.comments {
                comments_seen = comments_seen.max(before.comments);
            }
            if digests.authors != before.authors {
                hints.extend(changed.text_hint(Part::Description, summons));
            }
            if digests.metadata != before.metadata {
                let is_new_handover = is_handed_over && !before.is_handed_over;
                hints.push(if is_new_handover {
                    handover(Sign::Change, before.updated_at)
                } else {
                    Hint {
                        summons: is_handed_over,
                        ..about(Sign::Change)
                    }
                });
            }
            if hints.is_empty() {
                // The label may have been taken off and put back between two polls.
                hints.push(Hint {
                    summons: is_handed_over,
                    ..about(Sign::Activity)
                });
            }
        } else {
            if *is_new {
                hints.extend(changed.text_hint(Part::Description, summons));
            } else {
                hints.push(Hint {
                    summons: summons.has_handle(&listed.entry),
                    ..about(Sign::Unattributed)
                });
            }
            if is_handed_over {
                hints.push(handover(Sign::Labelled, Time::default()));
            }
        }
        let known = KnownItem {
            number,
            updated_at: listed.updated_at,
            authors: digests.authors,
            metadata: digests.metadata,
            is_handed_over,
            comments: listed.comments,
            comments_seen,
        };
        self.0.insert(listed.id, known);
        hints
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn changed(value: &Value, is_new: bool) -> Changed {
        Changed {
            listed: Listed::deserialize(value).unwrap(),
            digests: Digests::of(value),
            is_new,
        }
    }

    #[test]
    fn a_change_to_an_item_is_told_from_the_comments_that_move_its_entry() {
        let at = "2026-01-01T00:00:00Z";
        let item = json!({ "id": 9, "number": 1, "created_at": at, "updated_at": at, "body": "@braid", "comments": 4 });
        let comment = json!({ "id": 10, "created_at": at, "updated_at": at, "issue_url": "issues/1" });
        let summons = Summons::new(&Default::default());
        let (moved, unattributed) = ((Sign::Activity, false), (Sign::Unattributed, false));
        for (field, value, new_comments, expected) in [
            ("comments", json!(5), 1, vec![moved]),
            ("comments", json!(5), 0, vec![moved]),
            ("comments", json!(4), 1, vec![moved, unattributed]),
            ("comments", json!(3), 0, vec![moved, unattributed]),
            ("body", json!("@braid, now"), 0, vec![(Sign::Unattributed, true)]),
            (
                "labels",
                json!([{ "name": "bug" }]),
                0,
                vec![(Sign::Change, false)],
            ),
            (
                "labels",
                json!([{ "name": "Braid" }]),
                0,
                vec![(Sign::Change, true)],
            ),
        ] {
            let mut known = KnownItems::default();
            known.advance(&[changed(&item, false)], &[], &summons);
            let mut next = item.clone();
            next[field] = value;
            let comments: Vec<_> = (0..new_comments).map(|_| changed(&comment, true)).collect();
            let hints = known.advance(&[changed(&next, false)], &comments, &summons);
            let signs: Vec<_> = hints.iter().map(|hint| (hint.sign, hint.summons)).collect();
            assert_eq!(signs, expected, "{next} after {new_comments} comments");
        }
    }
}
