//! The Store's account of itself, for `braid status` and the dashboard.

use std::collections::HashMap;

use rusqlite::{Row, params};

use super::columns::coded;
use super::groups::group;
use super::{Result, Tx};
use crate::agent_session::Usage;
use crate::events::EventKind;
use crate::group::{Fence, Group, notice};
use crate::model::ids::{ItemKind, ItemNumber, TurnId};
use crate::model::time::DAY;
use crate::queue::Verdict;
use crate::status::{EventLine, GroupLine, Instance, Item, TurnLine, WorktreeLine, WriteLine};

const RECENT: u32 = 20;
const SPENT: &str = "count(*), coalesce(sum(input_tokens), 0), coalesce(sum(output_tokens), 0)";

impl Tx<'_> {
    pub fn instance_report(&self) -> Result<Instance> {
        let verdicts = self.verdicts_by_item()?;
        let groups = self.rows("SELECT * FROM work_items WHERE phase != 'dormant'", [], group)?;
        let mut groups = groups
            .iter()
            .map(|group| self.group_line(group, &verdicts))
            .collect::<Result<Vec<_>>>()?;
        groups.sort_by_key(|line| (line.state, std::cmp::Reverse(line.item)));
        let today = self.row(
            &format!("SELECT {SPENT} FROM turns WHERE started_at > ?"),
            [self.now - DAY],
            spent,
        )?;
        let (turns_today, tokens_today) = today.unwrap_or_default();
        Ok(Instance {
            repository: self.config.github.repository.clone(),
            service: None,
            paused: self.is_paused()?,
            turns_today,
            tokens_today,
            unread: self.unread()?,
            writes_stalled_until: self.writes_stalled_until()?,
            outbox: self.rows(
                "SELECT * FROM write_intents WHERE payload IS NOT NULL ORDER BY id",
                [],
                write_line,
            )?,
            groups,
        })
    }

    pub fn item_report(&self, item: ItemNumber) -> Result<Item> {
        let known = self.group(item)?;
        let group = known
            .clone()
            .unwrap_or_else(|| Group::dormant(item, ItemKind::Issue));
        let line = GroupLine {
            kind: known.map(|group| group.kind),
            ..self.group_line(&group, &self.verdicts_by_item()?)?
        };
        let unreadable: Option<String> = self.value("SELECT error FROM hints WHERE item = ?", [item])?;
        let recent = |sql: &str| format!("SELECT * FROM ({sql} ORDER BY 1 DESC LIMIT {RECENT}) ORDER BY 1");
        Ok(Item {
            group: line,
            notices: notice::paragraphs(&group, self.config),
            detail: unreadable
                .map(|why| format!("the last read from GitHub failed: {why}"))
                .or(group.block.and_then(|block| block.detail)),
            worktrees: self.rows("SELECT path, kept FROM worktrees WHERE item = ?", [item], |row| {
                Ok(WorktreeLine { path: coded(row, 0)?, kept: row.get(1)? })
            })?,
            events: self.with_unread_mentions(item, self.rows(&recent("SELECT * FROM events WHERE item = ?"), [item], event_line)?)?,
            recent_turns: self.rows(
                &recent("SELECT turns.*, profile FROM turns JOIN provider_sessions AS s ON s.id = session WHERE turns.item = ?"),
                [item],
                turn_line,
            )?,
            writes: self.rows(
                &recent("SELECT * FROM write_intents WHERE (item = ?1 OR author = ?1) AND class != 'reaction'"),
                params![item],
                write_line,
            )?,
        })
    }

    fn verdicts_by_item(&self) -> Result<HashMap<ItemNumber, Verdict>> {
        Ok(self
            .verdicts()?
            .into_iter()
            .map(|(group, verdict)| (group.item, verdict))
            .collect())
    }

    fn group_line(&self, group: &Group, verdicts: &HashMap<ItemNumber, Verdict>) -> Result<GroupLine> {
        let item = group.item;
        let fence = self.live_turn(item)?.map(|turn| turn.fence);
        let pending =
            "SELECT count(*) FROM events WHERE item = ? AND state = 'pending' AND demand != 'passive'";
        let pending_events = self.value(pending, [item])?.unwrap_or(0);
        let (state, verdict) = (
            group.state(fence, pending_events > 0),
            verdicts.get(&item).copied(),
        );
        let (turns, tokens) = self
            .row(
                &format!("SELECT {SPENT} FROM turns WHERE item = ?"),
                [item],
                spent,
            )?
            .unwrap_or_default();
        Ok(GroupLine {
            item,
            kind: Some(group.kind),
            url: self.value("SELECT url FROM work_items WHERE item = ?", [item])?,
            state,
            waiting_for: notice::waiting_for(group, state, fence.flatten(), verdict, self.config),
            until: verdict
                .and_then(Verdict::deadline)
                .or(group.reset_at)
                .or(group.unassign_at),
            generation: group.generation,
            pending_events,
            turns,
            tokens,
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
    let outcome = match (
        row.get_ref("state")?.as_str()?,
        row.get_ref("demand")?.as_str_or_null()?,
    ) {
        ("pending", Some("passive")) => "starts no turn; the next one is told".to_owned(),
        ("pending", _) => "waiting for a turn".to_owned(),
        ("steered", _) => format!("sent into turn {turn}"),
        ("claimed", _) => format!("in turn {turn}"),
        ("served", _) => format!("served by turn {turn}"),
        _ => match row.get_ref("reason")?.as_str_or_null()? {
            Some(reason) => format!("no turn: {reason}"),
            None => format!("taken up by turn {turn}, and no longer applies"),
        },
    };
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

fn write_line(row: &Row) -> rusqlite::Result<WriteLine> {
    Ok(WriteLine {
        item: row.get("item")?,
        verb: row.get("verb")?,
        state: coded(row, "state")?,
        attempts: row.get("attempts")?,
        error: row.get("error")?,
        at: row.get("changed_at")?,
    })
}
