//! Who is known to be trusted, and the hints of everyone else, which wait for a look-up of their sender.

use std::time::Duration;

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::columns::{Coded, coded};
use super::item_report::text_url;
use super::{Nudge, Result, Tx};
use crate::events::triage::Sender;
use crate::events::{self, EventKind, IgnoreReason, Insiders};
use crate::model::hint::{Hint, Sign};
use crate::model::ids::ItemNumber;
use crate::model::part::Part;
use crate::model::snapshot::{Account, Role};
use crate::model::time::Time;
use crate::status::{EventLine, IdleMention};

const LISTING: &str = "collaborators listed";
/// A flood can bring strangers' hints faster than they are checked. Only this many of the latest are kept.
const MAX_STRANGERS_HINTS: i64 = 10_000;

/// A stranger whose role is to be looked up.
#[derive(Clone, Debug)]
pub struct SenderCheck {
    pub sender: Account,
    /// The look-up answers the sender's hints up to this one.
    through: i64,
}

/// The latest attempt to list the repository's collaborators.
#[derive(Serialize, Deserialize)]
struct Listing {
    served: bool,
    again_at: Time,
}

impl Tx<'_> {
    pub fn insiders(&self) -> Result<Insiders> {
        let stored: Vec<String> = self.values("SELECT login FROM insiders", [])?;
        let logins = stored.into_iter().chain(self.trusted_by_name()?);
        Ok(Insiders {
            logins: logins.map(|login| login.to_lowercase()).collect(),
            is_listed: self
                .setting::<Listing>(LISTING)?
                .is_some_and(|listing| listing.served),
        })
    }

    pub fn is_listing_due(&self) -> Result<bool> {
        Ok(self
            .setting::<Listing>(LISTING)?
            .is_none_or(|listing| listing.again_at <= self.now))
    }

    /// `None` if GitHub would not list them. The list only adds insiders, because it may leave some out. One who
    /// has lost the role is removed at their next look-up.
    pub fn note_collaborators(&self, collaborators: Option<&[Account]>, lasts: Duration) -> Result<()> {
        for account in collaborators.unwrap_or_default() {
            self.run("INSERT OR IGNORE INTO insiders VALUES (?)", [&account.login])?;
        }
        self.set(
            LISTING,
            Some(Listing {
                served: collaborators.is_some(),
                again_at: self.now + lasts,
            }),
        )
    }

    /// Returns whether the role is a trusted one.
    pub fn note_role(&self, account: &Account, role: Role) -> Result<bool> {
        let trust = &self.config.trust;
        let is_trusted = !account.is_bot() && role >= trust.content.min(trust.mention);
        let sql = if is_trusted {
            "INSERT OR IGNORE INTO insiders VALUES (?)"
        } else {
            "DELETE FROM insiders WHERE login = ?"
        };
        self.run(sql, [&account.login])?;
        Ok(is_trusted)
    }

    /// The stranger who has waited longest. Those who may have called on Braid come first.
    pub fn next_sender_check(&self) -> Result<Option<SenderCheck>> {
        self.row(
            "SELECT sender, (SELECT max(id) FROM strangers_hints) FROM strangers_hints
             WHERE NOT dismissed ORDER BY summons DESC, id LIMIT 1",
            [],
            |row| {
                Ok(SenderCheck {
                    sender: Account::new(row.get::<_, String>(0)?),
                    through: row.get(1)?,
                })
            },
        )
    }

    /// A trusted sender's hints get the reads that they were denied. An outsider's are dismissed.
    pub fn finish_sender_check(&self, check: &SenderCheck, role: Role) -> Result<()> {
        let waiting = "sender = ? AND id <= ? AND NOT dismissed";
        let of_sender = params![check.sender.login, check.through];
        if self.note_role(&check.sender, role)? {
            let sql = format!("DELETE FROM strangers_hints WHERE {waiting} RETURNING hint");
            let hints: Vec<Hint> = self.rows(&sql, of_sender, |row| coded(row, 0))?;
            return hints.iter().try_for_each(|hint| self.hint(hint, None));
        }
        self.run(
            &format!("DELETE FROM strangers_hints WHERE {waiting} AND mention IS NULL"),
            of_sender,
        )?;
        let sql = format!("UPDATE strangers_hints SET dismissed = 1 WHERE {waiting} RETURNING item, mention");
        let mentions: Vec<(ItemNumber, Part)> =
            self.rows(&sql, of_sender, |row| Ok((row.get(0)?, coded(row, 1)?)))?;
        for (item, part) in mentions {
            let reference = mention_reference(item, part, &check.sender.login);
            tracing::info!(%item, kind = %EventKind::Noop, reason = %IgnoreReason::Outsider, "{reference}");
        }
        Ok(())
    }

    pub(super) fn classify_sender(&self, sender: Option<&Account>) -> Result<Sender> {
        let Some(account) = sender else {
            return Ok(Sender::Unnamed);
        };
        let is_insider = self.any("SELECT 1 FROM insiders WHERE login = ?", [&account.login])?
            || self.trusted_by_name()?.iter().any(|login| account.is(login));
        Ok(if is_insider {
            Sender::Insider
        } else if account.is_bot() {
            Sender::OtherBot
        } else {
            Sender::Stranger
        })
    }

    /// Keeps the hint until its sender has been looked up.
    pub(super) fn want_sender_check(&self, item: ItemNumber, hint: &Hint) -> Result<()> {
        let Some(sender) = &hint.sender else { return Ok(()) };
        let mention = match hint.sign {
            Sign::Mention(part) => Some(part),
            _ => None,
        };
        // A webhook and a poll may both bring the same mention.
        let id = self.insert(
            "REPLACE INTO strangers_hints (item, sender, mention, summons, hint, at) VALUES (?, ?, ?, ?, ?, ?)",
            params![
                item,
                sender.login,
                Coded(mention),
                hint.summons,
                Coded(hint),
                self.now
            ],
        )?;
        self.run(
            "DELETE FROM strangers_hints WHERE id <= ?",
            [id - MAX_STRANGERS_HINTS],
        )?;
        self.nudge(Nudge::Producer);
        Ok(())
    }

    /// The texts in which an outsider has mentioned Braid since the item was last read.
    pub(super) fn dismissed_mentions(&self, item: ItemNumber) -> Result<Vec<Part>> {
        let sql = "SELECT mention FROM strangers_hints WHERE item = ? AND dismissed";
        self.rows(sql, [item], |row| coded(row, 0))
    }

    /// A read has met the mentions up to the hint `through`, and its own events now explain them.
    pub(super) fn forget_read_mentions(&self, item: ItemNumber, through: i64) -> Result<()> {
        let read = params![item, through];
        self.run(
            "DELETE FROM strangers_hints WHERE item = ? AND id <= ? AND dismissed",
            read,
        )?;
        self.run(
            "UPDATE strangers_hints SET mention = NULL WHERE item = ? AND id <= ?",
            read,
        )
        .map(drop)
    }

    /// The strangers' latest mentions, of which no read has made an event, on one item or on any. Newest first.
    pub(super) fn unread_mentions(&self, only: Option<ItemNumber>, count: u32) -> Result<Vec<IdleMention>> {
        self.rows(
            "SELECT item, at, mention, sender, dismissed, url FROM strangers_hints LEFT JOIN items USING (item)
             WHERE item = coalesce(?, item) AND mention IS NOT NULL ORDER BY id DESC LIMIT ?",
            params![only, count],
            |row| {
                let outcome = if row.get("dismissed")? {
                    format!("no turn: {}", IgnoreReason::Outsider)
                } else {
                    "no turn yet: they are not a known collaborator, and their role is being looked up".to_owned()
                };
                let (item, part) = (row.get("item")?, coded(row, "mention")?);
                let sender: String = row.get("sender")?;
                let event = EventLine {
                    at: row.get("at")?,
                    kind: EventKind::Noop.to_string(),
                    reference: mention_reference(item, part, &sender),
                    outcome,
                    url: text_url(row.get("url")?, part),
                };
                Ok(IdleMention {
                    repository: self.config.github.repository.clone(),
                    item,
                    event,
                })
            },
        )
    }

    /// Braid's own accounts, and those that the configuration trusts whatever their role.
    fn trusted_by_name(&self) -> Result<Vec<String>> {
        let mut logins = self.config.trust.allow.clone();
        logins.extend(
            self.config
                .profiles
                .iter()
                .filter_map(|profile| profile.actor.clone()),
        );
        let own = self.origin()?.into_iter().flat_map(|origin| origin.accounts);
        logins.extend(own.map(|account| account.login));
        Ok(logins)
    }
}

fn mention_reference(item: ItemNumber, part: Part, login: &str) -> String {
    format!("mention in {} by {login}", events::text_name(item, part))
}
