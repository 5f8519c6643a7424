use anyhow::Result;

use crate::{
    bench::{Bench, Host},
    load::Load,
    report::{Figure::PerSecond, Row},
    rig::{Rig, in_rounds},
};

pub async fn run(bench: &Bench, host: Host) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (fan_out, events) in [(1, host.pick(20_000, 4000)), (4, host.pick(10_000, 2000))] {
        let load = Load::flat_out(bench.scaled(events));
        let ours = Rig::switchboard(bench, host, fan_out).await?;
        let relay = Rig::relay(bench, host, fan_out).await?;
        let [ours, relay] =
            in_rounds(async || Ok([ours.rate(&load).await?, relay.rate(&load).await?])).await?;
        let row = Row::new(format!("Deliveries of 2 kB bodies, fan-out {fan_out}"), PerSecond(ours));
        rows.push(row.beside("the relay", PerSecond(relay)).at_least(host.pick(0.75, 0.8)));
    }
    Ok(rows)
}
