//! `switchboard export`

use std::{
    fs::File,
    io::{self, BufReader, IsTerminal},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use futures_util::future::Either;
use serde::Serialize;
use sha2::{Digest, Sha256};
use switchboard_shared::{
    Cursor,
    api::Export,
    archive::{FORMAT, Record},
};

use crate::{
    commands::session::{Patience, Session, require_every_hub},
    exit::Exit,
    files::Draft,
    output, signals, text,
};

#[derive(clap::Args)]
#[command(after_help = "\
The file holds the config with its secrets, and every event, delivery, try and ledger. You alone can read it. \
The server keeps running meanwhile.

Examples:
  switchboard export backup.switchboard")]
pub struct Args {
    /// The file to write; an earlier export there is replaced once the new one is whole
    file: PathBuf,
}

#[derive(Default, Serialize)]
struct Written {
    events: u64,
    bytes: u64,
}

struct Writer {
    draft: Draft,
    hash: Sha256,
    written: Written,
}

pub async fn run(session: &Session, Args { file }: Args) -> Result<()> {
    require_replaceable(&file)?;
    // `nohup` takes the terminal away. With one, a hangup is caught, so that it leaves no draft behind.
    let stop = if io::stderr().is_terminal() {
        Either::Left(signals::stop_requested()?)
    } else {
        Either::Right(signals::stop_requested_unless_detached()?)
    };
    let written = tokio::select! {
        written = export(session, &file) => written?,
        // Dropping the export removes its draft.
        () = stop => return Err(Exit::Interrupted.because("Nothing was written.")),
    };
    let (events, size) = (text::count(written.events, "event"), text::size(written.bytes));
    session
        .format
        .say(&written, format_args!("Exported the set-up and {events} to {} ({size}).", file.display()));
    Ok(())
}

fn require_replaceable(path: &Path) -> Result<()> {
    let is_export = || {
        let first = Record::read(&mut BufReader::new(File::open(path).ok()?), &mut Vec::new()).ok()?;
        matches!(first, None | Some(Record::Switchboard { .. })).then_some(())
    };
    if path == "-" {
        Err(Exit::Usage.because("An export holds secrets and raw bodies, so it goes to a file. Name one."))
    } else if path.exists() && !(path.is_file() && is_export().is_some()) {
        Err(Exit::Conflict
            .because(format!("{} exists and is not an export. Name another file.", path.display())))
    } else {
        Ok(())
    }
}

async fn export(session: &Session, path: &Path) -> Result<Written> {
    let failed = || format!("Cannot write {}", path.display());
    let overview = session.overview().await?;
    require_every_hub(overview.server.unreachable_hubs)?;
    let expected = overview.server.events_by_hub.iter().sum();
    let draft = Draft::new(path).with_context(failed)?;
    let mut writer = Writer { draft, hash: Sha256::new(), written: Written::default() };
    let first = Record::Switchboard { format: FORMAT, exported_at: overview.now, events: expected };
    writer.record(&first).with_context(failed)?;

    let bar = output::progress_bar(expected);
    let mut request = Export { cursor: None };
    loop {
        let frames =
            session.persist(Patience::ThroughARestart, async |client| client.bytes(&request).await).await?;
        request.cursor = writer.copy(&frames).with_context(failed)?;
        bar.set_position(writer.written.events);
        bar.set_message(text::count(writer.written.events, "event"));
        if request.cursor.is_none() {
            return writer.finish().with_context(failed);
        }
    }
}

impl Writer {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.hash.update(bytes);
        self.written.bytes += bytes.len() as u64;
        Ok(self.draft.write(bytes)?)
    }

    fn record(&mut self, record: &Record) -> Result<()> {
        let mut frame = Vec::new();
        record.write(&mut frame, |_| anyhow::Ok(()))?;
        self.write(&frame)
    }

    /// Copies one answer's frames, and returns where the next answer starts.
    fn copy(&mut self, frames: &bytes::Bytes) -> Result<Option<Cursor>> {
        let (mut rest, mut kept, mut next) = (frames.clone(), 0, None);
        while let Some((record, _)) = Record::take(&mut rest)? {
            match record {
                Record::More { cursor } => {
                    next = Some(cursor);
                    break;
                }
                Record::Event(_) => self.written.events += 1,
                _ => {}
            }
            kept = frames.len() - rest.len();
        }
        self.write(&frames[..kept])?;
        Ok(next)
    }

    fn finish(mut self) -> Result<Written> {
        self.record(&Record::End {
            events: self.written.events,
            sha256: hex::encode(self.hash.clone().finalize()),
        })?;
        self.draft.publish()?;
        Ok(self.written)
    }
}
