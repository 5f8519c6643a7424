//! The Worker. It checks paths and tokens, reads bodies within their limits, and calls the hubs.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use http::Method;
use switchboard_engine::{
    Response, Upload, Webhook,
    front::{self, Entry, Fleet, Gate, Hint, Hubs, Screen, Screened, upload},
};
use switchboard_shared::{
    Headers, HubNumber, Name, Secret, Timestamp,
    api::{ApiError, Call, Encoded, ErrorCode},
    limits,
};
use wasm_bindgen::JsValue;
use worker::{
    Context, Env, event,
    js_sys::{Math, Uint8Array},
    web_sys,
};

use crate::{
    body::{self, Read},
    link::{self, Hinted, Message},
    runtime::{self, hub_count, now, to_js, unavailable, variable},
};

/// Anyone may ask for `/healthz`, so one good answer serves for a while.
const HEALTHY_FOR: Duration = Duration::from_secs(10);

thread_local! {
    static SCREEN: RefCell<Screen> = RefCell::default();
    static HEALTHY_UNTIL: Cell<Timestamp> = const { Cell::new(Timestamp::EPOCH) };
}

#[event(fetch)]
async fn fetch(request: web_sys::Request, env: Env, _: Context) -> worker::Result<web_sys::Response> {
    Ok(handle(&request, &env).await.or_else(|error| to_js(&error.into()))?)
}

async fn handle(request: &web_sys::Request, env: &Env) -> Result<web_sys::Response, ApiError> {
    let (method, url) = (runtime::method_of(request), request.url());
    // A new token can reach an isolate that is already running, so it is read for each call.
    let credentials = || {
        let token = |name| variable(env, name).map(Secret::from);
        let gate = Gate::new(token("SWITCHBOARD_TOKEN").as_ref(), token("SWITCHBOARD_READ_TOKEN").as_ref());
        (gate, runtime::header(request, "authorization"))
    };
    match Gate::enter(&method, runtime::target_of(&url), credentials)? {
        Entry::Health => check_health(env).await,
        Entry::Webhook(source) => pass_webhook(request, env, source).await,
        Entry::Api { target, body_limit } => pass_call(request, env, &method, &target, body_limit).await,
    }
}

async fn check_health(env: &Env) -> Result<web_sys::Response, ApiError> {
    if HEALTHY_UNTIL.get() < now() {
        let (none, method) = (&JsValue::UNDEFINED, &Method::GET);
        let ready =
            Message { method, target: link::READY, body: none, headers_of: none, is_repeatable: true };
        // The runtime opens an object's database itself, and does not say why it could not.
        let advise = |error| {
            ErrorCode::Unavailable.because(format!(
                "{error} If this lasts, the database may be damaged: import your last export into a new deployment."
            ))
        };
        ready.ask(env, HubNumber::LEADER).await.map_err(advise)?.parse::<bool>()?;
        HEALTHY_UNTIL.set(now() + HEALTHY_FOR);
    }
    to_js(&front::healthy()).map_err(unavailable)
}

async fn pass_webhook(
    request: &web_sys::Request,
    env: &Env,
    source: Name,
) -> Result<web_sys::Response, ApiError> {
    let hubs = hub_count(env)?;
    let any_hub = || HubNumber((Math::random() * f64::from(hubs)) as u8);
    let (target, body, _stay) = match body::from_outside(request, limits::BODY_BYTES).await? {
        Read::Body(body, stay) => (format!("/hooks/{source}"), body, stay),
        Read::TooLarge(size) => {
            (format!("{}{source}/{size}", link::OVERSIZE), Uint8Array::new_with_length(0), None)
        }
    };
    let known = screen(request, source, &body, &target, hubs)?;
    let (mut hub, mut is_guess) = (known.unwrap_or_else(any_hub), known.is_none() && hubs > 1);
    let message = Message {
        method: &Method::POST,
        target: &target,
        body: &body,
        headers_of: request,
        is_repeatable: true,
    };
    let (mut redirections, mut failed_guess) = (0..2, None);
    loop {
        let sent = message.send(env, hub).await;
        // A hub that is down must not take the other hubs' events with it.
        if std::mem::take(&mut is_guess) && !sent.as_ref().is_ok_and(|response| response.status() < 500) {
            (failed_guess, hub) = (Some((hub, sent)), HubNumber((hub.0 + 1) % hubs));
            continue;
        }
        let response = sent?;
        if response.status() != link::HINTED {
            return Ok(response);
        }
        let unreadable =
            |_| ErrorCode::Unavailable.because("A hub gave an answer that cannot be read. Try again.");
        let Hinted { hint, directory, answer } =
            serde_json::from_slice(&link::read(response).await?.body).map_err(unreadable)?;
        SCREEN.with_borrow_mut(|screen| screen.learn(hint.clone(), &directory, hubs, now()));
        match (hint, redirections.next()) {
            (Hint::Elsewhere(home), Some(_)) => match failed_guess.take_if(|(failed, _)| *failed == home) {
                Some((_, failure)) => return failure,
                None => hub = home,
            },
            _ => return Err(answer),
        }
    }
}

/// The hub that a webhook belongs to, if that is known. A large one is not looked at: on the free plan
/// a Worker has 10 ms.
fn screen(
    request: &web_sys::Request,
    source: Name,
    body: &Uint8Array,
    target: &str,
    hubs: u8,
) -> Result<Option<HubNumber>, ApiError> {
    SCREEN.with_borrow_mut(|screen| {
        if !screen.is_of_use(hubs, now()) || body.length() as usize > upload::FREE_BYTES {
            return Ok(None);
        }
        let headers = Headers::from_text(runtime::header_text(request).map_err(unavailable)?);
        let upload = if target.starts_with(link::OVERSIZE) {
            Upload::TooLarge(0)
        } else {
            Upload::Body(body.to_vec().into())
        };
        match screen.look_at(&Webhook { source, headers, upload, received_at: now() }) {
            Screened::Pass(hub) => Ok(hub),
            Screened::Refuse(refusal) => Err(refusal),
        }
    })
}

async fn pass_call(
    request: &web_sys::Request,
    env: &Env,
    method: &Method,
    target: &str,
    limit: usize,
) -> Result<web_sys::Response, ApiError> {
    let Read::Body(body, _stay) = body::from_outside(request, limit).await? else {
        return Err(upload::too_large(limit));
    };
    // Frames of an import stay out of wasm memory.
    let json = if limit > limits::API_BODY_BYTES { Vec::new() } else { body.to_vec() };
    let call = Call::parse(method, target, &json)?;
    let is_read = method == Method::GET;
    let (none, body) = (&JsValue::UNDEFINED, JsValue::from(body));
    let whole = Message {
        method,
        target,
        body: if is_read { none } else { &body },
        headers_of: none,
        is_repeatable: is_read,
    };
    let fleet = Fleet(Objects { env, count: hub_count(env)?, whole });
    let response = match fleet.sole_hub(&call) {
        Some(hub) => fleet.0.whole.send(env, hub).await,
        None => to_js(&fleet.gather(call).await?).map_err(unavailable),
    };
    if !is_read {
        SCREEN.with_borrow_mut(Screen::stop_refusing);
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
        let body = if is_repeatable { JsValue::UNDEFINED } else { Uint8Array::from(&*body).into() };
        Message { method: &method, target: &target, body: &body, is_repeatable, ..self.whole }
            .ask(self.env, hub)
            .await
    }

    async fn send_import(&self, hub: HubNumber) -> Result<Response, ApiError> {
        self.whole.ask(self.env, hub).await
    }
}
