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

/// The version of this format. Format 1 is the same, but has all of an event's deliveries in the event's frame.
pub const FORMAT: u32 = 2;

/// The longest line that is read from a file. Format 1 set no bound, and this holds 500 of the largest deliveries.
const LINE_BYTES: usize = 512 << 20;
/// The deliveries in one frame, unless there is only one.
const BATCH_BYTES: usize = 512 << 10;

pub fn check_format(format: u32) -> Result<(), ArchiveError> {
    if (1..=FORMAT).contains(&format) { Ok(()) } else { Err(ArchiveError::UnknownFormat(format)) }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// The first record of a file.
    Switchboard {
        format: u32,
        #[serde(default)]
        exported_at: Timestamp,
        #[serde(default)]
        events: u64,
    },
    Setup(Box<Setup>),
    /// Followed by its body.
    Event(Box<ArchivedEvent>),
    /// Deliveries that did not fit in their event's frame, which came before.
    Deliveries(Box<MoreDeliveries>),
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
    /// As many as fit. If any is unfinished, so is one of these, which keeps retention off a half-imported event.
    pub deliveries: Vec<ArchivedDelivery>,
}

impl ArchivedEvent {
    /// Moves the deliveries that do not fit in this event's frame to frames of their own.
    pub fn split_off_deliveries(&mut self) -> Vec<MoreDeliveries> {
        let mut all = std::mem::take(&mut self.deliveries);
        all.iter_mut().zip(1..).for_each(|(delivery, place)| _ = delivery.number.get_or_insert(place));
        all.sort_by_key(|delivery| delivery.status.is_finished());
        let (mut batches, mut batch) = (Vec::new(), Batch::default());
        for delivery in all {
            if !batch.make_room_for(&delivery) {
                batches.push(std::mem::take(&mut batch).finish());
                batch.make_room_for(&delivery);
            }
            batch.deliveries.push(delivery);
        }
        let mut batches = batches.into_iter().chain([batch.finish()]);
        self.deliveries = batches.next().unwrap_or_default();
        let more = |deliveries| MoreDeliveries {
            source: self.source.clone(),
            sender_id: self.sender_id.clone(),
            kept: self.kept,
            deliveries,
        };
        batches.map(more).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MoreDeliveries {
    pub source: Name,
    pub sender_id: String,
    /// How much of the event was stored when these were read.
    pub kept: Kept,
    pub deliveries: Vec<ArchivedDelivery>,
}

/// It keeps none of the JSON, which for one delivery can be 6 MB.
fn json_length(delivery: &ArchivedDelivery) -> usize {
    struct Counter(usize);

    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, delivery).map_or(0, |()| counter.0)
}

/// The deliveries of one frame, within a size that any server can take.
#[derive(Default)]
pub struct Batch {
    deliveries: Vec<ArchivedDelivery>,
    bytes: usize,
}

impl Batch {
    /// False if the frame is full. The first delivery always fits.
    pub fn add(&mut self, delivery: ArchivedDelivery) -> bool {
        let fits = self.make_room_for(&delivery);
        self.deliveries.extend(fits.then_some(delivery));
        fits
    }

    fn make_room_for(&mut self, delivery: &ArchivedDelivery) -> bool {
        self.bytes += json_length(delivery);
        self.deliveries.is_empty() || self.bytes <= BATCH_BYTES
    }

    pub fn finish(mut self) -> Vec<ArchivedDelivery> {
        self.deliveries.sort_by_key(|delivery| delivery.number);
        self.deliveries
    }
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
    /// Its place among its event's deliveries. Format 1 has none.
    pub number: Option<u32>,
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
        input.take(LINE_BYTES as u64).read_until(b'\n', raw)?;
        Self::parse_line(raw.get(start..).unwrap_or_default())
    }

    fn parse_line(line: &[u8]) -> Result<Option<Self>, ArchiveError> {
        if line.is_empty() {
            return Ok(None);
        }
        match serde_json::from_slice::<Self>(line) {
            Ok(record) if record.body_len() <= limits::BODY_BYTES as u64 => Ok(Some(record)),
            Err(error) if error.is_eof() && line.len() < LINE_BYTES => Err(ArchiveError::CutOff),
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

    /// Takes the next frame off `frames`, without copying its line or its body.
    pub fn take(frames: &mut Bytes) -> Result<Option<(Self, Bytes)>, ArchiveError> {
        let start = frames.as_ref().skip_until(b'\n')?;
        let Some(record) = Self::parse_line(frames.get(..start).unwrap_or_default())? else {
            return Ok(None);
        };
        let end = start + record.body_len() as usize;
        match frames.get(end) {
            Some(b'\n') => Ok(Some((record, frames.split_to(end + 1).slice(start..end)))),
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
    #[error(
        "the export has format {0}, and this version reads formats 1 to {FORMAT}; use the version that wrote it"
    )]
    UnknownFormat(u32),
    #[error(transparent)]
    Io(#[from] io::Error),
}
