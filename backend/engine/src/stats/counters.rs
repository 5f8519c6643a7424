//! Counts for each source and destination, so that nothing has to count a large table.
//!
//! Saving them with every commit would add a third to Cloudflare's bill. So a change to an event past the journal's
//! checkpoint is saved later, and opening the hub counts those few events again from their own rows.

use serde::{Deserialize, Serialize};
use switchboard_shared::{
    Name, Timestamp,
    archive::Kept,
    config::Config,
    model::{Backlog, DeliveryCounts, Outcome},
};

use super::id_lead::IdLead;
use crate::{
    base::{Fingerprint, Result},
    store::{Save, Saved, SavedMap, SavedState, Span},
    tx::{Context, Fact, Origin},
};

pub struct Counters {
    sources: SavedMap<SourceCounters>,
    destinations: SavedMap<DestinationCounters>,
    id_lead: Saved<IdLead>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceCounters {
    pub received: u64,
    pub stored: u64,
    pub repeats: u64,
    pub reused_ids: u64,
    pub last_event_at: Option<Timestamp>,
    /// When the present secret last matched.
    pub matched_at: Option<Timestamp>,
    /// The previous secret that last matched, and when.
    pub previous_matched: Option<(Fingerprint, Timestamp)>,
    /// The `key` expression that its events were spread over the hubs by. It outlives the source's removal.
    pub placed_by: Option<String>,
}

#[derive(Default, Clone, Copy, Serialize, Deserialize)]
#[serde(default)]
pub struct DestinationCounters {
    pub deliveries: DeliveryCounts,
    pub tries: u64,
    pub failed_tries: u64,
    /// The totals of a simulated destination's ledger.
    pub applied: u64,
    pub repeats: u64,
}

impl Counters {
    pub fn new() -> Self {
        Self {
            sources: SavedMap::new("source/"),
            destinations: SavedMap::new("destination/"),
            id_lead: Saved::new("id_lead"),
        }
    }

    pub fn saved_state(&mut self) -> [&mut dyn SavedState; 3] {
        [&mut self.sources, &mut self.destinations, &mut self.id_lead]
    }

    pub fn observe(&mut self, context: &Context, fact: &Fact) {
        match fact {
            Fact::EventStored { id, source, received_at, kept, origin, .. } => {
                self.id_lead.edit_to_save(context.save_urgency(*id)).note(id.0, *received_at);
                let when =
                    if matches!(origin, Origin::Sender) { context.save_urgency(*id) } else { Save::Now };
                let source = self.sources.edit_to_save(source, when);
                source.received += 1;
                source.stored += u64::from(*kept != Kept::IdOnly);
                source.last_event_at = source.last_event_at.max(Some(*received_at));
                match origin {
                    Origin::Sender => source.matched_at = Some(*received_at),
                    Origin::SenderWithPreviousSecret(secret) => {
                        source.previous_matched = Some((secret.clone(), *received_at))
                    }
                    Origin::Import => {}
                }
            }
            Fact::EventRepeated { source } => self.sources.edit(source).repeats += 1,
            Fact::IdReused { source, .. } => self.sources.edit(source).reused_ids += 1,
            Fact::EventExpired { source } => {
                let stored = &mut self.sources.edit(source).stored;
                *stored = stored.saturating_sub(1);
            }
            Fact::DeliveryChanged { id, destination, before, after } if before != after => {
                let when = if after.is_some() { context.save_urgency(id.event) } else { Save::Now };
                let counts = &mut self.destinations.edit_to_save(destination, when).deliveries;
                before.inspect(|status| *counts.of_mut(*status) = counts.of(*status).saturating_sub(1));
                after.inspect(|status| *counts.of_mut(*status) += 1);
            }
            Fact::TryEnded { event, destination, outcome, .. } => {
                self.add_tries(
                    context.save_urgency(*event),
                    destination,
                    1,
                    (*outcome != Outcome::Delivered).into(),
                );
            }
            Fact::TriesFound { event, destination, tries, failed } => {
                self.add_tries(context.save_urgency(*event), destination, *tries, *failed);
            }
            Fact::LedgerChanged { event, destination, applied, repeats } => {
                let totals = self.destinations.edit_to_save(destination, context.save_urgency(*event));
                totals.applied = totals.applied.saturating_add_signed(*applied);
                totals.repeats = totals.repeats.saturating_add_signed(*repeats);
            }
            Fact::ConfigChanged(old) => self.follow_config(&old.0.config, context.config()),
            Fact::ClockSetBack(step) => {
                self.sources
                    .edit_all()
                    .filter_map(|source| source.last_event_at.as_mut())
                    .for_each(|at| step.correct(at));
            }
            _ => {}
        }
    }

