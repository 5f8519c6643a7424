//! Starting tries. A try is recorded, with the time its claim runs out, before it is sent.

use std::time::Duration;

use switchboard_shared::{Name, Timestamp, model::HostKind};

use super::{
    Hub,
    lane::{Flight, Internal, Pace},
};
use crate::{
    Response,
    error::{Error, Result},
    expr::{missing_secret, with_secrets},
    intake::descriptive_headers,
    outbound::{Dispatch, Ticket},
    setup::{Destination, Way},
    store::{Content, DeliveryRow, EventRow, PARKED},
};

/// How long a host has to start a try, plus a millisecond for each 4 KB that it has to carry.
const START_WINDOW: Duration = Duration::from_millis(1500);
const BYTES_PER_MILLISECOND: usize = 4096;
/// From the latest end of a try to the end of its claim.
const REPORT_WINDOW: Duration = Duration::from_millis(500);
/// With the longest timeout and the largest body.
pub(super) const LONGEST_CLAIM: Duration = Duration::from_secs(130);
/// Bytes in flight that each lane may always have. Beyond that, lanes take turns at the host's memory.
const LANE_BYTES: usize = 2 << 20;
/// A delivery that was interrupted this often in a row may be what crashes the server.
pub(super) const INTERRUPTIONS_BEFORE_RUNNING_ALONE: u32 = 4;

impl Hub {
    pub(super) fn claim_due(&mut self) -> Result<()> {
        let mut due: Vec<_> = self
            .lanes
            .iter()
            .filter(|(_, lane)| lane.next_due.is_some_and(|due| due <= self.now))
            .map(|(name, lane)| (lane.blocked_since.unwrap_or(PARKED), name.clone()))
            .collect();
        due.sort();
        let rules = self.rules.clone();
        // Once a lane waits for memory, none that came later may take it.
        let mut memory_is_promised = false;
        for (_, name) in due {
            if let Some(destination) = rules.destinations.get(&name) {
                self.claim_lane(&name, destination, &mut memory_is_promised)?;
            }
        }
        Ok(())
    }

    fn claim_lane(
        &mut self,
        name: &Name,
        destination: &Destination,
        memory_is_promised: &mut bool,
    ) -> Result<()> {
        let room = self.room(name, destination);
        if room == 0 || self.flights.alone.is_some() {
            return Ok(());
        }
        let (mut blocked, mut claimed_in_place) = (false, None);
        let deliveries = self.first_in_lane(name, room)?;
        // A lane's only try mostly ends before its queue is read again, so moving it there would waste a row.
        let stays_in_place = deliveries.len() == 1 && self.flights.load(name).tries == 0;
        for mut delivery in deliveries {
            if !self.is_ready(&mut delivery, destination)? {
                continue;
            }
            let (event, at_hand) = self.recent.get(delivery.id.event).unzip();
            let event = event.map_or_else(|| self.store.event_of(delivery.id.event), Ok)?;
            let templated = if delivery.templated { self.store.delivery_body(delivery.id)? } else { None };
            let secrets = &self.rules.settings.config.secrets;
            if let Some(secret) = templated.as_ref().and_then(|body| missing_secret(body, secrets)) {
                delivery.misrouted = true;
                self.give_up(
                    &mut delivery,
                    format!("Its template used the secret {secret}, which is gone."),
                )?;
                continue;
            }
            let size = templated.as_ref().map_or(event.size, String::len);
            if !self.fits_lane(name, size) && (*memory_is_promised || !self.fits_host(size)) {
                (blocked, *memory_is_promised) = (true, true);
                continue;
            }
            if delivery.interruptions >= INTERRUPTIONS_BEFORE_RUNNING_ALONE {
                self.flights.alone = Some(delivery.id);
                if !self.flights.is_empty() {
                    blocked = true;
                    break;
                }
            }
            let needs_content = templated.is_none() && matches!(destination.way, Way::Address(_));
            let content = match needs_content
                .then(|| at_hand.map_or_else(|| self.read_content(&event), Ok))
                .transpose()
            {
                Err(damage @ Error::Damaged(_)) => {
                    self.flights.alone = None;
                    self.give_up(&mut delivery, format!("Its body cannot be read, because {damage}."))?;
                    continue;
                }
                content => content?.unwrap_or_default(),
            };
            self.start(&mut delivery, destination, &event, &content, templated.as_deref());
            if stays_in_place {
                self.store.claim_in_place(&delivery)?;
                claimed_in_place = Some(delivery.id);
            } else {
                self.store.update_schedule(&delivery)?;
            }
            self.note_delivery(&delivery);
            if self.flights.alone.is_some() {
                break;
            }
        }
        let next_due = match claimed_in_place {
            Some(id) => self.store.next_due_besides(name, id)?,
            None => self.store.next_due(name)?,
        };
        let look_again_at = if blocked { self.store.next_due_after(name, self.now)? } else { None };
        if let Some(lane) = self.lanes.get_mut(name) {
            (lane.next_due, lane.look_again_at) = (next_due, look_again_at);
            lane.blocked_since = blocked.then(|| lane.blocked_since.unwrap_or(self.now));
        }
        Ok(())
    }

