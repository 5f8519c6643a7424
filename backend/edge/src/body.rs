//! Reading a body within the limits of size, time and an isolate's 128 MB.

use std::{cell::RefCell, pin::pin, thread::LocalKey, time::Duration};

use futures_util::future::{Either, select};
use switchboard_engine::front::upload::{self, Uploader};
use switchboard_shared::{Timestamp, api::ApiError};
use wasm_bindgen::{JsCast, JsValue};
use worker::{
    Delay,
    js_sys::{ArrayBuffer, Function, Promise, Uint8Array},
    web_sys,
};

use crate::runtime::{chunks_of, header, now, settle, unavailable, within};

/// What the medium bodies of one role may hold together, and the large ones. One that is larger gets in alone.
const POOL_BYTES: usize = 12 << 20;
/// A request that the runtime dropped never gives its room back.
const LONGEST_STAY: Duration = Duration::from_secs(300);
/// Requests of a Worker may not wake each other, so they look for room by themselves.
const LOOK_AGAIN: Duration = Duration::from_millis(25);

/// The sizes of the large bodies in this isolate, and since when each has been there.
#[derive(Default)]
pub struct Room(RefCell<Vec<(usize, Timestamp)>>);

/// Gives its room back when dropped.
pub struct Stay(&'static LocalKey<Room>, (usize, Timestamp));

impl Stay {
    pub async fn begin(room: &'static LocalKey<Room>, bytes: usize) -> Result<Self, ApiError> {
        let give_up_at = now() + upload::WAIT_FOR_ROOM;
        while now() < give_up_at {
            let entered = room.with(|Room(stays)| {
                let mut stays = stays.borrow_mut();
                stays.retain(|(_, since)| now() < *since + LONGEST_STAY);
                let shares_pool =
                    |other: &usize| (*other > upload::MEDIUM_BYTES) == (bytes > upload::MEDIUM_BYTES);
                let held: usize = stays.iter().map(|(bytes, _)| *bytes).filter(shares_pool).sum();
                let fits = held == 0 || held + bytes <= POOL_BYTES;
                let stay = fits.then(|| (bytes, now()));
                stays.extend(stay);
                stay
            });
            if let Some(stay) = entered {
                return Ok(Self(room, stay));
            }
            Delay::from(LOOK_AGAIN).await;
        }
        Err(upload::no_room())
    }
}

impl Drop for Stay {
    fn drop(&mut self) {
        self.0.with(|Room(stays)| {
            let mut stays = stays.borrow_mut();
            if let Some(position) = stays.iter().position(|stay| *stay == self.1) {
                stays.swap_remove(position);
            }
        });
    }
}

pub fn announced_length(request: &web_sys::Request) -> Option<u64> {
    header(request, "content-length")?.parse().ok()
}

/// The body of a request or response, a chunk at a time.
pub struct Chunks(Function);

impl Chunks {
    pub fn of(message: &JsValue) -> Result<Self, JsValue> {
        chunks_of(message).map(Self)
    }

    /// The chunk is good until the next call.
    pub async fn next(&mut self) -> Result<Option<Uint8Array>, JsValue> {
        let chunk: Uint8Array = settle(self.0.call0(&JsValue::UNDEFINED).map(JsCast::unchecked_into)).await?;
        Ok((!chunk.is_undefined()).then_some(chunk))
    }

    /// Reads on for a moment before a refusal, while bytes keep coming. Closing at once would reset the
    /// connection before the sender, who is still writing, has seen the answer.
    async fn discard(mut self) {
        let drain =
            async { while let Some(Ok(Some(_))) = within(Duration::from_millis(500), self.next()).await {} };
        within(Duration::from_secs(2), drain).await;
    }
}

pub async fn whole(promise: Result<Promise, JsValue>) -> Result<Uint8Array, JsValue> {
    settle::<ArrayBuffer>(promise).await.map(|buffer| Uint8Array::new(&buffer))
}

pub enum Read {
    /// It stays outside wasm memory, which never shrinks.
    Body(Uint8Array, Option<Stay>),
    TooLarge(u64),
}

/// Reads a request's body. A sender's small one has to be there before `timer` ends.
pub async fn from_outside(
    request: &web_sys::Request,
    announced: Option<u64>,
    limit: usize,
    uploader: Uploader,
    timer: &mut Delay,
) -> Result<Read, ApiError> {
    thread_local!(static ROOM: Room = Room::default());
    if uploader == Uploader::Sender && announced.is_some_and(|size| size <= upload::FREE_BYTES as u64) {
        return match select(pin!(whole(request.array_buffer())), timer).await {
            Either::Left((Ok(body), _)) => Ok(Read::Body(body, None)),
            _ => Err(upload::stalled()),
        };
    }
    let mut chunks = Chunks::of(request).map_err(unavailable)?;
    if let Some(size) = announced.filter(|size| *size > limit as u64) {
        chunks.discard().await;
        return Ok(Read::TooLarge(size));
    }
    let (mut buffer, mut received, mut stay, mut began) = (Uint8Array::new_with_length(0), 0, None, now());
    loop {
        let next = within(uploader.patience(received, now().since(began)), chunks.next()).await;
        let Some(chunk) = next.and_then(Result::ok).ok_or_else(upload::stalled)? else { break };
        let size = received + chunk.length() as usize;
        let expected = announced.map_or(limit, |size| size as usize);
        if size > expected {
            drop((buffer, stay));
            chunks.discard().await;
            return Ok(Read::TooLarge(size as u64));
        }
        if size > buffer.length() as usize {
            // It takes its room once it has really sent its free part, so announcing a size holds nothing.
            if size > upload::FREE_BYTES {
                stay = Some(Stay::begin(&ROOM, expected).await?);
                began = now();
            }
            let larger = Uint8Array::new_with_length(if stay.is_some() {
                expected
            } else {
                upload::FREE_BYTES
            } as u32);
            larger.set(&buffer, 0);
            buffer = larger;
        }
        buffer.set(&chunk, received as u32);
        received = size;
    }
    Ok(Read::Body(buffer.subarray(0, received as u32), stay))
}

/// Reads what the Worker sends, whose size it has checked, straight into wasm memory.
pub async fn from_worker(request: &web_sys::Request) -> Result<(Vec<u8>, Option<Stay>), ApiError> {
    thread_local!(static ROOM: Room = Room::default());
    let Some(size) =
        announced_length(request).map(|size| size as usize).filter(|size| *size > upload::FREE_BYTES)
    else {
        return Ok((whole(request.array_buffer()).await.map_err(unavailable)?.to_vec(), None));
    };
    let stay = Stay::begin(&ROOM, size).await?;
    let (mut chunks, mut bytes) = (Chunks::of(request).map_err(unavailable)?, Vec::with_capacity(size));
    while let Some(chunk) = chunks.next().await.map_err(unavailable)? {
        bytes.append(&mut chunk.to_vec());
    }
    Ok((bytes, Some(stay)))
}
