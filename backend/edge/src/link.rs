//! Calling a Hub object, from the Worker or from another hub.

use std::time::Duration;

use http::{Method, StatusCode};
use switchboard_engine::Response;
use switchboard_shared::{HubNumber, api::ApiError};
use wasm_bindgen::JsCast;
use worker::{Delay, Env, js_sys::Uint8Array, web_sys, worker_sys::DurableObjectNamespace};

use crate::{
    body,
    runtime::{self, property, settle, unavailable},
};

const RETRY_PAUSES: [Duration; 3] =
    [Duration::from_millis(50), Duration::from_millis(250), Duration::from_secs(1)];

pub fn namespace(env: &Env, binding: &str) -> DurableObjectNamespace {
    property(env, binding).unchecked_into()
}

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
    /// A failure that the platform marks retryable is tried again on a fresh stub, since GitHub will not
    /// try again for us. An overloaded object is left alone.
    pub async fn send(&self, env: &Env, hub: HubNumber) -> Result<web_sys::Response, ApiError> {
        let url = format!("https://hub{}", self.target);
        let mut pauses = RETRY_PAUSES.iter().filter(|_| self.is_repeatable);
        loop {
            let stub = namespace(env, "HUB").get_by_name(&hub_name(hub));
            let sent =
                stub.and_then(|stub| runtime::send(&stub, &url, self.method.as_str(), self.body.to_vec()));
            let error = match settle(sent).await {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            let is_retryable =
                property(&error, "retryable").is_truthy() && !property(&error, "overloaded").is_truthy();
            match pauses.next().filter(|_| is_retryable) {
                Some(pause) => Delay::from(*pause).await,
                None => return Err(unavailable(error)),
            }
        }
    }

    /// For an answer that is JSON, and is to be looked into.
    pub async fn ask(&self, env: &Env, hub: HubNumber) -> Result<Response, ApiError> {
        let response = self.send(env, hub).await?;
        let body = body::whole(response.array_buffer()).await.map_err(unavailable)?.to_vec();
        let status = StatusCode::from_u16(response.status()).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
        Ok(Response { status, ..Response::bytes(Response::JSON, body) })
    }
}
