//! The baseline on each host: a bare relay that commits a batch of events durably, answers, and forwards.
//! It checks no signature, signs nothing, records no try and never retries.

pub mod native;

use std::{fs, process::Command};

use anyhow::Result;
use tempfile::TempDir;
use xtask::{worker::Bundle, workerd};

use crate::{
    bench::{Bench, Host},
    process::Process,
    sink::Sink,
};

pub struct Relay {
    pub process: Process,
    _folder: TempDir,
}

impl Relay {
    pub async fn start(bench: &Bench, host: Host, sinks: &[Sink]) -> Result<Self> {
        let folder = bench.new_folder()?;
        let data = folder.path().to_owned();
        let targets: Vec<_> = sinks.iter().map(|sink| &sink.url).collect();
        let process = Process::start(folder.path(), |listen| match host {
            Host::Local => {
                let mut command = Command::new(std::env::current_exe()?);
                command.arg("relay").arg(listen.to_string()).arg(data.join("relay.sqlite")).args(targets);
                Ok(command)
            }
            Host::Edge => {
                fs::write(data.join("index.js"), include_str!("worker.js"))?;
                fs::write(data.join("targets.js"), format!("export default {targets:?};"))?;
                let bundle =
                    Bundle { folder: data.clone(), modules: vec!["index.js".into(), "targets.js".into()] };
                let options = workerd::Options {
                    listen,
                    data,
                    allow_private: true,
                    ca_file: None,
                    hubs: 1,
                    wrapper: None,
                };
                workerd::command(&bundle, &options)
            }
        })
        .await?;
        Ok(Self { process, _folder: folder })
    }
}
