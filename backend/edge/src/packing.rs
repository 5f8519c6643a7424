//! Several requests in one call between objects, since a call costs far more than its bytes.
//!
//! A pack is the length of its list, the list, and then the bodies one after another.

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use wasm_bindgen::JsValue;
use worker::js_sys::Uint8Array;

use crate::body::Pieces;

const LENGTH_BYTES: usize = 4;
/// A copy out of wasm memory is made in pieces, so that it can be freed while it is being sent.
const PIECE_BYTES: usize = 1 << 20;

/// Gives the pack in pieces, to be sent one after another.
pub fn pack<T: Serialize, B: Body>(items: &[(T, B)]) -> Result<Vec<Uint8Array>, JsValue> {
    let list: Vec<_> = items.iter().map(|(item, body)| (item, body.size())).collect();
    let list = postcard::to_allocvec(&list).map_err(|error| error.to_string())?;
    let head = Uint8Array::from(&*[&(list.len() as u32).to_le_bytes(), &*list].concat());
    Ok([head].into_iter().chain(items.iter().flat_map(|(_, body)| body.pieces())).collect())
}

/// A body that can go into a pack.
pub trait Body {
    fn size(&self) -> u32;
    fn pieces(&self) -> impl Iterator<Item = Uint8Array>;
}

impl Body for Bytes {
    fn size(&self) -> u32 {
        self.len() as u32
    }

    fn pieces(&self) -> impl Iterator<Item = Uint8Array> {
        self.chunks(PIECE_BYTES).map(Uint8Array::from)
    }
}

impl Body for Pieces {
    fn size(&self) -> u32 {
        self.len() as u32
    }

    fn pieces(&self) -> impl Iterator<Item = Uint8Array> {
        self.0.iter().cloned()
    }
}

/// A pack inside or outside wasm memory, which can be cut up without copying.
pub trait Packed: Sized {
    fn part(&self, start: usize, length: usize) -> Option<Self>;
    fn copy(&self) -> Vec<u8>;
}

impl Packed for Bytes {
    fn part(&self, start: usize, length: usize) -> Option<Self> {
        self.get(start..start.checked_add(length)?).map(|part| self.slice_ref(part))
    }

    fn copy(&self) -> Vec<u8> {
        self.to_vec()
    }
}

impl Packed for Uint8Array {
    fn part(&self, start: usize, length: usize) -> Option<Self> {
        Some(self.subarray(start as u32, start.checked_add(length)? as u32))
    }

    fn copy(&self) -> Vec<u8> {
        self.to_vec()
    }
}

pub fn unpack<T: DeserializeOwned, P: Packed>(packed: &P) -> Option<Vec<(T, P)>> {
    let length = u32::from_le_bytes(packed.part(0, LENGTH_BYTES)?.copy().try_into().ok()?) as usize;
    let list: Vec<(T, u32)> = postcard::from_bytes(&packed.part(LENGTH_BYTES, length)?.copy()).ok()?;
    let mut start = LENGTH_BYTES + length;
    let with_body = |(item, length): (T, u32)| {
        let body = packed.part(start, length as usize)?;
        start += length as usize;
        Some((item, body))
    };
    list.into_iter().map(with_body).collect()
}
