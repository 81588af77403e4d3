//! Whose roles a read needs. Each costs a request, so their number must not grow with the outsiders who comment.

use std::collections::BTreeSet;

use super::assignment::new_assignment;
use super::prose::prose;
use crate::context::ledger::Ledger;
use crate::context::trust::Policy;
use crate::context::visible;
use crate::model::part::{Key, source_digest};
use crate::model::snapshot::{Account, Field, Snapshot, TimelineAction};

/// On an item with more strangers than this, none of them is looked up.
const MAX_STRANGERS: usize = 5;

/// The accounts that are known to be trusted. It says whose role is worth a request, and never grants one.
#[derive(Clone, Debug, Default)]
pub struct Insiders {
    /// In lower case.
    pub logins: BTreeSet<String>,
    /// GitHub has listed the repository's collaborators, so whoever is missing is almost surely an outsider.
    pub is_listed: bool,
}

/// The accounts whose roles [`observe`](super::observe) is to be given. It presumes the others to be outsiders.
pub fn accounts(snapshot: &Snapshot, insiders: &Insiders) -> BTreeSet<Account> {
    let mut needed = BTreeSet::new();
    let mut others = BTreeSet::new();
    for item in snapshot.items() {
        needed.extend(item.description.author.clone());
        others.extend(prose(item).filter_map(|prose| prose.text.writer().cloned()));
        others.extend(
            item.references
                .iter()
                .filter_map(|reference| reference.author.clone()),
        );
        for event in &item.timeline {
            // Anyone can link a pull request of their own. The other acts take a role, or are the author's.
            let is_open_to_all =
                matches!(&event.action, TimelineAction::Added(fact) if fact.field == Field::LinkedPr);
            if is_open_to_all {
                others.extend(event.by.clone())
            } else {
                needed.extend(event.by.clone())
            }
        }
    }
    others.retain(|account| !needed.contains(account));
    needed.extend(insiders.worth_asking_about(others));
    needed
}

impl Insiders {
    /// Those of `accounts` whose roles are worth a request.
    pub fn worth_asking_about(&self, mut accounts: BTreeSet<Account>) -> BTreeSet<Account> {
        let is_known =
            |account: &Account| account.is_bot() || self.logins.contains(&account.login.to_lowercase());
        let strangers = accounts.iter().filter(|account| !is_known(account)).count();
        if self.is_listed && strangers > MAX_STRANGERS {
            accounts.retain(is_known);
        }
        accounts
    }
}

/// Those who may just have called on Braid, whose roles must not come from a cache.
pub fn requesters(policy: &Policy, snapshot: &Snapshot, ledger: &Ledger) -> Vec<Account> {
    let item = &snapshot.item;
    let mut requesters = Vec::new();
    for prose in prose(item) {
        let text = &prose.text;
        if text.written_at() < ledger.since || !visible::names(&text.body, &policy.handle) {
            continue;
        }
        let known = ledger.entries.get(&Key(item.number, prose.part));
        if known.is_none_or(|entry| entry.source != source_digest(&text.body)) {
            requesters.extend(text.writer().cloned());
        }
    }
    for fact in &item.facts {
        let assignment = new_assignment(policy, ledger, item, fact);
        requesters.extend(assignment.and_then(|event| event.by.clone()));
    }
    requesters
}
