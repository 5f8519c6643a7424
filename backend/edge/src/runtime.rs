//! The runtime's own functions. Every one that can throw is marked `catch`, because an exception that
//! passes through wasm ends the isolate.

use std::{pin::pin, time::Duration};

use futures_util::future::{Either, select};
use switchboard_engine::Response;
use switchboard_shared::{
    Timestamp,
    api::{ApiError, ErrorCode},
    limits,
};
use wasm_bindgen::prelude::*;
use worker::{
    Delay, Env,
    js_sys::{self, Function, Promise, Reflect, Uint8Array},
    wasm_bindgen_futures::JsFuture,
    web_sys,
    worker_sys::DurableObjectNamespace,
};

#[wasm_bindgen(module = "/src/glue.js")]
extern "C" {
    #[wasm_bindgen(catch, js_name = headerText)]
    pub fn header_text(request: &web_sys::Request) -> Result<String, JsValue>;

    #[wasm_bindgen(catch, js_name = header)]
    fn try_header(message: &JsValue, name: &str) -> Result<Option<String>, JsValue>;

    #[wasm_bindgen(catch, js_name = readerOf)]
    pub fn reader_of(message: &JsValue, reuse: bool) -> Result<Function, JsValue>;

    /// A binding's objects, within the deployment's jurisdiction.
    #[wasm_bindgen(catch, js_name = namespaceOf)]
    pub fn namespace_of(env: &JsValue, binding: &str) -> Result<DurableObjectNamespace, JsValue>;

    #[wasm_bindgen(catch, js_name = stubOf)]
    pub fn stub_of(env: &JsValue, binding: &str, name: &str) -> Result<JsValue, JsValue>;

    #[wasm_bindgen(catch)]
    pub fn send(
        stub: &JsValue,
        url: &str,
        method: &str,
        body: Vec<Uint8Array>,
        signal: Option<&web_sys::AbortSignal>,
    ) -> Result<Promise, JsValue>;

    #[wasm_bindgen(catch)]
    pub fn post(
        url: &str,
        header_text: &str,
        body: &Uint8Array,
        signal: &web_sys::AbortSignal,
        most: usize,
    ) -> Result<Promise, JsValue>;

    #[wasm_bindgen(catch)]
    fn respond(
        status: u16,
        content_type: &str,
        retry_after: Option<&str>,
        body: &JsValue,
    ) -> Result<web_sys::Response, JsValue>;
}

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch, js_namespace = crypto, js_name = getRandomValues)]
    pub fn fill_randomly(bytes: &mut [u8]) -> Result<(), JsValue>;
}

/// A header of a request or response.
pub fn header(message: &JsValue, name: &str) -> Option<String> {
    try_header(message, name).ok().flatten()
}

pub fn now() -> Timestamp {
    Timestamp::from_millis(js_sys::Date::now() as i64)
}

pub async fn settle<T: JsCast>(promise: Result<Promise, JsValue>) -> Result<T, JsValue> {
    JsFuture::from(promise?).await.map(JsCast::unchecked_into)
}

/// `None` if the time ran out first. The timer is cleared either way, so it keeps no object awake.
pub async fn within<T>(time: Duration, work: impl Future<Output = T>) -> Option<T> {
    match select(pin!(work), Delay::from(time)).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}

/// Yields to the requests that have already arrived, so that they can join a batch.
pub async fn let_others_in() {
    Delay::from(Duration::ZERO).await;
}

pub fn to_js(response: &Response) -> Result<web_sys::Response, JsValue> {
    let body = Uint8Array::from(&*response.body);
    respond(response.status.as_u16(), &response.content_type, response.retry_after(), &body)
}

pub fn property(object: &JsValue, name: &str) -> JsValue {
    Reflect::get(object, &name.into()).unwrap_or_default()
}

pub fn message_of(error: &JsValue) -> String {
    error
        .as_string()
        .or_else(|| property(error, "message").as_string())
        .unwrap_or_else(|| "an unknown error".into())
}

/// A variable or secret as text, whichever type wrangler.toml gave it. An unset one is null on workerd.
pub fn variable(env: &Env, name: &str) -> Option<String> {
    let value = property(env, name);
    value
        .as_string()
        .or_else(|| value.as_f64().map(|number| number.to_string()))
        .or_else(|| value.as_bool().map(|flag| flag.to_string()))
}

pub fn hub_count(env: &Env) -> Result<u8, ApiError> {
    let count = variable(env, "HUBS").map_or(Some(1), |text| text.trim().parse().ok());
    count.filter(|count| (1..=limits::HUBS).contains(count)).ok_or_else(|| {
        ErrorCode::Unavailable.because(format!(
            "HUBS must be a number from 1 to {}. Correct it in wrangler.toml.",
            limits::HUBS
        ))
    })
}

/// The path and query of a request.
pub fn target_of(url: &str) -> &str {
    let after_scheme = url.split_once("://").map_or(url, |(_, rest)| rest);
    after_scheme.find('/').and_then(|start| after_scheme.get(start..)).unwrap_or("/")
}

pub fn method_of(request: &web_sys::Request) -> http::Method {
    request.method().parse().unwrap_or(http::Method::TRACE)
}

pub fn unavailable(error: JsValue) -> ApiError {
    ErrorCode::Unavailable
        .because(format!("The server could not finish this ({}). Try again.", message_of(&error)))
}
