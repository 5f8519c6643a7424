//! Sending one try, and naming why it failed.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    time::Duration,
};

use switchboard_engine::{transport::TryResult, transport::address::PRIVATE_ADDRESS};
use switchboard_shared::{Timestamp, limits::ANSWER_BYTES, model::Outcome};
use wasm_bindgen::prelude::*;
use worker::{
    js_sys::{Array, Uint8Array},
    web_sys::AbortSignal,
};

use crate::{
    protocol::Order,
    runtime::{self, message_of, now, settle},
};

/// How long after an answer the runtime may still hold its connection open.
const KEPT_ALIVE_FOR: Duration = Duration::from_secs(90);
const CONNECTION_LOST: &str = "Network connection lost";
const CLOSED_WITHOUT_ANSWER: &str = "the connection closed without a valid answer (Cloudflare's 520)";

// When each host last answered. The runtime does not say whether it used a connection again, so this has to tell.
thread_local!(static ANSWERED_AT: RefCell<BTreeMap<String, Timestamp>> = RefCell::default());

/// A receiver may close a kept-alive connection just as a request sets out. That request is sent once more.
pub async fn post(
    order: &Order,
    body: &Uint8Array,
    signal: AbortSignal,
    spare_requests: &Cell<usize>,
) -> TryResult {
    let host = order.url.split('/').nth(2).unwrap_or_default();
    let answered_at = ANSWERED_AT.with_borrow(|hosts| hosts.get(host).copied());
    let mut result = post_once(order, body, &signal).await;
    let was_closed = matches!(&result, TryResult::Failed { detail, .. }
        if detail.contains(CONNECTION_LOST) || detail == CLOSED_WITHOUT_ANSWER);
    if was_closed && answered_at.is_some_and(|at| now() < at + KEPT_ALIVE_FOR) && spare_requests.get() > 0 {
        spare_requests.set(spare_requests.get() - 1);
        result = post_once(order, body, &signal).await;
    }
    let now = now();
    ANSWERED_AT.with_borrow_mut(|hosts| match (&result, hosts.get_mut(host)) {
        (TryResult::Answered { .. }, Some(at)) => *at = now,
        (TryResult::Answered { .. }, None) => {
            hosts.retain(|_, at| now < *at + KEPT_ALIVE_FOR);
            hosts.insert(host.to_owned(), now);
        }
        _ => drop(hosts.remove(host)),
    });
    result
}

async fn post_once(order: &Order, body: &Uint8Array, signal: &AbortSignal) -> TryResult {
    match settle::<Array>(runtime::post(&order.url, order.headers.as_text(), body, signal, ANSWER_BYTES))
        .await
    {
        Ok(answer) => {
            let status = answer.get(0).as_f64().unwrap_or_default() as u16;
            let (retry_after, body) =
                (answer.get(1).as_string(), answer.get(2).unchecked_into::<Uint8Array>().to_vec());
            network_failure(status, &body).unwrap_or(TryResult::Answered { status, retry_after, body })
        }
        Err(_) if signal.aborted() => TryResult::timeout(),
        Err(error) => name_the_cause(&error, &order.url),
    }
}

/// On Cloudflare, `fetch` gives most network failures as answers, with statuses of Cloudflare's own.
fn network_failure(status: u16, body: &[u8]) -> Option<TryResult> {
    let mentions = |words| String::from_utf8_lossy(body).contains(words);
    let (cause, detail) = match status {
        520 => (Outcome::Connection, CLOSED_WITHOUT_ANSWER),
        521 => (Outcome::Connection, "the connection was refused (Cloudflare's 521)"),
        522 => (Outcome::Connection, "the connection timed out (Cloudflare's 522)"),
        523 => (Outcome::Connection, "there is no route to the address (Cloudflare's 523)"),
        524 => (Outcome::Timeout, "no answer came in time (Cloudflare's 524)"),
        525 => (Outcome::Tls, "the TLS handshake failed (Cloudflare's 525)"),
        526 => (Outcome::Tls, "the certificate is not valid (Cloudflare's 526)"),
        530 if mentions("1016") || mentions("DNS") => {
            (Outcome::Dns, "the name does not resolve (Cloudflare's 530, error 1016)")
        }
        530 => (Outcome::Connection, "the address cannot be reached (Cloudflare's 530)"),
        _ => return None,
    };
    Some(TryResult::Failed { cause, detail: detail.into() })
}

/// The runtime's errors have only a message to go by.
fn name_the_cause(error: &JsValue, url: &str) -> TryResult {
    let detail = message_of(error).trim_end_matches('.').replace(url, "the address");
    let mentions = |words: &[&str]| words.iter().any(|word| detail.to_lowercase().contains(word));
    let cause = match () {
        () if mentions(&["not allowed"]) => {
            return TryResult::Failed { cause: Outcome::Blocked, detail: PRIVATE_ADDRESS.into() };
        }
        // First, because a certificate for another host is described by its DNS names.
        () if mentions(&["tls", "ssl", "certificate"]) => Outcome::Tls,
        () if mentions(&["dns", "lookup", "resolve"]) => Outcome::Dns,
        () => Outcome::Connection,
    };
    TryResult::Failed { cause, detail }
}
