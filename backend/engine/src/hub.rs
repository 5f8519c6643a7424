//! A hub owns one database: its events, their deliveries and the queue that they make.
//!
//! This file decides what goes into which transaction, and what follows a commit or a rollback. The parts do the rest.

use std::{rc::Rc, slice, sync::Arc};

use bytes::Bytes;
use rand::RngExt;
use switchboard_shared::{
    HubNumber, Timestamp,
    api::{ApiError, Call},
    model::Usage,
};

use crate::{
    admin::{self, Handler, Hold, Monitor},
    base::{Error, Host, Response, Result, sql::Sql},
    config::{self, Settings},
    intake::{self, Answer, Arrival},
    maintenance::TASKS,
    parts::Parts,
    queue::BytesInFlight,
    readiness::{BACKOFF, Readiness},
    replication::PeerMessage,
    store::{Meta, Store},
    transport::{Dispatch, Report},
    tx::{Context, Tx},
};

/// One database's share of a server. A host calls it from one thread.
pub struct Hub {
    context: Context,
    parts: Parts,
    monitor: Monitor,
    readiness: Readiness,
    /// Whether a failed transaction has left the parts' state ahead of the database, and reading it again failed too.
    is_stale: bool,
}

/// What arrived during one commit, and goes into the next.
#[derive(Default)]
pub struct Batch {
    /// Webhooks, each from [`Settings::inspect`].
    pub arrivals: Vec<Arrival>,
    /// The results of tries.
    pub reports: Vec<Report>,
    /// Whether tries may start. On the edge that is only while the alarm handler runs.
    pub may_send: bool,
    /// The bytes that other hubs have in flight in the same memory.
    pub neighbours_bytes: BytesInFlight,
}

impl Batch {
    /// Whether it has neither a webhook nor a report.
    pub fn is_empty(&self) -> bool {
        self.arrivals.is_empty() && self.reports.is_empty()
    }
}

/// What a committed batch gives the host to do, once the commit is durable.
#[derive(Default)]
pub struct BatchOutcome {
    /// One for each arrival, in order.
    pub answers: Vec<Answer>,
    /// The tries to send.
    pub dispatches: Vec<Dispatch>,
    /// Something for the host's log.
    pub fault: Option<Error>,
}

impl Hub {
    /// Opens the database, and creates or migrates it as needed. `seed` must be secret and fresh.
    pub fn open(sql: Rc<dyn Sql>, host: Host, seed: [u8; 32], now: Timestamp) -> Result<Self> {
        let store = Store::new(sql);
        store.transaction(|| store.migrate().and_then(|()| check_hub_count(&store, host)))?;
        let (mut context, mut parts) = (Context::new(store, host, seed, now)?, Parts::new());
        parts.load(&mut context)?;
        let epoch = Tx::new(&mut context).random().random();
        let monitor = Monitor::new(epoch, context.store.last_serial()?, now);
        let mut hub = Self { context, parts, monitor, readiness: Readiness::default(), is_stale: false };
        hub.set_now(now);
        if host.is_leader() && !hub.has_settings() {
            hub.in_transaction(|_, tx| {
                let mut starter = config::starter()?;
                config::fill_secrets(&mut starter, &Default::default(), tx.random());
                tx.change_settings(Some(&starter), |_| {})
            })?;
        }
        Ok(hub)
    }

    /// Records the batch's reports, starts the tries that are due, and stores its webhooks, all in one transaction. If
    /// that fails, each member gets a transaction of its own, so that a bad one fails alone.
    pub fn commit_batch(&mut self, now: Timestamp, batch: Batch) -> BatchOutcome {
        let Batch { arrivals, reports, may_send, neighbours_bytes } = batch;
        self.set_now(now);
        self.parts.queue.set_neighbours_bytes(neighbours_bytes);
        reports.iter().for_each(|report| self.readiness.note_result(&report.result, now));
        let may_send = may_send && self.readiness.leasing.backoff_ends(now) <= now;
        let mut outcome = BatchOutcome::default();
        if self.try_commit(&mut outcome, &arrivals, &reports, may_send).is_err() {
            for report in &reports {
                if let Err(fault) = self.try_commit(&mut outcome, &[], slice::from_ref(report), false) {
                    // The try is repeated when its lease expires.
                    self.parts.queue.abandon(report.try_id);
                    outcome.fault = Some(fault);
                }
            }
            for arrival in &arrivals {
                if let Err(fault) = self.try_commit(&mut outcome, slice::from_ref(arrival), &[], false) {
                    outcome.answers.push(fault.clone().into());
                    outcome.fault = Some(fault);
                }
            }
            if may_send && let Err(fault) = self.try_commit(&mut outcome, &[], &[], true) {
                outcome.fault = Some(fault);
            }
        }
        if !arrivals.is_empty() {
            self.context.note_webhook();
        }
        outcome
    }

