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
use crate::forgetting::{CleaningScope, Holder, RemnantKind, Weight, Writer};
use crate::group::progress::Topic;
use crate::group::{Blocker, EventState, Fence, Note, Phase, Reset, TurnState, Warning};
use crate::model::hint::{Expected, Hint};
use crate::model::ids::{CommentId, Digest, GroupId, ItemKind};
use crate::model::part::Part;
use crate::model::place::Place;
use crate::model::snapshot::{Account, State};
use crate::model::write::{Class, Effect, Receipt, Write, WriteState};
use crate::queue::{Brake, Urgency};
use crate::team::plan::Step;
use crate::team::rounds::Rounds;
use crate::writer::Guard;
use crate::writer::authority::{Authority, LinkMaker};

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
/// The fingerprints then belong to no text, and stay until they are pruned.
const UNKNOWN_PART: &str = "item = 0, part = json_object('comment', 'issuecomment-' || rowid)";
const UNKNOWN_SOURCE: &str = "source = hex(zeroblob(16))";
/// If its sender turns out to be trusted, the item is read.
const PLAIN_HINT: &str = "hint = json_object(
    'target', json_object('item', item), 'sign', 'change', 'summons', json('true'))";
/// The item is read afresh, and what was there at its last read starts nothing.
const RESTART_LEDGER: &str = "revision = 1, admission = NULL, ledger = json_object(
    'since', (SELECT strftime('%Y-%m-%dT%H:%M:%fZ', read_at / 1000.0, 'unixepoch')
              FROM items WHERE item = ledgers.item),
    'state', 'open', 'entries', json('[]'), 'admissions', json('[]'))";

