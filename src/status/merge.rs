//! Makes one report of the reports of several repositories. Pure.

use super::{Instance, RepositoryLine, RepositoryState};
use crate::group::GroupState;

impl Instance {
    /// The report of a repository that has none of its own to give.
    pub fn of_absent(name: &str, state: RepositoryState, problem: Option<String>) -> Self {
        let empty = Self {
            repository: name.to_owned(),
            ..Self::default()
        };
        empty.in_state(state, problem)
    }

    /// Gives a single repository's report its line in `repositories`.
    pub fn in_state(mut self, state: RepositoryState, problem: Option<String>) -> Self {
        self.repositories = vec![RepositoryLine {
            name: self.repository.clone(),
            state,
            problem,
            groups: self.group_count(),
            turns_today: self.turns_today,
        }];
        self
    }

    /// The database knows a repository by its configured name, which a rename leaves behind.
    pub fn rename(&mut self, name: &str) {
        let groups = self.groups.iter_mut().map(|group| &mut group.repository);
        let writes = self.outbox.iter_mut().map(|write| &mut write.repository);
        for repository in groups.chain(writes).chain([&mut self.repository]) {
            name.clone_into(repository);
        }
    }

    pub fn merge(reports: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::default();
        for report in reports {
            if all.repository.is_empty() {
                all.repository = report.repository;
            }
            all.repositories.extend(report.repositories);
            all.paused |= report.paused;
            all.turns_today += report.turns_today;
            all.tokens_today += report.tokens_today;
            if let Some(dollars) = report.dollars_today {
                *all.dollars_today.get_or_insert_default() += dollars;
            }
            all.unread += report.unread;
            all.writes_stalled_until = all.writes_stalled_until.max(report.writes_stalled_until);
            all.outbox.extend(report.outbox);
            all.groups.extend(report.groups);
            for (state, count) in report.counts {
                *all.counts.entry(state).or_default() += count;
            }
        }
        all.outbox.sort_by_key(|write| write.at);
        // The sort is stable, so within a state each repository's groups stay together and in order.
        all.groups.sort_by_key(|group| group.state);
        all
    }

    pub fn group_count(&self) -> usize {
        self.counts.values().sum()
    }

    /// `None` counts them all.
    pub fn count_of(&self, state: Option<GroupState>) -> usize {
        state.map_or(self.group_count(), |state| {
            self.counts.get(&state).copied().unwrap_or(0)
        })
    }

    pub fn has_several(&self) -> bool {
        self.repositories.len() > 1
    }
}
