//! The local host: the engine in one process, on a SQLite file.
//!
//! One thread owns the hub and commits. The caller's tokio runtime moves bytes in and out.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod checkpoints;
mod connection;
mod data_folder;
mod descriptors;
mod inbound;
mod listener;
mod outbound;
mod pool;
mod resolver;
mod server;
mod sqlite;
mod writer;

pub use server::{Options, Server};
pub use sqlite::Sqlite;
use switchboard_shared::Timestamp;

fn now() -> Timestamp {
    std::time::SystemTime::now().into()
}
