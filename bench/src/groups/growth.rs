//! Whether throughput holds as the database grows.

use anyhow::Result;

use crate::{
    bench::{Bench, Host},
    load::Load,
    report::{Figure::PerSecond, Row},
    rig::{Rig, in_rounds},
    stock::Deliveries,
};

pub async fn run(bench: &Bench, host: Host) -> Result<Vec<Row>> {
    let stock = bench.stock(host).await?;
    // A larger scale makes the database larger. The load stays, or the new server would soon be none.
    let usual = host.pick(50_000, 5000);
    let load = Load::flat_out(bench.scaled(usual).min(usual));
    let empty = Rig::switchboard(bench, host, 1).await?;
    let stored = stock.rig(bench, Deliveries::Delivered, |_| Ok(())).await?;
    // Last, because it makes the destination that both copies know a dead one.
    let waiting = stock.rig(bench, Deliveries::Waiting, |_| Ok(())).await?;
    let [empty, stored, waiting] = in_rounds(async || {
        Ok([empty.rate(&load).await?, stored.rate(&load).await?, waiting.rate(&load).await?])
    })
    .await?;
    let size = stock.size();
    let row = |state, rate| {
        let row = Row::new(format!("Deliveries with {size} {state}"), PerSecond(rate));
        stock.judge(row.beside("a new server", PerSecond(empty)).at_least(0.8))
    };
    Ok(vec![
        row("stored", stored),
        row("waiting for a dead destination", waiting),
        Row::new(format!("Deliveries from a queue of {size}, once it recovers"), PerSecond(stock.drain_rate)),
    ])
}
