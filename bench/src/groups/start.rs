use anyhow::Result;

use crate::{
    bench::{Bench, Host},
    report::{Figure, Row},
    rig::in_rounds,
    server::Server,
    stock::Deliveries,
};

pub async fn run(bench: &Bench, host: Host) -> Result<Vec<Row>> {
    let stock = bench.stock(host).await?;
    let time = async |server: Server| {
        let took = server.process.ready_after;
        server.stop().await.map(|()| took)
    };
    let [new, stored, waiting] = in_rounds(async || {
        Ok([
            time(Server::new(bench, host).await?).await?,
            time(stock.open(bench, Deliveries::Delivered).await?).await?,
            time(stock.open(bench, Deliveries::Waiting).await?).await?,
        ])
    })
    .await?;
    let rows = [("stored", stored), ("waiting", waiting)].map(|(state, took)| {
        let row = Row::new(format!("Start to ready, {} {state}", stock.size()), Figure::Time(took))
            .beside("a new server", Figure::Time(new));
        if host == Host::Local { stock.judge(row.under(Figure::millis(100))) } else { row }
    });
    Ok(rows.into())
}
