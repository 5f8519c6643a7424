//! What a Hub sends a Courier, and gets back.
//!
//! A request is the length of its orders, the orders, and then their bodies one after another. The answer
//! is one [`Receipt`] for each order, as they end. A deploy can mix versions: change the path with the format.

use serde::{Deserialize, Serialize};
use switchboard_engine::outbound::{Dispatch, Ending};
use switchboard_shared::{Headers, Timestamp};
use worker::js_sys::Uint8Array;

pub const URL: &str = "https://courier/batch/1";
/// How many requests of one object may await their headers. A seventh would queue, and its timeout with it.
pub const CONNECTIONS: usize = 6;

const LENGTH_BYTES: u32 = 4;

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub url: String,
    pub headers: Headers,
    pub timeout_ms: u64,
    pub start_by_ms: i64,
    body_length: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub position: usize,
    pub took_ms: u64,
    pub ending: Ending,
}

pub fn pack(dispatches: &[Dispatch], now: Timestamp) -> postcard::Result<Uint8Array> {
    let order = |dispatch: &Dispatch| Order {
        url: dispatch.url().as_str().to_owned(),
        headers: dispatch.headers(now),
        timeout_ms: dispatch.timeout.as_millis() as u64,
        start_by_ms: dispatch.start_by.millis(),
        body_length: dispatch.body.len() as u32,
    };
    let orders = postcard::to_allocvec(&dispatches.iter().map(order).collect::<Vec<_>>())?;
    let length = (orders.len() as u32).to_le_bytes();
    let pieces =
        || [&length[..], &orders].into_iter().chain(dispatches.iter().map(|dispatch| &*dispatch.body));
    let packed = Uint8Array::new_with_length(pieces().map(|piece| piece.len() as u32).sum());
    let mut start = 0;
    for piece in pieces() {
        let end = start + piece.len() as u32;
        packed.subarray(start, end).copy_from(piece);
        start = end;
    }
    Ok(packed)
}

/// The bodies stay outside wasm memory.
pub fn unpack(packed: &Uint8Array) -> Option<Vec<(Order, Uint8Array)>> {
    let length = u32::from_le_bytes(packed.subarray(0, LENGTH_BYTES).to_vec().try_into().ok()?);
    let mut end = LENGTH_BYTES.checked_add(length)?;
    let orders: Vec<Order> = postcard::from_bytes(&packed.subarray(LENGTH_BYTES, end).to_vec()).ok()?;
    let with_body = |order: Order| {
        end += order.body_length;
        let body = packed.subarray(end - order.body_length, end);
        (order, body)
    };
    Some(orders.into_iter().map(with_body).collect())
}
