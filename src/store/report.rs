//! The Store's account of itself, for `braid status` and the dashboard.

use std::collections::{BTreeMap, HashMap};

use rusqlite::{Row, params};

use super::columns::{Coded, coded};
use super::spending::{SPENT, spent};
use super::{Result, Tx};
use crate::group::{Group, GroupState, Phase, notice};
use crate::model::ids::{GroupId, ItemNumber, NodeId};
use crate::model::part::{Part, draft_digest};
use crate::model::time::DAY;
use crate::model::write::Effect;
use crate::queue::Verdict;
use crate::status::usage::Spent;
use crate::status::{GroupLine, Instance, Listing, WriteLine, wording};

/// The groups of which there is more to say than their phase. The rest are only counted, unless they are asked for.
const EVENTFUL: &str = "(granted OR stopped OR paused OR block IS NOT NULL OR brake IS NOT NULL OR warnings != '[]'
    OR group_id IN (SELECT group_id FROM events INDEXED BY events_pending WHERE state = 'pending' AND demand != 'passive')
    OR group_id IN (SELECT group_id FROM turns WHERE state = 'running'))";

/// The state of a group that is not eventful, and the phases that give it.
const QUIET_STATES: [(GroupState, &[Phase]); 3] = [
    (GroupState::Idle, &[Phase::Active]),
    (GroupState::Sleeping, &[Phase::Sleeping, Phase::Unassigned]),
    (GroupState::Retired, &[Phase::Retired]),
];

