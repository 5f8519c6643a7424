//! A Courier lends a Hub its six connections. It stores nothing: if it dies, the Hub's claims run out and
//! the tries are made again.

use std::{cell::Cell, collections::BTreeMap, rc::Rc, time::Duration};

use futures_channel::mpsc;
use futures_util::{StreamExt, future::join_all, stream};
use switchboard_engine::{address::PRIVATE_ADDRESS, outbound::Ending};
use switchboard_shared::{limits::ANSWER_BYTES, model::Outcome};
use wasm_bindgen::{JsCast, JsValue};
use worker::{
    DurableObject, Env, Request, Response, State, durable_object,
    js_sys::{Array, Uint8Array},
    web_sys::{AbortController, AbortSignal},
};

use crate::{
    body,
    packing::unpack,
    protocol::{CONNECTIONS, Order, Receipt},
    runtime::{self, message_of, now, settle, within},
};

/// A batch that ends this quickly is answered in one piece, which is cheaper than a stream. Any other gets
/// its headers now, so that a hanging destination holds none of the Hub's own connections.
const QUICK: Duration = Duration::from_millis(100);

#[durable_object(fetch)]
pub struct Courier {
    state: State,
    /// A Hub keeps count too, but forgets when it is reset.
    busy: Rc<Cell<usize>>,
}

impl DurableObject for Courier {
    fn new(state: State, _: Env) -> Self {
        Self { state, busy: Rc::default() }
    }

    async fn fetch(&self, request: Request) -> worker::Result<Response> {
        let orders = unpack::<Order, _>(&body::whole(request.inner().array_buffer()).await?)
            .ok_or("unreadable batch")?;
        let (sender, mut receipts) = mpsc::unbounded();
        let mut by_timeout: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (position, (order, body)) in orders.into_iter().enumerate() {
            by_timeout.entry(order.timeout_ms).or_default().push((position, order, body));
        }
        for (timeout_ms, orders) in by_timeout {
            let carrying = carry(
                orders,
                Duration::from_millis(timeout_ms),
                AbortController::new()?,
                self.busy.clone(),
                sender.clone(),
            );
            self.state.wait_until(carrying);
        }
        drop(sender);
        let mut early = Vec::new();
        let gather = async {
            while let Some(receipt) = receipts.next().await {
                early.extend(receipt);
            }
        };
        match within(QUICK, gather).await {
            Some(()) => Response::from_bytes(early),
            None => Response::from_stream(stream::iter([early]).chain(receipts).map(Ok::<_, worker::Error>)),
        }
    }
}

/// Tries that start together with one timeout share a timer.
async fn carry(
    orders: Vec<(usize, Order, Uint8Array)>,
    timeout: Duration,
    abort: AbortController,
    busy: Rc<Cell<usize>>,
    receipts: mpsc::UnboundedSender<Vec<u8>>,
) {
    let signal = abort.signal();
    let carry_one = async |(position, order, body): (usize, Order, Uint8Array)| {
        let started = now();
        let mut ending = Ending::NotStarted;
        if started.millis() <= order.start_by_ms && busy.get() < CONNECTIONS {
            busy.set(busy.get() + 1);
            ending = post(&order, &body, &signal).await;
            busy.set(busy.get() - 1);
        }
        let receipt = Receipt { position, took_ms: now().since(started).as_millis() as u64, ending };
        receipts.unbounded_send(postcard::to_allocvec(&receipt).unwrap_or_default()).ok();
    };
    let mut all = join_all(orders.into_iter().map(|order| Box::pin(carry_one(order))));
    if within(timeout, &mut all).await.is_none() {
        abort.abort();
        all.await;
    }
}

async fn post(order: &Order, body: &Uint8Array, signal: &AbortSignal) -> Ending {
    match settle::<Array>(runtime::post(&order.url, order.headers.as_text(), body, signal, ANSWER_BYTES))
        .await
    {
        Ok(answer) => Ending::Answered {
            status: answer.get(0).as_f64().unwrap_or_default() as u16,
            retry_after: answer.get(1).as_string(),
            body: answer.get(2).unchecked_into::<Uint8Array>().to_vec(),
        },
        Err(_) if signal.aborted() => Ending::timeout(),
        Err(error) => name_the_cause(&error, &order.url),
    }
}

/// The runtime gives only a message to go by.
fn name_the_cause(error: &JsValue, url: &str) -> Ending {
    let detail = message_of(error).replace(url, "the address");
    let mentions = |words: &[&str]| words.iter().any(|word| detail.to_lowercase().contains(word));
    let cause = match () {
        () if mentions(&["not allowed"]) => {
            return Ending::Failed { cause: Outcome::Blocked, detail: PRIVATE_ADDRESS.into() };
        }
        // First, because a certificate for another host is described by its DNS names.
        () if mentions(&["tls", "ssl", "certificate"]) => Outcome::Tls,
        () if mentions(&["dns", "lookup", "resolve"]) => Outcome::Dns,
        () => Outcome::Connection,
    };
    Ending::Failed { cause, detail }
}
