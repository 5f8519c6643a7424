//! Two large databases, built once for a run through the server itself: in one every event waits for a dead
//! destination, and the other is a copy of it after that destination came back.

use std::{
    fs::{self, File},
    path::Path,
    time::Instant,
};

use anyhow::{Result, ensure};
use switchboard::number;
use switchboard_shared::{
    Name,
    api::ResumeDestination,
    config::{Config, DestinationConfig, Retry, RouteSource},
};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::{
    bench::{Bench, Host},
    bodies::Bodies,
    load::Load,
    report::Row,
    rig::Rig,
    server::Server,
    setup::{self, SCHEMES},
    sink::{Manner, Sink},
    stats,
};

/// The destination of the stock's events.
pub const ARCHIVE: &str = "archive";
/// The size at which the targets for a large database are set.
const TARGET_EVENTS: usize = 1_000_000;
/// Small, so that building and copying take little of the run.
const BODY_BYTES: usize = 300;

#[derive(Clone, Copy)]
pub enum Deliveries {
    Waiting,
    Delivered,
}

pub struct Stock {
    pub events: usize,
    /// Deliveries a second while the queue emptied.
    pub drain_rate: f64,
    /// It listens for the whole run, since both databases hold its address.
    archive: Sink,
    host: Host,
    waiting: TempDir,
    delivered: TempDir,
}

impl Stock {
    pub async fn build(bench: &Bench, host: Host) -> Result<Self> {
        // A million would take workerd longer than all the other measures together.
        let per_source = bench.scaled(host.pick(TARGET_EVENTS, 30_000)) / SCHEMES.len();
        let events = per_source * SCHEMES.len();
        eprintln!("Storing {} events on {host}", number(events as u64));
        let (archive, waiting) = (Sink::start(Manner::Dead).await?, bench.new_folder()?);
        let server = Server::open(bench, host, waiting.path(), 1).await?;
        let mut config = setup::config(&[])?;
        let name = add_archive(&mut config, &archive)?;
        config.routes.push(setup::route(RouteSource::Every, vec![name.clone()]));
        server.apply(config).await?;
        let load = Load { bodies: Bodies::sized(BODY_BYTES), senders: 192, ..Load::flat_out(per_source) };
        let mut end = 0;
        for scheme in SCHEMES {
            end = Load { scheme, ..load.clone() }.send(server.process.address).await?.numbers.end;
        }
        let held = server.overview().await?.deliveries.waiting;
        ensure!(held == events as u64, "{held} deliveries wait for a dead destination, of {events}");
        server.stop().await?;

        let delivered = copy(bench, waiting.path())?;
        let server = Server::open(bench, host, delivered.path(), 1).await?;
        archive.reset(Manner::Healthy);
        let began = Instant::now();
        server.client.call(&ResumeDestination { name }).await?;
        let mut arrivals = archive.receive(end - events..end).await?;
        server.settle().await?;
        server.stop().await?;
        archive.check()?;
        // The few that were tried before the breaker opened still have a pause to sit out.
        arrivals.sort();
        let drain_rate = stats::rate(began, &arrivals[..events * 9 / 10]);
        Ok(Self { events, drain_rate, archive, host, waiting, delivered })
    }

    /// Such as "1,000,000 events".
    pub fn size(&self) -> String {
        format!("{} events", number(self.events as u64))
    }

    /// A smaller database cannot show that a target for a million events is met.
    pub fn judge(&self, row: Row) -> Row {
        if self.events < TARGET_EVENTS { row.without_verdict() } else { row }
    }

    /// A server on the database itself, for measures that change nothing.
    pub async fn open<'a>(&self, bench: &'a Bench, deliveries: Deliveries) -> Result<Server<'a>> {
        Server::open(bench, self.host, self.prepare(deliveries), 1).await
    }

    /// A server on a copy, which routes new events to a new sink alone.
    pub async fn rig<'a>(
        &self,
        bench: &'a Bench,
        deliveries: Deliveries,
        adjust: impl FnOnce(&mut Config) -> Result<()>,
    ) -> Result<Rig<Server<'a>>> {
        let server = Server::owning(bench, self.host, copy(bench, self.prepare(deliveries))?, 1).await?;
        Rig::around(server, 1, |config| add_archive(config, &self.archive).and_then(|_| adjust(config))).await
    }

    /// Makes the archive dead or healthy, as that database knows it, and gives the database's folder.
    fn prepare(&self, deliveries: Deliveries) -> &Path {
        let (manner, folder) = match deliveries {
            Deliveries::Waiting => (Manner::Dead, &self.waiting),
            Deliveries::Delivered => (Manner::Healthy, &self.delivered),
        };
        self.archive.reset(manner);
        folder.path()
    }
}

fn add_archive(config: &mut Config, sink: &Sink) -> Result<Name> {
    let name: Name = ARCHIVE.parse()?;
    let patient = DestinationConfig { retry: Some(Retry::Patient), ..setup::destination(sink) };
    config.destinations.insert(name.clone(), patient);
    Ok(name)
}

fn copy(bench: &Bench, folder: &Path) -> Result<TempDir> {
    let copy = bench.new_folder()?;
    for entry in WalkDir::new(folder).min_depth(1) {
        let entry = entry?;
        let target = copy.path().join(entry.path().strip_prefix(folder)?);
        if entry.file_type().is_dir() {
            fs::create_dir(target)?;
        } else {
            fs::copy(entry.path(), &target)?;
            // Otherwise the server's first commits would pay for writing it.
            File::open(target)?.sync_all()?;
        }
    }
    Ok(copy)
}
