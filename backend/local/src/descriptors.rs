//! Dividing the process's file descriptors, so that neither tries nor senders can take them all.

use crate::connection::SOCKETS_PER_TRY;

/// For the database, the runtime and name lookups.
const RESERVED: usize = 64;
/// A connection's buffers take up to about 50 kB, which the memory budget does not count.
const MOST_INBOUND: usize = 2048;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shares {
    pub tries: usize,
    pub idle_connections: usize,
    pub inbound_connections: usize,
}

impl Shares {
    /// Raises the soft limit as far as is useful and allowed, and divides it.
    pub fn of_this_process() -> Self {
        Self::of(rlimit::increase_nofile_limit(1 << 16).map_or(256, |limit| limit.min(1 << 16) as usize))
    }

    fn of(limit: usize) -> Self {
        let eighth = (limit.saturating_sub(RESERVED) / 8).max(1);
        Self {
            tries: 4 * eighth / SOCKETS_PER_TRY,
            idle_connections: eighth,
            inbound_connections: (3 * eighth).min(MOST_INBOUND),
        }
    }
}
