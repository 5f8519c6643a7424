//! What a destination's latest tries say about its next, for a host that sends tries in batches.
//!
//! Times mislead, because a busy host makes every answer look slow. So one prompt answer earns a
//! destination a trial as quick, and each trial that fails puts the next further off.

use std::time::Duration;

use switchboard_shared::{Timestamp, config::Policy, model::Outcome};

use crate::outbound::{Ending, Outlook};

const PROMPT: Duration = Duration::from_millis(100);
const SHORTEST_DOUBT: Duration = Duration::from_secs(1);
const LONGEST_DOUBT: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Experience {
    is_quick: bool,
    is_hanging: bool,
    doubt: Duration,
    doubted_until: Timestamp,
}

impl Experience {
    pub fn learn(&mut self, ending: &Ending, took: Duration, now: Timestamp) {
        let was_quick = self.is_quick;
        let earns_trial = took <= PROMPT && self.doubted_until <= now;
        self.is_quick = matches!(ending, Ending::Answered { .. }) && (was_quick || earns_trial);
        self.is_hanging = matches!(ending, Ending::Failed { cause: Outcome::Timeout, .. });
        if was_quick && !self.is_quick {
            self.doubt = (self.doubt * 2).clamp(SHORTEST_DOUBT, LONGEST_DOUBT);
            self.doubted_until = now + self.doubt;
        }
    }

    pub fn outlook(&self, policy: &Policy) -> Outlook {
        // So a higher concurrency never means fewer connections than the default has.
        let turns = policy.concurrency / Policy::DEFAULT_CONCURRENCY;
        match self {
            // A host may let either of the others wait, which would bunch the tries that a rate has spaced.
            _ if policy.rate.is_some() => Outlook::Usual,
            Self { is_hanging: true, .. } => Outlook::Hanging,
            Self { is_quick: true, .. } if turns > 1 => Outlook::Quick { turns },
            _ => Outlook::Usual,
        }
    }
}

#[cfg(test)]
mod tests {
    use switchboard_shared::{
        Period,
        config::{DestinationConfig, Rate},
    };

    use super::*;

    const ANSWERED: Ending = Ending::Answered { status: 200, retry_after: None, body: Vec::new() };

    fn allowing(concurrency: u32) -> Policy {
        Policy { concurrency, ..DestinationConfig::default().policy() }
    }

    #[test]
    fn only_tries_that_have_connections_to_spare_take_turns() {
        let mut experience = Experience::default();
        experience.learn(&ANSWERED, PROMPT * 2, Timestamp::EPOCH);
        assert_eq!(experience.outlook(&allowing(128)), Outlook::Usual);
        experience.learn(&ANSWERED, PROMPT, Timestamp::EPOCH);
        assert_eq!(experience.outlook(&allowing(128)), Outlook::Quick { turns: 4 });
        assert_eq!(experience.outlook(&allowing(63)), Outlook::Usual);
        let rate = Some(Rate { count: 1000, per: Period(Duration::from_secs(1)) });
        assert_eq!(experience.outlook(&Policy { rate, ..allowing(128) }), Outlook::Usual);
        experience.learn(&Ending::timeout(), PROMPT, Timestamp::EPOCH);
        assert_eq!(experience.outlook(&allowing(128)), Outlook::Hanging);
    }

    #[test]
    fn a_destination_that_keeps_disappointing_gets_few_trials() {
        let (mut experience, mut trials) = (Experience::default(), 0);
        for second in 0..3600 {
            let now = Timestamp::EPOCH + Duration::from_secs(second);
            experience.learn(&ANSWERED, PROMPT, now);
            if experience.outlook(&allowing(128)) != Outlook::Usual {
                trials += 1;
                (0..18).for_each(|_| experience.learn(&Ending::NotStarted, Duration::ZERO, now));
            }
        }
        assert_eq!(trials, 15);
    }
}
