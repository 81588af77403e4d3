//! The Store's account of one item, for `braid status ITEM`, `braid logs ITEM` and the dashboard.

use rusqlite::Row;

use super::columns::coded;
use super::spending::tokens;
use super::{Result, Tx};
use crate::events::EventKind;
use crate::group::{Fence, Group, notice};
use crate::model::ids::{GroupId, ItemKind, ItemNumber, TurnId};
use crate::model::part::{Key, Part};
use crate::status::{
    EventLine, GroupLine, IdleMention, Item, Pages, Related, Totals, TurnLine, WorktreeLine,
};

/// `url` is of the item that has the event's text, which may be a linked Issue.
const EVENTS: &str = "SELECT events.*, item,
    (SELECT url FROM items WHERE item = iif(json_valid(part), part ->> 0, NULL)) AS url
    FROM events JOIN groups USING (group_id)";
const TURNS: &str = "SELECT turns.*, sessions.profile FROM turns JOIN groups USING (group_id)
    JOIN provider_sessions AS sessions ON sessions.id = session WHERE item = ?";
const WRITES: &str = "SELECT * FROM write_intents
    WHERE (item = ?1 OR author IN (SELECT group_id FROM groups WHERE item = ?1)) AND class != 'reaction'";
const RELATED: &str = "SELECT issue, 'issue' FROM associations WHERE pull = ?1
    UNION SELECT pull, 'pull_request' FROM associations WHERE issue = ?1
    UNION SELECT item, 'pull_request' FROM items WHERE origin = ?1
    UNION SELECT item, iif(kind = 'pr', 'pull_request', 'issue') FROM items WHERE item = (SELECT origin FROM items WHERE item = ?1)
    UNION SELECT parent, 'parent' FROM parents JOIN items USING (item) WHERE item = ?1 AND kind = 'issue'
    UNION SELECT item, 'sub_issue' FROM parents JOIN items USING (item) WHERE parent = ?1 AND kind = 'issue'";

impl Tx<'_> {
    pub fn item_report(&self, item: ItemNumber, pages: Pages) -> Result<Item> {
        let id = GroupId::main(item);
        let known = self.group(id)?;
        let kind = known.as_ref().map(|group| group.kind);
        let group = known.unwrap_or_else(|| Group::dormant(id, ItemKind::Issue));
        let verdicts = self.verdicts_by_group()?;
        let line = self.group_line(&group, &verdicts)?;
        let reviewer = self.group(GroupId::reviewer(item))?;
        let detail = self.trouble(item)?;
        let worktrees =
            "SELECT path, kept, runner FROM worktrees JOIN groups USING (group_id) WHERE item = ?";
        let (mut events, all_events) = self.page(
            &format!("{EVENTS} WHERE item = ?"),
            item,
            pages.events,
            event_line,
        )?;
        if pages.events == 0 {
            events.extend(
                self.unread_mentions(Some(item), Pages::LENGTH / 2)?
                    .into_iter()
                    .rev()
                    .map(|it| it.event),
            );
            events.sort_by_key(|event| event.at);
        }
        let (recent_turns, all_turns) = self.page(TURNS, item, pages.turns, turn_line)?;
        let (writes, all_writes) = self.page(WRITES, item, pages.writes, |row| self.write_line(row))?;
        Ok(Item {
            group: GroupLine { kind, ..line },
            reviewer: reviewer
                .map(|group| self.group_line(&group, &verdicts))
                .transpose()?,
            notices: self.notices(item)?,
            detail,
            worktrees: self.rows(worktrees, [item], worktree_line)?,
            events,
            recent_turns,
            writes,
            totals: Totals {
                events: all_events,
                turns: all_turns,
                writes: all_writes,
            },
            related: self.rows(RELATED, [item], |row| {
                Ok(Related {
                    item: row.get(0)?,
                    relation: coded(row, 1)?,
                })
            })?,
        })
    }

    /// What is going wrong for the item, in more detail than its status comment may give.
    fn trouble(&self, item: ItemNumber) -> Result<Option<String>> {
        if let Some(why) = self.value::<String>("SELECT error FROM hints WHERE item = ?", [item])? {
            return Ok(Some(format!("the last read from GitHub failed: {why}")));
        }
        if let Some(detail) = self
            .groups_of(item)?
            .into_iter()
            .find_map(|group| group.block?.detail)
        {
            return Ok(Some(detail));
        }
        // A group that has no request waiting is not blocked by this.
        if self.has_failed_cleaning(item)? {
            let why = "text that was taken back is not out of its worktree yet; Braid's log has the error";
            return Ok(Some(why.into()));
        }
        Ok(None)
    }

    /// All that are kept, oldest first.
    pub fn turn_lines(&self, item: ItemNumber) -> Result<Vec<TurnLine>> {
        self.rows(&format!("{TURNS} ORDER BY 1"), [item], turn_line)
    }

    /// It has at least the newest `count`, in no order.
    pub fn idle_mentions(&self, count: u32) -> Result<Vec<IdleMention>> {
        let sql = format!(
            "{EVENTS} WHERE reason NOTNULL AND reference GLOB 'mention in *' ORDER BY at DESC LIMIT ?"
        );
        let mut mentions = self.rows(&sql, [count], |row| {
            Ok(IdleMention {
                repository: self.config.github.repository.clone(),
                item: row.get("item")?,
                event: event_line(row)?,
            })
        })?;
        mentions.extend(self.unread_mentions(None, count)?);
        Ok(mentions)
    }

    /// One page of a query's rows, oldest first, and how many rows it has in all.
    fn page<T>(
        &self,
        sql: &str,
        item: ItemNumber,
        page: u32,
        map: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<(Vec<T>, u32)> {
        let paged = format!("{sql} ORDER BY 1 DESC LIMIT ?2 OFFSET ?3");
        let mut rows = self.rows(
            &paged,
            (item, Pages::LENGTH, page.saturating_mul(Pages::LENGTH)),
            map,
        )?;
        rows.reverse();
        let total = self.value(&format!("SELECT count(*) FROM ({sql})"), [item])?;
        Ok((rows, total.unwrap_or(0)))
    }
}

/// The address of a text of the item at `item_url`.
pub(super) fn text_url(item_url: Option<String>, part: Part) -> Option<String> {
    match part {
        Part::Comment(id) => Some(format!("{}#{id}", item_url?)),
        Part::Title | Part::Description => item_url,
        _ => None,
    }
}

fn event_line(row: &Row) -> rusqlite::Result<EventLine> {
    let turn = row.get::<_, Option<TurnId>>("turn")?.unwrap_or_default();
    let reason = row.get_ref("reason")?.as_str_or_null()?;
    let url = match coded(row, "part")? {
        Some(Key(_, part)) => text_url(row.get("url")?, part),
        None => None,
    };
    Ok(EventLine {
        at: row.get("at")?,
        kind: coded::<EventKind>(row, "kind")?.to_string(),
        reference: row.get("reference")?,
        outcome: notice::event_outcome(coded(row, "state")?, coded(row, "demand")?, turn, reason),
        url,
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
        tokens: tokens(row)?,
        model: row.get("model")?,
        dollars: row.get("dollars")?,
        commands: row.get("commands")?,
        log_dropped: row.get("log_dropped")?,
    })
}

fn worktree_line(row: &Row) -> rusqlite::Result<WorktreeLine> {
    Ok(WorktreeLine {
        runner: row.get("runner")?,
        path: coded(row, "path")?,
        kept: row.get("kept")?,
    })
}
