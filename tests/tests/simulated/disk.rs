//! SQLite in memory, with faults on request.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    path::Path,
    rc::Rc,
};

use switchboard_engine::{
    Error,
    sql::{Row, Sql, Value},
};
use switchboard_local::Sqlite;
use switchboard_shared::EventId;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// One statement fails, after this many have passed.
    Statement(u32),
    /// One commit fails and is rolled back, after this many have passed.
    Commit(u32),
    /// This many commits in a row fail, as on a full disk.
    Full(u32),
    /// The process dies just before or just after a commit. Nothing works until the restart.
    Crash {
        after_commits: u32,
        is_committed: bool,
    },
    Dead,
}

pub struct Disk {
    pub sqlite: Sqlite,
    pub fault: Cell<Option<Fault>>,
    /// Any statement with this text as a parameter fails.
    pub poison: RefCell<Option<String>>,
    pub statements: RefCell<BTreeSet<&'static str>>,
    /// Reading this event's body ends the process.
    pub crashing_body: Cell<Option<EventId>>,
    pub statements_run: Cell<u64>,
    pub rows_read: Cell<u64>,
    /// Of the texts and blobs in statements that write.
    pub bytes_written: Cell<u64>,
}

fn injected<T>() -> Result<T, Error> {
    Err(Error::Storage("a simulated fault".into()))
}

impl Disk {
    pub fn new() -> Self {
        let sqlite = Sqlite::open(Path::new(":memory:")).unwrap();
        Self {
            sqlite,
            fault: Cell::default(),
            poison: RefCell::default(),
            statements: RefCell::default(),
            crashing_body: Cell::default(),
            statements_run: Cell::default(),
            rows_read: Cell::default(),
            bytes_written: Cell::default(),
        }
    }

    pub fn several(count: u8) -> Vec<Rc<Self>> {
        (0..count).map(|_| Rc::new(Self::new())).collect()
    }

    /// Makes it as good as new, but keeps its tables and prepared statements, which take a third of a short run.
    pub fn wipe(&self) {
        self.fault.set(None);
        for statement in [
            "DELETE FROM meta WHERE name != 'format'",
            "DELETE FROM events",
            "DELETE FROM parts",
            "DELETE FROM deliveries",
            "DELETE FROM earlier_tries",
            "DELETE FROM texts",
            "DELETE FROM ledger",
            "DELETE FROM refusals",
            "DELETE FROM jobs",
            "DELETE FROM actions",
            "DELETE FROM journal",
        ] {
            self.sqlite.execute(statement, &[]).unwrap();
        }
    }

    fn admit(&self, statement: &'static str, parameters: &[Value]) -> Result<(), Error> {
        self.statements.borrow_mut().insert(statement);
        self.statements_run.update(|count| count + 1);
        if self
            .poison
            .borrow()
            .as_deref()
            .is_some_and(|poison| parameters.contains(&Value::Text(poison.into())))
        {
            return injected();
        }
        if let Some(event) = self.crashing_body.get()
            && statement.starts_with("SELECT headers, body FROM events")
            && parameters == [Value::Integer(event.0.number())]
        {
            self.fault.set(Some(Fault::Dead));
        }
        match self.fault.get() {
            Some(Fault::Dead) => return injected(),
            Some(Fault::Statement(0)) => return self.fail_and_become(None),
            Some(Fault::Statement(left)) => self.fault.set(Some(Fault::Statement(left - 1))),
            _ => {}
        }
        Ok(())
    }

    fn fail_and_become(&self, fault: Option<Fault>) -> Result<(), Error> {
        self.fault.set(fault);
        injected()
    }

    fn before_commit(&self) -> Result<(), Error> {
        let next = match self.fault.get() {
            Some(Fault::Commit(0)) => return self.fail_and_become(None),
            Some(Fault::Full(left)) => {
                return self.fail_and_become((left > 1).then(|| Fault::Full(left - 1)));
            }
            Some(Fault::Commit(left)) => Fault::Commit(left - 1),
            Some(Fault::Crash { after_commits: 0, is_committed: true }) => Fault::Dead,
            Some(Fault::Crash { after_commits: 0, .. } | Fault::Dead) => {
                return self.fail_and_become(Some(Fault::Dead));
            }
            Some(Fault::Crash { after_commits, is_committed }) => {
                Fault::Crash { after_commits: after_commits - 1, is_committed }
            }
            Some(Fault::Statement(_)) | None => return Ok(()),
        };
        self.fault.set(Some(next));
        Ok(())
    }

    /// A number from the tables themselves, to hold the engine's answers against.
    pub fn number(&self, statement: &'static str) -> u64 {
        self.number_for(statement, &[])
    }

    pub fn number_for(&self, statement: &'static str, parameters: &[Value]) -> u64 {
        let mut number = 0;
        let mut read = |row: &dyn Row| {
            let Value::Integer(value) = row.column(0)? else { panic!("{statement} gave no number") };
            number = value.unsigned_abs();
            Ok(())
        };
        self.sqlite.query(statement, parameters, &mut read).unwrap();
        number
    }
}

impl Sql for Disk {
    fn execute(&self, statement: &'static str, parameters: &[Value]) -> Result<bool, Error> {
        self.admit(statement, parameters)?;
        let size = |value: &Value| match value {
            Value::Text(text) => text.len(),
            Value::Blob(bytes) => bytes.len(),
            Value::Null | Value::Integer(_) => 0,
        };
        self.bytes_written.update(|bytes| bytes + parameters.iter().map(size).sum::<usize>() as u64);
        self.sqlite.execute(statement, parameters)
    }

    fn query(
        &self,
        statement: &'static str,
        parameters: &[Value],
        each: &mut dyn FnMut(&dyn Row) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.admit(statement, parameters)?;
        self.sqlite.query(statement, parameters, &mut |row| {
            self.rows_read.update(|rows| rows + 1);
            each(row)
        })
    }

    fn transaction(&self, work: &mut dyn FnMut() -> Result<(), Error>) -> Result<(), Error> {
        self.sqlite.transaction(&mut || work().and_then(|()| self.before_commit()))
    }

    fn size(&self) -> Result<u64, Error> {
        self.sqlite.size()
    }
}
