//! Reading a body within the limits of size, time and an isolate's 128 MB.

use std::{cell::Cell, time::Duration};

use bytes::Bytes;
use switchboard_engine::{
    Buffer,
    front::upload::{self, Budget, Head, Permit, Pool, PoolSizes, Runtime, Transfer},
};
use switchboard_shared::{Timestamp, api::ApiError};
use wasm_bindgen::{JsCast, JsValue};
use worker::{
    Delay,
    js_sys::{ArrayBuffer, Function, Promise, Uint8Array},
    web_sys,
};

use crate::runtime::{header, now, reader_of, settle, unavailable, within};

const MIB: usize = 1 << 20;
/// A body has several copies on its way to storage, and they may all be in one isolate.
const WORKER_LIMITS: PoolSizes = PoolSizes {
    tiny: 4 * MIB,
    small: 6 * MIB,
    medium: 4 * MIB,
    // One upload may pass a pool's size, so only one at a time needs the shared buffer.
    large: Buffer::LARGE_BYTES,
    scratch: 12 * MIB,
    queue: 2 * MIB,
    lease: Some(Duration::from_secs(60)),
};
/// A Hub that is reset leaks its permits, and holds none for long otherwise.
const HUB_LEASE: Duration = Duration::from_secs(15);
const HUB_LIMITS: PoolSizes = PoolSizes { lease: Some(HUB_LEASE), ..WORKER_LIMITS };

// Separate, because a Worker keeps its permit while it waits for a Hub in the same isolate.
thread_local! {
    static WORKER_BUDGET: Budget = Budget::new(WORKER_LIMITS);
    static HUB_BUDGET: Budget = Budget::new(HUB_LIMITS);
    /// The size of the large body that a Hub holds, and when its last piece came. The budget admits one at a time.
    static ARRIVING: Cell<(usize, Timestamp)> = const { Cell::new((0, Timestamp::EPOCH)) };
}

struct Isolate;

impl Runtime for Isolate {
    type Sleep = Delay;

    fn now(&self) -> Timestamp {
        now()
    }

    fn sleep(&self, time: Duration) -> Delay {
        Delay::from(time)
    }
}

pub fn announced_length(request: &web_sys::Request) -> Option<u64> {
    header(request, "content-length")?.parse().ok()
}

/// Reads the body of a request or response in pieces.
pub struct Reader(Function);

impl Reader {
    /// Each piece is good until the next read.
    pub fn reusing_its_buffer(message: &JsValue) -> Result<Self, JsValue> {
        reader_of(message, true).map(Self)
    }

    /// Gives fewer than `least` bytes only at the body's end.
    pub async fn read(&self, least: usize, most: usize) -> Result<Uint8Array, JsValue> {
        let piece = self.0.call2(&JsValue::UNDEFINED, &least.into(), &most.into());
        settle(piece.map(JsCast::unchecked_into)).await
    }

    /// Reads on for a moment before a refusal, while bytes keep coming. Closing at once would reset the
    /// connection before the sender, who is still writing, has seen the answer.
    async fn discard(self, announced: Option<u64>, header_bytes: usize) {
        let is_small = announced.is_some_and(|size| size <= upload::SMALL_BYTES as u64);
        let piece = if is_small { 6 << 10 } else { 128 << 10 };
        let bytes = upload::REQUEST_BYTES + 2 * header_bytes + piece;
        let Some(_permit) = WORKER_BUDGET.with(|budget| budget.try_reserve(Pool::Scratch, bytes, now()))
        else {
            return;
        };
        let drain = async {
            while let Some(Ok(read)) = within(Duration::from_secs(1), self.read(piece, piece)).await
                && read.length() as usize == piece
            {}
        };
        within(Duration::from_secs(if is_small { 5 } else { 2 }), drain).await;
    }
}

pub async fn whole(promise: Result<Promise, JsValue>) -> Result<Uint8Array, JsValue> {
    settle::<ArrayBuffer>(promise).await.map(|buffer| Uint8Array::new(&buffer))
}

/// A body in the pieces that it was read in. They stay outside wasm memory, which never shrinks.
#[derive(Clone, Default)]
pub struct Pieces(pub Vec<Uint8Array>);

impl Pieces {
    pub fn len(&self) -> usize {
        self.0.iter().map(|piece| piece.length() as usize).sum()
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.len());
        self.0.iter().for_each(|piece| append(&mut bytes, piece));
        bytes
    }
}

fn append(bytes: &mut Vec<u8>, piece: &Uint8Array) {
    let start = bytes.len();
    bytes.resize(start + piece.length() as usize, 0);
    if let Some(end) = bytes.get_mut(start..) {
        piece.copy_to(end);
    }
}

pub struct Received {
    /// The error is the size at which the body passed its limit.
    pub body: Result<Pieces, u64>,
    /// To be kept as long as the body.
    pub permit: Permit,
    /// It is still running, and using it again is cheaper than starting another.
    pub timer: Delay,
}

