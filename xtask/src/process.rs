//! What the tests and the benchmark both need around the programs that they start.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result};

/// How long anything may make no progress before a run gives up on it.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// macOS starts a shell with 256 open files, which is fewer than the senders and receivers hold.
pub fn allow_many_sockets() -> Result<()> {
    rlimit::increase_nofile_limit(1 << 16).map(drop).context("Cannot raise the limit on open files")
}

pub fn resident_bytes(pid: u32) -> Result<u64> {
    let ps = Command::new("ps").args(["-o", "rss=", "-p", &pid.to_string()]).output()?;
    let kibibytes: u64 = str::from_utf8(&ps.stdout)?.trim().parse().context("The process has ended")?;
    Ok(kibibytes * 1024)
}
