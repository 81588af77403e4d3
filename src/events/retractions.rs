//! Hands a judged read to [`forgetting`], and takes out of Context what that says must go.

use std::collections::HashSet;
use std::sync::Arc;

use super::judgement::Judged;
use super::prose::{Prose, prose};
use super::{Change, EventKind, Evidence};
use crate::context::ledger::{Called, Visibility};
use crate::context::marker::Marker;
use crate::context::trust::TrustLevel;
use crate::context::visible::Visible;
use crate::forgetting::{self, Presence, Review, Text, Writer};
use crate::model::part::{Key, Part};
use crate::model::snapshot::Item;
use crate::model::write::Effect;

pub fn review(evidence: &Evidence, judged: &Judged) -> Review {
    let items = evidence.snapshot.items();
    let all: Vec<_> = items
        .flat_map(|item| prose(item).map(move |prose| (item, prose)))
        .collect();
    let texts: Vec<_> = all
        .iter()
        .filter_map(|(item, prose)| text(evidence, judged, item, prose))
        .collect();
    let removed = removed_by_agents(evidence);
    forgetting::review(evidence.fingerprinter, evidence.memory, &texts, |key| {
        removed.contains(&key)
    })
}

pub fn apply(review: &Review, judged: &mut Judged) {
    // A pull request's title begins as a copy of its Issue's, and may be all that is left of the old one.
    judged
        .texts
        .retain(|Key(_, part), title| !(matches!(part, Part::Fact(..)) && review.lost.is_in(&title.text)));
    for (key, text) in &review.redacted {
        judged.texts.insert(
            *key,
            Arc::new(Visible {
                text: text.clone(),
                call: None,
            }),
        );
    }
    for key in &review.marked {
        judged
            .ledger
            .entries
            .entry(*key)
            .and_modify(|entry| entry.suspect = true);
    }
    for key in &review.forgotten {
        if judged.texts.remove(key).is_some() {
            judged
                .ledger
                .entries
                .entry(*key)
                .and_modify(|entry| entry.visibility = Visibility::Forgotten);
        }
    }
}

/// The wake for an Issue whose description a retraction has affected since the last read.
pub fn mending(evidence: &Evidence, review: &Review) -> Option<Change> {
    let item = &evidence.snapshot.item;
    let cause = review.to_mend.get(&item.number)?;
    if item.pull.is_some() || *cause <= evidence.ledger.latest_retraction {
        return None;
    }
    let reference = format!(
        "the description of #{} may rest on text that was taken back, and needs mending",
        item.number
    );
    Some(Change::new(EventKind::Wake { automatic: false }, reference))
}

fn text<'a>(evidence: &Evidence, judged: &'a Judged, item: &'a Item, prose: &'a Prose) -> Option<Text<'a>> {
    let key = Key(item.number, prose.part);
    let (entry, level) = (judged.ledger.entries.get(&key)?, judged.levels.get(&key)?);
    // Neither is anything that an agent is asked to go by.
    let is_command = matches!(
        entry.called,
        Some(Called::Stop | Called::Forget | Called::Start | Called::Use | Called::Status)
    );
    if prose.part == Part::Head || (is_command && !evidence.memory.versions.contains_key(&key)) {
        return None;
    }
    let author = prose.text.author.as_ref();
    let is_signed = evidence.policy.is_me(author) && Marker::find(&prose.text.body).is_some();
    let is_bot = prose.text.writer().is_some_and(|writer| writer.is_bot());
    Some(Text {
        key,
        url: prose.comment.map_or(&item.url, |comment| &comment.url),
        source: entry.source,
        created_at: prose.text.created_at,
        written_at: prose.text.written_at(),
        writer: match level {
            _ if is_agent(*level) => Writer::Agent,
            _ if level.is_person() => Writer::TrustedPerson,
            _ if is_bot => Writer::Bot,
            _ => Writer::Outsider,
        },
        is_agents: is_signed || is_agent(evidence.level(author)),
        is_signed,
        presence: match judged.texts.get(&key) {
            Some(visible) => Presence::Shown(&visible.text),
            None if entry.visibility == Visibility::Hidden => Presence::Hidden,
            None => Presence::Unshown(&prose.text.body),
        },
    })
}

fn is_agent(level: TrustLevel) -> bool {
    matches!(level, TrustLevel::Agent(_) | TrustLevel::Braid)
}

fn removed_by_agents(evidence: &Evidence) -> HashSet<Key> {
    let mut removed = HashSet::new();
    for write in evidence.past_writes {
        removed.extend(write.effects.iter().filter_map(|effect| match *effect {
            Effect::Removed(part) => Some(Key(write.item, part)),
            Effect::Hid(id, true) => Some(Key(write.item, Part::Comment(id))),
            _ => None,
        }));
    }
    removed
}