    fn try_commit(
        &mut self,
        outcome: &mut BatchOutcome,
        arrivals: &[Arrival],
        reports: &[Report],
        may_send: bool,
    ) -> Result<()> {
        let result = self.in_transaction(|Parts { queue, simulator, refusals, unknown_sources, .. }, tx| {
            reports.iter().try_for_each(|report| queue.complete(tx, report))?;
            if may_send {
                simulator.answer_due(tx, queue)?;
                queue.lease_due(tx)?;
            }
            let admit = |arrival| intake::admit(tx, queue, refusals, unknown_sources, arrival, may_send);
            arrivals.iter().map(admit).collect::<Result<Vec<_>>>()
        });
        // A mixed batch that fails does not say whose fault that is. Its members' own transactions do.
        let is_attributable = result.is_ok() || arrivals.len() + reports.len() + usize::from(may_send) == 1;
        if is_attributable && !arrivals.is_empty() {
            self.readiness.intake.note(&result, self.context.now);
        }
        if may_send && is_attributable {
            self.readiness.leasing.note(&result, self.context.now);
        }
        outcome.answers.extend(result?);
        outcome.dispatches.append(&mut self.parts.queue.take_dispatches());
        Ok(())
    }

    /// Takes a step of retention, alerts and jobs, where one is due. Call it after each batch that may send, once that
    /// batch's answers are on their way. The error is for the host's log.
    pub fn run_maintenance(&mut self, now: Timestamp) -> Result<()> {
        self.set_now(now);
        if self.readiness.maintenance.backoff_ends(now) > now {
            return Ok(());
        }
        let mut result = self.reload_if_stale();
        for task in TASKS {
            if !self.is_stale && (task.next_at)(&self.parts, &self.context).is_some_and(|at| at <= now) {
                result = self.in_transaction(task.step).and(result);
            }
        }
        self.readiness.maintenance.note(&result, now);
        result
    }

    /// When the hub next needs a batch that may send, even an empty one. It can be in the past.
    ///
    /// Tries in flight are not counted: their reports bring batches of their own.
    pub fn next_wake(&self) -> Option<Timestamp> {
        let Self { context, parts, readiness, .. } = self;
        let leasing_from = readiness.leasing.backoff_ends(context.now);
        if self.is_stale {
            return Some(context.now + BACKOFF);
        }
        if context.clock().set_back().is_some() {
            return Some(leasing_from.max(context.now));
        }
        let tries =
            [parts.queue.next_lease_at(context), parts.simulator.next_step_at()].into_iter().flatten().min();
        let maintenance = TASKS.iter().filter_map(|task| (task.next_at)(parts, context)).min();
        let times = [
            tries.map(|at| at.max(leasing_from)),
            maintenance.map(|at| at.max(readiness.maintenance.backoff_ends(context.now))),
            parts.replication.next_message_at(context, &parts.refusals),
        ];
        times.into_iter().flatten().min()
    }

    /// How long the host has to wait before it passes this call to [`Hub::admin`].
    pub fn hold(&self, call: &Call) -> Option<Hold> {
        admin::hold(&self.context, &self.monitor, call)
    }

    /// Answers an API call whose token has been checked. `body` matters only to an import.
    pub fn admin(&mut self, now: Timestamp, call: Call, body: Bytes) -> Response {
        self.set_now(now);
        let answered = self.reload_if_stale().and_then(|()| {
            if admin::needs_saved_counts(&call) {
                // An empty transaction saves them. If that fails, as on a full disk, the figures are still given.
                self.parts.refusals.save_counts();
                self.in_transaction(|_, _| Ok(())).or_else(|_| self.reload_if_stale())?;
            }
            match admin::handler(call, body) {
                Handler::Read(read) => read(admin::Reader {
                    context: &self.context,
                    parts: &self.parts,
                    monitor: &mut self.monitor,
                }),
                Handler::Write(write) => self.in_transaction(write),
            }
        });
        answered.unwrap_or_else(Response::from)
    }

    /// For the answer to a call that [`Call::changes_settings`], once the host has tried to carry the urgent peer
    /// messages. Adds which hubs have yet to hear of the change.
    pub fn note_lagging_hubs(&self, response: Response) -> Response {
        admin::with_lagging_hubs(response, self.parts.replication.lagging_hubs(&self.context).collect())
    }

    /// The messages that are due for other hubs. Carry each to [`Hub::receive_peer_message`] there, and bring what
    /// became of it to [`Hub::complete_peer_message`] here.
    pub fn take_peer_messages(&mut self, now: Timestamp) -> Vec<(HubNumber, PeerMessage)> {
        self.set_now(now);
        if self.is_stale {
            Vec::new()
        } else {
            self.parts.replication.take_due(&self.context, &self.parts.refusals)
        }
    }

