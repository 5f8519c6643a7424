//! Alerts: events of the built-in source, summarised so that an outage makes a few and not thousands.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use switchboard_shared::{Name, Period, Timestamp, model::Pause};

use super::{Hub, clock::SetBack};
use crate::{error::Result, store::DeliveryRow};

/// Lets what happens together be told together.
const GATHER: Duration = Duration::from_secs(1);
/// Between two alerts on one subject. It doubles for as long as the trouble goes on.
const FIRST_QUIET: Duration = Duration::from_secs(60);
const LONGEST_QUIET: Duration = Duration::from_secs(6 * 3600);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Failed,
    Down,
    Gone,
    Recovered,
    Refused,
    ReusedId,
    Silent,
    Storage,
}

/// Something that happened `count` times.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Signal {
    pub topic: Topic,
    pub subject: Name,
    pub count: u64,
    /// About the latest time.
    pub detail: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Alerts {
    threads: Vec<Thread>,
    /// On hubs but 0: what is due, and has not reached hub 0 yet.
    pub outbox: Vec<Signal>,
    /// The destinations whose last alert said that they are down.
    announced_down: Vec<Name>,
}

/// One topic on one subject.
#[derive(Serialize, Deserialize)]
struct Thread {
    signal: Signal,
    due: Option<Timestamp>,
    last_sent: Timestamp,
    quiet: Duration,
}

impl Alerts {
    pub fn follow(&mut self, step: SetBack) {
        for Thread { due, last_sent, .. } in &mut self.threads {
            due.iter_mut().chain([last_sent]).for_each(|time| step.correct(time));
        }
    }
}

impl Hub {
    /// Failures of the server's own events raise no alerts, so that alerts cannot loop.
    pub(super) fn may_alert_about(&self, delivery: &DeliveryRow) -> bool {
        self.store.event_of(delivery.id.event).is_ok_and(|event| !event.source.is_built_in_source())
    }

    pub(super) fn alert_failure(&mut self, delivery: &DeliveryRow, detail: &str) {
        if self.may_alert_about(delivery) {
            self.raise(Topic::Failed, &delivery.destination, 1, detail);
        }
    }

    pub(super) fn raise(&mut self, topic: Topic, subject: &Name, count: u64, detail: &str) {
        let now = self.now;
        self.tally.must_save();
        let threads = &mut self.tally.alerts.threads;
        threads.retain(|thread| thread.due.is_some() || now < thread.last_sent + thread.quiet * 2);
        // News of a destination replaces the opposite news that has not gone out yet.
        let opposite = match topic {
            Topic::Down | Topic::Gone => Some(Topic::Recovered),
            Topic::Recovered => Some(Topic::Down),
            _ => None,
        };
        let is =
            |thread: &Thread, topic| Some(thread.signal.topic) == topic && thread.signal.subject == *subject;
        for thread in threads.iter_mut().filter(|thread| is(thread, opposite)) {
            (thread.due, thread.signal.count) = (None, 0);
        }
        if !threads.iter().any(|thread| is(thread, Some(topic))) {
            let signal = Signal { topic, subject: subject.clone(), count: 0, detail: String::new() };
            threads.push(Thread { signal, due: None, last_sent: now, quiet: Duration::ZERO });
        }
        for thread in threads.iter_mut().filter(|thread| is(thread, Some(topic))) {
            thread.signal.count += count;
            detail.clone_into(&mut thread.signal.detail);
            let gather = if matches!(topic, Topic::Failed | Topic::Refused | Topic::ReusedId) {
                GATHER
            } else {
                Duration::ZERO
            };
            thread.due.get_or_insert((now + gather).max(thread.last_sent.min(now) + thread.quiet));
        }
    }

    pub(super) fn next_alert(&self) -> Option<Timestamp> {
        let Alerts { threads, outbox, .. } = &self.tally.alerts;
        // While hub 0 cannot be reached, signals add up in their threads and the outbox stays small.
        threads.iter().filter(|_| outbox.is_empty()).filter_map(|thread| thread.due).min()
    }

