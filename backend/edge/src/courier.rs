//! A Courier lends a Hub its six connections. It stores nothing: if it dies, the Hub's leases expire and
//! the tries are made again.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    pin::pin,
    rc::Rc,
    time::Duration,
};

use futures_channel::{mpsc, oneshot};
use futures_util::{
    FutureExt, StreamExt,
    future::{Either, Shared, join_all, select},
};
use http::StatusCode;
use switchboard_engine::{Response, transport::TryResult};
use switchboard_shared::{Timestamp, api::ErrorCode};
use wasm_bindgen::prelude::*;
use worker::{
    Delay,
    js_sys::{Promise, Uint8Array},
    wasm_bindgen_futures::{future_to_promise, spawn_local},
    web_sys::{self, AbortController, AbortSignal},
};

use crate::{
    body,
    outbound::post,
    packing::unpack,
    protocol::{self, CONNECTIONS, MOST_REQUESTS, Order, Receipt},
    runtime::{self, now, within},
};

#[wasm_bindgen]
pub struct Courier {
    /// The free connections. The Hub counts them too, but loses its count when it is reset.
    idle: Rc<RefCell<Vec<Slot>>>,
}

#[wasm_bindgen]
impl Courier {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self { idle: Rc::new(RefCell::new((0..CONNECTIONS).map(|_| Slot::default()).collect())) }
    }

    pub fn fetch(&self, request: web_sys::Request) -> Promise {
        future_to_promise(take_batch(request, self.idle.clone()))
    }
}

/// The right to one connection. Its abort controller is used again until a try times out.
#[derive(Default)]
struct Slot(Option<(AbortController, AbortSignal)>);

struct Batch {
    waiting: RefCell<VecDeque<(usize, (Order, Uint8Array))>>,
    /// Until this ends, no try can time out, so none needs a timer of its own.
    quick_time: Shared<Delay>,
    receipts: mpsc::UnboundedSender<Vec<u8>>,
    /// How many requests the invocation may make beyond one for each try.
    spare_requests: Cell<usize>,
}

/// A batch that ends within its quick time is answered in one piece, which is cheaper than a stream. Otherwise
/// the answer's headers go out at that time, so that a hanging destination holds none of the Hub's
/// connections, and the tries that have not started are handed back.
async fn take_batch(request: web_sys::Request, idle: Rc<RefCell<Vec<Slot>>>) -> Result<JsValue, JsValue> {
    let packed = body::whole(request.array_buffer()).await?;
    if request.url() != protocol::COURIER {
        return runtime::to_js(&ErrorCode::NotFound.because("This Courier is of another version.").into())
            .map(Into::into);
    }
    let orders: Vec<(Order, _)> = unpack(&packed).ok_or("unreadable batch")?;
    let quick = orders.iter().map(|(order, _)| order.quick_time).min().unwrap_or_default();
    let (sender, receipts) = mpsc::unbounded();
    let left_idle = idle.borrow().len().saturating_sub(orders.len());
    let slots = idle.borrow_mut().split_off(left_idle);
    let batch = Rc::new(Batch {
        spare_requests: Cell::new(MOST_REQUESTS.saturating_sub(orders.len())),
        waiting: RefCell::new(orders.into_iter().enumerate().collect()),
        quick_time: Delay::from(quick).shared(),
        receipts: sender,
    });
    let carrying = join_all(slots.into_iter().map(|slot| batch.clone().carry_with(slot, idle.clone())));
    // In a task of its own from the start, because a `Delay` only ever wakes the task that first polled it.
    let (is_carrying, carried) = oneshot::channel::<()>();
    spawn_local(carrying.map(|_| drop(is_carrying)));
    let is_over = matches!(select(carried, batch.quick_time.clone()).await, Either::Left(_));
    for (position, _) in batch.waiting.take() {
        batch.report(Receipt { position, took: Duration::ZERO, result: TryResult::NotStarted });
    }
    drop(batch);
    if is_over {
        return runtime::to_js(&Response::bytes(Response::BINARY, receipts.concat().await)).map(Into::into);
    }
    let stream = worker::Response::from_stream(receipts.map(Ok::<_, worker::Error>))?;
    Ok(web_sys::Response::from(stream.with_status(StatusCode::ACCEPTED.as_u16())).into())
}

impl Batch {
    async fn carry_with(self: Rc<Self>, mut slot: Slot, idle: Rc<RefCell<Vec<Slot>>>) {
        let next = || self.waiting.borrow_mut().pop_front();
        while let Some((position, (order, body))) = next() {
            let started = now();
            let result = match started.millis() <= order.start_by_ms {
                true => self.carry(&mut slot, &order, &body, started + order.timeout).await,
                false => None,
            };
            let result = result.unwrap_or(TryResult::NotStarted);
            self.report(Receipt { position, took: now().since(started), result });
        }
        idle.borrow_mut().push(slot);
    }

    /// `None` if it was not sent.
    async fn carry(
        &self,
        slot: &mut Slot,
        order: &Order,
        body: &Uint8Array,
        until: Timestamp,
    ) -> Option<TryResult> {
        let make = || AbortController::new().ok().map(|abort| (abort.clone(), abort.signal()));
        let (abort, signal) = slot.0.take().or_else(make)?;
        let mut posting = pin!(post(order, body, signal.clone(), &self.spare_requests));
        let result = match select(&mut posting, self.quick_time.clone()).await {
            Either::Left((result, _)) => Some(result),
            Either::Right(_) => within(until.since(now()), &mut posting).await,
        };
        if result.is_none() {
            abort.abort();
            // Its status may have come in time, with only the rest of the answer late.
            return Some(posting.await);
        }
        slot.0 = Some((abort, signal));
        result
    }

    fn report(&self, receipt: Receipt) {
        self.receipts.unbounded_send(postcard::to_allocvec(&receipt).unwrap_or_default()).ok();
    }
}
