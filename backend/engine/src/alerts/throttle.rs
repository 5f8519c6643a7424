//! Spaces the alerts on each topic and subject, and adds up what happens in between.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use switchboard_shared::{Name, Timestamp};

use crate::{
    base::SetBack,
    store::{SavedMap, SavedState},
    tx::{Alert, Topic},
};

/// How long a counted alert waits, so that what happens together is told together.
const GATHER: Duration = Duration::from_secs(1);
/// The least time between two alerts on one topic and subject. It doubles for as long as the trouble goes on.
const FIRST_QUIET: Duration = Duration::from_secs(60);
const LONGEST_QUIET: Duration = Duration::from_secs(6 * 3600);
const DETAIL_BYTES: usize = 400;

/// By subject, with at most one for each topic.
pub struct Throttles(SavedMap<Vec<Throttle>>);

#[derive(Serialize, Deserialize)]
struct Throttle {
    /// What has added up since the last one was sent.
    alert: Alert,
    /// `None` if nothing has.
    due: Option<Timestamp>,
    last_sent: Timestamp,
    quiet: Duration,
}

impl Throttles {
    pub fn new() -> Self {
        Self(SavedMap::new("alerts/"))
    }

    pub fn saved_state(&mut self) -> &mut dyn SavedState {
        &mut self.0
    }

    pub fn raise(&mut self, mut alert: Alert, now: Timestamp) {
        alert.detail.truncate(alert.detail.floor_char_boundary(DETAIL_BYTES));
        let (topic, throttles) = (alert.topic, self.0.edit(&alert.subject));
        // After twice its quiet time without trouble, a topic starts afresh.
        throttles.retain(|throttle| throttle.due.is_some() || now < throttle.last_sent + throttle.quiet * 2);
        // Newer news of an outage replaces what has not gone out yet. A 410 always goes out, because it also pauses.
        let is_outdated = |other: Topic| {
            topic.is_about_outage() && other != topic && matches!(other, Topic::Down | Topic::Recovered)
        };
        for outdated in throttles.iter_mut().filter(|throttle| is_outdated(throttle.alert.topic)) {
            (outdated.due, outdated.alert.count) = (None, 0);
        }
        let gather = if matches!(topic, Topic::Failed | Topic::Refused | Topic::ReusedId) {
            GATHER
        } else {
            Duration::ZERO
        };
        match throttles.iter_mut().find(|throttle| throttle.alert.topic == topic) {
            Some(throttle) => {
                throttle.alert = Alert { count: throttle.alert.count + alert.count, ..alert };
                throttle.due.get_or_insert((now + gather).max(throttle.last_sent.min(now) + throttle.quiet));
            }
            None => throttles.push(Throttle {
                alert,
                due: Some(now + gather),
                last_sent: now,
                quiet: Duration::ZERO,
            }),
        }
        debug_assert_eq!(throttles.iter().filter(|throttle| throttle.alert.topic == topic).count(), 1);
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.0.values().flatten().filter_map(|throttle| throttle.due).min()
    }

    /// Only the hub that announces them `backs_off`. The others pass everything on at once.
    pub fn take_due(&mut self, now: Timestamp, backs_off: bool) -> Vec<Alert> {
        let is_due = |throttle: &Throttle| throttle.due.is_some_and(|due| due <= now);
        let subjects = self.0.iter().filter(|(_, throttles)| throttles.iter().any(is_due));
        let mut due = Vec::new();
        for subject in subjects.map(|(subject, _)| subject.clone()).collect::<Vec<_>>() {
            for throttle in self.0.edit(&subject).iter_mut().filter(|throttle| is_due(throttle)) {
                let alert = &mut throttle.alert;
                let (count, detail) = (std::mem::take(&mut alert.count), std::mem::take(&mut alert.detail));
                due.push(Alert { topic: alert.topic, subject: subject.clone(), count, detail });
                (throttle.due, throttle.last_sent) = (None, now);
                // A recovery follows only a "down", and a 410 pauses, so neither can repeat by itself.
                if backs_off && !matches!(alert.topic, Topic::Recovered | Topic::Gone) {
                    throttle.quiet = (throttle.quiet * 2).clamp(FIRST_QUIET, LONGEST_QUIET);
                }
            }
        }
        self.0.retain(|_, throttles| {
            throttles.iter().any(|it| it.due.is_some() || now < it.last_sent + it.quiet * 2)
        });
        due
    }

    pub fn forget_outage(&mut self, destination: &Name) {
        if let Some(throttles) = self.0.edit_existing(destination) {
            throttles.retain(|throttle| !throttle.alert.topic.is_about_outage());
        }
    }

    pub fn follow(&mut self, step: SetBack) {
        for Throttle { due, last_sent, .. } in self.0.edit_all().flatten() {
            due.iter_mut().chain([last_sent]).for_each(|time| step.correct(time));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lasting_trouble_is_told_ever_less_often_and_nothing_goes_uncounted() {
        let (mut throttles, mut sent) = (Throttles::new(), Vec::new());
        for second in 0..1000 {
            let now = Timestamp::from_seconds(second);
            let alert = Alert {
                topic: Topic::Failed,
                subject: "erp".parse().unwrap(),
                count: 1,
                detail: String::new(),
            };
            throttles.raise(alert, now);
            sent.extend(throttles.take_due(now, true).iter().map(|alert| (second, alert.count)));
        }
        assert_eq!(sent, [(1, 2), (61, 60), (181, 120), (421, 240), (901, 480)]);
    }
}
