//! Whether other work delays a healthy destination.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use switchboard_shared::{
    Name,
    api::{GetJob, PauseDestination, StartJob},
    config::{DestinationConfig, RouteSource},
    model::{DeliveryFilter, DeliveryStatus, EventFilter, JobState, Task},
    signature::Scheme,
};
use tokio::time::sleep;

use crate::{
    bench::{Bench, Host},
    load::Load,
    process::until,
    report::{Figure::Time, Row},
    server::Server,
    setup,
    sink::{Manner, Sink},
    stock::{ARCHIVE, Deliveries},
};

/// The source whose events go to the hanging destination.
const STUCK_SOURCE: Scheme = Scheme::Shopify;

pub async fn run(bench: &Bench, host: Host) -> Result<Vec<Row>> {
    let stock = bench.stock(host).await?;
    let (hanging, stuck) = (Sink::start(Manner::Hanging).await?, "stuck".parse::<Name>()?);
    let load = Load::steady(bench.scaled(400));
    let rig = stock.rig(bench, Deliveries::Delivered, |config| {
        let destination = DestinationConfig { timeout: None, ..setup::destination(&hanging) };
        config.destinations.insert(stuck.clone(), destination);
        config.routes[0].source = load.scheme.to_string().parse()?;
        config
            .routes
            .push(setup::route(RouteSource::Named(STUCK_SOURCE.to_string().parse()?), vec![stuck.clone()]));
        Ok(())
    });
    let rig = rig.await?;
    let server = &rig.subject;
    let p99 = async || anyhow::Ok(rig.carry(&load).await?.percentile(99));

    rig.carry(&Load::flat_out(bench.scaled(1000))).await?;
    let undisturbed = p99().await?;
    let searching = during(search(server), p99()).await?;

    Load { scheme: STUCK_SOURCE, ..Load::flat_out(bench.scaled(2000)) }.send(server.process.address).await?;
    let hanging = p99().await?;
    server.client.call(&PauseDestination { name: stuck }).await?;
    until("the hanging tries end", async || {
        Ok(server.overview().await?.destinations.iter().all(|destination| destination.in_flight == 0))
    })
    .await?;

    let resending = during(resend(server), p99()).await?;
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

async fn during<T>(
    disturbance: impl Future<Output = Result<Infallible>>,
    measure: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        Err(error) = disturbance => Err(error),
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

/// Resends all of the stock, over and over.
async fn resend(server: &Server<'_>) -> Result<Infallible> {
    let filter = DeliveryFilter {
        status: Some(DeliveryStatus::Delivered),
        destination: Some(ARCHIVE.parse()?),
        ..DeliveryFilter::default()
    };
    let start = StartJob { task: Task::Resend { filter }, expected: None, id: None };
    loop {
        let mut job = server.client.call(&start).await?;
        loop {
            sleep(Duration::from_millis(250)).await;
            job = server.client.call(&GetJob { id: job.id }).await?;
            if job.state != JobState::Running {
                break;
            }
        }
    }
}
