//! Turns facts into alerts, summarised so that an outage makes a few and not thousands. It changes nothing else.
//!
//! Every hub raises alerts about what it sees. The other hubs pass theirs to hub 0, which alone announces them.

mod silence;
mod throttle;
mod wording;

use serde::{Deserialize, Serialize};
use switchboard_shared::{Name, Period, Timestamp, model::Outcome};
pub use wording::{Announcement, announcement};

use self::{silence::Silence, throttle::Throttles};
use crate::{
    store::{SavedMap, SavedState},
    tx::{Alert, Context, Fact, Topic},
};

pub struct Alerts {
    throttles: Throttles,
    outages: SavedMap<Outage>,
    silence: Silence,
}

/// What has been said about a destination that is down or gone: [`Topic::Down`], [`Topic::Gone`] or nothing.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Outage {
    /// What this hub last raised.
    raised: Option<Topic>,
    /// On hub 0: what people were last told.
    announced: Option<Topic>,
}

impl Alerts {
    pub fn new() -> Self {
        Self { throttles: Throttles::new(), outages: SavedMap::new("outage/"), silence: Silence::new() }
    }

    pub fn saved_state(&mut self) -> [&mut dyn SavedState; 3] {
        [self.throttles.saved_state(), &mut self.outages, self.silence.saved_state()]
    }

    pub fn observe(&mut self, context: &Context, fact: &Fact) {
        self.silence.observe(context, fact);
        let raised = |destination| self.outages.get(destination).and_then(|outage: &Outage| outage.raised);
        let (topic, subject, detail) = match fact {
            Fact::DeliveryFailed { destination, cause } => (Topic::Failed, destination, cause.clone()),
            Fact::DestinationDown { destination, cause } if raised(destination) != Some(Topic::Down) => {
                (Topic::Down, destination, cause.clone())
            }
            Fact::DestinationGone(destination) => (Topic::Gone, destination, String::new()),
            Fact::TryEnded { destination, outcome: Outcome::Delivered, .. }
                if raised(destination).is_some() =>
            {
                (Topic::Recovered, destination, String::new())
            }
            Fact::RequestRefused { source, reason: Some(reason) } => {
                (Topic::Refused, source, reason.to_string())
            }
            Fact::IdReused { source, event } => (Topic::ReusedId, source, event.to_string()),
            Fact::SourceFellSilent { source, expected_every } => {
                (Topic::Silent, source, expected_every.to_string())
            }
            Fact::StorageNearlyFull { size, limit, backlog } => (
                Topic::Storage,
                &Name::built_in_source(),
                wording::storage_detail(*size, *limit, backlog.as_ref()),
            ),
            Fact::AlertForwarded(alert) => return self.throttles.raise(alert.clone(), context.now),
            Fact::DestinationRemoved { destination, .. } => {
                self.outages.remove(destination);
                return self.throttles.forget_outage(destination);
            }
            Fact::ClockSetBack(step) => return self.throttles.follow(*step),
            _ => return,
        };
        if topic.is_about_outage() {
            self.outages.edit(subject).raised = Some(topic).filter(|topic| *topic != Topic::Recovered);
        }
        self.throttles.raise(Alert { topic, subject: subject.clone(), count: 1, detail }, context.now);
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.throttles.next_due()
    }

    /// The alerts to send now: on hub 0 to people, and on the others to hub 0.
    pub fn take_due(&mut self, context: &Context) -> Vec<Alert> {
        let mut due = self.throttles.take_due(context.now, context.host.is_leader());
        due.retain(|alert| !context.host.is_leader() || self.is_news(context, alert));
        due
    }

    /// Several hubs may each notice the same outage, but people are told once.
    fn is_news(&mut self, context: &Context, Alert { topic, subject, .. }: &Alert) -> bool {
        if !topic.is_about_outage() {
            return true;
        }
        let announced = self.outages.get(subject).and_then(|outage| outage.announced);
        let is_paused_as_gone =
            announced == Some(Topic::Gone) && context.settings.switches.pauses.contains_key(subject);
        let is_news = match topic {
            _ if context.settings.destination(subject).is_none() => false,
            Topic::Recovered => announced.is_some(),
            Topic::Down => announced != Some(Topic::Down) && !is_paused_as_gone,
            _ => !is_paused_as_gone,
        };
        if is_news {
            self.outages.edit(subject).announced = Some(*topic).filter(|topic| *topic != Topic::Recovered);
        }
        is_news
    }

    pub fn is_silent(&self, context: &Context, source: &Name) -> bool {
        self.silence.is_silent(context, source)
    }

    /// The watched sources whose present silence has raised no alert, each with when it will be too long.
    pub fn unannounced_silences<'a>(
        &'a self,
        context: &'a Context,
    ) -> impl Iterator<Item = (&'a Name, Period, Timestamp)> {
        self.silence.unannounced(context)
    }
}

impl Topic {
    fn is_about_outage(self) -> bool {
        matches!(self, Self::Down | Self::Gone | Self::Recovered)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;
    use switchboard_shared::{EventId, Serial};

    use super::*;

    fn erp() -> Name {
        "erp".parse().unwrap()
    }

    fn down() -> Fact {
        Fact::DestinationDown { destination: erp(), cause: "503".into() }
    }

    /// The topics that hub 0 announces, with an hour between the facts.
    fn announced(facts: impl IntoIterator<Item = Fact>) -> Vec<Topic> {
        let mut context =
            Context::for_test(0, 1, json!({ "destinations": { "erp": { "simulated": true } } }));
        let (mut alerts, mut topics) = (Alerts::new(), Vec::new());
        for fact in facts {
            alerts.observe(&context, &fact);
            context.set_now(context.now + Duration::from_secs(3600));
            topics.extend(alerts.take_due(&context).iter().map(|alert| alert.topic));
            assert_eq!(alerts.next_due(), None);
        }
        topics
    }

    #[test]
    fn an_outage_is_announced_once_whoever_notices_it() {
        let forwarded = Alert { topic: Topic::Down, subject: erp(), count: 1, detail: String::new() };
        let delivered = || Fact::TryEnded {
            event: EventId(Serial::MIN),
            destination: erp(),
            outcome: Outcome::Delivered,
            started_at: Timestamp::EPOCH,
            took_ms: 1,
        };
        let facts =
            [delivered(), down(), down(), Fact::AlertForwarded(forwarded), delivered(), delivered(), down()];
        assert_eq!(announced(facts), [Topic::Down, Topic::Recovered, Topic::Down]);
    }

    #[test]
    fn a_destination_that_comes_back_starts_afresh() {
        let removed = Fact::DestinationRemoved { destination: erp(), discard_job: None };
        assert_eq!(announced([down(), removed, down()]), [Topic::Down, Topic::Down]);
    }

    #[test]
    fn a_410_is_news_even_in_an_outage() {
        assert_eq!(announced([down(), Fact::DestinationGone(erp())]), [Topic::Down, Topic::Gone]);
    }
}
