use anyhow::Result;

use crate::{
    bench::{Bench, Host},
    load::Load,
    report::{Figure::Time, Row},
    rig::{Rig, in_rounds},
};

pub async fn run(bench: &Bench, host: Host) -> Result<Vec<Row>> {
    let (ours, relay) = (Rig::switchboard(bench, host, 1).await?, Rig::relay(bench, host, 1).await?);
    let (warm_up, load) = (Load::flat_out(bench.scaled(1000)), Load::steady(bench.scaled(150)));
    ours.carry(&warm_up).await?;
    relay.carry(&warm_up).await?;
    let [ours, relay] = in_rounds(async || {
        Ok([ours.carry(&load).await?.percentile(50), relay.carry(&load).await?.percentile(50)])
    })
    .await?;
    let row = Row::new("Sender to destination at 100 events/s, p50", Time(ours));
    Ok(vec![row.beside("the relay", Time(relay)).at_most(1.5)])
}
