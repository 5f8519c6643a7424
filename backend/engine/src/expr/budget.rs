//! What all the expressions of one event may use together.
//!
//! The engine reads no clock, so time is counted in steps. Every operation pays for its real work, by the
//! byte or the member, before it does it.

use std::{cell::Cell, rc::Rc};

use super::failure::{Outcome, fail};

/// A step is roughly 10 ns of native code.
const STEPS: u64 = 4_000_000;
/// A large body earns more, so that it can be passed over a few times.
const BODY_BYTES_PER_EXTRA_STEP: usize = 2;
/// For passing over bytes or copying them.
const BYTES_PER_STEP: usize = 16;
pub const MEMORY_BYTES: usize = 8 << 20;
/// How deep lists and objects may nest where they are built or compared. It keeps recursion off the stack's end.
pub const DEPTH: u8 = 32;

pub struct Budget {
    steps_left: Cell<u64>,
    steps_spent: Cell<u64>,
    /// The steps that the running expression has to leave for the event's others.
    steps_kept_back: Cell<u64>,
    bytes_held: Rc<Cell<usize>>,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            steps_left: STEPS.into(),
            steps_spent: Cell::default(),
            steps_kept_back: Cell::default(),
            bytes_held: Rc::default(),
        }
    }
}

impl Budget {
    /// Enough to follow a few paths.
    pub fn frugal() -> Self {
        Self { steps_left: (STEPS / 200).into(), ..Self::default() }
    }

    pub fn allow_for_body(&self, bytes: usize) {
        let extra = (bytes / BODY_BYTES_PER_EXTRA_STEP) as u64;
        self.steps_left.update(|left| left + extra);
        self.steps_kept_back.update(|kept| kept + extra / 2);
    }

    /// Each expression may use half of what is left, so a runaway route does not fail the routes after it.
    pub fn begin_expression(&self) {
        self.steps_kept_back.set(self.steps_left.get() / 2);
    }

    pub fn spend(&self, steps: usize) -> Outcome<()> {
        match self.steps_left.get().checked_sub(steps as u64) {
            Some(left) if left >= self.steps_kept_back.get() => {
                self.steps_left.set(left);
                self.steps_spent.update(|spent| spent + steps as u64);
                Ok(())
            }
            _ => fail("it needs more time than one event may take"),
        }
    }

    pub fn spend_on_bytes(&self, bytes: usize) -> Outcome<()> {
        self.spend(1 + bytes / BYTES_PER_STEP)
    }

    pub fn steps_spent(&self) -> u64 {
        self.steps_spent.get()
    }

    pub fn bytes_held(&self) -> usize {
        self.bytes_held.get()
    }

    pub fn reserve(&self, bytes: usize) -> Outcome<Reservation> {
        let mut reservation = Reservation { bytes: 0, bytes_held: self.bytes_held.clone() };
        reservation.add(bytes).map(|()| reservation)
    }
}

/// Memory that a value holds. It returns to the budget when the value is dropped.
pub struct Reservation {
    bytes: usize,
    bytes_held: Rc<Cell<usize>>,
}

impl Reservation {
    fn add(&mut self, bytes: usize) -> Outcome<()> {
        if self.bytes_held.get().saturating_add(bytes) > MEMORY_BYTES {
            return fail(format!(
                "it needs more than the {} MiB that one event may take",
                MEMORY_BYTES >> 20
            ));
        }
        self.bytes += bytes;
        self.bytes_held.update(|held| held + bytes);
        Ok(())
    }

    /// Pays for `more` items in a buffer, and says what to pass to its `reserve_exact`.
    pub fn grow<T>(&mut self, length: usize, capacity: usize, more: usize) -> Outcome<usize> {
        let needed = length.saturating_add(more);
        if needed <= capacity {
            return Ok(0);
        }
        let grown = needed.max(capacity + capacity / 2).max(8);
        self.add((grown - capacity).saturating_mul(size_of::<T>())).map(|()| grown - length)
    }

    /// Adds an item to a buffer that this reservation pays for.
    pub fn push<T>(&mut self, items: &mut Vec<T>, item: T) -> Outcome<()> {
        items.reserve_exact(self.grow::<T>(items.len(), items.capacity(), 1)?);
        items.push(item);
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.bytes_held.update(|held| held - self.bytes);
    }
}

pub fn deeper(depth: u8) -> Outcome<u8> {
    if depth < DEPTH { Ok(depth + 1) } else { fail(format!("lists or objects nest more than {DEPTH} deep")) }
}
