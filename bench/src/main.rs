//! Measures Switchboard from outside, as real processes on loopback, and prints one table.

mod bench;
mod bodies;
mod groups;
mod http;
mod load;
mod process;
mod relay;
mod report;
mod rig;
mod server;
mod setup;
mod sink;
mod stats;
mod stock;

use std::{path::PathBuf, time::Instant};

use anyhow::{Context, Result, anyhow};
use bench::{Bench, Host};
use clap::{Parser, Subcommand, ValueEnum};
use groups::Group;
use report::Table;
use tokio::signal::unix::{SignalKind, signal};

/// Measures Switchboard beside a bare relay, which only commits a batch of events, answers and forwards.
///
/// Progress goes to standard error, and a Markdown table to standard output. It fails if an event is
/// refused, lost or repeated. A missed target only shows in the table.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench", max_term_width = 110)]
struct Options {
    /// Run only these groups of measures
    #[arg(long, value_name = "GROUP", value_delimiter = ',')]
    only: Vec<Group>,
    /// Measure only this host
    #[arg(long)]
    host: Option<Host>,
    /// Multiplies every number of events: 0.01 for a trial, 10 for ten times the size
    #[arg(long, default_value_t = 1.0, value_parser = parse_scale)]
    scale: f64,
    /// A folder of JSON bodies for the disk measure [default: the sample events]
    #[arg(long, value_name = "DIR")]
    payloads: Option<PathBuf>,
    /// The program to measure [default: the `switchboard` beside this one]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Subcommand)]
enum Role {
    /// The local host's baseline, which the benchmark starts as a process of its own.
    #[command(hide = true)]
    Relay(relay::native::Options),
}

fn parse_scale(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|scale| (0.001..=100.0).contains(scale)).ok_or("give a number from 0.001 to 100")
}

// One thread, because the senders and the sinks share the machine with the server.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    xtask::process::allow_many_sockets()?;
    if let Some(Role::Relay(relay)) = options.role {
        return relay::native::serve(relay).await;
    }
    let mut terminate = signal(SignalKind::terminate())?;
    let mut table = Table::default();
    // Dropping the measures ends their processes and removes their data.
    let outcome = tokio::select! {
        biased;
        _ = tokio::signal::ctrl_c() => Err(anyhow!("Interrupted")),
        _ = terminate.recv() => Err(anyhow!("Terminated")),
        outcome = measure(&options, &mut table) => outcome,
    };
    print!("{table}");
    outcome
}

async fn measure(options: &Options, table: &mut Table) -> Result<()> {
    let bench = Bench::new(options)?;
    let groups = if options.only.is_empty() { Group::value_variants() } else { &options.only };
    let hosts = if options.host.is_none() { Host::value_variants() } else { options.host.as_slice() };
    for group in groups {
        for &host in hosts {
            let began = Instant::now();
            let rows =
                group.run(&bench, host).await.with_context(|| format!("{group:?} failed on {host}"))?;
            if !rows.is_empty() {
                eprintln!("{group:?} on {host} took {:.0?}", began.elapsed());
            }
            table.add(host, rows);
        }
    }
    Ok(())
}
