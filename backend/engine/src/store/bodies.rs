//! Bodies are compressed. A small one sits in its owner's row; a large one is cut into `parts`, because
//! a row on Cloudflare holds 2 MB.

use bytes::Bytes;
use switchboard_shared::{EventId, HubNumber, RefusalId, Serial};

use super::Store;
use crate::base::{Error, Result};

const INLINE_BYTES: usize = 256 * 1024;
const PART_BYTES: usize = 1024 * 1024;
/// A part's id is its owner's serial with the part's number where the hub's was.
const PARTS_PER_OWNER: i64 = 64;

/// A body on its way to storage. Making one is the costly step, and needs no database.
#[derive(Debug, Clone, Default)]
pub struct Body {
    pub bytes: Bytes,
    pub(super) inline: Option<Vec<u8>>,
}

impl Body {
    pub fn new(bytes: Bytes) -> Self {
        let inline = (bytes.len() <= INLINE_BYTES).then(|| lz4_flex::block::compress_prepend_size(&bytes));
        Self { bytes, inline }
    }

    /// How many rows of `parts` a body of this size takes.
    pub fn parts(size: usize) -> usize {
        if size <= INLINE_BYTES { 0 } else { size.div_ceil(PART_BYTES) }
    }
}

/// The id of an owner's first part.
#[derive(Clone, Copy)]
pub(super) struct Owner(i64);

impl Owner {
    fn base(serial: Serial) -> i64 {
        serial.on(HubNumber::LEADER).number()
    }
}

impl From<EventId> for Owner {
    fn from(id: EventId) -> Self {
        Self(Self::base(id.0))
    }
}

impl From<RefusalId> for Owner {
    fn from(id: RefusalId) -> Self {
        Self(-Self::base(id.0) - PARTS_PER_OWNER)
    }
}

fn unpack(packed: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let damaged = |_| Error::damaged("a body cannot be unpacked");
    let (size, block) = lz4_flex::block::uncompressed_size(packed).map_err(damaged)?;
    let start = out.len();
    out.resize(start + size.min(PART_BYTES), 0);
    lz4_flex::block::decompress_into(block, out.get_mut(start..).unwrap_or_default())
        .map(drop)
        .map_err(damaged)
}

impl Store {
    pub(super) fn insert_parts(&self, owner: Owner, body: &Body) -> Result<()> {
        if body.inline.is_none() {
            for (id, part) in (owner.0..).zip(body.bytes.chunks(PART_BYTES)) {
                self.execute(
                    "INSERT INTO parts VALUES (?, ?)",
                    params![id, lz4_flex::block::compress_prepend_size(part)],
                )?;
            }
        }
        Ok(())
    }

    /// Appends a body to `out`: from its owner's column if that holds it, else from its parts.
    pub(super) fn unpack_body(
        &self,
        owner: Owner,
        inline: Option<&[u8]>,
        size: usize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let end = out.len() + size;
        // With room for what ends a frame of an export, so that 25 MiB are not copied for one more line.
        out.reserve(size + 64);
        if let Some(packed) = inline {
            unpack(packed, out)?;
        } else {
            let statement = "SELECT bytes FROM parts WHERE id >= ? AND id < ? ORDER BY id";
            self.all(statement, params![owner.0, owner.0 + PARTS_PER_OWNER], |row| {
                unpack(&row.next::<Vec<u8>>()?, out)
            })?;
        }
        if out.len() == end { Ok(()) } else { Err(Error::damaged("a body has the wrong size")) }
    }

    pub(super) fn delete_parts(&self, owner: Owner) -> Result<()> {
        self.execute(
            "DELETE FROM parts WHERE id >= ? AND id < ?",
            params![owner.0, owner.0 + PARTS_PER_OWNER],
        )
        .map(drop)
    }
}
