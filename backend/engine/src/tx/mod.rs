//! A transaction, and the facts that it produces.
//!
//! A part of the engine changes its own rows and state, and records what happened as a [`Fact`]. Before the commit,
//! every part is shown every fact, and all state that changed is saved. So no part calls another to tell it of a
//! change, and none saves by hand.

mod context;
mod fact;
mod settings;

use std::{collections::VecDeque, ops::Deref};

pub use context::Context;
pub use fact::{Alert, Fact, Origin, Topic};
use rand::{RngExt, rngs::StdRng};
use switchboard_shared::{IdempotencyKey, Serial, Timestamp};

use crate::{
    base::Result,
    store::{Changes, Save, SavedState},
};

/// The most events past the checkpoint, which opening the hub has to count from their rows.
const MOST_EVENTS_PAST_CHECKPOINT: u32 = 64;

pub struct Tx<'a> {
    context: &'a mut Context,
    unobserved: VecDeque<Fact>,
    observed: Vec<Fact>,
}

impl Deref for Tx<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        self.context
    }
}

impl<'a> Tx<'a> {
    /// If the clock was set back, that is the first fact of every transaction until one has committed.
    pub fn new(context: &'a mut Context) -> Self {
        let unobserved = context.clock().set_back().map(Fact::ClockSetBack).into_iter().collect();
        Self { context, unobserved, observed: Vec::new() }
    }

    pub fn record(&mut self, fact: Fact) {
        self.unobserved.push_back(fact);
    }

    /// Shows each new fact to `observe`, and then those that it records in turn.
    pub fn publish(&mut self, mut observe: impl FnMut(&mut Self, &Fact) -> Result<()>) -> Result<()> {
        while let Some(fact) = self.unobserved.pop_front() {
            observe(self, &fact)?;
            self.observed.push(fact);
        }
        Ok(())
    }

    /// Writes the state that has changed, as one row of the journal, unless none of it has to be saved yet.
    pub fn save(&mut self, state: &mut [&mut dyn SavedState]) -> Result<()> {
        debug_assert!(self.unobserved.is_empty(), "no part has seen {:?}", self.unobserved);
        let Context { store, journal, clock, last_serial, events_past_checkpoint, .. } = &mut *self.context;
        *events_past_checkpoint +=
            self.observed.iter().filter(|fact| matches!(fact, Fact::EventStored { .. })).count() as u32;
        let mut changes = Changes::new();
        state.iter_mut().try_for_each(|state| state.take_changes(Save::Now, journal, &mut changes))?;
        let is_needed = !changes.is_empty()
            || *events_past_checkpoint >= MOST_EVENTS_PAST_CHECKPOINT
            || self.observed.iter().any(Fact::needs_checkpoint);
        if !is_needed {
            return Ok(());
        }
        state.iter_mut().try_for_each(|state| state.take_changes(Save::Later, journal, &mut changes))?;
        clock.edit().mark_saved();
        clock.take_changes(Save::Now, journal, &mut changes)?;
        *events_past_checkpoint = 0;
        journal.save(store, changes, *last_serial)
    }

    /// For after the commit. Gives all that happened.
    pub fn finish(self) -> Vec<Fact> {
        self.context.clock.edit().mark_followed();
        self.observed
    }

    pub fn next_serial(&mut self) -> Serial {
        self.next_serial_at(self.now)
    }

    /// A new serial whose time is not before `at`.
    pub fn next_serial_at(&mut self, at: Timestamp) -> Serial {
        self.context.last_serial = self.last_serial.next(self.now.max(at), self.host.hub);
        self.last_serial
    }

    /// For a serial that an import brought, so that it is not given out again.
    pub fn reserve_serial(&mut self, serial: Serial) {
        self.context.last_serial = self.last_serial.max(serial);
    }

    pub fn random(&mut self) -> &mut StdRng {
        &mut self.context.random
    }

    pub fn new_idempotency_key(&mut self) -> IdempotencyKey {
        IdempotencyKey(self.random().random())
    }
}