    /// Like [`Hub::take_peer_messages`], for a caller that waits until every hub has the present settings.
    pub fn take_urgent_peer_messages(&mut self) -> Vec<(HubNumber, PeerMessage)> {
        if self.is_stale { Vec::new() } else { self.parts.replication.take_urgent(&self.context) }
    }

    /// Takes in another hub's message, and gives the reply.
    pub fn receive_peer_message(&mut self, now: Timestamp, message: PeerMessage) -> Result<PeerMessage> {
        self.set_now(now);
        self.in_transaction(|parts, tx| parts.replication.receive(tx, &mut parts.queue, message))
    }

    /// `reply` is `None` if the other hub could not be reached, or refused. The message is then sent again later.
    pub fn complete_peer_message(
        &mut self,
        now: Timestamp,
        to: HubNumber,
        sent: PeerMessage,
        reply: Option<PeerMessage>,
    ) -> Result<()> {
        self.set_now(now);
        let complete = |reply| {
            self.in_transaction(|parts, tx| {
                parts.replication.complete(tx, &mut parts.queue, &mut parts.refusals, to, sent, reply)
            })
        };
        let recorded = reply.map(complete).transpose();
        if !matches!(recorded, Ok(Some(()))) {
            self.parts.replication.retry_later(to, now);
        }
        recorded.map(drop)
    }

    /// False on a new hub that has not heard from hub 0. It must get nothing but peer messages until its urgent ones
    /// have been carried.
    pub fn has_settings(&self) -> bool {
        self.context.settings.switches.revision > 0
    }

    /// What to inspect webhooks with. An admin call, a peer message or maintenance can replace it.
    pub fn settings(&self) -> &Arc<Settings> {
        &self.context.settings
    }

    /// Fails, with what `/healthz` should say, if this hub cannot store webhooks or cannot deliver any.
    pub fn health(&self, now: Timestamp) -> Result<(), ApiError> {
        self.readiness.check(now)
    }

    /// What the hub was opened with.
    pub fn host(&self) -> Host {
        self.context.host
    }

    /// Rises whenever a held poll for changes would have something to say.
    pub fn version(&self) -> u64 {
        self.monitor.version()
    }

    /// Takes what the host has counted of its platform's resources, for the overview.
    pub fn set_usage(&mut self, usage: Usage) {
        self.monitor.set_usage(usage);
    }

    /// The size of the bodies of all tries in flight.
    pub fn bytes_in_flight(&self) -> BytesInFlight {
        self.parts.queue.bytes_in_flight()
    }

    /// Whether any try has begun and has no result.
    pub fn has_tries_in_flight(&self) -> bool {
        self.parts.queue.has_tries_in_flight()
    }

    fn set_now(&mut self, now: Timestamp) {
        if let Some(step) = self.context.set_now(now) {
            self.parts.follow_clock(step);
        }
    }

    /// Runs `work` in one transaction, together with all that its facts mean for the other parts.
    fn in_transaction<T>(&mut self, work: impl FnOnce(&mut Parts, &mut Tx) -> Result<T>) -> Result<T> {
        self.reload_if_stale()?;
        let (store, parts) = (self.context.store.clone(), &mut self.parts);
        let mut tx = Tx::new(&mut self.context);
        let result = store.transaction(|| {
            parts.observe(&mut tx)?;
            let output = work(parts, &mut tx)?;
            parts.prepare_commit(&mut tx).map(|()| output)
        });
        match &result {
            Ok(_) => tx.finish().iter().for_each(|fact| self.monitor.observe(fact)),
            Err(error) => {
                // Only admin calls and peer messages are refused, and they neither start nor answer tries.
                let is_fault = !matches!(error, Error::Refused(_));
                self.parts.roll_back(is_fault);
                if is_fault {
                    self.monitor.note_fault();
                }
                self.is_stale = true;
                // If this fails too, the next call tries again and reports it.
                self.reload_if_stale().ok();
            }
        }
        result
    }

    fn reload_if_stale(&mut self) -> Result<()> {
        if self.is_stale {
            self.parts.load(&mut self.context)?;
            self.is_stale = false;
        }
        Ok(())
    }
}

/// The number of hubs can change only on a server of one hub that holds no event.
fn check_hub_count(store: &Store, host: Host) -> Result<()> {
    match store.meta::<u8>(Meta::Hubs)? {
        Some(stored) if stored == host.hubs => Ok(()),
        Some(stored) if stored > 1 || store.has_events()? => Host::refuse_hub_count(stored, host.hubs),
        _ => store.set_meta(Meta::Hubs, &host.hubs),
    }
}
