//! The Store's account of itself, for `braid status` and the dashboard.

use crate::group::GroupState;
use crate::status::Listing;
use std::collections::BTreeMap;
use std::collections::HashMap;

use rusqlite::Row;

use super::columns::coded;

use super::{Result, Tx};
use crate::agent_session::Usage;
use crate::events::EventKind;
use crate::group::{Fence, Group, notice};
use crate::model::ids::{GroupId, ItemKind, ItemNumber, TurnId};
use crate::model::time::DAY;
use crate::queue::Verdict;
use crate::status::{EventLine, GroupLine, Instance, Item, TurnLine, WorktreeLine, WriteLine};

const RECENT: u32 = 20;
const SPENT: &str = "count(*), coalesce(sum(input_tokens), 0), coalesce(sum(output_tokens), 0)";

/// The groups of which there is more to say than their phase. The rest are only counted, unless they are asked for.
const EVENTFUL: &str = "(granted OR stopped OR paused OR block IS NOT NULL OR brake IS NOT NULL OR warnings != '[]'
    OR group_id IN (SELECT group_id FROM events INDEXED BY events_pending WHERE state = 'pending' AND demand != 'passive')
    OR group_id IN (SELECT group_id FROM turns WHERE state = 'running'))";

/// The state of a group that is not eventful, and the phases that give it.
const QUIET_STATES: [(GroupState, &str); 3] = [
    (GroupState::Idle, "'active'"),
    (GroupState::Sleeping, "'sleeping', 'unassigned'"),
    (GroupState::Retired, "'retired'"),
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
        let mut room = listing.quiet;
        for (state, phases) in QUIET_STATES {
            let quiet = format!("phase IN ({phases}) AND NOT {EVENTFUL}");
            let count: u32 = self
                .value(&format!("SELECT count(*) FROM groups WHERE {quiet}"), [])?
                .unwrap_or(0);
            if count == 0 {
                continue;
            }
            *counts.entry(state).or_default() += count as usize;
            if room > 0 && listing.admits(state) {
                let newest = format!(
                    "group_id IN (SELECT group_id FROM groups WHERE {quiet} ORDER BY item DESC LIMIT ?)"
                );
                for group in self.groups_where(&newest, [room])? {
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
        let (turns_today, tokens_today) = today.unwrap_or_default();
        Ok(Instance {
            repository: self.config.github.repository.clone(),
            repositories: Vec::new(),
            counts,
            service: None,
            paused: self.is_paused()?,
            turns_today,
            tokens_today,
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

    pub fn item_report(&self, item: ItemNumber) -> Result<Item> {
        let id = GroupId::main(item);
        let known = self.group(id)?;
        let kind = known.as_ref().map(|group| group.kind);
        let group = known.unwrap_or_else(|| Group::dormant(id, ItemKind::Issue));
        let verdicts = self.verdicts_by_group()?;
        let line = self.group_line(&group, &verdicts)?;
        let reviewer = self.group(GroupId::reviewer(item))?;

        let read_error: Option<String> = self.value("SELECT error FROM hints WHERE item = ?", [item])?;
        let detail = match read_error {
            Some(why) => Some(format!("the last read from GitHub failed: {why}")),
            None => self
                .groups_of(item)?
                .into_iter()
                .find_map(|group| group.block?.detail),
        };
        let recent = |sql: &str| format!("SELECT * FROM ({sql} ORDER BY 1 DESC LIMIT {RECENT}) ORDER BY 1");
        let worktrees =
            "SELECT path, kept, runner FROM worktrees JOIN groups USING (group_id) WHERE item = ?";
        let events = recent("SELECT events.* FROM events JOIN groups USING (group_id) WHERE item = ?");
        let turns = recent(
            "SELECT turns.*, sessions.profile
             FROM turns JOIN groups USING (group_id) JOIN provider_sessions AS sessions ON sessions.id = session
             WHERE item = ?",
        );
        let writes = recent(
            "SELECT * FROM write_intents
             WHERE (item = ?1 OR author IN (SELECT group_id FROM groups WHERE item = ?1)) AND class != 'reaction'",
        );
        Ok(Item {
            group: GroupLine { kind, ..line },
            reviewer: reviewer
                .map(|group| self.group_line(&group, &verdicts))
                .transpose()?,
            notices: self.notices(item)?,
            detail,
            worktrees: self.rows(worktrees, [item], worktree_line)?,
            events: self.with_unread_mentions(item, self.rows(&events, [item], event_line)?)?,
            recent_turns: self.rows(&turns, [item], turn_line)?,
            writes: self.rows(&writes, [item], |row| self.write_line(row))?,
        })
    }

    fn write_line(&self, row: &Row) -> rusqlite::Result<WriteLine> {
        Ok(WriteLine {
            repository: self.config.github.repository.clone(),
            item: row.get("item")?,
            verb: row.get("verb")?,
            state: coded(row, "state")?,
            attempts: row.get("attempts")?,
            error: row.get("error")?,
            at: row.get("changed_at")?,
        })
    }

    fn verdicts_by_group(&self) -> Result<HashMap<GroupId, Verdict>> {
        Ok(self
            .verdicts(u32::MAX)?
            .into_iter()
            .map(|(group, verdict)| (group.id, verdict))
            .collect())
    }

    fn group_line(&self, group: &Group, verdicts: &HashMap<GroupId, Verdict>) -> Result<GroupLine> {
        let (id, item) = (group.id, group.item());
        let turn = self.live_turn(id)?;
        let pending =
            "SELECT count(*) FROM events WHERE group_id = ? AND state = 'pending' AND demand != 'passive'";
        let pending_events = self.value(pending, [id])?.unwrap_or(0);
        let state = group.state(turn, pending_events);
        let verdict = verdicts.get(&id).copied();
        let total = self.row(
            &format!("SELECT {SPENT} FROM turns WHERE group_id = ?"),
            [id],
            spent,
        )?;
        let (turns, tokens) = total.unwrap_or_default();
        Ok(GroupLine {
            repository: self.config.github.repository.clone(),
            item,
            kind: Some(group.kind),
            role: id.role,
            url: self.value("SELECT url FROM items WHERE item = ?", [item])?,
            state,
            waiting_for: notice::waiting_for(
                group,
                state,
                turn.and_then(|turn| turn.fence),
                verdict,
                self.config,
            ),
            until: verdict
                .and_then(Verdict::deadline)
                .or(group.reset_at)
                .or(group.unassign_at),
            generation: group.generation,
            pending_events,
            turns,
            tokens,
            refused_hosts: group.refused_hosts(),
        })
    }
}

fn tokens(
    row: &Row,
    input: impl rusqlite::RowIndex,
    output: impl rusqlite::RowIndex,
) -> rusqlite::Result<Usage> {
    let (input, output): (i64, i64) = (row.get(input)?, row.get(output)?);
    Ok(Usage {
        input_tokens: input.unsigned_abs(),
        output_tokens: output.unsigned_abs(),
    })
}

fn spent(row: &Row) -> rusqlite::Result<(u32, Usage)> {
    Ok((row.get(0)?, tokens(row, 1, 2)?))
}

fn event_line(row: &Row) -> rusqlite::Result<EventLine> {
    let turn = row.get::<_, Option<TurnId>>("turn")?.unwrap_or_default();
    let reason = row.get_ref("reason")?.as_str_or_null()?;
    let outcome = notice::event_outcome(coded(row, "state")?, coded(row, "demand")?, turn, reason);
    let kind = coded::<EventKind>(row, "kind")?.to_string();
    Ok(EventLine {
        at: row.get("at")?,
        kind,
        reference: row.get("reference")?,
        outcome,
    })
}

fn turn_line(row: &Row) -> rusqlite::Result<TurnLine> {
    Ok(TurnLine {
        id: row.get("id")?,
        session: row.get("session")?,
        profile: row.get("profile")?,
        state: coded(row, "state")?,
        fence: coded::<Option<Fence>>(row, "fence")?.map(|fence| fence.to_string()),
        started_at: row.get("started_at")?,
        ended_at: row.get("ended_at")?,
        tokens: tokens(row, "input_tokens", "output_tokens")?,
    })
}

fn worktree_line(row: &Row) -> rusqlite::Result<WorktreeLine> {
    Ok(WorktreeLine {
        runner: row.get("runner")?,
        path: coded(row, "path")?,
        kept: row.get("kept")?,
    })
}
