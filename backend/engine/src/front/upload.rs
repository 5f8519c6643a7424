//! Reading a request's body within the limits of time and memory. Each host applies this to its own streams.
//!
//! A body is read in pieces, and each piece is charged to the [`Budget`] before it is read. So announcing a
//! size holds little, and an upload that waits for memory leaves its bytes with the sender. While others
//! wait, an upload that stalls is ended early.

mod budget;

use std::{pin::pin, time::Duration};

pub use budget::{Budget, Permit, Pool, PoolSizes};
use budget::{Demand, Status};
use futures_util::future::{Either, select};
use switchboard_shared::{
    Timestamp,
    api::{ApiError, ErrorCode},
    limits::{UPLOAD_RATE, UPLOAD_SILENCE},
};

const TINY_BYTES: usize = 32 << 10;
/// The largest body in the small pool. Nearly all real events are smaller.
pub const SMALL_BYTES: usize = 256 << 10;
const MEDIUM_BYTES: usize = 2 << 20;
/// What a request holds besides its headers and body.
pub const REQUEST_BYTES: usize = 4 << 10;

/// What a body has to bring before it gets a place in its own pool.
const FIRST_PIECE: usize = 4 << 10;
/// What it is charged on entering that pool, so that no more enter than can get well under way.
const ENTRY_BYTES: usize = 384 << 10;
/// At [`UPLOAD_RATE`] this takes less than [`UPLOAD_SILENCE`].
const LARGEST_PIECE: usize = 512 << 10;
/// With [`OPERATOR_SILENCE`], this lets an API call through a link of 4 KiB/s.
const LARGEST_OPERATOR_PIECE: usize = 112 << 10;
const OPERATOR_SILENCE: Duration = Duration::from_secs(30);

const WAIT_IN_SMALL_POOL: Duration = Duration::from_secs(5);
/// A few of the largest bodies fill a pool, and their senders may never try again.
pub const WAIT_FOR_MEMORY: Duration = Duration::from_secs(30);
/// Waiters poll, because one request of a Worker cannot simply wake another.
const POLL_TO_BEGIN: Duration = Duration::from_millis(50);
const POLL_TO_GROW: Duration = Duration::from_millis(10);

/// Time is counted in ticks and not by the clock, so that a pause of the host's own is not held against a sender.
const TICK: Duration = Duration::from_millis(250);
/// While others wait for memory, a piece may take this long, and a second more for each MiB before it.
const SILENCE_WHEN_CONTENDED: Duration = Duration::from_millis(750);

/// What an upload needs from its host.
pub trait Runtime {
    /// A running timer.
    type Sleep: Future<Output = ()> + Unpin;

    /// The present time.
    fn now(&self) -> Timestamp;

    /// Starts a timer.
    fn sleep(&self, time: Duration) -> Self::Sleep;

    /// Whether new connections wait for old ones to end.
    fn is_crowded(&self) -> bool {
        false
    }
}

/// Who is sending a body.
#[derive(Clone, Copy, PartialEq)]
pub enum Uploader {
    /// Anyone. An upload that only trickles would hold its memory for ever, so it has to keep up a rate.
    Sender,
    /// Someone whose token has been checked, and whose link may be slow.
    Operator,
}

/// What is known of a request before its body is read.
#[derive(Clone, Copy)]
pub struct Head {
    /// Who is sending it.
    pub uploader: Uploader,
    /// The size of its headers.
    pub header_bytes: usize,
    /// The Content-Length.
    pub announced: Option<u64>,
    /// The largest body that is allowed.
    pub limit: usize,
}

impl Head {
    /// The announced size, if it is past the limit.
    pub fn excess(&self) -> Option<u64> {
        self.announced.filter(|size| *size > self.limit as u64)
    }

    /// A host holds the headers as they came, and a copy.
    fn overhead(&self) -> usize {
        REQUEST_BYTES + 2 * self.header_bytes
    }

    fn piece_after(&self, received: usize) -> usize {
        let largest = if self.uploader == Uploader::Sender { LARGEST_PIECE } else { LARGEST_OPERATOR_PIECE };
        // One byte past the limit shows that a body of unknown size is too large.
        let most = self.announced.map_or(self.limit + 1, |size| size as usize);
        match received {
            0 if most > TINY_BYTES => FIRST_PIECE,
            _ => (received / 4).clamp(TINY_BYTES, largest).min(most.saturating_sub(received)),
        }
    }
}

