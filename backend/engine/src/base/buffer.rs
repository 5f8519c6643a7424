//! Room for a body that may be large.
//!
//! Wasm memory never shrinks. Once a small allocation has landed in the gap that one large body left, the next needs
//! new memory. workerd counts wasm memory as the next power of two, so passing 64 MiB ends an isolate. On wasm, large
//! bodies therefore take turns in one allocation.

use std::{
    cell::Cell,
    ops::{Deref, DerefMut},
};

use bytes::Bytes;
use switchboard_shared::limits;

/// The largest import call or page of an export, with the record that ends it.
const SHARED_BYTES: usize = limits::IMPORT_BYTES + 1024;

thread_local! {
    /// `None` while a buffer has it. It is allocated when the first large body comes.
    static SHARED: Cell<Option<Vec<u8>>> = Cell::new(cfg!(any(target_family = "wasm", test)).then(Vec::new));
}

/// A `Vec<u8>` that borrows the shared allocation if it needs that much room, and returns it when dropped.
#[derive(Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    is_shared: bool,
}

impl Buffer {
    /// Past this size a body counts as large.
    pub const LARGE_BYTES: usize = 4 << 20;

    /// An empty buffer that is about to get a body of this size.
    pub fn for_body(size: usize) -> Self {
        let mut buffer = Self::default();
        buffer.expect_body(size);
        buffer
    }

    /// Call this before appending a body of this size.
    pub fn expect_body(&mut self, size: usize) {
        if size > Self::LARGE_BYTES
            && let Some(mut shared) = SHARED.take()
        {
            shared.reserve_exact(SHARED_BYTES);
            shared.append(&mut self.bytes);
            (self.bytes, self.is_shared) = (shared, true);
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.is_shared {
            self.bytes.clear();
            SHARED.set(Some(std::mem::take(&mut self.bytes)));
        }
    }
}

impl From<Buffer> for Bytes {
    fn from(mut buffer: Buffer) -> Self {
        if buffer.is_shared { Self::from_owner(buffer) } else { std::mem::take(&mut buffer.bytes).into() }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Deref for Buffer {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.bytes
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_bodies_take_turns_in_one_allocation() {
        let mut first = Buffer::default();
        first.extend(b"start");
        first.expect_body(limits::BODY_BYTES);
        let (place, slice) = (first.as_ptr(), Bytes::from(first).slice(1..));
        assert!(!Buffer::for_body(limits::BODY_BYTES).is_shared && slice == "tart");
        drop(slice);
        assert!(!Buffer::for_body(Buffer::LARGE_BYTES).is_shared);
        let next = Buffer::for_body(limits::BODY_BYTES);
        assert_eq!((next.as_ptr(), next.len()), (place, 0));
    }
}
