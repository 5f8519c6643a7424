//! What a hub believes about the time, given that its host's clock can jump.
//!
//! A hub cannot tell a jump ahead from a long sleep. So every long gap between two readings is a leap on
//! probation: nothing expires by it until the clock has run on from there for a while. If the clock comes
//! back first, the leap never happened.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use switchboard_shared::{Serial, Timestamp};

/// A longer gap between two readings is a leap.
const LONGEST_TICK: Duration = Duration::from_secs(60);
/// A leap's probation is this part of its length, so that a short retention time is still nearly kept.
const PROBATION_DIVISOR: u32 = 24;
const LONGEST_PROBATION: Duration = Duration::from_secs(6 * 3600);
/// One gap serves at most this much of a probation, so that a second jump does not confirm the first.
const MOST_SERVED_AT_ONCE: Duration = Duration::from_secs(2 * 3600);
/// A smaller step back is skew between machines, and is waited out.
const SMALLEST_SET_BACK: Duration = Duration::from_secs(2);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Clock {
    /// The latest reading.
    seen: Option<Timestamp>,
    /// Those on probation, oldest first.
    leaps: Vec<Leap>,
    early_ids: Option<EarlyIds>,
    /// Whether a restart would lose so much of a probation that it might never end.
    #[serde(skip)]
    is_worth_saving: bool,
    /// What the stored schedule has yet to follow.
    #[serde(skip)]
    set_back: Option<SetBack>,
}

#[derive(Serialize, Deserialize)]
struct Leap {
    length: Duration,
    probation: Duration,
}

/// Ids never go back, so one that was given out during a false leap puts all later ones ahead of their time.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct EarlyIds {
    /// The time that the clock came back to.
    since: Timestamp,
    /// The last id from before it came back.
    through: Serial,
}

/// A step back of the clock.
#[derive(Debug, Clone, Copy)]
pub struct SetBack {
    pub to: Timestamp,
    pub by: Duration,
    /// The part of it that only takes back leaps.
    undone: Duration,
}

impl SetBack {
    /// Turns a time of the old clock into one of the new. One from before an undone leap was right already.
    pub fn correct(self, time: &mut Timestamp) {
        *time = *time - if *time > self.to { self.by } else { self.by.saturating_sub(self.undone) };
    }
}

impl Clock {
    /// Takes a reading. Gives the step back, if the clock has made one.
    pub fn read(&mut self, now: Timestamp, last_serial: Serial) -> Option<SetBack> {
        let by = self.seen.unwrap_or(now).since(now);
        if by < SMALLEST_SET_BACK {
            self.advance_to(now);
            return None;
        }
        let undone = self.undo_leaps(by);
        let since = now + by.saturating_sub(undone);
        if last_serial.time() > since {
            self.early_ids.get_or_insert(EarlyIds { since, through: last_serial });
        }
        self.seen = Some(now);
        let step = SetBack { to: now, by, undone };
        let add =
            |earlier: SetBack| SetBack { to: now, by: earlier.by + by, undone: earlier.undone + undone };
        self.set_back = Some(self.set_back.map_or(step, add));
        Some(step)
    }

    /// For a time that the clock is known to have shown. An earlier one than the latest changes nothing.
    pub fn advance_to(&mut self, time: Timestamp) {
        let seen = self.seen.unwrap_or(time);
        let gap = time.since(seen);
        self.seen = Some(seen.max(time));
        self.leaps.retain_mut(|leap| {
            leap.probation = leap.probation.saturating_sub(gap.min(MOST_SERVED_AT_ONCE));
            !leap.probation.is_zero()
        });
        if gap > LONGEST_TICK {
            self.is_worth_saving |= self.leaps.is_empty() || gap >= MOST_SERVED_AT_ONCE;
            // In whole seconds, so that it ends at a time that a host can wake at.
            let probation = Duration::from_secs((gap / PROBATION_DIVISOR).as_secs()).min(LONGEST_PROBATION);
            self.leaps.push(Leap { length: gap, probation });
        }
        self.early_ids.take_if(|ids| ids.through.time() <= time);
    }

    /// Takes up to `most` off the latest leaps, and says how much that was.
    fn undo_leaps(&mut self, most: Duration) -> Duration {
        let mut undone = Duration::ZERO;
        for leap in self.leaps.iter_mut().rev() {
            let part = leap.length.min(most.saturating_sub(undone));
            (leap.length, undone) = (leap.length.saturating_sub(part), undone + part);
            leap.probation =
                leap.probation.min(Duration::from_secs((leap.length / PROBATION_DIVISOR).as_secs()));
        }
        self.leaps.retain(|leap| !leap.probation.is_zero());
        undone
    }

    /// The time without the leaps on probation. Whatever is erased for its age goes by this.
    pub fn trusted(&self) -> Timestamp {
        self.seen.unwrap_or_default() - self.leaps.iter().map(|leap| leap.length).sum::<Duration>()
    }

    /// When to check something that expires at `expiry`. That check has to save the clock, even if it erases nothing.
    pub fn time_to_check(&self, expiry: Timestamp) -> Timestamp {
        match self.seen.zip(self.leaps.first()) {
            Some((now, oldest)) if self.trusted() < expiry && expiry <= now && !self.is_worth_saving => {
                now + oldest.probation.min(MOST_SERVED_AT_ONCE)
            }
            _ => expiry,
        }
    }

    /// The time that the age of a stored row counts from: that of its id, unless the id is ahead of its time.
    pub fn stored_at(&self, id: Serial, received_at: Timestamp) -> Timestamp {
        match self.early_ids {
            Some(EarlyIds { since, through }) if id <= through => id.time().min(since),
            Some(EarlyIds { since, .. }) => id.time().min(received_at.max(since)),
            None => id.time(),
        }
    }

    pub fn mark_saved(&mut self) {
        self.is_worth_saving = false;
    }

    /// The step back that the stored schedule has yet to follow.
    pub fn set_back(&self) -> Option<SetBack> {
        self.set_back
    }

    pub fn mark_followed(&mut self) {
        self.set_back = None;
    }
}
