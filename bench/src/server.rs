//! Switchboard on either host, with its API and its commands.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use switchboard::client::Client;
use switchboard_shared::{
    api::{ApplyConfig, GetOverview},
    config::Config,
    model::Overview,
};
use tempfile::TempDir;
use tokio::time::timeout;
use xtask::{process::PATIENCE, workerd};

use crate::{
    bench::{Bench, Host},
    process::{Process, until},
};

pub struct Server<'a> {
    pub process: Process,
    pub client: Client,
    bench: &'a Bench,
    host: Host,
    token: String,
    /// Removed after the process has ended, unless the folder is someone else's.
    own_folder: Option<TempDir>,
}

impl<'a> Server<'a> {
    pub async fn new(bench: &'a Bench, host: Host) -> Result<Self> {
        Self::owning(bench, host, bench.new_folder()?, 1).await
    }

    pub async fn owning(bench: &'a Bench, host: Host, folder: TempDir, hubs: u8) -> Result<Self> {
        let mut server = Self::open(bench, host, folder.path(), hubs).await?;
        server.own_folder = Some(folder);
        Ok(server)
    }

    pub async fn open(bench: &'a Bench, host: Host, folder: &Path, hubs: u8) -> Result<Self> {
        let token = format!("{:032x}", rand::random::<u128>());
        let process = Process::start(folder, |listen| {
            let data = PathBuf::from(folder);
            let mut command = match host {
                Host::Local => {
                    let mut serve = switchboard(bench, &format!("serve --allow-private --listen {listen}"));
                    serve.arg("--data").arg(data);
                    serve
                }
                Host::Edge => {
                    let options = workerd::Options {
                        listen,
                        data,
                        allow_private: true,
                        ca_file: None,
                        hubs,
                        wrapper: None,
                    };
                    workerd::command(bench.bundle()?, &options)?
                }
            };
            command.env("SWITCHBOARD_TOKEN", &token);
            Ok(command)
        })
        .await?;
        let client = Client::new(&format!("http://{}", process.address).parse()?, token.as_str().into())?;
        Ok(Self { process, client, bench, host, token, own_folder: None })
    }

    /// Leaves the data as a restart would find it.
    pub async fn stop(self) -> Result<()> {
        match self.host {
            Host::Local => self.process.terminate().await,
            // Cloudflare gives an object no notice either.
            Host::Edge => Ok(()),
        }
    }

    pub async fn apply(&self, config: Config) -> Result<()> {
        self.client.call(&ApplyConfig { config, version: None, discard_waiting: false }).await?;
        Ok(())
    }

    pub async fn overview(&self) -> Result<Overview> {
        Ok(self.client.call(&GetOverview::default()).await?)
    }

    pub async fn settle(&self) -> Result<()> {
        until("nothing waits", async || Ok(self.overview().await?.deliveries.waiting == 0)).await
    }

    /// A command aimed at this server. It runs in the benchmark's own folder.
    pub fn command(&self, line: &str) -> tokio::process::Command {
        let mut command = tokio::process::Command::from(switchboard(self.bench, line));
        command.env("SWITCHBOARD_URL", self.client.url()).env("SWITCHBOARD_TOKEN", &self.token);
        command.kill_on_drop(true);
        command
    }

    /// How long a command takes to succeed.
    pub async fn time(&self, line: &str) -> Result<Duration> {
        let began = Instant::now();
        let ended = timeout(10 * PATIENCE, self.command(line).output()).await;
        let output = ended.with_context(|| format!("`switchboard {line}` did not end"))??;
        let took = began.elapsed();
        let remarks = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`switchboard {line}` failed: {remarks}");
        Ok(took)
    }
}

fn switchboard(bench: &Bench, line: &str) -> Command {
    let mut command = Command::new(&bench.binary);
    command.args(line.split_whitespace()).stdin(Stdio::null());
    command.env_clear().env("HOME", bench.home()).current_dir(bench.home());
    command
}
