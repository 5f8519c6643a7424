//! Copies the write-ahead log into the database on a thread of its own, while commits go on.
//!
//! In a large database each event changes another page of the index of senders' ids, and waiting for those
//! scattered writes would cost the writer a quarter of its time. It is left only what came meanwhile.

use std::{
    fs::File,
    io,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use rusqlite::Connection;

/// The pages in the log at which this thread begins, and at which the writer finishes and starts it afresh.
const BEGIN_AT_PAGES: i64 = 4000;
pub const FINISH_AT_PAGES: i64 = 5500;
const LOOK_EVERY: Duration = Duration::from_millis(5);

/// Ends its thread when dropped.
pub struct Checkpoints {
    commits: Option<mpsc::SyncSender<()>>,
    thread: Option<thread::JoinHandle<()>>,
}

impl Checkpoints {
    pub fn start(connection: Connection, database: Arc<File>) -> io::Result<Self> {
        let (commits, committed) = mpsc::sync_channel(1);
        let thread = thread::Builder::new().name("switchboard-checkpoints".into()).spawn(move || {
            for () in committed {
                // What fails here is left to the writer, which reports a failing disk.
                if copy_if_long(&connection) == Ok(true) {
                    // SQLite does that only if no commit came in between.
                    database.sync_data().ok();
                }
                thread::sleep(LOOK_EVERY);
            }
        })?;
        Ok(Self { commits: Some(commits), thread: Some(thread) })
    }

    pub fn note_commit(&self) {
        self.commits.iter().for_each(|commits| _ = commits.try_send(()));
    }
}

fn copy_if_long(connection: &Connection) -> rusqlite::Result<bool> {
    let (pages, copied): (i64, i64) =
        connection.query_row("PRAGMA wal_checkpoint(NOOP)", [], |row| Ok((row.get(1)?, row.get(2)?)))?;
    if pages < BEGIN_AT_PAGES || copied > 0 {
        return Ok(false);
    }
    connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(true))
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        self.commits.take();
        self.thread.take().map(thread::JoinHandle::join);
    }
}
