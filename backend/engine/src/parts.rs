//! The parts of a hub, and the one place that shows every fact to each of them.

use switchboard_shared::{archive::Kept, model::Order};

use crate::{
    alerts::Alerts,
    base::{Result, SetBack},
    config::Target,
    intake::{Refusals, UnknownSourceLimiter},
    jobs::Jobs,
    queue::Queue,
    replication::Replication,
    retention::Retention,
    search::Search,
    simulated::{Simulator, ledger_change},
    stats::Counters,
    store::{SavedState, Span},
    tx::{Context, Fact, Origin, Tx},
};

/// Each keeps its own state private.
pub struct Parts {
    pub queue: Queue,
    pub counters: Counters,
    pub alerts: Alerts,
    pub refusals: Refusals,
    pub unknown_sources: UnknownSourceLimiter,
    pub simulator: Simulator,
    pub retention: Retention,
    pub jobs: Jobs,
    pub replication: Replication,
}

impl Parts {
    pub fn new() -> Self {
        Self {
            queue: Queue::new(),
            counters: Counters::new(),
            alerts: Alerts::new(),
            refusals: Refusals::new(),
            unknown_sources: UnknownSourceLimiter::default(),
            simulator: Simulator::default(),
            retention: Retention::new(),
            jobs: Jobs::default(),
            replication: Replication::new(),
        }
    }

    fn saved_state(&mut self) -> Vec<&mut dyn SavedState> {
        let Self { queue, counters, alerts, refusals, retention, replication, .. } = self;
        let mut all = Vec::with_capacity(16);
        all.extend(queue.saved_state());
        all.extend(counters.saved_state());
        all.extend(alerts.saved_state());
        all.extend(refusals.saved_state());
        all.extend(retention.saved_state());
        all.extend(replication.saved_state());
        all
    }

    /// Shows the transaction's new facts to every part.
    pub fn observe(&mut self, tx: &mut Tx) -> Result<()> {
        tx.publish(|tx, fact| {
            self.observe_in_memory(tx, fact);
            self.simulator.observe(tx, fact);
            self.queue.observe(tx, fact)?;
            self.refusals.observe(tx, fact)?;
            self.jobs.observe(tx, fact)
        })
    }

    /// For the parts that write no row of their own when they see a fact.
    fn observe_in_memory(&mut self, context: &Context, fact: &Fact) {
        self.counters.observe(context, fact);
        self.alerts.observe(context, fact);
        self.retention.observe(context, fact);
        self.replication.observe(context, fact);
    }

    /// The last thing in every transaction.
    pub fn prepare_commit(&mut self, tx: &mut Tx) -> Result<()> {
        self.observe(tx)?;
        self.retention.watch_storage(tx, &self.counters)?;
        self.observe(tx)?;
        tx.save(&mut self.saved_state())
    }

    /// Forgets the tries that a failed transaction may have started or answered. [`Parts::load`] has to follow.
    pub fn roll_back(&mut self, may_have_touched_tries: bool) {
        self.queue.roll_back(may_have_touched_tries);
        if may_have_touched_tries {
            self.simulator = Simulator::default();
        }
        self.jobs.roll_back();
        self.retention.measure_again();
    }

    /// Reads all state from the database, at the start or after a rollback.
    pub fn load(&mut self, context: &mut Context) -> Result<()> {
        context.load()?;
        let unreadable = self
            .saved_state()
            .into_iter()
            .filter_map(|state| (!state.load(context.journal())).then_some(()))
            .count();
        self.queue.load(context)?;
        self.jobs.load(context)?;
        self.recover_past_checkpoint(context)?;
        if unreadable > 0 || context.journal().is_damaged() {
            self.counters.recount(context)?;
            self.retention.start_over();
        }
        Ok(())
    }

    /// Works out from their rows what happened to the events that the journal does not cover.
    fn recover_past_checkpoint(&mut self, context: &mut Context) -> Result<()> {
        let (span, all) = (Span::all(Order::Oldest).above(context.journal().checkpoint()), i32::MAX as usize);
        // Without a checkpoint that can be trusted, this could be the whole database.
        if context.journal().is_damaged() {
            return Ok(());
        }
        for event in context.store.events(span, all)? {
            context.recover_event(event.received_at);
            debug_assert!(event.kept != Kept::IdOnly, "expiry and imports move the checkpoint");
            self.observe_in_memory(context, &Fact::event_stored(&event, Origin::Sender));
        }
        for delivery in context.store.latest_deliveries(span, all)? {
            let (id, name) = (delivery.id, &delivery.destination);
            let tries = u64::from(delivery.progress().tries)
                .saturating_sub(delivery.state().try_started().is_some().into());
            let is_simulated =
                context.settings.destination(name).is_some_and(|it| matches!(it.target, Target::Simulated));
            let line = if is_simulated { context.store.ledger_line(&delivery)? } else { None };
            let facts = [
                Some(Fact::DeliveryChanged {
                    id,
                    destination: name.clone(),
                    before: None,
                    after: Some(delivery.status()),
                }),
                Some(Fact::TriesFound { event: id.event, destination: name.clone(), tries, failed: 0 }),
                line.map(|line| ledger_change(&delivery, Default::default(), line)),
            ];
            facts.iter().flatten().for_each(|fact| self.observe_in_memory(context, fact));
        }
        Ok(())
    }

    /// Moves the times that only this process knows. Those that are stored follow [`Fact::ClockSetBack`].
    pub fn follow_clock(&mut self, step: SetBack) {
        self.queue.follow_clock(step);
        self.simulator.follow_clock(step);
        self.replication.follow_clock(step);
    }

    pub fn search<'a>(&'a self, context: &'a Context) -> Search<'a> {
        Search { context, counters: &self.counters }
    }
}