    pub(super) fn send_alerts(&mut self) -> Result<()> {
        let mut due = Vec::new();
        for thread in &mut self.tally.alerts.threads {
            if thread.due.take_if(|due| *due <= self.now).is_some() {
                due.push(thread.signal.clone());
                (thread.signal.count, thread.last_sent) = (0, self.now);
                // Hub 0 does the summarising. A recovery is only ever told after a "down", and a 410 also pauses.
                if self.host.is_leader() && !matches!(thread.signal.topic, Topic::Recovered | Topic::Gone) {
                    thread.quiet = (thread.quiet * 2).clamp(FIRST_QUIET, LONGEST_QUIET);
                }
            }
        }
        for signal in due {
            self.tally.must_save();
            if self.host.is_leader() { self.announce(signal)? } else { self.tally.alerts.outbox.push(signal) }
        }
        Ok(())
    }

    fn announce(&mut self, Signal { topic, subject, count, detail }: Signal) -> Result<()> {
        if topic == Topic::Gone {
            self.change_settings(|settings| {
                settings.pauses.entry(subject.clone()).or_insert(Pause::Gone);
            })?;
        }
        if matches!(topic, Topic::Down | Topic::Gone | Topic::Recovered) {
            let announced = &mut self.tally.alerts.announced_down;
            if announced.contains(&subject) == (topic != Topic::Recovered) {
                return Ok(());
            }
            announced.retain(|name| *name != subject);
            announced.extend((topic != Topic::Recovered).then(|| subject.clone()));
        }
        let counted = |one, many| if count == 1 { format!("1 {one}") } else { format!("{count} {many}") };
        let (event_type, about, text) = match topic {
            Topic::Failed => {
                let text = format!(
                    "{} to {subject} failed for good. The latest: {detail}",
                    counted("delivery", "deliveries")
                );
                ("deliveries.failed", "destination", text)
            }
            Topic::Down => {
                ("destination.down", "destination", format!("{subject} is down. Its latest answer: {detail}"))
            }
            Topic::Gone => {
                ("destination.down", "destination", format!("{subject} answered 410 Gone, and is paused."))
            }
            Topic::Recovered => ("destination.recovered", "destination", format!("{subject} has recovered.")),
            Topic::Refused => {
                let text =
                    format!("{subject} refused {}. The latest: {detail}", counted("request", "requests"));
                ("source.refused", "source", text)
            }
            Topic::ReusedId => {
                let text = format!(
                    "{subject} sent {} with the id of an earlier one but other content. Their deliveries are held as \
                     failed: resend or cancel them. The latest: {detail}",
                    counted("event", "events")
                );
                ("source.reused_id", "source", text)
            }
            Topic::Silent => {
                ("source.silent", "source", format!("{subject} has sent nothing for more than {detail}."))
            }
            Topic::Storage => {
                let text = format!(
                    "Storage is nearly full: {detail}. The oldest finished events are losing their bodies, and then their history."
                );
                ("storage.nearly_full", "source", text)
            }
        };
        self.emit(event_type, &text, json!({ about: subject, "count": count }), None).map(drop)
    }

    /// Each watched source, with how long it may be quiet and since when it has been.
    fn watched(&self) -> impl Iterator<Item = (&Name, Period, Timestamp)> {
        let sources = self.rules.settings.config.sources.iter().filter(|_| self.host.is_leader());
        sources.filter_map(|(name, source)| {
            let (every, tally) = (source.expect_every?, self.tally.sources.get(name)?);
            Some((name, every, tally.last_event_at.max(tally.heard_at)?))
        })
    }

    pub(crate) fn is_silent(&self, source: &Name) -> bool {
        self.watched().any(|(name, every, since)| name == source && since + every.0 <= self.now)
    }

    fn unannounced_silences(&self) -> impl Iterator<Item = (&Name, Period, Timestamp)> {
        self.watched().filter(|(name, _, since)| {
            self.tally.sources.get(*name).is_some_and(|it| it.silent_since != Some(*since))
        })
    }

    pub(super) fn next_silence(&self) -> Option<Timestamp> {
        self.unannounced_silences().map(|(_, every, since)| since + every.0).min()
    }

    pub(super) fn notice_silence(&mut self) -> Result<()> {
        let overdue = self.unannounced_silences().filter(|(_, every, since)| *since + every.0 <= self.now);
        for (name, every, since) in
            overdue.map(|(name, every, since)| (name.clone(), every, since)).collect::<Vec<_>>()
        {
            self.tally.source(&name).silent_since = Some(since);
            self.raise(Topic::Silent, &name, 1, &every.to_string());
            self.changes.touch();
        }
        Ok(())
    }
}
