//! Between Rust values and SQL: cached statements, and columns of JSON, times and names.

use std::str::FromStr;

use chrono::{DateTime, Utc};
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSqlOutput, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::StoreError;
use crate::domain::Timestamp;

pub(super) trait Sql {
    /// Returns how many rows changed.
    fn run(&self, sql: &str, params: impl Params) -> Result<usize, StoreError>;

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>, StoreError>;

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, StoreError>;

    /// The first column of the first row.
    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>, StoreError> {
        self.one(sql, params, |row| row.get(0))
    }

    fn count(&self, sql: &str, params: impl Params) -> Result<u32, StoreError> {
        Ok(self.value(sql, params)?.unwrap_or(0))
    }
}

impl Sql for Connection {
    fn run(&self, sql: &str, params: impl Params) -> Result<usize, StoreError> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>, StoreError> {
        Ok(self.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, StoreError> {
        Ok(self.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }
}

/// Reads columns by name. Each has a `maybe_` twin where a column can be NULL.
pub(super) trait Columns {
    fn text(&self, column: &str) -> rusqlite::Result<&str>;
    fn json<T: DeserializeOwned>(&self, column: &str) -> rusqlite::Result<T>;
    fn maybe_json<T: DeserializeOwned>(&self, column: &str) -> rusqlite::Result<Option<T>>;
    fn time(&self, column: &str) -> rusqlite::Result<Timestamp>;
    fn maybe_time(&self, column: &str) -> rusqlite::Result<Option<Timestamp>>;
    fn maybe_name<T: FromStr>(&self, column: &str) -> rusqlite::Result<Option<T>>;
}

impl Columns for Row<'_> {
    fn text(&self, column: &str) -> rusqlite::Result<&str> {
        Ok(self.get_ref(column)?.as_str()?)
    }

    fn json<T: DeserializeOwned>(&self, column: &str) -> rusqlite::Result<T> {
        self.get(column).map(|Json(value)| value)
    }

    fn maybe_json<T: DeserializeOwned>(&self, column: &str) -> rusqlite::Result<Option<T>> {
        Ok(self.get::<_, Option<Json<T>>>(column)?.map(|Json(value)| value))
    }

    fn time(&self, column: &str) -> rusqlite::Result<Timestamp> {
        Ok(self.maybe_time(column)?.unwrap_or_default())
    }

    fn maybe_time(&self, column: &str) -> rusqlite::Result<Option<Timestamp>> {
        Ok(self.get::<_, Option<i64>>(column)?.and_then(DateTime::from_timestamp_millis))
    }

    fn maybe_name<T: FromStr>(&self, column: &str) -> rusqlite::Result<Option<T>> {
        let name = self.get_ref(column)?.as_str_or_null()?;
        Ok(name.map(|name| name.parse().map_err(|_| FromSqlError::InvalidType)).transpose()?)
    }
}

pub(super) struct Json<T>(pub(super) T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        let text = serde_json::to_string(&self.0);
        Ok(text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?.into())
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Json).map_err(|error| FromSqlError::Other(error.into()))
    }
}

pub(super) fn now() -> i64 {
    Utc::now().timestamp_millis()
}

/// A whole row by its columns' names, without the empty ones.
pub(super) fn as_json(row: &Row, blob_as_text: fn(&[u8]) -> String) -> rusqlite::Result<Value> {
    let mut fields = Map::new();
    for (index, name) in row.as_ref().column_names().enumerate() {
        let value = match row.get_ref(index)? {
            ValueRef::Null => continue,
            ValueRef::Integer(number) => number.into(),
            ValueRef::Real(number) => number.into(),
            ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
            ValueRef::Blob(bytes) => blob_as_text(bytes).into(),
        };
        fields.insert(name.to_owned(), value);
    }
    Ok(fields.into())
}
