//! The Hub object: the engine on a Durable Object's SQLite.

mod alarm;
mod couriers;
mod jurisdiction;
mod neighbours;
mod requests;
mod storage;
mod unsent_tries;

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use futures_channel::oneshot;
use futures_util::{StreamExt, stream};
use http::Method;
use switchboard_engine::{Answer, Batch, Host, Limits, PeerMessage};
use switchboard_shared::{
    HubNumber,
    api::{ApiError, ErrorCode},
    limits,
    model::{HostKind, Usage},
};
use wasm_bindgen::prelude::*;
use worker::{
    Env, State, console_error,
    js_sys::{Promise, Uint8Array},
    wasm_bindgen_futures::future_to_promise,
    web_sys,
    worker_sys::DurableObjectState,
};

use self::{alarm::Alarm, couriers::Couriers, storage::ObjectSql, unsent_tries::UnsentTries};
use crate::{
    link::{self, Message},
    protocol,
    runtime::{self, now, to_js, unavailable, variable},
};

const LIMITS: Limits = Limits {
    // For all hubs together. Each try takes a few kB, in its hub and in its Courier.
    tries_in_flight: 4096,
    // A body in flight has several copies, and they may all be in one isolate of 128 MB.
    bytes_in_flight: 12 << 20,
    // What Cloudflare's free plan gives one object.
    storage_bytes: Some(1_000_000_000),
    rows_per_search: 600,
    job_pause: Duration::from_millis(16),
};
/// A message can hold the whole config, and all hubs may be in one isolate.
const PEER_MESSAGES_AT_ONCE: usize = 2;

// The `worker` crate's own macro would look up a tracing span on every poll of every future.
#[wasm_bindgen]
pub struct Hub {
    object: Rc<Object>,
}

#[wasm_bindgen]
impl Hub {
    #[wasm_bindgen(constructor)]
    pub fn new(state: DurableObjectState, env: Env) -> Self {
        let (state, usage) = (State::from(state), Rc::<RefCell<Usage>>::default());
        let object = Object {
            sql: Rc::new(ObjectSql::new(state.storage(), usage.clone())),
            state,
            env,
            usage,
            engine: RefCell::default(),
            batch: RefCell::default(),
            senders: RefCell::default(),
            scratch_bytes: Cell::default(),
            polls: RefCell::default(),
            published_version: Cell::default(),
            alarm: Alarm::default(),
            unsent_tries: UnsentTries::default(),
            couriers: Couriers::default(),
        };
        Self { object: Rc::new(object) }
    }

    pub fn fetch(&self, request: web_sys::Request) -> Promise {
        let object = self.object.clone();
        object.usage.borrow_mut().requests += 1;
        future_to_promise(async move {
            to_js(&object.answer(&request).await.unwrap_or_else(Into::into)).map(Into::into)
        })
    }

    pub fn alarm(&self) -> Promise {
        let object = self.object.clone();
        object.usage.borrow_mut().alarms += 1;
        future_to_promise(async move { object.run_alarm().await.map(|()| JsValue::UNDEFINED) })
    }
}

/// Handlers interleave at every await, so no borrow is held across one.
struct Object {
    state: State,
    env: Env,
    sql: Rc<ObjectSql>,
    usage: Rc<RefCell<Usage>>,
    engine: RefCell<Option<switchboard_engine::Hub>>,
    /// What waits for the next commit, and who waits for how many of its answers.
    batch: RefCell<Batch>,
    senders: RefCell<Vec<(usize, oneshot::Sender<Vec<Answer>>)>>,
    /// What the batch's webhooks hold besides their bodies.
    scratch_bytes: Cell<usize>,
    /// Held polls. Dropping one's sender wakes it.
    polls: RefCell<Vec<oneshot::Sender<()>>>,
    published_version: Cell<u64>,
    alarm: Alarm,
    unsent_tries: UnsentTries,
    couriers: Couriers,
}

impl Object {
    fn with_engine<T>(&self, work: impl FnOnce(&mut switchboard_engine::Hub) -> T) -> Result<T, ApiError> {
        let mut engine = self.engine.borrow_mut();
        let engine = engine
            .as_mut()
            .ok_or_else(|| ErrorCode::Unavailable.because("The hub is starting. Try again."))?;
        let output = work(engine);
        if self.published_version.replace(engine.version()) != engine.version() {
            self.polls.take();
        }
        Ok(output)
    }

