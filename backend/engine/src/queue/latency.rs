//! Estimates how long a destination's next try will take, for a host that sends tries in batches.
//!
//! Measured times mislead, because a busy host makes every answer look slow. So one prompt answer is enough to class
//! a destination as quick, and it stays quick while it answers. Each time it then fails to, it has to wait twice as
//! long before it can be classed as quick again.

use std::time::Duration;

use switchboard_shared::{Timestamp, config::Policy, model::Outcome};

use crate::transport::{LatencyClass, TryResult};

const PROMPT: Duration = Duration::from_millis(100);
const SHORTEST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct LatencyEstimator {
    is_quick: bool,
    is_hanging: bool,
    backoff: Duration,
    not_quick_before: Timestamp,
}

impl LatencyEstimator {
    pub fn learn(&mut self, result: &TryResult, took: Duration, now: Timestamp) {
        let was_quick = self.is_quick;
        let may_become_quick = took <= PROMPT && self.not_quick_before <= now;
        self.is_quick = matches!(result, TryResult::Answered { .. }) && (was_quick || may_become_quick);
        self.is_hanging = matches!(result, TryResult::Failed { cause: Outcome::Timeout, .. });
        if was_quick && !self.is_quick {
            self.backoff = (self.backoff * 2).clamp(SHORTEST_BACKOFF, LONGEST_BACKOFF);
            self.not_quick_before = now + self.backoff;
        }
    }

    pub fn class(&self, concurrency: u32, has_rate: bool) -> LatencyClass {
        // Tries share connections only above the default concurrency, so that raising it never means fewer of them.
        let tries_per_connection = concurrency / Policy::DEFAULT_CONCURRENCY;
        match self {
            // A host may delay a quick or hanging try, which would bunch up the tries that a rate has spaced.
            _ if has_rate => LatencyClass::Usual,
            Self { is_hanging: true, .. } => LatencyClass::Hanging,
            Self { is_quick: true, .. } if tries_per_connection > 1 => {
                LatencyClass::Quick { tries_per_connection }
            }
            _ => LatencyClass::Usual,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANSWERED: TryResult = TryResult::Answered { status: 200, retry_after: None, body: Vec::new() };

    #[test]
    fn only_a_prompt_destination_with_concurrency_to_spare_is_quick() {
        let mut estimator = LatencyEstimator::default();
        estimator.learn(&ANSWERED, PROMPT * 2, Timestamp::EPOCH);
        assert_eq!(estimator.class(128, false), LatencyClass::Usual);
        estimator.learn(&ANSWERED, PROMPT, Timestamp::EPOCH);
        assert_eq!(estimator.class(128, false), LatencyClass::Quick { tries_per_connection: 4 });
        assert_eq!(estimator.class(63, false), LatencyClass::Usual);
        assert_eq!(estimator.class(128, true), LatencyClass::Usual);
        estimator.learn(&TryResult::timeout(), PROMPT, Timestamp::EPOCH);
        assert_eq!(estimator.class(128, false), LatencyClass::Hanging);
    }

    #[test]
    fn a_destination_that_keeps_disappointing_is_seldom_classed_as_quick() {
        let (mut estimator, mut times_quick) = (LatencyEstimator::default(), 0);
        for second in 0..3600 {
            let now = Timestamp::EPOCH + Duration::from_secs(second);
            estimator.learn(&ANSWERED, PROMPT, now);
            if estimator.class(128, false) != LatencyClass::Usual {
                times_quick += 1;
                (0..18).for_each(|_| estimator.learn(&TryResult::NotStarted, Duration::ZERO, now));
            }
        }
        assert_eq!(times_quick, 15);
    }
}
