//! The Worker. It checks paths and tokens, reads bodies within their limits, and calls the hubs.

mod batcher;
mod webhook;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    time::Duration,
};

use http::Method;
use switchboard_engine::{
    Response,
    front::{
        self, Auth, Entry, Hubs, Prefilter, ShardRouter,
        upload::{self, Head, Uploader},
    },
};
use switchboard_shared::{
    HubNumber, Secret, Timestamp,
    api::{ApiError, Call, Encoded, ErrorCode},
    limits,
};
use wasm_bindgen::prelude::*;
use worker::{Env, console_error, js_sys::Uint8Array, web_sys};

use crate::{
    body::{self, Pieces, Received},
    link::Message,
    protocol,
    runtime::{self, hub_count, now, to_js, unavailable, variable},
};

/// Anyone may ask for `/healthz`, so one good answer serves for a while.
const HEALTHY_FOR: Duration = Duration::from_secs(10);
/// How long a failed call with webhooks counts. A load balancer sends none to an unhealthy server.
const UNHEALTHY_FOR: Duration = Duration::from_secs(10);
const READY: Message =
    Message { method: &Method::GET, target: protocol::READY, body: &[], is_repeatable: true };

thread_local! {
    static PREFILTER: RefCell<Prefilter> = RefCell::default();
    static HEALTHY_UNTIL: Cell<Timestamp> = const { Cell::new(Timestamp::EPOCH) };
    /// The hubs whose latest call with webhooks failed, and when.
    static FAILED_AT: RefCell<BTreeMap<HubNumber, Timestamp>> = RefCell::default();
}

/// A commit that cannot reach the disk resets its hub, which so forgets the fault. Only the Worker can remember it.
fn note_webhook_call(hub: HubNumber, has_failed: bool) {
    FAILED_AT.with_borrow_mut(|hubs| if has_failed { hubs.insert(hub, now()) } else { hubs.remove(&hub) });
}

#[wasm_bindgen(wasm_bindgen_futures = worker::wasm_bindgen_futures, js_sys = worker::js_sys)]
pub async fn fetch(request: web_sys::Request, env: Env) -> Result<web_sys::Response, JsValue> {
    handle(&request, &env).await.or_else(|error| to_js(&error.into()))
}

/// A hub that wakes with work and no alarm sets one.
#[wasm_bindgen(js_name = wakeHubs, wasm_bindgen_futures = worker::wasm_bindgen_futures, js_sys = worker::js_sys)]
pub async fn wake_hubs(env: Env) {
    for hub in (0..hub_count(&env).unwrap_or(0)).map(HubNumber) {
        if let Err(error) = READY.ask(&env, hub).await.and_then(|answer| answer.parse::<bool>()) {
            console_error!("hub {hub} did not wake: {error}");
        }
    }
}

async fn handle(request: &web_sys::Request, env: &Env) -> Result<web_sys::Response, ApiError> {
    let (method, url) = (runtime::method_of(request), request.url());
    // A new token can reach an isolate that is already running, so it is read for each call.
    let credentials = || {
        let token = |name| variable(env, name).map(Secret::from);
        let auth = Auth::new(token("SWITCHBOARD_TOKEN").as_ref(), token("SWITCHBOARD_READ_TOKEN").as_ref());
        (auth, runtime::header(request, "authorization"))
    };
    match Auth::enter(&method, runtime::target_of(&url), credentials)? {
        Entry::Health => check_health(env).await,
        Entry::Webhook(source) => {
            let query = url.split_once('?').map_or("", |(_, query)| query);
            to_js(&webhook::pass(request, env, source, query).await?).map_err(unavailable)
        }
        Entry::Api { target, body_limit } => pass_call(request, env, &method, &target, body_limit).await,
    }
}

async fn check_health(env: &Env) -> Result<web_sys::Response, ApiError> {
    let is_recent = |at: &Timestamp| *at <= now() && now() < *at + UNHEALTHY_FOR;
    let failing =
        FAILED_AT.with_borrow(|hubs| hubs.iter().find(|(_, at)| is_recent(at)).map(|(hub, _)| *hub));
    if let Some(hub) = failing {
        return Err(ErrorCode::Unavailable.because(format!(
            "Webhooks cannot be stored, because hub {hub} or its storage fails. The server's log says more."
        )));
    }
    if HEALTHY_UNTIL.get() < now() {
        // The runtime opens an object's database itself, and does not say why it could not.
        let advise = |error| {
            ErrorCode::Unavailable.because(format!(
                "{error} If this lasts, the database may be damaged: import your last export into a new deployment."
            ))
        };
        READY.ask(env, HubNumber::LEADER).await.map_err(advise)?.parse::<bool>()?;
        HEALTHY_UNTIL.set(now() + HEALTHY_FOR);
    }
    to_js(&front::healthy()).map_err(unavailable)
}

async fn pass_call(
    request: &web_sys::Request,
    env: &Env,
    method: &Method,
    target: &str,
    limit: usize,
) -> Result<web_sys::Response, ApiError> {
    // A call without a body needs no permit, so the console keeps working under a flood of uploads.
    let (body, _permit) = if method == Method::GET {
        (Pieces::default(), None)
    } else {
        let announced = body::announced_length(request);
        let head = Head { uploader: Uploader::Operator, header_bytes: 0, announced, limit };
        let Received { body, permit, .. } = body::from_outside(request, head).await?;
        (body.map_err(|_| upload::too_large(limit))?, Some(permit))
    };
    // Frames of an import stay out of wasm memory.
    let json = || if limit > limits::API_BODY_BYTES { Vec::new() } else { body.to_vec() };
    let call = Call::parse(method, target, &json())?;
    let is_read = method == Method::GET;
    let whole = Message { method, target, body: &body.0, is_repeatable: is_read };
    let router = ShardRouter(Objects { env, count: hub_count(env)?, whole });
    let response = match router.sole_hub(&call) {
        Some(hub) => {
            // The hub parses it again, perhaps in the same memory.
            drop(call);
            router.0.whole.send(env, hub).await
        }
        None => to_js(&router.gather(call).await?).map_err(unavailable),
    };
    if !is_read {
        PREFILTER.with_borrow_mut(Prefilter::stop_refusing);
    }
    response
}

struct Objects<'a> {
    env: &'a Env,
    count: u8,
    /// The call as it came.
    whole: Message<'a>,
}

impl Hubs for Objects<'_> {
    fn count(&self) -> u8 {
        self.count
    }

    async fn send(
        &self,
        hub: HubNumber,
        Encoded { method, target, body }: Encoded,
    ) -> Result<Response, ApiError> {
        let is_repeatable = method == Method::GET;
        let body = Vec::from_iter((!is_repeatable).then(move || Uint8Array::from(&*body)));
        let message = Message { method: &method, target: &target, body: &body, is_repeatable };
        // The first hub to answer a held poll wins, and the others' calls are dropped.
        message.ask_abortably(self.env, hub).await
    }

    async fn send_import(&self, hub: HubNumber) -> Result<Response, ApiError> {
        self.whole.ask(self.env, hub).await
    }
}
