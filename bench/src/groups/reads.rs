//! The API's reads with a large database. Each row names the slowest call of its kind.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hyper::Method;
use switchboard_shared::{
    api::{Encoded, ListDeliveries, PREFIX, PollChanges},
    model::Order,
};

use crate::{
    bench::{Bench, Host},
    report::{Figure, Row},
    server::Server,
    stats,
    stock::{ARCHIVE, Deliveries},
};

const REPEATS: usize = 7;

/// Each kind's name, and its calls. `{name}` stands for a value that the database holds.
const KINDS: [(&str, &[&str]); 5] = [
    (
        "list page",
        &[
            "/events",
            "/events?order=oldest",
            "/events?cursor={oldest}&order=oldest",
            "/events/{event}",
            "/deliveries",
            "/deliveries?order=oldest",
            "/deliveries?cursor={oldest}&order=oldest",
            "/deliveries/{delivery}",
            "/refusals",
            "/jobs",
            "/actions",
        ],
    ),
    ("page of 500", &["/events?limit=500", "/deliveries?limit=500"]),
    (
        // Most match nothing nearby, which makes a call read all that it may.
        "filter, search page or count",
        &[
            "/events?source=shopify",
            "/events?type=absent*",
            "/events?sender_id={sender_id}",
            "/events?until={time}",
            "/events?text=absent",
            "/events/count",
            "/events/count?type=order*",
            "/deliveries?status=waiting",
            "/deliveries?status=delivered",
            "/deliveries?status=failed",
            "/deliveries?destination={destination}",
            "/deliveries?source=shopify",
            "/deliveries?type=absent*",
            "/deliveries?text=absent",
            "/deliveries/count",
            "/deliveries/count?type=order*",
        ],
    ),
    ("poll", &["/changes", "/changes?cursor={changes}&wait_seconds=0", "/events/feed"]),
    ("overview", &["/overview", "/metrics", "/config"]),
];

pub async fn run(bench: &Bench, host: Host) -> Result<Vec<Row>> {
    let stock = bench.stock(host).await?;
    let mut slowest = [(Duration::ZERO, "", ""); KINDS.len()];
    for (deliveries, state) in [(Deliveries::Delivered, "stored"), (Deliveries::Waiting, "waiting")] {
        let server = stock.open(bench, deliveries).await?;
        let values = values(&server).await?;
        for ((_, calls), slowest) in KINDS.iter().zip(&mut slowest) {
            for &call in *calls {
                let target =
                    values.iter().fold(call.to_owned(), |call, (name, value)| call.replace(name, value));
                let took = time(&server, &target).await.with_context(|| format!("GET {target} failed"))?;
                *slowest = (*slowest).max((took, call, state));
            }
        }
        server.stop().await?;
    }
    let rows = KINDS.iter().zip(slowest).map(|((kind, _), (took, call, state))| {
        let measure = format!("Slowest {kind}: `{call}`, {} {state}", stock.size());
        stock.judge(Row::new(measure, Figure::Time(took)).under(Figure::millis(10)))
    });
    Ok(rows.collect())
}

async fn values(server: &Server<'_>) -> Result<[(&'static str, String); 7]> {
    let page =
        server.client.call(&ListDeliveries { order: Some(Order::Oldest), ..Default::default() }).await?;
    let delivery = page.items.first().context("The database is empty")?;
    Ok([
        ("{oldest}", switchboard_shared::Cursor::from(delivery.id).to_string()),
        ("{event}", delivery.event.to_string()),
        ("{delivery}", delivery.id.to_string()),
        ("{sender_id}", delivery.sender_id.clone()),
        ("{time}", (delivery.received_at + Duration::from_secs(1)).to_string()),
        ("{destination}", ARCHIVE.to_owned()),
        ("{changes}", server.client.call(&PollChanges::default()).await?.cursor),
    ])
}

/// The median time until the whole answer has come.
async fn time(server: &Server<'_>, target: &str) -> Result<Duration> {
    let request = Encoded { method: Method::GET, target: format!("{PREFIX}{target}"), body: Vec::new() };
    let mut times = Vec::new();
    for _ in 0..REPEATS {
        let began = Instant::now();
        server.client.send(request.clone()).await?;
        times.push(began.elapsed());
    }
    Ok(stats::percentile(times, 50))
}
