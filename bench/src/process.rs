//! A server's process, which ends when it is dropped.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::Path,
    process::{Child, Command},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use hyper::Request;
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    task::spawn_blocking,
    time::{sleep, timeout},
};
use xtask::process::{PATIENCE, resident_bytes};

use crate::http::Connection;

pub struct Process {
    child: Child,
    pub address: SocketAddr,
    /// From its start to the first 200 from `/healthz`.
    pub ready_after: Duration,
}

impl Process {
    /// `command` is given the address to listen on. The output goes to a file in `folder`.
    pub async fn start(folder: &Path, command: impl FnOnce(SocketAddr) -> Result<Command>) -> Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let mut command = command(address)?;
        let log_path = folder.join("log");
        let log = File::create(&log_path)?;
        command.stdout(log.try_clone()?).stderr(log);
        let began = Instant::now();
        let child = command.spawn().with_context(|| format!("Cannot run {:?}", command.get_program()))?;
        let mut process = Self { child, address, ready_after: Duration::ZERO };
        while !matches!(timeout(PATIENCE, is_ready(address)).await, Ok(Ok(true))) {
            if process.child.try_wait()?.is_some() || began.elapsed() > PATIENCE {
                bail!("{:?} did not start: {}", command.get_program(), fs::read_to_string(log_path)?);
            }
            sleep(Duration::from_millis(1)).await;
        }
        process.ready_after = began.elapsed();
        Ok(process)
    }

    pub async fn terminate(mut self) -> Result<()> {
        kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        until("the server stops", async || Ok(self.child.try_wait()?.is_some())).await
    }

    pub async fn resident_bytes(&self) -> Result<f64> {
        let pid = self.child.id();
        Ok(spawn_blocking(move || resident_bytes(pid)).await?? as f64)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

async fn is_ready(address: SocketAddr) -> Result<bool> {
    let (status, _) = Connection::open(address).await?.send(Request::get("/healthz"), Bytes::new()).await?;
    Ok(status.is_success())
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds().await? {
        ensure!(began.elapsed() < PATIENCE, "Gave up waiting until {what}");
        sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
