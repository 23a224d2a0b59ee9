//! The numbers that go in and out of statements.

use crate::store::engine::stored::from_blob;
use rusqlite::Row;

/// Binds numbers, which are never negative here, and after a semicolon other values.
macro_rules! sql {
    ($($number:expr),* $(; $($value:expr),+)?) => {
        rusqlite::params![$($number as i64,)* $($($value),+)?]
    };
}
pub(super) use sql;

pub(super) fn number(row: &Row, column: usize) -> rusqlite::Result<u64> {
    row.get::<_, i64>(column).map(|number| number as u64)
}

pub(super) fn optional(row: &Row, column: usize) -> rusqlite::Result<Option<u64>> {
    row.get::<_, Option<i64>>(column).map(|number| number.map(|number| number as u64))
}

pub(super) fn nullable(number: Option<u64>) -> Option<i64> {
    number.map(|number| number as i64)
}

pub(super) fn numbers(row: &Row, column: usize) -> rusqlite::Result<Vec<u64>> {
    Ok(from_blob(row.get_ref(column)?.as_blob()?))
}
