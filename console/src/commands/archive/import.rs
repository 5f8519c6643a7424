//! `switchboard import`

use std::{
    fs::File,
    io::{BufRead, BufReader, Seek, Write},
    path::PathBuf,
};

use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};
use switchboard_shared::archive::{ArchiveError, ArchivedEvent, Imported, Record, check_format};

use crate::{
    client::Client,
    commands::session::{Patience, Session},
    output, text,
};

const BATCH_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
#[command(after_help = "\
The whole file is checked before anything is sent. Events are merged by source and sender's id, so an import \
can be run again. Destinations are left paused, so that a test restore sends nothing.

Examples:
  switchboard import backup.switchboard --url https://hooks.example.com
  switchboard destinations resume --all --url https://hooks.example.com")]
pub struct Args {
    /// A file that `switchboard export` wrote
    file: PathBuf,
}

pub async fn run(session: &Session, Args { file: path }: Args) -> Result<()> {
    // A wrong address or token should not wait for a large file to be checked.
    session.overview().await?;
    let name = path.display();
    let file = File::open(&path).with_context(|| format!("Cannot read {name}"))?;
    let size = file.metadata()?.len();
    let mut input = BufReader::with_capacity(BATCH_BYTES, file);
    let events = verify(&mut input, size).with_context(|| format!("Nothing was imported from {name}"))?;
    input.rewind().with_context(|| format!("Cannot read {name} a second time. Save it as a file first"))?;
    let imported =
        send(session, &mut input, events).await.context("The import stopped, and can be run again")?;
    let taken = imported.added + imported.merged;
    anyhow::ensure!(taken >= events, "The server took only {taken} of {events} events. Run the import again");

    let (added, merged) = (text::count(imported.added, "event"), text::number(imported.merged));
    session
        .format
        .say(&imported, format_args!("Imported the set-up and {added}; {merged} were there already."));
    // With the address, because during a move the default server is the old one.
    let url = session.client.url();
    output::remark(format_args!(
        "The destinations are paused. To deliver: switchboard destinations resume --all --url {url}"
    ));
    Ok(())
}

/// Reads the whole file, and returns how many events it holds.
fn verify(input: &mut impl BufRead, size: u64) -> Result<u64> {
    let bar = output::progress_bar(size).with_message("checking the file");
    let (mut frame, mut hash, mut seen) = (Vec::new(), Sha256::new(), 0);
    match Record::read(input, &mut frame)? {
        Some(Record::Switchboard { format, .. }) => check_format(format)?,
        _ => bail!(ArchiveError::Damaged),
    }
    loop {
        hash.update(&frame);
        bar.inc(frame.len() as u64);
        frame.clear();
        match Record::read(input, &mut frame)?.ok_or(ArchiveError::CutOff)? {
            Record::Setup(_) | Record::Deliveries(_) => {}
            Record::Event(_) => seen += 1,
            Record::End { events, sha256 }
                if events == seen
                    && sha256 == hex::encode(hash.clone().finalize())
                    && input.fill_buf()?.is_empty() =>
            {
                return Ok(events);
            }
            _ => bail!(ArchiveError::Damaged),
        }
    }
}

async fn send(session: &Session, input: &mut impl BufRead, events: u64) -> Result<Imported> {
    let bar = output::progress_bar(events).with_message("importing");
    let mut total = Imported::default();
    let mut flush = async |batch: &mut Vec<u8>| {
        if !batch.is_empty() {
            let import = async |client: &Client| client.import(batch.clone()).await;
            let imported = session.persist(Patience::ThroughARestart, import).await?;
            total.added += imported.added;
            total.merged += imported.merged;
            bar.set_position(total.added + total.merged);
            batch.clear();
        }
        anyhow::Ok(())
    };
    let (mut batch, mut frame) = (Vec::new(), Vec::new());
    while let Some(record) = Record::read(input, &mut frame)? {
        let is_setup = matches!(record, Record::Setup(_));
        let frames = match record {
            Record::End { .. } => break,
            Record::Event(event) if frame.len() > BATCH_BYTES => split(*event, &std::mem::take(&mut frame))?,
            _ => vec![std::mem::take(&mut frame)],
        };
        for mut frame in frames {
            if !is_setup && batch.len() + frame.len() > BATCH_BYTES {
                flush(&mut batch).await?;
            }
            batch.append(&mut frame);
        }
        // The first frame and the set-up go ahead, so that the destinations are paused before any delivery arrives.
        if is_setup {
            flush(&mut batch).await?;
        }
    }
    flush(&mut batch).await?;
    Ok(total)
}

/// Cuts up an event's frame. Format 1 put all its deliveries there, which can be more than one call takes.
fn split(mut event: ArchivedEvent, frame: &[u8]) -> Result<Vec<Vec<u8>>> {
    let body_and_newline = frame.splitn(2, |byte| *byte == b'\n').nth(1).unwrap_or_default();
    let body = body_and_newline.strip_suffix(b"\n").unwrap_or_default();
    let encode = |record: Record, body: &[u8]| {
        let mut frame = Vec::new();
        record.write(&mut frame, |frame| Ok(frame.write_all(body)?)).map(|()| frame)
    };
    let rest =
        event.split_off_deliveries().into_iter().map(|more| encode(Record::Deliveries(Box::new(more)), &[]));
    std::iter::once(encode(Record::Event(Box::new(event)), body)).chain(rest).collect()
}
