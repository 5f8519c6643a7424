//! How much the database grows for an event with one finished delivery.

use anyhow::Result;
use switchboard::sender::Sender;

use crate::{
    bench::{Bench, Host},
    bodies::Bodies,
    load::Load,
    report::{Figure::Bytes, Row},
    rig::Rig,
    server::Server,
    setup::SCHEMES,
};

pub async fn run(bench: &Bench, host: Host) -> Result<Vec<Row>> {
    let rig = Rig::switchboard(bench, host, 1).await?;
    let server = &rig.subject;
    let (bodies, origin) = match &bench.payloads {
        Some(payloads) => (payloads.clone(), "the given payloads"),
        None => (samples(server).await?, "the sample events"),
    };
    let load = Load { bodies, ..Load::flat_out(bench.scaled(host.pick(6000, 2000))) };
    let before = server.overview().await?.server.storage_bytes;
    let numbers = rig.carry(&load).await?.sent.numbers;
    server.settle().await?;
    let stored = server.overview().await?.server.storage_bytes.saturating_sub(before);
    let sent: usize = numbers.map(|number| load.bodies.body(number).len()).sum();
    let per_event = |bytes: f64| Bytes(bytes / load.events as f64);
    let row = Row::new(format!("Disk per event with one delivery, on {origin}"), per_event(stored as f64));
    Ok(vec![row.beside("the body", per_event(sent as f64)).at_most(1.0)])
}

/// What `switchboard send` would post.
async fn samples(server: &Server<'_>) -> Result<Bodies> {
    let mut samples = Vec::new();
    for scheme in SCHEMES {
        let sender = Sender::for_source(&server.client, &scheme.to_string().parse()?).await?;
        samples.extend((0..100).map(|_| sender.sample(None).body));
    }
    Bodies::of(&samples)
}
