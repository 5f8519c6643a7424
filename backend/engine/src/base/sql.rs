//! The little that the engine needs from SQLite.
//!
//! Statements are `'static`, so users' text can only ever be a parameter, and a host can cache by address.

use std::borrow::Cow;

use super::Result;

/// A parameter or a column.
#[derive(Debug, Clone, PartialEq)]
pub enum Value<'a> {
    /// SQL's NULL.
    Null,
    /// It stays within 53 bits, because Cloudflare passes integers as floats.
    Integer(i64),
    /// SQL's TEXT.
    Text(Cow<'a, str>),
    /// SQL's BLOB.
    Blob(Cow<'a, [u8]>),
}

/// One row of a query's result.
pub trait Row {
    /// Columns count from 0.
    fn column(&self, index: usize) -> Result<Value<'_>>;
}

/// One connection to a hub's database.
pub trait Sql {
    /// Runs one statement, and says whether it changed a row.
    fn execute(&self, statement: &'static str, parameters: &[Value]) -> Result<bool>;

    /// Runs one statement to its end, and calls `each` with every row.
    fn query(
        &self,
        statement: &'static str,
        parameters: &[Value],
        each: &mut dyn FnMut(&dyn Row) -> Result<()>,
    ) -> Result<()>;

    /// Commits what `work` did, or none of it. No answer or try may leave before the commit is durable.
    fn transaction(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()>;

    /// The bytes in use, without free pages.
    fn size(&self) -> Result<u64>;
}
