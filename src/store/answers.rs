//! What has been written in answer to a request, and whether an answer is still owed.

use rusqlite::params;

use super::columns::{Coded, coded};
use super::{Result, Tx};
use crate::events::EventKind;
use crate::group::Answer;
use crate::group::prompts::EarlierWrite;
use crate::model::ids::{EventId, GroupId};
use crate::model::time::Time;
use crate::model::write::Receipt;

impl Tx<'_> {
    pub(super) fn answer(&self, group: GroupId, started_at: Time) -> Result<Answer> {
        let is_owed = self.is_unanswered(group, EventKind::Mention { stop: false }, started_at)?;
        Ok(if is_owed { Answer::Owed } else { Answer::NotOwed })
    }

    /// Whether the running turn, which its agent has just ended, should go on with a reminder to answer. One that
    /// missed a steer does not: its session is spent, and another turn follows at once.
    pub fn deserves_reminder(&self, group: GroupId) -> Result<bool> {
        let Some(turn) = self.live_turn(group)?.filter(|turn| turn.fence.is_none()) else {
            return Ok(false);
        };
        if self.any(
            "SELECT 1 FROM events WHERE group_id = ? AND state = 'steered'",
            [group],
        )? {
            return Ok(false);
        }
        let is_unanswered = |kind| self.is_unanswered(group, kind, turn.started_at);
        Ok(is_unanswered(EventKind::Mention { stop: false })? || is_unanswered(EventKind::Assign)?)
    }

    /// Whether the running turn has read a request of this kind for which no turn has written anything, through Braid
    /// or around it.
    fn is_unanswered(&self, group: GroupId, request: EventKind, started_at: Time) -> Result<bool> {
        self.any(
            "SELECT 1 FROM events AS mention WHERE group_id = ?1 AND state = 'claimed' AND kind = ?2
               AND NOT EXISTS (SELECT 1 FROM turns JOIN write_intents ON turn = turns.id
                               WHERE group_id = ?1 AND last_event >= mention.id AND changed_at >= mention.at)
               AND NOT EXISTS (SELECT 1 FROM events WHERE group_id = ?1 AND kind = ?3 AND id > mention.id AND at >= ?4)",
            params![group, Coded(request), Coded(EventKind::OriginEcho), started_at],
        )
    }

    /// What the turns that served `event` have written.
    pub(super) fn written_for(&self, group: GroupId, event: EventId) -> Result<Vec<EarlierWrite>> {
        self.rows(
            "SELECT w.state, receipt, verb, fence FROM turns JOIN write_intents AS w ON turn = turns.id
             WHERE group_id = ? AND last_event >= ? ORDER BY w.id",
            params![group, event],
            |row| {
                Ok(EarlierWrite {
                    verb: row.get("verb")?,
                    url: coded::<Receipt>(row, "receipt")?.url,
                    state: coded(row, "state")?,
                    fence: coded(row, "fence")?,
                })
            },
        )
    }
}
