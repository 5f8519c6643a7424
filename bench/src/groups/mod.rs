//! The groups of measures, in the table's order.

mod bulk;
mod commands;
mod disk;
mod features;
mod growth;
mod isolation;
mod latency;
mod memory;
mod reads;
mod retries;
mod sizes;
mod start;
mod throughput;

use anyhow::Result;
use clap::ValueEnum;

use crate::{
    bench::{Bench, Host},
    report::Row,
};

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Group {
    /// Deliveries a second with one and four destinations, beside the relay
    Throughput,
    /// Sender to destination at 100 events a second, beside the relay
    Latency,
    /// The local host idle, at full load, and with a long queue
    Memory,
    /// Start to ready with a large database
    Start,
    /// Throughput with a large database or a long queue
    Growth,
    /// A healthy destination beside a search, a hanging one or a bulk resend
    Isolation,
    /// List pages, filters, polls and the overview with a large database
    Reads,
    /// How late retries come under load
    Retries,
    /// Storage for each event
    Disk,
    /// Bodies from 200 B to 20 MB, beside the relay
    Sizes,
    /// The schemes, filters, templates, many routes, ordering and hubs
    Features,
    /// Resend, replay, listen, export and import
    Bulk,
    /// The other commands with a large database
    Commands,
}

impl Group {
    pub async fn run(self, bench: &Bench, host: Host) -> Result<Vec<Row>> {
        match self {
            Self::Throughput => throughput::run(bench, host).await,
            Self::Latency => latency::run(bench, host).await,
            // workerd's own memory says nothing about an object on Cloudflare.
            Self::Memory if host == Host::Edge => Ok(Vec::new()),
            Self::Memory => memory::run(bench).await,
            Self::Start => start::run(bench, host).await,
            Self::Growth => growth::run(bench, host).await,
            Self::Isolation => isolation::run(bench, host).await,
            Self::Reads => reads::run(bench, host).await,
            Self::Retries => retries::run(bench, host).await,
            Self::Disk => disk::run(bench, host).await,
            Self::Sizes => sizes::run(bench, host).await,
            Self::Features => features::run(bench, host).await,
            Self::Bulk => bulk::run(bench, host).await,
            Self::Commands => commands::run(bench, host).await,
        }
    }
}
