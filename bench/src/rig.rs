//! A server or a relay with its sinks: what a load is sent through.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::future::try_join_all;
use switchboard_shared::config::Config;

use crate::{
    bench::{Bench, Host},
    load::{Load, Sent},
    relay::Relay,
    server::Server,
    setup,
    sink::{Manner, Sink},
    stats,
};

const ROUNDS: usize = 3;

pub struct Rig<T> {
    pub subject: T,
    pub sinks: Vec<Sink>,
    address: SocketAddr,
}

async fn healthy_sinks(count: usize) -> Result<Vec<Sink>> {
    try_join_all((0..count).map(|_| Sink::start(Manner::Healthy))).await
}

impl<'a> Rig<Server<'a>> {
    pub async fn switchboard(bench: &'a Bench, host: Host, fan_out: usize) -> Result<Self> {
        Self::around(Server::new(bench, host).await?, fan_out, |_| Ok(())).await
    }

    pub async fn around(
        server: Server<'a>,
        fan_out: usize,
        adjust: impl FnOnce(&mut Config) -> Result<()>,
    ) -> Result<Self> {
        let sinks = healthy_sinks(fan_out).await?;
        let mut config = setup::config(&sinks)?;
        adjust(&mut config)?;
        server.apply(config).await?;
        Ok(Self { address: server.process.address, subject: server, sinks })
    }
}

impl Rig<Relay> {
    pub async fn relay(bench: &Bench, host: Host, fan_out: usize) -> Result<Self> {
        let sinks = healthy_sinks(fan_out).await?;
        let relay = Relay::start(bench, host, &sinks).await?;
        Ok(Self { address: relay.process.address, subject: relay, sinks })
    }
}

impl<T> Rig<T> {
    /// Sends the load, and waits until every sink has every event once.
    pub async fn carry(&self, load: &Load) -> Result<Carried> {
        let sent = load.send(self.address).await?;
        let arrivals = try_join_all(self.sinks.iter().map(|sink| sink.receive(sent.numbers.clone()))).await?;
        Ok(Carried { sent, arrivals })
    }

    /// Deliveries a second, once warm.
    pub async fn rate(&self, load: &Load) -> Result<f64> {
        self.carry(&load.warm_up()).await?;
        Ok(self.carry(load).await?.rate())
    }
}

pub struct Carried {
    pub sent: Sent,
    /// For each sink, when each event arrived.
    pub arrivals: Vec<Vec<Instant>>,
}

impl Carried {
    /// Deliveries a second, from the first request to the last arrival.
    pub fn rate(&self) -> f64 {
        stats::rate(self.sent.began, &self.arrivals.concat())
    }

    /// Of the time from sender to destination.
    pub fn percentile(&self, percent: usize) -> Duration {
        let pairs = self.arrivals.iter().flat_map(|arrivals| arrivals.iter().zip(&self.sent.times));
        stats::percentile(pairs.map(|(arrived, sent)| *arrived - *sent), percent)
    }
}

/// The median of each figure over several rounds. A round takes its figures in turn, so that a drift in the
/// machine's speed falls on all of them.
pub async fn in_rounds<T: Copy + Default + PartialOrd, const N: usize>(
    mut round: impl AsyncFnMut() -> Result<[T; N]>,
) -> Result<[T; N]> {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push(round().await?);
    }
    Ok(std::array::from_fn(|position| stats::percentile(rounds.iter().map(|round| round[position]), 50)))
}