/// One body on its way in. Call [`Self::reserve_piece`] and [`Self::receive`] in turn.
pub struct Transfer<R: Runtime> {
    runtime: R,
    budget: Budget,
    head: Head,
    permit: Permit,
    received: usize,
    tick: R::Sleep,
    reading_for: Duration,
    waiting_for: Duration,
}

impl<R: Runtime> Transfer<R> {
    /// It holds no memory until the first piece is reserved.
    pub fn new(runtime: R, budget: &Budget, head: Head) -> Self {
        let permit = budget.permit(head.overhead(), head.uploader == Uploader::Operator, runtime.now());
        let (tick, (reading_for, waiting_for)) = (runtime.sleep(TICK), Default::default());
        Self { runtime, budget: budget.clone(), head, permit, received: 0, tick, reading_for, waiting_for }
    }

    /// Waits for the memory of the piece that follows `received` bytes, and gives its size.
    pub async fn reserve_piece(&mut self, received: usize) -> Result<usize, ApiError> {
        let is_entering = std::mem::replace(&mut self.received, received) == 0 && received > 0;
        if is_entering {
            // Its first piece now counts towards a queue, so that waiting there holds nothing of the tiny pool.
            let is_trusted = self.head.uploader == Uploader::Operator;
            self.permit = self.budget.permit(self.head.overhead() + received, is_trusted, self.runtime.now());
        }
        let piece = self.head.piece_after(received);
        let (size, announced) = (received + piece, self.head.announced.map(|size| size as usize));
        let (pool, bytes) = match announced {
            _ if received == 0 => (Pool::Tiny, size),
            Some(announced) => (Pool::for_body(announced), size.max(announced.min(ENTRY_BYTES))),
            None => (Pool::for_body(size), size),
        };
        let demand = Demand { pool, bytes: self.head.overhead() + bytes, is_last: announced == Some(bytes) };
        let pause = if received == 0 || is_entering { POLL_TO_BEGIN } else { POLL_TO_GROW };
        wait_for(&self.runtime, &self.permit, demand, pause, &mut self.waiting_for).await.map(|()| piece)
    }

    /// Runs the host's read of that piece, unless the sender is too slow.
    pub async fn receive<T>(&mut self, read: impl Future<Output = T>) -> Result<T, ApiError> {
        let (mut read, mut silence) = (pin!(read), Duration::ZERO);
        loop {
            if let Either::Left((piece, _)) = select(&mut read, &mut self.tick).await {
                return Ok(piece);
            }
            self.tick = self.runtime.sleep(TICK);
            silence += TICK;
            self.reading_for += TICK;
            self.check_pace(silence)?;
        }
    }

    fn check_pace(&self, silence: Duration) -> Result<(), ApiError> {
        if self.permit.poll(self.runtime.now()) == Status::Refused {
            return Err(no_memory());
        }
        if self.head.uploader == Uploader::Operator {
            return if silence > OPERATOR_SILENCE { Err(stalled()) } else { Ok(()) };
        }
        let time_at = |rate: usize| Duration::from_millis((self.received / (rate / 1000)) as u64);
        if silence > UPLOAD_SILENCE || self.reading_for > UPLOAD_SILENCE + time_at(UPLOAD_RATE) {
            return Err(stalled());
        }
        let is_in_the_way = silence >= SILENCE_WHEN_CONTENDED + time_at(1 << 20)
            && (self.permit.is_contended() || self.runtime.is_crowded());
        if is_in_the_way { Err(no_memory()) } else { Ok(()) }
    }

    /// Gives the permit, to be kept as long as the body, and the running timer, which a host may use again.
    pub fn finish(self) -> (Permit, R::Sleep) {
        (self.permit, self.tick)
    }
}

/// Waits for all of `bytes` at once. For what comes from the server itself, and cannot stall.
pub async fn reserve(
    runtime: &impl Runtime,
    budget: &Budget,
    pool: Pool,
    bytes: usize,
) -> Result<Permit, ApiError> {
    let (permit, mut waiting_for) = (budget.permit(REQUEST_BYTES, false, runtime.now()), Duration::ZERO);
    let demand = Demand { pool, bytes: REQUEST_BYTES + bytes, is_last: true };
    wait_for(runtime, &permit, demand, POLL_TO_BEGIN, &mut waiting_for).await.map(|()| permit)
}

