//! Handing an item to Braid with its label or its assignee.

use super::Evidence;
use crate::context::ledger::Ledger;
use crate::context::trust::Policy;
use crate::model::ids::Digest;
use crate::model::part::{Key, Part};
use crate::model::snapshot::{Fact, Field, Item, TimelineEvent};
use crate::model::write::Effect;

/// Whether this is the label or assignee that hands an item to Braid.
pub fn activates(policy: &Policy, fact: &Fact) -> bool {
    let named = |name: &String| name.to_lowercase() == fact.value.to_lowercase();
    match fact.field {
        Field::Label => named(&policy.label),
        Field::Assignee => policy.assignee.as_ref().is_some_and(named),
        _ => false,
    }
}

/// The latest act that applied `fact`, if that is Braid's label or assignee.
pub fn assignment<'a>(policy: &Policy, item: &'a Item, fact: &Fact) -> Option<&'a TimelineEvent> {
    activates(policy, fact).then(|| item.addition(fact))?
}

/// The same, if no earlier read has seen it.
pub fn new_assignment<'a>(
    policy: &Policy,
    ledger: &Ledger,
    item: &'a Item,
    fact: &Fact,
) -> Option<&'a TimelineEvent> {
    let event = assignment(policy, item, fact)?;
    let is_new = !ledger.entries.contains_key(&Key(item.number, Part::of(fact)))
        || Some(event.at) > ledger.assigned_at;
    (is_new && event.at >= ledger.since).then_some(event)
}

/// The act that has just handed the item to Braid with `fact`, whoever did it, unless that was Braid.
pub fn activation<'a>(evidence: &'a Evidence, fact: &Fact) -> Option<&'a TimelineEvent> {
    let item = &evidence.snapshot.item;
    let event = new_assignment(evidence.policy, evidence.ledger, item, fact)?;
    let echo = evidence.echo(item.number, Effect::Wrote(Part::of(fact), Digest::default()));
    (echo.is_none() || !evidence.policy.is_me(event.by.as_ref())).then_some(event)
}
