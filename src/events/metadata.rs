//! Changes to labels, relationships, links and the other metadata.

use super::comparison::{Comparison, Doer, Nature};
use super::judgement::{activates, activation};
use super::{Effect, EventKind, Excuse, Timing};
use crate::context::ledger::{Entry, Key, Part};
use crate::context::render::{field_name, login};
use crate::context::snapshot::{Deed, Fact, Field, Item};
use crate::context::trust::Voice;
use crate::ids::Digest;

impl<'a> Comparison<'a> {
    pub fn metadata(&mut self, item: &'a Item) {
        let (before, after) = (self.evidence.ledger, &self.judged.ledger);
        let known = before.knows(item.number);
        let mut replaced = Vec::new();
        for (part, old) in before.parts_of(item.number) {
            match (part, after.entries.get(&Key(item.number, part))) {
                (Part::Fact(field, _), None) => {
                    self.fact_removed(item, field, part);
                    let has_one_value = [Field::Type, Field::Milestone, Field::Project, Field::Parent];
                    replaced.extend(has_one_value.contains(&field).then_some(field));
                }
                (Part::Link(_), None) => self.link(item, old, "removed from"),
                (Part::Link(_) | Part::Base | Part::Draft, Some(new)) if new.source != old.source => {
                    let noun = match part {
                        Part::Base => "the base branch",
                        Part::Draft => "the draft state",
                        _ => "the state of a linked Issue",
                    };
                    let doer = self.unnamed(item, Effect::Wrote(part, new.source));
                    let what = format!("{noun} of #{} changed", item.number);
                    self.report(
                        Nature::Retraction(Timing::NextTurn),
                        doer,
                        &what,
                        Some(Key(item.number, part)),
                    );
                }
                _ => {}
            }
        }
        for fact in &item.facts {
            let key = Key(item.number, Part::of(fact));
            let is_new = after.entries.contains_key(&key) && !before.entries.contains_key(&key);
            if !self.assigned(item, fact) && is_new && known && !replaced.contains(&fact.field) {
                self.fact_added(item, fact);
            }
        }
        for (part, new) in after.parts_of(item.number) {
            if known && matches!(part, Part::Link(_)) && !before.entries.contains_key(&Key(item.number, part))
            {
                self.link(item, new, "added to");
            }
        }
    }

    /// Reports an activation, and says whether this was one.
    fn assigned(&mut self, item: &Item, fact: &Fact) -> bool {
        let Some(act) = activation(self.evidence, fact).filter(|_| !self.is_linked(item)) else {
            return false;
        };
        let doer = Doer { voice: self.evidence.voice(act.by.as_ref()), login: Some(login(act.by.as_ref())) };
        let how = if fact.field == Field::Label { "labelled for" } else { "assigned to" };
        let what = format!("#{} {how} Braid", item.number);
        let key = Some(Key(item.number, Part::of(fact)));
        match doer.voice {
            Voice::Maintainer => self.push(EventKind::Assign, doer, &what, key),
            voice => {
                let change = self.push(EventKind::Noop, doer, &what, key);
                change.excuse =
                    Some(if voice.is_person() { Excuse::MayNotMention } else { Excuse::Outsider });
                change
            }
        };
        true
    }

    fn fact_added(&mut self, item: &'a Item, fact: &Fact) {
        let part = Part::of(fact);
        let effect =
            if is_linking(fact.field) { Effect::Linked } else { Effect::Wrote(part, Digest::default()) };
        let doer = self.did(item, effect, |deed| matches!(deed, Deed::Added(added) if added == fact));
        let what = format!("an addition to the {} of #{}", field_name(fact.field), item.number);
        self.report(Nature::Addition, doer, &what, Some(Key(item.number, part)));
    }

    fn fact_removed(&mut self, item: &'a Item, field: Field, part: Part) {
        let key = Key(item.number, part);
        let effect = if is_linking(field) { Effect::Linked } else { Effect::Removed(part) };
        let doer =
            self.did(item, effect, |deed| matches!(deed, Deed::Removed(fact) if Part::of(fact) == part));
        let what = format!("a removal from the {} of #{}", field_name(field), item.number);
        self.report(Nature::Retraction(Timing::NextTurn), doer, &what, Some(key));

        let policy = self.evidence.policy;
        let label = Fact { field: Field::Label, value: policy.label.clone() };
        let assignee = policy.assignee.clone().map(|value| Fact { field: Field::Assignee, value });
        let was_braids = assignee.iter().chain([&label]).any(|fact| Part::of(fact) == part);
        let still_braids = item.facts.iter().any(|fact| activates(policy, fact));
        if doer.voice.is_person() {
            self.withdrawn.push(key);
            if was_braids && !still_braids && !self.is_linked(item) {
                self.push(EventKind::Unassign, doer, &format!("#{} taken from Braid", item.number), None);
            }
        }
    }

    /// A link made by `Closes #12` is the doing of whoever last wrote the description.
    fn link(&mut self, item: &Item, link: &Entry, verb: &str) {
        let description = self.judged.voices.get(&Key(item.number, Part::Description)).copied();
        let voice = description.filter(|_| link.untrusted).unwrap_or(Voice::Writer);
        let what = format!("a linked Issue {verb} #{}", item.number);
        self.report(Nature::Retraction(Timing::Debounced), Doer { voice, login: None }, &what, None);
    }
}

fn is_linking(field: Field) -> bool {
    matches!(field, Field::LinkedPr | Field::Branch)
}
