//! Supplies the rules in `writer::pacing` with the writes of the past hour.
//!
//! GitHub limits writes by credential, so those of every repository that shares it are counted.

use std::time::Duration;

use rusqlite::params;

use super::{Result, Tx};
use crate::model::time::{HOUR, Time};
use crate::model::write::Class;
use crate::writer::pacing::Pacing;

/// Another repository's transaction may begin this much later than one here, and still send first.
const OVERTAKING: Duration = Duration::from_secs(1);

impl Tx<'_> {
    /// If writes wait because the hour's budget is spent, when they go on.
    pub(super) fn writes_stalled_until(&self) -> Result<Option<Time>> {
        let waiting = "SELECT 1 FROM write_intents WHERE payload IS NOT NULL AND state = 'pending' AND class != 'reaction'";
        if !self.any(waiting, [])? {
            return Ok(None);
        }
        self.paced(|pacing| pacing.spent_until())
    }

    pub(super) fn has_room_for_progress(&self) -> Result<bool> {
        self.paced(|pacing| pacing.has_room_for_progress())
    }

    /// Puts a question to the pacing rules, with the past hour's sendings of all that share the credential.
    pub(super) fn paced<T: Default>(&self, ask: impl FnOnce(&Pacing) -> T) -> Result<T> {
        self.paced_with(|pacing, _| ask(pacing))
    }

    /// When a write of this class may go. If that is now, it has taken its place among the sendings.
    pub(super) fn take_place(&self, class: Class) -> Result<Time> {
        self.paced_with(|pacing, own| {
            let allowed_at = pacing.allows(class);
            if allowed_at <= self.now {
                own.push(self.now);
            }
            allowed_at
        })
    }

    fn paced_with<T: Default>(&self, ask: impl FnOnce(&Pacing, &mut Vec<Time>) -> T) -> Result<T> {
        let (github, now) = (&self.config.github, self.now);
        // A clock that was set back leaves sendings in the future, which must not be waited for.
        let own = self.values(
            "SELECT sent_at FROM write_intents WHERE sent_at > ? AND sent_at <= ? ORDER BY 1 DESC LIMIT ?",
            params![now - HOUR, now, github.writes_per_hour],
        )?;
        let decide = |all: Vec<Time>, own: &mut Vec<Time>| {
            let recent = all
                .into_iter()
                .filter(|at| *at > now - HOUR && *at <= now + OVERTAKING);
            let sent: Vec<_> = recent.map(|at| at.min(now)).collect();
            ask(
                &Pacing {
                    sent: &sent,
                    github,
                    now,
                },
                own,
            )
        };
        Ok(self
            .neighbours
            .sendings
            .all
            .decide(&self.config.storage, own, decide))
    }
}
