//! The tokens and money that turns have used.

use rusqlite::{Row, params};

use super::columns::{Coded, coded};
use super::{Result, Tx};
use crate::agent_session::{Cost, Spending, Usage};
use crate::model::ids::{ItemNumber, SessionId, TurnId};
use crate::model::time::{DAY, Time};
use crate::queue::Brake;
use crate::status::usage::{Entry, RepositoryRecord, Spent};

/// The columns that [`spent`] reads.
pub(super) const SPENT: &str = "count(*) AS turns, coalesce(sum(input_tokens), 0) AS input_tokens,
    coalesce(sum(cached_tokens), 0) AS cached_tokens, coalesce(sum(output_tokens), 0) AS output_tokens,
    sum(dollars) AS dollars, count(*) FILTER (WHERE dollars ISNULL AND input_tokens + output_tokens > 0) AS unpriced_turns";

impl Tx<'_> {
    /// The profile's prices go before the program's own estimate.
    pub fn spend(&self, turn: TurnId, spending: &Spending) -> Result<()> {
        let sql = "SELECT session, sessions.profile, item FROM turns
                   JOIN provider_sessions AS sessions ON sessions.id = session
                   JOIN groups ON groups.group_id = turns.group_id WHERE turns.id = ?";
        let Some((session, profile, item)) = self.row(sql, [turn], |row| {
            <(SessionId, String, ItemNumber)>::try_from(row)
        })?
        else {
            return Ok(());
        };
        let (profile, tokens) = (self.config.profile_named(&profile), spending.tokens);
        let reported = match spending.cost {
            Some(Cost::OfTheseTokens(dollars)) => Some(dollars),
            Some(Cost::OfTheSession(total)) => self.increase_of_cost(session, total)?,
            None => None,
        };
        let prices = profile.and_then(|profile| profile.prices);
        let priced =
            prices.map(|prices| prices.of(tokens.fresh_tokens(), tokens.cached_tokens, tokens.output_tokens));
        let model = spending
            .model
            .as_ref()
            .or(profile.and_then(|profile| profile.model.as_ref()));

        let count = |tokens: u64| u32::try_from(tokens).unwrap_or(u32::MAX);
        self.run(
            "UPDATE turns SET input_tokens = input_tokens + ?2, cached_tokens = cached_tokens + ?3,
                output_tokens = output_tokens + ?4, dollars = coalesce(dollars + ?5, dollars, ?5), model = coalesce(?6, model)
             WHERE id = ?1",
            params![
                turn,
                count(tokens.input_tokens),
                count(tokens.cached_tokens),
                count(tokens.output_tokens),
                priced.or(reported),
                model
            ],
        )?;
        self.run(
            "UPDATE items SET tokens = tokens + ? WHERE item = ?",
            params![count(tokens.total()), item],
        )?;
        Ok(())
    }

    /// Of the turns that began after `since`.
    pub fn usage_record(&self, since: Time) -> Result<RepositoryRecord> {
        let sql = format!(
            "SELECT item, sessions.profile, model, {SPENT} FROM turns
             JOIN provider_sessions AS sessions ON sessions.id = session
             JOIN groups ON groups.group_id = turns.group_id WHERE started_at > ? GROUP BY 1, 2, 3"
        );
        let entries = self.rows(&sql, [since], |row| {
            Ok(Entry {
                item: row.get("item")?,
                profile: row.get("profile")?,
                model: row.get("model")?,
                spent: spent(row)?,
            })
        })?;
        let parents = "SELECT item, origin FROM items WHERE origin NOTNULL
                       UNION SELECT pull, issue FROM associations UNION SELECT item, parent FROM parents";
        let kinds = self.rows("SELECT item, kind FROM items", [], |row| {
            Ok((row.get(0)?, coded(row, 1)?))
        })?;
        Ok(RepositoryRecord {
            name: self.config.github.repository.clone(),
            entries,
            parents: self
                .rows(parents, [], |row| row.try_into())?
                .into_iter()
                .collect(),
            kinds: kinds.into_iter().collect(),
        })
    }

    pub(super) fn item_tokens(&self, item: ItemNumber) -> Result<u64> {
        let tokens: Option<i64> = self.value("SELECT tokens FROM items WHERE item = ?", [item])?;
        Ok(tokens.unwrap_or(0).unsigned_abs())
    }

    /// An item that `limits.tokens_per_item` holds up may use as many again.
    pub(super) fn renew_item_tokens(&self, item: ItemNumber) -> Result<()> {
        self.run(
            "UPDATE items SET tokens = 0 WHERE item = ?1 AND EXISTS (SELECT 1 FROM groups WHERE item = ?1 AND brake = ?2)",
            params![item, Coded(Brake::ItemTokens)],
        )
        .map(drop)
    }

    /// Newest first.
    pub(super) fn day_tokens(&self) -> Result<Vec<(Time, u64)>> {
        if self.config.limits.tokens_per_day.is_none() {
            return Ok(Vec::new());
        }
        self.rows(
            "SELECT * FROM turns WHERE started_at > ? ORDER BY started_at DESC",
            [self.now - DAY],
            |row| Ok((row.get("started_at")?, tokens(row)?.total())),
        )
    }

    /// A program that has failed reports zero, and one that has lost its total in a restart begins again.
    fn increase_of_cost(&self, session: SessionId, total: f64) -> Result<Option<f64>> {
        if total <= 0.0 {
            return Ok(None);
        }
        let before = self.value(
            "SELECT reported_dollars FROM provider_sessions WHERE id = ?",
            [session],
        )?;
        let before: f64 = before.unwrap_or_default();
        self.run(
            "UPDATE provider_sessions SET reported_dollars = ? WHERE id = ?",
            params![total, session],
        )?;
        Ok(Some(if total >= before { total - before } else { total }))
    }
}

pub(super) fn spent(row: &Row) -> rusqlite::Result<Spent> {
    Ok(Spent {
        turns: row.get("turns")?,
        tokens: tokens(row)?,
        dollars: row.get("dollars")?,
        unpriced_turns: row.get("unpriced_turns")?,
    })
}

pub(super) fn tokens(row: &Row) -> rusqlite::Result<Usage> {
    let count = |column| row.get(column).map(i64::unsigned_abs);
    Ok(Usage {
        input_tokens: count("input_tokens")?,
        cached_tokens: count("cached_tokens")?,
        output_tokens: count("output_tokens")?,
    })
}
