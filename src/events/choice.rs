//! Which profile people have chosen for an item, by a label or with `@braid use`.

use super::Evidence;
use super::judgement::Judged;
use super::prose::prose;
use crate::context::command::Command;
use crate::context::ledger::{Backer, Called, Labelling, Ledger};
use crate::context::trust::TrustLevel;
use crate::context::visible::Call;
use crate::model::ids::Digest;
use crate::model::part::{Key, Part};
use crate::model::snapshot::{Fact, Field, TimelineEvent};
use crate::model::time::Time;
use crate::model::write::Effect;

/// Records who stands behind each of the item's labels. `ledger` already has this read's mentions.
pub fn note_labellings(evidence: &Evidence, ledger: &mut Ledger) {
    let item = &evidence.snapshot.item;
    let mention = ledger.admissions.get(&item.number).copied();
    let is_new_mention = mention.as_ref() != evidence.ledger.admissions.get(&item.number);
    // GitHub dates to the second, so within one second only the order of the reads tells which came first.
    let was_mentioned_after =
        |at: Time| mention.is_some_and(|mention| mention.at > at || (is_new_mention && mention.at == at));

    for label in item.facts.iter().filter(|fact| fact.field == Field::Label) {
        let Some(mut labelling) = labelling(evidence, label) else {
            continue;
        };
        if labelling.backer == Backer::Nobody && was_mentioned_after(labelling.at) {
            labelling.backer = Backer::Maintainer;
        }
        let entry = ledger.entries.entry(Key(item.number, Part::of(label)));
        entry.and_modify(|entry| entry.labelling = Some(labelling));
    }
}

/// The id of the chosen profile. Of a name and a label, the later one stands.
pub fn chosen(evidence: &Evidence, judged: &Judged) -> Option<String> {
    let candidates = [by_label(evidence, judged), by_name(evidence, judged)];
    let (_, id) = candidates.into_iter().flatten().max_by_key(|(at, _)| *at)?;
    Some(id.to_owned())
}

/// `None` while the timeline has yet to show who added a new label.
fn labelling(evidence: &Evidence, label: &Fact) -> Option<Labelling> {
    let item = &evidence.snapshot.item;
    let before = evidence.ledger.entries.get(&Key(item.number, Part::of(label)));
    match (before.and_then(|entry| entry.labelling), item.addition(label)) {
        (Some(known), None) => Some(known),
        (Some(known), Some(event)) if known.at >= event.at => Some(known),
        (_, Some(event)) => Some(Labelling {
            at: event.at,
            backer: backer(evidence, label, event),
        }),
        (None, None) if before.is_none() && evidence.ledger.knows(item.number) => None,
        // It is older than the part of the timeline that Braid reads.
        (None, None) => Some(Labelling {
            at: Time::default(),
            backer: Backer::Nobody,
        }),
    }
}

fn backer(evidence: &Evidence, label: &Fact, event: &TimelineEvent) -> Backer {
    let added = Effect::Wrote(Part::of(label), Digest::default());
    let echo = evidence.echo(evidence.snapshot.item.number, added);
    let echo = echo.filter(|_| evidence.policy.is_me(event.by.as_ref()));
    match echo.unwrap_or_else(|| evidence.level(event.by.as_ref())) {
        TrustLevel::Maintainer => Backer::Maintainer,
        TrustLevel::Agent(_) | TrustLevel::Braid => Backer::Agent,
        _ => Backer::Nobody,
    }
}

/// The first profile that has one of the labels which a maintainer stands behind.
fn by_label<'a>(evidence: &Evidence<'a>, judged: &Judged) -> Option<(Time, &'a str)> {
    let item = &evidence.snapshot.item;
    let backed_since = |name: &String| {
        let label = item.facts.iter().find(|fact| fact.is_label(name))?;
        let labelling = judged
            .ledger
            .entries
            .get(&Key(item.number, Part::of(label)))?
            .labelling?;
        (labelling.backer == Backer::Maintainer).then_some(labelling.at)
    };
    let mut profiles = evidence.policy.profiles.iter();
    profiles.find_map(|(id, labels)| Some((labels.iter().filter_map(backed_since).max()?, id.as_str())))
}

/// The latest `@braid use` that still stands.
fn by_name<'a>(evidence: &Evidence<'a>, judged: &Judged) -> Option<(Time, &'a str)> {
    let item = &evidence.snapshot.item;
    let mut named = Vec::new();
    for prose in prose(item) {
        let key = Key(item.number, prose.part);
        let is_command = judged
            .ledger
            .entries
            .get(&key)
            .is_some_and(|entry| entry.called == Some(Called::Use));
        if is_command
            && judged.levels.get(&key) == Some(&TrustLevel::Maintainer)
            && let Some(text) = judged.texts.get(&key)
            && let Some(Call::Command(Command::Use(name))) = &text.call
            && let Some(id) = evidence.policy.profile_called(name)
        {
            named.push((prose.text.written_at(), id));
        }
    }
    named.into_iter().max_by_key(|(at, _)| *at)
}
