use std::time::Duration;

use switchboard_shared::{HubNumber, api::ErrorCode, model::HostKind};

use super::{Result, refuse};

/// What a hub has to know about where it runs.
#[derive(Debug, Clone, Copy)]
pub struct Host {
    /// Shown to operators. Nothing in the engine depends on it.
    pub kind: HostKind,
    /// Which of the server's hubs this is.
    pub hub: HubNumber,
    /// How many hubs the server has.
    pub hubs: u8,
    /// Whether deliveries may go to private addresses, and over plain http.
    pub allow_private: bool,
    /// Whether the host can send to a bare IP address.
    pub reaches_ip_addresses: bool,
    /// How much work the host can take.
    pub limits: Limits,
}

/// The bounds that a host's platform sets.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The most tries in flight, to all destinations together.
    pub tries_in_flight: usize,
    /// The most bytes of bodies in flight, beyond the little that destinations have as their own.
    pub bytes_in_flight: usize,
    /// The storage limit of a config that sets none.
    pub storage_bytes: Option<u64>,
    /// How many rows one call of a search may read.
    pub rows_per_search: usize,
    /// The pause between a job's steps while webhooks are coming in. It should be about nine times a step's length.
    pub job_pause: Duration,
}

impl Host {
    /// Whether this is hub 0, which owns the config and the switches, and sends the alerts.
    pub fn is_leader(self) -> bool {
        self.hub == HubNumber::LEADER
    }

    /// Refuses to go on with another number of hubs than the data is spread over. That would look for repeats on
    /// the wrong hub, and hide some hubs' events.
    pub(crate) fn refuse_hub_count<T>(stored: u8, wanted: u8) -> Result<T> {
        let message = format!(
            "This server's data is spread over {stored} hubs, but HUBS is {wanted}. Set HUBS back to {stored}. \
             To change the number, export, and import into a new deployment."
        );
        refuse(ErrorCode::Unavailable, message)
    }
}
