//! All SQL, one file for each table. Only this module knows how rows are laid out and how writes are saved.
//!
//! A limit is written `LIMIT +?`, because SQLite plans a statement again whenever a bare `LIMIT ?` is bound.

/// Turns the arguments into a statement's parameters.
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::store::column::ToColumn::to_column(&$value)),*] };
}

mod actions;
mod bodies;
mod column;
mod deliveries;
mod delivery_writer;
mod events;
mod format_2;
#[cfg(test)]
mod in_memory;
mod jobs;
mod journal;
mod ledger;
mod meta;
mod refusals;
mod saved;
mod scan;
mod schema;
mod span;
mod texts;
mod tries;

use std::rc::Rc;

pub use bodies::Body;
use column::Columns;
pub use delivery_writer::DeliveryWriter;
pub use events::{Content, EventRow};
pub use jobs::JobRow;
pub use journal::{Changes, Journal};
pub use meta::Meta;
pub use saved::{Save, Saved, SavedMap, SavedState};
pub use scan::{Scan, Scanned};
pub use span::Span;

use crate::base::{
    Error, Result,
    sql::{Sql, Value},
};

#[derive(Clone)]
pub struct Store(Rc<dyn Sql>);

impl Store {
    pub fn new(sql: Rc<dyn Sql>) -> Self {
        Self(sql)
    }

    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (mut work, mut output) = (Some(work), None);
        self.0.transaction(&mut || {
            output = work.take().map(|work| work()).transpose()?;
            Ok(())
        })?;
        output.ok_or_else(|| Error::Storage("the transaction did not run".into()))
    }

    pub fn size(&self) -> Result<u64> {
        self.0.size()
    }

    fn execute(&self, statement: &'static str, parameters: &[Value]) -> Result<bool> {
        self.0.execute(statement, parameters)
    }

    fn all<T>(
        &self,
        statement: &'static str,
        parameters: &[Value],
        mut read: impl FnMut(&mut Columns) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.0.query(statement, parameters, &mut |row| {
            rows.push(read(&mut Columns::of(row))?);
            Ok(())
        })?;
        Ok(rows)
    }

    fn one<T>(
        &self,
        statement: &'static str,
        parameters: &[Value],
        read: impl FnMut(&mut Columns) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(statement, parameters, read)?.pop())
    }
}
