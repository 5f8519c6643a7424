//! A real database for unit tests.

use std::{borrow::Cow, rc::Rc};

use rusqlite::{Connection, types::ValueRef};

use super::Store;
use crate::base::{
    Result,
    sql::{Row, Sql, Value},
};

impl Store {
    pub fn in_memory() -> Self {
        let store = Self::new(Rc::new(Connection::open_in_memory().unwrap()));
        store.migrate().unwrap();
        store
    }
}

impl Row for rusqlite::Row<'_> {
    fn column(&self, index: usize) -> Result<Value<'_>> {
        Ok(match self.get_ref_unwrap(index) {
            ValueRef::Null | ValueRef::Real(_) => Value::Null,
            ValueRef::Integer(number) => Value::Integer(number),
            ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text)),
            ValueRef::Blob(bytes) => Value::Blob(Cow::Borrowed(bytes)),
        })
    }
}

impl Sql for Connection {
    fn execute(&self, statement: &'static str, parameters: &[Value]) -> Result<bool> {
        Sql::query(self, statement, parameters, &mut |_| Ok(())).map(|()| self.changes() > 0)
    }

    fn query(
        &self,
        statement: &'static str,
        parameters: &[Value],
        each: &mut dyn FnMut(&dyn Row) -> Result<()>,
    ) -> Result<()> {
        let mut prepared = self.prepare_cached(statement).unwrap();
        for (parameter, position) in parameters.iter().zip(1..) {
            let value = match parameter {
                Value::Null => ValueRef::Null,
                Value::Integer(number) => ValueRef::Integer(*number),
                Value::Text(text) => ValueRef::Text(text.as_bytes()),
                Value::Blob(bytes) => ValueRef::Blob(bytes),
            };
            prepared.raw_bind_parameter::<usize, _>(position, value).unwrap();
        }
        let mut rows = prepared.raw_query();
        while let Some(row) = rows.next().unwrap() {
            each(row)?;
        }
        Ok(())
    }

    fn transaction(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        work()
    }

    fn size(&self) -> Result<u64> {
        Ok(0)
    }
}
