//! An event's body, as people want to read it.

use bytes::Bytes;
use switchboard_shared::Readable;

/// An event's body as its filters see it: unpacked, and with a form as JSON. Any other comes back as it is.
pub fn readable(headers: &[(String, String)], body: &Bytes) -> Bytes {
    Readable::of(&headers.iter().cloned().collect(), body).bytes().clone()
}
