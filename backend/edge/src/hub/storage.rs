//! The engine's SQL on a Durable Object, with what Cloudflare bills for it counted.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use switchboard_engine::{
    Error,
    sql::{Row, Sql, Value},
};
use switchboard_shared::model::Usage;
use wasm_bindgen::prelude::*;
use worker::{
    Storage,
    js_sys::{self, Array, Uint8Array},
};

use crate::runtime::message_of;

// The `worker` crate's own wrappers copy each statement and blob once more, and not all of them catch.
#[wasm_bindgen]
extern "C" {
    type SqlStorage;
    type Cursor;

    #[wasm_bindgen(method, catch, variadic)]
    fn exec(this: &SqlStorage, statement: &JsValue, parameters: Vec<JsValue>) -> Result<Cursor, JsValue>;

    #[wasm_bindgen(method, catch, getter, js_name = databaseSize)]
    fn database_size(this: &SqlStorage) -> Result<f64, JsValue>;

    #[wasm_bindgen(method, catch)]
    fn raw(this: &Cursor) -> Result<js_sys::Iterator, JsValue>;

    #[wasm_bindgen(method, getter, js_name = rowsRead)]
    fn rows_read(this: &Cursor) -> f64;

    #[wasm_bindgen(method, getter, js_name = rowsWritten)]
    fn rows_written(this: &Cursor) -> f64;
}

pub struct ObjectSql {
    storage: Storage,
    sql: SqlStorage,
    /// By the address of the text. The runtime keeps a prepared statement for each.
    statements: RefCell<HashMap<*const str, JsValue>>,
    usage: Rc<RefCell<Usage>>,
}

fn failed(error: JsValue) -> Error {
    Error::Storage(message_of(&error))
}

impl ObjectSql {
    pub fn new(storage: Storage, usage: Rc<RefCell<Usage>>) -> Self {
        Self { sql: storage.as_raw().sql().unchecked_into(), storage, statements: RefCell::default(), usage }
    }

    fn start(&self, statement: &'static str, parameters: &[Value]) -> Result<Cursor, Error> {
        let to_js = |value: &Value| match value {
            Value::Null => JsValue::NULL,
            Value::Integer(number) => JsValue::from_f64(*number as f64),
            Value::Text(text) => JsValue::from_str(text),
            Value::Blob(blob) => Uint8Array::from(&**blob).into(),
        };
        let parameters = parameters.iter().map(to_js).collect();
        let mut statements = self.statements.borrow_mut();
        self.sql
            .exec(statements.entry(statement).or_insert_with(|| statement.into()), parameters)
            .map_err(failed)
    }

    /// Says how many rows it wrote.
    fn count(&self, cursor: &Cursor) -> u64 {
        let (mut usage, written) = (self.usage.borrow_mut(), cursor.rows_written() as u64);
        usage.rows_read += cursor.rows_read() as u64;
        usage.rows_written += written;
        written
    }
}

struct ObjectRow(Array);

impl Row for ObjectRow {
    fn column(&self, index: usize) -> Result<Value<'_>, Error> {
        let value = self.0.get(index as u32);
        Ok(if let Some(number) = value.as_f64() {
            Value::Integer(number as i64)
        } else if let Some(text) = value.as_string() {
            Value::Text(text.into())
        } else if value.is_object() {
            Value::Blob(Uint8Array::new(&value).to_vec().into())
        } else {
            Value::Null
        })
    }
}

impl Sql for ObjectSql {
    fn execute(&self, statement: &'static str, parameters: &[Value]) -> Result<bool, Error> {
        Ok(self.count(&self.start(statement, parameters)?) > 0)
    }

    fn query(
        &self,
        statement: &'static str,
        parameters: &[Value],
        each: &mut dyn FnMut(&dyn Row) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let cursor = self.start(statement, parameters)?;
        let mut result = Ok(());
        // A cursor that is left open makes the commit fail, so it is read to its end whatever happens.
        for row in cursor.raw().map_err(failed)? {
            let row = ObjectRow(row.map_err(failed)?.unchecked_into());
            result = result.and_then(|()| each(&row));
        }
        self.count(&cursor);
        result
    }

    fn transaction(&self, work: &mut dyn FnMut() -> Result<(), Error>) -> Result<(), Error> {
        let mut result = Ok(());
        let committed = self.storage.transaction_sync(|| {
            result = work();
            result.clone().map_err(|_| "rolled back".into())
        });
        result.and(committed.map_err(|error| Error::Storage(error.to_string())))
    }

    fn size(&self) -> Result<u64, Error> {
        Ok(self.sql.database_size().map_err(failed)? as u64)
    }
}
