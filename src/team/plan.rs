//! A plan: the sub-issues that `@braid start` has handed over, and where each stands.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::ids::ItemNumber;
use crate::model::snapshot::{Field, Item, State};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// By `@braid stop`, until the next `@braid start`.
    pub is_stopped: bool,
    pub steps: BTreeMap<ItemNumber, Step>,
}

/// One sub-issue, as its latest read found it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// It has not been read since the plan started, or only while the plan was held.
    Unread,
    Blocked(Vec<Blocker>),
    Outsiders,
    Started,
    Completed,
    Abandoned,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blocker {
    /// `None` in another repository, whose name may be private.
    pub number: Option<ItemNumber>,
    /// It was closed without being done, which releases nothing.
    pub is_abandoned: bool,
}

impl Plan {
    /// A step that has started stays so. Any other is looked at anew.
    pub fn start(&mut self, sub_issues: &[ItemNumber]) {
        self.is_stopped = false;
        for number in sub_issues {
            let step = self.steps.entry(*number).or_insert(Step::Unread);
            if *step != Step::Started {
                *step = Step::Unread;
            }
        }
    }

    /// Takes in a read of one step, and says whether it is to be dispatched now.
    pub fn see(&mut self, issue: &Item, is_by_trusted: bool) -> bool {
        let Some(step) = self.steps.get_mut(&issue.number) else {
            return false;
        };
        let was_started = *step == Step::Started;
        let blockers = blockers(issue);
        *step = match (issue.state, issue.state_reason.as_deref()) {
            (State::Open, _) if was_started => Step::Started,
            (State::Open, _) if !is_by_trusted => Step::Outsiders,
            (State::Open, _) if !blockers.is_empty() => Step::Blocked(blockers),
            (State::Open, _) if self.is_stopped => Step::Unread,
            (State::Open, _) => Step::Started,
            (_, Some("not planned" | "duplicate")) => Step::Abandoned,
            _ => Step::Completed,
        };
        *step == Step::Started && !was_started
    }

    pub fn is_finished(&self) -> bool {
        self.steps.values().all(Step::is_closed)
    }

    /// The status comment's paragraph. `handle` is as it should be shown, without its `@`.
    pub fn notice(&self, handle: &str) -> String {
        let closed = self.steps.values().filter(|step| step.is_closed()).count();
        let mut text = format!("**Plan:** {closed} of {} sub-issues closed.", self.steps.len());
        if self.is_stopped {
            text += &format!(" It is on hold, until `@{handle} start`.");
        }
        text.push('\n');
        for (number, step) in &self.steps {
            text += &format!("\n- #{number}: {}", step.describe());
        }
        if let Some(cycle) = self.cycle() {
            let names: Vec<_> = cycle.iter().map(|number| format!("#{number}")).collect();
            text += &format!(
                "\n\n**A cycle:** {}. None of them starts until one of those blockers is removed.",
                names.join(" is blocked by ")
            );
        }
        text
    }

    /// Steps that wait for each other, with the first one again at the end.
    fn cycle(&self) -> Option<Vec<ItemNumber>> {
        let waits_for = |number: &ItemNumber| self.steps.get(number).into_iter().flat_map(Step::blockers);
        // Steps that wait for none of the others are struck off, until only cycles and what leads into them are left.
        let mut stuck: BTreeSet<_> = self.steps.keys().copied().collect();
        while let Some(&free) = stuck
            .iter()
            .find(|it| !waits_for(it).any(|other| stuck.contains(&other)))
        {
            stuck.remove(&free);
        }
        let mut path = vec![*stuck.first()?];
        loop {
            let next = waits_for(path.last()?).find(|other| stuck.contains(other))?;
            let repeat = path.iter().position(|earlier| *earlier == next);
            path.push(next);
            if let Some(start) = repeat {
                return Some(path.split_off(start));
            }
        }
    }
}

impl Step {
    pub fn is_closed(&self) -> bool {
        matches!(self, Self::Completed | Self::Abandoned)
    }

    /// The Issues of this repository that it waits for.
    pub fn blockers(&self) -> impl Iterator<Item = ItemNumber> {
        let blockers = match self {
            Self::Blocked(blockers) => blockers.as_slice(),
            _ => &[],
        };
        blockers.iter().filter_map(|blocker| blocker.number)
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Unread => "not started".into(),
            Self::Blocked(blockers) => {
                let names: Vec<_> = blockers.iter().map(Blocker::describe).collect();
                format!("waits for {}", names.join(", "))
            }
            Self::Outsiders => {
                "not started, because an outsider opened it. Read it, and mention Braid there".into()
            }
            Self::Started => "started".into(),
            Self::Completed => "done".into(),
            Self::Abandoned => "closed without being done".into(),
        }
    }
}

impl Blocker {
    fn describe(&self) -> String {
        let name = match self.number {
            Some(number) => format!("#{number}"),
            None => "an Issue of another repository".into(),
        };
        if self.is_abandoned {
            format!("{name} (closed without being done: reopen it, or remove it as a blocker)")
        } else {
            name
        }
    }
}

fn blockers(issue: &Item) -> Vec<Blocker> {
    let undone = issue
        .related(Field::BlockedBy)
        .filter(|it| it.state == State::Open || it.is_abandoned);
    undone
        .map(|it| Blocker {
            number: it.number,
            is_abandoned: it.is_abandoned,
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_is_named_without_what_only_leads_into_it() {
        let table: [(&[&[u32]], &[u32]); 5] = [
            (&[&[], &[1], &[1, 2]], &[]),
            (&[&[9]], &[]),
            (&[&[2], &[1]], &[1, 2, 1]),
            (&[&[2], &[5, 3], &[4], &[2], &[]], &[2, 3, 4, 2]),
            (&[&[], &[2]], &[2, 2]),
        ];
        for (waits, cycle) in table {
            let blocker = |number: &u32| Blocker {
                number: Some(ItemNumber(*number)),
                is_abandoned: false,
            };
            let steps = waits
                .iter()
                .map(|numbers| Step::Blocked(numbers.iter().map(blocker).collect()));
            let plan = Plan {
                is_stopped: false,
                steps: (1..).map(ItemNumber).zip(steps).collect(),
            };
            let found: Vec<_> = plan
                .cycle()
                .unwrap_or_default()
                .iter()
                .map(|number| number.0)
                .collect();
            assert_eq!(found, cycle);
        }
    }
}
