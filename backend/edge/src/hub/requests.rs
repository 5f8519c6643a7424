//! What a Hub does with each request that the Worker or another hub sends it.

use std::rc::Rc;

use bytes::Bytes;
use futures_channel::oneshot;
use http::Method;
use switchboard_engine::{Answer, Hold, Response, front::upload};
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
        let (body, _permit) = body::from_worker(request, target == protocol::WEBHOOKS).await?;
        let body = Bytes::from(body);
        if target == protocol::IS_EMPTY {
            return if self.has_data()? { Err(jurisdiction::moved()) } else { Ok(Response::json(&true)) };
        }
        self.wake_for(target).await?;
        if target == protocol::WEBHOOKS {
            Ok(Response::json(&self.take_webhooks(body).await?))
        } else if target == protocol::MAIL {
            let mail = Response::bytes(Response::JSON, body).parse()?;
            let reply = self.with_engine(|engine| engine.receive(now(), mail))?;
            self.attend();
            Ok(Response::json(&reply?))
        } else if target == protocol::READY {
            self.attend();
            Ok(Response::json(&true))
        } else if protocol::is_internal(target) {
            Err(protocol::other_version())
        } else {
            self.take_call(&runtime::method_of(request), target, body).await
        }
    }

    /// Mail may be what brings a new hub its settings, so it does not wait for them.
    async fn wake_for(self: &Rc<Self>, target: &str) -> Result<(), ApiError> {
        self.wake().await?;
        if target != protocol::MAIL && !self.with_engine(|engine| engine.has_settings())? {
            self.exchange_mail().await?;
        }
        Ok(())
    }

    async fn take_webhooks(self: &Rc<Self>, packed: Bytes) -> Result<Replies, ApiError> {
        let unstored = || ErrorCode::Unavailable.because("Nothing was stored. Try again.");
        let (rules, hubs) = self.with_engine(|engine| (engine.rules().clone(), engine.host().hubs))?;
        let (webhooks, received_at) = (unpack::<Envelope, _>(&packed).ok_or_else(unstored)?, now());
        let (count, mut arrivals, mut commits) = (webhooks.len(), Vec::new(), Vec::new());
        for (number, (envelope, body)) in (1..).zip(webhooks) {
            let arrival = rules.inspect(envelope.open(body, received_at));
            self.scratch_bytes.set(self.scratch_bytes.get() + upload::scratch_bytes(&arrival));
            arrivals.push(arrival);
            let is_heavy = self.scratch_bytes.get() > SCRATCH_BYTES / usize::from(hubs);
            if is_heavy || number == count {
                let (sender, answers) = oneshot::channel();
                self.senders.borrow_mut().push((arrivals.len(), sender));
                self.group.borrow_mut().arrivals.append(&mut arrivals);
                commits.push(answers);
                if is_heavy {
                    self.commit(false);
                    self.attend();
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
        Ok(Replies { replies, directory: self.with_engine(|engine| is_hinted.then(|| engine.directory()))? })
    }

    async fn take_call(
        self: &Rc<Self>,
        method: &Method,
        target: &str,
        body: Bytes,
    ) -> Result<Response, ApiError> {
        let call = Call::parse(method, target, &body)?;
        let is_import = matches!(call, Call::Import(_));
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
            engine.usage = Some(usage);
            engine.admin(now(), call, body)
        })?;
        self.attend();
        if method != Method::GET {
            // So that every hub follows a change by the time its caller hears of it.
            let told = self.exchange_mail().await;
            // A hub that misses a change gets it later, but one that missed an import's set-up would skip events.
            told.or_else(|error| if is_import { Err(error) } else { Ok(()) })?;
        }
        Ok(response)
    }
}