async fn wait_for(
    runtime: &impl Runtime,
    permit: &Permit,
    demand: Demand,
    pause: Duration,
    waiting_for: &mut Duration,
) -> Result<(), ApiError> {
    let longest = if demand.pool <= Pool::Small { WAIT_IN_SMALL_POOL } else { WAIT_FOR_MEMORY };
    let mut status = permit.ask(demand, runtime.now());
    while status == Status::Waiting && *waiting_for < longest {
        runtime.sleep(pause).await;
        *waiting_for += pause;
        status = permit.poll(runtime.now());
    }
    if status == Status::Granted { Ok(()) } else { Err(no_memory()) }
}

/// The answer to an upload that stalled or broke off.
pub fn stalled() -> ApiError {
    ErrorCode::UploadStalled.because("The upload stalled or broke off. Nothing was stored; send it again.")
}

fn no_memory() -> ApiError {
    ErrorCode::Unavailable.because("Too many uploads are under way. Nothing was stored; try again.")
}

/// For an API call. A webhook that is too large goes to its hub, to be listed.
pub fn too_large(limit: usize) -> ApiError {
    ErrorCode::TooLarge.because(format!("The body is larger than {} MiB. Send less at a time.", limit >> 20))
}

#[cfg(test)]
mod tests {
    use std::{
        cell::Cell,
        future::{Ready, pending, ready},
    };

    use futures_util::FutureExt;
    use switchboard_shared::limits::BODY_BYTES;

    use super::*;

    /// Every sleep ends at once, and is added up.
    impl Runtime for &Cell<Duration> {
        type Sleep = Ready<()>;

        fn now(&self) -> Timestamp {
            Timestamp::EPOCH + self.get()
        }

        fn sleep(&self, time: Duration) -> Ready<()> {
            self.set(self.get() + time);
            ready(())
        }
    }

    const HEAD: Head = Head {
        uploader: Uploader::Sender,
        header_bytes: 0,
        announced: Some(BODY_BYTES as u64),
        limit: BODY_BYTES,
    };

    fn budget() -> Budget {
        let size = 1 << 20;
        Budget::new(PoolSizes {
            tiny: size,
            small: size,
            medium: size,
            large: size,
            scratch: size,
            queue: size,
            lease: None,
        })
    }

    /// How an upload ends that sends nothing, and after how many whole seconds.
    fn stall(uploader: Uploader, is_contended: bool) -> (ErrorCode, u64) {
        let (time, budget) = (Cell::default(), budget());
        let mut transfer = Transfer::new(&time, &budget, Head { uploader, ..HEAD });
        transfer.reserve_piece(FIRST_PIECE).now_or_never().unwrap().unwrap();
        let others = [(); 2].map(|()| budget.permit(0, false, Timestamp::EPOCH));
        for other in others.iter().filter(|_| is_contended) {
            other.ask(Demand { pool: Pool::Large, bytes: BODY_BYTES, is_last: true }, Timestamp::EPOCH);
        }
        let error = transfer.receive(pending::<()>()).now_or_never().unwrap().unwrap_err();
        (error.code, time.get().as_secs())
    }

    #[test]
    fn a_stalled_sender_ends_sooner_when_others_wait_but_an_operator_does_not() {
        assert_eq!(stall(Uploader::Sender, false), (ErrorCode::UploadStalled, 5));
        assert_eq!(stall(Uploader::Sender, true), (ErrorCode::Unavailable, 1));
        assert_eq!(stall(Uploader::Operator, true), (ErrorCode::UploadStalled, 30));
    }

    #[test]
    fn the_largest_body_is_read_in_few_pieces_and_charged_little_ahead() {
        let (mut received, mut pieces) = (0, 0);
        while received < BODY_BYTES {
            let piece = HEAD.piece_after(received);
            assert!(piece <= TINY_BYTES.max(received / 4));
            (received, pieces) = (received + piece, pieces + 1);
        }
        assert!(received == BODY_BYTES && pieces < 70, "{pieces}");
    }

    #[test]
    fn a_small_body_waits_only_briefly_for_memory() {
        let (time, budget) = (Cell::default(), budget());
        let _full = [(); 2].map(|()| budget.try_reserve(Pool::Small, 1 << 20, Timestamp::EPOCH).unwrap());
        let refusal = reserve(&&time, &budget, Pool::Small, 1).now_or_never().unwrap().err().unwrap();
        assert_eq!((refusal.code, time.get()), (ErrorCode::Unavailable, WAIT_IN_SMALL_POOL));
    }
}
