//! How Braid's types are written in columns.

use rusqlite::Row;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, Null, ToSql, ValueRef};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::forgetting::Fingerprints;
use crate::model::ids::{
    EventId, Generation, GroupId, GroupRole, ItemNumber, RetractionId, SessionId, TurnId, WriteId,
};
use crate::model::time::Time;

/// A value in its serde form: a word such as `active` is stored bare, so that SQL can compare it, a structure as
/// JSON, and `None` as null.
pub struct Coded<T>(pub T);

pub fn coded<T: DeserializeOwned>(row: &Row, column: impl rusqlite::RowIndex) -> rusqlite::Result<T> {
    row.get(column).map(|Coded(value)| value)
}

impl<T: Serialize> ToSql for Coded<T> {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        let failed = |error: serde_json::Error| rusqlite::Error::ToSqlConversionFailure(error.into());
        let json = serde_json::to_string(&self.0).map_err(failed)?;
        match json.as_bytes() {
            b"null" => Null.to_sql(assign),
            [b'"', ..] => serde_json::from_str::<String>(&json)
                .map_err(failed)?
                .to_sql(assign),
            _ => json.to_sql(assign),
        }
    }
}

impl<T: DeserializeOwned> FromSql for Coded<T> {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        let parsed = match value.as_str_or_null()? {
            // A bare string can begin like JSON too: an agent program may call its session `{GUID}`.
            Some(text) if text.starts_with(['{', '[']) => serde_json::from_str(text)
                .or_else(|error| serde_json::from_value(Value::from(text)).map_err(|_| error)),
            Some(word) => serde_json::from_value(Value::from(word)),
            None => serde_json::from_value(Value::Null),
        };
        parsed
            .map(Self)
            .map_err(|error| FromSqlError::Other(error.into()))
    }
}

/// A main group's id is its item's number, and a reviewer's is that number plus this.
const REVIEWER_OFFSET: i64 = 1 << 32;

impl ToSql for GroupId {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        let offset = match self.role {
            GroupRole::Main => 0,
            GroupRole::Reviewer => REVIEWER_OFFSET,
        };
        (i64::from(self.item.0) + offset).to_sql(assign)
    }
}

impl FromSql for GroupId {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        let id = value.as_i64()?;
        let (role, number) = if id < REVIEWER_OFFSET {
            (GroupRole::Main, id)
        } else {
            (GroupRole::Reviewer, id - REVIEWER_OFFSET)
        };
        let number = u32::try_from(number).map_err(|_| FromSqlError::OutOfRange(id))?;
        let item = ItemNumber(number);
        Ok(Self { item, role })
    }
}

impl ToSql for Fingerprints {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        self.to_bytes().to_sql(assign)
    }
}

impl FromSql for Fingerprints {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        value.as_blob().map(Self::from_bytes)
    }
}

macro_rules! integer_columns {
    ($($name:ident),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
                self.0.to_sql(assign)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef) -> FromSqlResult<Self> {
                FromSql::column_result(value).map(Self)
            }
        }
    )*};
}

integer_columns!(
    RetractionId,
    ItemNumber,
    Generation,
    EventId,
    SessionId,
    TurnId,
    WriteId,
    Time
);
