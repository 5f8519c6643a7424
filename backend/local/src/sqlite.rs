use std::{borrow::Cow, cell::OnceCell, fs::File, io, path::Path, sync::Arc};

use rusqlite::{CachedStatement, Connection, types::ValueRef};
use switchboard_engine::{
    Error,
    sql::{Row, Sql, Value},
};

use crate::checkpoints::{Checkpoints, FINISH_AT_PAGES};

/// Its fields are closed in this order, so that the writer's connection leaves the database as one file.
pub struct Sqlite {
    checkpoints: OnceCell<Checkpoints>,
    connection: Connection,
    /// Closing any handle of the file would release SQLite's locks on it.
    file: OnceCell<Arc<File>>,
}

fn storage(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(rusqlite::ErrorCode::DatabaseCorrupt) => Error::Damaged(error.to_string()),
        _ => Error::Storage(error.to_string()),
    }
}

fn connect(path: &Path) -> Result<Connection, Error> {
    let connection = Connection::open(path).map_err(storage)?;
    // On macOS a plain fsync stops at the drive's cache.
    let pragmas = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = FAST";
    connection.execute_batch(pragmas).map_err(storage)?;
    Ok(connection)
}

impl Sqlite {
    /// Opens the file, or `:memory:`, and changes nothing in it.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let connection = connect(path)?;
        connection.set_prepared_statement_cache_capacity(128);
        Ok(Self { checkpoints: OnceCell::new(), connection, file: OnceCell::new() })
    }

    /// Only for a database that is known to be ours, since this writes to it.
    pub(crate) fn use_write_ahead_log(&self, path: &Path) -> Result<(), Error> {
        let pragmas = format!(
            "PRAGMA journal_mode = WAL; PRAGMA cache_size = -6000;
            PRAGMA wal_autocheckpoint = {FINISH_AT_PAGES}; PRAGMA journal_size_limit = 33554432"
        );
        self.connection.execute_batch(&pragmas).map_err(storage)?;
        let failed = |error: io::Error| Error::Storage(error.to_string());
        let file = Arc::new(File::open(path).map_err(failed)?);
        let checkpoints =
            Checkpoints::start(connect(path)?, self.file.get_or_init(|| file).clone()).map_err(failed)?;
        self.checkpoints.set(checkpoints).ok();
        Ok(())
    }

    fn bind(&self, statement: &str, parameters: &[Value]) -> rusqlite::Result<CachedStatement<'_>> {
        let mut prepared = self.connection.prepare_cached(statement)?;
        for (parameter, position) in parameters.iter().zip(1..) {
            let value = match parameter {
                Value::Null => ValueRef::Null,
                Value::Integer(number) => ValueRef::Integer(*number),
                Value::Text(text) => ValueRef::Text(text.as_bytes()),
                Value::Blob(bytes) => ValueRef::Blob(bytes),
            };
            prepared.raw_bind_parameter::<usize, _>(position, value)?;
        }
        Ok(prepared)
    }
}

struct SqliteRow<'a, 's>(&'a rusqlite::Row<'s>);

impl Row for SqliteRow<'_, '_> {
    fn column(&self, index: usize) -> Result<Value<'_>, Error> {
        Ok(match self.0.get_ref(index).map_err(storage)? {
            ValueRef::Null | ValueRef::Real(_) => Value::Null,
            ValueRef::Integer(number) => Value::Integer(number),
            ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text)),
            ValueRef::Blob(bytes) => Value::Blob(Cow::Borrowed(bytes)),
        })
    }
}

impl Sql for Sqlite {
    fn execute(&self, statement: &'static str, parameters: &[Value]) -> Result<bool, Error> {
        Ok(self.bind(statement, parameters).and_then(|mut bound| bound.raw_execute()).map_err(storage)? > 0)
    }

    fn query(
        &self,
        statement: &'static str,
        parameters: &[Value],
        each: &mut dyn FnMut(&dyn Row) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut bound = self.bind(statement, parameters).map_err(storage)?;
        let mut rows = bound.raw_query();
        while let Some(row) = rows.next().map_err(storage)? {
            each(&SqliteRow(row))?;
        }
        Ok(())
    }

    fn transaction(&self, work: &mut dyn FnMut() -> Result<(), Error>) -> Result<(), Error> {
        self.execute("BEGIN", &[])?;
        let result = work().and_then(|()| self.execute("COMMIT", &[]));
        // After some errors SQLite has rolled back by itself.
        if result.is_err() && !self.connection.is_autocommit() {
            self.execute("ROLLBACK", &[])?;
        }
        self.checkpoints.get().inspect(|checkpoints| checkpoints.note_commit());
        result.map(drop)
    }

    fn size(&self) -> Result<u64, Error> {
        let statement = "SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        let size =
            self.bind(statement, &[]).and_then(|mut bound| bound.query_row([], |row| row.get::<_, i64>(0)));
        Ok(size.map_err(storage)?.unsigned_abs())
    }
}
