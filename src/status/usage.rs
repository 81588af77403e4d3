//! What `braid usage` shows: the turns' costs, added up by repository, item and profile. Pure.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::agent_session::Usage;
use crate::model::ids::{ItemKind, ItemNumber};
use crate::model::time::Time;

/// In each list, the most tokens come first.
#[derive(Debug, Serialize)]
pub struct Report {
    pub since: Time,
    pub total: Spent,
    pub repositories: Vec<RepositoryUsage>,
    pub items: Vec<ItemUsage>,
    pub profiles: Vec<ProfileUsage>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Spent {
    pub turns: u32,
    pub tokens: Usage,
    /// `None` if no turn has a price.
    pub dollars: Option<f64>,
    /// The turns that `dollars` leaves out.
    pub unpriced_turns: u32,
}

#[derive(Debug, Serialize)]
pub struct RepositoryUsage {
    pub repository: String,
    pub total: Spent,
}

#[derive(Debug, Serialize)]
pub struct ItemUsage {
    pub repository: String,
    pub item: ItemNumber,
    pub kind: Option<ItemKind>,
    pub own: Spent,
    /// With its pull requests and sub-issues, and theirs.
    pub total: Spent,
}

#[derive(Debug, Serialize)]
pub struct ProfileUsage {
    pub profile: String,
    pub model: Option<String>,
    pub total: Spent,
}

/// What one repository's database knows.
pub struct RepositoryRecord {
    pub name: String,
    pub entries: Vec<Entry>,
    /// Each pull request with its Issues, and each sub-issue with its parent.
    pub parents: BTreeSet<(ItemNumber, ItemNumber)>,
    pub kinds: BTreeMap<ItemNumber, ItemKind>,
}

pub struct Entry {
    pub item: ItemNumber,
    pub profile: String,
    pub model: Option<String>,
    pub spent: Spent,
}

impl Report {
    pub fn new(since: Time, records: &[RepositoryRecord]) -> Self {
        let mut report = Self {
            since,
            total: Spent::default(),
            repositories: Vec::new(),
            items: Vec::new(),
            profiles: Vec::new(),
        };
        let mut profiles = BTreeMap::<_, Spent>::new();
        for record in records.iter().filter(|record| !record.entries.is_empty()) {
            let mut total = Spent::default();
            for entry in &record.entries {
                total += entry.spent;
                *profiles
                    .entry((entry.profile.clone(), entry.model.clone()))
                    .or_default() += entry.spent;
            }
            report.total += total;
            report.repositories.push(RepositoryUsage {
                repository: record.name.clone(),
                total,
            });
            report.items.extend(record.items());
        }
        report.profiles.extend(
            profiles
                .into_iter()
                .map(|((profile, model), total)| ProfileUsage {
                    profile,
                    model,
                    total,
                }),
        );
        report
            .repositories
            .sort_by_key(|it| Reverse(it.total.tokens.total()));
        report.items.sort_by_key(|it| Reverse(it.total.tokens.total()));
        report.profiles.sort_by_key(|it| Reverse(it.total.tokens.total()));
        report
    }
}

impl RepositoryRecord {
    fn items(&self) -> impl Iterator<Item = ItemUsage> {
        let (mut own, mut totals) = (BTreeMap::<_, Spent>::new(), BTreeMap::<_, Spent>::new());
        for entry in &self.entries {
            *own.entry(entry.item).or_default() += entry.spent;
            for item in self.with_ancestors(entry.item) {
                *totals.entry(item).or_default() += entry.spent;
            }
        }
        totals.into_iter().map(move |(item, total)| ItemUsage {
            repository: self.name.clone(),
            item,
            kind: self.kinds.get(&item).copied(),
            own: own.get(&item).copied().unwrap_or_default(),
            total,
        })
    }

    /// Each comes once, however many ways lead to it.
    fn with_ancestors(&self, item: ItemNumber) -> BTreeSet<ItemNumber> {
        let (mut found, mut to_visit) = (BTreeSet::new(), vec![item]);
        while let Some(next) = to_visit.pop() {
            if found.insert(next) {
                let links = self
                    .parents
                    .range((next, ItemNumber(0))..=(next, ItemNumber(u32::MAX)));
                to_visit.extend(links.map(|(_, parent)| *parent));
            }
        }
        found
    }
}

impl std::ops::AddAssign for Spent {
    fn add_assign(&mut self, other: Self) {
        self.turns += other.turns;
        self.tokens += other.tokens;
        self.unpriced_turns += other.unpriced_turns;
        if let Some(dollars) = other.dollars {
            *self.dollars.get_or_insert_default() += dollars;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_issue_counts_each_descendant_once_and_the_whole_counts_each_turn_once() {
        let spent = Spent {
            turns: 1,
            ..Spent::default()
        };
        let entry = |item| Entry {
            item: ItemNumber(item),
            profile: "default".into(),
            model: None,
            spent,
        };
        // Pull request 4 closes both sub-issues of 1, and a stale link leads from 1 back to 2.
        let parents = [(2, 1), (3, 1), (4, 2), (4, 3), (1, 2)]
            .map(|(item, parent)| (ItemNumber(item), ItemNumber(parent)));
        let record = RepositoryRecord {
            name: "acme/widgets".into(),
            entries: vec![entry(3), entry(4)],
            parents: parents.into(),
            kinds: BTreeMap::new(),
        };
        let report = Report::new(Time(0), &[record]);
        let turns: Vec<_> = report
            .items
            .iter()
            .map(|it| (it.item.0, it.own.turns, it.total.turns))
            .collect();
        assert_eq!(turns, [(1, 0, 2), (2, 0, 2), (3, 1, 2), (4, 1, 1)]);
        assert_eq!(report.total.turns, 2);
    }
}
