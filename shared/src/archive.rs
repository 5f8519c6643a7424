//! The export format. A file is a sequence of frames: a line of JSON, then the body that the line
//! announces as raw bytes, then a newline. Export and import calls carry the same frames.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, Read},
};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Cursor, EventId, Headers, IdempotencyKey, Name, Secret, Timestamp,
    config::Config,
    limits,
    model::{DeliveryStatus, Mode, Try},
};

/// The version of this format.
pub const FORMAT: u32 = 1;

/// A frame has to fit in one import call.
const LINE_BYTES: usize = limits::IMPORT_BYTES - 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// The first record of a file.
    Switchboard {
        format: u32,
        exported_at: Timestamp,
        events: u64,
    },
    Setup(Box<Setup>),
    /// Followed by its body.
    Event(Box<ArchivedEvent>),
    /// Ends one answer of the export call, unless that was the last. Never in a file.
    More {
        cursor: Cursor,
    },
    /// The last record of a file, with the SHA-256 of all bytes before it. Without it, the file was cut off.
    End {
        events: u64,
        sha256: String,
    },
}

/// The config with its secrets, and the switches.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub config: Config,
    pub modes: BTreeMap<Name, Mode>,
    pub overlaps: BTreeMap<Name, Overlap>,
}

/// A destination's previous secret, which it is also signed with for a while.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Overlap {
    pub secret: Secret,
    pub until: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ArchivedEvent {
    pub id: EventId,
    pub source: Name,
    pub sender_id: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub key: Option<String>,
    pub received_at: Timestamp,
    pub size: u64,
    pub kept: Kept,
    pub headers: Headers,
    pub deliveries: Vec<ArchivedDelivery>,
}

/// How much of an event is still stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kept {
    Whole,
    WithoutBody,
    /// Only enough to know a repeat.
    IdOnly,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ArchivedDelivery {
    pub destination: Name,
    pub key: IdempotencyKey,
    pub status: DeliveryStatus,
    pub due_at: Option<Timestamp>,
    /// How many tries of the schedule it has used.
    pub used: u32,
    /// How often a person has had it start again.
    pub resends: u32,
    pub tries: Vec<Try>,
    pub replay: bool,
    /// Whether a filter or template failed, so that a resend has to route it again.
    pub misrouted: bool,
    pub note: Option<String>,
    /// What a template made.
    pub body: Option<String>,
    pub ledger: Option<LedgerLine>,
}

/// A simulated destination's memory of one key.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct LedgerLine {
    pub turned_away: u32,
    pub applied_at: Option<Timestamp>,
    pub repeats: u32,
}

/// What one import call did.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Imported {
    pub added: u64,
    /// Events that were there already, by source and sender's id.
    pub merged: u64,
}

impl Record {
    fn body_len(&self) -> u64 {
        match self {
            Self::Event(event) if event.kept == Kept::Whole => event.size,
            _ => 0,
        }
    }

    /// Appends a frame. `write_body` adds the body, for an event that is kept whole.
    pub fn write<E: From<serde_json::Error>>(
        &self,
        out: &mut Vec<u8>,
        write_body: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
    ) -> Result<(), E> {
        serde_json::to_writer(&mut *out, self)?;
        out.push(b'\n');
        write_body(out)?;
        out.push(b'\n');
        Ok(())
    }

    /// Reads a frame's line into `raw`, and parses it. `None` at the end of the input.
    fn read_line(input: &mut impl BufRead, raw: &mut Vec<u8>) -> Result<Option<Self>, ArchiveError> {
        let start = raw.len();
        let length = input.take(LINE_BYTES as u64).read_until(b'\n', raw)?;
        let Some(line) = raw.get(start..).filter(|_| length > 0) else { return Ok(None) };
        match serde_json::from_slice::<Self>(line) {
            Ok(record) if record.body_len() <= limits::BODY_BYTES as u64 => Ok(Some(record)),
            Err(error) if error.is_eof() && length < LINE_BYTES => Err(ArchiveError::CutOff),
            _ => Err(ArchiveError::Damaged),
        }
    }

    /// Reads the next frame of a file, and appends its exact bytes to `raw`.
    pub fn read(input: &mut impl BufRead, raw: &mut Vec<u8>) -> Result<Option<Self>, ArchiveError> {
        let Some(record) = Self::read_line(input, raw)? else { return Ok(None) };
        let rest = record.body_len() + 1;
        if (input.take(rest).read_to_end(raw)? as u64) < rest {
            return Err(ArchiveError::CutOff);
        }
        if raw.last() != Some(&b'\n') {
            return Err(ArchiveError::Damaged);
        }
        Ok(Some(record))
    }

    /// Takes the next frame off `frames`, without copying its body.
    pub fn take(frames: &mut Bytes) -> Result<Option<(Self, Bytes)>, ArchiveError> {
        let mut line = Vec::new();
        let Some(record) = Self::read_line(&mut frames.as_ref(), &mut line)? else { return Ok(None) };
        let end = line.len() + record.body_len() as usize;
        match frames.get(end) {
            Some(b'\n') => Ok(Some((record, frames.split_to(end + 1).slice(line.len()..end)))),
            Some(_) => Err(ArchiveError::Damaged),
            None => Err(ArchiveError::CutOff),
        }
    }
}

/// No message quotes the input, which holds secrets.
#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("the export is cut off; copy or export it again")]
    CutOff,
    #[error("this is not a Switchboard export, or it is damaged; use a file that `switchboard export` wrote")]
    Damaged,
    #[error(transparent)]
    Io(#[from] io::Error),
}