impl Tx<'_> {
    pub fn instance_report(&self, listing: Listing) -> Result<Instance> {
        let verdicts = self.verdicts_by_group()?;
        let line = |group: &Group| self.group_line(group, &verdicts);
        let eventful = self.groups_where(&format!("phase != 'dormant' AND {EVENTFUL}"), [])?;
        let mut groups = eventful.iter().map(line).collect::<Result<Vec<_>>>()?;
        let mut counts: BTreeMap<GroupState, usize> = BTreeMap::new();
        for group in &groups {
            *counts.entry(group.state).or_default() += 1;
        }
        groups.retain(|group| listing.admits(group.state));
        let by_phase: Vec<(Phase, u32)> =
            self.rows("SELECT phase, count(*) FROM groups GROUP BY phase", [], |row| {
                Ok((coded(row, 0)?, row.get(1)?))
            })?;
        let mut room = listing.quiet;
        for (state, phases) in QUIET_STATES {
            let in_phases = by_phase.iter().filter(|(phase, _)| phases.contains(phase));
            let total: u32 = in_phases.map(|(_, count)| count).sum();
            let already_counted = eventful.iter().filter(|group| phases.contains(&group.phase));
            let count = total as usize - already_counted.count();
            if count == 0 {
                continue;
            }
            *counts.entry(state).or_default() += count;
            if room > 0 && listing.admits(state) {
                let newest = format!(
                    "group_id IN (SELECT group_id FROM groups
                        WHERE phase IN (SELECT value FROM json_each(?)) AND NOT {EVENTFUL} ORDER BY item DESC LIMIT ?)"
                );
                for group in self.groups_where(&newest, params![Coded(phases), room])? {
                    groups.push(line(&group)?);
                    room -= 1;
                }
            }
        }
        groups.sort_by_key(|line| (line.state, std::cmp::Reverse(line.item)));
        let today = self.row(
            &format!("SELECT {SPENT} FROM turns WHERE started_at > ?"),
            [self.now - DAY],
            spent,
        )?;
        let today = today.unwrap_or_default();
        Ok(Instance {
            repository: self.config.github.repository.clone(),
            repositories: Vec::new(),
            counts,
            service: None,
            paused: self.is_paused()?,
            turns_today: today.turns,
            tokens_today: today.tokens,
            dollars_today: today.dollars,
            unread: self.unread()?,
            writes_stalled_until: self.writes_stalled_until()?,
            outbox: self.rows(
                "SELECT * FROM write_intents WHERE payload IS NOT NULL ORDER BY id",
                [],
                |row| self.write_line(row),
            )?,
            groups,
        })
    }

    /// The main group of each item that has one.
    pub fn item_lines(&self, items: &[ItemNumber]) -> Result<Vec<GroupLine>> {
        let verdicts = self.verdicts_by_group()?;
        let groups = self.groups_where(
            "role = 'main' AND item IN (SELECT value FROM json_each(?))",
            [Coded(items)],
        )?;
        groups
            .iter()
            .rev()
            .map(|group| self.group_line(group, &verdicts))
            .collect()
    }

    /// Every item that an agent has been given.
    pub fn followed_items(&self) -> Result<Vec<ItemNumber>> {
        self.values(
            "SELECT DISTINCT item FROM groups WHERE phase != 'dormant' ORDER BY item DESC",
            [],
        )
    }

    /// The items' ids in GraphQL.
    pub fn nodes(&self, items: &[ItemNumber]) -> Result<Vec<NodeId>> {
        let sql = "SELECT node FROM items WHERE node NOTNULL AND item IN (SELECT value FROM json_each(?))";
        self.rows(sql, [Coded(items)], |row| coded(row, 0))
    }

    pub(super) fn write_line(&self, row: &Row) -> rusqlite::Result<WriteLine> {
        let verb: String = row.get("verb")?;
        let effects: Vec<Effect> = coded(row, "effects")?;
        let makes_ready = effects.contains(&Effect::Wrote(Part::Draft, draft_digest(false)));
        Ok(WriteLine {
            repository: self.config.github.repository.clone(),
            item: row.get("item")?,
            action: wording::action(&verb, makes_ready),
            verb,
            state: coded(row, "state")?,
            attempts: row.get("attempts")?,
            error: row.get("error")?,
            at: row.get("changed_at")?,
        })
    }

    pub(super) fn verdicts_by_group(&self) -> Result<HashMap<GroupId, Verdict>> {
        Ok(self
            .verdicts(u32::MAX)?
            .into_iter()
            .map(|(group, verdict)| (group.id, verdict))
            .collect())
    }

    pub(super) fn group_line(
        &self,
        group: &Group,
        verdicts: &HashMap<GroupId, Verdict>,
    ) -> Result<GroupLine> {
        let (id, item) = (group.id, group.item());
        let turn = self.live_turn(id)?;
        let pending =
            "SELECT count(*) FROM events WHERE group_id = ? AND state = 'pending' AND demand != 'passive'";
        let pending_events = self.value(pending, [id])?.unwrap_or(0);
        let state = group.state(turn, pending_events);
        let verdict = verdicts.get(&id).copied();
        // A braked group is shown with its brake, so a quiet window must not pass for the end of that.
        let wait = group.brake.map(Verdict::Braked).or(verdict);
        let in_plan = if state == GroupState::Dormant {
            self.wait_in_plan(item)?
        } else {
            None
        };
        let fence = turn.and_then(|turn| turn.fence);
        let waiting_for =
            in_plan.unwrap_or_else(|| notice::waiting_for(group, state, fence, verdict, self.config));
        let total = self.row(
            &format!("SELECT {SPENT} FROM turns WHERE group_id = ?"),
            [id],
            spent,
        )?;
        let Spent {
            turns,
            tokens,
            dollars,
            ..
        } = total.unwrap_or_default();
        Ok(GroupLine {
            repository: self.config.github.repository.clone(),
            item,
            kind: Some(group.kind),
            role: id.role,
            url: self.value("SELECT url FROM items WHERE item = ?", [item])?,
            state,
            waiting_for,
            until: wait
                .and_then(Verdict::deadline)
                .or(group.reset_at)
                .or(group.unassign_at),
            generation: group.generation,
            pending_events,
            turns,
            tokens,
            dollars,
            refused_hosts: group.refused_hosts(),
        })
    }
}