/// Reads the body of a request from a sender or an operator.
pub async fn from_outside(request: &web_sys::Request, head: Head) -> Result<Received, ApiError> {
    let mut transfer = WORKER_BUDGET.with(|budget| Transfer::new(Isolate, budget, head));
    let mut reader = None;
    let outcome = match head.excess() {
        Some(size) => Err(Unread::TooLarge(size)),
        None => read_pieces(request, head, &mut transfer, &mut reader).await,
    };
    let refusal = match outcome {
        Ok(pieces) => {
            let (permit, timer) = transfer.finish();
            return Ok(Received { body: Ok(pieces), permit, timer });
        }
        Err(Unread::Stalled(error)) => return Err(error),
        Err(Unread::NoMemory(error)) => Err(error),
        Err(Unread::TooLarge(size)) => Ok(size),
    };
    drop(transfer);
    let reader = reader.map_or_else(|| Reader::reusing_its_buffer(request), Ok).map_err(unavailable)?;
    reader.discard(head.announced, head.header_bytes).await;
    // The headers of a webhook that is too large still go to its hub.
    let size = refusal?;
    let mut transfer =
        WORKER_BUDGET.with(|budget| Transfer::new(Isolate, budget, Head { announced: Some(0), ..head }));
    transfer.reserve_piece(0).await?;
    let (permit, timer) = transfer.finish();
    Ok(Received { body: Err(size), permit, timer })
}

/// Why a body was not read to its end.
enum Unread {
    TooLarge(u64),
    NoMemory(ApiError),
    Stalled(ApiError),
}

async fn read_pieces(
    request: &web_sys::Request,
    head: Head,
    transfer: &mut Transfer<Isolate>,
    reader: &mut Option<Reader>,
) -> Result<Pieces, Unread> {
    let broke_off = |_| Unread::Stalled(upload::stalled());
    let (mut pieces, mut received) = (Vec::new(), 0);
    loop {
        let size = transfer.reserve_piece(received).await.map_err(Unread::NoMemory)?;
        let read = async {
            match reader {
                Some(reader) => reader.read(size, size).await,
                // Most webhooks are one piece, and this is the cheapest way to read one.
                None if head.announced == Some(size as u64) => whole(request.array_buffer()).await,
                None => reader.insert(Reader(reader_of(request, false)?)).read(size, size).await,
            }
        };
        let piece = transfer.receive(read).await.map_err(Unread::Stalled)?.map_err(broke_off)?;
        let length = piece.length() as usize;
        received += length;
        pieces.push(piece);
        match head.announced {
            _ if received > head.limit => return Err(Unread::TooLarge(received as u64)),
            Some(announced) if announced == received as u64 => return Ok(Pieces(pieces)),
            _ if length == size => {}
            Some(_) => return Err(Unread::Stalled(upload::stalled())),
            None => return Ok(Pieces(pieces)),
        }
    }
}

/// A Hub's right to hold a request's body.
pub struct Held {
    permit: Option<Permit>,
    is_large: bool,
}

impl Held {
    fn renew(&self, size: usize) {
        if let Some(permit) = &self.permit {
            permit.poll(now());
        }
        if self.is_large {
            ARRIVING.set((size, now()));
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.is_large {
            ARRIVING.take();
        }
    }
}

pub fn large_bytes_arriving(now: Timestamp) -> usize {
    let (size, at) = ARRIVING.get();
    if now < at + HUB_LEASE && at < now + HUB_LEASE { size } else { 0 }
}

/// Reads what the Worker or another hub sends, whose size has been checked, straight into wasm memory.
///
/// A small body that is no batch of webhooks needs no permit, so a burst delays neither peer messages nor the API.
pub async fn from_worker(request: &web_sys::Request, has_webhooks: bool) -> Result<(Bytes, Held), ApiError> {
    let size = announced_length(request).unwrap_or(0) as usize;
    let (pool, budget) = (Pool::for_body(size), HUB_BUDGET.with(Budget::clone));
    let permit = match has_webhooks || pool > Pool::Small {
        true => Some(upload::reserve(&Isolate, &budget, pool, size).await?),
        false => None,
    };
    let held = Held { permit, is_large: size > Buffer::LARGE_BYTES };
    if pool <= Pool::Small {
        return Ok((whole(request.array_buffer()).await.map_err(unavailable)?.to_vec().into(), held));
    }
    let (reader, piece_bytes) = (Reader::reusing_its_buffer(request).map_err(unavailable)?, size.min(MIB));
    let mut bytes = Buffer::for_body(size);
    bytes.reserve_exact(size);
    loop {
        held.renew(size);
        let piece = reader.read(piece_bytes, piece_bytes).await.map_err(unavailable)?;
        if piece.length() == 0 {
            return Ok((bytes.into(), held));
        }
        append(&mut bytes, &piece);
    }
}
