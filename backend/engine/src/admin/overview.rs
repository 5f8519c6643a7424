//! The overview, and what changed since a poll. Neither reads rows in proportion to a table.

use std::{collections::BTreeSet, time::Duration};

use switchboard_shared::{
    Name, Timestamp,
    archive::Kept,
    config::{DestinationConfig, SourceConfig},
    model::{
        Changes, DeliveryStatus, DestinationStatus, Overview, Pause, ServerStatus, SourceStatus, Target,
    },
};

use crate::{
    Hub, address,
    error::Result,
    hub::{Change, FAILURE_THRESHOLD},
    setup::Fingerprint,
};

/// Past this many changed rows, loading a list again is cheaper for both sides.
const MOST_CHANGED_ROWS: usize = 300;
/// How far into a queue its oldest delivery is looked for, and how long the finding is trusted.
const OLDEST_AMONG: usize = 200;
const OLDEST_TRUSTED_FOR: Duration = Duration::from_secs(30);

impl Hub {
    pub(super) fn overview(&mut self) -> Result<Overview> {
        self.activity.recall(&self.store)?;
        let rules = self.rules.clone();
        let config = &rules.settings.config;
        let built_in = Name::built_in_source();
        let sources =
            config.sources.iter().map(|(name, source)| (name, Some(source))).chain([(&built_in, None)]);
        Ok(Overview {
            now: self.now,
            server: ServerStatus {
                version: env!("CARGO_PKG_VERSION").to_owned(),
                host: self.host.kind,
                hubs: self.host.hubs,
                unreachable_hubs: Vec::new(),
                events_by_hub: vec![self.tally.stored_events(None)],
                allow_private: self.host.allow_private,
                config_version: rules.settings.config_version,
                retention: config.retention(),
                storage_bytes: self.store.size()?,
                storage_limit_bytes: self.storage_limit(),
                storage_nearly_full: self.tally.retention.is_nearly_full,
                usage: self.usage,
            },
            sources: sources.map(|(name, source)| self.source_status(name, source)).collect(),
            destinations: config
                .destinations
                .iter()
                .map(|(name, it)| self.destination_status(name, it))
                .collect::<Result<_>>()?,
            routes: config.routes.clone(),
            deliveries: self.tally.deliveries(None),
            jobs: self.jobs.iter().map(|running| running.row.job.clone()).collect(),
        })
    }

    fn source_status(&mut self, name: &Name, config: Option<&SourceConfig>) -> SourceStatus {
        let silent = self.is_silent(name);
        let previous = config.and_then(|config| config.previous_secret.as_ref()).map(Fingerprint::of);
        let tally = self.tally.source(name);
        let previous_match =
            tally.previous_matched.as_ref().filter(|(secret, _)| Some(secret) == previous.as_ref());
        SourceStatus {
            name: name.clone(),
            scheme: config.map(|config| config.scheme),
            key: config.and_then(|config| config.key.clone()),
            received: tally.received,
            stored: tally.stored,
            repeats: tally.repeats,
            refused: tally.refused.total,
            recheckable: tally.refused.kept,
            last_event_at: tally.last_event_at,
            last_refused_at: tally.refused.last_at,
            secret_matched_at: config.and(tally.matched_at),
            has_previous_secret: previous.is_some(),
            previous_secret_matched_at: previous_match.map(|(_, at)| *at),
            expect_every: config.and_then(|config| config.expect_every),
            silent,
            activity: self.activity.sources.get(name).cloned().unwrap_or_default(),
        }
    }

    fn destination_status(&mut self, name: &Name, config: &DestinationConfig) -> Result<DestinationStatus> {
        let oldest_waiting_at = self.oldest_waiting(name)?;
        let breaker_probe_at = self.rules.destinations.get(name).and_then(|it| self.probe_at(name, it));
        let previous_secret_until = self.overlap(name).map(|overlap| overlap.until);
        let settings = &self.rules.settings;
        let tally = self.tally.destination(name);
        let activity = self.activity.destinations.entry(name.clone()).or_default();
        let target = match address::masked(config) {
            Some(url) => Target::Address { url, headers: config.headers.keys().cloned().collect() },
            None if config.simulated => {
                let mode = settings.modes.get(name).copied().unwrap_or_default();
                Target::Simulated { mode, applied: tally.applied, repeats: tally.repeats }
            }
            None => Target::Unset,
        };
        Ok(DestinationStatus {
            name: name.clone(),
            target,
            policy: config.policy(),
            paused: settings.pauses.get(name).copied().or(tally.health.is_gone.then_some(Pause::Gone)),
            failures_in_a_row: tally.health.failures_in_a_row,
            failure_threshold: FAILURE_THRESHOLD,
            down_since: tally.health.down_since,
            breaker_probe_at,
            deliveries: tally.deliveries,
            in_flight: self.flights.load(name).tries,
            tries: tally.tries,
            failed_tries: tally.failed_tries,
            oldest_waiting_at,
            answer_p50_ms: activity.answer_time(50),
            answer_p99_ms: activity.answer_time(99),
            previous_secret_until,
            activity: activity.delivered.clone(),
        })
    }

    /// The queue is sorted by next try and not by age. In a long one this is the oldest that has been seen.
    fn oldest_waiting(&mut self, name: &Name) -> Result<Option<Timestamp>> {
        if self.tally.deliveries(Some(name)).waiting == 0 {
            return Ok(None);
        }
        let known = &mut self.activity.destinations.entry(name.clone()).or_default().oldest_waiting;
        if let Some((id, _)) = *known
            && self.store.delivery(id)?.is_none_or(|delivery| delivery.status != DeliveryStatus::Waiting)
        {
            *known = None;
        }
        if known.is_none_or(|(_, found_at)| found_at + OLDEST_TRUSTED_FOR < self.now) {
            let candidates =
                self.store.oldest_waiting(name, OLDEST_AMONG)?.into_iter().chain(known.map(|(id, _)| id));
            *known = candidates.min().map(|id| (id, self.now));
        }
        known.map(|(id, _)| Ok(self.store.event_of(id.event)?.received_at)).transpose()
    }

    pub(super) fn changes_since(&mut self, cursor: Option<&str>) -> Result<Changes> {
        let (mut events, mut deliveries, mut sent_again) =
            (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let (known, is_complete) = self.changes.since(cursor);
        let mut gap = !is_complete;
        for change in known {
            match change {
                Change::Event(id) => events.insert(id),
                Change::Delivery(id) => deliveries.insert(id) | events.insert(id.event),
                Change::SentAgain(id) => sent_again.insert(id),
            };
        }
        if events.len().max(deliveries.len()) > MOST_CHANGED_ROWS {
            gap = true;
            events.clear();
        }
        let mut changes = Changes {
            cursor: self.changes.cursor(),
            gap,
            overview: self.overview()?,
            events: Vec::new(),
            deliveries: Vec::new(),
            sent_again: sent_again.into_iter().collect(),
        };
        for id in events {
            let Some(event) = self.store.event(id)?.filter(|event| event.kept != Kept::IdOnly) else {
                continue;
            };
            for delivery in self.store.deliveries_of(id)?.into_iter().filter(|it| deliveries.contains(&it.id))
            {
                changes.deliveries.push(self.show_delivery(delivery, &event)?);
            }
            changes.events.push(self.show_event(event)?);
        }
        Ok(changes)
    }
}
