//! How many refusals one source has had and lists, and how fast it may list more.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use switchboard_shared::{Timestamp, model::Refusal};

use crate::base::SetBack;

const BURST_ROWS: u32 = 300;
/// After the burst. Forging at every source of a new server then takes a seventh of the free plan's rows.
const TIME_PER_KEPT_ROW: Duration = Duration::from_secs(120);
const TIME_PER_NOISE_ROW: Duration = Duration::from_secs(600);

#[derive(Default, Clone, Copy, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceRefusals {
    /// All that it has ever had, listed or not.
    pub total: u64,
    pub last_at: Option<Timestamp>,
    pub listed: u64,
    /// Those of the listed that a re-check could admit.
    pub kept: u64,
    pub bytes: u64,
    /// Two leaky buckets, each as the time at which it will be empty. Requests that are worth keeping have their own,
    /// so that unsigned noise cannot fill it.
    kept_paid_at: Timestamp,
    noise_paid_at: Timestamp,
}

impl SourceRefusals {
    /// Whether this many more rows may be written now.
    pub(super) fn try_spend(&mut self, rows: usize, kept: bool, now: Timestamp) -> bool {
        let (paid_at, time_per_row) = if kept {
            (&mut self.kept_paid_at, TIME_PER_KEPT_ROW)
        } else {
            (&mut self.noise_paid_at, TIME_PER_NOISE_ROW)
        };
        let ceiling = now + time_per_row * BURST_ROWS;
        let after = (*paid_at).clamp(now, ceiling) + time_per_row * rows as u32;
        *paid_at = if after <= ceiling { after } else { (*paid_at).min(ceiling) };
        after <= ceiling
    }

    /// `change` adds or subtracts.
    pub(super) fn count(&mut self, refusal: &Refusal, bytes: u64, change: fn(u64, u64) -> u64) {
        self.listed = change(self.listed, 1);
        self.kept = change(self.kept, refusal.kept.into());
        self.bytes = change(self.bytes, bytes);
    }

    pub(super) fn follow(&mut self, step: SetBack) {
        let times = self.last_at.iter_mut().chain([&mut self.kept_paid_at, &mut self.noise_paid_at]);
        times.for_each(|time| step.correct(time));
    }
}
