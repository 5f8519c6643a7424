//! Calling a Hub object, from the Worker or from another hub.

use std::time::Duration;

use http::{Method, StatusCode};
use switchboard_engine::Response;
use switchboard_shared::{HubNumber, api::ApiError};
use wasm_bindgen::JsValue;
use worker::{
    Delay, Env,
    js_sys::Uint8Array,
    web_sys::{self, AbortController, AbortSignal},
};

use crate::{
    body, protocol,
    runtime::{self, now, property, settle, unavailable},
};

const RETRY_PAUSES: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(250), Duration::from_secs(1)];
/// No retry starts later than this. The runtime may retry one call for 10 s itself, and senders wait no longer.
const RETRY_TIME: Duration = Duration::from_secs(5);

pub fn hub_name(hub: HubNumber) -> String {
    format!("hub-{hub}")
}

pub struct Message<'a> {
    pub method: &'a Method,
    pub target: &'a str,
    /// In pieces.
    pub body: &'a [Uint8Array],
    /// Whether it does no harm if the hub gets it twice.
    pub is_repeatable: bool,
}

impl Message<'_> {
    pub async fn send(&self, env: &Env, hub: HubNumber) -> Result<web_sys::Response, ApiError> {
        self.call(env, hub, None).await
    }

    /// For an answer that is JSON, and is to be looked into.
    pub async fn ask(&self, env: &Env, hub: HubNumber) -> Result<Response, ApiError> {
        self.read(self.send(env, hub).await?).await
    }

    /// Like [`Self::ask`], but dropping the future ends the call and frees its connection.
    pub async fn ask_abortably(&self, env: &Env, hub: HubNumber) -> Result<Response, ApiError> {
        let controller = AbortController::new().map_err(unavailable)?;
        let (signal, mut guard) = (controller.signal(), AbortOnDrop(Some(controller)));
        let response = async { self.read(self.call(env, hub, Some(&signal)).await?).await }.await;
        guard.0 = None;
        response
    }

    /// Retries a passing failure on a fresh stub, because some senders, such as GitHub, never retry.
    async fn call(
        &self,
        env: &Env,
        hub: HubNumber,
        signal: Option<&AbortSignal>,
    ) -> Result<web_sys::Response, ApiError> {
        let (url, retry_until) = (format!("https://hub{}", self.target), now() + RETRY_TIME);
        let mut pauses = RETRY_PAUSES.iter().filter(|_| self.is_repeatable);
        loop {
            let sent = runtime::stub_of(env, "HUB", &hub_name(hub)).and_then(|stub| {
                runtime::send(&stub, &url, self.method.as_str(), self.body.to_vec(), signal)
            });
            let error = match settle(sent).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            match pauses.next().filter(|pause| is_passing(&error) && now() + **pause <= retry_until) {
                Some(pause) => Delay::from(*pause).await,
                None => return Err(unavailable(error)),
            }
        }
    }

    async fn read(&self, response: web_sys::Response) -> Result<Response, ApiError> {
        let body = body::whole(response.array_buffer()).await.map_err(unavailable)?.to_vec();
        let status = StatusCode::from_u16(response.status()).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
        // A sender would take the 404 of a Hub that still runs older code for "no such source".
        if status == StatusCode::NOT_FOUND && protocol::is_internal(self.target) {
            return Err(protocol::other_version());
        }
        Ok(Response { status, ..Response::bytes(Response::JSON, body) })
    }
}

/// An overloaded object is left alone. A reset is marked overloaded too, but the next call meets a new object.
fn is_passing(error: &JsValue) -> bool {
    let is = |flag| property(error, flag).is_truthy();
    is("durableObjectReset") || is("retryable") && !is("overloaded")
}

struct AbortOnDrop(Option<AbortController>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        if let Some(controller) = &self.0 {
            controller.abort();
        }
    }
}
