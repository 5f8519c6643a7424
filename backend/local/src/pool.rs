//! Idle connections to destinations, kept for the next try.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

use crate::connection::Connection;

/// Middleboxes forget idle connections without a word, and a try on such a one would time out.
pub const LONGEST_IDLE: Duration = Duration::from_secs(30);

/// Each idle connection holds a file descriptor, so there is one limit for all origins together.
pub struct Pool {
    most: usize,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// Oldest first.
    by_origin: HashMap<String, VecDeque<(Instant, Connection)>>,
    count: usize,
}

impl Pool {
    pub fn new(most: usize) -> Self {
        Self { most, idle: Mutex::default() }
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The newest, so that those that a burst left over can expire.
    pub fn take(&self, origin: &str) -> Option<Connection> {
        let mut idle = self.idle();
        loop {
            let (_, connection) = idle.by_origin.get_mut(origin)?.pop_back()?;
            idle.count -= 1;
            if !connection.requests.is_closed() {
                return Some(connection);
            }
        }
    }

    /// In a full pool, it takes the place of the oldest.
    pub fn put(&self, origin: &str, connection: Connection) {
        let mut idle = self.idle();
        let entry = (Instant::now(), connection);
        match idle.by_origin.get_mut(origin) {
            Some(connections) => connections.push_back(entry),
            None => drop(idle.by_origin.insert(origin.to_owned(), [entry].into())),
        }
        if idle.count < self.most {
            idle.count += 1;
        } else {
            let used = idle.by_origin.values_mut().filter(|connections| !connections.is_empty());
            used.min_by_key(|connections| connections.front().map(|(since, _)| *since))
                .and_then(VecDeque::pop_front);
        }
    }

    pub fn close_expired(&self) {
        let mut idle = self.idle();
        idle.by_origin.retain(|_, connections| {
            connections.retain(|(since, _)| since.elapsed() < LONGEST_IDLE);
            !connections.is_empty()
        });
        idle.count = idle.by_origin.values().map(VecDeque::len).sum();
    }
}