    /// Opens the database after each waking, and sets the alarm if work waits without one.
    async fn ensure_open(self: &Rc<Self>) -> Result<(), ApiError> {
        if self.engine.borrow().is_none() {
            self.check_jurisdiction().await?;
            self.read_alarm().await;
            if self.engine.borrow().is_none() {
                let mut seed = [0; 32];
                runtime::fill_randomly(&mut seed).map_err(unavailable)?;
                let engine = switchboard_engine::Hub::open(
                    self.sql.clone(),
                    self.host().map_err(unavailable)??,
                    seed,
                    now(),
                )?;
                self.engine.replace(Some(engine));
                self.schedule_next_work();
            }
        }
        Ok(())
    }

    fn host(&self) -> Result<Result<Host, ApiError>, JsValue> {
        let (hubs, own_id) =
            (runtime::namespace_of(&self.env, "HUB")?, self.state.as_raw().id()?.to_string()?);
        let is_this = |hub: &HubNumber| {
            hubs.id_from_name(&link::hub_name(*hub))
                .and_then(|id| id.to_string())
                .is_ok_and(|id| id == own_id)
        };
        let hub = (0..limits::HUBS)
            .map(HubNumber)
            .find(is_this)
            .ok_or("this object is none of the hubs; was JURISDICTION changed?")?;
        let allow_private = variable(&self.env, "ALLOW_PRIVATE").as_deref() == Some("true");
        Ok(runtime::hub_count(&self.env).map(|hubs| Host {
            kind: HostKind::Edge,
            hub,
            hubs,
            allow_private,
            // Cloudflare reaches none. Private addresses are allowed only on workerd, which does.
            reaches_ip_addresses: allow_private,
            limits: Limits { tries_in_flight: LIMITS.tries_in_flight / usize::from(hubs.max(1)), ..LIMITS },
        }))
    }

    /// Commits the waiting batch.
    fn commit_waiting_batch(&self, may_send: bool) {
        let (batch, senders) = (self.batch.take(), self.senders.take());
        self.scratch_bytes.set(0);
        let Ok(outcome) = self.with_engine(|engine| {
            let (hub, now) = (engine.host().hub, now());
            let neighbours_bytes = neighbours::bytes_beside(hub, now);
            let outcome = engine.commit_batch(now, Batch { may_send, neighbours_bytes, ..batch });
            neighbours::report(hub, engine.bytes_in_flight(), now);
            outcome
        }) else {
            return;
        };
        if let Some(fault) = outcome.fault {
            console_error!("storage failed: {fault}");
        }
        self.unsent_tries.add(outcome.dispatches);
        // The output gate holds each answer until the commit is durable.
        let mut answers = outcome.answers.into_iter();
        for (count, sender) in senders {
            sender.send(answers.by_ref().take(count).collect()).ok();
        }
    }

    /// Brings hub 0's settings to the hubs that lack them. Fails if one could not be reached: the alarm tries that again.
    async fn replicate_settings(self: &Rc<Self>) -> Result<(), ApiError> {
        let messages = self.with_engine(|engine| engine.take_urgent_peer_messages())?;
        self.carry(messages).await
    }

    async fn carry(self: &Rc<Self>, messages: Vec<(HubNumber, PeerMessage)>) -> Result<(), ApiError> {
        let carry = async |(to, sent): (HubNumber, PeerMessage)| {
            let body = [Uint8Array::from(&*switchboard_engine::Response::json(&sent).body)];
            let message =
                Message { method: &Method::POST, target: protocol::PEER, body: &body, is_repeatable: true };
            let reply = message.ask(&self.env, to).await.and_then(|response| response.parse::<PeerMessage>());
            let recorded =
                self.with_engine(|engine| engine.complete_peer_message(now(), to, sent, reply.clone().ok()));
            self.schedule_next_work();
            reply.and(recorded?.map_err(ApiError::from))
        };
        let results = stream::iter(messages)
            .map(|message| Box::pin(carry(message)))
            .buffer_unordered(PEER_MESSAGES_AT_ONCE);
        results.fold(Ok(()), async |all, one| all.and(one)).await
    }
}
