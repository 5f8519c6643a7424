//! A delivery whose tries keep being interrupted may be what crashes the server. It is tried with nothing else in
//! flight, so that a further crash interrupts no other delivery, and can be blamed on this one.

use std::time::Duration;

use switchboard_shared::Timestamp;

use crate::base::{Delivery, SetBack};

/// How many interruptions in a row make a delivery a suspect.
const SUSPECT_AFTER: u32 = 4;
/// After a suspect's try, the next suspect waits this many times as long. So such tries take at most a tenth of the
/// server's time.
const PAUSE_FACTOR: u32 = 9;

#[derive(Default)]
pub struct Quarantine {
    /// Whether a suspect is in flight, or waits for the tries in flight to end. No other try starts meanwhile.
    is_active: bool,
    next_suspect_at: Timestamp,
}

pub fn is_suspect(delivery: &Delivery) -> bool {
    delivery.progress().interruptions >= SUSPECT_AFTER
}

impl Quarantine {
    pub fn is_active(&self) -> bool {
        self.is_active
    }

    pub fn begin(&mut self) {
        self.is_active = true;
    }

    pub fn end(&mut self) {
        self.is_active = false;
    }

    pub fn next_suspect_at(&self) -> Timestamp {
        self.next_suspect_at
    }

    pub fn note_suspects_try(&mut self, took: Duration, now: Timestamp) {
        self.next_suspect_at = now + took * PAUSE_FACTOR;
    }

    pub fn follow(&mut self, step: SetBack) {
        step.correct(&mut self.next_suspect_at);
    }
}
