//! Telling a repeat from another event with the same id, where the user chose what the id is.
//!
//! Such an event is a variant. It is stored under its id with a digest of its content added, so that its own
//! repeats are known, and its deliveries are failed until a person resends them.

use sha2::{Digest, Sha256};
use switchboard_shared::{Readable, archive::Kept};

use super::Sources;
use crate::{
    base::{Result, unless_damaged},
    store::{Content, EventRow, Store},
};

const OPENING: &str = " (variant ";
const DIGEST_BYTES: usize = 8;
/// How much longer a variant's id is than its sender's.
pub const SUFFIX_BYTES: usize = OPENING.len() + 2 * DIGEST_BYTES + 1;

/// Of the type and the unpacked body, because packing the same body twice can give other bytes.
pub fn digest(event_type: &str, Content { headers, body }: &Content) -> String {
    let hash = Sha256::new()
        .chain_update(event_type)
        .chain_update("\n")
        .chain_update(Readable::of(headers, body).bytes());
    hash.finalize().first_chunk::<DIGEST_BYTES>().map(hex::encode).unwrap_or_default()
}

/// The digest of a stored event whose source has an id of the user's choosing. Erasing the content keeps it.
pub fn stored_digest(store: &Store, sources: &Sources, event: &EventRow) -> Result<Option<String>> {
    Ok(match event.kept {
        _ if !sources.has_own_id(&event.source) => None,
        Kept::Whole => {
            unless_damaged(store.content(event))?.map(|content| digest(&event.event_type, &content))
        }
        _ => unless_damaged(store.headers(event.id))?
            .and_then(|headers| headers.content_digest().map(str::to_owned)),
    })
}

pub fn id(sender_id: &str, digest: &str) -> String {
    format!("{sender_id}{OPENING}{digest})")
}

/// The id as its sender gave it.
pub fn original_id(stored: &str) -> &str {
    let split = stored.rsplit_once(OPENING).filter(|(id, _)| id.len() + SUFFIX_BYTES == stored.len());
    split.map_or(stored, |(id, _)| id)
}