/// Each table, with the column that names the group to block. An item's number is its main group's id.
const TABLES: &[(&str, &str, &[Column])] = &[
    (
        "items",
        "item",
        &[
            coded::<ItemKind>(
                "kind",
                "kind = iif(head IS NULL AND origin IS NULL, 'issue', 'pr')",
            ),
            coded::<Option<CommentId>>("status_comment", "status_comment = NULL"),
            coded::<Option<Rounds>>("rounds", "rounds = NULL"),
        ],
    ),
    (
        "groups",
        "group_id",
        &[
            coded::<State>("item_state", "item_state = 'open'"),
            count("generation", "generation = 1"),
            coded::<Phase>("phase", "phase = 'active'"),
            coded::<Option<Blocker>>("block", "block = NULL"),
            coded::<Option<Brake>>("brake", "brake = NULL"),
            count("failures", "failures = 0"),
            count("automatic_turns", "automatic_turns = 0"),
            coded::<Option<Note>>("note", "note = NULL"),
            coded::<Vec<Warning>>("warnings", "warnings = '[]'"),
        ],
    ),
    (
        "hints",
        "item",
        &[
            count("arrivals", "arrivals = 1"),
            count("attempts", "attempts = 0"),
            coded::<Option<Account>>("sender", "sender = NULL"),
            coded::<Vec<Expected>>("expected", "expected = '[]'"),
        ],
    ),
    (
        "ledgers",
        "item",
        &[
            count("revision", "revision = 1"),
            coded::<Option<Admission>>("admission", "admission = NULL"),
            coded::<Ledger>("ledger", RESTART_LEDGER),
        ],
    ),
    (
        "provider_sessions",
        "group_id",
        &[
            coded::<Held>("held", "held = '{}', reusable = 0"),
            coded::<Option<Place>>("remote", "remote = NULL, reusable = 0"),
        ],
    ),
    (
        "turns",
        "group_id",
        &[
            coded::<TurnState>("state", "state = 'unknown'"),
            coded::<Option<Fence>>("fence", "fence = 'damaged'"),
            coded::<Authority>("authority", "authority = 'fork'"),
            count("commands", "commands = 0"),
        ],
    ),
    (
        "events",
        "group_id",
        &[
            coded::<EventKind>("kind", "kind = 'noop'"),
            coded::<EventState>("state", "state = 'pending'"),
            coded::<Option<Urgency>>("demand", "demand = 'batched'"),
        ],
    ),
    (
        "write_intents",
        "item",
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
    (
        "text_versions",
        "item",
        &[
            coded::<Part>("part", UNKNOWN_PART),
            coded::<Digest>("source", UNKNOWN_SOURCE),
            coded::<Writer>("writer", "writer = 'trusted_person'"),
        ],
    ),
    (
        "retractions",
        "item",
        &[
            coded::<Part>("part", UNKNOWN_PART),
            coded::<Digest>("source", UNKNOWN_SOURCE),
            coded::<Writer>("taken_by", "taken_by = 'trusted_person'"),
            coded::<Weight>("weight", "weight = 'substantial'"),
            coded::<Vec<Holder>>("holders", "holders = '[]'"),
        ],
    ),
    (
        "fresh_starts",
        "item",
        &[
            coded::<Option<Vec<CommentId>>>("comments", "comments = NULL"),
            coded::<Vec<Digest>>("sent", "sent = '[]'"),
        ],
    ),
    (
        "cleanings",
        "group_id",
        &[
            coded::<CleaningScope>("scope", "scope = 'repetitions'"),
            count("serial", "serial = 1"),
        ],
    ),
    (
        "strangers_hints",
        "item",
        &[
            coded::<Option<Part>>("mention", "mention = NULL, dismissed = 0"),
            coded::<Hint>("hint", PLAIN_HINT),
        ],
    ),
    (
        "associations",
        "pull",
        &[coded::<Option<LinkMaker>>("maker", "maker = 'other_text'")],
    ),
    ("progress", "item", &[coded::<Topic>("topic", "topic = 'line'")]),
    ("plan_steps", "item", &[coded::<Step>("step", "step = 'unread'")]),
    (
        "remnants",
        "item",
        &[coded::<RemnantKind>("kind", "kind = 'quote'")],
    ),
];

impl Tx<'_> {
    /// Resets every value that cannot be read, and blocks the groups that had one.
    pub(super) fn contain_damage(&self) -> Result<()> {
        let mut findings: BTreeMap<GroupId, Vec<String>> = BTreeMap::new();
        for (table, owner, columns) in TABLES {
            for column in *columns {
                for (group, finding) in self.reset_unreadable(table, owner, column)? {
                    tracing::error!(item = %group.item, "{finding}");
                    findings.entry(group).or_default().push(finding);
                }
            }
        }
        for (id, findings) in findings {
            self.update_group(id, |group| {
                group.found_damaged(findings.join("; "));
                self.reset(id, Reset::RunningTurn(Fence::Damaged))
            })?;
            self.nudge(Nudge::Producer);
            self.nudge(Nudge::Outbox);
        }
        Ok(())
    }

    /// Returns the group of each row that it reset, with what was wrong.
    fn reset_unreadable(&self, table: &str, owner: &str, column: &Column) -> Result<Vec<(GroupId, String)>> {
        let Column { name, read, reset } = column;
        let key = row_key(table);
        let rows = self.rows(
            &format!("SELECT {key}, {owner}, {name} FROM {table}"),
            [],
            |row| Ok((row.get::<_, i64>(0)?, row.get(1)?, read(row.get_ref(2)?))),
        )?;
        let mut findings = Vec::new();
        for (row, group, outcome) in rows {
            let Err(error) = outcome else { continue };
            self.run(
                &format!("UPDATE {table} SET {reset} WHERE {key} = ?"),
                params![row],
            )?;
            findings.push((
                group,
                format!("`{table}.{name}` could not be read, and was reset: {error}"),
            ));
        }
        Ok(findings)
    }
}

/// An SQL expression whose value tells the table's rows apart.
fn row_key(table: &str) -> &'static str {
    match table {
        // It is declared WITHOUT ROWID.
        "associations" => "(issue << 32) + pull",
        _ => "rowid",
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
