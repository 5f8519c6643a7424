//! What a Hub does with each request that the Worker or another hub sends it.

use std::rc::Rc;

use bytes::Bytes;
use futures_channel::oneshot;
use http::Method;
use switchboard_engine::{Answer, Hold, Response, front::Directory};
use switchboard_shared::{
    api::{ApiError, Call, ErrorCode},
    model::Usage,
};
use wasm_bindgen::JsCast;
use worker::{
    Delay,
    js_sys::{ArrayBuffer, WebAssembly},
    web_sys,
};

use super::{Object, jurisdiction};
use crate::{
    body,
    packing::unpack,
    protocol::{self, Envelope, Replies, Reply},
    runtime::{self, now, within},
};

/// A small webhook can yield megabytes of templates' outputs. A batch is committed early once it holds its
/// hub's share of this, since all hubs may be in one isolate.
const SCRATCH_BYTES: usize = 8 << 20;

impl Object {
    pub(super) async fn answer(self: &Rc<Self>, request: &web_sys::Request) -> Result<Response, ApiError> {
        let url = request.url();
        let target = runtime::target_of(&url);
        // The body comes first: answering before it is read raises an error in the Worker.
        let (body, _held) = body::from_worker(request, target == protocol::WEBHOOKS).await?;
        if target == protocol::IS_EMPTY {
            return if self.has_data()? { Err(jurisdiction::moved()) } else { Ok(Response::json(&true)) };
        }
        self.ensure_ready_for(target).await?;
        if target == protocol::WEBHOOKS {
            Ok(Response::json(&self.take_webhooks(body).await?))
        } else if target == protocol::PEER {
            let message = Response::bytes(Response::JSON, body).parse()?;
            let reply = self.with_engine(|engine| engine.receive_peer_message(now(), message))?;
            self.schedule_next_work();
            Ok(Response::json(&reply?))
        } else if target == protocol::READY {
            self.schedule_next_work();
            self.with_engine(|engine| engine.health(now()))?.map(|()| Response::json(&true))
        } else if protocol::is_internal(target) {
            Err(protocol::other_version())
        } else {
            self.take_call(&runtime::method_of(request), target, body).await
        }
    }

    /// A peer message may be what brings a new hub its settings, so it does not wait for them.
    async fn ensure_ready_for(self: &Rc<Self>, target: &str) -> Result<(), ApiError> {
        self.ensure_open().await?;
        if target != protocol::PEER && !self.with_engine(|engine| engine.has_settings())? {
            self.replicate_settings().await?;
        }
        Ok(())
    }

    async fn take_webhooks(self: &Rc<Self>, packed: Bytes) -> Result<Replies, ApiError> {
        let unstored = || ErrorCode::Unavailable.because("Nothing was stored. Try again.");
        let (settings, hubs) = self.with_engine(|engine| (engine.settings().clone(), engine.host().hubs))?;
        let (webhooks, received_at) = (unpack::<Envelope, _>(&packed).ok_or_else(unstored)?, now());
        let (count, mut arrivals, mut commits) = (webhooks.len(), Vec::new(), Vec::new());
        for (number, (envelope, body)) in (1..).zip(webhooks) {
            let arrival = settings.inspect(envelope.open(body, received_at));
            self.scratch_bytes.set(self.scratch_bytes.get() + arrival.scratch_bytes());
            arrivals.push(arrival);
            let is_heavy = self.scratch_bytes.get() > SCRATCH_BYTES / usize::from(hubs);
            if is_heavy || number == count {
                let (sender, answers) = oneshot::channel();
                self.senders.borrow_mut().push((arrivals.len(), sender));
                self.batch.borrow_mut().arrivals.append(&mut arrivals);
                commits.push(answers);
                if is_heavy {
                    self.commit_waiting_batch(false);
                    self.schedule_next_work();
                } else {
                    self.commit_soon();
                }
            }
        }
        let reply = |Answer { response, hint }| Reply {
            status: response.status.as_u16(),
            json: String::from_utf8_lossy(&response.body).into_owned(),
            hint,
        };
        let mut replies = Vec::with_capacity(count);
        for answers in commits {
            replies.extend(answers.await.map_err(|_| unstored())?.into_iter().map(reply));
        }
        let is_hinted = replies.iter().any(|reply| reply.hint.is_some());
        Ok(Replies {
            replies,
            directory: self.with_engine(|engine| is_hinted.then(|| Directory::of(engine.settings())))?,
        })
    }

    async fn take_call(
        self: &Rc<Self>,
        method: &Method,
        target: &str,
        body: Bytes,
    ) -> Result<Response, ApiError> {
        let call = Call::parse(method, target, &body)?;
        let (is_import, changes_settings) = (matches!(call, Call::Import(_)), call.changes_settings());
        // Any other call has been parsed, and its body can be a whole config.
        let body = Some(body).filter(|_| is_import).unwrap_or_default();
        match self.with_engine(|engine| engine.hold(&call))? {
            Some(Hold { time, ends_on_change: true }) => {
                let (sender, changed) = oneshot::channel();
                self.polls.borrow_mut().retain(|poll| !poll.is_canceled());
                self.polls.borrow_mut().push(sender);
                within(time, changed).await;
            }
            Some(Hold { time, .. }) => Delay::from(time).await,
            None => {}
        }
        let memory: ArrayBuffer =
            wasm_bindgen::memory().unchecked_into::<WebAssembly::Memory>().buffer().unchecked_into();
        let usage = Usage { memory_bytes: memory.byte_length().into(), ..*self.usage.borrow() };
        let response = self.with_engine(|engine| {
            engine.set_usage(usage);
            engine.admin(now(), call, body)
        })?;
        self.schedule_next_work();
        if !changes_settings {
            return Ok(response);
        }
        // Every hub that can be reached follows a change by the time its caller hears of it.
        match self.replicate_settings().await {
            // A hub that misses a change gets it later, but one that missed an import's config would skip events.
            Err(error) if is_import => Err(error),
            _ => self.with_engine(|engine| engine.note_lagging_hubs(response)),
        }
    }
}
