//! How long after its recorded time a retry reaches a destination that is also under full load.

use std::{
    collections::HashMap,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, ensure};
use switchboard_shared::{
    Period, Timestamp,
    api::{GetDelivery, ListDeliveries},
    config::Retry,
    limits,
};

use crate::{
    bench::{Bench, Host},
    bodies,
    load::Load,
    report::{Figure, Row},
    rig::Rig,
    server::Server,
    sink::Manner,
    stats,
};

/// Short, because only the retries that fall due while the load lasts are counted.
const PAUSE: Duration = Duration::from_millis(100);

pub async fn run(bench: &Bench, host: Host) -> Result<Vec<Row>> {
    let rig = Rig::around(Server::new(bench, host).await?, 1, |config| {
        for destination in config.destinations.values_mut() {
            destination.retry = Some(Retry::Pauses(vec![Period(PAUSE)]));
        }
        Ok(())
    })
    .await?;
    let usual = host.pick(100_000, 15_000);
    // At any scale, the load has to outlast the pause.
    let load = Load::flat_out(bench.scaled(usual).max(usual / 5));
    rig.carry(&load.warm_up()).await?;
    rig.sinks[0].reset(Manner::Flaky { one_in: host.pick(100, 20) });
    let carried = rig.carry(&load).await?;
    rig.subject.settle().await?;

    let ids = carried.sent.numbers.map(bodies::sender_id);
    let arrivals: HashMap<_, _> = ids.zip(carried.arrivals[0].iter().map(on_the_clock)).collect();
    let load_ended = carried.sent.times.iter().max().map(on_the_clock).context("Nothing was sent")?;
    let client = &rig.subject.client;
    let mut list = ListDeliveries { limit: Some(limits::PAGE_ITEMS), ..ListDeliveries::default() };
    let mut lateness = Vec::new();
    loop {
        let page = client.call(&list).await?;
        for delivery in page.items.iter().filter(|delivery| delivery.tries > 1) {
            let tries = client.call(&GetDelivery { id: delivery.id }).await?.tries;
            let due =
                tries.first().and_then(|first| first.next_at).context("A retry had no recorded time")?;
            let arrived = arrivals.get(&delivery.sender_id).context("A healthy delivery was retried")?;
            if due <= load_ended {
                lateness.push(arrived.since(due));
            }
        }
        list.cursor = page.next;
        if list.cursor.is_none() {
            break;
        }
    }
    ensure!(!lateness.is_empty(), "No retry fell due while the load lasted");
    let p99 = Figure::Time(stats::percentile(lateness, 99));
    Ok(vec![Row::new("A retry's lateness at full load, p99", p99).under(Figure::millis(100))])
}

fn on_the_clock(at: &Instant) -> Timestamp {
    (SystemTime::now() - at.elapsed()).into()
}
