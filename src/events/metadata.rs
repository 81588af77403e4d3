//! Changes to labels, relationships, links and the other metadata.

use super::assignment::{activates, activation};
use super::comparison::{ChangeType, Changer, Comparison};
use super::{EventKind, IgnoreReason, Timing};
use crate::context::ledger::Entry;
use crate::context::render::{field_name, login};
use crate::context::trust::TrustLevel;
use crate::model::ids::Digest;
use crate::model::part::{Key, Part};
use crate::model::snapshot::{Fact, Field, Item, TimelineAction};
use crate::model::write::Effect;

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
                (Part::Fact(field, _), Some(new))
                    if old.source != Digest::default() && new.source != old.source =>
                {
                    let changer = self.unnamed(item, Effect::Wrote(part, new.source));
                    let what = format!(
                        "a title among the {} of #{} changed",
                        field_name(field),
                        item.number
                    );
                    let key = Key(item.number, part);
                    self.report(
                        ChangeType::Retraction(Timing::NextTurn),
                        changer,
                        &what,
                        Some(key),
                    );
                }
                (Part::Link(_), None) => self.link(item, old, "removed from"),
                (Part::Link(_) | Part::Base | Part::Draft, Some(new)) if new.source != old.source => {
                    let noun = match part {
                        Part::Base => "the base branch",
                        Part::Draft => "the draft state",
                        _ => "the state of a linked Issue",
                    };
                    let changer = self.unnamed(item, Effect::Wrote(part, new.source));
                    let what = format!("{noun} of #{} changed", item.number);
                    self.report(
                        ChangeType::Retraction(Timing::NextTurn),
                        changer,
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
        let Some(event) = activation(self.evidence, fact).filter(|_| !self.is_linked(item)) else {
            return false;
        };
        let changer = Changer {
            level: self.evidence.level(event.by.as_ref()),
            login: Some(login(event.by.as_ref())),
        };
        let how = if fact.field == Field::Label {
            "labelled for"
        } else {
            "assigned to"
        };
        let what = format!("#{} {how} Braid", item.number);
        let key = Some(Key(item.number, Part::of(fact)));
        let is_chore =
            fact.field == Field::Label && self.evidence.policy.is_chore_of(item, event.by.as_ref());
        match changer.level {
            TrustLevel::Maintainer => self.push(EventKind::Assign, changer, &what, key),
            TrustLevel::AllowedBot | TrustLevel::Outsider if is_chore => {
                self.push(EventKind::Assign, changer, &what, key)
            }
            level => {
                let change = self.push(EventKind::Noop, changer, &what, key);
                change.ignore_reason = Some(if level.is_person() {
                    IgnoreReason::MayNotMention
                } else {
                    IgnoreReason::Outsider
                });
                change
            }
        };
        true
    }

    fn fact_added(&mut self, item: &'a Item, fact: &Fact) {
        let part = Part::of(fact);
        let effect = match fact.field {
            field if is_linking(field) => Effect::Linked,
            Field::SubIssue | Field::Blocking => Effect::Related,
            _ => Effect::Wrote(part, Digest::default()),
        };
        let changer = self.did(
            item,
            effect,
            |action| matches!(action, TimelineAction::Added(added) if added == fact),
        );
        let what = format!(
            "an addition to the {} of #{}",
            field_name(fact.field),
            item.number
        );
        self.report(ChangeType::Addition, changer, &what, Some(Key(item.number, part)));
    }

    fn fact_removed(&mut self, item: &'a Item, field: Field, part: Part) {
        let key = Key(item.number, part);
        let effect = if is_linking(field) {
            Effect::Linked
        } else {
            Effect::Removed(part)
        };
        let changer = self.did(
            item,
            effect,
            |action| matches!(action, TimelineAction::Removed(fact) if Part::of(fact) == part),
        );
        let what = format!("a removal from the {} of #{}", field_name(field), item.number);
        self.report(
            ChangeType::Retraction(Timing::NextTurn),
            changer,
            &what,
            Some(key),
        );

        let policy = self.evidence.policy;
        let label = Fact {
            field: Field::Label,
            value: policy.label.clone(),
        };
        let assignee = policy.assignee.clone().map(|value| Fact {
            field: Field::Assignee,
            value,
        });
        let was_braids = assignee.iter().chain([&label]).any(|fact| Part::of(fact) == part);
        let still_braids = item.facts.iter().any(|fact| activates(policy, fact));
        if changer.level.is_person() {
            self.withdrawn.push(key);
            if was_braids && !still_braids && !self.is_linked(item) {
                self.push(
                    EventKind::Unassign,
                    changer,
                    &format!("#{} taken from Braid", item.number),
                    None,
                );
            }
        }
    }

    /// A link made by `Closes #12` is the doing of whoever last wrote the description.
    fn link(&mut self, item: &Item, link: &Entry, verb: &str) {
        let description = self
            .judged
            .levels
            .get(&Key(item.number, Part::Description))
            .copied();
        let level = description
            .filter(|_| link.untrusted)
            .unwrap_or(TrustLevel::Writer);
        let what = format!("a linked Issue {verb} #{}", item.number);
        self.report(
            ChangeType::Retraction(Timing::Debounced),
            Changer { level, login: None },
            &what,
            None,
        );
    }
}

fn is_linking(field: Field) -> bool {
    matches!(field, Field::LinkedPr | Field::Branch)
}
