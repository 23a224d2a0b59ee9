//! Statements with their values, and the rounds that they travel in.
//!
//! None is prepared under a name, so any pooler can carry them.

use crate::{Error, Result};
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, ToSql, Type};

pub(super) struct Statement {
    pub sql: String,
    values: Vec<(Box<dyn ToSql + Sync>, Type)>,
}

/// Each method binds the next of `$1`, `$2` and so on. Numbers go as `bigint`.
impl Statement {
    pub(super) fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), values: Vec::new() }
    }

    pub(super) fn values(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        self.values.iter().map(|(value, kind)| (&**value, kind.clone())).collect()
    }

    fn bind(mut self, value: impl ToSql + Sync + 'static, kind: Type) -> Self {
        self.values.push((Box::new(value), kind));
        self
    }

    pub(super) fn number(self, number: impl Into<Option<u64>>) -> Self {
        self.bind(signed(number), Type::INT8)
    }

    pub(super) fn limit(self, limit: usize) -> Self {
        self.number((limit as u64).min(i64::MAX as u64))
    }

    pub(super) fn numbers(self, numbers: impl IntoIterator<Item: Into<Option<u64>>>) -> Self {
        self.bind(numbers.into_iter().map(signed).collect::<Vec<_>>(), Type::INT8_ARRAY)
    }

    pub(super) fn flags(self, flags: impl IntoIterator<Item = bool>) -> Self {
        self.bind(Vec::from_iter(flags), Type::BOOL_ARRAY)
    }

    pub(super) fn text<'a>(self, text: impl Into<Option<&'a str>>) -> Self {
        self.bind(text.into().map(String::from), Type::TEXT)
    }

    /// A text that goes as `bytea`.
    pub(super) fn bytes<'a>(self, text: impl Into<Option<&'a str>>) -> Self {
        self.bind(text.into().map(Vec::from), Type::BYTEA)
    }

    pub(super) fn blobs(self, blobs: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        self.nullable_blobs(blobs.into_iter().map(Some))
    }

    pub(super) fn nullable_blobs<B: AsRef<[u8]>>(
        self,
        blobs: impl IntoIterator<Item = Option<B>>,
    ) -> Self {
        let blobs = blobs.into_iter().map(|blob| blob.map(|blob| blob.as_ref().to_vec()));
        self.bind(blobs.collect::<Vec<_>>(), Type::BYTEA_ARRAY)
    }
}

fn signed(number: impl Into<Option<u64>>) -> Option<i64> {
    number.into().map(u64::cast_signed)
}

/// Statements that are sent together, and cost one round trip.
#[derive(Default)]
pub(super) struct Round(pub Vec<Statement>);

/// Finds a statement's rows among the [`Answers`]. One that was not needed has none.
#[derive(Clone, Copy, Default)]
pub(super) struct Ticket(Option<usize>);

impl Round {
    pub(super) fn add(&mut self, statement: Statement) -> Ticket {
        self.0.push(statement);
        Ticket(Some(self.0.len() - 1))
    }

    /// Adds a statement over a list, unless the list is empty.
    pub(super) fn add_for<T>(
        &mut self,
        list: &[T],
        statement: impl FnOnce(&[T]) -> Statement,
    ) -> Ticket {
        if list.is_empty() { Ticket::default() } else { self.add(statement(list)) }
    }
}

#[derive(Default)]
pub(super) struct Answers(pub Vec<Vec<Row>>);

impl Answers {
    pub(super) fn all<T>(
        &self,
        ticket: Ticket,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let rows = ticket.0.and_then(|index| self.0.get(index));
        rows.into_iter().flatten().map(read).collect()
    }

    pub(super) fn first<T>(
        &self,
        ticket: Ticket,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(ticket, read)?.into_iter().next())
    }
}

/// An integer of any width.
struct Number(u64);

impl FromSql<'_> for Number {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        let number = match *kind {
            Type::INT2 => i16::from_sql(kind, raw)?.into(),
            Type::INT4 => i32::from_sql(kind, raw)?.into(),
            _ => i64::from_sql(kind, raw)?,
        };
        Ok(Self(number.cast_unsigned()))
    }

    fn accepts(kind: &Type) -> bool {
        matches!(*kind, Type::INT2 | Type::INT4 | Type::INT8)
    }
}

pub(super) fn get<'a, T: FromSql<'a>>(row: &'a Row, column: usize) -> Result<T> {
    row.try_get(column).map_err(|error| Error::damaged("row").with_source(error))
}

pub(super) fn number(row: &Row, column: usize) -> Result<u64> {
    Ok(get::<Number>(row, column)?.0)
}

pub(super) fn optional(row: &Row, column: usize) -> Result<Option<u64>> {
    Ok(get::<Option<Number>>(row, column)?.map(|number| number.0))
}

pub(super) fn numbers(row: &Row, column: usize) -> Result<Vec<u64>> {
    Ok(get::<Vec<i64>>(row, column)?.into_iter().map(i64::cast_unsigned).collect())
}

/// A text that is stored as `bytea`.
pub(super) fn words(row: &Row, column: usize) -> Result<Option<String>> {
    Ok(get::<Option<&[u8]>>(row, column)?.map(|bytes| String::from_utf8_lossy(bytes).into()))
}
