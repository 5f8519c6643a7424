//! Handing tries to Courier objects, never more than each has connections for.

use std::{cell::RefCell, collections::VecDeque, rc::Rc, time::Duration};

use switchboard_engine::outbound::{Dispatch, Ending, Report, Ticket};
use switchboard_shared::Timestamp;
use wasm_bindgen::JsValue;
use worker::{
    console_error,
    js_sys::{Promise, Uint8Array},
    web_sys,
};

use super::Object;
use crate::{
    body::Chunks,
    link,
    packing::pack,
    protocol::{self, CONNECTIONS, Order, Receipt},
    runtime::{self, message_of, now, settle, within},
};

/// A Courier that failed, or is still busy for this Hub's earlier life, is passed over for this long.
const REST: Duration = Duration::from_secs(5);
/// A large body goes by itself, so that the small ones do not wait for it to be copied.
const BATCH_BYTES: usize = 1 << 20;
/// How long past the latest possible end of a batch the Hub waits for its receipts.
const RECEIPT_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Couriers {
    /// Claimed, and waiting for an alarm that has calls left.
    queued: RefCell<VecDeque<Dispatch>>,
    known: RefCell<Vec<Courier>>,
}

#[derive(Default)]
struct Courier {
    tries: usize,
    rests_until: Timestamp,
    stub: Option<JsValue>,
}

impl Couriers {
    pub fn queue(&self, dispatches: Vec<Dispatch>) {
        self.queued.borrow_mut().extend(dispatches);
    }

    pub fn drop_stubs(&self) {
        self.known.borrow_mut().iter_mut().for_each(|courier| courier.stub = None);
    }

    fn next_batch(&self) -> Vec<Dispatch> {
        let (mut queued, mut bytes) = (self.queued.borrow_mut(), 0);
        let fitting = queued.iter().take(CONNECTIONS).take_while(|dispatch| {
            bytes += dispatch.body.len();
            bytes <= BATCH_BYTES
        });
        let size = fitting.count().max(1).min(queued.len());
        queued.drain(..size).collect()
    }

    /// The first Courier with room, so that a quiet server keeps only one awake.
    fn choose(&self, tries: usize) -> usize {
        let (mut known, now) = (self.known.borrow_mut(), now());
        let free = known
            .iter()
            .position(|courier| courier.tries + tries <= CONNECTIONS && courier.rests_until <= now);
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
        let batches = std::iter::repeat_with(|| self.couriers.next_batch()).take(most_calls);
        batches.take_while(|batch| !batch.is_empty()).map(|batch| self.send_batch(&batch)).count()
    }

    fn send_batch(self: &Rc<Self>, dispatches: &[Dispatch]) {
        let number = self.couriers.choose(dispatches.len());
        self.couriers.with(number, |courier| courier.tries += dispatches.len());
        self.usage.borrow_mut().courier_calls += 1;

        let call = self.call_courier(number, dispatches);
        let mut open: Vec<_> = dispatches.iter().map(|dispatch| Some(dispatch.ticket)).collect();
        let latest_end =
            dispatches.iter().map(|dispatch| dispatch.start_by + dispatch.timeout).max().unwrap_or_default();
        let object = self.clone();
        self.state.wait_until(async move {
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
                .for_each(|ticket| object.report(number, ticket, Duration::ZERO, Ending::Lost));
        });
    }

    fn call_courier(&self, number: usize, dispatches: &[Dispatch]) -> Result<Promise, JsValue> {
        let stub = match self.couriers.with(number, |courier| courier.stub.clone()).flatten() {
            Some(stub) => stub,
            None => {
                let hub = self.with_engine(|engine| engine.host().hub).map_err(|error| error.message)?;
                link::namespace(&self.env, "COURIER").get_by_name(&format!("courier-{hub}-{number}"))?.into()
            }
        };
        let now = now();
        let order = |dispatch: &Dispatch| {
            let (url, headers) = (dispatch.url().as_str().to_owned(), dispatch.headers(now));
            let (timeout_ms, start_by_ms) = (dispatch.timeout.as_millis() as u64, dispatch.start_by.millis());
            (Order { url, headers, timeout_ms, start_by_ms }, Uint8Array::from(&*dispatch.body))
        };
        let packed = pack(&dispatches.iter().map(order).collect::<Vec<_>>())?;
        let call = runtime::send(&stub, protocol::COURIER, "POST", &packed);
        self.couriers.with(number, |courier| courier.stub = Some(stub));
        call
    }

    async fn collect_receipts(
        self: &Rc<Self>,
        number: usize,
        call: Result<Promise, JsValue>,
        open: &mut [Option<Ticket>],
    ) -> Result<(), JsValue> {
        let (mut chunks, mut unread) =
            (Chunks::of(settle::<web_sys::Response>(call).await?.body()), Vec::new());
        while let Some(chunk) = chunks.next().await? {
            unread.extend(chunk.to_vec());
            while let Ok((Receipt { position, took_ms, ending }, rest)) = postcard::take_from_bytes(&unread) {
                unread = rest.to_vec();
                if let Some(ticket) = open.get_mut(position).and_then(Option::take) {
                    self.report(number, ticket, Duration::from_millis(took_ms), ending);
                }
            }
        }
        Ok(())
    }

    fn report(self: &Rc<Self>, number: usize, ticket: Ticket, took: Duration, ending: Ending) {
        self.couriers.with(number, |courier| {
            courier.tries -= 1;
            if matches!(ending, Ending::NotStarted | Ending::Lost) {
                (courier.rests_until, courier.stub) = (now() + REST, None);
            }
        });
        self.group.borrow_mut().reports.push(Report { ticket, took, ending });
        self.commit_soon();
    }
}
