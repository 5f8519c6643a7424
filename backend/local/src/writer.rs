//! The thread that owns the hub. Whatever queues up during one commit goes into the next.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    rc::Rc,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use anyhow::{Context, anyhow};
use bytes::Bytes;
use switchboard_engine::{
    Arrival, Batch, Error, Hold, Host, Hub, Response, Settings,
    front::upload::Permit,
    transport::{Dispatch, Report},
};
use switchboard_shared::{
    Timestamp,
    api::{ApiError, Call},
};
use tokio::sync::{mpsc as async_mpsc, oneshot, watch};

use crate::{data_folder::random_bytes, now, sqlite::Sqlite};

/// The clock is read again this often, in case it was set while the thread slept.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
const LOG_FAULTS_EVERY: Duration = Duration::from_secs(10);

pub enum Message {
    /// The permits travel with the webhook, because its sender may hang up while it waits.
    Webhook(Arrival, [Option<Permit>; 2], oneshot::Sender<Response>),
    Report(Report),
    Health(oneshot::Sender<Result<(), ApiError>>),
    Admin {
        call: Box<Call>,
        body: Bytes,
        may_hold: bool,
        reply: oneshot::Sender<AdminReply>,
    },
    /// Start no more tries, and end once those in flight have.
    Drain,
    Stop,
}

pub enum AdminReply {
    Now(Response),
    /// Ask again after this wait, which began at this version.
    Hold(Hold, u64),
}

/// The answers and tries of one commit. They go to the runtime in one message, to wake it only once.
pub struct Committed {
    pub answers: Vec<(oneshot::Sender<Response>, Response)>,
    pub dispatches: Vec<Dispatch>,
}

#[derive(Clone)]
pub struct Writer {
    pub messages: mpsc::Sender<Message>,
    pub settings: watch::Receiver<Arc<Settings>>,
    pub version: watch::Receiver<u64>,
}

impl Writer {
    /// The receiver closes when the thread has closed the database.
    pub async fn start(
        database: PathBuf,
        host: Host,
    ) -> anyhow::Result<(Self, async_mpsc::UnboundedReceiver<Committed>)> {
        let (opened, opening) = oneshot::channel();
        let (committed, commits) = async_mpsc::unbounded_channel();
        thread::Builder::new().name("switchboard-writer".into()).spawn(move || {
            match open(&database, host) {
                Err(error) => drop(opened.send(Err(error))),
                Ok(hub) => {
                    let (messages, inbox) = mpsc::channel();
                    let (settings, version) =
                        (watch::Sender::new(hub.settings().clone()), watch::Sender::new(0));
                    opened
                        .send(Ok(Self {
                            messages,
                            settings: settings.subscribe(),
                            version: version.subscribe(),
                        }))
                        .ok();
                    let running = AssertUnwindSafe(|| Loop { hub, settings, version, committed }.run(&inbox));
                    // A server without its writer would look healthy and take nothing. A supervisor can restart a dead one.
                    catch_unwind(running).unwrap_or_else(|_| std::process::abort());
                }
            }
        })?;
        Ok((opening.await.context("The database thread ended")??, commits))
    }
}

fn open(database: &Path, host: Host) -> anyhow::Result<Hub> {
    let explain = |error| match error {
        Error::Refused(refusal) => anyhow!("Cannot open {}. {refusal}", database.display()),
        cause => anyhow!(
            "Cannot open {}: {cause}. It was left as it is. If it is damaged, move it away and import your last export.",
            database.display()
        ),
    };
    let sqlite = Rc::new(Sqlite::open(database).map_err(explain)?);
    let hub = Hub::open(sqlite.clone(), host, random_bytes()?, now()).map_err(explain)?;
    sqlite.use_write_ahead_log(database).map_err(explain)?;
    Ok(hub)
}

/// The hub is dropped first, so that the database is closed by the time `committed` is.
struct Loop {
    hub: Hub,
    settings: watch::Sender<Arc<Settings>>,
    version: watch::Sender<u64>,
    committed: async_mpsc::UnboundedSender<Committed>,
}

impl Loop {
    fn run(mut self, inbox: &mpsc::Receiver<Message>) {
        let (mut is_draining, mut must_stop) = (false, false);
        let mut fault_logged_at = Timestamp::EPOCH;
        while !must_stop && (!is_draining || self.hub.has_tries_in_flight()) {
            let sleep =
                self.hub.next_wake().filter(|_| !is_draining).map_or(LONGEST_SLEEP, |at| at.since(now()));
            let first = match inbox.recv_timeout(sleep.min(LONGEST_SLEEP)) {
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
                first => first.ok(),
            };
            let (mut batch, mut senders, mut calls) = (Batch::default(), Vec::new(), Vec::new());
            let mut permits = Vec::new();
            for message in first.into_iter().chain(inbox.try_iter()) {
                match message {
                    Message::Webhook(arrival, held, sender) => {
                        permits.push(held);
                        batch.arrivals.push(arrival);
                        senders.push(sender);
                    }
                    Message::Report(report) => batch.reports.push(report),
                    Message::Admin { call, body, may_hold, reply } => {
                        calls.push((call, body, may_hold, reply))
                    }
                    Message::Health(reply) => drop(reply.send(self.hub.health(now()))),
                    Message::Drain => is_draining = true,
                    Message::Stop => must_stop = true,
                }
            }
            let outcome = self.hub.commit_batch(now(), Batch { may_send: !is_draining, ..batch });
            drop(permits);
            if !senders.is_empty() || !outcome.dispatches.is_empty() {
                let answers = senders
                    .into_iter()
                    .zip(outcome.answers.into_iter().map(|answer| answer.response))
                    .collect();
                self.committed.send(Committed { answers, dispatches: outcome.dispatches }).ok();
            }
            for (call, body, may_hold, reply) in calls {
                let answer = match self.hub.hold(&call).filter(|_| may_hold) {
                    Some(hold) => AdminReply::Hold(hold, self.hub.version()),
                    None => AdminReply::Now(self.hub.admin(now(), *call, body)),
                };
                self.publish();
                reply.send(answer).ok();
            }
            let fault =
                outcome.fault.or(if is_draining { None } else { self.hub.run_maintenance(now()).err() });
            if let Some(fault) = fault.filter(|_| now().since(fault_logged_at) > LOG_FAULTS_EVERY) {
                tracing::error!("storage failed: {fault}");
                fault_logged_at = now();
            }
            self.publish();
        }
    }

    fn publish(&self) {
        if !Arc::ptr_eq(&self.settings.borrow(), self.hub.settings()) {
            self.settings.send_replace(self.hub.settings().clone());
        }
        self.version.send_if_modified(|version| std::mem::replace(version, self.hub.version()) != *version);
    }
}