    /// A delivery's row says how many of its tries ended, but not how many of them failed. So a failure is saved now.
    fn add_tries(&mut self, when: Save, destination: &Name, tries: u64, failed: u64) {
        let counters = self.destinations.edit_to_save(destination, if failed > 0 { Save::Now } else { when });
        counters.tries += tries;
        counters.failed_tries += failed;
    }

    fn follow_config(&mut self, old: &Config, new: &Config) {
        for (name, source) in &new.sources {
            if self.source(name).and_then(|counters| counters.placed_by.as_ref()) != source.key.as_ref() {
                self.sources.edit(name).placed_by.clone_from(&source.key);
            }
            let before = old.sources.get(name).and_then(|before| before.secret.as_ref());
            if let Some(replaced) = before.filter(|before| Some(*before) != source.secret.as_ref())
                && let Some(counters) = self.sources.edit_existing(name)
                && let Some(at) = counters.matched_at.take()
                && source.previous_secret.as_ref() == Some(replaced)
            {
                counters.previous_matched = Some((Fingerprint::of(replaced), at));
            }
        }
        self.sources.retain(|name, source| new.sources.contains_key(name) || source.received > 0);
        self.destinations.retain(|name, it| new.destinations.contains_key(name) || it.deliveries.total() > 0);
    }

    /// For a damaged journal. Reads both large tables from end to end.
    pub fn recount(&mut self, context: &Context) -> Result<()> {
        self.sources.edit_all().for_each(|source| source.stored = 0);
        for (name, stored) in context.store.recount_events()? {
            let source = self.sources.edit(&name);
            (source.stored, source.received) = (stored, source.received.max(stored));
            source.placed_by = context.config().sources.get(&name).and_then(|source| source.key.clone());
        }
        self.destinations
            .edit_all()
            .for_each(|destination| destination.deliveries = DeliveryCounts::default());
        for (name, status, count) in context.store.recount_deliveries()? {
            *self.destinations.edit(&name).deliveries.of_mut(status) += count;
        }
        Ok(())
    }

    pub fn source(&self, name: &Name) -> Option<&SourceCounters> {
        self.sources.get(name)
    }

    pub fn destination(&self, name: &Name) -> DestinationCounters {
        self.destinations.get(name).copied().unwrap_or_default()
    }

    pub fn destinations(&self) -> impl Iterator<Item = (&Name, &DestinationCounters)> {
        self.destinations.iter()
    }

    /// Of one destination, or of all.
    pub fn deliveries(&self, destination: Option<&Name>) -> DeliveryCounts {
        let mut all = DeliveryCounts::default();
        match destination {
            Some(name) => all = self.destination(name).deliveries,
            None => self.destinations.values().for_each(|counters| all += counters.deliveries),
        }
        all
    }

    /// Of one source, or of all.
    pub fn stored_events(&self, source: Option<&Name>) -> u64 {
        match source {
            Some(name) => self.source(name).map_or(0, |source| source.stored),
            None => self.sources.values().map(|source| source.stored).sum(),
        }
    }

    pub fn has_received_events(&self) -> bool {
        self.sources.values().any(|source| source.received > 0)
    }

    /// The destination with the most deliveries that retention may not remove.
    pub fn largest_backlog(&self) -> Option<Backlog> {
        let unfinished =
            self.destinations.iter().map(|(name, it)| (it.deliveries.waiting + it.deliveries.failed, name));
        let (deliveries, name) = unfinished.max().filter(|(deliveries, _)| *deliveries > 0)?;
        Some(Backlog { destination: name.clone(), deliveries })
    }

    /// The parts of `span` that can hold an event received before `until`, in the span's order.
    pub fn spans_received_before(&self, span: Span, until: Timestamp) -> Vec<Span> {
        self.id_lead.spans_received_before(span, until)
    }
}
