//! The local host's resident memory.

use std::{pin::pin, time::Duration};

use anyhow::Result;
use tokio::time::{sleep, timeout};

use crate::{
    bench::{Bench, Host},
    load::Load,
    report::{Figure::Bytes, Row},
    rig::Rig,
    server::Server,
    stock::Deliveries,
};

const SAMPLE_EVERY: Duration = Duration::from_millis(100);

pub async fn run(bench: &Bench) -> Result<Vec<Row>> {
    let load = Load::flat_out(bench.scaled(200_000));
    let mut rows = measure(Rig::switchboard(bench, Host::Local, 1).await?, &load, "").await?;
    let stock = bench.stock(Host::Local).await?;
    let backed_up = stock.rig(bench, Deliveries::Waiting, |_| Ok(())).await?;
    let waiting = measure(backed_up, &load, &format!(", {} waiting", stock.size())).await?;
    rows.extend(waiting.into_iter().map(|row| stock.judge(row)));
    Ok(rows)
}

async fn measure(rig: Rig<Server<'_>>, load: &Load, condition: &str) -> Result<Vec<Row>> {
    let process = &rig.subject.process;
    // Long enough for the work that follows a start.
    sleep(Duration::from_secs(1)).await;
    let idle = process.resident_bytes().await?;
    let (mut peak, mut carrying) = (idle, pin!(rig.carry(load)));
    loop {
        let carried = timeout(SAMPLE_EVERY, &mut carrying).await;
        peak = peak.max(process.resident_bytes().await?);
        if carried.ok().transpose()?.is_some() {
            return Ok(vec![
                Row::new(format!("Memory when idle{condition}"), Bytes(idle)).under(Bytes(15e6)),
                Row::new(format!("Peak memory at full load{condition}"), Bytes(peak)).under(Bytes(60e6)),
            ]);
        }
    }
}
