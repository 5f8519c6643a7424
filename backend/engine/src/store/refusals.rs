//! Refused requests. Their headers hold signatures, and never leave the server unmasked.

use switchboard_shared::{
    Headers, Name, RefusalId,
    model::{Refusal, RefusalReason},
};

use super::{
    Body, Content, Span, Store,
    column::{Columns, Json},
};
use crate::base::{Buffer, Result};

/// About what a refusal takes besides its headers and body.
const ROW_BYTES: u64 = 512;

/// A damaged record reads as a refusal that keeps nothing, so that it can still be listed and expire.
fn read(row: &mut Columns) -> Result<Refusal> {
    let (id, source): (RefusalId, _) = (row.next()?, row.next_or_else(Name::unreadable)?);
    let stand_in = || Refusal {
        id,
        source,
        at: id.0.time(),
        reason: RefusalReason::WrongSignature,
        diagnosis: "The record of this refusal is damaged.".to_owned(),
        size: 0,
        kept: false,
        admitted_as: None,
    };
    Ok(row.next_if_readable()?.map_or_else(stand_in, |Json(refusal)| refusal))
}

impl Store {
    /// `body` is the whole body if the refusal is `kept`, and otherwise only its start. Says how many bytes it holds.
    pub fn insert_refusal(&self, refusal: &Refusal, headers: &Headers, body: &Body) -> Result<u64> {
        let bytes = (headers.as_text().len() + body.bytes.len()) as u64 + ROW_BYTES;
        self.execute(
            "INSERT INTO refusals VALUES (?, ?, ?, ?, ?, ?)",
            params![refusal.id, refusal.source, bytes, Json(refusal), headers, body.inline],
        )?;
        self.insert_parts(refusal.id.into(), body).map(|()| bytes)
    }

    pub fn refusal(&self, id: RefusalId) -> Result<Option<Refusal>> {
        self.one("SELECT id, source, refusal FROM refusals WHERE id = ?", params![id], read)
    }

    pub fn refusals(&self, source: Option<&Name>, span: Span, limit: usize) -> Result<Vec<Refusal>> {
        let (after, before) = (span.after.serial, span.before.serial);
        let Some(source) = source else {
            let statement = span.choose(
                "SELECT id, source, refusal FROM refusals WHERE id > ? AND id < ? ORDER BY id DESC LIMIT +?",
                "SELECT id, source, refusal FROM refusals WHERE id > ? AND id < ? ORDER BY id LIMIT +?",
            );
            return self.all(statement, params![after, before, limit], read);
        };
        let statement = span.choose(
            "SELECT id, source, refusal FROM refusals WHERE source = ? AND id > ? AND id < ? ORDER BY id DESC LIMIT +?",
            "SELECT id, source, refusal FROM refusals WHERE source = ? AND id > ? AND id < ? ORDER BY id LIMIT +?",
        );
        self.all(statement, params![source, after, before, limit], read)
    }

    pub fn largest_refusal(&self, source: &Name) -> Result<Option<Refusal>> {
        let statement = "SELECT id, source, refusal FROM refusals
            WHERE id = (SELECT id FROM refusals WHERE source = ? ORDER BY bytes DESC LIMIT 1)";
        self.one(statement, params![source], read)
    }

    pub fn refused_content(&self, refusal: &Refusal) -> Result<Content> {
        let statement = "SELECT headers, body FROM refusals WHERE id = ?";
        let stored: Option<(Headers, Option<Vec<u8>>)> =
            self.one(statement, params![refusal.id], |row| Ok((row.next()?, row.next()?)))?;
        let (headers, inline) = stored.unwrap_or_default();
        let mut body = Buffer::default();
        if refusal.kept {
            body.expect_body(refusal.size as usize);
            self.unpack_body(refusal.id.into(), inline.as_deref(), refusal.size as usize, &mut body)?;
        } else if let Some(start) = inline {
            *body = lz4_flex::block::decompress_size_prepended(&start).unwrap_or_default();
        }
        Ok(Content { headers, body: body.into() })
    }

    /// Says how many bytes it held.
    pub fn delete_refusal(&self, id: RefusalId) -> Result<u64> {
        self.delete_parts(id.into())?;
        let bytes =
            self.one("DELETE FROM refusals WHERE id = ? RETURNING bytes", params![id], |row| row.next_or(0))?;
        Ok(bytes.unwrap_or_default())
    }
}
