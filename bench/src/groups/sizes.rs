use anyhow::Result;

use crate::{
    bench::{Bench, Host},
    bodies::Bodies,
    load::Load,
    report::{Figure::PerSecond, Row},
    rig::Rig,
};

/// A name, the bytes, how many senders, and how many events on the local host.
const SIZES: [(&str, usize, usize, usize); 4] = [
    ("200 B", 200, 64, 10_000),
    ("20 kB", 20_000, 64, 4000),
    ("1 MB", 1_000_000, 8, 120),
    ("20 MB", 20_000_000, 1, 8),
];

pub async fn run(bench: &Bench, host: Host) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (name, bytes, senders, events) in SIZES {
        let events = bench.scaled(events).div_ceil(host.pick(1, 4));
        let load = Load { bodies: Bodies::sized(bytes), senders, ..Load::flat_out(events) };
        let ours = Rig::switchboard(bench, host, 1).await?.rate(&load).await?;
        let relay = Rig::relay(bench, host, 1).await?.rate(&load).await?;
        let row = Row::new(format!("Deliveries of {name} bodies"), PerSecond(ours));
        rows.push(row.beside("the relay", PerSecond(relay)));
    }
    Ok(rows)
}
