//! How many tries a destination may start and when, given its pause, breaker, concurrency and rate, and the host's
//! limits.

use std::time::Duration;

use switchboard_shared::{Name, Timestamp, model::Pause};

use super::{Breaker, Queue, backlog::Backlog};
use crate::{base::earliest, config::Destination, tx::Context};

/// The bytes that a destination may have in flight as its own. Beyond that, destinations queue for the host's memory.
pub(super) const BYTES_PER_DESTINATION: usize = 2 << 20;
/// The own bytes of all destinations on all hubs together, or one event to 500 destinations could take a gigabyte.
const OWN_BYTES: usize = 12 << 20;
/// Nothing tells a hub when another has freed memory, so it checks this often.
const NEIGHBOUR_CHECK: Duration = Duration::from_millis(100);

impl Queue {
    pub fn pause(&self, context: &Context, name: &Name) -> Option<Pause> {
        let is_gone = || self.breaker(name).is_some_and(Breaker::is_gone);
        context.settings.switches.pauses.get(name).copied().or_else(|| is_gone().then_some(Pause::Gone))
    }

    /// When the next probe may start, if the breaker holds this destination's queue.
    pub fn probe_at(&self, context: &Context, name: &Name) -> Option<Timestamp> {
        let probe_at = self.breaker(name)?.probe_at(context.now)?;
        context.settings.destination(name)?.policy.breaker.then_some(probe_at)
    }

    /// Whether a pause or the breaker keeps a destination's deliveries waiting.
    pub fn is_held(&self, context: &Context, name: &Name) -> bool {
        self.pause(context, name).is_some() || self.probe_at(context, name).is_some()
    }

    /// How many more tries a destination may have in flight, and from when they may start. `None` if it may have none.
    fn free_slots(
        &self,
        context: &Context,
        name: &Name,
        destination: &Destination,
    ) -> Option<(usize, Timestamp)> {
        if self.pause(context, name).is_some() {
            return None;
        }
        let (probe_at, own) = (self.probe_at(context, name), self.in_flight.to(name).tries);
        let concurrency = if probe_at.is_some() { 1 } else { destination.concurrency(context.host) };
        let (most, destinations) =
            (context.host.limits.tries_in_flight, context.settings.compiled.destinations.len());
        let of_host = free_tries(most, self.in_flight.total().tries as usize, own as usize, destinations);
        let slots = Some(of_host.min(concurrency.saturating_sub(own) as usize)).filter(|slots| *slots > 0)?;
        let limiter = || self.rate_limiters.get(name).copied().unwrap_or_default();
        let rate_opens_at = destination.rate(context.host).map(|rate| limiter().opens_at(rate, context.now));
        Some((slots, probe_at.max(rate_opens_at).unwrap_or_default()))
    }

    /// How many tries a destination may start now.
    pub(super) fn startable_tries(&self, context: &Context, name: &Name, destination: &Destination) -> usize {
        let free = self.free_slots(context, name, destination);
        let Some((slots, _)) = free.filter(|(_, from)| *from <= context.now && !self.quarantine.is_active())
        else {
            return 0;
        };
        let limiter = || self.rate_limiters.get(name).copied().unwrap_or_default();
        destination.rate(context.host).map_or(slots, |rate| slots.min(limiter().available(rate, context.now)))
    }

    /// Half of [`OWN_BYTES`] goes to whoever asks first. The other half is kept in equal shares, so that hanging
    /// destinations cannot take it all from a healthy one.
    pub(super) fn fits_own_memory(&self, context: &Context, name: &Name, size: usize) -> bool {
        let wanted = self.in_flight.to(name).bytes + size;
        let shares = context.settings.compiled.destinations.len() * usize::from(context.host.hubs);
        let is_free = self.in_flight.bytes().own + self.neighbours_bytes.own + size <= OWN_BYTES / 2;
        wanted <= BYTES_PER_DESTINATION && (is_free || wanted <= OWN_BYTES / 2 / shares.max(1))
    }

    /// A body of any size fits while the memory is at most half used, or the largest could never be sent.
    pub(super) fn fits_shared_memory(&self, context: &Context, size: usize) -> bool {
        let (used, most) =
            (self.in_flight.total().bytes + self.neighbours_bytes.all, context.host.limits.bytes_in_flight);
        used + size <= most || used <= most / 2
    }

    /// When a try can next start. What waits for a try in flight is not counted: that try's report wakes the hub.
    pub fn next_lease_at(&self, context: &Context) -> Option<Timestamp> {
        let is_busy = !self.in_flight.is_empty();
        if is_busy && self.quarantine.is_active() {
            return None;
        }
        let ready_at = |(name, backlog): (&Name, &Backlog)| {
            let due = match backlog.room_wait {
                Some(wait) if self.neighbours_bytes.all > 0 => {
                    earliest(wait.next_candidate, Some(context.now + NEIGHBOUR_CHECK))?
                }
                Some(wait) if is_busy => wait.next_candidate?,
                _ => backlog.next_due,
            };
            let (_, from) = self.free_slots(context, name, context.settings.destination(name)?)?;
            Some(due.max(from))
        };
        self.backlogs.iter().filter_map(ready_at).min()
    }
}

/// How many more tries a destination may start, with `own` of its tries among `all` in flight.
///
/// Half of the host's `most` goes to whoever asks first. The other half is kept in equal shares, so that hanging
/// destinations cannot take every try from a healthy one.
fn free_tries(most: usize, all: usize, own: usize, destinations: usize) -> usize {
    let share = (most / 2 / destinations.max(1)).max(1);
    let free = (most / 2).saturating_sub(all).max(share.saturating_sub(own));
    free.min(most.saturating_sub(all))
}

#[cfg(test)]
mod tests {
    use super::free_tries;

    #[test]
    fn hanging_destinations_leave_a_share_of_the_tries_for_a_healthy_one() {
        let all = (0..40).fold(0, |all, _| all + free_tries(256, all, 0, 41).min(32));
        assert_eq!([0, 3].map(|own| free_tries(256, all, own, 41)), [3, 0]);
        assert_eq!(free_tries(256, 256, 0, 500), 0);
    }
}
