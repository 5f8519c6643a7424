//! The commands that move every event, from their start to the last event's arrival.

use std::{process::Stdio, time::Instant};

use anyhow::{Result, ensure};
use switchboard::number;
use switchboard_shared::signature::Scheme;

use crate::{
    bench::{Bench, Host},
    load::Load,
    report::{Figure::PerSecond, Row},
    rig::Rig,
    server::Server,
    sink::Manner,
    stats,
};

pub async fn run(bench: &Bench, host: Host) -> Result<Vec<Row>> {
    let rig = Rig::switchboard(bench, host, 1).await?;
    let (server, sink) = (&rig.subject, &rig.sinks[0]);
    let events = bench.scaled(host.pick(10_000, 2000));
    let carried = rig.carry(&Load::flat_out(events)).await?;
    server.settle().await?;
    let row = |command: &str, rate| {
        let row = Row::new(format!("`{command}` of {} events", number(events as u64)), PerSecond(rate));
        row.beside("their first delivery", PerSecond(carried.rate()))
    };
    let mut rows = Vec::new();

    let file = format!("{host}.switchboard");
    let restored = Server::new(bench, host).await?;
    for (command, server) in [("export", server), ("import", &restored)] {
        let took = server.time(&format!("{command} {file}")).await?;
        rows.push(row(command, events as f64 / took.as_secs_f64()));
    }
    let imported = restored.overview().await?.deliveries.delivered;
    ensure!(imported == events as u64, "The import restored {imported} of {events} deliveries");
    drop(restored);

    for (command, flags) in
        [("deliveries resend", "--status delivered"), ("events replay", "--all --to sink-0")]
    {
        sink.reset(Manner::Healthy);
        let (line, began) = (format!("{command} {flags} --yes"), Instant::now());
        let (_, arrivals) = tokio::try_join!(server.time(&line), sink.receive(carried.sent.numbers.clone()))?;
        server.settle().await?;
        sink.check()?;
        rows.push(row(command, stats::rate(began, &arrivals)));
    }

    // It forwards one event at a time, so it gets a source with fewer.
    let load = Load { scheme: Scheme::Stripe, ..Load::flat_out(bench.scaled(300)) };
    let numbers = rig.carry(&load).await?.sent.numbers;
    sink.reset(Manner::Healthy);
    let began = Instant::now();
    let mut listen = server.command(&format!("listen --since 1d --source stripe --to {}", sink.url));
    let _listening = listen.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let rate = stats::rate(began, &sink.receive(numbers).await?);
    rows.push(Row::new(
        format!("`listen` catching up on {} events", number(load.events as u64)),
        PerSecond(rate),
    ));
    Ok(rows)
}
