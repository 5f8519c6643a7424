//! Whether other work delays a healthy destination. Each disturbance is over before the next measure begins.

use std::{convert::Infallible, pin::pin, time::Duration};

use anyhow::{Context, Result};
use switchboard_shared::{
    api::{GetJob, PauseDestination, ResumeDestination, StartJob, StopJob},
    config::{DestinationConfig, RouteSource},
    model::{DeliveryFilter, DeliveryStatus, DestinationStatus, EventFilter, JobState, Task},
    signature::Scheme,
};
use tokio::time::timeout;

use crate::{
    bench::{Bench, Host},
    load::Load,
    process::until,
    report::{Figure::Time, Row},
    rig::in_rounds,
    server::Server,
    setup,
    sink::{Manner, Sink},
    stock::{ARCHIVE, Deliveries},
};

const STUCK: &str = "stuck";
/// The source whose events go to the hanging destination.
const STUCK_SOURCE: Scheme = Scheme::Shopify;

pub async fn run(bench: &Bench, host: Host) -> Result<Vec<Row>> {
    let stock = bench.stock(host).await?;
    let hanging = Sink::start(Manner::Hanging).await?;
    let load = Load::steady(bench.scaled(1000));
    let rig = stock.rig(bench, Deliveries::Delivered, |config| {
        let destination = DestinationConfig { timeout: None, ..setup::destination(&hanging) };
        config.destinations.insert(STUCK.parse()?, destination);
        config.routes[0].source = load.scheme.to_string().parse()?;
        config
            .routes
            .push(setup::route(RouteSource::Named(STUCK_SOURCE.to_string().parse()?), vec![STUCK.parse()?]));
        Ok(())
    });
    let rig = rig.await?;
    let server = &rig.subject;
    let p99 = async || anyhow::Ok(rig.carry(&load).await?.percentile(99));

    rig.carry(&Load::flat_out(bench.scaled(1000))).await?;
    let [undisturbed, searching, resending, hanging] = in_rounds(async || {
        Ok([
            p99().await?,
            while_searching(server, p99()).await?,
            while_resending(server, p99()).await?,
            while_hanging(server, load.events, p99()).await?,
        ])
    })
    .await?;
    let size = stock.size();
    let rows = [
        ("another hangs".to_owned(), hanging),
        (format!("{size} are searched"), searching),
        (format!("{size} are resent"), resending),
    ];
    let rows = rows.map(|(disturbance, p99)| {
        let row = Row::new(format!("A healthy destination's p99 while {disturbance}"), Time(p99));
        row.beside("undisturbed", Time(undisturbed)).at_most(2.0)
    });
    Ok(rows.into())
}

trait Measure: Future<Output = Result<Duration>> {}
impl<F: Future<Output = Result<Duration>>> Measure for F {}

async fn while_searching(server: &Server<'_>, measure: impl Measure) -> Result<Duration> {
    tokio::select! {
        Err(error) = search(server) => Err(error),
        figure = measure => figure,
    }
}

/// Reads every body, over and over.
async fn search(server: &Server<'_>) -> Result<Infallible> {
    let filter = EventFilter { text: Some("in no body".into()), ..EventFilter::default() };
    loop {
        server.client.count_events(&filter).await?;
    }
}

/// Resends the stock, and starts again whenever it reaches the end.
async fn while_resending(server: &Server<'_>, measure: impl Measure) -> Result<Duration> {
    let filter = DeliveryFilter {
        status: Some(DeliveryStatus::Delivered),
        destination: Some(ARCHIVE.parse()?),
        ..DeliveryFilter::default()
    };
    let start = StartJob { task: Task::Resend { filter }, expected: None, id: None };
    let (mut id, mut measure) = (server.client.call(&start).await?.id, pin!(measure));
    let figure = loop {
        if let Ok(figure) = timeout(Duration::from_millis(250), &mut measure).await {
            break figure?;
        }
        if server.client.call(&GetJob { id }).await?.state != JobState::Running {
            id = server.client.call(&start).await?.id;
        }
    };
    server.client.call(&StopJob { id }).await?;
    until("the resend ends", async || Ok(status(server, ARCHIVE).await?.deliveries.waiting == 0)).await?;
    Ok(figure)
}

/// Every try that the hanging destination allows is in flight, and `queued` more wait behind them.
async fn while_hanging(server: &Server<'_>, queued: usize, measure: impl Measure) -> Result<Duration> {
    server.client.call(&ResumeDestination { name: STUCK.parse()? }).await?;
    let load = Load { scheme: STUCK_SOURCE, ..Load::flat_out(setup::CONCURRENCY as usize + queued) };
    load.send(server.process.address).await?;
    until("the tries hang", async || Ok(status(server, STUCK).await?.in_flight > 0)).await?;
    let figure = measure.await?;
    server.client.call(&PauseDestination { name: STUCK.parse()? }).await?;
    until("the hanging tries end", async || Ok(status(server, STUCK).await?.in_flight == 0)).await?;
    Ok(figure)
}

async fn status(server: &Server<'_>, name: &str) -> Result<DestinationStatus> {
    let mut destinations = server.overview().await?.destinations.into_iter();
    destinations.find(|status| &*status.name == name).with_context(|| format!("{name} is gone"))
}
