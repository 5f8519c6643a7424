//! Keeps a job from crashing the server at every start.
//!
//! Before a process takes a job's first step, it commits a raised count of attempts, and a step that commits resets
//! that count. So a count that is still raised at a start means that a step crashed. The job then takes its next items
//! one at a time, each with its own count, and skips the one that keeps crashing.

use std::time::Duration;

use crate::store::JobRow;

/// A Durable Object's commit becomes durable a moment later, and a crash before that would undo the count.
pub const PAUSE_AFTER_COUNTING: Duration = Duration::from_millis(50);
/// As many as the largest step has.
const SINGLE_STEPS: u32 = super::ITEMS_PER_STEP as u32;
/// How often one item may crash the server.
pub const CRASHES_BEFORE_SKIPPING: u32 = 2;

#[derive(Debug, PartialEq)]
pub enum NextStep {
    Usual,
    Single,
    Skip,
}

/// For a transaction of its own, before a step.
pub fn count_attempt(row: &mut JobRow) {
    if row.attempts > 0 && row.single_steps == 0 {
        (row.attempts, row.single_steps) = (0, SINGLE_STEPS);
    }
    row.attempts = row.attempts.saturating_add(1);
}

/// For the step's own transaction.
pub fn begin_step(row: &mut JobRow) -> NextStep {
    let step = match (row.single_steps, std::mem::take(&mut row.attempts)) {
        (0, _) => NextStep::Usual,
        (_, attempts) if attempts > CRASHES_BEFORE_SKIPPING => NextStep::Skip,
        _ => NextStep::Single,
    };
    row.single_steps = if step == NextStep::Single { row.single_steps - 1 } else { 0 };
    step
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_step_that_keeps_crashing_is_narrowed_to_one_item_and_then_skipped() {
        let job = json!({
            "id": "job_1", "task": { "action": "replay" }, "state": "running",
            "started_at": "2027-01-01T00:00:00Z", "seen": 0, "changed": 0,
        });
        let mut stored: JobRow = serde_json::from_value(json!({ "job": job, "end": 1 })).unwrap();
        let mut crash = || {
            count_attempt(&mut stored);
            begin_step(&mut stored.clone())
        };
        assert_eq!(
            [(); 4].map(|()| crash()),
            [NextStep::Usual, NextStep::Single, NextStep::Single, NextStep::Skip]
        );

        begin_step(&mut stored);
        count_attempt(&mut stored);
        assert_eq!(begin_step(&mut stored), NextStep::Usual);
    }
}