    fn read_content(&mut self, event: &EventRow) -> Result<Content> {
        self.store.content(event).inspect(|content| self.recent.keep(event, &content.headers, &content.body))
    }

    /// Whether a due delivery is to be tried now. If not, it has been given a later time.
    fn is_ready(&mut self, delivery: &mut DeliveryRow, destination: &Destination) -> Result<bool> {
        if delivery.due.is_some_and(|due| due > self.now) {
            // It was claimed in place, and is in the way now.
            return self.store.update_schedule(delivery).map(|()| false);
        }
        if self.flights.get(delivery.id).is_some() {
            // Its claim ran out, but the host still has it: the clock jumped, or the host is slow.
            delivery.due = Some(self.now + destination.policy.timeout.0 + REPORT_WINDOW);
            self.flights.forget_row(delivery.id);
            self.store.update_schedule(delivery)?;
            return Ok(false);
        }
        if delivery.started.is_some() {
            self.record_interruption(delivery)?;
        }
        let Some(due) = delivery.due.filter(|due| *due <= self.now) else { return Ok(false) };
        self.enqueue(delivery, due)?;
        if delivery.interruptions >= INTERRUPTIONS_BEFORE_RUNNING_ALONE
            && self.flights.next_alone_at > self.now
        {
            delivery.due = delivery.due.max(Some(self.flights.next_alone_at));
        }
        if delivery.due != Some(due) {
            self.store.update_schedule(delivery)?;
            self.note_delivery(delivery);
        }
        Ok(delivery.due == Some(due))
    }

    fn fits_lane(&self, name: &Name, size: usize) -> bool {
        self.flights.load(name).bytes + size <= LANE_BYTES
    }

    fn fits_host(&self, size: usize) -> bool {
        // On the edge a body in flight has several copies, and they may all be in one isolate of 128 MB.
        let most = match self.host.kind {
            HostKind::Edge => 12 << 20,
            HostKind::Local => 96 << 20,
        };
        let held = self.flights.bytes + self.neighbours_bytes;
        held + size <= most || held <= most / 2
    }

    /// Claims a new delivery if nothing is ahead of it.
    pub(super) fn start_at_once(
        &mut self,
        delivery: &mut DeliveryRow,
        event: &EventRow,
        content: &Content,
        templated: Option<&str>,
    ) {
        let rules = self.rules.clone();
        let name = &delivery.destination;
        if let (Some(destination), Some(lane)) = (rules.destinations.get(name), self.lanes.get(name))
            && delivery.due.is_some_and(|due| due <= self.now)
            && lane.next_due.is_none_or(|due| due > self.now)
            && self.flights.alone.is_none()
            && self.room(name, destination) > 0
            && self.fits_lane(name, templated.map_or(event.size, str::len))
        {
            self.start(delivery, destination, event, content, templated);
        }
    }

    /// The caller stores `delivery`.
    fn start(
        &mut self,
        delivery: &mut DeliveryRow,
        destination: &Destination,
        event: &EventRow,
        content: &Content,
        templated: Option<&str>,
    ) {
        let secrets = &self.rules.settings.config.secrets;
        let body = templated
            .map_or_else(|| content.body.clone(), |body| with_secrets(body, secrets).into_owned().into());
        let timeout = destination.policy.timeout.0;
        let start_by =
            self.now + START_WINDOW + Duration::from_millis((body.len() / BYTES_PER_MILLISECOND) as u64);
        let deadline: Timestamp = start_by + timeout + REPORT_WINDOW;
        delivery.tries += 1;
        (delivery.started, delivery.due) = (Some(self.now), Some(deadline));
        if let Some(rate) = destination.policy.rate {
            let tally = self.tally.destination(&delivery.destination);
            tally.next_slot_micros = Pace::of(rate).after_try(tally.next_slot_micros, self.now);
            self.tally.must_save();
        }
        let flight = Flight {
            number: delivery.tries,
            destination: delivery.destination.clone(),
            bytes: body.len(),
            deadline,
            is_probe: self.probe_at(&delivery.destination, destination).is_some(),
            row: Some(delivery.clone()),
        };
        self.flights.begin(delivery.id, flight);
        let Way::Address(address) = &destination.way else {
            return self.flights.schedule_internal(self.now, delivery.id, Internal::Arrives);
        };
        let mut headers = match templated {
            Some(_) => [("content-type", Response::JSON)].into_iter().collect(),
            None => descriptive_headers(&content.headers),
        };
        headers.push("switchboard-source", &event.source);
        headers.push("switchboard-event-type", &event.event_type);
        headers.push("switchboard-event-id", &event.sender_id);
        headers.push("switchboard-try", &delivery.tries.to_string());
        let ticket = Ticket { delivery: delivery.id, number: delivery.tries };
        let (address, key) = (address.clone(), delivery.key);
        let lane = self.lanes.get(&delivery.destination);
        let outlook = lane.map(|lane| lane.experience.outlook(&destination.policy)).unwrap_or_default();
        let destination = delivery.destination.clone();
        let dispatch =
            Dispatch { ticket, destination, body, timeout, start_by, outlook, address, key, headers };
        self.flights.send_after_commit(dispatch);
    }
}
