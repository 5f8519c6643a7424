//! Calling Courier objects, and collecting their receipts.

use std::{cell::RefCell, rc::Rc, time::Duration};

use http::StatusCode;
use switchboard_engine::transport::{Dispatch, LatencyClass, Report, TryId, TryResult};
use switchboard_shared::Timestamp;
use wasm_bindgen::JsValue;
use worker::{
    console_error,
    js_sys::{Promise, Uint8Array},
    wasm_bindgen_futures::spawn_local,
    web_sys,
};

use super::Object;
use crate::{
    body::{self, Reader},
    packing::pack,
    protocol::{self, CONNECTIONS, Order, Receipt},
    runtime::{self, message_of, now, settle, within},
};

/// A Courier that failed, or handed a try back for want of a connection, is passed over for this long.
const REST: Duration = Duration::from_secs(5);
/// How long a Courier waits for a whole batch before it streams the results instead. The second is for a
/// batch with more tries than connections.
const QUICK: Duration = Duration::from_millis(100);
const QUICK_IN_TURNS: Duration = Duration::from_millis(250);
/// How long past the latest possible end of a batch the Hub waits for its receipts.
const RECEIPT_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Couriers {
    known: RefCell<Vec<Courier>>,
}

#[derive(Default)]
struct Courier {
    tries: usize,
    rests_until: Timestamp,
    stub: Option<JsValue>,
}

impl Couriers {
    pub fn drop_stubs(&self) {
        self.known.borrow_mut().iter_mut().for_each(|courier| courier.stub = None);
    }

    /// The first Courier with room, so that a quiet server keeps only one awake.
    fn choose(&self, tries: usize) -> usize {
        let (mut known, now) = (self.known.borrow_mut(), now());
        let free = known.iter().position(|courier| {
            courier.tries + tries.min(CONNECTIONS) <= CONNECTIONS && courier.rests_until <= now
        });
        free.unwrap_or_else(|| {
            known.push(Courier::default());
            known.len() - 1
        })
    }

    fn with<T>(&self, number: usize, change: impl FnOnce(&mut Courier) -> T) -> Option<T> {
        self.known.borrow_mut().get_mut(number).map(change)
    }
}

impl Object {
    /// Says how many calls it made.
    pub(super) fn send_batches(self: &Rc<Self>, most_calls: usize) -> usize {
        let batches = std::iter::from_fn(|| self.unsent_tries.next_batch(now())).take(most_calls);
        batches.map(|batch| self.send_batch(&batch)).count()
    }

    fn send_batch(self: &Rc<Self>, dispatches: &[Dispatch]) {
        let number = self.couriers.choose(dispatches.len());
        self.couriers.with(number, |courier| courier.tries += dispatches.len());
        self.usage.borrow_mut().courier_calls += 1;

        let call = self.call_courier(number, dispatches);
        let mut open: Vec<_> = dispatches.iter().map(|dispatch| Some(dispatch.try_id)).collect();
        let latest_end =
            dispatches.iter().map(|dispatch| dispatch.start_by + dispatch.timeout).max().unwrap_or_default();
        let object = self.clone();
        spawn_local(async move {
            let collected = within(
                latest_end.since(now()) + RECEIPT_TIME,
                object.collect_receipts(number, call, &mut open),
            )
            .await;
            if let Some(Err(error)) = collected {
                console_error!("a courier failed: {}", message_of(&error));
            }
            open.into_iter()
                .flatten()
                .for_each(|try_id| object.report(number, try_id, Duration::ZERO, TryResult::Lost));
        });
    }

    fn call_courier(&self, number: usize, dispatches: &[Dispatch]) -> Result<Promise, JsValue> {
        let stub = match self.couriers.with(number, |courier| courier.stub.clone()).flatten() {
            Some(stub) => stub,
            None => {
                let hub = self.with_engine(|engine| engine.host().hub).map_err(|error| error.message)?;
                runtime::stub_of(&self.env, "COURIER", &format!("courier-{hub}-{number}"))?
            }
        };
        let now = now();
        let order = |dispatch: &Dispatch| {
            let (url, headers) = (dispatch.url().as_str().to_owned(), dispatch.headers(now));
            let (timeout, start_by_ms) = (dispatch.timeout, dispatch.start_by.millis());
            let quick_time = timeout.min(match dispatch.latency {
                LatencyClass::Hanging => Duration::ZERO,
                _ if dispatches.len() > CONNECTIONS => QUICK_IN_TURNS,
                _ => QUICK,
            });
            (Order { url, headers, timeout, quick_time, start_by_ms }, dispatch.body.clone())
        };
        let packed = pack(&dispatches.iter().map(order).collect::<Vec<_>>())?;
        let call = runtime::send(&stub, protocol::COURIER, "POST", packed, None);
        self.couriers.with(number, |courier| courier.stub = Some(stub));
        call
    }

    async fn collect_receipts(
        self: &Rc<Self>,
        number: usize,
        call: Result<Promise, JsValue>,
        open: &mut [Option<TryId>],
    ) -> Result<(), JsValue> {
        let (response, mut unread) = (settle::<web_sys::Response>(call).await?, Vec::new());
        if response.status() == StatusCode::NOT_FOUND {
            let hand_back = |try_id| self.report(number, try_id, Duration::ZERO, TryResult::NotStarted);
            open.iter_mut().filter_map(Option::take).for_each(hand_back);
            return Ok(());
        }
        let mut take = |chunk: Uint8Array| {
            unread.extend(chunk.to_vec());
            let mut rest = unread.as_slice();
            while let Ok((Receipt { position, took, result }, after)) = postcard::take_from_bytes(rest) {
                rest = after;
                if let Some(try_id) = open.get_mut(position).and_then(Option::take) {
                    self.report(number, try_id, took, result);
                }
            }
            unread = rest.to_vec();
        };
        if response.status() == StatusCode::OK {
            return body::whole(response.array_buffer()).await.map(take);
        }
        let reader = Reader::reusing_its_buffer(&response)?;
        loop {
            match reader.read(1, 4096).await? {
                chunk if chunk.length() == 0 => return Ok(()),
                chunk => take(chunk),
            }
        }
    }

    fn report(self: &Rc<Self>, number: usize, try_id: TryId, took: Duration, result: TryResult) {
        self.couriers.with(number, |courier| {
            courier.tries -= 1;
            if matches!(result, TryResult::NotStarted | TryResult::Lost) {
                (courier.rests_until, courier.stub) = (now() + REST, None);
            }
        });
        self.batch.borrow_mut().reports.push(Report { try_id, took, result });
        self.commit_soon();
    }
}
