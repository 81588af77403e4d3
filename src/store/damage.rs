//! Values that cannot be read back, whether a bug or an edit by hand put them there.
//!
//! Left in place, one such value would fail every query that passes over its row, and so stop all items. Instead it
//! is reset to something harmless, and the item that it belongs to is blocked until a person has looked.

use std::collections::BTreeMap;

use rusqlite::params;
use rusqlite::types::{FromSql, FromSqlResult, ValueRef};
use serde::de::DeserializeOwned;

use super::columns::Coded;
use super::{Nudge, Result, Tx};
use crate::context::blocks::Held;
use crate::context::ledger::Ledger;
use crate::context::trust::Admission;
use crate::events::EventKind;
use crate::group::{Blocker, Fence, Note, Phase, Reset, TurnState, Warning};
use crate::model::hint::Expected;
use crate::model::ids::{CommentId, ItemKind, ItemNumber};
use crate::model::snapshot::{Account, State};
use crate::model::write::{Class, Effect, Receipt, Write, WriteState};
use crate::queue::{Brake, Urgency};
use crate::writer::Guard;

/// A column that can hold something unreadable. Plain text and times cannot.
struct Column {
    name: &'static str,
    read: fn(ValueRef) -> FromSqlResult<()>,
    /// The assignments that make its row harmless.
    reset: &'static str,
}

/// Nobody can say any longer what such a write was, or whether it was sent.
const GIVE_UP_WRITE: &str = "payload = NULL, guards = '[]', class = 'agent', state = 'ambiguous',
                             error = 'its record in the database could not be read'";
/// The item is read afresh, and what was there at its last read starts nothing.
const RESTART_LEDGER: &str = "revision = 1, admission = NULL, ledger = json_object(
    'since', (SELECT strftime('%Y-%m-%dT%H:%M:%fZ', read_at / 1000.0, 'unixepoch')
              FROM work_items WHERE item = ledgers.item),
    'state', 'open', 'entries', json('[]'), 'admissions', json('[]'))";

const TABLES: &[(&str, &[Column])] = &[
    (
        "work_items",
        &[
            coded::<ItemKind>(
                "kind",
                "kind = iif(head IS NULL AND origin IS NULL, 'issue', 'pr')",
            ),
            coded::<State>("item_state", "item_state = 'open'"),
            count("generation", "generation = 1"),
            coded::<Phase>("phase", "phase = 'active'"),
            coded::<Option<Blocker>>("block", "block = NULL"),
            coded::<Option<Brake>>("brake", "brake = NULL"),
            count("failures", "failures = 0"),
            count("automatic_turns", "automatic_turns = 0"),
            coded::<Option<Note>>("note", "note = NULL"),
            coded::<Vec<Warning>>("warnings", "warnings = '[]'"),
            coded::<Option<CommentId>>("status_comment", "status_comment = NULL"),
        ],
    ),
    (
        "hints",
        &[
            count("arrivals", "arrivals = 1"),
            count("attempts", "attempts = 0"),
            coded::<Option<Account>>("sender", "sender = NULL"),
            coded::<Vec<Expected>>("expected", "expected = '[]'"),
        ],
    ),
    (
        "ledgers",
        &[
            count("revision", "revision = 1"),
            coded::<Option<Admission>>("admission", "admission = NULL"),
            coded::<Ledger>("ledger", RESTART_LEDGER),
        ],
    ),
    (
        "provider_sessions",
        &[coded::<Held>("held", "held = '{}', reusable = 0")],
    ),
    (
        "turns",
        &[
            coded::<TurnState>("state", "state = 'unknown'"),
            coded::<Option<Fence>>("fence", "fence = 'damaged'"),
        ],
    ),
    (
        "events",
        &[
            coded::<EventKind>("kind", "kind = 'noop'"),
            coded::<Option<Urgency>>("demand", "demand = 'batched'"),
        ],
    ),
    (
        "write_intents",
        &[
            coded::<Option<Write>>("payload", GIVE_UP_WRITE),
            coded::<Vec<Guard>>("guards", GIVE_UP_WRITE),
            coded::<Class>("class", GIVE_UP_WRITE),
            coded::<WriteState>("state", GIVE_UP_WRITE),
            coded::<Vec<Effect>>("effects", "effects = '[]'"),
            coded::<Receipt>("receipt", "receipt = json_object('url', '')"),
            count("attempts", "attempts = 1"),
            count("unanswered", "unanswered = 1"),
        ],
    ),
];

impl Tx<'_> {
    /// Resets every value that cannot be read, and blocks the items that had one.
    pub(super) fn contain_damage(&self) -> Result<()> {
        let mut findings: BTreeMap<ItemNumber, Vec<String>> = BTreeMap::new();
        for (table, columns) in TABLES {
            for column in *columns {
                for (item, finding) in self.reset_unreadable(table, column)? {
                    tracing::error!(%item, "{finding}");
                    findings.entry(item).or_default().push(finding);
                }
            }
        }
        for (item, findings) in findings {
            self.update_group(item, |group| {
                group.found_damaged(findings.join("; "));
                self.reset(item, Reset::RunningTurn(Fence::Damaged))
            })?;
            self.nudge(Nudge::Producer);
            self.nudge(Nudge::Outbox);
        }
        Ok(())
    }

    /// Returns the item of each row that it reset, with what was wrong.
    fn reset_unreadable(&self, table: &str, column: &Column) -> Result<Vec<(ItemNumber, String)>> {
        let Column { name, read, reset } = column;
        let rows = self.rows(&format!("SELECT rowid, item, {name} FROM {table}"), [], |row| {
            Ok((row.get::<_, i64>(0)?, row.get(1)?, read(row.get_ref(2)?)))
        })?;
        let mut findings = Vec::new();
        for (rowid, item, outcome) in rows {
            let Err(error) = outcome else { continue };
            self.run(
                &format!("UPDATE {table} SET {reset} WHERE rowid = ?"),
                params![rowid],
            )?;
            findings.push((
                item,
                format!("`{table}.{name}` could not be read, and was reset: {error}"),
            ));
        }
        Ok(findings)
    }
}

const fn coded<T: DeserializeOwned>(name: &'static str, reset: &'static str) -> Column {
    Column {
        name,
        read: read_as::<Coded<T>>,
        reset,
    }
}

const fn count(name: &'static str, reset: &'static str) -> Column {
    Column {
        name,
        read: read_as::<u32>,
        reset,
    }
}

fn read_as<T: FromSql>(value: ValueRef) -> FromSqlResult<()> {
    T::column_result(value).map(drop)
}
